"""The `send` instructions: accesses by channel, fences, barriers and the end of a thread."""

import re
from collections.abc import Callable

import numpy as np

from . import block_messages
from .data_port import DataPort, atomic_operands
from .instructions import Fault, Instruction, unknown
from .memory import Space, signed
from .threads import ENDED, Array, Step, Threads

_MESSAGE = re.compile(
    r"(?P<operation>\w+)\.(?P<unit>ugm|slm)\.d(?P<bits>\d+)(?P<widened>u32)?"
    r"(?:\.(?P<components>[xyzw]+)|x(?P<vector>\d+))?(?P<order>[tv]*)"
    r"\.a(?P<address_bits>\d+)(?P<signed>s?)"
)
_ADDRESS = re.compile(r"\[(?:s0\.(\d+)\+)?(?:(\w+)\*)?(?:A|src0)([-+]\w+)?\]")
_INDIRECT_DATA = 255  # the binding table index through which a thread loads its arguments


def decode(i: Instruction, threads: Threads, port: DataPort) -> Step | None:
    if "EOT" in i.options:
        return lambda: np.copyto(threads.ip, ENDED, where=threads.running)
    if i.message == "signal barrier":
        return lambda: port.races.arrive(_senders(i, threads))
    if i.message.startswith("fence"):
        return lambda: port.races.fence(_senders(i, threads))
    if i.function == "dc0":
        return _legacy(i, threads, port)
    if (message := _MESSAGE.match(i.message)) is None:
        raise unknown("this message")
    destination, address, data = (
        None if operand.file in ("null", "immediate") else threads.place(operand)
        for operand in i.operands[:3]
    )
    gather = None
    if i.operands[1].indirect is not None:
        gather, address = _gather(i, threads), threads.starts["gathered"]
        is_2d = "block2d" in message["operation"]
        length = 1 if is_2d else i.size * int(message["address_bits"]) // 8
        data = address + length + -length % threads.register_bytes
    assert address is not None
    registers = destination, address, data
    if "block2d" in message["operation"]:
        step = block_messages.decode(i, threads, port, message, *registers)
    else:
        step = _by_channel(i, threads, port, message, *registers)
    return step if gather is None else lambda: (gather(), step())


def _senders(i: Instruction, threads: Threads) -> Array:
    return np.logical_or.reduce(np.broadcast_to(threads.mask(i), (threads.count, i.size)), 1)


def _gather(i: Instruction, threads: Threads) -> Step:
    """From Xe3 on, a payload may be a list of registers, whose numbers are bytes of `s0`."""
    length = re.search(r"wr:(\d+)", i.comment)
    count, size = int(length[1] if length else i.operands[1].type), threads.register_bytes
    numbers = threads.view(threads.place(i.operands[1]), "u1", (count, 1))
    registers = threads.view(0, "u1", (threads.starts["acc"] // size, size), (size, 1))
    gathered = threads.view(threads.starts["gathered"], "u1", (count, size), (size, 1))

    def step() -> None:
        running = np.flatnonzero(threads.running)
        gathered[running] = registers[running[:, None], numbers[running]]

    return step


def _space(
    i: Instruction, threads: Threads, port: DataPort
) -> tuple[str, Callable[[], Space], int]:
    """The name of a message's address space, that space, and the base of its addresses."""
    if ".slm." in i.message:
        return "local", lambda: port.local, 0
    if found := re.search(r"\b(?:ss|surf)\[(a|s)0\.(\d+)", i.message):
        # The first slot's surface state is at offset zero, and the second's follows it.
        at = threads.starts[found[1]] + int(found[2]) * (4 if found[1] == "a" else 1)
        state = threads.view(at, "u4", (1, 1))
        return "scratch", lambda: port.scratch[bool(state[threads.running.argmax(), 0])], 0
    if found := re.search(r"\bbti\[(\d+)\]", i.message):
        if int(found[1]) == _INDIRECT_DATA:
            return "arguments", lambda: port.indirect, 0
        return "global", lambda: port.memory, signed(port.surfaces[int(found[1])])
    if ".a64" not in i.message and "s0." not in i.message:
        raise unknown("this kind of address")
    return "global", lambda: port.memory, 0


def _by_channel(
    i: Instruction,
    threads: Threads,
    port: DataPort,
    message: re.Match[str],
    destination: int | None,
    address: int,
    data: int | None,
) -> Step:
    """Each channel accesses consecutive elements at an address of its own."""
    operation, _, atomic = message["operation"].partition("_")
    components = message["components"]
    if (operation != "atomic" and atomic not in ("", "cmask", "quad")) or (
        components and not "xyzw".startswith(components)
    ):
        raise unknown("this message")
    size, length = int(message["bits"]) // 8, len(components or "") or int(message["vector"] or 1)
    element, slot = f"u{size}", 4 if message["widened"] else size
    name, space, base = _space(i, threads, port)
    found = _ADDRESS.search(i.message)
    scalar, scale, offset = found.groups() if found else (None, None, None)
    scale, offset = int(scale or "1", 0), int(offset or "0", 0)
    scalars = threads.view(threads.starts["s"] + int(scalar), "i8", (1, 1)) if scalar else 0
    address_type = f"{'i' if message['signed'] else 'u'}{int(message['address_bits']) // 8}"
    addresses = threads.view(address, address_type, (i.size, 1))
    is_flat = name == "global" and not base
    wrap = -1 if is_flat else 0xFFFFFFF if name == "local" else 0xFFFFFFFF
    must_align = length > 1 or message["order"] or operation == "atomic"
    prefetches = operation == "load" and destination is None
    kind = f"{name} {'prefetch' if prefetches else operation}"

    def registers(at: int | None, count: int) -> Array:
        """By thread, channel and component. Each component starts a register, unless transposed."""
        per_register = threads.register_bytes // slot
        apart = 1 if message["order"] else i.size + -i.size % per_register
        return threads.view(at or 0, f"u{slot}", (i.size, 1), (count, apart))

    operands = atomic_operands(atomic) if operation == "atomic" else length
    results, given = registers(destination, length), registers(data, operands)

    def step() -> None:
        mask = np.broadcast_to(threads.mask(i), addresses.shape)
        senders = np.nonzero(mask)[0]
        port.traffic[kind] += senders.size * length * size
        if (prefetches and not port.trace) or not senders.size:
            return
        at = ((addresses.astype("i8") * scale + offset + scalars)[mask] & wrap) + base
        if port.trace:
            port.trace.send(i, length * size, senders, at if name == "global" else None)
        if prefetches:
            return
        if must_align and (misaligned := at % size != 0).any():
            problem = f"a message of {size}-byte elements has an address that is not their multiple"
            raise Fault(problem, int(senders[misaligned][0]))
        if operation == "load":
            results[mask] = port.load(i, space(), senders, at, length * size).view(element)
        elif operation == "store":
            port.store(i, space(), senders, at, given[mask].astype(element))
        else:
            old = port.atomic(i, atomic, space(), senders, at, given[mask].astype(element))
            if destination is not None:
                results[mask] = old[:, None]

    return step


def _legacy(i: Instruction, threads: Threads, port: DataPort) -> Step:
    """The older data port, which pvc and dg2 keep for spills, and dg2 for its arguments."""
    found = re.match(r"(hword scratch|oword aligned) block (read|write) x(\d+)", i.message)
    if not found:
        raise unknown("this message")
    reads, count = found[2] == "read", int(found[3])
    at = threads.place(i.operands[0 if reads else 2])
    if found[1] == "oword aligned":
        into = threads.view(at, "u1", (16 * count, 1))
        offsets = threads.view(threads.place(i.operands[1]) + 8, "u4", (1, 1))[:, 0]

        def load_arguments() -> None:
            senders = np.flatnonzero(threads.running)
            at = offsets[senders].astype("i8")
            into[senders] = port.load(i, port.indirect, senders, at, 16 * count)

        return load_arguments
    words, first = threads.view(at, "u4", (8 * count, 1)), (i.operands[-1].number & 0xFFF) * 8
    scratch = port.scratch[0].buffer.data.view("u4").reshape(threads.count, -1)
    slot = scratch[:, first : first + 8 * count]

    def spill_or_fill() -> None:
        mask = threads.mask(i)
        mask = mask is True or np.tile(mask, count)[:, : 8 * count]
        np.copyto(*((words, slot) if reads else (slot, words)), where=mask)
        moved = int(threads.running.sum()) * 32 * count
        port.traffic["scratch load" if reads else "scratch store"] += moved
        if port.trace:
            port.trace.send(i, 32 * count, np.flatnonzero(threads.running), None)

    return spill_or_fill
