"""`tl.math`. Floats narrower than f32 are computed in f32, and integers become f32."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..core import dtypes
from .context import builder, builtin, needs
from .extra import libdevice
from .operators import quotient_operands
from .tensors import apply, cast, describe, method, promote, static, tensor

# fmt: off
__all__ = [
    "abs", "ceil", "cos", "div_rn", "erf", "exp", "exp2", "fdiv", "floor", "fma", "log", "log2",
    "rsqrt", "sigmoid", "sin", "sqrt", "sqrt_rn", "umulhi",
]
# fmt: on


def in_f32(function: Callable[[tensor], tensor], value: Any) -> tensor:
    """Applies a function of f32 or f64 tensors to any numbers, and keeps a narrow float's type."""
    (x,) = promote(value)
    result = function(x if x.dtype == dtypes.float64 else cast(x, dtypes.float32))
    return cast(result, x.dtype) if x.dtype.is_floating() else result


def _unary(name: str, op: str = "") -> Callable[[Any], tensor]:
    def function(x: Any) -> tensor:
        return in_f32(lambda wide: apply(op or name, wide), x)

    function.__name__ = function.__qualname__ = name
    return method(function)


exp, exp2, log, log2, sin, cos = map(_unary, ("exp", "exp2", "log", "log2", "sin", "cos"))
sqrt, rsqrt, erf, floor, ceil = map(_unary, ("sqrt", "rsqrt", "erf", "floor", "ceil"))
sqrt_rn = _unary("sqrt_rn", "precise_sqrt")


@method
def abs(x: Any) -> tensor:
    (x,) = promote(x)
    if x.dtype.is_int_unsigned():
        return x
    return apply("absf" if x.dtype.is_floating() else "absi", x)


setattr(tensor, "__abs__", abs)  # noqa: B010


@method
def sigmoid(x: Any) -> tensor:
    return in_f32(lambda wide: 1 / (1 + exp(-wide)), x)


@builtin
def fma(x: Any, y: Any, z: Any) -> tensor:
    x, y, z = promote(x, y, z)
    return apply("fma", x, y, z) if x.dtype.is_floating() else x * y + z


@builtin
def fdiv(x: Any, y: Any, ieee_rounding: Any = False, approx: Any = False) -> tensor:
    """`x / y`, correctly rounded if `ieee_rounding`."""
    if static(ieee_rounding) and static(approx):
        raise needs("either `ieee_rounding` or `approx`", "got both")
    x, y = quotient_operands(x, y)
    rough = static(approx) and x.dtype == dtypes.float32
    name = "precise_divf" if ieee_rounding else "approx_divf" if rough else "divf"
    return tensor(builder().binary(name, x.handle, y.handle), x.dtype)


@builtin
def div_rn(x: Any, y: Any) -> tensor:
    return fdiv(x, y, ieee_rounding=True)


@builtin
def umulhi(x: Any, y: Any) -> tensor:
    """The high half of the unsigned product."""
    x, y = promote(x, y)
    if not x.dtype.is_int() or x.dtype.int_bitwidth < 32:
        raise needs("32- or 64-bit integers", f"got {describe(x)}")
    return tensor(builder().binary("mulhiui", x.handle, y.handle), x.dtype)


def __getattr__(name: str) -> Any:
    """Kernels written for Triton 2 find the device library here."""
    if name not in libdevice.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(libdevice, name)
