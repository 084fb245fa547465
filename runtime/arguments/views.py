"""The one description of an array that the runtime works with, whichever library owns it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ...core.limits import ALIGNMENT
from .elements import SIZES

if TYPE_CHECKING:
    from ..devices.base import Device


@dataclass(eq=False)
class View:
    owner: Any  # keeps the memory alive
    address: int  # of the first element
    element: str
    shape: Sequence[int]
    strides: Sequence[int]  # in bytes
    readonly: bool = False
    queue: Any = None  # the owner's dpctl queue; None for host memory
    device: Device | None = None  # for our own arrays
    #: Whether a device's copy must lie as far from an aligned address as this does.
    keeps_alignment: ClassVar[bool] = False
    word: Any = field(default=None, init=False)  # the address as a c_uint64, if one is at hand

    @property
    def layout(self) -> Hashable:
        """Equal for two views of one element type only if their shapes and strides are."""
        return *self.shape, *self.strides

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * SIZES[self.element]

    @property
    def is_on_device(self) -> bool:
        """A simulated GPU's memory is the host's, and counts as a device's all the same."""
        return self.queue is not None or (self.device is not None and self.device.target.is_gpu)

    @cached_property
    def span(self) -> tuple[int, int]:
        """The lowest address, and the first one past the array."""
        if 0 in self.shape:
            return self.address, self.address
        extents = [(size - 1) * step for size, step in zip(self.shape, self.strides, strict=True)]
        start = self.address + sum(min(extent, 0) for extent in extents)
        return start, start + sum(map(abs, extents)) + SIZES[self.element]

    @property
    def is_dense(self) -> bool:
        """Whether the elements fill the span, with neither gaps nor overlaps."""
        filled = SIZES[self.element]
        for step, size in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if size > 1 and step != filled:
                return False
            filled *= size
        return True

    def as_numpy(self) -> NDArray[Any]:
        """Host memory as it lies, with unsigned integers for elements."""
        return _numpy_at(self.address, self.shape, self.strides, SIZES[self.element], self.owner)

    def moved(self, distance: int, owner: Any, queue: Any = None) -> View:
        layout = self.element, self.shape, self.strides
        return View(owner, self.address + distance, *layout, self.readonly, queue)


def _numpy_at(
    address: int, shape: Sequence[int], strides: Sequence[int], itemsize: int, owner: Any
) -> NDArray[Any]:
    if 0 in shape:
        return np.empty(shape, f"u{itemsize}")
    layout = {"shape": tuple(shape), "strides": tuple(strides), "typestr": f"<u{itemsize}"}
    interface = {"version": 3, "data": (address, False), **layout}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


def host_bytes(start: int, stop: int, owner: Any = None) -> NDArray[np.uint8]:
    return _numpy_at(start, [stop - start], [1], 1, owner)


def aligned_bytes(size: int, remainder: int = 0) -> NDArray[np.uint8]:
    """New host memory whose address is `remainder` modulo the alignment."""
    room = np.empty(size + ALIGNMENT, np.uint8)
    return room[(remainder - room.ctypes.data) % ALIGNMENT :][:size]


def row_major(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass
class Block:
    """A run of memory, and the arguments that lie in it. Copied whole, they still alias."""

    start: int
    stop: int
    views: dict[int, View] = field(default_factory=dict[int, View])  # by position


def blocks_of(views: Iterable[tuple[int, View]]) -> list[Block]:
    blocks: list[Block] = []
    for index, view in sorted(views, key=lambda item: item[1].span):
        start, stop = view.span
        if not blocks or start >= blocks[-1].stop:
            blocks.append(Block(start, stop))
        blocks[-1].stop = max(blocks[-1].stop, stop)
        blocks[-1].views[index] = view
    return blocks


def views_among(arguments: Sequence[Any]) -> list[tuple[int, View]]:
    return [(index, value) for index, value in enumerate(arguments) if isinstance(value, View)]
