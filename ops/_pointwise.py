"""The pointwise operators: one operator, which takes a formula and the derivative to give."""

from typing import Any

import numpy as np

from ..core.errors import LaunchError
from ..runtime.arguments.elements import FORMATS, SIZES, numpy_dtype
from . import _formulas as formulas
from ._broadcasting import gradient_of
from ._formulas import MAX_ORDER, Orders
from ._kit import Value, tl
from ._maps import Formula, map_elements, scalar
from ._operands import ALL_FLOATS, Operand, array, choice, common_shape, integer, number
from ._operator import Operator
from ._plans import Backward, Plan


def _derivative(formula: Formula, orders: Orders, factor: Value, *operands: Value) -> Value:
    value = formula(orders, *operands)
    if factor is None:
        return value
    if isinstance(value, int):
        return factor * value if value else tl.zeros_like(factor)
    return tl.where(value, factor, 0) if value.dtype == tl.int1 else factor * value


def _checked(name: str, value: Any, element: str) -> Any:
    if name == "mask":
        return array(name, value, ["i1"])
    if name in ("lo", "hi") and value is None:
        return None
    if isinstance(value, Operand) and name not in ("beta", "threshold"):
        return array(name, value, [element])
    if element in FORMATS:
        return scalar(number(name, value), element)
    if element == "i1":
        return bool(number(name, value))
    limits = np.iinfo(numpy_dtype(element))
    return limits.dtype.type(integer(name, value, limits.min, limits.max))


@Operator
def pointwise(
    plan: Plan, formula: str, orders: Orders = (), grad: Any = None, **given: Any
) -> None:
    """`grad` times a partial derivative of the formula at the given arrays and numbers."""
    is_fill = formula == "masked_fill"
    first = next(iter(given))
    if not is_fill:
        first = next((name for name in given if isinstance(given[name], Operand)), first)
    element = array(first, given[first], SIZES if is_fill else ALL_FLOATS).element
    inputs = [grad, *(_checked(name, value, element) for name, value in given.items())]
    arrays = [each for each in inputs if isinstance(each, Operand)]
    result = plan.result(common_shape(arrays), element, *arrays)
    which = tl.constexpr(getattr(formulas, formula)), tl.constexpr(orders or (0,) * len(given))
    map_elements(plan, _derivative, [*which, *inputs], [result])


@pointwise.gradient(again=True)
def _(back: Backward, formula: str, orders: Orders = (), grad: Any = None, **given: Any) -> Any:
    orders = orders or (0,) * len(given)
    grads: dict[str, Any] = {}
    if "grad" in back.wanted:
        through = pointwise(**given, formula=formula, orders=orders, grad=back.grad)
        grads["grad"] = gradient_of(grad, through)
    if wanted := [name for name in given if name in back.wanted]:
        if sum(orders) == MAX_ORDER:
            raise LaunchError(f"{formula} can be differentiated only {MAX_ORDER} times")
        factor = back.grad if grad is None else mul(grad, back.grad)
        for name in wanted:
            higher = tuple(n + (each == name) for each, n in zip(given, orders, strict=True))
            through = pointwise(**given, formula=formula, orders=higher, grad=factor)
            grads[name] = gradient_of(given[name], through)
    return grads


def add(a: Any, b: Any, *, out: Any = None) -> Any:
    return pointwise(out, a=a, b=b, formula="add")


def sub(a: Any, b: Any, *, out: Any = None) -> Any:
    return pointwise(out, a=a, b=b, formula="sub")


def mul(a: Any, b: Any, *, out: Any = None) -> Any:
    return pointwise(out, a=a, b=b, formula="mul")


def remainder(a: Any, b: Any, *, out: Any = None) -> Any:
    """As Python's `%`: the result has the sign of `b`."""
    return pointwise(out, a=a, b=b, formula="remainder")


def clip(x: Any, lo: Any = None, hi: Any = None, *, out: Any = None) -> Any:
    """min(max(x, lo), hi). A bound is a number, an array or None."""
    return pointwise(out, x=x, lo=lo, hi=hi, formula="clip")


def abs(x: Any, *, out: Any = None) -> Any:
    return pointwise(out, x=x, formula="abs")


def sin(x: Any, *, out: Any = None) -> Any:
    return pointwise(out, x=x, formula="sin")


def cos(x: Any, *, out: Any = None) -> Any:
    return pointwise(out, x=x, formula="cos")


def tanh(x: Any, *, out: Any = None) -> Any:
    return pointwise(out, x=x, formula="tanh")


def relu(x: Any, *, out: Any = None) -> Any:
    return pointwise(out, x=x, formula="relu")


def softplus(x: Any, beta: float = 1, threshold: float = 20, *, out: Any = None) -> Any:
    """log(1 + exp(beta * x)) / beta, or x where beta * x is over the threshold."""
    return pointwise(out, x=x, beta=beta, threshold=threshold, formula="softplus")


def gelu(x: Any, approximate: str = "none", *, out: Any = None) -> Any:
    """`approximate` is "none" or "tanh"."""
    is_exact = choice("approximate", approximate, ("none", "tanh")) == "none"
    return pointwise(out, x=x, formula="gelu" if is_exact else "gelu_tanh")


def swiglu(a: Any, b: Any, *, out: Any = None) -> Any:
    """a * b * sigmoid(b)"""
    return pointwise(out, a=a, b=b, formula="swiglu")


def masked_fill(x: Any, mask: Any, value: Any, *, out: Any = None) -> Any:
    """`value` where the bool array `mask` is true, and `x` elsewhere."""
    return pointwise(out, x=x, mask=mask, value=value, formula="masked_fill")
