"""Reductions and scans, with any combiner."""

from collections.abc import Callable
from functools import partial

from xdsl.ir import Block, SSAValue

from ...dialects import arith, tt
from ...dialects.builder import Builder, Values
from ...dialects.module import NO_FP_FUSION, setting
from ...dialects.types import bits_of, format_of, is_tensor, length_of, vector
from ..elementwise import elementwise, lane_element
from .nests import Leaf, Nest
from .positions import (
    Position,
    bits_by_dimension,
    emit_index,
    iv_bits,
    lane_bits,
    lane_count,
    loop_nest,
    no_unroll_loop,
    rank_in_bits,
    replaced,
)
from .tiles import Tiles

#: Lowers a block of scalars, given its arguments, and returns what its terminator takes.
Inline = Callable[[Block, Values], Values]
#: Up to this cost, a step is shorter than the combiner's latency, so more of them run side by side.
_LIGHT = 24


class _Combiner:
    def __init__(self, tiles: Tiles, op: tt.CombiningOp, inline: Inline) -> None:
        self.tiles, self.b, self.op, self._inline = tiles, tiles.b, op, inline
        self.axis = bits_by_dimension(op.sources[0])[op.axis]
        self._block = op.combiner.block
        *self._body, self._end = self._block.ops
        self.takes_vectors = all(
            isinstance(inner, arith.ElementwiseOp | arith.ConstantOp)
            and not is_tensor(inner.result)
            for inner in self._body
        )
        # Eight-bit floats saturate, so that nothing leaves every value as it is.
        only, fmt = op.only_op, format_of(op.sources[0])
        self.identity = only.identity if only and (not fmt or fmt.bits > 8) else None

    def __call__(self, earlier: Values, later: Values) -> Values:
        if not self.takes_vectors:
            return self._inline(self._block, [*earlier, *later])
        b = self.b
        known: dict[SSAValue, SSAValue] = dict(
            zip(self._block.args, [*earlier, *later], strict=True)
        )

        def get(value: SSAValue) -> SSAValue:
            return known.get(value) or b.like(self.tiles.scalar(value), earlier[0])

        for inner in self._body:
            if isinstance(inner, arith.ElementwiseOp):
                known[inner.result] = elementwise(
                    b, inner, [get(value) for value in inner.operands]
                )
            else:
                self.tiles.scalars[inner.results[0]] = self.tiles.compute(inner.results[0], ())
        return [get(value) for value in self._end.operands]

    def initial(self, position: Position) -> Values:
        """What a total starts from. Without an identity, it is never looked at."""
        types = [vector(lane_count(position), lane_element(tile)) for tile in self.op.sources]
        return [self.b.constant(0 if self.identity is None else self.identity, t) for t in types]

    def extend(self, totals: Values, values: Values, step: SSAValue) -> Values:
        """The totals after one more step. They count from zero."""
        if self.identity is not None:
            return self(totals, values)
        b = self.b
        return b.branch(b.compare("eq", step, 0), lambda: values, lambda: self(totals, values))

    def sources(self, position: Position) -> Values:
        return [self.tiles.at(source, position) for source in self.op.sources]


def lower_reduce(tiles: Tiles, op: tt.ReduceOp, inline: Inline) -> None:
    b, combine = tiles.b, _Combiner(tiles, op, inline)
    axis = combine.axis
    is_light = combine.identity is not None and tiles.fusion.cost(op.sources[0]) <= _LIGHT
    registers = 4 if is_light else 2
    nest = tiles.nest(op.sources, registers=registers)
    loads = tiles.loads(op.sources, nest.start)
    if all(info.has_address_range for info, _ in loads):
        # Several rows at once keep more of memory's bandwidth busy, and share what is broadcast.
        nest = nest.interleaved(axis, 2, tiles.register_bytes // 4)
    nest = nest if combine.takes_vectors else nest.keeping(())
    setters = [tiles.define(result) for result in op.results]

    is_sum = isinstance(op.only_op, arith.BINARY["addf"]) and bits_of(op.sources[0]) >= 32
    fuses = is_sum and not setting(op, NO_FP_FUSION)

    def kept(position: Position) -> Position:
        return position[: axis.start] + position[axis.stop :]

    def step(position: Position, *totals: SSAValue) -> Values:
        done = emit_index(b, position[axis.start : axis.stop])
        values = combine.sources(position)
        if fuses and isinstance(product := values[0].owner, arith.BINARY["mulf"]):
            return [b.math("fma", *product.operands, *totals)]
        return combine.extend(totals, values, done)

    def in_registers(position: Position) -> None:
        inits = combine.initial(position)
        totals = tiles.loop_nest(op.sources, position, nest.over(axis), step, inits)
        for n, bit_index in reversed(list(enumerate(lane_bits(position)))):
            if bit_index in axis:
                lanes = range(length_of(totals[0]))
                halves = [[lane for lane in lanes if lane >> n & 1 == half] for half in (0, 1)]
                totals = combine(*(_picked(b, totals, half) for half in halves))
        for set_result, total in zip(setters, totals, strict=True):
            set_result(kept(position), total)

    def in_buffers(position: Position) -> None:
        totals = step(position, *(tiles.buffers[r].read(kept(position)) for r in op.results))
        for set_result, total in zip(setters, totals, strict=True):
            set_result(kept(position), total)

    def clear(position: Position) -> None:
        for set_result, start in zip(setters, combine.initial(position), strict=True):
            set_result(kept(position), start)

    across = nest.over(axis, inside=False)
    if loads and across and across[-1] == nest.loops[-1] and not set(axis) & set(nest.lanes):
        # Memory runs across the axis, so walking along the axis would jump from row to row.
        for result in op.results:
            tiles.buffers[result].is_reworked = True
        loop_nest(b, nest.start, across, clear)
        tiles.loop_nest(op.sources, nest.start, nest.loops, in_buffers)
    else:
        loop_nest(b, nest.start, across, in_registers)


def lower_scan(tiles: Tiles, op: tt.ScanOp, inline: Inline) -> None:
    b, combine = tiles.b, _Combiner(tiles, op, inline)
    axis = combine.axis
    nest = _scan_nest(combine)
    steps = [bit_index for bit_index in axis if bit_index not in nest.lanes]
    # In a vector, neighbours along the axis are `unit` lanes apart, and there are `length`.
    unit = 1 << sum(bit_index < axis.start for bit_index in nest.lanes)
    length = 1 << len(axis) - len(steps)
    lanes = range(lane_count(nest.start))
    flip = unit * (length - 1) if op.reverse else 0
    setters = [tiles.define(result) for result in op.results]

    def behind(lane: int) -> int:
        """How many elements the scan meets in the vector before this lane's."""
        return (lane ^ flip) // unit % length

    def moved(lane: int, distance: int) -> int:
        return (lane ^ flip) + distance * unit ^ flip

    def step(position: Position, iv: SSAValue, *iter_args: SSAValue) -> Values:
        index = b.sub((1 << len(steps)) - 1, iv) if op.reverse else iv
        position = replaced(position, steps, iv_bits(index, len(steps)))
        values = combine.sources(position)
        for distance in (1 << n for n in range(len(axis) - len(steps))):
            joins = [behind(lane) >= distance for lane in lanes]
            earlier = [moved(lane, -distance * joins[lane]) for lane in lanes]
            sums = combine(_picked(b, values, earlier), values)
            chosen = [lane + len(lanes) * joins[lane] for lane in lanes]
            values = [b.pick(pair, chosen) for pair in zip(values, sums, strict=True)]
        # The carry is extended apart from the results, so that no step waits for a shuffle.
        last = _picked(b, values, [moved(lane, length - 1 - behind(lane)) for lane in lanes])
        results = combine.extend(iter_args, values, iv)
        for set_result, result in zip(setters, results, strict=True):
            set_result(position, result)
        return combine.extend(iter_args, last, iv) if length > 1 else results

    def line(position: Position) -> None:
        no_unroll_loop(b, 0, 1 << len(steps), 1, combine.initial(position), partial(step, position))

    loop_nest(b, nest.start, nest.over(axis, inside=False), line)


def _scan_nest(combine: _Combiner) -> Nest:
    """Along the axis, a vector must hold neighbours."""
    sources, axis = combine.op.sources, combine.axis
    rank = rank_in_bits(sources[0])
    results = Leaf(False, rank, list(range(rank)))
    nest = combine.tiles.nest(sources, results, registers=1 if axis.start == 0 else 2)
    gap = next((bit_index for bit_index in axis if bit_index not in nest.lanes), axis.stop)
    lanes = [bit_index for bit_index in nest.lanes if not gap <= bit_index < axis.stop]
    return nest.keeping(lanes if combine.takes_vectors else ())


def _picked(b: Builder, vectors: Values, lanes: list[int]) -> Values:
    return [b.pick(each, lanes) for each in vectors]
