"""Scans, in any layout."""

from collections.abc import Sequence
from itertools import accumulate, groupby

from xdsl.ir import SSAValue

from ....dialects import tt
from ....dialects.builder import Values
from ....dialects.linear import Layout, Level, dim_bits, span
from ....dialects.types import i1
from .combiner import Combiner, all_gathered_layout
from .exchange import exchange
from .lanes import Lanes, assemble, lower

#: What comes before each register's element, and whether anything does. With an identity, it does.
_Carry = tuple[Values, SSAValue | None]


class _Scanner:
    """Takes the axis in runs of bits on one level. Each run's totals are scanned by the next."""

    def __init__(self, op: tt.ScanOp, lanes: Lanes) -> None:
        self.combine, self.lanes, self.b = Combiner(op, lanes), lanes, lanes.b
        self.reverse = op.reverse
        self.identity = op.only_op.identity if op.only_op and self.combine.kind else None

    def scan(self, values: Values, layout: Layout, axis: list[int]) -> Values:
        run = next((list(bits) for _, bits in groupby(axis, layout.level_of)), list[int]())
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
        combined = self.combine(carry[0], values)
        return combined if carry[1] is None else self.combine.select(carry[1], combined, values)

    def _joined(self, parts: Sequence[Values], layout: Layout, run: list[int]) -> Values:
        order = [n | at for at in span(run) for n in layout.without(run).offsets]
        return [assemble(self.b, column, order, layout) for column in zip(*parts, strict=True)]

    def _carry(self, values: Values, layout: Layout, axis: list[int]) -> _Carry | None:
        if not axis:
            return None
        b, combine, level = self.b, self.combine, layout.level_of(axis[0])
        run = axis[:1] if level is Level.LANE else list(next(groupby(axis, layout.level_of))[1])
        if self.identity is not None and level is Level.LANE:
            return self._carry_over_lanes(values, layout, axis, self.identity)
        prefixes = self._prefixes(self._items(values, layout, run))
        positions, total = span(run), prefixes[-1]
        befores = [prefixes[0], *prefixes[:-1]]
        if self.reverse:
            total, befores = prefixes[0], [*prefixes[1:], prefixes[-1]]
        first = positions[-1 if self.reverse else 0]
        outer = self._carry(total, layout.without(run), axis[len(run) :])
        if self.identity is not None:
            befores[positions.index(first)] = [b.like(self.identity, total[0])]
        if level is Level.REGISTER and self.identity is not None:
            parts = [self._after(outer, each) for each in befores]
            return self._joined(parts, layout, run), None
        if level is Level.REGISTER:
            flags = [b.like(b.constant(at != first, i1), total[0]) for at in positions]
            merged = [self._merged(outer, inner) for inner in zip(befores, flags, strict=True)]
            *before, any_before = self._joined([[*v, flag] for v, flag in merged], layout, run)
            return before, any_before
        position, before = b.and_(self.lanes.index(layout), sum(run)), befores[0]
        for at, candidate in zip(positions, befores, strict=True):
            before = combine.select(b.compare("eq", position, at), candidate, before)
        if self.identity is not None:
            return self._after(outer, before), None
        return self._merged(outer, (before, b.like(b.compare("ne", position, first), total[0])))

    def _carry_over_lanes(
        self, total: Values, layout: Layout, axis: list[int], identity: float
    ) -> _Carry:
        """Partners swap totals, and the later one adds the other's to what comes before it."""
        combine, run = self.combine, list(next(groupby(axis, layout.level_of))[1])
        before = [self.b.like(identity, total[0])]
        for bit in run:
            other = combine.partner(total, layout, bit)
            more = other if bit == run[0] else combine(other, before)
            choices = (before, more) if self.reverse else (more, before)
            before = combine.select(combine.is_set(layout, bit), *choices)
            total = combine(total, other)
        return self._after(self._carry(total, layout.without(run), axis[len(run) :]), before), None

    def _merged(
        self, outer: _Carry | None, inner: tuple[Values, SSAValue]
    ) -> tuple[Values, SSAValue]:
        if outer is None:
            return inner
        assert outer[1] is not None
        both = self.combine.select(inner[1], self._after(outer, inner[0]), outer[0])
        return both, self.b.or_(outer[1], inner[1])

    def _items(self, values: Values, layout: Layout, run: list[int]) -> list[Values]:
        """The values at each position of the run."""
        combine, level = self.combine, layout.level_of(run[0])
        if level is Level.LANE:
            other, upper = combine.partner(values, layout, run[0]), combine.is_set(layout, run[0])
            return [combine.select(upper, other, values), combine.select(upper, values, other)]
        if level is Level.WARP:
            wider = all_gathered_layout(layout, run, use_lanes=False)
            values, layout = [exchange(self.lanes, v, layout, wider) for v in values], wider
        return combine.split(values, layout, run)


@lower.register
def _(op: tt.ScanOp, lanes: Lanes) -> Values:
    layout = lanes.layout(op.sources[0])
    values = [lanes[source] for source in op.sources]
    return _Scanner(op, lanes).scan(values, layout, dim_bits(layout.shape, op.axis))
