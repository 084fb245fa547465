"""Run-time loops: their bounds, and the variables that they carry.

A body is translated once. Every variable that it may assign enters as block arguments, and those
that turn out not to change are taken out again. The syntax does not show which fields of objects
change, so a body that changes some is translated again, with those as block arguments too. So is
one that leaves new facts about aliases to its next iteration.
"""

import ast
from collections.abc import Callable, Container, Sequence
from typing import Any

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Block, SSAValue

from ...core import dtypes
from ...dialects import scf, tt
from .. import constants
from ..aggregates import is_aggregate
from ..constants import plain
from ..context import builder, error, needs, translation
from ..dependencies import MISSING
from ..operators import compare, where
from ..shapes import item
from ..tensors import cast, common_dtype, describe, holds, integer, known, tensor, to_tensor
from .aliases import Facts, Path, aggregates_in, renamed
from .branches import Side
from .mutations import Place, applied, cannot_change
from .scopes import (
    LoopCarried,
    Mismatch,
    Scope,
    Unavailable,
    at_run_time,
    combine,
    lookup,
    map_tensors,
)


class _Variables:
    """The variables that a loop assigns and the places that it changes, and their IR values."""

    def __init__(
        self, loop: ast.stmt, scopes: list[Scope], places: Sequence[Place], facts: Facts
    ) -> None:
        self.scopes, self.places = scopes, places
        stores = [each for each in ast.walk(loop) if isinstance(each, ast.Name)]
        names = dict.fromkeys(each.id for each in stores if isinstance(each.ctx, ast.Store))
        before = {name: _peek(scopes, name) for name in names}
        self.initial: dict[Any, Any] = {
            name: at_run_time(value)
            for name, value in before.items()
            if value is not MISSING and not isinstance(value, Unavailable)
        }
        self.initial |= {place: at_run_time(plain(place.read())) for place in places}
        aliases, carried = translation().aliases, _numbered(self.initial)
        self._outer = aliases.unchanged()
        #: At the start of any iteration. A path stands for the aggregate that is carried there.
        self.facts = facts | renamed(aliases.facts, self._outer | carried)
        self.inits: list[SSAValue] = []
        map_tensors(tuple(self.initial.values()), self._note_init)
        self.entries: list[dict[str, LoopCarried]] = []
        self.sides: list[Side] = []
        # What `close` finds: which of `inits` change, and the variables that do or cannot.
        self.kept: list[bool] = []
        self.assigned: list[str] = []
        self.lost: Scope = {}

    def _note_init(self, value: tensor) -> tensor:
        self.inits.append(value.handle)
        return value

    def _holding(self, handles: Sequence[SSAValue]) -> dict[Any, Any]:
        rest = iter(handles)
        values = tuple(self.initial.values())
        values = map_tensors(values, lambda value: tensor(next(rest), value.dtype))
        return dict(zip(self.initial, values, strict=True))

    def _facts_for(self, values: dict[Any, Any]) -> Facts:
        numbers = {number: path for path, number in _numbered(values).items()}
        return renamed(self.facts, translation().aliases.unchanged() | numbers)

    def next_facts(self) -> Facts:
        """What the body leaves to the next iteration, in which its own objects are new ones."""
        body, aliases = self.sides[-1], translation().aliases
        with applied(body.changes):
            finals = {name: _peek([body.scope], name) for name in self.entries[-1]}
            carried = _numbered(finals | {place: place.read() for place in self.places})
        if not carried and not body.facts:
            return body.facts
        reached = [each for each, _ in translation().objects.within_reach().values()]
        numbers = [aliases.number(each) for each in reached if is_aggregate(each)]
        return renamed(body.facts, self._outer | {n: n for n in numbers} | carried)

    def open(self, *leading: SSAValue) -> Side:
        """A block whose last arguments are the variables."""
        block = Block(arg_types=[value.type for value in (*leading, *self.inits)])
        values = self._holding(block.args[len(leading) :])
        facts = self._facts_for(values)
        changes = {place: values.pop(place) for place in self.places}
        self.entries.append({name: LoopCarried(value) for name, value in values.items()})
        self.sides.append(Side(block, dict(self.entries[-1]), changes, facts))
        return self.sides[-1]

    def _arguments(self, side: Side) -> Sequence[Any]:
        return side.block.args[len(side.block.args) - len(self.inits) :]

    def close(self) -> list[SSAValue]:
        """Ends the last block with a yield. It gives the first values of what is really carried."""
        body = self.sides[-1]
        arguments = self._arguments(body)
        following: dict[SSAValue, SSAValue] = {argument: argument for argument in arguments}

        first = self._holding(arguments)
        for name, entry in self.entries[-1].items():
            was_read = any(entries[name].was_read for entries in self.entries)
            if was_read:
                lookup(self.scopes, name)  # it is read in the loops around this one too
            final = body.at_end(_peek, [body.scope], name)
            try:
                following |= (pairs := _passed_on(first[name], final, following.keys()))
                if body.scope[name] is not entry or any(x is not y for x, y in pairs.items()):
                    self.assigned.append(name)
            except Mismatch:
                self.lost[name] = _changed(name, first[name], final, was_read)
        for place in self.places:
            final = body.at_end(place.read)
            try:
                following |= _passed_on(first[place], final, following.keys())
            except Mismatch:
                how = f"goes from {describe(plain(place.read()))} to {describe(final)}"
                raise cannot_change(place, how, "a run-time loop") from None

        self.kept = [following[argument] is not argument for argument in arguments]
        with builder().inside(body.block):
            builder().insert(scf.YieldOp(*self.iter_args(list(following.values()))))
        for side in self.sides:
            dropped = zip(self._arguments(side), self.inits, self.kept, strict=True)
            for argument, init, kept in reversed(list(dropped)):
                if not kept:
                    argument.replace_all_uses_with(init)
                    side.block.erase_arg(argument)
        return self.iter_args(self.inits)

    def iter_args(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        return [value for value, kept in zip(values, self.kept, strict=True) if kept]

    def assign(self, results: Sequence[SSAValue]) -> None:
        rest = iter(results)
        pairs = zip(self.inits, self.kept, strict=True)
        values = self._holding([next(rest) if kept else init for init, kept in pairs])
        for name in self.assigned:
            lookup(self.scopes, name)  # the loop may run no iteration, and then passes it on
            self.scopes[-1][name] = values[name]
        self.scopes[-1] |= self.lost
        for place in self.places:
            place.write(values[place])
        translation().aliases.facts = self._facts_for(values)
        local = Unavailable("is assigned only inside a loop", "give it a value before the loop")
        self.scopes[-1] |= dict.fromkeys(self.sides[-1].scope.keys() - self.initial.keys(), local)


def _translated(
    loop: ast.stmt, scopes: list[Scope], build: Callable[[_Variables], None]
) -> _Variables:
    """Builds a loop's blocks until they carry every place that they change."""
    places: list[Place] = []
    facts = Facts()
    while True:
        build(variables := _Variables(loop, scopes, places, facts))
        more = [each for each in variables.sides[-1].changes if each not in places]
        facts = variables.facts | variables.next_facts()
        if not more and facts == variables.facts:
            return variables
        places = places + more
        for side in variables.sides:
            side.block.drop_all_references()


def _numbered(values: dict[Any, Any]) -> dict[Path, int]:
    """The aggregates in variables and places."""
    found = [(key, *each) for key, value in values.items() for each in aggregates_in(value).items()]
    return {(key, *path): translation().aliases.number(each) for key, path, each in found}


def _peek(scopes: list[Scope], name: str) -> Any:
    """Like `lookup`, but it does not count as reading the variable."""
    value = next((scope[name] for scope in reversed(scopes) if name in scope), MISSING)
    return value.value if isinstance(value, LoopCarried) else value


def _passed_on(first: Any, last: Any, arguments: Container[SSAValue]) -> dict[SSAValue, SSAValue]:
    """For each block argument in a variable's first value, what it is in the next iteration."""
    pairs: dict[SSAValue, SSAValue] = {}

    def join(x: tensor, y: tensor) -> tensor:
        if x.handle not in arguments:
            raise Mismatch  # a constant has changed
        pairs[x.handle] = y.handle
        return x

    combine(first, last, join)
    return pairs


def _changed(name: str, first: Any, last: Any, was_read: bool) -> Unavailable:
    """A variable may change its type in a loop only if no later iteration or statement reads it."""
    if not isinstance(last, Unavailable):
        last = Unavailable(
            f"is {describe(first)} before the loop, but {describe(last)} after an iteration",
            "a loop keeps each variable's dtype and shape: start from tl.zeros or tl.full, or cast",
        )
    if was_read:
        raise error(f"`{name}` {last.message}", last.note)
    return last


def _is_positive(step: tensor) -> bool:
    return isinstance(step.handle.owner, tt.NumProgramsOp)


def _normalized(bounds: constants.range) -> tuple[list[tensor], Callable[[tensor], tensor]]:
    """Signed bounds that count upward, and Python's loop variable from the induction variable."""
    given = [to_tensor(bound) for bound in (bounds.start, bounds.end, bounds.step)]
    for bound in given:
        if not bound.dtype.is_int() or bound.numel > 1:
            raise needs("integer scalars", f"got {describe(bound)}")
    iv_type = common_dtype([*given, to_tensor(0)])
    stride = known(given[2])
    if isinstance(stride, int) and stride == 0:
        raise needs("a step other than zero", "got 0")
    narrow = iv_type == dtypes.int32 and not (isinstance(stride, int) and stride == -(1 << 31))
    signed = dtypes.int32 if narrow else dtypes.int64
    start, end, step = (cast(item(bound), signed) for bound in given)

    if iv_type != dtypes.uint64:
        if _is_positive(given[2]) or (isinstance(stride, int) and stride > 0):
            return [start, end, step], lambda iv: cast(iv, iv_type)
        if isinstance(stride, int) and stride > -(1 << 63):
            # -1 - x reverses the order of the integers, and unlike -x it cannot overflow.
            return [-1 - start, -1 - end, -step], lambda iv: cast(-1 - iv, iv_type)

    # The direction is known only at run time, so compute the trip count.
    unsigned = dtypes.get_int_dtype(signed.int_bitwidth, signed=False)
    ordered = unsigned if iv_type == dtypes.uint64 else signed
    falls = given[2].dtype.is_int_signed() and step < 0
    low, high = where(falls, end, start), where(falls, start, end)
    size = cast(where(falls, -step, step), unsigned)
    runs = (cast(low, ordered) < cast(high, ordered)) & compare("ne", step, 0)
    count = cast(where(runs, (cast(high - low, unsigned) - 1) // size + 1, 0), signed)
    first = count & signed.get_int_min_value()  # zero, unless the count is beyond the positives
    limits = [first, first + count, cast(1, signed)]
    return limits, lambda iv: cast(start + (iv - first) * step, iv_type)


def build_for(
    node: ast.For, bounds: constants.range, scopes: list[Scope], body: Callable[[tensor], None]
) -> None:
    (lower, upper, step), python_iv = _normalized(bounds)
    hints = {name: integer(n, f"`{name}`") for name, n in bounds.hints.items() if n is not None}
    for name, n in hints.items():
        if not holds(dtypes.int32, n):
            raise needs(f"a `{name}` that fits int32", f"got {n}")

    def build(variables: _Variables) -> None:
        side = variables.open(lower.handle)
        with side.entered(scopes):
            body(python_iv(tensor(side.block.args[0], lower.dtype)))

    variables = _translated(node, scopes, build)
    loop = scf.ForOp(lower.handle, upper.handle, step.handle, variables.close())
    loop.body.detach_block(0)
    loop.body.add_block(variables.sides[0].block)
    loop.attributes |= {f"tt.{name}": IntegerAttr(n, i32) for name, n in hints.items()}
    variables.assign(builder().insert(loop).results)


def build_while(
    node: ast.While, scopes: list[Scope], test: Callable[[], Any], body: Callable[[], None]
) -> None:
    def build(variables: _Variables) -> None:
        head, rest = variables.open(), variables.open()
        with head.entered(scopes), translation().objects.unchanged("the condition of a `while`"):
            again = test()
            if again is True:
                raise error("this loop never ends", "its condition must depend on a run-time value")
            builder().insert(scf.ConditionOp(to_tensor(again).handle))
        with rest.entered(scopes):
            body()

    variables = _translated(node, scopes, build)
    (head, rest), inits = variables.sides, variables.close()
    end = head.block.last_op
    assert isinstance(end, scf.ConditionOp)
    end.operands = [end.condition, *head.block.args]
    variables.assign(builder().insert(scf.WhileOp(inits, head.block, rest.block)).results)
