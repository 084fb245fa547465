"""Widens e4m3 four values at a time, where no multiplication has to follow."""

from ...dialects import xe
from ...dialects.builder import Builder
from ...dialects.types import f16, i32, length_of
from ..rewriting import Replacement, Rules
from .bits import as_integer

RULES = Rules()


@RULES.rule
def widen_without_bias(op: xe.WidenE4M3Op, b: Builder) -> Replacement:
    if length_of(source := op.source) % 4:
        return b.mul(b.convert(source, f16), 1 / op.FACTOR)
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
