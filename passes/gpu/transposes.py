"""Has 2D block IO transpose a tile as it loads it, in place of a round through local memory."""

from collections import defaultdict
from collections.abc import Iterator

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ...core.targets import Feature
from ...dialects import arith, tt
from ...dialects.builder import Builder
from ...dialects.layouts import linear_encoding
from ...dialects.linear import Layout, dim_bits
from ...dialects.module import lanes_of, target_of, warps_of
from ...dialects.types import bytes_of, shape_of
from ..analysis.accesses import access_of
from ..analysis.indices import IndexAnalysis
from ..manager import LayoutPass
from ..rewriting import reading_from, remove_dead
from ..tile import engine_of
from .anchors import anchor, has_layout
from .coalesce import LINE_BYTES
from .constraints import rematerializable_in
from .surfaces import PITCH_MULTIPLE


class _Blocks:
    """Which accesses will be 2D blocks, as far as that shows before they are planned."""

    def __init__(self, module: ModuleOp) -> None:
        self.analysis, self.remat = IndexAnalysis(module), rematerializable_in(module)

    def columns(self, op: tt.LoadOp | tt.StoreOp) -> int | None:
        """The contiguous dimension of such an access."""
        is_volatile = isinstance(op, tt.LoadOp) and op.volatile
        if is_volatile or not self.remat.issuperset(filter(None, [op.pointer, op.mask])):
            return None
        access = access_of(self.analysis, op.pointer, op.mask)
        if len(access.shape) != 2 or (dim := access.contiguous_dim) is None:
            return None
        has_edges = all(len(bound.slack.dims) < 2 for bound in access.bounds)
        has_pitch = access.stride(1 - dim) is not None and access.alignment(dim) >= PITCH_MULTIPLE
        return dim if has_edges and has_pitch else None


# ---- A tile that two dots take in different ways ----


def _reload(module: ModuleOp, dots: list[tt.ProductOp]) -> None:
    """Gives each role of a loaded tile, as A or B and transposed or not, a load of its own."""
    roles = defaultdict[tt.LoadOp, dict[tuple[int, ...], list[tt.ProductOp]]](dict)
    for dot in dots:
        for index, operand in enumerate(dot.operands[:2]):
            op = operand.owner
            load = op.source.owner if isinstance(op, tt.TransOp) else op
            if isinstance(load, tt.LoadOp):
                order = op.order if isinstance(op, tt.TransOp) else ()
                roles[load].setdefault((index, *order), []).append(dot)
    if not (shared := [load for load, users in roles.items() if len(users) > 1]):
        return
    blocks = _Blocks(module)
    for load in [load for load in shared if blocks.columns(load) is not None]:
        for (index, *_), takers in roles[load].items():
            # All the copies at once would fill the registers.
            can_wait = len(takers) == 1 and takers[0] in reading_from(load)
            b = Builder.before(takers[0] if can_wait else load)
            b.location = load.location
            tile = b.insert(load.clone()).result
            if isinstance(trans := takers[0].operands[index].owner, tt.TransOp):
                tile = b.insert(trans.clone({load.result: tile})).result
            for dot in takers:
                dot.operands[index] = tile
    remove_dead(module)


# ---- A tile that is stored across the way in which it was loaded ----


def _sources(stored: SSAValue) -> Iterator[tuple[tt.LoadOp, bool]]:
    """The loads whose elements become those of a matrix, and whether each is transposed."""
    pending, seen = [(stored, False)], {stored}
    while pending:
        value, flipped = pending.pop()
        if isinstance(op := value.owner, tt.LoadOp):
            yield op, flipped
        elif isinstance(op, arith.ElementwiseOp | tt.TransOp):
            flipped ^= isinstance(op, tt.TransOp) and tuple(op.order) == (1, 0)
            fresh = [v for v in dict.fromkeys(op.operands) if shape_of(v) and v not in seen]
            pending += [(operand, flipped) for operand in fresh]
            seen.update(fresh)


def _crossing_layout(store: tt.StoreOp, columns: int, size: int) -> Layout | None:
    """Lanes lie along the stored rows. Registers take whole cache lines of both matrices first."""
    shape, lanes = shape_of(store.value), lanes_of(store).bit_length() - 1
    across, down = dim_bits(shape, columns), dim_bits(shape, 1 - columns)
    line = (LINE_BYTES // size).bit_length() - 1
    rest = [*down[:line], *across[lanes:line], *down[line:], *across[line:]]
    held = len(rest) - (warps_of(store).bit_length() - 1)
    if min(len(across), len(down)) < line or held < line - 1:  # a message reads half a line
        return None
    return Layout(shape, tuple(rest[:held]), tuple(across[:lanes]), tuple(rest[held:]))


def _cross(blocks: _Blocks, store: tt.StoreOp) -> None:
    loads = dict(_sources(store.value))
    sizes = {bytes_of(tile) for tile in (store.value, *(load.result for load in loads))}
    if not loads or not sizes <= {2, 4} or any(map(has_layout, [store, *loads])):
        return
    columns, theirs = blocks.columns(store), [blocks.columns(load) for load in loads]
    if columns is None or None in theirs:
        return
    if all((dim == columns) != flips for dim, flips in zip(theirs, loads.values(), strict=True)):
        return
    if layout := _crossing_layout(store, columns, min(sizes)):
        for access, flipped in [*loads.items(), (store, False)]:
            encoding = linear_encoding(layout.permuted((1, 0)) if flipped else layout)
            anchor(access, [encoding] * len(access.operands), encoding)


class LoadTransposed(LayoutPass):
    """Loads a tile in each orientation in which it is used, where 2D block IO can."""

    name = "load-transposed"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not (target := target_of(op)).has(Feature.BLOCK_IO) or lanes_of(op) != target.lanes:
            return
        ops = list(op.walk())
        dots = [inner for inner in ops if isinstance(inner, tt.ProductOp)]
        stores = [s for s in ops if isinstance(s, tt.StoreOp) and len(shape_of(s.pointer)) == 2]
        if dots:
            _reload(op, [dot for dot in dots if engine_of(dot) and not has_layout(dot)])
        elif stores:
            blocks = _Blocks(op)
            for store in stores:
                _cross(blocks, store)
