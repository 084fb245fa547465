"""Common subexpressions, dead code and loop invariants, in tile-level and lane-level IR alike."""

from collections.abc import Hashable
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import scf, tt
from ...dialects.base import Op, effects_of
from ...dialects.scf import CarriedValue, Slot
from ...dialects.traits import Effect
from ..iter_args import control_flow, drop, operand_at
from ..manager import TilePass
from ..rewriting import blocks_of, is_inside, replace


def merge_duplicates(root: Operation, known: dict[Hashable, Operation] | None = None) -> None:
    """Ops with different hints stay apart, since a hint holds only where its op runs."""
    known = {} if known is None or isinstance(root, tt.FuncOp) else known
    for block in blocks_of(root):
        outer = len(known)
        for op in block.ops:
            if op.regions:
                merge_duplicates(op, known)
            elif op.results and effects_of(op) is Effect.NONE:
                details = frozenset([*op.properties.items(), *op.attributes.items()])
                first = known.setdefault((op.name, *op.operands, *op.result_types, details), op)
                if first is not op:
                    replace(op, first.results)
        while len(known) > outer:
            known.popitem()


class _Liveness:
    """Marks what effects need, so that a value which only feeds itself around a loop is dead."""

    def __init__(self, root: Operation) -> None:
        self.live: set[Operation | SSAValue] = {root}
        self.all_carried: list[CarriedValue] = []
        self._carried_of: dict[SSAValue, CarriedValue] = {}
        self._slots: set[Slot] = set()
        self._pending: list[Operation | SSAValue] = []
        self._survey(root)
        self._visit_op(root)
        while self._pending:
            item = self._pending.pop()
            if isinstance(item, Operation):
                self._visit_op(item)
            else:
                self._visit_value(item)

    def _survey(self, parent: Operation) -> None:
        for block in blocks_of(parent):
            for op in block.ops:
                if not isinstance(op, Op) or op.effects not in (Effect.NONE, Effect.READ):
                    self._mark(op)
                if op.regions:
                    for carried in scf.carried_values(op):
                        self.all_carried.append(carried)
                        self._slots.update(carried.slots)
                        self._carried_of.update(dict.fromkeys(carried.values, carried))
                    self._survey(op)

    def _mark(self, item: Operation | SSAValue | None) -> None:
        if item is not None and item not in self.live:
            self.live.add(item)
            self._pending.append(item)

    def _visit_op(self, op: Operation) -> None:
        self._mark(op.parent_op())
        for position, operand in enumerate(op.operands):
            if (op, position) not in self._slots:
                self._mark(operand)
        for block in blocks_of(op):
            self._mark(block.last_op)

    def _visit_value(self, value: SSAValue) -> None:
        if isinstance(owner := value.owner, Operation):
            self._mark(owner)
        slots, values = self._carried_of.get(value, ((), ()))
        for item in (*values, *map(operand_at, slots)):
            self._mark(item)


def remove_unneeded(root: Operation) -> None:
    liveness = _Liveness(root)
    for carried in reversed(liveness.all_carried):
        if carried.values[0] not in liveness.live:
            drop(carried)

    def sweep(parent: Operation) -> None:
        for block in blocks_of(parent):
            for op in reversed(block.ops):
                if op not in liveness.live:
                    block.erase_op(op)
                elif op.regions:
                    sweep(op)

    sweep(root)


def _may_run_early(op: Operation, loop: Operation) -> bool:
    # The loop may make no iteration, so the op must end and be harmless whatever its operands are.
    if not op.results or effects_of(op) is not Effect.NONE or isinstance(op, tt.GatherOp):
        return False
    if op.regions and not isinstance(op, tt.CombiningOp):
        return False
    return not any(
        is_inside(operand, loop) and not is_inside(operand, op)
        for inner in op.walk()
        for operand in inner.operands
    )


def hoist_invariants(loop: Operation) -> None:
    for block in blocks_of(loop):
        for op in block.ops:
            if _may_run_early(op, loop):
                op.detach()
                cast(Block, loop.parent).insert_op_before(op, loop)


class Cse(TilePass):
    """Merges equal ops that have no effects."""

    name = "cse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        merge_duplicates(op)


class Dce(TilePass):
    """Removes the ops, loop-carried values and branch results that no effect depends on."""

    name = "dce"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        remove_unneeded(op)


class Licm(TilePass):
    """Moves ops without effects out of the loops that they do not depend on."""

    name = "licm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for loop in control_flow(op):
            if not isinstance(loop, scf.IfOp):
                hoist_invariants(loop)
