"""The meaning of each elementwise op, as a function of arrays that broadcast against each other.

Where MLIR leaves a result undefined, this defines it: a shift takes its amount modulo the width,
a float too large for an integer saturates and NaN gives 0, and dividing by zero divides by one.
"""

# A lambda of any arity cannot declare that its operands are `Array`s.
# pyright: reportUnknownLambdaType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false, reportUnknownMemberType=false

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.errors import UnsupportedError
from ..core.formats import FloatFormat
from ..core.libdevice import fused_multiply_add, round_away
from ..dialects import arith, tt, xe
from ..dialects.locations import error_at
from ..dialects.types import bits_of, bytes_of, format_of, pointee_of
from .values import Array, DType, dtype_of, narrow, signed, unsigned, widen, wrapped

Function = Callable[..., Array]

# ---- Integers ----


def _divisor(y: Array) -> Array:
    return np.where(y == 0, np.ones_like(y), y)


def _remainder(x: Array, y: Array) -> Array:
    return np.fmod(x, _divisor(np.where(y == -1, -y, y)))


def _amount(y: Array) -> Array:
    return y & y.dtype.type(8 * y.itemsize - 1)


def _high_product(x: Array, y: Array) -> Array:
    wide = object if x.itemsize == 8 else np.uint64
    return np.asarray(x.astype(wide) * y.astype(wide) // (1 << 8 * x.itemsize), x.dtype)


def _population(x: Array) -> Array:
    return np.unpackbits(np.array(x)[..., None].view(np.uint8), axis=-1).sum(-1)


def _leading_zeros(x: Array) -> Array:
    for step in range((8 * x.itemsize).bit_length() - 1):
        x = x | x >> x.dtype.type(1 << step)
    return _population(~x)


_BITWISE: dict[str, Function] = {
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
}
_SIGNED: dict[str, Function] = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "divsi": lambda x, y: (x - _remainder(x, y)) // _divisor(y),
    "remsi": _remainder,
    "floordivsi": lambda x, y: x // _divisor(y),
    "ceildivsi": lambda x, y: x // _divisor(y) + (_remainder(x, y) != 0),
    "shli": lambda x, y: x << _amount(y),
    "shrsi": lambda x, y: x >> _amount(y),
    "minsi": np.minimum,
    "maxsi": np.maximum,
    "absi": np.abs,
}
_UNSIGNED: dict[str, Function] = {
    "divui": lambda x, y: x // _divisor(y),
    "remui": lambda x, y: x % _divisor(y),
    "shrui": lambda x, y: x >> _amount(y),
    "minui": np.minimum,
    "maxui": np.maximum,
    "mulhiui": _high_product,
    "ctpop": _population,
    "ctlz": _leading_zeros,
    "cttz": lambda x: _population(~x & x - x.dtype.type(1)),
}
#: What differs for one bit from the low bit of the result for eight.
_BOOLEAN: dict[str, Function] = _BITWISE | {
    **dict.fromkeys(["shli", "shrsi", "shrui"], lambda x, y: x),
    **dict.fromkeys(["ctlz", "cttz"], np.logical_not),
}

# ---- Floats ----


def _ordered(pick: Function, on_tie: Function) -> Function:
    """A minimum or maximum for which -0.0 is below 0.0."""
    return lambda x, y: np.where(x == y, on_tie(unsigned(x), unsigned(y)).view(x.dtype), pick(x, y))


def _ignoring_nan(pick: Function) -> Function:
    # NumPy's fmin and fmax ignore a signalling NaN on some of their paths only.
    return lambda x, y: np.where(np.isnan(x), y, np.where(np.isnan(y), x, pick(x, y)))


_minimum = _ordered(np.minimum, np.bitwise_or)
_maximum = _ordered(np.maximum, np.bitwise_and)

#: Computed in f32, these round to every narrower format as the exact result does.
_ARITHMETIC: dict[str, Function] = {
    "addf": np.add,
    "subf": np.subtract,
    "mulf": np.multiply,
    **dict.fromkeys(["divf", "precise_divf", "approx_divf"], np.divide),
    **dict.fromkeys(["sqrt", "precise_sqrt"], np.sqrt),
    "remf": np.fmod,
    "minimumf": _minimum,
    "maximumf": _maximum,
    "minnumf": _ignoring_nan(_minimum),
    "maxnumf": _ignoring_nan(_maximum),
    "ceil": np.ceil,
    "floor": np.floor,
    "trunc": np.trunc,
    "roundeven": np.rint,
    "round": round_away,
    "fma": fused_multiply_add,
}
#: These are computed in f64.
_TRANSCENDENTAL: dict[str, Function] = {
    **{n: getattr(np, n) for n in ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p"]},
    **{n: getattr(np, n) for n in ["sin", "cos", "tan", "sinh", "cosh", "tanh", "cbrt"]},
    **{f"a{n}": getattr(np, f"arc{n}") for n in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    "atan2": np.arctan2,
    "powf": np.power,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf, [np.float64]),
    "erfc": np.vectorize(math.erfc, [np.float64]),
}
#: These take the sign bit, then the operands' bits.
_ON_SIGN: dict[str, Function] = {
    "negf": lambda sign, x: x ^ sign,
    "absf": lambda sign, x: x & ~sign,
    "copysign": lambda sign, x, y: x & ~sign | y & sign,
}


def _on_sign(function: Function, fmt: FloatFormat, dtype: DType) -> Function:
    sign = fmt.storage.type(fmt.sign_bit)

    def apply(*xs: Array) -> Array:
        bits = function(sign, *map(unsigned, xs))
        if fmt.nan_bits == fmt.sign_bit:  # zero has no sign here, and that pattern is NaN
            bits = np.where(bits & ~sign == 0, xs[0], bits)
        return bits.view(dtype)

    return apply


def _rounded(function: Function, fmt: FloatFormat) -> Function:
    if fmt.bits >= 32 and function is not fused_multiply_add:
        return function
    return lambda *xs: narrow(function(*[widen(x, fmt) for x in xs]), fmt)


def _in_f64(function: Function, fmt: FloatFormat) -> Function:
    return lambda *xs: narrow(function(*[widen(x, fmt).astype(np.float64) for x in xs]), fmt)


def operation(name: str, fmt: FloatFormat | None, dtype: DType) -> Function:
    """One of `arith.BINARY` or `arith.MATH`, on floats of that format or else on integers."""
    if fmt is not None:
        if name in _ON_SIGN:
            return _on_sign(_ON_SIGN[name], fmt, dtype)
        if name in _ARITHMETIC:
            return _rounded(_ARITHMETIC[name], fmt)
        return _in_f64(_TRANSCENDENTAL[name], fmt)
    if found := (_BOOLEAN if dtype.kind == "b" else _BITWISE).get(name):
        return found
    if name in _SIGNED and dtype.kind != "b":
        return _SIGNED[name]
    function, read = (_SIGNED[name], signed) if name in _SIGNED else (_UNSIGNED[name], unsigned)
    return lambda *xs: wrapped(function(*map(read, xs)), dtype)


def _clamp(fmt: FloatFormat, propagate_nan: bool) -> Function:
    names = ("minimumf", "maximumf") if propagate_nan else ("minnumf", "maxnumf")
    least, most = (_ARITHMETIC[name] for name in names)
    return _rounded(lambda x, low, high: least(most(x, low), high), fmt)


# ---- Comparisons ----

_RELATIONS: dict[str, Function] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


def _compare_integers(predicate: str) -> Function:
    relation, read = _RELATIONS[predicate[-2:]], unsigned if predicate[0] == "u" else signed
    return lambda x, y: relation(read(x), read(y))


def _compare_floats(predicate: str, fmt: FloatFormat) -> Function:
    def compare(x: Array, y: Array) -> Array:
        x, y = widen(x, fmt), widen(y, fmt)
        relation = _RELATIONS.get(predicate[1:])
        holds = relation(x, y) if relation else predicate in ("ord", "true")
        unordered = np.isnan(x) | np.isnan(y)
        return (
            holds | unordered if predicate[0] == "u" or predicate == "true" else holds & ~unordered
        )

    return compare


# ---- Conversions ----


def _to_float(x: Array, fmt: FloatFormat) -> Array:
    if x.itemsize == 8 and fmt.bits < 64:
        # Bits that f64 would round away become one sticky bit, so that there is one rounding.
        low = x.dtype.type(0x7FF)
        x = np.where(np.abs(x.astype(np.float64)) < 2.0**53, x, (x | (x & low) + low) & ~low)
    return narrow(x.astype(np.float64), fmt)


def _to_integer(x: Array, bits: int, is_signed: bool) -> Array:
    least, beyond = (-(1 << bits - 1), 1 << bits - 1) if is_signed else (0, 1 << bits)
    kind: Any = np.int64 if is_signed else np.uint64
    x = x.astype(np.float64)
    inside = np.where(np.isnan(x) | (x >= float(beyond)), 0, np.maximum(x, float(least)))
    return np.where(x >= float(beyond), kind(beyond - 1), inside.astype(kind))


def _cast(op: arith.CastOp | tt.FpToFpOp, name: str) -> Function:
    source, target, dtype = format_of(op.source), format_of(op.result), dtype_of(op.result)
    if name in ("bitcast", "int_to_ptr", "ptr_to_int"):
        return lambda x: x.view(dtype) if x.itemsize == dtype.itemsize else x.astype(dtype)
    read = unsigned if "ui" in name else signed
    if source and target:
        toward_zero = getattr(op, "rounding", None) == "rtz"
        return lambda x: narrow(widen(x, source), target, toward_zero)
    if target:
        return lambda x: _to_float(read(x), target)
    if source:
        bits = bits_of(op.result)
        return lambda x: wrapped(_to_integer(widen(x, source), bits, read is signed), dtype)
    return lambda x: wrapped(read(x), dtype)


def function_of(op: arith.ElementwiseOp) -> Function:
    """What the op computes. Pointers are their addresses. Call it with NumPy's warnings off."""
    name, fmt = op.mnemonic, format_of(op.operands[0])
    match op:
        case arith.BinaryOp() | arith.MathOp():
            return operation(name, fmt, dtype_of(op.result))
        case arith.CastOp() | tt.FpToFpOp():
            return _cast(op, name)
        case arith.CmpIOp():
            return _compare_integers(op.predicate)
        case arith.CmpFOp() if fmt:
            return _compare_floats(op.predicate, fmt)
        case arith.SelectOp():
            return np.where
        case tt.ClampFOp() if fmt:
            return _clamp(fmt, bool(op.propagate_nan))
        case xe.WidenE4M3Op() if fmt:
            return lambda x: (widen(x, fmt) / op.FACTOR).astype(np.float16)
        case tt.AddPtrOp():
            size = bytes_of(pointee_of(op.pointer))
            return lambda address, offset: address + signed(offset).astype(np.int64) * size
        case _:
            raise error_at(op, UnsupportedError, f"the interpreter cannot run {op.name}")
