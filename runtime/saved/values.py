"""Constants as JSON, which tells them apart as a specialization does: 1 from 1.0 and from True."""

import json
from dataclasses import dataclass
from enum import Enum
from typing import Any, cast

import numpy as np

from ...compiler.cache import digest
from ...core.dtypes import dtype
from ...language.constants import constexpr
from ...language.dependencies import fingerprint
from ...language.kernel import KernelFunction
from ..arguments.views import View

Json = Any


@dataclass(frozen=True)
class Opaque:
    """Stands for a saved object, which can be recognized but not made again."""

    text: str  # its JSON

    def __repr__(self) -> str:
        return str(next(iter(json.loads(self.text).values())))


def encode(value: Any) -> Json:
    match value:
        case Enum():
            return {"enum": f"{type(value).__name__}.{value.name}", "value": encode(value.value)}
        case np.generic():
            number = cast(Any, value)
            return {"number": f"{number.dtype}({number})", "value": number.tobytes().hex()}
        case None | bool() | int() | str():
            return value
        case float():
            return {"float": repr(value)}
        case constexpr():
            return encode(value.value)
        case tuple():
            items = [encode(item) for item in cast(tuple[Any, ...], value)]
            fields = getattr(cast(Any, value), "_fields", None)
            return {"record": [*map(list, zip(fields, items, strict=True))]} if fields else items
        case dtype():
            return {"dtype": str(value)}
        case KernelFunction():
            return {"function": value.__name__, "value": digest(value.src)}
        case View():
            return {"layout": [list(value.shape), list(value.strides)]}
        case Opaque():
            return json.loads(value.text)
        case _:
            name = getattr(value, "__name__", type(value).__name__)
            return {"object": str(name), "value": digest(fingerprint(value))}


def decode(stored: Json) -> Any:
    if isinstance(stored, list):
        return tuple(map(decode, cast(list[Json], stored)))
    if not isinstance(stored, dict):
        return stored
    fields = cast(dict[str, Json], stored)
    if "float" in fields:
        return float(fields["float"])
    return Opaque(json.dumps(dict(sorted(fields.items(), key=lambda item: item[0] == "value"))))


def matches(stored: Json, value: Any) -> bool:
    """A program without the source names a @jit function by a string."""
    if isinstance(stored, dict) and isinstance(value, str):
        return cast(dict[str, Json], stored).get("function") == value
    return json.dumps(stored, sort_keys=True) == json.dumps(encode(value), sort_keys=True)


def shown(stored: Json) -> str:
    return f"{decode(stored)!r:.200}"
