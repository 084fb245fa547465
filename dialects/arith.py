"""`arith` and `math`, on scalars, tiles and vectors alike.

These replace xDSL's own, which reject tensors in casts and comparisons and misread some constants.
Ops that differ only in name are families: passes match the family and look the name up in a table.
"""

from typing import Any, NamedTuple

from xdsl.dialects.builtin import i1, i64
from xdsl.ir import Attribute, Data, SSAValue
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    var_operand_def,
)

from .base import EnumProp, Op, Spelled, family
from .types import bits_of, format_of, with_element


class Literal(NamedTuple):
    bits: tuple[int, ...]  # unsigned, in row-major order; a single entry stands for every element
    type: Attribute


@irdl_attr_definition
class LiteralAttr(Spelled, Data[Literal]):
    """A constant as raw bits, so NaN payloads and signed zeros survive and splats are small."""

    name = "arith.literal"


class ElementwiseOp(Op):
    """An op whose result at a position depends only on its operands at that position."""

    result = result_def()


@irdl_op_definition
class ConstantOp(Op):
    name = "arith.constant"
    result = result_def()
    value = prop_def(LiteralAttr)

    def __init__(self, bits: tuple[int, ...], result_type: Attribute) -> None:
        self._init((), [result_type])
        bits = bits[:1] if len(set(bits)) == 1 else bits
        self.properties["value"] = LiteralAttr(Literal(bits, result_type))

    @property
    def bits(self) -> tuple[int, ...]:
        return self.value.data.bits


def to_bits(number: Any, result_type: Attribute) -> int:
    """An integer wraps; a float rounds to nearest even."""
    if fmt := format_of(result_type):
        return int(fmt.encode(float(number)))
    return int(number) & ((1 << bits_of(result_type)) - 1)


def signed(bits: int, width: int) -> int:
    bits &= (1 << width) - 1
    return bits - (bits >> (width - 1) << width)


def constant_bits(value: SSAValue) -> int | None:
    """The bits of every element, if `value` is a constant whose elements are all the same."""
    op = value.owner
    return op.bits[0] if type(op) is ConstantOp and len(op.bits) == 1 else None


def constant_int(value: SSAValue) -> int | None:
    """Like `constant_bits`, read as a signed integer. True is -1."""
    bits = constant_bits(value)
    return None if bits is None else signed(bits, bits_of(value))


class BinaryOp(ElementwiseOp):
    """Operands and result have one type. Integers wrap.

    No division traps or is undefined as a whole: a zero divisor spoils only its own element.
    """

    lhs = operand_def()
    rhs = operand_def()

    def __init__(self, lhs: SSAValue, rhs: SSAValue) -> None:
        self._init([lhs, rhs], [lhs.type])


class CastOp(ElementwiseOp):
    source = operand_def()

    def __init__(self, source: SSAValue, element: Attribute) -> None:
        self._init([source], [with_element(source, element)])


class MathOp(ElementwiseOp):
    """A function of one to three operands of the result's type."""

    arguments = var_operand_def()

    def __init__(self, *arguments: SSAValue) -> None:
        self._init([arguments], [arguments[0].type])


class CompareOp(ElementwiseOp):
    lhs = operand_def()
    rhs = operand_def()

    def __init__(self, predicate: str, lhs: SSAValue, rhs: SSAValue) -> None:
        self._init([lhs, rhs], [with_element(lhs, i1)], predicate=predicate)


@irdl_op_definition
class CmpIOp(CompareOp):
    name = "arith.cmpi"
    predicate = EnumProp(
        ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"], storage=i64
    )


@irdl_op_definition
class CmpFOp(CompareOp):
    name = "arith.cmpf"
    predicate = EnumProp(
        [
            "false",
            "oeq",
            "ogt",
            "oge",
            "olt",
            "ole",
            "one",
            "ord",
            "ueq",
            "ugt",
            "uge",
            "ult",
            "ule",
            "une",
            "uno",
            "true",
        ],
        storage=i64,
    )


@irdl_op_definition
class SelectOp(ElementwiseOp):
    """The condition has the operands' shape, or is a scalar."""

    name = "arith.select"
    condition = operand_def()
    if_true = operand_def()
    if_false = operand_def()

    def __init__(self, condition: SSAValue, if_true: SSAValue, if_false: SSAValue) -> None:
        self._init([condition, if_true, if_false], [if_true.type])


BINARY = family(
    BinaryOp,
    "arith",
    "addi subi muli divsi divui remsi remui ceildivsi floordivsi andi ori xori shli shrsi shrui "
    "minsi minui maxsi maxui addf subf mulf divf remf minnumf maxnumf minimumf maximumf",
) | family(BinaryOp, "tt", "mulhiui precise_divf approx_divf")
CASTS = family(
    CastOp, "arith", "extsi extui trunci extf truncf sitofp uitofp fptosi fptoui bitcast"
)
MATH = (
    family(
        MathOp,
        "math",
        "absi absf ceil floor round roundeven trunc exp exp2 expm1 log log2 log10 log1p sqrt rsqrt "
        "cbrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc ctlz cttz ctpop "
        "atan2 powf copysign fma",
    )
    | family(MathOp, "arith", "negf")
    | family(MathOp, "tt", "precise_sqrt")
)
