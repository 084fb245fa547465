"""`@jit`: kernels that compile themselves at their first launch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial, update_wrapper
from pathlib import Path
from typing import Any, overload

import numpy as np

from ..compiler.compilation import COMPILING
from ..compiler.options import OPTION_NAMES, parse_options
from ..compiler.source import ASTSource
from ..core import knobs
from ..core.errors import LaunchError, TritonError
from ..core.options import Options
from ..language import target_info
from ..language.kernel import KernelFunction
from . import driver
from .arguments.binder import Binder, Key
from .arguments.elements import BadArgument, element_named
from .arguments.readers import MockTensor, untraced
from .async_compile import active_mode
from .backends import make_backend
from .devices.base import Grid, Launcher, check_grid
from .devices.registry import current_choice, device_for
from .devices.warm import Warm, WarmPath, WarmPaths, Written
from .hooks import call_jit_hook, read_specialization_data
from .kernel import CompiledKernel, for_user
from .kernel import compile as compile_source

#: Kept in memory for one kernel. An older one is loaded from disk again when it is needed.
_MOST_SPECIALIZATIONS = 4096

target_info.device_target = driver.active.get_current_target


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


class _Specialized(CompiledKernel):
    """With what a warm launch needs of it."""

    def __init__(self, launcher: Launcher) -> None:
        super().__init__(launcher.compilation)
        self.launcher, self.is_stale = launcher, launcher.compilation.watch.changed
        self.variants = _Variants({launcher: self})
        self.written = Written()


class _Variants(dict[Launcher, CompiledKernel]):
    """What a launch returns, for each launcher that may run it."""

    def __missing__(self, launcher: Launcher) -> CompiledKernel:
        return self.setdefault(launcher, CompiledKernel(launcher.compilation))


def _grid_to_compile_for(grid: Any) -> Grid:
    """`warmup` needs none. Its kernel is right for any grid all the same."""
    try:
        return check_grid(grid)
    except LaunchError:
        return 1, 1, 1


class _Settings:
    """Counts the changes of knobs that set options. Kernels from before one are not used."""

    changes = 0

    @classmethod
    def note_change(cls) -> None:
        cls.changes += 1


knobs.LISTENERS["TRITON_DEBUG"] = knobs.LISTENERS["TRITON_DEFAULT_FP_FUSION"] = (
    _Settings.note_change
)


class _DeviceCaches(dict[Any, Any]):
    """For each device: the compiled kernels, a scratch dictionary, target, back end and binder."""

    def __init__(self, compiled: dict[Any, Any], binder: Callable[..., Any]) -> None:
        self._compiled, self._binder = compiled, binder

    def __missing__(self, device: Any) -> Any:
        target = driver.active.get_current_target()
        return self.setdefault(
            device, (self._compiled, {}, target, make_backend(target), self._binder)
        )

    def clear(self) -> None:
        super().clear()
        self._compiled.clear()


def compute_cache_key(kernel_key_cache: Any, specialization: Sequence[Key], options: Any) -> Any:
    """The key under which a launch finds its kernel in `device_caches`."""
    return (
        current_choice(),
        _Settings.changes,
        repr(options) if options else "",
        tuple(specialization),
    )


class JITFunction(KernelFunction, KernelInterface):
    ASTSource, compile = ASTSource, staticmethod(compile_source)

    def __init__(self, fn: Callable[..., Any], *given: Any, **settings: Any) -> None:
        super().__init__(fn, *given, **settings)
        self.used_global_vals: dict[Any, Any] = {}  # Triton's record, which PyTorch clears
        self.pre_run_hooks: list[Callable[..., None]] = []
        self._compiled: dict[Any, _Specialized] = {}
        self._warm = WarmPaths()
        self._preloaded: set[str] = set()  # the hashes of sources whose whole kernel is to run

    update_wrapper(__init__, KernelFunction.__init__)  # libraries read the settings' names there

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

    @cached_property
    def device_caches(self) -> _DeviceCaches:
        caches = _DeviceCaches(self._compiled, self._bind)
        _ = caches[driver.active.get_current_device()]
        return caches

    def globals_changed(self) -> bool:
        """Whether anything has changed that a compiled specialization read."""
        return any(compiled.is_stale() for compiled in [*self._compiled.values()])

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        """Gives the CompiledKernel, or None if `jit_cache_hook` has refused to compile it."""
        try:
            for hook in self.pre_run_hooks:
                hook(*args, **kwargs)
            binder = self._binder
            try:
                values, options = binder.values_of(*args, **kwargs)
            except TypeError as error:
                raise LaunchError(str(error)) from None
            if warmup:
                if mode := active_mode.get():
                    return mode.submit(partial(self.run, *args, grid=grid, warmup=True, **kwargs))
                values = self._with_mocks(values)
            if callable(grid):
                grid = grid(dict(zip(self.arg_names, values), **options))  # noqa: B905
            grid = _grid_to_compile_for(grid) if warmup else check_grid(grid)
            for warm in () if warmup else self._warm.get(None, ()):
                if ran := warm(grid, values, options):
                    return ran
            passed: list[Any] = []
            try:
                keys = binder.keys_of(values, passed)
            except BadArgument as error:
                raise binder.blame(values, error) from None
            key = current_choice(), _Settings.changes, repr(options) if options else "", keys
            compiled = self._compiled.get(key)
            if compiled is None or compiled.is_stale():
                with COMPILING:
                    compiled = self._specialize(key, values, grid, passed, options, warmup)
                if compiled is None:
                    return None
            launcher = compiled.launcher
            if warmup:
                return compiled.variants[launcher.for_launch(grid, passed)]
            chosen = launcher.launch(grid, passed)
            write = partial(self._write_warm_path, key, compiled, values, options, passed)
            self._warm.note(None, compiled.written, values, write)
        except (TritonError, BadArgument) as error:
            raise for_user(error) from error.__cause__
        return compiled.variants[chosen]

    def _write_warm_path(
        self,
        key: tuple[Any, ...],
        compiled: _Specialized,
        values: Sequence[Any],
        options: Mapping[str, Any],
        passed: Sequence[Any],
    ) -> Warm:
        path = WarmPath([compiled.launcher], passed)
        name, (_, changes, _, keys) = path.name, key
        for x, value in zip(path.keywords("options", [*options]), options.values(), strict=True):
            path.same(x, value, repr)
        arguments = self._binder.guard(path, "values", values, keys)
        path.require(f"{name(_Settings)}.changes == {changes}", f"not {name(compiled)}.is_stale()")
        path.require(f"{name(self._compiled.get)}({name(key)}) is {name(compiled)}")
        ran = path.launch(compiled.launcher, "grid", arguments, passed)
        return path.function("grid, values, options", f"{name(compiled.variants)}[{ran}]")

    def _with_mocks(self, values: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(
            MockTensor(value) if not param.is_constexpr and _is_dtype(value) else value
            for param, value in zip(self.params, values, strict=True)
        )

    def _options(self, values: Sequence[Any], given: Mapping[str, Any]) -> Options:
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
        return replace(options, debug=options.debug or bool(self.debug))

    def _specialize(
        self,
        key: tuple[Any, ...],
        values: Sequence[Any],
        grid: Grid,
        passed: Sequence[Any],
        given: Mapping[str, Any],
        warmup: bool,
    ) -> _Specialized | None:
        old = self._compiled.get(key)
        if old and not old.is_stale():  # another thread was first
            return old
        options, found = self._options(values, given), self._binder.specialize(values, key[-1])
        device = device_for(passed, found.names)
        compilation = device.compile(found.source, options)
        if old and not device.interprets and old.hash == compilation.key:
            old.is_stale = compilation.watch.changed  # what has changed makes no difference
            return old
        about = found.source, options, driver.active.get_current_device(), warmup
        if call_jit_hook(knobs.runtime.jit_cache_hook, *about):
            return None
        (launcher := device.launcher(compilation, found.names)).translate()
        launcher.specializes = (
            not self._preloaded or compilation.source_hash() not in self._preloaded
        )
        if len(self._compiled) >= _MOST_SPECIALIZATIONS:
            del self._compiled[next(iter(self._compiled))]
        compiled = self._compiled[key] = _Specialized(launcher)
        if "device_caches" in vars(self):
            _ = self.device_caches[about[2]]
        if knobs.runtime.jit_post_compile_hook:
            launcher.for_launch(grid, passed)
            call_jit_hook(knobs.runtime.jit_post_compile_hook, *about)
        return compiled

    # ---- The steps of a launch, for libraries that compile ahead of it ----

    def _bind(self, *args: Any, **kwargs: Any) -> tuple[dict[str, Any], list[Key], dict[str, Any]]:
        values, options = self._binder.values_of(*args, **kwargs)
        keys = self._binder.keys_of(values := self._with_mocks(values), [])
        return dict(zip(self.arg_names, values, strict=True)), list(keys), options

    def _pack_args(
        self,
        backend: Any,
        kwargs: Any,
        bound_args: Mapping[str, Any],
        specialization: Sequence[Key],
        options: Mapping[str, Any],
    ) -> tuple[Options, Any, Any, Any]:
        source = self._binder.specialize(values := [*bound_args.values()], specialization).source
        return self._options(values, options), source.signature, source.constants, source.attrs

    def preload(self, specialization_data: str) -> CompiledKernel:
        """Compiles what a hook was told of, so that its first launch finds it on disk."""
        name, *rest, options = read_specialization_data(specialization_data)
        if name != f"{self.__module__}.{self.__qualname__}":
            raise LaunchError(f"the specialization is of {name}, not of {self.__qualname__}")
        kernel = compile_source(ASTSource(self, *rest), options=options)
        self._preloaded.add(kernel._compilation.source_hash())  # pyright: ignore[reportPrivateUsage]
        return kernel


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
