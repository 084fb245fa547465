"""vLLM's attention and expert kernels, through the package's normal imports."""

import pytest
import torch
import triton.language as tl
from comparing import TOLERANCE, also_on_bmg, assert_near, attention, on_cpu, starts
from vllm.model_executor.layers.fused_moe.fused_moe import dispatch_fused_moe_kernel
from vllm.v1.attention.ops.triton_decode_attention import decode_attention_fwd
from vllm.v1.attention.ops.triton_merge_attn_states import merge_attn_states
from vllm.v1.attention.ops.triton_prefill_attention import context_attention_fwd
from vllm.v1.attention.ops.triton_reshape_and_cache_flash import triton_reshape_and_cache_flash
from vllm.v1.attention.ops.triton_unified_attention import unified_attention

pytestmark = on_cpu
HEADS, KV_HEADS, DEPTH, PAGE, PAGES = 4, 2, 64, 16, 24
SCALE = DEPTH**-0.5


def paged(lengths, dtype):
    """The two caches, each sequence's pages, and its keys and values."""
    k, v = torch.randn(2, PAGES, PAGE, KV_HEADS, DEPTH).to(dtype)
    table = torch.randperm(PAGES).int().view(len(lengths), -1)
    pairs = zip(table, lengths, strict=True)
    return k, v, table, [[x[own].flatten(0, 1)[:n] for x in (k, v)] for own, n in pairs]


@also_on_bmg
@pytest.mark.parametrize(
    ("new", "dtype", "cap", "window", "descriptors"),
    [
        ([5, 19, 1], torch.float16, 0.0, None, False),
        ([5, 19, 1], torch.bfloat16, 2.0, 24, True),
        ([1, 1, 1], torch.float16, 0.0, None, False),
    ],
    ids=["mixed", "windowed-by-descriptors", "decode-in-segments"],
)
def test_unified_attention(new, dtype, cap, window, descriptors):
    lengths = [5, 70, 100]
    k, v, table, sequences = paged(lengths, dtype)
    q = torch.randn(sum(new), HEADS, DEPTH).to(dtype)
    unified_attention(
        *(q, k, v, out := torch.zeros_like(q), starts(new), max(new)),
        *(torch.tensor(lengths).int(), max(lengths), SCALE, True),
        *((window - 1, 0) if window else (-1, -1), table, cap, None, None, None),
        seq_threshold_3D=8,
        num_par_softmax_segments=4,
        softmax_segm_output=torch.zeros(8, HEADS, 4, DEPTH),
        softmax_segm_max=torch.zeros(8, HEADS, 4),
        softmax_segm_expsum=torch.zeros(8, HEADS, 4),
        use_td=descriptors,
    )
    pairs = zip(q.split(new), sequences, strict=True)
    expected = [attention(queries, *own, cap, window) for queries, own in pairs]
    assert_near(out, torch.cat(expected), TOLERANCE[dtype])


def test_decode_attention():
    lengths = [5, 70, 100]
    k, v, table, sequences = paged(lengths, torch.float16)
    q = torch.randn(3, HEADS, DEPTH).half()
    decode_attention_fwd(
        *(q, k, v, out := torch.zeros_like(q), torch.zeros(3, HEADS), table),
        *(torch.tensor(lengths).int(), torch.zeros(3, HEADS, 2, DEPTH + 1), 2, SCALE, PAGE),
    )
    expected = [attention(query, *own) for query, own in zip(q.split(1), sequences, strict=True)]
    assert_near(out, torch.cat(expected), TOLERANCE[q.dtype])


def test_prefill_attention():
    lengths = [70, 3, 20]
    q = torch.randn(sum(lengths), HEADS, DEPTH).bfloat16()
    k, v = torch.randn(2, sum(lengths), KV_HEADS, DEPTH).bfloat16()
    out = torch.zeros_like(q)
    context_attention_fwd(q, k, v, out, starts(lengths), torch.tensor(lengths).int(), max(lengths))
    expected = map(attention, *(x.split(lengths) for x in (q, k, v)))
    assert_near(out, torch.cat([*expected]), TOLERANCE[q.dtype])


def test_merge_attention_states():
    parts, sums = torch.randn(2, 5, HEADS, 48), torch.randn(2, HEADS, 5)
    merge_attn_states(out := torch.zeros(5, HEADS, 48), parts[0], sums[0], parts[1], sums[1])
    expected = torch.einsum("pthd,pht->thd", parts.double(), sums.double().softmax(0))
    assert_near(out, expected, TOLERANCE[out.dtype])


def test_writing_the_cache(cuda_stand_ins):
    new = torch.randn(2, 7, KV_HEADS, DEPTH).half()
    caches = torch.zeros(2, PAGES, PAGE, KV_HEADS, DEPTH).half()
    slots, expected, one = torch.randperm(PAGES * PAGE)[:7], caches.clone(), torch.ones(())
    triton_reshape_and_cache_flash(*new, *caches, slots, "auto", one, one)
    expected.flatten(1, 2)[:, slots] = new
    assert torch.equal(caches, expected)


def aligned(choices, experts, block):
    """Groups the choices by expert, in whole blocks. vLLM does so in C++, for its own devices."""
    groups = [(choices.flatten() == expert).nonzero()[:, 0] for expert in range(experts)]
    groups = [
        torch.cat([own, own.new_full([-len(own) % block], choices.numel())]) for own in groups
    ]
    owners = [expert for expert, own in enumerate(groups) for _ in range(len(own) // block)]
    return torch.cat(groups).int(), torch.tensor(owners).int(), torch.tensor([len(owners) * block])


@also_on_bmg
@pytest.mark.parametrize("weights", ["bf16", "fp8", "int4"])
def test_fused_experts(weights):
    tokens, experts, n, k, group = 21, 4, 96, 128, 32
    gates, choices = torch.randn(tokens, experts).softmax(1).topk(2)
    x, w = torch.randn(tokens, k).bfloat16(), torch.randn(experts, n, k).bfloat16()
    exact_x, exact_w, scales, blocks = x.double(), w.double(), (None, None), None
    if weights == "fp8":
        x, w, blocks = x.to(torch.float8_e4m3fn), w.to(torch.float8_e4m3fn), [group, group]
        scales = torch.rand(tokens, k // group), torch.rand(experts, n // group, k // group)
        exact_x = x.double() * scales[0].repeat_interleave(group, 1)
        exact_w = w.double() * scales[1].repeat_interleave(group, 1).repeat_interleave(group, 2)
    elif weights == "int4":
        digits, blocks = torch.randint(16, w.shape, dtype=torch.uint8), [0, group]
        w = digits[..., ::2] | digits[..., 1::2] << 4
        scales = None, torch.rand(experts, n, k // group).bfloat16()
        exact_w = (digits.double() - 8) * scales[1].repeat_interleave(group, 2)

    out = torch.zeros(tokens, 2, n).bfloat16()
    tiles = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 32, "BLOCK_SIZE_K": 32, "GROUP_SIZE_M": 2}
    dispatch_fused_moe_kernel(
        *(x, w, out, *scales, None, gates, *aligned(choices, experts, 16), True, 2),
        config={**tiles, "SPLIT_K": 1},
        compute_type=tl.bfloat16,
        use_fp8_w8a8=weights == "fp8",
        use_int8_w8a8=False,
        use_int8_w8a16=False,
        use_int4_w4a16=weights == "int4",
        per_channel_quant=False,
        block_shape=blocks,
    )
    expected = torch.einsum("tk,tcnk,tc->tcn", exact_x, exact_w[choices], gates.double())
    assert_near(out, expected, TOLERANCE[out.dtype])
