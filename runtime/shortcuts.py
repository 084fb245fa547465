"""Warm launches on the CPU whose arguments are only host arrays, numbers and simple constants.

These cost little more than the driver's own time, because they make no views and check nothing.
The key tells apart all that any check looks at, so a hit repeats a launch that has passed them.
"""

from collections.abc import Callable, Hashable, Sequence
from ctypes import c_uint64
from operator import itemgetter
from types import NoneType
from typing import Any, NamedTuple, cast

from numpy import ndarray

from ..core.dtypes import dtype
from .arguments.readers import DATA_OFFSET, TENSOR_TYPES, is_plain, word_at
from .devices.base import Grid
from .kernel import CompiledKernel

_SIMPLE_CONSTANTS = frozenset({int, bool, str, NoneType, dtype})


class Shortcut(NamedTuple):
    select: Callable[[list[Any]], Sequence[Any]]  # the values that are not constants
    launch: Callable[[Grid, list[Any]], bool]  # False if this launch needs the long way
    compiled: CompiledKernel


def selector(positions: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    return itemgetter(*positions) if len(positions) > 1 else lambda raw: [raw[i] for i in positions]


def glance(
    values: Sequence[Any], constant: Sequence[bool], key: list[Hashable]
) -> list[Any] | None:
    """Extends the key, and gives the values with addresses for arrays, if they qualify."""
    raw = list(values)
    for position, value in enumerate(values):
        kind = cast(Any, type(value))
        if constant[position]:
            if kind in _SIMPLE_CONSTANTS:
                key.append((kind, value))
            elif kind is float:
                key.append(value.hex())  # 0.0 and -0.0 are equal
            else:
                return None
        elif kind is ndarray:
            raw[position] = word = word_at(id(value) + DATA_OFFSET)
            key.append((value.dtype, word.value & 15, value.flags.writeable))
        elif kind is int and value >= 0:
            key.append(2 * value.bit_length() + (not value & 15))  # 1 alone has one bit
        elif kind is float or value is None:
            key.append(kind)
        elif kind is bool:  # as an annotated integer, False is a multiple of 16
            key.append((kind, value))
        elif kind in TENSOR_TYPES and value.is_cpu and is_plain(value):
            if not (address := value.data_ptr()):  # empty, or its memory was freed
                return None
            raw[position] = c_uint64(address)
            key.append((value.dtype, address & 15, kind))
        else:
            return None
    return raw
