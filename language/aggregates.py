"""Classes whose instances are values in a kernel."""

from __future__ import annotations

import inspect
import re
from typing import Any, TypeVar, cast

from .constants import marked, plain
from .context import builtin, error

T = TypeVar("T")


def is_aggregate(value: Any) -> bool:
    """Whether a value is made of its attributes, which loops and branches then carry one by one."""
    return hasattr(cast(Any, type(value)), "__triton_aggregate__")


def _fields(cls: type) -> dict[str, Any]:
    """Each with its annotation."""
    annotations = map(inspect.get_annotations, reversed(cls.__mro__))
    return {name: annotation for each in annotations for name, annotation in each.items()}


def _held(instance: object, fields: dict[str, Any]) -> dict[str, Any]:
    declared = _fields(type(instance))
    return {
        name: marked(value) if re.search("constexpr|tuple", str(declared.get(name))) else value
        for name, value in fields.items()
    }


def _initialize(self: Any, *args: Any, **kwargs: Any) -> None:
    cls: type = self.__class__
    names = _fields(cls)
    given = dict(zip(names, args, strict=False))
    if len(args) > len(names) or kwargs.keys() - (names.keys() - given.keys()):
        raise error(f"{cls.__name__} takes one value for each of its fields: {', '.join(names)}")
    given |= kwargs
    for name in names:
        if name not in given and not hasattr(cls, name):
            raise error(f"{cls.__name__} needs a value for its field `{name}`")
    values = {name: plain(given[name] if name in given else getattr(cls, name)) for name in names}
    for name, value in _held(self, values).items():
        setattr(self, name, value)


def aggregate(cls: type[T]) -> type[T]:
    """Makes a class a record of its annotated fields. Its methods may be @jit functions."""
    members: dict[str, Any] = {"__triton_aggregate__": True}
    if cls.__init__ is object.__init__:
        members["__init__"] = _initialize
    for name, member in members.items():
        setattr(cls, name, member)
    return cls


def fields_of(instance: object) -> dict[str, Any]:
    return {name: plain(value) for name, value in vars(instance).items()}


def with_fields(instance: T, fields: dict[str, Any]) -> T:
    copy = object.__new__(type(instance))
    vars(copy).update(vars(instance) | _held(instance, fields))
    return copy


@builtin
def aggregate_replace(instance: Any, **changes: Any) -> Any:
    """A copy of an aggregate, with some fields changed."""
    if not is_aggregate(instance):
        raise error(f"aggregate_replace needs an aggregate, but got {instance!r}")
    for name in changes.keys() - fields_of(instance).keys():
        raise error(f"{instance.__class__.__name__} has no field `{name}`")
    return with_fields(instance, changes)
