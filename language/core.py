"""`tl.core`: all of `tl`, and what libraries use to declare functions of their own."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from ..core.dtypes import get_int_dtype
from ..core.libdevice import find_function
from .aggregates import aggregate as _aggregate
from .constants import constexpr, marked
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

CONSTEXPR_0 = constexpr(0)


class _Semantic:
    """The methods of Triton's `_semantic` that take what their namesakes in `tl` take."""

    _NAMES = """to_tensor cast add sub mul minimum maximum clamp where arange full expand_dims
        permute join split program_id num_programs"""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name not in self._NAMES.split():
            raise unsupported(f"`_semantic.{name}` is not supported", "call the functions of tl")
        return __getattr__(name)


def builtin(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Any Python function may be called on tensors. This one gets its constants as `constexpr`,
    and a `_semantic` if it takes one."""
    names = inspect.signature(fn).parameters
    given = {name: _Semantic() for name in ("_semantic", "_builder", "_generator") if name in names}

    @wraps(fn)
    def call(*args: Any, **kwargs: Any) -> Any:
        return fn(*marked(args), **given | {name: marked(each) for name, each in kwargs.items()})

    return call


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
