"""`tl.core`: all of `tl`, and what libraries use to declare functions of their own."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any, TypeVar

from ..core.dtypes import get_int_dtype
from ..core.libdevice import find_function
from .aggregates import aggregate as _aggregate
from .constants import constexpr
from .constants import plain as _unwrap_if_constexpr
from .context import needs, unsupported
from .extra.libdevice import call_function
from .shapes import item
from .tensors import dtype_of, items, operand, tensor

# fmt: off
__all__ = [
    "CONSTEXPR_0", "_aggregate", "_unwrap_if_constexpr", "builtin", "extern", "extern_elementwise",
    "get_int_dtype", "item",
]
# fmt: on

F = TypeVar("F")
CONSTEXPR_0 = constexpr(0)


def builtin(fn: F) -> F:
    """Any Python function may be called on tensors, so this has nothing to do."""
    return fn


extern = builtin


def extern_elementwise(
    lib_name: Any,
    lib_path: Any,
    args: Any,
    arg_type_symbol_dict: Mapping[Any, Any],
    is_pure: Any,
    **_: Any,
) -> tensor:
    """Calls a function of the device library by its symbol, such as `__nv_tanhf`."""
    values = list(map(operand, items(args)))
    types = tuple(map(dtype_of, values))
    if types not in arg_type_symbol_dict:
        raise needs(f"arguments of one of {list(arg_type_symbol_dict)}", f"got {types}")
    symbol, result = arg_type_symbol_dict[types]
    function = find_function(symbol)
    if function is None or len(function.arguments) != len(values):
        raise unsupported(f"the device library has no `{symbol}` of {len(values)} arguments")
    return call_function(function, *values).to(result)


def __getattr__(name: str) -> Any:
    language = sys.modules[__name__.rpartition(".")[0]]
    if name not in language.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(language, name)
