"""Chooses which bits of a tile become a vector's lanes, and orders the loops over the rest."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ...dialects.types import Typed
from .positions import (
    LANE,
    SLOW_LANE,
    SQUARE,
    ZERO,
    BitIndices,
    Position,
    bits_by_dimension,
    log2,
    rank_in_bits,
)

#: More dimensions than this share one loop.
_MAX_LOOPS = 3


class Leaf(NamedTuple):
    """Memory that a loop touches."""

    is_global: bool  # else it is a buffer
    size: int  # how many of the loop's bits select its elements
    order: list[int]  # the loop's bit indices, from the one between the closest neighbours on
    merged: int = 0  # how many of the first bit indices choose among tiles that were joined


class Nest(NamedTuple):
    lanes: list[int]
    loops: list[list[int]]  # the bit indices that each counts through, from the outermost in
    is_square: bool = False  # whether its vectors are transposed on the way
    merged: Collection[int] = ()  # the bit indices that choose among tiles that were joined
    slow: Collection[int] = ()  # of the lanes, those that change more slowly than the rest

    @property
    def start(self) -> Position:
        rank = len(self.lanes) + sum(map(len, self.loops))
        kinds = {i: SLOW_LANE if i in self.slow else LANE for i in self.lanes}
        return tuple([kinds.get(bit_index, ZERO) for bit_index in range(rank)])

    def over(self, bit_indices: Collection[int], inside: bool = True) -> list[list[int]]:
        """The loops cut down to these bit indices, or to the others."""
        loops = [[i for i in loop if (i in bit_indices) == inside] for loop in self.loops]
        return [loop for loop in loops if loop]

    def keeping(self, lanes: Collection[int]) -> "Nest":
        """With only these lanes. The others become the innermost loop."""
        dropped = [bit_index for bit_index in self.lanes if bit_index not in lanes]
        kept = [bit_index for bit_index in self.lanes if bit_index in lanes]
        return Nest(kept, [*self.loops, dropped] if dropped else self.loops)

    def interleaved(self, axis: BitIndices, rows: int, register: int) -> "Nest":
        """Where a vector lies along the axis, shortens it to take up to `rows` rows at once.

        Each register then holds neighbours in memory, so that nothing is shuffled.
        """
        if set(self.lanes) - set(axis):
            return self
        across = self.over(axis, inside=False)
        spare = len(self.lanes) - log2(register) - len(self.merged)
        taken = across[-1][: min(log2(rows), max(spare, 0))] if across else []
        kept = len(self.lanes) - len(taken)
        others = [[bit_index for bit_index in loop if bit_index not in taken] for loop in across]
        along = sorted([*self.lanes[kept:], *(i for loop in self.over(axis) for i in loop)])
        loops = [loop for loop in (*others, along) if loop] if taken else self.loops
        return Nest(sorted(self.lanes[:kept] + taken), loops, slow=[*taken, *self.merged])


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
        lanes = {bit_index for side in sides for bit_index in side}
    spare = [bit_index for bit_index in everything if bit_index not in lanes]
    lanes.update(spare[: max(log2(register) - len(lanes), 0)])

    loops = [[p for p in bit_indices if p not in lanes] for bit_indices in bits_by_dimension(tile)]
    loops = [loop for loop in loops if loop]
    if len(loops) > _MAX_LOOPS:
        loops = [[bit_index for bit_index in everything if bit_index not in lanes]]
    merged = first[: largest[0].merged] if largest else ()
    # Global memory is walked in its own order, for the sake of the hardware's prefetching.
    walked = next((leaf.order for leaf in largest if leaf.is_global), first)
    ahead = next((bit_index for bit_index in walked if bit_index not in lanes), None)
    return Nest(
        sorted(lanes), sorted(loops, key=lambda loop: ahead in loop), bool(crossing), merged
    )
