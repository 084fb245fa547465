"""Arrays in a device's memory."""

import threading
import weakref
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from operator import index
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..core.errors import LaunchError
from . import dlpack, sycl
from .device import Device
from .devices import get_device
from .elements import SIZES, numpy_dtype
from .foreign import element_of, reader_for, view_of
from .staging import on_host
from .views import BadArgument, View, aligned_bytes, row_major

Shape = int | Sequence[int]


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
    return _stats[get_device(device)]


class _Allocation:
    def __init__(self, device: Device, size: int) -> None:
        if device.queue is None:
            self.memory = aligned_bytes(size)
            self.address: int = self.memory.ctypes.data
        else:
            self.memory = sycl.allocate(device.queue, size)
            self.address = sycl.address_of(self.memory)
        _count(device, size, 1)
        weakref.finalize(self, _count, device, -size, -1)


class DeviceArray:
    """A contiguous array on one device. Launches that take only such arrays do not wait."""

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
        strides = row_major(self.shape, 1)
        return strides if axis is None else strides[axis]

    def reshape(self, *shape: Any) -> "DeviceArray":
        """The same memory in another shape."""
        sizes = np.broadcast_to(0, self.size).reshape(*shape).shape
        return DeviceArray(
            replace(self._view, shape=sizes, strides=row_major(sizes, self.itemsize))
        )

    def numpy(self) -> NDArray[Any]:
        """A copy on the host, made after all launches on the device have ended."""
        self.device.synchronize()
        if self.device.queue is None:
            return self._view.as_numpy().view(self.dtype).copy()
        copy = np.empty(self.shape, self.dtype)
        sycl.copy(self.device.queue, copy.reshape(-1).view(np.uint8), self.data_ptr(), self.nbytes)
        return copy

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
        data = np.ascontiguousarray(host, self.dtype).reshape(-1).view(np.uint8)
        if self.device.queue is None:
            self._view.as_numpy().reshape(-1).view(np.uint8)[:] = data
        else:
            sycl.copy(self.device.queue, self.data_ptr(), data, self.nbytes)
        return self

    def zero_(self) -> Self:
        if self.device.queue is None:
            self._view.as_numpy().fill(0)
        else:
            self._view.owner.memory.memset()
        return self

    def clone(self) -> "DeviceArray":
        return to_device(self, self.device)

    @property
    def __sycl_usm_array_interface__(self) -> dict[str, Any]:
        if self.device.queue is None:
            raise AttributeError("the interpreter's arrays are not in SYCL memory")
        self.device.synchronize()
        layout = {"shape": self.shape, "strides": None, "typestr": self.dtype.str, "offset": 0}
        return {
            **layout,
            "data": (self.data_ptr(), True),
            "syclobj": self.device.queue,
            "version": 1,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        if not self.device.target.is_gpu:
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
        return np.asarray(values)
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
