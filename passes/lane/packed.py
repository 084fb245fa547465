"""Widens fp8 and fp4 a 32-bit word at a time: each instruction serves two f16 values.

Each function moves the fields of every value to where an f16 has them, and leaves the bias as it
was. The two halves of a resulting word come from the two halves of the packed one.
"""

from collections.abc import Callable

from xdsl.ir import SSAValue

from ...core.formats import E2M1, E4M3, E5M2, F32, FloatFormat
from ...dialects import xe
from ...dialects.builder import Builder
from ...dialects.types import f16, i8, i16, i32, length_of
from ..rewriting import Replacement, Rules
from .bits import as_float, as_integer, interleaved

RULES = Rules()


#: Keeps these bits of both halves of each word.
Mask = Callable[[SSAValue, int], SSAValue]


def _e5m2(b: Builder, words: SSAValue, mask: Mask) -> list[SSAValue]:
    return [mask(moved, 0xFF00) for moved in (b.shl(words, 8), words)]


def _e4m3(b: Builder, words: SSAValue, _: Mask) -> list[SSAValue]:
    """The sign lands in the fifth exponent bit, and one subtraction says which bits to flip.

    It flips that bit and the sign bit of a negative number. For NaN, it leaves that bit set.
    """
    fields = [b.and_(moved, 0x7F807F80) for moved in (b.shl(words, 7), b.shr(words, 1))]
    return [b.xor(each, b.and_(b.sub(0x3F7F3F7F, each), 0xC000C000)) for each in fields]


def _e2m1(b: Builder, words: SSAValue, mask: Mask) -> list[SSAValue]:
    """An addition carries each sign to the top of its byte."""
    nibbles = [b.and_(moved, 0x1E1E1E1E) for moved in (b.shl(words, 1), b.shr(words, 3))]
    high = [b.add(each, 0x70707070) for each in nibbles]
    return [mask(moved, 0x8E00) for moved in (*(b.shl(each, 8) for each in high), *high)]


_DECODERS = {E5M2: _e5m2, E4M3: _e4m3, E2M1: _e2m1}


def fields_as_f16(b: Builder, packed: SSAValue, fmt: FloatFormat, in_pairs: bool) -> SSAValue:
    """The values in whole words of bytes, each divided by 2 to the difference of the biases.

    A DPAS or a store takes them `in_pairs`. Float arithmetic takes them one by one, and then the
    last mask is applied on each half, which saves a move.
    """

    def mask(words: SSAValue, bits: int) -> SSAValue:
        return b.and_(words, bits * 0x10001) if in_pairs else b.and_(b.repack(words, i16), bits)

    parts = _DECODERS[fmt](b, b.repack(packed, i32), mask)
    return interleaved(b, [b.repack(part, f16) for part in parts])


def e2m1_fields_as_f32(b: Builder, packed: SSAValue) -> SSAValue:
    """Likewise for f32. Widening a byte puts its sign everywhere, and is free in an operand."""
    words = b.repack(packed, i32)
    tops = (b.cast("extsi", b.repack(each, i8), i32) for each in (b.shl(words, 4), words))
    return interleaved(b, [as_float(b, b.and_(b.shl(top, 18), 0x81C00000), F32) for top in tops])


@RULES.rule
def widen_without_bias(op: xe.WidenE4M3Op, b: Builder) -> Replacement:
    if length_of(source := op.source) % 4:
        return b.mul(b.convert(source, f16), 1 / op.FACTOR)
    return fields_as_f16(b, as_integer(b, source), E4M3, in_pairs=True)
