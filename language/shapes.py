"""Builtins that make tiles and rearrange them."""

from __future__ import annotations

from math import prod
from typing import Any

from ..core import dtypes
from . import ir
from .context import builder, builtin, needs, unsupported
from .operators import minimum
from .tensors import (
    broadcast_all,
    broadcast_one,
    checked_axis,
    checked_dtype,
    checked_shape,
    converted,
    describe,
    dtype_of,
    emit,
    holds,
    integer,
    items,
    known,
    method,
    operand,
    promote,
    tensor,
    to_tensor,
)


def _grid_axis(axis: Any) -> int:
    if (axis := integer(axis, "an axis")) not in (0, 1, 2):
        raise needs("an axis of 0, 1 or 2", f"got {axis}")
    return axis


@builtin
def program_id(axis: Any) -> tensor:
    return emit(ir.tt.ProgramIdOp(_grid_axis(axis)), dtypes.int32)


@builtin
def num_programs(axis: Any) -> tensor:
    return emit(ir.tt.NumProgramsOp(_grid_axis(axis)), dtypes.int32)


@builtin
def arange(start: Any, end: Any = None, step: Any = 1, *, length: Any = None) -> tensor:
    """The integers from `start` up to `end`. With a `length` in place of `end`, `start` and `step`
    may be run-time values."""
    if (end is None) == (length is None):
        raise needs("either `end` or `length`", f"got {'neither' if end is None else 'both'}")
    if length is not None:
        for each in map(operand, (start, step)):
            if isinstance(each, tensor) and each.shape:
                raise needs("scalars for `start` and `step`", f"got {describe(each)}")
        count, formula = integer(length, "a length"), "the length"
    else:
        start, end, step = known(start), known(end), known(step)
        for bound in (start, end, step):
            if isinstance(bound, tensor):
                notes = (
                    "annotate the parameter `: tl.constexpr`",
                    "for a run-time start or step, write tl.arange(start, step=step, length=N)",
                )
                raise needs("bounds known at compile time", f"got {describe(bound)}", *notes)
        start, end, step = (integer(bound, "a bound") for bound in (start, end, step))
        count = -((start - end) // step) if step else 0
        formula = "end - start" if step == 1 else "the length"
        if not holds(dtypes.int32, start) or not holds(dtypes.int32, end):
            raise needs("bounds that fit int32", f"got {start} and {end}")
    if count < 1 or count & (count - 1):
        notes = [f"round up to {1 << count.bit_length()} and mask the extra elements"] * (count > 0)
        raise needs("a power-of-two length", f"{formula} is {count}", *notes)
    checked_shape(count)
    if length is None and step == 1:
        return emit(ir.tt.MakeRangeOp(start, end), dtypes.int32)
    positions, step, start = promote(emit(ir.tt.MakeRangeOp(0, count), dtypes.int32), step, start)
    return start + positions * step


@builtin
def full(shape: Any, value: Any, dtype: Any) -> tensor:
    if isinstance(value, tensor):
        value = item(value)
    return converted(value, checked_dtype(dtype), checked_shape(shape))


@builtin
def zeros(shape: Any, dtype: Any) -> tensor:
    return full(shape, 0, dtype)


@builtin
def zeros_like(input: Any) -> tensor:
    x = to_tensor(input)
    return zeros(x.shape, x.dtype)


def _spread(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """`f(x, 2, 4)` is `f(x, (2, 4))`."""
    return items(arguments[0]) if len(arguments) == 1 else arguments


@builtin
def broadcast(input: Any, other: Any) -> tuple[tensor, ...]:
    return tuple(broadcast_all(input, other))


@method
def broadcast_to(input: Any, *shape: Any) -> tensor:
    return broadcast_one(to_tensor(input), checked_shape(_spread(shape)))


@method
def item(input: Any) -> tensor:
    """The one element of a tile, as a scalar."""
    x = to_tensor(input)
    if x.numel != 1:
        raise needs("a single element", f"got {describe(x)}")
    return emit(ir.tt.UnsplatOp(x.handle), x.dtype) if x.shape else x


@method
def reshape(input: Any, *shape: Any, can_reorder: bool = False) -> tensor:
    """Row-major order is always kept."""
    x, sizes = to_tensor(input), checked_shape(_spread(shape))
    if prod(sizes) != x.numel:
        raise needs(f"a shape of {x.numel} elements, as in {x}", f"{list(sizes)} has {prod(sizes)}")
    if not x.shape or x.shape == sizes:
        return broadcast_one(x, sizes)
    if isinstance(inner := x.handle.owner, ir.tt.ReshapeOp) and not inner.attributes:
        return reshape(tensor(inner.source, x.dtype), sizes)
    return emit(ir.tt.ReshapeOp(x.handle, sizes), x.dtype) if sizes else item(x)


@method
def view(input: Any, *shape: Any) -> tensor:
    return reshape(input, *shape)


@method
def ravel(x: Any, can_reorder: bool = False) -> tensor:
    return reshape(x, to_tensor(x).numel)


@method
def expand_dims(input: Any, axis: Any) -> tensor:
    """Adds a dimension of size one at each given axis of the result."""
    x = to_tensor(input)
    axes = sorted(checked_axis(each, len(x.shape) + len(items(axis))) for each in items(axis))
    if len(set(axes)) < len(axes):
        raise needs("distinct axes", f"got {axes}")
    for each in axes:
        x = emit(ir.tt.ExpandDimsOp(x.handle, each), x.dtype) if x.shape else broadcast_one(x, (1,))
    return x


@method
def unsqueeze(x: Any, dim: Any) -> tensor:
    return expand_dims(x, integer(dim, "an axis"))


@method
def squeeze(x: Any, dim: Any) -> tensor:
    shape = to_tensor(x).shape
    if shape[axis := checked_axis(dim, len(shape))] != 1:
        raise needs("a dimension of size 1", f"axis {axis} of {x} has {shape[axis]}")
    return reshape(x, shape[:axis] + shape[axis + 1 :])


@method
def __getitem__(x: tensor, index: Any) -> tensor:
    whole = slice(None)
    keys = list(items(index))
    for key in keys:
        if key is not None and key is not ... and not (isinstance(key, slice) and _is_whole(key)):
            raise unsupported(
                f"a tensor can only be indexed with `:`, `...` and None, but got {describe(key)}",
                "tl.load(pointer + offset) reads memory"
                if x.dtype.is_ptr()
                else "tl.gather, tl.split, or tl.where under tl.sum picks elements of a tile",
            )
    spare = len(x.shape) - sum(isinstance(key, slice) for key in keys)
    while spare < 0 and keys and (not x.shape or isinstance(keys[-1], slice)):
        # As in Triton, a `:` too many is ignored if no None is placed by it.
        del keys[max(n for n, key in enumerate(keys) if isinstance(key, slice))]
        spare += 1
    if spare < 0 or keys.count(...) > 1:
        raise needs(f"at most {len(x.shape)} `:` and one `...` for {x}", "got more")
    if ... in keys:
        keys[keys.index(...) : keys.index(...) + 1] = [whole] * spare
    return expand_dims(x, [axis for axis, key in enumerate(keys) if key is None])


def _is_whole(key: Any) -> bool:
    return key.start is None and key.stop is None and key.step is None


@method
def permute(input: Any, *dims: Any) -> tensor:
    x = to_tensor(input)
    order = [checked_axis(dim, len(x.shape)) for dim in _spread(dims)]
    unchanged = list(range(len(x.shape)))
    if sorted(order) != unchanged:
        raise needs(f"each axis of {x} once", f"got {order}")
    return x if order == unchanged else emit(ir.tt.TransOp(x.handle, order), x.dtype)


@method
def trans(input: Any, *dims: Any) -> tensor:
    """Like `permute`. With no axes it swaps the last two."""
    x = to_tensor(input)
    if not _spread(dims) and len(x.shape) < 2:
        raise needs("a tile of at least two dimensions", f"got {describe(x)}")
    return permute(x, _spread(dims) or (*range(len(x.shape) - 2), -1, -2))


setattr(tensor, "T", property(trans))  # noqa: B010


@builtin
def join(a: Any, b: Any) -> tensor:
    """Stacks two tiles along a new last dimension."""
    a, b = operand(a), operand(b)
    a, b = broadcast_all(a, b) if dtype_of(a) == dtype_of(b) else promote(a, b)
    checked_shape((*a.shape, 2))
    if not a.shape:
        return ravel(join(broadcast_one(a, (1,)), b))
    return emit(ir.tt.JoinOp(a.handle, b.handle), a.dtype)


@method
def split(a: Any) -> tuple[tensor, ...]:
    """Undoes `join`."""
    x = to_tensor(a)
    if x.shape[-1:] != (2,):
        raise needs("a last dimension of size 2", f"got {describe(x)}")
    if len(x.shape) == 1:
        return tuple(map(item, split(expand_dims(x, 0))))
    return tuple(
        tensor(half, x.dtype) for half in builder().insert(ir.tt.SplitOp(x.handle)).results
    )


@builtin
def interleave(a: Any, b: Any) -> tensor:
    """Alternates the elements of two tiles along the last dimension."""
    pairs = join(a, b)
    return reshape(pairs, *pairs.shape[:-2], prod(pairs.shape[-2:]))


@builtin
def cat(input: Any, other: Any, can_reorder: bool = False, dim: Any = 0) -> tensor:
    """Concatenates two tiles of one shape, always in order."""
    x, y = to_tensor(input), to_tensor(other)
    if x.shape != y.shape:
        raise needs("tiles of one shape", f"got {x} and {y}")
    rank = len(x.shape)
    axis = checked_axis(dim, rank)
    halves = permute(join(x, y), *range(axis), rank, *range(axis, rank))
    return reshape(halves, [size << (each == axis) for each, size in enumerate(x.shape)])


@method
def gather(src: Any, index: Any, axis: Any) -> tensor:
    """NumPy's `take_along_axis`."""
    x, index = to_tensor(src), to_tensor(index)
    axis = checked_axis(axis, len(x.shape))
    if not index.dtype.is_int():
        raise needs("integer indices", f"got {describe(index)}")
    sizes = enumerate(zip(x.shape, index.shape, strict=False))
    if len(x.shape) != len(index.shape) or any(a != b for dim, (a, b) in sizes if dim != axis):
        raise needs(f"indices shaped like {x}, except along axis {axis}", f"got {index}")
    if index.dtype.int_bitwidth < 32:
        index = index.to(dtypes.int32)
    return emit(ir.tt.GatherOp(x.handle, index.handle, axis), x.dtype)


@builtin
def swizzle2d(i: Any, j: Any, size_i: Any, size_j: Any, size_g: Any) -> tuple[tensor, tensor]:
    """Renumbers a row-major grid so that it runs down the columns of each `size_g` rows."""
    j, size_i, size_j, size_g = map(operand, (j, size_i, size_j, size_g))
    position, band_size = to_tensor(i) * size_j + j, size_g * size_j
    top, inside = position // band_size * size_g, position % band_size
    height = minimum(size_i - top, size_g)
    return top + inside % height, inside // height
