"""Tiles in private memory: where their elements lie, and which tiles can share their bytes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects import xe
from ...dialects.builder import Builder
from ...dialects.types import bytes_of, i1, i8, vector
from ..manager import TilePass
from ..rewriting import replace
from .positions import BitIndices, Position, arrange, emit_index, is_lane, lane_bits, lane_steps


class Runs(NamedTuple):
    """A vector in memory, as runs of adjacent elements."""

    along: list[int]  # the bit indices of the lanes within a run
    across: list[int]  # those that tell the runs apart

    def join(self, b: Builder, parts: Sequence[SSAValue], position: Position) -> SSAValue:
        return arrange(b, b.concat(parts), self.along + self.across, lane_bits(position))

    def split(self, b: Builder, whole: SSAValue, position: Position) -> list[SSAValue]:
        ordered = arrange(b, whole, lane_bits(position), self.along + self.across)
        length = 1 << len(self.along)
        starts = range(0, length << len(self.across), length)
        return [b.pick(ordered, range(start, start + length)) for start in starts]


class Touch(NamedTuple):
    buffer: "Buffer"
    position: Position
    writes: bool


@dataclass(eq=False)
class Buffer:
    """One tile. `layout` lists the tile's bit indices in the order of an element's address bits."""

    b: Builder
    element: Attribute
    layout: BitIndices
    #: All touches of all buffers so far, in the order of the code.
    history: list[Touch] = field(default_factory=list[Touch])
    #: Whether an element may be set before it has its last value, as a running total is.
    is_reworked: bool = False

    def __post_init__(self) -> None:
        self._kept = i8 if self.element == i1 else self.element
        size = bytes_of(self._kept) << len(self.layout)
        self.allocation = self.b.insert(xe.AllocOp(xe.PRIVATE, size))
        self._born = len(self.history)

    def _locate(self, position: Position) -> tuple[Runs, list[SSAValue]]:
        b, size = self.b, bytes_of(self._kept)
        bits = [position[bit_index] for bit_index in self.layout]
        length = next((n for n, bit in enumerate(bits) if not is_lane(bit)), len(bits))
        apart = [n for n in range(length, len(bits)) if is_lane(bits[n])]
        start = b.mul(emit_index(b, bits), size)
        runs = Runs(list(self.layout[:length]), [self.layout[n] for n in apart])
        return runs, [b.add(start, step) for step in lane_steps(size << n for n in apart)]

    def read(self, position: Position, volatile: bool = False) -> SSAValue:
        b, (runs, offsets) = self.b, self._locate(position)
        self.history.append(Touch(self, position, writes=False))
        run = vector(1 << len(runs.along), self._kept)
        alignment = min(bytes_of(run) << len(runs.along), 64)
        loads = [b.insert(xe.LoadOp(self.allocation.result, at, run, alignment)) for at in offsets]
        loads[0].volatile = volatile
        whole = runs.join(b, [load.result for load in loads], position)
        return b.compare("ne", whole, 0) if self.element == i1 else whole

    def write(self, position: Position, value: SSAValue) -> None:
        b, (runs, offsets) = self.b, self._locate(position)
        self.history.append(Touch(self, position, writes=True))
        alignment = min(bytes_of(self._kept) << len(runs.along), 64)
        parts = runs.split(b, b.cast("extui", value, self._kept), position)
        for at, part in zip(offsets, parts, strict=True):
            b.insert(xe.StoreOp(self.allocation.result, at, part, alignment))

    def can_overwrite(self, old: "Buffer") -> bool:
        """Whether, since this was made, each part of `old` was read only just before it was set."""
        if list(self.layout) != list(old.layout) or self.element != old.element:
            return False
        waiting, written = set[Position](), set[Position]()
        for buffer, position, writes in self.history[self._born :]:
            if buffer is old:
                if position in written or self.is_reworked:
                    return False
                waiting.add(position)
            elif buffer is self and writes:
                waiting.discard(position)
                written.add(position)
            elif buffer is self and waiting:
                return False
        return not waiting

    def move_into(self, old: "Buffer") -> None:
        """Makes the code built so far use the bytes of `old` for this tile."""
        replace(self.allocation, [old.allocation.result])
        self.allocation = old.allocation


#: Smaller buffers stay apart, so that the driver can keep them in registers.
_SHARED_FROM = 512


class ShareBuffers(TilePass):
    """Gives private buffers that are never live together the same bytes."""

    name = "cpu-share-buffers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops:
            _share(function)


def _share(function: Operation) -> None:
    times = {op: time for time, op in enumerate(function.walk())}
    allocations = [op for op in times if isinstance(op, xe.AllocOp) and op.size >= _SHARED_FROM]
    busy_until: dict[xe.AllocOp, int] = {}
    for allocation in allocations:
        free = [slot for slot, end in busy_until.items() if end < times[allocation]]
        end = _end_of_life(allocation, times)
        # The closest in size, and of those the one last used, which is likeliest to be cached.
        slot = min(
            free,
            key=lambda slot: (abs(slot.size - allocation.size), -busy_until[slot]),
            default=None,
        )
        if slot is None:
            slot = allocation
            slot.detach()
            entry = function.regions[0].block
            entry.insert_op_before(slot, cast(Operation, entry.first_op))
        else:
            slot.size = max(slot.size, allocation.size)
            replace(allocation, [slot.result])
        busy_until[slot] = end


def _end_of_life(allocation: xe.AllocOp, times: dict[Operation, int]) -> int:
    """A use inside a loop or a branch lasts to the end of it."""
    end = times[allocation]
    for use in allocation.result.uses:
        last = use.operation
        while last.parent is not allocation.parent:
            last = cast(Operation, last.parent_op())
        end = max(end, times[last.next_op or last] - 1)
    return end
