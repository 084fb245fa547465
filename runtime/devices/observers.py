"""What may watch a launch: captures and profiles in one thread, and recorders in all."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ...core.conditions import LaunchFacts
from .variants import facts_of

if TYPE_CHECKING:
    from .base import Grid, Launcher
    from .launch_report import LaunchReport

T = TypeVar("T")


@dataclass(frozen=True)
class Launch:
    launcher: Launcher
    grid: Grid
    arguments: Sequence[Any]  # a View or a number for each parameter

    def facts(self) -> LaunchFacts:
        return facts_of(self.launcher.device, self.grid, self.arguments)

    def estimated_seconds(self) -> float:
        if 0 in self.grid:
            return 0.0
        launcher = self.launcher.for_launch(self.grid, self.arguments)
        return launcher.estimate(self.grid, self.arguments).seconds


@dataclass(frozen=True)
class Timing:
    kernel: str
    device: str
    grid: Grid
    seconds: float
    report: LaunchReport | None = None  # from a simulated device


@dataclass
class Profile:
    launches: list[Timing] = field(default_factory=list[Timing])

    @property
    def seconds(self) -> dict[str, float]:
        """The total device time of each kernel, by name."""
        totals: dict[str, float] = {}
        for launch in self.launches:
            totals[launch.kernel] = totals.get(launch.kernel, 0.0) + launch.seconds
        return totals

    def __str__(self) -> str:
        rows = [f"{'kernel':<32}{'launches':>10}{'total ms':>12}{'mean us':>12}"]
        for name, total in sorted(self.seconds.items(), key=lambda item: -item[1]):
            count = sum(launch.kernel == name for launch in self.launches)
            rows.append(f"{name:<32}{count:>10}{total * 1e3:>12.3f}{total / count * 1e6:>12.1f}")
        return "\n".join(rows)


class Observers(NamedTuple):
    captured: list[Launch] | None = None
    profiles: tuple[Profile, ...] = ()
    dumps: bool = True


OBSERVERS: ContextVar[Observers | None] = ContextVar("observers", default=None)


class Choice(NamedTuple):
    """A tuner or heuristic that a launch passes through, with the arguments as it has them."""

    wrapper: Any
    named: dict[str, Any]
    config: Any


#: Each is shown the launches of the process. While there is one, CHOICES is kept.
RECORDERS: list[Callable[[Launch], None]] = []
CHOICES: ContextVar[tuple[Choice, ...]] = ContextVar("choices", default=())


@contextmanager
def choosing(wrapper: Any, named: dict[str, Any], config: Any = None) -> Generator[None]:
    with setting(CHOICES, (*CHOICES.get(), Choice(wrapper, named, config))):
        yield


@contextmanager
def setting(variable: ContextVar[Any], value: T) -> Generator[T]:
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


@contextmanager
def profile() -> Generator[Profile]:
    """Records the device time of this thread's launches, each of which then waits for its end."""
    outer, recorded = OBSERVERS.get() or Observers(), Profile()
    with setting(OBSERVERS, outer._replace(profiles=(*outer.profiles, recorded))):
        yield recorded


@contextmanager
def capture() -> Generator[list[Launch]]:
    """Collects this thread's launches, and neither compiles nor runs them."""
    with setting(OBSERVERS, Observers(launches := list[Launch]())):
        yield launches


@contextmanager
def unobserved() -> Generator[None]:
    """Keeps autotuning's launches from the dumps, and from the caller's profiles and captures."""
    with setting(OBSERVERS, Observers(dumps=False)):
        yield


def is_searching() -> bool:
    """Whether this thread's launches are autotuning's, and not the program's own."""
    return (observers := OBSERVERS.get()) is not None and not observers.dumps
