"""The device library. Its functions are the rows of `core.libdevice`, with overloads by name."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from ...core import dtypes
from ...core.libdevice import FUNCTIONS, Function, overloads
from .. import ir
from ..context import builtin, needs, refused
from ..tensors import (
    apply,
    common_dtype,
    common_shape,
    converted,
    describe,
    dtype_of,
    emit,
    ir_type,
    operand,
    tensor,
    truth,
)

_ABSENT = re.compile(r"(add|sub|mul|div|rcp|sqrt|fma)_r[duz]|[jy]n|rcp64h|rsqrt_rn")


def _distance(value: Any, kind: str) -> float:
    """How much an argument must change to have the type of a parameter."""
    given, wanted = dtype_of(value), dtypes.SCALARS[kind]
    if given.is_ptr() or (given.is_floating() and not wanted.is_floating()):
        return math.inf
    growth = wanted.primitive_bitwidth - max(given.primitive_bitwidth, 32)
    if given.is_int() and wanted.is_floating():
        return 4 + wanted.primitive_bitwidth / 64
    if growth < 0:
        return math.inf
    return growth / 16 + (given.is_int_signed() != wanted.is_int_signed())


def call_function(function: Function, *values: Any) -> tensor:
    shape, result = common_shape(*values), dtypes.SCALARS[function.result]
    pairs = zip(values, function.arguments, strict=True)
    arguments = [converted(value, dtypes.SCALARS[kind], shape) for value, kind in pairs]
    if function.served_by in ir.arith.MATH and {*function.arguments} == {function.result}:
        return apply(function.served_by, *arguments)
    handles = [argument.handle for argument in arguments]
    op = ir.tt.ExternElementwiseOp(function.symbol, handles, ir_type(result))
    return emit(op, result)


def _overloaded(name: str) -> Callable[..., tensor]:
    def function(*args: Any, **named: Any) -> tensor:
        if named.keys() - {f"arg{n}" for n in range(len(args), len(args) + len(named))}:
            raise needs("positional arguments", f"got {', '.join(named)}")
        values = [operand(each) for each in (*args, *map(named.get, sorted(named)))]
        choices = overloads(name)
        distances = {
            kinds: sum(map(_distance, values, kinds))
            for kinds in choices
            if len(kinds) == len(values)
        }
        if min(distances.values(), default=math.inf) == math.inf:
            wanted = " or ".join(f"({', '.join(kinds)})" for kinds in choices)
            raise needs(wanted, f"got {', '.join(map(describe, values)) or 'nothing'}")
        chosen = choices[min(distances, key=distances.__getitem__)]
        result = call_function(chosen, *values)
        if chosen.is_predicate and name != "signbit":  # which is an int32 in Triton
            return truth(result)
        given = common_dtype(values)
        is_narrow = given.is_floating() and given.primitive_bitwidth < 32
        return result.to(given) if is_narrow and result.dtype.is_floating() else result

    function.__name__ = function.__qualname__ = name
    return builtin(function)


__all__ = sorted({function.name for function in FUNCTIONS})  # pyright: ignore[reportUnsupportedDunderAll]


@cache
def __getattr__(name: str) -> Callable[..., Any]:
    """Functions are made here, not kept as globals, since some are named like Python's own."""
    if name in __all__:
        return _overloaded(name)
    if _ABSENT.fullmatch(name):
        return refused(name, "the device library lacks it")
    raise AttributeError(f"libdevice has no function {name!r}")


def __dir__() -> list[str]:
    return __all__
