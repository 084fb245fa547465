"""Triton's `ttg` dialect: ops on tiles that have layouts."""

from typing import ClassVar

from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    result_def,
    var_operand_def,
)

from .base import Effect, Op, int_prop, ints_prop
from .tt import RearrangeOp
from .types import MemDescType, i32, shape_of, tensor, with_encoding


@irdl_op_definition
class ConvertLayoutOp(RearrangeOp):
    """Until layouts are propagated, either side may lack one."""

    name = "ttg.convert_layout"

    def __init__(self, source: SSAValue, encoding: Attribute | None) -> None:
        self._init([source], [with_encoding(source, encoding)])


@irdl_op_definition
class Fp4ToFpOp(Op):
    """Each byte becomes two floats along `axis`, from the e2m1 value in its low bits first."""

    name = "ttg.fp4_to_fp"
    source = operand_def()
    result = result_def()
    axis = int_prop()

    def __init__(
        self, source: SSAValue, axis: int, element: Attribute, encoding: Attribute | None = None
    ) -> None:
        shape = tuple(n * 2 if dim == axis else n for dim, n in enumerate(shape_of(source)))
        self._init([source], [tensor(shape, element, encoding)], axis=axis)


# ---- Local memory, as IR from a file spells it ----


@irdl_op_definition
class LocalAllocOp(Op):
    """A new buffer that holds `source`, or is undefined."""

    name = "ttg.local_alloc"
    EFFECT: ClassVar[Effect] = Effect.WRITE
    source = opt_operand_def()
    result = result_def(MemDescType)


@irdl_op_definition
class LocalDeallocOp(Op):
    name = "ttg.local_dealloc"
    EFFECT: ClassVar[Effect] = Effect.WRITE
    buffer = operand_def(MemDescType)


@irdl_op_definition
class LocalLoadOp(Op):
    name = "ttg.local_load"
    EFFECT: ClassVar[Effect] = Effect.READ
    buffer = operand_def(MemDescType)
    token = opt_operand_def()
    result = result_def()


@irdl_op_definition
class LocalStoreOp(Op):
    name = "ttg.local_store"
    EFFECT: ClassVar[Effect] = Effect.WRITE
    value = operand_def()
    buffer = operand_def(MemDescType)


@irdl_op_definition
class LocalGatherOp(Op):
    """`tt.gather` from a buffer."""

    name = "ttg.local_gather"
    EFFECT: ClassVar[Effect] = Effect.READ
    buffer = operand_def(MemDescType)
    indices = operand_def()
    token = opt_operand_def()
    result = result_def()
    axis = int_prop()


@irdl_op_definition
class LocalScatterOp(Op):
    name = "ttg.local_scatter"
    EFFECT: ClassVar[Effect] = Effect.WRITE
    buffer = operand_def(MemDescType)
    value = operand_def()
    indices = operand_def()
    token = opt_operand_def()
    axis = int_prop()


class ViewOp(Op):
    """Another name for a buffer, or for a part of it."""

    buffer = operand_def(MemDescType)
    result = result_def(MemDescType)


@irdl_op_definition
class MemDescIndexOp(ViewOp):
    """`buffer[index]`, without the first dimension."""

    name = "ttg.memdesc_index"
    index = operand_def(i32)


@irdl_op_definition
class MemDescSubviewOp(ViewOp):
    """The part that starts at `offsets`. Leading dimensions that the result lacks have size 1."""

    name = "ttg.memdesc_subview"
    offsets = var_operand_def(i32)


@irdl_op_definition
class MemDescSubsliceOp(ViewOp):
    name = "ttg.memdesc_subslice"
    offsets = ints_prop()


@irdl_op_definition
class MemDescTransOp(ViewOp):
    name = "ttg.memdesc_trans"
    order = ints_prop()


@irdl_op_definition
class MemDescReshapeOp(ViewOp):
    name = "ttg.memdesc_reshape"
