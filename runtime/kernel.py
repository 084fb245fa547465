"""Compiled kernels, as `compile()` and a launch return them."""

import os
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..compiler.compilation import Compilation
from ..compiler.metadata import Metadata
from ..compiler.options import parse_options
from ..compiler.source import ASTSource, IRSource
from ..core.errors import InternalError, LaunchError, TritonError
from ..core.options import Options
from ..core.targets import Target, find_target
from .arguments.elements import BadArgument, argument_named
from .arguments.readers import reader_for, untraced
from .arguments.signatures import flatten_call
from .devices.base import Device, Launcher
from .devices.registry import device_for, get_device

if TYPE_CHECKING:
    from ..compiler.report import Report

if os.environ.get("XPU_DUMP_DIR"):
    import_module(".dumps.format", __package__)  # which then saves each launch


def for_user(error: TritonError | BadArgument) -> TritonError:
    """Drops the frames inside the compiler, which only help with a bug of its own."""
    if isinstance(error, BadArgument):
        return LaunchError(str(error))
    return error if isinstance(error, InternalError) else error.with_traceback(None)


class CompiledKernel:
    """A kernel for one target. `kernel[grid](...)` runs it, built for the current device."""

    def __init__(self, compilation: Compilation) -> None:
        self._compilation = compilation
        self._launchers: dict[Device, Launcher] = {}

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
    def name(self) -> str:
        return self.metadata.name

    def _init_handles(self) -> None:
        """Triton programs call this before they read `metadata`. A launch loads the kernel."""

    def report(self) -> "Report":
        """Registers, spills, and how each load, store and dot was lowered."""
        from ..compiler.report import report_of

        of = self._compilation
        return report_of(of.unchanged_source(), of.target, of.options)

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        def launch(*arguments: Any) -> None:
            try:
                self._launch(grid, arguments)
            except (TritonError, BadArgument) as error:
                raise for_user(error) from error.__cause__

        return untraced(launch)

    def _launch(self, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        of = self._compilation
        named = [(f"arg{index}", value) for index, value in enumerate(arguments)]
        if isinstance(of.source, ASTSource):
            named = list(flatten_call(of.source, arguments))
        names = [name for name, _ in named]
        values: list[Any] = []
        for name, value in named:
            with argument_named(name):
                values.append(read(value) if (read := reader_for(value)) else value)
        device = device_for(values, names)
        if device not in self._launchers:
            if (device.target, device.emulated) != (of.target, of.emulated):
                of = device.compile(of.unchanged_source(), of.options)
            self._launchers[device] = device.launcher(of, names)
        self._launchers[device].launch_checked(grid, values, names)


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
        if not isinstance(target, Target):  # a GPUTarget has the name as its `arch`
            name = getattr(target, "arch", target)
            target = get_device().target if name is None else find_target(str(name))
        compilation = Compilation(src, target, parse_options(options))
        _ = compilation.binary
    except TritonError as error:
        raise for_user(error) from error.__cause__
    return CompiledKernel(compilation)
