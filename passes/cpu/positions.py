"""Which elements of a tile a vector holds, said bit by bit.

Tile sizes are powers of two, so an element's row-major number is a string of bits, and every shape
op only moves, drops or adds bits. A `Position` says where each bit comes from, lowest first. In a
4x64 tile, "columns 16j to 16j + 15 of row i" is

    LANE LANE LANE LANE  j0 j1  i0 i1

A vector's lanes count through the LANE bits, the lowest fastest, and then through any SLOW_LANE
bits. Those let a loop that is free to choose keep the order in which memory has the elements.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from xdsl.ir import SSAValue

from ...dialects import xe
from ...dialects.arith import constant_int
from ...dialects.builder import Builder, Values
from ...dialects.hints import Hint
from ...dialects.types import Typed, bytes_of, i64, length_of, shape_of


class Bit(NamedTuple):
    """Bit `n` of an i64 `iv` that is below 2 ** `width`. Or else one of the four below."""

    iv: SSAValue | None
    n: int
    width: int = 0


ZERO, ONE, LANE, SLOW_LANE = (Bit(None, n) for n in (0, 1, -1, -2))
Position = tuple[Bit, ...]
#: Bits of a tile, by their bit indices in a position.
BitIndices = Sequence[int]


def log2(size: int) -> int:
    return size.bit_length() - 1


def rank_in_bits(tile: Typed) -> int:
    return log2(length_of(tile))


def bits_by_dimension(tile: Typed) -> list[range]:
    """The bit indices of each dimension's bits."""
    ends = [0, *accumulate(log2(size) for size in reversed(shape_of(tile)))]
    return [range(ends[n - 1], ends[n]) for n in range(len(ends) - 1, 0, -1)]


def is_lane(bit: Bit) -> bool:
    return bit.n < 0


def lane_bits(position: Position) -> list[int]:
    """From the one that changes fastest."""
    return [i for kind in (LANE, SLOW_LANE) for i, bit in enumerate(position) if bit is kind]


def lane_count(position: Position) -> int:
    return 1 << position.count(LANE) + position.count(SLOW_LANE)


def iv_bits(iv: SSAValue, width: int) -> Position:
    return tuple([Bit(iv, n, width) for n in range(width)])


def fixed(number: int, width: int) -> Position:
    return tuple([ONE if number >> n & 1 else ZERO for n in range(width)])


def markers(count: int) -> Position:
    """Bits that read as zero and can be told apart, to see where shape ops take them."""
    return tuple([Bit(None, 2 + n) for n in range(count)])


def replaced(position: Position, bit_indices: Iterable[int], bits: Iterable[Bit]) -> Position:
    changed = dict(zip(bit_indices, bits, strict=True))
    return tuple([changed.get(bit_index, bit) for bit_index, bit in enumerate(position)])


def first_lane(position: Position) -> Position:
    return tuple([ZERO if is_lane(bit) else bit for bit in position])


def lane_steps(steps: Iterable[int]) -> list[int]:
    """What each lane adds up to, when each of its bits adds one of `steps`."""
    sums = [0]
    for step in steps:
        sums += [total + step for total in sums]
    return sums


def emit_index(b: Builder, bits: Sequence[Bit]) -> SSAValue:
    """The i64 that has these bits in the first lane."""
    return b.remembered((emit_index, *bits), lambda: _from_bits(b, bits))


def _from_bits(b: Builder, bits: Sequence[Bit]) -> SSAValue:
    total = b.constant(0, i64)
    bit_index = 0
    while bit_index < len(bits):
        iv, first, width = bits[bit_index]
        length = 1
        if iv is not None:
            rest = bits[bit_index:]
            while length < len(rest) and rest[length][:2] == (iv, first + length):
                length += 1
            field = b.shr(iv, first)
            if first + length < width:
                field = b.and_(field, (1 << length) - 1)
            total = b.add(total, b.mul(field, 1 << bit_index))
        bit_index += length
    return b.add(total, sum(1 << bit_index for bit_index, bit in enumerate(bits) if bit is ONE))


def no_unroll_loop(
    b: Builder,
    start: SSAValue | int,
    stop: SSAValue | int,
    step: int,
    inits: Values,
    body: Callable[..., Values | None],
) -> Values:
    """A loop in i64 that the driver may not unroll, which would slow its build."""
    stride = b.constant(step, i64)
    lower, upper = b.like(start, stride), b.like(stop, stride)
    first, end = constant_int(lower), constant_int(upper)
    if first is not None and end is not None and first + step >= end:
        return (body(lower, *inits) or ()) if first < end else inits
    return b.loop(lower, upper, stride, inits, body, unroll=False)


def loop_nest(
    b: Builder,
    position: Position,
    groups: Sequence[BitIndices],
    body: Callable[..., Values | None],
    inits: Values = (),
) -> Values:
    """Nests a loop for each group of bit indices, outermost first, around `body`."""
    if not groups:
        return body(position, *inits) or ()
    bit_indices = groups[0]

    def iterate(iv: SSAValue, *iter_args: SSAValue) -> Values:
        inner = replaced(position, bit_indices, iv_bits(iv, len(bit_indices)))
        return loop_nest(b, inner, groups[1:], body, iter_args)

    return no_unroll_loop(b, 0, 1 << len(bit_indices), 1, inits, iterate)


def arrange(
    b: Builder, vector: SSAValue, have: Sequence[Hashable], want: Sequence[Hashable]
) -> SSAValue:
    """Reorders lanes whose bits are named `have` into `want`, repeating along the new names."""
    if list(have) == list(want):
        return vector
    if len(have) >= 2 * SQUARE and set(want[:SQUARE]) <= set(have[SQUARE:]):
        vector, have = _transpose(b, vector, list(have), want[:SQUARE])
    return b.pick(vector, _sources(have, want))


#: Squares with a side of this many bits are transposed in registers.
SQUARE = 3


def _sources(have: Sequence[Hashable], want: Sequence[Hashable]) -> list[int]:
    return lane_steps(1 << have.index(name) if name in have else 0 for name in want)


def _transpose(
    b: Builder, vector: SSAValue, have: list[Hashable], incoming: Sequence[Hashable]
) -> tuple[SSAValue, list[Hashable]]:
    """Brings `incoming` to the lowest bits, by steps that each mix two rows as the hardware can.

    It interleaves within 16 bytes, and swaps whole halves beyond. The driver does not find these
    steps for itself.
    """
    side = 1 << SQUARE
    near = min(SQUARE, log2(16 // bytes_of(vector)))
    rows = [b.pick(vector, range(at, at + side)) for at in range(0, length_of(vector), side)]
    for step in [*reversed(range(near)), *range(near, SQUARE)]:
        after = list(have)
        bit_index = have.index(incoming[step])
        if step < near:
            after[:near], after[bit_index] = [have[bit_index], *have[: near - 1]], have[near - 1]
        else:
            after[step], after[bit_index] = have[bit_index], have[step]
        lanes, partner = _sources(have, after), 1 << bit_index - SQUARE
        rows = [
            shuffle(
                b,
                [rows[row & ~partner], rows[row | partner]],
                [
                    lane % side + side * bool(lane // side & partner)
                    for lane in lanes[row * side : (row + 1) * side]
                ],
            )
            for row in range(len(rows))
        ]
        have = after
    return b.insert(xe.PickOp(rows, range(length_of(vector)))).result, have


def shuffle(b: Builder, sources: Values, lanes: Sequence[int]) -> SSAValue:
    """A pick that stays one instruction, where others are merged with those before them."""
    pick = b.insert(xe.PickOp(sources, lanes))
    Hint.NO_FOLD.set_on(pick)
    return pick.result
