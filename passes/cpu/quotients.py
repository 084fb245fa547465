"""Sees through `i // n` and `i % n` in an index, one vector at a time.

Flattened loops and grouped scales divide a range. Within most vectors the quotient is one number q,
so the remainder is `i - q * n`. The analysis takes that for its form, on the condition that it lies
between 0 and n, and q is guessed from the vector's first lane.
"""

from dataclasses import dataclass, replace
from typing import cast

from xdsl.ir import Operation, SSAValue

from ...dialects import arith
from ...dialects.types import bits_of, shape_of
from ..analysis.accesses import Access, Bound
from ..analysis.indices import Form, IndexAnalysis
from ..analysis.polynomials import Atom, Coordinate, Poly, Sample

_DIVISIONS = {"arith.divsi", "arith.divui", "arith.remsi", "arith.remui"}
#: With a smaller divisor, the quotient changes within every vector.
_LEAST_DIVISOR = 16


@dataclass(frozen=True, eq=False)
class _Quotient(Sample):
    """Of the division whose result is `value`."""


@dataclass(frozen=True, eq=False)
class Guess(Sample):
    """A quotient in the first lane, or zero if that is negative. It stands for all lanes."""

    @property
    def dims(self) -> frozenset[int]:
        return frozenset()

    @property
    def operands(self) -> tuple[SSAValue, ...]:
        return tuple(cast(Operation, self.value.owner).operands)


class VectorAnalysis(IndexAnalysis):
    def __init__(self, root: Operation) -> None:
        self._divisions: dict[tuple[SSAValue, SSAValue], _Quotient] = {}
        super().__init__(root)

    def _binary(self, op: arith.BinaryOp) -> Form | None:
        if op.name not in _DIVISIONS or not self._divides_a_range(op):
            return super()._binary(op)
        index, size = self.exact(op.lhs), self.exact(op.rhs)
        at = tuple(dim if n > 1 else None for dim, n in enumerate(shape_of(op.result)))
        key = (-1, self._number(op), *(-1 if dim is None else dim for dim in at))
        largest = min(max(index.poly.interval[1], 0), (1 << bits_of(op.lhs) - 1) - 1)
        fresh = _Quotient(key, (0, largest), 1, op.result, at)
        quotient = Poly.of(self._divisions.setdefault((op.lhs, op.rhs), fresh))
        rest = index.poly - quotient * size.poly
        conditions = (*index.conditions, *size.conditions, size.poly - 1, rest)
        return Form(rest if "rem" in op.name else quotient).given(*conditions, size.poly - 1 - rest)

    def _divides_a_range(self, op: arith.BinaryOp) -> bool:
        index, size = self.form(op.lhs).poly, self.form(op.rhs).poly
        varying = [atom for atom in index.atoms if atom.dims]
        if size.dims or not varying:
            return False
        if all(isinstance(atom, _Quotient) for atom in varying):
            return True
        is_range = all(isinstance(atom, Coordinate | _Quotient) for atom in varying)
        return is_range and size.interval[1] >= _LEAST_DIVISOR


def with_guesses(access: Access) -> Access:
    """The access as one vector sees it."""

    def guessed(atom: Atom) -> Atom:
        if isinstance(atom, _Quotient):
            return Guess(atom.key, atom.interval, 1, atom.value, atom.at)
        return atom

    def fix(poly: Poly) -> Poly:
        has_any = any(isinstance(atom, _Quotient) for atom in poly.atoms)
        return poly.substituted(guessed) if has_any else poly

    return replace(
        access,
        address=fix(access.address),
        bounds=tuple(Bound(fix(bound.index), fix(bound.limit)) for bound in access.bounds),
        conditions=tuple(map(fix, access.conditions)),
    )
