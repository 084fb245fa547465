"""Differentiates a user's `score_mod`, by following the ops that it was translated to."""

from collections.abc import Callable
from functools import cache
from math import log, pi, sqrt
from typing import Any

from ..core.dtypes import SCALARS
from ..core.errors import UnsupportedError
from ..core.libdevice import find_function
from ..dialects.locations import spans_of
from ..dialects.types import format_of
from ._kit import Value, tl

#: From an op's result and operands, its derivative by each operand. A key lists ops.
_TABLE: dict[str, Callable[[Value, list[Value]], list[Any]]] = {
    "addf": lambda y, x: [1, 1],
    "subf": lambda y, x: [1, -1],
    "mulf": lambda y, x: [x[1], x[0]],
    "divf precise_divf approx_divf": lambda y, x: [1 / x[1], -y / x[1]],
    "fma": lambda y, x: [x[1], x[0], 1],
    "negf": lambda y, x: [-1],
    "absf": lambda y, x: [tl.where(x[0] < 0, -1.0, tl.where(x[0] > 0, 1.0, 0.0))],
    "exp": lambda y, x: [y],
    "exp2": lambda y, x: [y * log(2)],
    "expm1": lambda y, x: [y + 1],
    "log": lambda y, x: [1 / x[0]],
    "log2": lambda y, x: [1 / (x[0] * log(2))],
    "log1p": lambda y, x: [1 / (1 + x[0])],
    "sqrt precise_sqrt": lambda y, x: [0.5 / y],
    "rsqrt": lambda y, x: [-0.5 * y / x[0]],
    "sin": lambda y, x: [tl.cos(x[0])],
    "cos": lambda y, x: [-tl.sin(x[0])],
    "tanh": lambda y, x: [1 - y * y],
    "erf": lambda y, x: [tl.exp(-x[0] * x[0]) * (2 / sqrt(pi))],
    "clampf": lambda y, x: [y == x[0], x[0] < x[1], x[0] > x[2]],
    "maxnumf minnumf maximumf minimumf": lambda y, x: [y == x[0], y != x[0]],
    "extf truncf fp_to_fp broadcast": lambda y, x: [1],
    "floor ceil": lambda y, x: [0],
}
_SLOPES = {name: rule for names, rule in _TABLE.items() for name in names.split()}


def slope(result: Value, source: Value) -> Value:
    """The derivative of a tile by another, element by element."""

    def tile(value: Any) -> Value:
        fmt = format_of(value)
        return tl.tensor(value, SCALARS[fmt.triton]) if fmt and fmt.bits >= 16 else None

    @cache
    def tangent(value: Any) -> Value:
        if value is source.handle:
            return 1.0
        if not _reads(value, source.handle, set()) or tile(value) is None:
            return None
        op = value.owner
        function = find_function(op.symbol) if hasattr(op, "symbol") else None
        name = function.served_by if function else op.mnemonic
        if name == "select":
            branches = [0.0 if (each := tangent(x)) is None else each for x in op.operands[1:]]
            return tl.where(tl.tensor(op.operands[0], tl.int1), *branches)
        if name not in _SLOPES:
            message = f"score_mod cannot be differentiated through {op.name} ({name})"
            raise UnsupportedError(message, spans_of(op.location))
        y, *xs = (tile(each).to(tl.float32) for each in (value, *op.operands))
        pairs = zip(map(tangent, op.operands), _SLOPES[name](y, xs), strict=True)
        return sum(inner * outer for inner, outer in pairs if inner is not None)

    found = tangent(result.handle)
    return 0.0 if found is None else found


def _reads(value: Any, source: Any, seen: set[Any]) -> bool:
    op = value.owner
    if value is source or op in seen or not hasattr(op, "operands"):
        return value is source
    seen.add(op)
    return any(_reads(x, source, seen) for inner in op.walk() for x in inner.operands)
