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
    """An i32 of which IGC knows no bit: how far the program's id is beyond the grid."""
    # Variables come first, among other declarations: the ops that have a result and no operand.
    at = next(op for op in function.body.blocks[0].ops if op.operands or not op.results)
    axes = I64.times(3)

    def along_x(name: str) -> SSAValue:
        pointer = emit(at, "BuiltIn", attribute_of(axes.pointer("Input")), literals=(name,))
        each = emit(at, "Load", attribute_of(axes), pointer)
        return emit(at, "UConvert", i32, emit(at, "CompositeExtract", i64, each, literals=(0,)))

    program, programs = along_x("WorkgroupId"), along_x("NumWorkgroups")
    return emit(at, "ISub", i32, emit(at, "CL.u_max", i32, program, programs), programs)


def opaque_copy(
    value: SSAValue, zero: SSAValue, at: Operation, kind: str = "BitwiseXor"
) -> SSAValue:
    """Of a vector, only the first element is copied.

    Each rule has its own `kind` of instruction, since IGC would merge or cancel two of one kind.
    """
    element, bits = element_of(value), integer(bits_of(value))
    if (length := length_of(value)) > 1:
        each = [emit(at, "CompositeExtract", element, value, literals=(n,)) for n in range(length)]
        first = opaque_copy(each[0], zero, at, kind)
        return emit(at, "CompositeConstruct", value.type, first, *each[1:])
    if element != bits:
        copy = opaque_copy(emit(at, "Bitcast", bits, value), zero, at, kind)
        return emit(at, "Bitcast", element, copy)
    zero = zero if bits == i32 else emit(at, "SConvert", bits, zero)  # opaque in both halves
    copy = emit(at, kind, bits, value, zero)
    copy.op.attributes[COPY] = UnitAttr()
    return copy


def replace_by_copy(op: Operation, zero: SSAValue, kind: str = "BitwiseOr") -> None:
    """Gives all users of an op's result one opaque copy of it."""
    uses, after = list(op.results[0].uses), op.next_op
    assert after is not None
    copy = opaque_copy(op.results[0], zero, after, kind)
    for use in uses:
        use.operation.operands[use.index] = copy


def copy_first_operands(
    function: spirv.FunctionOp, ops: list[Operation], kind: str = "BitwiseXor"
) -> None:
    """Gives each of the function's `ops` an opaque copy of its first operand."""
    if ops:
        zero = opaque_zero(function)
        for op in ops:
            op.operands[0] = opaque_copy(op.operands[0], zero, op, kind)
