"""Holds a kernel to its hints, and tells a loop that waits in vain from one that works."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Attribute, Block, SSAValue

from ..dialects import scf, tt
from ..dialects.base import effects_of
from ..dialects.hints import divisibility
from ..dialects.traits import Effect
from ..dialects.types import bytes_of, is_address, is_integer, pointee_of
from .accesses import NEVER_ENDS
from .faults import Fault, first_index
from .memory import Memory
from .values import Array


def divisibility_check(
    value: SSAValue, hints: Mapping[str, Attribute], name: str
) -> Callable[[Any], Any] | None:
    """A function that hands on what `value` holds, if `tt.divisibility` is true of it.

    As in Triton, the hint speaks only of the first of each run of consecutive values, and counts
    bytes for pointers.
    """
    divisor = max(divisibility(hints))
    points = is_address(value)
    if divisor <= 1 or not (points or is_integer(value)):
        return None
    unit = bytes_of(pointee_of(value)) if points else 1

    def check(held: Any) -> Any:
        numbers: Array = np.asarray(held.addresses if points else held).astype(np.int64)
        wrong = numbers % divisor != 0
        for axis in range(numbers.ndim):
            wrong &= np.diff(numbers, axis=axis, prepend=numbers.take([0], axis)) != unit
        if wrong.any():
            at = first_index(wrong)
            found = f"the address {numbers[at]:#x}" if points else numbers[at]
            raise Fault(f"takes {name} for a multiple of {divisor}, but it is {found}", at)
        return held

    return check


def deciding_variables(loop: scf.WhileOp) -> list[int]:
    """The loop's variables that its condition or its writes depend on: not a count of tries."""
    before, after = loop.before.block, loop.after.block
    condition, *passed = scf.yielded(loop.before)
    sources = dict[SSAValue, SSAValue](
        zip([*before.args, *after.args], [*scf.yielded(loop.after), *passed], strict=True)
    )
    pending = [condition]
    for op in (*before.ops, *after.ops):
        if Effect.WRITE in effects_of(op) or any(isinstance(x, tt.AssertOp) for x in op.walk()):
            pending += [operand for inner in op.walk() for operand in inner.operands]
    needed: set[SSAValue] = set()
    while pending:
        if (value := pending.pop()) not in needed:
            needed.add(value)
            if isinstance(op := value.owner, Block):
                pending += [sources[value]] if value in sources else []
            elif loop.is_ancestor(op):
                pending += [operand for inner in op.walk() for operand in inner.operands]
    return [n for n, variable in enumerate(before.args) if variable in needed]


def _frozen(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_frozen(part) for part in value]  # pyright: ignore[reportUnknownVariableType]
    return value.tobytes() if hasattr(value, "tobytes") else value


class SpinWatch:
    """Nothing else runs meanwhile, so a loop that comes back to an earlier state never ends.

    Each state is compared with the one at the last power of two, which finds a cycle of any length.
    """

    def __init__(self, variables: Sequence[int], memory: Memory) -> None:
        self._variables, self._memory = variables, memory
        self._iterations = 0
        self._earlier: Any = None

    def __enter__(self) -> "SpinWatch":
        self._memory.watchers += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._memory.watchers -= 1

    def observe(self, values: Sequence[Any]) -> None:
        state = self._memory.digest, _frozen([values[n] for n in self._variables])
        if state == self._earlier:
            what_it_did = "spins forever: nothing that the loop's condition depends on can change"
            raise Fault(what_it_did, (), NEVER_ENDS)
        self._iterations += 1
        if self._iterations.bit_count() == 1:
            self._earlier = state
