import pytest
import torch
from comparing import check, on_devices
from fla.ops.attn import parallel_attn
from fla.ops.delta_rule import chunk_delta_rule, fused_recurrent_delta_rule
from fla.ops.gated_delta_rule import chunk_gated_delta_rule
from fla.ops.gla import chunk_gla, fused_recurrent_gla
from fla.ops.linear_attn import chunk_linear_attn, fused_recurrent_linear_attn
from torch.nn import functional

pytestmark = on_devices
BATCH, TIME, HEADS, DEPTH = 2, 75, 2, 32  # a whole chunk of 64 steps, and a part of one


def recurrence(q, k, v, state, log_decay=None, beta=None):
    """All three models, a step at a time: the outputs, and the last state."""
    outputs = []
    for t in range(TIME):
        key, value = k[:, t, :, :, None], v[:, t, :, None, :]
        if log_decay is not None:
            state = state * log_decay[:, t, :, :, None].exp()
        if beta is not None:
            value = beta[:, t, :, None, None] * (value - key.mT @ state)
        state = state + key * value
        outputs.append((q[:, t, :, :, None] * state).sum(-2) * DEPTH**-0.5)
    return torch.stack(outputs, 1), state


def inputs():
    q, k, v = torch.randn(3, BATCH, TIME, HEADS, DEPTH)
    k = functional.normalize(k, dim=-1)
    return q.half(), k.half(), v.half(), torch.randn(BATCH, HEADS, DEPTH, DEPTH)


def with_state(function, **options):
    def call(q, k, v, state, *rest):
        return function(q, k, v, *rest, initial_state=state, output_final_state=True, **options)

    return call


@pytest.mark.parametrize("form", [fused_recurrent_linear_attn, chunk_linear_attn])
def test_linear_attention(form):
    check(with_state(form, normalize=False), recurrence, *inputs())


@pytest.mark.parametrize("form", [fused_recurrent_gla, chunk_gla])
def test_gla(form):
    log_decay = functional.logsigmoid(torch.randn(BATCH, TIME, HEADS, DEPTH)) / 8
    check(with_state(form), recurrence, *inputs(), log_decay)


@pytest.mark.parametrize("form", [fused_recurrent_delta_rule, chunk_delta_rule])
def test_delta_rule(form):
    def reference(q, k, v, state, beta):
        return recurrence(q, k, v, state, beta=beta)

    check(with_state(form), reference, *inputs(), torch.rand(BATCH, TIME, HEADS).half())


def test_gated_delta_rule_on_packed_sequences():
    def packed(q, k, v, state, *gates):
        joined = [each.flatten(0, 1)[None] for each in (q, k, v, *gates)]
        starts = torch.arange(BATCH + 1) * TIME
        run = with_state(chunk_gated_delta_rule, cu_seqlens=starts)
        out, state = run(*joined[:3], state, *joined[3:])
        return out.view(v.shape), state

    def reference(q, k, v, state, log_decay, beta):
        return recurrence(q, k, v, state, log_decay[..., None], beta)

    log_decay = functional.logsigmoid(torch.randn(BATCH, TIME, HEADS)) / 8
    check(packed, reference, *inputs(), log_decay, torch.rand(BATCH, TIME, HEADS).half())


def test_softmax_attention():
    def reference(*operands):
        by_head = [each.transpose(1, 2) for each in operands]
        return functional.scaled_dot_product_attention(*by_head, is_causal=True).transpose(1, 2)

    check(parallel_attn, reference, *torch.randn(3, BATCH, TIME, HEADS, DEPTH).half())
