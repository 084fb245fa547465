"""Values that are known while compiling.

Inside a kernel they are plain Python values. `constexpr` only marks them on the way in.
"""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from ..core import limits
from .context import needs

T = TypeVar("T")


class constexpr:
    """As an annotation it marks a compile-time parameter. An instance acts like its value."""

    def __init__(self, value: Any) -> None:
        self.value: Any = value.value if isinstance(value, constexpr) else value

    def __class_getitem__(cls, _: Any) -> type[constexpr]:
        return cls

    def __repr__(self) -> str:
        return f"constexpr[{self.value!r}]"

    def __getattr__(self, name: str) -> Any:
        if name == "value" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.value, name)


def _forward(function: Callable[..., Any], wrap: bool, swap: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        values = [each.value if isinstance(each, constexpr) else each for each in operands]
        result = function(*(reversed(values) if swap else values))
        return constexpr(result) if wrap else result

    return method


for _name in "add sub mul truediv floordiv mod pow and or xor lshift rshift".split():  # noqa: SIM905
    _function = getattr(operator, f"__{_name}__")
    setattr(constexpr, f"__{_name}__", _forward(_function, wrap=True))
    setattr(constexpr, f"__r{_name}__", _forward(_function, wrap=True, swap=True))
for _name in "neg pos invert abs eq ne lt le gt ge getitem index call".split():  # noqa: SIM905
    _wrap = _name in ("neg", "pos", "invert", "abs")
    setattr(constexpr, f"__{_name}__", _forward(getattr(operator, f"__{_name}__"), _wrap))
for _function in (bool, int, float, hash, len, iter):
    setattr(constexpr, f"__{_function.__name__}__", _forward(_function, wrap=False))


class _Marked:
    """Passes for a `constexpr`. To inherit from it would make PyTorch take a number for a list."""

    @property
    def __class__(self) -> type:  # pyright: ignore[reportIncompatibleMethodOverride]
        return constexpr

    @property
    def value(self) -> Any:
        return cast(Any, self).__getnewargs__()[0]

    def __reduce__(self) -> Any:
        return marked, (self.value,)


class _Int(_Marked, int): ...


class _Float(_Marked, float): ...


class _Str(_Marked, str): ...


def marked(value: Any) -> Any:
    """Makes each int, float or string a `constexpr` that is still of its own type too."""
    if isinstance(value, tuple):
        return retuple(value, map(marked, cast(tuple[Any, ...], value)))
    kinds: dict[type, type] = {int: _Int, float: _Float, str: _Str}
    return kinds[value.__class__](value) if value.__class__ in kinds else value


@dataclass(frozen=True)
class constexpr_type:
    """The `.type` of a constant."""

    value: Any


class tuple_type:
    """The `.type` of a tuple."""

    def __init__(self, types: Iterable[Any], fields: Iterable[str] | None = None) -> None:
        self.types, self.fields = list(types), fields and list(fields)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple_type) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(self.types))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.types)

    def __getitem__(self, index: int) -> Any:
        return self.types[index]


class const:
    """As an annotation it marks a pointer that the kernel may not store through."""


class PropagateNan(Enum):
    NONE = 0
    ALL = 0xFFFF


def retuple(model: Any, items: Iterable[Any]) -> tuple[Any, ...]:
    """A tuple of the items, with the model's field names if it has them."""
    return model._make(items) if hasattr(model, "_fields") else tuple(items)


def plain(value: Any) -> Any:
    """A value as a kernel holds it: without `constexpr`, and with tuples for lists."""
    if isinstance(value, constexpr):
        value = value.value
    if isinstance(value, tuple | list):
        return retuple(value, map(plain, cast(Iterable[Any], value)))
    return cast(Any, value).item() if isinstance(value, np.generic) else value


def constexpr_function(fn: Callable[..., T]) -> Callable[..., T]:
    """Marks a Python function that kernels call on constants, while they are compiled."""

    @wraps(fn)
    def call(*args: Any, **kwargs: Any) -> T:
        return fn(*map(plain, args), **{name: plain(value) for name, value in kwargs.items()})

    vars(call)["fn"] = fn
    return call


def must_use_result(target: Any, reason: str = "") -> Any:
    """Makes it an error to drop a function's result. It may be given a note to show."""
    if isinstance(target, str):

        def mark(fn: Any) -> Any:
            return must_use_result(fn, target)

        return mark
    target._must_use_result = reason
    return target


class _Bounds:
    def __init__(self, arg1: Any, arg2: Any = None, step: Any = None) -> None:
        self.start, self.end = (0, arg1) if arg2 is None else (arg1, arg2)
        self.step = 1 if step is None else step

    def _numbers(self) -> builtins.range:
        numbers = builtins.range(self.start, self.end, self.step)
        if numbers[limits.MAX_UNROLLED_ITERATIONS :]:
            raise needs(f"at most {limits.MAX_UNROLLED_ITERATIONS} items", f"got {numbers}")
        return numbers

    def __iter__(self) -> Iterator[int]:
        return iter(self._numbers())

    def __reversed__(self) -> Iterator[int]:
        return reversed(self._numbers())


class static_range(_Bounds):
    """Like `range`, with constant bounds. The loop is unrolled, so its variable is a constant."""


class range(_Bounds):
    """Python's `range` with hints. `num_stages` is the depth of prefetch for the loop's loads."""

    def __init__(
        self,
        arg1: Any,
        arg2: Any = None,
        step: Any = None,
        num_stages: Any = None,
        loop_unroll_factor: Any = None,
        disallow_acc_multi_buffer: bool = False,
        flatten: bool = False,
        warp_specialize: bool = False,
        disable_licm: bool = False,
    ) -> None:
        super().__init__(arg1, arg2, step)
        self.hints = {"num_stages": num_stages, "loop_unroll_factor": loop_unroll_factor}


class condition:
    """The condition of a `while`, with a hint."""

    def __init__(self, arg1: Any, disable_licm: bool = False) -> None:
        self.condition = arg1
