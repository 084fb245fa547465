"""Arithmetic that `arith` and `math` lack: conversions, reductions and scans."""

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
from xdsl.traits import HasParent

from ..arith import CastOp, CommutativeOp, ElementwiseOp
from ..base import Op, ReturnLikeOp
from ..constraints import (
    FLOAT,
    INTEGER,
    POINTER,
    kind_of,
    need,
    need_alike,
    need_axis,
    need_end,
    need_kind,
    need_tile,
    need_type,
    need_types,
)
from ..properties import EnumProp, bool_prop, int_prop, str_prop
from ..traits import Effect
from ..types import element_of, i1, length_of, shape_of, tensor, with_element


@irdl_op_definition
class BitcastOp(CastOp):
    """Also changes what a pointer points to."""

    name = "tt.bitcast"
    FOLDABLE = True
    SYNTAX = "$source{} : @source -> @result"

    def verify_(self) -> None:
        if kind_of(self.source) == POINTER:
            need_alike(self.result, self.source, "result")
            need_kind(self.result, "result", POINTER)
        else:
            super().verify_()


@irdl_op_definition
class IntToPtrOp(CastOp):
    name = "tt.int_to_ptr"
    FROM, TO = (INTEGER,), (POINTER,)
    SYNTAX = "$source{} : @source -> @result"


@irdl_op_definition
class PtrToIntOp(CastOp):
    name = "tt.ptr_to_int"
    FROM, TO = (POINTER,), (INTEGER,)
    SYNTAX = "$source{} : @source -> @result"


@irdl_op_definition
class FpToFpOp(ElementwiseOp):
    """Any float to any other, with one rounding. Eight-bit results saturate."""

    name = "tt.fp_to_fp"
    FOLDABLE = True
    SYNTAX = "$source{}`, rounding = $rounding` : @source -> @result"
    source = operand_def()
    rounding = EnumProp(["rtz", "rtne"], default=None)

    def __init__(self, source: SSAValue, element: Attribute, rounding: str | None = None) -> None:
        self._init([source], [with_element(source, element)], rounding=rounding)

    def verify_(self) -> None:
        need_alike(self.result, self.source, "result")
        need_kind(self.source, "operand", FLOAT)
        need_kind(self.result, "result", FLOAT)


@irdl_op_definition
class ClampFOp(ElementwiseOp):
    name = "tt.clampf"
    FOLDABLE = True
    SYNTAX = "$source, $low, $high, propagateNan = $propagate_nan{} : @result"
    PROPAGATE: ClassVar[int] = 0xFFFF
    source = operand_def()
    low = operand_def()
    high = operand_def()
    propagate_nan = int_prop("propagateNan")  # zero or PROPAGATE

    def __init__(self, source: SSAValue, low: SSAValue, high: SSAValue, nan: bool = False) -> None:
        self._init([source, low, high], [source.type], propagate_nan=self.PROPAGATE * nan)

    def verify_(self) -> None:
        self.need_one_type(FLOAT)
        nan = self.propagate_nan
        need(nan in (0, self.PROPAGATE), "a propagateNan of none or all", nan)


@irdl_op_definition
class ExternElementwiseOp(ElementwiseOp):
    """A function of the device library, such as `__imf_tgammaf`."""

    name = "tt.extern_elementwise"
    SYNTAX = "` $arguments`{} : @function"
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

    def verify_(self) -> None:
        for argument in self.arguments:
            need_alike(argument, self.result, "operand")


class CombiningOp(Op):
    """Its region takes an element of each source, then a later one of each, and combines them."""

    sources = var_operand_def()
    outputs = var_result_def()
    combiner = region_def("single_block")
    axis = int_prop()

    @property
    def only_op(self) -> CommutativeOp | None:
        """The op, such as `arith.addf`, that is all that the combiner does."""
        *body, end = (block := self.combiner.block).ops
        if len(body) != 1 or not isinstance(op := body[0], CommutativeOp):
            return None
        return op if set(op.operands) == set(block.args) and end.operands[0] is op.result else None

    def verify_(self) -> None:
        need(
            self.sources and len(self.results) == len(self.sources),
            "operands, and a result for each",
        )
        shape, elements = shape_of(self.sources[0]), [element_of(source) for source in self.sources]
        need_axis(self.axis, len(shape))
        for source, result in zip(self.sources, self.results, strict=True):
            need_alike(source, self.sources[0], "operand")
            need_alike(result, self.results[0], "result")
            if isinstance(self, ScanOp):
                need_type(result, source, "result")
            elif len(shape) == 1:
                need_type(result, element_of(source), "result")
            else:
                need_tile(
                    result,
                    "result",
                    shape[: self.axis] + shape[self.axis + 1 :],
                    element_of(source),
                )
        need_types(self.combiner.block.args, elements * 2, "region's arguments")
        end = need_end(self.combiner, ScanReturnOp if isinstance(self, ScanOp) else ReduceReturnOp)
        need_types(end.operands, elements, "region's results")


@irdl_op_definition
class ReduceOp(CombiningOp):
    """The combiner is associative and commutative."""

    name = "tt.reduce"
    REDUCES = True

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
    VECTORIZABLE = False
    sources = var_operand_def()
    outputs = var_result_def()
    body = region_def()
    pack = int_prop()

    def __init__(
        self, sources: Sequence[SSAValue], elements: Sequence[Attribute], body: Block, pack: int = 1
    ) -> None:
        types = [with_element(sources[0], element) for element in elements]
        self._init([sources], types, [Region(body)], pack=pack)

    def verify_(self) -> None:
        need(self.sources and self.body.blocks, "operands and a body")
        for tile in (*self.sources, *self.results):
            need_alike(tile, self.sources[0], "operand or result")
        fits = self.pack > 0 and length_of(self.sources[0]) % self.pack == 0
        need(fits, "a pack that divides its number of elements", self.pack)
        inputs, outputs = (
            [element_of(tile) for tile in tiles for _ in range(self.pack)]
            for tiles in (self.sources, self.results)
        )
        need_types(self.body.blocks[0].args, inputs, "region's arguments")
        for block in self.body.blocks:
            if isinstance(block.last_op, MapElementwiseReturnOp):
                need_types(block.last_op.values, outputs, "region's results")


class RegionReturnOp(ReturnLikeOp):
    SYNTAX = "$values{} : @values"


@irdl_op_definition
class ReduceReturnOp(RegionReturnOp):
    name = "tt.reduce.return"

    traits = traits_def(HasParent(ReduceOp))


@irdl_op_definition
class ScanReturnOp(RegionReturnOp):
    name = "tt.scan.return"

    traits = traits_def(HasParent(ScanOp))


@irdl_op_definition
class MapElementwiseReturnOp(RegionReturnOp):
    name = "tt.map_elementwise.return"
    SYNTAX = ReturnLikeOp.SYNTAX

    traits = traits_def(HasParent(MapElementwiseOp))


@irdl_op_definition
class HistogramOp(Op):
    """Counts how often each of 0, 1, ... occurs. Other values are left out."""

    name = "tt.histogram"
    REDUCES = True
    VECTORIZABLE = False
    SYNTAX = "$source`, $mask`{} : @source -> @result"
    source = operand_def()
    mask = opt_operand_def()
    result = result_def()

    def __init__(self, source: SSAValue, bins: int, mask: SSAValue | None = None) -> None:
        self._init([source, mask], [tensor((bins,), i32)])

    def verify_(self) -> None:
        for tile, role in ((self.source, "operand"), (self.result, "result")):
            need_kind(tile, role, INTEGER)
            need(shape_of(tile), f"a tile as its {role}", tile)
        need(len(shape_of(self.result)) == 1, "a result of one dimension", self.result)
        need_type(self.mask, with_element(self.source, i1), "mask")
