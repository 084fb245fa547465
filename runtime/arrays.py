"""Arrays in a device's memory."""

import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from operator import index
from types import EllipsisType, NoneType
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from ..core.errors import LaunchError
from . import sycl
from .arguments import dlpack
from .arguments.addresses import ALLOCATIONS
from .arguments.elements import SIZES, BadArgument, numpy_dtype
from .arguments.readers import element_of, reader_for, view_of
from .arguments.staging import on_host
from .arguments.views import View, row_major
from .devices.base import Device
from .devices.registry import get_device

Shape = int | Sequence[int]
_BASIC_INDICES: tuple[type[Any], ...] = (int, np.integer, slice, NoneType, EllipsisType)


class MemoryStats(NamedTuple):
    """Of our own arrays on one device."""

    allocated: int = 0  # bytes
    peak: int = 0
    arrays: int = 0


_stats: defaultdict[Device, MemoryStats] = defaultdict(MemoryStats)
_counting = threading.RLock()


def _count(device: Device, size: int, arrays: int) -> None:
    with _counting:
        allocated, peak, before = _stats[device]
        _stats[device] = MemoryStats(allocated + size, max(peak, allocated + size), before + arrays)


def memory_stats(device: str | Device | None = None) -> MemoryStats:
    (counted := get_device(device)).release_finished()
    return _stats[counted]


class _Allocation:
    def __init__(self, device: Device, size: int) -> None:
        device.release_finished()
        self.memory, self.address = device.allocate(size)
        self.device, self.size = device, size
        ALLOCATIONS[self.address] = self
        _count(device, size, 1)
        weakref.finalize(self, _count, device, -size, -1)


class DeviceArray:
    """An array on one device. Launches that take only such arrays do not wait."""

    def __init__(self, view: View) -> None:
        self._view = view
        self.device = get_device(view.device)
        self.shape = tuple(view.shape)
        self.strides = tuple(view.strides)
        self.ndim, self.size, self.nbytes = len(self.shape), prod(self.shape), view.nbytes
        self.itemsize = SIZES[view.element]

    def __xpu_view__(self) -> View:
        return self._view

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device.name!r})"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of no dimensions has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __reduce__(self) -> Any:
        return to_device, (self.numpy(), self.device.name)

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self._view.element)

    def data_ptr(self) -> int:
        return self._view.address

    def numel(self) -> int:
        return self.size

    def stride(self, axis: int | None = None) -> Any:
        """In elements, as PyTorch counts."""
        strides = tuple(step // self.itemsize for step in self.strides)
        return strides if axis is None else strides[axis]

    def _seen_as(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> "DeviceArray":
        """NumPy works out the view, on an array that is never read."""
        seen = change(self._view.as_numpy())
        address = seen.ctypes.data if seen.size else self._view.address
        return DeviceArray(
            replace(self._view, address=address, shape=seen.shape, strides=seen.strides)
        )

    def __getitem__(self, key: Any) -> "DeviceArray":
        """A view of the same memory."""
        parts = cast(tuple[Any, ...], key if isinstance(key, tuple) else (key,))
        if any(type(part) is bool or not isinstance(part, _BASIC_INDICES) for part in parts):
            raise TypeError("a device array is indexed only by integers, slices, None and ...")
        return self._seen_as(lambda array: array[parts if ... in parts else (*parts, ...)])

    def __setitem__(self, key: Any, values: Any) -> None:
        self[key].copy_(values)

    def reshape(self, *shape: Any) -> "DeviceArray":
        """A view of the same memory. Raises ValueError where that would need a copy."""
        return self._seen_as(lambda array: array.reshape(*shape, copy=False))

    def transpose(self, *axes: Any) -> "DeviceArray":
        """A view with the axes in this order, as in NumPy."""
        return self._seen_as(lambda array: array.transpose(*axes))

    @property
    def T(self) -> "DeviceArray":
        return self.transpose()

    def is_contiguous(self) -> bool:
        return self._view.as_numpy().flags.c_contiguous

    def numpy(self) -> NDArray[Any]:
        """A contiguous copy on the host, made after all launches on the device have ended."""
        self.device.synchronize()
        with on_host([self._view], ()) as (local,):
            copy = local is self._view or None
            return np.array(local.as_numpy(), order="C", copy=copy).view(self.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a device array reaches NumPy only as a copy")
        return np.asarray(self.numpy(), dtype)

    def to(self, device: str | Device) -> "DeviceArray":
        """This array if it is on that device, or else a copy there."""
        return self if get_device(device) is self.device else to_device(self, device)

    def copy_(self, values: Any) -> Self:
        """Overwrites the elements, broadcasting and converting as NumPy's assignment does."""
        host = np.broadcast_to(as_numpy(values), self.shape)
        if self.device.queue is not None and self.is_contiguous():
            data = np.ascontiguousarray(host, self.dtype).reshape(-1).view(np.uint8)
            sycl.copy(self.device.queue, self.data_ptr(), data, self.nbytes)
        else:
            with on_host([self._view], [0]) as (local,):
                local.as_numpy().view(self.dtype)[...] = host
        return self

    def zero_(self) -> Self:
        if self.device.queue is None or not self.nbytes or not self._view.is_dense:
            return self.copy_(0)
        sycl.clear(self.device.queue, self._view.span[0], self.nbytes)
        return self

    def clone(self) -> "DeviceArray":
        return to_device(self, self.device)

    @property
    def __sycl_usm_array_interface__(self) -> dict[str, Any]:
        if self.device.queue is None:
            raise AttributeError(f"the arrays of {self.device} are not in SYCL memory")
        self.device.synchronize()
        layout = {
            "shape": self.shape,
            "strides": self.stride(),
            "typestr": self.dtype.str,
            "offset": 0,
        }
        return {
            **layout,
            "data": (self.data_ptr(), False),
            "syclobj": self.device.queue,
            "version": 1,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        if self.device.queue is None or not self.device.target.is_gpu:
            return dlpack.CPU, 0
        return dlpack.ONE_API, self.device.queue.sycl_device.get_device_id()

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        self.device.synchronize()
        here = self.__dlpack_device__()
        if dl_device in (None, here):
            return dlpack.export((self.clone() if copy else self)._view, here, max_version)
        if dl_device != (dlpack.CPU, 0) or copy is False:
            raise BufferError(f"an array on {self.device} can leave it only as a copy on the host")
        return dlpack.export(view_of(self.numpy()), (dlpack.CPU, 0), max_version)


def as_numpy(values: Any) -> NDArray[Any]:
    if isinstance(values, DeviceArray):
        return values.numpy()
    if reader_for(values) is None or isinstance(values, np.ndarray):
        return np.asarray(cast(Any, values))
    try:
        with on_host([view_of(values)], ()) as (view,):
            return view.as_numpy().view(numpy_dtype(view.element))
    except BadArgument as error:
        raise LaunchError(f"the array {error}") from None


def empty(shape: Shape, dtype: Any = "float32", device: str | Device | None = None) -> DeviceArray:
    """A new array. The dtype may be NumPy's, PyTorch's or the language's."""
    sizes = tuple(map(index, shape)) if isinstance(shape, Sequence) else (index(shape),)
    if any(size < 0 for size in sizes):
        raise ValueError(f"a shape cannot have negative sizes: {sizes}")
    try:
        element = element_of(dtype)
    except BadArgument as error:
        raise LaunchError(f"the array {error}") from None
    home = get_device(device)
    memory = _Allocation(home, prod(sizes) * SIZES[element])
    strides = row_major(sizes, SIZES[element])
    return DeviceArray(
        View(memory, memory.address, element, sizes, strides, False, home.queue, home)
    )


def zeros(shape: Shape, dtype: Any = "float32", device: str | Device | None = None) -> DeviceArray:
    return empty(shape, dtype, device).zero_()


def to_device(array: Any, device: str | Device | None = None) -> DeviceArray:
    """A contiguous copy of any array, on a device: by default the current one."""
    host = as_numpy(array)
    if host.dtype.name == "float8_e8m0fnu":
        host = host.view(np.uint8)
    return empty(host.shape, host.dtype.newbyteorder("=").name, device).copy_(host)


def set_allocator(allocator: Any) -> None:
    """Triton asks for scratch memory through this. Our kernels need none, so it is never called."""
    if not callable(allocator):
        raise TypeError(f"an allocator must be callable, but got {type(allocator).__name__}")
