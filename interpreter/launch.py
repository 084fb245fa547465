"""Runs a kernel over a grid."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ..core.errors import LaunchError
from ..dialects import tt
from ..dialects.arith import to_bits
from ..dialects.types import format_of, is_pointer
from .checks import divisibility_check
from .faults import Fault
from .machine import Machine, Observer
from .memory import Buffer, Memory
from .values import Array, Pointers, dtype_of, from_bits


def _pointer(argument: Array, number: int, name: str, buffers: dict[int, Buffer]) -> Pointers:
    if hasattr(argument, "strides") and not np.isscalar(argument):
        buffers[number] = Buffer.of(name, argument)
        return Pointers(np.int64(buffers[number].pointer), frozenset([number]))
    if argument is None or isinstance(argument, int):
        return Pointers(np.int64(argument or 0), None)
    raise LaunchError(f"{name} is a pointer, but was given a {type(argument).__name__}")


def _scalar(argument: Any, parameter: SSAValue, name: str) -> Array:
    if hasattr(argument, "shape") and argument.shape:
        raise LaunchError(f"{name} is a scalar, but was given an array")
    fmt = format_of(parameter)
    if fmt and getattr(getattr(argument, "dtype", None), "name", None) == fmt.name:
        return np.asarray(argument).view(dtype_of(parameter))[()]  # a signalling NaN stays one
    return from_bits([to_bits(argument, parameter.type)], parameter)


def execute(
    module: ModuleOp,
    grid: Sequence[int],
    arguments: Sequence[Any],
    names: Sequence[str] | None = None,
    check_races: bool = False,
    observer: Observer | None = None,
) -> None:
    """Runs the module's kernel, with x the fastest dimension of the grid.

    A pointer is given as a NumPy array, and may reach all the bytes that the array spans.
    `observer` is told each value that a program defines, and what it holds.
    """
    kernel = tt.kernel_of(module)
    parameters = kernel.body.blocks[0].args
    if len(arguments) != len(parameters):
        message = f"{kernel.symbol} takes {len(parameters)} arguments, but got {len(arguments)}"
        raise LaunchError(message)
    names = names or [parameter.name_hint or f"arg{parameter.index}" for parameter in parameters]
    x, y, z = (*grid, 1, 1)[:3]
    buffers: dict[int, Buffer] = {}
    with np.errstate(all="ignore"):
        values = [
            _pointer(arguments[n], n, names[n], buffers)
            if is_pointer(p)
            else _scalar(arguments[n], p, names[n])
            for n, p in enumerate(parameters)
        ]
        memory = Memory(buffers, check_races and prod(grid) > 1)
        machine = Machine(module, (x, y, z), memory, observer)
        body = machine.function(kernel)
        for n, parameter in enumerate(parameters):
            if check := divisibility_check(parameter, kernel.attributes_of(n), names[n]):
                try:
                    check(values[n])
                except Fault as fault:
                    raise machine.located(fault, kernel) from None
        for number in range(x * y * z):
            machine.program = number % x, number // x % y, number // (x * y)
            if memory.races:
                memory.races.start(machine.program)
            body(*values)
