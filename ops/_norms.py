"""Norms and softmaxes, as formulas over a row."""

from typing import Any

from ._broadcasting import gradient_of
from ._kit import INFINITY, Value, tl
from ._maps import Row, map_elements, map_rows
from ._operands import FLOATS, Operand, array, number, optional, ramp
from ._operator import Operator
from ._plans import Backward, Plan


def _affine(x: Value, weight: Value, bias: Value) -> Value:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _normalized(row: Row, x: Value, eps: Value, centres: bool) -> tuple[Value, Value]:
    x = x - row.mean(x) if centres else x
    scale = tl.rsqrt(row.mean(x * x) + eps)
    return x * scale, scale


def _norm_row(row: Row, x: Value, weight: Value, bias: Value, eps: Value, centres: bool) -> Value:
    return _affine(_normalized(row, x, eps, centres)[0], weight, bias)


def _norm_row_back(
    row: Row, x: Value, grad: Value, weight: Value, eps: Value, centres: bool
) -> Value:
    normal, scale = _normalized(row, x, eps, centres)
    weighted = _affine(grad, weight, None)
    rest = weighted - normal * row.mean(weighted * normal)
    return scale * (rest - row.mean(weighted) if centres else rest), grad * normal


@Operator
def _norm(plan: Plan, x: Any, weight: Any, bias: Any, eps: Any, centres: bool) -> None:
    x = array("x", x, FLOATS, ("...", "N"))
    weight = optional("weight", weight, FLOATS, x.shape[-1:])
    bias = optional("bias", bias, FLOATS, x.shape[-1:])
    inputs = [x, weight, bias, number("eps", eps), tl.constexpr(centres)]
    map_rows(plan, _norm_row, inputs, [plan.result(x.shape, x.element, x)])


@Operator
def _norm_back(plan: Plan, x: Operand, grad: Any, weight: Any, eps: Any, centres: bool) -> None:
    results = [plan.result(x.shape, x.element), plan.result(x.shape, "fp32")]
    map_rows(plan, _norm_row_back, [x, grad, weight, float(eps), tl.constexpr(centres)], results)


@_norm.gradient()
def _(back: Backward, x: Any, weight: Any, bias: Any, **rest: Any) -> dict[str, Any]:
    of_x, of_weight = _norm_back(x=x, grad=back.grad, weight=weight, **rest)
    terms = {"x": (x, of_x), "weight": (weight, of_weight), "bias": (bias, back.grad)}
    return {name: gradient_of(*terms[name]) for name in back.wanted}


def rms_norm(x: Any, weight: Any = None, eps: float = 1e-6, *, out: Any = None) -> Any:
    """x / sqrt(mean(x * x) + eps) * weight, over the last axis."""
    return _norm(out, x=x, weight=weight, bias=None, eps=eps, centres=False)


def layer_norm(
    x: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, *, out: Any = None
) -> Any:
    """(x - mean) / sqrt(variance + eps) * weight + bias, over the last axis."""
    return _norm(out, x=x, weight=weight, bias=bias, eps=eps, centres=True)


def _by_channel(x: Value, mean: Value, var: Value, weight: Value, bias: Value, eps: Value) -> Value:
    return _affine(x - mean, _affine(tl.rsqrt(var + eps), weight, None), bias)


@Operator
def _batch_norm(plan: Plan, x: Any, eps: Any, **statistics: Any) -> None:
    x = array("x", x, FLOATS, ("...", "N", "C"))
    inputs: list[Any] = [x]
    for name, value in statistics.items():
        each = (array if name in ("mean", "var") else optional)(name, value, FLOATS, [x.shape[1]])
        inputs.append(each and each.split(0, x.shape[1], *[1] * (x.rank - 2)))
    result = plan.result(x.shape, x.element, x)
    map_elements(plan, _by_channel, [*inputs, number("eps", eps)], [result])


def batch_norm(
    x: Any,
    mean: Any,
    var: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *,
    out: Any = None,
) -> Any:
    """Normalizes [N, C, ...] with given statistics for each channel, as in inference."""
    return _batch_norm(out, x=x, mean=mean, var=var, weight=weight, bias=bias, eps=eps)


def _softmax_row(row: Row, x: Value, slack: Value) -> Value:
    """A column is kept if its slack is not negative."""
    x = x if slack is None else tl.where(slack >= 0, x, -INFINITY)
    weights = tl.exp(x - row.max(x))
    weights = weights * (1 / row.sum(weights))
    return weights if slack is None else tl.where(slack >= 0, weights, 0)


def _softmax_row_back(row: Row, y: Value, grad: Value) -> Value:
    return y * (grad - row.sum(grad * y))


@Operator
def _softmax(plan: Plan, x: Any, causal: bool) -> None:
    x = array("x", x, FLOATS, ("...", "S", "T") if causal else ("...", "T"))
    slack = ramp(x.shape[-2:], x.shape[-1] - x.shape[-2], 1, -1) if causal else None
    map_rows(plan, _softmax_row, [x, slack], [plan.result(x.shape, x.element, x)])


@Operator
def _softmax_back(plan: Plan, y: Operand, grad: Operand) -> None:
    map_rows(plan, _softmax_row_back, [y, grad], [plan.result(y.shape, y.element)])


@_softmax.gradient(keeps_results=True)
def _(back: Backward, **_: Any) -> dict[str, Any]:
    return {"x": _softmax_back(y=back.results[0], grad=back.grad)}


def softmax(x: Any, *, out: Any = None) -> Any:
    """Over the last axis."""
    return _softmax(out, x=x, causal=False)


def causal_softmax(x: Any, *, out: Any = None) -> Any:
    """On [..., S, T], row i keeps the columns j <= T - S + i. The others become zero."""
    return _softmax(out, x=x, causal=True)
