"""Chooses the experts of a mixture for each token."""

from typing import Any

from ..core.limits import MAX_EXPERTS
from ..runtime.jit import jit
from ._kit import INFINITY, Value, constexpr, tl
from ._operands import FLOATS, argument_error, array, integer, number
from ._operator import Operator
from ._plans import Plan
from ._tiles import across, count_programs, down, load, locate, power_of_2, store, strided


def _best(scores: Value, free: Value, numbers: Value, axis: int) -> tuple[Value, Value]:
    """The highest score among the free ones, and the lowest number that has it."""
    top = tl.max(tl.where(free, scores, -INFINITY), axis, keep_dims=True)
    first = tl.where(free & (scores == top), numbers, MAX_EXPERTS)
    return top, tl.min(first, axis, keep_dims=True)


def _nan_first(scores: Value) -> Value:
    return tl.where(scores == scores, scores, INFINITY)


@jit
def route(
    logits: Value,
    bias: Value,
    weights: Value,
    indices: Value,
    tokens: Value,
    scale: Value,
    SIZES: constexpr,
    TILE: constexpr,
    INDEX: constexpr,
):
    """Scores are [tokens, groups, experts of a group]."""
    groups, width, keep, k = SIZES
    ROWS, GROUPS, WIDTH, K = TILE
    rows = down(locate((tokens,), INDEX, ROWS)[0], ROWS)
    group, member = tl.arange(0, GROUPS)[None, :, None], tl.arange(0, WIDTH)[None, None, :]
    expert, exists = group * width + member, (group < groups) & (member < width)
    inside = (rows[:, :, None] < tokens) & exists
    sigmoid = tl.sigmoid(load(logits, (rows[:, :, None], expert), inside).to(tl.float32))
    scores = _nan_first(sigmoid + load(bias, (expert,), exists).to(tl.float32))

    merit, first = _best(scores, exists, member, 2)
    if width > 1:
        merit = _nan_first(merit + _best(scores, exists & (member != first), member, 2)[0])
    dropped = tl.broadcast_to(group < groups, merit.shape)
    for _ in range(keep):
        dropped &= group != _best(merit, dropped, group, 1)[1]

    flat = (ROWS, GROUPS * WIDTH)
    free, scores, sigmoid = [
        tl.reshape(each, flat) for each in (exists & ~dropped, scores, sigmoid)
    ]
    expert, slot = tl.reshape(expert, (1, GROUPS * WIDTH)), across(0, K)
    chosen, shares = tl.zeros((ROWS, K), tl.int32), tl.zeros((ROWS, K), tl.float32)
    for n in range(k):
        winner = _best(scores, free, expert, 1)[1]
        won = free & (expert == winner)
        share = tl.sum(tl.where(won, sigmoid, 0.0), 1, keep_dims=True)
        chosen, shares = tl.where(slot == n, winner, chosen), tl.where(slot == n, share, shares)
        free &= ~won
    shares *= scale / (1e-9 + tl.sum(shares, 1, keep_dims=True))
    store(weights, (rows, slot), shares, (rows < tokens) & (slot < k))
    store(indices, (rows, slot), chosen, (rows < tokens) & (slot < k))


@Operator
def _router(plan: Plan, logits: Any, bias: Any, k: Any, scale: Any, groups: Any, keep: Any) -> None:
    logits = array("logits", logits, FLOATS, ("tokens", "experts"))
    tokens, experts = logits.shape
    if not 0 < experts <= MAX_EXPERTS:
        raise argument_error("logits", f"must have 1 to {MAX_EXPERTS} experts, but has {experts}")
    bias = array("bias", bias, FLOATS, [experts])
    if experts % (groups := integer("groups", groups, 1)):
        raise argument_error("groups", f"is {groups}, which does not divide the {experts} experts")
    width, keep = experts // groups, integer("keep", keep, 1, groups)
    k = integer("k", k, 1, keep * width)
    results = plan.result((tokens, k), "fp32"), plan.result((tokens, k), "i32")
    padded = [power_of_2(size) for size in (groups, width, k)]
    rows = 1 if plan.on_gpu else 8
    plan.launch(
        route,
        count_programs((tokens,), rows),
        *map(strided, (logits, bias, *results)),
        tokens,
        number("scale", scale),
        SIZES=(groups, width, keep, k),
        TILE=(rows, *padded),
        num_warps=min(max(padded[0] * padded[1] // 128, 1), 32),
    )


def topk_router(
    logits: Any,
    bias: Any,
    k: int,
    scale: float = 1,
    groups: int = 8,
    keep: int = 4,
    *,
    out: Any = None,
) -> Any:
    """The f32 weights and int32 indices of each token's `k` experts, the best first.

    A score is sigmoid(logit) + bias. The `keep` groups whose best two scores sum highest take part.
    A weight is scale * sigmoid / (1e-9 + the sum of the chosen sigmoids).
    """
    return _router(out, logits=logits, bias=bias, k=k, scale=scale, groups=groups, keep=keep)
