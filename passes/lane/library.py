"""Serves the functions of `core.libdevice` with ops, formulas and OpenCL.std."""

import math
from functools import reduce

from xdsl.ir import Attribute, SSAValue

from ...core.bessel import bessel
from ...core.dtypes import SCALARS
from ...core.errors import CompilationError, UnsupportedError
from ...core.libdevice import BESSEL, Function, find_function
from ...dialects import arith, tt
from ...dialects.builder import Builder
from ...dialects.locations import error_at
from ...dialects.module import NO_FP_FUSION, set_setting
from ...dialects.types import FLOAT_TYPES, bits_of, element_of, f64, i1, i64, integer, is_float
from ..rewriting import Replacement, Rules
from . import error_functions
from .bits import as_integer, is_nan
from .formulas import Floats, Functions
from .functions import OPENCL, call

RULES = Rules()


def _element(name: str) -> Attribute:
    kind = SCALARS[name]
    return FLOAT_TYPES[kind.format] if kind.format else integer(kind.int_bitwidth)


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


def _permuted_bytes(b: Builder, x: SSAValue, y: SSAValue, selector: SSAValue) -> SSAValue:
    def byte(n: int) -> SSAValue:
        index = b.shr(selector, 4 * n)
        word = b.select(b.compare("eq", b.and_(index, 4), 0), x, y)
        return b.shl(b.and_(b.shr(word, b.shl(b.and_(index, 3), 3)), 0xFF), 8 * n)

    return reduce(b.or_, map(byte, range(4)))


def _formula(b: Builder, name: str, arguments: tuple[SSAValue, ...]) -> SSAValue:
    """The result may have another type than the function's, to which it is then converted."""
    x = arguments[0]
    if name in arith.MATH:
        return b.math(name, *arguments)
    if name in arith.BINARY:
        return b.binary(name, *arguments)
    if name in BESSEL:
        return bessel(Functions(b), name, Floats(b, x), bits_of(x)).value
    match name:
        case "brev":
            return _reversed_bits(b, x)
        case "byte_perm":
            return _permuted_bytes(b, *arguments)
        case "convert":
            return x
        case "double2hiint" | "double2loint":
            return b.shr(as_integer(b, x), 32 if name == "double2hiint" else 0)
        case "erfcx" | "erfinv" | "erfcinv":
            return getattr(error_functions, name)(b, x)
        case "hiloint2double":
            high, low = (b.resize(each, i64, is_signed=False) for each in arguments)
            return b.cast("bitcast", b.or_(b.shl(high, 32), low), f64)
        case "s_mul24" | "u_mul24":  # OpenCL's is undefined beyond 24 bits
            return b.mul(*[b.binary(f"shr{name[0]}i", b.shl(each, 8), 8) for each in arguments])
        case "s_sad" | "u_sad":
            high, low = (b.binary(f"{end}{name[0]}i", *arguments[:2]) for end in ("max", "min"))
            return b.add(b.sub(high, low), arguments[2])
        case "normcdfinv":
            return b.sub(0.0, b.mul(error_functions.erfcinv(b, b.add(x, x)), math.sqrt(2)))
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
    element = _element(function.result)
    if is_float(value) and is_float(element):
        return b.convert(value, element)
    if is_float(value):
        return b.cast("fptoui" if function.result[0] == "u" else "fptosi", value, element)
    if is_float(element):
        return b.cast("uitofp" if function.arguments[0][0] == "u" else "sitofp", value, element)
    return b.resize(value, element, is_signed=element_of(value) != i1)


def _directed(b: Builder, x: SSAValue, function: Function) -> SSAValue:
    """Converts to nearest, and takes the next float where that went the wrong way."""
    nearest, mode = _as_result(b, x, function), function.served_by[-2:]
    if is_float(x):
        back, sign, is_beyond = b.convert(nearest, element_of(x)), "o", None
    else:
        sign = "u" if function.arguments[0][0] == "u" else "s"
        back = b.cast(f"fpto{sign}i", nearest, element_of(x))
        # The way back saturates, which hides that the greatest integer was rounded up.
        is_beyond = b.compare("oge", nearest, 2.0 ** (bits_of(x) - (sign == "s")))
    is_above, is_below = (b.compare(sign + relation, back, x) for relation in ("gt", "lt"))
    is_above = is_above if is_beyond is None else b.or_(is_above, is_beyond)
    if mode == "rz":
        is_wrong = b.select(b.compare("ogt", nearest, 0.0), is_above, is_below)
    else:
        is_wrong = is_above if mode == "rd" else is_below
    goal = b.like({"rz": 0.0, "rd": -math.inf, "ru": math.inf}[mode], nearest)
    return b.select(is_wrong, call(b, "nextafter", nearest, goal), nearest)


@RULES.rule
def serve_function(op: tt.ExternElementwiseOp, b: Builder) -> Replacement:
    if op.libname == OPENCL:
        return None
    if (function := find_function(op.symbol)) is None:
        raise error_at(op, UnsupportedError, f"the device library has no function {op.symbol!r}")
    expected = [_element(kind) for kind in (*function.arguments, function.result)]
    if [element_of(value) for value in (*op.arguments, op.result)] != expected:
        signature = f"takes ({', '.join(function.arguments)}) and gives {function.result}"
        raise error_at(op, CompilationError, f"{op.symbol} {signature}")
    if function.served_by in ("addf", "subf", "mulf"):
        # These promise a rounding of their own, and SPIR-V forbids fusing only for a whole kernel.
        set_setting(op, NO_FP_FUSION, 1)
    if function.served_by == "bitcast":
        return b.cast("bitcast", op.arguments[0], element_of(op.result))
    if function.served_by.startswith("convert_"):
        return _directed(b, op.arguments[0], function)
    return _as_result(b, _formula(b, function.served_by, tuple(op.arguments)), function)
