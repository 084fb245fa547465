"""Loads and stores through pointers and block pointers."""

from __future__ import annotations

from typing import Any
from typing import cast as narrowed

from ..core import dtypes
from ..core.dtypes import block_type, dtype, pointer_type
from . import ir
from .constants import must_use_result
from .context import builder, builtin, error, needs, one_of
from .shapes import item
from .tensors import (
    Shape,
    broadcast_one,
    cast,
    checked_axis,
    checked_shape,
    common_shape,
    converted,
    describe,
    dtype_of,
    emit,
    holds,
    integer,
    is_block_pointer,
    items,
    method,
    operand,
    static,
    tensor,
)


def checked_pointer(value: Any, writes: bool = False, blocks: bool = False) -> tensor:
    if not isinstance(value, tensor) or not value.dtype.is_ptr():
        raise needs("a pointer", f"got {describe(value)}")
    if not blocks and is_block_pointer(value):
        raise needs("a plain pointer", "got a block pointer")
    if writes and value.dtype.is_const():
        raise needs("a pointer that may be written through", "this one is tl.const")
    return value


def pointee(pointer: tensor) -> dtype:
    """The dtype of the elements, also for a block pointer."""
    return narrowed(pointer_type, pointer.dtype).element_ty.scalar


def stored_dtype(element: dtype) -> dtype:
    """A bool is a byte in memory."""
    return dtypes.int8 if element.is_bool() else element


def addressable(pointer: tensor) -> tensor:
    if pointee(pointer).is_bool() and not is_block_pointer(pointer):
        return cast(pointer, pointer_type(dtypes.int8))
    return pointer


def storable(value: Any, element: dtype, shape: Shape) -> tensor:
    return cast(converted(value, element, shape), stored_dtype(element))


def checked_mask(mask: Any, shape: Shape) -> Any:
    """The mask's IR value, or None if it lets everything through."""
    if mask is None:
        return None
    if not dtype_of(operand(mask)).is_int():
        raise needs("a mask of bools", f"got {describe(mask)}")
    return builder().all(converted(mask, dtypes.int1, shape, "a mask").handle)


def _set_policies(op: Any, cache_modifier: Any, modifiers: str, eviction_policy: Any) -> None:
    if isinstance(cache_modifier, str) and f".{cache_modifier}" in modifiers.split():
        op.cache = cache_modifier
    elif cache_modifier and cache_modifier != "none":
        op.cache = one_of(cache_modifier, modifiers.split(), "cache_modifier")[1:]
    if eviction_policy:
        op.evict = one_of(eviction_policy, ir.tt.EVICTION_POLICIES, "eviction_policy")


def checked_padding(option: Any, element: dtype) -> str:
    if one_of(option, ir.tt.PADDINGS, "padding_option") == "nan" and not element.is_floating():
        raise needs("floats to pad with NaN", f"the elements are {element}")
    if option == "nan" and element == dtypes.float8e4b15:
        raise needs("floats that have a NaN to pad with", f"the elements are {element}")
    return option


def _block_shape(pointer: tensor) -> Shape:
    return narrowed(block_type, narrowed(pointer_type, pointer.dtype).element_ty).shape


def _checked_axes(pointer: tensor, axes: Any, *masks: Any) -> tuple[int, ...]:
    """A block pointer is bounded by `boundary_check`, and a plain one by a mask."""
    axes = () if axes is None else items(axes)
    if not is_block_pointer(pointer):
        if axes:
            raise needs("a block pointer for `boundary_check`", "got a plain one", "use `mask`")
        return ()
    if any(mask is not None for mask in masks):
        raise error("a block pointer takes no `mask` or `other`", "use `boundary_check`")
    return tuple(sorted({checked_axis(axis, len(_block_shape(pointer))) for axis in axes}))


@builtin
def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: Any = "",
    cache_modifier: Any = "",
    eviction_policy: Any = "",
    volatile: Any = False,
) -> tensor:
    """Where the mask is false nothing is read, and the result is `other`, or zero."""
    pointer = checked_pointer(pointer, blocks=True)
    element, axes = pointee(pointer), _checked_axes(pointer, boundary_check, mask, other)
    if mask is None and other is not None:
        raise needs("a `mask` to go with `other`", "there is none")
    if padding_option and not is_block_pointer(pointer):
        raise needs("a block pointer for `padding_option`", "got a plain one", "use `other`")
    shape = common_shape(pointer, mask, other) if pointer.shape else ()
    mask = checked_mask(mask, shape)
    other = None if other is None or mask is None else storable(other, element, shape).handle
    op = ir.tt.LoadOp(broadcast_one(addressable(pointer), shape).handle, mask, other)
    op.boundary_check, op.volatile = axes, bool(static(volatile))
    if padding_option:
        op.padding = checked_padding(padding_option, element)
    _set_policies(op, cache_modifier, ".ca .cg .cs .cv", eviction_policy)
    return cast(emit(op, stored_dtype(element)), element)


@method
def store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    boundary_check: Any = (),
    cache_modifier: Any = "",
    eviction_policy: Any = "",
) -> None:
    """The value is converted to the pointer's element type."""
    pointer = checked_pointer(pointer, writes=True, blocks=True)
    axes = _checked_axes(pointer, boundary_check, mask)
    shape = _block_shape(pointer) if is_block_pointer(pointer) else pointer.shape
    value = storable(value, pointee(pointer), shape)
    op = ir.tt.StoreOp(addressable(pointer).handle, value.handle, checked_mask(mask, shape))
    op.boundary_check = axes
    _set_policies(op, cache_modifier, ".wb .cg .cs .wt", eviction_policy)
    builder().insert(op)


def coordinates(values: Any, what: str, rank: int, target: dtype) -> list[tensor]:
    """One integer scalar for each dimension of a block."""
    found = [operand(value) for value in items(values)]
    if len(found) != rank:
        raise needs(f"`{what}` for each of the block's {rank} dimensions", f"got {len(found)}")
    for value in found:
        if not dtype_of(value).is_int() or (isinstance(value, tensor) and value.numel > 1):
            raise needs(f"integer scalars for `{what}`", f"got {describe(value)}")
        if isinstance(value, tensor):
            fits = what != "offsets" or value.dtype.int_bitwidth <= 32
        else:
            fits = holds(target, value)
        if not fits:
            note = "cast it to tl.int32, or add it to the base pointer"
            raise needs(f"`{what}` that fit {target}", f"got {describe(value)}", note)
    return [cast(item(value) if isinstance(value, tensor) else value, target) for value in found]


def handles(values: Any) -> list[Any]:
    return [value.handle for value in values]


def checked_base(base: Any) -> tensor:
    if (base := checked_pointer(base)).shape:
        raise needs("a single pointer as `base`", f"got {describe(base)}")
    return base


def checked_block(block_shape: Any) -> Shape:
    if not (block := checked_shape(block_shape)):
        raise needs("a block of at least one dimension", "`block_shape` is empty")
    return block


@builtin
def make_block_ptr(
    base: Any, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any
) -> tensor:
    """A pointer to the block at `offsets` in the array that `shape` and `strides` describe."""
    base, block = checked_base(base), checked_block(block_shape)
    rank = len(block)
    order = [integer(axis, "an order") for axis in items(order)]
    if sorted(order) != list(range(rank)):
        raise needs(f"each of the block's {rank} axes once in `order`", f"got {order}")
    op = ir.tt.MakeTensorPtrOp(
        addressable(base).handle,
        handles(coordinates(shape, "shape", rank, dtypes.int64)),
        handles(coordinates(strides, "strides", rank, dtypes.int64)),
        handles(coordinates(offsets, "offsets", rank, dtypes.int32)),
        block,
        order,
    )
    return emit(op, pointer_type(block_type(pointee(base), block), const=base.dtype.is_const()))


@method
@must_use_result("tl.advance gives a new block pointer, and leaves the old one as it is")
def advance(base: Any, offsets: Any) -> tensor:
    if not isinstance(base, tensor) or not is_block_pointer(base):
        raise needs("a block pointer", f"got {describe(base)}")
    steps = coordinates(offsets, "offsets", len(_block_shape(base)), dtypes.int32)
    return emit(ir.tt.AdvanceOp(base.handle, handles(steps)), base.dtype)
