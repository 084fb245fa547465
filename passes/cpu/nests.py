"""Chooses which bits of a tile become a vector's lanes, and orders the loops over the rest."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ...dialects.types import Typed
from .positions import (
    LANE,
    SQUARE,
    ZERO,
    Places,
    Position,
    log2,
    places_by_dimension,
    rank_in_bits,
)

#: More dimensions than this share one loop.
_MAX_LOOPS = 3


class Leaf(NamedTuple):
    """Memory that a loop touches."""

    is_global: bool  # else it is a buffer
    size: int  # how many of the loop's bits select its elements
    order: list[int]  # the loop's places, from the one between the closest neighbours on
    merged: int = 0  # how many of the first places choose among tiles that were joined


class Nest(NamedTuple):
    lanes: list[int]
    loops: list[list[int]]  # the places that each counts through, from the outermost in
    is_square: bool = False  # whether its vectors are transposed on the way

    @property
    def start(self) -> Position:
        rank = len(self.lanes) + sum(map(len, self.loops))
        return tuple([LANE if place in self.lanes else ZERO for place in range(rank)])

    def over(self, places: Collection[int], inside: bool = True) -> list[list[int]]:
        """The loops cut down to these places, or to the others."""
        loops = [[place for place in loop if (place in places) == inside] for loop in self.loops]
        return [loop for loop in loops if loop]

    def keeping(self, lanes: Collection[int]) -> "Nest":
        """With only these lanes. The others become the innermost loop."""
        dropped = [place for place in self.lanes if place not in lanes]
        kept = [place for place in self.lanes if place in lanes]
        return Nest(kept, [*self.loops, dropped] if dropped else self.loops)

    def interleaved(self, axis: Places, rows: int) -> "Nest":
        """Where a vector lies along the axis, shortens it to take up to `rows` rows at once."""
        across = self.over(axis, inside=False)
        if not across or set(self.lanes) - set(axis):
            return self
        taken = across[-1][: min(log2(rows), max(len(self.lanes) - SQUARE, 0))]
        kept = len(self.lanes) - len(taken)
        others = [[place for place in loop if place not in taken] for loop in across]
        along = sorted([*self.lanes[kept:], *(place for loop in self.over(axis) for place in loop)])
        return Nest(sorted(self.lanes[:kept] + taken), [loop for loop in (*others, along) if loop])


def nest_for(tile: Typed, leaves: Sequence[Leaf], register: int, registers: int) -> Nest:
    """`register` is the number of lanes in one, and a vector should fill `registers` of them.

    Only the largest leaves have a say, since the others are broadcast. If two of them run in
    different directions, a vector is a square, which is transposed in registers.
    """
    everything = range(rank_in_bits(tile))
    size = max((leaf.size for leaf in leaves if leaf.order), default=0)
    largest = [leaf for leaf in leaves if leaf.order and leaf.size == size]
    first = largest[0].order if largest else everything
    wanted = log2(register * registers)
    lanes = set(first[: max([wanted, *(log2(register) + leaf.merged for leaf in largest)])])
    if crossing := next((leaf for leaf in largest if leaf.order[0] not in lanes), None):
        # Packed values are transposed before they are unpacked, so their bit comes on top.
        sides = (leaf.order[: SQUARE + min(leaf.merged, 1)] for leaf in (largest[0], crossing))
        lanes = {place for side in sides for place in side}
    spare = [place for place in everything if place not in lanes]
    lanes.update(spare[: max(log2(register) - len(lanes), 0)])

    loops = [[p for p in places if p not in lanes] for places in places_by_dimension(tile)]
    loops = [loop for loop in loops if loop]
    if len(loops) > _MAX_LOOPS:
        loops = [[place for place in everything if place not in lanes]]
    # Global memory is walked in its own order, for the sake of the hardware's prefetching.
    walked = next((leaf.order for leaf in largest if leaf.is_global), first)
    ahead = next((place for place in walked if place not in lanes), None)
    return Nest(sorted(lanes), sorted(loops, key=lambda loop: ahead in loop), bool(crossing))
