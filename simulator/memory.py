"""The address spaces, each of which checks every access against what lies in it."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .instructions import Fault
from .threads import POISON, Array


@dataclass(eq=False)
class Buffer:
    """Memory that a kernel may access, in place."""

    address: int
    data: NDArray[np.uint8]
    name: str = ""
    writable: bool = True
    #: Bytes at each end of `data` that only fill a word, for an atomic on a narrower element.
    padding: tuple[int, int] = (0, 0)
    aliases: Sequence[int] = ()  # further addresses of `data`
    copy_on_write: bool = False

    def elements(self, size: int) -> Array:
        """The `size` bytes that start at each offset."""
        return np.ndarray((self.data.size - size + 1,), f"V{size}", self.data, 0, (1,))


class Part(NamedTuple):
    """Those of a message's accesses that fall in one buffer."""

    buffer: Buffer
    chosen: Any  # their index among all
    offsets: Array


class Space(Protocol):
    def locate(self, threads: Array, at: Array, size: int, action: str) -> Iterator[Part]:
        """Each access has a thread and an address. `action` is "load", "store" or "atomic"."""
        ...


def signed(address: int) -> int:
    """A discrete GPU's addresses have their top bits set, and we compute with int64."""
    return (address + (1 << 63)) % (1 << 64) - (1 << 63)


class GlobalMemory:
    def __init__(self, buffers: Sequence[Buffer]) -> None:
        mapped = [
            (signed(address) + each.padding[0], each)
            for each in buffers
            for address in (each.address, *each.aliases)
        ]
        mapped.sort(key=lambda pair: pair[0])
        self._starts, self._buffers = [start for start, _ in mapped], [each for _, each in mapped]

    def locate(self, threads: Array, at: Array, size: int, action: str) -> Iterator[Part]:
        # An atomic's word belongs to the buffer that has its last byte, or ends just before it.
        reach = size - 1 if action == "atomic" else 0
        first, last = (bisect_right(self._starts, int(x) + reach) for x in (at.min(), at.max()))
        numbers = None if first == last else np.searchsorted(self._starts, at + reach, "right")
        for number in [first] if numbers is None else np.unique(numbers).tolist():
            chosen = slice(None) if numbers is None else numbers == number
            buffer = self._buffers[number - 1]
            offsets = at[chosen] - (self._starts[number - 1] - buffer.padding[0])
            before, after = (0, 0) if action == "atomic" else buffer.padding
            outside = (offsets < before) | (offsets > buffer.data.size - after - size)
            if outside.any():
                where = self._describe(int(at[chosen][k := outside.argmax()]))
                problem = f"{_a(action)} of {size} bytes is outside every array: {where}"
                raise Fault(problem, int(threads[chosen][k]))
            yield Part(buffer, chosen, offsets)

    def _describe(self, address: int) -> str:
        named = [each for each in zip(self._starts, self._buffers, strict=True) if each[1].name]
        for start, buffer in sorted(named, key=lambda each: abs(address - each[0]))[:1]:
            size = buffer.data.size - sum(buffer.padding)
            if abs(address - start) < size + (1 << 36):
                return f"at byte {address - start} of {buffer.name}, which has {size} bytes"
        return f"at the address {address % (1 << 64):#x}"


class PartitionedMemory:
    """Local memory, with a part for each work-group, or scratch, with one for each thread."""

    def __init__(self, name: str, size: int, owners: Array, overhang: int = 0) -> None:
        """A load may reach `overhang` bytes beyond a part, and finds poison there."""
        self.size, self._readable = size, size + overhang
        self._firsts = owners * self._readable
        self.buffer = Buffer(0, np.empty((int(owners[-1]) + 1) * self._readable, np.uint8), name)

    def clear(self) -> None:
        self.buffer.data[:] = POISON

    def locate(self, threads: Array, at: Array, size: int, action: str) -> Iterator[Part]:
        if (outside := at > (self._readable if action == "load" else self.size) - size).any():
            where = (
                f"at byte {at[outside][0]} is outside the {self.size} bytes of {self.buffer.name}"
            )
            raise Fault(f"{_a(action)} {where}", int(threads[outside][0]))
        yield Part(self.buffer, slice(None), self._firsts[threads] + at)


def _a(action: str) -> str:
    return f"an {action}" if action == "atomic" else f"a {action}"
