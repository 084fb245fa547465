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
from ...dialects.builder import Builder
from ...dialects.encodings import DotOperandAttr
from ...dialects.hints import Hint
from ...dialects.layouts import layout_of
from ...dialects.module import target_of
from ...dialects.types import bytes_of, encoding_of
from ..manager import LayoutPass
from ..rewriting import reading_from
from .block_messages import past_transpose
from .constraints import rematerializable_in
from .liveness import LARGE_BUDGET, peak_registers

#: It leaves room for the operands that pass through.
_BUDGET = LARGE_BUDGET - 16


def _ops_up_to(load: Operation, user: Operation) -> list[Operation] | None:
    """From a load to a dot, or through the loops and branches around it, if nothing writes."""
    if not isinstance(user, tt.ProductOp):
        return None
    ops: list[Operation] = []
    for op in reading_from(load.next_op):
        ops.append(op)
        if op.is_ancestor(user):
            return ops
    return None


def _is_operand(load: tt.LoadOp) -> bool:
    encoding = encoding_of(past_transpose(load.result))
    return isinstance(encoding, DotOperandAttr) and not load.volatile


def _registers(tile: SSAValue) -> int:
    return layout_of(tile).length * bytes_of(tile) // 4  # a register has a word for each lane


def _is_kept(load: tt.LoadOp) -> bool:
    """Whether an operand waits through a loop or another dot, and could be loaded later."""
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
        loads = [load for load in op.walk() if isinstance(load, tt.LoadOp) and _is_operand(load)]
        if not loads or not target_of(op).has(Feature.BLOCK_IO):
            return
        kept = list(filter(_is_kept, loads))

        def share(tile: SSAValue) -> int:
            """The other operands pass through a few registers at a time."""
            passes = isinstance(encoding_of(tile), DotOperandAttr) and tile.owner not in kept
            return 0 if passes else layout_of(tile).length

        def order(load: tt.LoadOp) -> tuple[bool, int]:
            """First those that are not then loaded more often."""
            repeats = any(use.operation.parent is not load.parent for use in load.result.uses)
            return repeats or not load.result.has_one_use(), -_registers(load.result)

        is_short = peak_registers(op, share) > _BUDGET
        for load in loads:
            if is_short or _registers(load.result) > _BUDGET:
                Hint.SINK.set_on(load)
        if not is_short:
            return
        remat = rematerializable_in(op)
        for load in sorted(kept, key=order):
            if remat.issuperset(load.operands) and peak_registers(op, share) > _BUDGET:
                _load_at_uses(load)
