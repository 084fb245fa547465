"""Drops the guards, fallbacks and masks that the launch has no use for."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...dialects import arith, plan, scf, tt
from ...dialects.builder import Builder
from ...dialects.hints import Hint, remark, remark_of
from ...dialects.types import is_tensor
from ..analysis.launch import ask, conjuncts, launch_of, residual, steps_of
from ..manager import LayoutPass
from ..rewriting import Replacement, Rules, blocks_of, remove_dead, replace
from ..tile import fold_masks
from ..tiles import inline_block

_FAILED = "lane by lane; no 2D block IO, because this launch's arrays or indices fail its guard"


def _decide_guards(root: Operation) -> None:
    """From the outside in, so that nothing is asked about code that goes."""
    for block in blocks_of(root):
        op = block.first_op
        while op is not None:
            if isinstance(op, scf.IfOp) and Hint.GUARD in op.attributes:
                op.operands[0] = residual(op.condition, b := Builder.before(op))
                if (holds := arith.constant_bits(op.condition)) is not None:
                    previous, side = op.prev_op, op.regions[not holds].first_block
                    if not holds:
                        _explain_fallback(op)
                    replace(op, inline_block(side, (), b) if side else ())
                    op = previous.next_op if previous else block.first_op
                    continue
            _decide_guards(op)
            op = op.next_op


def _explain_fallback(branch: scf.IfOp) -> None:
    quick = {op.location: op for op in branch.then_region.walk() if remark_of(op)}
    for op in branch.else_region.walk():
        if not isinstance(op, tt.LoadOp | tt.StoreOp) or not (twin := quick.get(op.location)):
            continue
        if isinstance(twin, plan.BlockOp):
            Hint.FALLBACK.set_on(op)
        remark(op, _FAILED if isinstance(twin, plan.BlockOp) else remark_of(twin) or "")


def _decide_masks(module: ModuleOp) -> None:
    """A `where` with the test of a mask goes with that mask."""
    masks = [mask for op in module.walk() if (mask := getattr(op, "mask", None)) is not None]
    parts = dict.fromkeys(part for mask in masks if is_tensor(mask) for part in conjuncts(mask))
    questions = dict.fromkeys(steps_of(part, only_hinted=True) for part in parts)
    answers = {steps: found for steps in questions if (found := ask(module, steps)) is not None}
    if not answers:
        return
    decided = Rules()

    @decided.rule
    def _(op: arith.ElementwiseOp, b: Builder) -> Replacement:
        is_asked = op.result in parts or (isinstance(op, arith.CmpIOp) and is_tensor(op.result))
        found = answers.get(steps_of(op.result)) if is_asked else None
        return None if found is None else b.constant(found, op.result.type)

    Rules(decided, fold_masks).apply(module)


class DecideAtLaunch(LayoutPass):
    """Keeps one side of each guard, and no mask, where all programs of the launch agree."""

    name = "decide-at-launch"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if launch_of(op) is not None:
            _decide_guards(op)
            _decide_masks(op)
            remove_dead(op)
