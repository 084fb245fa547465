"""What the index analysis says about the vectors of one load or store."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, reduce
from math import prod
from typing import NamedTuple

from xdsl.ir import SSAValue

from ...core.targets import Feature
from ...dialects import tt, xe
from ...dialects.builder import Builder
from ...dialects.module import target_of
from ...dialects.types import i1, i8, i64, integer, is_tensor, length_of
from ..analysis.accesses import Access, access_of
from ..analysis.guards import Emitter
from ..analysis.indices import IndexAnalysis
from ..analysis.polynomials import Atom, Coordinate, Poly, Sample
from .buffers import Runs
from .positions import LANE, ZERO, Position, first_lane, log2, number, places_by_dimension
from .quotients import Guess, with_guesses

#: Gives a tile's elements at a position, or a scalar's value at the empty one.
Evaluate = Callable[[SSAValue, Position], SSAValue]

#: In bytes. The hardware's own prefetching stops at each page, and starts slowly in each row.
_LOOKAHEAD, _LEAST_PREFETCHED, _CACHE_LINE = 4096, 1024, 64
_LEAST_ROWS_AHEAD = 4


class Span(NamedTuple):
    """The addresses from `start` up to `end` hold all that an access touches, if `is_known`."""

    start: SSAValue
    end: SSAValue
    is_known: SSAValue


class Reach:
    """The addresses and the mask of an access to a tile."""

    def __init__(self, analysis: IndexAnalysis, op: tt.LoadOp | tt.StoreOp) -> None:
        self.op = op
        self.places = places_by_dimension(op.pointer)
        self.plain = _guess_unit_stride(with_guesses(access_of(analysis, op.pointer, None)))
        self.masked = with_guesses(access_of(analysis, op.pointer, op.mask))
        self.size = self.plain.element_bytes
        self.is_store = isinstance(op, tt.StoreOp)

    @cached_property
    def samples(self) -> list[SSAValue]:
        """The tiles that the analysis did not see into."""
        polys = [self.plain.address, *self.masked.conditions]
        polys += [bound.slack for bound in self.masked.bounds]
        atoms = [atom for poly in polys for atom in poly.atoms if isinstance(atom, Sample)]
        needed = [atom.operands if isinstance(atom, Guess) else [atom.value] for atom in atoms]
        return [value for values in needed for value in values if is_tensor(value)]

    @cached_property
    def order(self) -> list[int]:
        """The places along which elements lie evenly spaced, from the closest neighbours on."""
        strides: dict[int, int] = {}
        for dim, places in enumerate(self.places):
            if (stride := self.plain.stride(dim)) is not None and stride.constant:
                strides |= {abs(stride.constant) << n: place for n, place in enumerate(places)}
        found: list[int] = []
        step = min(strides, default=0)
        while step in strides:
            found.append(strides[step])
            step *= 2
        return found

    @property
    def is_contiguous(self) -> bool:
        return self.plain.contiguous_dim is not None

    @property
    def skips_one(self) -> bool:
        """Whether it takes every other element, as one half of interleaved pairs does."""
        strides = map(self.plain.stride, range(len(self.places)))
        return not self.is_contiguous and 2 * self.size in strides

    @cached_property
    def lookahead(self) -> Poly | None:
        """How far from a vector to prefetch, if at all: on along its row, or some rows further."""
        dim, shape = self.plain.contiguous_dim, self.plain.shape
        is_large = prod(shape) * self.size >= _LEAST_PREFETCHED
        if dim is None or not is_large or not target_of(self.op).has(Feature.PREFETCH):
            return None
        others = [other for other, size in enumerate(shape) if size > 1 and other != dim]
        if not others:
            return Poly.of(_LOOKAHEAD)
        pitch = self.plain.stride(others[-1])
        rows = max(_LOOKAHEAD // (shape[dim] * self.size), _LEAST_ROWS_AHEAD)
        return None if pitch is None or pitch.dims else pitch * min(rows, shape[others[-1]])

    @property
    def remark(self) -> str:
        dim = self.plain.contiguous_dim
        if dim is None:
            halves = self.skips_one and not self.is_store
            return "every other element of vectors" if halves else "element by element"
        guessed = self.plain.address != self.masked.address
        return f"vectors along dimension {dim}" + " if its stride is 1" * guessed

    def emitter(self, b: Builder, evaluate: Evaluate, position: Position) -> Emitter:
        """Emits polynomials at the first lane of a position."""
        start = first_lane(position)
        by_dim = [start[places.start : places.stop] for places in self.places]

        def leaf(atom: Sample | Coordinate) -> SSAValue:
            if isinstance(atom, Coordinate):
                return number(b, by_dim[atom.dim])
            bits: Position = ()
            for dim, places in zip(atom.at, places_by_dimension(atom.value), strict=True):
                bits = ((ZERO,) * len(places) if dim is None else by_dim[dim]) + bits
            if isinstance(atom, Guess):
                quotient = b.binary("divsi", *(evaluate(value, bits) for value in atom.operands))
                return b.binary("maxsi", quotient, 0)
            return evaluate(atom.value, bits)

        return Emitter(b, leaf, lambda value: evaluate(value, ()))

    def guard(self, b: Builder, evaluate: Evaluate, with_mask: bool) -> SSAValue:
        """Tests the conditions that can be tested for the whole tile. Ask before any loop."""
        conditions = filter(_is_affine, self._conditions(with_mask))
        return b.remembered(
            (self, with_mask), lambda: self.emitter(b, evaluate, ()).holds(conditions, _varies)
        )

    def _conditions(self, with_mask: bool) -> tuple[Poly, ...]:
        return self.plain.conditions + (self.masked.conditions if with_mask else ())

    @property
    def has_span(self) -> bool:
        return all(map(_is_affine, [self.plain.address, *self.plain.conditions]))

    def span(self, b: Builder, evaluate: Evaluate) -> Span:
        emitter, address = self.emitter(b, evaluate, ()), self.plain.address
        start, top = (b.resize(emitter.lowest(p, _varies), i64) for p in (address, -address))
        return Span(start, b.sub(self.size, top), self.guard(b, evaluate, with_mask=False))


class Piece:
    """The elements of an access that one vector holds."""

    def __init__(self, reach: Reach, b: Builder, evaluate: Evaluate, position: Position) -> None:
        self.reach, self.b, self.evaluate, self.position = reach, b, evaluate, position
        self._emitter = reach.emitter(b, evaluate, position)
        #: For each dimension with lanes: how far each of its lane places moves along it.
        self._steps = {
            dim: steps
            for dim, places in enumerate(reach.places)
            if (steps := {p: 1 << n for n, p in enumerate(places) if position[p] is LANE})
        }
        #: Whether the addresses are evenly spaced along each dimension. If not, ask no more.
        self.is_regular = self._are_linear(reach.plain.address, *reach.plain.conditions)
        self.has_bounds = self._are_linear(
            *reach.masked.conditions, *(bound.slack for bound in reach.masked.bounds)
        )

    def slopes(self, poly: Poly) -> dict[int, Poly] | None:
        parts = poly.linear(lambda atom: not atom.dims.isdisjoint(self._steps))
        if parts is None or not all(isinstance(atom, Coordinate) for atom in parts[1]):
            return None
        return {min(atom.dims): slope for atom, slope in parts[1].items()}

    def _are_linear(self, *polys: Poly) -> bool:
        return all(self.slopes(poly) is not None for poly in polys)

    def _over_lanes(self, poly: Poly) -> Poly:
        for dim, slope in (self.slopes(poly) or {}).items():
            poly += slope * Poly.of(_Offset((3, dim), (0, sum(self._steps[dim].values())), 1, dim))
        return poly

    def lowest(self, poly: Poly) -> SSAValue:
        """The least value in any lane."""
        return self._emitter.lowest(self._over_lanes(poly), _is_offset)

    def holds(self, poly: Poly) -> SSAValue:
        return self.b.compare("sge", self.lowest(poly), 0)

    def is_exact(self) -> SSAValue:
        reach, with_mask = self.reach, self.has_bounds
        conditions = reach.plain.conditions + (reach.masked.conditions if with_mask else ())
        rest = [self._over_lanes(poly) for poly in conditions if not _is_affine(poly)]
        guard = reach.guard(self.b, self.evaluate, with_mask)
        return self.b.and_(guard, self._emitter.holds(rest, _is_offset))

    def is_whole(self) -> SSAValue:
        """True only if no element is masked off, and `runs` tells where they are."""
        b, mask = self.b, self.reach.op.mask
        if self.has_bounds or mask is None:
            tests = [self.holds(bound.slack) for bound in self.reach.masked.bounds]
        else:
            tests = [_all_lanes(b, self.evaluate(mask, self.position))]
        return reduce(b.and_, tests, self.is_exact())

    def is_empty(self) -> SSAValue:
        """True only if every element is masked off."""
        b, bounds = self.b, self.reach.masked.bounds
        if not (self.is_regular and self.has_bounds):
            return b.constant(0, i1)
        tests = [self.holds(-bound.slack - 1) for bound in bounds]
        return b.and_(self.is_exact(), reduce(b.or_, tests, b.constant(0, i1)))

    def runs(self, pitch: int = 1) -> tuple[Runs, SSAValue, list[SSAValue]]:
        """The runs of every `pitch`-th element, the first one's address, and each one's offset."""
        b, address = self.b, self.reach.plain.address
        slopes = self.slopes(address) or {}
        strides = {
            place: slopes.get(dim, Poly.of(0)) * step
            for dim, steps in reversed(self._steps.items())
            for place, step in steps.items()
        }
        by_constant = {stride.constant: place for place, stride in strides.items()}
        along: list[int] = []
        while (place := by_constant.get(pitch * self.reach.size << len(along))) is not None:
            along.append(place)
        # A load reads once what all lanes along a place share.
        repeats = self.reach.is_store
        across = [p for p in strides if p not in along and (repeats or strides[p] != 0)]
        offsets = [b.constant(0, i64)]
        for place in across:
            stride = self._emitter.emit(strides[place])
            offsets += [b.add(offset, stride) for offset in offsets]
        return Runs(along, across), self._emitter.emit(address), offsets

    def prefetch(self) -> None:
        """Asks for what a later piece, perhaps of a later program, is likely to touch."""
        if (distance := self.reach.lookahead) is None or not self._steps:
            return
        b, (runs, address, offsets) = self.b, self.runs()
        ahead = b.add(address, self._emitter.emit(distance))
        for line in range(0, self.reach.size << len(runs.along), _CACHE_LINE):
            for offset in offsets:
                b.insert(xe.PrefetchOp(ahead, b.add(offset, line)))


class Line:
    """The pieces that a loop goes through. Its counter's bits are `marks` in the position."""

    def __init__(
        self, reach: Reach, b: Builder, evaluate: Evaluate, position: Position, marks: Position
    ) -> None:
        self.reach, self.b, self._position, self._marks = reach, b, position, marks
        self._first = Piece(reach, b, evaluate, position)
        self._all = Piece(reach, b, evaluate, self.at((LANE,) * len(marks)))
        self._trips = 1 << len(marks)
        #: Whether scalar code before the loop can tell which pieces are whole or empty.
        self.is_predictable = self._all.is_regular and self._all.has_bounds

    def at(self, counter: Position) -> Position:
        bits = dict(zip(self._marks, counter, strict=True))
        return tuple([bits.get(bit, bit) for bit in self._position])

    def _fall(self, slack: Poly) -> int | None:
        """The n for which each trip takes 2 ** n off a bound's slack, if there is one."""
        for dim, places in enumerate(self.reach.places):
            bits = self._position[places.start : places.stop]
            for start in range(len(bits)):
                if bits[start : start + len(self._marks)] == self._marks:
                    slope = (self._all.slopes(slack) or {}).get(dim, Poly.of(0)).constant or 0
                    return start + log2(-slope) if slope < 0 and slope.bit_count() == 1 else None
        return None

    def _trips_within(self, room: SSAValue, fall: int) -> SSAValue:
        """For how many trips a falling number stays at least zero."""
        b = self.b
        last = b.binary("shrsi", b.resize(room, i64), fall)
        return b.add(b.binary("maxsi", b.binary("minsi", last, self._trips - 1), -1), 1)

    def whole_until(self) -> SSAValue:
        """The pieces of all trips before this one are whole."""
        b, count = self.b, self.b.constant(self._trips, i64)
        throughout = self._all.is_exact()
        for slack in (bound.slack for bound in self.reach.masked.bounds):
            if (fall := self._fall(slack)) is None:
                throughout = b.and_(throughout, self._all.holds(slack))
            else:
                count = b.binary(
                    "minsi", count, self._trips_within(self._first.lowest(slack), fall)
                )
        return b.select(throughout, count, 0)

    def empty_from(self) -> SSAValue:
        """The pieces of this trip and all later ones are masked off."""
        b, count = self.b, self.b.constant(self._trips, i64)
        for slack in (bound.slack for bound in self.reach.masked.bounds):
            if (fall := self._fall(slack)) is None:
                count = b.select(self._all.holds(-slack - 1), 0, count)
            else:
                highest = b.sub(0, b.resize(self._first.lowest(-slack), i64))
                count = b.binary("minsi", count, self._trips_within(highest, fall))
        return b.select(self._all.is_exact(), count, self._trips)


class _Offset(Coordinate):
    """How far along a dimension a lane is from the first lane."""


def _is_offset(atom: Atom) -> bool:
    return isinstance(atom, _Offset)


def _varies(atom: Atom) -> bool:
    return bool(atom.dims)


def _is_affine(poly: Poly) -> bool:
    """Whether scalars alone give its start and its slope along each dimension."""
    has_tiles = any(isinstance(atom, Sample) and atom.at for atom in poly.atoms)
    return not has_tiles and poly.linear(_varies) is not None


def _guess_unit_stride(access: Access) -> Access:
    """Where no stride is known to be 1, makes it a condition that the last unknown one is."""
    dims = [dim for dim, size in enumerate(access.shape) if size > 1]
    if access.contiguous_dim is not None or not dims:
        return access
    line = access.address.along(dims[-1])
    if line is None or line[1].constant is not None or line[1].dims:
        return access
    start, excess = line[0], line[1] - access.element_bytes
    if excess.terms.get((), 0) % line[1].multiple:
        return access  # it is a multiple of something larger
    unit = Poly.of(Coordinate.along(dims[-1], access.shape[dims[-1]])) * access.element_bytes
    return replace(access, address=start + unit, conditions=(*access.conditions, excess, -excess))


def _all_lanes(b: Builder, mask: SSAValue) -> SSAValue:
    missing = b.cast("extui", b.not_(mask), i8)
    words = b.repack(missing, integer(min(8 * length_of(mask), 64)))
    return b.compare("eq", reduce(b.or_, b.scalars(words)), 0)
