"""Aggregates that may be one object at run time, though they are two while compiling.

A variable that a run-time branch or loop assigns gets a copy of its aggregate. A later change to
the copy misses the original, and the reverse. Reading the one that has missed it is an error.
"""

from collections.abc import Generator, Iterable, Mapping
from contextlib import contextmanager
from itertools import count, permutations, product
from typing import Any
from weakref import WeakValueDictionary

from ..aggregates import is_aggregate
from ..context import error
from ..dependencies import MISSING
from ..tensors import items

#: The indices and field names that lead to an aggregate.
Path = tuple[Any, ...]
#: What may hold at a point of the kernel. Two aggregates' numbers say that they are one object.
#: A number and a field's name say that the field has missed a change.
Facts = frozenset[tuple[Any, Any]]


def aggregates_in(value: Any, within: tuple[int, ...] = ()) -> dict[Path, Any]:
    found: dict[Path, Any] = {}
    parts: Iterable[tuple[Any, Any]] = ()
    if isinstance(value, tuple):
        parts = enumerate(items(value))
    elif is_aggregate(value) and id(value) not in within:
        found[()], parts, within = value, value.__dict__.items(), (*within, id(value))
    for key, part in parts:
        found |= {(key, *path): each for path, each in aggregates_in(part, within).items()}
    return found


def renamed(facts: Facts, originals: Mapping[Any, Any]) -> Facts:
    """The facts about the keys of `originals`, if each is the object that its value stands for."""
    names: dict[Any, list[Any]] = {}
    for name, original in originals.items():
        names.setdefault(original, []).append(name)
    found = {pair for same in names.values() for pair in permutations(same, 2)}
    for x, y in facts:
        found.update(product(names.get(x, ()), [y] if isinstance(y, str) else names.get(y, ())))
    return frozenset(found)


class Aliases:
    def __init__(self) -> None:
        self.facts: Facts = frozenset()
        self._objects = WeakValueDictionary[int, Any]()  # so that facts end with their objects
        self._numbers: dict[int, int] = {}  # by `id`
        self._counter = count(1)

    def number(self, aggregate: Any) -> int:
        if self._objects.get(number := self._numbers.get(id(aggregate), 0)) is not aggregate:
            number = self._numbers[id(aggregate)] = next(self._counter)
            self._objects[number] = aggregate
        return number

    def unchanged(self) -> dict[Any, Any]:
        """For `renamed`: each aggregate that is left stands for itself."""
        return {number: number for number in self._objects}

    def after_copying(self, facts: Facts, pairs: Iterable[tuple[Any, Any]]) -> Facts:
        """Each pair is a copy and its original."""
        originals = {self.number(copy): self.number(original) for copy, original in pairs}
        return renamed(facts, self.unchanged() | originals) if originals else facts

    def read(self, value: Any, field: str | None = None) -> None:
        """Of one field of an aggregate, or else of all in a value."""
        for each in aggregates_in(value).values() if self.facts else ():
            for name in each.__dict__:
                is_read = field is None or (each is value and name == field)
                if is_read and (self.number(each), name) in self.facts:
                    kind = each.__class__.__name__
                    raise error(
                        f"the field `{name}` of this {kind} may have changed through another name",
                        "an aggregate that is assigned in a run-time `if` or loop becomes a copy",
                        "use one name for it from there on, or change it without assigning it",
                    )

    @contextmanager
    def call(self, operands: tuple[Any, ...]) -> Generator[None]:
        """Around a Python function, which may read its operands and change any aggregate."""
        self.read(operands)
        aliased = {x: self._objects.get(x) for x, y in self.facts if not isinstance(y, str)}
        before = [(x, each, dict(each.__dict__)) for x, each in aliased.items() if each is not None]
        yield
        for number, each, old in before:
            new = each.__dict__
            if changed := [k for k in old | new if old.get(k, MISSING) is not new.get(k, MISSING)]:
                others = [y for x, y in self.facts if x == number and not isinstance(y, str)]
                self.facts |= {*product(others, changed)}
