"""Moves accesses to 2D block IO, behind a guard that stands outside as many loops as it can."""

from collections import defaultdict
from typing import NamedTuple, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from ...core.targets import Feature
from ...dialects import arith, plan, scf, tt, ttg
from ...dialects.builder import Builder, Values
from ...dialects.encodings import DotOperandAttr
from ...dialects.hints import Hint, is_in_fallback, remark
from ...dialects.layouts import layout_of, linear_encoding
from ...dialects.module import lanes_of, target_of
from ...dialects.types import encoding_of, is_tensor, with_encoding
from ..analysis.accesses import Access
from ..analysis.edges import InteriorAnalysis, up_to_edges
from ..analysis.indices import IndexAnalysis
from ..analysis.launch import launch_of, residual
from ..analysis.runs import Runs
from ..manager import LayoutPass
from ..rewriting import remove_dead, replace
from ..tiles import to_layout
from . import anchors
from .block_messages import best_message, nearest_layout
from .coalesce import MAX_DIRECT_REGISTERS, MESSAGE_BYTES, has_blocked_layout
from .constraints import rematerializable_in
from .shared_loads import in_layout, loaded_once
from .surfaces import NoBlockIo, axes_of, emit_block, surface_of
from .versioning import Plain, version


class _Plan(NamedTuple):
    access: Plain
    block: Values  # the operands of a `plan.BlockOp`
    axes: tuple[int, int]
    guard: SSAValue
    encoding: Attribute | None  # one that a block message fits


def _hoist_points(op: Operation) -> list[Operation]:
    """Where a guard might go: before each loop around the op, outermost first, or before the op."""
    parent = op.parent_op()
    around = [] if parent is None else _hoist_points(parent)
    return [each for each in around if isinstance(each, scf.ForOp | scf.WhileOp)] + [op]


def _plan(op: Plain, analysis: IndexAnalysis) -> tuple[Operation, _Plan]:
    tile = op.result if isinstance(op, tt.LoadOp) else op.value
    if has_blocked_layout(op):
        raise NoBlockIo("")
    if not target_of(op).has(Feature.BLOCK_IO):
        raise NoBlockIo("the target has none")
    if lanes_of(op) != target_of(op).lanes:
        raise NoBlockIo(f"a warp has {lanes_of(op)} lanes")
    if isinstance(op, tt.LoadOp) and op.volatile:
        raise NoBlockIo("it is volatile")
    access = up_to_edges(analysis, op)
    axes = axes_of(access)
    stores, encoding = isinstance(op, tt.StoreOp), encoding_of(tile)
    if best_message(tile, axes, stores) is None:
        if (layout := nearest_layout(tile, axes, stores)) is None:
            raise NoBlockIo("no block shape suits a warp's part of the tile")
        encoding = linear_encoding(layout)
    *loops, itself = _hoist_points(op)
    for hoist_point in loops:
        try:
            surface = surface_of(access, hoist_point)
            break
        except NoBlockIo:
            continue
    else:
        hoist_point, surface = itself, surface_of(access, itself)
    block, guard = emit_block(surface, hoist_point, op)
    if arith.constant_bits(guard) == 0:
        raise NoBlockIo("its sizes break the hardware's rules")
    return hoist_point, _Plan(op, block, axes, guard, encoding)


def _still_to_test(plans: list[_Plan], b: Builder) -> SSAValue:
    """What the launch leaves of their guards."""
    return residual(b.all(*(each.guard for each in plans)) or plans[0].guard, b)


def _undecided(plans: list[_Plan], b: Builder) -> list[_Plan]:
    """Settles the accesses whose own guard the launch decides, whatever becomes of the others."""
    if arith.constant_bits(_still_to_test(plans, b)) == 1:  # one question is enough for most
        verdicts = [1] * len(plans)
    else:
        verdicts = [arith.constant_bits(_still_to_test([each], b)) for each in plans]
    for each, verdict in zip(plans, verdicts, strict=True):
        if verdict == 0:
            Hint.FALLBACK.set_on(each.access)
        elif verdict:
            _rewrite(each, "2D block IO, since this launch's arrays and indices pass its guard")
    return [each for each, verdict in zip(plans, verdicts, strict=True) if verdict is None]


def _guard_and_rewrite(hoist_point: Operation, plans: list[_Plan]) -> None:
    """Keeps `hoist_point` for the planned accesses, and a copy of it for when the guard fails."""
    b = Builder.before(hoist_point)
    if launch_of(hoist_point) is not None and not (plans := _undecided(plans, b)):
        return
    # A conversion that each side makes for itself can write straight into the message.
    stored = hoist_point.value if isinstance(hoist_point, tt.StoreOp) else None
    sunk = stored and stored.has_one_use() and isinstance(stored.owner, arith.CastOp | tt.FpToFpOp)
    moved = [cast(Operation, stored.owner), hoist_point] if stored and sunk else [hoist_point]
    Hint.GUARD.set_on(version(moved, _still_to_test(plans, b), b))
    guarded = "the access itself" if isinstance(hoist_point, Plain) else "the loop"
    for each in plans:
        _rewrite(
            each,
            f"2D block IO, if a test before {guarded} finds a pitch that is a multiple of 16 bytes "
            "and rows of whole words, from 64 bytes up to the pitch; otherwise lane by lane",
        )


def _rewrite(planned: _Plan, text: str) -> None:
    op, block, axes, _, encoding = planned
    b, results = Builder.before(op), list[SSAValue]()
    if isinstance(op, tt.StoreOp):
        new: Operation = b.insert(plan.StoreOp(block, axes, to_layout(op.value, encoding, b)))
    else:
        new = b.insert(plan.LoadOp(block, axes, with_encoding(op.result, encoding)))
        results = [to_layout(new.results[0], encoding_of(op.result), b)]
    if isinstance(op, tt.LoadOp) and op.mask and op.other and arith.constant_bits(op.other) != 0:
        results = [b.select(op.mask, results[0], op.other)]
    if Hint.SINK in op.attributes:
        Hint.SINK.set_on(new)
    remark(new, text)
    replace(op, results)


def _conversion_to_operand(op: tt.LoadOp) -> ttg.ConvertLayoutOp | None:
    user = op.result.get_user_of_unique_use()
    if not isinstance(user, ttg.ConvertLayoutOp) or op.volatile or not op.pointer.has_one_use():
        return None
    return user if isinstance(encoding_of(user.result), DotOperandAttr) else None


def _lane_by_lane(op: Plain, access: Access, remat: set[SSAValue], why_not: str) -> None:
    """Plans an access that has no 2D block IO."""
    is_fallback, text = is_in_fallback(op), "lane by lane"
    if Hint.FALLBACK in op.attributes:
        why_not = "this launch's arrays or indices fail its guard"
    free = remat.issuperset(filter(None, [op.pointer, op.mask]))
    if free and not has_blocked_layout(op) and layout_of(op.pointer).length > MAX_DIRECT_REGISTERS:
        if isinstance(op, tt.LoadOp):
            if encoding := loaded_once(op, access, op.result):
                text = "coalesced and then through local memory"
                anchors.anchor(op, [encoding] * len(op.operands), encoding)
        elif is_fallback:
            Hint.NO_UNROLL.set_on(op)
    elif isinstance(op, tt.LoadOp) and (conversion := _conversion_to_operand(op)):
        text = "gathered and then through local memory"
        if encoding := loaded_once(op, access, conversion.result):
            op.operands = in_layout(op.operands, encoding)
            anchors.retype(op.result, encoding)
    if not is_fallback:
        text += f", up to {access.widest(MESSAGE_BYTES) * access.element_bytes} bytes at a time"
        if access.contiguous_dim is None:
            text += " (no dimension is known to be contiguous)"
        elif access.widest(MESSAGE_BYTES) < min(
            MESSAGE_BYTES // access.element_bytes, access.shape[access.contiguous_dim]
        ):
            text += " (the addresses or the mask's edge are not known to be multiples of 16)"
        because = f"; no 2D block IO, because {why_not}" if why_not else ""
        remark(op, text + because)


class PlanAccesses(LayoutPass):
    """Turns accesses to matrices into 2D block IO, with a fallback chosen before the loop."""

    name = "plan-accesses"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if any(isinstance(inner, plan.BlockOp) for inner in op.walk()):
            return  # planned before, so the plain accesses that are left include the fallbacks
        analysis = InteriorAnalysis(op)
        plans: dict[Operation, list[_Plan]] = defaultdict(list)
        reasons: dict[Operation, str] = {}
        for inner in list(op.walk()):
            if isinstance(inner, Plain) and is_tensor(inner.pointer):
                try:
                    hoist_point, planned = _plan(inner, analysis)
                    plans[hoist_point].append(planned)
                except NoBlockIo as reason:
                    reasons[inner] = str(reason)
        # In reverse order: a pending plan may hold an earlier loop's result, and versioning
        # updates only uses in the IR.
        for hoist_point in list(op.walk(reverse=True)):
            if hoist_point in plans:
                _guard_and_rewrite(hoist_point, plans[hoist_point])
        remove_dead(op)
        rest = [
            inner for inner in op.walk() if isinstance(inner, Plain) and is_tensor(inner.pointer)
        ]
        if not rest:
            return
        runs, remat = Runs(IndexAnalysis(op, speculative=False)), rematerializable_in(op)
        for inner, access in [(a, runs.access(a.pointer, a.mask)) for a in rest]:
            _lane_by_lane(inner, access, remat, reasons.get(inner, ""))
        remove_dead(op)
