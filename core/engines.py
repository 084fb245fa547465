"""Which type of the matrix engine serves which pair of operand formats, on which target."""

from typing import NamedTuple

from .formats import BF16, E2M1, E4M3, E5M2, F16, F32, F64, TF32, FloatFormat
from .targets import Feature, Target


class IntegerFormat(NamedTuple):
    short: str  # s or u, and the width


Format = FloatFormat | IntegerFormat
_S8, _U8, _S32 = map(IntegerFormat, ("s8", "u8", "s32"))


class Engine(NamedTuple):
    """One DPAS instruction."""

    formats: tuple[Format, Format]
    k: int


class _Row(NamedTuple):
    formats: tuple[Format, ...]  # the two operands may be any two of these
    k: int
    accumulators: tuple[Format, ...]
    plain: Feature | None  # what a target needs for it without scales
    scaled: Feature | None = None


_TABLE = (
    _Row((F16,), 16, (F32, F16), Feature.DPAS, Feature.DPAS_SCALED),
    _Row((BF16,), 16, (F32, BF16), Feature.DPAS, Feature.DPAS_SCALED),
    _Row((TF32,), 8, (F32,), Feature.DPAS_TF32),
    _Row((_S8, _U8), 32, (_S32,), Feature.DPAS),
    _Row((E4M3, E5M2), 32, (F32,), Feature.DPAS_FP8, Feature.DPAS_SCALED),
    _Row((E2M1,), 64, (F32,), None, Feature.DPAS_SCALED),
)

#: How many values along K share a scale in the scaled instruction.
SCALE_GROUP = 32

#: For each operand format, by its name in `xe.dpas`, the K of one instruction.
DEPTHS = {fmt.short: row.k for row in _TABLE for fmt in row.formats}


def engine_for(
    pair: tuple[Format, Format], accumulator: Format, target: Target, scaled: bool = False
) -> Engine | None:
    """The instruction that takes these operands as they are, or None if there is none."""
    for row in _TABLE:
        if all(fmt in row.formats for fmt in pair):
            feature = row.scaled if scaled else row.plain
            if feature is None or not (target.has(Feature.DPAS) and target.has(feature)):
                return None
            # The 8-lane engine and the scaled instruction have only 32-bit accumulators.
            narrow_too = target.lanes > 8 and not scaled
            if accumulator in (row.accumulators if narrow_too else row.accumulators[:1]):
                return Engine(pair, row.k)
    return None


def common_format(pair: tuple[Format, Format], scaled: bool = False) -> FloatFormat:
    """The narrowest of f16, bf16, tf32, f32 and f64 that holds the values of two float operands.

    Scales span the exponents of f32, which rules f16 out.
    """
    floats = [fmt for fmt in pair if isinstance(fmt, FloatFormat)]
    holders = (wide for wide in (F16, BF16, TF32, F32)[scaled:] if all(map(wide.holds, floats)))
    return next(holders, F64)
