"""Triton's `autotune` and `heuristics`."""

import json
import math
import os
import sys
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from operator import attrgetter
from typing import Any, Self, SupportsIndex

import numpy as np

from ..compiler import cache as disk
from ..core import knobs
from ..core.errors import CompilationError, DeviceError, LaunchError, OutOfResources
from . import testing
from .arguments.elements import BadArgument
from .arguments.readers import view_of
from .arguments.staging import on_host, read_block, write_span
from .arguments.views import View, blocks_of
from .devices.observers import RECORDERS, choosing
from .devices.registry import get_device
from .jit import JITFunction, KernelInterface
from .tuning.search import AutotunerError, exhaustive_search

RESULTS_VERSION = 1
Arguments = dict[str, Any]
_dtype_name: Callable[[Any], str] = cache(str)  # NumPy takes microseconds for one


@dataclass
class Config:
    """Values for a kernel's constant arguments, and the options to compile it with."""

    kwargs: Arguments
    num_warps: int = 4
    num_stages: int = 3
    num_ctas: int = 1
    maxnreg: int | None = None
    pre_hook: Callable[[Arguments], object] | None = None
    ir_override: str | None = None

    def all_kwargs(self) -> Arguments:
        names = ("num_warps", "num_ctas", "num_stages", "maxnreg", "ir_override")
        return self.kwargs | {n: value for n in names if (value := getattr(self, n)) is not None}

    def __str__(self) -> str:
        shown = {
            n: v.fn.__name__ if isinstance(v, JITFunction) else v
            for n, v in self.all_kwargs().items()
        }
        return ", ".join(f"{name}: {value}" for name, value in shown.items())

    def __hash__(self) -> int:
        return hash((frozenset(self.kwargs), self.num_warps, self.num_stages))


def layers_of(kernel: Any) -> list[Any]:
    """A kernel and all that it wraps, down to the Python function."""
    return [kernel, *(layers_of(kernel.fn) if hasattr(kernel, "fn") else ())]


def _imported(module: str, name: str, depth: int) -> Any:
    return layers_of(attrgetter(name)(import_module(module)))[depth]


class _Wrapper(KernelInterface):
    """A copy has settings of its own. A pickle holds the name, if a decorator left this there."""

    fn: Any

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__setstate__(self.__getstate__())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))  # its own hooks are bound to it
        twin.__setstate__(deepcopy(self.__getstate__(), memo))
        return twin

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        function = layers_of(self)[-1]
        with suppress(AttributeError, ImportError):
            place = function.__module__, function.__qualname__
            if self in (found := layers_of(_imported(*place, 0))):
                return _imported, (*place, found.index(self))
        return super().__reduce_ex__(protocol)

    def __getstate__(self) -> dict[str, Any]:
        return dict(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


class Heuristics(_Wrapper):
    def __init__(
        self, fn: Any, arg_names: Sequence[str], values: Mapping[str, Callable[[Arguments], Any]]
    ) -> None:
        self.fn, self.arg_names, self.values = fn, arg_names, values

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        if not ((torch := sys.modules.get("torch")) and torch.compiler.is_dynamo_compiling()):
            return super().__getitem__(grid)

        def launch(*args: Any, **kwargs: Any) -> Any:
            """Dynamo has no rule for this class, but can trace through it to the kernel."""
            chosen = self._choose(dict(zip(self.arg_names, args, strict=False)) | kwargs)
            return self.fn[grid](*args, **(kwargs | chosen))

        return launch

    def run(self, *args: Any, **kwargs: Any) -> Any:
        named = dict(zip(self.arg_names, args, strict=False)) | kwargs
        kwargs |= self._choose(named)
        run = choosing(self, named)(self.fn.run) if RECORDERS else self.fn.run
        return run(*args, **kwargs)

    def _choose(self, named: Arguments) -> Arguments:
        """Adds each value to `named` too, where the next heuristic sees it."""
        chosen: Arguments = {}
        for name, choose in self.values.items():
            named[name] = chosen[name] = choose(named)
        return chosen


class Autotuner(_Wrapper):
    def __init__(
        self,
        fn: Any,
        arg_names: Sequence[str],
        configs: Sequence[Config],
        key: Sequence[str],
        reset_to_zero: Sequence[str] | None = None,
        restore_value: Sequence[str] | None = None,
        pre_hook: Callable[..., object] | None = None,
        post_hook: Callable[..., object] | None = None,
        prune_configs_by: Mapping[str, Any] | None = None,
        warmup: float | None = None,
        rep: float | None = None,
        use_cuda_graph: bool = False,
        do_bench: Callable[..., Any] | None = None,
        cache_results: bool = False,
        timeout: float | None = None,
    ) -> None:
        self.fn, self.arg_names, self.keys = fn, arg_names, key
        self.configs = list(configs or [Config({})])
        self.reset_to_zero, self.restore_value = (
            list(reset_to_zero or ()),
            list(restore_value or ()),
        )
        self.base_fn: Any = layers_of(fn)[-1]
        for name in (*key, *self.reset_to_zero, *self.restore_value):
            if name not in arg_names:
                message = f"autotune names {name!r}, which is no parameter of {self._name}"
                message += f": it has {', '.join(arg_names)}"
                if name in (*self.reset_to_zero, *self.restore_value):
                    raise ValueError(message)
                warnings.warn(message, stacklevel=3)  # libraries have such keys, to no harm
        self.user_defined_pre_hook, self.user_defined_post_hook = bool(pre_hook), bool(post_hook)
        self.pre_hook: Callable[..., object] = pre_hook or self._reset_and_save
        self.post_hook: Callable[..., object] = post_hook or self._restore
        pruning = prune_configs_by or {}
        self.perf_model = pruning.get("perf_model")
        self.configs_top_k = pruning.get("top_k", pruning.get("configs_top_k", 1.0))
        self.early_config_prune = pruning.get("early_config_prune")
        self.num_warmups, self.num_reps, self.use_cuda_graph = warmup, rep, use_cuda_graph
        budget = {"warmup": 25 if warmup is None else warmup, "rep": 100 if rep is None else rep}
        self._usual_bench = partial(testing.do_bench, **budget)
        self.do_bench: Callable[..., Any] = do_bench or self._usual_bench
        self.cache_results, self.timeout = cache_results, timeout
        self.nargs: Arguments | None = None  # the positional arguments, while tuning
        self.configs_timings: dict[Config, Any] = {}  # of the last search, in milliseconds
        self.timings_are_estimates = False  # the simulator's
        self._caches: defaultdict[str, dict[tuple[Any, ...], Config]] = defaultdict(dict)
        self._saved: list[Callable[[], None]] = []
        self._tuning = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_tuning": None, "_saved": [], "nargs": None, "base_fn": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _tuning=threading.RLock(), base_fn=layers_of(state["fn"])[-1])

    @property
    def _name(self) -> str:
        return getattr(self.base_fn, "__name__", type(self.base_fn).__name__)

    @property
    def cache(self) -> dict[tuple[Any, ...], Config]:
        """The winner for each key, on the current device."""
        return self._caches[get_device().name]

    @cache.setter
    def cache(self, winners: dict[tuple[Any, ...], Config]) -> None:
        self._caches[get_device().name] = winners

    def run(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("warmup"):
            del kwargs["warmup"]
            return self.warmup(*args, **kwargs)
        named = dict(zip(self.arg_names, args, strict=False)) | kwargs
        config = self.configs[0]
        if len(self.configs) > 1:
            key = [named[name] for name in self.keys if name in named]
            key += [_dtype_name(value.dtype) for value in named.values() if hasattr(value, "dtype")]
            try:
                known = self.cache.get(tuple(key))
            except TypeError as error:
                message = f"autotune's key ({', '.join(self.keys)}) has a value of an {error}"
                raise LaunchError(message, notes=["name sizes there, not arrays"]) from None
            config = known or self._tune(tuple(key), args, kwargs)
        self.best_config = config
        chosen = _merged(kwargs, config)
        if self.reset_to_zero and not self.user_defined_pre_hook:
            self.pre_hook(named, reset_only=True)  # whether or not this call tuned
        if config.pre_hook:
            config.pre_hook(named | chosen)
        run = choosing(self, named, config)(self.fn.run) if RECORDERS else self.fn.run
        return run(*args, **chosen)

    def warmup(self, *args: Any, grid: Any = None, **kwargs: Any) -> list[Any]:
        """Compiles every config that pruning leaves."""
        with self._tuning:
            self.nargs = dict(zip(self.arg_names, args, strict=False))
            configs, self.nargs = self.prune_configs(kwargs), None
        return [self.fn.warmup(*args, grid=grid, **_merged(kwargs, config)) for config in configs]

    def prune_configs(self, kwargs: Arguments) -> list[Config]:
        configs: Any = self.configs
        if self.early_config_prune:
            configs = list(self.early_config_prune(configs, self.nargs, **kwargs) or ())
            if not configs:
                raise AutotunerError(f"early_config_prune left {self._name} no config")
        kept = self.configs_top_k
        kept = max(1, int(kept * len(self.configs) if isinstance(kept, float) else kept))
        if (model := self.perf_model) and len(configs) > kept:
            named = (self.nargs or {}) | kwargs
            configs = sorted(configs, key=lambda each: model(**named | each.all_kwargs()))[:kept]
        # Here, so that it also holds for subclasses that have a search of their own.
        return configs[:1] if os.environ.get("XPU_AUTOTUNE") == "first" else configs

    def _tune(self, key: tuple[Any, ...], args: Sequence[Any], kwargs: Arguments) -> Config:
        with self._tuning:
            if key in self.cache:
                return self.cache[key]
            self.nargs = dict(zip(self.arg_names, args, strict=False))
            try:
                configs = self.prune_configs(kwargs)
                search = partial(self._search, key, configs, args, kwargs)
                if len(configs) == 1:
                    self.cache[key] = configs[0]
                elif self.cache_results or knobs.autotuning.cache:
                    self.check_disk_cache(key, configs, search)
                else:
                    search()
            finally:
                self.nargs = None
            return self.cache[key]

    def _search(
        self, key: tuple[Any, ...], configs: list[Config], args: Sequence[Any], kwargs: Arguments
    ) -> None:
        def measure(config: Config) -> float:
            return float(np.ravel(self._bench(*args, config=config, **kwargs))[0]) / 1e3

        own_clock = (
            self.do_bench is not self._usual_bench or type(self)._bench is not Autotuner._bench
        )
        name, start = self._name, time.perf_counter()
        found = exhaustive_search(
            configs,
            partial(self._try, args, kwargs),
            timeout=self.timeout or _timeout_from_environment(),
            measure=measure if own_clock else None,
        )
        self.bench_time, self.timings_are_estimates = time.perf_counter() - start, found.estimated
        if not found.successes and not isinstance(error := found.failures[0].error, DeviceError):
            raise error  # most likely a mistake in the kernel or the call
        best = self.cache[key] = found.best.config
        for failure in found.failures:
            if not isinstance(failure.error, CompilationError | OutOfResources):
                warnings.warn(f"{name} fails with {failure.config}: {failure.cause}", stacklevel=1)
        self.configs_timings = {config: [math.inf] * 3 for config in configs}
        self.configs_timings |= {each.config: [each.seconds * 1e3] * 3 for each in found.successes}
        self.pre_hook((self.nargs or {}) | _merged(kwargs, best), reset_only=True)
        if knobs.autotuning.print:
            winner = f"the best config{' by estimate' * found.estimated} is {best}"
            print(f"tuned {name} for {key} in {self.bench_time:.2f} s; {winner}")

    def _try(self, args: Sequence[Any], kwargs: Arguments, config: Config) -> None:
        chosen = _merged(kwargs, config)
        named = dict(zip(self.arg_names, args, strict=False)) | chosen
        if config.pre_hook:
            config.pre_hook(named)
        self.pre_hook(named)
        failure = None
        try:
            self.fn.run(*args, **chosen)
        except Exception as error:
            failure = error
            raise
        finally:
            self.post_hook(named, exception=failure)

    def _bench(self, *args: Any, config: Config, **meta: Any) -> Any:
        """The median and two quantiles of one config's time. Subclasses call and override this."""
        try:
            return self.do_bench(partial(self._try, args, meta, config), quantiles=(0.5, 0.2, 0.8))
        except OutOfResources:
            return [math.inf] * 3

    def check_disk_cache(
        self, tuning_key: tuple[Any, ...], configs: Sequence[Config], bench_fn: Callable[[], None]
    ) -> bool:
        """Fills `cache` from stored results and says so, or calls `bench_fn` and stores its own."""
        source = next((each.src for each in layers_of(self) if hasattr(each, "src")), None)
        if source is None:  # then nothing tells this kernel from another
            bench_fn()
            return False
        # Nothing here depends on our release, so that the results outlive it.
        subject = {
            "kernel": self._name,
            "source": disk.digest(source),
            "device": get_device().description,
            "key": [str(part) for part in tuning_key],
            "configs": [str(config) for config in configs],
        }
        path = disk.folder() / "tuning" / f"{disk.digest(json.dumps(subject))}.json"
        with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):  # then tune again
            stored = json.loads(path.read_bytes())
            if stored["version"] == RESULTS_VERSION:
                times = [math.inf if ms is None else float(ms) for ms in stored["milliseconds"]]
                self.configs_timings = {c: [ms] * 3 for c, ms in zip(configs, times, strict=True)}
                self.cache[tuning_key] = configs[times.index(min(times))]
                self.timings_are_estimates = False
                return True
        bench_fn()
        if self.timings_are_estimates:  # a stored time is a device's own
            return False
        times = [float(np.ravel(self.configs_timings[config])[0]) for config in configs]
        results = {"milliseconds": [ms if math.isfinite(ms) else None for ms in times]}
        disk.write(
            path, json.dumps({"version": RESULTS_VERSION} | subject | results, indent=1).encode()
        )
        return False

    def _reset_and_save(self, named: Arguments, reset_only: bool = False) -> None:
        zero_arguments(named, self.reset_to_zero)
        if reset_only:
            return
        self._saved.clear()  # a post_hook of the user's leaves them here
        for _, view in _writable(named, self.restore_value):
            (block,) = blocks_of([(0, view)])
            self._saved.append(partial(write_span, view, block, read_block(block)))

    def _restore(self, named: Arguments, exception: Exception | None = None) -> None:
        while self._saved:
            self._saved.pop()()


def _timeout_from_environment() -> float | None:
    given = os.environ.get("XPU_AUTOTUNE_TIMEOUT")
    try:
        return float(given or 0) or None
    except ValueError:
        raise AutotunerError(
            f"XPU_AUTOTUNE_TIMEOUT is {given!r}, not a number of seconds"
        ) from None


def zero_arguments(named: Arguments, names: Sequence[str]) -> None:
    for name, view in _writable(named, names):
        if hasattr(named[name], "zero_") and view.queue is not None:
            # On the device, and unseen by autograd.
            getattr(named[name], "data", named[name]).zero_()
        else:
            with on_host([view], [0]) as (local,):
                local.as_numpy().fill(0)


def _writable(named: Arguments, names: Sequence[str]) -> list[tuple[str, View]]:
    views: list[tuple[str, View]] = []
    for name in names:
        if named.get(name) is not None:
            try:
                views.append((name, view := view_of(named[name])))
                if view.readonly:
                    raise BadArgument("is read-only")
            except BadArgument as error:
                raise LaunchError(f"argument {name!r}, which autotune resets, {error}") from None
    return views


def _merged(kwargs: Arguments, config: Config) -> Arguments:
    tuned = config.all_kwargs()
    if not kwargs.keys().isdisjoint(tuned):
        raise ValueError(
            f"the call gives {', '.join(kwargs.keys() & tuned)}, which autotune chooses"
        )
    return kwargs | tuned


def autotune(
    configs: Sequence[Config],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., object] | None = None,
    post_hook: Callable[..., object] | None = None,
    warmup: float | None = None,
    rep: float | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = False,
    timeout: float | None = None,
) -> Callable[[Any], Autotuner]:
    """Launches a kernel with the fastest config, searched anew for each value of `key`."""
    settings = dict(locals())
    return lambda fn: Autotuner(fn, fn.arg_names, **settings)


def heuristics(values: Mapping[str, Callable[[Arguments], Any]]) -> Callable[[Any], Heuristics]:
    """Computes some of a kernel's arguments from the others."""
    return lambda fn: Heuristics(fn, fn.arg_names, values)
