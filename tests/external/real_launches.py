"""Calls at the sizes of a model with 8 billion parameters. They are captured, and never run.

Tiles are the libraries' own: a tuner's first config, and for FlexAttention PyTorch's for an XPU.
"""

from unittest.mock import patch

import torch
import triton.language as tl
from comparing import starts
from stand_ins import sglang_importer
from torch.nn import functional

TOKENS, WIDTH, VOCABULARY, HEADS, KV_HEADS, DEPTH = 2048, 4096, 128256, 32, 8, 128
SCALE = DEPTH**-0.5


def empty(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype)


def leaf(*shape, dtype=torch.bfloat16):
    return empty(*shape, dtype=dtype).requires_grad_()


def backward(result):
    result.backward(torch.empty_like(result))


def liger_layer_norm():
    from liger_kernel.ops.layer_norm import layer_norm_backward

    statistics = empty(TOKENS), empty(TOKENS)
    layer_norm_backward(*empty(2, TOKENS, WIDTH), *empty(2, WIDTH), *statistics)


def liger_cross_entropy():
    from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction

    LigerCrossEntropyFunction.apply(leaf(256, VOCABULARY), torch.arange(256), None)


def liger_rope():
    from liger_kernel.ops.rope import LigerRopeFunction

    q, k = (empty(1, TOKENS, heads, DEPTH).transpose(1, 2) for heads in (HEADS, KV_HEADS))
    LigerRopeFunction.apply(q, k, *empty(2, 1, TOKENS, DEPTH))


def fla_gated_delta_rule():
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule

    q, k, v = (leaf(1, TOKENS, 16, DEPTH) for _ in range(3))
    gates = leaf(1, TOKENS, 16, dtype=torch.float32), leaf(1, TOKENS, 16)
    packed = torch.tensor([0, 777, TOKENS])
    backward(chunk_gated_delta_rule(q, k, v, *gates, cu_seqlens=packed)[0])


def sglang_extend():
    q, (k, v) = empty(TOKENS, HEADS, DEPTH), empty(2, TOKENS, KV_HEADS, DEPTH)
    cache, slots = empty(2, 16384, KV_HEADS, DEPTH), torch.arange(3000)
    sglang_importer()("attention.extend_attention").extend_attention_fwd(
        *(q, k, v, torch.empty_like(q), *cache, starts([777, 1271]), starts([1000, 2000]), slots),
        **{"custom_mask": None, "is_causal": True, "mask_indptr": None},
        **{"max_len_extend": 1271, "k_scale": 1.0, "v_scale": 1.0},
    )


def sglang_decode():
    q, cache = empty(16, HEADS, DEPTH), empty(2, 16384, KV_HEADS, DEPTH)
    partials = torch.empty(16, HEADS, 8, DEPTH), torch.empty(16, HEADS, 8)
    sglang_importer()("attention.decode_attention").decode_attention_fwd(
        *(q, *cache, torch.empty_like(q), starts([1000] * 16), torch.arange(16000), *partials),
        *(torch.full([16], 8).int(), 8, SCALE, 1.0, 1.0),
    )


def vllm_attention():
    from vllm.v1.attention.ops.triton_unified_attention import unified_attention

    q, cache = empty(TOKENS, HEADS, DEPTH), empty(2, 1024, 16, KV_HEADS, DEPTH)
    lengths, table = torch.tensor([1777, 3271]).int(), torch.arange(512).int().view(2, -1)
    unified_attention(
        *(q, *cache, torch.empty_like(q), starts([777, 1271]), 1271, lengths, 3271, SCALE, True),
        *((-1, -1), table, 0.0, None, None, None),
    )


def vllm_experts():
    from vllm.model_executor.layers.fused_moe.fused_moe import dispatch_fused_moe_kernel

    x, w, out = empty(TOKENS, WIDTH), empty(8, 2816, WIDTH), empty(TOKENS, 2, 2816)
    sorted_rows = empty(2 * TOKENS + 8 * 63, dtype=torch.int32)
    routing = sorted_rows, empty(72, dtype=torch.int32), empty(1, dtype=torch.int32)
    tiles = {"BLOCK_SIZE_M": 64, "BLOCK_SIZE_N": 128, "BLOCK_SIZE_K": 64, "GROUP_SIZE_M": 8}
    unquantized = ["use_fp8_w8a8", "use_int8_w8a8", "use_int8_w8a16", "use_int4_w4a16"]
    dispatch_fused_moe_kernel(
        *(x, w, out, None, None, None, torch.empty(TOKENS, 2), *routing, True, 2),
        config={**tiles, "SPLIT_K": 1, "num_warps": 8},
        compute_type=tl.bfloat16,
        **dict.fromkeys([*unquantized, "per_channel_quant"], False),
    )


def compiled(function, *inputs, **options):
    """Forward, and backward if an input asks for it."""
    from torch._inductor.choices import InductorChoices
    from torch._inductor.template_heuristics import triton as tiles

    def one_gemm_tile(self):  # among several, Inductor would time each
        configs = [tiles.GemmConfig(128, 128, 32, 2, 8)]
        return lambda m, n, k, **_: self.preprocess_mm_configs(m, n, k, configs)

    torch.compiler.reset()
    with (
        torch.compiler.config.patch(force_disable_caches=True),
        patch("torch._inductor.graph.should_assume_input_aligned", lambda _: True),  # as on a GPU
        patch.object(tiles.BaseConfigHeuristic, "get_mm_configs", one_gemm_tile),
        patch.object(
            InductorChoices, "get_config_heuristics", lambda *_: tiles.XPUConfigHeuristic()
        ),
    ):
        result = torch.compile(function, backend="xdsl_xpu", options=options, fullgraph=True)(
            *inputs
        )
        if getattr(result, "requires_grad", False):
            backward(result)


def flex_training():
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    mask = create_block_mask(lambda b, h, i, j: j <= i, None, None, TOKENS, TOKENS, "cpu")
    inputs = (leaf(1, heads, TOKENS, DEPTH) for heads in (HEADS, KV_HEADS, KV_HEADS))
    compiled(lambda *x: flex_attention(*x, block_mask=mask, enable_gqa=True), *inputs)


def flex_decoding():
    from torch.nn.attention.flex_attention import flex_attention

    options = {"enable_gqa": True, "kernel_options": {"BACKEND": "TRITON_DECODE"}}
    q, k, v = empty(4, HEADS, 1, DEPTH), *(empty(4, KV_HEADS, 3000, DEPTH) for _ in range(2))
    compiled(lambda *x: flex_attention(*x, **options), q, k, v)


TEMPLATES = {"max_autotune_gemm": True, "max_autotune_gemm_backends": "TRITON"}


def matmul():
    compiled(lambda a, b: a @ b, empty(2000, WIDTH), empty(WIDTH, WIDTH), **TEMPLATES)


def linear_with_gelu():
    inputs = empty(TOKENS, WIDTH), empty(11008, WIDTH), empty(11008)
    compiled(lambda *x: functional.gelu(functional.linear(*x)), *inputs, **TEMPLATES)


def batched_matmul():
    compiled(lambda q, k: q @ k.mT, *(empty(HEADS, 1024, DEPTH) for _ in range(2)), **TEMPLATES)


def layer_norm():
    inputs = leaf(TOKENS, WIDTH), empty(WIDTH), empty(WIDTH)
    compiled(lambda x, w, b: functional.layer_norm(x, [WIDTH], w, b), *inputs)


def cross_entropy():
    inputs = empty(256, VOCABULARY), torch.arange(256)
    compiled(lambda x, y: functional.cross_entropy(x.float(), y, reduction="none"), *inputs)


def residual_rms_norm():
    inputs = empty(TOKENS, WIDTH), empty(TOKENS, WIDTH), empty(WIDTH)
    compiled(lambda x, y, w: (x + y, functional.rms_norm(x + y, [WIDTH], w)), *inputs)


def rotary_embedding():
    def rotated(x, cos, sin):
        x = x.transpose(1, 2)
        return (x * cos + torch.cat([-x[..., 64:], x[..., :64]], -1) * sin).contiguous()

    compiled(rotated, empty(1, TOKENS, HEADS, DEPTH), empty(TOKENS, DEPTH), empty(TOKENS, DEPTH))


#: For each kernel: the call that launches it, and a pattern for its name.
KERNELS = {
    "liger_layer_norm_backward": (liger_layer_norm, "layer_norm_backward"),
    "liger_cross_entropy": (liger_cross_entropy, "cross_entropy"),
    "liger_rope": (liger_rope, "rope"),
    "fla_states": (fla_gated_delta_rule, "fwd_kernel_h"),
    "fla_outputs": (fla_gated_delta_rule, "fwd_kernel_o"),
    "fla_gradients": (fla_gated_delta_rule, "wy_dqkg"),
    "sglang_extend": (sglang_extend, "_fwd_kernel"),
    "sglang_decode": (sglang_decode, "stage1"),
    "vllm_attention": (vllm_attention, "unified_attention"),
    "vllm_experts": (vllm_experts, "fused_moe"),
    "flex_forward": (flex_training, "tem_(?!.*backward)"),
    "flex_backward": (flex_training, "tem_.*backward"),
    "flex_decoding": (flex_decoding, "tem_"),
    "inductor_matmul": (matmul, "tem_"),
    "inductor_linear_with_gelu": (linear_with_gelu, "tem_"),
    "inductor_batched_matmul": (batched_matmul, "tem_"),
    "inductor_layer_norm_backward": (layer_norm, "backward"),
    "inductor_cross_entropy": (cross_entropy, "nll_loss"),
    "inductor_residual_rms_norm": (residual_rms_norm, "rsqrt"),
    "inductor_rotary_embedding": (rotary_embedding, "add_clone_mul"),
}
