"""Products of floating-point arrays: gemm, linear and conv1d."""

from math import prod
from typing import Any

from ..runtime.arguments.elements import SIZES
from ..runtime.jit import jit
from ._broadcasting import gradient_of
from ._kit import Value, tl
from ._matmul import ACTIVATIONS, Tiling, as_rows, dense, left, product, tiling
from ._operands import (
    FLOATS,
    argument_error,
    array,
    choice,
    common_shape,
    integer,
    number,
    optional,
)
from ._operator import Operator, copy
from ._plans import Backward, Plan
from ._pointwise import mul, pointwise
from ._tiles import across, down, load, multiply, power_of_2, shifted


@Operator
def _gemm(plan: Plan, a: Any, b: Any, c: Any, alpha: Any, beta: Any) -> None:
    a = array("a", a, FLOATS, ("...", "M", "K"))
    m, k = a.shape[-2:]
    b = array("b", b, [a.element], ("...", k, "N"))
    shape = (*common_shape([a, b], drop=2), m, n := b.shape[-1])
    alpha, beta = number("alpha", alpha), number("beta", beta)
    if c := (array if beta else optional)("c", c, FLOATS):
        c.broadcast(shape)
    out = plan.result(shape, a.element, c)
    tile = tiling(plan, m, n, k, b, SIZES[a.element] == 2, batches=prod(shape[:-2]))
    product(plan, dense, [a, b], out, k, tile, alpha=alpha, c=c if beta else None, beta=beta)


@_gemm.gradient()
def _(back: Backward, a: Any, b: Any, c: Any, alpha: float, beta: float) -> dict[str, Any]:
    rules = {
        "a": lambda: gradient_of(a, gemm(back.grad, b.mT, alpha=alpha)),
        "b": lambda: gradient_of(b, gemm(a.mT, back.grad, alpha=alpha)),
        "c": lambda: mul(gradient_of(c, back.grad), beta),
    }
    return {name: rules[name]() for name in back.wanted}


def gemm(
    a: Any, b: Any, c: Any = None, alpha: float = 1, beta: float = 0, *, out: Any = None
) -> Any:
    """alpha * a @ b + beta * c. Leading axes and `c` broadcast. If beta is 0, `c` is not read."""
    return _gemm(out, a=a, b=b, c=c, alpha=alpha, beta=beta)


@Operator
def _linear(plan: Plan, x: Any, w: Any, bias: Any, activation: Any) -> None:
    x = array("x", x, FLOATS, ("...", "K"))
    w = array("w", w, [x.element], ("N", x.shape[-1])).transposed
    k, n = w.shape
    bias = optional("bias", bias, FLOATS, [n])
    activation = choice("activation", activation, ACTIVATIONS)
    x, out = as_rows(x, plan.result((*x.shape[:-1], n), x.element))
    tile = tiling(plan, x.shape[-2], n, k, w, SIZES[x.element] == 2)
    product(plan, dense, [x, w], out, k, tile, c=bias, activation=activation)


@_linear.gradient()
def _(back: Backward, x: Any, w: Any, bias: Any, activation: str | None) -> dict[str, Any]:
    grad = back.grad
    if activation:  # its input was never stored, so it is computed again
        grad = pointwise(x=linear(x, w, bias), formula=activation, orders=(1,), grad=grad)
    rules = {
        "x": lambda: linear(grad, w.T),
        "w": lambda: gemm(_as_matrix(grad).T, _as_matrix(x)),
        "bias": lambda: gradient_of(bias, grad),
    }
    return {name: rules[name]() for name in back.wanted}


def _as_matrix(x: Any) -> Any:
    x = x if x.ndim == 2 or x.is_contiguous() else copy(x=x)
    return x.view(prod(x.shape[:-1]), x.shape[-1])


def linear(
    x: Any, w: Any, bias: Any = None, activation: str | None = None, *, out: Any = None
) -> Any:
    """activation(x @ w.T + bias), for x [..., K] and w [N, K]: "relu", "gelu" or "gelu_tanh"."""
    return _linear(out, x=x, w=w, bias=bias, activation=activation)


@jit
def _convolve(total: Value, at: Value, w: Value, x: Value, geometry: Value):
    """M counts a group's output channels, K its input channels, and N the positions."""
    taps, tap_stride, length, stride, padding, dilation = geometry
    channels = down(at.k, at.tile[2])
    for tap in range(taps):
        positions = across(at.column, at.tile[1]) * stride + (tap * dilation - padding)
        inside = (channels < at.sizes[2]) & (positions >= 0) & (positions < length)
        window = load(x, (*at.batch, channels, positions), inside)
        total = multiply(left(shifted(w, tap * tap_stride), at), window, total)
    return total


@Operator
def _conv1d(
    plan: Plan, x: Any, w: Any, bias: Any, stride: Any, padding: Any, dilation: Any, groups: Any
) -> None:
    x = array("x", x, FLOATS, "NCL", "CL")
    channels, length = x.shape[-2:]
    stride, dilation = integer("stride", stride, 1), integer("dilation", dilation, 1)
    if channels % (groups := integer("groups", groups, 1)):
        raise argument_error(
            "groups", f"is {groups}, which does not divide the {channels} channels of x"
        )
    w = array("w", w, [x.element], ("C_out", k := channels // groups, "taps"))
    filters, _, taps = w.shape
    if filters % groups or not taps:
        raise argument_error(
            "w", f"must have taps, and filters for {groups} groups: {list(w.shape)}"
        )
    bias = optional("bias", bias, FLOATS, [filters])
    overhang = dilation * (taps - 1)
    if padding == "same" and stride == 1:
        padding, padded = overhang // 2, length + overhang
    else:
        padding = integer("padding", 0 if padding == "valid" else padding, 0)
        padded = length + 2 * padding
    if padded <= overhang:
        found = f"is {padded} long with its padding, but the filter spans {overhang + 1}"
        raise argument_error("x", found)
    m, n = filters // groups, (padded - overhang - 1) // stride + 1

    out = plan.result((*x.shape[:-2], filters, n), x.element).split(-2, groups, m)
    x, first_tap = x.split(-2, groups, k), w.split(0, groups, m).at(-1, 0)
    tile = tiling(plan, m, n, k, x, is_light=False, batches=prod(out.shape[:-2]))
    tile = Tiling(tile.rows, tile.columns, min(tile.depth, power_of_2(k)), tile.warps)
    if k > 1 and plan.on_gpu:
        tile = tile._replace(depth=16)
    geometry = taps, w.strides[-1], length, tl.constexpr(stride), padding, dilation
    bias = bias and bias.split(0, groups, m, 1)
    product(plan, _convolve, [first_tap, x, geometry], out, k, tile, c=bias)


def conv1d(
    x: Any,
    w: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    *,
    out: Any = None,
) -> Any:
    """As PyTorch's, for x [N, C, L] or [C, L] and w [C_out, C / groups, taps]."""
    stride, padding, dilation = map(_single, (stride, padding, dilation))
    settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return _conv1d(out, x=x, w=w, bias=bias, **settings)


def _single(setting: Any) -> Any:
    """PyTorch's modules keep each setting as a tuple of one."""
    match setting:
        case [only]:
            return only
        case _:
            return setting
