"""Element types, as signatures, NumPy and PyTorch name them, and scalars as kernels take them."""

import ctypes
from collections.abc import Callable, Generator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, cast

import numpy as np

from ...core import formats
from ...core.errors import LaunchError


class BadArgument(Exception):
    """What is wrong with a value, as a predicate. Whoever knows the value's name reports it."""


@contextmanager
def argument_named(name: str) -> Generator[None]:
    try:
        yield
    except BadArgument as error:
        raise LaunchError(f"argument {name!r} {error}") from None


FORMATS = {fmt.triton: fmt for fmt in formats.FORMATS if fmt.triton}
_WIDTHS = (8, 16, 32, 64)
_LIBRARY_NAMES = {
    "i1": "bool",
    **{f"i{bits}": f"int{bits}" for bits in _WIDTHS},
    **{f"u{bits}": f"uint{bits}" for bits in _WIDTHS},
    **{element: fmt.name for element, fmt in FORMATS.items()},
}
_ELEMENTS = {
    **{name: element for element, name in _LIBRARY_NAMES.items()},
    **{element: element for element in _LIBRARY_NAMES},
    **dict.fromkeys(("int1", "u1"), "i1"),
    # Kernels take E8M0 scales and packed FP4 as bytes.
    **dict.fromkeys(("float8_e8m0fnu", "float4_e2m1fn_x2"), "u8"),
}
SIZES = {
    element: FORMATS[element].bits // 8 if element in FORMATS else max(int(element[1:]) // 8, 1)
    for element in _LIBRARY_NAMES
}


def element_named(dtype: Any) -> str | None:
    """The element type that a dtype of NumPy, PyTorch or `tl` stands for, if kernels have it."""
    return _ELEMENTS.get(str(dtype).removeprefix("torch."))


class _Elements(dict[Any, str]):
    def __missing__(self, dtype: Any) -> str:
        if not getattr(dtype, "isnative", True):
            raise BadArgument(f"has a foreign byte order ({dtype.str}); convert it with astype()")
        if (element := element_named(dtype)) is None:
            raise BadArgument(f"has elements of type {dtype}, which kernels do not have")
        return self.setdefault(dtype, element)


ELEMENTS = _Elements()


@cache
def numpy_dtype(element: str) -> np.dtype[Any]:
    name = _LIBRARY_NAMES[element]
    if hasattr(np, name):
        return np.dtype(name)
    if not FORMATS[element].mlir:  # no library has it either
        return FORMATS[element].storage
    import ml_dtypes  # slow to import

    return np.dtype(getattr(ml_dtypes, name))


def convert_scalar(element: str, value: Any, signless: bool = False) -> Any:
    """A number for a parameter whose type is fixed."""
    if not isinstance(value, int | float | np.generic):
        raise BadArgument(f"must be a number of type {element}, but is {type(value).__name__}")
    if element in FORMATS:
        return cast(Any, value)
    if not isinstance(value, int | np.integer | np.bool_):
        raise BadArgument(f"must be an integer of type {element}, but is {value!r}")
    bits, number = int(element[1:]), int(cast(int, value))
    signed = element[0] == "i" and bits > 1
    lowest = -(1 << bits - 1) if signed else 0
    if not lowest <= number < (1 << bits) + (0 if signless else lowest):
        raise BadArgument(f"is {number}, which does not fit its type {element}")
    return number


def scalar_bits(element: str, value: Any) -> int:
    """The bits of a number as an element, rounded once."""
    if element == "i1":
        return int(bool(value))
    if element not in FORMATS:
        return int(value) % (1 << 8 * SIZES[element])
    if type(value).__name__ == FORMATS[element].name:
        return int.from_bytes(np.asarray(value).tobytes(), "little")  # keeps a NaN's payload
    return int(FORMATS[element].encode(float(value)))


def scalar_from_bits(element: str, bits: int) -> Any:
    return np.frombuffer(bits.to_bytes(SIZES[element], "little"), numpy_dtype(element))[0]


# dpctl takes neither c_int8 nor c_bool. These wrap a negative number, so they serve both signs.
_UNSIGNED: dict[int, Any] = {
    1: ctypes.c_uint8,
    2: ctypes.c_uint16,
    4: ctypes.c_uint32,
    8: ctypes.c_uint64,
}


def scalar_packer(element: str) -> Callable[[Any], Any]:
    """The function that turns a number into what dpctl passes for a parameter of this type."""
    if element == "fp32":
        return _pack_f32
    if element == "fp64":
        return ctypes.c_double
    if element in FORMATS or element == "i1":
        return partial(_pack_bits, element)
    return _UNSIGNED[SIZES[element]]


def _pack_f32(value: Any) -> ctypes.c_float:
    exact = type(value).__name__ == "float32"  # then a NaN keeps its payload
    return ctypes.c_float.from_buffer_copy(value) if exact else ctypes.c_float(value)


def _pack_bits(element: str, value: Any) -> Any:
    return _UNSIGNED[SIZES[element]](scalar_bits(element, value))
