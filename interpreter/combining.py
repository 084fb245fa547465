"""Reductions, scans and maps: ops that apply a region of scalar ops to whole tiles."""

# A lambda of any arity cannot declare that its operands are `Array`s.
# pyright: reportUnknownLambdaType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false, reportUnknownMemberType=false

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from xdsl.ir import Region

from ..dialects import arith, tt
from ..dialects.types import is_pointer, shape_of
from .elementwise import Function
from .values import Array, Pointers, dtype_of

Body = Callable[..., Sequence[Any]]


def _on_arrays(region: Region, body: Body) -> Body:
    """Straight arithmetic runs on all elements at once, and anything else on one at a time."""
    ends = [op for block in region.blocks for op in block.ops if isinstance(op, tt.RegionReturnOp)]
    dtypes = [dtype_of(value) for value in ends[0].operands]
    points = [is_pointer(value) for value in region.blocks[0].args]

    def on_addresses(*xs: Array) -> list[Array]:
        results = body(*[Pointers(x, None) if p else x for x, p in zip(xs, points, strict=True)])
        return [x.addresses if type(x) is Pointers else x for x in results]

    def at_once(*xs: Array) -> list[Array]:
        shape = xs[0].shape
        return [x if x.shape == shape else np.broadcast_to(x, shape) for x in on_addresses(*xs)]

    def one_by_one(*xs: Array) -> list[Array]:
        results = [np.empty(xs[0].shape, dtype) for dtype in dtypes]
        for at in np.ndindex(*xs[0].shape):
            for result, value in zip(results, on_addresses(*[x[at] for x in xs]), strict=True):
                result[at] = value
        return results

    straight = all(
        isinstance(op, arith.ElementwiseOp | arith.ConstantOp | tt.RegionReturnOp)
        and not op.attributes
        and not any(map(shape_of, op.operands))
        for op in region.walk()
    )
    return at_once if straight else one_by_one


def _reduce(op: tt.ReduceOp, combine: Body) -> Function:
    axis = op.axis

    def run(*tiles: Array) -> list[Array]:
        xs: Sequence[Array] = [np.moveaxis(x, axis, 0) if axis else x for x in tiles]
        while len(xs[0]) > 1:
            xs = combine(*[x[0::2] for x in xs], *[x[1::2] for x in xs])
        return [x[0] for x in xs]

    return run


def _scan(op: tt.ScanOp, combine: Body) -> Function:
    axis, direction = op.axis, -1 if op.reverse else 1

    def scanned(xs: Sequence[Array]) -> Sequence[Array]:
        """Scans the pairs' totals, which gives every second result; the others follow from them."""
        if len(xs[0]) == 1:
            return xs
        odd = scanned(combine(*[x[0::2] for x in xs], *[x[1::2] for x in xs]))
        even = combine(*[x[:-1] for x in odd], *[x[2::2] for x in xs])
        results = [x.copy() for x in xs]
        for result, at_odd, at_even in zip(results, odd, even, strict=True):
            result[1::2], result[2::2] = at_odd, at_even
        return results

    return lambda *tiles: [
        np.moveaxis(x[::direction], 0, axis)
        for x in scanned([np.moveaxis(x, axis, 0)[::direction] for x in tiles])
    ]


def _map(op: tt.MapElementwiseOp, apply: Body) -> Function:
    pack, shape = op.pack, shape_of(op.results[0])

    def run(*tiles: Array) -> list[Array]:
        parts = apply(*[x.reshape(-1)[n::pack] for x in tiles for n in range(pack)])
        return [
            np.stack(parts[n : n + pack], -1).reshape(shape) for n in range(0, len(parts), pack)
        ]

    return run


def combination_of(op: tt.CombiningOp | tt.MapElementwiseOp, body: Body) -> Function:
    apply = _on_arrays(op.regions[0], body)
    if isinstance(op, tt.MapElementwiseOp):
        return _map(op, apply)
    return _scan(op, apply) if isinstance(op, tt.ScanOp) else _reduce(cast(tt.ReduceOp, op), apply)
