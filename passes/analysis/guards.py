"""Scalar code for polynomials, and for tests that conditions hold over whole tiles and loops."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import reduce

from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects import arith, tt
from ...dialects.builder import Builder
from ...dialects.types import i1, i32, i64, is_pointer
from ..rewriting import is_inside
from .polynomials import (
    Coordinate,
    Iteration,
    Monomial,
    Opaque,
    Poly,
    Symbol,
    signed_interval,
    within,
)

#: Whether a symbol, a coordinate or an iteration, varies within the code that a test guards.
Varying = Callable[[Symbol], bool]


class Emitter:
    """Builds at the builder's place, which all the symbols must reach.

    `leaf` gives the scalar for an `Opaque` or a coordinate; by default an `Opaque` must be a scalar
    itself. `mapped` gives the current version of a loop's induction variable and bounds.
    """

    def __init__(
        self,
        builder: Builder,
        leaf: Callable[[Opaque | Coordinate], SSAValue] | None = None,
        mapped: Callable[[SSAValue], SSAValue] = lambda value: value,
    ) -> None:
        self.b, self.leaf, self.mapped = builder, leaf, mapped

    def emit(self, poly: Poly, result_type: Attribute = i64) -> SSAValue:
        """The polynomial, wrapped to the type. What changes least comes first, to be hoisted."""
        b = self.b
        total = b.constant(0, result_type)
        for monomial in sorted(poly.terms, key=lambda m: [symbol.key for symbol in reversed(m)]):
            factor = poly.terms[monomial]
            if factor < 0 and monomial:
                total = b.sub(total, self._product(monomial, -factor, result_type))
            else:
                total = b.add(total, self._product(monomial, factor, result_type))
        return total

    def narrowest(self, poly: Poly) -> SSAValue:
        """The polynomial in i32 if that always holds it, else in i64."""
        return self.emit(poly, i64 if within(poly, signed_interval(32)) else i32)

    def _product(self, monomial: Monomial, factor: int, result_type: Attribute) -> SSAValue:
        b, factors = self.b, list[SSAValue]()
        for symbol in monomial:
            if isinstance(symbol, Iteration):
                loop = symbol.loop
                value = b.sub(self.mapped(loop.induction_var), self.mapped(loop.lower))
                step = arith.constant_int(loop.step)
                if step and factor % step == 0:
                    factor //= step
                else:
                    value = b.binary("divui", value, self.mapped(loop.step))
                factors.append(b.resize(value, result_type, is_signed=False))
            else:
                factors.append(b.resize(self._leaf(symbol), result_type))
        return reduce(b.mul, factors, b.constant(factor, result_type))

    def _leaf(self, symbol: Symbol) -> SSAValue:
        assert isinstance(symbol, Opaque | Coordinate)
        if self.leaf is not None:
            value = self.leaf(symbol)
        else:
            assert isinstance(symbol, Opaque)
            value = self.mapped(symbol.value)
        return self.b.value(tt.PtrToIntOp(value, i64)) if is_pointer(value) else value

    def last(self, symbol: Symbol) -> SSAValue:
        """The last coordinate or iteration, as an i64. Meaningless for an empty loop."""
        b = self.b
        if not isinstance(symbol, Iteration):
            return b.constant(symbol.interval[1], i64)
        lower, upper, step = map(self.mapped, symbol.loop.operands[:3])
        last = b.binary("divui", b.sub(b.sub(upper, lower), 1), step)
        return b.resize(last, i64, is_signed=False)

    def lowest(self, poly: Poly, varying: Varying) -> SSAValue:
        """The least value over the varying symbols, in which the polynomial must be linear."""
        b, (start, slopes) = self.b, _linear(poly, varying)
        spans: list[SSAValue] = []
        for symbol, slope in slopes.items():
            if slope.interval[0] >= 0:
                continue
            if isinstance(symbol, Coordinate) and slope.interval[1] <= 0:
                start += slope * symbol.interval[1]
            else:
                falling = self.emit(slope)
                if slope.interval[1] > 0:
                    falling = b.binary("minsi", falling, 0)
                spans.append(b.mul(falling, self.last(symbol)))
        return reduce(b.add, spans, self.emit(start)) if spans else self.narrowest(start)

    def holds(self, conditions: Iterable[Poly], varying: Varying) -> SSAValue:
        """True only if each condition is at least zero for all values of the varying symbols."""
        b, tests = self.b, list[SSAValue]()
        for condition in strongest(conditions):
            tests.append(b.compare("sge", self.lowest(condition, varying), 0))
            tests += self._no_overflow(condition, varying)
        return b.all(*tests) or b.constant(1, i1)

    def _no_overflow(self, poly: Poly, varying: Varying) -> list[SSAValue]:
        """Judging a polynomial by its corners is sound only if it cannot wrap between them."""
        start, slopes = _linear(poly, varying)
        if not slopes or not within(poly, signed_interval(63)):
            return []
        b = self.b
        limits = [
            (start, 61),
            *((s, 32 if isinstance(a, Iteration) else 38) for a, s in slopes.items()),
        ]
        tests = [
            b.compare("ult", self.emit(part + (1 << (bits - 1))), 1 << bits)
            for part, bits in limits
            if within(part, signed_interval(bits))
        ]
        long = [symbol for symbol in slopes if symbol.interval[1] >> 28]
        return tests + [b.compare("ult", self.last(symbol), 1 << 28) for symbol in long]

    def divides(self, divisor: int, poly: Poly, varying: Varying) -> SSAValue:
        """True if a power of two divides the polynomial for all values of the varying symbols."""
        b, (start, slopes) = self.b, _linear(poly, varying)
        parts = [
            Poly(
                {
                    m: factor
                    for m, factor in part.terms.items()
                    if Poly({m: factor}).multiple % divisor
                }
            )
            for part in (start, *slopes.values())
        ]
        bits = reduce(b.or_, [self.emit(part, i32) for part in parts])
        return b.compare("eq", b.and_(bits, divisor - 1), 0)


def _linear(poly: Poly, varying: Varying) -> tuple[Poly, dict[Symbol, Poly]]:
    parts = poly.linear(varying)
    assert parts is not None, "can_test was not asked"
    return parts


def strongest(conditions: Iterable[Poly]) -> list[Poly]:
    """Leaves out the conditions that always hold, and those that another implies."""
    kept: list[Poly] = []
    for condition in dict.fromkeys(conditions):
        if condition.may_wrap:
            kept.append(condition)
        elif condition.interval[0] < 0 and not any(_implies(k, condition) for k in kept):
            kept = [k for k in kept if not _implies(condition, k)] + [condition]
    return kept


def _implies(strong: Poly, weak: Poly) -> bool:
    return not (strong.may_wrap or weak.may_wrap) and (weak - strong).interval[0] >= 0


def varying_inside(hoist_point: Operation) -> Varying:
    """The coordinates, and the iterations of `hoist_point` and of the loops in it."""
    return lambda symbol: (
        isinstance(symbol, Coordinate)
        or (isinstance(symbol, Iteration) and hoist_point.is_ancestor(symbol.loop))
    )


def can_test(polys: Collection[Poly], hoist_point: Operation) -> bool:
    """Whether scalar code before `hoist_point` can bound these over all that happens in it."""
    varying = varying_inside(hoist_point)
    for poly in polys:
        if poly.linear(varying) is None:
            return False
        for symbol in poly.symbols:
            needed: Sequence[SSAValue] = ()
            if isinstance(symbol, Opaque):
                if symbol.at:
                    return False
                needed = [symbol.value]
            elif isinstance(symbol, Iteration) and varying(symbol):
                needed = symbol.loop.operands[:3]
            if any(is_inside(value, hoist_point) for value in needed):
                return False
    return True
