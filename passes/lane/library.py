"""Serves the functions of `core.libdevice` with ops, formulas and OpenCL.std."""

import math
from functools import reduce

from xdsl.ir import SSAValue

from ...core.errors import CompilationError, UnsupportedError
from ...core.libdevice import Function, find_function
from ...dialects import arith, tt
from ...dialects.builder import Builder
from ...dialects.locations import error_at
from ...dialects.module import NO_FP_FUSION, set_setting
from ...dialects.types import bits_of, element_of, f32, f64, i1, i32, i64, is_float
from ..rewriting import Replacement, Rules
from .bits import as_integer, is_nan
from .functions import OPENCL, call

RULES = Rules()
_TYPES = {"fp32": f32, "fp64": f64, "i32": i32, "u32": i32, "i64": i64, "u64": i64}


def _reciprocal(b: Builder, x: SSAValue) -> SSAValue:
    return b.binary("precise_divf", 1.0, x)


def _norm(b: Builder, *sides: SSAValue) -> SSAValue:
    return reduce(lambda x, y: call(b, "hypot", x, y), sides)


def _reversed_bits(b: Builder, x: SSAValue) -> SSAValue:
    """Swaps the halves, then the halves of each half, and so on."""
    span = width = bits_of(x)
    while span := span // 2:
        lower = ((1 << width) - 1) // ((1 << span) + 1)
        x = b.or_(b.shl(b.and_(x, lower), span), b.and_(b.shr(x, span), lower))
    return x


def _formula(b: Builder, name: str, arguments: tuple[SSAValue, ...]) -> SSAValue:
    """The result may have another type than the function's, to which it is then converted."""
    x = arguments[0]
    if name in arith.MATH:
        return b.math(name, *arguments)
    if name in arith.BINARY:
        return b.binary(name, *arguments)
    match name:
        case "brev":
            return _reversed_bits(b, x)
        case "convert":
            return x
        case "ffs":
            return b.sub(bits_of(x), b.math("ctlz", b.and_(x, b.sub(0, x))))
        case "ilogb":  # drivers disagree on zero and NaN, so both give the least integer
            return b.select(is_nan(b, x), -math.inf, call(b, "logb", x))
        case "isnan":
            return is_nan(b, x)
        case "norm":
            return _norm(b, *arguments)
        case "reciprocal":
            return _reciprocal(b, x)
        case "isfinite" | "isinf":
            return b.compare("oeq" if name == "isinf" else "olt", b.math("absf", x), math.inf)
        case "normcdf":
            return b.mul(b.math("erfc", b.mul(x, -math.sqrt(0.5))), 0.5)
        case "rcbrt":
            return _reciprocal(b, b.math("cbrt", x))
        case "rnorm":
            return _reciprocal(b, _norm(b, *arguments))
        case "saturate":
            return b.binary("minnumf", b.binary("maxnumf", x, 0.0), 1.0)
        case "signbit":
            return b.compare("slt", as_integer(b, x), 0)
        case _:
            return call(b, name, *arguments)


def _as_result(b: Builder, value: SSAValue, function: Function) -> SSAValue:
    element = _TYPES[function.result]
    if is_float(value) and is_float(element):
        return b.convert(value, element)
    if is_float(value):
        return b.cast("fptoui" if function.result[0] == "u" else "fptosi", value, element)
    if is_float(element):
        return b.cast("uitofp" if function.arguments[0][0] == "u" else "sitofp", value, element)
    return b.resize(value, element, is_signed=element_of(value) != i1)


@RULES.rule
def serve_function(op: tt.ExternElementwiseOp, b: Builder) -> Replacement:
    if op.libname == OPENCL:
        return None
    if (function := find_function(op.symbol)) is None:
        raise error_at(op, UnsupportedError, f"the device library has no function {op.symbol!r}")
    expected = [_TYPES[kind] for kind in (*function.arguments, function.result)]
    if [element_of(value) for value in (*op.arguments, op.result)] != expected:
        signature = f"takes ({', '.join(function.arguments)}) and gives {function.result}"
        raise error_at(op, CompilationError, f"{op.symbol} {signature}")
    if function.served_by in ("addf", "subf", "mulf"):
        # These promise a rounding of their own, and SPIR-V forbids fusing only for a whole kernel.
        set_setting(op, NO_FP_FUSION, 1)
    if function.served_by == "bitcast":
        return b.cast("bitcast", op.arguments[0], element_of(op.result))
    return _as_result(b, _formula(b, function.served_by, tuple(op.arguments)), function)
