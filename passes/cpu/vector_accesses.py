"""Run-time tests on the vectors of an access: which are whole, which empty, and where they lie."""

from functools import reduce

from xdsl.ir import SSAValue

from ...dialects import xe
from ...dialects.builder import Builder
from ...dialects.module import target_of
from ...dialects.types import i1, i8, i64, integer, length_of
from ..analysis.polynomials import Coordinate, Poly, Symbol
from .access_info import AccessInfo, Evaluate, is_affine
from .buffers import Runs
from .positions import LANE, Position, bits_by_dimension, is_lane, lane_bits, lane_steps, log2
from .speculation import Origin

_CACHE_LINE, WORD = 64, 4  # bytes


class VectorAccess:
    """The elements of an access that one vector holds."""

    def __init__(
        self, info: AccessInfo, b: Builder, evaluate: Evaluate, position: Position
    ) -> None:
        self.info, self.b, self.evaluate, self.position = info, b, evaluate, position
        self._emitter = info.emitter(b, evaluate, position)
        #: For each dimension with lanes: how far each of its lane bit indices moves along it.
        self._steps = {
            dim: steps
            for dim, bits in enumerate(info.dim_bits)
            if (steps := {p: 1 << n for n, p in enumerate(bits) if is_lane(position[p])})
        }
        #: Whether the addresses are evenly spaced along each dimension. If not, ask no more.
        self.is_regular = self._are_linear(info.unmasked.address, *info.unmasked.conditions)
        self.has_bounds = self._are_linear(
            *info.masked.conditions, *(bound.slack for bound in info.masked.bounds)
        )

    def slopes(self, poly: Poly) -> dict[int, Poly] | None:
        parts = poly.linear(lambda symbol: not symbol.dims.isdisjoint(self._steps))
        if parts is None or not all(isinstance(symbol, Coordinate) for symbol in parts[1]):
            return None
        return {min(symbol.dims): slope for symbol, slope in parts[1].items()}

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
        info, with_mask = self.info, self.has_bounds
        rest = [
            self._over_lanes(poly) for poly in info.conditions(with_mask) if not is_affine(poly)
        ]
        guard = info.guard(self.b, self.evaluate, with_mask)
        tests = [self._emitter.holds(rest, _is_offset), *map(self._counts_up, info.origins)]
        return reduce(self.b.and_, tests, guard)

    def _counts_up(self, origin: Origin) -> SSAValue:
        b, at = self.b, self.info.position_of(origin, self.position)
        indices = self.evaluate(origin.value, at)
        along = bits_by_dimension(origin.value)[origin.at.index(origin.dim)]
        steps = lane_steps(1 << p - along.start if p in along else 0 for p in lane_bits(at))
        expected = b.add(b.from_bits(steps, indices.type), b.pick(indices, [0]))
        return all_lanes(b, b.compare("eq", indices, expected))

    def is_whole(self) -> SSAValue:
        """True only if no element is masked off, and `runs` tells where they are."""
        b, mask = self.b, self.info.op.mask
        if self.has_bounds or mask is None:
            tests = [self.holds(bound.slack) for bound in self.info.masked.bounds]
        else:
            tests = [all_lanes(b, self.evaluate(mask, self.position))]
        return reduce(b.and_, tests, self.is_exact())

    def can_mask(self, pitch: int = 1) -> SSAValue:
        """True only if `runs` tells where the elements are, and AVX can take them with their mask.

        It masks whole words, so smaller elements must share theirs only with ones masked alike.
        """
        b, info, mask = self.b, self.info, self.info.op.mask
        if mask and target_of(info.op).has_avx and (info.size >= WORD or pitch == 1):
            runs = self.runs(pitch)[0]
            has_all = len(runs.along + runs.across) == len(lane_bits(self.position))
            if has_all and info.size << len(runs.along) >= 16:
                if info.size >= WORD:
                    return self.is_exact()
                lanes = b.concat(runs.split(b, self.evaluate(mask, self.position), self.position))
                firsts = b.pick(lanes, [n & -WORD // info.size for n in range(length_of(lanes))])
                return b.and_(self.is_exact(), all_lanes(b, b.compare("eq", lanes, firsts)))
        return b.constant(0, i1)

    def is_empty(self) -> SSAValue:
        """True only if every element is masked off."""
        b, bounds = self.b, self.info.masked.bounds
        if not (self.is_regular and self.has_bounds):
            return b.constant(0, i1)
        tests = [self.holds(-bound.slack - 1) for bound in bounds]
        return b.and_(self.is_exact(), reduce(b.or_, tests, b.constant(0, i1)))

    def runs(self, pitch: int = 1) -> tuple[Runs, SSAValue, list[SSAValue]]:
        """The runs of every `pitch`-th element, the first one's address, and each one's offset."""
        b, address = self.b, self.info.unmasked.address
        slopes = self.slopes(address) or {}
        strides = {
            i: slopes.get(dim, Poly.of(0)) * step
            for dim, steps in reversed(self._steps.items())
            for i, step in steps.items()
        }
        by_constant = {stride.constant: bit_index for bit_index, stride in strides.items()}
        along: list[int] = []
        while (bit_index := by_constant.get(pitch * self.info.size << len(along))) is not None:
            along.append(bit_index)
        # A load reads once what all lanes along a bit index share.
        repeats = self.info.is_store
        across = [p for p in strides if p not in along and (repeats or strides[p] != 0)]
        offsets = [b.constant(0, i64)]
        for bit_index in across:
            stride = self._emitter.emit(strides[bit_index])
            offsets += [b.add(offset, stride) for offset in offsets]
        return Runs(along, across), self._emitter.emit(address), offsets

    def prefetch(self) -> None:
        """Asks for what a later vector, perhaps of a later program, is likely to touch."""
        if not self._steps:
            return
        b, pitch = self.b, self.info.pitch
        runs, address, offsets = self.runs(pitch)
        if (distance := self.info.lookahead(len(offsets))) is None:
            return
        ahead = b.add(address, self._emitter.emit(distance))
        for line in range(0, pitch * self.info.size << len(runs.along), _CACHE_LINE):
            for offset in offsets:
                b.insert(xe.PrefetchOp(ahead, b.add(offset, line)))


class LoopAccess:
    """An access in a loop, whose induction variable gives these `bits` of the position."""

    def __init__(
        self, info: AccessInfo, b: Builder, evaluate: Evaluate, position: Position, bits: Position
    ) -> None:
        self.info, self.b, self._position, self._iv_bits = info, b, position, bits
        self._first = VectorAccess(info, b, evaluate, position)
        self._all = VectorAccess(info, b, evaluate, self.at((LANE,) * len(bits)))
        self._trip_count = 1 << len(bits)
        #: Whether scalar code before the loop can tell which vectors are whole or empty.
        self.is_predictable = self._all.is_regular and self._all.has_bounds and not info.origins

    def at(self, iv: Position) -> Position:
        bits = dict(zip(self._iv_bits, iv, strict=True))
        return tuple([bits.get(bit, bit) for bit in self._position])

    def _fall(self, slack: Poly) -> int | None:
        """The n for which each iteration takes 2 ** n off a bound's slack, if there is one."""
        for dim, bit_indices in enumerate(self.info.dim_bits):
            bits = self._position[bit_indices.start : bit_indices.stop]
            for start in range(len(bits)):
                if bits[start : start + len(self._iv_bits)] == self._iv_bits:
                    slope = (self._all.slopes(slack) or {}).get(dim, Poly.of(0)).constant or 0
                    return start + log2(-slope) if slope < 0 and slope.bit_count() == 1 else None
        return None

    def _iterations_within(self, room: SSAValue, fall: int) -> SSAValue:
        """For how many iterations a falling number stays at least zero."""
        b = self.b
        last = b.binary("shrsi", b.resize(room, i64), fall)
        return b.add(b.binary("maxsi", b.binary("minsi", last, self._trip_count - 1), -1), 1)

    def whole_until(self) -> SSAValue:
        """The vectors of all iterations before this one are whole."""
        b, count = self.b, self.b.constant(self._trip_count, i64)
        throughout = self._all.is_exact()
        for slack in (bound.slack for bound in self.info.masked.bounds):
            if (fall := self._fall(slack)) is None:
                throughout = b.and_(throughout, self._all.holds(slack))
            else:
                count = b.binary(
                    "minsi", count, self._iterations_within(self._first.lowest(slack), fall)
                )
        return b.select(throughout, count, 0)

    def empty_from(self) -> SSAValue:
        """The vectors of this iteration and all later ones are masked off."""
        b, count = self.b, self.b.constant(self._trip_count, i64)
        for slack in (bound.slack for bound in self.info.masked.bounds):
            if (fall := self._fall(slack)) is None:
                count = b.select(self._all.holds(-slack - 1), 0, count)
            else:
                highest = b.sub(0, b.resize(self._first.lowest(-slack), i64))
                count = b.binary("minsi", count, self._iterations_within(highest, fall))
        return b.select(self._all.is_exact(), count, self._trip_count)


class _Offset(Coordinate):
    """How far along a dimension a lane is from the first lane."""


def _is_offset(symbol: Symbol) -> bool:
    return isinstance(symbol, _Offset)


def all_lanes(b: Builder, mask: SSAValue) -> SSAValue:
    missing = b.cast("extui", b.not_(mask), i8)
    words = b.repack(missing, integer(min(8 * length_of(mask), 64)))
    return b.compare("eq", reduce(b.or_, b.scalars(words)), 0)
