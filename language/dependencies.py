"""Finds all that a kernel reads from outside itself, to key its cache and to notice changes."""

from __future__ import annotations

import dis
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from functools import partial
from inspect import getattr_static
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ..core.dtypes import dtype
from .constants import constexpr
from .dots import PRECISION_VARIABLE, dot
from .target_info import current_target, is_xpu, is_xpu_cri

MISSING: Any = object()
_PACKAGE = __name__.partition(".")[0]
#: Their functions and classes are known by name. The disk cache covers our own code.
_TRUSTED = frozenset({_PACKAGE, "numpy", "ml_dtypes", "torch"} | sys.stdlib_module_names)
#: The builtins that depend on more than their arguments, and how to read that.
_SETTINGS = (
    (dot, partial(os.environ.get, PRECISION_VARIABLE)),
    *((question, question) for question in (current_target, is_xpu, is_xpu_cri)),
)


class Tracked:
    def record(self, dependencies: Dependencies) -> None:
        raise NotImplementedError


_FOR_KERNELS = (constexpr, dtype, Tracked, FunctionType, ModuleType)


def captured(function: FunctionType, name: str) -> Any:
    """The value that a function sees under a name that is not its own, or MISSING."""
    code = function.__code__
    if name not in code.co_freevars:
        value = function.__globals__.get(name, MISSING)
        # Until a local is assigned it shows a global of its name, if that is meant for kernels.
        is_local = name in code.co_varnames or name in code.co_cellvars
        return value if not is_local or isinstance(value, _FOR_KERNELS) else MISSING
    try:
        return (function.__closure__ or ())[code.co_freevars.index(name)].cell_contents
    except ValueError:
        return MISSING


def _dotted_names(code: CodeType, outer: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Each global or captured name that the code reads, with the attributes read from it."""
    path: tuple[str, ...] = ()
    for instruction in dis.get_instructions(code):
        kind, name = instruction.opname, instruction.argval
        if path and kind in ("LOAD_ATTR", "LOAD_METHOD"):
            path += (name,)
        elif kind != "EXTENDED_ARG":
            yield from [path] if path else []
            path = (
                (name,) if kind == "LOAD_GLOBAL" or (kind == "LOAD_DEREF" and name in outer) else ()
            )
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _dotted_names(inner, outer)


def _is_trusted(module: Any) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _TRUSTED


class Dependencies:
    """Describes values in text that is the same in every process, and watches where they were."""

    def __init__(self) -> None:
        self._words: list[str] = []
        self._seen: dict[int, tuple[int, Any]] = {}
        self._waiting: deque[Any] = deque()
        self._globals: dict[tuple[int, str], tuple[dict[str, Any], str, Any]] = {}
        self._readings: list[tuple[Callable[[], Any], Any]] = []

    def describe(self, value: Any) -> str:
        """Objects wait their turn in a queue, so that no chain of them is too long."""
        self.add(value)
        while self._waiting:
            self.note(";")
            self._add_object(self._waiting.popleft())
        return "\0".join(self._words)

    def changed(self) -> bool:
        for namespace, name, value in self._globals.values():
            if namespace.get(name, MISSING) is not value:
                return True
        return bool(self._readings) and any(read() != value for read, value in self._readings)

    def note(self, *words: str) -> None:
        self._words += words

    def _watch(self, read: Callable[[], Any]) -> None:
        """Watches for a change that leaves the globals bound as they were."""
        self._readings.append((read, read()))

    def _watch_global(self, namespace: dict[str, Any], name: str) -> None:
        self._globals[id(namespace), name] = namespace, name, namespace.get(name, MISSING)

    def _watch_binding(self, read: Callable[[], Any]) -> None:
        value = read()
        self._watch(lambda: read() is value)

    def read_by(self, function: FunctionType) -> None:
        code = function.__code__
        self.add((function.__defaults__, tuple((function.__kwdefaults__ or {}).items())))
        # Other names are not from the source: pytest adds some to the code of each `assert`.
        paths = [path for path in _dotted_names(code, code.co_freevars) if path[0].isidentifier()]
        local = code.co_varnames[code.co_argcount :] + code.co_cellvars
        paths += [(name,) for name in local if captured(function, name) is not MISSING]
        for root, *attributes in dict.fromkeys(paths):
            value = captured(function, root)
            if root in code.co_freevars:
                self._watch_binding(partial(captured, function, root))
            else:  # also a missing one, which a notebook's next cell may define
                self._watch_global(function.__globals__, root)
            while attributes and isinstance(value, ModuleType):
                name = attributes.pop(0)
                module, value = value, getattr(value, name, MISSING)
                if not _is_trusted(module.__name__):
                    self._watch_global(vars(module), name)
            self.note(root)
            self.add(value)

    def add(self, value: Any) -> None:
        match value:
            case (
                None | bool() | int() | float() | str() | bytes() | dtype() | Enum() | np.generic()
            ):
                self.note(repr(cast(Any, value)))
                if isinstance(value, Enum):
                    self.add(value.value)
            case constexpr():
                self.add(value.value)
            case tuple():
                parts = cast(tuple[Any, ...], value)
                self.note(f"({len(parts)}{getattr(parts, '_fields', '')}")
                for part in parts:
                    self.add(part)
            case _ if value is MISSING:
                self.note("?")
            case _:
                if id(value) not in self._seen:
                    self._seen[id(value)] = len(self._seen), value
                    self._waiting.append(value)
                self.note(f"@{self._seen[id(value)][0]}")

    def _add_object(self, value: Any) -> None:
        if isinstance(value, Tracked):
            value.record(self)
        elif isinstance(value, ModuleType) and _is_trusted(value.__name__):
            self.note(value.__name__)
        elif isinstance(value, MethodType):
            self.add((value.__func__, value.__self__))
        elif isinstance(value, property):
            self.add(value.fget)
        elif isinstance(value, partial):
            call = cast("partial[Any]", value)
            self.add((call.func, call.args, call.keywords))
        elif isinstance(value, CodeType):
            self.note(value.co_code.hex())
            self.add((value.co_names, value.co_consts))
        elif isinstance(value, FunctionType) and not _is_trusted(value.__globals__.get("__name__")):
            self.add(value.__code__)
            self.read_by(value)
        elif getattr_static(value, "__wrapped__", None) is not None:  # a proxy has every name
            self.add(cast(Any, value).__wrapped__)
        elif hasattr(value, "__qualname__") and _is_trusted(getattr(value, "__module__", None)):
            self.note(f"{value.__module__}.{value.__qualname__}")
            for builtin, read in _SETTINGS:
                if value is builtin:
                    self.note(repr(read()))
                    self._watch(read)
        else:
            self._add_contents(value)

    def _add_contents(self, value: Any) -> None:
        """A container, module, class or instance, which may change in place."""
        contents = _contents(value)
        self.add(value.__bases__ if isinstance(value, type) else value.__class__)
        self.add(contents)
        self._watch(lambda: _same(_contents(value), contents))


def _contents(value: Any) -> tuple[Any, ...]:
    if isinstance(value, set | frozenset):
        return tuple(sorted(cast(set[Any], value), key=repr))
    if isinstance(value, list):
        return tuple(cast(list[Any], value))
    if isinstance(value, np.ndarray):
        array = cast(NDArray[Any], value)
        return str(array.dtype), str(array.shape), array.tobytes()
    if hasattr(value.__class__, "tolist"):  # another library's array, whose repr leaves out digits
        return repr(value), repr(value.tolist())
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(value, dict):
        pairs = cast(dict[Any, Any], value).items()
    elif isinstance(value, ModuleType):
        pairs = [("", value.__name__), *_own_members(value)]
    elif isinstance(value, type):
        members = vars(value).items()
        pairs = [(name, member) for name, member in members if name[:2] != "__" or callable(member)]
    elif _stored(value, "__dict__") and not _is_trusted(value.__class__.__module__):
        pairs = vars(cast(object, value)).items()
    else:
        text = repr(value)
        slots = getattr(value.__class__, "__slots__", ())
        pairs = [(name, _stored(value, name)) for name in slots]
        pairs = [*pairs, ("", re.sub(r" at 0x\w+", "", text))]
    return tuple(part for pair in pairs for part in pair)


def _stored(value: Any, name: str) -> Any:
    try:
        return object.__getattribute__(value, name)  # which asks no `__getattr__`
    except AttributeError:
        return None


def _own_members(module: ModuleType) -> Iterator[tuple[str, Any]]:
    """Of a module that is handed around whole. Following its imports would reach all libraries."""
    for name, member in vars(module).items():
        home = getattr(member, "__module__", module.__name__)
        is_own = home == module.__name__ or isinstance(member, constexpr | dtype | Tracked)
        if is_own and name[:2] != "__" and not isinstance(member, ModuleType):
            yield name, member


def _same(now: tuple[Any, ...], before: tuple[Any, ...]) -> bool:
    return len(now) == len(before) and all(
        a is b or (isinstance(a, str | bytes) and a == b) for a, b in zip(now, before, strict=True)
    )


def fingerprint(value: Any) -> str:
    """Text that tells one constexpr value from another, and is the same in every process."""
    return Dependencies().describe(value)
