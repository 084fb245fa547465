"""Loads, stores and atomics that each lane makes for itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import cast

from xdsl.ir import SSAValue

from ....dialects import tt, ttig, xe
from ....dialects.builder import Builder, Values
from ....dialects.hints import Hint, is_in_fallback
from ....dialects.linear import Layout, dim_bits, span, unflatten
from ....dialects.types import bytes_of, element_of, i32, i64, integer, vector
from ...analysis.accesses import Access, access_of
from ...analysis.guards import Emitter
from ...elementwise import lane_element
from ..coalesce import LINE_BYTES, MESSAGE_BYTES, MemoryOp, has_blocked_layout, unaligned_bytes
from ..shared_loads import along_memory
from .exchange import from_owner
from .lanes import Lanes, assemble, lower

#: A store that is not unrolled has one loop for each 2^this registers.
_LOOP_BITS = 4
#: An unaligned vector needs a branch for the mask's edge, so it must replace this many messages.
_LEAST_GAIN = 4


@dataclass(frozen=True)
class _Message:
    offsets: list[int]  # of its elements in the tile
    base: SSAValue
    displacement: SSAValue
    mask: SSAValue | None  # of its first element


def _in_registers(layout: Layout, dim: int | None, count: int) -> list[int]:
    """The bits of up to so many adjacent elements, as far as a lane has them."""
    bits = [] if dim is None else dim_bits(layout.shape, dim)[: count.bit_length() - 1]
    return list(takewhile(layout.registers.__contains__, bits))


def _messages(
    lanes: Lanes,
    op: MemoryOp | ttig.PrefetchOp,
    layout: Layout,
    origin: SSAValue | None = None,
    run: list[int] | None = None,
) -> Iterator[_Message]:
    """Makes messages as wide as is certain to be right, and works out few addresses in full."""
    b, mask = lanes.b, getattr(op, "mask", None)
    access, group = access_of(lanes.analysis, op.pointer, mask), lanes.runs.access(op.pointer, mask)
    if run is None:
        count = 1 if isinstance(op, tt.AtomicOp) else group.widest(MESSAGE_BYTES)
        run = _in_registers(layout, group.contiguous_dim, count)
    rest = [bit for bit in layout.registers if bit not in run]
    steps = {bit: step for bit in rest if (step := access.step(unflatten(layout.shape, bit)))}
    leaders = [bit for bit in rest if bit not in steps]
    emitter, guard = Emitter(b, mapped=lanes.values.__getitem__), _writer(lanes, op)
    fixed = {bit: n for bit, step in steps.items() if (n := step.constant) is not None}
    varying = {bit: emitter.emit(step) for bit, step in steps.items() if bit not in fixed}
    for leader in span(leaders):
        for row, base in _walk(b, lanes.part(op.pointer, [leader], origin), varying):
            for offset in span(list(fixed)):
                first = leader | row | offset
                distance = b.constant(sum(n for bit, n in fixed.items() if bit & offset), i64)
                allowed = b.all(mask and lanes.part(mask, [first], origin), guard)
                yield _Message([first | n for n in span(run)], base, distance, allowed)


def _walk(
    b: Builder, start: SSAValue, steps: dict[int, SSAValue]
) -> Iterator[tuple[int, SSAValue]]:
    """Each sum of some bits, and the address that their steps lead to.

    It only adds: IGC would compute a multiple of a step again for each message, in 64 bits.
    """
    bits, addresses = list(steps), {0: start}
    for n, offset in enumerate(span(bits)):
        if n:
            bit = bits[(n & -n).bit_length() - 1]
            addresses[offset] = b.add(addresses[offset ^ bit], steps[bit])
        yield offset, addresses[offset]


def _writer(lanes: Lanes, op: MemoryOp | ttig.PrefetchOp) -> SSAValue | None:
    """One copy alone writes, and one alone reads what may change: all must see the same value."""
    if isinstance(op, ttig.PrefetchOp) or (isinstance(op, tt.LoadOp) and not op.volatile):
        return None
    return lanes.is_owner(lanes.layout(op.pointer))


def _load(lanes: Lanes, op: tt.LoadOp, message: _Message) -> SSAValue:
    b, other = lanes.b, None
    part = vector(len(message.offsets), lane_element(op.result))
    if message.mask is not None:
        other = lanes.part(op.other, message.offsets) if op.other else b.constant(0, part)
    size = len(message.offsets) * bytes_of(part)
    load = xe.LoadOp(message.base, message.displacement, part, size, message.mask, other)
    load.cache, load.volatile = op.cache, op.volatile
    if is_in_fallback(op) and not op.volatile:  # there, registers matter more than latency
        Hint.SINK.set_on(load)
    return b.value(load)


def _load_unaligned(lanes: Lanes, op: tt.LoadOp, group: Access, messages: list[_Message]) -> Values:
    """Whole vectors, unless the mask's edge cuts through this lane's part of the tile."""
    b, element, dim = lanes.b, lane_element(op.result), cast(int, group.contiguous_dim)
    size, alignment = len(messages[0].offsets) * bytes_of(element), group.alignment(dim)
    words = integer(8 * size) if alignment < 4 else vector(size // 4, i32)

    def whole(message: _Message) -> SSAValue:
        load = xe.LoadOp(message.base, message.displacement, words, min(alignment, size))
        load.cache = op.cache
        return b.repack(b.value(load), i32)

    def one_by_one(message: _Message) -> SSAValue:
        parts: list[SSAValue] = []
        for n, at in enumerate(message.offsets):
            place = b.add(message.displacement, n * bytes_of(element))
            mask = op.mask and lanes.part(op.mask, [at])
            parts.append(_load(lanes, op, _Message([at], message.base, place, mask)))
        return b.repack(b.concat(parts), i32)

    ends = [offset for message in messages for offset in (message.offsets[0], message.offsets[-1])]
    layout = lanes.layout(op.result)
    for along in range(len(layout.shape)):
        if group.ends_only(along) and (along != dim or group.shape == layout.shape):
            last = sum(set(dim_bits(layout.shape, along)) & set(layout.registers))
            ends = [offset | last for offset in ends]
    inside = b.all(*(op.mask and lanes.part(op.mask, [offset]) for offset in dict.fromkeys(ends)))
    found = b.branch(inside, lambda: [*map(whole, messages)], lambda: [*map(one_by_one, messages)])
    return [b.repack(part, element) for part in found]


def _unaligned_run(op: tt.LoadOp, layout: Layout, group: Access) -> list[int] | None:
    """The bits of a vector that is worth loading though it is not aligned."""
    if op.volatile or has_blocked_layout(op) or is_in_fallback(op):
        return None
    count = group.widest_unaligned(unaligned_bytes(group))
    run = _in_registers(layout, group.contiguous_dim, count)
    return run if 1 << len(run) >= _LEAST_GAIN * group.widest(MESSAGE_BYTES) else None


@lower.register
def _(op: tt.LoadOp, lanes: Lanes) -> Values:
    layout, parts, order = lanes.layout(op.result), list[SSAValue](), list[int]()
    group = lanes.runs.access(op.pointer, op.mask) if layout.length > 1 else None
    if group and (run := _unaligned_run(op, layout, group)):
        messages = list(_messages(lanes, op, layout, run=run))
        parts += _load_unaligned(lanes, op, group, messages)
        order += [offset for message in messages for offset in message.offsets]
    else:
        for message in _messages(lanes, op, layout):
            parts.append(_load(lanes, op, message))
            order += message.offsets
    value = assemble(lanes.b, parts, order, layout)
    return [from_owner(lanes, value, layout) if op.volatile else value]


@lower.register
def _(op: ttig.PrefetchOp, lanes: Lanes) -> None:
    """A lane asks once for the elements that it has in one cache line."""
    b, layout = lanes.b, lanes.layout(op.pointer)
    in_line = along_memory(layout, lanes.runs.access(op.pointer, None), LINE_BYTES)
    layout = layout.with_registers([bit for bit in layout.registers if bit not in in_line])

    def ask() -> None:
        for message in _messages(lanes, op, layout):
            b.branch(message.mask, partial(_prefetch, lanes, message))

    b.branch(lanes.is_owner(layout), ask)


def _prefetch(lanes: Lanes, message: _Message) -> None:
    # IGC would test whether the address is that of a word.
    b, address = lanes.b, lanes.b.add(message.base, message.displacement)
    b.insert(xe.PrefetchOp(b.and_(address, -LINE_BYTES), b.constant(0, i64)))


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
