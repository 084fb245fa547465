"""The state of the hardware threads that are resident together, each a row of NumPy arrays.

An instruction is turned once into a closure over views of that state. A call of it executes the
instruction in all the threads that are `running`.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .instructions import FLOATS, TYPES, Fault, Instruction, Operand, unknown

Array = NDArray[Any]
Mask = Any  # True for all channels of all threads, or an array of them
Step = Callable[[], object]
Reader = Callable[[], Array]
Writer = Callable[[Array, Mask], None]

#: What registers and memory hold before they are written.
POISON = 0xCD
ENDED = 1 << 40  # as an instruction pointer
#: The bytes of each file after the general registers. "gathered" has a send's gathered payload.
_FILES = {"acc": 1024, "gathered": 1024, "a": 64, "cr": 64, "sr": 64, "s": 64}
_LOGIC = {"and", "or", "xor", "not"}


class Threads:
    def __init__(self, groups: int, per_group: int, registers: int, register_bytes: int) -> None:
        self.count, self.per_group = groups * per_group, per_group
        self.register_bytes = register_bytes
        self.group, self.member = np.divmod(np.arange(self.count), per_group)
        self.starts, end = {"r": 0}, registers * register_bytes
        for file, size in _FILES.items():
            self.starts[file], end = end, end + size
        self.registers = np.empty((self.count, end), np.uint8)
        self.flags = np.zeros((self.count, 128), bool)
        self.enabled = np.zeros((self.count, 32), bool)  # channels
        #: Where each channel that a `goto` disabled is enabled again.
        self.resume = np.full((self.count, 32), -1)
        self.ip = np.zeros(self.count, np.int64)
        self.run(np.zeros(self.count, bool))

    def start(self, count: int, enabled: Array) -> None:
        """Starts the first `count` threads afresh."""
        self.registers[:, : self.starts["cr"]] = POISON
        self.registers[:, self.starts["cr"] :] = 0
        self.flags[:], self.enabled[:], self.resume[:] = False, enabled, -1
        dispatch_mask = self.view(self.starts["sr"] + 8, "u1", (4, 1))  # sr0.2
        dispatch_mask[:] = np.packbits(self.enabled, 1, "little")
        self.ip[:count], self.ip[count:] = 0, ENDED

    def run(self, running: Array) -> None:
        self.running = running
        self._masks: dict[tuple[bool, int, int], Mask] = {}
        self._rounding: int | None = None

    def rounding(self) -> int:
        """The mode in `cr0`: 0 to nearest even, 1 up, 2 down, 3 toward zero."""
        if self._rounding is None:
            modes = self.registers[self.running, self.starts["cr"]] >> 4 & 3
            if modes.min() != modes.max():
                raise unknown("threads that reach one instruction in different rounding modes")
            self._rounding = int(modes[0])
        return self._rounding

    # ---- Channels ----

    def predicate(self, i: Instruction) -> Array:
        assert i.predicate is not None
        if not i.combine:
            return self.flags[:, i.predicate : i.predicate + i.size] ^ i.inverted
        width = int(re.sub(r"\D", "", i.combine) or max(i.size, 16))
        first = i.predicate - i.predicate % width
        groups = self.flags[:, first : first + max(width, i.size)].reshape(self.count, -1, width)
        bits = groups.any(2) if "any" in i.combine else groups.all(2)
        return np.repeat(bits, width, 1)[:, : i.size] ^ i.inverted

    def mask(self, i: Instruction) -> Mask:
        """The channels that an instruction writes. The predicate of `sel` chooses instead."""
        key = i.no_mask, i.offset, i.size
        if (mask := self._masks.get(key)) is None:
            enabled = self.enabled[:, i.offset : i.offset + i.size]
            mask = self.running[:, None] & (np.ones(i.size, bool) if i.no_mask else enabled)
            mask = self._masks[key] = True if mask.all() else mask
        return mask if i.predicate is None or i.opcode == "sel" else mask & self.predicate(i)

    def set_flag(self, i: Instruction, bits: Array, mask: Mask) -> None:
        assert i.flag is not None
        np.copyto(self.flags[:, i.flag : i.flag + i.size], bits, where=mask)

    # ---- Operands ----

    def view(self, at: int, dtype: DTypeLike, *axes: tuple[int, int]) -> Array:
        """The registers from a byte on, by thread and then by axes of (length, elements apart)."""
        size = np.dtype(dtype).itemsize
        shape = self.count, *(length for length, _ in axes)
        strides = self.registers.shape[1], *(size * apart for _, apart in axes)
        return np.ndarray(shape, dtype, self.registers, at, strides)

    def place(self, operand: Operand, size: int = 1) -> int:
        """The byte at which a register operand starts, if its elements have this size."""
        if operand.file not in self.starts:
            raise unknown(f"this use of the register {operand.file}")
        start = self.starts[operand.file] + operand.number * self.register_bytes
        return start + operand.subregister * size

    def source(self, i: Instruction, operand: Operand) -> Reader:
        """Its values by thread and channel, or what broadcasts to that."""
        read = self._unmodified(i, operand)
        if not operand.sign and not operand.absolute:
            return read
        inverts = operand.sign == "~" or i.opcode in _LOGIC

        def modified() -> Array:
            value = read() if operand.type in FLOATS else read().astype(np.int64)
            value = np.abs(value) if operand.absolute else value
            return value if not operand.sign else ~value if inverts else -value

        return modified

    def _unmodified(self, i: Instruction, operand: Operand) -> Reader:
        dtype = type_of(operand)
        if operand.file in ("immediate", "null"):
            constant = _immediate(operand, i.size)
            return lambda: constant
        if operand.file in ("f", "ce"):
            bits = self._bits(operand)
            return lambda: np.packbits(bits, 1, "little").view(dtype)
        vertical, width, horizontal = _region(operand.region, i.size)
        if operand.indirect is not None:
            elements = self.registers.reshape(-1).view(dtype)
            locate = self._indirect(i, operand, vertical, width, horizontal)
            return lambda: elements[locate()]
        assert vertical is not None
        at = self.place(operand, dtype.itemsize)
        if width == 1 or width >= i.size or vertical == width * horizontal:
            apart = vertical if width == 1 else horizontal
            row = self.view(at, dtype, (i.size if apart else 1, apart))
            return lambda: row
        rows = self.view(at, dtype, (i.size // width, vertical), (width, horizontal))
        return lambda: rows.reshape(self.count, i.size)

    def destination(self, i: Instruction) -> Writer:
        operand = i.operands[0]
        dtype, stride = type_of(operand), int(operand.region or 1)
        if operand.file == "null":
            return lambda value, mask: None
        if operand.file == "f":
            bits = self._bits(operand)

            def write_flags(value: Array, mask: Mask) -> None:
                given = np.unpackbits(np.ascontiguousarray(value).view("u1"), 1, bitorder="little")
                np.copyto(bits, given.view(bool), where=mask)

            return write_flags
        if operand.indirect is not None:
            elements = self.registers.reshape(-1).view(dtype)
            locate = self._indirect(i, operand, stride, 1, 0)

            def scatter(value: Array, mask: Mask) -> None:
                at, value, mask = np.broadcast_arrays(locate(), value, mask)
                elements[at[mask]] = value[mask]

            return scatter
        row = self.view(self.place(operand, dtype.itemsize), dtype, (i.size, stride))

        def write(value: Array, mask: Mask) -> None:
            np.copyto(row, value, where=mask)
            if operand.file == "cr":
                self._rounding = None

        return write

    def _bits(self, operand: Operand) -> Array:
        width = 8 * type_of(operand).itemsize
        first = 32 * operand.number + width * operand.subregister
        return (self.flags if operand.file == "f" else self.enabled)[:, first : first + width]

    def _indirect(
        self, i: Instruction, operand: Operand, vertical: int | None, width: int, horizontal: int
    ) -> Reader:
        """Indices into all threads' registers. With no vertical stride, a row has an address."""
        size, (row, column) = type_of(operand).itemsize, np.divmod(np.arange(i.size), width)
        addresses = self.view(self.place(operand, 2), "u2", (i.size // width, 1))
        chosen = row if vertical is None else [0]
        within = (row * (vertical or 0) + column * horizontal) * size + (operand.indirect or 0)
        firsts = np.arange(self.count)[:, None] * self.registers.shape[1]

        def locate() -> Array:
            at = addresses[:, chosen] + within & 0xFFFF
            bad = (at + size > self.starts["acc"]) | (at % size != 0)
            if (wrong := bad & self.mask(i)).any():
                problem = "an indirect register access is misaligned or outside the registers"
                raise Fault(problem, int(wrong.any(1).argmax()))
            return (firsts + np.where(bad, 0, at)) // size

        return locate


def type_of(operand: Operand) -> np.dtype[Any]:
    if operand.type not in TYPES:
        raise unknown(f"this use of the type {operand.type!r}")
    return TYPES[operand.type]


def _immediate(operand: Operand, channels: int) -> Array:
    if operand.type == "vf":  # four bytes: a sign, 3 bits of exponent and 4 of fraction
        each = operand.number >> 8 * (np.arange(channels)[None] % 4)
        magnitude = np.where(each & 0x7F, (each & 0x7F) + (124 << 4) << 19, 0)
        return ((each & 0x80) << 24 | magnitude).astype("u4").view("f4")
    dtype = type_of(operand)
    if operand.type in ("v", "uv"):  # eight 4-bit integers
        nibbles = operand.number >> 4 * (np.arange(channels)[None] % 8) & 15
        return (nibbles if operand.type == "uv" else (nibbles ^ 8) - 8).astype(dtype)
    return np.array([[operand.number % 256**dtype.itemsize]], f"u{dtype.itemsize}").view(dtype)


def _region(text: str, channels: int) -> tuple[int | None, int, int]:
    """The vertical stride, width and horizontal stride."""
    match [int(number) for number in re.findall(r"\d+", text or "1")]:
        case [vertical, width, horizontal]:
            return vertical, width, horizontal
        case [vertical, horizontal] if ";" in text:  # three-source instructions imply the width
            width = 1 if not horizontal else vertical // horizontal or channels
            return vertical, width, horizontal
        case [width, horizontal]:
            return None, width, horizontal
        case strides:
            return strides[0], 1, 0
