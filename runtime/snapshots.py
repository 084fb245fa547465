"""Arguments as they were at one moment, free of addresses, to be used again or elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .staging import read_block, staged_misalignment
from .views import ALIGNMENT, View, aligned_bytes, blocks_of, views_among


class Memory(NamedTuple):
    data: NDArray[np.uint8]
    misalignment: int  # its address modulo the alignment


class Slot(NamedTuple):
    """Where an array lies."""

    memory: int
    offset: int  # of the first element, in bytes, as are the strides
    element: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _RestoredView(View):
    keeps_alignment = True  # so that the kernel takes the same paths again


@dataclass(frozen=True)
class Snapshot:
    memories: Sequence[Memory]
    arguments: Sequence[Any]  # slots and numbers

    @staticmethod
    def take(arguments: Sequence[Any], staged: bool = False) -> "Snapshot":
        """`staged` says that the kernel gets copies of host arrays, and sees their addresses."""
        memories: list[Memory] = []
        kept = list(arguments)
        for block in blocks_of(views_among(arguments)):
            for index, view in block.views.items():
                layout = view.element, tuple(view.shape), tuple(view.strides)
                kept[index] = Slot(len(memories), view.address - block.start, *layout)
            moves = staged and all(view.queue is None for view in block.views.values())
            misalignment = staged_misalignment(block) if moves else block.start % ALIGNMENT
            memories.append(Memory(read_block(block), misalignment))
        return Snapshot(memories, kept)

    def restore(self) -> list[Any]:
        """New arguments in host memory."""
        copies = [aligned_bytes(data.size, misalignment) for data, misalignment in self.memories]
        for copy, memory in zip(copies, self.memories, strict=True):
            copy[:] = memory.data

        def view(slot: Slot) -> View:
            copy = copies[slot.memory]
            return _RestoredView(
                copy, copy.ctypes.data + slot.offset, slot.element, slot.shape, slot.strides
            )

        return [view(value) if isinstance(value, Slot) else value for value in self.arguments]
