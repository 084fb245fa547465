"""Sorting and flipping, as networks in which each element meets one partner at each step."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any

from ..core import dtypes
from .context import builder, builtin, needs
from .operators import compare, maximum, minimum, where
from .reductions import reduce
from .shapes import arange, expand_dims, gather, reshape
from .tensors import (
    broadcast_one,
    cast,
    checked_axis,
    integer,
    method,
    promote,
    static,
    tensor,
    to_tensor,
)

if TYPE_CHECKING:
    from xdsl.ir import SSAValue

#: A sort with shorter runs or fewer elements is unrolled.
_ROLLED_RUN, _ROLLED_ELEMENTS = 16, 256


def _halvings(start: int) -> list[int]:
    """`start / 2`, `start / 4`, and so on down to 1."""
    return [start >> n for n in range(1, start.bit_length())]


def _pairs(x: tensor, axis: int, distance: int) -> tensor:
    """A view whose middle axis joins the elements that lie `distance` apart."""
    inner = distance * prod(x.shape[axis + 1 :])
    return reshape(x, x.numel // (2 * inner), 2, inner)


def _positions(x: tensor, axis: int) -> tensor:
    others = [each for each in range(len(x.shape)) if each != axis]
    return expand_dims(arange(0, x.shape[axis]), others)


def _partners(x: tensor, axis: int, mask: int) -> tensor:
    """Each element from the position whose index differs in the bits of `mask`."""
    return gather(x, broadcast_one(_positions(x, axis) ^ mask, x.shape), axis)


def _has_bit(x: tensor, axis: int, bit: int | tensor) -> tensor:
    return compare("ne", _positions(x, axis) & bit, 0)


def _exchange(keys: tensor, axis: int, distance: int, falls: Any) -> tensor:
    """Orders each two keys that lie `distance` apart. `falls` says which pairs descend."""
    partners = _partners(keys, axis, distance)
    takes_larger = _has_bit(keys, axis, distance) ^ falls
    return where(takes_larger, maximum(keys, partners), minimum(keys, partners))


def _merge(keys: tensor, axis: int, run: int, falls: bool, turn: int) -> tensor:
    """Sorts each bitonic run, in the other direction where its index has the bit `turn`."""
    directions = _has_bit(keys, axis, turn) ^ falls if turn else falls
    for distance in _halvings(run):
        keys = _exchange(keys, axis, distance, directions)
    return keys


def _upper_half(length: int, run: int) -> int:
    """The bit of an index that marks it, or 0 if one run fills both halves."""
    return length // 2 if run < length else 0


def _sort_runs(keys: tensor, axis: int, longest: int, falls: bool) -> tensor:
    """Merges runs of 2, 4 and so on. Each merge ends in the steps of the one before, so a loop
    over them needs the code of the last alone: 12 steps for 4096 keys, not 78.

    The longest runs have the other direction in the upper half of the axis.
    """
    last_turn = _upper_half(keys.shape[axis], longest)
    if longest < _ROLLED_RUN or keys.numel < _ROLLED_ELEMENTS:
        for run in reversed(_halvings(2 * longest)):
            keys = _merge(keys, axis, run, falls, last_turn if run == longest else run)
        return keys
    b = builder()

    def steps(keys: tensor, run: tensor, distance: int) -> tensor:
        """Those of a run's merge that span `distance` or more."""
        if 2 * distance < longest:
            given, goes_on = keys, (run > 2 * distance).handle
            (wider,) = b.branch(
                goes_on, lambda: [steps(given, run, 2 * distance).handle], lambda: [given.handle]
            )
            keys = tensor(wider, keys.dtype)
        return _exchange(keys, axis, distance, falls)

    def merge(level: SSAValue, handle: SSAValue) -> list[SSAValue]:
        # Inverted keys have the opposite order, so the steps need not know a run's direction.
        run = 2 << tensor(level, dtypes.int32)
        inversion = -cast(_has_bit(keys, axis, where(run < longest, run, last_turn)), keys.dtype)
        return [(steps(tensor(handle, keys.dtype) ^ inversion, run, 1) ^ inversion).handle]

    (result,) = b.loop(0, longest.bit_length() - 1, 1, [keys.handle], merge, unroll=False)
    return tensor(result, keys.dtype)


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

    keys = _merge(keys, axis, keep, falls, 0) if is_bitonic else _sort_runs(keys, axis, keep, falls)
    for half in _halvings(length // keep):
        # The winners between a rising and a falling run are the best of both, and are bitonic.
        winners = reduce(_pairs(keys, axis, half * keep), 1, maximum if falls else minimum)
        shape = *x.shape[:axis], half * keep, *x.shape[axis + 1 :]
        keys = _merge(reshape(winners, shape), axis, keep, falls, _upper_half(half * keep, keep))
    if x.dtype.is_floating():
        return cast(cast(_mirror_negatives(keys), wide.dtype, bitcast=True), x.dtype)
    return keys


@method
def sort(x: Any, dim: Any = None, descending: Any = False) -> tensor:
    """Along `dim`, which is the last by default. NaN counts as the largest value."""
    return _sorted(x, dim, descending)


@builtin
def topk(x: Any, k: Any, dim: Any = None, descending: Any = True) -> tensor:
    """The first `k` of what `sort` gives."""
    return _sorted(x, dim, descending, integer(k, "a `k`"))


@builtin
def bitonic_merge(x: Any, dim: Any = None, descending: Any = False) -> tensor:
    """Sorts values that first rise and then fall, or are a rotation of such values."""
    return _sorted(x, dim, descending, is_bitonic=True)


@method
def flip(x: Any, dim: Any = None) -> tensor:
    """Reverses along `dim`, which is the last by default."""
    x = to_tensor(x)
    axis = checked_axis(-1 if dim is None else dim, len(x.shape))
    return cast(_partners(_bits(x), axis, x.shape[axis] - 1), x.dtype, bitcast=True)
