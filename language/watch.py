"""Notices that something which a kernel read has changed, without running the program's code."""

from __future__ import annotations

import dis
import gc
import os
import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import chain
from operator import is_
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any, cast

from .constants import constexpr
from .dependencies import (
    MISSING,
    PACKAGE,
    SCALARS,
    Inlined,
    elements_of,
    fields_of,
    held_by,
    is_library,
    is_library_instance,
    is_plain,
    leads_without_end,
)

_HOLDS_OBJECTS = 1 << 14  # the flag of a class whose instances the garbage collector follows


class Watch:
    """A name or an attribute that the front end read is watched by itself.

    Of a Python function that it called, all that the function could reach is watched.
    """

    def __init__(self) -> None:
        self._names: dict[tuple[int, str], tuple[dict[str, Any], str, Any]] = {}
        self._checks: dict[Any, Callable[[], bool]] = {}  # each says whether it has changed
        self._roots: list[Any] = []

    def __reduce__(self) -> Any:
        return Watch, ()  # another process has other objects

    def changed(self) -> bool:
        for namespace, name, value in self._names.values():
            if namespace.get(name, MISSING) is not value:
                return True
        for check in self._checks.values():  # noqa: SIM110 (any() would slow each launch)
            if check():
                return True
        return False

    def name(self, namespace: dict[str, Any], name: str) -> Any:
        """Also one that is missing, which a notebook's next cell may define."""
        value = namespace.get(name, MISSING)
        self._names.setdefault((id(namespace), name), (namespace, name, value))
        return value

    def attribute(self, owner: Any, name: str, value: Any) -> None:
        self._checks.setdefault(
            (id(owner), name), lambda: getattr(owner, name, MISSING) is not value
        )

    def answer(self, question: Callable[..., Any], arguments: tuple[Any, ...], value: Any) -> None:
        self._checks.setdefault((question, arguments), lambda: question(*arguments) != value)

    def cell(self, cell: Any) -> None:
        before = gc.get_referents(cell)  # nothing, if it is empty
        self._checks.setdefault(id(cell), lambda: not _same(gc.get_referents(cell), before))

    def reachable(self, value: Any) -> None:
        self._roots.append(value)

    def start(self) -> None:
        """Takes the objects as they are now, after any change that the kernel's own calls made."""
        seen: dict[int, Any] = {}
        holders: list[Any] = []
        waiting, self._roots = [(root, False) for root in self._roots], []
        for value, in_library in waiting:  # which grows
            cls = cast(Any, type(value))
            if cls in SCALARS or cls is CodeType or id(value) in seen:
                continue
            if (is_its := leads_without_end(value)) and in_library:
                continue
            seen[id(value)] = value
            parts = self._parts(value, holders)
            waiting += [(part, in_library or is_its) for part in parts]
        if holders:
            dicts = [holder for holder in holders if isinstance(holder, dict)]  # pyright: ignore[reportUnknownVariableType]

            def now() -> list[Any]:
                return [*gc.get_referents(*holders), *chain(*map(dict.keys, dicts))]  # pyright: ignore

            before = now()
            self._checks[now] = lambda: not _same(now(), before)

    def _parts(self, value: Any, holders: list[Any]) -> list[Any]:
        """Watches one object, and gives those that it leads to."""
        cls = cast(Any, type(value))
        if issubclass(cls, Inlined) or (cls not in (constexpr, tuple) and is_plain(value)):
            return []
        if value is sys.modules:  # which leads to everything
            return []
        if cls is BuiltinFunctionType and isinstance(value.__self__, ModuleType):
            return []
        if issubclass(cls, ModuleType):
            if is_library(value):
                self._environment()
                return []
            holders.append(namespace := value.__dict__)  # which may get a name that was asked for
            return [namespace[name] for name in _own_names(value)]
        if issubclass(cls, type) and is_library(value):
            return []
        if (elements := elements_of(value)) is not None:
            self._checks[id(value)] = lambda: elements_of(value) != elements
            return []
        if not issubclass(cls, type):
            fields_of(value)  # which gives an instance the dictionary that it may get later
        read: list[Any] = []
        if cls is FunctionType and is_library(value):
            if not value.__globals__["__name__"].startswith(PACKAGE):
                self._environment()
            return [*(value.__closure__ or ()), *value.__dict__.values()]
        if cls is FunctionType:
            read = [*self._read_by(value)]
        elif is_library_instance(value) and not cls.__module__.startswith(f"{PACKAGE}.language"):
            self._environment()
        if cls is not tuple and cast(Any, cls).__flags__ & _HOLDS_OBJECTS:
            holders.append(value)
        return [*held_by(value), *read]

    def _environment(self) -> None:
        """For a library's code, which is not followed, and may read any variable."""
        if "environment" not in self._checks:
            variables: dict[Any, Any] = vars(os.environ)["_data"]  # compared in a microsecond
            before = dict(variables)
            self._checks["environment"] = lambda: variables != before

    def _read_by(self, function: FunctionType) -> Iterator[Any]:
        for opname, root, *attributes in dict.fromkeys(_dotted_names(function.__code__)):
            if opname == "IMPORT_NAME":
                package = str(function.__globals__.get("__package__"))
                yield from (self.name(sys.modules, name) for name in (root, f"{package}.{root}"))
                continue
            value = self.name(function.__globals__, root)
            while attributes and isinstance(value, ModuleType):
                value = self.name(vars(value), attributes.pop(0))
            if root == "__import__" or value is import_module or value is sys.modules:
                names = [each for each in function.__code__.co_consts if isinstance(each, str)]
                yield from (self.name(sys.modules, name) for name in names)
            yield function.__globals__ if root in ("globals", "eval", "exec") else value


def _same(now: list[Any], before: list[Any]) -> bool:
    return len(now) == len(before) and all(map(is_, now, before))


def _dotted_names(code: CodeType) -> Iterator[tuple[str, ...]]:
    """How the code gets each global or import, its name, and the attributes read from it."""
    path: tuple[str, ...] = ()
    for instruction in dis.get_instructions(code):
        kind, name = instruction.opname, instruction.argval
        if path and kind in ("LOAD_ATTR", "LOAD_METHOD"):
            path += (name,)
        elif kind != "EXTENDED_ARG":
            yield from [path] if path else []
            path = (kind, name) if kind in ("LOAD_GLOBAL", "LOAD_NAME", "IMPORT_NAME") else ()
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _dotted_names(inner)


def _own_names(module: ModuleType) -> Iterator[str]:
    """Of a module that is handed around whole. Following its imports would reach all libraries."""
    for name, member in list(vars(module).items()):
        is_imported = (
            sys.modules.get(member.__name__) is member
            and not member.__name__.startswith(f"{module.__name__}.")
            if isinstance(member, ModuleType)
            else isinstance(member, type) and member.__module__ != module.__name__
        )
        if not is_imported and (name[:2] != "__" or name == "__getattr__"):
            yield name
