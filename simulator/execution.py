"""What a launch did. These are counts, and no times."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from .instructions import BRANCHES, Instruction
from .timing.estimate import TracedLaunch

_KINDS = {
    **dict.fromkeys(BRANCHES, "branch"),
    **dict.fromkeys(("sync", "nop"), "wait"),
    **dict.fromkeys(("dpas", "bdpas"), "dpas"),
    "mov": "move",
    "math": "math",
}


@dataclass(frozen=True)
class Execution:
    threads: int
    visits: Mapping[Instruction, int]  # how often each was executed, by all threads together
    traffic: Mapping[str, int]  # bytes, by kind of message
    printed: str
    traced: TracedLaunch | None = None

    @property
    def instructions(self) -> dict[str, int]:
        """By kind, the most frequent first."""
        counts = Counter[str]()
        for i, times in self.visits.items():
            counts["send" if i.is_send else _KINDS.get(i.opcode, "arithmetic")] += times
        return dict(counts.most_common())

    @property
    def work(self) -> int:
        """All instructions, where one of 32 channels counts twice, and a wait not at all."""
        counted = [each for each in self.visits.items() if _KINDS.get(each[0].opcode) != "wait"]
        return sum(times * -(-i.size // 16) for i, times in counted)
