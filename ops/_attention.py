"""Attention: its checks, its tiles, and how decoding splits the keys among programs."""

from dataclasses import replace
from math import prod
from typing import Any

from ..core.limits import MAX_HEAD_DEPTH
from ..language.kernel import KernelFunction
from ..runtime.arguments.elements import SIZES
from ..runtime.arguments.readers import reader_for, view_of
from . import _flash as flash
from ._kit import INFINITY, Value, tl
from ._maps import Row, map_rows
from ._matmul import matrix_options
from ._operands import FLOATS, Operand, argument_error, array, number, optional
from ._operator import Operator
from ._plans import Backward, Plan
from ._tiles import block, count_programs, power_of_2, strided

#: With few queries, the keys are split among up to so many programs, of at least so many keys.
_FEW_QUERIES, _MOST_SPLITS, _LEAST_SPAN = 16, 32, 512


def _problem(
    q: Operand, k: Operand, v: Operand, causal: Any, scale: Any, **hooks: Any
) -> flash.Problem:
    for name, hook in hooks.items():
        if hook is not None and not isinstance(hook, KernelFunction):
            raise argument_error(name, f"must be a @jit function, but is {type(hook).__name__}")
    for each in (q, v):
        if not 0 < each.shape[3] <= MAX_HEAD_DEPTH:
            found = f"but has shape {list(each.shape)}"
            raise argument_error(
                each.name, f"must have a last size of 1 to {MAX_HEAD_DEPTH}, {found}"
            )
    group = q.shape[1] // k.shape[1] if k.shape[1] else 1
    if q.shape[1] != group * k.shape[1]:
        raise argument_error(
            "k", f"has {k.shape[1]} heads, which do not divide the {q.shape[1]} of q"
        )
    scale = q.shape[3] ** -0.5 if scale is None else number("scale", scale)
    constants = map(tl.constexpr, (q.shape[3], v.shape[3], bool(number("causal", causal))))
    return flash.Problem(q.shape[2], k.shape[2], group, scale, *constants, **hooks)


def _tiling(plan: Plan, q: Operand, v: Operand, is_backward: bool = False) -> tuple[int, int, int]:
    """The rows that a program owns, those that it takes in a step, and its warps."""
    queries, depth = q.shape[2], power_of_2(max(q.shape[3], v.shape[3], 64))
    if not plan.on_gpu:
        return (128, 128, 1) if is_backward else (block(queries, 1, 4, 16, 64, 256), 128, 1)
    if queries == 1 and not is_backward:
        return 1, 2048 // depth, 8
    if SIZES[q.element] == 4 or depth > 128:
        return 16, 16, min(depth // 8, 32)
    if is_backward:
        return 64, 32 if depth == 64 else 16, 8
    return (rows := block(queries, 16, 128)), 64 if depth == 64 else 32, rows // 8


def _join_splits(row: Row, parts: Value, log_sums: Value) -> Value:
    peak = row.max(log_sums)
    weights = tl.exp2(log_sums - tl.where(peak > -INFINITY, peak, 0.0))
    total = row.sum(weights)
    return tl.where(total == 0, 0.0, row.sum(parts * weights) / total)


@Operator
def _attention(plan: Plan, q: Any, k: Any, v: Any, scratch: Any, **settings: Any) -> None:
    q = array("q", q, FLOATS, "BHSD")
    k = array("k", k, [q.element], (q.shape[0], "H", "T", q.shape[3]))
    v = array("v", v, [q.element], (*k.shape[:3], "D"))
    problem, (rows, step, warps) = _problem(q, k, v, **settings), _tiling(plan, q, v)
    rows_shape, keys, depth = q.shape[:3], k.shape[2], v.shape[3]
    out = plan.result((*rows_shape, depth), q.element)
    scratch = optional("scratch", scratch, ["fp32"], ["size"])
    needed = _scratch_size(q.shape, v.shape)
    if scratch and plan.written(scratch).shape[0] < needed:
        raise argument_error("scratch", f"must have {needed} elements, but has {scratch.shape[0]}")

    splits = 1 if plan.recording else _splits(q.shape, keys)
    if count_programs(rows_shape, rows) >= (512 if plan.on_gpu else 64):  # the device is full
        splits = 1
    if splits == 1:
        parts = out.unsqueezed(0)
        log_sums = plan.result(rows_shape, "fp32").unsqueezed(0) if plan.recording else None
    else:
        room = scratch or plan.temporary([needed], "fp32")
        parts = room.split(0, splits, *rows_shape, depth)
        after = prod(parts.shape) * room.strides[0]
        log_sums = replace(room, start=after).split(0, splits, *rows_shape)
    sizes = (splits, *rows_shape)
    plan.launch(
        flash.forward,
        count_programs(sizes, rows),
        *map(strided, (q, k, v, parts, log_sums)),
        *(sizes, -(-keys // (splits * step)) * step, problem),
        ROWS=rows,
        KEYS=step,
        **matrix_options(plan, warps),
    )
    if log_sums and splits > 1:
        inputs = [each.permuted([1, 2, 3, 4, 0]) for each in (parts, log_sums.unsqueezed(-1))]
        map_rows(plan, _join_splits, inputs, [out.unsqueezed(-1)])


def _splits(q_shape: Any, keys: int) -> int:
    """A power of two, so that a growing cache needs few kernels."""
    most = 1 << max(keys // _LEAST_SPAN, 1).bit_length() - 1
    return min(most, _MOST_SPLITS) if q_shape[2] <= _FEW_QUERIES else 1


def _scratch_size(q_shape: Any, v_shape: Any) -> int:
    splits = _splits(q_shape, v_shape[2])
    return splits * prod(q_shape[:3]) * (v_shape[3] + 1) if splits > 1 else 0


def _row_product(row: Row, a: Value, b: Value) -> Value:
    return row.sum(a * b)


@Operator
def _attention_back(
    plan: Plan, q: Any, k: Any, v: Any, out: Any, log_sums: Any, grad: Any, **settings: Any
) -> None:
    of_q, of_k, of_v = (strided(plan.result(each.shape, each.element)) for each in (q, k, v))
    deltas = plan.temporary(log_sums.shape, "fp32")
    map_rows(plan, _row_product, [out, grad], [deltas.unsqueezed(-1)])
    problem, (own, step, warps) = _problem(q, k, v, **settings), _tiling(plan, q, v, True)
    inputs = *map(strided, (q, k, v, grad)), (strided(log_sums), strided(deltas))
    options = {"OWN": own, "STEP": step, **matrix_options(plan, warps)}
    for kernel, results, sizes in [
        (flash.backward_queries, of_q, q.shape[:3]),
        (flash.backward_keys, (of_k, of_v), k.shape[:3]),
    ]:
        plan.launch(kernel, count_programs(sizes, own), *inputs, results, sizes, problem, **options)


@_attention.gradient(keeps_results=True)
def _(back: Backward, scratch: Any, **arguments: Any) -> dict[str, Any]:
    out, log_sums = back.results
    grads = _attention_back(**arguments, out=out, log_sums=log_sums, grad=back.grad)
    return dict(zip("qkv", grads, strict=True))


def attention(
    q: Any,
    k: Any,
    v: Any,
    causal: bool = False,
    scale: float | None = None,
    score_mod: Any = None,
    mask_mod: Any = None,
    *,
    out: Any = None,
    scratch: Any = None,
) -> Any:
    """softmax(scale * q @ k.T) @ v, for q [B, H, S, D], and k and v [B, H or a divisor, T, D].

    With `causal`, query i sees the keys j <= T - S + i. The hooks are @jit functions:
    `score_mod(score, b, h, i, j)` changes a scaled score, and `mask_mod(b, h, i, j)` says whether
    it counts. `scratch` is a flat f32 array of at least `attention_scratch_size(q, v)` elements.
    """
    hooks = {"score_mod": score_mod, "mask_mod": mask_mod}
    return _attention(out, q=q, k=k, v=v, scratch=scratch, causal=causal, scale=scale, **hooks)


def attention_scratch_size(q: Any, v: Any) -> int:
    """The f32 elements of scratch memory that `attention` needs for these, or for fewer keys."""
    for name, value in (("q", q), ("v", v)):
        if not reader_for(value) or len(view_of(value).shape) != 4:
            raise argument_error(name, "must be an array of four dimensions")
    return _scratch_size(view_of(q).shape, view_of(v).shape)
