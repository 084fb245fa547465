"""f32 division and square root on a GPU, whose own instructions are not correctly rounded."""

import math

from xdsl.ir import SSAValue

from ...core.formats import F32
from ...core.targets import Feature
from ...dialects import arith, xe
from ...dialects.builder import Builder
from ...dialects.module import target_of
from ...dialects.types import element_of, f32, f64, i32, length_of
from ..rewriting import Replacement, Rules
from .bits import as_float, as_integer, shift_out_rounding

RULES = Rules()
_MODERATE = 2.0**96  # the reciprocal of a number between this and its inverse is a normal number
_WORTH_A_BRANCH = 16  # multiplications by a scale that is nearly always 1


def _is_approximate(op: arith.ElementwiseOp) -> bool:
    return element_of(op.result) == f32 and target_of(op).is_gpu


def _reciprocal(b: Builder, x: SSAValue) -> SSAValue:
    """The driver makes one instruction of this, and of no other division."""
    return b.binary("divf", 1.0, x)


@RULES.rule
def divide_by_shared_value(op: arith.BinaryOp, b: Builder) -> Replacement:
    """A divisor that several registers share is inverted once."""
    if op.name != "arith.divf" or not _is_approximate(op):
        return None
    if (bits := arith.constant_bits(op.rhs)) is not None:
        divisor = float(F32.decode(bits))
        return b.mul(op.lhs, 1 / divisor) if 1 / _MODERATE < abs(divisor) < _MODERATE else None
    if not isinstance(pick := op.rhs.owner, xe.PickOp):
        return None
    indices = pick.indices
    distinct = {index: position for position, index in enumerate(dict.fromkeys(indices))}
    if 2 * len(distinct) > length_of(op.rhs):
        return None
    divisors = b.pick(pick.sources, list(distinct))
    magnitude = b.math("absf", divisors)
    scale = b.select(b.compare("ogt", magnitude, _MODERATE), 2.0**-32, b.like(1.0, divisors))
    scale = b.select(b.compare("olt", magnitude, 1 / _MODERATE), 2.0**32, scale)
    inverse = _reciprocal(b, b.mul(divisors, scale))
    spread = [distinct[index] for index in indices]
    if len(distinct) == 1 and len(indices) >= _WORTH_A_BRANCH:
        is_extreme = b.compare("une", scale, 1.0)
        (scaled,) = b.branch(is_extreme, lambda: [b.mul(op.lhs, scale)], lambda: [op.lhs])
        return b.mul(scaled, inverse)
    return b.mul(b.mul(op.lhs, b.pick(scale, spread)), b.pick(inverse, spread))


@RULES.rule
def divide_approximately(op: arith.BinaryOp, b: Builder) -> Replacement:
    if op.name != "tt.approx_divf":
        return None
    if _is_approximate(op):
        return b.mul(op.lhs, _reciprocal(b, op.rhs))
    return b.binary("divf", op.lhs, op.rhs)


@RULES.rule
def round_correctly(op: arith.BinaryOp | arith.MathOp, b: Builder) -> Replacement:
    """f64 has more than twice the digits of f32, so rounding its result again does no harm."""
    if op.name not in ("tt.precise_divf", "tt.precise_sqrt") or not _is_approximate(op):
        return None
    is_root = isinstance(op, arith.MathOp)
    if not target_of(op).has(Feature.F64):
        return _root(b, *op.operands) if is_root else _quotient(b, *op.operands)
    wide = [b.convert(operand, f64) for operand in op.operands]
    return b.convert(b.math("sqrt", *wide) if is_root else b.binary("divf", *wide), f32)


def _is_ordinary(b: Builder, x: SSAValue) -> SSAValue:
    """Positive and finite."""
    return b.and_(b.compare("ogt", x, 0.0), b.compare("olt", x, math.inf))


def _root(b: Builder, x: SSAValue) -> SSAValue:
    """A Newton step comes within one place, and Tuckerman's test picks among the neighbours."""
    tiny = b.compare("olt", x, 2.0**-64)
    square = b.select(tiny, b.mul(x, 2.0**96), x)
    estimate = b.math("sqrt", square)

    def shortfall(first: SSAValue, second: SSAValue) -> SSAValue:
        return b.math("fma", b.math("negf", first), second, square)

    half_inverse = b.mul(_reciprocal(b, estimate), 0.5)
    root = b.math("fma", shortfall(estimate, estimate), half_inverse, estimate)
    below, above = (as_float(b, b.add(as_integer(b, root), step), F32) for step in (-1, 1))
    found = b.select(b.compare("ole", shortfall(below, root), 0.0), below, root)
    found = b.select(b.compare("ogt", shortfall(above, root), 0.0), above, found)
    return b.select(_is_ordinary(b, x), b.select(tiny, b.mul(found, 2.0**-48), found), estimate)


def _normalized(b: Builder, magnitude: SSAValue) -> tuple[SSAValue, SSAValue]:
    """A 24-bit significand with its top bit set, and the biased exponent that goes with it."""
    bits = as_integer(b, magnitude)
    shift = b.binary("maxsi", b.sub(b.math("ctlz", bits), 8), 0)
    bits = b.shl(bits, shift)
    return b.or_(b.and_(bits, (1 << 23) - 1), 1 << 23), b.sub(b.shr(bits, 23), shift)


def _quotient(b: Builder, x: SSAValue, y: SSAValue) -> SSAValue:
    """Divides the significands as integers, to 26 bits and a remainder, and rounds by hand."""
    magnitudes = [b.math("absf", value) for value in (x, y)]
    (top, top_exponent), (bottom, bottom_exponent) = (_normalized(b, m) for m in magnitudes)
    doubled = b.cast("extui", b.compare("ult", top, bottom), i32)
    top = b.shl(top, doubled)
    exponent = b.add(b.sub(b.sub(top_exponent, bottom_exponent), doubled), F32.bias)

    # An estimate that is too low by at most 128 has a remainder that fits in 31 bits.
    inverse = _reciprocal(b, b.cast("sitofp", bottom, f32))
    estimate = b.mul(b.mul(b.cast("sitofp", top, f32), 2.0**25), inverse)
    low = b.sub(b.cast("fptosi", estimate, i32), 64)
    left = b.sub(b.shl(top, 25), b.mul(low, bottom))
    correction = b.binary("divui", left, bottom)
    inexact = b.cast("extui", b.compare("ne", left, b.mul(correction, bottom)), i32)
    digits = b.or_(b.add(low, correction), inexact)

    field = b.binary("minsi", b.binary("maxsi", exponent, 1), 255)
    dropped = b.binary("minsi", b.binary("maxsi", b.sub(3, exponent), 2), 28)
    bits = b.add(shift_out_rounding(b, digits, dropped), b.shl(b.sub(field, 1), 23))
    sign = b.and_(b.xor(as_integer(b, x), as_integer(b, y)), F32.sign_bit)
    found = as_float(b, b.or_(b.binary("minui", bits, 0xFF << 23), sign), F32)
    ordinary = b.and_(*[_is_ordinary(b, magnitude) for magnitude in magnitudes])
    return b.select(ordinary, found, b.binary("divf", x, y))
