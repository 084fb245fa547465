"""What every device offers, and what happens at each launch before the device sees it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from operator import index
from typing import TYPE_CHECKING, Any, ClassVar

from ...compiler.compilation import COMPILING, Compilation
from ...compiler.metadata import Binary, Parameter
from ...compiler.source import Source
from ...core.conditions import ANY_LAUNCH, Condition, LaunchFacts, agree, allow
from ...core.errors import LaunchError
from ...core.knobs import runtime as _HOOKS
from ...core.options import Options
from ...core.targets import Target
from .. import sycl
from ..arguments.guards import Guards
from ..arguments.signatures import checked_argument
from ..arguments.views import View, aligned_bytes, views_among
from ..hooks import LaunchMetadata
from .observers import OBSERVERS, RECORDERS, Launch, Timing, is_searching
from .torch_profiler import RECORDING, profiler_module
from .variants import Choices, facts_of

if TYPE_CHECKING:
    from ...simulator import Estimate

Grid = tuple[int, int, int]
MAX_PROGRAMS = (1 << 31) - 1  # along one axis, since tl.program_id is an int32
#: Launches get so many binaries of their own. Any that suit none of them share the whole kernel.
_MOST_VARIANTS = 6


class Device(ABC):
    """A place where kernels run. There is one object for each."""

    name: str  # as XPU_DEVICE spells it
    description: str
    target: Target
    emulated = False
    is_gpu = False  # a real one
    interprets = False  # then it has no binary, and takes our arrays from any device
    copies_usm = False  # then it takes other libraries' SYCL memory from any device
    estimates = False  # then its own time says nothing, and tuners ask its launchers for `estimate`
    queue: Any = None  # dpctl's

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<device {self.name}: {self.description}>"

    def synchronize(self) -> None:  # noqa: B027 (not every device has work in flight)
        """Waits for all launches, and raises the first assertion that failed in them."""

    def raise_failure(self) -> None:  # noqa: B027
        """Raises an assertion that is already known to have failed. Otherwise it does not wait."""

    def release_finished(self) -> None:  # noqa: B027
        """Lets go of the arguments of launches that have ended."""

    def allocate(self, size: int) -> tuple[Any, int]:
        """What owns new memory for an array, and its address. Without a queue it is the host's."""
        if self.queue is None:
            return (memory := aligned_bytes(size)), memory.ctypes.data
        return (memory := sycl.allocate(self.queue, size)), sycl.address_of(memory)

    def stages(self, view: View) -> bool:
        """Whether a GPU's kernel gets a copy of this array, at another address."""
        return view.queue is None

    def compile(self, source: Source, options: Options) -> Compilation:
        """Nothing is made until the result is asked for its binary."""
        return Compilation(source, self.target, options, self.emulated)

    def needs_more_registers(self, binary: Binary) -> bool:
        """Whether the machine code that this device would run spills, with fewer than 256."""
        return False

    @abstractmethod
    def launcher(self, compilation: Compilation, names: Sequence[str]) -> Launcher: ...


def check_grid(grid: Any) -> Grid:
    try:
        axes, x = len(grid), index(grid[0])
        if axes == 1 and 0 <= x <= MAX_PROGRAMS:
            return x, 1, 1
        y, z = index(grid[1]), index(grid[2]) if axes > 2 else 1
        if axes <= 3 and 0 <= x | y | z <= MAX_PROGRAMS:
            return x, y, z
    except (TypeError, LookupError):
        pass
    expected = f"a tuple of one to three integers from 0 to {MAX_PROGRAMS}"
    raise LaunchError(f"the grid must be {expected}, but is {grid!r}")


class Launcher(ABC):
    """One specialization of a kernel on one device. It is compiled at its first launch."""

    #: Is shown each launch of the process before it runs.
    dump: ClassVar[Callable[[Launch], None] | None] = None

    def __init__(self, device: Device, compilation: Compilation, names: Sequence[str]) -> None:
        self.device, self.compilation, self.names = device, compilation, names
        compilation.rebuild_if(device.needs_more_registers)
        self.name = ""
        self.parameters: Sequence[Parameter] = ()
        self.written: Sequence[int] = ()
        self._prepared = False
        #: Whether a launch may get a binary of its own. If not, this one runs where it is right.
        self.specializes = False
        self.conditions: Sequence[Condition] = ()
        self._variants: list[Launcher] = []
        self._choices = Choices(device) if device.target.is_gpu else None

    @cached_property
    def ir_text(self) -> str:
        """The kernel's `tt` as this device takes it, with locations."""
        from ...dialects.text import print_module

        with COMPILING:
            module = self.compilation.make_module()
            return print_module(module, debug_info=True)

    def translate(self) -> None:
        """From here on, what a kernel function read is watched."""
        self.compilation.source_hash()

    def prepare(self) -> None:
        with COMPILING:
            if not self._prepared:
                self._tell(_HOOKS.kernel_load_start_hook)
                self.name, self.parameters = self._load()
                self.written = [i for i, given in enumerate(self.parameters) if given.written]
                self.names = self.names or [f"arg{i}" for i in range(len(self.parameters))]
                if self._choices:
                    self.conditions = self.compilation.binary.metadata.conditions
                self._prepared = True
                self._tell(_HOOKS.kernel_load_end_hook)

    def _tell(self, hook: Any) -> None:
        if hook and getattr(hook, "calls", True):
            name = self.name or getattr(self.compilation.source, "name", "")
            hook(None, None, name, {}, "" if self.device.interprets else self.compilation.key)

    def _sibling(self, launch: LaunchFacts | None) -> Launcher:
        return self.device.launcher(self.compilation.for_launch(launch), self.names)

    @cached_property
    def fallback(self) -> Launcher:
        """For launches that the conditions refuse: the whole kernel, then one with all barriers."""
        if self.compilation.launch == ANY_LAUNCH:
            raise LaunchError(f"{self.name} was planned for other arguments: compile its ttgir")
        return self._sibling(ANY_LAUNCH if self.compilation.launch is None else None)

    def for_launch(self, grid: Grid, arguments: Sequence[Any]) -> Launcher:
        """The prepared launcher that is right for them."""
        if (choices := self._choices) is None:
            if not self._prepared:
                self.prepare()
            return self
        if chosen := choices.known.get(choices.key(grid, arguments)):
            return chosen
        if 0 in grid and self._variants:  # nothing will run
            return self._variants[0]
        chosen = self.for_facts(facts_of(self.device, grid, arguments))
        return choices.remember(grid, arguments, chosen)

    def for_facts(self, launch: LaunchFacts) -> Launcher:
        if self._choices and self.specializes and (variant := self._variant(launch)):
            self._choices.add(variant)
            return variant
        chosen = self
        while True:
            chosen.prepare()
            if self._choices:
                self._choices.add(chosen)
            if allow(chosen.conditions, launch):
                return chosen
            chosen = chosen.fallback

    def _variant(self, launch: LaunchFacts) -> Launcher | None:
        for number in range(_MOST_VARIANTS):
            if number == len(self._variants):
                with COMPILING:
                    if number == len(self._variants):  # or another thread was first
                        (variant := self._sibling(launch)).prepare()
                        self._variants.append(variant)
                        return variant
            if agree(self._variants[number].conditions, launch):
                return self._variants[number]
        return None

    def launch(self, grid: Grid, arguments: Sequence[Any]) -> Launcher:
        """Gives the launcher that ran."""
        if (observers := OBSERVERS.get()) and observers.captured is not None:
            observers.captured.append(Launch(self, grid, arguments))
            return self
        if self._choices or not self._prepared:
            self = self.for_launch(grid, arguments)
        for position in self.written:
            view: View = arguments[position]
            if view.readonly:
                name = self.names[position]
                raise LaunchError(f"argument {name!r} is read-only, but {self.name} stores to it")
        if RECORDERS and not is_searching():
            for record in RECORDERS:
                record(Launch(self, grid, arguments))
        if 0 in grid:
            return self
        if Launcher.dump and (not observers or observers.dumps):
            Launcher.dump(Launch(self, grid, arguments))
        if hooked := _HOOKS.watches_launches:
            hooked = LaunchMetadata(self, grid, arguments)
            if _HOOKS.launch_enter_hook:
                _HOOKS.launch_enter_hook(hooked)
        if observers and observers.profiles:
            timing = self._measure(grid, arguments)
            for recorded in observers.profiles:
                recorded.launches.append(timing)
        else:
            self._run(grid, arguments, getattr(profiler_module(), RECORDING, False))
        if hooked and _HOOKS.launch_exit_hook:
            _HOOKS.launch_exit_hook(hooked)
        return self

    def launch_checked(
        self, grid: Sequence[int], values: Sequence[Any], names: Sequence[str]
    ) -> list[Any]:
        """Launches with values that the binary was not specialized on. Gives what it received."""
        self.prepare()
        if len(values) != (count := len(self.parameters)):
            raise LaunchError(f"{self.name} takes {count} arguments, but got {len(values)}")
        self.names = names
        arguments = list(map(checked_argument, names, values, self.parameters))
        for position, view in views_among(arguments):  # an address had no say in the device
            if (
                view.device not in (None, self.device)
                and view.is_on_device
                and not self.device.interprets
            ):
                place = f"is on {view.device}, but the launch is on {self.device}"
                raise LaunchError(f"argument {names[position]!r} {place}")
        self.launch(check_grid(grid), arguments)
        return arguments

    @property
    def is_direct(self) -> bool:
        """Whether a launch on host arrays is the call of a function. The kernel is loaded."""
        return False

    def write_direct_call(
        self, guards: Guards, grid: str, arguments: Sequence[str], examples: Sequence[Any]
    ) -> None:
        """Adds a launch to a warm path, if `is_direct`. Arrays are given by their addresses."""
        raise NotImplementedError

    def estimate(self, grid: Grid, arguments: Sequence[Any]) -> Estimate:
        """Of the time on a GPU, by the launcher that `for_launch` gave. It changes no argument."""
        raise LaunchError(f"{self.device} makes no estimates")

    def _measure(self, grid: Grid, arguments: Sequence[Any]) -> Timing:
        return Timing(self.name, self.device.name, grid, self._run(grid, arguments, True))

    @abstractmethod
    def _load(self) -> tuple[str, Sequence[Parameter]]:
        """Makes the kernel ready to run, and gives its name and parameters."""

    @abstractmethod
    def _run(self, grid: Grid, arguments: Sequence[Any], timed: bool) -> float:
        """If `timed`, runs the kernel within `profiler_range`, and gives the seconds it took."""
