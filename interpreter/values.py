"""How NumPy holds the values of IR types.

Integers are signed and i1 is bool. f16, f32 and f64 are NumPy's own; every other float is its
bits, as an unsigned integer. A scalar has no dimensions.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.formats import BF16, F16, F32, F64, FloatFormat
from ..dialects.types import Typed, bits_of, format_of, is_float, is_integer, is_pointer, shape_of

#: An array or a NumPy scalar. Its dtype is known only when a kernel runs.
Array = Any
DType = np.dtype[Any]


class Pointers(NamedTuple):
    """Addresses, and the parameters that they came from: None if one came from an integer."""

    addresses: Array
    origins: frozenset[int] | None


def _is_native(fmt: FloatFormat) -> bool:
    return fmt is F32 or fmt is F16 or fmt is F64


def is_held(item: Typed) -> bool:
    """Whether its elements are of a type that kernels compute with."""
    if is_integer(item):
        return bits_of(item) in (1, 8, 16, 32, 64)
    return is_float(item) or is_pointer(item)


def dtype_of(item: Typed) -> DType:
    if fmt := format_of(item):
        return np.dtype(fmt.name) if _is_native(fmt) else fmt.storage
    return np.dtype(bool if bits_of(item) == 1 else f"int{bits_of(item)}")


def unsigned(x: Array) -> Array:
    """The bits of any value."""
    return x.view(f"u{x.itemsize}")


def signed(x: Array) -> Array:
    """An integer, where true is -1."""
    return -x.astype(np.int8) if x.dtype == bool else x


def wrapped(x: Array, dtype: DType) -> Array:
    """The low bits of an integer."""
    return x.astype(np.int8) & 1 != 0 if dtype.kind == "b" else x.astype(dtype, copy=False)


def from_bits(bits: Sequence[int], item: Typed) -> Array:
    """A constant. A single entry gives a scalar."""
    dtype = dtype_of(item)
    flat = np.array(bits, f"u{dtype.itemsize}").view(dtype)
    return flat[0] if len(bits) == 1 else flat.reshape(shape_of(item))


def widen(x: Array, fmt: FloatFormat) -> Array:
    """A float, exactly, as f32 or f64."""
    if _is_native(fmt):
        return x.astype(np.float32) if fmt is F16 else x
    if fmt is BF16:
        return (x.astype(np.uint32) << np.uint32(16)).view(np.float32)
    return fmt.decode(x).astype(np.float32)


def narrow(x: Array, fmt: FloatFormat, toward_zero: bool = False) -> Array:
    """Rounds an f32 or f64 once."""
    if toward_zero:
        return fmt.encode(x, toward_zero).view(fmt.name if _is_native(fmt) else fmt.storage)
    if _is_native(fmt):
        return x.astype(fmt.name, copy=False)
    if fmt is BF16 and x.dtype == np.float32:
        bits = unsigned(np.asarray(x))
        nearest = (bits + (bits >> 16 & 1) + 0x7FFF) >> 16
        return np.asarray(np.where(x != x, bits >> 16 | 0x40, nearest), np.uint16)
    return fmt.encode(x)
