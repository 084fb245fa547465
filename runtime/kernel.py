"""Compiled kernels, as `compile()` and a launch return them."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..compiler.compilation import Compilation
from ..compiler.metadata import Metadata
from ..compiler.options import parse_options
from ..compiler.source import ASTSource, IRSource
from ..core.errors import InternalError, LaunchError, TritonError
from ..core.options import Options
from .arguments.elements import BadArgument, argument_named
from .arguments.readers import reader_for, untraced
from .arguments.signatures import flatten_call, guard_call, meaningful_positions
from .arguments.views import views_among
from .backends import host_device, is_host_target, resolve_target
from .devices.base import Device, Launcher, check_grid
from .devices.registry import current_choice, device_for
from .devices.warm import Warm, WarmPath, WarmPaths, Written

if TYPE_CHECKING:
    from ..compiler.report import Report

if os.environ.get("XPU_DUMP_DIR"):
    import_module(".dumps.format", __package__)  # which then saves each launch

_MATRIX_ENGINE = b"SPV_INTEL_subgroup_matrix_multiply_accumulate"


def for_user(error: TritonError | BadArgument) -> TritonError:
    """Drops the frames inside the compiler, which only help with a bug of its own."""
    if isinstance(error, BadArgument):
        return LaunchError(str(error))
    return error if isinstance(error, InternalError) else error.with_traceback(None)


class CompiledKernel:
    """A kernel for one target. `kernel[grid](...)` runs it, built for the current device."""

    def __init__(self, compilation: Compilation) -> None:
        self._compilation = compilation
        self._specializes = False  # whether a product's launch gets a binary of its own
        self._for_host = False  # then host arrays are not sent to a GPU that nobody asked for
        self._launchers: dict[Device, Launcher] = {}
        self._warm = WarmPaths()  # by whether the call is one of `run`
        self._written = defaultdict[Any, Written](Written)

    @property
    def kernel(self) -> bytes:
        """The SPIR-V binary."""
        return self._compilation.binary.spirv

    @property
    def metadata(self) -> Metadata:
        return self._compilation.binary.metadata

    @property
    def asm(self) -> Mapping[str, str]:
        """The text after each stage: "ttir", "ttgir" (for GPUs), "planned", "xe", "spirv"."""
        return self._compilation.asm

    @property
    def n_regs(self) -> int:
        """A hardware thread's registers, such as 128 or 256. It is 0 without a GPU binary."""
        from .registers import register_use

        return register_use(self._compilation).registers

    @property
    def n_spills(self) -> int:
        """The 32-bit words that each lane spills."""
        from .registers import register_use

        return register_use(self._compilation).spills

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def hash(self) -> str:
        """Tells it from every other specialization, in every process."""
        return self._compilation.key

    @property
    def src(self) -> Any:
        """The ASTSource or IRSource that it was compiled from."""
        return self._compilation.source

    @property
    def function(self) -> "CompiledKernel":
        """In Triton a driver's handle, which callers only hand back to `run`."""
        return self

    @property
    def packed_metadata(self) -> Metadata:
        return self.metadata

    def _init_handles(self) -> None:
        """Triton programs call this before they read `run`. A launch loads the kernel."""
        vars(self).pop("run", None)  # which one that was pickled may have set to None

    def report(self) -> "Report":
        """Registers, spills, and how each load, store and dot was lowered."""
        from ..compiler.report import report_of

        of = self._compilation
        return report_of(of.unchanged_source(), of.target, of.options, of.launch)

    def launch_metadata(self, grid: Sequence[int], stream: Any, *arguments: Any) -> None:
        """What a caller hands to `run` for the launch hooks. Here the launch describes itself."""

    def run(
        self,
        x: int,
        y: int,
        z: int,
        stream: Any,
        function: Any,
        packed_metadata: Any,
        launch_metadata: Any,
        enter_hook: Any,
        exit_hook: Any,
        *arguments: Any,
    ) -> None:
        """Triton's lowest form of a launch. It reads only the grid and the arguments.

        As in any launch, the arrays decide the queue: for PyTorch's, that is the current stream.
        Callers wait by their own means, so this raises an earlier launch's failed assertion.
        They compile only to launch, as Inductor does, so a product is compiled for its launch.
        """
        self._specializes = True
        self._launch((x, y, z), arguments, True).device.raise_failure()

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        def launch(*arguments: Any, stream: Any = None) -> None:
            self._launch(grid, arguments, False)

        return untraced(launch)

    def _launch(self, grid: Sequence[int], arguments: Sequence[Any], by_run: bool) -> Launcher:
        try:
            checked = check_grid(grid)
            for warm in self._warm.get(by_run, ()):
                if launcher := warm(checked, arguments):
                    return launcher
            source, positions = self._compilation.source, range(len(arguments))
            if not isinstance(source, ASTSource):
                return self._launch_checked(grid, arguments)[0]
            if by_run and len(arguments) == len(source.signature):
                positions = meaningful_positions(source)
            launcher, passed = self._launch_checked(grid, [arguments[n] for n in positions])
            write = partial(_write_warm_path, launcher, source, arguments, positions, passed)
            # What the guards fix beside the arguments' classes.
            arrays = [(x.element, x.device or x.queue) for _, x in views_among(passed)]
            written = self._written[by_run, current_choice(), *arrays]
            self._warm.note(by_run, written, arguments, write)
            return launcher
        except (TritonError, BadArgument) as error:
            raise for_user(error) from error.__cause__

    def _launch_checked(
        self, grid: Sequence[int], arguments: Sequence[Any]
    ) -> tuple[Launcher, list[Any]]:
        of = self._compilation
        source = of.source
        named = [(f"arg{index}", value) for index, value in enumerate(arguments)]
        if isinstance(source, ASTSource):
            named = list(flatten_call(source, arguments))
        names = [name for name, _ in named]
        values: list[Any] = []
        for name, value in named:
            with argument_named(name):
                values.append(read(value) if (read := reader_for(value)) else value)
        device = device_for(values, names)
        if self._for_host and not any(view.is_on_device for _, view in views_among(values)):
            device = host_device()
        if device not in self._launchers:
            if (device.target, device.emulated) != (of.target, of.emulated):
                of = device.compile(of.unchanged_source(), of.options)
            self._launchers[device] = device.launcher(of, names)
            # Only a product's fallbacks cost enough, in spills, to repay a second compile.
            if self._specializes and of.target.is_gpu and isinstance(source, ASTSource):
                self._launchers[device].specializes = _MATRIX_ENGINE in of.binary.spirv
        launcher = self._launchers[device]
        return launcher, launcher.launch_checked(grid, values, names)


def _write_warm_path(
    launcher: Launcher,
    source: ASTSource,
    arguments: Sequence[Any],
    positions: Sequence[int],
    passed: Sequence[Any],
) -> Warm:
    path = WarmPath([launcher], passed)
    names = path.unpack("arguments", len(arguments))
    names, given = ([each[n] for n in positions] for each in (names, arguments))
    texts = guard_call(path, names, source, given, launcher.parameters)
    path.launch(launcher, "grid", texts, passed)
    return path.function("grid, arguments", path.name(launcher))


def compile(
    src: ASTSource | IRSource | str | os.PathLike[str],
    target: Any = None,
    options: Mapping[str, Any] | Options | None = None,
) -> CompiledKernel:
    """Compiles a source, or the IR in a file, for a target: by default the current device's."""
    try:
        if isinstance(src, str | os.PathLike):
            src = IRSource.read(src)
        if not isinstance(src, ASTSource | IRSource):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise LaunchError(f"compile() takes an ASTSource or a path, not {type(src).__name__}")
        found, chosen = resolve_target(target), parse_options(options)
        if isinstance(found, Device):
            compilation = found.compile(src, chosen)
        else:
            compilation = Compilation(src, found, chosen)
        _ = compilation.binary
    except TritonError as error:
        raise for_user(error) from error.__cause__
    kernel = CompiledKernel(compilation)
    kernel._for_host = is_host_target(target)  # pyright: ignore[reportPrivateUsage]
    return kernel
