"""Moves a tile from one layout to another: by renaming, by shuffles, or through local memory."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace

from xdsl.ir import Attribute, SSAValue

from ....dialects import xe
from ....dialects.linear import Layout, Level, can_shuffle, covers, crossed, selectors, span
from ....dialects.types import (
    bits_of,
    bytes_of,
    element_of,
    i1,
    i8,
    i32,
    integer,
    length_of,
    vector,
)
from ..coalesce import MESSAGE_BYTES
from .lanes import Lanes, assemble, copy_bits

#: A larger tile crosses in several rounds, so that local memory does not limit occupancy.
_ROUND_BYTES = 32 << 10
_BANK_BYTES = 64  # all banks together


def exchange(lanes: Lanes, value: SSAValue, source: Layout, target: Layout) -> SSAValue:
    """`target` may hold fewer elements than `source`."""
    b = lanes.b
    if crossed(source, target) is Level.REGISTER:
        return b.pick(value, [source.register_at[offset] for offset in target.offsets])
    if element_of(value) == i1:
        return b.cast("trunci", exchange(lanes, b.cast("extui", value, i8), source, target), i1)
    if can_shuffle(source, target):
        return _shuffled(lanes, value, source, target)
    return through_local_memory(lanes, value, source, target)


def shuffle(lanes: Lanes, value: SSAValue, lane: SSAValue, xor: bool = False) -> SSAValue:
    b = lanes.b
    if element_of(value) == i1:
        return b.cast("trunci", shuffle(lanes, b.cast("extui", value, i8), lane, xor), i1)
    return b.value(xe.ShuffleOp(value, lane, xor))


def _shuffled(lanes: Lanes, value: SSAValue, source: Layout, target: Layout) -> SSAValue:
    """Reads each register that this lane might want from the lane that has it, then chooses."""
    b, chosen, in_registers = lanes.b, selectors(source, target), sum(source.registers)

    def holder(index: int) -> int:
        return sum(1 << bit for bit, basis in enumerate(source.lanes) if basis & index)

    width = bits_of(value) << len(chosen)
    packs = bool(chosen) and width <= 32  # then one shuffle moves all the candidates
    found: list[SSAValue] = []
    for offset in target.offsets:
        options = [source.register_at[(offset | more) & in_registers] for more in span(chosen)]
        picked = b.pick(value, options)
        picked = b.repack(picked, integer(width)) if packs else picked
        if not covers(source.lanes, target.lanes):
            lane = b.add(lanes.index(target.mapped((), holder)), holder(offset))
            picked = shuffle(lanes, picked, lane)
        found.append(picked)
    result = b.concat(found)
    if packs:
        shifts = {bit: bits_of(value) << n for n, bit in enumerate(chosen)}
        shift = lanes.index(target.mapped((), lambda bit: shifts.get(bit, 0)))
        wanted = b.resize(b.shr(b.cast("extui", result, i32), shift), integer(bits_of(value)))
        return b.cast("bitcast", wanted, element_of(value))
    for bit in chosen:
        is_set = b.compare("ne", b.and_(lanes.index(target), bit), 0)
        low, high = (b.pick(result, range(n, length_of(result), 2)) for n in (0, 1))
        result = b.select(is_set, high, low)
    return result


@dataclass(frozen=True)
class Scratch:
    """A tile in local memory. `strides` has what each bit of an index adds to the address."""

    lanes: Lanes
    buffer: SSAValue
    element: Attribute
    strides: Mapping[int, int]  # in elements
    start: int = 0  # bytes

    @classmethod
    def allocate(cls, lanes: Lanes, element: Attribute, strides: Mapping[int, int]) -> "Scratch":
        buffer = lanes.b.value(
            xe.AllocOp(xe.LOCAL, bytes_of(element) * (sum(strides.values()) + 1))
        )
        return cls(lanes, buffer, element, strides)

    def _messages(self, layout: Layout) -> tuple[list[int], list[tuple[int, SSAValue]]]:
        """The offsets within one message, and each message's first offset and its address."""
        b, size = self.lanes.b, bytes_of(self.element)
        by_stride = {self.strides[bit]: bit for bit in layout.registers}
        run: list[int] = []
        while (step := 1 << len(run)) in by_stride and 2 * step * size <= MESSAGE_BYTES:
            if any(other % (2 * step) for other in self.strides.values() if other > step):
                break
            run.append(by_stride[step])
        rest = [bit for bit in layout.registers if bit not in run]
        own = self.lanes.index(layout.mapped((), lambda bit: self.strides[bit] * size))
        return span(run), [
            (at, b.add(own, self.start + size * sum(self.strides[bit] for bit in rest if bit & at)))
            for at in span(rest)
        ]

    def write(self, value: SSAValue, layout: Layout, mask: SSAValue | None) -> None:
        b, (run, messages) = self.lanes.b, self._messages(layout)

        def store() -> None:
            for first, address in messages:
                part = b.pick(value, [layout.register_at[first | n] for n in run])
                size = len(run) * bytes_of(part)
                part = b.repack(part, i32) if size >= 4 > bytes_of(part) else part
                b.insert(xe.StoreOp(self.buffer, address, part, size))

        b.branch(mask, store)

    def read(self, layout: Layout, shift: SSAValue | int = 0) -> SSAValue:
        """`shift` is in bytes, and keeps the messages aligned."""
        b, (run, messages) = self.lanes.b, self._messages(layout)
        size = len(run) * bytes_of(self.element)
        words = (
            vector(size // 4, i32)
            if size >= 4 > bytes_of(self.element)
            else vector(len(run), self.element)
        )
        loads = (
            xe.LoadOp(self.buffer, b.add(address, shift), words, size) for _, address in messages
        )
        parts = [b.repack(b.value(load), self.element) for load in loads]
        return assemble(b, parts, [first | n for first, _ in messages for n in run], layout)


def _padded(source: Layout, target: Layout, size: int) -> dict[int, int]:
    """Lets both sides move vectors where they can, and spreads each side's lanes over the banks."""
    room = (MESSAGE_BYTES // size).bit_length() - 1
    common = [bit for bit in target.registers if bit in source.registers]
    # Where warps share elements, as of a dot's operand, there is far more to read than to write.
    low = (common if common and target.length <= source.length else list(target.registers))[:room]
    strides, stride = dict[int, int](), 1
    for bit in dict.fromkeys(filter(None, [*low, *target.lanes, *source.lanes, *source.bits])):
        # The writers' lanes step over whole rows. One more vector in a row staggers their banks.
        if bit in source.lanes and bit not in target.lanes and stride * size >= _BANK_BYTES:
            stride += 1 << len(low) if stride & (stride - 1) == 0 else 0
        strides[bit], stride = stride, 2 * stride
    return strides


def through_local_memory(
    lanes: Lanes, value: SSAValue, source: Layout, target: Layout, writer: Lanes | None = None
) -> SSAValue:
    """`writer` may give the writing lane another number."""
    b, size, writer = lanes.b, bytes_of(value), writer or lanes
    # The bits that number the rounds: those that both sides have in registers cost no mask.
    excess = max(len(source.bits) - (_ROUND_BYTES // size).bit_length() + 1, 0)
    ranked = sorted(
        source.bits, key=lambda bit: (bit in target.registers, bit in source.registers, bit)
    )
    peeled = ranked[len(ranked) - excess :]
    written, read = source.without(peeled), target.without(peeled)
    strides, parts = _padded(written, read, size), dict[int, SSAValue]()

    def takes_part(lanes: Lanes, layout: Layout, turn: int) -> SSAValue | None:
        threads = sum(bit for bit in peeled if bit in layout.lanes + layout.warps)
        return b.all(b.compare("eq", b.and_(lanes.index(layout), threads), turn & threads))

    for turn in span(peeled):
        scratch = Scratch.allocate(lanes, element_of(value), strides)
        first = turn & sum(source.registers)
        part = b.pick(value, [source.register_at[first | n] for n in written.offsets])
        writes = b.all(takes_part(writer, source, turn), writer.is_owner(source))
        replace(scratch, lanes=writer).write(part, written, writes)
        b.insert(xe.BarrierOp())
        part, first = scratch.read(read), turn & sum(target.registers)
        if first in parts and (mine := takes_part(lanes, target, turn)) is not None:
            part = b.select(mine, part, parts[first])
        parts[first] = part
    order = [first | n for first in parts for n in read.offsets]
    return assemble(b, list(parts.values()), order, target)


def permuted_by_xor(lanes: Lanes, value: SSAValue, layout: Layout, mask: int) -> SSAValue:
    """Each element becomes the one whose index differs in the bits of `mask`."""
    b = lanes.b
    registers, across, warps = (
        sum(1 << n for n, basis in enumerate(bases) if basis & mask)
        for bases in (layout.registers, layout.lanes, layout.warps)
    )
    value = b.pick(value, [n ^ registers for n in range(layout.length)])
    if not warps:
        return shuffle(lanes, value, b.constant(across), xor=True) if across else value
    partner = copy(lanes)
    partner.lane, partner.warp = b.xor(lanes.lane, across), b.xor(lanes.warp, warps)
    wide = b.cast("extui", value, i8) if element_of(value) == i1 else value
    return b.cast(
        "trunci", through_local_memory(lanes, wide, layout, layout, partner), element_of(value)
    )


def from_owner(lanes: Lanes, value: SSAValue, layout: Layout) -> SSAValue:
    """Gives every copy the value that the owner has."""
    if copy_bits(layout.warps):
        return through_local_memory(lanes, value, layout, layout)
    if copies := copy_bits(layout.lanes):
        return shuffle(lanes, value, lanes.b.and_(lanes.lane, ~copies))
    return value
