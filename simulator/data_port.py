"""Carries out the accesses of messages, counts their bytes and shows them to the race detector."""

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .instructions import Instruction, unknown
from .memory import Buffer, GlobalMemory, PartitionedMemory, Space
from .payload import Payload
from .races import Access, RaceDetector
from .threads import Array, Threads

_Update = Callable[..., Any]
_LONGEST_FILL = 512  # bytes


def _compare_and_swap(old: Any, expected: Any, new: Any) -> Any:
    return new if old == expected else old


#: For each atomic: the kind of number, how many operands it has, and the new value.
_ATOMICS: dict[str, tuple[str, int, _Update]] = {
    **{"load": ("u", 0, operator.pos), "store": ("u", 1, lambda old, new: new)},
    **{"iinc": ("u", 0, lambda old: old + 1), "idec": ("u", 0, lambda old: old - 1)},
    **{"iadd": ("u", 1, operator.add), "isub": ("u", 1, operator.sub)},
    **{"fadd": ("f", 1, operator.add), "fsub": ("f", 1, operator.sub)},
    **{"smin": ("i", 1, min), "umin": ("u", 1, min), "fmin": ("f", 1, np.fmin)},
    **{"smax": ("i", 1, max), "umax": ("u", 1, max), "fmax": ("f", 1, np.fmax)},
    **{"and": ("u", 1, operator.and_), "or": ("u", 1, operator.or_), "xor": ("u", 1, operator.xor)},
    **{"icas": ("u", 2, _compare_and_swap), "fcas": ("f", 2, _compare_and_swap)},
}


def atomic_operands(name: str) -> int:
    if name not in _ATOMICS:
        raise unknown(f"the atomic {name}")
    return _ATOMICS[name][1]


class DataPort:
    """Each access is given by its thread and its address, and its data is a row of bytes."""

    def __init__(self, threads: Threads, payload: Payload, buffers: Sequence[Buffer]) -> None:
        self.memory = GlobalMemory([*buffers, *payload.buffers])
        self.indirect = GlobalMemory([payload.indirect])
        self.surfaces = payload.surfaces
        self.local = PartitionedMemory("local memory", payload.local_bytes, threads.group)
        each = np.arange(threads.count)
        # IGC rounds the fill of several spilled registers up to a size that a message can have.
        self.scratch = [
            PartitionedMemory("scratch", size, each, overhang=min(size, _LONGEST_FILL))
            for size in payload.scratch_bytes
        ]
        self.races = RaceDetector(threads, self.local)
        self.traffic = Counter[str]()  # bytes, by kind of message
        #: How many messages may have changed global memory, and how many atomics changed nothing.
        self.changes = self.polls = 0
        self._unshared = {*payload.buffers, *(each.buffer for each in self.scratch)}

    def clear(self) -> None:
        for memory in (self.local, *self.scratch):
            memory.clear()

    def _record(self, buffer: Buffer, access: Access) -> None:
        if buffer.writable and buffer not in self._unshared:
            self.races.record(buffer, access)

    def load(self, i: Instruction, space: Space, threads: Array, at: Array, size: int) -> Array:
        data = np.empty(at.size, f"V{size}")
        for buffer, chosen, offsets in space.locate(threads, at, size, "load"):
            data[chosen] = buffer.elements(size)[offsets]
            self._record(buffer, Access(i, threads[chosen], offsets, size, writes=False))
        return data.view(np.uint8).reshape(-1, size)

    def store(self, i: Instruction, space: Space, threads: Array, at: Array, data: Array) -> None:
        data = np.ascontiguousarray(data).view(np.uint8).reshape(at.size, -1)
        size = data.shape[1]
        for buffer, chosen, offsets in space.locate(threads, at, size, "store"):
            buffer.elements(size)[offsets] = data[chosen].view(f"V{size}")[:, 0]
            self._record(buffer, Access(i, threads[chosen], offsets, size, True, data[chosen]))
        self.changes += space is self.memory

    def atomic(
        self, i: Instruction, name: str, space: Space, threads: Array, at: Array, operands: Array
    ) -> Array:
        """`operands` has a row of unsigned integers for each access. Gives the old values."""
        kind, _, update = _ATOMICS[name]
        size = operands.itemsize
        dtype, old = f"{kind}{size}", np.empty(at.size, operands.dtype)
        for buffer, chosen, offsets in space.locate(threads, at, size, "atomic"):
            places, indices = np.unique(offsets, return_inverse=True)
            before = buffer.elements(size)[places].view(dtype)
            cells, seen = list(before), list[Any]()
            for index, *given in zip(
                indices.tolist(), *operands[chosen].view(dtype).T, strict=True
            ):
                seen.append(cells[index])
                cells[index] = update(cells[index], *given)
            after, old[chosen] = np.array(cells, dtype), np.array(seen, dtype).view(old.dtype)
            changed = after.tobytes() != before.tobytes()
            buffer.elements(size)[places] = after.view(f"V{size}")
            self.changes += changed and space is self.memory
            self.polls += not changed
            self._record(
                buffer, Access(i, threads[chosen], offsets, size, name != "load", None, True)
            )
        return old
