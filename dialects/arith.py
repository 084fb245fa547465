"""`arith` and `math`, on scalars, tiles and vectors alike.

These replace xDSL's own, which reject tensors in casts and comparisons and misread some constants.
Ops that differ only in name are families: passes match the family and look the name up in a table.
"""

import re
from functools import partial
from math import inf, nan
from typing import Any, ClassVar, NamedTuple, Self, cast

from xdsl.dialects.builtin import i1, i64
from xdsl.ir import Attribute, Data, SSAValue
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Commutative

from .attributes import DialectAttribute, Show
from .base import Op, family
from .constraints import FLOAT, INTEGER, need, need_alike, need_kind, need_type
from .properties import EnumProp
from .scanner import Scanner
from .types import bits_of, format_of, length_of, with_element


class Literal(NamedTuple):
    bits: tuple[int, ...]  # unsigned, in row-major order; a single entry stands for every element
    type: Attribute


@irdl_attr_definition
class LiteralAttr(DialectAttribute, Data[Literal]):
    """A constant as raw bits, so NaN payloads and signed zeros survive and splats are small."""

    name = "arith.literal"

    @classmethod
    def read(cls, text: Scanner) -> Self:
        """This is the form for xDSL's printer and parser. Our own write upstream's `dense<...>`."""
        text.expect("<")
        bits = tuple(text.separated(text.integer))
        text.expect(":")
        kind = text.type()
        text.expect(">")
        return cls(Literal(bits, kind))

    def body(self, show: Show) -> str:
        return f"<{', '.join(map(hex, self.data.bits))} : {show(self.data.type)}>"


class _FlagsAttr(DialectAttribute, Data[str]):
    """An op's promises, such as `<nsw, nuw>`. They are kept as written, and no pass reads them."""

    @classmethod
    def read(cls, text: Scanner) -> Self | None:
        found = text.match(re.compile(r"<[\w\s,]*>"))
        return found and cls(" ".join(found[0].split()))

    def body(self, show: Show) -> str:
        return self.data


for _name in ("arith.overflow", "arith.fastmath"):
    irdl_attr_definition(type("FlagsAttr", (_FlagsAttr,), {"name": _name}))


class ElementwiseOp(Op):
    """An op whose result at a position depends only on its operands at that position."""

    REMATERIALIZABLE = True

    result = result_def()

    def need_one_type(self, elements: str) -> None:
        for operand in self.operands:
            need_type(operand, self.result, "operand")
        need_kind(self.result, "operands", elements)


@irdl_op_definition
class ConstantOp(Op):
    name = "arith.constant"
    REMATERIALIZABLE = True
    result = result_def()
    value = prop_def(LiteralAttr)

    def __init__(self, bits: tuple[int, ...], result_type: Attribute) -> None:
        self._fill((), (result_type,))
        bits = bits[:1] if len(set(bits)) == 1 else bits
        self.properties["value"] = LiteralAttr(Literal(bits, result_type))

    @property
    def bits(self) -> tuple[int, ...]:
        return cast(LiteralAttr, self.properties["value"]).data.bits

    def verify_(self) -> None:
        need_type(self.result, self.value.data.type, "result")
        need_kind(self.result, "result", INTEGER, FLOAT)
        count = length_of(self.result)
        need(len(self.bits) in (1, count), f"one number or {count}", len(self.bits))
        need(
            0 <= min(self.bits) <= max(self.bits) < 1 << bits_of(self.result),
            "numbers that fit its type",
        )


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
    return bits[0] if type(op) is ConstantOp and len(bits := op.bits) == 1 else None


def constant_int(value: SSAValue) -> int | None:
    """Like `constant_bits`, read as a signed integer. True is -1."""
    bits = constant_bits(value)
    return None if bits is None else signed(bits, bits_of(value))


class BinaryOp(ElementwiseOp):
    """Operands and result have one type. Integers wrap.

    No division traps or is undefined as a whole: a zero divisor spoils only its own element.
    """

    SYNTAX = "$lhs, $rhs&flags{} : @result"
    #: The right operand that leaves the left as it is. Of integers, an infinity is the extreme one.
    IDENTITY: ClassVar[float | None] = None
    #: The right operand that is also the result.
    ABSORBING: ClassVar[int | None] = None

    lhs = operand_def()
    rhs = operand_def()

    def __init__(self, lhs: SSAValue, rhs: SSAValue) -> None:
        self._fill((lhs, rhs), (lhs.type,))

    @property
    def identity(self) -> float | None:
        if self.IDENTITY in (inf, -inf) and not format_of(self.result):
            half = 1 << bits_of(self.result) - 1
            return half - 1 if inf == self.IDENTITY else -half
        return self.IDENTITY

    def verify_(self) -> None:
        self.need_one_type(INTEGER if self.name.endswith("i") else FLOAT)


class CommutativeOp(BinaryOp):
    """Apart from rounding it is associative too, so a reduction may start from its identity."""

    traits = traits_def(Commutative())


class CastOp(ElementwiseOp):
    FROM: ClassVar[tuple[str, ...]] = INTEGER, FLOAT
    TO: ClassVar[tuple[str, ...]] = INTEGER, FLOAT
    GROWTH: ClassVar[int | None] = 0  # the sign of the change in width, if that is fixed
    SYNTAX = "$source&flags{} : @source to @result"

    source = operand_def()

    def __init__(self, source: SSAValue, element: Attribute) -> None:
        self._init([source], [with_element(source, element)])

    def verify_(self) -> None:
        need_alike(self.result, self.source, "result")
        need_kind(self.source, "operand", *self.FROM)
        need_kind(self.result, "result", *self.TO)
        change = bits_of(self.result) - bits_of(self.source)
        if self.GROWTH is not None:
            wanted = ("a result of the same width", "a wider result", "a narrower result")[
                self.GROWTH
            ]
            need((change > 0) - (change < 0) == self.GROWTH, wanted, self.source, self.result)


class MathOp(ElementwiseOp):
    """A function of one to three operands of the result's type."""

    ELEMENTS: ClassVar[str] = FLOAT
    ARITY: ClassVar[int] = 1
    SYNTAX = "$arguments&flags{} : @result"

    arguments = var_operand_def()

    def __init__(self, *arguments: SSAValue) -> None:
        self._init([arguments], [arguments[0].type])

    def verify_(self) -> None:
        self.need_one_type(self.ELEMENTS)
        count = len(self.operands)
        need(count == self.ARITY, f"{self.ARITY} operand{'s' * (self.ARITY > 1)}", count)


class CompareOp(ElementwiseOp):
    FOLDABLE = True
    SYNTAX = "$predicate, $lhs, $rhs&flags{} : @lhs", lambda t: [with_element(t["lhs"], i1)]

    lhs = operand_def()
    rhs = operand_def()

    def __init__(self, predicate: str, lhs: SSAValue, rhs: SSAValue) -> None:
        self._init([lhs, rhs], [with_element(lhs, i1)], predicate=predicate)

    def verify_(self) -> None:
        need_kind(self.lhs, "operands", INTEGER if isinstance(self, CmpIOp) else FLOAT)
        need_type(self.rhs, self.lhs, "second operand")
        need_type(self.result, with_element(self.lhs, i1), "result")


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
            *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
            *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
        ],
        storage=i64,
    )


@irdl_op_definition
class SelectOp(ElementwiseOp):
    """The condition has the operands' shape, or is a scalar."""

    name = "arith.select"
    FOLDABLE = True
    SYNTAX = "$condition, $if_true, $if_false{} : `@condition, `@result"
    condition = operand_def()
    if_true = operand_def()
    if_false = operand_def()

    def __init__(self, condition: SSAValue, if_true: SSAValue, if_false: SSAValue) -> None:
        self._init([condition, if_true, if_false], [if_true.type])

    def verify_(self) -> None:
        need_type(self.if_true, self.result, "operand")
        need_type(self.if_false, self.result, "operand")
        if self.condition.type != i1:
            need_type(self.condition, with_element(self.result, i1), "condition")


_binary = partial(family, BinaryOp, FOLDABLE=True)
_commutative = partial(family, CommutativeOp, "arith", FOLDABLE=True)
BINARY: dict[str, type[BinaryOp]] = {
    **_commutative("addi xori maxui", IDENTITY=0),
    **_commutative("ori", IDENTITY=0, ABSORBING=-1),
    **_commutative("andi", IDENTITY=-1, ABSORBING=0),
    **_commutative("muli", IDENTITY=1, ABSORBING=0),
    **_commutative("minui", IDENTITY=-1),
    **_commutative("minsi minimumf", IDENTITY=inf),
    **_commutative("maxsi maximumf", IDENTITY=-inf),
    **_commutative("minnumf maxnumf", IDENTITY=nan),
    **_commutative("addf", IDENTITY=-0.0),
    **_commutative("mulf", IDENTITY=1),
    **_binary("arith", "subi shli shrsi shrui subf", IDENTITY=0),
    **_binary("arith", "divsi divui divf", IDENTITY=1),
    **_binary("arith", "remsi remui ceildivsi floordivsi remf"),
    **_binary("tt", "mulhiui precise_divf approx_divf"),
}

_casts = partial(family, CastOp, "arith", FOLDABLE=True)
CASTS = {
    **_casts("extsi extui", FROM=(INTEGER,), TO=(INTEGER,), GROWTH=1),
    **_casts("trunci", FROM=(INTEGER,), TO=(INTEGER,), GROWTH=-1),
    **_casts("extf", FROM=(FLOAT,), TO=(FLOAT,), GROWTH=1),
    **_casts("truncf", FROM=(FLOAT,), TO=(FLOAT,), GROWTH=-1),
    **_casts("sitofp uitofp", FROM=(INTEGER,), TO=(FLOAT,), GROWTH=None),
    **_casts("fptosi fptoui", FROM=(FLOAT,), TO=(INTEGER,), GROWTH=None),
    **_casts("bitcast"),
}

_math = partial(family, MathOp, FOLDABLE=True)
MATH = {
    **_math("math", "absi ctlz cttz ctpop", ELEMENTS=INTEGER),
    **_math("math", "absf ceil floor round roundeven trunc sqrt rsqrt cbrt erf erfc"),
    **_math("math", "exp exp2 expm1 log log2 log10 log1p"),
    **_math("math", "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"),
    **_math("math", "atan2 powf copysign", ARITY=2),
    **_math("math", "fma", ARITY=3),
    **_math("arith", "negf"),
    **_math("tt", "precise_sqrt"),
}
