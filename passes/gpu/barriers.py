"""Barriers where one warp could otherwise overtake another's access to the same memory."""

from collections.abc import Callable, Hashable
from functools import cache
from itertools import product
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from ...core.conditions import ANY_LAUNCH, Condition, overlap_of
from ...core.errors import OutOfResources
from ...dialects import scf, tt, xe
from ...dialects.base import effects_of
from ...dialects.builder import Builder
from ...dialects.layouts import layout_of
from ...dialects.locations import error_at
from ...dialects.module import SHARED, set_setting, target_of
from ...dialects.traits import Effect
from ...dialects.types import is_tensor, pointee_of
from ..analysis.launch import launch_of, record
from ..analysis.underlying_objects import underlying_objects
from ..manager import LayoutPass
from ..rewriting import blocks_of
from .coalesce import MemoryOp, has_blocked_layout

T = TypeVar("T", bound=Hashable)
#: Takes an op and the accesses since the last barrier, may insert one, and gives the new set.
Step = Callable[[Operation, frozenset[T]], frozenset[T]]
#: Small buffers take turns within this many bytes, so that most need no barrier before reuse.
_ROTATION_BYTES = 2048


def _dataflow(op: Operation, pending: frozenset[T], step: Step[T]) -> frozenset[T]:
    """Follows every path through an op, going round a loop until nothing new comes back."""

    def through(block: Block, pending: frozenset[T]) -> frozenset[T]:
        for inner in list(block.ops):
            pending = _dataflow(inner, pending, step)
        return pending

    if isinstance(op, scf.ForOp | scf.WhileOp):
        while True:
            start = pending
            for block in blocks_of(op):
                pending |= through(block, pending)
            if pending == start:
                return pending
    if not op.regions:
        return step(op, pending)
    ends = [through(block, pending) for block in blocks_of(op)]
    return frozenset[T]().union(*ends, pending if len(ends) < 2 else ())


def _barrier_beside(op: Operation, after: bool = False) -> None:
    if not isinstance(op.next_op if after else op.prev_op, tt.BarrierOp):
        assert op.parent is not None
        Builder(op.parent, op.next_op if after else op, op.location).insert(tt.BarrierOp())


def _is_shared_operand(op: MemoryOp) -> bool:
    """Whether several warps each load these elements for themselves, in the layout of a dot."""
    if not isinstance(op, tt.LoadOp) or not is_tensor(op.pointer):
        return False
    return not has_blocked_layout(op) and 0 in layout_of(op.pointer).warps


class OrderAccesses(LayoutPass):
    """Makes an atomic's order bind all warps, and a program see its own accesses in order."""

    name = "order-accesses"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in list(op.walk()):
            if isinstance(inner, tt.AtomicOp) and inner.releases:
                _barrier_beside(inner)
            if isinstance(inner, tt.AtomicOp) and inner.acquires:
                _barrier_beside(inner, after=True)
        objects, launch, asked = cache(underlying_objects), launch_of(op), set[Condition]()

        def overlap(one: int, other: int) -> bool:
            """Without a launch they are taken to be apart, which is a condition like any other."""
            found = launch is not None and (min(one, other), max(one, other)) in launch.overlaps
            asked.add(overlap_of(one, other, found))
            return found

        def conflict(first: MemoryOp, second: MemoryOp) -> bool:
            if Effect.WRITE not in effects_of(first) | effects_of(second) or first is second:
                return False
            if all(isinstance(x, tt.AtomicOp) and x.sem == "relaxed" for x in (first, second)):
                return False
            pointer = first.pointer
            if (
                pointer is second.pointer
                and has_blocked_layout(first)
                and not layout_of(pointer).has_copies
            ):
                return False  # each element stays with one lane
            one, other = objects(pointer), objects(second.pointer)
            if launch == ANY_LAUNCH or one is None or other is None or one & other:
                return True
            # A product may be made in place even by a binary that is launched without us.
            is_alike = pointee_of(pointer) == pointee_of(second.pointer)
            if launch is None and is_alike and _is_shared_operand(first):
                return True
            return True in {overlap(*pair) for pair in product(one, other)}

        def step(inner: Operation, pending: frozenset[MemoryOp]) -> frozenset[MemoryOp]:
            if isinstance(inner, tt.BarrierOp):
                return frozenset()
            if not isinstance(inner, MemoryOp):
                return pending
            if True in {conflict(earlier, inner) for earlier in pending}:
                _barrier_beside(inner)
                return frozenset([inner])
            return pending | {inner}

        _dataflow(op, frozenset[MemoryOp](), step)
        record(op, *sorted(asked))


class AllocateLocalMemory(LayoutPass):
    """Places the local buffers, and puts a barrier before one whose bytes may still be being read.

    Each buffer is dead by the time that the next is made.
    """

    name = "allocate-local-memory"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        buffers = [b for b in op.walk() if isinstance(b, xe.AllocOp) and b.result.type == xe.LOCAL]
        target, end = target_of(op), 0
        room = max([_ROTATION_BYTES, *(buffer.size for buffer in buffers)])
        for buffer in buffers:
            if buffer.size > target.local_memory:
                message = (
                    f"this needs {buffer.size} bytes of local memory, "
                    f"but {target.name} has {target.local_memory}"
                )
                raise error_at(buffer, OutOfResources, message, "use smaller tiles")
            buffer.offset = end if end + buffer.size <= room else 0
            end = buffer.offset + -(-buffer.size // 64) * 64
        set_setting(op, SHARED, max((b.offset + b.size for b in buffers), default=0))
        if buffers:
            _dataflow(op, frozenset[xe.AllocOp](), _wait_for_readers)


def _wait_for_readers(op: Operation, pending: frozenset[xe.AllocOp]) -> frozenset[xe.AllocOp]:
    if isinstance(op, xe.BarrierOp):
        return frozenset()
    if isinstance(op, xe.AccessOp) and isinstance(buffer := op.base.owner, xe.AllocOp):
        return pending | {buffer}
    if isinstance(op, xe.AllocOp) and any(
        old.offset < op.offset + op.size and op.offset < old.offset + old.size for old in pending
    ):
        Builder.before(op).insert(xe.BarrierOp())
        return frozenset()
    return pending
