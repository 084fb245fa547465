"""Computes any vector of any tile, from the ops that define it or from its buffer."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import cast

from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects import arith, tt, ttg, xe
from ...dialects.builder import Builder, Values
from ...dialects.module import target_of
from ...dialects.types import (
    Typed,
    element_of,
    i1,
    i32,
    is_tensor,
    length_of,
    shape_of,
    tensor,
    vector,
)
from ..elementwise import elementwise, lane_element
from .access_info import AccessInfo, memory_orders
from .accesses import load
from .buffers import Buffer, Touch
from .fusion import Fusion
from .loop_splitting import LoopSplitter, Visit
from .nests import Leaf, Nest, nest_for
from .positions import (
    LANE,
    ONE,
    ZERO,
    BitIndices,
    Position,
    arrange,
    bits_by_dimension,
    emit_index,
    is_lane,
    lane_bits,
    lane_count,
    lane_steps,
    loop_nest,
    markers,
    rank_in_bits,
)
from .speculation import VectorAnalysis

#: Up to this many lanes, both halves of a split come from one vector.
_WIDEST_SPLIT = 32


class Tiles:
    """The state of one function's lowering: what each tile-level value has become."""

    def __init__(self, b: Builder, function: tt.FuncOp) -> None:
        self.b, self.analysis = b, VectorAnalysis(function)
        self.infos: dict[Operation, AccessInfo] = {
            op: AccessInfo(self.analysis, op)
            for op in function.walk()
            if isinstance(op, tt.LoadOp | tt.StoreOp) and is_tensor(op.pointer)
        }
        self.register_bytes = target_of(function).register_bytes
        self.fusion = Fusion(function, self.infos)
        self.scalars: dict[SSAValue, SSAValue] = {}
        self.buffers: dict[SSAValue, Buffer] = {}
        self.splitter = LoopSplitter(b, self.at, self.register_bytes)
        self._history: list[Touch] = []
        has_dot = any(isinstance(op, tt.DotOp) for op in function.walk())  # which takes rows
        self._layouts = {} if has_dot else memory_orders(self.infos.values())

    # ---- Vectors ----

    def scalar(self, value: SSAValue) -> SSAValue:
        return self.at(value, ())

    def at(self, value: SSAValue, position: Position) -> SSAValue:
        """The elements at a position. A scalar is the same at all."""
        if not is_tensor(value):
            return self.scalars[value]
        return self.b.remembered((self, value, position), lambda: self._fetch(value, position))

    def _fetch(self, value: SSAValue, position: Position) -> SSAValue:
        if (mask := self.splitter.known_mask(value, position)) is not None:
            return self.b.constant(mask, vector(lane_count(position), i1))
        if value in self.buffers:
            return self.buffers[value].read(position)
        outer, self.b.location = self.b.location, cast(Operation, value.owner).location
        found = self.compute(value, position)
        self.b.location = outer
        return found

    def compute(self, value: SSAValue, position: Position) -> SSAValue:
        b, op, lanes = self.b, value.owner, lane_bits(position)
        if isinstance(op, tt.LoadOp):
            info = self.infos.get(op)
            is_whole = info and self.splitter.known.get((info, position))
            return load(b, self.at, op, info, position, is_whole)
        inputs = [self.at(*source) for source in _sources(value, position)]
        match op:
            case arith.ElementwiseOp():
                return elementwise(b, op, inputs)
            case arith.ConstantOp():
                return b.from_bits(op.bits, vector(lane_count(position), element_of(value)))
            case tt.MakeRangeOp():
                steps = [op.start + step for step in lane_steps(1 << i for i in lanes)]
                first = b.resize(emit_index(b, position), i32)
                return b.add(b.from_bits(steps, vector(len(steps), i32)), first)
            case tt.RearrangeOp():
                moved = _source_bits(op)
                have = [moved[n] for n in lane_bits(tuple([position[p] for p in moved]))]
                return arrange(b, inputs[0], have, lanes)
            case tt.SplitOp():
                has_both = length_of(inputs[0]) > lane_count(position)
                return _halves(b, inputs[0])[value is op.rhs] if has_both else inputs[0]
            case ttg.Fp4ToFpOp():
                both = b.value(xe.UnpackFp4Op(inputs[0], element_of(value)))
                return self._merge(_halves(b, both), position, _merged_bit(op))
            case _:
                return self._merge(inputs, position, _merged_bit(cast(tt.InterleaveOp, op)))

    def _merge(self, halves: Sequence[SSAValue], position: Position, bit_index: int) -> SSAValue:
        """Chooses between two vectors by the bit at a bit index, which they lack."""
        b, lanes, bit = self.b, lane_bits(position), position[bit_index]
        if is_lane(bit):
            have = [*(other for other in lanes if other != bit_index), bit_index]
            return arrange(b, b.concat(halves), have, lanes)
        return b.select(b.compare("eq", emit_index(b, [bit]), 0), *halves)

    # ---- Loops ----

    def _walk(
        self, values: Values, position: Position
    ) -> Iterator[tuple[SSAValue, Position, Position]]:
        """These tiles and those under them, down to buffers, each with the position that is read.

        Last come the bits that chose among joined tiles on the way there. What only addresses or
        masks a load is left out: any load in that has been stored.
        """
        pending: list[tuple[SSAValue, Position, Position]] = [(v, position, ()) for v in values]
        seen: set[tuple[SSAValue, Position]] = set()
        while pending:
            value, position, merged = pending.pop()
            if (value, position) in seen or not is_tensor(value):
                continue
            seen.add((value, position))
            op = value.owner
            yield value, position, merged
            if value not in self.buffers:
                if isinstance(op, tt.InterleaveOp):
                    merged += (position[_merged_bit(op)],)
                pending += [(*source, merged) for source in _sources(value, position)]

    def _reads(
        self, values: Values, position: Position
    ) -> Iterator[tuple[SSAValue, Position, Position]]:
        """The stored and the loaded ones among them."""
        walk = self._walk(values, position)
        return (x for x in walk if x[0] in self.buffers or isinstance(x[0].owner, tt.LoadOp))

    def _info(self, value: SSAValue) -> AccessInfo | None:
        return None if value in self.buffers else self.infos[cast(Operation, value.owner)]

    def loads(self, values: Values, position: Position) -> list[Visit]:
        """The loads that are fused into these tiles."""
        reads = self._reads(values, position)
        return [(info, at) for value, at, _ in reads if (info := self._info(value))]

    def _visits(self, values: Values, position: Position) -> list[Visit]:
        """The fused loads, and earlier ones whose mask a select takes, so that it is known too."""
        found = self.loads(values, position)
        for value, at, _ in self._walk(values, position):
            if value not in self.buffers and isinstance(op := value.owner, arith.SelectOp):
                known = [info for info, where in found if where == at]
                if not any(info.op.mask is op.condition for info in known):
                    found += [(info, at) for info in self._loads_with_mask_of(op)[:1]]
        return found

    def _loads_with_mask_of(self, op: arith.SelectOp) -> list[AccessInfo]:
        """Those that scalars alone describe, all of which are computed before the select."""
        users = [use.operation for use in op.condition.uses]
        earlier = [x for x in users if x.parent is op.parent and x.is_before_in_block(op)]
        infos = [self.infos[x] for x in earlier if isinstance(x, tt.LoadOp) and x in self.infos]
        infos = [info for info in infos if info.has_address_range and not info.opaque_values]
        return [info for info in infos if info.op.mask is op.condition]

    def leaves(self, values: Values) -> list[Leaf]:
        """The memory that a loop over these tiles, of one shape, reads."""
        induction_bits = markers(rank_in_bits(values[0]))
        bit_indices = {mark: bit_index for bit_index, mark in enumerate(induction_bits)}
        found: list[Leaf] = []
        for value, at, merged in self._reads(values, induction_bits):
            info = self._info(value)
            own = info.order if info else self.buffers[value].layout
            order = [
                bit_indices[bit] for bit in (*merged, *(at[p] for p in own)) if bit in bit_indices
            ]
            size = sum(bit in bit_indices for bit in merged + at)
            found.append(Leaf(info is not None, size, order if own else [], len(merged)))
        return found

    def loop_nest(
        self,
        values: Values,
        position: Position,
        loops: Sequence[BitIndices],
        body: Callable[..., Values | None],
        inits: Values = (),
    ) -> Values:
        """Loops around a body that computes these tiles."""
        return self.splitter.loop_nest(partial(self._visits, values), position, loops, body, inits)

    def nest(
        self, values: Sequence[SSAValue], target: Leaf | None = None, registers: int = 2
    ) -> Nest:
        """The loops that suit what these tiles are read from, and what they are written to."""
        leaves = [*([target] if target else []), *self.leaves(values)]
        lanes = self.register_bytes // 4
        return nest_for(values[0], leaves, lanes, registers)

    def each_element(self, tile: Typed, body: Callable[[Position], None]) -> None:
        rank = rank_in_bits(tile)
        loop_nest(self.b, (ZERO,) * rank, [range(rank)] if rank else [], body)

    # ---- Buffers ----

    def allocate(
        self, tile: Typed, element: Attribute | None = None, layout: BitIndices | None = None
    ) -> Buffer:
        layout = layout or self._layouts.get(shape_of(tile)) or range(rank_in_bits(tile))
        return Buffer(self.b, element or lane_element(tile), layout, self._history)

    def fill(
        self,
        buffer: Buffer,
        value: SSAValue,
        convert: Callable[[SSAValue], SSAValue] = lambda same: same,
    ) -> Buffer:
        nest = self.nest([value], Leaf(False, len(buffer.layout), list(buffer.layout)))

        def put(position: Position) -> None:
            buffer.write(position, convert(self.at(value, position)))

        self.loop_nest([value], nest.start, nest.loops, put)
        return buffer

    def copy(self, source: Buffer, target: Buffer) -> None:
        flat = tensor((1 << len(source.layout),), source.element)
        leaf = Leaf(False, len(source.layout), list(source.layout))
        nest = nest_for(flat, [leaf], self.register_bytes // 4, registers=2)

        def move(position: Position) -> None:
            target.write(position, source.read(position))

        loop_nest(self.b, nest.start, nest.loops, move)

    def stored(self, value: SSAValue) -> Buffer:
        """A buffer that holds the tile: its own, or else a new one."""
        return self.buffers.get(value) or self.fill(self.allocate(value), value)

    @contextmanager
    def holding(self, values: Values) -> Generator[None]:
        """Stores these tiles, in order, for the loops that are built meanwhile."""
        added = [value for value in dict.fromkeys(values) if value not in self.buffers]
        for value in added:
            self.buffers[value] = self.stored(value)
        yield
        for value in added:
            del self.buffers[value]

    def define(self, value: SSAValue) -> Callable[[Position, SSAValue], None]:
        """Gives an op's result a home, and returns the function that sets its elements."""
        if is_tensor(value):
            buffer = self.buffers[value] = self.allocate(value)
            return buffer.write
        return lambda _, element: self.scalars.__setitem__(value, element)


def _sources(value: SSAValue, position: Position) -> list[tuple[SSAValue, Position]]:
    """The elements of its operands from which a fusible op makes those at a position."""
    op = cast(Operation, value.owner)
    match op:
        case tt.LoadOp():
            return [(op.other, position)] if op.other else []
        case tt.RearrangeOp():
            position = tuple([position[bit_index] for bit_index in _source_bits(op)])
        case tt.SplitOp() if 1 < lane_count(position) <= _WIDEST_SPLIT:
            position = (LANE, *position)
        case tt.SplitOp():
            position = (ONE if value is op.rhs else ZERO, *position)
        case tt.InterleaveOp():
            position = position[: _merged_bit(op)] + position[_merged_bit(op) + 1 :]
        case _:
            pass
    return [(operand, position) for operand in op.operands]


def _merged_bit(op: tt.InterleaveOp) -> int:
    """The bit index that the result has and the operands lack."""
    return bits_by_dimension(op.result)[op.axis].start


def _halves(b: Builder, pairs: SSAValue) -> list[SSAValue]:
    return [b.pick(pairs, range(half, length_of(pairs), 2)) for half in (0, 1)]


def _source_bits(op: tt.RearrangeOp) -> list[int]:
    """For each bit index of the source, the result's that holds the same bit."""
    by_dim = bits_by_dimension(op.result)
    if isinstance(op, tt.TransOp):
        by_dim = [by_dim[op.order.index(dim)] for dim in range(len(by_dim))]
    elif isinstance(op, tt.BroadcastOp):
        by_dim = [bits for bits, n in zip(by_dim, shape_of(op.source), strict=True) if n > 1]
    elif isinstance(op, tt.SplatOp):
        by_dim = []
    return [bit_index for bit_indices in reversed(by_dim) for bit_index in bit_indices]
