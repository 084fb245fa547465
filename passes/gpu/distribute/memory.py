"""Loads, stores and atomics that each lane makes for itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from xdsl.ir import SSAValue

from ....dialects import tt, xe
from ....dialects.builder import Values
from ....dialects.hints import Hint
from ....dialects.linear import Layout, dim_bits, span, unflatten
from ....dialects.types import bytes_of, element_of, vector
from ...analysis.accesses import access_of
from ...analysis.guards import Emitter
from ...analysis.polynomials import ZERO
from ...elementwise import lane_element
from ..coalesce import MESSAGE_BYTES, MemoryOp
from .exchange import from_owner
from .lanes import Lanes, assemble, lower

#: A store that is not unrolled has one loop for each 2^this registers.
_LOOP_BITS = 4


@dataclass(frozen=True)
class _Message:
    offsets: list[int]  # of its elements in the tile
    base: SSAValue
    displacement: SSAValue
    mask: SSAValue | None


def _messages(
    lanes: Lanes, op: MemoryOp, layout: Layout, origin: SSAValue | None = None
) -> Iterator[_Message]:
    """Makes messages as wide as is certain to be right, and works out few addresses in full."""
    b, mask = lanes.b, getattr(op, "mask", None)
    access, group = access_of(lanes.analysis, op.pointer, mask), lanes.runs.access(op.pointer, mask)
    run: list[int] = []
    if (dim := group.contiguous_dim) is not None and not isinstance(op, tt.AtomicOp):
        for bit in dim_bits(layout.shape, dim)[: group.widest(MESSAGE_BYTES).bit_length() - 1]:
            if bit not in layout.registers:
                break
            run.append(bit)
    rest = [bit for bit in layout.registers if bit not in run]
    steps = {bit: step for bit in rest if (step := access.step(unflatten(layout.shape, bit)))}
    leaders = [bit for bit in rest if bit not in steps]
    emitter, guard = Emitter(b, mapped=lanes.values.__getitem__), _writer(lanes, op)
    for leader in span(leaders):
        base = lanes.part(op.pointer, [leader], origin)
        for offset in span(list(steps)):
            distance = sum((step for bit, step in steps.items() if bit & offset), ZERO)
            first = leader | offset
            allowed = b.all(mask and lanes.part(mask, [first], origin), guard)
            yield _Message([first | n for n in span(run)], base, emitter.emit(distance), allowed)


def _writer(lanes: Lanes, op: MemoryOp) -> SSAValue | None:
    """One copy alone writes, and one alone reads what may change: all must see the same value."""
    if isinstance(op, tt.LoadOp) and not op.volatile:
        return None
    return lanes.is_owner(lanes.layout(op.pointer))


@lower.register
def _(op: tt.LoadOp, lanes: Lanes) -> Values:
    b, layout, parts, order = lanes.b, lanes.layout(op.result), list[SSAValue](), list[int]()
    for message in _messages(lanes, op, layout):
        part = vector(len(message.offsets), lane_element(op.result))
        other = None
        if message.mask is not None:
            other = lanes.part(op.other, message.offsets) if op.other else b.constant(0, part)
        size = len(message.offsets) * bytes_of(part)
        load = xe.LoadOp(message.base, message.displacement, part, size, message.mask, other)
        load.cache, load.volatile = op.cache, op.volatile
        parts.append(b.value(load))
        order += message.offsets
    value = assemble(b, parts, order, layout)
    return [from_owner(lanes, value, layout) if op.volatile else value]


def _store(
    lanes: Lanes, op: tt.StoreOp, value: SSAValue, layout: Layout, origin: SSAValue | None = None
) -> None:
    for message in _messages(lanes, op, layout, origin):
        part = lanes.b.pick(value, [layout.register_at[offset] for offset in message.offsets])
        size = len(message.offsets) * bytes_of(part)
        store = xe.StoreOp(message.base, message.displacement, part, size, message.mask)
        lanes.b.insert(store).cache = op.cache


@lower.register
def _(op: tt.StoreOp, lanes: Lanes) -> None:
    b, layout, value = lanes.b, lanes.layout(op.value), lanes[op.value]
    if Hint.NO_UNROLL not in op.attributes:
        return _store(lanes, op, value, layout)
    # A loop for each piece, since indexing all of a large tile at run time makes it spill.
    inner, outer = layout.registers[:_LOOP_BITS], layout.registers[_LOOP_BITS:]

    def iterate(first: int, iv: SSAValue) -> None:
        piece = b.pick(value, [layout.register_at[first | offset] for offset in span(inner)])
        element, origin = b.value(xe.ExtractOp(piece, iv)), lanes.weigh(inner, iv)
        _store(lanes, op, element, layout.with_registers(()), b.add(origin, first))

    for first in span(outer):
        b.loop(0, 1 << len(inner), 1, [], partial(iterate, first), unroll=False)


@lower.register
def _(op: tt.AtomicOp, lanes: Lanes) -> Values:
    b, layout = lanes.b, lanes.layout(op.pointer)
    value, expected = getattr(op, "value", None), getattr(op, "expected", None)
    olds, order = list[SSAValue](), list[int]()
    for message in _messages(lanes, op, layout):
        at, address = message.offsets, (message.base, message.displacement)
        new = lanes.part(value, at) if value else b.constant(0, element_of(op.results[0]))
        compared = expected and lanes.part(expected, at)
        olds.append(
            b.value(xe.AtomicOp(op.kind, *address, new, op.sem, op.scope, message.mask, compared))
        )
        order += at
    old = assemble(b, olds, order, layout)
    return [from_owner(lanes, old, layout) if result.first_use else old for result in op.results]
