"""Keeps IGC from deriving one integer division from another: see docs/igc-faults.md.

It takes an unsigned quotient for the signed one of the same operands, and derives that of `x + 1`
from that of `x` even if the sum wraps. So the rule is: an unsigned division by a variable has an
opaque copy as its dividend, which IGC can relate to no other.
"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...core.errors import InternalError
from ...dialects import spirv
from ...dialects.locations import error_at
from ..manager import Pass
from .editing import functions_for_igc, made_by, opaque_copy, opaque_zero
from .scalars import COPY


class HideDividends(Pass):
    """Gives each unsigned division by a variable an opaque copy of its dividend."""

    name = "hide-dividends"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_for_igc(op):
            if unsafe := _unsafe_divisions(function):
                zero = opaque_zero(function)
                for division in unsafe:
                    division.operands[0] = opaque_copy(division.operands[0], zero, division)


def check_divisions(module: ModuleOp) -> None:
    """Raises an InternalError if the module breaks the rule."""
    for function in functions_for_igc(module):
        for op in _unsafe_divisions(function):
            raise error_at(op, InternalError, f"IGC could derive {op.name} from another division")


def _unsafe_divisions(function: spirv.FunctionOp) -> list[Operation]:
    return [
        op
        for block in function.body.blocks
        for op in block.ops
        if op.name in ("spirv.UDiv", "spirv.UMod")
        and not made_by(op.operands[1], "Constant")
        and COPY not in (made_by(op.operands[0], "BitwiseXor") or op).attributes
    ]
