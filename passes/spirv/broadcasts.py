"""Keeps IGC from garbling a broadcast, a shuffle from a constant lane: see docs/igc-faults.md.

It folds one into its user, and forgets the lane where it subtracts 64-bit integers in two halves.
So such a broadcast becomes part of a 64-bit integer only by way of an opaque copy.

It moves `(broadcast + y) >> 2` before the broadcast, as if a shift distributed over any op. So the
first result of a broadcast and a variable reaches an op with a constant only by way of a copy.
"""

from collections import Counter
from collections.abc import Callable

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...core.errors import InternalError
from ...dialects import spirv
from ...dialects.locations import error_at
from ...dialects.module import target_of
from ...dialects.types import bits_of, i64
from ..manager import Pass
from .editing import functions_for_igc, made_by, opaque_zero, replace_by_copy
from .samples import Samples
from .scalars import COPY, only_moves

_LANES_WITHOUT_I64 = 8  # the generation whose sub-groups are this narrow has no 64-bit integers
#: The ops that IGC may distribute wrongly, or make into one that it does.
_MOVED = {
    *("ShiftLeftLogical", "ShiftRightLogical", "ShiftRightArithmetic", "ISub", "IMul"),
    *("UDiv", "SDiv", "UMod", "SRem"),
}
_INTEGER = {*_MOVED, "IAdd", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "UConvert", "SConvert"}


class HideBroadcasts(Pass):
    """Puts an opaque copy after each broadcast, or result of one, that IGC could garble."""

    name = "hide-broadcasts"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_for_igc(op):
            if unsafe := _unsafe_broadcasts(function):
                zero = opaque_zero(function)
                for shuffle in unsafe:
                    replace_by_copy(shuffle, zero)
            if unsafe := _unsafe_results(function):
                zero = opaque_zero(function)
                for result in unsafe:  # a call, since IGC would move a shift past a plain op too
                    replace_by_copy(result, zero, "CL.u_max")


def check_broadcasts(module: ModuleOp) -> None:
    """Raises an InternalError if the module breaks the rule."""
    for function in functions_for_igc(module):
        for op in _unsafe_broadcasts(function):
            raise error_at(op, InternalError, f"IGC could forget the lane of {op.name}")
        for op in _unsafe_results(function):
            raise error_at(op, InternalError, f"IGC could distribute a constant over {op.name}")


def _broadcasts(function: spirv.FunctionOp) -> list[Operation]:
    samples, name = Samples(function), "spirv.GroupNonUniformShuffle"
    shuffles = (op for op in function.walk() if op.name == name)
    return [op for op in shuffles if not samples.differs(op.operands[1])]


def _unsafe_broadcasts(function: spirv.FunctionOp) -> list[Operation]:
    if target_of(function).lanes != _LANES_WITHOUT_I64:
        return []
    return [op for op in _broadcasts(function) if _becomes_i64(op.results[0])]


def _arithmetic_on(op: Operation) -> list[spirv.InstructionOp]:
    users = (use.operation for use in op.results[0].uses)
    return [
        each for each in users if isinstance(each, spirv.InstructionOp) and each.kind in _INTEGER
    ]


def _has_constant(op: Operation) -> bool:
    return len(op.operands) == 1 or any(made_by(each, "Constant") for each in op.operands)


def _may_be_moved(op: spirv.InstructionOp) -> bool:
    """IGC may make shifts of a narrowing and whatever follows it."""
    narrows = bits_of(op.results[0]) < bits_of(op.operands[0])
    return narrows or (op.kind in _MOVED and _has_constant(op))


def _reached(first: Operation, through: Callable[[Operation], bool]) -> list[spirv.InstructionOp]:
    """The integer arithmetic that depends on an op, by way of ops that pass a test."""
    found, pending = dict[spirv.InstructionOp, None](), [first]
    while pending:
        users = [each for each in _arithmetic_on(pending.pop()) if each not in found]
        found |= dict.fromkeys(users)
        pending += filter(through, users)
    return list(found)


def _unsafe_results(function: spirv.FunctionOp) -> list[Operation]:
    """IGC moves an op only if it follows at least two broadcasts of one value."""
    broadcasts = _broadcasts(function)
    counts = Counter(op.operands[0] for op in broadcasts)
    grouped = (op for op in broadcasts if counts[op.operands[0]] > 1)
    results = dict.fromkeys(each for op in grouped for each in _reached(op, _has_constant))
    return [
        op
        for op in results
        if not _has_constant(op) and any(map(_may_be_moved, _reached(op, bool)))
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
