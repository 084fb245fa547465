"""Notes what a few programs execute, and where their messages go."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..instructions import Instruction
from ..payload import Grid
from ..threads import Array

_SAMPLES = 3
#: So many of a program's instructions are kept. The rest are counted, and taken to be alike.
_LONGEST = 30_000


class Message(NamedTuple):
    """Of all a program's threads."""

    size: int  # bytes of each access
    senders: Array  # the thread of each, in ascending order
    addresses: Array | None  # in global memory


class Visit(NamedTuple):
    block: Sequence[Instruction]
    threads: int
    messages: dict[Instruction, Message]


@dataclass
class ProgramTrace:
    """Every block that any of its threads ran. They run in lockstep wherever they can."""

    visits: list[Visit] = field(default_factory=list[Visit])
    kept: int = 0  # instructions
    executed: int = 0


def sample_of(grid: Grid) -> list[int]:
    """Programs along the grid's diagonal, since their work may vary along any axis."""
    middles = [[(2 * k + 1) * n // (2 * _SAMPLES) for n in grid] for k in range(_SAMPLES)]
    return sorted({x + grid[0] * (y + grid[1] * z) for x, y, z in middles})


class Trace:
    def __init__(self, grid: Grid, per_group: int) -> None:
        self.programs = {number: ProgramTrace() for number in sample_of(grid)}
        self._per_group = per_group
        self._resident: list[tuple[int, ProgramTrace]] = []  # each with its first thread
        self._open: list[tuple[int, Visit]] = []

    def dispatch(self, groups: Sequence[int]) -> None:
        self._resident = [
            (groups.index(number) * self._per_group, program)
            for number, program in self.programs.items()
            if number in groups
        ]

    def enter(self, block: Sequence[Instruction], running: Array) -> None:
        self._open = []
        for first, program in self._resident:
            if threads := int(np.count_nonzero(running[first : first + self._per_group])):
                program.executed += len(block)
                if program.kept < _LONGEST:
                    program.kept += len(block)
                    program.visits.append(visit := Visit(block, threads, {}))
                    self._open.append((first, visit))

    def send(self, i: Instruction, size: int, senders: Array, addresses: Array | None) -> None:
        for first, visit in self._open:
            own = slice(*senders.searchsorted([first, first + self._per_group]))
            at = None if addresses is None else addresses[own].copy()
            visit.messages[i] = Message(size, senders[own].astype(np.uint16), at)
