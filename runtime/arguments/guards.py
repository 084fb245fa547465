"""Writes a function that tests whether a call's arguments are like those of an example.

No text of the caller's gets into the source: every value stands there by a name of ours.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from inspect import ismodule
from types import CodeType, FunctionType
from typing import Any, NamedTuple, cast

import numpy as np

from ...core.dtypes import dtype
from ...language.dependencies import fingerprint
from ...language.kernel import KernelFunction
from . import pytorch
from .readers import DATA_OFFSET, READERS, TENSOR_TYPES, word_at
from .views import View


class Unusual(Exception):
    """There are no guards for a value of this kind."""


class Array(NamedTuple):
    """The source of what is known of an array, once its guards have held."""

    passed: str  # its view, or for a direct call its address
    address: str


def identity(value: Any, describe: Callable[[Any], Hashable] = fingerprint) -> Hashable:
    """Equality will not do: 1, 1.0 and True are equal, and so are 0.0 and -0.0."""
    cls = cast(Any, type(value))
    if cls in (str, dtype) or value is None or issubclass(cls, KernelFunction):
        return value
    return (repr(value) if cls in (bool, float) else describe(value),)


class Guards:
    """Where a guard fails or raises, the function does nothing. The general path finds out why."""

    def __init__(self, is_direct: bool) -> None:
        #: Whether the arrays are the host's, and only their addresses are needed.
        self.is_direct = is_direct
        self._scope: dict[str, Any] = {}
        self._names: dict[object, str] = {}
        self._guards: list[str] = []
        self._actions: list[str] = []
        self._read_only: dict[str, str] = {}  # each array's test, by what is passed for it

    def name(self, value: Any) -> str:
        """A global that holds the value. Equal numbers get one each, so the source is the same."""
        key = id(value) if callable(value) or ismodule(value) else object()
        self._scope[name := self._names.setdefault(key, f"k{len(self._scope)}")] = value
        return name

    def let(self, expression: str) -> str:
        """A variable that holds its value."""
        self._guards.append(f"{(name := f'v{len(self._guards)}')} = {expression}")
        return name

    def unpack(self, expression: str, count: int) -> list[str]:
        names = [f"v{len(self._guards)}_{n}" for n in range(count)]
        self._guards.append(f"[{', '.join(names)}] = {expression}")
        return names

    def require(self, *tests: str) -> None:
        if (guard := f"if not ({' and '.join(tests)}): break") not in self._guards:
            self._guards.append(guard)

    def then(self, statement: str) -> None:
        """Runs after all guards."""
        self._actions.append(statement)

    def same_type(self, x: str, value: Any) -> None:
        self.require(f"type({x}) is {self.name(type(value))}")

    def same(self, x: str, value: Any, describe: Callable[[Any], Hashable] = fingerprint) -> None:
        cls = cast(Any, type(value))
        if value is None or cls is bool:
            return self.require(f"{x} is {value}")
        self.same_type(x, value)
        if cls in (int, str) or (cls is float and abs(value) > 0):
            return self.require(f"{x} == {self.name(value)}")
        found = f"{self.name(identity)}({x}, {self.name(describe)})"
        return self.require(f"{found} == {self.name(identity(value, describe))}")

    def keywords(self, expression: str, names: Sequence[str]) -> list[str]:
        """The values of a dictionary that has just these keys."""
        if not names:
            self.require(f"not {expression}")
            return []
        self.require(f"[*{expression}] == {self.name([*names])}")
        return self.unpack(f"{expression}.values()", len(names))

    def array(self, x: str, value: Any, with_layout: bool = False) -> Array:
        """Of the same class, element type and place. The caller sees to its alignment."""
        if not (read := READERS.get(cls := cast(Any, type(value)))):
            raise Unusual
        self.same_type(x, value)
        if self.is_direct and isinstance(value, np.ndarray):
            return self._numpy(x, value, with_layout)
        if self.is_direct and cls in TENSOR_TYPES:
            return self._tensor(x, value, with_layout)
        view, seen = read(value), self.let(f"{self.name(read)}({x})")
        for part in ("element", "device", "queue", *["layout"] * with_layout):
            self.require(f"{seen}.{part} == {self.name(getattr(view, part))}")
        passed = f"{seen}.address" if self.is_direct else seen
        self._read_only[passed] = f"{seen}.readonly"
        return Array(passed, f"{seen}.address")

    def _numpy(self, x: str, array: Any, with_layout: bool) -> Array:
        for part in ("dtype", *["shape", "strides"] * with_layout):
            self.require(f"{x}.{part} == {self.name(getattr(array, part))}")
        address = self.let(f"{self.name(word_at)}(id({x}) + {DATA_OFFSET}).value")
        self._read_only[address] = f"not {x}.flags.writeable"
        return Array(address, address)

    def _tensor(self, x: str, tensor: Any, with_layout: bool) -> Array:
        self.require(f"{x}.dtype is {self.name(tensor.dtype)}", f"{x}.is_cpu", f"not {x}.is_neg()")
        if with_layout:
            self.require(f"{x}.shape == {self.name(tuple(tensor.shape))}")
            self.require(f"{x}.stride() == {self.name(tensor.stride())}")
        return Array(address := self.tensor_address(x), address)

    def tensor_address(self, x: str) -> str:
        self.require(pytorch.untransformed(self.name))
        address = self.let(f"{x}.data_ptr()")
        self.require(
            f"{address} >= {pytorch.LOW} or not {self.name(pytorch.lacks_memory)}({x}, {address})"
        )
        return address

    def writable(self, passed: str) -> None:
        if is_read_only := self._read_only.get(passed):
            self.require(f"not ({is_read_only})")

    def function(self, parameters: str, result: str, otherwise: str = "None") -> Callable[..., Any]:
        lines = [f"def warm({parameters}):", " while True:", "  try:"]
        lines += [*(f"   {line}" for line in self._guards), "  except Exception: break"]
        lines += [*(f"  {line}" for line in self._actions), f"  return {result}"]
        code = _compiled("\n".join([*lines, f" return {otherwise}"]))
        return FunctionType(code.replace(), self._scope)  # Python adapts a copy to its own globals


@lru_cache(maxsize=1024)
def _compiled(source: str) -> CodeType:
    """Calls that differ only in their values, such as a cache's length, have one source."""
    exec(compile(source, "<warm launch>", "exec"), scope := dict[str, Any]())
    return scope["warm"].__code__


def is_on_host(values: Sequence[Any]) -> bool:
    """Of a launch's views and numbers."""
    return not any(x.device or x.queue is not None for x in values if isinstance(x, View))
