"""What the passes that work around IGC's faults share."""

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Attribute, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import spirv
from ...dialects.module import EMULATED, setting, target_of
from ...dialects.types import bits_of, element_of, i32, i64, integer, length_of
from .graph import I64, attribute_of
from .scalars import COPY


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


def made_by(value: SSAValue, kind: str) -> spirv.InstructionOp | None:
    return op if isinstance(op := value.owner, spirv.InstructionOp) and op.kind == kind else None


def opaque_zero(function: spirv.FunctionOp) -> SSAValue:
    """An i32 that IGC cannot know: one less than the least of 1 and the grid's size."""
    # Variables come first, among other declarations: the ops that have a result and no operand.
    at = next(op for op in function.body.blocks[0].ops if op.operands or not op.results)
    axes = I64.times(3)
    pointer = emit(at, "BuiltIn", attribute_of(axes.pointer("Input")), literals=("NumWorkgroups",))
    sizes = emit(at, "Load", attribute_of(axes), pointer)
    size = emit(at, "UConvert", i32, emit(at, "CompositeExtract", i64, sizes, literals=(0,)))
    one = constant(at, 1, i32)
    return emit(at, "ISub", i32, emit(at, "CL.u_min", i32, size, one), one)


def opaque_copy(value: SSAValue, zero: SSAValue, at: Operation) -> SSAValue:
    element, bits = element_of(value), integer(bits_of(value))
    if (length := length_of(value)) > 1:
        each = [emit(at, "CompositeExtract", element, value, literals=(n,)) for n in range(length)]
        return emit(at, "CompositeConstruct", value.type, opaque_copy(each[0], zero, at), *each[1:])
    if element != bits:
        return emit(at, "Bitcast", element, opaque_copy(emit(at, "Bitcast", bits, value), zero, at))
    zero = zero if bits == i32 else emit(at, "UConvert", bits, zero)
    copy = emit(at, "BitwiseXor", bits, value, zero)
    copy.op.attributes[COPY] = UnitAttr()
    return copy
