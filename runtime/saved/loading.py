"""Launches saved kernels. Nothing here imports xDSL or compiles."""

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from ...compiler.cache import digest
from ...compiler.compilation import Compilation
from ...compiler.metadata import Binary
from ...compiler.options import OPTION_NAMES, parse_options
from ...compiler.source import IRSource
from ...core.errors import DeviceError, LaunchError, TritonError, UnsupportedError
from ...core.options import Options
from ...core.targets import Target, find_target
from ..arguments.elements import BadArgument
from ..arguments.readers import untraced
from ..arguments.views import View
from ..autotuner import zero_arguments
from ..devices.base import Device, Launcher, check_grid
from ..devices.registry import current_choice, device_for
from ..kernel import for_user
from .format import Kernel, Variant, read_kernels
from .matching import checked_call, rank, read_argument, supplied

_MOST_CALLS = 4096  # whose matches are remembered
_SHOWN_REASONS = 8


class _Precompiled(Compilation):
    is_saved = True

    def __init__(self, binary: Binary) -> None:
        source = IRSource("", binary.metadata.name, key=digest(binary.spirv))
        super().__init__(source, _target_of(binary), Options())
        self._binary = binary

    def retarget(self, target: Target) -> None:
        self.target = target

    def rebuild_if(self, spills: Callable[[Binary], bool]) -> None:
        """There is no source to build from."""

    def make_module(self) -> NoReturn:
        self.unchanged_source()

    def unchanged_source(self) -> NoReturn:
        message = (
            f"{self.binary.metadata.name} was loaded as a binary, and cannot be compiled again"
        )
        raise UnsupportedError(message, notes=["a dump, and a grid of 2^31 work-items, need that"])


def _target_of(binary: Binary) -> Target:
    return find_target(binary.metadata.target)


def _runs_on(binary: Binary, device: Device) -> bool:
    with suppress(UnsupportedError):  # a later release may know more targets
        saved, own, metadata = _target_of(binary), device.target, binary.metadata
        return (
            not (device.interprets or device.emulated)
            and (saved.name, saved.dpas_by_call) == (own.name, own.dpas_by_call)
            and saved.features <= own.features
            and (own.has_avx or b"llvm.x86.avx" not in binary.spirv)
            and metadata.shared <= own.local_memory
            and metadata.num_warps * metadata.threads_per_warp <= own.max_work_group
        )
    return False


class _Match(NamedTuple):
    """How to launch a call."""

    variant: Variant
    supplied: dict[str, Any]
    passed: list[Any]  # with None for each array
    launcher: Launcher


class SavedKernel:
    """`kernel[grid](...)` takes the arguments of the kernel that was saved."""

    def __init__(self, name: str, kernel: Kernel) -> None:
        self.name, self._kernel = name, kernel
        binaries = [binary for variant in kernel.variants for binary in variant.binaries]
        self.targets = tuple(dict.fromkeys(binary.metadata.target for binary in binaries))
        self._matches: dict[Hashable, _Match] = {}
        self._launchers: dict[tuple[Device, Binary], Launcher] = {}

    def __repr__(self) -> str:
        call = f"{self.name}({', '.join(self._kernel.parameters)})"
        return f"<saved kernel {call} for {', '.join(self.targets)}>"

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        def launch(*args: Any, **kwargs: Any) -> None:
            try:
                self._launch(grid, *self._bind(args, kwargs))
            except (TritonError, BadArgument) as error:
                raise for_user(error) from error.__cause__

        return untraced(launch)

    def _bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arguments by name, in the parameters' order, and the options."""
        names = self._kernel.parameters
        named, options = dict(zip(names, args, strict=False)), dict[str, Any]()
        problem = f"takes {len(names)} arguments, not {len(args)}" * (len(args) > len(names))
        for name, value in kwargs.items():
            if name in named:
                problem = f"got two values for {name!r}"
            elif name not in names and name not in OPTION_NAMES:
                problem = f"has no parameter {name!r}, nor is that an option"
            (named if name in names else options)[name] = value
        if problem:
            note = f"its parameters are {', '.join(names)}"
            raise LaunchError(f"{self.name} {problem}", notes=[note])
        return {name: named[name] for name in names if name in named}, options

    def _launch(self, grid: Any, named: dict[str, Any], options: dict[str, Any]) -> None:
        given, keys, views, owners = dict[str, Any](), list[Hashable](), list[View](), list[str]()
        for name, value in named.items():
            try:
                given[name], key = read_argument(value, views)
            except BadArgument as error:
                raise LaunchError(f"argument {name!r} {error}") from None
            keys.append(key)
            owners += [name] * (len(views) - len(owners))
        call = current_choice(), repr(options), *named, *keys
        if not (found := self._matches.get(call)):
            if len(self._matches) >= _MOST_CALLS:
                self._matches.clear()
            found = self._matches[call] = self._match(device_for(views, owners), given, options)
        variant, rest, passed, launcher = found
        arrays = iter(views)
        passed = [next(arrays) if value is None else value for value in passed]
        grid = check_grid(
            grid(variant.options | options | named | rest) if callable(grid) else grid
        )
        if variant.zeroed:
            launcher.prepare()
            zero_arguments(named, variant.zeroed)
        launcher.launch(grid, passed)

    def _match(
        self, device: Device, given: Mapping[str, Any], options: Mapping[str, Any]
    ) -> _Match:
        """The best of the variants that are right for a call."""
        kernel, parsed = self._kernel, vars(parse_options(options))
        asked = {name: parsed[name] for name in parsed if options.get(name) is not None}
        found, reasons = list[tuple[Any, _Match]](), dict[str, None]()
        for variant, binary in self._binaries_for(device):
            try:
                for name, value in asked.items():
                    if value != (saved := variant.options.get(name)):
                        raise LaunchError(f"{name} is {value!r}, but was compiled as {saved!r}")
                rest = supplied(kernel, variant, given)
                names, passed = checked_call(kernel, variant, binary, {**given, **rest})
            except LaunchError as error:
                reasons[error.message] = None
                continue
            target = _target_of(binary)
            lost = len(device.target.features - target.features), target != device.target
            order = *lost, *rank(variant, binary, given, passed, parsed)
            passed = [None if isinstance(value, View) else value for value in passed]
            launcher = self._launcher(device, variant, binary, names)
            found.append((order, _Match(variant, rest, passed, launcher)))
        if not found:
            message = f"no saved variant of {self.name} fits this call"
            raise LaunchError(message, notes=list(reasons)[:_SHOWN_REASONS])
        for name, value in given.items():
            meant = {str(match.variant.signature[name]) for _, match in found}
            if isinstance(value, str) and len(meant) > 1:
                raise LaunchError(f"argument {name!r} is {value!r}, which names several constants")
        return min(found, key=itemgetter(0))[1]

    def _binaries_for(self, device: Device) -> list[tuple[Variant, Binary]]:
        variants = self._kernel.variants
        if found := [(v, each) for v in variants for each in v.binaries if _runs_on(each, device)]:
            return found
        message = f"{self.name} was saved for {', '.join(self.targets)}, and cannot run on {device}"
        note = f"save it for {device.target.spec!r} too, or choose another device"
        if device.interprets or device.emulated:
            note = "this device needs the kernel's source; simulate:TARGET runs a GPU's binary"
        raise DeviceError(message, notes=[note])

    def _launcher(
        self, device: Device, variant: Variant, binary: Binary, names: Sequence[str]
    ) -> Launcher:
        """It builds its binary at its first launch."""
        if (launcher := self._launchers.get((device, binary))) is None:
            launcher = device.launcher(_Precompiled(binary), names)
            for other in variant.binaries if binary.metadata.assumes_disjoint else ():
                if (
                    other.metadata.target == binary.metadata.target
                    and not other.metadata.assumes_disjoint
                ):
                    launcher.fallback = device.launcher(_Precompiled(other), names)
            self._launchers[device, binary] = launcher
        return launcher


class _SavedKernels(dict[str, SavedKernel]):
    def __missing__(self, name: str) -> NoReturn:
        raise KeyError(f"no kernel {name!r} was saved; there are {', '.join(self)}")


def load_kernels(path: str | os.PathLike[str]) -> Mapping[str, SavedKernel]:
    """The kernels that `save_kernels` wrote to a file, by name."""
    kernels = read_kernels(Path(path))
    return _SavedKernels({name: SavedKernel(name, kernel) for name, kernel in kernels.items()})
