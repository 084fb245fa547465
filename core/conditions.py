"""Tests in a kernel that the host can make for a whole launch, as data that needs no compiler."""

import operator
from collections.abc import Iterable, Sequence
from ctypes import c_float
from typing import Any, NamedTuple

from .limits import ALIGNMENT
from .ranges import EITHER, FALSE, OPERATIONS, TRUE, Range, congruent, wrapped

#: A name, a width in bits, and the numbers of the earlier steps that are its operands. A leaf
#: has plain numbers there: see `_leaf`.
Step = tuple[Any, ...]
Box = Sequence[tuple[int, int]]  # the first and last program along each axis

FLOAT_OPERATIONS = {
    "mulf": operator.mul,
    **{f"o{name}": getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
}
#: The leaves whose value differs between launches.
FACTS = frozenset({"integer", "float", "address", "overlap", "program_id", "num_programs"})
#: Ranges forget that two values follow from one program id, so the grid is cut up this far.
_MOST_BOXES = 64


class LaunchFacts(NamedTuple):
    """What a launch knows. With the defaults it is any launch at all."""

    grid: tuple[int, int, int] | None = None
    #: Each parameter's number, or its address as the kernel sees it, modulo ALIGNMENT.
    values: tuple[int | float, ...] = ()
    overlaps: tuple[tuple[int, int], ...] = ()  # the pairs of arrays that share memory


ANY_LAUNCH = LaunchFacts()


class Condition(NamedTuple):
    """The last step is a test. The verdict is what it gave wherever the compiler's launch made it.

    Code relies on a verdict of True or False. With None, the test is still in the kernel.
    """

    steps: tuple[Step, ...]
    verdict: bool | None


def conditions_from(stored: Iterable[Any]) -> tuple[Condition, ...]:
    """From their JSON values."""
    return tuple(Condition(tuple((*step,) for step in steps), verdict) for steps, verdict in stored)


def overlap_of(one: int, other: int, verdict: bool) -> Condition:
    """Whether two parameters point into the same memory."""
    return Condition((("overlap", 1, min(one, other), max(one, other)),), verdict)


def allow(conditions: Iterable[Condition], launch: LaunchFacts) -> bool:
    """Whether a binary with these conditions is right for the launch."""
    return agree((each for each in conditions if each.verdict is not None), launch)


def agree(conditions: Iterable[Condition], launch: LaunchFacts) -> bool:
    """Whether compiling for the launch would give the binary that has these conditions."""
    return all(verdict_of(steps, launch) is verdict for steps, verdict in conditions)


def verdict_of(steps: Sequence[Step], launch: LaunchFacts) -> bool | None:
    """What a test gives in all programs, iterations and elements, if that is known to be one."""
    if launch.grid is None:
        return None
    whole = [(0, max(size - 1, 0)) for size in launch.grid]
    if (found := _evaluate(steps, launch, whole)) != EITHER:
        return found == TRUE
    expected = _evaluate(steps, launch, [(last, last) for _, last in whole])
    if expected == EITHER or expected != _evaluate(steps, launch, [(0, 0)] * 3):
        return None
    axes: list[int] = sorted({step[2] for step in steps if step[0] == "program_id"})
    undecided: list[Box] = [whole]
    for _ in range(_MOST_BOXES):
        box = undecided.pop()
        axis = max(axes, key=lambda n: box[n][1] - box[n][0])
        first, last = box[axis]
        if first == last:
            return None
        for half in (first, (first + last) // 2), ((first + last) // 2 + 1, last):
            part = [*box[:axis], half, *box[axis + 1 :]]
            if (found := _evaluate(steps, launch, part)) == EITHER:
                undecided.append(part)
            elif found != expected:
                return None
        if not undecided:
            return expected == TRUE
    return None


def _evaluate(steps: Sequence[Step], launch: LaunchFacts, box: Box) -> Range:
    values: list[Any] = []  # a range, or a float
    for name, bits, *operands in steps:
        if how := OPERATIONS.get(name):
            value = how(bits, *[values[n] for n in operands])
        elif how := FLOAT_OPERATIONS.get(name):
            value = how(*[values[n] for n in operands])
            value = c_float(value).value if name == "mulf" else TRUE if value else FALSE
        else:
            value = _leaf(name, bits, operands, launch, box)
        values.append(value)
    return values[-1]


def _leaf(name: str, bits: int, numbers: list[int], launch: LaunchFacts, box: Box) -> Range | float:
    first = numbers[0]
    match name:
        case "range":  # of one constant too
            return wrapped(bits, first, numbers[1])
        case "integer":
            return wrapped(bits, number := int(launch.values[first]), number)
        case "address":
            return congruent(bits, int(launch.values[first]), ALIGNMENT)
        case "program_id":
            return wrapped(bits, *box[first])
        case "num_programs":
            return wrapped(bits, size := (launch.grid or (1, 1, 1))[first], size)
        case "overlap":
            return TRUE if (first, numbers[1]) in launch.overlaps else FALSE
        case _:
            return c_float(launch.values[first] if name == "float" else first).value
