"""Indices that wrap or are clamped at the edge of an array, so that a load needs no mask.

A matmul reads rows `i % M`, `where(i < M, i, 0)` or `minimum(i, M - 1)`, and stores where `i < M`.
Inside the edge each of these is i. What is read beyond it reaches no memory, so the load may as
well be masked by `i < M`, and is then a plain 2D block.
"""

from dataclasses import replace

from xdsl.ir import Operation, SSAValue

from ...dialects import arith, scf, tt, ttg
from ...dialects.base import effects_of
from ...dialects.types import is_tensor, shape_of
from ..rewriting import is_inside
from .accesses import Access, Bound, access_of, bounds_of, conjuncts
from .indices import Form, IndexAnalysis, moved, source_dims
from .polynomials import Coordinate, Iteration, Opaque, Poly, fails_somewhere


class InteriorAnalysis(IndexAnalysis):
    """Speculates further that a range is not clamped."""

    def _select(self, op: arith.SelectOp) -> Form:
        chosen, other = self.form(op.if_true), self.form(op.if_false)
        if is_tensor(op.condition) and _is_range(chosen) != _is_range(other):
            bounds, conditions = bounds_of(self, op.condition)
            tests = [bound.slack for bound in bounds]
            if _is_range(other):
                chosen, tests = other, [-tests[0] - 1] if len(tests) == 1 else []
            if tests and _may_hold([*tests, *conditions]):
                return chosen.given(*conditions, *tests)
        return super()._select(op)

    def _binary(self, op: arith.BinaryOp) -> Form | None:
        if op.mnemonic in ("minsi", "maxsi", "minui", "maxui"):
            index, edge = (self.exact(x, op.mnemonic.endswith("si")) for x in op.operands)
            index, edge = (index, edge) if _is_range(index) else (edge, index)
            room = (edge.poly - index.poly) * (1 if op.mnemonic.startswith("min") else -1)
            if _is_range(index) and not edge.poly.dims and _may_hold([room]):
                return index.given(*edge.conditions, *[room] * (room.interval[0] < 0))
        return super()._binary(op)


def _is_range(form: Form) -> bool:
    return any(isinstance(symbol, Coordinate) for symbol in form.poly.symbols)


def _may_hold(tests: list[Poly]) -> bool:
    """Whether scalars can test them, and may find them true of a whole tile."""
    of_data = any(isinstance(s, Opaque) and s.at for test in tests for s in test.symbols)
    return not of_data and not any(map(fails_somewhere, tests))


def up_to_edges(analysis: IndexAnalysis, op: tt.LoadOp | tt.StoreOp) -> Access:
    """An access whose conditions have become bounds where it does not matter what lies beyond."""
    access = access_of(analysis, op.pointer, op.mask)
    of_mask = bounds_of(analysis, op.mask)[1] if op.mask else []
    bounds, edges = {bound.slack: bound for bound in access.bounds}, list[Poly]()
    for condition in access.conditions:
        line = condition.along(min(condition.dims)) if len(condition.dims) == 1 else None
        if line is None or line[1] != -1:
            continue
        if condition in bounds and condition not in of_mask:
            edges.append(condition)
        elif isinstance(op, tt.LoadOp):
            found = _discarded_beyond(analysis, op.result, condition)
            if found is not None and not any(
                b.dims == condition.dims for b in bounds.keys() - {condition}
            ):
                bounds[condition], needed = found
                edges.append(condition)
                access = replace(access, conditions=(*access.conditions, *needed))
    conditions = tuple(c for c in dict.fromkeys(access.conditions) if c not in edges)
    return replace(access, bounds=tuple(bounds.values()), conditions=conditions)


def _discarded_beyond(
    analysis: IndexAnalysis, tile: SSAValue, slack: Poly
) -> tuple[Bound, list[Poly]] | None:
    """If the elements where `slack` is negative reach only writes that a mask turns off: that
    part of the mask, and the conditions under which it is one."""
    (own,), found, needed = slack.dims, None, list[Poly]()
    pending, seen = [(tile, own)], {(tile, own)}
    while pending:
        value, dim = pending.pop()
        for use in value.uses:
            op = use.operation
            if isinstance(op, tt.StoreOp | tt.AtomicRmwOp):
                unused = not any(result.first_use for result in op.results)
                if not op.mask or value in (op.pointer, op.mask) or not unused:
                    return None
                if (masking := _masking(analysis, op.mask, dim, slack)) is None:
                    return None
                found, needed = masking[0], needed + masking[1]
                continue
            reached = _reached(op, use.index, dim)
            if reached is None or _changes_on_the_way(op, slack):
                return None
            pending += [each for each in reached if each not in seen]
            seen.update(reached)
    return found and (found, needed)


def _masking(
    analysis: IndexAnalysis, mask: SSAValue, dim: int, slack: Poly
) -> tuple[Bound, list[Poly]] | None:
    """The bound of a mask along `dim` that is `slack`, and its conditions, along that one's."""
    dims = [min(slack.dims) if n == dim else None for n in range(len(shape_of(mask)))]
    for index, limit in conjuncts(analysis, mask):
        polys = [index.poly, limit.poly, *index.conditions, *limit.conditions]
        if all(poly.dims <= {dim} for poly in polys):
            index, limit = moved(index, dims), moved(limit, dims)
            bound, conditions = (
                Bound(index.poly, limit.poly),
                index.given(*limit.conditions).conditions,
            )
            polys = [index.poly, limit.poly, *conditions]
            known = all(set(poly.symbols) <= set(slack.symbols) for poly in polys)
            if bound.slack == slack and known and slack not in conditions:
                return bound, list(conditions)
    return None


def _changes_on_the_way(op: Operation, slack: Poly) -> bool:
    """Whether `op` hands a value to a loop's next iteration, where the edge is another."""
    loop = op.parent_op()
    if not isinstance(op, scf.YieldOp) or not isinstance(loop, scf.ForOp | scf.WhileOp):
        return False
    return any(
        is_inside(s.value, loop) if isinstance(s, Opaque) else loop.is_ancestor(s.loop)
        for s in slack.symbols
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
