"""The operands of a DPAS that reach their warps through local memory.

Both cross behind one barrier. Each lies there as the instruction wants it in registers, so that one
message for the whole warp reads it, and nothing has to be moved afterwards.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from xdsl.ir import SSAValue

from ....core.engines import Engine
from ....dialects import tt, ttg, xe
from ....dialects.encodings import BlockedAttr, DotOperandAttr
from ....dialects.layouts import layout_of
from ....dialects.linear import Layout, can_shuffle, dim_bits, span
from ....dialects.types import bytes_of, element_of, encoding_of, integer, length_of, vector
from ...tile import engine_of
from ..coalesce import MESSAGE_BYTES
from ..decoding import MAX_SHARED_BYTES
from .exchange import Scratch
from .lanes import Lanes, assemble

_WORD_BYTES, _WORDS = 4, 8  # the most for each lane in one message


def engine_in_layout(dot: tt.ProductOp) -> Engine | None:
    """The dot's instruction, if the layout of its result lets it have one."""
    layout = layout_of(dot.result)
    columns = dim_bits(layout.shape, len(layout.shape) - 1)
    return engine_of(dot) if all(bit in (0, *columns) for bit in layout.lanes) else None


def crosses_at_dot(tile: SSAValue) -> bool:
    """Whether this is a conversion that the dot after it makes for itself."""
    op, dot = tile.owner, tile.get_user_of_unique_use()
    if not isinstance(op, ttg.ConvertLayoutOp) or not isinstance(dot, tt.DotOp):
        return False
    if not isinstance(wanted := encoding_of(tile), DotOperandAttr) or dot.parent is not op.parent:
        return False
    source, target = layout_of(op.source), layout_of(tile)
    # A tile that was loaded across K is better transposed by its few writers than by its readers.
    loaded, k_dim = encoding_of(op.source), len(target.shape) - 1 - wanted.data.index
    return (
        engine_in_layout(dot) is not None
        and not (isinstance(loaded, BlockedAttr) and loaded.data.order[0] != k_dim)
        and not can_shuffle(source, target)
        and 0 not in target.lanes
        and length_of(tile) * bytes_of(tile) <= MAX_SHARED_BYTES
    )


class Crossing(NamedTuple):
    tile: SSAValue  # as it was before its conversion
    target: Layout
    #: The register bits of one instruction's operand, lowest first.
    fragment: list[int]
    word_bytes: int  # of the registers that the instruction takes


def cross(lanes: Lanes, crossings: Sequence[Crossing]) -> list[SSAValue]:
    """Each tile in its target layout."""
    if not crossings:
        return []
    b, start, scratches = lanes.b, 0, list[Scratch]()
    values = [lanes[each.tile] for each in crossings]
    sizes = [length_of(each.tile) * bytes_of(each.tile) for each in crossings]
    buffer = b.value(xe.AllocOp(xe.LOCAL, sum(sizes)))
    for each, value, size in zip(crossings, values, sizes, strict=True):
        source = lanes.layout(each.tile)
        scratches.append(Scratch(lanes, buffer, element_of(value), _strides(each, source), start))
        _write(scratches[-1], value, source)
        start += size
    b.insert(xe.BarrierOp())
    return [_read(s, each.target) for s, each in zip(scratches, crossings, strict=True)]


def _strides(crossing: Crossing, source: Layout) -> dict[int, int]:
    """What a lane reads lies together, as far as one lane writes it.

    Not so with 16-bit registers, which a message of the lane's own would deliver in pairs.
    """
    tile, target, fragment, word_bytes = crossing
    most = (MESSAGE_BYTES if word_bytes == _WORD_BYTES else word_bytes) // bytes_of(tile)
    run = list(takewhile(source.registers.__contains__, fragment[: most.bit_length() - 1]))
    if 1 << len(run) < most:  # a message for the warp brings more than a short one for each lane
        run = run[: (word_bytes // bytes_of(tile)).bit_length() - 1]
    order = dict.fromkeys([*run, *target.lanes, *fragment, *source.registers, *source.bits])
    return {bit: 1 << n for n, bit in enumerate(order)}


class _Messages(NamedTuple):
    offsets: list[int]  # within one message
    word_bytes: int
    places: list[tuple[int, SSAValue]]  # each message's first offset, and its address


def _warp_messages(scratch: Scratch, layout: Layout) -> _Messages | None:
    """None unless the lanes' words lie side by side."""
    b, size, strides = scratch.lanes.b, bytes_of(scratch.element), scratch.strides
    order = sorted(strides, key=strides.__getitem__)
    first = order.index(layout.lanes[0]) if layout.lanes[0] else len(order)
    after = first + len(layout.lanes)
    inside, word_bytes = order[:first], size << first
    fits = 2 <= word_bytes <= _WORD_BYTES and set(inside) <= set(layout.registers)
    if not fits or tuple(order[first:after]) != layout.lanes:
        return None
    for bit in order[after : after + _WORDS.bit_length() - 1]:
        if bit not in layout.registers:
            break
        inside.append(bit)
    rest = [bit for bit in layout.registers if bit not in inside]
    own = scratch.lanes.index(
        Layout((), warps=layout.warps).mapped((), lambda n: strides[n] * size)
    )
    places = [
        (at, b.add(own, scratch.start + size * sum(strides[bit] for bit in rest if bit & at)))
        for at in span(rest)
    ]
    return _Messages(span(inside), word_bytes, places)


def _write(scratch: Scratch, value: SSAValue, layout: Layout) -> None:
    b, is_owner = scratch.lanes.b, scratch.lanes.is_owner(layout)
    if (messages := _warp_messages(scratch, layout)) is None:
        return scratch.write(value, layout, is_owner)

    def store() -> None:
        for first, address in messages.places:
            part = b.pick(value, [layout.register_at[first | n] for n in messages.offsets])
            words = b.repack(part, integer(8 * messages.word_bytes))
            b.insert(xe.WarpStoreOp(scratch.buffer, address, words))

    b.branch(is_owner, store)


def _read(scratch: Scratch, layout: Layout) -> SSAValue:
    b = scratch.lanes.b
    if (messages := _warp_messages(scratch, layout)) is None:
        return scratch.read(layout)
    offsets, word_bytes, places = messages
    words = vector(len(offsets) * bytes_of(scratch.element) // word_bytes, integer(8 * word_bytes))
    loads = (xe.WarpLoadOp(scratch.buffer, address, words) for _, address in places)
    parts = [b.repack(b.value(load), scratch.element) for load in loads]
    return assemble(b, parts, [first | n for first, _ in places for n in offsets], layout)
