"""The attributes that tell a later pass something, and remarks for the user."""

from collections.abc import Mapping
from enum import StrEnum

from xdsl.dialects.builtin import IntegerAttr, StringAttr, UnitAttr
from xdsl.ir import Attribute, Operation

from .arith import LiteralAttr

_REMARK = "xe.remark"


class Hint(StrEnum):
    """A unit attribute. Test for it with `hint in op.attributes`."""

    GUARD = "xe.guard"  # the else region of this `scf.if` is a slow fallback that seldom runs
    FALLBACK = "xe.fallback"  # this access is all that is left of one whose guard always fails
    NO_UNROLL = "xe.no_unroll"  # on an `scf.for`, or on a `tt.store` that is to become such loops
    SINK = "xe.sink"  # registers are short, so each part of this load waits until its first use
    NO_FOLD = "xe.no_fold"  # this `xe.pick` is a shuffle of its own, and merges with no later one

    def set_on(self, op: Operation) -> None:
        op.attributes[self.value] = UnitAttr()


def is_in_fallback(op: Operation) -> bool:
    if (parent := op.parent_op()) is None:
        return False
    is_here = Hint.GUARD in parent.attributes and op.parent_region() is parent.regions[-1]
    return is_here or is_in_fallback(parent)


def divisibility(hints: Mapping[str, Attribute]) -> tuple[int, ...]:
    """What `tt.divisibility` states: one number, or one for each dimension."""
    if isinstance(hint := hints.get("tt.divisibility"), LiteralAttr):
        return hint.data.bits
    return (hint.value.data if isinstance(hint, IntegerAttr) else 1,)


def remark(op: Operation, text: str) -> None:
    """Says how a load, a store or a dot was lowered."""
    op.attributes[_REMARK] = StringAttr(text)


def remark_of(op: Operation) -> str | None:
    """For reports. No pass may ask: a binary is the same without remarks."""
    found = op.attributes.get(_REMARK)
    return found.data if isinstance(found, StringAttr) else None
