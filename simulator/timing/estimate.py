"""Scales the time of a few programs to a whole launch, which a GPU runs in waves."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from . import machines
from .engine import engine_cycles
from .machines import LINE_BYTES, MACHINES
from .steps import Step, steps_of
from .trace import Trace


class Estimate(NamedTuple):
    """From a model that no GPU has checked: good for comparing launches, and no timing."""

    gpu: str  # that the model describes
    seconds: float
    matrix_share: float  # of that time, for which a core that has programs runs `dpas`
    programs_per_core: int  # that fit at once
    waves: float  # the programs, over those that fit the GPU at once

    def __str__(self) -> str:
        return (
            f"estimate for {self.gpu}, by a model that no GPU has checked:\n"
            f"  {self.seconds * 1e6:,.1f} us, of which the matrix engine works "
            f"{self.matrix_share:.0%}\n"
            f"  a core holds {self.programs_per_core} of the programs, "
            f"which make {self.waves:.3g} waves"
        )


@dataclass(frozen=True)
class TracedLaunch:
    target: str
    trace: Trace
    programs: int
    per_group: int  # threads
    threads_per_engine: int  # which the number of registers sets
    local_bytes: int  # of a program
    array_bytes: int  # of its arguments

    def estimate(self) -> Estimate:
        machine, per_group = MACHINES[self.target], self.per_group
        by_threads = machine.engines * self.threads_per_engine // per_group
        fit = max(1, min(by_threads, machine.local_bytes // max(self.local_bytes, 1)))
        full, rest = divmod(self.programs, fit * machine.cores)
        # How many waves there are with so many programs on a core.
        waves = Counter({fit: full}) + Counter({-(-rest // machine.cores): int(rest > 0)})
        cache_bytes = machine.cache_bytes // max(waves) - self.local_bytes
        traced = self.trace.programs.values()
        # Each kind of program, and how many of them the mean program is worth.
        kinds: dict[tuple[Step, ...], float] = defaultdict(float)
        for program in traced:
            steps = tuple(steps_of(program, machine, per_group, cache_bytes))
            kinds[steps] += program.executed / program.kept / len(traced)
        lines = sum(worth * sum(step.fetched for step in steps) for steps, worth in kinds.items())
        # L2 is taken to keep all that it gets, so each byte misses it at most once.
        missing = min(1, self.array_bytes / max(lines * per_group * self.programs * LINE_BYTES, 1))
        bytes_per_cycle = machine.gigabytes_per_second / machine.gigahertz
        from_memory = missing * LINE_BYTES * min(self.programs, machine.cores) / bytes_per_cycle
        latency = machines.L2_HIT + missing * (machines.L2_MISS - machines.L2_HIT)
        team, cycles, matrix = -(-per_group // machine.engines), 0.0, 0.0
        for together, repeats in waves.items():
            count = -(-together * per_group // machine.engines)
            # The core's other engines fetch as much, through the same port.
            line_cycles = max(machines.L2_LINE, from_memory) * together * per_group / count
            for steps, worth in kinds.items():
                cycles += repeats * worth * engine_cycles(steps, count, team, line_cycles, latency)
                held = sum(step.held for step in steps if step.pipe == "dpas")
                matrix += repeats * worth * held * together * per_group / machine.engines
        seconds = cycles / machine.gigahertz / 1e9
        return Estimate(
            machine.name, seconds, matrix / cycles, fit, self.programs / (fit * machine.cores)
        )
