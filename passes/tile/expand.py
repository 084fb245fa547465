"""Ops that no back end needs to know, written with those that both do."""

from collections.abc import Sequence
from math import prod
from typing import cast

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from ...core.errors import UnsupportedError
from ...dialects import cf, scf, tt, ttig, xe
from ...dialects.base import Op
from ...dialects.builder import Builder, Values
from ...dialects.locations import error_at
from ...dialects.module import target_of
from ...dialects.traits import Effect
from ...dialects.types import (
    bits_of,
    element_of,
    encoding_of,
    i1,
    i64,
    integer,
    is_tensor,
    shape_of,
    with_element,
)
from ..analysis.constant_tiles import constant_tile
from ..iter_args import carry
from ..manager import TilePass
from ..rewriting import Replacement, Rules, replace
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


def _has_arrived(op: tt.AtomicPollOp, waiting: SSAValue | None, b: Builder) -> SSAValue:
    bits = integer(bits_of(op.expected))
    seen = b.value(tt.AtomicLoadOp(op.pointer, waiting, op.sem, op.scope))
    return b.compare("eq", b.cast("bitcast", seen, bits), b.cast("bitcast", op.expected, bits))


def _poll_for(op: tt.AtomicPollOp, timeout: SSAValue, b: Builder) -> SSAValue:
    """A kernel has no clock, so it makes more tries than can fit in the timeout."""
    nanoseconds = b.binary("minui", b.resize(timeout, i64, is_signed=False), 1 << 59)
    # A GPU's try goes past the first-level cache, which takes over 32 ns. A CPU's may take a cycle.
    retries = b.shr(b.add(nanoseconds, 31), 5) if target_of(op).is_gpu else b.shl(nanoseconds, 3)

    def attempt(done: SSAValue, left: SSAValue) -> tuple[SSAValue, Values]:
        done = b.or_(done, _has_arrived(op, b.not_(done), b))
        again = b.and_(b.not_(all_of(done, b)), b.compare("ne", left, 0))
        return again, [done, b.sub(left, 1)]

    return b.repeat([b.constant(0, op.result.type), retries], attempt)[0]


@expand.rule
def poll(op: tt.AtomicPollOp, b: Builder) -> Replacement:
    """Loads the elements that have not had their value yet, until there are none."""
    if op.timeout is not None:
        return _poll_for(op, op.timeout, b)

    def attempt(*done: SSAValue) -> tuple[SSAValue, Values]:
        equal = _has_arrived(op, b.not_(done[0]) if done else None, b)
        iter_args = [b.or_(earlier, equal) for earlier in done]
        return b.not_(all_of(iter_args[0], b) if done else equal), iter_args

    b.repeat([b.constant(0, op.result.type)] if is_tensor(op.result) else [], attempt)
    return b.constant(1, op.result.type)


def _with_verdicts(block: Block, checks: Sequence[tt.AssertOp], holds: Values) -> Values:
    """Takes a block's asserts out, and gives for each whether it still holds at the end."""
    holds = list(holds)
    for inner in list(block.ops):
        if isinstance(inner, tt.AssertOp):
            n = checks.index(inner)
            holds[n] = (b := Builder.before(inner)).and_(holds[n], all_of(inner.condition, b))
            replace(inner)
        elif any(isinstance(each, tt.AssertOp) for each in inner.walk()):
            if not isinstance(inner, scf.IfOp | scf.ForOp | scf.WhileOp):
                raise error_at(inner, UnsupportedError, f"{inner.name} cannot have an assert here")
            holds = list(
                carry(inner, holds, lambda body, flags: _with_verdicts(body, checks, flags))
            )
    return holds


@expand.rule
def assert_afterwards(op: tt.CombiningOp | tt.MapElementwiseOp, b: Builder) -> Replacement:
    """Lanes also call such an op's function on values whose result they drop. So each assert in it
    becomes one more tile, which is dropped or kept with the others, and is asserted at the end."""
    if not (checks := [inner for inner in op.walk() if isinstance(inner, tt.AssertOp)]):
        return None
    block, count = op.regions[0].detach_block(0), len(op.sources)
    inside, end = Builder(block, block.first_op, op.location), cast(Operation, block.last_op)
    if isinstance(op, tt.MapElementwiseOp):
        holds = _with_verdicts(block, checks, [inside.constant(1, i1)] * len(checks))
        end.operands = [*end.operands, *(flag for flag in holds for _ in range(op.pack))]
        elements = [*map(element_of, op.results), *[i1] * len(checks)]
        made = tt.MapElementwiseOp(op.sources, elements, block, op.pack)
    else:
        earlier = [block.insert_arg(i1, count + n) for n in range(len(checks))]
        both = [inside.and_(flag, block.insert_arg(i1, len(block.args))) for flag in earlier]
        holds = _with_verdicts(block, checks, both)
        end.operands = [*end.operands, *holds]
        sources = [*op.sources, *[b.constant(1, with_element(op.sources[0], i1))] * len(checks)]
        if isinstance(op, tt.ScanOp):
            made = tt.ScanOp(sources, op.axis, block, op.reverse)
        else:
            made = tt.ReduceOp(sources, op.axis, block)
    results = b.insert(made).results
    for check, verdict in zip(checks, results[len(op.results) :], strict=True):
        b.location = check.location
        b.insert(tt.AssertOp(verdict, check.message))
    return results[: len(op.results)]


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
