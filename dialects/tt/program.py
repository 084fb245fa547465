"""Functions, the grid, and what a program tells the outside."""

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    ModuleOp,
    SymbolRefAttr,
    i1,
    i32,
)
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import HasParent, IsolatedFromAbove, SymbolOpInterface

from ...core.errors import CompilationError
from ..base import Op, ReturnLikeOp
from ..constraints import FLOAT, INTEGER, POINTER, need, need_kind, need_types
from ..locations import error_at
from ..properties import EnumProp, bool_prop, ints_prop, str_prop
from ..traits import Effect
from ..types import element_of


@irdl_op_definition
class FuncOp(Op):
    """A kernel if it is public. Its arguments' attributes hold hints such as `tt.divisibility`."""

    name = "tt.func"
    FIXED_LAYOUTS = True
    EFFECT = Effect.OUTPUT
    body = region_def()
    symbol = str_prop("sym_name")
    visibility = str_prop("sym_visibility", "public")
    function_type = prop_def(FunctionType)
    arg_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    traits = traits_def(IsolatedFromAbove(), HasParent(ModuleOp), SymbolOpInterface())

    def __init__(
        self,
        symbol: str,
        body: Block,
        results: Sequence[Attribute] = (),
        visibility: str = "public",
        arg_attrs: Sequence[Mapping[str, Attribute]] = (),
    ) -> None:
        self._init(regions=[Region(body)], symbol=symbol, visibility=visibility)
        self.function_type = FunctionType.from_lists(body.arg_types, results)
        if any(arg_attrs):
            self.arg_attrs = ArrayAttr([DictionaryAttr(dict(attrs)) for attrs in arg_attrs])

    def attributes_of(self, index: int) -> Mapping[str, Attribute]:
        return self.arg_attrs.data[index].data if self.arg_attrs else {}

    def verify_(self) -> None:
        inputs = self.function_type.inputs
        need(
            self.visibility in ("public", "private", "nested"),
            "a known visibility",
            self.visibility,
        )
        need(
            not self.arg_attrs or len(self.arg_attrs) == len(inputs), "attributes for each argument"
        )
        if (entry := self.body.first_block) is not None:
            need_types(entry.args, inputs, "first block's arguments")


def kernel_of(module: ModuleOp) -> FuncOp:
    kernels = [op for op in module.ops if isinstance(op, FuncOp) and op.visibility == "public"]
    if len(kernels) != 1:
        message = f"a module to compile or run needs one public tt.func, but has {len(kernels)}"
        raise error_at(kernels[1] if kernels else module, CompilationError, message)
    return kernels[0]


@irdl_op_definition
class ReturnOp(ReturnLikeOp):
    name = "tt.return"
    FIXED_LAYOUTS = True

    traits = traits_def(HasParent(FuncOp))

    def verify_(self) -> None:
        if isinstance(function := self.parent_op(), FuncOp):
            need_types(self.values, function.function_type.outputs, "operands")


@irdl_op_definition
class CallOp(Op):
    name = "tt.call"
    FIXED_LAYOUTS = True
    SYNTAX = "$callee($arguments){} : @function"
    EFFECT = ~Effect.NONE
    arguments = var_operand_def()
    outputs = var_result_def()
    callee = prop_def(SymbolRefAttr)

    def __init__(self, callee: FuncOp, arguments: Sequence[SSAValue]) -> None:
        self._init([arguments], callee.function_type.outputs.data)
        self.callee = SymbolRefAttr(callee.symbol)

    @property
    def symbol(self) -> str:
        return self.callee.root_reference.data


class GridOp(Op):
    SYNTAX = "$axis{} : @result"

    result = result_def(i32)
    axis = EnumProp("xyz")

    def __init__(self, axis: int) -> None:
        self._init((), [i32], axis="xyz"[axis])

    @property
    def dimension(self) -> int:
        return "xyz".index(self.axis)


@irdl_op_definition
class ProgramIdOp(GridOp):
    name = "tt.get_program_id"


@irdl_op_definition
class NumProgramsOp(GridOp):
    name = "tt.get_num_programs"


@irdl_op_definition
class PrintOp(Op):
    name = "tt.print"
    SYNTAX = "$prefix{}` : $values : @values`"
    EFFECT = Effect.OUTPUT
    values = var_operand_def()
    prefix = str_prop()
    hex = bool_prop()
    signed = ints_prop("isSigned")

    def __init__(
        self, prefix: str, values: Sequence[SSAValue], signed: Sequence[bool], hex: bool = False
    ) -> None:
        self._init([values], prefix=prefix, hex=hex, signed=tuple(map(int, signed)))

    def verify_(self) -> None:
        need(len(self.signed) >= len(self.values), "an entry of isSigned for each value")
        for value in self.values:
            need_kind(value, "values", INTEGER, FLOAT, POINTER)


@irdl_op_definition
class AssertOp(Op):
    """Stops the program, and fails the launch, unless every element is true."""

    name = "tt.assert"
    SYNTAX = "$condition, $message{}` : @condition`"
    EFFECT = Effect.OUTPUT | Effect.ORDER
    condition = operand_def()
    message = str_prop()

    def __init__(self, condition: SSAValue, message: str) -> None:
        self._init([condition], message=message)

    def verify_(self) -> None:
        need(element_of(self.condition) == i1, "a condition of i1", self.condition)


@irdl_op_definition
class AssumeOp(Op):
    name = "llvm.intr.assume"
    SYNTAX = "$condition{} : @condition"
    EFFECT = Effect.OUTPUT
    condition = operand_def(i1)

    def __init__(self, condition: SSAValue) -> None:
        self._init([condition])


@irdl_op_definition
class BarrierOp(Op):
    """Every warp of the program waits for the others, and then sees what they wrote."""

    name = "ttg.barrier"
    SYNTAX = "$spaces{}"
    EFFECT = Effect.ORDER
    spaces = str_prop("addrSpace", "all")  # a file may ask for less, as in "local|global_read"

    def __init__(self) -> None:
        self._init()
