"""Reductions and scans: over registers, then lanes, then warps."""

from collections.abc import Sequence
from itertools import accumulate, groupby

from xdsl.ir import SSAValue

from ....dialects import arith, tt, xe
from ....dialects.builder import Values
from ....dialects.linear import Layout, Level, dim_bits, span
from ....dialects.types import bits_of, i1, is_float, shape_of
from .exchange import exchange, shuffle
from .lanes import Lanes, assemble, lower


class _Combiner:
    """Works on one vector for each of the op's sources."""

    def __init__(self, op: tt.CombiningOp, lanes: Lanes) -> None:
        self.lanes, self.b, self.block = lanes, lanes.b, op.combiner.block
        *body, end = self.block.ops
        self.is_elementwise = all(
            isinstance(o, arith.ElementwiseOp | arith.ConstantOp) for o in body
        )
        self.kind: str | None = None  # if the hardware has it
        if len(body) == 1 and set(body[0].operands) == set(self.block.args):
            name, source = body[0].name.removeprefix("arith."), op.sources[0]
            native = bits_of(source) >= (32 if is_float(source) else 8)
            if name in xe.WarpReduceOp.KINDS and native and end.operands[0].owner is body[0]:
                self.kind = name

    def __call__(self, earlier: Values, later: Values) -> Values:
        b, arguments = self.b, [*earlier, *later]
        if self.is_elementwise:
            return [b.like(value, earlier[0]) for value in self.lanes.run(self.block, arguments)]
        each = [
            self.lanes.run(self.block, group)
            for group in zip(*map(b.scalars, arguments), strict=True)
        ]
        return [b.concat(scalars) for scalars in zip(*each, strict=True)]

    def select(self, condition: SSAValue, if_true: Values, if_false: Values) -> Values:
        return [self.b.select(condition, x, y) for x, y in zip(if_true, if_false, strict=True)]

    def partner(self, values: Values, layout: Layout, bit: int) -> Values:
        """The values of the lane whose elements differ from this one's in `bit`."""
        distance = self.b.constant(1 << layout.lanes.index(bit))
        return [shuffle(self.lanes, value, distance, xor=True) for value in values]

    def is_set(self, layout: Layout, bit: int) -> SSAValue:
        return self.b.compare("ne", self.b.and_(self.lanes.index(layout), bit), 0)

    def split(self, values: Values, layout: Layout, bits: Sequence[int]) -> list[Values]:
        """The part of the tile for each setting of some register bits."""
        rest = layout.without(bits).offsets
        return [
            [self.b.pick(value, [layout.register_at[n | at] for n in rest]) for value in values]
            for at in span(bits)
        ]


# ---- Reductions ----


def _reduce_in_warp(
    combine: _Combiner, values: Values, layout: Layout, axis: Sequence[int]
) -> tuple[Values, Layout]:
    for bit in [bit for bit in layout.registers if bit in axis]:
        values, layout = combine(*combine.split(values, layout, [bit])), layout.without([bit])
    across = [bit for bit in layout.lanes if bit in axis]
    # While a lane has several results, partners each finish half of them: a transposing tree.
    while across and layout.registers:
        bit, kept = across.pop(), layout.registers[-1]
        low, high = combine.split(values, layout, [kept])
        upper = combine.is_set(layout, bit)
        given = combine.partner(combine.select(upper, low, high), layout, bit)
        values = combine(combine.select(upper, high, low), given)
        lanes = tuple(kept if basis == bit else basis for basis in layout.lanes)
        layout = Layout(layout.shape, layout.registers[:-1], lanes, layout.warps)
    if across and combine.kind and list(layout.lanes[: len(across)]) == across:
        values = [combine.b.value(xe.WarpReduceOp(combine.kind, values[0], 1 << len(across)))]
    else:
        for bit in across:
            values = combine(values, combine.partner(values, layout, bit))
    return values, layout.without(across)


def _gathered(layout: Layout, bits: Sequence[int], use_lanes: bool) -> Layout:
    """Gives every warp the elements that differ in some warp bits, in idle lanes or in registers."""
    left = list(bits)
    lanes = tuple(
        left.pop() if use_lanes and left and not basis else basis for basis in layout.lanes
    )
    return Layout(layout.shape, (*left, *layout.registers), lanes, layout.without(bits).warps)


@lower.register
def _(op: tt.ReduceOp, lanes: Lanes) -> Values:
    combine, source = _Combiner(op, lanes), lanes.layout(op.sources[0])
    axis = dim_bits(source.shape, op.axis)
    values, layout = _reduce_in_warp(combine, [lanes[value] for value in op.sources], source, axis)
    if across := [bit for bit in layout.warps if bit in axis]:
        wider = _gathered(layout, across, use_lanes=len(across) > 3)
        values = [exchange(lanes, value, layout, wider) for value in values]
        values, layout = _reduce_in_warp(combine, values, wider, axis)
    shape = shape_of(op.results[0])
    layout = layout.moved(shape, lambda at: at[: op.axis] + at[op.axis + 1 :])
    return [exchange(lanes, value, layout, lanes.layout(op.results[0])) for value in values]


# ---- Scans ----

#: What comes before each register's element, and whether anything does.
_Carry = tuple[Values, SSAValue]


class _Scanner:
    """Takes the axis in runs of bits on one level. Each run's totals are scanned by the next."""

    def __init__(self, op: tt.ScanOp, lanes: Lanes) -> None:
        self.combine, self.lanes, self.b = _Combiner(op, lanes), lanes, lanes.b
        self.reverse = op.reverse

    def scan(self, values: Values, layout: Layout, axis: list[int]) -> Values:
        run = next((list(bits) for _, bits in groupby(axis, layout.level_of)), [])
        run = run if run and run[0] in layout.registers else []
        prefixes = self._prefixes(self.combine.split(values, layout, run))
        totals = layout.without(run)
        carry = self._carry(prefixes[0 if self.reverse else -1], totals, axis[len(run) :])
        return self._joined([self._after(carry, prefix) for prefix in prefixes], layout, run)

    def _prefixes(self, items: list[Values]) -> list[Values]:
        order = -1 if self.reverse else 1
        return list(accumulate(items[::order], self.combine))[::order]

    def _after(self, carry: _Carry | None, values: Values) -> Values:
        if carry is None:
            return values
        return self.combine.select(carry[1], self.combine(carry[0], values), values)

    def _joined(self, parts: Sequence[Values], layout: Layout, run: list[int]) -> Values:
        order = [n | at for at in span(run) for n in layout.without(run).offsets]
        return [assemble(self.b, column, order, layout) for column in zip(*parts, strict=True)]

    def _carry(self, values: Values, layout: Layout, axis: list[int]) -> _Carry | None:
        if not axis:
            return None
        b, combine, level = self.b, self.combine, layout.level_of(axis[0])
        run = axis[:1] if level is Level.LANE else list(next(groupby(axis, layout.level_of))[1])
        prefixes = self._prefixes(self._items(values, layout, run))
        positions, total = span(run), prefixes[-1]
        befores = [prefixes[0], *prefixes[:-1]]
        if self.reverse:
            total, befores = prefixes[0], [*prefixes[1:], prefixes[-1]]
        first = positions[-1 if self.reverse else 0]
        outer = self._carry(total, layout.without(run), axis[len(run) :])
        if level is Level.REGISTER:
            flags = [b.like(b.constant(at != first, i1), total[0]) for at in positions]
            merged = [self._merged(outer, inner) for inner in zip(befores, flags, strict=True)]
            *before, any_before = self._joined([[*v, flag] for v, flag in merged], layout, run)
            return before, any_before
        position, before = b.and_(self.lanes.index(layout), sum(run)), befores[0]
        for at, candidate in zip(positions, befores, strict=True):
            before = combine.select(b.compare("eq", position, at), candidate, before)
        return self._merged(outer, (before, b.like(b.compare("ne", position, first), total[0])))

    def _merged(self, outer: _Carry | None, inner: _Carry) -> _Carry:
        if outer is None:
            return inner
        both = self.combine.select(inner[1], self._after(outer, inner[0]), outer[0])
        return both, self.b.or_(outer[1], inner[1])

    def _items(self, values: Values, layout: Layout, run: list[int]) -> list[Values]:
        """The values at each position of the run."""
        combine, level = self.combine, layout.level_of(run[0])
        if level is Level.LANE:
            other, upper = combine.partner(values, layout, run[0]), combine.is_set(layout, run[0])
            return [combine.select(upper, other, values), combine.select(upper, values, other)]
        if level is Level.WARP:
            wider = _gathered(layout, run, use_lanes=False)
            values, layout = [exchange(self.lanes, v, layout, wider) for v in values], wider
        return combine.split(values, layout, run)


@lower.register
def _(op: tt.ScanOp, lanes: Lanes) -> Values:
    layout = lanes.layout(op.sources[0])
    values = [lanes[source] for source in op.sources]
    return _Scanner(op, lanes).scan(values, layout, dim_bits(layout.shape, op.axis))
