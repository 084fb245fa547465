"""How passes are written: named rules found by op type, and the clean-up that follows them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from inspect import signature
from typing import Any, TypeVar, cast, get_args, get_type_hints

from xdsl.ir import Block, Operation, SSAValue

from ..dialects import tt
from ..dialects.base import effects_of, is_removable
from ..dialects.builder import Builder
from ..dialects.traits import Effect

#: The values that stand for the op's results, or None to leave the op as it is.
Replacement = SSAValue | Sequence[SSAValue] | None
RuleT = TypeVar("RuleT", bound=Callable[..., Replacement])


class Rules:
    """A set of rewrites. A rule's first annotation names the ops it applies to.

    A rule builds before the op, at the op's location. What it builds is offered to the rules too.
    """

    def __init__(self, *included: "Rules") -> None:
        self._rules: list[tuple[tuple[type, ...], Callable[[Any, Builder], Replacement]]] = [
            entry for rules in included for entry in rules._rules
        ]
        self._by_type: dict[type, list[Callable[[Any, Builder], Replacement]]] = {}

    def rule(self, function: RuleT) -> RuleT:
        matched = next(iter(get_type_hints(function).values()))
        self._rules.append((get_args(matched) or (matched,), function))
        self._by_type.clear()
        return function

    def given(self, **values: object) -> "Rules":
        """These rules, with values for the further parameters that some of them have."""
        bound = Rules()
        for kinds, rule in self._rules:
            wanted = values.keys() & signature(rule).parameters
            bound._rules.append((kinds, partial(rule, **{name: values[name] for name in wanted})))
        return bound

    def apply(self, root: Operation) -> bool:
        """Rewrites all that `root` contains, in order. Returns whether anything changed."""
        return sum(map(self._apply_in, blocks_of(root))) > 0

    def _apply_in(self, block: Block) -> bool:
        changed = False
        op = block.first_op
        while op is not None:
            previous = op.prev_op
            if self._rewrite(op, block):
                changed = True
                op = block.first_op if previous is None else previous.next_op
            else:
                changed |= bool(op.regions) and self.apply(op)
                op = op.next_op
        return changed

    def _rewrite(self, op: Operation, block: Block) -> bool:
        kind = type(op)
        if kind not in self._by_type:
            self._by_type[kind] = [rule for kinds, rule in self._rules if issubclass(kind, kinds)]
        for rule in self._by_type[kind]:
            if (found := rule(op, Builder(block, op, op.location))) is not None:
                replace(op, [found] if isinstance(found, SSAValue) else found)
                return True
        return False


def blocks_of(op: Operation) -> list[Block]:
    return [block for region in op.regions for block in region.blocks] if op.regions else []


def replace(op: Operation, values: Sequence[SSAValue] = ()) -> None:
    """Erases an op, and gives the users of its results these values instead."""
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    cast(Block, op.parent).erase_op(op)


def remove_dead(root: Operation) -> None:
    """Erases the ops inside `root` that nothing needs."""
    for block in blocks_of(root):
        previous = block.last_op
        while (op := previous) is not None:
            previous, results = op.prev_op, op.results
            is_used = results and (results[0].first_use or any(x.first_use for x in results))
            if not is_used and is_removable(op):
                block.erase_op(op)
            elif op.regions:
                remove_dead(op)


def is_inside(value: SSAValue, op: Operation) -> bool:
    """Whether `value` is defined in one of the regions of `op`."""
    return value.owner is not op and op.is_ancestor(value.owner)


def is_parameter(value: SSAValue) -> bool:
    return isinstance(block := value.owner, Block) and isinstance(block.parent_op(), tt.FuncOp)


def reading_from(op: Operation | None) -> Iterator[Operation]:
    """An op and those that follow it, as far as they only read, so that a load may pass them."""
    while op is not None and effects_of(op) in (Effect.NONE, Effect.READ):
        yield op
        op = op.next_op


def after(value: SSAValue) -> Builder:
    """A builder at the first place where `value` is defined."""
    owner = value.owner
    if isinstance(owner, Block):
        parent = owner.parent_op()
        assert parent is not None
        return Builder(owner, owner.first_op, parent.location)
    assert owner.parent is not None
    return Builder(owner.parent, owner.next_op, owner.location)


def rewrite_uses(value: SSAValue, change: Callable[[Builder, SSAValue], SSAValue]) -> None:
    """Gives the users of a value what `change` builds from it, right after its definition."""
    uses = list(value.uses)
    changed = change(after(value), value)
    for use in uses:
        use.operation.operands[use.index] = changed
