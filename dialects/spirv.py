"""`spirv`: one op for each instruction, with block arguments for phis. Its text is private.

An op has operands, at most one result, and literals: numbers, or the names of enumerants.
Besides those of `INSTRUCTIONS`, and `spirv.CL.*` for OpenCL.std, there are some that stand where
they are used, and that the binary writer moves to their section of the module:

    Constant [bits of each element]     Variable [storage class, alignment]     Undef
    BuiltIn [name], a pointer to it     Text [string], a pointer to its bytes
    FunctionCall [symbol], which imports a function that the module does not define
    FunctionAddress [symbol], an i64    CallAddress, of a function from i64 to i32
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Self, cast

from xdsl.dialects.builtin import IntegerAttr, LocationAttr, StringAttr
from xdsl.ir import (
    Attribute,
    Block,
    Data,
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
from xdsl.traits import IsolatedFromAbove, IsTerminator

from .attributes import DialectAttribute, Show
from .base import Op
from .properties import flag_prop, str_prop
from .scanner import Scanner, quoted
from .spirv_grammar import INSTRUCTIONS, OPENCL
from .traits import Effect

Literals = tuple[int | str, ...]

_PREFIX = len("spirv.")
_HOISTED = ["Constant", "Variable", "Undef", "BuiltIn", "Text", "FunctionCall"]
_BY_ADDRESS = ["FunctionAddress", "CallAddress"]
_TERMINATORS = {"Branch", "BranchConditional", "Return", "ReturnValue"}


@irdl_attr_definition
class PointerType(DialectAttribute, ParametrizedAttribute, TypeAttribute):
    name = "spirv.ptr"
    pointee: Attribute
    storage: StringAttr


@irdl_attr_definition
class ArrayType(DialectAttribute, ParametrizedAttribute, TypeAttribute):
    name = "spirv.array"
    element: Attribute
    length: IntegerAttr


@irdl_attr_definition
class LiteralsAttr(DialectAttribute, Data[Literals]):
    name = "spirv.literals"

    @classmethod
    def read(cls, text: Scanner) -> Self:
        items = text.enclosed("<>", lambda: text.string() if text.at('"') else text.integer())
        return cls(tuple(items))

    def body(self, show: Show) -> str:
        return f"<{', '.join(quoted(x) if isinstance(x, str) else str(x) for x in self.data)}>"


class InstructionOp(Op):
    """`decoration` is one decoration of the result, with its own literals."""

    EFFECT = ~Effect.NONE  # the stage that makes these leaves nothing to drop
    arguments = var_operand_def()
    result = opt_result_def()
    literals = opt_prop_def(LiteralsAttr)
    decoration = opt_prop_def(LiteralsAttr)

    @property
    def kind(self) -> str:
        return self.name[_PREFIX:]

    @property
    def literal_values(self) -> Literals:
        found = self.properties.get("literals")
        return () if found is None else cast(LiteralsAttr, found).data


class TerminatorOp(InstructionOp):
    """The operands of a `spirv.Branch` become the arguments of its target."""

    targets = var_successor_def()
    traits = traits_def(IsTerminator())


@cache
def _op_class(kind: str) -> type[InstructionOp]:
    base = TerminatorOp if kind in _TERMINATORS else InstructionOp
    made = type(f"{kind}Op", (base,), {"name": f"spirv.{kind}"})
    return irdl_op_definition(cast(type[InstructionOp], made))


_literals_attr = lru_cache(maxsize=4096)(LiteralsAttr)


def instruction(
    kind: str,
    operands: Sequence[SSAValue],
    result: Attribute | None,
    literals: Literals,
    decoration: Literals,
    location: LocationAttr,
    targets: Sequence[Block] = (),
) -> InstructionOp:
    op = object.__new__(_op_class(kind))
    op._fill(operands, () if result is None else (result,), (), location)  # pyright: ignore[reportPrivateUsage]
    if targets:
        op.successors = targets
    if literals:
        op.properties["literals"] = _literals_attr(literals)
    if decoration:
        op.properties["decoration"] = _literals_attr(decoration)
    return op


@irdl_op_definition
class FunctionOp(Op):
    """Its parameters are the arguments of its first block."""

    name = "spirv.Function"
    EFFECT = Effect.OUTPUT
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
    EFFECT = Effect.OUTPUT
    values = var_operand_def()
    format = str_prop()

    def __init__(self, format: str, values: Sequence[SSAValue]) -> None:
        self._init([values], format=format)


def define_all() -> None:
    """A compilation defines only the ops that it makes."""
    for kind in [*INSTRUCTIONS, *_HOISTED, *_BY_ADDRESS, *(f"CL.{name}" for name in OPENCL)]:
        _op_class(kind)
