"""Compares a compiled function with the eager one."""

import os
import subprocess
import sys
import textwrap

import torch
import xdsl_xpu
from torch.utils._pytree import tree_leaves

HAS_REAL_TRITON = sys.modules.get("triton", xdsl_xpu) is not xdsl_xpu  # Dynamo has imported it


def compiled(function, **settings):
    return torch.compile(function, **{"backend": "xdsl_xpu", "fullgraph": True} | settings)


def with_gradients(function, inputs):
    """The results, and the gradients of a fixed weighted sum of them."""
    results = function(*inputs)
    leaves = [x for x in tree_leaves(inputs) if getattr(x, "requires_grad", False)]
    tracked = [y for y in tree_leaves(results) if getattr(y, "requires_grad", False)]
    if not tracked:
        return results, ()
    weights = [torch.linspace(-1, 2, y.numel()).view(y.shape).to(y.dtype) for y in tracked]
    return results, torch.autograd.grad(tracked, leaves, weights, allow_unused=True)


def agree(fast, reference, *inputs, tolerance=1e-4):
    """Gives the names of the kernels that ran, of which there must be one."""
    with xdsl_xpu.profile() as seen:
        found = with_gradients(fast, inputs)
    expected = with_gradients(reference, inputs)
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
    assert seen.launches and {x.device for x in seen.launches} == {xdsl_xpu.get_device().name}
    return [each.kernel for each in seen.launches]


def leaf(*shape, dtype=torch.float32):
    return torch.randn(*shape).to(dtype).requires_grad_()


def run_script(folder, source, *command, **variables):
    """With caches of its own, in the folder."""
    (script := folder / "script.py").write_text(textwrap.dedent(source))
    caches = {"TORCHINDUCTOR_CACHE_DIR": folder / "inductor", "XPU_CACHE_DIR": folder / "xpu"}
    environment = os.environ | {name: str(value) for name, value in (caches | variables).items()}
    done = subprocess.run(
        [sys.executable, *command, script], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
