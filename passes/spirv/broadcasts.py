"""Keeps one lane's value from being lost in a 64-bit subtraction: see docs/igc-faults.md.

IGC folds a shuffle from a constant lane into its user. Where it subtracts 64-bit integers in two
halves, it then forgets the lane, and each takes its own value. So the rule is: such a shuffle
becomes part of a 64-bit integer only by way of an opaque copy.
"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...core.errors import InternalError
from ...dialects import spirv
from ...dialects.locations import error_at
from ...dialects.module import target_of
from ...dialects.types import i64
from ..manager import Pass
from .editing import functions_for_igc, opaque_zero, replace_by_copy
from .samples import Samples
from .scalars import COPY, only_moves

_LANES_WITHOUT_I64 = 8  # the generation whose sub-groups are this narrow has no 64-bit integers


class HideBroadcasts(Pass):
    """Gives an opaque copy to the users of each broadcast that becomes a 64-bit integer."""

    name = "hide-broadcasts"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_for_igc(op):
            if unsafe := _unsafe_broadcasts(function):
                zero = opaque_zero(function)
                for shuffle in unsafe:
                    replace_by_copy(shuffle, zero)


def check_broadcasts(module: ModuleOp) -> None:
    """Raises an InternalError if the module breaks the rule."""
    for function in functions_for_igc(module):
        for op in _unsafe_broadcasts(function):
            raise error_at(op, InternalError, f"IGC could forget the lane of {op.name}")


def _unsafe_broadcasts(function: spirv.FunctionOp) -> list[Operation]:
    if target_of(function).lanes != _LANES_WITHOUT_I64:
        return []
    samples = Samples(function)
    return [
        op
        for block in function.body.blocks
        for op in block.ops
        if op.name == "spirv.GroupNonUniformShuffle"
        and _becomes_i64(op.results[0])
        and not samples.differs(op.operands[1])
    ]


def _becomes_i64(value: SSAValue) -> bool:
    """Through whatever IGC may find to be a plain move."""
    for use in value.uses:
        op = use.operation
        if not isinstance(op, spirv.InstructionOp) or COPY in op.attributes:
            continue
        if value.type == i64:
            return True
        is_move = only_moves(op) or op.kind in ("Bitcast", "SConvert", "UConvert", "Select")
        if is_move and _becomes_i64(op.results[0]):
            return True
    return False
