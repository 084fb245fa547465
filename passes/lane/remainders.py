"""f32 remainders on the CPU."""

import math
from typing import cast

from xdsl.ir import Operation, SSAValue

from ...dialects import arith
from ...dialects.builder import Builder
from ...dialects.hints import Hint, is_in_fallback
from ...dialects.module import target_of
from ...dialects.types import element_of, f32, i32, length_of
from ..rewriting import Replacement, Rules

RULES = Rules()


@RULES.rule
def remainder_in_vectors(op: arith.BinaryOp, b: Builder) -> Replacement:
    """The CPU's driver takes remainders lane by lane. With a small quotient, one fma is exact."""
    if op.name != "arith.remf" or element_of(op.result) != f32 or target_of(op).is_gpu:
        return None
    if (lanes := length_of(op.result)) == 1 or lanes & lanes - 1 or is_in_fallback(op):
        return None
    x, y = b.math("absf", op.lhs), b.math("absf", op.rhs)
    quotient = b.math("floor", b.binary("precise_divf", x, y))  # right, or one too large
    fits = b.binary("andi", b.compare("olt", quotient, 2.0**23), b.compare("olt", y, math.inf))
    misfits = b.cast("extui", b.binary("xori", fits, 1), i32)
    while (half := length_of(misfits) // 2) > 0:
        parts = (b.pick(misfits, range(start, start + half)) for start in (0, half))
        misfits = b.binary("ori", *parts)

    def quick() -> list[SSAValue]:
        rest = b.math("fma", b.sub(0.0, quotient), y, x)
        rest = b.select(b.compare("olt", rest, 0.0), b.add(rest, y), rest)
        return [b.math("copysign", rest, op.lhs)]

    is_small = b.compare("eq", misfits, 0)
    (result,) = b.branch(is_small, quick, lambda: b.insert(type(op)(op.lhs, op.rhs)).results)
    Hint.GUARD.set_on(cast(Operation, result.owner))
    return result
