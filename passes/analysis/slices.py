"""Follows the slices of a tile along one dimension, such as rows, to the masks that end them."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from ...dialects import arith, scf, tt, ttg
from ...dialects.base import effects_of
from ...dialects.types import shape_of
from ..rewriting import is_inside
from .accesses import Bound, conjuncts
from .indices import IndexAnalysis, moved, source_dims
from .polynomials import Iteration, Opaque, Poly


class Edge(NamedTuple):
    """A part of a mask that varies along one dimension alone, where its conditions hold."""

    bound: Bound
    conditions: tuple[Poly, ...]

    @property
    def polys(self) -> tuple[Poly, ...]:
        return self.bound.index, self.bound.limit, *self.conditions


def edges_of(analysis: IndexAnalysis, mask: SSAValue, dim: int, own: int) -> Iterator[Edge]:
    """Those along the mask's `dim`, said of a tile whose dimension `own` that is."""
    dims = [own if n == dim else None for n in range(len(shape_of(mask)))]
    for index, limit in conjuncts(analysis, mask):
        polys = [index.poly, limit.poly, *index.conditions, *limit.conditions]
        if all(poly.dims <= {dim} for poly in polys):
            index, limit = moved(index, dims), moved(limit, dims)
            yield Edge(Bound(index.poly, limit.poly), index.given(*limit.conditions).conditions)


def edges_of_writes(analysis: IndexAnalysis, tile: SSAValue, own: int) -> list[list[Edge]]:
    """If each slice along `own` reaches nothing but that slice of masked writes: their edges."""
    masks, loops = list[tuple[SSAValue, int]](), set[Operation]()
    pending, seen = [(tile, own)], {(tile, own)}
    while pending:
        value, dim = pending.pop()
        for use in value.uses:
            op = use.operation
            if isinstance(op, tt.StoreOp | tt.AtomicRmwOp):
                unused = not any(result.first_use for result in op.results)
                if not op.mask or value in (op.pointer, op.mask) or not unused:
                    return []
                masks.append((op.mask, dim))
                continue
            if (reached := _reached(op, use.index, dim)) is None:
                return []
            loop = op.parent_op()
            if isinstance(op, scf.YieldOp) and isinstance(loop, scf.ForOp | scf.WhileOp):
                loops.add(loop)
            pending += [each for each in reached if each not in seen]
            seen.update(reached)
    found = (edges_of(analysis, mask, dim, own) for mask, dim in masks)
    # A value that is handed to a loop's next iteration meets the edge of that one.
    return [[e for e in edges if not any(_moves_in(loop, e) for loop in loops)] for edges in found]


def _moves_in(loop: Operation, edge: Edge) -> bool:
    return any(
        is_inside(s.value, loop) if isinstance(s, Opaque) else loop.is_ancestor(s.loop)
        for poly in edge.polys
        for s in poly.symbols
        if isinstance(s, Opaque | Iteration)
    )


def _reached(op: Operation, position: int, dim: int) -> list[tuple[SSAValue, int]] | None:
    """Where a slice of an operand along `dim` goes, if only into the same slice of other tiles."""
    match op:
        case arith.ElementwiseOp() | ttg.ConvertLayoutOp() if not op.effects:
            return [(op.result, dim)]
        case tt.RearrangeOp() if (dims := source_dims(op)) and (to := dims[dim]) is not None:
            return [(op.result, to)]
        case tt.InterleaveOp() if dim != op.axis:
            return [(op.results[0], dim)]
        case tt.ProductOp():
            last = len(shape_of(op.c)) - 1
            summed = {0: last, 1: last - 1, 2: None}.get(position, dim)
            is_packed = shape_of(op.operands[position])[dim] != shape_of(op.c)[dim]
            return None if dim == summed or is_packed else [(op.results[0], dim)]
        case tt.CombiningOp() if dim != op.axis and not effects_of(op):
            to = dim - (isinstance(op, tt.ReduceOp) and dim > op.axis)
            return [(result, to) for result in op.results]
        case scf.ForOp() | scf.YieldOp():
            owner = op if isinstance(op, scf.ForOp) else op.parent_op()
            for slots, values in scf.carried_values(owner) if owner else ():
                if (op, position) in slots:
                    return [(value, dim) for value in values]
            return None
        case _:
            return None
