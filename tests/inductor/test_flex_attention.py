"""FlexAttention on CPU tensors, against attention written out in eager PyTorch."""

import pytest
import torch
from compiling import agree, compiled, leaf
from torch.nn.attention.flex_attention import AuxRequest, create_block_mask, flex_attention


def window(b, h, i, j):
    return (j <= i) & (i - j < 150)


def plain(q, k, v, bias, kept):
    k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1).float() for x in (k, v))
    scores = q.float() @ k.mT / q.shape[-1] ** 0.5 + bias
    scores = scores.masked_fill(~kept, -torch.inf)
    return (scores.softmax(-1) @ v).to(q.dtype), scores.logsumexp(-1), scores.amax(-1).detach()


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(torch.float32, 2e-4), pytest.param(torch.bfloat16, 4e-2, marks=pytest.mark.wide)],
)
@pytest.mark.devices("cpu", pytest.param("simulate:bmg", marks=pytest.mark.wide))
def test_forward_and_backward(device, dtype, tolerance):
    mask = create_block_mask(window, None, None, length := 270, length, "cpu")
    i, j = torch.arange(length)[:, None], torch.arange(length)

    def fused(q, k, v, slopes):
        def sloped(score, b, h, i, j):
            return score + slopes[h] * (j - i) / 64

        both = AuxRequest(lse=True, max_scores=True)
        out, aux = flex_attention(q, k, v, sloped, mask, enable_gqa=True, return_aux=both)
        return out, aux.lse, aux.max_scores.detach()

    def unfused(q, k, v, slopes):
        return plain(q, k, v, slopes[:, None, None] * (j - i) / 64, window(0, 0, i, j))

    tensors = (leaf(1, heads, length, 16, dtype=dtype) for heads in (2, 1, 1))
    slopes = torch.tensor([0.5, 2.0], requires_grad=dtype == torch.float32)
    agree(compiled(fused), unfused, *tensors, slopes, tolerance=tolerance)


@pytest.mark.devices("cpu", pytest.param("simulate:pvc", marks=pytest.mark.wide))
def test_decoding(device):
    mask = create_block_mask(lambda b, h, i, j: window(b, h, i + 280, j), None, None, 2, 300, "cpu")
    kept = window(0, 0, torch.arange(280, 282)[:, None], torch.arange(300))

    def fused(q, k, v):
        decoding = {"BACKEND": "TRITON_DECODE"}
        return flex_attention(q, k, v, block_mask=mask, enable_gqa=True, kernel_options=decoding)

    inputs = torch.randn(1, 2, 2, 32), torch.randn(1, 1, 300, 32), torch.randn(1, 1, 300, 32)
    agree(compiled(fused), lambda *x: plain(*x, 0, kept)[0], *inputs)


def test_it_is_unchanged_for_others():
    compiled(flex_attention)
    q = leaf(1, 1, 16, 16)
    for function in (flex_attention, torch.compile(flex_attention, backend="aot_eager")):
        with pytest.raises(NotImplementedError, match="does not support backward on CPU"):
            function(q, q, q)
