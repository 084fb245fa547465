"""The f32 exponentials, each way as fast as its device allows. docs/numbers.md has the bounds."""

import math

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
_LN2 = math.log(2)
_LN2_HIGH = float(F32.decode(F32.encode(_LN2)))


def call(b: Builder, instruction: str, *arguments: SSAValue) -> SSAValue:
    """An instruction of OpenCL.std whose result has the type of its first argument."""
    op = tt.ExternElementwiseOp(instruction, arguments, element_of(arguments[0]))
    op.libname = OPENCL
    return b.value(op)


@RULES.rule
def exponential(op: arith.MathOp, b: Builder) -> Replacement:
    if op.name not in ("math.exp", "math.exp2") or element_of(op.result) != f32:
        return None
    x, natural = op.arguments[0], op.name == "math.exp"
    if target_of(op).is_gpu:
        return b.math("exp2", b.mul(x, 1 / _LN2)) if natural else None
    return _inline_exponential(b, x, natural)


def _inline_exponential(b: Builder, x: SSAValue, natural: bool) -> SSAValue:
    """2**n times a polynomial in what is left of x. A call would spill every vector register."""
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
    *lower, highest = _EXP_NEAR_ZERO if natural else _EXP2_NEAR_ZERO
    twice = b.like(2 * highest, x)
    for coefficient in reversed(lower):
        twice = b.math("fma", twice, rest, 2 * coefficient)
    return b.mul(twice, as_float(b, b.shl(as_integer(b, shifted), 23), F32))
