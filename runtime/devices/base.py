"""What every device offers, and what happens at each launch before the device sees it."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from operator import index
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...compiler.compilation import COMPILING, Compilation
from ...compiler.metadata import Parameter
from ...core.errors import LaunchError
from ...core.targets import Target
from ..arguments.views import View, aligned_bytes
from .launch_report import LaunchReport

T = TypeVar("T")
Grid = tuple[int, int, int]
MAX_PROGRAMS = (1 << 31) - 1  # along one axis, since tl.program_id is an int32


class Device(ABC):
    """A place where kernels run. There is one object for each."""

    name: str  # as XPU_DEVICE spells it
    description: str
    target: Target
    emulated = False
    is_gpu = False  # a real one
    interprets = False  # and so has no binary
    queue: Any = None  # dpctl's

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<device {self.name}: {self.description}>"

    def synchronize(self) -> None:  # noqa: B027 (not every device has work under way)
        """Waits for all launches, and raises the first assertion that failed in them."""

    def release_finished(self) -> None:  # noqa: B027
        """Lets go of the arguments of launches that have ended."""

    def allocate_on_host(self, size: int) -> NDArray[np.uint8]:
        """The memory for an array, on a device that has no queue."""
        return aligned_bytes(size)

    @abstractmethod
    def launcher(self, compilation: Compilation, names: Sequence[str]) -> Launcher: ...


@dataclass(frozen=True)
class Launch:
    launcher: Launcher
    grid: Grid
    arguments: Sequence[Any]  # a View or a number for each parameter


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


_profiles: ContextVar[tuple[Profile, ...]] = ContextVar("profiles", default=())
_captured: ContextVar[list[Launch] | None] = ContextVar("captured", default=None)
_aside: ContextVar[bool] = ContextVar("aside", default=False)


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
    recorded = Profile()
    with setting(_profiles, (*_profiles.get(), recorded)):
        yield recorded


@contextmanager
def capture() -> Generator[list[Launch]]:
    """Collects this thread's launches, and neither compiles nor runs them."""
    with setting(_captured, list[Launch]()) as launches:
        yield launches


@contextmanager
def aside() -> Generator[None]:
    """Keeps a search's launches from the dumps, and from the caller's profiles and captures."""
    with setting(_aside, True), setting(_profiles, ()), setting(_captured, None):
        yield


def is_watched() -> bool:
    """Whether a launch in this thread is captured, timed or dumped."""
    return _captured.get() is not None or bool(_profiles.get() or Launcher.dump_folder)


def check_grid(grid: Any) -> Grid:
    try:
        axes = len(grid)
        x, y, z = (
            index(grid[0]),
            index(grid[1]) if axes > 1 else 1,
            index(grid[2]) if axes > 2 else 1,
        )
        if axes <= 3 and 0 <= x | y | z <= MAX_PROGRAMS:
            return x, y, z
    except (TypeError, LookupError):
        pass
    expected = f"a tuple of one to three integers from 0 to {MAX_PROGRAMS}"
    raise LaunchError(f"the grid must be {expected}, but is {grid!r}")


class Launcher(ABC):
    """One specialization of a kernel on one device. It is compiled at its first launch."""

    dump_folder: ClassVar[str | None] = os.environ.get("XPU_DUMP_DIR")

    def __init__(self, device: Device, compilation: Compilation, names: Sequence[str]) -> None:
        self.device, self.compilation, self.names = device, compilation, names
        self.name = ""
        self.parameters: Sequence[Parameter] = ()
        self.written: Sequence[int] = ()
        self._prepared = False

    @cached_property
    def ir_text(self) -> str:
        """The kernel's `tt` as this device takes it, with locations."""
        from ...dialects.text import print_module

        debug = self.compilation.options.debug or self.device.interprets
        with COMPILING:
            module = self.compilation.unchanged_source().make_module(debug)
            return print_module(module, debug_info=True)

    def prepare(self) -> None:
        with COMPILING:
            if not self._prepared:
                self.name, self.parameters = self._load()
                self.written = [i for i, given in enumerate(self.parameters) if given.written]
                self.names = self.names or [f"arg{i}" for i in range(len(self.parameters))]
                self._prepared = True

    def launch(self, grid: Grid, arguments: Sequence[Any]) -> None:
        if (captured := _captured.get()) is not None:
            captured.append(Launch(self, grid, arguments))
            return
        if not self._prepared:
            self.prepare()
        for position in self.written:
            view: View = arguments[position]
            if view.readonly:
                name = self.names[position]
                raise LaunchError(f"argument {name!r} is read-only, but {self.name} stores to it")
        if 0 in grid:
            return
        if Launcher.dump_folder and not _aside.get():
            from ..dumps.format import write_dump

            write_dump(Launch(self, grid, arguments), Launcher.dump_folder)
        if not (profiles := _profiles.get()):
            self._run(grid, arguments, False)
            return
        timing = self._measure(grid, arguments)
        for recorded in profiles:
            recorded.launches.append(timing)

    def _measure(self, grid: Grid, arguments: Sequence[Any]) -> Timing:
        return Timing(self.name, self.device.name, grid, self._run(grid, arguments, True))

    def accepts_addresses(self) -> bool:
        """Whether the launch that just ended may be repeated through `launch_addresses`."""
        return False

    def launch_addresses(self, grid: Grid, arguments: list[Any]) -> bool:
        """Runs on host arrays that are given as `c_uint64`, or returns False and does nothing."""
        return False

    @abstractmethod
    def _load(self) -> tuple[str, Sequence[Parameter]]:
        """Makes the kernel ready to run, and gives its name and parameters."""

    @abstractmethod
    def _run(self, grid: Grid, arguments: Sequence[Any], timed: bool) -> float:
        """Gives the seconds that it took, if `timed`."""
