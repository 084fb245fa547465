"""Widens e4m3 four values at a time, where no multiplication has to follow."""

from ...dialects import arith
from ...dialects.builder import Builder
from ...dialects.types import f16, i32, length_of
from ..rewriting import Replacement, Rules
from ..tile.fp8_bias import FACTOR, widened_e4m3
from .bits import as_integer

RULES = Rules()


@RULES.rule
def widen_without_bias(op: arith.BinaryOp, b: Builder) -> Replacement:
    """An e4m3 value divided by 256 is an f16 with the same fields."""
    if op.name != "arith.mulf" or (source := widened_e4m3(op.lhs)) is None:
        return None
    if arith.constant_bits(op.rhs) != arith.to_bits(1 / FACTOR, f16) or length_of(source) % 4:
        return None
    words = b.repack(as_integer(b, source), i32)
    magnitudes = b.and_(words, 0x7F7F7F7F)
    # NaN is all ones, which carry into the fifth exponent bit.
    fields = b.or_(magnitudes, b.and_(b.add(magnitudes, 0x01010101), 0x80808080))
    parts = [
        b.repack(b.or_(b.and_(moved, 0x7F807F80), b.and_(signs, 0x80008000)), f16)
        for moved, signs in [(b.shl(fields, 7), b.shl(words, 8)), (b.shr(fields, 1), words)]
    ]
    count = 2 * length_of(words)
    return b.pick(parts, [part * count + n for n in range(count) for part in range(2)])
