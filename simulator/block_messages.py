"""2D block IO: a thread moves a block of a surface, whose outside reads as zero."""

import re
from functools import cache

import numpy as np

from .data_port import DataPort
from .instructions import Fault, Instruction, unknown
from .threads import Array, Step, Threads

_LARGEST = 1 << 24
_WORD = 4


def decode(
    i: Instruction,
    threads: Threads,
    port: DataPort,
    message: re.Match[str],
    destination: int | None,
    address: int,
    data: int | None,
) -> Step:
    size, order = int(message["bits"]) // 8, message["order"]
    stores = message["operation"].startswith("store")
    action = "store" if stores else "prefetch" if destination is None else "load"
    if len(order) > 1:
        raise unknown("a 2D load that both transposes and packs")
    headers = threads.view(address, "i4", (8, 1))
    shift = re.search(r"\+\((-?\w+),(-?\w+)\)", i.message)
    right, down = (int(number, 0) for number in shift.groups()) if shift else (0, 0)

    def step() -> None:
        senders = np.flatnonzero(np.broadcast_to(threads.mask(i), (threads.count, i.size))[:, 0])
        if not senders.size:
            return
        header = headers[senders]
        base = header.view("i8")[:, 0]
        width, height, pitch = header[:, 2:5].astype("i8").T + 1
        x, y = (header[:, 5].astype("i8") + right) * size, header[:, 6].astype("i8") + down
        _check(action, senders, base, width, height, pitch, x)
        if (header[:, 7] != (shape := int(header[0, 7]))).any():
            raise unknown("2D blocks of different shapes at one instruction")
        columns, rows, blocks = ((shape >> at & 255) + 1 for at in (0, 8, 16))
        port.traffic[f"2D block {action}"] += senders.size * columns * rows * blocks * size
        if port.trace:
            row = y[:, None] + np.arange(rows)
            exists = (row >= 0) & (row < height[:, None]) & (x < width)[:, None]
            starts = ((base + x)[:, None] + row * pitch[:, None])[exists]
            port.trace.send(i, columns * blocks * size, senders[np.nonzero(exists)[0]], starts)
        if action == "prefetch":
            return
        # A row is one access. At the surface's edge it is cut into words, as the rules allow.
        length = columns * blocks * size
        whole = length % _WORD or ((x >= 0) & (x + length <= width)).all()
        unit = length if whole else _WORD
        row = y[:, None, None] + np.arange(rows)[:, None]
        byte = x[:, None, None] + np.arange(0, length, unit)
        inside = (row >= 0) & (row < height[:, None, None])
        inside = inside & (byte >= 0) & (byte < width[:, None, None])
        at = (base[:, None, None] + row * pitch[:, None, None] + byte)[inside]
        owners = senders[np.nonzero(inside)[0]]
        places, total = _register_order(columns, rows, blocks, size, order, threads.register_bytes)
        registers = threads.view((data if stores else destination) or 0, f"u{size}", (total, 1))
        if stores:
            block = np.take(registers[senders], places, 1).view("u1").reshape(*inside.shape, unit)
            if at.size:
                port.store(i, port.memory, owners, at, block[inside])
        else:
            block = np.zeros((*inside.shape, unit), "u1")
            if at.size:
                block[inside] = port.load(i, port.memory, owners, at, unit)
            padded = np.zeros((senders.size, total), f"u{size}")
            padded[:, places] = block.reshape(senders.size, -1).view(f"u{size}")
            registers[senders] = padded

    return step


def _check(
    action: str, senders: Array, base: Array, width: Array, height: Array, pitch: Array, x: Array
) -> None:
    """The rules of SPV_INTEL_2d_block_io, outside which the hardware's result is undefined."""
    for rule, broken, found in (
        ("its base's offset from a multiple of 64 must be 0", base % 64, base % 64),
        ("its width must be from 64 to 2^24 bytes", (width < 64) | (width > _LARGEST), width),
        ("its width must be a multiple of 4 bytes", width % _WORD, width),
        ("its height must be from 1 to 2^24", (height < 1) | (height > _LARGEST), height),
        ("its pitch must be at least its width", pitch < width, pitch),
        ("its pitch must be a multiple of 16 bytes", pitch % 16, pitch),
        ("its first column must start on a multiple of 4 bytes", x % _WORD, x),
    ):
        if broken.any():
            first = np.flatnonzero(broken)[0]
            problem = f"a 2D block {action} breaks a rule: {rule}, but is {found[first]}"
            raise Fault(problem, int(senders[first]))


@cache
def _register_order(
    columns: int, rows: int, blocks: int, size: int, order: str, register_bytes: int
) -> tuple[Array, int]:
    """Where each element lands, row after row of memory, and how many elements the payload has.

    Rows are padded to a power of two, and each block starts a register. The order "t" transposes,
    and "v" packs consecutive rows into words.
    """
    row, block, column = np.indices((rows, blocks, columns))
    pitch = 1 << ((rows if order == "t" else columns) - 1).bit_length()
    packed = _WORD // size if order == "v" else 1
    if order == "t":
        at, length = column * pitch + row, pitch * columns
    else:
        at = (row - row % packed) * pitch + column * packed + row % packed
        length = pitch * (rows + -rows % packed)
    length += -length % (register_bytes // size)
    return (block * length + at).ravel(), blocks * length
