"""An array as a plan sees it: a shape, strides and a type, with no memory. And checks of it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import zip_longest
from math import prod
from numbers import Integral, Real
from typing import Any, cast

import numpy as np

from ..core.errors import LaunchError
from ..runtime.arguments.elements import FORMATS, SIZES, numpy_dtype
from ..runtime.arguments.views import View, row_major

Shape = tuple[int, ...]
FLOATS = ("fp32", "fp16", "bf16")
ALL_FLOATS = (*FLOATS, "fp64")
INDICES = ("i32", "i64")


def argument_error(name: str, predicate: str) -> LaunchError:
    return LaunchError(f"argument {name!r} {predicate}")


@cache
def dtype_name(element: str) -> str:
    """As NumPy and PyTorch both spell it."""
    return FORMATS[element].name if element in FORMATS else numpy_dtype(element).name


@dataclass(frozen=True)
class Operand:
    """Strides and `start` count elements. No method moves any data."""

    name: str
    slot: int  # its place among the arrays of a call
    element: str
    shape: Shape
    strides: Shape
    misalignment: int = 0
    start: int = 0
    index_stride: int | None = None  # of an axis along which an index array chooses
    pair_stride: int | None = None  # if elements come in pairs, from the first to the second

    def __xpu_view__(self) -> View:
        return View(self, self.misalignment, self.element, self.shape, self.strides)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def extent(self) -> int:
        """A bound on its offsets and on the number of its elements."""
        span = sum(size * abs(step) for size, step in zip(self.shape, self.strides, strict=True))
        return max(span, prod(self.shape))

    def permuted(self, axes: Iterable[int]) -> Operand:
        pairs = [(self.shape[axis], self.strides[axis]) for axis in axes]
        return replace(self, shape=tuple(n for n, _ in pairs), strides=tuple(s for _, s in pairs))

    @property
    def transposed(self) -> Operand:
        return self.permuted([*range(self.rank - 2), -1, -2])

    def split(self, axis: int, *sizes: int) -> Operand:
        """With several axes in the place of one. With no sizes, only its first element stays."""
        axis %= self.rank
        steps = row_major(sizes, self.strides[axis])
        return replace(
            self,
            shape=(*self.shape[:axis], *sizes, *self.shape[axis + 1 :]),
            strides=(*self.strides[:axis], *steps, *self.strides[axis + 1 :]),
        )

    def at(self, axis: int, index: int) -> Operand:
        return replace(self.split(axis), start=self.start + index * self.strides[axis])

    def indexed(self, axis: int) -> Operand:
        """Without the axis, along which the kernel's index array then chooses."""
        return replace(self.split(axis), index_stride=self.strides[axis])

    def paired(self) -> Operand:
        """Half as long. A formula takes and gives each element as a tuple of two neighbours."""
        firsts = self.split(-1, self.shape[-1] // 2, 2).split(-1)
        return replace(firsts, pair_stride=self.strides[-1])

    def unsqueezed(self, axis: int) -> Operand:
        axis %= self.rank + 1
        return replace(
            self,
            shape=(*self.shape[:axis], 1, *self.shape[axis:]),
            strides=(*self.strides[:axis], 0, *self.strides[axis:]),
        )

    def broadcast(self, shape: Sequence[int]) -> Operand:
        """Every axis that had one element gets the stride 0."""
        new = len(shape) - self.rank
        if new < 0 or any(n not in (1, m) for n, m in zip(self.shape, shape[new:], strict=True)):
            found = f"has shape {list(self.shape)}"
            raise argument_error(self.name, f"{found}, which does not broadcast to {list(shape)}")
        steps = [step * (n != 1) for n, step in zip(self.shape, self.strides, strict=True)]
        return replace(self, shape=tuple(shape), strides=(*[0] * new, *steps))

    def byte_span(self) -> tuple[int, int]:
        """Where its memory starts and stops, counted from the first element."""
        steps = [step * SIZES[self.element] for step in self.strides]
        return View(None, 0, self.element, self.shape, steps).span


def dense_strides(shape: Shape) -> Shape:
    """Never 0, even in an empty array: kernels take that stride for a broadcast, with no mask."""
    return row_major([size or 1 for size in shape], 1)


def ramp(shape: Shape, start: int, *strides: int) -> Operand:
    """An array whose elements are their own offsets, and which needs no memory."""
    return Operand("ramp", -1, "i32", shape, strides, start=start)


def merged(operands: Sequence[Operand], start: int, stop: int) -> list[Operand]:
    """Joins the axes in a range wherever all strides allow it, and drops those of one element.

    The operands have the same sizes in the range. At least one axis is left of it.
    """
    sizes: list[int] = []
    steps: list[list[int]] = []
    for axis in range(start, stop):
        size, here = operands[0].shape[axis], [each.strides[axis] for each in operands]
        if size != 1 and steps and steps[-1] == [step * size for step in here]:
            sizes[-1], steps[-1] = sizes[-1] * size, here
        elif size != 1:
            sizes.append(size)
            steps.append(here)
    sizes, steps = sizes or [1], steps or [[0] * len(operands)]
    return [
        replace(
            each,
            shape=(*each.shape[:start], *sizes, *each.shape[stop:]),
            strides=(*each.strides[:start], *(axis[n] for axis in steps), *each.strides[stop:]),
        )
        for n, each in enumerate(operands)
    ]


def common_shape(operands: Iterable[Operand], drop: int = 0) -> Shape:
    """The shape that all broadcast to, leaving out the last `drop` axes."""
    shape: Shape = ()
    for each in operands:
        # Not by NumPy, since in a traced graph the sizes are symbols.
        pairs = [*zip_longest(shape[::-1], each.shape[: each.rank - drop][::-1], fillvalue=1)]
        if any(m != n and 1 not in (m, n) for m, n in pairs):
            found = f"has shape {list(each.shape)}, which does not go with {list(shape)}"
            raise argument_error(each.name, found)
        shape = tuple(n if m == 1 else m for m, n in reversed(pairs))
    return shape


def array(name: str, value: Any, elements: Collection[str], *shapes: Sequence[Any]) -> Operand:
    """Checks an array. A shape holds sizes, names of free sizes, and perhaps a leading "..."."""
    if not isinstance(value, Operand):
        raise argument_error(name, f"must be an array, but is {type(value).__name__}")
    if value.element not in elements:
        wanted = " or ".join(elements)
        raise argument_error(name, f"must have elements of type {wanted}, but has {value.element}")
    if shapes and not any(_fits(value.shape, tuple(shape)) for shape in shapes):
        wanted = " or ".join(f"[{', '.join(map(str, shape))}]" for shape in shapes)
        raise argument_error(name, f"must have shape {wanted}, but has {list(value.shape)}")
    return value


def optional(name: str, value: Any, elements: Collection[str], *shapes: Sequence[Any]) -> Any:
    return None if value is None else array(name, value, elements, *shapes)


def _fits(shape: Shape, pattern: tuple[Any, ...]) -> bool:
    if pattern[:1] == ("...",):
        pattern = ("any",) * (len(shape) - len(pattern) + 1) + pattern[1:]
    if len(shape) != len(pattern):
        return False
    return all(isinstance(p, str) or p == n for n, p in zip(shape, pattern, strict=True))


def number(name: str, value: Any) -> float:
    if isinstance(value, Real | np.generic) and not isinstance(value, complex | str | bytes):
        return float(cast(Any, value))
    raise argument_error(name, f"must be a number, but is {_describe(value)}")


def integer(name: str, value: Any, least: int, most: int | None = None) -> int:
    if isinstance(value, Integral) and least <= int(value) and (most is None or int(value) <= most):
        return int(value)
    wanted = f"of at least {least}" if most is None else f"from {least} to {most}"
    raise argument_error(name, f"must be an integer {wanted}, but is {_describe(value)}")


def choice(name: str, value: Any, choices: Collection[Any]) -> Any:
    if value not in choices:
        wanted = " or ".join(map(repr, choices))
        raise argument_error(name, f"must be {wanted}, but is {_describe(value)}")
    return value


def _describe(value: Any) -> str:
    return "an array" if isinstance(value, Operand) else repr(value)
