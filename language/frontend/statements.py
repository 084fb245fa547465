"""Runs a function's statements.

What is left to run is kept as an agenda of iterators. A constant `if` or a static loop adds to it.
When one side of a run-time `if` returns, the rest of the agenda runs inside the other side, which
keeps control flow structured. After many such returns the sides are closed, and the rest goes on
under a new `if`, which keeps it shallow.
"""

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from .. import constants
from ..constants import constexpr, retuple
from ..context import error, unsupported
from ..debug import device_assert
from ..operators import compare, where
from ..tensors import describe, items, known, tensor
from .branches import RESULT, RETURNED, Branch
from .expressions import Evaluator
from .loops import build_for, build_while
from .scopes import Mismatch, Unavailable, at_run_time, lookup

_MAX_NESTED_RETURNS = _MAX_NESTED_ARMS = 16
_Bodies = list[tuple[int, list[ast.stmt]]]
_END = ast.Pass()  # follows the last statement of every function


class Agenda(list[Iterator[ast.stmt]]):
    depth = 0  # of the sides in which it has gone on


def _arms(node: ast.If) -> list[ast.If]:
    """An `if` and its `elif`s, as far as their tests assign nothing."""
    arms = [node]
    while len(rest := arms[-1].orelse) == 1 and isinstance(following := rest[0], ast.If):
        if any(isinstance(each, ast.NamedExpr) for each in ast.walk(following.test)):
            break
        arms.append(following)
    return arms


def _at_compile_time(value: Any) -> Any:
    return (
        retuple(value, map(_at_compile_time, items(value)))
        if isinstance(value, tuple)
        else known(value)
    )


class Function(Evaluator):
    _agenda: Agenda
    _loop_depth = 0
    #: By a variable. Knowing its value, or that all choices are equal, must not change the type.
    _result_is_chosen = False
    _declared_constant: frozenset[str] = frozenset()

    def run(self, arguments: Mapping[str, Any]) -> Any:
        copies = self.translation.copies
        self.scopes[0] |= {**arguments, RETURNED: False}
        self._complete(chain(self.kernel.tree.body, [_END]))
        self.translation.copies = copies
        result = self.scopes[0].get(RESULT)
        if isinstance(result, Unavailable):
            raise error(f"the result of `{self.kernel.__name__}` {result.message}", result.note)
        return at_run_time(result) if self._result_is_chosen else result

    def _complete(self, statements: Iterable[ast.stmt]) -> None:
        agenda = Agenda([iter(statements)])
        while agenda:
            agenda.depth = 0
            self._follow(agenda)

    def _follow(self, agenda: Agenda) -> None:
        while agenda and agenda.depth < _MAX_NESTED_RETURNS:
            returned = lookup(self.scopes, RETURNED)
            if returned is True:
                agenda.clear()
            elif (statement := next(agenda[-1], None)) is None:
                agenda.pop()
            elif statement is _END:
                self.scopes[-1][RETURNED] = True
            elif returned is False:
                self._agenda = agenda
                self.translation.count_step()
                self.evaluate(statement)
            else:
                # It has returned on some paths, and the rest runs on the others.
                agenda.append(iter([statement]))
                branch = Branch(returned, self.scopes)
                branch.sides[0].scope[RETURNED], branch.sides[1].scope[RETURNED] = True, False
                self._finish(branch, agenda)

    def _finish(self, branch: Branch, agenda: Agenda) -> None:
        open_sides = [side for side in branch.sides if not side.returned]
        if len(open_sides) == 1:
            agenda.depth += 1
            with open_sides[0].entered(self.scopes):
                self._follow(agenda)
        branch.finish()

    def _block(self, statements: Iterable[ast.stmt]) -> None:
        copies = self.translation.copies
        self._complete(statements)
        self.translation.copies = copies

    def visit_If(self, node: ast.If) -> None:
        agenda = self._agenda
        if not isinstance(condition := known(test := self.truth_of(node.test)), tensor):
            if isinstance(test, tensor) and any(type(n) is ast.Return for n in ast.walk(node)):
                self._result_is_chosen = True
            agenda.append(iter(node.body if condition else node.orelse))
            return
        if len(arms := _arms(node)) > _MAX_NESTED_ARMS:
            self._finish(self._dispatch(*self._select(condition, arms)), agenda)
            return
        branch = Branch(condition, self.scopes)
        for side, statements in zip(branch.sides, (node.body, node.orelse), strict=True):
            with side.entered(self.scopes):
                self._block(statements)
            self._result_is_chosen |= RESULT in side.scope
        self._finish(branch, agenda)

    def _select(self, first: tensor, arms: Sequence[ast.If]) -> tuple[tensor, _Bodies]:
        """The number of the arm to take, from tests that follow each other instead of nesting."""
        bodies, chosen, otherwise = [arms[0].body], where(first, 0, len(arms)), arms[-1].orelse
        for arm in arms[1:]:
            branch = Branch(compare("eq", chosen, len(arms)), self.scopes)
            with branch.sides[0].entered(self.scopes):
                condition = self.condition(arm.test)
                is_static = not isinstance(condition, tensor)
                found = chosen if is_static else where(condition, len(bodies), chosen)
            chosen = branch.merge(found, chosen)
            branch.finish()
            if condition is True:
                otherwise = arm.body
                break
            bodies += [] if is_static else [arm.body]
        return chosen, list(enumerate([*bodies, otherwise]))

    def _dispatch(self, chosen: tensor, bodies: _Bodies) -> Branch:
        """A balanced tree of branches. The last body is also for any greater number."""
        halves = bodies[: len(bodies) // 2], bodies[len(bodies) // 2 :]
        branch = Branch(chosen < halves[1][0][0], self.scopes)
        for side, half in zip(branch.sides, halves, strict=True):
            with side.entered(self.scopes):
                if len(half) == 1:
                    self._block(half[0][1])
                else:
                    self._dispatch(chosen, half).finish()
        return branch

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if not isinstance(condition := known(test := self.truth_of(node.test)), tensor):
            chosen = self.evaluate(node.body if condition else node.orelse)
            return at_run_time(chosen) if isinstance(test, tensor) else chosen
        branch, values, found = Branch(condition, self.scopes), list[Any](), list[Any]()
        for side, expression in zip(branch.sides, (node.body, node.orelse), strict=True):
            with side.entered(self.scopes):
                values.append(self.evaluate(expression))
            found.append(side.aggregates(values.__getitem__, -1))
            values[-1] = side.at_end(values.__getitem__, -1)
        try:
            result = branch.copied(branch.merge(*values), found)
        except Mismatch:
            types = " and ".join(map(describe, values))
            raise error(f"both sides of a run-time `if` need one type, but are {types}") from None
        branch.finish()
        return at_run_time(result)

    def visit_Return(self, node: ast.Return) -> None:
        if self._loop_depth:
            note = "put the rest of the loop's body under an `if`, or use a `while` with a flag"
            raise unsupported("`return` is not supported inside a run-time loop", note)
        result = node.value and self.evaluate(node.value)
        if self is self.translation.functions[0]:
            if any(isinstance(each, tensor) for each in items(result)):
                message = f"a kernel returns nothing, but this one returns {describe(result)}"
                raise error(message, "tl.store writes a result to memory")
            result = None  # as in Triton, a constant is dropped
        self.scopes[-1] |= {RESULT: result, RETURNED: True}

    def visit_For(self, node: ast.For) -> None:
        agenda, values = self._agenda, self.evaluate(node.iter)
        agenda.append(iter(node.orelse))
        if not isinstance(values, constants.range):
            agenda.append(self._unrolled(node, values))
            return

        def body(iv: tensor) -> None:
            self.bind(node.target, iv)
            self._loop_body(node.body)

        self.translation.callee = "range"
        build_for(node, values, self.scopes, body)

    def _unrolled(self, node: ast.For, values: Any) -> Iterator[ast.stmt]:
        outer, self.node = self.node, node.iter
        for value in self.static_items(values):
            self.node = outer
            self.bind(node.target, value)
            yield from node.body
            outer, self.node = self.node, node.iter
        self.node = outer

    def visit_While(self, node: ast.While) -> None:
        if any(isinstance(each, ast.NamedExpr) for each in ast.walk(node.test)):
            raise unsupported("`:=` is not supported in the condition of a `while`")
        self._agenda.append(iter(node.orelse))
        test, body = (lambda: self.condition(node.test)), (lambda: self._loop_body(node.body))
        build_while(node, self.scopes, test, body)

    def _loop_body(self, statements: Iterable[ast.stmt]) -> None:
        self._loop_depth += 1
        self._block(statements)
        self._loop_depth -= 1

    def _stored(self, name: str, value: Any) -> Any:
        return _at_compile_time(value) if name in self._declared_constant else at_run_time(value)

    def _assign(self, target: ast.expr, value: Any) -> None:
        self.bind(target, value, self._stored)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        self.bind(node.target, value := self._stored(node.target.id, self.evaluate(node.value)))
        return value

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self._assign(target, value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        annotation = node.annotation
        if "constexpr" in ast.unparse(annotation) or (
            isinstance(annotation, ast.Name)
            and self.translation.reads.name(self.kernel, annotation.id) is constexpr
        ):
            if node.value:
                self.bind(node.target, _at_compile_time(self.evaluate(node.value)))
            elif isinstance(node.target, ast.Name):
                self._declared_constant |= {node.target.id}
        elif node.value:
            self._assign(node.target, self.evaluate(node.value))

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        value = self.operate(node.op, self.evaluate(node.target), self.evaluate(node.value))
        self._assign(node.target, value)

    def visit_Expr(self, node: ast.Expr) -> None:
        if isinstance(node.value, ast.Call):
            self.visit_Call(node.value, is_statement=True)
        else:
            self.evaluate(node.value)

    def visit_Assert(self, node: ast.Assert) -> None:
        if self.translation.debug:
            message = self.evaluate(node.msg) if node.msg else ast.unparse(node.test)
            self.translation.call(device_assert, [self.evaluate(node.test), message], name="assert")
        else:
            self.evaluate(node.test)

    def visit_Pass(self, node: ast.Pass) -> None:
        pass
