"""Keeps IGC from pairing the halves of a 64-bit product: see docs/igc-faults.md.

On cri it makes both at once, and garbles the high one. So the rule is: a 64-bit high product has
an opaque copy as its first operand, which IGC relates to no other.
"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...core.errors import InternalError
from ...dialects import spirv
from ...dialects.locations import error_at
from ...dialects.types import bits_of
from ..manager import Pass
from .editing import copy_first_operands, functions_for_igc, made_by
from .scalars import COPY


class HideOperands(Pass):
    """Gives an opaque operand to each 64-bit high product."""

    name = "hide-operands"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_for_igc(op):
            copy_first_operands(function, _unsafe_ops(function))


def check_operands(module: ModuleOp) -> None:
    """Raises an InternalError if the module breaks the rule."""
    for function in functions_for_igc(module):
        for op in _unsafe_ops(function):
            raise error_at(op, InternalError, f"IGC could pair {op.name} with its low half")


def _is_at_risk(op: Operation) -> bool:
    return op.name in ("spirv.CL.u_mul_hi", "spirv.CL.s_mul_hi") and bits_of(op.results[0]) == 64


def _unsafe_ops(function: spirv.FunctionOp) -> list[Operation]:
    at_risk = (op for op in function.walk() if _is_at_risk(op))
    return [
        op for op in at_risk if COPY not in (made_by(op.operands[0], "BitwiseXor") or op).attributes
    ]
