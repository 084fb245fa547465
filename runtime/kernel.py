"""Compiled kernels, as `compile()` and a launch return them."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from ..compiler.compilation import Compilation
from ..compiler.metadata import Metadata, Parameter
from ..compiler.options import parse_options
from ..compiler.source import ArgumentPath, ASTSource, IRSource
from ..core.errors import InternalError, LaunchError, TritonError
from ..core.options import Options
from ..core.targets import Target, find_target
from ..language.kernel import fingerprint
from .arguments.binder import convert_scalar
from .arguments.descriptors import TensorDescriptor
from .arguments.elements import SIZES
from .arguments.readers import reader_for, untraced, view_of
from .arguments.views import BadArgument, View
from .devices.base import Device, Launcher, check_grid
from .devices.registry import device_for, get_device

if TYPE_CHECKING:
    from ..compiler.report import Report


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
            named = list(_flatten_call(of.source, arguments))
        names = [name for name, _ in named]
        values = [_read(name, value) for name, value in named]
        device = device_for(values, names)
        if device not in self._launchers:
            if (device.target, device.emulated) != (of.target, of.emulated):
                of = Compilation(of.unchanged_source(), device.target, of.options, device.emulated)
            self._launchers[device] = device.launcher(of, names)
        launch_checked(self._launchers[device], grid, values, names)


def launch_checked(
    launcher: Launcher, grid: Sequence[int], values: Sequence[Any], names: Sequence[str]
) -> None:
    """Launches with views and numbers that the binary was not specialized on."""
    launcher.prepare()
    if len(values) != (count := len(launcher.parameters)):
        raise LaunchError(f"{launcher.name} takes {count} arguments, but got {len(values)}")
    launcher.names = names
    arguments = [_fit(*each) for each in zip(names, values, launcher.parameters, strict=True)]
    launcher.launch(check_grid(grid), arguments)


def _flatten_call(source: ASTSource, arguments: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """The values of the binary's parameters. A call gives all constant arguments, or none."""

    def flatten(name: str, path: ArgumentPath, kind: Any, value: Any) -> Iterator[tuple[str, Any]]:
        if path in source.constants:
            if fingerprint(value) != fingerprint(fixed := source.constants[path]):
                raise LaunchError(f"argument {name!r} is {value!r}, but was compiled as {fixed!r}")
        elif not isinstance(kind, str):
            items = cast(Sequence[Any], value)
            if not isinstance(value, Sequence) or len(items) != len(kind):
                raise LaunchError(f"argument {name!r} must be a tuple of {len(kind)}")
            for i, item in enumerate(items):
                yield from flatten(f"{name}[{i}]", (*path, i), kind[i], item)
        elif isinstance(value, TensorDescriptor):
            parts, hints = value.flatten(), source.attrs.get(path, ())
            padding = next((hint[1] for hint in hints if hint[0] == "tt.padding"), value.padding)
            found = f"{value.type_name(parts[0].element)} with {value.padding} padding"
            if found != (fixed := f"{kind.replace(' ', '')} with {padding} padding"):
                raise LaunchError(f"argument {name!r} is a {found}, but was compiled as a {fixed}")
            yield from ((name, part) for part in parts)
        else:
            yield name, value

    params = [(name, (i,), kind) for i, (name, kind) in enumerate(source.signature.items())]
    if len(arguments) != len(params):
        params = [param for param in params if param[1] not in source.constants]
    if len(arguments) != len(params):
        expected = ", ".join(name for name, _, _ in params)
        raise LaunchError(f"{source.name} takes ({expected}), but got {len(arguments)} arguments")
    for param, value in zip(params, arguments, strict=True):
        yield from flatten(*param, value)


def _read(name: str, value: Any) -> Any:
    try:
        return view_of(value) if reader_for(value) else value
    except BadArgument as error:
        raise LaunchError(f"argument {name!r} {error}") from None


def _fit(name: str, value: Any, parameter: Parameter) -> Any:
    element, multiple = parameter.type.removeprefix("*"), parameter.divisibility
    try:
        if element == parameter.type:
            value = convert_scalar(element, value, signless=True)
            if multiple > 1 and value % multiple:
                raise BadArgument(f"is {value}, but was compiled as a multiple of {multiple}")
        elif not isinstance(value, View):
            raise BadArgument(f"must be an array, but is {type(value).__name__}")
        elif _signless(value.element) != _signless(element):
            raise BadArgument(f"has elements of type {value.element}, but must have {element}")
        elif value.address % (multiple := max(multiple, SIZES[value.element])):
            raise BadArgument(f"was compiled as aligned to {multiple} bytes, but is not")
    except BadArgument as error:
        raise LaunchError(f"argument {name!r} {error}") from None
    return value


def _signless(element: str) -> str:
    return "i64" if element[0] == "*" else "i8" if element == "i1" else element.replace("u", "i")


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
