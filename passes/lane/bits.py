"""Looking at a float's bits."""

from xdsl.ir import SSAValue

from ...core.formats import FloatFormat
from ...dialects.builder import Builder
from ...dialects.types import FLOAT_TYPES, Typed, bits_of, format_of, integer, length_of


def as_integer(b: Builder, value: SSAValue) -> SSAValue:
    return b.cast("bitcast", value, integer(bits_of(value)))


def as_float(b: Builder, bits: SSAValue, fmt: FloatFormat) -> SSAValue:
    return b.cast("bitcast", bits, FLOAT_TYPES[fmt])


def is_nan(b: Builder, value: SSAValue) -> SSAValue:
    return b.compare("une", value, value)


def is_narrow(item: Typed) -> bool:
    """Whether these are floats that devices only store and convert: bf16 or fp8."""
    fmt = format_of(item)
    return fmt is not None and fmt.mantissa_bits < 10


def shift_out_rounding(b: Builder, bits: SSAValue, count: SSAValue | int) -> SSAValue:
    """`bits / 2**count`, rounded to nearest even."""
    half = b.shl(b.like(1, bits), b.sub(b.like(count, bits), 1))
    odd = b.and_(b.shr(bits, count), 1)
    return b.shr(b.add(b.add(bits, b.sub(half, 1)), odd), count)


def interleaved(b: Builder, parts: list[SSAValue]) -> SSAValue:
    """The first register of each part, then the second of each, and so on."""
    count = length_of(parts[0])
    return b.pick(parts, [part * count + n for n in range(count) for part in range(len(parts))])
