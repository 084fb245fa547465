"""Copies of arguments on the other side of the bus, with their strides, offsets and aliasing."""

from collections.abc import Collection, Generator, Sequence
from contextlib import contextmanager
from math import gcd
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.limits import ALIGNMENT
from .. import sycl
from .views import Block, View, aligned_bytes, blocks_of, host_bytes, views_among


def read_block(block: Block) -> NDArray[np.uint8]:
    """A copy in host memory, at the same offset from an aligned address."""
    copy = aligned_bytes(block.stop - block.start, block.start)
    queue = next(iter(block.views.values())).queue
    if queue is None:
        copy[:] = host_bytes(block.start, block.stop)
    else:
        sycl.copy(queue, copy, block.start, copy.size)
    return copy


def write_span(view: View, block: Block, copy: NDArray[np.uint8]) -> None:
    """Puts one view's part of a block's copy back."""
    start, stop = view.span
    part = copy[start - block.start : stop - block.start]
    if view.queue is None:
        host_bytes(start, stop)[:] = part
    else:
        sycl.copy(view.queue, start, part, part.size)


@contextmanager
def on_host(arguments: Sequence[Any], written: Collection[int]) -> Generator[list[Any]]:
    """The arguments, with host copies for those in device memory."""
    remote = [(index, view) for index, view in views_among(arguments) if view.queue is not None]
    copies = [(block, read_block(block)) for block in blocks_of(remote)]
    local = list(arguments)
    for block, copy in copies:
        for index, view in block.views.items():
            local[index] = view.moved(copy.ctypes.data - block.start, copy)
    try:
        yield local
    finally:
        for block, copy in copies:
            for index in block.views.keys() & written:
                write_span(block.views[index], block, copy)


def staged_misalignment(block: Block) -> int:
    """Where a host block's copy on a device starts, modulo the alignment.

    Large NumPy arrays lie 16 bytes off, where 2D block IO cannot take a matrix without padding.
    So the best aligned view moves to an aligned place, by a step that makes no view less aligned.
    """
    views = block.views.values()
    if any(view.keeps_alignment for view in views):
        return block.start % ALIGNMENT
    best = max((view.address for view in views), key=lambda address: gcd(address, ALIGNMENT))
    return (block.start - best // 16 * 16) % ALIGNMENT


@contextmanager
def on_device(
    queue: Any, arguments: Sequence[Any], written: Collection[int]
) -> Generator[list[Any]]:
    """The arguments, with device copies for those in host memory. The caller waits for its work."""
    hosted = [(index, view) for index, view in views_among(arguments) if view.queue is None]
    remote = list(arguments)
    returns: list[tuple[View, View, NDArray[np.uint8] | None]] = []
    for block in blocks_of(hosted):
        size, offset = block.stop - block.start, staged_misalignment(block)
        memory = sycl.allocate(queue, offset + size)
        address = sycl.address_of(memory) + offset
        # What lies between a view's elements may be another thread's. Only changes go back there.
        gaps = any(not block.views[index].is_dense for index in block.views.keys() & written)
        sent = read_block(block) if gaps else host_bytes(block.start, block.stop)
        sycl.copy(queue, address, sent, size)
        for index, view in block.views.items():
            remote[index] = view.moved(address - block.start, memory, queue)
            if index in written:
                start, stop = view.span
                before = sent[start - block.start : stop - block.start] if gaps else None
                returns.append((view, remote[index], before))
    yield remote
    for view, copy, before in returns:
        home = host_bytes(*view.span)
        after = home if before is None else np.empty_like(home)
        sycl.copy(queue, after, copy.span[0], after.size)
        if before is not None:
            np.copyto(home, after, where=after != before)
