"""Trains a small network with `torch.compile`, beside the same one in eager PyTorch."""

import copy

import torch
import xdsl_xpu
from torch import nn


def train(model, x, y):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(10):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        yield loss.item()


def main():
    torch.manual_seed(0)
    place = xdsl_xpu.runtime.driver.active.get_active_torch_device()  # the CPU, or an Intel GPU
    eager = nn.Sequential(nn.Linear(16, 64), nn.LayerNorm(64), nn.GELU(), nn.Linear(64, 4)).to(
        place
    )
    x, y = torch.randn(32, 16, device=place), torch.randn(32, 4, device=place)

    model = torch.compile(copy.deepcopy(eager), backend="xdsl_xpu")
    with xdsl_xpu.profile() as seen:
        losses = list(train(model, x, y))

    expected = list(train(eager, x, y))
    torch.testing.assert_close(losses, expected, rtol=1e-4, atol=0)
    print(f"the loss went from {losses[0]:.3f} to {losses[-1]:.3f}, as in eager PyTorch")
    print(f"{len(seen.launches)} launches ran on {seen.launches[0].device}")


if __name__ == "__main__":
    main()
