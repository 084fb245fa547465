"""Ops whose elements go where their values say, and printing."""

from xdsl.ir import SSAValue

from ....dialects import tt, xe
from ....dialects.builder import Values
from ....dialects.linear import powers
from ....dialects.types import (
    bits_of,
    bytes_of,
    element_of,
    i8,
    i32,
    is_tensor,
    length_of,
    shape_of,
)
from .exchange import Scratch
from .lanes import Lanes, lower


def _row_major(lanes: Lanes, value: SSAValue, tile: SSAValue) -> Scratch:
    """Puts a tile in local memory, for all lanes to reach."""
    strides = {bit: bit for bit in powers(length_of(tile))}
    scratch, layout = Scratch.allocate(lanes, element_of(value), strides), lanes.layout(tile)
    scratch.write(value, layout, lanes.is_owner(layout))
    lanes.b.insert(xe.BarrierOp())
    return scratch


@lower.register
def _(op: tt.GatherOp, lanes: Lanes) -> Values:
    b, layout, shape = lanes.b, lanes.layout(op.indices), shape_of(op.source)
    source = lanes[op.source]
    scratch = _row_major(lanes, b.resize(source, i8) if bits_of(source) == 1 else source, op.source)
    at, size = list(lanes.coordinates(layout, layout.offsets)), bytes_of(scratch.element)
    # An index out of range gives some element, but never reads outside the buffer.
    at[op.axis] = b.and_(b.resize(lanes[op.indices], i32, is_signed=False), shape[op.axis] - 1)
    addresses = b.scalars(b.mul(lanes.flatten(shape, at), size))
    found = [b.value(xe.LoadOp(scratch.buffer, n, scratch.element, size)) for n in addresses]
    return [b.cast("trunci", b.concat(found), element_of(source))]


@lower.register
def _(op: tt.HistogramOp, lanes: Lanes) -> Values:
    b, bins = lanes.b, length_of(op.result)
    counts = _row_major(lanes, b.constant(0, lanes.type(op.result)), op.result)
    values, owner = lanes[op.source], lanes.is_owner(lanes.layout(op.source))
    values = b.resize(values, i32, is_signed=False) if bits_of(values) < 32 else values
    counted = b.all(b.compare("ult", values, bins), op.mask and lanes[op.mask], owner)
    masks = b.scalars(counted) if counted else [None] * length_of(values)
    for value, mask in zip(b.scalars(b.resize(values, i32)), masks, strict=True):
        address, one = b.mul(value, 4), b.constant(1)
        b.insert(xe.AtomicOp("add", counts.buffer, address, one, "relaxed", "cta", mask))
    b.insert(xe.BarrierOp())
    return [counts.read(lanes.layout(op.result))]


@lower.register
def _(op: tt.PrintOp, lanes: Lanes) -> None:
    b, layout = lanes.b, lanes.layout(next(filter(is_tensor, op.values), i32))
    columns = [*lanes.coordinates(layout, layout.offsets), *(lanes[value] for value in op.values)]

    def line(register: SSAValue) -> None:
        items = [b.value(xe.ExtractOp(c, register)) if shape_of(c) else c for c in columns]
        rank = len(layout.shape)
        b.insert(xe.PrintOp(op.prefix, items[:rank], items[rank:], op.signed, op.hex, layout.shape))

    b.branch(lanes.is_owner(layout), lambda: b.loop(0, layout.length, 1, [], line))
