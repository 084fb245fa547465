"""Moves accesses to 2D block IO, behind a guard that stands outside as many loops as it can."""

from collections import defaultdict
from typing import NamedTuple, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from ...core.targets import Feature
from ...dialects import arith, plan, scf, tt
from ...dialects.builder import Builder, Values
from ...dialects.hints import Hint, is_in_fallback, remark
from ...dialects.layouts import layout_of, linear_encoding
from ...dialects.module import lanes_of, target_of
from ...dialects.types import encoding_of, is_tensor, with_encoding
from ..analysis.accesses import Access, access_of
from ..analysis.indices import IndexAnalysis
from ..manager import LayoutPass
from ..rewriting import remove_dead, replace
from ..tiles import laid_out
from . import anchors
from .block_messages import best_message, nearest_layout
from .coalesce import MAX_DIRECT_REGISTERS, MESSAGE_BYTES, coalesced, is_blocked
from .ties import formulas_in
from .versions import Plain, keep_copy
from .windows import NoWindow, axes_of, emit_window, matrix_of


class _Plan(NamedTuple):
    access: Plain
    window: Values  # the operands of a `plan.BlockOp`
    axes: tuple[int, int]
    guard: SSAValue
    encoding: Attribute | None  # one that a block message fits


def _anchors(op: Operation) -> list[Operation]:
    """Where a guard might go: before each loop around the op, outermost first, or before the op."""
    parent = op.parent_op()
    around = [] if parent is None else _anchors(parent)
    return [anchor for anchor in around if isinstance(anchor, scf.ForOp | scf.WhileOp)] + [op]


def _plan(op: Plain, access: Access) -> tuple[Operation, _Plan]:
    tile = op.result if isinstance(op, tt.LoadOp) else op.value
    if is_blocked(op):
        raise NoWindow("")
    if not target_of(op).has(Feature.BLOCK_IO):
        raise NoWindow("the target has none")
    if lanes_of(op) != target_of(op).lanes:
        raise NoWindow(f"a warp has {lanes_of(op)} lanes")
    if isinstance(op, tt.LoadOp) and op.volatile:
        raise NoWindow("it is volatile")
    axes = axes_of(access)
    stores, encoding = isinstance(op, tt.StoreOp), encoding_of(tile)
    if best_message(tile, axes, stores) is None:
        if (layout := nearest_layout(tile, axes, stores)) is None:
            raise NoWindow("no block shape suits a warp's part of the tile")
        encoding = linear_encoding(layout)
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
    return anchor, _Plan(op, window, axes, guard, encoding)


def _version(anchor: Operation, plans: list[_Plan]) -> None:
    """Keeps `anchor` for the planned accesses, and a copy of it for when the guard fails."""
    b = Builder.before(anchor)
    # A conversion that each side makes for itself can write straight into the message.
    stored = anchor.value if isinstance(anchor, tt.StoreOp) else None
    sunk = stored and stored.has_one_use() and isinstance(stored.owner, arith.CastOp | tt.FpToFpOp)
    moved = [cast(Operation, stored.owner), anchor] if stored and sunk else [anchor]
    guard = b.all(*(each.guard for each in plans))
    assert guard is not None
    Hint.GUARD.set_on(keep_copy(moved, guard, b))
    for each in plans:
        _rewrite(each, "the access itself" if anchor is each.access else "the loop")


def _rewrite(planned: _Plan, guarded: str) -> None:
    op, window, axes, _, encoding = planned
    b, results = Builder.before(op), list[SSAValue]()
    if isinstance(op, tt.StoreOp):
        new: Operation = b.insert(plan.StoreOp(window, axes, laid_out(op.value, encoding, b)))
    else:
        new = b.insert(plan.LoadOp(window, axes, with_encoding(op.result, encoding)))
        results = [laid_out(new.results[0], encoding_of(op.result), b)]
    if isinstance(op, tt.LoadOp) and op.mask and op.other and arith.constant_bits(op.other) != 0:
        results = [b.select(op.mask, results[0], op.other)]
    remark(
        new,
        f"2D block IO, if a test before {guarded} finds a pitch that is a multiple of 16 bytes and "
        "rows of whole words, from 64 bytes up to the pitch; otherwise lane by lane",
    )
    replace(op, results)


def _lane_by_lane(op: Plain, access: Access, formulas: set[SSAValue], why_not: str) -> None:
    """Plans an access that has no 2D block IO."""
    is_fallback, text = is_in_fallback(op), "lane by lane"
    free = formulas.issuperset(filter(None, [op.pointer, op.mask]))
    if free and not is_blocked(op) and layout_of(op.pointer).length > MAX_DIRECT_REGISTERS:
        if isinstance(op, tt.LoadOp):
            encoding, text = coalesced(op, access), "coalesced and then through local memory"
            anchors.anchor(op, [encoding] * len(op.operands), encoding)
        elif is_fallback:
            Hint.NO_UNROLL.set_on(op)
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
        analysis = IndexAnalysis(op)
        plans: dict[Operation, list[_Plan]] = defaultdict(list)
        reasons: dict[Operation, str] = {}
        for inner in list(op.walk()):
            if isinstance(inner, Plain) and is_tensor(inner.pointer):
                try:
                    anchor, planned = _plan(inner, access_of(analysis, inner.pointer, inner.mask))
                    plans[anchor].append(planned)
                except NoWindow as refusal:
                    reasons[inner] = str(refusal)
        # The later first: a window may name a loop's result, and versioning mends only real uses.
        for anchor in list(op.walk(reverse=True)):
            if anchor in plans:
                _version(anchor, plans[anchor])
        remove_dead(op)
        analysis, formulas = IndexAnalysis(op, speculative=False), formulas_in(op)
        rest = [
            inner for inner in op.walk() if isinstance(inner, Plain) and is_tensor(inner.pointer)
        ]
        for inner, access in [(a, access_of(analysis, a.pointer, a.mask)) for a in rest]:
            _lane_by_lane(inner, access, formulas, reasons.get(inner, ""))
