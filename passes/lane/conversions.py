"""Conversions to and from narrow floats: in hardware where that is exact, else without branches.

Every conversion rounds once. One that takes two steps rounds the first to odd, which leaves a
trace of the lost bits for the second to see.
"""

from xdsl.ir import Attribute, SSAValue

from ...core.formats import BF16, E2M1, E4M3, E5M2, F16, F32, F64, FloatFormat, Specials
from ...core.targets import Feature, Target
from ...dialects import arith, tt, xe
from ...dialects.builder import Builder
from ...dialects.types import (
    FLOAT_TYPES,
    bits_of,
    element_of,
    f16,
    f32,
    format_of,
    i8,
    i16,
    i32,
    integer,
    length_of,
)
from ..rewriting import Replacement, Rules
from .bits import as_float, as_integer, interleaved, is_nan, is_narrow, shift_out_rounding
from .packed import e2m1_fields_as_f32, fields_as_f16

RULES = Rules()


@RULES.rule
def float_to_float(op: arith.CastOp | tt.FpToFpOp, b: Builder, target: Target) -> Replacement:
    """Leaves only the conversions that the target has as one instruction."""
    if op.name not in ("arith.extf", "arith.truncf", "tt.fp_to_fp"):
        return None
    source, result = _format(op.source), _format(op.result)
    toward_zero = isinstance(op, tt.FpToFpOp) and op.rounding == "rtz"
    if source is result:
        return op.source
    if isinstance(constant := op.source.owner, arith.ConstantOp):
        bits = result.encode(source.decode(constant.bits), toward_zero)
        return b.from_bits(bits.tolist(), op.result.type)
    if _is_native(source, result, toward_zero, target):
        return None
    if source is F64:
        single = _shorten(b, op.source, f32, toward_zero)
        return _from_single(b, single, result, toward_zero, target)
    if source.bits == 8 and result is F16:
        return _widen_byte(b, op.source, f16, target)
    single = _to_single(b, op.source, target)
    if source.bits == 8 and result is BF16:
        return _exactly_to_bf16(b, single, target)
    return _from_single(b, single, result, toward_zero, target)


def _format(item: SSAValue | Attribute) -> FloatFormat:
    fmt = format_of(item)
    assert fmt is not None
    return fmt


def _is_native(source: FloatFormat, result: FloatFormat, toward_zero: bool, target: Target) -> bool:
    pair = {source, result}
    if pair <= {F16, F32, F64}:
        return (source, result) != (F64, F16)  # Xe has no such instruction, and would round twice
    if toward_zero and result.bits < source.bits:
        return False
    if pair == {BF16, F32}:
        return target.has(Feature.BF16_CONVERSION)
    return pair in ({F16, E4M3}, {F16, E5M2}) and target.has(Feature.FP8_CONVERSION)


# ---- Widening ----


def _to_single(b: Builder, value: SSAValue, target: Target) -> SSAValue:
    source = _format(value)
    if source.bits == 8:
        return _widen_byte(b, value, f32, target)
    if source is BF16 and not target.has(Feature.BF16_CONVERSION):
        return as_float(b, b.shl(b.cast("extui", as_integer(b, value), i32), 16), F32)
    return b.convert(value, f32)


def _widen_byte(b: Builder, value: SSAValue, element: Attribute, target: Target) -> SSAValue:
    """An fp8 value as f16 or f32."""
    source = _format(value)
    if _is_native(source, F16, False, target):
        return b.convert(b.convert(value, f16), element)
    byte = as_integer(b, value)
    if source in (E4M3, E5M2):
        return _widen_by_fields(b, byte, source, element, target)
    return b.convert(_widen_fnuz(b, byte, source), element)


def _widen_by_fields(
    b: Builder, packed: SSAValue, fmt: FloatFormat, element: Attribute, target: Target
) -> SSAValue:
    """Moves each value's fields to where a wider float has them, and multiplies to mend the bias.

    Subnormals stay subnormals on the way. In f32 that is free on a GPU, but slow on some CPUs.
    A GPU also shifts values straight out of words or pairs of bytes, which saves it splitting them.
    """
    carrier = F32 if target.is_gpu and fmt is E2M1 and element == f32 else F16
    if target.is_gpu and length_of(packed) % 4 == 0:
        if carrier is F32:
            found = e2m1_fields_as_f32(b, packed)
        else:
            is_finished = fmt is E5M2 and element == f16
            found = b.convert(fields_as_f16(b, packed, fmt, in_pairs=is_finished), element)
        return found if fmt is E5M2 else b.mul(found, 2.0 ** (carrier.bias - fmt.bias))
    if target.is_gpu and length_of(packed) % 2 == 0:
        packed = b.repack(packed, i16)
    words = b.cast("extui", packed, integer(carrier.bits))
    gap = carrier.exponent_bits - fmt.exponent_bits
    magnitude = (fmt.sign_bit - 1) << (carrier.mantissa_bits - fmt.mantissa_bits)
    parts: list[SSAValue] = []
    for low in range(0, bits_of(packed), fmt.bits):
        top = b.shl(words, carrier.bits - fmt.bits - low)
        bits = b.and_(b.binary("shrsi", top, gap), carrier.sign_bit | magnitude)
        if fmt is E4M3:  # NaN is all ones, which carry into the fifth exponent bit
            bits = b.or_(bits, b.and_(b.add(bits, 0x80), 0x4000))
        part = b.convert(as_float(b, bits, carrier), element)
        parts.append(b.mul(part, 2.0 ** (carrier.bias - fmt.bias)) if gap else part)
    return interleaved(b, parts)


def _widen_fnuz(b: Builder, byte: SSAValue, fmt: FloatFormat) -> SSAValue:
    word = b.cast("extsi", byte, i32)
    magnitude = b.and_(word, 0x7F)
    normal = b.add(b.shl(magnitude, 23 - fmt.mantissa_bits), (F32.bias - fmt.bias) << 23)
    subnormal = b.mul(b.cast("sitofp", magnitude, f32), float(fmt.decode(1)))
    is_normal = b.compare("uge", magnitude, 1 << fmt.mantissa_bits)
    bits = b.or_(b.select(is_normal, normal, as_integer(b, subnormal)), b.and_(word, F32.sign_bit))
    return as_float(b, b.select(b.compare("eq", word, -fmt.nan_bits), F32.nan_bits, bits), F32)


@RULES.rule
def unpack_fp4(op: xe.UnpackFp4Op, b: Builder, target: Target) -> Replacement:
    element = element_of(op.result)
    found = _widen_by_fields(b, op.source, E2M1, f16 if element == f16 else f32, target)
    if _format(element) is BF16:
        return _exactly_to_bf16(b, found, target)
    return b.convert(found, element)


# ---- Narrowing ----


def _shorten(b: Builder, value: SSAValue, element: Attribute, toward_zero: bool) -> SSAValue:
    """The first of two narrowing steps."""
    cut = b.value(tt.FpToFpOp(value, element, "rtz"))
    if toward_zero:
        return cut
    bits = as_integer(b, cut)
    inexact = b.compare("une", b.convert(cut, element_of(value)), value)
    return as_float(b, b.select(inexact, b.or_(bits, 1), bits), _format(element))


def _with_sticky_bit(b: Builder, bits: SSAValue, low: SSAValue | int) -> SSAValue:
    """Clears the `low` bits, and sets the next one if any of them was set."""
    mask = b.like(low, bits)
    return b.and_(b.or_(bits, b.add(b.and_(bits, mask), mask)), b.not_(mask))


def _from_single(
    b: Builder, single: SSAValue, result: FloatFormat, toward_zero: bool, target: Target
) -> SSAValue:
    element = FLOAT_TYPES[result]
    if result.bits >= 32:
        return b.convert(single, element)
    if _is_native(F32, result, toward_zero, target):
        if toward_zero:
            return b.value(tt.FpToFpOp(single, element, "rtz"))
        return b.convert(single, element)
    bits = as_integer(b, single)
    if result is BF16:
        upper = b.shr(bits, 16) if toward_zero else shift_out_rounding(b, bits, 16)
        upper = b.select(is_nan(b, single), BF16.nan_bits, upper)
        return as_float(b, b.cast("trunci", upper, i16), BF16)
    if _is_native(F16, result, toward_zero, target):
        # Six mantissa bits are exact in f16 down to a quarter of the least fp8 value.
        odd = as_float(b, _with_sticky_bit(b, bits, (1 << 17) - 1), F32)
        return b.convert(b.convert(odd, f16), element)
    return as_float(b, _to_byte(b, single, result, toward_zero), result)


def _exactly_to_bf16(b: Builder, single: SSAValue, target: Target) -> SSAValue:
    if target.has(Feature.BF16_CONVERSION):
        return b.convert(single, FLOAT_TYPES[BF16])
    return as_float(b, b.cast("trunci", b.shr(as_integer(b, single), 16), i16), BF16)


def _to_byte(b: Builder, single: SSAValue, fmt: FloatFormat, toward_zero: bool) -> SSAValue:
    """Lets an f32 addition do the rounding.

    The addend's last place is worth as much as the result's, and its own low byte holds the
    result's exponent field, so the low byte of the sum is the result's magnitude.
    """
    dropped = 23 - fmt.mantissa_bits
    least_normal = (F32.bias + 1 - fmt.bias) << 23
    magnitude = b.binary("minnumf", b.math("absf", single), fmt.largest)
    exponent = b.binary("maxsi", b.and_(as_integer(b, magnitude), 0xFF << 23), least_normal)
    rebias = (dropped << 23) + (-(least_normal >> dropped) & 0xFF)
    addend = as_float(b, b.add(b.add(exponent, b.shr(exponent, dropped)), rebias), F32)
    total = b.add(magnitude, addend)
    code = as_integer(b, total)
    if toward_zero:
        went_up = b.compare("ogt", b.sub(total, addend), magnitude)
        code = b.select(went_up, b.sub(code, 1), code)
    code = b.select(is_nan(b, single), fmt.nan_bits, code)
    signed = b.or_(code, b.and_(b.shr(as_integer(b, single), 24), 0x80))
    if fmt.specials is Specials.NAN_FOR_MINUS_ZERO:
        signed = b.select(b.compare("eq", b.and_(code, 0xFF), 0), code, signed)
    return b.cast("trunci", signed, i8)


# ---- Integers ----


@RULES.rule
def integer_and_narrow_float(op: arith.CastOp, b: Builder) -> Replacement:
    """These go by way of f32."""
    name, element = op.mnemonic, element_of(op.result)
    if name in ("fptosi", "fptoui") and is_narrow(op.source):
        return b.cast(name, b.convert(op.source, f32), element)
    if name not in ("sitofp", "uitofp") or not is_narrow(op.result):
        return None
    value, width = op.source, bits_of(op.source)
    if width > 24 and _format(element) is BF16:
        sign = b.binary("shrsi", value, width - 1) if name == "sitofp" else 0
        leading = b.math("ctlz", b.or_(b.xor(value, sign), 1))
        beyond_single = b.shr(b.constant(-1 % (1 << width) >> 23, value.type), leading)
        value = _with_sticky_bit(b, value, beyond_single)
    single = b.cast(name, value, f32)
    return b.convert(single, element)


@RULES.rule
def nan_to_unsigned(op: arith.CastOp, b: Builder) -> Replacement:
    """The CPU device's conversion to u32 turns NaN into 2**31, so NaN is removed first."""
    if op.name != "arith.fptoui" or bits_of(op.result) != 32:
        return None
    inner = op.source.owner
    if isinstance(inner, arith.BINARY["maxnumf"]) and arith.constant_bits(inner.rhs) == 0:
        return None
    return b.cast("fptoui", b.binary("maxnumf", op.source, 0.0), i32)
