"""Shows launches in `torch.profiler`, as ranges that end when their kernels do."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from .observers import is_searching

if TYPE_CHECKING:
    from .base import Grid, Launcher

#: PyTorch's profiler module, or None while the program has not imported it.
profiler_module: Callable[[], Any] = partial(sys.modules.get, "torch.autograd.profiler")
#: That module's flag, which PyTorch keeps so that a launcher's test costs next to nothing.
RECORDING = "_is_profiler_enabled"


@contextmanager
def profiler_range(launcher: Launcher, grid: Grid) -> Generator[None]:
    """Goes around a kernel's run alone, without its build and the copies of its arguments."""
    device = launcher.device
    with ExitStack() as ranges:
        if getattr(profiler_module(), RECORDING, False) and not is_searching():
            record = sys.modules["torch"]._C._profiler._RecordFunctionFast
            facts = {"device": device.name, "grid": str(grid)}
            ranges.enter_context(record(launcher.name, (), facts))
            if device.target.is_gpu and not device.is_gpu:
                # The inner range takes the kernel's self time, which would pass for a GPU's.
                ranges.enter_context(record(f"{device.name} (host time, not a GPU's)"))
        yield
