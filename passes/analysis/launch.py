"""Asks the launch that a module is compiled for, and records each answer as a condition.

    if ask(op, steps_of(test)): ...  # then the binary runs only in launches where the test holds

Any i1 will do, scalar or tile, that follows from the kernel's arguments, program ids, ranges and
the loops' counters. Each different answer is another binary, so ask only what seldom changes.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce

from xdsl.dialects.builtin import StringAttr, f32
from xdsl.ir import BlockArgument, Operation, SSAValue

from ...core.conditions import (
    FACTS,
    FLOAT_OPERATIONS,
    Condition,
    LaunchFacts,
    Step,
    conditions_from,
    verdict_of,
)
from ...core.ranges import OPERATIONS
from ...dialects import arith, scf, tt
from ...dialects.builder import Builder
from ...dialects.hints import divisibility
from ...dialects.module import CONDITIONS, LAUNCH, module_of
from ...dialects.types import bits_of, element_of, format_of, i1, is_integer, is_pointer
from ..iter_args import fixed_step

#: A longer test is left to the kernel: the host makes it for each new size.
_MOST_STEPS = 600


class _Unknown(Exception):
    """The value depends on memory, or on an op that the host does not evaluate."""


class _Translation:
    def __init__(self, only_hinted: bool) -> None:
        self.only_hinted = only_hinted
        self.steps: dict[Step, int] = {}
        self._numbers: dict[SSAValue, int] = {}

    def add(self, *step: object) -> int:
        return self.steps.setdefault(step, len(self.steps))

    def number(self, value: SSAValue) -> int:
        """Of the step that gives the value. There is no recursion, since chains can be long."""
        pending = [value]
        while pending:
            if len(self._numbers) + len(pending) > 4 * _MOST_STEPS:
                raise _Unknown
            inputs = _inputs(pending[-1])
            if missing := [x for x in inputs if x not in self._numbers]:
                pending += missing
            else:
                ready = pending.pop()
                self._numbers[ready] = self._step(ready, [self._numbers[x] for x in inputs])
        return self._numbers[value]

    def _step(self, value: SSAValue, inputs: list[int]) -> int:
        op, bits = value.owner, bits_of(value)
        if type(value) is BlockArgument:
            return self._argument(value, inputs)
        match op:
            case arith.ConstantOp() if len(op.bits) == 1 and element_of(value) == f32:
                fmt = format_of(value)
                assert fmt is not None
                if (number := float(fmt.decode(op.bits[0]))) == number:
                    return self.add("constant", bits, number)
            case arith.ConstantOp() if is_integer(value):
                numbers = [arith.signed(each, bits) for each in op.bits]
                return self.add("range", bits, min(numbers), max(numbers))
            case tt.MakeRangeOp():
                return self.add("range", bits, op.start, op.end - 1)
            case tt.GridOp():
                name = "program_id" if isinstance(op, tt.ProgramIdOp) else "num_programs"
                return self.add(name, bits, op.dimension)
            case tt.RearrangeOp() | tt.PtrToIntOp():
                return inputs[0]
            case arith.CastOp() if op.mnemonic == "extsi":
                return inputs[0]
            case arith.ElementwiseOp():
                name = _name(op)
                of_operands = isinstance(op, arith.CompareOp) or name == "extui"
                return self.add(name, bits_of(op.operands[0]) if of_operands else bits, *inputs)
            case _:
                pass
        raise _Unknown

    def _argument(self, value: BlockArgument, inputs: list[int]) -> int:
        op, bits = value.block.parent_op(), bits_of(value)
        if isinstance(op, scf.ForOp):
            if value is op.induction_var:
                return self.add("induction_variable", bits, *inputs)
            init, amount, *bounds = inputs
            advance = self.add("muli", bits, self.add("iteration", bits, *bounds), amount)
            return self.add("addi", bits, init, advance)
        assert isinstance(op, tt.FuncOp)
        if self.only_hinted and divisibility(op.attributes_of(value.index)) == (1,):
            raise _Unknown
        kind = "address" if is_pointer(value) else "integer" if is_integer(value) else "float"
        return self.add(kind, bits, value.index)


def _name(op: arith.ElementwiseOp) -> str:
    return (
        op.predicate
        if isinstance(op, arith.CmpIOp | arith.CmpFOp)
        else op.name.removeprefix("arith.")
    )


def _inputs(value: SSAValue) -> list[SSAValue]:
    is_float = element_of(value) == f32
    if not (is_float or is_integer(value) or is_pointer(value)):
        raise _Unknown
    op = value.block.parent_op() if type(value) is BlockArgument else value.owner
    match op:
        case tt.FuncOp() if op.visibility == "public" and value.owner is op.body.first_block:
            return []
        case scf.ForOp() if value is op.induction_var:
            return [op.lower, op.upper, op.step]
        case scf.ForOp() if isinstance(value, BlockArgument):
            if amount := fixed_step(value, op):
                return [op.inits[value.index - 1], amount, op.lower, op.upper, op.step]
        case arith.ConstantOp() | tt.MakeRangeOp() | tt.GridOp() | tt.RearrangeOp():
            return list(op.operands)
        case tt.PtrToIntOp() if bits_of(value) == 64:
            return [op.source]
        case arith.CmpFOp() | arith.BinaryOp() if _name(op) in FLOAT_OPERATIONS:
            return list(op.operands)
        case arith.ElementwiseOp() if not is_float and not isinstance(op, arith.CmpFOp):
            if _name(op) in OPERATIONS or _name(op) == "extsi":
                return list(op.operands)
        case _:
            pass
    raise _Unknown


def steps_of(*tests: SSAValue, only_hinted: bool = False) -> tuple[Step, ...] | None:
    """Their conjunction, if the host can evaluate it.

    `only_hinted` leaves out the tests of an integer that is not known to be a multiple of 16: no
    tile divides it, or the kernel's author wants no binary that is specialized on it.
    """
    translation = _Translation(only_hinted)
    with suppress(_Unknown):
        numbers = dict.fromkeys(map(translation.number, tests))
        last = reduce(lambda x, y: translation.add("andi", 1, x, y), numbers)
        if last == len(translation.steps) - 1 < _MOST_STEPS:
            return tuple(translation.steps)
    return None


def launch_of(op: Operation) -> LaunchFacts | None:
    """None if the module is compiled without seeing a launch."""
    if not isinstance(stated := module_of(op).attributes.get(LAUNCH), StringAttr):
        return None
    grid, values, overlaps = json.loads(stated.data)
    return LaunchFacts(grid and tuple(grid), tuple(values), tuple((m, n) for m, n in overlaps))


def conditions_of(op: Operation) -> tuple[Condition, ...]:
    stated = module_of(op).attributes.get(CONDITIONS)
    return conditions_from(json.loads(stated.data)) if isinstance(stated, StringAttr) else ()


def record(op: Operation, *conditions: Condition) -> None:
    if conditions:
        text = json.dumps(
            [*dict.fromkeys([*conditions_of(op), *conditions])], separators=(",", ":")
        )
        module_of(op).attributes[CONDITIONS] = StringAttr(text)


def ask(op: Operation, steps: tuple[Step, ...] | None) -> bool | None:
    """What a test gives throughout the launch. None if that varies or is not known."""
    if steps is None or (launch := launch_of(op)) is None or launch.grid is None:
        return None
    found = verdict_of(steps, launch)
    if any(step[0] in FACTS for step in steps):
        record(op, Condition(steps, found))
    return found


def always_runs(loop: scf.ForOp) -> bool:
    """Whether it has an iteration wherever the launch reaches it."""
    translation = _Translation(only_hinted=False)
    with suppress(_Unknown):
        bounds = map(translation.number, (loop.lower, loop.upper))
        translation.add("slt", bits_of(loop.lower), *bounds)
        return bool(ask(loop, tuple(translation.steps)))
    return False


def is_never_zero(op: Operation, value: SSAValue) -> bool:
    """Whether the launch shows it."""
    translation, bits = _Translation(only_hinted=False), bits_of(value)
    with suppress(_Unknown):
        translation.add("ne", bits, translation.number(value), translation.add("range", bits, 0, 0))
        return bool(ask(op, tuple(translation.steps)))
    return False


def conjuncts(test: SSAValue) -> Iterator[SSAValue]:
    """The parts of a guard or a mask, seen through changes of shape."""
    seen, pending = {test}, [test]
    while pending:
        op = (value := pending.pop()).owner
        if isinstance(op, tt.RearrangeOp | arith.BINARY["andi"]):
            pending += [x for x in reversed(op.operands) if x not in seen]
            seen.update(op.operands)
        else:
            yield value


def residual(guard: SSAValue, b: Builder, only_hinted: bool = False) -> SSAValue:
    """What the kernel must still test of a scalar guard: a constant if the launch decides it all.

    The parts that the host can evaluate are one question, so that a guard has three answers.
    """
    at = b.block.parent_op()
    if at is None or launch_of(at) is None:
        return guard
    parts, unknown = list(conjuncts(guard)), list[SSAValue]()
    if (steps := steps_of(*parts, only_hinted=only_hinted)) is None:
        unknown = [part for part in parts if not steps_of(part, only_hinted=only_hinted)]
        known = [part for part in parts if part not in unknown]
        steps = steps_of(*known, only_hinted=only_hinted) if known else None
    if (found := ask(at, steps)) is None:
        return guard
    return (found and b.all(*unknown)) or b.constant(found, i1)
