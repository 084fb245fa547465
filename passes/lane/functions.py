"""The f32 exponentials and what follows from them, each way as fast as its device allows.

On the CPU they are inline, since a call would spill every vector register. docs/numbers.md has the
bounds.
"""

import math
from collections.abc import Sequence

from xdsl.ir import SSAValue

from ...core.formats import F32
from ...dialects import arith, tt
from ...dialects.builder import Builder
from ...dialects.module import target_of
from ...dialects.types import element_of, f32
from ..rewriting import Replacement, Rules
from .bits import as_float, as_integer

RULES = Rules()
OPENCL = "OpenCL.std"

# Minimax fits for the least relative error (9.2e-8), with the constant term fixed at 1.
_EXP_NEAR_ZERO = (1.0, 0.999999707, 0.499991493, 0.166676365, 0.0418979651, 0.00829030823)
_EXP2_NEAR_ZERO = (1.0, 0.693146978, 0.240222421, 0.0555073374, 0.00967151281, 0.00132647272)
# Likewise (2**x - 1) / x, to 1.3e-8, and log2(erfc(x)) / x from 0 to 4, which leaves 3.7e-8 in erf.
# fmt: off
_EXP2_SLOPE = (0.693147182, 0.240226492, 0.0555036739, 0.00961830933, 0.00133873837, 0.000153829358)
_LOG2_ERFC = (
    -1.62790704, -0.918444693, -0.148321584, 0.0278522875, -0.000265258219, -0.00182804128,
    0.000557304011, -5.97464932e-05,
)
# fmt: on
_LN2 = math.log(2)
_LN2_HIGH = float(F32.decode(F32.encode(_LN2)))


def call(b: Builder, instruction: str, *arguments: SSAValue) -> SSAValue:
    """An instruction of OpenCL.std whose result has the type of its first argument."""
    op = tt.ExternElementwiseOp(instruction, arguments, element_of(arguments[0]))
    op.libname = OPENCL
    return b.value(op)


def polynomial(b: Builder, x: SSAValue, coefficients: Sequence[float]) -> SSAValue:
    total = b.like(coefficients[-1], x)
    for coefficient in reversed(coefficients[:-1]):
        total = b.math("fma", total, x, coefficient)
    return total


@RULES.rule
def exponential(op: arith.MathOp, b: Builder) -> Replacement:
    if op.name not in ("math.exp", "math.exp2") or element_of(op.result) != f32:
        return None
    x, natural = op.arguments[0], op.name == "math.exp"
    if target_of(op).is_gpu:
        return b.math("exp2", b.mul(x, 1 / _LN2)) if natural else None
    return _inline_exponential(b, x, natural)


def _inline_exponential(b: Builder, x: SSAValue, natural: bool) -> SSAValue:
    """2**n times a polynomial in what is left of x."""
    unit = _LN2 if natural else 1.0
    # Selects, unlike min and max, keep NaN and are one instruction each.
    x = b.select(b.compare("olt", x, -126 * unit), -126 * unit, x)
    x = b.select(b.compare("ogt", x, 129 * unit), 129 * unit, x)
    # Adding this rounds to a whole n, and leaves the exponent field of 2**(n - 1) in the low bits.
    # That field is zero at the lower limit, and that of infinity at the upper.
    shifter = 1.5 * 2**23 + F32.bias - 1
    shifted = b.math("fma", x, 1 / unit, shifter) if natural else b.add(x, shifter)
    n = b.sub(shifted, shifter)
    if natural:
        rest = b.math("fma", n, _LN2_HIGH - _LN2, b.math("fma", n, -_LN2_HIGH, x))
    else:
        rest = b.sub(x, n)
    twice = polynomial(b, rest, [2 * c for c in (_EXP_NEAR_ZERO if natural else _EXP2_NEAR_ZERO)])
    return b.mul(twice, as_float(b, b.shl(as_integer(b, shifted), 23), F32))


@RULES.rule
def saturating_function(op: arith.MathOp, b: Builder) -> Replacement:
    """erf and tanh are odd, and come within rounding of 1 by 4 and by 10."""
    end = {"math.erf": 4.0, "math.tanh": 10.0}.get(op.name)
    if end is None or element_of(op.result) != f32 or target_of(op).is_gpu:
        return None
    size = b.math("absf", x := op.arguments[0])
    size = b.select(b.compare("ogt", size, end), end, size)
    if op.name == "math.erf":
        found = _exp2_minus_one(b, b.mul(size, polynomial(b, size, _LOG2_ERFC)))
    else:
        below = _exp2_minus_one(b, b.mul(size, -2 / _LN2))
        found = b.binary("divf", below, b.add(below, 2.0))
    return b.math("copysign", found, x)


def _exp2_minus_one(b: Builder, x: SSAValue) -> SSAValue:
    """For x from -126 to 0. Near 0 it keeps its relative precision."""
    shifter = 1.5 * 2**23 + F32.bias
    shifted = b.add(x, shifter)
    rest = b.sub(x, b.sub(shifted, shifter))
    power = as_float(b, b.shl(as_integer(b, shifted), 23), F32)
    return b.math("fma", b.mul(power, rest), polynomial(b, rest, _EXP2_SLOPE), b.sub(power, 1.0))
