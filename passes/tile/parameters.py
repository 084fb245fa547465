"""A block pointer or descriptor as scalars, which is also how a kernel is given one."""

from typing import cast

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType
from xdsl.ir import Attribute, SSAValue

from ...dialects import tt
from ...dialects.builder import Builder, Values
from ...dialects.types import (
    DescriptorType,
    PointerType,
    Typed,
    bits_of,
    element_of,
    i1,
    i32,
    i64,
    integer,
    is_integer,
    is_tensor,
    shape_of,
    type_of,
)
from ..iter_args import redefine


def block_of(item: Typed) -> Attribute | None:
    """The type of the tile that a block pointer or descriptor reaches."""
    match found := type_of(item):
        case DescriptorType():
            return found.block
        case PointerType() if is_tensor(found.pointee):
            return found.pointee
        case _:
            return None


def scalar_types(item: Typed) -> list[Attribute]:
    """The base, sizes and strides; then a block pointer's offsets, or whether to pad with NaN."""
    block = cast(Attribute, block_of(item))
    rank = len(shape_of(block))
    base = PointerType(integer(bits_of(block)) if is_integer(block) else element_of(block))
    if isinstance(type_of(item), DescriptorType):
        return [base, *[i32] * rank, *[i64] * rank, i1]
    return [base, *[i64] * rank, *[i64] * rank, *[i32] * rank]


def _flatten(parameter: SSAValue) -> int:
    block = cast(Attribute, block_of(parameter))
    rank = len(shape_of(block))

    def made_of(scalars: Values, b: Builder) -> SSAValue:
        base, *rest = scalars
        sizes, strides = rest[:rank], rest[rank : 2 * rank]
        if isinstance(parameter.type, DescriptorType):
            nan, zero = (
                tt.MakeDescriptorOp(base, sizes, strides, block, p) for p in ("nan", "zero")
            )
            return b.select(rest[-1], b.value(nan), b.value(zero))
        # Its constructor would drop the layout that the parameter's type may have.
        pointer = tt.MakeTensorPtrOp.create(operands=scalars, result_types=[parameter.type])
        pointer.order = tuple(reversed(range(rank)))
        return b.value(pointer)

    return len(redefine(parameter, scalar_types(parameter), made_of))


def flatten_parameters(kernel: tt.FuncOp) -> None:
    """Makes a kernel take each block pointer or descriptor as its `scalar_types`."""
    if entry := kernel.body.first_block:
        hints = list[DictionaryAttr](kernel.arg_attrs or ())
        for index, parameter in reversed(list(enumerate(entry.args))):
            if block_of(parameter) is not None:
                blank = [DictionaryAttr({})] * (_flatten(parameter) - 1)
                results = kernel.function_type.outputs.data
                kernel.function_type = FunctionType.from_lists(entry.arg_types, results)
                hints[index + 1 : index + 1] = blank
        if kernel.arg_attrs:
            kernel.arg_attrs = ArrayAttr(hints)
