"""Loads and stores of one vector.

One that is evenly spaced takes an instruction for each run: a masked one of AVX's if it is not
whole, and `can_mask` allows it. Any other goes through a small buffer, row by row if it has
several, and else lane by lane with the kernel's own pointers and masks.

Those lanes are volatile, which keeps the driver from vectorizing their loop. Its gathers are slow,
and intel-opencl-rt 2026.2 has miscompiled one, taking two i32 indices for a single i64.
"""

from collections.abc import Callable
from functools import reduce
from typing import cast

from xdsl.ir import SSAValue

from ...dialects import tt, xe
from ...dialects.builder import Builder, Values
from ...dialects.hints import remark
from ...dialects.module import target_of
from ...dialects.types import bytes_of, element_of, i32, i64, length_of, vector
from .access_info import AccessInfo, Evaluate
from .buffers import Buffer
from .loop_splitting import LoopSplitter, Visit
from .positions import Position, lane_bits, lane_count, replaced
from .vector_accesses import WORD, VectorAccess

#: A streaming store takes so many aligned bytes.
_STREAMED = 16
_AVX_WORDS = 8


def load(
    b: Builder,
    evaluate: Evaluate,
    op: tt.LoadOp,
    info: AccessInfo | None,
    position: Position,
    is_whole: bool | None = None,
) -> SSAValue:
    """`is_whole` is False if all is known to be masked off, and None if nothing is known."""
    element, size = element_of(op.result), bytes_of(op.result)

    def other() -> SSAValue:
        if op.other is None:
            return b.from_bits(0, vector(lane_count(position), element))
        return evaluate(op.other, position)

    if is_whole is False:
        return other()
    if info is None or not (is_whole or lane_bits(position)):
        masking = (evaluate(op.mask, position), other()) if op.mask else ()
        one = xe.LoadOp(evaluate(op.pointer, position), b.constant(0, i64), element, size, *masking)
        one.volatile = op.volatile or info is not None
        return b.value(one)
    access, everything = VectorAccess(info, b, evaluate, position), _in_vector(position)
    pitch = info.pitch

    def in_runs() -> Values:
        access.prefetch()
        runs, address, offsets = access.runs(pitch)
        length = 1 << len(runs.along)

        def run(offset: SSAValue) -> SSAValue:
            made = b.insert(xe.LoadOp(address, offset, vector(length, element), size))
            remark(made, info.remark)
            return made.result

        def halved(offset: SSAValue) -> SSAValue:
            """The second vector starts one early, so as to end at the last element wanted."""
            both = [run(offset), run(b.add(offset, (length - 1) * size))]
            return b.pick(both, [*range(0, length, 2), *range(length + 1, 2 * length, 2)])

        read = halved if info.has_stride_two and length > 1 else run
        return [runs.join(b, [read(offset) for offset in offsets], position)]

    def in_parts() -> Values:
        scratch = Buffer(b, element, _scratch_layout(access))

        def fetch(at: Position, part: Position, is_whole: bool | None) -> None:
            scratch.write(part, load(b, evaluate, op, info, at, is_whole))

        _each_part(access, fetch)
        return [scratch.read(everything)]

    def in_masked_runs() -> Values:
        runs, address, offsets = access.runs(pitch)
        mask, parts = evaluate(cast(SSAValue, op.mask), position), list[SSAValue]()
        for offset, part in zip(offsets, runs.split(b, mask, position), strict=True):
            places = _masked_words(b, b.add(address, offset), part, size, pitch)
            words = b.concat([b.value(xe.MaskedLoadOp(*place)) for place in places])
            found = b.repack(words, element)
            parts.append(b.pick(found, range(0, length_of(found), pitch)))
        return [b.select(mask, runs.join(b, parts, position), other())]

    def partly() -> Values:
        return b.branch(access.can_mask(pitch), in_masked_runs, in_parts)

    def at_edge() -> Values:
        return b.branch(access.is_empty(), lambda: [other()], partly)

    if op.volatile or not access.is_regular:
        return in_parts()[0]
    return b.branch(None if is_whole else access.is_whole(), in_runs, at_edge)[0]


def store(
    b: Builder,
    evaluate: Evaluate,
    op: tt.StoreOp,
    info: AccessInfo | None,
    position: Position,
    value: SSAValue,
    is_whole: bool | None = None,
) -> None:
    size = bytes_of(value)
    if info is None or not (is_whole or lane_bits(position)):
        mask = op.mask and evaluate(op.mask, position)
        one = xe.StoreOp(evaluate(op.pointer, position), b.constant(0, i64), value, size, mask)
        b.insert(one).volatile = info is not None
        return
    access, everything = VectorAccess(info, b, evaluate, position), _in_vector(position)

    def in_runs() -> None:
        runs, address, offsets = access.runs()
        parts = runs.split(b, value, position)

        def write(alignment: int, cache: str) -> None:
            for offset, part in zip(offsets, parts, strict=True):
                remark(made := b.insert(xe.StoreOp(address, offset, part, alignment)), info.remark)
                made.cache = cache

        def usual() -> None:
            access.prefetch()
            write(size, "none")

        if not info.streams or size << len(runs.along) < _STREAMED:
            usual()
            return
        low = reduce(b.or_, offsets, address)
        is_aligned = b.compare("eq", b.and_(low, _STREAMED - 1), 0)
        b.branch(is_aligned, lambda: write(_STREAMED, "cs"), usual)

    def in_parts() -> None:
        scratch = Buffer(b, element_of(value), _scratch_layout(access))
        scratch.write(everything, value)

        def put(at: Position, part: Position, is_whole: bool | None) -> None:
            store(b, evaluate, op, info, at, scratch.read(part), is_whole)

        _each_part(access, put)

    def in_masked_runs() -> None:
        runs, address, offsets = access.runs()
        masks = runs.split(b, evaluate(cast(SSAValue, op.mask), position), position)
        for offset, mask, part in zip(offsets, masks, runs.split(b, value, position), strict=True):
            places = _masked_words(b, b.add(address, offset), mask, size)
            for place, words in zip(places, _registers(b, b.repack(part, i32)), strict=True):
                b.insert(xe.MaskedStoreOp(*place, words))

    def at_edge() -> None:
        b.branch(access.can_mask(), in_masked_runs, in_parts)

    if access.is_regular:
        b.branch(None if is_whole else access.is_whole(), in_runs, at_edge)
    else:
        in_parts()


def _registers(b: Builder, words: SSAValue) -> list[SSAValue]:
    length = min(length_of(words), _AVX_WORDS)
    return [b.pick(words, range(at, at + length)) for at in range(0, length_of(words), length)]


def _masked_words(
    b: Builder, address: SSAValue, mask: SSAValue, size: int, pitch: int = 1
) -> list[tuple[SSAValue, SSAValue]]:
    """The address and the mask of each register of a run, which takes every `pitch`-th element."""
    count = length_of(mask)
    lanes = [count if gap else n for n in range(count) for gap in range(pitch)]
    taken = [lanes[byte // size] for byte in range(0, size * len(lanes), WORD)]
    parts = enumerate(_registers(b, b.pick([mask, b.like(0, mask)], taken)))
    # Where it sees booleans extended, the driver uses AVX-512's mask registers, which are quicker.
    return [(b.add(address, WORD * _AVX_WORDS * n), b.cast("extsi", x, i32)) for n, x in parts]


def _in_vector(position: Position) -> Position:
    """The position of a whole vector in a buffer that holds only it."""
    return tuple([position[bit_index] for bit_index in lane_bits(position)])


def _row(access: VectorAccess) -> list[int]:
    """Which of a vector's lane bits make one of its rows in memory, if it has several."""
    lanes, first = lane_bits(access.position), access.info.order[:1]
    dim = next((bits for bits in access.info.dim_bits if set(first) & set(bits)), ())
    row = [n for n, bit_index in enumerate(lanes) if bit_index in dim]
    return row if 1 < len(row) < len(lanes) else []


def _scratch_layout(access: VectorAccess) -> list[int]:
    row = _row(access)
    return row + [n for n in range(len(lane_bits(access.position))) if n not in row]


def _each_part(
    access: VectorAccess, body: Callable[[Position, Position, bool | None], None]
) -> None:
    """Loops over rows or lanes: `body(position in the tile, position in the vector, is whole)`."""
    lanes, row, info = lane_bits(access.position), _row(access), access.info
    splitter = LoopSplitter(access.b, access.evaluate, target_of(info.op).register_bytes)
    is_cut = not row and access.is_regular and info.is_contiguous and info.masked.bounds

    def visits(part: Position) -> list[Visit]:
        return [(info, replaced(access.position, lanes, part))] if is_cut else []

    def iterate(part: Position) -> None:
        at = replaced(access.position, lanes, part)
        body(at, part, splitter.known.get((info, at)))

    splitter.loop_nest(
        visits, _in_vector(access.position), [_scratch_layout(access)[len(row) :]], iterate
    )
