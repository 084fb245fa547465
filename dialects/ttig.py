"""Intel's `ttig` dialect."""

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, result_def, var_operand_def

from ..core.formats import SCALED_FORMATS
from .base import SEGMENTS, Op
from .constraints import FLOAT, need, need_kind, need_tile, need_type
from .encodings import DotOperandAttr
from .properties import EnumProp, bool_prop, flag_prop, int_prop
from .traits import Effect
from .tt import CachedOp, DescriptorAccessOp, PointerAccessOp, need_format
from .ttg import unpacked_shape
from .types import PointerType, element_of, encoding_of, i8, i32, i64, shape_of


@irdl_op_definition
class PrefetchOp(PointerAccessOp, CachedOp):
    """A hint that a load through these pointers will follow. It changes no result."""

    name = "ttig.prefetch"
    SYNTAX = "$pointer`, $mask`{} : @pointer"
    EFFECT = Effect.OUTPUT
    pointer = operand_def()
    mask = opt_operand_def()
    volatile = bool_prop("isVolatile", False)

    def __init__(self, pointer: SSAValue, mask: SSAValue | None = None) -> None:
        self._init([pointer, mask])


# ---- Only in IR from a file ----


def is_transposed(op: DescriptorAccessOp) -> bool:
    """On a descriptor's access, this mark is no hint: it swaps the last two dimensions."""
    return op.attributes.get("ttig.block_io") == StringAttr("column_major")


@irdl_op_definition
class DescriptorPrefetchOp(DescriptorAccessOp, CachedOp):
    name = "ttig.descriptor_prefetch"
    SYNTAX = (
        "$descriptor[$offsets]` cacheModifier = $cache`` evictionPolicy = $evict`"
        "`!cacheModifier = $cache`{} : @descriptor"
    )
    EFFECT = Effect.OUTPUT
    offsets = var_operand_def(i32)

    def verify_(self) -> None:
        self.need_block(self.offsets, None)


@irdl_op_definition
class ExtractDescOp(DescriptorAccessOp):
    """One of a descriptor's sizes (as i64), then its strides, then its base."""

    name = "ttig.extract_desc"
    SYNTAX = "$descriptor[$index]{} : @descriptor~tt.tensordesc -> @result"
    result = result_def()
    index = int_prop()

    def verify_(self) -> None:
        last = 2 * len(shape_of(self.block))
        need(0 <= self.index <= last, f"an index from 0 to {last}", self.index)
        if self.index < last:
            need_type(self.result, i64, "result")
        else:
            need(type(self.result.type) is PointerType, "a pointer as its result", self.result)


class BlockIoOp(Op):
    EFFECT = Effect.READ
    result = result_def()
    layout = EnumProp(["row_major", "column_major"], "memory_layout")

    def verify_(self) -> None:
        need(len(shape_of(self.result)) >= 2, "a result of two dimensions or more", self.result)


@irdl_op_definition
class BlockLoadOp(BlockIoOp):
    """Loads from a matrix of `height` rows of `width` bytes that lie `pitch` bytes apart.

    Element (i, j) of the result is in row y + i and column x + j; for "column_major", in row
    y + j and column x + i. Outside the matrix it is zero, or NaN with `pad_nan`.
    """

    name = "ttig.2d_block_load"
    SYNTAX = (
        "$base, $width, $height, $pitch[$x, $y]` batch_strides[$batch_strides]`"
        "` batch_offsets[$batch_offsets]`` batch_shapes[$batch_shapes]`"
        " {$layout`, $pad_nan``, $pad_zero`}{} : @base -> @result"
    )
    base = operand_def(PointerType)
    width = operand_def(i32)
    height = operand_def(i32)
    pitch = operand_def(i32)
    x = operand_def(i32)
    y = operand_def(i32)
    batch_strides = var_operand_def()
    batch_offsets = var_operand_def()
    batch_shapes = var_operand_def()
    pad_nan = flag_prop()
    pad_zero = flag_prop()
    irdl_options = SEGMENTS


@irdl_op_definition
class BlockLoadFromPtrOp(PointerAccessOp, BlockIoOp):
    """A `tt.load` whose pointers are known to form a matrix."""

    name = "ttig.2d_block_load_from_ptr"
    SYNTAX = "$pointer`, $pitch``, $mask``, $other` {$layout}{} : @function"
    pointer = operand_def()
    pitch = opt_operand_def(i32)  # earlier versions have it as an attribute
    mask = opt_operand_def()
    other = opt_operand_def()
    irdl_options = SEGMENTS


@irdl_op_definition
class UpcastMxfpOp(Op):
    """Widens a scaled dot's operand, and multiplies each 32 values along K by their E8M0 scale.

    The result's dot-operand layout says which operand it is. The scale is [M or N, K / 32].
    An e2m1 source has two values of K in each byte, the first in the low bits.
    """

    name = "ttig.upcast_mxfp"
    FIXED_LAYOUTS = True
    SYNTAX = "$source, $scale fp_type = $format{} : @source, @scale -> @result"
    source = operand_def()
    scale = operand_def()
    result = result_def()
    format = EnumProp([*SCALED_FORMATS], "fp_type")
    fast_math = bool_prop("fastMath", False)

    @property
    def is_right(self) -> bool:
        layout = encoding_of(self.result)
        return isinstance(layout, DotOperandAttr) and layout.data.index == 1

    def verify_(self) -> None:
        need_kind(self.result, "result", FLOAT)
        need_format(self.source, self.format)
        shape, wanted = shape_of(self.result), shape_of(self.source)
        need(len(shape) in (2, 3), "two or three dimensions", self.result)
        k = len(shape) - 1 - self.is_right
        if self.format == "e2m1":
            need(element_of(self.source) == i8, "pairs of e2m1 values in i8", self.source)
            wanted = unpacked_shape(self.source, k)
        need_tile(self.result, "result", wanted, element_of(self.result))
        need_tile(self.scale, "scale", (*shape[:k], *shape[k + 1 :], shape[k] // 32), i8)
