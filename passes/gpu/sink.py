"""Shortens the life of registers that are read from local memory, or by a load that may wait."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from ...dialects import xe
from ...dialects.base import effects_of
from ...dialects.hints import Hint
from ...dialects.traits import Effect
from ..manager import LayoutPass

#: So many reads for a whole warp go out together, which hides their latency.
_BATCH = 4
_ON_MEMORY = xe.AllocOp | xe.AccessOp


def _is_local(op: Operation) -> bool:
    return isinstance(op, xe.AllocOp) or any(value.type == xe.LOCAL for value in op.operands)


def _sinks(op: Operation) -> bool:
    is_local_load = isinstance(op, xe.LoadOp | xe.WarpLoadOp) and _is_local(op)
    return is_local_load or Hint.SINK in op.attributes


def _only_renames(op: Operation) -> bool:
    return isinstance(op, xe.PickOp | xe.RepackOp) or op.name in ("arith.bitcast", "tt.bitcast")


def _sink_in(block: Block) -> None:
    waiting: dict[Operation, None] = {}  # detached, in their first order
    batch: list[Operation] = []
    ready: set[Operation] = set()  # those that could have gone where the batch's first did

    def place(op: Operation, before: Operation) -> None:
        del waiting[op]
        if isinstance(op, xe.WarpLoadOp):
            if op in ready and len(batch) < _BATCH:
                block.insert_op_after(op, batch[-1])
                return batch.append(op)
            batch[:] = [op]
            ready.clear()
            ready.update(
                x for x in waiting if waiting.keys().isdisjoint(v.owner for v in x.operands)
            )
        for operand in op.operands:
            if isinstance(operand.owner, Operation) and operand.owner in waiting:
                place(operand.owner, before)
        block.insert_op_before(op, before)

    for op in list(block.ops):
        needed = [
            v.owner for v in op.operands if isinstance(v.owner, Operation) and v.owner in waiting
        ]
        if _sinks(op) or (needed and _only_renames(op)):
            op.detach()
            waiting[op] = None
            continue
        if isinstance(op, _ON_MEMORY) and _is_local(op):  # a read of global memory may pass it
            needed += filter(_is_local, waiting)
        elif op.regions or op.next_op is None or effects_of(op) is not Effect.NONE:
            needed = list(waiting)
        for owner in needed:
            if owner in waiting:
                place(owner, op)


class SinkLocalLoads(LayoutPass):
    """Moves each such read down to its first use, to keep operands from spilling."""

    name = "sink-local-loads"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in {inner.parent: None for inner in op.walk() if _sinks(inner)}:
            assert block is not None
            _sink_in(block)
