"""Arithmetic that `arith` and `math` lack: conversions, dots, reductions and scans."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsTerminator

from ..arith import CastOp, ElementwiseOp
from ..base import SEGMENTS, Effect, EnumProp, Op, bool_prop, int_prop, str_prop
from ..types import element_of, shape_of, tensor, with_element


@irdl_op_definition
class BitcastOp(CastOp):
    """Also changes what a pointer points to."""

    name = "tt.bitcast"


@irdl_op_definition
class IntToPtrOp(CastOp):
    name = "tt.int_to_ptr"


@irdl_op_definition
class PtrToIntOp(CastOp):
    name = "tt.ptr_to_int"


@irdl_op_definition
class FpToFpOp(ElementwiseOp):
    """Any float to any other, with one rounding. Eight-bit results saturate."""

    name = "tt.fp_to_fp"
    source = operand_def()
    rounding = EnumProp(["rtz", "rtne"], default=None)

    def __init__(self, source: SSAValue, element: Attribute, rounding: str | None = None) -> None:
        self._init([source], [with_element(source, element)], rounding=rounding)


@irdl_op_definition
class ClampFOp(ElementwiseOp):
    name = "tt.clampf"
    PROPAGATE: ClassVar[int] = 0xFFFF
    source = operand_def()
    low = operand_def()
    high = operand_def()
    propagate_nan = int_prop("propagateNan")  # zero or PROPAGATE

    def __init__(self, source: SSAValue, low: SSAValue, high: SSAValue, nan: bool = False) -> None:
        self._init([source, low, high], [source.type], propagate_nan=self.PROPAGATE * nan)


@irdl_op_definition
class ExternElementwiseOp(ElementwiseOp):
    """A function of the device library, such as `__imf_tgammaf`."""

    name = "tt.extern_elementwise"
    arguments = var_operand_def()
    libname = str_prop()
    libpath = str_prop()
    symbol = str_prop()
    pure = bool_prop()

    def __init__(self, symbol: str, arguments: Sequence[SSAValue], element: Attribute) -> None:
        result = with_element(arguments[0], element)
        self._init([arguments], [result], libname="", libpath="", symbol=symbol, pure=True)

    @property
    def effects(self) -> Effect:
        return Effect.NONE if self.pure else ~Effect.NONE


@irdl_op_definition
class DotOp(Op):
    """a @ b + c, in two dimensions or batched in three.

    Integers are signed, except in an operand whose `a_unsigned` or `b_unsigned` is set.
    """

    name = "tt.dot"
    a = operand_def()
    b = operand_def()
    c = operand_def()
    result = result_def()
    precision = EnumProp(["tf32", "tf32x3", "ieee", "bf16x3", "bf16x6"], "inputPrecision", "ieee")
    max_imprecise = int_prop("maxNumImpreciseAcc", 0)
    a_unsigned = bool_prop("xe.a_unsigned", False)
    b_unsigned = bool_prop("xe.b_unsigned", False)

    def __init__(
        self,
        a: SSAValue,
        b: SSAValue,
        c: SSAValue,
        precision: str = "ieee",
        unsigned: tuple[bool, bool] = (False, False),
    ) -> None:
        self._init([a, b, c], [c.type], precision=precision)
        self.a_unsigned, self.b_unsigned = unsigned


SCALED_FORMATS = ["e4m3", "e5m2", "e2m3", "e3m2", "e2m1", "bf16", "fp16"]


@irdl_op_definition
class DotScaledOp(Op):
    """A dot whose operands are scaled by E8M0 bytes, one for each group of values along K.

    The scales are [M, K/group] and [N, K/group]. An e2m1 operand has two values in each byte,
    the first in the low bits, along K if its `k_pack` is set and else along M or N.
    """

    name = "tt.dot_scaled"
    a = operand_def()
    b = operand_def()
    c = operand_def()
    a_scale = opt_operand_def()
    b_scale = opt_operand_def()
    result = result_def()
    a_format = EnumProp(SCALED_FORMATS, "a_elem_type")
    b_format = EnumProp(SCALED_FORMATS, "b_elem_type")
    fast_math = bool_prop("fastMath")
    a_k_pack = bool_prop("lhs_k_pack", True)
    b_k_pack = bool_prop("rhs_k_pack", True)
    irdl_options = SEGMENTS

    def __init__(
        self,
        operands: tuple[SSAValue, SSAValue, SSAValue],
        scales: tuple[SSAValue | None, SSAValue | None],
        formats: tuple[str, str],
        k_pack: tuple[bool, bool] = (True, True),
        fast_math: bool = False,
    ) -> None:
        self._init([*operands, *scales], [operands[2].type], fast_math=fast_math)
        self.a_format, self.b_format = formats
        self.a_k_pack, self.b_k_pack = k_pack


class CombiningOp(Op):
    """Its region takes an element of each source, then a later one of each, and combines them."""

    sources = var_operand_def()
    outputs = var_result_def()
    combiner = region_def("single_block")
    axis = int_prop()


@irdl_op_definition
class ReduceOp(CombiningOp):
    """The combiner is associative and commutative."""

    name = "tt.reduce"

    def __init__(
        self,
        sources: Sequence[SSAValue],
        axis: int,
        combiner: Block,
        encoding: Attribute | None = None,
    ) -> None:
        shape = shape_of(sources[0])
        types = [tensor(shape[:axis] + shape[axis + 1 :], element_of(s), encoding) for s in sources]
        self._init([sources], types, [Region(combiner)], axis=axis)


@irdl_op_definition
class ScanOp(CombiningOp):
    """Inclusive. The combiner is associative. Reversed, it runs from the last element down."""

    name = "tt.scan"
    reverse = bool_prop()

    def __init__(
        self, sources: Sequence[SSAValue], axis: int, combiner: Block, reverse: bool = False
    ) -> None:
        types = [source.type for source in sources]
        self._init([sources], types, [Region(combiner)], axis=axis, reverse=reverse)


@irdl_op_definition
class MapElementwiseOp(Op):
    """Runs a scalar region, which may branch and loop, on `pack` elements of each source."""

    name = "tt.map_elementwise"
    sources = var_operand_def()
    outputs = var_result_def()
    body = region_def()
    pack = int_prop()

    def __init__(
        self, sources: Sequence[SSAValue], elements: Sequence[Attribute], body: Block, pack: int = 1
    ) -> None:
        types = [with_element(sources[0], element) for element in elements]
        self._init([sources], types, [Region(body)], pack=pack)


class RegionReturnOp(Op):
    values = var_operand_def()
    traits = traits_def(IsTerminator())

    def __init__(self, *values: SSAValue) -> None:
        self._init([values])


@irdl_op_definition
class ReduceReturnOp(RegionReturnOp):
    name = "tt.reduce.return"


@irdl_op_definition
class ScanReturnOp(RegionReturnOp):
    name = "tt.scan.return"


@irdl_op_definition
class MapElementwiseReturnOp(RegionReturnOp):
    name = "tt.map_elementwise.return"


@irdl_op_definition
class HistogramOp(Op):
    """Counts how often each of 0, 1, ... occurs. Other values are left out."""

    name = "tt.histogram"
    source = operand_def()
    mask = opt_operand_def()
    result = result_def()

    def __init__(self, source: SSAValue, bins: int, mask: SSAValue | None = None) -> None:
        self._init([source, mask], [tensor((bins,), i32)])
