"""Checks what the index analysis claims against the values that the interpreter sees."""

from collections import defaultdict

import numpy as np
from xdsl_xpu.dialects import scf, tt
from xdsl_xpu.dialects.types import bits_of, is_integer, is_pointer, is_tensor, pointee_of, shape_of
from xdsl_xpu.interpreter.values import Pointers, signed
from xdsl_xpu.passes.analysis.accesses import access_of
from xdsl_xpu.passes.analysis.edges import InteriorAnalysis
from xdsl_xpu.passes.analysis.indices import IndexAnalysis
from xdsl_xpu.passes.analysis.polynomials import Coordinate, Iteration
from xdsl_xpu.passes.analysis.runs import Runs
from xdsl_xpu.passes.analysis.underlying_objects import underlying_objects


def _in_combiner(value):
    op = value.owner
    while op is not None and not isinstance(op := op.parent_op(), tt.CombiningOp):
        pass
    return op is not None


def _is_address(value):
    return is_pointer(value) and not is_tensor(pointee_of(value))


class Claims:
    """An observer for the interpreter."""

    def __init__(self, module):
        self.analyses = [IndexAnalysis(module, speculative) for speculative in (False, True)]
        self.analyses.append(InteriorAnalysis(module))
        self.runs = Runs(self.analyses[0])
        self.seen = {}
        self.times = defaultdict(int)
        # An access is checked when the later of its pointer and its mask is known.
        order = {}
        self.accesses = defaultdict(list)
        for op in module.walk():
            inner = [arg for region in op.regions for block in region.blocks for arg in block.args]
            order.update((value, len(order)) for value in [*inner, *op.results])
            if isinstance(op, tt.LoadOp | tt.StoreOp) and is_tensor(op.pointer):
                parts = [op.pointer, op.mask or op.pointer]
                if parts[0].owner.parent_op() is parts[1].owner.parent_op() and not any(
                    getattr(part.owner, "regions", True) for part in parts
                ):
                    self.accesses[max(parts, key=order.get)].append(op)

    def __call__(self, value, held):
        if not (is_integer(value) or _is_address(value)) or _in_combiner(value):
            return
        if isinstance(held, Pointers):
            objects = underlying_objects(value)
            assert objects is None or held.origins <= objects, (
                f"{value} has other underlying objects than {objects}"
            )
            held = held.addresses
        self.seen[value] = np.asarray(signed(held)).astype(np.int64)
        self.times[value] += 1
        if self.times[value] <= 6:
            self.check_runs(value)
            for analysis in self.analyses:
                self.check_value(analysis, value)
                for op in self.accesses[value]:
                    self.check_access(analysis, op)

    def symbol(self, symbol, shape):
        grids = np.indices(shape, sparse=True)
        if isinstance(symbol, Coordinate):
            found = grids[symbol.dim]
        elif isinstance(symbol, Iteration):
            loop: scf.ForOp = symbol.loop
            found = (self.seen[loop.induction_var] - self.seen[loop.lower]) // self.seen[loop.step]
        else:
            found = self.seen[symbol.value][
                tuple(0 if dim is None else grids[dim] for dim in symbol.at)
            ]
        low, high = symbol.interval
        assert low <= int(found.min()) and int(found.max()) <= high, f"{symbol} leaves its interval"
        assert not (found % symbol.multiple).any(), f"{symbol} is no such multiple"
        return found

    def evaluate(self, poly, shape):
        total = np.zeros(shape, np.int64)
        for monomial, factor in poly.terms.items():
            term = np.uint64(factor % 2**64).astype(np.int64)
            for symbol in monomial:
                term = term * self.symbol(symbol, shape)
            total = total + term
        return total

    def where(self, conditions, shape):
        holds = np.ones(shape, bool)
        for condition in conditions:
            holds &= self.evaluate(condition, shape) >= 0
        return holds

    def check_value(self, analysis, value):
        actual, shape, form = self.seen[value], shape_of(value), analysis.form(value)
        about = value, form, analysis.speculative
        off = (self.evaluate(form.poly, shape) - actual) << 64 - bits_of(value)
        assert not off[self.where(form.conditions, shape)].any(), f"the form is wrong: {about}"
        assert not (actual % analysis.multiple(value)).any(), f"the multiple is wrong: {about}"
        low, high = analysis.interval(value)
        assert low <= actual.min() and actual.max() <= high, f"the interval is wrong: {about}"

    def check_runs(self, value):
        for dim in range(len(shape_of(value))):
            length, counts = run = self.runs.of(value, dim)
            groups = np.moveaxis(self.seen[value], dim, -1).reshape(-1, length)
            assert (np.diff(groups) == counts).all(), f"{value} has no {run} along {dim}"
            assert not (counts and (groups[:, 0] % length).any()), (
                f"{run} of {value} is not aligned"
            )

    def check_access(self, analysis, op):
        access, shape = access_of(analysis, op.pointer, op.mask), shape_of(op.pointer)
        addresses = self.seen[op.pointer]
        mask = np.ones(shape, bool) if op.mask is None else self.seen[op.mask] != 0
        about = access, analysis.speculative
        promised = self.where(access.conditions, shape)
        bounded = self.where([bound.slack for bound in access.bounds], shape)
        assert (bounded == mask)[promised].all(), f"the bounds are not the mask: {about}"
        if analysis.speculative:
            return
        access = self.runs.access(op.pointer, op.mask)
        if (dim := access.contiguous_dim) is None:
            return
        size, width = access.element_bytes, access.widest(64)
        for length in (access.run(dim), width):
            runs, masks = (np.moveaxis(x, dim, -1).reshape(-1, length) for x in (addresses, mask))
            assert (masks == masks[:, :1]).all(), f"a run is not masked alike: {about}"
            assert (np.diff(runs[masks[:, 0]]) == size).all(), f"a run has a gap: {about}"
        assert not (runs[masks[:, 0], 0] % (width * size)).any(), f"not aligned: {about}"
