"""`triton.tools.ragged_tma`: accesses that end at the end of a slice of an array's rows.

A descriptor's bounds are fixed, so the slice is moved to end where the array does. The descriptor
has one more axis in front, which steps back by rows and so undoes that move in the address.
"""

from collections.abc import Sequence
from typing import Any

from .. import language as tl
from ..core.errors import LaunchError
from ..language.context import needs
from ..runtime.arguments.descriptors import TensorDescriptor

__all__ = ["atomic_add_ragged", "create_ragged_descriptor", "load_ragged", "store_ragged"]


def create_ragged_descriptor(
    T: Any, block_shape: Sequence[int], ragged_dim: int = 0
) -> TensorDescriptor:
    """A descriptor for the functions below, whose slices are along `ragged_dim`."""
    whole = TensorDescriptor.from_tensor(T, block_shape)
    rank = len(whole.shape)
    if not -rank <= ragged_dim < rank or ragged_dim % rank == rank - 1:
        message = f"ragged_dim is {ragged_dim}, but must be one of the first {rank - 1} axes"
        raise LaunchError(message)
    shape = [whole.shape[ragged_dim], *whole.shape]
    strides = [-whole.strides[ragged_dim], *whole.strides]
    return TensorDescriptor(T, shape, strides, [1, *block_shape])


def _offsets(descriptor: Any, start: Any, size: Any, coords: Any, axis: int) -> list[Any]:
    if len(descriptor.shape) != len(coords) + 1:
        found = f"it has {len(descriptor.shape)} axes for {len(coords)} coordinates"
        raise needs("a descriptor from create_ragged_descriptor", found)
    rows, moved = descriptor.shape[0], list(coords)
    end = tl.minimum(start + size, rows)
    moved[axis] += start + (rows - end)
    return [rows - end, *moved]


def load_ragged(TMA: Any, slice_off: Any, slice_size: Any, coords: Any, ragged_dim: int = 0) -> Any:
    """A block of the `slice_size` rows from `slice_off` on. Rows after them are zero."""
    block = TMA.load(_offsets(TMA, slice_off, slice_size, coords, ragged_dim))
    return tl.reshape(block, block.shape[1:])


def store_ragged(
    TMA: Any, slice_off: Any, slice_size: Any, coords: Any, data: Any, ragged_dim: int = 0
) -> None:
    """Rows after the slice are left as they are."""
    offsets = _offsets(TMA, slice_off, slice_size, coords, ragged_dim)
    TMA.store(offsets, tl.reshape(data, TMA.block_shape))


def atomic_add_ragged(
    TMA: Any, slice_off: Any, slice_size: Any, coords: Any, data: Any, ragged_dim: int = 0
) -> None:
    offsets = _offsets(TMA, slice_off, slice_size, coords, ragged_dim)
    TMA.atomic_add(offsets, tl.reshape(data, TMA.block_shape))
