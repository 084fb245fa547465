"""What a simulated launch did."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from ...core.errors import Span

if TYPE_CHECKING:
    from ...compiler.line_table import Origin
    from ...simulator import Estimate, Execution


class GuardedAccess(NamedTuple):
    """A load or store that was compiled twice, with a test that chooses at run time."""

    file: str
    line: int
    column: int
    kind: str  # "load" or "store"
    quick_path: str  # "2D block IO", or "no mask" for a tile that lies wholly inside
    quick_messages: int  # sent on that path, by all threads
    fallback_messages: int

    def __str__(self) -> str:
        quick, fallback = self.quick_messages, self.fallback_messages
        verdict = "never" if not quick else "sometimes" if fallback else "always"
        outcome = f"{verdict} took its quick path ({self.quick_path})"
        counts = f"{quick:,} messages there, {fallback:,} in its fallback"
        text = f"{outcome}: {counts}" if quick or fallback else "sent no message"
        return f"{self.file}:{self.line}:{self.column}: the {self.kind} {text}"


class LaunchReport:
    """Counts, summed over all hardware threads. Only `estimate` speaks of time."""

    def __init__(self, execution: Execution, origins: Callable[[], dict[int, Origin]]) -> None:
        self._execution, self._origins = execution, origins
        self.threads = execution.threads
        #: By kind.
        self.instructions = execution.instructions
        #: All instructions, where one of 32 lanes counts twice, and a wait not at all.
        self.work = execution.work
        #: By kind of message.
        self.bytes = dict(execution.traffic)
        #: To and from scratch memory, which has the spilled registers and private arrays.
        self.spill_bytes = sum(n for kind, n in self.bytes.items() if kind.startswith("scratch"))

    @cached_property
    def estimate(self) -> Estimate:
        """Of the time on a GPU, from a replay of a few programs."""
        assert self._execution.traced is not None
        return self._execution.traced.estimate()

    @cached_property
    def guarded_accesses(self) -> tuple[GuardedAccess, ...] | None:
        """It takes a second build, for its line table. None if that gave other code."""
        from ...compiler.line_table import BLOCK_IO, FALLBACK, UNMASKED
        from ...compiler.report import user_span

        if not (origins := self._origins()):
            return None
        sent = {i.address: n for i, n in self._execution.visits.items() if i.accesses_global_memory}
        versions: dict[tuple[Span, str], Counter[str]] = defaultdict(Counter)
        for address, (spans, kind, form) in origins.items():
            if kind and (span := user_span(spans)):
                versions[span, kind][form] += sent.get(address, 0)
        found: list[GuardedAccess] = []
        for (at, kind), forms in versions.items():
            if (is_block := BLOCK_IO in forms or FALLBACK in forms) or len(forms) > 1:
                quick = forms.pop(path := BLOCK_IO if is_block else UNMASKED, 0)
                place = at.file, at.line, at.column
                found.append(GuardedAccess(*place, kind, path, quick, forms.total()))
        return tuple(sorted(found))

    def __str__(self) -> str:
        lines = [
            f"{self.threads:,} threads executed {sum(self.instructions.values()):,} instructions"
        ]
        lines += [f"  {kind:<20}{count:>16,}" for kind, count in self.instructions.items()]
        lines += ["bytes, by kind of message"]
        lines += [f"  {kind:<20}{count:>16,}" for kind, count in self.bytes.items()]
        lines += [f"spill traffic: {self.spill_bytes:,} bytes", str(self.estimate)]
        if self.guarded_accesses is None:
            lines += ["guarded accesses: unknown, because a build with a line table has other code"]
        return "\n".join([*lines, *map(str, self.guarded_accesses or ())])
