"""Reductions, scans, and the other builtins that run a function on single elements."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ..core import dtypes
from . import ir
from .context import builder, builtin, needs, translation
from .math import exp, fdiv, in_f32
from .memory import checked_mask, handles
from .operators import compare, maximum, minimum, where
from .shapes import arange, expand_dims, ravel, reshape
from .tensors import (
    broadcast_all,
    cast,
    checked_axis,
    checked_dtype,
    checked_shape,
    describe,
    emit,
    integer,
    ir_type,
    items,
    method,
    operand,
    promote,
    static,
    tensor,
    to_tensor,
)

if TYPE_CHECKING:
    from xdsl.ir import Block, Operation


def _region(
    function: Any,
    parameters: Sequence[dtypes.dtype],
    results: Sequence[dtypes.dtype] | None,
    terminator: Callable[..., Operation],
) -> tuple[Block, Any]:
    """The block of a function of scalars, and what the function gives."""
    if not callable(function):
        raise needs("a @jit function", f"got {describe(function)}")
    with translation().region(list(map(ir_type, parameters))) as block:
        arguments = [tensor(*pair) for pair in zip(block.args, parameters, strict=True)]
        given = translation().call(function, arguments)
        values = [operand(value) for value in items(given)]
        if results is not None and len(values) == len(results):
            pairs = zip(values, results, strict=True)
            values = [each if isinstance(each, tensor) else cast(each, to) for each, to in pairs]
        scalars = list(map(to_tensor, values))
        types = [scalar.type for scalar in scalars]
        if any(scalar.shape for scalar in scalars) or types != list(results or types):
            wanted = ", ".join(map(str, results or ["scalars"]))
            raise needs(f"a function that returns {wanted}", f"it returns {str(scalars)[1:-1]}")
        builder().insert(terminator(*handles(scalars)))
    return block, tuple(scalars) if isinstance(given, tuple) else scalars[0]


def _sources(input: Any) -> list[tensor]:
    sources = list(map(to_tensor, items(input)))
    if len({source.shape for source in sources}) != 1:
        raise needs("tiles of one shape", f"got {str(sources)[1:-1] or 'none'}")
    return sources


def _combiner(function: Any, sources: Sequence[tensor], terminator: Callable[..., Any]) -> Block:
    types = [source.dtype for source in sources]
    return _region(function, types * 2, types, terminator)[0]


def _results(op: Operation, sources: Sequence[tensor]) -> list[tensor]:
    pairs = zip(builder().insert(op).results, sources, strict=True)
    return [tensor(result, source.dtype) for result, source in pairs]


@method
def reduce(input: Any, axis: Any, combine_fn: Any, keep_dims: Any = False) -> Any:
    """Combines a tile, or a tuple of tiles, along an axis or, with None, along all.

    `combine_fn` takes an element of each tile, then another of each. It must be associative and
    commutative.
    """
    sources = _sources(input)
    rank = len(sources[0].shape)
    axes = tuple(range(rank)) if axis is None else (checked_axis(axis, rank),)
    if axes:
        sources = list(map(ravel, sources)) if axis is None else sources
        combiner = _combiner(combine_fn, sources, ir.tt.ReduceReturnOp)
        sources = _results(ir.tt.ReduceOp(handles(sources), axes[0], combiner), sources)
    if static(keep_dims):
        sources = [expand_dims(result, axes) for result in sources]
    return tuple(sources) if isinstance(input, tuple | list) else sources[0]


@method
def associative_scan(input: Any, axis: Any, combine_fn: Any, reverse: Any = False) -> Any:
    """An inclusive scan of a tile, or of a tuple of tiles. `combine_fn` must be associative."""
    sources = _sources(input)
    axis = checked_axis(axis, len(sources[0].shape))
    combiner = _combiner(combine_fn, sources, ir.tt.ScanReturnOp)
    op = ir.tt.ScanOp(handles(sources), axis, combiner, bool(static(reverse)))
    results = _results(op, sources)
    return tuple(results) if isinstance(input, tuple | list) else results[0]


@builtin
def map_elementwise(scalar_fn: Any, *args: Any, pack: Any = 1) -> Any:
    """Calls a function, which may branch and loop, on `pack` elements of each tile at a time."""
    sources, pack = broadcast_all(*args), integer(pack, "a `pack`")
    if not sources or pack < 1 or sources[0].numel % pack:
        found = f"got {str(sources)[1:-1] or 'no tile'} and {pack}"
        raise needs("tiles whose size is a multiple of `pack`", found)
    if not sources[0].shape:
        return translation().call(scalar_fn, sources)
    parameters = [source.dtype for source in sources for _ in range(pack)]
    block, given = _region(scalar_fn, parameters, None, ir.tt.MapElementwiseReturnOp)
    types = [scalar.dtype for scalar in items(given)]
    if not types or types != [each for each in types[::pack] for _ in range(pack)]:
        raise needs(f"a function that returns {pack} scalars for each result", f"got {given}")
    op = ir.tt.MapElementwiseOp(handles(sources), list(map(ir_type, types[::pack])), block, pack)
    results = _results(op, items(given)[::pack])
    return tuple(results) if isinstance(given, tuple) else results[0]


def _widened(x: tensor) -> tensor:
    """Numbers of at least 32 bits."""
    if x.dtype.primitive_bitwidth >= 32:
        return x
    return cast(x, dtypes.float32 if x.dtype.is_floating() else dtypes.int32)


def _accumulate(run: Callable[[tensor], tensor], input: Any, dtype: Any) -> tensor:
    """Narrow integers give 32 bits. Narrow floats keep their type, but are rounded only once."""
    (x,) = promote(input)
    if dtype is not None:
        x = cast(x, checked_dtype(dtype))
    elif x.dtype.is_int() and x.dtype.int_bitwidth < 32:
        x = cast(x, dtypes.get_int_dtype(32, x.dtype.is_int_signed()))
    return in_f32(run, x) if x.dtype.is_floating() else run(x)


@method
def sum(input: Any, axis: Any = None, keep_dims: Any = False, dtype: Any = None) -> tensor:
    return _accumulate(lambda x: reduce(x, axis, operator.add, keep_dims), input, dtype)


@method
def cumsum(input: Any, axis: Any = 0, reverse: Any = False, dtype: Any = None) -> tensor:
    return _accumulate(lambda x: associative_scan(x, axis, operator.add, reverse), input, dtype)


@method
def cumprod(input: Any, axis: Any = 0, reverse: Any = False, dtype: Any = None) -> tensor:
    return _accumulate(lambda x: associative_scan(x, axis, operator.mul, reverse), input, dtype)


def _bitwise(
    combine: Callable[[tensor, tensor], tensor], input: Any, axis: Any, keep_dims: Any
) -> tensor:
    if not (x := to_tensor(input)).dtype.is_int():
        raise needs("integers", f"got {describe(x)}")
    return reduce(x, axis, combine, keep_dims)


@method
def xor_sum(input: Any, axis: Any = None, keep_dims: Any = False) -> tensor:
    return _bitwise(lambda x, y: x ^ y, input, axis, keep_dims)


@method
def reduce_or(input: Any, axis: Any = None, keep_dims: Any = False) -> tensor:
    return _bitwise(lambda x, y: x | y, input, axis, keep_dims)


def _extreme(choose: Any, input: Any, axis: Any, with_index: Any, keep_dims: Any) -> Any:
    (given,) = promote(input)
    x = _widened(given)
    if not static(with_index):
        return reduce(x, axis, choose, keep_dims)
    kept = (1,) * len(x.shape) if static(keep_dims) else ()
    if axis is None:
        found = _extreme(choose, ravel(given), 0, True, False)
        return tuple(reshape(each, kept) for each in found)
    axis = checked_axis(axis, len(x.shape))
    length: int = x.shape[int(axis)]
    best = reduce(x, axis, choose)
    positions = expand_dims(arange(0, length), [n for n in range(len(x.shape)) if n != axis])
    hits = where(compare("eq", x, expand_dims(best, axis)), positions, length)
    # Where all are NaN nothing is hit, and the mask turns `length` into 0.
    found = cast(best, given.dtype), reduce(hits, axis, minimum) & (length - 1)
    return tuple(expand_dims(each, axis) for each in found) if keep_dims else found


@method
def max(
    input: Any,
    axis: Any = None,
    return_indices: Any = False,
    return_indices_tie_break_left: Any = True,
    keep_dims: Any = False,
) -> Any:
    """NaN loses to any number, and the first of equals wins. Without indices, it gives 32 bits
    or more."""
    return _extreme(maximum, input, axis, return_indices, keep_dims)


@method
def min(
    input: Any,
    axis: Any = None,
    return_indices: Any = False,
    return_indices_tie_break_left: Any = True,
    keep_dims: Any = False,
) -> Any:
    """Like `max`."""
    return _extreme(minimum, input, axis, return_indices, keep_dims)


@method
def argmax(input: Any, axis: Any, tie_break_left: Any = True, keep_dims: Any = False) -> tensor:
    return _extreme(maximum, input, axis, True, keep_dims)[1]


@method
def argmin(input: Any, axis: Any, tie_break_left: Any = True, keep_dims: Any = False) -> tensor:
    return _extreme(minimum, input, axis, True, keep_dims)[1]


@method
def softmax(x: Any, dim: Any = None, keep_dims: Any = None, ieee_rounding: Any = False) -> tensor:
    """Along `dim`, which is the first by default. The result has the shape of `x`."""
    x, axis = to_tensor(x), 0 if dim is None else dim
    weights = exp(x - max(x, axis, keep_dims=True))
    return fdiv(weights, sum(weights, axis, keep_dims=True), ieee_rounding)


@method
def histogram(input: Any, num_bins: Any, mask: Any = None) -> tensor:
    """Counts how often each of 0 to `num_bins - 1` occurs. Other values are left out."""
    x, (bins,) = to_tensor(input), checked_shape(integer(num_bins, "a number of bins"))
    if not x.dtype.is_int() or x.dtype.int_bitwidth > 32 or len(x.shape) != 1:
        raise needs("a one-dimensional tile of integers of up to 32 bits", f"got {describe(x)}")
    op = ir.tt.HistogramOp(_widened(x).handle, bins, checked_mask(mask, x.shape))
    return emit(op, dtypes.int32)
