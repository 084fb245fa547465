"""Moves accesses to 2D block IO, behind a guard that is tested outside every loop that it can be."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from ...core.targets import Feature
from ...dialects import arith, plan, scf, tt
from ...dialects.builder import Builder
from ...dialects.encodings import BlockedAttr
from ...dialects.module import target_of
from ...dialects.spirv import ROLLED
from ...dialects.types import encoding_of, is_tensor
from ..analysis.accesses import Access, access_of
from ..analysis.indices import IndexAnalysis
from ..rewriting import remove_dead, replace
from .block_messages import best_message
from .windows import NoWindow, axes_of, emit_window, matrix_of

Plain = tt.LoadOp | tt.StoreOp
REMARK = "xe.remark"


class _Plan(NamedTuple):
    access: Plain
    window: plan.Window
    axes: tuple[int, int]
    guard: SSAValue


def _anchors(op: Operation) -> list[Operation]:
    """Where a guard might go: before each loop around the op, outermost first, or before the op."""
    parent = op.parent_op()
    around = [] if parent is None else _anchors(parent)
    return [anchor for anchor in around if isinstance(anchor, scf.ForOp | scf.WhileOp)] + [op]


def _plan(op: Plain, access: Access) -> tuple[Operation, _Plan]:
    tile = op.result if isinstance(op, tt.LoadOp) else op.value
    if isinstance(encoding_of(tile), BlockedAttr):
        raise NoWindow("")
    if not target_of(op).has(Feature.BLOCK_IO):
        raise NoWindow("the target has none")
    if isinstance(op, tt.LoadOp) and op.volatile:
        raise NoWindow("it is volatile")
    axes = axes_of(access)
    if best_message(tile, axes, isinstance(op, tt.StoreOp)) is None:
        raise NoWindow("no block shape gives each lane the elements that its layout needs")
    *loops, itself = _anchors(op)
    for anchor in loops:
        try:
            matrix = matrix_of(access, anchor)
            break
        except NoWindow:
            continue
    else:
        anchor, matrix = itself, matrix_of(access, itself)
    window, guard = emit_window(matrix, anchor, op)
    return anchor, _Plan(op, window, axes, guard)


def _version(anchor: Operation, plans: list[_Plan]) -> None:
    """Keeps `anchor` for the planned accesses, and a copy of it for when the guard fails."""
    b = Builder.before(anchor)
    guard = b.all(*(planned.guard for planned in plans))
    assert guard is not None
    fallback, fast = anchor.clone(), Block()
    for op in fallback.walk():
        # Only the planned accesses have no remark yet. Here small code matters more than speed.
        if op.attributes.pop(REMARK, None) is None and isinstance(op, Plain):
            op.attributes[ROLLED] = UnitAttr()
    slow = Block([fallback, scf.YieldOp(*fallback.results)])
    branch = b.insert(scf.IfOp(guard, anchor.result_types, fast, slow))
    for result, merged in zip(anchor.results, branch.results, strict=True):
        result.replace_all_uses_with(merged)
    anchor.detach()
    fast.add_ops([anchor, scf.YieldOp(*anchor.results)])
    for each in plans:
        _rewrite(each, "the access itself" if anchor is each.access else "the loop")


def _rewrite(planned: _Plan, guarded: str) -> None:
    op, window, axes, _ = planned
    b = Builder.before(op)
    if isinstance(op, tt.StoreOp):
        new: Operation = b.insert(plan.StoreOp(window, axes, op.value))
    else:
        new = b.insert(plan.LoadOp(window, axes, op.result.type))
    results: list[SSAValue] = list(new.results)
    if isinstance(op, tt.LoadOp) and op.mask and op.other and arith.constant_bits(op.other) != 0:
        results = [b.select(op.mask, results[0], op.other)]
    new.attributes[REMARK] = StringAttr(
        f"2D block IO, if a test before {guarded} finds a pitch that is a multiple of 16 bytes and "
        "rows of whole words, from 64 bytes up to the pitch; otherwise lane by lane"
    )
    replace(op, results)


def _lane_by_lane(access: Access, why_not: str) -> StringAttr:
    dim = access.contiguous_dim
    run = 1 if dim is None else min(access.run(dim), access.alignment(dim) // access.element_bytes)
    text = f"lane by lane, up to {min(run * access.element_bytes, 16)} bytes at a time"
    if dim is None:
        text += " (no dimension is known to be contiguous)"
    elif run * access.element_bytes < 16 <= access.shape[dim] * access.element_bytes:
        text += " (addresses or the mask's edge are not known to fall on multiples of 16)"
    return StringAttr(text + (f"; no 2D block IO, because {why_not}" if why_not else ""))


@dataclass(frozen=True)
class PlanAccesses(ModulePass):
    """Turns loads and stores of matrices into 2D block IO, with a fallback chosen before the loop."""

    name = "plan-accesses"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        hopeful, certain = IndexAnalysis(op), IndexAnalysis(op, speculative=False)
        plans: dict[Operation, list[_Plan]] = defaultdict(list)
        order = list(op.walk())
        for inner in order:
            if isinstance(inner, Plain) and is_tensor(inner.pointer):
                try:
                    anchor, planned = _plan(inner, access_of(hopeful, inner.pointer, inner.mask))
                    plans[anchor].append(planned)
                except NoWindow as refusal:
                    access = access_of(certain, inner.pointer, inner.mask)
                    inner.attributes[REMARK] = _lane_by_lane(access, str(refusal))
        for anchor in order:
            if anchor in plans:
                _version(anchor, plans[anchor])
        remove_dead(op)
