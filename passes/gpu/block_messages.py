"""The 2D block instructions as layouts, and which of them fits a tile's layout."""

from dataclasses import dataclass
from functools import cache
from math import prod

from xdsl.ir import Operation, SSAValue

from ...dialects import tt
from ...dialects.encodings import DotOperandAttr
from ...dialects.hints import Hint
from ...dialects.layouts import layout_of
from ...dialects.linear import Layout, Level, can_shuffle, selectors, spread
from ...dialects.types import bytes_of, encoding_of
from ...dialects.xe import BlockShape

_LANES = 16
_LARGEST_BLOCK = 128  # bytes in a lane
_ROW, _COLUMN = 0, 1
_HEIGHTS = (1, 2, 4, 8, 16, 32)
#: Kind, element size, width, counts, heights: the shapes that the OpenCL extension promises.
_PROMISED = [
    ("plain", 1, 32, (1, 2), _HEIGHTS),
    ("plain", 1, 16, (4,), _HEIGHTS[3:]),
    ("plain", 2, 16, (1, 2), _HEIGHTS),
    ("plain", 4, 8, (1, 2), _HEIGHTS[1:]),
    ("plain", 4, 16, (1,), _HEIGHTS),
    ("transform", 1, 16, (1, 2, 4), (32,)),
    ("transform", 2, 16, (1, 2), (16, 32)),
    # With 32 rows two operands arrive interleaved, and moving them apart costs more than it saves.
    ("transpose", 4, 8, (1,), (16,)),
    ("store", 1, 32, (1,), _HEIGHTS[:4]),
    *(("store", size, 16, (1,), _HEIGHTS[:4]) for size in (1, 2, 4)),
]


@dataclass(frozen=True)
class Message:
    kind: str
    block: BlockShape
    word_bytes: int  # of the registers that it fills
    layout: Layout  # of the tile's elements in one block, rows first


def _message(kind: str, block: BlockShape, element_bytes: int) -> Message:
    def registers(dim: int, count: int) -> Layout:
        return spread(Level.REGISTER, 2, dim, count)

    def lanes(dim: int, count: int) -> Layout:
        return spread(Level.LANE, 2, dim, count)

    size, width, height, count = block
    if kind == "transpose":
        layout = registers(_COLUMN, width * size // element_bytes) * lanes(_ROW, _LANES)
        return Message(kind, block, size, layout)
    across = min(width, _LANES)
    word = size * width // across
    layout = (
        registers(_COLUMN, word // element_bytes)
        * lanes(_COLUMN, across)
        * lanes(_ROW, _LANES // across)
        * registers(_ROW, height * across // _LANES)
        * registers(_COLUMN, count)
    )
    return Message(kind, block, 4 if kind == "transform" else word, layout)


@cache
def _messages(element_bytes: int, stores: bool) -> list[Message]:
    """Narrow elements may also travel as 32-bit words, which a valid surface keeps aligned."""
    return [
        _message(kind, BlockShape(size, width, height, count), element_bytes)
        for kind, size, width, counts, heights in _PROMISED
        if (kind == "store") == stores and size in (element_bytes, 4) and size >= element_bytes
        for count in counts
        for height in heights
    ]


def placed(message: Message, tile: Layout, axes: tuple[int, ...]) -> Layout | None:
    """The message's layout at the corner of a tile, if it fits in it."""
    if any(n > tile.shape[axis] for n, axis in zip(message.layout.shape, axes, strict=True)):
        return None

    width = message.layout.shape[_COLUMN]
    down, across = (prod(tile.shape[axis + 1 :]) for axis in axes)
    return message.layout.mapped(tile.shape, lambda bit: bit // width * down + bit % width * across)


def nearest_layout(tile: SSAValue, axes: tuple[int, ...], stores: bool) -> Layout | None:
    """A layout that some message fits, and that is only a few shuffles from the tile's."""
    layout, found = layout_of(tile), list[tuple[int, int, Layout]]()
    for message in _messages(bytes_of(tile), stores):
        block = placed(message, layout, axes)
        if block is not None and not set(block.bits) & set(layout.warps):
            rest = [bit for bit in layout.bits if bit not in (*block.bits, *layout.warps)]
            near = Layout(layout.shape, (*block.registers, *rest), block.lanes, layout.warps)
            pair = (layout, near) if stores else (near, layout)
            if can_shuffle(*pair):
                found.append((len(selectors(*pair)), -block.length, near))
    return min(found, key=lambda each: each[:2])[2] if found else None


def past_transpose(tile: SSAValue) -> SSAValue:
    """Its transpose, if that is its only use. The two are in the same registers."""
    user = tile.get_user_of_unique_use()
    return user.result if isinstance(user, tt.TransOp) else tile


def best_message(tile: SSAValue, axes: tuple[int, ...], stores: bool) -> Message | None:
    """The largest message that leaves every element in the lane where the tile wants it."""
    layout, encoding = layout_of(tile), encoding_of(past_transpose(tile))
    # A transform gives the same elements as a plain load, but packed as operand B wants them.
    packs = isinstance(encoding, DotOperandAttr) and encoding.data.index == 1
    # A dot ends one step along K before the next, so deeper blocks would all be live at once.
    waits = isinstance(op := tile.owner, Operation) and Hint.SINK in op.attributes
    shallow = waits and layout.length * bytes_of(tile) > _LARGEST_BLOCK
    for message in _best_first(bytes_of(tile), stores, packs, shallow):
        block = placed(message, layout, axes)
        if block and block.lanes == layout.lanes and set(block.registers) <= set(layout.registers):
            return message
    return None


@cache
def _best_first(element_bytes: int, stores: bool, packs: bool, shallow: bool) -> list[Message]:
    def rank(message: Message) -> tuple[int, ...]:
        transforms = message.kind == "transform"
        depth = message.block.height if transforms else message.block.count
        return transforms != packs, depth if shallow else 0, -message.layout.length

    return sorted(_messages(element_bytes, stores), key=rank)
