"""Bounds on floats that follow from the ops that make them. A NaN is within every bound."""

from xdsl.ir import Operation, SSAValue

from ...dialects.arith import constant_bits
from ...dialects.types import bits_of


def _operands(value: SSAValue, *names: str) -> tuple[SSAValue, ...]:
    """Those of the op that gives `value`, if it has one of these names."""
    op = value.owner
    return tuple(op.operands) if isinstance(op, Operation) and op.name in names else ()


def is_at_most_one(value: SSAValue) -> bool:
    """In magnitude, as the decay `exp(a - max(a, b))` of an online softmax is."""
    return any(map(_is_at_most_zero, _operands(value, "math.exp", "math.exp2")))


def _is_at_most_zero(value: SSAValue) -> bool:
    while factors := _operands(value, "arith.mulf"):
        if len(rest := [x for x in factors if not _is_positive_constant(x)]) != 1:
            return False
        (value,) = rest
    sides = _operands(value, "arith.subf")
    return bool(sides) and sides[0] in _operands(sides[1], "arith.maxnumf", "arith.maximumf")


def _is_positive_constant(value: SSAValue) -> bool:
    return 0 < (constant_bits(value) or 0) < 1 << bits_of(value) - 1
