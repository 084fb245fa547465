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
from functools import cached_property, lru_cache, partial
from itertools import count
from types import CellType, CodeType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any, cast

import numpy as np

from ...core.errors import CompilationError
from ..aggregates import is_aggregate
from ..constants import constexpr, plain
from ..context import error, warn
from ..dependencies import MISSING, fields_of, held_by, is_library, is_plain, leads_without_end
from ..reads import Reads
from ..tensors import items, tensor
from .scopes import LoopCarried, map_tensors

_ATOMS = (int, float, str, bool, bytes, type(None))
_SEQUENCES = (list, deque, bytearray)
_STATE = "<state>"  # the key of contents that can be compared, but not put back


class Place:
    """A field of an object or a module, a container's item, or a global that a function names."""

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


@lru_cache(maxsize=4096)
def _names_in(code: CodeType) -> tuple[str, ...]:
    inner = [_names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    return sum(inner, code.co_names)


def _progress(iterator: Any) -> Any:
    kind = cast(Any, type(iterator))
    frame = iterator.gi_frame if kind is GeneratorType else None
    shown = repr(iterator) if kind is count else operator.length_hint(iterator)
    return repr((shown, frame and frame.f_lasti, *map(id, held_by(iterator))))


def _contents(holder: Any) -> dict[Any, Any]:
    """What can change in an object."""
    kind = cast(Any, type(holder))
    if issubclass(kind, dict):
        return {} if holder is sys.modules else dict(cast(Any, dict).items(holder))
    if issubclass(kind, _SEQUENCES):
        return dict(enumerate(cast(Iterable[Any], holder)))
    if issubclass(kind, set):
        return {_STATE: frozenset(holder)}
    if kind is np.ndarray:
        return {_STATE: holder.tobytes()}
    if kind is FunctionType:
        names = () if is_library(holder) else _names_in(holder.__code__)
        return {name: holder.__globals__[name] for name in names if name in holder.__globals__}
    if kind is CellType:
        with suppress(ValueError):
            return {"cell_contents": holder.cell_contents}
    if issubclass(kind, type | ModuleType):
        members: dict[str, Any] = {} if is_library(holder) else dict(holder.__dict__)
        return {name: each for name, each in members.items() if name[:2] != "__"}
    if leads_without_end(holder):
        return {}
    if is_library(kind) and issubclass(kind, Iterator):
        return {_STATE: _progress(holder)}
    return fields_of(holder)


def _code_of(value: Any) -> Iterable[Any]:
    """What else runs, or is used, when an object is. None of it is replaced by a kernel."""
    kind = cast(Any, type(value))
    if kind is FunctionType:
        parts = *(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__, value.__dict__
        return () if is_plain(value) else parts
    if kind in (MethodType, partial, property, staticmethod, classmethod):
        return held_by(value)
    if issubclass(kind, type):
        return () if is_library(value) else (*value.__dict__.values(), *value.__bases__)
    return () if is_library(kind) else [kind]


def _reach(roots: Iterable[Any], skipped: Container[int] = ()) -> _Snapshot:
    """Each object within reach, by its `id`, with its contents. It ends at modules."""
    found: _Snapshot = {}
    waiting = list(roots)
    while waiting:
        value = waiting.pop()
        kind = cast(Any, type(value))
        if kind is tensor or kind in _ATOMS or id(value) in found or id(value) in skipped:
            continue
        if issubclass(kind, tuple):
            waiting += value
        elif issubclass(kind, LoopCarried | constexpr):
            waiting.append(value.value)
        else:
            found[id(value)] = value, (contents := _contents(value))
            if not issubclass(kind, ModuleType):
                waiting += *contents.values(), *_code_of(value)
    return found


def _is_same(old: Any, new: Any) -> bool:
    if old is new:
        return True
    old, new = (plain(each) if isinstance(each, _ATOMS) else each for each in (old, new))
    kind: type = old.__class__
    return kind is new.__class__ and kind in (*_ATOMS, frozenset) and bool(old == new)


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

    def __init__(self, variables: Callable[[], Iterable[Any]], reads: Reads) -> None:
        self._variables, self._reads = variables, reads
        self._hosts: dict[int, Any] = {}  # those that were there before the kernel
        self._open: list[_Snapshot] = []
        #: Of a module's members, only those that some function names are followed.
        self._modules: list[dict[str, Any]] = [sys.modules]
        self._names: set[str] = set()

    def adopt(self, value: Any) -> Any:
        """Notes a value that comes from outside the kernel, and gives it."""
        roots = [value]
        while found := _reach(roots, self._hosts):
            for key, (holder, contents) in found.items():
                self._hosts[key] = holder
                for snapshot in self._open:
                    snapshot.setdefault(key, (holder, contents))
                if type(holder) is FunctionType and not is_library(holder):
                    self._names.update(_names_in(holder.__code__))
                elif issubclass(cast(Any, type(holder)), ModuleType) and not is_library(holder):
                    self._modules.append(holder.__dict__)
            roots = self._named_members()
        return value

    def _named_members(self) -> list[Any]:
        return [each[name] for each in self._modules for name in self._names if name in each]

    def within_reach(self) -> _Snapshot:
        return _reach([*self._variables(), *self._hosts.values(), *self._named_members()])

    @contextmanager
    def isolated(self, changes: Changes, where: str) -> Generator[None]:
        """Starts from `changes`. At the end it undoes all changes, and leaves them in `changes`."""
        self._open.append(snapshot := self.within_reach())
        calls = self._reads.calls
        for place, value in changes.items():
            place.write(value)
        yield
        changes.clear()
        if self._reads.calls > calls and any(self._is_carried(x) for x, _ in snapshot.values()):
            self._reads.cannot_repeat()  # an edited function's change to it would go unseen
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

    def _is_carried(self, holder: Any) -> bool:
        """Whether even a constant in it becomes a run-time value when a region changes it."""
        return is_aggregate(holder) if id(holder) in self._hosts else not is_plain(holder)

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


@contextmanager
def applied(changes: Changes) -> Generator[None]:
    before = {place: place.read() for place in changes}
    for place, value in changes.items():
        place.write(value)
    yield
    for place, value in before.items():
        place.write(value)


def seen_after(changes: Changes, read: Callable[[], Any]) -> Any:
    """What `read` gives with the changes made, in a copy that outlasts them."""
    if not changes:
        return read()
    with applied(changes):
        return map_tensors(plain(read()), lambda each: each)
