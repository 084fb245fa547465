"""Chooses for each access the layout in which neighbouring lanes touch neighbouring memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation

from ...core.targets import Feature
from ...dialects import tt, ttig
from ...dialects.encodings import Blocked, BlockedAttr
from ...dialects.layouts import layout_for, linear_encoding
from ...dialects.module import lanes_of, target_of, warps_of
from ...dialects.types import Shape, bytes_of, encoding_of, is_tensor, shape_of
from ..analysis.accesses import Access
from ..analysis.edges import InteriorAnalysis
from ..analysis.runs import Runs
from ..manager import LayoutPass
from .anchors import anchor, has_layout

#: The most that one lane moves in one message.
MESSAGE_BYTES = 16
LINE_BYTES = 64  # of the caches
#: With more registers than this in a dot's layout, a load lane by lane is slower than a coalesced
#: one and a conversion, and it spills.
MAX_DIRECT_REGISTERS = 32
#: The least and the most elements that a lane scans by itself along a row, if it has so many.
_SCAN_RUN = 16, 64
#: A 2D block of fewer rows saves too few messages to repay its guard.
_BLOCK_ROWS = 8
MemoryOp = tt.LoadOp | tt.StoreOp | tt.AtomicOp
DescriptorOp = tt.DescriptorLoadOp | tt.DescriptorStoreOp


def blocked(
    op: Operation, shape: Shape, order: Sequence[int] | None = None, run: int = 1, along: int = 0
) -> BlockedAttr:
    """Gives each lane `run` elements of the dimension `order[along]`, then spreads the threads."""
    order = tuple(order or reversed(range(len(shape))))
    lanes, warps = lanes_of(op), warps_of(op)
    run = max(min(run, shape[order[along]], prod(shape) // (lanes * warps)), 1)
    per_thread = tuple(run if dim == order[along] else 1 for dim in range(len(shape)))
    left = [size // taken for size, taken in zip(shape, per_thread, strict=True)]

    def share(count: int, dims: Sequence[int]) -> Shape:
        shares = [1] * len(shape)
        for dim in dims:
            shares[dim] = min(count, left[dim])
            left[dim] //= shares[dim]
            count //= shares[dim]
        shares[order[-1]] *= count
        return tuple(shares)

    lane_shares = share(lanes, order)
    # Warps take whole rows where they can, so that work along a row stays inside a warp.
    return BlockedAttr(Blocked(per_thread, lane_shares, share(warps, order[::-1]), order))


def for_scan(op: tt.ScanOp, order: Sequence[int]) -> Attribute:
    """Each lane has as long a run of the axis as lets the lanes still lie along memory."""
    shape, axis, lanes = shape_of(op.sources[0]), op.axis, lanes_of(op)
    if (fastest := next((dim for dim in order if shape[dim] > 1), axis)) == axis:
        order = sorted(order, key=lambda dim: dim != axis)
        return blocked(op, shape, order, min(max(shape[axis] // lanes, _SCAN_RUN[0]), _SCAN_RUN[1]))
    encoding = blocked(op, shape, sorted(order, key=lambda dim: dim == axis), shape[axis], along=-1)
    is_block = shape[fastest] >= lanes and encoding.data.size_per_thread[axis] >= _BLOCK_ROWS
    if is_block and target_of(op).has(Feature.BLOCK_IO):  # which no blocked layout is given
        return linear_encoding(layout_for(encoding, shape))
    return encoding


def has_blocked_layout(op: MemoryOp) -> bool:
    """Whether an access has a layout that was made for memory, and not for a dot."""
    return isinstance(encoding_of(op.pointer), BlockedAttr)


def unaligned_bytes(access: Access) -> int:
    """The most that a lane moves in one message: several words need the alignment of a word."""
    dim = access.contiguous_dim
    return MESSAGE_BYTES if dim is not None and access.alignment(dim) >= 4 else 8


def coalesced(op: MemoryOp, access: Access) -> BlockedAttr:
    dims, fastest = range(len(access.shape)), access.contiguous_dim
    run = 1
    if fastest is not None and not isinstance(op, tt.AtomicOp):
        run = min(access.alignment(fastest), MESSAGE_BYTES) // access.element_bytes
    order = sorted(dims, key=lambda dim: (dim != fastest, -dim))
    return blocked(op, shape_of(op.pointer), order, run)


def _along_rows(op: DescriptorOp) -> BlockedAttr:
    """A descriptor's last dimension is contiguous, and its rows are aligned."""
    tile = op.result if isinstance(op, tt.DescriptorLoadOp) else op.value
    order = list(reversed(range(len(shape_of(tile)))))
    if ttig.is_transposed(op):
        order[:2] = order[1::-1]
    return blocked(op, shape_of(tile), order, MESSAGE_BYTES // bytes_of(tile))


@dataclass(frozen=True)
class Coalesce(LayoutPass):
    """Gives each load, store and atomic the blocked layout that suits its addresses."""

    name = "coalesce"
    keep_stated: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        runs = Runs(InteriorAnalysis(op))
        wanted: dict[Operation, BlockedAttr] = {}
        for inner in op.walk():
            if isinstance(inner, DescriptorOp) and not self.keep_stated:
                wanted[inner] = _along_rows(inner)
            if not isinstance(inner, MemoryOp) or not is_tensor(inner.pointer):
                continue
            if self.keep_stated and has_layout(inner):
                continue
            wanted[inner] = coalesced(inner, runs.access(inner.pointer, None))
        for inner, encoding in wanted.items():
            anchor(inner, [encoding] * len(inner.operands), encoding)
