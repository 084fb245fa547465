"""Variables, and how their values meet after a branch or around a loop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from ..aggregates import fields_of, is_aggregate, with_fields
from ..constants import retuple
from ..context import translation
from ..dependencies import MISSING
from ..tensors import Number, converted, dtype_of, holds, promote, tensor, to_tensor

Scope = dict[str, Any]


@dataclass
class Unavailable:
    """Stands for a variable that is an error to read."""

    message: str
    note: str


@dataclass
class LoopCarried:
    """A variable's value at the start of a loop's iteration."""

    value: Any
    was_read: bool = False


class Mismatch(Exception):
    """Two values cannot be one variable."""


def lookup(scopes: list[Scope], name: str) -> Any:
    for scope in reversed(scopes):
        if (value := scope.get(name, MISSING)) is not MISSING:
            if isinstance(value, LoopCarried):
                value.was_read = True
                return value.value
            return value
    return MISSING


def at_run_time(value: Any) -> Any:
    """What a variable holds once it is assigned: numbers become scalars of their own dtype."""
    if isinstance(value, tuple):
        return retuple(value, map(at_run_time, cast(tuple[Any, ...], value)))
    return to_tensor(value) if isinstance(value, Number) else value


def combine(a: Any, b: Any, join: Callable[[tensor, tensor], tensor]) -> Any:
    """A value shaped like both, with `join` of each pair of tensors in them."""
    if isinstance(a, tuple) and isinstance(b, tuple):
        left, right = cast(tuple[Any, ...], a), cast(tuple[Any, ...], b)
        if len(left) != len(right):
            raise Mismatch
        return retuple(left, [combine(x, y, join) for x, y in zip(left, right, strict=True)])
    return _combine_items(a, b, join)


def _combine_items(a: Any, b: Any, join: Callable[[tensor, tensor], tensor]) -> Any:
    if is_aggregate(a) and a.__class__ is b.__class__:
        pairs = [(name, x, fields_of(b).get(name)) for name, x in fields_of(a).items()]
        return with_fields(a, {name: combine(x, y, join) for name, x, y in pairs})
    if not isinstance(a, tensor) and not isinstance(b, tensor):
        if a is b or translation().reads.call(_are_alike, (a, b), {}):
            return a
        if not isinstance(a, Number) or not isinstance(b, Number):
            raise Mismatch
        a, b = promote(a, b)
    x, y = _like(a, b), _like(b, a)
    if x.dtype != y.dtype or x.shape != y.shape:
        raise Mismatch
    return join(x, y)


def _are_alike(a: Any, b: Any) -> bool:
    return bool(a.__class__ is b.__class__ and repr(a) == repr(b) and a == b)


def _like(value: Any, model: tensor) -> tensor:
    """A number takes the type of the tensor that it meets, if it loses nothing by that."""
    if isinstance(value, tensor):
        return value
    if isinstance(value, Number):
        integer = model.dtype.is_int() and dtype_of(value).is_int()
        if model.dtype.is_floating() or (integer and holds(model.dtype, value)):
            return converted(value, model.dtype, model.shape)
    raise Mismatch


def map_tensors(value: Any, change: Callable[[tensor], tensor]) -> Any:
    return combine(value, value, lambda each, _: change(each))
