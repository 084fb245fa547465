"""Warm paths: for a call that has been made before, one generated function does all that it takes.

Kernels, compiled kernels and operators each write the guards for their own arguments. The function
only ever repeats a call that succeeded, and leaves any other, and every error, to the general path.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from ...core.knobs import runtime as hooks
from ..arguments.guards import Guards, Unusual, is_on_host
from .base import Launcher
from .observers import OBSERVERS, RECORDERS
from .registry import current_choice
from .torch_profiler import RECORDING, profiler_module

Warm = Callable[..., Any]
#: A call tries so many functions, the latest first. It may find its own again after the rest.
_MOST_TRIED = 8
_MOST_HINTS = 4096


class WarmPath(Guards):
    def __init__(self, launchers: Iterable[Launcher], examples: Sequence[Any]) -> None:
        super().__init__(is_on_host(examples) and all(each.is_direct for each in launchers))
        self.require(f"{self.name(current_choice)}() == {self.name(current_choice())}")
        if self.is_direct:  # all that `Launcher.launch` would look for
            watchers = f"{self.name(OBSERVERS.get)}()", self.name(RECORDERS)
            watchers += f"{self.name(Launcher)}.dump", f"{self.name(hooks)}.watches_launches"
            profiled = f"getattr({self.name(profiler_module)}(), {RECORDING!r}, False)"
            self.require(*(f"not {each}" for each in (*watchers, profiled)))

    def launch(
        self, launcher: Launcher, grid: str, arguments: Sequence[str], examples: Sequence[Any]
    ) -> str:
        """`grid` has been checked. Gives the source of the launcher that ran."""
        if self.is_direct:
            launcher.write_direct_call(self, grid, arguments, examples)
            return self.name(launcher)
        self.then(f"ran = {self.name(launcher.launch)}({grid}, [{', '.join(arguments)}])")
        return "ran"


class Written:
    """The functions of one specialization or plan, by the classes of a call's arguments."""

    def __init__(self) -> None:
        self._seen: set[tuple[type, ...]] = set()
        self._functions: dict[tuple[type, ...], Warm | None] = {}

    def function_for(self, values: Iterable[Any], write: Callable[[], Warm]) -> Warm | None:
        """Only the second call gets one, so that a call which is never repeated pays for none."""
        if (classes := tuple(map(type, values))) in self._seen and classes not in self._functions:
            self._functions[classes] = None
            with suppress(Unusual):
                self._functions[classes] = write()
        self._seen.add(classes)
        return self._functions.get(classes)


class WarmPaths(dict[Hashable, tuple[Warm, ...]]):
    """The functions that are worth trying, by a hint that is cheap to find from a call."""

    def note(
        self, hint: Hashable, written: Written, values: Iterable[Any], write: Callable[[], Warm]
    ) -> None:
        """After a call by the general path. A captured one has not even loaded its kernel."""
        if not OBSERVERS.get() and (warm := written.function_for(values, write)):
            if len(self) >= _MOST_HINTS:
                self.clear()
            others = [each for each in self.get(hint, ()) if each is not warm]
            self[hint] = warm, *others[: _MOST_TRIED - 1]
