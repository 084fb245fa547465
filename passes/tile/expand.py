"""Ops that no back end needs to know, written with those that both do."""

from math import prod

import numpy as np
from xdsl.ir import SSAValue

from ...core.errors import UnsupportedError
from ...dialects import cf, tt, ttig, xe
from ...dialects.base import Op
from ...dialects.builder import Builder, Values
from ...dialects.locations import error_at
from ...dialects.traits import Effect
from ...dialects.types import bits_of, encoding_of, integer, is_tensor, shape_of
from ..analysis.constant_tiles import constant_tile
from ..manager import TilePass
from ..rewriting import Replacement, Rules
from ..tiles import all_of, inherit_hints, to_layout, zero_of

expand = Rules()


@expand.rule
def concatenate(op: tt.CatOp, b: Builder) -> Replacement:
    """Joins along a new dimension, makes that the first, and merges it with the second."""
    rank = len(shape_of(op.lhs))
    pairs = b.value(tt.JoinOp(to_layout(op.lhs, None, b), to_layout(op.rhs, None, b)))
    stacked = b.value(tt.TransOp(pairs, [rank, *range(rank)]))
    return to_layout(b.value(tt.ReshapeOp(stacked, shape_of(op.result))), encoding_of(op.result), b)


@expand.rule
def gather_by_xor(op: tt.GatherOp, b: Builder) -> Replacement:
    """A gather from `i ^ c`, as in a flip or a sorting network, needs no indices at run time."""
    shape = shape_of(op.source)
    if op.source.type != op.result.type or (indices := constant_tile(op.indices)) is None:
        return None
    masks = np.moveaxis(indices, op.axis, -1) ^ np.arange(shape[op.axis])
    if not (masks == (mask := int(masks.flat[0]))).all() or not 0 <= mask < shape[op.axis]:
        return None
    return b.value(xe.PermuteXorOp(op.source, mask * prod(shape[op.axis + 1 :])))


@expand.rule
def poll(op: tt.AtomicPollOp, b: Builder) -> Replacement:
    """Loads the elements that have not had their value yet, until there are none."""
    if op.timeout is not None:
        message = "atomic_poll with a timeout is not supported: a kernel has no clock to read"
        raise error_at(op, UnsupportedError, message, "count tries in a loop over tl.atomic_load")
    bits = integer(bits_of(op.expected))

    def attempt(*done: SSAValue) -> tuple[SSAValue, Values]:
        waiting = b.not_(done[0]) if done else None
        seen = b.value(tt.AtomicLoadOp(op.pointer, waiting, op.sem, op.scope))
        equal = b.compare("eq", b.cast("bitcast", seen, bits), b.cast("bitcast", op.expected, bits))
        iter_args = [b.or_(earlier, equal) for earlier in done]
        return b.not_(all_of(iter_args[0], b) if done else equal), iter_args

    b.repeat([b.constant(0, op.result.type)] if is_tensor(op.result) else [], attempt)
    return b.constant(1, op.result.type)


@expand.rule
def refuse_effects(op: tt.CombiningOp | tt.MapElementwiseOp, b: Builder) -> Replacement:
    """Lanes repeat or skip the calls of such an op's function, as the layout has it."""
    for inner in op.walk():
        if isinstance(inner, Op) and inner.effects & (Effect.WRITE | Effect.ORDER):
            message = (
                f"the function given to {op.mnemonic} cannot have a store, "
                "an atomic, a volatile load or a barrier"
            )
            raise error_at(inner, UnsupportedError, message, "do that on the whole tile")
    return None


@expand.rule
def assert_all(op: tt.AssertOp, b: Builder) -> Replacement:
    if not is_tensor(op.condition):
        return None
    b.insert(tt.AssertOp(all_of(op.condition, b), op.message))
    return ()


@expand.rule
def plain_load(op: ttig.BlockLoadFromPtrOp, b: Builder) -> Replacement:
    return b.value(inherit_hints(tt.LoadOp(op.pointer, op.mask, op.other), op))


@expand.rule
def any_value(op: cf.PoisonOp, b: Builder) -> Replacement:
    return zero_of(op.result.type, b)


@expand.rule
def forget_assumption(op: tt.AssumeOp, b: Builder) -> Replacement:
    return ()


class Expand(TilePass):
    """Rewrites concatenations, regular gathers, polls and asserts with plainer ops."""

    name = "expand"
    rules = expand
