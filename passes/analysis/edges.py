"""Indices that wrap or are clamped at the edge of an array, so that a load needs no mask.

A matmul reads rows `i % M`, `where(i < M, i, 0)` or `minimum(i, M - 1)`, and stores where `i < M`.
Inside the edge each of these is i. What is read beyond it reaches no memory, so the load may as
well be masked by `i < M`, and is then a plain 2D block.
"""

from dataclasses import replace

from xdsl.ir import SSAValue

from ...dialects import arith, tt
from ...dialects.types import is_tensor
from .accesses import Access, Bound, access_of, bounds_of
from .indices import Form, IndexAnalysis
from .polynomials import Coordinate, Opaque, Poly, fails_somewhere
from .slices import Edge, edges_of_writes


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
    found, needed = None, list[Poly]()
    for edges in edges_of_writes(analysis, tile, min(slack.dims)):
        if not (edge := next((each for each in edges if _is_at(each, slack)), None)):
            return None
        found, needed = edge.bound, [*needed, *edge.conditions]
    return found and (found, needed)


def _is_at(edge: Edge, slack: Poly) -> bool:
    is_known = all(set(poly.symbols) <= set(slack.symbols) for poly in edge.polys)
    return edge.bound.slack == slack and is_known and slack not in edge.conditions
