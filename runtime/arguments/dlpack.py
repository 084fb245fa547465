"""DLPack, in and out. NumPy's own reader knows neither SYCL memory nor bf16 and fp8."""

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any

from .. import sycl
from .elements import FORMATS, SIZES, BadArgument
from .views import View, row_major

CPU, ONE_API = 1, 14
_PINNED = (3, 11)  # host memory that CUDA or ROCm allocated
_READ_ONLY = 1
_ELEMENTS = {
    **{(0, bits): f"i{bits}" for bits in (8, 16, 32, 64)},
    **{(1, bits): f"u{bits}" for bits in (8, 16, 32, 64)},
    **{(fmt.dlpack, fmt.bits): element for element, fmt in FORMATS.items()},
    (6, 8): "i1",
}
_CODES = {element: code for (code, _), element in _ELEMENTS.items()}


class _Tensor(ctypes.Structure):
    _fields_ = (
        *(("data", c_uint64), ("device_type", c_int32), ("device_id", c_int32)),
        *(("ndim", c_int32), ("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)),
        *(("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("byte_offset", c_uint64)),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        *(("version", c_int32 * 2), ("context", c_void_p), ("deleter", c_void_p)),
        *(("flags", c_uint64), ("tensor", _Tensor)),
    )


def _contents(capsule: Any) -> tuple[_Tensor, int]:
    name, address = sycl.capsule_contents(capsule)
    if name == b"dltensor":
        return _Tensor.from_address(address), 0
    managed = _Versioned.from_address(address)
    return managed.tensor, managed.flags


def read(array: Any) -> View:
    """The view owns the capsule, which releases the memory because it was never consumed."""
    try:
        try:
            capsule = array.__dlpack__(max_version=(1, 1), copy=False)
        except TypeError:  # older than DLPack 1.0
            capsule = array.__dlpack__()
    except BufferError as error:
        raise BadArgument(f"cannot be shared by DLPack: {error}") from None
    tensor, flags = _contents(capsule)
    element = _ELEMENTS.get((tensor.code, tensor.bits))
    if element is None or tensor.lanes != 1:
        raise BadArgument(f"has elements that kernels lack (DLPack type code {tensor.code})")
    if tensor.device_type not in (CPU, ONE_API, *_PINNED):
        raise BadArgument(f"is not on an Intel device (DLPack device type {tensor.device_type})")
    shape, size = tuple(tensor.shape[: tensor.ndim]), SIZES[element]
    strides = row_major(shape, size)
    if tensor.strides:
        strides = tuple(step * size for step in tensor.strides[: tensor.ndim])
    queue = sycl.queue_of_device(tensor.device_id) if tensor.device_type == ONE_API else None
    address = tensor.data + tensor.byte_offset
    return View(capsule, address, element, shape, strides, bool(flags & _READ_ONLY), queue)


def export(view: View, device: tuple[int, int], max_version: tuple[int, int] | None) -> Any:
    """NumPy makes the capsule and its deleter, never touching the memory; we correct two fields."""
    array: Any = view.as_numpy()
    capsule = array.__dlpack__(max_version=max_version)
    tensor, _ = _contents(capsule)
    tensor.code = _CODES[view.element]
    tensor.device_type, tensor.device_id = device
    return capsule
