"""The gradients of broadcasting and of conversion."""

from typing import Any

from ..runtime.arguments.readers import element_of
from ._kit import Value
from ._maps import Row, map_rows
from ._operands import ALL_FLOATS, Shape, array, merged
from ._operator import Operator, copy
from ._plans import Backward, Plan


@copy.gradient(again=True)
def _(back: Backward, x: Any, **_: Any) -> dict[str, Any]:
    return {"x": gradient_of(x, back.grad)}


def _total(row: Row, x: Value) -> Value:
    return row.sum(x)


@Operator
def _sum_to(plan: Plan, x: Any, shape: Shape, element: str) -> None:
    """Sums over the axes along which `shape` broadcasts."""
    x = array("x", x, ALL_FLOATS)
    result = plan.result(shape, element).broadcast(x.shape)
    padded = (1,) * (x.rank - len(shape)) + tuple(shape)
    kept = [axis for axis, size in enumerate(padded) if size != 1]
    summed = [axis for axis in range(x.rank) if axis not in kept]
    (x,) = merged([x.permuted([*kept, *summed])], len(kept), x.rank)
    while x.rank > len(kept) + 1:  # one pass for each axis that could not be joined
        sums = plan.temporary(x.shape[:-1], "fp64" if element == "fp64" else "fp32")
        map_rows(plan, _total, [x], [sums.unsqueezed(-1)])
        x = sums
    map_rows(plan, _total, [x], [result.permuted(kept).unsqueezed(-1)])


@_sum_to.gradient(again=True)
def _(back: Backward, x: Any, **_: Any) -> dict[str, Any]:
    return {"x": copy(x=back.grad, shape=tuple(x.shape), element=element_of(x.dtype))}


def gradient_of(x: Any, grad: Any) -> Any:
    """Undoes the broadcasting and the conversion of `x`."""
    if (grad.shape, grad.dtype) == (x.shape, x.dtype):
        return grad
    return _sum_to(x=grad, shape=tuple(x.shape), element=element_of(x.dtype))
