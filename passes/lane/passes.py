"""The stage's rules as passes."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from ...core.errors import UnsupportedError
from ...core.formats import F64
from ...core.targets import Feature
from ...dialects.locations import error_at
from ...dialects.module import target_of
from ...dialects.types import format_of
from ..manager import Pass
from ..rewriting import Rules, remove_dead
from . import (
    arithmetic,
    atomics,
    conversions,
    division,
    functions,
    library,
    packed,
    printing,
    remainders,
)
from .bit_fields import convert_fields

_MATH = Rules(
    library.RULES, arithmetic.RULES, functions.RULES, division.RULES, remainders.RULES, packed.RULES
)
_PORTABLE = Rules(atomics.RULES, arithmetic.RULES, conversions.RULES)


class CheckTypes(Pass):
    """Refuses f64 on a target that lacks it."""

    name = "lane-check-types"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if (target := target_of(op)).has(Feature.F64):
            return
        for inner in op.walk():
            if any(format_of(value) is F64 for value in (*inner.operands, *inner.results)):
                raise error_at(
                    inner, UnsupportedError, f"{target.name} has no float64", "use tl.float32"
                )


class LowerPrints(Pass):
    """Gives each print its C format."""

    name = "lane-lower-prints"
    rules = printing.RULES


class LowerAtomics(Pass):
    """Builds the atomics that the target lacks from those that it has."""

    name = "lane-lower-atomics"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        atomics.RULES.given(target=target_of(op)).apply(op)


class LowerMath(Pass):
    """Expands narrow arithmetic, math functions and the device library."""

    name = "lane-lower-math"
    rules = _MATH


class LowerConversions(Pass):
    """Expands the conversions that the target lacks."""

    name = "lane-lower-conversions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if (target := target_of(op)).is_gpu:
            convert_fields(op)
        conversions.RULES.given(target=target).apply(op)
        remove_dead(op)


class MakePortable(Pass):
    """Replaces the conversions and atomics of a GPU that the CPU device cannot match."""

    name = "lane-make-portable"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op).without(Feature.FP8_CONVERSION, Feature.F16_ATOMIC_ADD)
        _PORTABLE.given(target=target).apply(op)
