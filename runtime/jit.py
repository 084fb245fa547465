"""`@jit`: kernels that compile themselves at their first launch."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, overload

import numpy as np

from ..compiler.compilation import COMPILING, Compilation
from ..compiler.options import OPTION_NAMES, parse_options
from ..core.errors import LaunchError, TritonError
from ..language import target_info
from ..language.kernel import KernelFunction
from .arguments.binder import CONSTANT, Kind, Serializer
from .arguments.elements import element_named
from .arguments.readers import MockTensor, untraced
from .arguments.views import BadArgument
from .devices.base import Launcher, check_grid
from .devices.registry import current_choice, device_for
from .driver import active
from .kernel import CompiledKernel, for_user
from .shortcuts import Shortcut, glance, selector

target_info.device_target = active.get_current_target

Binder = Callable[..., tuple[tuple[Any, ...], dict[str, Any]]]


class KernelInterface:
    """Anything that is launched as `kernel[grid](...)`."""

    run: Callable[..., Any]

    def __class_getitem__(cls, item: Any) -> Any:
        return cls

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        run = untraced(self.run)
        return lambda *args, **kwargs: run(*args, grid=grid, warmup=False, **kwargs)

    def warmup(self, *args: Any, grid: Any = None, **kwargs: Any) -> Any:
        """Compiles without running. A dtype may stand for an array."""
        return self.run(*args, grid=grid, warmup=True, **kwargs)


def _is_dtype(value: Any) -> bool:
    if isinstance(value, type):
        return issubclass(value, np.generic)
    is_named = "dtype" in type(value).__name__.lower() or isinstance(value, np.dtype)
    return is_named and element_named(value) is not None


class JITFunction(KernelFunction, KernelInterface):
    def __init__(self, fn: Callable[..., Any], **settings: Any) -> None:
        super().__init__(fn, **settings)
        self.pre_run_hooks: list[Callable[..., None]] = []
        self._launchers: dict[tuple[Any, ...], tuple[Launcher, CompiledKernel]] = {}
        self._shortcuts: dict[tuple[Any, ...], Shortcut] = {}
        self._constant = [param.is_constexpr for param in self.params]

    def __reduce__(self) -> str:
        """Pickled by name and never copied, like a plain function."""
        return self.__qualname__

    def add_pre_run_hook(self, hook: Callable[..., None]) -> None:
        self.pre_run_hooks.append(hook)

    @cached_property
    def _serializer(self) -> Serializer:
        return Serializer(self)

    @cached_property
    def _bind(self) -> Binder:
        """A function with the kernel's parameters: nothing binds arguments as fast as a call."""
        empty, rest = inspect.Parameter.empty, "_" * (1 + max(map(len, ["", *self.arg_names])))
        given = self.signature.parameters.values()
        bare = [
            p.replace(annotation=empty, default=empty if p.default is empty else 0) for p in given
        ]
        bare = [p for p in bare if p.kind is not p.VAR_KEYWORD]
        signature = inspect.Signature(
            [*bare, inspect.Parameter(rest, inspect.Parameter.VAR_KEYWORD)]
        )
        values = "".join(f"{name}, " for name in self.arg_names)
        bind = eval(f"lambda {str(signature)[1:-1]}: (({values}), {rest})")  # identifiers only
        bind.__defaults__, bind.__kwdefaults__ = self.fn.__defaults__, self.fn.__kwdefaults__
        bind.__qualname__ = self.fn.__name__
        return bind

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> CompiledKernel:
        try:
            for hook in self.pre_run_hooks:
                hook(*args, **kwargs)
            try:
                values, options = self._bind(*args, **kwargs)
            except TypeError as error:
                raise LaunchError(str(error)) from None
            if self.globals_changed():
                self._launchers.clear()
                self._shortcuts.clear()
            if warmup:
                values = self._with_mocks(values)
            else:
                if callable(grid):
                    grid = grid(dict(zip(self.arg_names, values), **options))  # noqa: B905
                grid = check_grid(grid)
            context = current_choice(), repr(options) if options else ""
            raw = glance(values, self._constant, quick_key := [*context])
            if raw and (shortcut := self._shortcuts.get(tuple(quick_key))) and not warmup:
                select, launch, compiled = shortcut
                if launch(grid, [*select(raw)]):
                    return compiled
            passed: list[Any] = []
            kinds = self._serializer.kinds_of(values, passed)
            entry = self._launchers.get(key := (*context, *kinds))
            launcher, compiled = entry or self._specialize(key, values, kinds, passed, options)
            if warmup:
                launcher.prepare()
                return compiled
            launcher.launch(grid, passed)
            if raw and launcher.accepts_addresses():
                select = selector([i for i, kind in enumerate(kinds) if kind[0] != CONSTANT])
                self._shortcuts[tuple(quick_key)] = Shortcut(
                    select, launcher.launch_addresses, compiled
                )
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
        kinds: Sequence[Kind],
        passed: Sequence[Any],
        given: Mapping[str, Any],
    ) -> tuple[Launcher, CompiledKernel]:
        if unknown := sorted(given.keys() - OPTION_NAMES):
            message = f"{self.fn.__name__} has no parameter {unknown[0]!r}, nor is that an option"
            raise LaunchError(message, notes=[f"its parameters are {', '.join(self.arg_names)}"])
        # A constant parameter that is named like one of these options sets it too.
        doubling = {
            param.name: values[param.num]
            for param in self.params
            if param.is_constexpr and param.name in ("num_warps", "num_stages")
        }
        options = parse_options({**doubling, **given})
        options = replace(options, debug=options.debug or bool(self.debug))
        found = self._serializer.specialize(values, kinds)
        device = device_for(passed, found.names)
        _ = self.cache_key  # from here on, the globals that it covers are watched
        compilation = Compilation(found.source, device.target, options, device.emulated)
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
