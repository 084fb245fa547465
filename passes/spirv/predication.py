"""Makes each lane's mask count in a predicated access: see docs/igc-faults.md.

If IGC finds the address uniform, it makes the access once, under the first lane's mask and with
that lane's default. So the rule is: either the address is shown to differ between lanes, or it is
chosen by the mask itself, and the default is a constant. A uniform mask still gives one access.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ...core.errors import InternalError
from ...dialects import spirv
from ...dialects.locations import error_at
from ...dialects.types import i64
from .editing import constant, emit, functions_for_igc
from .samples import Samples

_LOAD = "spirv.PredicatedLoadINTEL"
_MASK_POSITIONS = {_LOAD: 1, "spirv.PredicatedStoreINTEL": 2}


@dataclass(frozen=True)
class TieAddressesToMasks(ModulePass):
    """Gives a null address to the lanes that are masked off, where the others' may be uniform."""

    name = "tie-addresses-to-masks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for access in list(_unsafe_accesses(op)):
            _tie(access)


def check_predication(module: ModuleOp) -> None:
    """Raises an InternalError if the module breaks the rule."""
    for access in _unsafe_accesses(module):
        message = f"IGC could give all lanes of {access.name} the first one's mask or default"
        raise error_at(access, InternalError, message)


def _made_by(value: SSAValue, kind: str) -> spirv.InstructionOp | None:
    return op if isinstance(op := value.owner, spirv.InstructionOp) and op.kind == kind else None


def _unsafe_accesses(module: ModuleOp) -> Iterator[Operation]:
    for function in functions_for_igc(module):
        samples = Samples(function)
        for op in (op for block in function.body.blocks for op in block.ops):
            if op.name in _MASK_POSITIONS and not samples.differs(op.operands[0]):
                cast = _made_by(op.operands[0], "Bitcast")
                choice = _made_by((cast or op).operands[0], "Select")
                is_tied = choice and choice.operands[0] is op.operands[_MASK_POSITIONS[op.name]]
                if not is_tied or _has_default(op):
                    yield op


def _has_default(access: Operation) -> bool:
    """One that may differ between lanes."""
    return access.name == _LOAD and not _made_by(access.operands[2], "Constant")


def _tie(access: Operation) -> None:
    pointer, mask = access.operands[0], access.operands[_MASK_POSITIONS[access.name]]
    null = emit(access, "ConvertUToPtr", pointer.type, constant(access, 0, i64))
    chosen = emit(access, "Select", pointer.type, mask, pointer, null)
    if (cast := _made_by(pointer, "Bitcast")) and cast.decoration:  # it holds the cache controls
        chosen = emit(access, "Bitcast", pointer.type, chosen, decoration=cast.decoration.data)
    access.operands[0] = chosen
    if _has_default(access):
        loaded, default, after = access.results[0], access.operands[2], access.next_op
        assert after is not None
        access.operands[2] = constant(access, 0, default.type)
        merged = emit(after, "Select", default.type, mask, loaded, default)
        loaded.replace_uses_with_if(merged, lambda use: use.operation is not merged.op)
