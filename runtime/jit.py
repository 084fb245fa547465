"""`@jit`: kernels that compile themselves at their first launch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, overload

import numpy as np

from ..compiler.compilation import COMPILING
from ..compiler.options import OPTION_NAMES, parse_options
from ..core.errors import LaunchError, TritonError
from ..language import target_info
from ..language.kernel import KernelFunction
from .arguments.binder import Binder, Key
from .arguments.elements import BadArgument, element_named
from .arguments.readers import MockTensor, untraced
from .devices.base import Launcher, check_grid
from .devices.registry import current_choice, device_for
from .driver import active
from .kernel import CompiledKernel, for_user

target_info.device_target = active.get_current_target


class KernelInterface:
    """Anything that is launched as `kernel[grid](...)`."""

    run: Callable[..., Any]

    def __class_getitem__(cls, item: Any) -> Any:
        return cls

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        run = untraced(self.run)  # in a partial, a call's own `warmup=` would override ours
        return lambda *args, **kwargs: run(*args, grid=grid, warmup=False, **kwargs)

    def warmup(self, *args: Any, grid: Any = None, **kwargs: Any) -> Any:
        """Compiles without running. A dtype may stand for an array."""
        return self.run(*args, grid=grid, warmup=True, **kwargs)


def _is_dtype(value: Any) -> bool:
    if isinstance(value, type):
        return issubclass(value, np.generic)
    is_named = "dtype" in type(value).__name__.lower() or isinstance(value, np.dtype)
    return is_named and element_named(value) is not None


def _kernel_in_file(path: str, module: str, name: str) -> Any:
    scope: dict[str, Any] = {"__name__": module, "__file__": path}
    exec(compile(Path(path).read_bytes(), path, "exec"), scope)
    found = scope[name]
    while not isinstance(found, JITFunction):  # under a tuner
        found = found.fn
    return found


class JITFunction(KernelFunction, KernelInterface):
    def __init__(self, fn: Callable[..., Any], **settings: Any) -> None:
        super().__init__(fn, **settings)
        self.used_global_vals: dict[Any, Any] = {}  # Triton's record, which PyTorch clears
        self.pre_run_hooks: list[Callable[..., None]] = []
        self._launchers: dict[tuple[Any, ...], tuple[Launcher, CompiledKernel]] = {}

    def __reduce__(self) -> Any:
        """Pickled by name and never copied, like a plain function.

        One that was stripped of `fn` for pickling is in a module that no name leads to.
        """
        if vars(self)["fn"] is None:
            return _kernel_in_file, (self.file_name, self.__module__, self.__qualname__)
        return self.__qualname__

    def add_pre_run_hook(self, hook: Callable[..., None]) -> None:
        self.pre_run_hooks.append(hook)

    @cached_property
    def _binder(self) -> Binder:
        return Binder(self)

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> CompiledKernel:
        try:
            for hook in self.pre_run_hooks:
                hook(*args, **kwargs)
            binder = self._binder
            passed: list[Any] = []
            try:
                values, options = binder.values_of(*args, **kwargs)
            except TypeError as error:
                raise LaunchError(str(error)) from None
            if self.globals_changed():
                self._launchers.clear()
            if warmup:
                values = self._with_mocks(values)
            else:
                if callable(grid):
                    grid = grid(dict(zip(self.arg_names, values), **options))  # noqa: B905
                grid = check_grid(grid)
            try:
                keys = binder.keys_of(values, passed)
            except BadArgument as error:
                raise binder.blame(values, error) from None
            entry = self._launchers.get(
                key := (current_choice(), repr(options) if options else "", keys)
            )
            launcher, compiled = entry or self._specialize(key, values, keys, passed, options)
            if warmup:
                launcher.prepare()
            else:
                launcher.launch(grid, passed)
        except (TritonError, BadArgument) as error:
            raise for_user(error) from error.__cause__
        return compiled

    def _with_mocks(self, values: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(
            MockTensor(value) if not param.is_constexpr and _is_dtype(value) else value
            for param, value in zip(self.params, values, strict=True)
        )

    def _specialize(
        self,
        key: tuple[Any, ...],
        values: Sequence[Any],
        keys: Sequence[Key],
        passed: Sequence[Any],
        given: Mapping[str, Any],
    ) -> tuple[Launcher, CompiledKernel]:
        if unknown := sorted(given.keys() - OPTION_NAMES):
            message = f"{self.fn.__name__} has no parameter {unknown[0]!r}, nor is that an option"
            raise LaunchError(message, notes=[f"its parameters are {', '.join(self.arg_names)}"])
        # A constant parameter that is named like one of these options sets it too.
        as_options = {
            param.name: values[param.num]
            for param in self.params
            if param.is_constexpr and param.name in ("num_warps", "num_stages")
        }
        options = parse_options({**as_options, **given})
        options = replace(options, debug=options.debug or bool(self.debug))
        found = self._binder.specialize(values, keys)
        device = device_for(passed, found.names)
        _ = self.cache_key  # from here on, the globals that it covers are watched
        compilation = device.compile(found.source, options)
        with COMPILING:
            entry = device.launcher(compilation, found.names), CompiledKernel(compilation)
            return self._launchers.setdefault(key, entry)


@overload
def jit(fn: Callable[..., Any], **settings: Any) -> JITFunction: ...
@overload
def jit(fn: None = None, **settings: Any) -> Callable[[Callable[..., Any]], JITFunction]: ...
def jit(fn: Callable[..., Any] | None = None, **settings: Any) -> Any:
    """Makes a function a kernel.

    The settings are Triton's: `do_not_specialize`, `do_not_specialize_on_alignment`, `debug`,
    `noinline`, `version`, `repr` and `launch_metadata`.
    """
    return partial(JITFunction, **settings) if fn is None else JITFunction(fn, **settings)


def cdiv(x: Any, y: Any) -> Any:
    return (x + y - 1) // y


def next_power_of_2(n: Any) -> int:
    return 1 << (int(n) - 1).bit_length() if n > 0 else 0
