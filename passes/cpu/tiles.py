"""Computes any vector of any tile, from the ops that define it or from its buffer."""

from collections.abc import Callable, Mapping, Sequence
from typing import cast

from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects import arith, tt, ttg, xe
from ...dialects.base import Op
from ...dialects.builder import Builder
from ...dialects.module import target_of
from ...dialects.types import (
    Typed,
    bytes_of,
    element_of,
    i32,
    i64,
    is_pointer,
    is_tensor,
    length_of,
    pointee_of,
    shape_of,
    tensor,
    vector,
)
from .accesses import load
from .buffers import Buffer, Touch
from .fusion import Fusion
from .nests import Leaf, Nest, nest_for
from .positions import (
    LANE,
    ONE,
    ZERO,
    Places,
    Position,
    arrange,
    lane_count,
    lane_places,
    lane_steps,
    number,
    places_by_dimension,
    rank_in_bits,
    sweep,
)
from .reach import Reach

#: Up to this many lanes, both halves of a split come from one vector.
_WIDEST_SPLIT = 32


def lane_element(item: Typed) -> Attribute:
    """A lane holds a pointer as its address."""
    return i64 if is_pointer(item) else element_of(item)


class Tiles:
    """The state of one function's lowering: what each tile-level value has become."""

    def __init__(self, b: Builder, function: tt.FuncOp, reaches: Mapping[Operation, Reach]) -> None:
        self.b, self.reaches = b, reaches
        self.register_bytes = target_of(function).register_bytes
        self.fusion = Fusion(function, reaches)
        self.scalars: dict[SSAValue, SSAValue] = {}
        self.buffers: dict[SSAValue, Buffer] = {}
        self._history: list[Touch] = []

    # ---- Vectors ----

    def scalar(self, value: SSAValue) -> SSAValue:
        return self.at(value, ())

    def at(self, value: SSAValue, position: Position) -> SSAValue:
        """The elements at a position. A scalar is the same at all."""
        if not is_tensor(value):
            return self.scalars[value]
        return self.b.remembered((self, value, position), lambda: self._fetch(value, position))

    def _fetch(self, value: SSAValue, position: Position) -> SSAValue:
        if value in self.buffers:
            return self.buffers[value].read(position)
        outer, self.b.location = self.b.location, cast(Operation, value.owner).location
        found = self.compute(value, position)
        self.b.location = outer
        return found

    def compute(self, value: SSAValue, position: Position) -> SSAValue:
        b, op, lanes = self.b, value.owner, lane_places(position)
        match op:
            case arith.ElementwiseOp():
                operands = [self.at(operand, position) for operand in op.operands]
                return apply(b, op, operands)
            case arith.ConstantOp():
                return b.from_bits(op.bits, vector(lane_count(position), element_of(value)))
            case tt.MakeRangeOp():
                steps = [op.start + step for step in lane_steps(1 << place for place in lanes)]
                first = b.resize(number(b, position), i32)
                return b.add(b.from_bits(steps, vector(len(steps), i32)), first)
            case tt.RearrangeOp():
                places = source_places(op)
                source = self.at(op.source, tuple([position[place] for place in places]))
                return arrange(b, source, [place for place in places if place in lanes], lanes)
            case tt.SplitOp():
                half = value is op.rhs
                if not 1 < lane_count(position) <= _WIDEST_SPLIT:
                    return self.at(op.source, (ONE if half else ZERO, *position))
                both = self.at(op.source, (LANE, *position))
                return b.pick(both, range(half, length_of(both), 2))
            case tt.JoinOp():
                halves = [self.at(half, position[1:]) for half in op.operands]
                return self._merge(halves, position, 0)
            case ttg.Fp4ToFpOp():
                place = places_by_dimension(value)[op.axis].start
                packed = self.at(op.source, position[:place] + position[place + 1 :])
                both = b.value(xe.UnpackFp4Op(packed, element_of(value)))
                halves = [b.pick(both, range(half, length_of(both), 2)) for half in (0, 1)]
                return self._merge(halves, position, place)
            case _:
                return load(b, self.at, cast(tt.LoadOp, op), self.reaches.get(op), position)

    def _merge(self, halves: Sequence[SSAValue], position: Position, place: int) -> SSAValue:
        """Chooses between two vectors by the bit at a place, which they lack."""
        b, lanes, bit = self.b, lane_places(position), position[place]
        if bit is LANE:
            have = [*(other for other in lanes if other != place), place]
            return arrange(b, b.concat(halves), have, lanes)
        return b.select(b.compare("eq", number(b, [bit]), 0), *halves)

    # ---- Loops ----

    def leaves(self, values: Sequence[SSAValue]) -> list[Leaf]:
        """The loads and buffers that a loop over these tiles, of one shape, reads."""
        found: list[Leaf] = []
        places: tuple[int | None, ...] = tuple(range(rank_in_bits(values[0])))
        pending = [(value, places, cast(tuple[int, ...], ())) for value in values]
        seen: set[SSAValue] = set()
        while pending:
            value, places, merged = pending.pop()
            if value in seen or not is_tensor(value):
                continue
            seen.add(value)
            op = cast(Operation, value.owner)
            if value in self.buffers:
                found.append(Leaf.of(None, places, merged, self.buffers[value].layout))
                continue
            if isinstance(op, tt.LoadOp):
                found.append(Leaf.of(op, places, merged, self.reaches[op].order))
            elif isinstance(op, tt.RearrangeOp):
                places = tuple([places[place] for place in source_places(op)])
            elif isinstance(op, tt.SplitOp):
                places = (None, *places)
            elif isinstance(op, tt.JoinOp | ttg.Fp4ToFpOp):
                place = places_by_dimension(value)[getattr(op, "axis", -1)].start
                merged += () if (dropped := places[place]) is None else (dropped,)
                places = places[:place] + places[place + 1 :]
            pending += [(operand, places, merged) for operand in op.operands]
        return found

    def nest(
        self, values: Sequence[SSAValue], target: Leaf | None = None, registers: int = 2
    ) -> Nest:
        """The loops that suit what these tiles are read from, and what they are written to."""
        leaves = [*([target] if target else []), *self.leaves(values)]
        lanes = self.register_bytes // 4
        return nest_for(values[0], leaves, lanes, registers)

    def each_element(self, tile: Typed, body: Callable[[Position], None]) -> None:
        rank = rank_in_bits(tile)
        sweep(self.b, (ZERO,) * rank, [range(rank)] if rank else [], body)

    # ---- Buffers ----

    def allocate(
        self, tile: Typed, element: Attribute | None = None, layout: Places | None = None
    ) -> Buffer:
        layout = range(rank_in_bits(tile)) if layout is None else layout
        return Buffer(self.b, element or lane_element(tile), layout, self._history)

    def fill(
        self,
        buffer: Buffer,
        value: SSAValue,
        convert: Callable[[SSAValue], SSAValue] = lambda same: same,
    ) -> Buffer:
        nest = self.nest([value], Leaf(None, len(buffer.layout), list(buffer.layout)))
        nest.run(self.b, lambda at: buffer.write(at, convert(self.at(value, at))))
        return buffer

    def copy(self, source: Buffer, target: Buffer) -> None:
        flat = tensor((1 << len(source.layout),), source.element)
        nest = nest_for(flat, (), self.register_bytes // 4, registers=2)
        nest.run(self.b, lambda at: target.write(at, source.read(at)))

    def stored(self, value: SSAValue) -> Buffer:
        """A buffer that holds the tile: its own, or else a new one."""
        return self.buffers.get(value) or self.fill(self.allocate(value), value)

    def define(self, value: SSAValue) -> Callable[[Position, SSAValue], None]:
        """Gives an op's result a home, and returns the function that sets its elements."""
        if is_tensor(value):
            buffer = self.buffers[value] = self.allocate(value)
            return buffer.write
        return lambda _, element: self.scalars.__setitem__(value, element)


def source_places(op: tt.RearrangeOp) -> list[int]:
    """For each place of the source, the result's that holds the same bit."""
    by_dim = places_by_dimension(op.result)
    if isinstance(op, tt.TransOp):
        by_dim = [by_dim[op.order.index(dim)] for dim in range(len(by_dim))]
    elif isinstance(op, tt.BroadcastOp):
        by_dim = [places for places, n in zip(by_dim, shape_of(op.source), strict=True) if n > 1]
    elif isinstance(op, tt.SplatOp):
        by_dim = []
    return [place for places in reversed(by_dim) for place in places]


def apply(b: Builder, op: arith.ElementwiseOp, operands: Sequence[SSAValue]) -> SSAValue:
    """An elementwise op on vectors of one length."""
    if isinstance(op, tt.AddPtrOp):
        offset = b.mul(b.resize(operands[1], i64), bytes_of(pointee_of(op.pointer)))
        return b.add(operands[0], offset)
    if isinstance(op, arith.CastOp) and (is_pointer(op.source) or is_pointer(op.result)):
        return b.resize(operands[0], lane_element(op.result), is_signed=False)
    result = vector(max(map(length_of, operands)), lane_element(op.result))
    return b.value(copy_of(op, operands, [result]))


def copy_of(op: Op, operands: Sequence[SSAValue], results: Sequence[Attribute]) -> Op:
    return op.create(operands=operands, result_types=results, properties=dict(op.properties))
