"""How values are shown. For `tt.print`, scalars look as on the devices; a tile is one array."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ..core.dtypes import dtype
from ..core.formats import hexadecimal
from ..dialects import tt
from ..dialects.types import format_of, shape_of
from .values import Array, Pointers, unsigned, widen


def _shown(held: Any, value: SSAValue, is_signed: bool, in_hex: bool) -> str:
    x: Array = np.asarray(held.addresses if type(held) is Pointers else held)
    formatter: Any = None
    if in_hex and (fmt := format_of(value)):
        x, formatter = widen(x, fmt), {"float": hexadecimal}
    elif in_hex or type(held) is Pointers:
        x, formatter = unsigned(x), {"int": f"0x{{:0{2 * x.itemsize}x}}".format}
    elif fmt := format_of(value):
        x, formatter = widen(x, fmt), None if x.ndim else {"float": "{:f}".format}
    elif not is_signed or x.dtype == bool:
        x = unsigned(x)
    return np.array2string(x, threshold=sys.maxsize, floatmode="unique", formatter=formatter)


def printed(op: tt.PrintOp, program: Sequence[int], values: Sequence[Any]) -> str:
    signs = op.signed or (1,) * len(values)
    shown = [
        _shown(held, value, bool(sign), op.hex)
        for held, value, sign in zip(values, op.values, signs, strict=True)
    ]
    index = " idx ()" if values and not any(map(shape_of, op.values)) else ""
    separator = "\n" if any("\n" in text for text in shown) else ""
    return f"pid {program}{index}{op.prefix}{separator}" + (separator or ", ").join(shown)


def as_array(held: Any, element: dtype) -> Array:
    """A value for the user's Python: read-only, with its own dtype. Pointers are addresses."""
    import ml_dtypes  # slow to import

    if type(held) is Pointers:
        array = unsigned(np.asarray(held.addresses))
    else:
        array = np.asarray(held).view(getattr(ml_dtypes, element.numpy_name, element.numpy_name))
    array.flags.writeable = False
    return array[()]


def formatted(value: Any, spec: str) -> str:
    """A field of an f-string. A tile's format applies to each element."""
    if spec and isinstance(value, np.ndarray):
        return np.array2string(value, formatter={"all": lambda x: formatted(x, spec)})  # pyright: ignore[reportUnknownArgumentType]
    if isinstance(value, np.generic):  # without a format, format() would show a float32 as a double
        return format(value.item(), spec) if spec else str(value)  # pyright: ignore[reportUnknownArgumentType]
    return format(value, spec)
