"""Sorting and flipping, as networks in which each element meets one partner at each step."""

from __future__ import annotations

from math import prod
from typing import Any

from ..core import dtypes
from .context import needs
from .operators import compare, maximum, minimum, where
from .reductions import reduce, xor_sum
from .shapes import arange, expand_dims, reshape
from .tensors import cast, checked_axis, integer, method, promote, static, tensor, to_tensor


def _halvings(start: int) -> list[int]:
    """`start / 2`, `start / 4`, and so on down to 1."""
    return [start >> n for n in range(1, start.bit_length())]


def _pairs(x: tensor, axis: int, distance: int) -> tensor:
    """A view whose middle axis joins the elements that lie `distance` apart."""
    inner = distance * prod(x.shape[axis + 1 :])
    return reshape(x, x.numel // (2 * inner), 2, inner)


def _partners(x: tensor, axis: int, distance: int) -> tensor:
    """Integers, each from the position whose index differs in the bit `distance`."""
    pairs = _pairs(x, axis, distance)
    return reshape(pairs ^ xor_sum(pairs, 1, keep_dims=True), x.shape)


def _has_bit(x: tensor, axis: int, bit: int) -> tensor:
    others = [each for each in range(len(x.shape)) if each != axis]
    return compare("ne", expand_dims(arange(0, x.shape[axis]), others) & bit, 0)


def _merge(keys: tensor, axis: int, run: int, falls: Any) -> tensor:
    """Sorts each bitonic run of `run` keys. `falls` says which of them descend."""
    for distance in _halvings(run):
        partners = _partners(keys, axis, distance)
        takes_larger = _has_bit(keys, axis, distance) ^ falls
        keys = where((keys < partners) ^ takes_larger, keys, partners)
    return keys


def _bits(x: tensor) -> tensor:
    return cast(x, dtypes.get_int_dtype(x.dtype.primitive_bitwidth, signed=True), bitcast=True)


def _mirror_negatives(bits: tensor) -> tensor:
    """Between the bits of floats and integers of the same order. It is its own inverse."""
    return bits ^ ((bits >> bits.dtype.int_bitwidth - 1) & bits.dtype.get_int_max_value())


def _sorted(
    x: Any, dim: Any, descending: Any, keep: Any = None, is_bitonic: bool = False
) -> tensor:
    (x,) = promote(x)
    axis = checked_axis(-1 if dim is None else dim, len(x.shape))
    length, falls = x.shape[axis], bool(static(descending))
    keep = length if keep is None else integer(keep, "a `k`")
    if not 0 < keep <= length or keep & (keep - 1):
        raise needs(f"a `k` that is a power of two up to {length}", f"got {keep}")
    # As integers, floats have a total order, in which we put every NaN last.
    keys = wide = cast(x, dtypes.float16) if x.dtype.is_fp8() else x
    if x.dtype.is_floating():
        largest = _bits(wide).dtype.get_int_max_value()
        keys = _mirror_negatives(
            where(compare("ne", wide, wide), _bits(wide) & largest, _bits(wide))
        )

    def merged(keys: tensor, run: int) -> tensor:
        """Runs alternate in direction, so that each two are bitonic, until one is left."""
        return _merge(
            keys, axis, run, falls if run == keys.shape[axis] else _has_bit(keys, axis, run)
        )

    for run in [length] if is_bitonic else reversed(_halvings(2 * keep)):
        keys = merged(keys, run)
    for half in _halvings(length // keep):
        # The winners between a rising and a falling run are the best of both, and are bitonic.
        winners = reduce(_pairs(keys, axis, keep), 1, maximum if falls else minimum)
        keys = merged(reshape(winners, *x.shape[:axis], half * keep, *x.shape[axis + 1 :]), keep)
    if x.dtype.is_floating():
        return cast(cast(_mirror_negatives(keys), wide.dtype, bitcast=True), x.dtype)
    return keys


@method
def sort(x: Any, dim: Any = None, descending: Any = False) -> tensor:
    """Along `dim`, which is the last by default. NaN counts as the largest value."""
    return _sorted(x, dim, descending)


def topk(x: Any, k: Any, dim: Any = None, descending: Any = True) -> tensor:
    """The first `k` of what `sort` gives."""
    return _sorted(x, dim, descending, integer(k, "a `k`"))


def bitonic_merge(x: Any, dim: Any = None, descending: Any = False) -> tensor:
    """Sorts values that first rise and then fall, or are a rotation of such values."""
    return _sorted(x, dim, descending, is_bitonic=True)


@method
def flip(x: Any, dim: Any = None) -> tensor:
    """Reverses along `dim`, which is the last by default."""
    x = to_tensor(x)
    axis, bits = checked_axis(-1 if dim is None else dim, len(x.shape)), _bits(x)
    for distance in _halvings(x.shape[axis]):
        bits = _partners(bits, axis, distance)
    return cast(bits, x.dtype, bitcast=True)
