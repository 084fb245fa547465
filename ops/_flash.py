"""Flash attention's kernels, forward and backward. Arrays are [B, H, S or T, D]."""

from math import e, log2
from typing import Any, NamedTuple

from ..runtime.jit import jit
from ._kit import INFINITY, Value, constexpr, tl
from ._tiles import across, down, load, locate, multiply, store

_LOG2_E = log2(e)


class Problem(NamedTuple):
    queries: Value  # S
    keys: Value  # T
    group: Value  # the query heads that share a key head
    scale: Value
    depth: int  # of q and k
    value_depth: int
    causal: bool
    score_mod: Any
    mask_mod: Any


def _width(depth: int) -> int:
    return max(1 << (depth - 1).bit_length(), 16)


def _rows(array: Value, head: Value, start: Value, count: int, length: Value, depth: int) -> Value:
    rows, columns = down(start, count), across(0, _width(depth))
    return array, (*head, rows, columns), (rows < length) & (columns < depth)


def _columns(
    array: Value, head: Value, start: Value, count: int, length: Value, depth: int
) -> Value:
    """As `_rows`, for the transposed tile."""
    rows, columns = across(start, count), down(0, _width(depth))
    return array, (*head, rows, columns), (rows < length) & (columns < depth)


def _put(value: Value, array: Value, coords: Value, inside: Value) -> None:
    store(array, coords, value, inside)


def _scores(products: Value, p: Problem, head: Value, i: Value, j: Value) -> tuple[Value, ...]:
    """Scores in base 2, with -inf where query i does not see key j. Also the hook's in and out."""
    given = changed = products * p.scale
    if p.score_mod is None:
        scores = products * (p.scale * _LOG2_E)
    else:
        changed = tl.cast(p.score_mod(given, *head, i, j), tl.float32)
        scores = tl.broadcast_to(changed * _LOG2_E, products.shape)
    sees = j < (tl.minimum(i + (p.keys - p.queries + 1), p.keys) if p.causal else p.keys)
    if p.mask_mod is not None:
        sees = sees & tl.cast(p.mask_mod(*head, i, j), tl.int1)
    return tl.where(sees, scores, -INFINITY), given, changed


def _keys_seen(p: Problem, queries_end: Value) -> Value:
    return tl.minimum(queries_end + (p.keys - p.queries), p.keys) if p.causal else p.keys


def _heads(b: Value, h: Value, p: Problem) -> tuple[Value, Value]:
    return (tl.to_tensor(b), tl.to_tensor(h)), (b, h // p.group)


@jit
def forward(
    q: Value,
    k: Value,
    v: Value,
    out: Value,
    log_sums: Value,
    sizes: Value,
    span: Value,
    p: Value,
    ROWS: constexpr,
    KEYS: constexpr,
    INDEX: constexpr,
):
    """`sizes` is (splits, B, H, S). Each split takes `span` keys, and has results of its own."""
    split, b, h, row = locate(sizes, INDEX, ROWS)
    head, key_head = _heads(b, h, p)
    query = load(*_rows(q, head, row, ROWS, p.queries, p.depth))
    peak = tl.full((ROWS, 1), -INFINITY, tl.float32)
    total = tl.zeros((ROWS, 1), tl.float32)
    mixed = tl.zeros((ROWS, _width(p.value_depth)), tl.float32)
    for key in range(split * span, tl.minimum((split + 1) * span, _keys_seen(p, row + ROWS)), KEYS):
        products = multiply(query, load(*_columns(k, key_head, key, KEYS, p.keys, p.depth)))
        scores = _scores(products, p, head, down(row, ROWS), across(key, KEYS))[0]
        new_peak = tl.maximum(peak, tl.max(scores, 1, keep_dims=True))
        base = tl.where(new_peak > -INFINITY, new_peak, 0.0)  # a row may have seen no key yet
        weights, decay = tl.exp2(scores - base), tl.exp2(peak - base)
        total = total * decay + tl.sum(weights, 1, keep_dims=True)
        values = load(*_rows(v, key_head, key, KEYS, p.keys, p.value_depth))
        mixed = multiply(weights.to(query.dtype), values, mixed * decay)
        peak = new_peak
    mixed *= tl.where(total == 0, 0.0, 1 / total)
    _put(mixed, *_rows(out, (split, b, h), row, ROWS, p.queries, p.value_depth))
    if log_sums is not None:
        rows = down(row, ROWS)
        store(log_sums, (split, b, h, rows), peak + tl.log2(total), rows < p.queries)


def _gradients(
    products: Value, of_weights: Value, saved: Value, p: Problem, head: Value, i: Value, j: Value
) -> tuple[Value, Value]:
    """The softmax's weights, and the gradient of the products."""
    log_sum, delta = (load(each, (*head, i), i < p.queries) for each in saved)
    scores, given, changed = _scores(products, p, head, i, j)
    counts = (scores != -INFINITY) & (i < p.queries)
    weights = tl.where(counts, tl.exp2(scores - log_sum), 0.0)
    grad = weights * (of_weights - delta) * p.scale
    if p.score_mod is not None:
        from ._tangents import slope

        grad = tl.where(counts, grad * slope(changed, given), 0.0)
    return weights, grad


@jit
def backward_queries(
    q: Value,
    k: Value,
    v: Value,
    grad: Value,
    saved: Value,
    of_q: Value,
    sizes: Value,
    p: Value,
    OWN: constexpr,  # the rows of the result that a program owns
    STEP: constexpr,
    INDEX: constexpr,
):
    """`saved` holds each query's log-sum in base 2, and its sum of result times gradient."""
    b, h, row = locate(sizes, INDEX, OWN)
    head, key_head = _heads(b, h, p)
    query = load(*_rows(q, head, row, OWN, p.queries, p.depth))
    of_out = load(*_rows(grad, head, row, OWN, p.queries, p.value_depth))
    total = tl.zeros(query.shape, tl.float32)
    for key in range(0, _keys_seen(p, row + OWN), STEP):
        products = multiply(query, load(*_columns(k, key_head, key, STEP, p.keys, p.depth)))
        of_weights = multiply(
            of_out, load(*_columns(v, key_head, key, STEP, p.keys, p.value_depth))
        )
        coords = down(row, OWN), across(key, STEP)
        of_products = _gradients(products, of_weights, saved, p, head, *coords)[1]
        keys = load(*_rows(k, key_head, key, STEP, p.keys, p.depth))
        total = multiply(of_products.to(query.dtype), keys, total)
    _put(total, *_rows(of_q, head, row, OWN, p.queries, p.depth))


@jit
def backward_keys(
    q: Value,
    k: Value,
    v: Value,
    grad: Value,
    saved: Value,
    results: Value,
    sizes: Value,
    p: Value,
    OWN: constexpr,  # the rows of the result that a program owns
    STEP: constexpr,
    INDEX: constexpr,
):
    """Here the scores are transposed: keys run down, and queries across."""
    b, h, key = locate(sizes, INDEX, OWN)
    keys = load(*_rows(k, (b, h), key, OWN, p.keys, p.depth))
    values = load(*_rows(v, (b, h), key, OWN, p.keys, p.value_depth))
    of_k, of_v = tl.zeros(keys.shape, tl.float32), tl.zeros(values.shape, tl.float32)
    first = tl.maximum(key - (p.keys - p.queries), 0) // STEP * STEP if p.causal else 0
    for member in range(p.group):
        head = _heads(b, h * p.group + member, p)[0]
        for row in range(first, p.queries, STEP):
            products = multiply(keys, load(*_columns(q, head, row, STEP, p.queries, p.depth)))
            of_weights = multiply(
                values, load(*_columns(grad, head, row, STEP, p.queries, p.value_depth))
            )
            coords = across(row, STEP), down(key, OWN)
            weights, of_products = _gradients(products, of_weights, saved, p, head, *coords)
            of_v = multiply(
                weights.to(keys.dtype),
                load(*_rows(grad, head, row, STEP, p.queries, p.value_depth)),
                of_v,
            )
            of_k = multiply(
                of_products.to(keys.dtype),
                load(*_rows(q, head, row, STEP, p.queries, p.depth)),
                of_k,
            )
    _put(of_k, *_rows(results[0], (b, h), key, OWN, p.keys, p.depth))
    _put(of_v, *_rows(results[1], (b, h), key, OWN, p.keys, p.value_depth))
