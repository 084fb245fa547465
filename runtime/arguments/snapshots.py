"""Arguments as they were at one moment, free of addresses, to be used again or elsewhere."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.limits import ALIGNMENT
from .staging import read_block, staged_misalignment
from .views import Block, View, aligned_bytes, blocks_of, views_among

_CHUNK = 1 << 18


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


def _laid_out(arguments: Sequence[Any], staged: bool) -> tuple[list[tuple[Block, int]], list[Any]]:
    """Each block of memory with its misalignment, and the arguments with slots for arrays."""
    blocks: list[tuple[Block, int]] = []
    kept = list(arguments)
    for block in blocks_of(views_among(arguments)):
        for index, view in block.views.items():
            layout = view.element, tuple(view.shape), tuple(view.strides)
            kept[index] = Slot(len(blocks), view.address - block.start, *layout)
        moves = staged and all(view.queue is None for view in block.views.values())
        blocks.append((block, staged_misalignment(block) if moves else block.start % ALIGNMENT))
    return blocks, kept


def _with_views(arguments: Sequence[Any], memories: Sequence[NDArray[np.uint8]]) -> list[Any]:
    def view(slot: Slot) -> View:
        memory = memories[slot.memory]
        address = memory.ctypes.data + slot.offset
        return _RestoredView(memory, address, slot.element, slot.shape, slot.strides)

    return [view(value) if isinstance(value, Slot) else value for value in arguments]


@dataclass(frozen=True)
class Snapshot:
    memories: Sequence[Memory]
    arguments: Sequence[Any]  # slots and numbers

    @staticmethod
    def take(arguments: Sequence[Any], staged: bool = False) -> "Snapshot":
        """`staged` says that the kernel gets copies of host arrays, and sees their addresses."""
        blocks, kept = _laid_out(arguments, staged)
        return Snapshot([Memory(read_block(block), off) for block, off in blocks], kept)

    def restore(self) -> list[Any]:
        """New arguments in host memory."""
        copies = [aligned_bytes(data.size, misalignment) for data, misalignment in self.memories]
        for copy, memory in zip(copies, self.memories, strict=True):
            copy[:] = memory.data
        return _with_views(self.arguments, copies)


@dataclass(frozen=True)
class FileSnapshot:
    """One that is mapped from a file, copy-on-write: only the pages written to take memory."""

    path: Path
    starts: Sequence[int]  # of each block in the file
    arguments: Sequence[Any]

    @staticmethod
    def take(path: Path, arguments: Sequence[Any], staged: bool) -> "FileSnapshot":
        """Writes only what differs from an earlier snapshot in the same file."""
        blocks, kept = _laid_out(arguments, staged)
        starts: list[int] = []
        path.touch()
        with path.open("r+b") as file:
            for block, misalignment in blocks:
                starts.append(file.seek(-file.tell() % ALIGNMENT + misalignment, os.SEEK_CUR))
                for start in range(block.start, block.stop, _CHUNK):
                    stop, at = min(start + _CHUNK, block.stop), file.tell()
                    chunk = read_block(Block(start, stop, block.views)).tobytes()
                    if file.read(len(chunk)) != chunk:
                        file.seek(at)
                        file.write(chunk)
            file.write(bytes(ALIGNMENT))  # a kernel may access the whole word around a byte
        return FileSnapshot(path, starts, kept)

    def restore(self) -> list[Any]:
        mapped = np.memmap(self.path, np.uint8, "c")
        return _with_views(self.arguments, [mapped[start:] for start in self.starts])
