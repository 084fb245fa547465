"""Every kernel of every operator builds for real GPUs, and keeps its values in registers."""

import pytest
import torch
import xdsl_xpu
from ops_cases import CASES, Case, is_float
from xdsl_xpu import ops
from xdsl_xpu.runtime.devices.observers import capture


def scaled(format, group_size=None):
    def run(a, b):
        return ops.scaled_matmul(
            *ops.quantize(a, format, group_size), *ops.quantize(b, format, group_size)
        )

    return Case(run, None, ((256, 1024), (256, 1024)), 0)


def heads(queries, keys, depth):
    shapes = (1, 8, queries, depth), *[(1, 2, keys, depth)] * 2
    return Case(ops.attention, None, (*shapes, True), int(queries > 1))


#: The largest tiles, which the small cases do not reach.
LARGE = {
    "large_gemm": Case(ops.gemm, None, ((2048, 64), (64, 2048)), 0),
    "large_linear": Case(ops.linear, None, ((512, 1024), (1024, 1024), (1024,), "gelu"), 0),
    "large_norm": Case(ops.layer_norm, None, ((64, 4096), (4096,), (4096,))),
    "large_heads_64": heads(1024, 1024, 64),
    "large_heads_128": heads(1024, 1024, 128),
    "large_heads_256": heads(1024, 1024, 256),
    "large_decode": heads(1, 4096, 128),
    "large_int4": Case(
        lambda x, w: ops.linear_int4(x, *ops.quantize(w, "int4", 64), 64),
        None,
        ((128, 1024), (256, 1024)),
        0,
    ),
    "large_int8": Case(
        lambda x, w: ops.linear_int8(x, *ops.quantize(w, "int8")),
        None,
        ((128, 1024), (256, 1024)),
        0,
    ),
    **{f"large_{format}": scaled(format) for format in ("mxfp4", "mxfp8", "fp8")},
    "large_fp8_groups": scaled("fp8", 128),
}
ALL = CASES | LARGE


def spills_of(ocloc, name, dtype, target):
    case = ALL[name]
    arguments = case.arguments(dtype)
    if case.order:
        first = next(n for n, x in enumerate(arguments) if is_float(x))
        arguments[first] = arguments[first].clone().requires_grad_()
    with xdsl_xpu.use_device(f"emulate:{target}"), capture() as launches:
        result = case.ours(*arguments)
        if case.order:
            result.backward(torch.empty_like(result))
    assert launches
    for of in dict.fromkeys(launch.launcher.compilation for launch in launches):
        kernel = xdsl_xpu.compile(of.source, target, of.options)
        yield kernel.name, ocloc.build(kernel.kernel, target).spills


@pytest.mark.parametrize(("name", "target"), [("large_linear", "bmg"), ("large_decode", "pvc")])
def test_no_spills(ocloc, name, target):
    assert not [each for each in spills_of(ocloc, name, torch.bfloat16, target) if each[1]]


@pytest.mark.wide
@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("target", ["pvc", "bmg"])
def test_no_spills_anywhere(ocloc, name, dtype, target):
    assert not [each for each in spills_of(ocloc, name, dtype, target) if each[1]]
