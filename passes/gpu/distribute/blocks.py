"""Planned accesses, as 2D block messages."""

from collections.abc import Iterator

from xdsl.ir import SSAValue

from ....dialects import plan, xe
from ....dialects.builder import Values
from ....dialects.hints import Hint
from ....dialects.linear import Layout, Level, span, spread, unflatten
from ....dialects.types import bytes_of, element_of, integer, vector
from ..block_messages import Message, best_message, placed
from .lanes import Lanes, assemble, lower

_PREFETCH_ROW_BYTES, _PREFETCH_ROWS = 64, 32


def _surface(lanes: Lanes, op: plan.BlockOp) -> xe.Surface:
    return xe.Surface(*(lanes[value] for value in op.operands[:4]))


def _corners(
    lanes: Lanes, op: plan.BlockOp, layout: Layout, block: Layout, widening: int = 1
) -> Iterator[tuple[int, SSAValue, SSAValue]]:
    """The offset, x and y of each of this warp's blocks. `widening` elements count as one in x."""
    b, (row, column) = lanes.b, op.axes
    warp = Layout(layout.shape, warps=layout.warps)
    x = b.shr(b.add(lanes[op.x], lanes.coordinate(warp, column)), widening.bit_length() - 1)
    y = b.add(lanes[op.y], lanes.coordinate(warp, row))
    for offset in span([bit for bit in layout.registers if bit not in block.registers]):
        at = unflatten(layout.shape, offset)
        yield offset, b.add(x, at[column] // widening), b.add(y, at[row])


def _blocks(
    lanes: Lanes, op: plan.BlockOp, tile: SSAValue
) -> Iterator[tuple[Message, list[int], SSAValue, SSAValue]]:
    layout, message = lanes.layout(tile), best_message(tile, op.axes, isinstance(op, plan.StoreOp))
    block = message and placed(message, layout, op.axes)
    assert message is not None and block is not None, "planning found a message"
    widening = message.block.element_bytes // bytes_of(tile)
    for first, x, y in _corners(lanes, op, layout, block, widening):
        yield message, [first | offset for offset in block.offsets], x, y


@lower.register
def _(op: plan.LoadOp, lanes: Lanes) -> Values:
    b, parts, order = lanes.b, list[SSAValue](), list[int]()
    for message, offsets, x, y in _blocks(lanes, op, op.result):
        count = len(offsets) * bytes_of(op.result) // message.word_bytes
        words = vector(count, integer(8 * message.word_bytes))
        load = xe.BlockLoadOp(message.kind, message.block, _surface(lanes, op), x, y, words)
        if Hint.SINK in op.attributes:
            Hint.SINK.set_on(load)
        parts.append(b.repack(b.value(load), element_of(op.result)))
        order += offsets
    return [assemble(b, parts, order, lanes.layout(op.result))]


@lower.register
def _(op: plan.StoreOp, lanes: Lanes) -> None:
    b = lanes.b

    def store() -> None:
        for message, offsets, x, y in _blocks(lanes, op, op.value):
            words = b.repack(lanes.part(op.value, offsets), integer(8 * message.word_bytes))
            b.insert(xe.BlockStoreOp(message.block, _surface(lanes, op), x, y, words))

    b.branch(lanes.is_owner(Layout((), warps=lanes.layout(op.value).warps)), store)


@lower.register
def _(op: plan.PrefetchOp, lanes: Lanes) -> None:
    """Cuts the tile into a block for each warp, if it is large enough."""
    (rows, columns), size, warps = op.shape, op.element_bytes, 1 << len(lanes.scalar.warps)
    width = min(columns, _PREFETCH_ROW_BYTES // size)
    across = min(columns // width, warps)
    height = min(max(rows * across // warps, 1), _PREFETCH_ROWS)
    block = spread(Level.REGISTER, 2, 1, width) * spread(Level.REGISTER, 2, 0, height)
    shared = block * spread(Level.WARP, 2, 1, across) * spread(Level.WARP, 2, 0, warps // across)
    layout = shared.fitted(op.shape)
    count = 2 if width * size == _PREFETCH_ROW_BYTES and size < 4 else 1
    shape = xe.BlockShape(size, width // count, height, count)
    inside = layout.with_registers(layout.registers[: len(block.registers)])
    for _, x, y in _corners(lanes, op, layout, inside):
        lanes.b.insert(xe.BlockPrefetchOp(shape, _surface(lanes, op), x, y))
