"""What the passes that work around IGC's faults share."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import spirv
from ...dialects.module import EMULATED, setting, target_of
from ...dialects.types import length_of


def functions_for_igc(module: ModuleOp) -> list[spirv.FunctionOp]:
    functions = [op for op in module.body.block.ops if isinstance(op, spirv.FunctionOp)]
    return [op for op in functions if target_of(op).is_gpu and not setting(op, EMULATED)]


def constant(near: Operation, number: int, result: Attribute) -> OpResult:
    """Constants stand in the function's first block."""
    body = near.parent_region()
    first = body and body.blocks[0].first_op
    assert first is not None
    return emit(first, "Constant", result, literals=(number,) * length_of(result))


def emit(
    before: Operation,
    kind: str,
    result: Attribute,
    *operands: SSAValue,
    literals: spirv.Literals = (),
    decoration: spirv.Literals = (),
) -> OpResult:
    op = spirv.instruction(kind, operands, result, literals, decoration, before.location)
    Rewriter.insert_op(op, InsertPoint.before(before))
    return op.results[0]
