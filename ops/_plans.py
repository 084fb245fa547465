"""An operator checks its arguments and chooses its launches once for each layout of them.

That gives a plan. A later call only finds the plan, makes the results and fills in addresses.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from ctypes import c_char
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any, NamedTuple, cast

import numpy as np

from ..core.errors import LaunchError
from ..runtime.arguments.elements import SIZES, numpy_dtype
from ..runtime.arguments.views import View
from ..runtime.devices.base import Device, Grid, Launcher
from ..runtime.devices.observers import capture
from ..runtime.devices.registry import use_device
from ..runtime.devices.warm import Written
from ..runtime.jit import JITFunction
from ._kit import tl
from ._operands import Operand, Shape, argument_error, array, dense_strides

#: From this many elements on, a kernel counts in 64 bits. The rest of 2^31 is room for its tiles.
WIDE = 1 << 30
#: Every operator by its name, which is how a compiled graph refers to one.
OPERATORS: dict[str, Any] = {}


class Step(NamedTuple):
    launcher: Launcher
    grid: Grid
    arguments: Sequence[Any]
    slots: list[tuple[int, int]]  # which arguments are which arrays


class Made(NamedTuple):
    """An array that each call makes."""

    shape: Shape
    element: str


class Hazard(NamedTuple):
    """Two arrays share memory if the first's address less the second's lies in `distances`."""

    written: Operand
    other: Operand
    distances: range
    may_coincide: bool


class Backward(NamedTuple):
    """What a gradient rule is given, beside the operator's arguments."""

    grad: Any  # of the first result
    results: Sequence[Any]  # if the operator keeps them
    wanted: Sequence[str]


@dataclass
class Plan:
    """What an operator's planning function fills in. The slots of `made` follow the given ones."""

    device: Device
    given: list[Operand]
    recording: bool  # whether a gradient may be asked for later
    outs: list[Operand] = field(default_factory=list[Operand])
    made: list[Made] = field(default_factory=list[Made])
    results: list[int] = field(default_factory=list[int])
    steps: list[Step] = field(default_factory=list[Step])
    hazards: list[Hazard] = field(default_factory=list[Hazard])
    index: tuple[Operand, int] | None = None  # an array of indices, and what they must stay below
    index_on_host: bool = True
    warm_paths: Written = field(default_factory=Written)

    @property
    def on_gpu(self) -> bool:
        return self.device.target.is_gpu

    def temporary(self, shape: Sequence[int], element: str) -> Operand:
        slot, shape = len(self.given) + len(self.made), tuple(shape)
        self.made.append(Made(shape, element))
        return Operand("out", slot, element, shape, dense_strides(shape))

    def result(self, shape: Sequence[int], element: str, *in_place: Any) -> Operand:
        """The next result. It may be the very same memory as an operand `in_place`."""
        if self.outs:
            if len(self.results) == len(self.outs):
                raise argument_error("out", "must be a tuple with an array for each result")
            given = self.outs[len(self.results)]
            result = self.written(array(given.name, given, [element], shape), *in_place)
        else:
            result = self.temporary(shape, element)
        self.results.append(result.slot)
        return result

    def written(self, operand: Operand, *in_place: Any) -> Operand:
        """Notes that a given array is stored to."""
        if not prod(operand.shape):
            return operand
        layout = operand.broadcast(operand.shape)
        if any(n > 1 and not step for n, step in zip(layout.shape, layout.strides, strict=True)):
            raise argument_error(operand.name, "is broadcast, so its elements share their memory")
        start, stop = operand.byte_span()
        for other in self.given:
            if other is not operand and prod(other.shape):
                low, high = other.byte_span()
                alike = other in in_place and SIZES[other.element] == SIZES[operand.element]
                alike = alike and other.shape == operand.shape
                alike = alike and other.broadcast(other.shape).strides == layout.strides
                distances = range(low - stop + 1, high - start)
                self.hazards.append(Hazard(operand, other, distances, alike))
        return operand

    def launch(self, kernel: JITFunction, programs: int, *arguments: Any, **options: Any) -> None:
        """Adds a launch. Constants go by name, and `INDEX` becomes the type to count in."""
        if not programs:
            return
        wide = any(_is_wide(each) for each in (*self.given, *self.made, *arguments))
        values = _in_64_bits(arguments) if wide else arguments
        with use_device(self.device), capture() as launches:
            kernel[programs,](*values, INDEX=tl.int64 if wide else tl.int32, **options)
        (launch,) = launches
        slots = [(i, v.owner.slot) for i, v in enumerate(launch.arguments) if isinstance(v, View)]
        self.steps.append(Step(launch.launcher, launch.grid, launch.arguments, slots))

    @cached_property
    def check_indices(self) -> Callable[[int], None]:
        """Takes the address of `index`, in host memory."""
        index, limit = cast(tuple[Operand, int], self.index)
        size, (start, stop) = SIZES[index.element], index.byte_span()
        memory, strides = c_char * (stop - start), [step * size for step in index.strides]
        unsigned, limit = np.dtype(f"u{size}"), min(limit, 1 << 8 * size - 1)  # -1 is then large

        def check(address: int) -> None:
            if stop > start:
                buffer = memory.from_address(address + start)
                found = np.ndarray(index.shape, unsigned, cast(Any, buffer), -start, strides)
                if found.item(found.argmax()) >= limit:  # a third of the time of max()
                    wrong = found[found >= limit].view(numpy_dtype(index.element))[0]
                    outside = f"which is outside 0 <= index < {limit}"
                    raise argument_error(index.name, f"holds the index {wrong}, {outside}")

        return check

    def finish(self) -> None:
        if len(self.outs) > len(self.results):
            raise LaunchError(f"argument 'out' has {len(self.outs)} arrays, which is too many")


def _is_wide(value: Any) -> bool:
    if isinstance(value, Made):
        return prod(value.shape) >= WIDE
    if isinstance(value, tuple):
        return any(map(_is_wide, cast(Any, value)))
    if isinstance(value, Operand):
        return value.extent >= WIDE
    return type(value) is int and abs(value) >= WIDE


def _in_64_bits(value: Any) -> Any:
    if isinstance(value, tuple):
        parts = cast(Any, value)
        make: Callable[[Any], Any] = getattr(parts, "_make", tuple)
        return make(map(_in_64_bits, parts))
    return np.int64(value) if type(value) is int and value != 1 else value
