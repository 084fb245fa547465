"""The host's memory, reached at its real addresses once an access is known to be in bounds."""

import mmap
import os
from enum import Enum
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from .faults import Fault, Index, first_index
from .races import RaceDetector
from .values import Array, DType, Pointers, unsigned


class Access(Enum):
    """A verb, whether it writes, and whether it is atomic."""

    LOAD = "reads", False, False
    STORE = "writes", True, False
    ATOMIC_LOAD = "atomically reads", False, True
    ATOMIC_UPDATE = "atomically updates", True, True


class Buffer(NamedTuple):
    """The bytes from `start` to before `end` that an array argument spans."""

    name: str
    array: Array
    pointer: int
    start: int
    end: int

    @classmethod
    def of(cls, name: str, array: Array) -> "Buffer":
        pointer = array.ctypes.data
        if array.size == 0:
            return cls(name, array, pointer, pointer, pointer)
        reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
        start = pointer + sum(min(reach, 0) for reach in reaches)
        end = pointer + sum(max(reach, 0) for reach in reaches) + array.itemsize
        return cls(name, array, pointer, start, end)

    def holds(self, addresses: Array, size: int) -> Array:
        return (addresses >= self.start) & (addresses <= self.end - size)

    def admits(self, low: int, high: int, size: int, writes: bool) -> bool:
        """Whether elements of that size from `low` to `high` are fine, as whole ones always are."""
        phase = self.pointer if size == self.array.itemsize else 0
        fits = self.start <= low and high + size <= self.end and (low - phase) % size == 0
        return fits and (not writes or self.array.flags.writeable)

    def place(self, address: int, size: int) -> str:
        """An address as an index from the argument, in elements of that size."""
        index, bytes_left = divmod(address - self.pointer, size)
        return f"{self.name}[{index}]" + (f" + {bytes_left} bytes" if bytes_left else "")

    def extent(self, size: int) -> str:
        if self.end - self.start < size:
            return f"{self.name} has no elements"
        first, last = self.place(self.start, size), self.place(self.end - size, size)
        return f"the argument spans {first} to {last}"


def _view(address: int, count: int, dtype: DType) -> Array:
    interface = {"data": (address, False), "shape": (count,), "typestr": dtype.str, "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _digest(view: Array, places: Array) -> int:
    """A hash of elements with their addresses, which `^` combines with that of other elements."""
    mixed = np.zeros(places.shape, np.uint64)
    for part in (places * view.itemsize + view.ctypes.data, unsigned(view[places])):
        mixed ^= part.astype(np.uint64)
        for _ in range(3):
            mixed = (mixed ^ mixed >> 32) * np.uint64(0x9E37_79B9_7F4A_7C15)
    return int(np.bitwise_xor.reduce(mixed))


def _is_mapped(address: int, writable: bool) -> bool:
    """Sends a byte through a pipe: the system refuses a bad address where NumPy would crash."""
    if address < mmap.PAGESIZE:
        return False
    byte = _view(address, 1, np.dtype(np.uint8))
    source, sink = os.pipe()
    with open(source, "rb", 0) as reader, open(sink, "wb", 0) as writer:
        try:
            writer.write(byte.data)
            return not writable or reader.readinto(byte.data) == 1
        except OSError:
            return False


class Memory:
    def __init__(self, buffers: dict[int, Buffer], check_races: bool) -> None:
        self.buffers = buffers
        spans = [(buffer.start, buffer.end) for buffer in buffers.values()]
        self.races = RaceDetector(spans) if check_races else None
        self.watchers = 0
        self.digest = 0  # of what was changed while watched; undoing a change restores it

    def reach(
        self, pointers: Pointers, mask: Array | None, dtype: DType, access: Access
    ) -> tuple[Array, Array]:
        """An array over memory, and the indices into it of the elements where the mask is true."""
        active = pointers.addresses if mask is None else pointers.addresses[mask]
        if active.size == 0:
            return np.empty(0, dtype), active
        size, low, high = dtype.itemsize, int(active.min()), int(active.max())
        offsets = active - low
        buffers, writes = self._candidates(pointers), access.value[1]
        if (offsets & size - 1).any() or not any(
            b.admits(low, high, size, writes) for b in buffers
        ):
            self._check_each(pointers, True if mask is None else mask, size, access)
        if self.races and (race := self.races.touch(active.ravel(), size, *access.value[1:])):
            at = first_index((pointers.addresses == race[0]) & (True if mask is None else mask))
            place = self.name_of(pointers, at, size)
            raise Fault(
                f"{access.value[0]} {place}, which {race[1]} with nothing to order the two",
                at,
                "use atomics for both, or a release in one program and an acquire in the other",
            )
        return _view(low, (high - low) // size + 1, dtype), offsets >> size.bit_length() - 1

    def write(self, view: Array, indices: Array, values: Array) -> None:
        if not self.watchers:
            view[indices] = values
            return
        places = np.unique(indices)
        self.digest ^= _digest(view, places)
        view[indices] = values
        self.digest ^= _digest(view, places)

    def _candidates(self, pointers: Pointers) -> list[Buffer]:
        origins = self.buffers if pointers.origins is None else pointers.origins
        return [self.buffers[origin] for origin in origins]

    def _owner(self, pointers: Pointers, address: int) -> Buffer | None:
        """The argument that an address is in, or else that it has left."""
        buffers = self._candidates(pointers)
        if pointers.origins is None:
            return next((buffer for buffer in buffers if buffer.holds(address, 1)), None)
        return min(buffers, key=lambda near: max(near.start - address, address + 1 - near.end))

    def name_of(self, pointers: Pointers, at: Index, size: int) -> str:
        owner = self._owner(pointers, address := int(pointers.addresses[at]))
        return owner.place(address, size) if owner else f"address {address:#x}"

    def _check_each(self, pointers: Pointers, mask: Array, size: int, access: Access) -> None:
        """For a tile that is wrong, or that points into several arrays."""
        addresses, buffers = np.asarray(pointers.addresses), self._candidates(pointers)
        verb, writes, _ = access.value

        def refuse(wrong: Array, reason: str) -> None:
            if (wrong := wrong & mask).any():
                at = first_index(wrong)
                owner = self._owner(pointers, int(addresses[at]))
                notes = [owner.extent(size)] if owner else []
                raise Fault(f"{verb} {self.name_of(pointers, at, size)}, {reason}", at, *notes)

        inside, writable = np.zeros(addresses.shape, bool), np.zeros(addresses.shape, bool)
        for buffer in buffers:
            inside |= (holds := buffer.holds(addresses, size))
            writable |= holds & buffer.array.flags.writeable
        if pointers.origins is None:
            # A table of pointers may name other arrays than the arguments, of unknown sizes.
            pages = addresses // mmap.PAGESIZE
            for page in np.unique(pages[~inside & mask]).tolist():
                here = (pages == page) & ~inside & mask
                if not _is_mapped(int(addresses[here].max()), writes):
                    refuse(here, "which is out of bounds")
        else:
            refuse(~inside, "which is out of bounds")
        refuse(inside & ~writable & writes, "which is read-only")
        refuse(addresses % size != 0, f"which is not aligned to {size} bytes")
