"""Converts the small integers that a kernel cuts out of bytes or words, as of quantized weights."""

from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from ...core.formats import F16
from ...dialects import arith, xe
from ...dialects.builder import Builder
from ...dialects.types import bits_of, element_of, f16, f32, i16, i32, length_of, with_element
from ..rewriting import replace
from .bits import as_float, interleaved

_MAX_DEPTH = 8
_F16_INTEGERS = 1 << F16.mantissa_bits


class _Field(NamedTuple):
    value: SSAValue  # as i32
    is_small: bool  # sure to be from 0 to 255
    is_cut: bool  # whether a shift or a mask made it


def _field(b: Builder, value: SSAValue, is_signed: bool, depth: int = _MAX_DEPTH) -> _Field:
    """An integer of up to 32 bits, worked out in words. An op on bytes costs a GPU moves."""
    op, width = value.owner, bits_of(value)
    if isinstance(op, arith.ConstantOp):
        bits = [arith.signed(n, width) if is_signed else n for n in op.bits]
        is_small = min(bits) >= 0 and max(bits) < 256
        return _Field(b.from_bits(bits, with_element(value, i32)), is_small, False)
    if depth and isinstance(op, xe.PickOp):
        each = [_field(b, operand, is_signed, depth - 1) for operand in op.operands]
        picked = b.pick([field.value for field in each], op.indices)
        return _Field(picked, all(x.is_small for x in each), any(x.is_cut for x in each))
    name = op.mnemonic if depth and isinstance(op, arith.CastOp | arith.BinaryOp) else ""
    extends = name == "extui" or (name == "extsi" and is_signed)
    if isinstance(op, arith.CastOp) and extends and bits_of(op.source) > 1:
        return _field(b, op.source, name == "extsi", depth - 1)
    if isinstance(op, arith.BinaryOp) and name == "andi":
        x, y = (_field(b, operand, is_signed, depth - 1) for operand in op.operands)
        return _Field(b.and_(x.value, y.value), x.is_small or y.is_small, True)
    if isinstance(op, arith.BinaryOp) and name in ("shrui", "shrsi"):
        count = arith.constant_bits(op.rhs)
        loses_sign = name == "shrui" and count is not None and count % width > 0
        if width == 32 or loses_sign or is_signed == (name == "shrsi"):
            x = _field(b, op.lhs, name == "shrsi", depth - 1)
            amount = op.rhs if width == 32 else b.and_(b.resize(op.rhs, i32), width - 1)
            return _Field(b.binary(name, x.value, amount), x.is_small, True)
    is_byte = width == 8 and not is_signed
    if width != 8 or length_of(value) % 4:
        return _Field(b.resize(value, i32, is_signed), is_byte, False)
    words = b.repack(value, i32)
    parts = [
        b.binary("shrsi", b.shl(words, 24 - low), 24)
        if is_signed
        else b.and_(b.shr(words, low), 255)
        for low in range(0, 32, 8)
    ]
    return _Field(interleaved(b, parts), is_byte, False)


def _to_float(op: arith.CastOp, b: Builder) -> SSAValue | None:
    """The bits of n under the exponent of 1024 are 1024 + n, so `x - y` is one f16 subtraction.

    That is how weights lose their zero point. A GPU's conversion to f16 takes two more steps.
    """
    source, element = op.source, element_of(op.result)
    is_signed, inner = op.mnemonic == "sitofp", source.owner
    terms = source, b.like(0, source)
    if is_signed and isinstance(inner, arith.BinaryOp) and inner.mnemonic == "subi":
        terms = inner.lhs, inner.rhs
    x, y = (_field(b, term, is_signed) for term in terms)
    if not (x.is_cut and x.is_small and y.is_small):
        return None
    if element != f16:
        difference = b.cast("sitofp", b.sub(x.value, y.value), f32)
        return b.convert(difference, element)
    exponent = int(F16.encode(float(_F16_INTEGERS)))
    left, right = (as_float(b, b.or_(b.resize(n.value, i16), exponent), F16) for n in (x, y))
    return b.sub(left, right)


def convert_fields(root: Operation) -> None:
    """Leaves dead ops behind."""
    for op in [op for op in root.walk() if op.name in ("arith.sitofp", "arith.uitofp")]:
        assert isinstance(op, arith.CastOp)
        if 8 <= bits_of(op.source) <= 32 and (found := _to_float(op, Builder.before(op))):
            replace(op, [found])
