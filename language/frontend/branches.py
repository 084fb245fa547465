"""Run-time branches: two blocks, and the variables that leave them."""

from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from xdsl.ir import Block, SSAValue

from ...dialects import cf, scf
from ...dialects.arith import ConstantOp, constant_bits
from ..aggregates import is_aggregate
from ..context import builder, translation
from ..dependencies import MISSING
from ..tensors import constant, describe, emit, tensor
from .aliases import Facts, Path, aggregates_in
from .mutations import Changes, Place, applied, cannot_change, seen_after
from .scopes import Mismatch, Scope, Unavailable, combine, lookup, map_tensors

#: Two hidden variables: whether the function has returned, and what.
RETURNED, RESULT = "<returned>", "<result>"


@dataclass
class Side:
    """A block that is being built, with the variables assigned and the objects changed in it."""

    block: Block = field(default_factory=Block)
    scope: Scope = field(default_factory=Scope)
    changes: Changes = field(default_factory=Changes)
    facts: Facts = field(default_factory=lambda: translation().aliases.facts)

    @contextmanager
    def entered(self, scopes: list[Scope]) -> Generator[None]:
        with translation().objects.isolated(self.changes, "a run-time branch or loop"):
            scopes.append(self.scope)
            aliases = translation().aliases
            outer, aliases.facts = aliases.facts, self.facts
            with builder().inside(self.block), translation().own_hints():
                yield
            self.facts, aliases.facts = aliases.facts, outer
            scopes.pop()

    def at_end(self, read: Callable[..., Any], *arguments: Any) -> Any:
        """What `read` gives while objects are as this block leaves them."""
        return seen_after(self.changes, lambda: read(*arguments))

    def aggregates(self, read: Callable[..., Any], *arguments: Any) -> dict[Path, Any]:
        """Those in what `at_end` would copy."""
        with applied(self.changes):
            return aggregates_in(read(*arguments))

    @property
    def returned(self) -> bool:
        return self.scope.get(RETURNED) is True


def _placeholder(model: tensor) -> tensor:
    """A value for the path on which a variable is never read. A constant stays one."""
    if constant_bits(model.handle) is not None:
        return model
    if model.dtype.is_int() or model.dtype.is_floating():
        return constant(0, model.dtype, model.shape)
    return emit(cf.PoisonOp(model.handle.type), model.dtype)


def _stand_in(unread: Any, other: Any) -> Any:
    """What to pass on a path that never reads a variable: its old value, if that has the type."""
    if isinstance(unread, tensor) and isinstance(other, tensor) and unread.type == other.type:
        return unread if constant_bits(other.handle) is None else other
    return map_tensors(other, _placeholder)


class Branch:
    def __init__(self, condition: tensor, scopes: list[Scope]) -> None:
        self.condition, self.scopes = condition, scopes
        self.sides = Side(), Side()
        self._outputs: dict[tuple[SSAValue, SSAValue], list[tensor]] = {}
        self._copies: tuple[list[tuple[Any, Any]], ...] = [], []  # with each side's originals

    def copied(self, merged: Any, originals: Sequence[dict[Path, Any]]) -> Any:
        """Notes what the aggregates in a merged value stand for, and gives it."""
        for pairs, found in zip(self._copies, originals, strict=True):
            pairs += [
                (x, found[path]) for path, x in aggregates_in(merged).items() if path in found
            ]
        return merged

    def merge(self, a: Any, b: Any) -> Any:
        """The value that is `a` after the first side and `b` after the second."""

        def join(x: tensor, y: tensor) -> tensor:
            if (bits := constant_bits(x.handle)) is not None and bits == constant_bits(y.handle):
                return tensor(builder().from_bits(bits, x.handle.type), x.dtype)
            if x.handle is y.handle:
                return x
            if x.type.is_bool() and {constant_bits(x.handle), constant_bits(y.handle)} == {0, 1}:
                return self.condition if constant_bits(x.handle) else ~self.condition
            # `finish` points it at the result, once there is an op.
            output = tensor(x.handle, x.dtype)
            self._outputs.setdefault((x.handle, y.handle), []).append(output)
            return output

        return combine(a, b, join)

    def _variable(self, name: str) -> Any:
        first, second = (lookup([*self.scopes, side.scope], name) for side in self.sides)
        if first is second and is_aggregate(first):
            return first  # its fields are merged in place
        values = [side.at_end(lookup, [*self.scopes, side.scope], name) for side in self.sides]
        found = [side.aggregates(lookup, [*self.scopes, side.scope], name) for side in self.sides]
        for here, side in enumerate(self.sides):
            other = values[1 - here]
            unused = values[here] is MISSING if name == RESULT else side.returned
            if name != RETURNED and unused and other is not MISSING:
                values[here], found[here] = _stand_in(values[here], other), {}
        a, b = values
        if isinstance(a, Unavailable) or isinstance(b, Unavailable):
            return a if isinstance(a, Unavailable) else b
        if a is MISSING or b is MISSING:
            return Unavailable(
                "is assigned on only one side of a run-time `if`", "give it a value before the `if`"
            )
        try:
            return self.copied(self.merge(a, b), found)
        except Mismatch:
            return Unavailable(
                f"is {describe(a)} on one side of a run-time `if`, and {describe(b)} on the other",
                "both sides must give it the same dtype and shape",
            )

    def _content(self, place: Place) -> Any:
        a, b = (side.at_end(place.read) for side in self.sides)
        try:
            return self.copied(self.merge(a, b), [x.aggregates(place.read) for x in self.sides])
        except Mismatch:
            how = f"becomes {describe(a)} or {describe(b)}"
            raise cannot_change(place, how, "a run-time `if`") from None

    def finish(self) -> None:
        """Emits the `if`, and assigns the variables and fields that its sides have changed."""
        names = self.sides[0].scope | self.sides[1].scope
        if all(side.returned for side in self.sides):
            names = [name for name in (RETURNED, RESULT) if name in names]
        self.scopes[-1] |= {name: self._variable(name) for name in names}
        places = self.sides[0].changes | self.sides[1].changes
        for place, value in {place: self._content(place) for place in places}.items():
            place.write(value)
        aliases = translation().aliases
        first, second = map(aliases.after_copying, [x.facts for x in self.sides], self._copies)
        aliases.facts = first | second

        blocks = [side.block for side in self.sides]
        is_idle = [all(isinstance(op, ConstantOp) for op in block.ops) for block in blocks]
        if all(is_idle) and not self._outputs:
            return
        b = builder()
        for index, block in enumerate(blocks):
            with b.inside(block):
                b.insert(scf.YieldOp(*[pair[index] for pair in self._outputs]))
        otherwise = None if is_idle[1] and not self._outputs else blocks[1]
        types = [pair[0].type for pair in self._outputs]
        op = b.insert(scf.IfOp(self.condition.handle, types, blocks[0], otherwise))
        for result, outputs in zip(op.results, self._outputs.values(), strict=True):
            for output in outputs:
                output.handle = result
