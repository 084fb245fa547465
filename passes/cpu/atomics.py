"""Atomics, in the order of their elements.

x86 adds a float by a compare-exchange, which costs the same for a word of 64 bits, and holds up the
load and the addition for the next one. So a vector of floats that turn out to be neighbours in
memory is loaded and added at once, and then exchanged word by word.
"""

from collections.abc import Callable
from typing import cast

from xdsl.ir import SSAValue

from ...core.targets import Feature
from ...dialects import tt, xe
from ...dialects.builder import Builder, Values
from ...dialects.module import target_of
from ...dialects.types import bytes_of, element_of, i64, length_of, shape_of
from .buffers import Buffer
from .positions import (
    LANE,
    ZERO,
    Position,
    iv_bits,
    log2,
    loop_nest,
    no_unroll_loop,
    rank_in_bits,
)
from .tiles import Tiles
from .vector_accesses import all_lanes

Atomic = tt.AtomicRmwOp | tt.AtomicCasOp | tt.AtomicLoadOp | tt.AtomicStoreOp
_WORD = 8  # bytes
_LANES = 16
_AHEAD = 256  # bytes to prefetch, since nothing is loaded while an exchange waits


def lower_atomic(tiles: Tiles, op: Atomic) -> None:
    b, setters = tiles.b, [tiles.define(result) for result in op.results]

    def one(at: Position) -> None:
        if isinstance(op, tt.AtomicLoadOp):
            value = b.from_bits(0, element_of(op.result))
        else:
            value = tiles.at(op.value, at)
        if isinstance(op, tt.AtomicCasOp):
            mask, expected = None, tiles.at(op.expected, at)
        else:
            mask, expected = op.mask and tiles.at(op.mask, at), None
        address, offset = tiles.at(op.pointer, at), b.constant(0, i64)
        old = b.value(
            xe.AtomicOp(op.kind, address, offset, value, op.sem, op.scope, mask, expected)
        )
        for set_result in setters:
            set_result(at, old)

    if isinstance(op, tt.AtomicRmwOp) and op.kind == "fadd":
        row = next((size for size in reversed(shape_of(op.value)) if size > 1), 1)
        if (lanes := min(row, _LANES)) * bytes_of(op.value) > _WORD:
            return _add_by_vectors(tiles, op, log2(lanes), one, *setters)
    return tiles.each_element(op.pointer, one)


def _add_by_vectors(
    tiles: Tiles,
    op: tt.AtomicRmwOp,
    low: int,
    one: Callable[[Position], None],
    set_result: Callable[[Position, SSAValue], None],
) -> None:
    b, size, rank = tiles.b, bytes_of(op.value), rank_in_bits(op.value)

    def step(at: Position) -> None:
        addresses = tiles.at(op.pointer, at)
        first = b.pick(addresses, [0])
        in_a_row = b.add(b.from_bits(range(0, size << low, size), addresses.type), first)
        are_whole = b.all(b.compare("eq", addresses, in_a_row), op.mask and tiles.at(op.mask, at))
        is_aligned = b.compare("eq", b.and_(first, _WORD - 1), 0)

        def together() -> None:
            if target_of(op).has(Feature.PREFETCH):
                b.insert(xe.PrefetchOp(first, b.constant(_AHEAD)))
            set_result(at, _add_words(b, op, first, tiles.at(op.value, at)))

        def apart() -> None:
            loop_nest(b, at, [range(low)], one)

        b.branch(b.and_(is_aligned, all_lanes(b, cast(SSAValue, are_whole))), together, apart)

    start = (LANE,) * low + (ZERO,) * (rank - low)
    loop_nest(b, start, [range(low, rank)] if rank > low else [], step)


def _add_words(b: Builder, op: tt.AtomicRmwOp, address: SSAValue, values: SSAValue) -> SSAValue:
    """Gives the old values. The first load is only a guess, so it need not be atomic."""
    load = b.insert(xe.LoadOp(address, b.constant(0), values.type, _WORD))
    load.volatile = True
    bits = log2(length_of(values) * bytes_of(values) // _WORD)
    old, added, new = (Buffer(b, i64, range(bits)) for _ in range(3))
    for buffer, each in ((old, load.result), (added, values), (new, b.add(load.result, values))):
        buffer.write((LANE,) * bits, b.repack(each, i64))

    def exchange(n: SSAValue) -> None:
        at, offset = iv_bits(n, bits), b.mul(n, _WORD)

        def attempt(guess: SSAValue, total: SSAValue) -> tuple[SSAValue, Values]:
            swap = xe.AtomicOp("cas", address, offset, total, op.sem, op.scope, None, guess)
            seen = b.value(swap)

            def again() -> Values:
                old.write(at, seen)
                terms = (b.repack(word, element_of(values)) for word in (seen, added.read(at)))
                return [b.repack(b.add(*terms), i64)]

            is_stale = b.compare("ne", seen, guess)
            return is_stale, [seen, *b.branch(is_stale, again, lambda: [total])]

        b.repeat([old.read(at), new.read(at)], attempt)

    no_unroll_loop(b, 0, 1 << bits, 1, (), exchange)
    return b.repack(old.read((LANE,) * bits), element_of(values))
