"""Operators that choose by an array of indices."""

from math import prod
from numbers import Integral
from typing import Any

import numpy as np

from ..runtime.arguments.elements import SIZES
from ..runtime.arguments.readers import reader_for, view_of
from ._arrays import on_host
from ._broadcasting import gradient_of
from ._kit import Value, tl
from ._maps import identity, map_elements, scalar
from ._operands import FLOATS, INDICES, Operand, Shape, argument_error, array, choice, integer
from ._operator import Operator, copy
from ._plans import Backward, Plan


def _axis(dim: Any, rank: int) -> int:
    return integer("dim", dim, -rank, rank - 1) % rank


def _indices(plan: Plan, index: Operand, limit: int) -> None:
    if prod(index.shape) and not limit:
        raise argument_error(index.name, "holds an index into an axis that has no elements")
    plan.index = index, limit


def _along(index: Operand, axis: int, rank: int) -> Operand:
    """A list of indices, laid along one axis of so many."""
    for _ in range(rank - axis - index.rank):
        index = index.unsqueezed(-1)
    return index


@Operator
def _select(plan: Plan, x: Any, dim: Any, index: Any) -> None:
    x, index = array("x", x, SIZES, ("...", "N")), array("index", index, INDICES, ("N",), ())
    axis = _axis(dim, x.rank)
    _indices(plan, index, limit := x.shape[axis])
    result = plan.result((*x.shape[:axis], prod(index.shape), *x.shape[axis + 1 :]), x.element)
    source = x.indexed(axis).unsqueezed(axis)
    map_elements(plan, identity, [source], [result], (_along(index, axis, x.rank), limit))


@_select.gradient(again=True)
def _(back: Backward, x: Any, dim: int, index: Any) -> dict[str, Any]:
    return {"x": _scatter(x=back.grad, axis=dim % x.ndim, index=index, shape=tuple(x.shape))}


@Operator
def _scatter(plan: Plan, x: Operand, axis: int, index: Operand, shape: Shape) -> None:
    """Adds each slice of x to the slice of zeros that its index names."""
    result = plan.result(shape, x.element)
    sums = result if SIZES[x.element] >= 4 else plan.temporary(shape, "fp32")
    map_elements(plan, identity, [scalar(0, x.element)], [sums])
    target, chooser = sums.indexed(axis).unsqueezed(axis), _along(index, axis, x.rank)
    map_elements(plan, identity, [x], [target], (chooser, shape[axis]), adds=True)
    if sums is not result:
        map_elements(plan, identity, [sums], [result])


@_scatter.gradient(again=True)
def _(back: Backward, axis: int, index: Any, **_: Any) -> dict[str, Any]:
    return {"x": index_select(back.grad, axis, index)}


def index_select(x: Any, dim: int, index: Any, *, out: Any = None) -> Any:
    """The slices of `x` along `dim` that `index` lists."""
    return _select(out, x=x, dim=dim, index=index)


@Operator
def _repeat(plan: Plan, x: Any, repeats: Any, dim: Any) -> None:
    x, repeats = array("x", x, SIZES), integer("repeats", repeats, 0)
    if dim is None:
        axis = x.rank
        result = plan.result([prod(x.shape) * repeats], x.element).split(0, *x.shape, repeats)
    else:
        axis = _axis(dim, array("x", x, SIZES, ("...", "N")).rank) + 1
        shape = (*x.shape[: axis - 1], x.shape[axis - 1] * repeats, *x.shape[axis:])
        result = plan.result(shape, x.element).split(axis - 1, x.shape[axis - 1], repeats)
    map_elements(plan, identity, [x.unsqueezed(axis)], [result])


@_repeat.gradient(again=True)
def _(back: Backward, x: Any, repeats: int, dim: int | None) -> dict[str, Any]:
    axis = x.ndim if dim is None else dim % x.ndim + 1
    copies = back.grad.view(*x.shape[:axis], repeats, *x.shape[axis:])
    return {"x": gradient_of(x.unsqueeze(axis), copies).squeeze(axis)}


def repeat_interleave(x: Any, repeats: Any, dim: int | None = None, *, out: Any = None) -> Any:
    """Repeats each slice along `dim`, or each element of the flattened array.

    `repeats` is one count, or an array with one for each slice. The result's shape depends on such
    an array, so it is read on the host.
    """
    if isinstance(repeats, Integral):
        return _repeat(out, x=x, repeats=repeats, dim=dim)
    counts = on_host("repeats", repeats)
    if counts.dtype.kind not in "iu" or counts.ndim > 1 or (counts < 0).any():
        raise argument_error("repeats", "must be an integer or a list of them, and not negative")
    if counts.size == 1:
        return _repeat(out, x=x, repeats=counts.item(), dim=dim)
    if dim is None or not reader_for(x):  # `copy` refuses what is no array
        x, dim = copy(x=x).reshape(-1), 0
    shape = view_of(x).shape
    if len(counts) != (length := shape[_axis(dim, len(shape))]):
        raise argument_error("repeats", f"must have 1 or {length} elements, but has {len(counts)}")
    return index_select(x, dim, np.arange(length).repeat(counts.astype(np.intp)), out=out)


def _turn(sin: Value, cos: Value, back: bool, *parts: Value) -> Value:
    """The parts are the two halves of a head, or one tuple of neighbours."""
    first, second = parts if parts[1:] else parts[0]
    sin = -sin if back else sin
    turned = first * cos - second * sin, second * cos + first * sin
    return turned if parts[1:] else (turned,)


@Operator
def _rope(
    plan: Plan, x: Any, positions: Any, sin: Any, cos: Any, style: Any, back: bool = False
) -> None:
    x = array("x", x, FLOATS, "SHD", "BSHD")
    half = x.shape[-1] // 2
    if x.shape[-1] % 2:
        raise argument_error("x", f"must have an even last size, but has shape {list(x.shape)}")
    shapes = [x.shape[-3:-2], x.shape[:-2]][: x.rank - 2]
    positions = array("positions", positions, INDICES, *shapes)
    sin = array("sin", sin, FLOATS, ("L", half))
    cos = array("cos", cos, FLOATS, sin.shape)
    _indices(plan, positions, sin.shape[0])

    def pair(whole: Operand) -> list[Operand]:
        if choice("style", style, ("gptj", "neox")) == "gptj":
            return [whole.paired()]
        return [whole.split(-1, 2, half).at(-2, n) for n in (0, 1)]

    inputs = [sin.indexed(0), cos.indexed(0), tl.constexpr(back), *pair(x)]
    index = positions.unsqueezed(-1).unsqueezed(-1), sin.shape[0]
    outputs = pair(plan.result(x.shape, x.element, x))
    map_elements(plan, _turn, inputs, outputs, index)


@_rope.gradient()
def _(back: Backward, **arguments: Any) -> dict[str, Any]:
    return {"x": _rope(**arguments | {"x": back.grad, "back": True})}


def rope(x: Any, positions: Any, sin: Any, cos: Any, style: str, *, out: Any = None) -> Any:
    """Turns pairs in [S, H, D] or [B, S, H, D] by the angles that [L, D/2] tables hold.

    `positions` is [S] or [B, S]. "gptj" pairs 2i with 2i + 1, and "neox" i with i + D/2.
    """
    return _rope(out, x=x, positions=positions, sin=sin, cos=cos, style=style)
