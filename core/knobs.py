"""`triton.knobs`: Triton's settings as attributes, and its hooks.

A setting is an environment variable, so child processes inherit what a program assigns.
"""

import os
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any, Self

# fmt: off
__all__ = [
    "HookChain", "amd", "autotuning", "build", "cache", "compilation", "env", "intel", "language",
    "nvidia", "proton", "refresh_knobs", "runtime",
]
# fmt: on

#: Assigning this gives a knob back to the environment that the process started with.
env = object()
#: By variable: what to call when a program changes it through its knob.
LISTENERS: dict[str, Callable[[], None]] = {}
_YES = ("1", "true", "yes", "on")


class _Variable:
    """It is a switch if its default is a bool. A default that is a function is asked each time."""

    def __init__(self, key: str, default: Any = False) -> None:
        self.key, self._default, self._inherited = key, default, os.environ.get(key)

    def __get__(self, group: Any, owner: Any = None) -> Any:
        if not (text := os.environ.get(self.key)):
            return self._default() if callable(self._default) else self._default
        return text.lower() in _YES if isinstance(self._default, bool) else text

    def __set__(self, group: Any, value: Any) -> None:
        value = self._inherited if value is env else value
        text = value if value is None else str(int(value) if isinstance(value, bool) else value)
        if text != os.environ.get(self.key):
            if text is None:
                del os.environ[self.key]
            else:
                os.environ[self.key] = text
            if listener := LISTENERS.get(self.key):
                listener()

    def __delete__(self, group: Any) -> None:
        self.__set__(group, env)


class HookChain:
    """Hooks that are called one after the other."""

    def __init__(self, reversed: bool = False) -> None:
        self.calls: list[Callable[..., Any]] = []
        self._step = -1 if reversed else 1

    def add(self, func: Callable[..., Any]) -> None:
        if func not in self.calls:
            self.calls.append(func)
        runtime._note_hooks()  # pyright: ignore[reportPrivateUsage]

    def remove(self, func: Callable[..., Any]) -> None:
        self.calls[:] = [each for each in self.calls if each != func]
        runtime._note_hooks()  # pyright: ignore[reportPrivateUsage]

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        for hook in self.calls[:: self._step]:
            hook(*args, **kwargs)


class _Group:
    @property
    def knob_descriptors(self) -> dict[str, _Variable]:
        members = vars(type(self)).items()
        return {name: member for name, member in members if isinstance(member, _Variable)}

    @property
    def knobs(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.knob_descriptors}

    def reset(self) -> Self:
        for name in self.knob_descriptors:
            delattr(self, name)
        return self

    @contextmanager
    def scope(self) -> Generator[None]:
        """What is assigned to this group within a `with` block ends with it."""
        variables = {name: os.environ.get(it.key) for name, it in self.knob_descriptors.items()}
        attributes = dict(vars(self))
        try:
            yield
        finally:
            for name in vars(self).keys() - attributes.keys():
                delattr(self, name)
            for name, value in (attributes | variables).items():
                setattr(self, name, value)


class _Runtime(_Group):
    interpret = _Variable("TRITON_INTERPRET")
    debug = _Variable("TRITON_DEBUG")
    override_arch = None

    def __init__(self) -> None:
        self.launch_enter_hook: Any = HookChain()
        self.launch_exit_hook: Any = HookChain(reversed=True)
        self.kernel_load_start_hook: Any = HookChain()
        self.kernel_load_end_hook: Any = HookChain(reversed=True)
        self.jit_cache_hook: Callable[..., Any] | None = None
        self.jit_post_compile_hook: Callable[..., Any] | None = None
        self.add_stages_inspection_hook = None
        self.watches_launches = False  # whether a launch has a hook to call

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("override_arch", "add_stages_inspection_hook") and value is not None:
            raise NotImplementedError(f"knobs.runtime.{name} is not supported")
        super().__setattr__(name, value)
        self._note_hooks()

    def _note_hooks(self) -> None:
        hooks = map(vars(self).get, ("launch_enter_hook", "launch_exit_hook"))
        vars(self)["watches_launches"] = any(x and getattr(x, "calls", True) for x in hooks)


class _Language(_Group):
    fp32_default = _Variable("TRITON_F32_DEFAULT", None)
    default_fp_fusion = _Variable("TRITON_DEFAULT_FP_FUSION", True)


class _Autotuning(_Group):
    cache = _Variable("TRITON_CACHE_AUTOTUNING")
    print = _Variable("TRITON_PRINT_AUTOTUNING")
    listener: Any = None


class _Compilation(_Group):
    always_compile = _Variable("TRITON_ALWAYS_COMPILE")
    # The rest are for the programs that read them, and change nothing here.
    override = _Variable("TRITON_KERNEL_OVERRIDE")
    dump_ir = _Variable("TRITON_KERNEL_DUMP")
    store_binary_only = _Variable("TRITON_STORE_BINARY_ONLY")
    disable_line_info = _Variable("TRITON_DISABLE_LINE_INFO")
    front_end_debugging = _Variable("TRITON_FRONT_END_DEBUGGING")
    allow_non_constexpr_globals = _Variable("TRITON_ALLOW_NON_CONSTEXPR_GLOBALS", True)
    instrumentation_mode = _Variable("TRITON_INSTRUMENTATION_MODE", "")
    listener: Any = None


class _Cache(_Group):
    """Where libraries keep their own files. Our binaries are in `XPU_CACHE_DIR`."""

    home_dir = _Variable("TRITON_HOME", lambda: os.path.expanduser("~"))
    dir = _Variable("TRITON_CACHE_DIR", lambda: cache.get_triton_dir("cache"))
    dump_dir = _Variable("TRITON_DUMP_DIR", lambda: cache.get_triton_dir("dump"))
    override_dir = _Variable("TRITON_OVERRIDE_DIR", lambda: cache.get_triton_dir("override"))
    manager_class = remote_manager_class = None

    def get_triton_dir(self, dirname: str) -> str:
        return os.path.join(self.home_dir, ".triton", dirname)


runtime, language, autotuning = _Runtime(), _Language(), _Autotuning()
compilation, cache = _Compilation(), _Cache()
#: For other compilers. They take any attribute, and nothing here reads them.
amd, build, intel, nvidia, proton = (_Group() for _ in range(5))


def refresh_knobs() -> None:
    """Makes launches see the variables that a program has set in `os.environ` itself."""
    for listener in LISTENERS.values():
        listener()
