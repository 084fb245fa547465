"""Versioning: a copy of some code runs when a guard fails, so the original can assume it."""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from ...dialects import scf, tt
from ...dialects.builder import Builder

Plain = tt.LoadOp | tt.StoreOp


def version(ops: Sequence[Operation], guard: SSAValue, b: Builder) -> scf.IfOp:
    """Moves ops of one block into an `if` that `b` builds, with copies of them in its `else`."""
    inside = {inner for op in ops for inner in op.walk()}
    leaving = {
        result: uses
        for op in ops
        for result in op.results
        if (uses := [use for use in result.uses if use.operation not in inside])
    }
    copies: dict[SSAValue, SSAValue] = {}
    slow = Block([op.clone(copies) for op in ops])
    slow.add_op(scf.YieldOp(*(copies[result] for result in leaving)))
    branch = b.insert(scf.IfOp(guard, [result.type for result in leaving], Block(), slow))
    for uses, merged in zip(leaving.values(), branch.results, strict=True):
        for use in uses:
            use.operation.operands[use.index] = merged
    for op in ops:
        op.detach()
    branch.then_region.block.add_ops([*ops, scf.YieldOp(*leaving)])
    return branch
