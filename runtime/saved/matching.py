"""Checks a call against all that a saved variant was compiled for."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from ...compiler.metadata import Binary
from ...core.errors import LaunchError
from ..arguments.descriptors import TensorDescriptor
from ..arguments.elements import ELEMENTS, BadArgument, argument_named, convert_scalar
from ..arguments.readers import reader_for
from ..arguments.signatures import checked_argument
from ..arguments.views import View
from .format import Kernel, Variant
from .values import Json, decode, encode, matches, shown

#: The options in which a tuner's winners differ. Among those variants, the key decides.
_OF_CONFIGS = ("num_warps", "choose_warps", "num_stages", "grf_mode")


class Descriptor(NamedTuple):
    type: str
    padding: str
    parts: tuple[Any, ...]


def read_argument(value: Any, views: list[View]) -> tuple[Any, Hashable]:
    """The value with views for its arrays, and all about it that a match may depend on."""
    if (kind := cast(Any, type(value))) is int:
        return value, value
    if isinstance(value, TensorDescriptor):
        parts, key = read_argument(tuple(value.flatten()), views)
        found = Descriptor(value.type_name(parts[0].element), value.padding, parts)
        return found, (found.type, key)
    if isinstance(value, tuple):
        pairs = [read_argument(item, views) for item in cast(tuple[Any, ...], value)]
        items, keys = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        return getattr(kind, "_make", tuple)(items), (kind, *keys)
    if view := value if isinstance(value, View) else (read := reader_for(value)) and read(value):
        views.append(view)
        place = view.device or view.queue, math.gcd(view.address, 1 << 31)
        return view, (view.element, *place, *view.shape, *view.strides)
    return value, (kind, repr(encode(value)))


def supplied(kernel: Kernel, variant: Variant, given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that the call leaves to a tuner, a heuristic or a default."""
    chosen = {name: how for name, how in variant.chosen.items() if name not in given}
    values = {name: decode(how["value"]) for name, how in chosen.items()}
    for name, how in chosen.items():
        if how["when"] is None:
            raise LaunchError(f"pass {name}, since its heuristic reads more than can be compared")
        for other, stored in how["when"].items():
            if not matches(stored, found := given.get(other, values.get(other))):
                cause = f"it was chosen for {other}={shown(stored)}, not {shown(encode(found))}"
                raise LaunchError(f"pass {name}, since {cause}")
    for name in kernel.parameters:
        if name not in given and name not in values:
            if name not in kernel.defaults:
                raise LaunchError(f"argument {name!r} is missing")
            values[name] = decode(kernel.defaults[name])
    return values


def checked_call(
    kernel: Kernel, variant: Variant, binary: Binary, values: Mapping[str, Any]
) -> tuple[list[str], list[Any]]:
    """The name of each of the binary's parameters and what it receives, if the values fit."""
    parts = [
        part
        for name in kernel.parameters
        for part in _parts(name, variant.signature[name], values[name])
    ]
    pairs = zip(parts, binary.metadata.parameters, strict=True)
    return [name for name, _ in parts], [checked_argument(*part, given) for part, given in pairs]


def _parts(name: str, stored: Json, value: Any) -> list[tuple[str, Any]]:
    with argument_named(name):
        if "constant" in stored:
            if isinstance(value, View) or not matches(stored["constant"], value):
                found = "an array" if isinstance(value, View) else shown(encode(value))
                if found == (fixed := shown(stored["constant"])):
                    raise BadArgument(f"is another {found} than it was compiled with")
                raise BadArgument(f"is {found}, but was compiled as {fixed}")
            return []
        if "descriptor" in stored:
            padding = stored["padding"] or getattr(value, "padding", "any")
            if not isinstance(value, Descriptor) or value[:2] != (stored["descriptor"], padding):
                raise BadArgument(f"must be a {stored['descriptor']} with {padding} padding")
            return [(name, part) for part in value.parts]
        if "type" in stored:
            if stored["type"].startswith("*") and not isinstance(value, View):
                raise BadArgument(f"must be an array, but is {type(value).__name__}")
            if not stored["converts"]:
                _check_type(stored["type"], value)
            elif not stored["type"].startswith("*"):
                convert_scalar(stored["type"], value, stored.get("signless", True))
            return [(name, value)]
        items, fields = stored["items"], tuple(stored["fields"])
        is_tuple = tuple in value.__class__.__mro__ and value.__class__ is not Descriptor
        if not is_tuple or len(value) != len(items) or getattr(value, "_fields", fields) != fields:
            raise BadArgument(f"must be a tuple of {', '.join(fields) or len(items)}")
    return [part for n, item in enumerate(items) for part in _parts(f"{name}[{n}]", item, value[n])]


def _check_type(expected: str, value: Any) -> None:
    """A binary's own parameters have no signs."""
    if isinstance(value, View):
        if expected.startswith("*") and f"*{value.element}" != expected:
            raise BadArgument(f"has elements of type {value.element}, but must have {expected[1:]}")
    elif isinstance(value, int | float | np.generic) and not expected.startswith("*"):
        if expected not in _types_for(value):
            raise BadArgument(f"is {value!r}, but was compiled as a number of type {expected}")
        convert_scalar(expected, value)


def _types_for(number: Any) -> tuple[str, ...]:
    """A Python number may be widened. In a narrower or unsigned type it would compute otherwise."""
    if isinstance(number, bool):
        return ("i1",)
    if isinstance(number, int):
        return ("i32", "i64") if number < 1 << 63 else ("i32", "i64", "u64")
    return ("fp32", "fp64") if isinstance(number, float) else (ELEMENTS[number.dtype],)


def rank(
    variant: Variant,
    binary: Binary,
    given: Mapping[str, Any],
    passed: Sequence[Any],
    options: Mapping[str, Any],
) -> tuple[float, ...]:
    """Lowest for the variant that the kernel itself would have run, then for the most like it."""
    distance = sum(_distance(stored, given.get(name)) for name, stored in variant.tuned_for.items())
    parameters = binary.metadata.parameters
    unusual = sum(
        each.type != ("fp32" if isinstance(value, float) else "i32")
        for each, value in zip(parameters, passed, strict=True)
    )
    hints = sum(each.divisibility > 1 for each in parameters) + binary.metadata.assumes_disjoint
    compared = options.keys() - (_OF_CONFIGS if variant.tuned_for else ())
    other_options = sum(variant.options.get(n, options[n]) != options[n] for n in compared)
    return unusual, other_options, distance > 0, len(parameters), -hints, distance


def _distance(stored: Json, value: Any) -> float:
    if type(stored) is type(value) is int and min(stored, value) > 0:
        return abs(math.log(stored) - math.log(value))
    return 0 if matches(stored, value) else 64
