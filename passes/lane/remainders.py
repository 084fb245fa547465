"""f32 remainders on the CPU."""

import math

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue

from ...dialects import arith
from ...dialects.builder import Builder
from ...dialects.module import target_of
from ...dialects.types import element_of, f32, i32, length_of
from ..rewriting import Replacement, Rules

RULES = Rules()
_REMARK = "xe.remark"


@RULES.rule
def remainder_in_vectors(op: arith.BinaryOp, b: Builder) -> Replacement:
    """The CPU's driver takes remainders lane by lane. With a small quotient, one fma is exact."""
    if op.name != "arith.remf" or element_of(op.result) != f32 or target_of(op).is_gpu:
        return None
    if (lanes := length_of(op.result)) == 1 or lanes & lanes - 1 or _REMARK in op.attributes:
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

    def slow() -> list[SSAValue]:
        again = b.insert(type(op)(op.lhs, op.rhs))
        again.attributes[_REMARK] = StringAttr("lane by lane")
        return [again.result]

    return b.branch(b.compare("eq", misfits, 0), quick, slow)[0]
