"""Remembers which of a kernel's binaries suits a launch, by what their conditions read."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

from ...compiler.compilation import COMPILING
from ...core.conditions import FACTS, Condition, LaunchFacts
from ...core.limits import ALIGNMENT
from ..arguments.staging import staged_misalignment
from ..arguments.views import View, blocks_of, views_among

if TYPE_CHECKING:
    from .base import Device, Grid, Launcher

_MOST_REMEMBERED = 4096


def misalignment(device: Device, arguments: Sequence[Any], position: int) -> int:
    """Of the address that a GPU's kernel gets, which may be that of a copy."""
    view: View = arguments[position]
    if not device.stages(view):
        return view.address % ALIGNMENT
    copied = [(n, each) for n, each in views_among(arguments) if device.stages(each)]
    block = next(block for block in blocks_of(copied) if position in block.views)
    return (staged_misalignment(block) + view.address - block.start) % ALIGNMENT


def _overlap(one: View, other: View) -> bool:
    (start, stop), (low, high) = one.span, other.span
    return low < stop and start < high


def facts_of(device: Device, grid: Grid, arguments: Sequence[Any]) -> LaunchFacts:
    def value(position: int) -> int | float:
        if isinstance(given := arguments[position], View):
            return misalignment(device, arguments, position)
        return int(given) if hasattr(given, "__index__") else float(given)

    pairs = combinations(views_among(arguments), 2)
    overlaps = tuple((m, n) for (m, one), (n, other) in pairs if _overlap(one, other))
    return LaunchFacts(grid, tuple(map(value, range(len(arguments)))), overlaps)


class Choices:
    """Launches with one key give the same verdict on every condition that was added."""

    def __init__(self, device: Device) -> None:
        self.known: dict[Hashable, Launcher] = {}
        self.key: Callable[[Grid, Sequence[Any]], Hashable] = lambda grid, x: ()
        self._device, self._reads = device, dict[str, None]()
        self._added: set[Launcher] = set()

    def add(self, launcher: Launcher) -> None:
        """Generates the key's function. A loop would slow each warm launch."""
        if launcher in self._added:
            return
        with COMPILING:
            self._extend(launcher.conditions)
            self._added.add(launcher)

    def _extend(self, conditions: Iterable[Condition]) -> None:
        leaves = [step for each in conditions for step in each.steps if step[0] in FACTS]
        self._reads |= dict.fromkeys(self._read(name, *at) for name, _, *at in leaves)
        scope = {"device": self._device, "misalignment": misalignment, "overlap": _overlap}
        self.known = {}
        self.key = eval(f"lambda grid, x: ({''.join(f'{x}, ' for x in self._reads)})", scope)

    def _read(self, name: str, n: int = 0, other: int = 0) -> str:
        if name == "address":
            seen = f"misalignment(device, x, {n:d})"
            own = f"x[{n:d}].address % {ALIGNMENT} if x[{n:d}].queue is not None else "
            return seen if self._device.copies_usm else own + seen
        if name == "overlap":
            return f"overlap(x[{n:d}], x[{other:d}])"
        return f"x[{n:d}]" if name in ("integer", "float") else "grid"

    def remember(self, grid: Grid, arguments: Sequence[Any], choice: Launcher) -> Launcher:
        if len(self.known) >= _MOST_REMEMBERED:
            self.known.clear()
        self.known[self.key(grid, arguments)] = choice
        return choice
