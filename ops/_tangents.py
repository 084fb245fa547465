"""Differentiates a user's `score_mod`, by following the ops that it was translated to."""

from collections.abc import Callable
from functools import cache
from math import log, pi, sqrt
from typing import Any

from ..core.errors import UnsupportedError
from ..core.libdevice import find_function
from ..dialects.locations import spans_of
from ._kit import Value, tl

#: From an op's result and operands, its derivative by each operand.
_SLOPES: dict[str, Callable[..., list[Any]]] = {
    "addf": lambda y, a, b: [1, 1],
    "subf": lambda y, a, b: [1, -1],
    "mulf": lambda y, a, b: [b, a],
    "fma": lambda y, a, b, c: [b, a, 1],
    "negf": lambda y, a: [-1],
    "absf": lambda y, a: [tl.where(a < 0, -1.0, tl.where(a > 0, 1.0, 0.0))],
    "exp": lambda y, a: [y],
    "exp2": lambda y, a: [y * log(2)],
    "expm1": lambda y, a: [y + 1],
    "log": lambda y, a: [1 / a],
    "log2": lambda y, a: [1 / (a * log(2))],
    "log1p": lambda y, a: [1 / (1 + a)],
    "rsqrt": lambda y, a: [-0.5 * y / a],
    "sin": lambda y, a: [tl.cos(a)],
    "cos": lambda y, a: [-tl.sin(a)],
    "tanh": lambda y, a: [1 - y * y],
    "erf": lambda y, a: [tl.exp(-a * a) * (2 / sqrt(pi))],
    "clampf": lambda y, a, lo, hi: [y == a, a < lo, a > hi],
    **dict.fromkeys(["divf", "precise_divf", "approx_divf"], lambda y, a, b: [1 / b, -y / b]),
    **dict.fromkeys(["sqrt", "precise_sqrt"], lambda y, a: [0.5 / y]),
    **dict.fromkeys(["extf", "truncf", "fp_to_fp", "broadcast"], lambda y, a: [1]),
    **dict.fromkeys(["floor", "ceil"], lambda y, a: [0]),
    **dict.fromkeys(
        ["maxnumf", "minnumf", "maximumf", "minimumf"], lambda y, a, b: [y == a, y != a]
    ),
}


def slope(result: Value, source: Value) -> Value:
    """The derivative of a tile by another, element by element."""

    def tile(value: Any) -> Value:
        element = getattr(value.type, "element_type", value.type).name
        names = {"f16": tl.float16, "bf16": tl.bfloat16, "f32": tl.float32, "f64": tl.float64}
        return tl.tensor(value, names[element]) if element in names else None

    @cache
    def tangent(value: Any) -> Value:
        if value is source.handle:
            return 1.0
        if not _reads(value, source.handle, set()) or tile(value) is None:
            return None
        op = value.owner
        function = find_function(op.symbol) if hasattr(op, "symbol") else None
        name = function.served_by if function else op.name.partition(".")[2]
        if name == "select":
            branches = [0.0 if (each := tangent(x)) is None else each for x in op.operands[1:]]
            return tl.where(tl.tensor(op.operands[0], tl.int1), *branches)
        if name not in _SLOPES:
            message = f"score_mod cannot be differentiated through {op.name} ({name})"
            raise UnsupportedError(message, spans_of(op.location))
        slopes = _SLOPES[name](*(tile(x).to(tl.float32) for x in (value, *op.operands)))
        pairs = zip(map(tangent, op.operands), slopes, strict=True)
        return sum(inner * outer for inner, outer in pairs if inner is not None)

    found = tangent(result.handle)
    return 0.0 if found is None else found


def _reads(value: Any, source: Any, seen: set[Any]) -> bool:
    op = value.owner
    if value is source or op in seen or not hasattr(op, "operands"):
        return value is source
    seen.add(op)
    return any(_reads(x, source, seen) for inner in op.walk() for x in inner.operands)
