"""Conversions of fp8e4b15. MLIR has no such type, so the IR holds its bits in an i8.

It has the bias of f16, so its fields are those of an f16 that is shifted by one place.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import ir
from .context import builder

if TYPE_CHECKING:
    from xdsl.ir import SSAValue

#: As in Triton, conversions stop one step short of all ones, and NaN gives this too.
LARGEST = 1.75
_MANTISSA_BITS, _LEAST_NORMAL = 3, 2.0**-14


def to_f16(byte: SSAValue) -> SSAValue:
    b = builder()
    word = b.shl(b.cast("extsi", byte, ir.types.i16), 7)
    return b.cast("bitcast", b.and_(word, 0xBF80), ir.types.f16)


def from_float(x: SSAValue, toward_zero: bool) -> SSAValue:
    """From f32 or f64. Adding a number whose last place is worth the result's does the rounding."""
    b, types = builder(), ir.types
    fmt = types.format_of(x)
    assert fmt is not None
    word, element = types.integer(fmt.bits), types.element_of(x)
    size = b.binary("minnumf", b.math("absf", x), LARGEST)
    normal = b.cast("bitcast", b.binary("maxnumf", size, _LEAST_NORMAL), word)
    binade = b.cast("bitcast", b.and_(normal, -1 << fmt.mantissa_bits), element)
    addend = b.mul(binade, 2.0 ** (fmt.mantissa_bits - _MANTISSA_BITS))
    rounded = b.sub(b.add(size, addend), addend)
    code = b.shr(b.cast("bitcast", b.convert(rounded, types.f16), types.i16), 7)
    if toward_zero:
        code = b.select(b.compare("ogt", rounded, size), b.sub(code, 1), code)
    is_negative = b.compare("slt", b.cast("bitcast", x, word), 0)
    return b.cast("trunci", b.select(is_negative, b.or_(code, 0x80), code), types.i8)
