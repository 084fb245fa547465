"""Constants as JSON, which tells them apart as a specialization does: 1 from 1.0 and from True."""

import json
import pickle
import secrets
from dataclasses import dataclass
from enum import Enum
from types import ModuleType
from typing import Any, cast

import numpy as np

from ...compiler.cache import digest
from ...core.dtypes import dtype
from ...language.constants import constexpr
from ...language.kernel import KernelFunction
from ..arguments.elements import element_named, scalar_bits, scalar_from_bits
from ..arguments.views import View

Json = Any
_unpicklable: dict[int, tuple[str, Any]] = {}  # kept alive, so that no other gets the id


@dataclass(frozen=True)
class Opaque:
    """Stands for a saved object, which can be recognized but not made again."""

    text: str  # its JSON

    def __repr__(self) -> str:
        return str(next(iter(json.loads(self.text).values())))


def encode(value: Any, within: tuple[KernelFunction, ...] = ()) -> Json:
    """`within` has the functions that hold the value, which may lead back to them."""
    match value:
        case Enum():
            return {"enum": f"{type(value).__name__}.{value.name}", "value": encode(value.value)}
        case np.generic() if element := element_named(cast(Any, value).dtype):
            return {"number": element, "value": scalar_bits(element, value)}
        case None | bool() | int() | str():
            return value
        case float():
            return {"float": repr(value)}
        case constexpr():
            return encode(value.value, within)
        case tuple():
            items = [encode(item, within) for item in cast(tuple[Any, ...], value)]
            fields = getattr(cast(Any, value), "_fields", None)
            return {"record": [*map(list, zip(fields, items, strict=True))]} if fields else items
        case dtype():
            return {"dtype": str(value)}
        case KernelFunction():
            held = () if value in within else _held_by(value)
            parts = [json.dumps(encode(each, (*within, value))) for each in held]
            return {"function": value.__name__, "value": digest(value.src, *parts)}
        case ModuleType():
            return {"object": value.__name__, "value": digest(value.__name__)}
        case View():
            return {"layout": [list(value.shape), list(value.strides)]}
        case Opaque():
            return json.loads(value.text)
        case _:
            name = getattr(value, "__name__", type(value).__name__)
            return {"object": str(name), "value": _digest_of(value)}


def _held_by(function: KernelFunction) -> list[Any]:
    """What tells apart the functions that one `def` makes: their closures and defaults."""
    names = function._function.__code__.co_freevars  # pyright: ignore[reportPrivateUsage]
    return [*map(function.captured, names), *(p.default for p in function.params if p.has_default)]


def _digest_of(value: Any) -> str:
    """The pickle is only hashed. What has none is known by its identity, in this process alone."""
    try:
        return digest(pickle.dumps(value, protocol=4))
    except (pickle.PickleError, TypeError, AttributeError):
        return _unpicklable.setdefault(id(value), (secrets.token_hex(32), value))[0]


def decode(stored: Json) -> Any:
    if isinstance(stored, list):
        return tuple(map(decode, cast(list[Json], stored)))
    if not isinstance(stored, dict):
        return stored
    fields = cast(dict[str, Json], stored)
    if "float" in fields:
        return float(fields["float"])
    if "number" in fields:
        return scalar_from_bits(fields["number"], fields["value"])
    return Opaque(json.dumps(dict(sorted(fields.items(), key=lambda item: item[0] == "value"))))


def matches(stored: Json, value: Any) -> bool:
    """A program without the source gives a function's or a class's name instead."""
    if isinstance(stored, dict) and isinstance(value, str):
        return value in map(cast(dict[str, Json], stored).get, ("function", "object"))
    return json.dumps(stored, sort_keys=True) == json.dumps(encode(value), sort_keys=True)


def shown(stored: Json) -> str:
    return f"{decode(stored)!r:.200}"
