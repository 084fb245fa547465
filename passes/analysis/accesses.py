"""Where a load or store reaches, and which elements its mask lets through."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from xdsl.ir import Operation, SSAValue

from ...dialects import arith, tt
from ...dialects.types import Shape, bits_of, bytes_of, pointee_of, shape_of
from .indices import Form, IndexAnalysis, moved, source_dims
from .polynomials import MAX_MULTIPLE, ZERO, Opaque, Poly

_MAX_BOUNDS = 16


@dataclass(frozen=True)
class Bound:
    """A part of a mask: `index < limit`. A part that is no comparison has a `Opaque` as index."""

    index: Poly
    limit: Poly

    @cached_property
    def slack(self) -> Poly:
        """At least zero where the bound holds."""
        return self.limit - 1 - self.index


@dataclass(frozen=True)
class Access:
    """Where all `conditions` are at least zero, an element is at `address` if all bounds hold."""

    shape: Shape
    element_bytes: int
    address: Poly
    bounds: tuple[Bound, ...]
    conditions: tuple[Poly, ...]

    def stride(self, dim: int) -> Poly | None:
        """The bytes from one element to the next, unless the dimension is gathered."""
        line = self.address.along(dim)
        return None if line is None else line[1]

    @cached_property
    def contiguous_dim(self) -> int | None:
        dims = reversed(range(len(self.shape)))
        return next((dim for dim in dims if self.stride(dim) == self.element_bytes), None)

    def run(self, dim: int) -> int:
        """How many elements, from each multiple of that many, are adjacent and masked alike.

        From an analysis that is not speculative, this needs no guard.
        """
        if self.stride(dim) != self.element_bytes:
            return 1
        tests = [*self.conditions, *(bound.slack for bound in self.bounds)]
        return min([self.shape[dim], *(same_sign_run(test, dim) for test in tests)])

    def widest(self, most_bytes: int) -> int:
        """How many elements one aligned vector of at most so many bytes can take."""
        dim = self.contiguous_dim
        if dim is None:
            return 1
        return min(self.run(dim), min(self.alignment(dim), most_bytes) // self.element_bytes)

    def widest_unaligned(self, most_bytes: int) -> int:
        """How many elements one vector can take, wherever it starts, if its ends are not masked.

        The mask cannot have a hole between them.
        """
        if (dim := self.contiguous_dim) is None:
            return 1
        lines = [bound.slack.along(dim) for bound in self.bounds]
        if any(line is None or line[1].constant not in (-1, 0, 1) for line in lines):
            return 1
        runs = [same_sign_run(condition, dim) for condition in self.conditions]
        return min([self.shape[dim], most_bytes // self.element_bytes, *runs])

    def ends_only(self, dim: int) -> bool:
        """Whether the mask lets an element through wherever it does a later one along `dim`."""
        lines = [bound.slack.along(dim) for bound in self.bounds]
        falls = all(line is not None and line[1].constant in (-1, 0) for line in lines)
        return falls and all(same_sign_run(c, dim) >= self.shape[dim] for c in self.conditions)

    def step(self, at: Sequence[int]) -> Poly | None:
        """The bytes that one bit of one coordinate adds to any address, if that is certain."""
        dim, distance = next((dim, n) for dim, n in enumerate(at) if n)
        stride = self.stride(dim)
        if stride is None or stride.dims:
            return None
        if any(isinstance(symbol, Opaque) and symbol.at for symbol in stride.symbols):
            return None
        if any(same_sign_run(test, dim) <= distance for test in self.conditions):
            return None
        return stride * distance

    def alignment(self, dim: int) -> int:
        """A number of bytes that divides the address of the first element along `dim`."""
        line = self.address.along(dim)
        return max((self.address if line is None else line[0]).multiple, self.element_bytes)


def same_sign_run(poly: Poly, dim: int) -> int:
    """The length of the aligned groups along `dim` within which `poly >= 0` does not change."""
    # Complementing flips every sign, so a falling polynomial is judged as the rising one.
    for rising in (poly, -poly - 1):
        varying = rising.part(lambda symbol: bool(symbol.dims))
        if varying.interval[0] >= 0 and varying.interval[1] < (rising - varying).multiple:
            return MAX_MULTIPLE
    match poly.along(dim):
        case (_, stride) if stride == 0:
            return MAX_MULTIPLE
        case (start, stride) if stride == 1:
            return start.multiple
        case (start, stride) if stride == -1:
            return (start + 1).multiple
        case _:
            return 1


def access_of(analysis: IndexAnalysis, pointer: SSAValue, mask: SSAValue | None) -> Access:
    bounds, conditions = ((), list[Poly]()) if mask is None else bounds_of(analysis, mask)
    address, size = analysis.form(pointer).given(*conditions), bytes_of(pointee_of(pointer))
    return Access(shape_of(pointer), size, address.poly, bounds, address.conditions)


def bounds_of(analysis: IndexAnalysis, mask: SSAValue) -> tuple[tuple[Bound, ...], list[Poly]]:
    """The parts of a mask that can fail, and the conditions under which they are the mask."""
    parts = list(conjuncts(analysis, mask))
    bounds = dict.fromkeys(Bound(index.poly, limit.poly) for index, limit in parts)
    conditions = [condition for part in parts for form in part for condition in form.conditions]
    if conditions and not analysis.speculative:
        return tuple(bounds), conditions  # nobody tests those, and after a wrap any bound may fail
    return tuple(bound for bound in bounds if bound.slack.interval[0] < 0), conditions


def conjuncts(
    analysis: IndexAnalysis, mask: SSAValue, budget: int = _MAX_BOUNDS
) -> Iterator[Sequence[Form]]:
    """Pairs of index and limit. The budget ends the search in masks of very many parts."""
    op = mask.owner
    if isinstance(op, tt.RearrangeOp) and (dims := source_dims(op)) is not None:
        for part in conjuncts(analysis, op.source, budget):
            yield [moved(form, dims) for form in part]
    elif isinstance(op, Operation) and op.name == "arith.andi" and budget:
        for operand in op.operands:
            yield from conjuncts(analysis, operand, budget - 1 if budget > 8 else budget // 2)
    elif isinstance(op, arith.CmpIOp) and (part := _comparison(analysis, op)) is not None:
        yield part
    else:
        # True is -1 as a signed bit.
        known = arith.constant_int(mask)
        yield analysis.opaque(mask) if known is None else Form(Poly.of(known)), Form(ZERO)


def _comparison(analysis: IndexAnalysis, op: arith.CmpIOp) -> Sequence[Form] | None:
    if op.predicate in ("eq", "ne") or bits_of(op.lhs) < 32:
        return None
    is_signed = op.predicate[0] == "s"
    if not is_signed and not analysis.speculative:
        return None
    small, large = (op.lhs, op.rhs) if op.predicate[1] == "l" else (op.rhs, op.lhs)
    index, limit = analysis.exact(small, is_signed), analysis.exact(large, is_signed)
    return index, Form(limit.poly + (op.predicate[2] == "e"), limit.conditions)
