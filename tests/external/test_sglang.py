"""SGLang's kernel files and their launchers, without the server around them."""

import pytest
import torch
from comparing import TOLERANCE, assert_near, assert_rounded, attention, on_devices, starts
from stand_ins import sglang_importer

pytestmark = on_devices
DEPTH, SLOTS, HEADS = 64, 256, 4
SCALE = DEPTH**-0.5


@pytest.fixture(scope="module")
def load():
    return sglang_importer()


CASES = pytest.mark.parametrize(
    ("kv_heads", "dtype", "cap"),
    [(HEADS, torch.float16, 0.0), (2, torch.bfloat16, 2.0)],
    ids=["plain", "grouped-and-capped"],
)


@CASES
def test_decode_attention(load, kv_heads, dtype, cap):
    lengths, splits = [5, 131, 70], torch.tensor([1, 4, 2]).int()
    q = torch.randn(len(lengths), HEADS, DEPTH).to(dtype)
    k, v = torch.randn(2, SLOTS, kv_heads, DEPTH).to(dtype)
    slots, out = torch.randperm(SLOTS)[: sum(lengths)], torch.zeros_like(q)
    partial = torch.zeros(len(lengths), HEADS, 4, DEPTH), torch.zeros(len(lengths), HEADS, 4)
    load("attention.decode_attention").decode_attention_fwd(
        q, k, v, out, starts(lengths), slots, *partial, splits, 4, SCALE, 1.0, 1.0, logit_cap=cap
    )
    pairs = zip(q.split(1), slots.split(lengths), strict=True)
    expected = [attention(query, k[own], v[own], cap) for query, own in pairs]
    assert_near(out, torch.cat(expected), TOLERANCE[dtype])


@CASES
def test_extend_attention(load, kv_heads, dtype, cap):
    old, new = [70, 0, 9], [3, 67, 20]
    q = torch.randn(sum(new), HEADS, DEPTH).to(dtype)
    k, v = torch.randn(2, sum(new), kv_heads, DEPTH).to(dtype)
    old_k, old_v = torch.randn(2, SLOTS, kv_heads, DEPTH).to(dtype)
    slots, out = torch.randperm(SLOTS)[: sum(old)], torch.zeros_like(q)
    load("attention.extend_attention").extend_attention_fwd(
        *(q, k, v, out, old_k, old_v, starts(new), starts(old), slots),
        custom_mask=None,
        is_causal=True,
        mask_indptr=None,
        max_len_extend=max(new),
        k_scale=1.0,
        v_scale=1.0,
        logit_cap=cap,
    )
    requests = zip(q.split(new), k.split(new), v.split(new), slots.split(old), strict=True)
    expected = [
        attention(queries, torch.cat([old_k[own], keys]), torch.cat([old_v[own], values]), cap)
        for queries, keys, values, own in requests
    ]
    assert_near(out, torch.cat(expected), TOLERANCE[dtype])


@pytest.mark.parametrize("by_column", [False, True], ids=["row-major", "column-major"])
def test_fp8_group_quantization(load, by_column):
    x = (torch.randn(5, 384) * torch.logspace(-3, 3, 5)[:, None]).bfloat16()
    quantize = load("quantization.fp8_kernel")._per_token_group_quant_8bit_raw
    values, scales = quantize(x, 128, column_major_scales=by_column)

    groups = x.float().unflatten(1, (3, 128))
    expected = groups.abs().amax(-1, keepdim=True) / 448
    torch.testing.assert_close(scales, expected[..., 0], rtol=3e-7, atol=0)
    assert_rounded(values, (groups / expected).flatten(1))
