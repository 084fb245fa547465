"""The interpreter as a device."""

import time
from collections.abc import Sequence
from typing import Any

from ...compiler.compilation import Compilation
from ...compiler.metadata import Parameter
from ...core.targets import find_target
from ..arguments.staging import on_host
from ..arguments.views import View
from .base import Device, Grid, Launcher
from .torch_profiler import profiler_range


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

    def _load(self) -> tuple[str, Sequence[Parameter]]:
        from ...compiler.interface import parameters_of
        from ...dialects.tt.program import kernel_of

        self._module = self.compilation.make_module(debug=True)
        return kernel_of(self._module).symbol, parameters_of(self._module)

    def _run(self, grid: Grid, arguments: Sequence[Any], timed: bool) -> float:
        from ...interpreter import execute

        with on_host(arguments, self.written) as local:
            values = [value.as_numpy() if isinstance(value, View) else value for value in local]
            start = time.perf_counter()
            with profiler_range(self, grid):
                execute(self._module, grid, values, self.names, self._check_races)
            return time.perf_counter() - start
