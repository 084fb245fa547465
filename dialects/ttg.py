"""Triton's `ttg` dialect: ops on tiles that have layouts."""

from math import prod
from typing import cast

from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, result_def, var_operand_def

from .base import Op
from .constraints import (
    FLOAT,
    need,
    need_axis,
    need_indices,
    need_kind,
    need_order,
    need_tile,
    need_type,
)
from .properties import int_prop, ints_prop
from .traits import Effect
from .tt import InterleaveOp, RearrangeOp
from .types import (
    MemDesc,
    MemDescType,
    Shape,
    element_of,
    i8,
    i32,
    shape_of,
    tensor,
    with_element,
    with_encoding,
)


@irdl_op_definition
class ConvertLayoutOp(RearrangeOp):
    """Until layouts are propagated, either side may lack one."""

    name = "ttg.convert_layout"

    def __init__(self, source: SSAValue, encoding: Attribute | None) -> None:
        self._init([source], [with_encoding(source, encoding)])

    def verify_(self) -> None:
        super().verify_()
        need_tile(self.result, "result", shape_of(self.source), element_of(self.source))


@irdl_op_definition
class Fp4ToFpOp(InterleaveOp):
    """Each byte becomes two floats along `axis`, from the e2m1 value in its low bits first."""

    name = "ttg.fp4_to_fp"
    SYNTAX = "$source{} : @source -> @result"
    source = operand_def()
    axis = int_prop()  # pyright: ignore[reportIncompatibleMethodOverride, reportAssignmentType]

    def __init__(
        self, source: SSAValue, axis: int, element: Attribute, encoding: Attribute | None = None
    ) -> None:
        self._init([source], [tensor(unpacked_shape(source, axis), element, encoding)], axis=axis)

    def verify_(self) -> None:
        need_axis(self.axis, len(shape_of(self.source)))
        need_kind(self.result, "result", FLOAT)
        need(element_of(self.source) == i8, "pairs of e2m1 values in i8", self.source)
        shape = unpacked_shape(self.source, self.axis)
        need_tile(self.result, "result", shape, element_of(self.result))


def unpacked_shape(pairs: SSAValue, axis: int) -> Shape:
    return tuple(size << (dim == axis) for dim, size in enumerate(shape_of(pairs)))


# ---- Local memory, as IR from a file spells it ----


def _described(buffer: SSAValue) -> MemDesc:
    return cast(MemDescType, buffer.type).data


def _need_whole(tile: SSAValue, buffer: SSAValue) -> None:
    need_tile(tile, "tile", _described(buffer).shape, _described(buffer).element)


def _need_indexed(tile: SSAValue, buffer: SSAValue, indices: SSAValue, axis: int) -> None:
    need_indices(indices, axis, _described(buffer).shape)
    need_type(tile, with_element(indices, _described(buffer).element), "tile")


@irdl_op_definition
class LocalAllocOp(Op):
    """A new buffer that holds `source`, or is undefined."""

    name = "ttg.local_alloc"
    SYNTAX = "` $source`{} : @function"
    EFFECT = Effect.WRITE
    source = opt_operand_def()
    result = result_def(MemDescType)

    def verify_(self) -> None:
        if self.source is None:
            need(_described(self.result).mutable, "a mutable buffer, as it has no contents")
        else:
            _need_whole(self.source, self.result)


@irdl_op_definition
class LocalDeallocOp(Op):
    name = "ttg.local_dealloc"
    SYNTAX = "$buffer{} : @buffer"
    EFFECT = Effect.WRITE
    buffer = operand_def(MemDescType)


@irdl_op_definition
class LocalLoadOp(Op):
    name = "ttg.local_load"
    SYNTAX = "$buffer` token $token`{} : @buffer -> @result"
    EFFECT = Effect.READ
    buffer = operand_def(MemDescType)
    token = opt_operand_def()
    result = result_def()

    def verify_(self) -> None:
        _need_whole(self.result, self.buffer)


@irdl_op_definition
class LocalStoreOp(Op):
    name = "ttg.local_store"
    SYNTAX = "$value, $buffer{} : @value -> @buffer"
    EFFECT = Effect.WRITE
    value = operand_def()
    buffer = operand_def(MemDescType)

    def verify_(self) -> None:
        _need_whole(self.value, self.buffer)
        need(_described(self.buffer).mutable, "a mutable buffer", self.buffer)


@irdl_op_definition
class LocalGatherOp(Op):
    """`tt.gather` from a buffer."""

    name = "ttg.local_gather"
    SYNTAX = "$buffer[$indices]` token $token`{} : @buffer, @indices -> @result"
    EFFECT = Effect.READ
    buffer = operand_def(MemDescType)
    indices = operand_def()
    token = opt_operand_def()
    result = result_def()
    axis = int_prop()

    def verify_(self) -> None:
        _need_indexed(self.result, self.buffer, self.indices, self.axis)


@irdl_op_definition
class LocalScatterOp(Op):
    name = "ttg.local_scatter"
    SYNTAX = "$buffer[$indices], $value` token $token`{} : @buffer, @indices, @value"
    EFFECT = Effect.WRITE
    buffer = operand_def(MemDescType)
    value = operand_def()
    indices = operand_def()
    token = opt_operand_def()
    axis = int_prop()

    def verify_(self) -> None:
        need(_described(self.buffer).mutable, "a mutable buffer", self.buffer)
        _need_indexed(self.value, self.buffer, self.indices, self.axis)


class ViewOp(Op):
    """Another name for a buffer, or for a part of it."""

    SYNTAX = "$buffer{} : @buffer -> @result"

    buffer = operand_def(MemDescType)
    result = result_def(MemDescType)

    def verify_(self) -> None:
        whole, part = _described(self.buffer), _described(self.result)
        need(whole.element == part.element, "one element type", self.buffer, self.result)
        match self:
            case MemDescIndexOp():
                fits = part.shape in (whole.shape[1:], whole.shape[1:] or (1,))
            case MemDescTransOp():
                need_order(self.order, len(whole.shape))
                fits = part.shape == tuple(whole.shape[dim] for dim in self.order)
            case MemDescSubviewOp() | MemDescSubsliceOp():
                rank = len(whole.shape)
                need(len(self.offsets) == rank, f"{rank} offsets", len(self.offsets))
                starts = self.offsets if isinstance(self, MemDescSubsliceOp) else [0] * rank
                sizes = zip(starts[::-1], part.shape[::-1], whole.shape[::-1], strict=False)
                fits = len(part.shape) <= rank and all(0 <= at <= m - n for at, n, m in sizes)
            case _:
                fits = prod(part.shape) == prod(whole.shape)
        need(fits, "a result whose shape follows from its operand's", self.buffer, self.result)


@irdl_op_definition
class MemDescIndexOp(ViewOp):
    """`buffer[index]`, without the first dimension."""

    name = "ttg.memdesc_index"
    SYNTAX = "$buffer[$index]{} : @buffer -> @result"
    index = operand_def(i32)


@irdl_op_definition
class MemDescSubviewOp(ViewOp):
    """The part that starts at `offsets`. Leading dimensions that the result lacks have size 1."""

    name = "ttg.memdesc_subview"
    SYNTAX = "$buffer[$offsets]{} : @buffer -> @result"
    offsets = var_operand_def(i32)


@irdl_op_definition
class MemDescSubsliceOp(ViewOp):
    name = "ttg.memdesc_subslice"
    SYNTAX = "$buffer[$offsets]{} : @buffer -> @result"
    offsets = ints_prop()


@irdl_op_definition
class MemDescTransOp(ViewOp):
    name = "ttg.memdesc_trans"
    order = ints_prop()


@irdl_op_definition
class MemDescReshapeOp(ViewOp):
    name = "ttg.memdesc_reshape"
