"""Speculation that makes an index linear within one vector, with conditions that test it.

- Flattened loops and grouped scales divide a range. In most vectors the quotient is one number q,
  taken from the first lane, so the remainder is `i - q * n`.
- Indices that were clamped, selected or loaded often count up all the same.
- A stride that is known only at run time is often 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from xdsl.ir import Operation, SSAValue

from ...dialects import arith
from ...dialects.types import bits_of, shape_of
from ..analysis.accesses import Access, Bound, access_of
from ..analysis.indices import Form, IndexAnalysis
from ..analysis.polynomials import Coordinate, Opaque, Poly

_DIVISIONS = {"arith.divsi", "arith.divui", "arith.remsi", "arith.remui"}
#: With a smaller divisor, the quotient changes within every vector.
_LEAST_DIVISOR = 16


@dataclass(frozen=True, eq=False)
class _Quotient(Opaque):
    """Of the division whose result is `value`."""


@dataclass(frozen=True, eq=False)
class _InFirstLane(Opaque):
    """It is evaluated in a vector's first lane, and stands for all of them."""

    @property
    def dims(self) -> frozenset[int]:
        return frozenset()


@dataclass(frozen=True, eq=False)
class Origin(_InFirstLane):
    """An opaque value less its coordinate along `dim`. Its user must test that all lanes agree."""

    dim: int


@dataclass(frozen=True, eq=False)
class FirstQuotient(_InFirstLane):
    """A quotient, or zero in place of a negative one."""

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
        varying = [symbol for symbol in index.symbols if symbol.dims]
        if size.dims or not varying:
            return False
        if all(isinstance(symbol, _Quotient) for symbol in varying):
            return True
        is_range = all(isinstance(symbol, Coordinate | _Quotient) for symbol in varying)
        return is_range and size.interval[1] >= _LEAST_DIVISOR


def speculated_accesses(
    analysis: IndexAnalysis, pointer: SSAValue, mask: SSAValue | None
) -> tuple[Access, Access]:
    """An access as one vector sees it: without its mask, and with it."""
    accesses = [access_of(analysis, pointer, None), access_of(analysis, pointer, mask)]
    quotients = {
        s: Poly.of(FirstQuotient(s.key, s.interval, 1, s.value, s.at))
        for poly in polys_of(accesses[1])
        for s in poly.symbols
        if isinstance(s, _Quotient)
    }
    unmasked, masked = (_substituted(access, quotients) for access in accesses)
    if unmasked.contiguous_dim is not None:
        return unmasked, masked
    for symbol in unmasked.address.symbols:
        is_added = unmasked.address.terms.get((symbol,)) == unmasked.element_bytes
        if isinstance(symbol, Opaque) and symbol.dims and is_added:
            return _counting_up(unmasked, symbol), _counting_up(masked, symbol)
    return _with_unit_stride(unmasked), masked


def polys_of(access: Access) -> list[Poly]:
    return [access.address, *access.conditions, *(bound.slack for bound in access.bounds)]


def _substituted(access: Access, changes: Mapping[Any, Poly]) -> Access:
    def changed(poly: Poly) -> Poly:
        is_touched = any(symbol in changes for symbol in poly.symbols)
        return poly.substituted(lambda symbol: changes.get(symbol, symbol)) if is_touched else poly

    return replace(
        access,
        address=changed(access.address),
        bounds=tuple(Bound(changed(bound.index), changed(bound.limit)) for bound in access.bounds),
        conditions=tuple(map(changed, access.conditions)),
    )


def _counting_up(access: Access, opaque: Opaque) -> Access:
    dim, (low, high) = max(opaque.dims), opaque.interval
    size = access.shape[dim]
    origin = Origin(opaque.key, (low - size, high), 1, opaque.value, opaque.at, dim)
    index = Poly.of(origin) + Poly.of(Coordinate.along(dim, size))
    access = _substituted(access, {opaque: index})
    # Lanes are compared in the value's own width, where counting on from the top would wrap.
    wraps = bits_of(opaque.value) < 64
    return replace(access, conditions=access.conditions + (-index + high,) * wraps)


def _with_unit_stride(access: Access) -> Access:
    """Makes it a condition that the last dimension's stride is 1, if it may be."""
    dims = [dim for dim, size in enumerate(access.shape) if size > 1]
    if not dims:
        return access
    line = access.address.along(dims[-1])
    if line is None or line[1].constant is not None or line[1].dims:
        return access
    start, excess = line[0], line[1] - access.element_bytes
    if excess.terms.get((), 0) % line[1].multiple:
        return access  # it is a multiple of something larger
    unit = Poly.of(Coordinate.along(dims[-1], access.shape[dims[-1]])) * access.element_bytes
    return replace(access, address=start + unit, conditions=(*access.conditions, excess, -excess))
