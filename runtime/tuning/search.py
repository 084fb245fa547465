"""The search for the fastest of several ways to launch."""

import sys
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ...core.errors import TritonError
from ..devices.observers import Launch, capture, profile, unobserved
from ..sycl import OutOfMemory
from .trials import NotIsolated, compile_all, first_runs


class _Phase(NamedTuple):
    within: float  # a candidate takes part if its time is at most so many times the best
    runs: int
    seconds: float  # after which a candidate gets no further run in this phase


_PHASES = (_Phase(float("inf"), 3, 0.02), _Phase(2.0, 10, 0.03), _Phase(1.2, 50, 0.05))


class AutotunerError(TritonError):
    """No candidate is left to run."""


class Success(NamedTuple):
    config: Any
    seconds: float  # of its fastest run, or an estimate
    runs: int


class Failure(NamedTuple):
    config: Any
    error: Exception

    @property
    def cause(self) -> str:
        return f"{type(self.error).__name__}: {self.error}"


@dataclass(frozen=True)
class SearchResult:
    successes: Sequence[Success]  # fastest first
    failures: Sequence[Failure]
    estimated: bool = False  # whether the seconds are the simulator's estimates, and no timings

    @property
    def best(self) -> Success:
        if not self.successes:
            notes = [f"{failure.config}: {failure.cause}" for failure in self.failures]
            raise AutotunerError("no candidate ran", notes=notes)
        return self.successes[0]


class _Progress:
    """One line on a terminal, which is gone at the end."""

    def __init__(self) -> None:
        self._shown = sys.stderr is not None and sys.stderr.isatty()

    def show(self, action: str, done: int, total: int) -> None:
        self.write(f"{action} [{'#' * (24 * done // max(total, 1)):<24}] {done}/{total}")

    def write(self, line: str) -> None:
        if self._shown:
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


@unobserved()
def exhaustive_search(
    configs: Iterable[Any],
    launch: Callable[[Any], object],
    *,
    timeout: float | None = None,
    measure: Callable[[Any], float] | None = None,
) -> SearchResult:
    """Times `launch(config)` for each config, by the device time of the kernels that it launches.

    Each candidate first runs in another process, on a copy of its arguments, for at most `timeout`
    seconds; by default that adapts to the fastest so far. Those that pass then run here, many
    times, on the real arguments. `measure(config)`, if given, gives the seconds instead.

    The simulator gives an estimate. For a single launch it runs a few programs, on copies.

    Arrays that a GPU only reads from its own memory are never copied, so their candidates are
    built in another process but run only here.
    """
    if timeout is not None and not timeout > 0:
        raise AutotunerError(f"the timeout must be a positive number of seconds, but is {timeout}")
    candidates = list(configs)
    errors: dict[int, Exception] = {}
    times: dict[int, list[float]] = {}
    progress, estimated = _Progress(), False

    def launches_of(config: Any) -> list[Launch]:
        nonlocal estimated
        with capture() as launches:
            launch(config)
        if not launches:
            raise AutotunerError("it launches no kernel")
        estimated = not measure and all(each.launcher.device.estimates for each in launches)
        return launches

    def estimate(config: Any) -> float:
        if len(launches := launches_of(config)) == 1:
            return launches[0].estimated_seconds()
        with profile() as recorded:  # each needs all that those before it write
            launch(config)
        return sum(each.report.estimate.seconds for each in recorded.launches if each.report)

    def sample(config: Any, phase: _Phase) -> list[float]:
        if measure or estimated:
            return [(measure or estimate)(config)]
        found: list[float] = []
        end = time.perf_counter() + phase.seconds
        while not found or (len(found) < phase.runs and time.perf_counter() < end):
            with profile() as recorded:
                launch(config)
            found.append(sum(recorded.seconds.values()))
        return found

    try:
        captures = [partial(launches_of, config) for config in candidates]
        progress.show("compiling", 0, len(candidates))
        for done, (position, error) in enumerate(compile_all(captures), 1):
            if error:
                errors[position] = error
            progress.show("compiling", done, len(candidates))
        built = [position for position in range(len(candidates)) if position not in errors]
        for at, error in first_runs([captures[position] for position in built], timeout):
            if isinstance(error, NotIsolated | OutOfMemory):
                if timeout:
                    reason = f"cannot run in another process, because {error.message}"
                    warnings.warn(f"a candidate has no timeout: it {reason}", stacklevel=1)
            elif error:
                errors[built[at]] = error
            progress.show("trying", at + 1, len(built))
        times = {position: [] for position in built if position not in errors}
        for phase in _PHASES[: 1 if measure or estimated else None]:
            fastest = {position: min(found, default=0.0) for position, found in times.items()}
            cut = phase.within * max(min(fastest.values(), default=0.0), 1e-9)
            left = [position for position in sorted(times) if fastest[position] <= cut]
            for done, position in enumerate(left):
                progress.show("timing", done, len(left))
                try:
                    times[position] += sample(candidates[position], phase)
                except TritonError as error:
                    errors[position] = error
                    del times[position]
    finally:
        progress.write("")
    ranked = sorted((min(found), position) for position, found in times.items())
    return SearchResult(
        [Success(candidates[at], seconds, len(times[at])) for seconds, at in ranked],
        [Failure(candidates[at], errors[at]) for at in sorted(errors)],
        estimated,
    )
