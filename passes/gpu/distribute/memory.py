"""Loads, stores and atomics that each lane makes for itself."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from ....dialects import scf, tt, xe
from ....dialects.builder import Values
from ....dialects.linear import Layout, dim_bits, span, unflatten
from ....dialects.spirv import ROLLED
from ....dialects.types import bytes_of, element_of, vector
from ...analysis.accesses import access_of
from ...analysis.guards import Emitter
from ...analysis.polynomials import ZERO
from ..coalesce import MESSAGE_BYTES, MemoryOp
from .exchange import from_owner
from .lanes import Lanes, assemble, lower

#: A rolled access moves 2^this registers in a trip, so that several messages are in flight.
_ROLLED_BITS = 2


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
    access = access_of(lanes.analysis, op.pointer, mask)
    run: list[int] = []
    if (dim := access.contiguous_dim) is not None and not isinstance(op, tt.AtomicOp):
        widest = min(access.alignment(dim), MESSAGE_BYTES) // access.element_bytes
        for bit in dim_bits(layout.shape, dim)[: min(widest, access.run(dim)).bit_length() - 1]:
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


def _rolled(lanes: Lanes, op: Operation, layout: Layout) -> Layout | None:
    """The registers of one trip, if the access is to be a loop."""
    inputs = [value for value in op.operands if value is not getattr(op, "value", None)]
    if ROLLED in op.attributes and layout.length > 2 << _ROLLED_BITS:
        if all(value in lanes.formulas for value in inputs):
            return layout.with_registers(layout.registers[:_ROLLED_BITS])
    return None


def _keep_rolled(lanes: Lanes) -> None:
    loop = lanes.b.block.last_op
    assert isinstance(loop, scf.ForOp)
    loop.attributes[ROLLED] = UnitAttr()


def _load(lanes: Lanes, op: tt.LoadOp, layout: Layout, origin: SSAValue | None = None) -> SSAValue:
    b, parts, order = lanes.b, list[SSAValue](), list[int]()
    for message in _messages(lanes, op, layout, origin):
        part = vector(len(message.offsets), element_of(lanes.type(op.result)))
        other = None
        if message.mask is not None:
            other = (
                lanes.part(op.other, message.offsets, origin) if op.other else b.constant(0, part)
            )
        size = len(message.offsets) * bytes_of(part)
        load = xe.LoadOp(message.base, message.displacement, part, size, message.mask, other)
        load.cache, load.volatile = op.cache, op.volatile
        parts.append(b.value(load))
        order += message.offsets
    return assemble(b, parts, order, layout)


@lower.register
def _(op: tt.LoadOp, lanes: Lanes) -> Values:
    b, layout = lanes.b, lanes.layout(op.result)
    chunk = _rolled(lanes, op, layout)
    if chunk is None:
        value = _load(lanes, op, layout)
        return [from_owner(lanes, value, layout) if op.volatile else value]

    def trip(first: SSAValue, tile: SSAValue) -> Values:
        part = _load(lanes, op, chunk, lanes.apply(layout.registers, first))
        for n, scalar in enumerate(b.scalars(part)):
            tile = b.value(xe.InsertOp(tile, scalar, b.add(first, n)))
        return [tile]

    results = b.loop(0, layout.length, chunk.length, [b.constant(0, lanes.type(op.result))], trip)
    _keep_rolled(lanes)
    return results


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
    chunk = _rolled(lanes, op, layout)
    if chunk is None:
        return _store(lanes, op, value, layout)

    def trip(first: SSAValue) -> None:
        part = [b.value(xe.ExtractOp(value, b.add(first, n))) for n in range(chunk.length)]
        _store(lanes, op, b.concat(part), chunk, lanes.apply(layout.registers, first))

    b.loop(0, layout.length, chunk.length, [], trip)
    _keep_rolled(lanes)


@lower.register
def _(op: tt.AtomicOp, lanes: Lanes) -> Values:
    b, layout = lanes.b, lanes.layout(op.pointer)
    kind = op.kind if isinstance(op, tt.AtomicRmwOp) else op.name.removeprefix("tt.atomic_")
    value, expected = getattr(op, "value", None), getattr(op, "expected", None)
    olds, order = list[SSAValue](), list[int]()
    for message in _messages(lanes, op, layout):
        at, place = message.offsets, (message.base, message.displacement)
        new = lanes.part(value, at) if value else b.constant(0, element_of(op.results[0]))
        compared = expected and lanes.part(expected, at)
        olds.append(
            b.value(xe.AtomicOp(kind, *place, new, op.sem, op.scope, message.mask, compared))
        )
        order += at
    old = assemble(b, olds, order, layout)
    return [from_owner(lanes, old, layout) if result.first_use else old for result in op.results]
