"""Loads a dot's operand just before the dot, where keeping it until then would spill.

Attention loads its values before the scores' dot, and keeps its queries through the whole loop.
Beside a large accumulator they may not fit, and a 2D block from the cache costs far less than the
spills that the driver would choose.
"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...core.targets import Feature
from ...dialects import scf, tt
from ...dialects.base import effects_of
from ...dialects.builder import Builder
from ...dialects.encodings import DotOperandAttr
from ...dialects.hints import Hint
from ...dialects.layouts import layout_of
from ...dialects.module import target_of
from ...dialects.traits import Effect
from ...dialects.types import bytes_of, encoding_of
from ..manager import LayoutPass
from .constraints import rematerializable_in
from .liveness import LARGE_BUDGET, peak_registers

#: It leaves room for the operands that pass through.
_BUDGET = LARGE_BUDGET - 16


def _ops_up_to(load: Operation, user: Operation) -> list[Operation] | None:
    """From a load to a dot, or through the loop or branch around it, if nothing there writes."""
    end = user if user.parent is load.parent else user.parent_op()
    if not isinstance(user, tt.ProductOp) or not isinstance(
        end, tt.ProductOp | scf.ForOp | scf.IfOp
    ):
        return None
    ops, op = list[Operation](), load
    while (op := op.next_op) and effects_of(op) in (Effect.NONE, Effect.READ):
        ops.append(op)
        if op is end:
            return ops
    return None


def _is_operand(load: tt.LoadOp) -> bool:
    return isinstance(encoding_of(load.result), DotOperandAttr) and not load.volatile


def _is_kept(load: tt.LoadOp) -> bool:
    """Whether an operand waits through a loop or another dot, and could be loaded later."""
    if not _is_operand(load):
        return False
    ways = [_ops_up_to(load, use.operation) for use in load.result.uses]
    loops = (isinstance(op, scf.ForOp) for way in ways for op in way or ())
    dots = (isinstance(op, tt.ProductOp) for way in ways for op in (way or ())[:-1])
    return all(ways) and (any(loops) or any(dots))


def _load_at_uses(load: tt.LoadOp) -> None:
    for use in list(load.result.uses):
        copy = Builder.before(use.operation).insert(load.clone())
        use.operation.operands[use.index] = copy.result
    load.detach()
    load.erase()


class ReloadOperands(LayoutPass):
    """Moves an operand's load to its dot, even into a loop, while the live tiles do not fit."""

    name = "reload-operands"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kept = [load for load in op.walk() if isinstance(load, tt.LoadOp) and _is_kept(load)]
        if not kept or not target_of(op).has(Feature.BLOCK_IO):
            return

        def share(tile: SSAValue) -> int:
            """The other operands pass through a few registers at a time."""
            passes = isinstance(encoding_of(tile), DotOperandAttr) and tile.owner not in kept
            return 0 if passes else layout_of(tile).length

        def order(load: tt.LoadOp) -> tuple[bool, int]:
            """First those that are not then loaded more often."""
            repeats = any(use.operation.parent is not load.parent for use in load.result.uses)
            size = share(load.result) * bytes_of(load.result)
            return repeats or not load.result.has_one_use(), -size

        if peak_registers(op, share) <= _BUDGET:
            return
        for inner in op.walk():
            if isinstance(inner, tt.LoadOp) and _is_operand(inner):
                Hint.SINK.set_on(inner)
        remat = rematerializable_in(op)
        for load in sorted(kept, key=order):
            if remat.issuperset(load.operands) and peak_registers(op, share) > _BUDGET:
                _load_at_uses(load)
