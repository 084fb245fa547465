"""Tensor descriptors: an array's bounds with a block shape, accessed by offsets."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partialmethod
from typing import Any, ClassVar
from typing import cast as narrowed

from ..core import dtypes
from ..core.dtypes import tensor_descriptor_type
from . import ir
from .context import builder, builtin, needs
from .memory import (
    addressable,
    checked_base,
    checked_block,
    checked_padding,
    coordinates,
    handles,
    pointee,
    storable,
    stored_dtype,
)
from .tensors import Shape, cast, describe, emit, ir_type, known, tensor, to_tensor


class tensor_descriptor:
    """Loads beyond `shape` are padded, and stores beyond it are dropped."""

    __triton_aggregate__: ClassVar[bool] = True

    def __init__(
        self, handle: tensor, shape: Sequence[tensor], strides: Sequence[tensor], base: dtypes.dtype
    ) -> None:
        self._handle, self.shape, self.strides = handle, tuple(shape), tuple(strides)
        self.dtype: dtypes.dtype = narrowed(dtypes.pointer_type, base).element_ty
        self._is_const = base.is_const()

    @property
    def type(self) -> tensor_descriptor_type:
        return narrowed(tensor_descriptor_type, self._handle.dtype)

    @property
    def block_shape(self) -> Shape:
        return self.type.block_type.shape

    @property
    def block_type(self) -> dtypes.block_type:
        return dtypes.block_type(self.dtype, self.block_shape)

    def __repr__(self) -> str:
        return str(self.type)

    @builtin
    def load(self, offsets: Any) -> tensor:
        block = self.type.block_type
        op = ir.tt.DescriptorLoadOp(self._handle.handle, self._offsets(offsets), ir_type(block))
        return cast(emit(op, block), self.dtype)

    @builtin
    def store(self, offsets: Any, value: Any) -> None:
        value = self._written(value, self.block_shape)
        builder().insert(
            ir.tt.DescriptorStoreOp(self._handle.handle, value, self._offsets(offsets))
        )

    @builtin
    def gather(self, x_offsets: Any, y_offset: Any) -> tensor:
        """Loads the given rows, each as wide as the block, from column `y_offset` on."""
        rows, column, shape = self._rows(x_offsets, y_offset)
        block = dtypes.block_type(stored_dtype(self.dtype), shape)
        op = ir.tt.DescriptorGatherOp(self._handle.handle, rows, column, ir_type(block))
        return cast(emit(op, block), self.dtype)

    @builtin
    def scatter(self, value: Any, x_offsets: Any, y_offset: Any) -> None:
        rows, column, shape = self._rows(x_offsets, y_offset)
        value = self._written(value, shape)
        builder().insert(ir.tt.DescriptorScatterOp(self._handle.handle, rows, column, value))

    @builtin
    def _atomic(self, kind: str, offsets: Any, value: Any) -> None:
        floats = kind in ("add", "min", "max")
        integer = self.dtype.is_int() and self.dtype.int_bitwidth >= 32
        if not integer and not (floats and self.dtype.is_standard_floating()):
            wanted = "32- or 64-bit integers" + ", or floats of 16 bits or more" * floats
            raise needs(wanted, f"the descriptor holds {self.dtype}")
        value, offsets = self._written(value, self.block_shape), self._offsets(offsets)
        builder().insert(ir.tt.DescriptorReduceOp(kind, self._handle.handle, value, offsets))

    atomic_add = partialmethod(_atomic, "add")
    atomic_min = partialmethod(_atomic, "min")
    atomic_max = partialmethod(_atomic, "max")
    atomic_and = partialmethod(_atomic, "and")
    atomic_or = partialmethod(_atomic, "or")
    atomic_xor = partialmethod(_atomic, "xor")

    def _offsets(self, offsets: Any) -> list[Any]:
        return handles(coordinates(offsets, "offsets", len(self.shape), dtypes.int32))

    def _written(self, value: Any, shape: Shape) -> Any:
        if self._is_const:
            raise needs("a descriptor that may be written through", "its base is tl.const")
        return storable(value, self.dtype, shape).handle

    def _rows(self, rows: Any, column: Any) -> tuple[Any, Any, Shape]:
        if self.block_shape[:-1] != (1,):
            raise needs("a block of one row", f"its shape is {list(self.block_shape)}")
        rows = to_tensor(rows)
        if len(rows.shape) != 1 or not rows.dtype.is_int() or rows.dtype.int_bitwidth > 32:
            raise needs("a one-dimensional tile of int32 rows", f"got {describe(rows)}")
        (column,) = coordinates(column, "offsets", 1, dtypes.int32)
        shape = checked_block((rows.numel, self.block_shape[1]))
        return rows.to(dtypes.int32).handle, column.handle, shape


@builtin
def make_tensor_descriptor(
    base: Any, shape: Any, strides: Any, block_shape: Any, padding_option: Any = "zero"
) -> tensor_descriptor:
    """Strides count elements. No alignment is required."""
    base, block = checked_base(base), checked_block(block_shape)
    shape = coordinates(shape, "shape", len(block), dtypes.int32)
    strides = coordinates(strides, "strides", len(block), dtypes.int64)
    kind = tensor_descriptor_type(dtypes.block_type(stored_dtype(pointee(base)), block))
    op = ir.tt.MakeDescriptorOp(
        addressable(base).handle,
        handles(shape),
        handles(strides),
        narrowed(ir.types.DescriptorType, ir_type(kind)).block,
        checked_padding(padding_option or "zero", pointee(base)),
    )
    return tensor_descriptor(emit(op, kind), shape, strides, base.dtype)


def host_descriptor(base: tensor, sizes: Sequence[tensor], block: Shape, nan: Any) -> Any:
    """A descriptor that came as arguments: shape and strides in `sizes`, and how it pads."""
    layout = base, sizes[: len(block)], (*sizes[len(block) : -1], 1), block
    nan = pointee(base).is_floating() and known(nan)
    if not isinstance(nan, tensor):
        return make_tensor_descriptor(*layout, "nan" if nan else "zero")
    padded, zeroed = (make_tensor_descriptor(*layout, padding) for padding in ("nan", "zero"))
    handle = builder().select(
        nan.handle, *handles(vars(each)["_handle"] for each in (padded, zeroed))
    )
    return tensor_descriptor(tensor(handle, zeroed.type), zeroed.shape, zeroed.strides, base.dtype)


def _checked(desc: Any) -> tensor_descriptor:
    if not isinstance(desc, tensor_descriptor):
        raise needs("a tensor descriptor", f"got {describe(desc)}")
    return desc


@builtin
def load_tensor_descriptor(desc: Any, offsets: Any) -> tensor:
    return _checked(desc).load(offsets)


@builtin
def store_tensor_descriptor(desc: Any, offsets: Any, value: Any) -> None:
    _checked(desc).store(offsets, value)
