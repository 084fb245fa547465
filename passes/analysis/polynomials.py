"""Integer polynomials over the things that an index can depend on."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import gcd, prod

from xdsl.ir import SSAValue

from ...dialects.scf import ForOp

Interval = tuple[int, int]  # both ends included
#: Only powers of two up to this count as known factors, since they alone survive wrapping.
MAX_MULTIPLE = 1 << 30


@dataclass(frozen=True, order=True)
class Symbol:
    """An unknown. Symbols with one key are the same, and keys give terms a repeatable order."""

    key: tuple[int, ...]
    interval: Interval = field(compare=False)
    multiple: int = field(compare=False)

    @property
    def dims(self) -> frozenset[int]:
        """The dimensions of the tile along which it varies."""
        return frozenset()


@dataclass(frozen=True, eq=False)
class Coordinate(Symbol):
    """An element's position along one dimension, of size two or more."""

    dim: int

    @classmethod
    def along(cls, dim: int, size: int) -> "Coordinate":
        return cls((2, dim), (0, size - 1), 1, dim)

    @property
    def dims(self) -> frozenset[int]:
        return frozenset([self.dim])


@dataclass(frozen=True, eq=False)
class Iteration(Symbol):
    """How many iterations of a loop have ended."""

    loop: ForOp


@dataclass(frozen=True, eq=False)
class Opaque(Symbol):
    """A value that the analysis does not see into: a signed integer, or a pointer's address.

    Of a tile it is one element: `at` gives, for each dimension of `value`, the dimension of the
    analysed tile that indexes it, or None for index zero.
    """

    value: SSAValue
    at: tuple[int | None, ...]

    @property
    def dims(self) -> frozenset[int]:
        return frozenset(dim for dim in self.at if dim is not None)


Monomial = tuple[Symbol, ...]


def _ordered(symbols: Iterable[Symbol]) -> Monomial:
    return tuple(sorted(symbols, key=lambda symbol: symbol.key))


class Poly:
    """A sum of products of symbols, with integer coefficients. Immutable."""

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = {monomial: factor for monomial, factor in terms.items() if factor}

    @staticmethod
    def of(item: "Poly | Symbol | int") -> "Poly":
        if isinstance(item, Poly):
            return item
        return Poly({(item,): 1} if isinstance(item, Symbol) else {(): item})

    def __add__(self, other: "Poly | int") -> "Poly":
        terms = dict(self.terms)
        for monomial, factor in Poly.of(other).terms.items():
            terms[monomial] = terms.get(monomial, 0) + factor
        return Poly(terms)

    def __neg__(self) -> "Poly":
        return Poly({monomial: -factor for monomial, factor in self.terms.items()})

    def __sub__(self, other: "Poly | int") -> "Poly":
        return self + -other

    def __mul__(self, other: "Poly | int") -> "Poly":
        terms: dict[Monomial, int] = {}
        for right, y in Poly.of(other).terms.items():
            for left, x in self.terms.items():
                monomial = _ordered(left + right) if left and right else left or right
                terms[monomial] = terms.get(monomial, 0) + x * y
        return Poly(terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly | int) and self.terms == Poly.of(other).terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __repr__(self) -> str:
        def name(symbol: Symbol) -> str:
            return type(symbol).__name__[0].lower() + "_".join(map(str, symbol.key[1:]))

        terms = ["*".join([str(factor), *map(name, m)]) for m, factor in self.terms.items()]
        return " + ".join(terms) or "0"

    @property
    def constant(self) -> int | None:
        """Its value, if it has no symbols."""
        return None if self.symbols else self.terms.get((), 0)

    @cached_property
    def symbols(self) -> Monomial:
        return _ordered({symbol for monomial in self.terms for symbol in monomial})

    @cached_property
    def dims(self) -> frozenset[int]:
        return frozenset(dim for symbol in self.symbols for dim in symbol.dims)

    @cached_property
    def interval(self) -> Interval:
        """Holds every value that it takes when evaluated in 64 bits, with wrapping."""
        return signed_interval(64) if self.may_wrap else self._true_interval

    @cached_property
    def may_wrap(self) -> bool:
        (least, most), (low, high) = self._true_interval, signed_interval(64)
        return least < low or most > high

    @cached_property
    def _true_interval(self) -> Interval:
        low = high = 0
        for monomial, factor in self.terms.items():
            ends = [factor]
            for symbol in monomial:
                ends = [end * bound for end in (min(ends), max(ends)) for bound in symbol.interval]
            low, high = low + min(ends), high + max(ends)
        return low, high

    @cached_property
    def multiple(self) -> int:
        """A power of two that divides every value."""
        factors = (factor * prod(s.multiple for s in m) for m, factor in self.terms.items())
        return gcd(MAX_MULTIPLE, *factors)

    def part(self, has: Callable[[Symbol], bool]) -> "Poly":
        """The terms with such a symbol."""
        return Poly({m: factor for m, factor in self.terms.items() if any(map(has, m))})

    def linear(self, chosen: Callable[[Symbol], bool]) -> "tuple[Poly, dict[Symbol, Poly]] | None":
        """The part without chosen symbols, and the coefficient of each; None if two multiply."""
        parts: dict[Symbol | None, dict[Monomial, int]] = {None: {}}
        for monomial, factor in self.terms.items():
            found = [symbol for symbol in monomial if chosen(symbol)]
            if len(found) > 1:
                return None
            rest = tuple(symbol for symbol in monomial if symbol not in found)
            parts.setdefault(found[0] if found else None, {})[rest] = factor
        return Poly(parts[None]), {symbol: Poly(terms) for symbol, terms in parts.items() if symbol}

    def along(self, dim: int) -> "tuple[Poly, Poly] | None":
        """(start, stride), if it is start + stride * position along `dim`."""
        parts = self.linear(lambda symbol: dim in symbol.dims)
        if parts is None or not all(isinstance(symbol, Coordinate) for symbol in parts[1]):
            return None
        return parts[0], next(iter(parts[1].values()), ZERO)

    def divided(self, divisor: "Poly") -> "Poly":
        """The quotient of those terms that a one-term divisor divides."""
        terms: dict[Monomial, int] = {}
        if len(divisor.terms) == 1:
            ((own, scale),) = divisor.terms.items()
            for monomial, factor in self.terms.items():
                if factor % scale == 0 and all(monomial.count(s) >= own.count(s) for s in own):
                    rest = list(monomial)
                    for symbol in own:
                        rest.remove(symbol)
                    terms[tuple(rest)] = factor // scale
        return Poly(terms)

    def substituted(self, replace: "Callable[[Symbol], Poly | Symbol | int]") -> "Poly":
        total = ZERO
        for monomial, factor in self.terms.items():
            total += prod((Poly.of(replace(symbol)) for symbol in monomial), start=Poly.of(factor))
        return total


ZERO = Poly({})


def signed_interval(bits: int) -> Interval:
    return -(1 << (bits - 1)), (1 << (bits - 1)) - 1


def within(poly: Poly, interval: Interval) -> tuple[Poly, ...]:
    """What must be at least zero for `poly` to lie in the interval, less what is known already."""
    (least, most), (low, high) = poly.interval, interval
    return (poly - low,) * (least < low) + (-poly + high,) * (most > high)


def fails_somewhere(condition: Poly) -> bool:
    """Whether some element of the tile is below zero, whatever the other symbols are."""
    ranged = {m: n for m, n in condition.terms.items() if len(m) == 1 and type(m[0]) is Coordinate}
    least = Poly(ranged).interval[0]
    return not condition.may_wrap and least + (condition - Poly(ranged)).interval[1] < 0
