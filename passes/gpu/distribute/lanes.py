"""The state of a distribution: which lane-level value stands for each tile."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property, singledispatch
from math import prod

from xdsl.ir import Attribute, Block, Operation, SSAValue

from ....core.errors import UnsupportedError
from ....dialects import arith, tt, xe
from ....dialects.builder import Builder, Values
from ....dialects.layouts import layout_of
from ....dialects.linear import Layout, dim_bits, unflatten
from ....dialects.locations import error_at
from ....dialects.module import lanes_of, warps_of
from ....dialects.types import Shape, Typed, element_of, i32, is_tensor, length_of, shape_of, vector
from ...analysis.indices import IndexAnalysis, source_dims
from ...analysis.runs import Runs
from ...elementwise import elementwise, lane_element
from ..constraints import rematerializable_in

#: For each dimension, the coordinate of each of some registers; a scalar if they all share it.
Coordinates = tuple[SSAValue, ...]
_DIVISIONS = ("arith.divsi", "arith.divui", "arith.remsi", "arith.remui")


@singledispatch
def lower(op: Operation, lanes: "Lanes") -> Values | None:
    """Builds an op's lane-level form, and gives its results."""
    raise error_at(op, UnsupportedError, f"{op.name} cannot be compiled for a GPU")


class Lanes:
    """A tile becomes one vector of a lane's registers, or is rematerialized where it is used."""

    def __init__(self, func: tt.FuncOp, block: Block) -> None:
        self.b = Builder(block, location=func.location)
        self._func = func
        self.remat = rematerializable_in(func)
        self.values: dict[SSAValue, SSAValue] = {}
        #: A reduction's results as they were before it spread them, which a conversion may prefer.
        self.made: dict[SSAValue, tuple[SSAValue, Layout]] = {}
        self.scalar = Layout.replicated(lanes_of(func), warps_of(func))
        self.lane, self.warp = self.b.value(xe.LaneIdOp()), self.b.value(xe.WarpIdOp())

    @cached_property
    def runs(self) -> Runs:
        """A kernel whose accesses are all blocks never asks."""
        return Runs(IndexAnalysis(self._func, speculative=False))

    @property
    def analysis(self) -> IndexAnalysis:
        return self.runs.analysis

    def run(self, block: Block, arguments: Values) -> list[SSAValue]:
        """Lowers a block's ops here, and gives what its terminator hands on."""
        self.values.update(zip(block.args, arguments, strict=True))
        *body, end = block.ops
        saved = self.b.location
        for op in body:
            if not (op.results and op.results[0] in self.remat):
                self.b.location = op.location
                self.values.update(zip(op.results, lower(op, self) or (), strict=True))
        self.b.location = saved
        return [self[value] for value in end.operands]

    def layout(self, value: Typed) -> Layout:
        return layout_of(value) if is_tensor(value) else self.scalar

    def type(self, value: Typed) -> Attribute:
        return vector(self.layout(value).length, lane_element(value))

    def __getitem__(self, value: SSAValue) -> SSAValue:
        if value not in self.remat:
            return self.values[value]
        return self.part(value, layout_of(value).offsets)

    def part(
        self, value: SSAValue, offsets: Sequence[int], origin: SSAValue | None = None
    ) -> SSAValue:
        """Some registers, named as in `Layout.offsets`. `origin` moves rematerialized ones."""
        layout = self.layout(value)
        if value not in self.remat:
            return self.b.pick(self.values[value], [layout.register_at[n] for n in offsets])
        if len(offsets) > 1 and origin is None and value in self._divided:
            firsts = self._firsts_of_runs(value, offsets)
            if len(distinct := {n: at for at, n in enumerate(dict.fromkeys(firsts))}) < len(firsts):
                return self.b.pick(self.part(value, [*distinct]), [distinct[n] for n in firsts])
        found = self._evaluate(value, self.coordinates(layout, offsets, origin))
        return found if length_of(found) == len(offsets) else self.b.splat(found, len(offsets))

    @cached_property
    def _divided(self) -> set[SSAValue]:
        """The rematerialized tiles that take a division, which is worth making once for a run."""
        found: set[SSAValue] = set()
        for op in self._func.walk():
            if op.name in _DIVISIONS or not found.isdisjoint(op.operands):
                found.update(self.remat.intersection(op.results))
        return found

    def _firsts_of_runs(self, value: SSAValue, offsets: Sequence[int]) -> list[int]:
        """For each register, the lane's first that is known to have the same element."""
        shape, within = shape_of(value), 0
        for dim in range(len(shape)):
            within += sum(dim_bits(shape, dim)[: self.runs.of(value, dim).equal.bit_length() - 1])
        return [offset & ~within for offset in offsets]

    # ---- Positions ----

    def weigh(self, weights: Sequence[int], number: SSAValue) -> SSAValue:
        """The sum of the weights of a number's set bits. Each of its bits has a weight."""
        return self.b.remembered((tuple(weights), number), lambda: self._weigh(weights, number))

    def _weigh(self, weights: Sequence[int], number: SSAValue) -> SSAValue:
        b, fields = self.b, dict[Fraction, int]()
        for bit, weight in enumerate(weights):
            if weight:
                scale = Fraction(weight, 1 << bit)
                fields[scale] = fields.get(scale, 0) | 1 << bit
        total = b.constant(0)
        for scale, mask in fields.items():
            field = number if mask == (1 << len(weights)) - 1 else b.and_(number, mask)
            field = b.shr(field, scale.denominator.bit_length() - 1)
            total = b.add(total, b.mul(field, scale.numerator))
        return total

    def index(self, layout: Layout) -> SSAValue:
        """The element in this lane's register 0."""
        return self.b.add(self.weigh(layout.warps, self.warp), self.weigh(layout.lanes, self.lane))

    def coordinate(self, layout: Layout, dim: int) -> SSAValue:
        line = layout.mapped((layout.shape[dim],), lambda bit: unflatten(layout.shape, bit)[dim])
        return self.index(line)

    def coordinates(
        self, layout: Layout, offsets: Sequence[int], origin: SSAValue | None = None
    ) -> Coordinates:
        b, found = self.b, list[SSAValue]()
        moved = None if origin is None else self._unflatten(layout.shape, origin)
        each = zip(*(unflatten(layout.shape, offset) for offset in offsets), strict=True)
        for dim, steps in enumerate(each):
            start = b.add(self.coordinate(layout, dim), moved[dim] if moved else 0)
            same = len(set(steps)) == 1
            found.append(
                b.add(start, steps[0] if same else b.from_bits(steps, vector(len(steps), i32)))
            )
        return tuple(found)

    def _unflatten(self, shape: Shape, index: SSAValue) -> Coordinates:
        shifts = (prod(shape[dim + 1 :]).bit_length() - 1 for dim in range(len(shape)))
        fields = zip(shifts, shape, strict=True)
        return tuple(self.b.and_(self.b.shr(index, shift), size - 1) for shift, size in fields)

    def flatten(self, shape: Shape, at: Sequence[SSAValue]) -> SSAValue:
        index = self.b.constant(0)
        for size, coordinate in zip(shape, at, strict=True):
            index = self.b.add(self.b.mul(index, size), coordinate)
        return index

    def is_owner(self, layout: Layout) -> SSAValue | None:
        """Whether this lane has the copy that is written out; None if there are no copies."""
        b, spare = self.b, self.b.constant(0)
        for bases, number in ((layout.warps, self.warp), (layout.lanes, self.lane)):
            spare = b.or_(spare, b.and_(number, copy_bits(bases)))
        return b.all(b.compare("eq", spare, 0))

    # ---- Rematerialization ----

    def _evaluate(self, value: SSAValue, at: Coordinates) -> SSAValue:
        if not is_tensor(value):
            return self.values[value]
        return self.b.remembered((value, at), lambda: self._rematerialize(value, at))

    def _rematerialize(self, value: SSAValue, at: Coordinates) -> SSAValue:
        b, op = self.b, value.owner
        match op:
            case tt.MakeRangeOp():
                return b.add(at[0], op.start)
            case arith.ConstantOp():
                table = b.from_bits(op.bits, vector(len(op.bits), element_of(value)))
                if len(op.bits) == 1:
                    return table
                indices = b.scalars(self.flatten(shape_of(value), at))
                return b.concat([b.value(xe.ExtractOp(table, index)) for index in indices])
            case tt.RearrangeOp():
                dims = source_dims(op)
                if dims is None:
                    inner = self._unflatten(shape_of(op.source), self.flatten(shape_of(value), at))
                else:
                    inner = tuple(b.constant(0) if dim is None else at[dim] for dim in dims)
                return self._evaluate(op.source, inner)
            case _:
                assert isinstance(op, arith.ElementwiseOp)
                return elementwise(b, op, [self._evaluate(v, at) for v in op.operands])


def copy_bits(bases: Sequence[int]) -> int:
    """The bits of a lane or warp number that only tell copies apart."""
    return sum(1 << bit for bit, basis in enumerate(bases) if not basis)


def assemble(b: Builder, parts: Values, offsets: Sequence[int], layout: Layout) -> SSAValue:
    """A tile from parts whose registers, laid end to end, hold the elements at these offsets."""
    position = {offset: n for n, offset in enumerate(offsets)}
    return b.pick(parts, [position[offset] for offset in layout.offsets])
