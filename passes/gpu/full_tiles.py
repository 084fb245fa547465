"""A second version of straight-line code, without masks, for tiles that lie wholly inside."""

from itertools import groupby

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...dialects import arith, scf, tt
from ...dialects.base import effects_of
from ...dialects.builder import Builder
from ...dialects.layouts import layout_of
from ...dialects.traits import Effect
from ..analysis.accesses import bounds_of
from ..analysis.guards import Emitter, can_test, varying_inside
from ..analysis.indices import IndexAnalysis
from ..analysis.launch import residual
from ..analysis.polynomials import Opaque, Poly, fails_somewhere
from ..manager import LayoutPass
from ..rewriting import remove_dead, replace
from ..tiles import feeds_a_dot, inherit_hints
from .coalesce import has_blocked_layout
from .versioning import Plain, version

#: Fewer masked registers than this in a lane do not repay the test and the larger code.
_MIN_REGISTERS = 32


def _is_straight(op: Operation) -> bool:
    return op.next_op is not None and not isinstance(
        op, scf.ForOp | scf.IfOp | scf.WhileOp | tt.ProductOp
    )


def _dependent(ops: list[Operation]) -> dict[Operation, None]:
    """Those that have effects, or need one that has."""
    found: dict[Operation, None] = {}
    for op in ops:
        needs = (value.owner for inner in op.walk() for value in inner.operands)
        if (found or _is_masked(op)) and (
            effects_of(op) is not Effect.NONE or any(owner in found for owner in needs)
        ):
            found[op] = None
    return found


def _is_masked(op: Operation) -> bool:
    if isinstance(op, tt.LoadOp) and feeds_a_dot(op.result):
        return False  # a branch would part it from its dot, and its masks cost little beside that
    return isinstance(op, Plain) and op.mask is not None and has_blocked_layout(op)


def _tests(op: Plain, analysis: IndexAnalysis, moved: dict[Operation, None]) -> list[Poly] | None:
    """What must be at least zero for the mask to be all true, if that can be known beforehand."""
    assert op.mask is not None
    bounds, conditions = bounds_of(analysis, op.mask)
    tests = [*conditions, *(bound.slack for bound in bounds)]
    opaque_values = [s for test in tests for s in test.symbols if isinstance(s, Opaque)]
    if (
        any(map(fails_somewhere, tests))
        or not can_test(tests, op)
        or any(symbol.value.owner in moved for symbol in opaque_values)
    ):
        return None
    return tests


def _plan(
    ops: list[Operation], analysis: IndexAnalysis
) -> tuple[list[Operation], list[Plain], SSAValue] | None:
    moved = _dependent(ops)
    masked = [op for op in moved if isinstance(op, Plain) and _is_masked(op)]
    tests = {op: found for op in masked if (found := _tests(op, analysis, moved)) is not None}
    if sum(layout_of(op.pointer).length for op in tests) < _MIN_REGISTERS:
        return None
    end = ops[-1].next_op
    assert end is not None
    b = Builder.before(end)
    b.location = masked[0].location
    guard = Emitter(b).holds(
        [test for each in tests.values() for test in each], varying_inside(masked[0])
    )
    return list(moved), list(tests), guard


class VersionFullTiles(LayoutPass):
    """Drops the masks of straight-line code where one test shows that they are all true."""

    name = "version-full-tiles"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not any(map(_is_masked, op.walk())):
            return
        analysis = IndexAnalysis(op)
        runs = [
            list(run)
            for block in op.walk_blocks()
            for is_straight, run in groupby(block.ops, _is_straight)
            if is_straight
        ]
        plans = [(run[-1].next_op, _plan(run, analysis)) for run in runs]
        for end, plan in plans:
            if plan is None or end is None:
                continue
            moved, accesses, guard = plan
            guard = residual(guard, b := Builder.before(end), only_hinted=True)
            if (holds := arith.constant_bits(guard)) is None:
                version(moved, guard, b)
            elif not holds:
                continue
            for access in accesses:
                if isinstance(access, tt.LoadOp):
                    whole: Plain = tt.LoadOp(access.pointer)
                else:
                    whole = tt.StoreOp(access.pointer, access.value)
                replace(access, Builder.before(access).insert(inherit_hints(whole, access)).results)
        remove_dead(op)
