"""Intel's `ttig` dialect."""

from typing import ClassVar

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    result_def,
    var_operand_def,
)

from .base import SEGMENTS, Effect, EnumProp, Op, bool_prop, flag_prop, int_prop
from .tt import SCALED_FORMATS, CachedOp, DescriptorAccessOp
from .types import PointerType, i32


@irdl_op_definition
class PrefetchOp(CachedOp):
    """A hint that a load through these pointers will follow. It changes no result."""

    name = "ttig.prefetch"
    EFFECT: ClassVar[Effect] = Effect.OUTPUT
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
    EFFECT: ClassVar[Effect] = Effect.OUTPUT
    offsets = var_operand_def(i32)


@irdl_op_definition
class ExtractDescOp(DescriptorAccessOp):
    """One of a descriptor's sizes (as i64), then its strides, then its base."""

    name = "ttig.extract_desc"
    result = result_def()
    index = int_prop()


class BlockIoOp(Op):
    EFFECT: ClassVar[Effect] = Effect.READ
    result = result_def()
    layout = EnumProp(["row_major", "column_major"], "memory_layout")


@irdl_op_definition
class BlockLoadOp(BlockIoOp):
    """Loads from a matrix of `height` rows of `width` bytes that lie `pitch` bytes apart.

    Element (i, j) of the result is in row y + i and column x + j; for "column_major", in row
    y + j and column x + i. Outside the matrix it is zero, or NaN with `pad_nan`.
    """

    name = "ttig.2d_block_load"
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
class BlockLoadFromPtrOp(BlockIoOp):
    """A `tt.load` whose pointers are known to form a matrix."""

    name = "ttig.2d_block_load_from_ptr"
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
    source = operand_def()
    scale = operand_def()
    result = result_def()
    format = EnumProp(SCALED_FORMATS, "fp_type")
    fast_math = bool_prop("fastMath", False)
