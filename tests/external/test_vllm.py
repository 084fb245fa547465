"""vLLM's attention and expert kernels, through the package's normal imports."""

import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl
import vllm
from comparing import TOLERANCE, also_on_bmg, assert_near, attention, on_cpu, starts
from vllm.model_executor.layers.fused_moe.fused_moe import dispatch_fused_moe_kernel
from vllm.model_executor.warmup import jit_warmup_triton_helper as warmup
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


def test_warm_up_leaves_a_launch_nothing_to_compile(monkeypatch):
    def cases():
        array = warmup.TritonWarmupTensor(torch.float32)
        return [{"grid": (1,), "out": array, "n": n} for n in (1, 16, 32, 33)]

    @warmup.triton_kernel_dispatcher_with_warmup(warmup_inputs=cases)
    @triton.jit
    def put(out, n):
        tl.store(out, n)

    compiled = []
    monkeypatch.setattr(
        triton.knobs.runtime, "jit_post_compile_hook", lambda **about: compiled.append(about)
    )
    keys = put.get_warmup_keys()
    warmup.compile_triton_warmup(lambda: [*map(put.compile, keys)], len(keys))
    assert len(keys) == len(compiled) == 3  # one, multiples of 16, and the rest
    for n in (1, 48, 7):
        put[(1,)](out := torch.zeros(1), n)
        assert out.item() == n
    assert len(compiled) == 3


@pytest.fixture
def own_kernels(monkeypatch, cuda_stand_ins):
    """Imports from its older copy of triton_kernels, which goes by that name too."""

    def imported():
        return [name for name in sys.modules if name.partition(".")[0] == "triton_kernels"]

    for name in imported():
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.syspath_prepend(Path(vllm.__file__).with_name("third_party"))
    yield lambda name: import_module(f"triton_kernels.{name}")
    for name in imported():
        del sys.modules[name]


@pytest.mark.devices("cpu")
def test_gpt_oss_experts_in_its_own_triton_kernels(own_kernels):
    ogs, mxfp = own_kernels("matmul_ogs"), own_kernels("numerics_details.mxfp")
    flags = own_kernels("matmul_ogs_details.opt_flags")
    flags.set_opt_flags(
        flags.OptFlags(16, 64, 64, 4, 2, 2, 1, None, 1, False, False, 0, 1, None, {})
    )

    x, logits = torch.randn(21, 128).bfloat16(), torch.randn(21, 32)
    w, scales = mxfp.downcast_to_mxfp(torch.randn(32, 128, 96).bfloat16(), torch.uint8, 1)
    routes, gather, scatter = own_kernels("routing").routing(logits, 2)
    precision = ogs.PrecisionConfig(weight_scale=scales)
    out = ogs.matmul_ogs(x, w, None, routes, gather, scatter, precision, gammas=routes.gate_scal)

    gates, choices = logits.double().topk(2)
    w = mxfp.upcast_from_mxfp_torch(w, scales, torch.float32, 1).double()
    expected = torch.einsum("tk,tckn,tc->tn", x.double(), w[choices], gates.softmax(1))
    assert_near(out, expected, TOLERANCE[out.dtype])
