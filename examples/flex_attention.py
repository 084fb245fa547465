"""FlexAttention with a sliding window and capped scores, forward and backward, on the CPU too."""

import torch
import xdsl_xpu
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

LENGTH, WINDOW, CAP = 384, 100, 2.0


def in_window(batch, head, query, key):
    return (key <= query) & (query - key < WINDOW)


def capped(score, batch=None, head=None, query=None, key=None):
    return CAP * torch.tanh(score / CAP)


def written_out(q, k, v):
    positions = torch.arange(LENGTH, device=q.device)
    scores = capped(q @ k.mT / q.shape[-1] ** 0.5)
    return scores.where(in_window(0, 0, positions[:, None], positions), -torch.inf).softmax(-1) @ v


def main():
    place = xdsl_xpu.runtime.driver.active.get_active_torch_device()  # the CPU, or an Intel GPU
    inputs = [torch.randn(1, 2, LENGTH, 32, device=place, requires_grad=True) for _ in "qkv"]
    mask = create_block_mask(in_window, None, None, LENGTH, LENGTH, place)

    attention = torch.compile(flex_attention, backend="xdsl_xpu")
    with xdsl_xpu.profile() as seen:
        out = attention(*inputs, score_mod=capped, block_mask=mask)
        grads = torch.autograd.grad(out.square().sum(), inputs)

    expected = written_out(*inputs)
    expected_grads = torch.autograd.grad(expected.square().sum(), inputs)
    torch.testing.assert_close((out, grads), (expected, expected_grads), rtol=1e-3, atol=1e-3)
    print(f"attention and its gradients match eager PyTorch on {seen.launches[0].device}")


if __name__ == "__main__":
    main()
