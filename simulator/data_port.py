"""Carries out the accesses of messages, counts their bytes and shows them to the race detector."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .conflicts import Access
from .instructions import Fault, Instruction, unknown
from .memory import Buffer, GlobalMemory, PartitionedMemory, Space
from .payload import Payload
from .races import RaceDetector
from .threads import Array, Threads
from .timing.trace import Trace

_LONGEST_FILL = 512  # bytes
#: For each atomic: the kind of number, how many operands it has, and the new value.
_ATOMICS: dict[str, tuple[str, int, Callable[[Any, Any], Any]]] = {
    "load": ("u", 0, lambda old, _: old),
    "store": ("u", 1, lambda old, given: given[0]),
    "iinc": ("u", 0, lambda old, _: old + 1),
    "idec": ("u", 0, lambda old, _: old - 1),
    "iadd": ("u", 1, lambda old, given: old + given[0]),
    "isub": ("u", 1, lambda old, given: old - given[0]),
    "fadd": ("f", 1, lambda old, given: old + given[0]),
    "fsub": ("f", 1, lambda old, given: old - given[0]),
    "smin": ("i", 1, lambda old, given: min(old, given[0])),
    "smax": ("i", 1, lambda old, given: max(old, given[0])),
    "umin": ("u", 1, lambda old, given: min(old, given[0])),
    "umax": ("u", 1, lambda old, given: max(old, given[0])),
    "fmin": ("f", 1, lambda old, given: np.fmin(old, given[0])),
    "fmax": ("f", 1, lambda old, given: np.fmax(old, given[0])),
    "and": ("u", 1, lambda old, given: old & given[0]),
    "or": ("u", 1, lambda old, given: old | given[0]),
    "xor": ("u", 1, lambda old, given: old ^ given[0]),
    "icas": ("u", 2, lambda old, given: given[1] if old == given[0] else old),
    "fcas": ("f", 2, lambda old, given: given[1] if old == given[0] else old),
}


def _in_turn(name: str, cells: Array, indices: Array, operands: Array) -> tuple[Array, Array]:
    """What the cells hold after the updates at these indices, and what each update found."""
    if name == "icas":
        return _compare_and_swap(cells, indices, *operands.T)
    values, found, update = list(cells), list[Any](), _ATOMICS[name][2]
    for index, given in zip(indices.tolist(), operands, strict=True):
        found.append(values[index])
        values[index] = update(values[index], given)
    return np.array(values, cells.dtype), np.array(found, cells.dtype)


def _compare_and_swap(
    cells: Array, indices: Array, expected: Array, new: Array
) -> tuple[Array, Array]:
    """In bulk, since loops of retries make many. Those that would change nothing go first."""
    after, found = cells.copy(), cells[indices]
    rivals = np.flatnonzero((expected == found) & (new != found))
    winners = rivals[np.unique(indices[rivals], return_index=True)[1]]
    after[indices[winners]] = new[winners]
    found[rivals], found[winners] = after[indices[rivals]], expected[winners]
    return after, found


def atomic_operands(name: str) -> int:
    if name not in _ATOMICS:
        raise unknown(f"the atomic {name}")
    return _ATOMICS[name][1]


class DataPort:
    """Each access is given by its thread and its address, and its data is a row of bytes."""

    def __init__(
        self, threads: Threads, payload: Payload, buffers: Sequence[Buffer], trace: Trace | None
    ) -> None:
        self.trace = trace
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
        self.changes = 0  # how many messages may have changed global memory
        #: The last uncached load, or atomic that changed nothing: a thread that spins sends those.
        self.poll: Instruction | None = None
        self._unshared = {*payload.buffers, *(each.buffer for each in self.scratch)}

    def clear(self) -> None:
        for memory in (self.local, *self.scratch):
            memory.clear()

    def _record(self, buffer: Buffer, access: Access) -> None:
        if access.writes and all(buffer is not each.buffer for each in self.scratch):
            self.races.wrote(access.threads)
        if buffer.writable and buffer not in self._unshared:
            self.races.record(buffer, access)

    def load(self, i: Instruction, space: Space, threads: Array, at: Array, size: int) -> Array:
        data = np.empty(at.size, f"V{size}")
        self.poll = i if ".uc" in i.message else self.poll
        for buffer, chosen, offsets in space.locate(threads, at, size, "load"):
            data[chosen] = buffer.elements(size)[offsets]
            self._record(buffer, Access(i, threads[chosen], offsets, size, writes=False))
        return data.view(np.uint8).reshape(-1, size)

    def store(self, i: Instruction, space: Space, threads: Array, at: Array, data: Array) -> None:
        data = np.ascontiguousarray(data).view(np.uint8).reshape(at.size, -1)
        size = data.shape[1]
        for buffer, chosen, offsets in space.locate(threads, at, size, "store"):
            _before_writing(buffer, threads[chosen])
            buffer.elements(size)[offsets] = data[chosen].view(f"V{size}")[:, 0]
            self._record(buffer, Access(i, threads[chosen], offsets, size, True, data[chosen]))
        self.changes += space is self.memory

    def atomic(
        self, i: Instruction, name: str, space: Space, threads: Array, at: Array, operands: Array
    ) -> Array:
        """`operands` has a row of unsigned integers for each access. Gives the old values."""
        size, old = operands.itemsize, np.empty(at.size, operands.dtype)
        dtype = f"{_ATOMICS[name][0]}{size}"
        for buffer, chosen, offsets in space.locate(threads, at, size, "atomic"):
            places, indices = np.unique(offsets, return_inverse=True)
            before = buffer.elements(size)[places].view(dtype)
            after, found = _in_turn(name, before, indices, operands[chosen].view(dtype))
            old[chosen] = found.view(old.dtype)
            if changed := after.tobytes() != before.tobytes():
                _before_writing(buffer, threads[chosen])
                buffer.elements(size)[places] = after.view(f"V{size}")
            self.changes += changed and space is self.memory
            self.poll = self.poll if changed else i
            writes = name != "load" and (name != "or" or bool(operands.any()))  # IGC's atomic load
            self._record(buffer, Access(i, threads[chosen], offsets, size, writes, atomic=True))
        return old


def _before_writing(buffer: Buffer, threads: Array) -> None:
    if not buffer.writable:
        raise Fault(f"a write reaches {buffer.name}, which the kernel only reads", int(threads[0]))
    if buffer.copy_on_write:
        buffer.data, buffer.copy_on_write = buffer.data.copy(), False
