"""How far along a dimension a tile matters, so that a dot at an array's edge multiplies no more."""

from collections.abc import Iterable
from functools import partial, reduce

from xdsl.ir import SSAValue

from ...dialects import arith, tt
from ...dialects.types import i64, shape_of
from ..analysis.guards import Emitter
from ..analysis.indices import source_dims
from ..analysis.polynomials import Iteration, Opaque
from ..analysis.slices import Edge, edges_of, edges_of_writes
from .access_info import is_affine
from .tiles import Tiles


def used_extent(tiles: Tiles, tile: SSAValue, dim: int) -> SSAValue:
    """From this index on, elements reach only writes that a mask turns off."""
    size, writes = shape_of(tile)[dim], edges_of_writes(tiles.analysis, tile, dim)
    return longest(tiles, [_extent(tiles, edges, dim, size) for edges in writes or [[]]])


def nonzero_extent(tiles: Tiles, tile: SSAValue, dim: int) -> SSAValue:
    """From this index on, elements are the zeros of a masked load."""
    op, edges = tile.owner, list[Edge]()
    match op:
        case arith.CastOp() | tt.FpToFpOp():
            return nonzero_extent(tiles, op.source, dim)
        case tt.RearrangeOp() if (dims := source_dims(op)) and dim in dims:
            return nonzero_extent(tiles, op.source, dims.index(dim))
        case tt.LoadOp() if op.mask and (op.other is None or arith.constant_bits(op.other) == 0):
            edges += edges_of(tiles.analysis, op.mask, dim, dim)
        case _:
            pass
    return _extent(tiles, edges, dim, shape_of(tile)[dim])


def longest(tiles: Tiles, extents: Iterable[SSAValue]) -> SSAValue:
    return reduce(partial(tiles.b.binary, "maxsi"), extents)


def _extent(tiles: Tiles, edges: Iterable[Edge], dim: int, size: int) -> SSAValue:
    """The index from which one of the edges turns all elements off, or else the size."""
    b, emitter = tiles.b, Emitter(tiles.b, mapped=tiles.scalar)
    extent = b.constant(size, i64)
    for edge in edges:
        line = edge.bound.slack.along(dim)
        if line and line[1] == -1 and _is_known(tiles, edge):
            end = b.binary("maxsi", emitter.emit(line[0] + 1), 0)
            is_exact = emitter.holds(edge.conditions, lambda symbol: bool(symbol.dims))
            extent = b.select(is_exact, b.binary("minsi", extent, end), extent)
    return extent


def _is_known(tiles: Tiles, edge: Edge) -> bool:
    """Whether scalars that have been computed by now say where it is."""
    symbols = {symbol for poly in edge.polys for symbol in poly.symbols}
    needed = [s.value for s in symbols if isinstance(s, Opaque)]
    needed += [s.loop.induction_var for s in symbols if isinstance(s, Iteration)]
    return all(map(is_affine, edge.polys)) and all(each in tiles.scalars for each in needed)
