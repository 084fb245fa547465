"""The Python objects that a kernel may depend on: what each holds, and whose it is."""

from __future__ import annotations

import gc
import os
import sys
from contextlib import suppress
from enum import Enum
from functools import cache
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, cast

import numpy as np

from .constants import constexpr

MISSING: Any = object()
PACKAGE = __name__.partition(".")[0]
SCALARS: frozenset[type] = frozenset({int, float, bool, complex, str, bytes, type(None), type(...)})
#: They keep no state. The cache's key covers their source.
_STATELESS = tuple(f"{PACKAGE}.{name}" for name in ("language", "ops", "core.dtypes"))
_LIBRARIES = (PACKAGE, "numpy", "ml_dtypes", "torch")
_ENDLESS = (*_LIBRARIES, "logging", "threading", "asyncio", "concurrent", "multiprocessing")
_HEAP_TYPE = 1 << 9  # the flag of a class that is not built into an extension


class Inlined:
    """A function that the front end reads itself, where it would run any other."""


def is_library(thing: ModuleType | FunctionType | type) -> bool:
    """Whether it is part of Python, this package, NumPy or PyTorch. Its name alone cannot tell."""
    if isinstance(thing, type):
        home = sys.modules.get(thing.__module__)
        is_python = bool(thing.__flags__ & _HEAP_TYPE)
        if not is_python or home is None or vars(home).get(thing.__name__) is not thing:
            return not is_python
        thing = home
    namespace = thing.__globals__ if isinstance(thing, FunctionType) else vars(thing)
    top = str(namespace.get("__name__")).partition(".")[0]
    if top not in sys.stdlib_module_names:
        return top in _LIBRARIES
    origin = getattr(namespace.get("__spec__"), "origin", None) or ""
    return origin in ("built-in", "frozen") or origin.startswith(os.path.dirname(os.__file__))


@cache
def _is_stateless(module: str | None) -> bool:
    return str(module).startswith(_STATELESS)


def is_plain(value: Any) -> bool:
    """Whether it is a value or a builtin of the language, whose meaning no program can change."""
    cls = cast(Any, type(value))
    if cls in SCALARS:
        return True
    if cls is slice:
        return is_plain((value.start, value.stop, value.step))
    if isinstance(value, tuple):
        parts = cast(tuple[Any, ...], value)
        return (cls is tuple or _is_stateless(cls.__module__)) and all(map(is_plain, parts))
    if cls is MethodType:
        return is_plain(value.__func__) and is_plain(value.__self__)
    if cls is FunctionType:
        # A user's function keeps its module's name when one of ours wraps it.
        return _is_stateless(value.__globals__.get("__name__")) and _is_stateless(value.__module__)
    if cls is constexpr:
        return is_plain(value.value)
    if issubclass(cls, type):
        return _is_stateless(value.__module__)
    is_ours = _is_stateless(cls.__module__) and not issubclass(cls, Inlined)
    return is_ours and _is_stateless(value.__module__)


def fields_of(instance: Any) -> dict[str, Any]:
    """Its attributes and its slots, read without running any code of its class."""
    cls = cast(Any, type(instance))
    found = dict(object.__getattribute__(instance, "__dict__")) if cls.__dictoffset__ else {}
    bases: Any = cls.__mro__ if hasattr(cls, "__slots__") else ()
    for members in (base.__dict__ for base in bases if base.__dict__.get("__slots__")):
        for name, slot in members.items():
            if isinstance(slot, MemberDescriptorType):
                with suppress(AttributeError):
                    found[name] = slot.__get__(instance)
    return found


def held_by(value: Any) -> list[Any]:
    """All that an object refers to, as the garbage collector sees it, less a function's globals."""
    if type(value) is FunctionType:
        shared = value.__globals__, value.__builtins__
        return [x for x in gc.get_referents(value) if x is not shared[0] and x is not shared[1]]
    cls = cast(Any, type(value))
    keys: list[Any] = [*cast(Any, dict).keys(value)] if issubclass(cls, dict) else []
    return [*keys, *gc.get_referents(value)]


def elements_of(value: Any) -> Any:
    """What an array or a buffer holds, which the garbage collector does not see. Else None."""
    if issubclass(cls := cast(Any, type(value)), np.ndarray):
        return str(value.dtype), value.shape, value.tobytes()
    if issubclass(cls, bytearray):
        return bytes(value)
    return (repr(value), repr(value.tolist())) if hasattr(cls, "tolist") else None


def is_library_instance(value: Any) -> bool:
    cls = cast(Any, type(value))
    return (
        bool(cls.__flags__ & _HEAP_TYPE) and not issubclass(cls, tuple | dict) and is_library(cls)
    )


def leads_without_end(value: Any) -> bool:
    """As a logger leads to every other logger. Within one such object, no other is followed."""
    top = str(cast(Any, type(value)).__module__).partition(".")[0]
    return top in _ENDLESS and is_library_instance(value)


_BY_IDENTITY = (type, ModuleType, CodeType, Enum, Inlined, BuiltinFunctionType)


def fingerprint(value: Any) -> tuple[Any, ...]:
    """Equal for two constants that hold the same, in one process and while they live.

    Equality will not do: 1, 1.0 and True are equal, and a class may define it as it likes.
    """
    words: list[Any] = []
    numbers: dict[int, int] = {}
    waiting = [(value, False)]
    for each, in_library in waiting:  # which grows
        cls = cast(Any, type(each))
        if cls in SCALARS:
            words.append(each if cls is int or cls is str else (repr(each),))
        elif tuple in cls.__mro__ and not cls.__dictoffset__:
            words.append((id(cls), len(each)))
            waiting += [(part, in_library) for part in each]
        elif cls is BuiltinFunctionType and not isinstance(each.__self__, ModuleType | None):
            words.append((cls, each.__name__))
            waiting.append((each.__self__, in_library))
        elif issubclass(cls, _BY_IDENTITY):
            words.append((id, id(each)))
        elif id(each) in numbers:
            words.append((numbers[id(each)], "again"))
        elif (is_its := leads_without_end(each)) and in_library:
            words.append((id, id(each)))
        else:
            numbers[id(each)] = len(numbers)
            fields = fields_of(each)
            parts = held_by(each)
            home = id(each.__globals__) if cls is FunctionType else None
            is_opaque = not parts or (len(parts) == 1 and parts[0] is cls and not fields)
            text = repr(each) if is_opaque and not hasattr(cls, "__slots__") else None
            words.append((id(cls), home, len(parts), *fields, elements_of(each), text))
            waiting += [(part, in_library or is_its) for part in parts]
    return tuple(words)
