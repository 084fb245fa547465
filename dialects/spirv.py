"""`spirv`: one op for each instruction, with block arguments for phis. Its text is private.

An op has operands, at most one result, and literals: numbers, or the names of enumerants.
Besides those of `INSTRUCTIONS`, and `spirv.CL.*` for OpenCL.std, there are some that stand where
they are used, and that the binary writer moves to their section of the module:

    Constant [bits of each element]     Variable [storage class, alignment]     Undef
    BuiltIn [name], a pointer to it     Text [string], a pointer to its bytes
    FunctionCall [symbol], which imports a function that the module does not define
"""

from collections.abc import Sequence
from functools import cache
from typing import ClassVar, cast

from xdsl.dialects.builtin import IntegerAttr, LocationAttr, StringAttr
from xdsl.ir import (
    Attribute,
    Block,
    Data,
    Dialect,
    Operation,
    ParametrizedAttribute,
    Region,
    SSAValue,
    TypeAttribute,
)
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    opt_prop_def,
    opt_result_def,
    region_def,
    traits_def,
    var_operand_def,
    var_successor_def,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator

from .base import Effect, Op, flag_prop, str_prop
from .spirv_grammar import INSTRUCTIONS, OPENCL

Literals = tuple[int | str, ...]

#: Hints in lane-level IR, as units in an op's attributes.
ROLLED = "xe.rolled"  # the driver should not unroll this `scf.for`
KEPT = "xe.kept"  # this `xe.pick` is a shuffle of its own, and merges with no later one

_HOISTED = ["Constant", "Variable", "Undef", "BuiltIn", "Text", "FunctionCall"]
_TERMINATORS = {"Branch", "BranchConditional", "Return", "ReturnValue"}


@irdl_attr_definition
class PointerType(ParametrizedAttribute, TypeAttribute):
    name = "spirv.ptr"
    pointee: Attribute
    storage: StringAttr


@irdl_attr_definition
class ArrayType(ParametrizedAttribute, TypeAttribute):
    name = "spirv.array"
    element: Attribute
    length: IntegerAttr


@irdl_attr_definition
class LiteralsAttr(Data[Literals]):
    name = "spirv.literals"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Literals:
        def literal() -> int | str:
            text = parser.parse_optional_str_literal()
            return parser.parse_integer() if text is None else text

        return tuple(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, literal))

    def print_parameter(self, printer: Printer) -> None:
        def literal(item: int | str) -> None:
            if isinstance(item, str):
                printer.print_string_literal(item)
            else:
                printer.print_string(str(item))

        with printer.in_angle_brackets():
            printer.print_list(self.data, literal)


class InstructionOp(Op):
    """`decoration` is one decoration of the result, with its own literals."""

    EFFECT: ClassVar[Effect] = ~Effect.NONE  # the stage that makes these leaves nothing to drop
    arguments = var_operand_def()
    result = opt_result_def()
    literals = opt_prop_def(LiteralsAttr)
    decoration = opt_prop_def(LiteralsAttr)

    @property
    def kind(self) -> str:
        return self.name.removeprefix("spirv.")


class TerminatorOp(InstructionOp):
    """The operands of a `spirv.Branch` become the arguments of its target."""

    targets = var_successor_def()
    traits = traits_def(IsTerminator())


@cache
def _op_class(kind: str) -> type[InstructionOp]:
    base = TerminatorOp if kind in _TERMINATORS else InstructionOp
    made = type(f"{kind}Op", (base,), {"name": f"spirv.{kind}"})
    return irdl_op_definition(cast(type[InstructionOp], made))


def instruction(
    kind: str,
    operands: Sequence[SSAValue],
    result: Attribute | None,
    literals: Literals,
    decoration: Literals,
    location: LocationAttr,
    targets: Sequence[Block] = (),
) -> Operation:
    op = _op_class(kind).create(
        operands=operands,
        result_types=() if result is None else (result,),
        successors=targets,
        location=location,
    )
    if literals:
        op.properties["literals"] = LiteralsAttr(literals)
    if decoration:
        op.properties["decoration"] = LiteralsAttr(decoration)
    return op


@irdl_op_definition
class FunctionOp(Op):
    """Its parameters are the arguments of its first block."""

    name = "spirv.Function"
    EFFECT: ClassVar[Effect] = Effect.OUTPUT
    body = region_def()
    symbol = str_prop("sym_name")
    kernel = flag_prop()
    result_type = opt_prop_def(Attribute)
    traits = traits_def(IsolatedFromAbove())

    def __init__(self, symbol: str, body: Region, kernel: bool, result: Attribute | None) -> None:
        self._init(regions=[body], symbol=symbol, kernel=kernel)
        self.result_type = result


@irdl_op_definition
class PrintfOp(Op):
    """OpenCL's printf of scalars, in lane-level IR."""

    name = "spirv.printf"
    EFFECT: ClassVar[Effect] = Effect.OUTPUT
    values = var_operand_def()
    format = str_prop()

    def __init__(self, format: str, values: Sequence[SSAValue]) -> None:
        self._init([values], format=format)


def dialect() -> Dialect:
    """Defines every op. A compilation defines only those that it makes."""
    kinds = [*INSTRUCTIONS, *_HOISTED, *(f"CL.{name}" for name in OPENCL)]
    ops: list[type[Operation]] = [FunctionOp, PrintfOp, *map(_op_class, kinds)]
    return Dialect("spirv", ops, [PointerType, ArrayType, LiteralsAttr])
