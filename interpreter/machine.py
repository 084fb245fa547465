"""Turns each op into a Python function once, and then runs them for one program after another."""

# A lambda of any arity cannot declare that its operands are `Array`s.
# pyright: reportUnknownLambdaType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false, reportUnknownMemberType=false

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from ..core.errors import InterpreterError, KernelAssertionError, TritonError, UnsupportedError
from ..dialects import arith, cf, scf, tt
from ..dialects.callback import CallbackOp
from ..dialects.locations import error_at, spans_of
from ..dialects.types import is_address, shape_of
from .accesses import access_of
from .checks import SpinWatch, deciding_variables, divisibility_check
from .combining import Body, combination_of
from .elementwise import Function
from .faults import Fault, at_index, first_index
from .memory import Memory
from .printing import printed
from .tiles import function_of
from .values import Pointers, dtype_of, is_held

#: Is told each value that a program defines, and what it holds.
Observer = Callable[[SSAValue, Any], None]


class _Step(NamedTuple):
    op: Operation
    function: Function
    operands: list[int]
    results: int | list[int]  # a list where the function gives a sequence


def _keeping_origins(op: Operation, function: Function) -> Function:
    """Lets a function of addresses work on pointers: a result may be from any of its operands."""
    points = [is_address(result) for result in op.results]
    if not any(points) and not any(map(is_address, op.operands)):
        return function
    gives_one = len(points) == 1 and not op.regions

    def run(*operands: Any) -> Any:
        each: list[Any] = [x.origins for x in operands if type(x) is Pointers]
        origins = None if not each or None in each else frozenset[int]().union(*each)
        found = function(*[x.addresses if type(x) is Pointers else x for x in operands])
        if gives_one:
            return Pointers(found, origins) if points[0] else found
        return [Pointers(x, origins) if p else x for x, p in zip(found, points, strict=True)]

    return run


class Machine:
    def __init__(
        self, module: ModuleOp, grid: Sequence[int], memory: Memory, observer: Observer | None
    ) -> None:
        self.grid, self.memory, self.observer = grid, memory, observer
        self.kernel = tt.kernel_of(module)
        self.program: tuple[int, ...] = (0, 0, 0)
        self._functions = {op.symbol: op for op in module.ops if isinstance(op, tt.FuncOp)}
        self._bodies: dict[tt.FuncOp, Body | None] = {}
        self._slots: dict[SSAValue, int] = {}
        self._values: list[Any] = []

    def function(self, func: tt.FuncOp) -> Body:
        if func not in self._bodies:
            self._bodies[func] = None
            self._bodies[func] = self._region(func.body)
        if (body := self._bodies[func]) is None:
            raise error_at(func, UnsupportedError, f"{func.symbol} calls itself")
        return body

    def located(self, fault: Fault, op: Operation) -> InterpreterError:
        return error_at(op, InterpreterError, f"program {self.program} {fault}", *fault.notes)

    def _slots_of(self, values: Sequence[SSAValue]) -> list[int]:
        for value in values:
            if self._slots.setdefault(value, len(self._values)) == len(self._values):
                self._values.append(None)
        return [self._slots[value] for value in values]

    def _watch(self, op: Operation, defined: Sequence[SSAValue]) -> list[_Step]:
        if (observer := self.observer) is None:
            return []
        return [_Step(op, partial(observer, v), self._slots_of([v]), []) for v in defined]

    def _steps(self, op: Operation) -> list[_Step]:
        results = self._slots_of(op.results)
        gives_one = len(results) == 1 and not op.regions and not isinstance(op, tt.CallOp)
        operands = self._slots_of(op.operands)
        steps = [_Step(op, self._meaning(op), operands, results[0] if gives_one else results)]
        if len(results) == 1 and (
            check := divisibility_check(op.results[0], op.attributes, "a value")
        ):
            steps.append(_Step(op, check, results, []))
        return steps + self._watch(op, op.results)

    def _block(self, block: Block) -> Body:
        """Gives the operands of the block's terminator."""
        *ops, end = block.ops
        steps = self._watch(end, block.args) + [step for op in ops for step in self._steps(op)]
        parameters, results = self._slots_of(block.args), self._slots_of(end.operands)
        values = self._values

        def run(*arguments: Any) -> list[Any]:
            for slot, argument in zip(parameters, arguments, strict=True):
                values[slot] = argument
            for op, function, operands, slots in steps:
                try:
                    found = function(*[values[slot] for slot in operands])
                except Fault as fault:
                    raise self.located(fault, op) from None
                if isinstance(slots, int):
                    values[slots] = found
                elif slots:
                    for slot, value in zip(slots, found, strict=True):
                        values[slot] = value
            return [values[slot] for slot in results]

        return run

    def _region(self, region: Region) -> Body:
        blocks = {block: self._block(block) for block in region.blocks}
        if len(blocks) <= 1:
            return next(iter(blocks.values()), lambda: ())

        def run(*arguments: Any) -> Sequence[Any]:
            block, values = region.blocks[0], arguments
            while True:
                values, end = blocks[block](*values), block.last_op
                if isinstance(end, cf.CondBranchOp):
                    split = 1 + len(end.then_arguments)
                    block = end.then_block if values[0] else end.else_block
                    values = values[1:split] if values[0] else values[split:]
                elif isinstance(end, cf.BranchOp):
                    block = end.target
                else:
                    return values

        return run

    def _meaning(self, op: Operation) -> Function:
        match op:
            case scf.ForOp():
                return self._for(op)
            case scf.WhileOp():
                return self._while(op)
            case scf.IfOp():
                then, otherwise = map(self._region, op.regions)
                return lambda condition: then() if condition else otherwise()
            case tt.CallOp():
                return self._call(op)
            case tt.CombiningOp() | tt.MapElementwiseOp():
                return _keeping_origins(op, combination_of(op, self._region(op.regions[0])))
            case arith.SelectOp() if not shape_of(op.condition):
                # The operands may be of any type. In a combiner, the condition is an array.
                each = _keeping_origins(op, np.where)
                return lambda c, x, y: each(c, x, y) if c.ndim else x if c else y
            case tt.GridOp():
                dimension, is_id = op.dimension, isinstance(op, tt.ProgramIdOp)
                return lambda: np.int32((self.program if is_id else self.grid)[dimension])
            case tt.PrintOp():
                return lambda *values: print(printed(op, self.program, values))
            case CallbackOp():
                return op.function
            case tt.AssertOp() | tt.AssumeOp():
                return lambda condition: None if condition.all() else self._fail(op, condition)
            case cf.PoisonOp() if not is_held(op.result):
                return lambda: None
            case _:
                return access_of(op, self.memory) or _keeping_origins(op, function_of(op))

    def _fail(self, op: tt.AssertOp | tt.AssumeOp, condition: Any) -> None:
        if isinstance(op, tt.AssumeOp):
            raise Fault("assumes something that is false")
        where = f"in program {self.program} of {self.kernel.symbol}"
        raise error_at(
            op, KernelAssertionError, op.message, where + at_index(first_index(~condition))
        )

    def _for(self, op: scf.ForOp) -> Function:
        body, number = self._region(op.body), dtype_of(op.lower).type

        def run(lower: Any, upper: Any, step: Any, *iter_args: Any) -> Sequence[Any]:
            if step <= 0 and lower < upper:
                raise Fault(f"loops forever from {lower} to {upper} in steps of {step}")
            values: Sequence[Any] = iter_args
            for iv in range(int(lower), int(upper), max(int(step), 1)):
                values = body(number(iv), *values)
            return values

        return run

    def _while(self, op: scf.WhileOp) -> Function:
        before, after = map(self._region, op.regions)
        variables = deciding_variables(op)

        def run(*iter_args: Any) -> Sequence[Any]:
            values: Sequence[Any] = iter_args
            with SpinWatch(variables, self.memory) as watch:
                while True:
                    watch.observe(values)
                    again, *values = before(*values)
                    if not again:
                        return values
                    values = after(*values)

        return run

    def _call(self, op: tt.CallOp) -> Function:
        callee = self._functions.get(op.symbol)
        if callee is None or not callee.body.blocks:
            raise error_at(op, UnsupportedError, f"{op.symbol} has no body in this module")
        body = self.function(callee)

        def run(*arguments: Any) -> Sequence[Any]:
            try:
                return body(*arguments)
            except TritonError as error:
                error.spans += spans_of(op.location)
                raise

        return run
