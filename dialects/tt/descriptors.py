"""Block pointers and descriptors, and the accesses through descriptors."""

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    SameVariadicOperandSize,
    irdl_op_definition,
    operand_def,
    result_def,
    var_operand_def,
)

from ..base import Op
from ..constraints import INTEGER, kind_of, need, need_order, need_tile, need_type, need_types
from ..properties import EnumProp, ints_prop
from ..traits import Effect
from ..types import (
    DescriptorType,
    PointerType,
    Typed,
    bits_of,
    element_of,
    i32,
    i64,
    is_tensor,
    length_of,
    pointee_of,
    shape_of,
    tensor,
)
from .memory import CACHE_SYNTAX, PADDINGS, CachedOp


@irdl_op_definition
class MakeTensorPtrOp(Op):
    """A block pointer. Shape and strides are i64, offsets i32."""

    name = "tt.make_tensor_ptr"
    SYNTAX = "$base, [$shape], [$strides], [$offsets]{} : @result~tt.ptr"
    base = operand_def()
    shape = var_operand_def()
    strides = var_operand_def()
    offsets = var_operand_def()
    result = result_def(PointerType)
    order = ints_prop()
    irdl_options = (SameVariadicOperandSize(),)

    def __init__(
        self,
        base: SSAValue,
        shape: Sequence[SSAValue],
        strides: Sequence[SSAValue],
        offsets: Sequence[SSAValue],
        block: Sequence[int],
        order: Sequence[int],
    ) -> None:
        result = PointerType(tensor(tuple(block), pointee_of(base)))
        self._init([base, shape, strides, offsets], [result], order=tuple(order))

    def verify_(self) -> None:
        block = pointee_of(self.result)
        need(rank := len(shape_of(block)), "a pointer to a tile as its result", self.result)
        need(type(self.base.type) is PointerType, "a pointer as its base", self.base)
        _need_same_numbers(pointee_of(self.base), block, "base")
        need_types([*self.shape, *self.strides], [i64] * 2 * rank, "shape and strides")
        need_types(self.offsets, [i32] * rank, "offsets")
        need_order(self.order, rank)


@irdl_op_definition
class AdvanceOp(Op):
    name = "tt.advance"
    SYNTAX = "$pointer, [$offsets]{} : @result~tt.ptr"
    pointer = operand_def(PointerType)
    offsets = var_operand_def()
    result = result_def(PointerType)

    def __init__(self, pointer: SSAValue, offsets: Sequence[SSAValue]) -> None:
        self._init([pointer, offsets], [pointer.type])

    def verify_(self) -> None:
        need(rank := len(shape_of(pointee_of(self.pointer))), "a block pointer", self.pointer)
        need_type(self.result, self.pointer, "result")
        need_types(self.offsets, [i32] * rank, "offsets")


@irdl_op_definition
class MakeDescriptorOp(Op):
    """The shape is i32 and the strides i64. Accesses outside the shape are padded or dropped."""

    name = "tt.make_tensor_descriptor"
    SYNTAX = "$base, [$shape], [$strides]{} : @base~tt.ptr, @result~tt.tensordesc"
    base = operand_def()
    shape = var_operand_def()
    strides = var_operand_def()
    result = result_def(DescriptorType)
    padding = EnumProp(PADDINGS, default="zero", first=1)
    irdl_options = (SameVariadicOperandSize(),)

    def __init__(
        self,
        base: SSAValue,
        shape: Sequence[SSAValue],
        strides: Sequence[SSAValue],
        block: Attribute,
        padding: str = "zero",
    ) -> None:
        """`block` is a tensor type. Its integers are `ui32` and so on where they are unsigned."""
        self._init([base, shape, strides], [DescriptorType(block)], padding=padding)

    def verify_(self) -> None:
        block = self.result.type.block
        need(type(self.base.type) is PointerType, "a pointer as its base", self.base)
        _need_same_numbers(pointee_of(self.base), block, "base")
        need_types(self.shape, [i32] * len(shape_of(block)), "shape")
        need_types(self.strides, [i64] * len(shape_of(block)), "strides")


class DescriptorAccessOp(Op):
    descriptor = operand_def(DescriptorType)

    @property
    def block(self) -> Attribute:
        return cast(DescriptorType, self.descriptor.type).block

    def need_block(self, offsets: Sequence[SSAValue], tile: SSAValue | None) -> None:
        need_types(offsets, [i32] * len(shape_of(self.block)), "offsets")
        if tile is not None:
            _need_same_numbers(tile, self.block, "tile")
            fits = is_tensor(tile) and length_of(tile) == length_of(self.block)
            need(fits, f"a tile of {length_of(self.block)} elements, as its block has", tile)


@irdl_op_definition
class DescriptorLoadOp(DescriptorAccessOp, CachedOp):
    name = "tt.descriptor_load"
    SYNTAX = "$descriptor[$offsets]" + CACHE_SYNTAX + "{} : @descriptor -> @result"
    EFFECT = Effect.READ
    offsets = var_operand_def()
    result = result_def()

    def __init__(
        self, descriptor: SSAValue, offsets: Sequence[SSAValue], result_type: Attribute
    ) -> None:
        self._init([descriptor, offsets], [result_type])

    def verify_(self) -> None:
        self.need_block(self.offsets, self.result)


@irdl_op_definition
class DescriptorStoreOp(DescriptorAccessOp):
    name = "tt.descriptor_store"
    SYNTAX = "$descriptor[$offsets], $value{} : @descriptor, @value"
    EFFECT = Effect.WRITE
    value = operand_def()
    offsets = var_operand_def()

    def __init__(self, descriptor: SSAValue, value: SSAValue, offsets: Sequence[SSAValue]) -> None:
        self._init([descriptor, value, offsets])

    def verify_(self) -> None:
        self.need_block(self.offsets, self.value)


@irdl_op_definition
class DescriptorReduceOp(DescriptorAccessOp):
    """A relaxed atomic update of a block."""

    name = "tt.descriptor_reduce"
    SYNTAX = "$kind, $descriptor[$offsets], $value{} : @descriptor, @value"
    EFFECT = Effect.READ | Effect.WRITE
    value = operand_def()
    offsets = var_operand_def()
    kind = EnumProp(["add", "min", "max", "inc", "dec", "and", "or", "xor"], first=1)

    def __init__(
        self, kind: str, descriptor: SSAValue, value: SSAValue, offsets: Sequence[SSAValue]
    ) -> None:
        self._init([descriptor, value, offsets], kind=kind)

    def verify_(self) -> None:
        self.need_block(self.offsets, self.value)


class RowsAccessOp(DescriptorAccessOp):
    """Touches one row of the block's width for each of `rows`."""

    FIXED_LAYOUTS = True
    rows = operand_def()
    column = operand_def()

    def verify_(self) -> None:
        block, rows, tile = shape_of(self.block), self.rows, (*self.operands, *self.results)[3]
        need(len(block) == 2 and block[0] == 1, "a block of one row", self.descriptor)
        need(len(shape_of(rows)) == 1 and kind_of(rows) == INTEGER, "a list of rows", rows)
        need_type(self.column, i32, "column")
        _need_same_numbers(tile, self.block, "tile")
        need_tile(tile, "tile", (*shape_of(rows), block[1]), element_of(tile))


@irdl_op_definition
class DescriptorGatherOp(RowsAccessOp):
    name = "tt.descriptor_gather"
    SYNTAX = "$descriptor[$rows, $column]{} : @function"
    EFFECT = Effect.READ
    result = result_def()

    def __init__(
        self, descriptor: SSAValue, rows: SSAValue, column: SSAValue, result_type: Attribute
    ) -> None:
        self._init([descriptor, rows, column], [result_type])


@irdl_op_definition
class DescriptorScatterOp(RowsAccessOp):
    name = "tt.descriptor_scatter"
    SYNTAX = "$descriptor[$rows, $column], $value{} : @operands"
    EFFECT = Effect.WRITE
    value = operand_def()

    def __init__(
        self, descriptor: SSAValue, rows: SSAValue, column: SSAValue, value: SSAValue
    ) -> None:
        self._init([descriptor, rows, column, value])


def _need_same_numbers(item: Typed, block: Attribute, role: str) -> None:
    """A descriptor's integers have a sign, and others have none."""
    both = kind_of(item) == kind_of(block) == INTEGER and bits_of(item) == bits_of(block)
    same = both or element_of(item) == element_of(block)
    need(same, f"elements of {element_of(block)} in its {role}", item)
