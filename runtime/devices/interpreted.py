"""The interpreter as a device."""

import io
import sys
import time
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from ...compiler.compilation import COMPILING, Compilation
from ...compiler.metadata import Parameter
from ...core.targets import find_target
from ..arguments.staging import on_host
from ..arguments.views import View
from .base import Device, Grid, Launcher
from .observers import is_searching
from .torch_profiler import profiler_range

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from ...language.frontend.debugging import Interpreted


class Interpreter(Device):
    interprets = copies_usm = True

    def __init__(self, check_races: bool) -> None:
        self.name = "interpret:races" if check_races else "interpret"
        self.description = "the NumPy interpreter"
        self.target = find_target("cpu")
        self.check_races = check_races

    def launcher(self, compilation: Compilation, names: Sequence[str]) -> Launcher:
        return _InterpretedLauncher(self, compilation, names)


class _InterpretedLauncher(Launcher):
    def __init__(self, device: Interpreter, compilation: Compilation, names: Sequence[str]) -> None:
        super().__init__(device, compilation, names)
        self._check_races = device.check_races

    def _build(self, stepping: bool) -> tuple["ModuleOp", "Interpreted"]:
        from ...language.frontend.debugging import Interpreted

        with COMPILING:
            module = self.compilation.for_interpreter(found := Interpreted(stepping))
        return module, found

    def translate(self) -> None:
        _ = self._built

    @cached_property
    def _built(self) -> tuple["ModuleOp", "Interpreted"]:
        return self._build(stepping=bool(sys.gettrace()))

    @cached_property
    def _stepped(self) -> "ModuleOp":
        if self._built[1].stepping:
            return self._built[0]
        with redirect_stdout(io.StringIO()):  # tl.static_print has spoken in the first build
            return self._build(stepping=True)[0]

    @cached_property
    def _silent(self) -> "ModuleOp":
        """Without Python's `print`, which has no text and which a search would repeat."""
        from ...dialects.callback import CallbackOp

        module = self._built[0].clone()
        for op in list(module.walk()):
            if isinstance(op, CallbackOp):
                op.detach()
                op.erase()
        return module

    @cached_property
    def ir_text(self) -> str:
        from ...dialects.text import print_module

        return print_module(self._silent, debug_info=True)

    def _load(self) -> tuple[str, Sequence[Parameter]]:
        from ...compiler.interface import parameters_of
        from ...dialects.tt.program import kernel_of

        module, _ = self._built
        return kernel_of(module).symbol, parameters_of(module)

    def _run(self, grid: Grid, arguments: Sequence[Any], timed: bool) -> float:
        from ...interpreter import execute
        from ...interpreter.frames import Stepper

        module, found = self._built
        run = partial(execute, module)
        if is_searching():
            run = partial(execute, self._silent)
        elif found.has_breakpoint or found.stepping or sys.gettrace():  # a debugger is attached
            run = partial(Stepper().run, execute, self._stepped)
        with on_host(arguments, self.written) as local:
            values = [value.as_numpy() if isinstance(value, View) else value for value in local]
            start = time.perf_counter()
            with profiler_range(self, grid):
                run(grid, values, self.names, self._check_races)
            return time.perf_counter() - start
