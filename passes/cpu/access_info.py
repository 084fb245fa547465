"""What the index analysis says about one load or store."""

from collections.abc import Callable, Iterable
from functools import cached_property
from math import prod
from typing import NamedTuple, cast

from xdsl.ir import Operation, SSAValue

from ...core.targets import Feature
from ...dialects import tt
from ...dialects.builder import Builder
from ...dialects.module import target_of
from ...dialects.types import i1, i64, is_tensor, shape_of
from ..analysis.guards import Emitter
from ..analysis.indices import IndexAnalysis
from ..analysis.polynomials import Coordinate, Opaque, Poly, Symbol
from ..rewriting import is_parameter
from .positions import ZERO, Position, bits_by_dimension, emit_index, first_lane, log2
from .speculation import FirstQuotient, Origin, polys_of, speculated_accesses

#: Gives a tile's elements at a position, or a scalar's value at the empty one.
Evaluate = Callable[[SSAValue, Position], SSAValue]

#: In bytes. The hardware's own prefetching starts slowly, but does better in a long row.
_LOOKAHEAD, _LEAST_PREFETCHED, _LONGEST_ROW = 4096, 1024, 16384
_LEAST_ROWS_AHEAD = 4


class AddressRange(NamedTuple):
    """The addresses from `start` up to `end` hold all that an access touches, if `is_known`."""

    start: SSAValue
    end: SSAValue
    is_known: SSAValue


class AccessInfo:
    """The addresses and the mask of an access to a tile."""

    def __init__(self, analysis: IndexAnalysis, op: tt.LoadOp | tt.StoreOp) -> None:
        self.op = op
        self.dim_bits = bits_by_dimension(op.pointer)
        self.unmasked, self.masked = speculated_accesses(analysis, op.pointer, op.mask)
        #: Indices that are speculated to count up by one from lane to lane.
        self.origins = [s for s in self.unmasked.address.symbols if isinstance(s, Origin)]
        self.size = self.unmasked.element_bytes
        self.is_store = isinstance(op, tt.StoreOp)
        #: Whether whole vectors bypass the caches, which takes a fence from LLVM's intrinsics.
        self.streams = self.is_store and op.cache == "cs" and target_of(op).has_intrinsics

    @cached_property
    def opaque_values(self) -> list[SSAValue]:
        """The tiles that the analysis did not see into."""
        polys = polys_of(self.masked)
        symbols = [s for poly in polys for s in poly.symbols if isinstance(s, Opaque)]
        needed = [s.operands if isinstance(s, FirstQuotient) else [s.value] for s in symbols]
        return [value for values in needed for value in values if is_tensor(value)]

    @cached_property
    def order(self) -> list[int]:
        """The bit indices along which elements lie evenly spaced, by rising stride."""
        strides: dict[int, int] = {}
        for dim, bit_indices in enumerate(self.dim_bits):
            if (stride := self.unmasked.stride(dim)) is not None and stride.constant:
                strides |= {abs(stride.constant) << n: i for n, i in enumerate(bit_indices)}
        found: list[int] = []
        step = min(strides, default=0)
        while step in strides:
            found.append(strides[step])
            step *= 2
        return found

    @property
    def is_contiguous(self) -> bool:
        return self.unmasked.contiguous_dim is not None

    @cached_property
    def _halved_dim(self) -> int | None:
        strides = [*map(self.unmasked.stride, range(len(self.dim_bits)))]
        is_halved = not self.is_contiguous and Poly.of(2 * self.size) in strides
        return strides.index(Poly.of(2 * self.size)) if is_halved else None

    @property
    def has_stride_two(self) -> bool:
        """Whether it takes every other element, as one half of interleaved pairs does."""
        return self._halved_dim is not None

    @property
    def pitch(self) -> int:
        """The elements from one of a run to the next."""
        return 2 if self.has_stride_two else 1

    def lookahead(self, rows_in_vector: int) -> Poly | None:
        """How far from a vector to prefetch, if at all: on along its row, or some rows further."""
        dim = self._halved_dim if self.has_stride_two else self.unmasked.contiguous_dim
        shape, step = self.unmasked.shape, self.size * self.pitch
        is_large = prod(shape) * step >= _LEAST_PREFETCHED
        if dim is None or not is_large or self.origins or shape[dim] * step > _LONGEST_ROW:
            return None
        if not target_of(self.op).has(Feature.PREFETCH):
            return None
        others = [other for other, size in enumerate(shape) if size > 1 and other != dim]
        if not others:  # what follows a row that an index chose is seldom the next to be needed
            return None if self._is_looked_up or self._is_shared else Poly.of(_LOOKAHEAD)
        pitch = self.unmasked.stride(others[-1])
        rows = _LOOKAHEAD // (shape[dim] * step)
        # Several long rows ahead would push each other out of the first-level cache.
        rows = 1 if rows <= 1 == rows_in_vector else max(rows, _LEAST_ROWS_AHEAD)
        return None if pitch is None or pitch.dims else pitch * min(rows, shape[others[-1]])

    @cached_property
    def _is_shared(self) -> bool:
        """Whether the arguments alone give the address, as of a bias, which then stays cached."""
        scalars = [s for s in self.unmasked.address.symbols if not isinstance(s, Coordinate)]
        return all(isinstance(s, Opaque) and is_parameter(s.value) for s in scalars)

    @cached_property
    def _is_looked_up(self) -> bool:
        """Whether the address is computed from something that was loaded."""
        pending, seen = [self.op.pointer.owner], set[object]()
        while pending:
            if isinstance(op := pending.pop(), tt.LoadOp):
                return True
            if isinstance(op, Operation) and op not in seen:
                seen.add(op)
                pending += [operand.owner for operand in op.operands]
        return False

    @property
    def remark(self) -> str:
        dim = self.unmasked.contiguous_dim
        if dim is None:
            halves = self.has_stride_two and not self.is_store
            return "every other element of vectors" if halves else "element by element"
        is_speculated = bool(self.origins) or self.unmasked.address != self.masked.address
        return f"vectors along dimension {dim}" + " where it is contiguous" * is_speculated

    def position_of(self, opaque: Opaque, position: Position) -> Position:
        """Where in its own tile an opaque value is, when the access is at a position."""
        bits: Position = ()
        for dim, own in zip(opaque.at, bits_by_dimension(opaque.value), strict=True):
            bits = ((ZERO,) * len(own) if dim is None else self._along(dim, position)) + bits
        return bits

    def _along(self, dim: int, position: Position) -> Position:
        return position[self.dim_bits[dim].start : self.dim_bits[dim].stop]

    def emitter(self, b: Builder, evaluate: Evaluate, position: Position) -> Emitter:
        """Emits polynomials at the first lane of a position."""
        start = first_lane(position)

        def leaf(symbol: Opaque | Coordinate) -> SSAValue:
            if isinstance(symbol, Coordinate):
                return emit_index(b, self._along(symbol.dim, start))
            at = self.position_of(symbol, start)
            if isinstance(symbol, FirstQuotient):
                quotient = b.binary("divsi", *(evaluate(value, at) for value in symbol.operands))
                return b.binary("maxsi", quotient, 0)
            if isinstance(symbol, Origin):
                coordinate = emit_index(b, self._along(symbol.dim, start))
                return b.sub(b.resize(evaluate(symbol.value, at), i64), coordinate)
            return evaluate(symbol.value, at)

        return Emitter(b, leaf, lambda value: evaluate(value, ()))

    def guard(self, b: Builder, evaluate: Evaluate, with_mask: bool) -> SSAValue:
        """Tests the conditions that can be tested for the whole tile. Ask before any loop."""
        conditions = filter(is_affine, self.conditions(with_mask))
        return b.remembered(
            (self, with_mask), lambda: self.emitter(b, evaluate, ()).holds(conditions, _varies)
        )

    def conditions(self, with_mask: bool) -> tuple[Poly, ...]:
        return self.unmasked.conditions + (self.masked.conditions if with_mask else ())

    @property
    def has_address_range(self) -> bool:
        return all(map(is_affine, [self.unmasked.address, *self.unmasked.conditions]))

    def is_shifted(self, other: "AccessInfo") -> bool:
        """Whether all its elements lie one distance from the same elements of the other."""
        is_alike = (self.size, self.dim_bits) == (other.size, other.dim_bits)
        return is_alike and not (self.unmasked.address - other.unmasked.address).dims

    def is_one_to_one(self, b: Builder, evaluate: Evaluate) -> SSAValue:
        """True only if no two elements have one address. It `has_address_range`."""
        shape, first = self.unmasked.shape, self.unmasked.contiguous_dim
        if first is None:
            return b.constant(0, i1)
        extent, gaps = Poly.of(shape[first] * self.size), list[Poly]()
        for dim in reversed(range(len(shape))):
            if dim != first and shape[dim] > 1:
                gaps.append((stride := cast(Poly, self.unmasked.stride(dim))) - extent)
                extent = stride * shape[dim]
        return self.emitter(b, evaluate, ()).holds(gaps, _varies)

    def address_range(self, b: Builder, evaluate: Evaluate) -> AddressRange:
        emitter, address = self.emitter(b, evaluate, ()), self.unmasked.address
        start, top = (b.resize(emitter.lowest(p, _varies), i64) for p in (address, -address))
        return AddressRange(start, b.sub(self.size, top), self.guard(b, evaluate, with_mask=False))


def memory_orders(infos: Iterable[AccessInfo]) -> dict[tuple[int, ...], list[int]]:
    """For each shape whose accesses all run along one dimension, its bit indices from that on."""
    found: dict[tuple[int, ...], set[range]] = {}
    for info in infos:
        along = {bits for bits in info.dim_bits if info.order and info.order[0] in bits}
        found.setdefault(shape_of(info.op.pointer), set()).update(along)
    agreed = {shape: along.pop() for shape, along in found.items() if len(along) == 1}
    return {
        shape: [*first, *(n for n in range(log2(prod(shape))) if n not in first)]
        for shape, first in agreed.items()
    }


def _varies(symbol: Symbol) -> bool:
    return bool(symbol.dims)


def is_affine(poly: Poly) -> bool:
    """Whether scalars alone give its start and its slope along each dimension."""
    has_tiles = any(isinstance(symbol, Opaque) and symbol.at for symbol in poly.symbols)
    return not has_tiles and poly.linear(_varies) is not None
