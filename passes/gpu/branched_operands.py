"""Keeps a dot beside the load of its operand, when a branch chooses how that is loaded.

Attention masks only its last page, and a guard inside a loop has a fallback. A tile that leaves
such a branch is all in registers at once. Beside its dot, each part is loaded just before its use.
"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import arith, plan, scf, tt
from ...dialects.base import effects_of
from ...dialects.builder import Builder
from ...dialects.hints import Hint
from ...dialects.layouts import layout_of
from ...dialects.traits import Effect
from ...dialects.types import is_tensor
from ..manager import LayoutPass
from ..rewriting import reading_from, replace
from ..tile import Dce
from .coalesce import MAX_DIRECT_REGISTERS


def _way_to_dot(tile: SSAValue, branch: scf.IfOp) -> list[Operation] | None:
    """The ops that lead from a branch's result to the one dot that it is a large operand of."""
    ops: list[Operation] = []
    while (op := tile.get_user_of_unique_use()) and op.parent is branch.parent:
        ops.append(op)
        if isinstance(op, tt.ProductOp):
            is_large = layout_of(tile).length > MAX_DIRECT_REGISTERS
            moves = tile is not op.c and is_large and op in reading_from(branch)
            return [*_waiting_loads(op), *ops] if moves else None
        if not isinstance(op, arith.ElementwiseOp | tt.RearrangeOp):
            return None
        tile = op.result
    return None


def _waiting_loads(dot: tt.ProductOp) -> list[Operation]:
    """Of the other operands. Before the branch, all of their parts would be loaded at once."""
    loads = (x.owner for x in dot.operands if isinstance(x.owner, plan.LoadOp) and x.has_one_use())
    return [op for op in loads if Hint.SINK in op.attributes and dot in reading_from(op)]


def _move_into(branch: scf.IfOp, index: int, ops: list[Operation]) -> scf.IfOp:
    """Replaces the last op by a copy of the branch that has the ops in both of its sides."""
    sides: list[Block] = []
    for region in branch.regions:
        copies: dict[SSAValue, SSAValue] = {}
        *body, end = region.block.ops
        side, tile = Block([op.clone(copies) for op in body]), end.operands[index]
        copies[branch.results[index]] = copies.get(tile, tile)
        side.add_ops([op.clone(copies) for op in ops])
        side.add_op(scf.YieldOp(copies[ops[-1].results[0]]))
        sides.append(side)
    moved = Builder.before(ops[-1]).insert(scf.IfOp(branch.condition, ops[-1].result_types, *sides))
    moved.attributes.update(branch.attributes)
    replace(ops[-1], moved.results)
    return moved


class MoveDotsIntoBranches(LayoutPass):
    """Moves a dot into both sides of the branch that loads its large operand."""

    name = "move-dots-into-branches"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pending = [inner for inner in op.walk(reverse=True) if isinstance(inner, scf.IfOp)]
        changed = False
        while pending:
            branch = pending.pop()
            for result in filter(is_tensor, branch.results):
                if effects_of(branch) is Effect.READ and (ops := _way_to_dot(result, branch)):
                    moved, changed = _move_into(branch, result.index, ops), True
                    pending += [
                        x for x in moved.walk() if isinstance(x, scf.IfOp) and x is not moved
                    ]
        if changed:
            Dce().apply(ctx, op)
