"""What each encoding means, as a linear layout."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod

from xdsl.ir import Attribute

from .encodings import (
    Blocked,
    BlockedAttr,
    DotOperand,
    DotOperandAttr,
    Dpas,
    DpasAttr,
    Linear,
    LinearAttr,
    SliceAttr,
)
from .linear import Layout, Level, dim_bits, flatten, spread, unflatten
from .types import Shape, Typed, encoding_of, shape_of

REGISTER, LANE, WARP = Level


def layout_of(tile: Typed) -> Layout:
    encoding = encoding_of(tile)
    assert encoding is not None, "the tile has no layout yet"
    return layout_for(encoding, shape_of(tile))


@lru_cache(maxsize=1024)
def layout_for(encoding: Attribute, shape: Shape) -> Layout:
    match encoding:
        case BlockedAttr():
            return _blocked(encoding.data).fitted(shape, encoding.data.order)
        case SliceAttr():
            dim = encoding.data.dim
            return layout_for(encoding.data.parent, (*shape[:dim], 1, *shape[dim:])).reshaped(shape)
        case DpasAttr():
            return _accumulator(encoding.data).fitted(shape)
        case DotOperandAttr():
            return _operand(encoding.data, shape)
        case LinearAttr():
            return _linear(encoding.data, len(shape)).fitted(shape)
        case _:
            raise ValueError(f"{encoding.name} does not spread a tile over registers")


def linear_encoding(layout: Layout) -> LinearAttr:
    """An encoding for any layout."""
    register, lane, warp = (
        tuple(unflatten(layout.shape, basis) for basis in bases)
        for bases in (layout.registers, layout.lanes, layout.warps)
    )
    return LinearAttr(Linear(register, lane, warp))


def _tiled(level: Level, sizes: Sequence[int], order: Sequence[int]) -> Layout:
    rank = len(sizes)
    return prod((spread(level, rank, dim, sizes[dim]) for dim in order), start=Layout((1,) * rank))


def _blocked(blocked: Blocked) -> Layout:
    return (
        _tiled(REGISTER, blocked.size_per_thread, blocked.order)
        * _tiled(LANE, blocked.threads_per_warp, blocked.order)
        * _tiled(WARP, blocked.warps, blocked.order)
    )


def _accumulator(dpas: Dpas) -> Layout:
    """Lanes cover a row; spare lanes take the next rows; registers take the rest."""
    rank = len(dpas.warps)
    row, column, order = rank - 2, rank - 1, range(rank)[::-1]
    rows_at_once = max(dpas.threads_per_warp // dpas.execution_size, 1)
    return (
        spread(LANE, rank, column, dpas.threads_per_warp // rows_at_once)
        * spread(LANE, rank, row, rows_at_once)
        * spread(REGISTER, rank, row, max(dpas.repeat_count // rows_at_once, 1))
        * _tiled(REGISTER, dpas.cluster, order)
        * _tiled(WARP, dpas.warps, order)
    )


def _operand(operand: DotOperand, shape: Shape) -> Layout:
    k_dim = len(shape) - 1 - operand.index
    result = layout_for(operand.parent, (*shape[:k_dim], 1, *shape[k_dim + 1 :]))
    if operand.index == 0 and isinstance(operand.parent, DpasAttr):
        dpas = operand.parent.data
        depth = dpas.systolic_depth * dpas.ops_per_channel
        return dpas_a_layout(result, shape[-1], depth, operand.k_width)
    return whole_k_layout(result, operand.index, shape[k_dim])


def whole_k_layout(result: Layout, index: int, k: int) -> Layout:
    """A dot's operand, such that a lane has all of K for its part of the result: B of a DPAS."""
    rank = len(result.shape)
    k_dim = rank - 1 - index
    line = result.fitted((*result.shape[:k_dim], 1, *result.shape[k_dim + 1 :]))
    return spread(REGISTER, rank, k_dim, k) * line


def dpas_a_layout(result: Layout, k: int, depth: int, k_width: int) -> Layout:
    """Operand A of instructions that sum `depth` values. Lanes cover K; spare ones take rows.

    A lane has `k_width` consecutive values. If that is more than one instruction takes, the values
    are summed in another order, which costs nothing as long as B follows suit.
    """
    whole = whole_k_layout(result, 0, k)
    ks = dim_bits(whole.shape, len(whole.shape) - 1)
    across = min(1 << len(result.lanes), depth)
    k_width = max(min(k_width, k // across), depth // across)
    low, high = k_width.bit_length() - 1, (k_width * across).bit_length() - 1
    rows = [bit for bit in dim_bits(whole.shape, len(whole.shape) - 2) if bit not in whole.warps]
    lanes = (ks + [0] * high)[low:high]
    lanes += (rows + [0] * len(result.lanes))[: len(result.lanes) - len(lanes)]
    others = [bit for bit in whole.bits if bit not in (*ks, *lanes, *whole.warps)]
    return Layout(whole.shape, (*ks[:low], *others, *ks[high:]), tuple(lanes), whole.warps)


def _linear(linear: Linear, rank: int) -> Layout:
    levels = (linear.register, linear.lane, linear.warp)
    shape = tuple(
        max([1, *(2 * basis[dim] for bases in levels for basis in bases)]) for dim in range(rank)
    )
    return Layout(shape, *(tuple(flatten(shape, basis) for basis in bases) for bases in levels))
