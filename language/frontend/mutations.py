"""Python objects that change inside a run-time branch or loop.

A region is translated once, however often it runs. So its changes to objects are found by comparing
them before and after, are undone, and are then merged or carried like assignments to variables.
"""

from __future__ import annotations

import operator
import sys
from collections import deque
from collections.abc import Callable, Container, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, cast

import numpy as np

from ...core.errors import CompilationError
from ..aggregates import is_aggregate
from ..constants import constexpr, plain
from ..context import error, warn
from ..dependencies import MISSING, fields_of
from ..tensors import items, tensor
from .scopes import LoopCarried, map_tensors

_ATOMS = (int, float, str, bool, bytes, type(None))
_SEQUENCES = (list, deque, bytearray)
#: Their objects and functions hold nothing of a kernel's.
_LIBRARIES = {__name__.partition(".")[0], "numpy", "torch", *sys.stdlib_module_names}
_STATE = "<state>"  # the key of contents that can be compared, but not put back


class Place:
    """An object's field, a container's item, or a global that a function names."""

    def __init__(self, holder: Any, key: Any) -> None:
        self.holder, self.key = holder, key

    def __hash__(self) -> int:
        return hash((id(self.holder), self.key))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and self.holder is other.holder and self.key == other.key

    def __str__(self) -> str:
        kind = self.holder.__class__.__name__
        if isinstance(self.holder, FunctionType | CellType):
            return f"the global `{self.key}`" if kind == "function" else "a captured variable"
        if self.key is _STATE:
            return f"an object of type {kind}"
        if isinstance(self.holder, (dict, *_SEQUENCES)):
            return f"the item {self.key!r} of a {kind}"
        return f"the field `{self.key}` of {getattr(self.holder, '__name__', kind)}"

    def read(self) -> Any:
        return _contents(self.holder).get(self.key, MISSING)

    def write(self, value: Any) -> None:
        holder: Any = self.holder
        if isinstance(self.holder, FunctionType):
            holder.__globals__[self.key] = value
        elif isinstance(self.holder, (dict, *_SEQUENCES)):
            holder[self.key] = value
        elif isinstance(self.holder, type):
            setattr(holder, self.key, value)
        else:
            object.__setattr__(holder, self.key, value)


Changes = dict[Place, Any]
_Snapshot = dict[int, tuple[Any, dict[Any, Any]]]


def _is_foreign(thing: Any) -> bool:
    return str(thing.__module__).partition(".")[0] in _LIBRARIES


def _contents(holder: Any) -> dict[Any, Any]:
    """What can change in an object."""
    kind: type = holder.__class__
    if issubclass(kind, dict):
        return dict(holder)
    if issubclass(kind, _SEQUENCES):
        return dict(enumerate(cast(Iterable[Any], holder)))
    if issubclass(kind, set):
        return {_STATE: frozenset(holder)}
    if kind is np.ndarray:
        return {_STATE: holder.tobytes()}
    if kind is FunctionType:
        names = () if _is_foreign(holder) else holder.__code__.co_names
        return {name: holder.__globals__[name] for name in names if name in holder.__globals__}
    if kind is CellType:
        with suppress(ValueError):
            return {"cell_contents": holder.cell_contents}
    if issubclass(kind, type):
        members = () if _is_foreign(holder) else vars(cast(type, holder)).items()
        return {name: each for name, each in members if name[:2] != "__" and not callable(each)}
    if issubclass(kind, ModuleType):
        return {}
    if _is_foreign(kind) and kind is not SimpleNamespace:
        return {_STATE: operator.length_hint(holder)} if issubclass(kind, Iterator) else {}
    return fields_of(holder)


def _reach(roots: Iterable[Any], skipped: Container[int] = ()) -> _Snapshot:
    """Each object within reach, by its `id`, with its contents."""
    found: _Snapshot = {}
    waiting = list(roots)
    while waiting:
        value = waiting.pop()
        kind: type = value.__class__
        if kind is tensor or kind in _ATOMS or id(value) in found or id(value) in skipped:
            continue
        if issubclass(kind, tuple):
            waiting += value
        elif issubclass(kind, LoopCarried | constexpr):
            waiting.append(value.value)
        elif kind is MethodType:
            waiting += value.__func__, value.__self__
        elif kind is partial:
            waiting += value.func, value.args, value.keywords
        else:
            found[id(value)] = value, (contents := _contents(value))
            waiting += contents.values()
            if kind is FunctionType and not _is_foreign(value):
                waiting += value.__closure__ or ()
    return found


def _is_same(old: Any, new: Any) -> bool:
    old, new = (plain(each) if isinstance(each, _ATOMS) else each for each in (old, new))
    kind: type = old.__class__
    return old is new or (kind is new.__class__ and kind in (*_ATOMS, frozenset) and old == new)


def _has_tensors(value: Any) -> bool:
    inside = [each for _, contents in _reach([value]).values() for each in contents.values()]
    return any(isinstance(each, tensor) for part in (value, *inside) for each in _leaves(part))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for each in items(value):
            yield from _leaves(each)
    else:
        yield value


def cannot_change(place: Place, how: str, where: str) -> CompilationError:
    note = "there, a tensor may only be replaced with another of its dtype and shape"
    return error(f"{place} {how} in {where}", note)


class Objects:
    """The Python objects that the open functions can reach."""

    def __init__(self, variables: Callable[[], Iterable[Any]]) -> None:
        self._variables = variables
        self._hosts: dict[int, Any] = {}  # those that were there before the kernel
        self._open: list[_Snapshot] = []

    def adopt(self, value: Any) -> Any:
        """Notes a value that comes from outside the kernel, and gives it."""
        for key, entry in _reach([value], self._hosts).items():
            self._hosts[key] = entry[0]
            for snapshot in self._open:
                snapshot.setdefault(key, entry)
        return value

    @contextmanager
    def isolated(self, changes: Changes, where: str) -> Generator[None]:
        """Starts from `changes`. At the end it undoes all changes, and leaves them in `changes`."""
        self._open.append(_reach([*self._variables(), *self._hosts.values()]))
        for place, value in changes.items():
            place.write(value)
        yield
        changes.clear()
        for holder, before in self._open.pop().values():
            after = _contents(holder)
            for key in before | after:
                old, new = before.get(key, MISSING), after.get(key, MISSING)
                if _is_same(old, new) or self._is_static(place := Place(holder, key), old, new):
                    continue
                if key is _STATE or old is MISSING or new is MISSING:
                    how = "is added" if old is MISSING else "is removed"
                    raise cannot_change(place, "is changed" if key is _STATE else how, where)
                changes[place] = new
                place.write(old)

    @contextmanager
    def unchanged(self, where: str) -> Generator[None]:
        changes: Changes = {}
        with self.isolated(changes, where):
            yield
        for place in changes:
            raise error(f"{place} cannot be changed in {where}")

    def _is_static(self, place: Place, old: Any, new: Any) -> bool:
        """Whether a change belongs to compile time, like a helper's table of earlier answers."""
        holder = place.holder
        if _has_tensors((old, new)):
            return False
        if isinstance(getattr(holder.__class__, str(place.key), None), cached_property):
            return True
        if id(holder) not in self._hosts or is_aggregate(holder):
            return False
        if old is not MISSING:
            warn(f"{place} changes once, at compile time, however often this branch or loop runs")
        return True


def seen_after(changes: Changes, read: Callable[[], Any]) -> Any:
    """What `read` gives with the changes made, in a copy that outlasts them."""
    if not changes:
        return read()
    before = {place: place.read() for place in changes}
    for place, value in changes.items():
        place.write(value)
    found = map_tensors(plain(read()), lambda each: each)
    for place, value in before.items():
        place.write(value)
    return found
