"""Which type of the matrix engine serves which pair of operand formats, on which target.

Formats are spelled as `xe.dpas` spells them: f16, bf16, tf32, s8, u8, e4m3, e5m2 and e2m1, and
beside those f32, f64 and i32.
"""

from typing import NamedTuple

from .formats import BF16, F16, F32, F64, FORMATS, TF32
from .targets import Feature, Target


class Engine(NamedTuple):
    """One DPAS instruction."""

    formats: tuple[str, str]
    k: int


class _Row(NamedTuple):
    formats: tuple[str, ...]  # the two operands may be any two of these
    k: int
    accumulators: tuple[str, ...]
    plain: Feature | None  # what a target needs for it without scales
    scaled: Feature | None = None


_TABLE = (
    _Row(("f16",), 16, ("f32", "f16"), Feature.DPAS, Feature.DPAS_SCALED),
    _Row(("bf16",), 16, ("f32", "bf16"), Feature.DPAS, Feature.DPAS_SCALED),
    _Row(("tf32",), 8, ("f32",), Feature.DPAS_TF32),
    _Row(("s8", "u8"), 32, ("i32",), Feature.DPAS),
    _Row(("e4m3", "e5m2"), 32, ("f32",), Feature.DPAS_FP8, Feature.DPAS_SCALED),
    _Row(("e2m1",), 64, ("f32",), None, Feature.DPAS_SCALED),
)

#: How many values along K share a scale in the scaled instruction.
SCALE_GROUP = 32

#: For each operand format, the K of one instruction.
DEPTHS = {name: row.k for row in _TABLE for name in row.formats}


def engine_for(
    a_format: str, b_format: str, accumulator: str, target: Target, scaled: bool = False
) -> Engine | None:
    """The instruction that takes these operands as they are, or None if there is none."""
    for row in _TABLE:
        if a_format in row.formats and b_format in row.formats:
            feature = row.scaled if scaled else row.plain
            if feature is None or not (target.has(Feature.DPAS) and target.has(feature)):
                return None
            # The 8-lane engine and the scaled instruction have only 32-bit accumulators.
            narrow_too = target.lanes > 8 and not scaled
            if accumulator in (row.accumulators if narrow_too else row.accumulators[:1]):
                return Engine((a_format, b_format), row.k)
    return None


def common_format(a_format: str, b_format: str, scaled: bool = False) -> str:
    """The narrowest of f16, bf16, tf32, f32 and f64 that holds the values of both operands.

    Scales span the exponents of f32, which rules f16 out.
    """
    pair = [fmt for fmt in FORMATS if fmt.short in (a_format, b_format)]
    holders = (wide for wide in (F16, BF16, TF32, F32)[scaled:] if all(map(wide.holds, pair)))
    return next(holders, F64).short if len(pair) == len({a_format, b_format}) else F64.short
