"""Ceilings on what ocloc makes of the benchmark kernels, so that a regression fails."""

import re
from statistics import geometric_mean

import pytest
import xe

#: The figures of Intel's Triton 3.3.0b1 on pvc and bmg: per dpas, or per program.
PEER = {
    "gemm_f16": (2.03, 1.81),
    "gemm_bf16_bt": (3.31, 2.53),
    "gemm_i8": (2.06, 1.84),
    "gemm_mxfp4": (158, 104),
    "attention": (13.9, 12.4),
    "add": (544, 396),
    "softmax": (1632, 1400),
    "rms_norm": (3624, 3344),
    "cumsum": (800, 720),
    "transpose": (2748, 1972),
    "quantize_fp8": (2492, 2336),
}
JUMP = re.compile(r"\b(jmpi|goto|while|call)\b")
pytestmark = pytest.mark.parametrize("target", ["pvc", "bmg"])


def dpas_needed(kernel):
    """By one warp in one iteration. An instruction takes 8 rows, 16 columns and 32 bytes of K."""
    sizes = kernel.constants
    depth = 2 * sizes["D"] if "D" in sizes else sizes["BK"]
    k = 32 if kernel.types.startswith("*i8") else 16
    return sizes["BM"] * sizes["BN"] * depth // (8 * 16 * k * kernel.num_warps)


def build(ocloc, name, target):
    spirv = xe.compile_ours(xe.KERNELS[name], target)
    ocloc.validate(spirv)
    built = ocloc.build(spirv, target)
    assert built.spills == 0, name
    assert built.loop_counts.local_accesses == 0, name
    if built.loop_counts.dpas:
        # Neither repeated products nor code outside the count may lower the figure.
        assert built.loop_counts.dpas == dpas_needed(xe.KERNELS[name]), name
        *body, tail = "\n".join(built.main_loop).split("dpas")
        assert not any(map(JUMP.search, body)), name
        assert len(JUMP.findall(tail)) <= 2, name  # out of the loop, and back to its start
    return built, xe.figure(built, xe.KERNELS[name])


def peer(name, target):
    return PEER[name][target == "bmg"]


def test_gemms(ocloc, target):
    figures = {}
    for name, loads in [("gemm_f16", 3), ("gemm_bf16_bt", 9), ("gemm_i8", 3)]:
        built, figures[name] = build(ocloc, name, target)
        assert built.loop_counts.loads <= loads and built.loop_counts.prefetches >= 2
        assert sum("load_block2d" in line for line in built.main_loop) >= built.loop_counts.loads
    ratios = [figure / peer(name, target) for name, figure in figures.items()]
    assert max(ratios) <= 1.1 and geometric_mean(ratios) <= 1
    for name in ("gemm_pointers", "gemm_strided"):
        assert build(ocloc, name, target)[1] <= 1.25 * figures["gemm_f16"]


@pytest.mark.parametrize(
    ("name", "against", "share"),
    [
        ("gemm_mxfp4", "gemm_mxfp4", 0.2),
        ("attention", "attention", 0.85),
        ("attention_pointers", "attention", 0.85),
    ],
)
def test_loops_with_arithmetic(ocloc, target, name, against, share):
    assert build(ocloc, name, target)[1] <= share * peer(against, target)


def test_kernels_without_a_dot(ocloc, target):
    ratios = [build(ocloc, name, target)[1] / peer(name, target) for name in list(PEER)[5:]]
    assert max(ratios) <= 1 and geometric_mean(ratios) <= 0.8


@pytest.mark.wide
@pytest.mark.parametrize(
    ("name", "ceiling"),
    [
        ("gemm_a_transposed", 6.5),
        ("gemm_f16_128x128x32", 2.4),
        ("gemm_f16_64x128x64", 2.6),
        ("gemm_pointers_128x128x32", 3.4),
        ("attention_causal", 14.5),
        ("attention_64x32", 15),
        ("attention_d128", 12),
        ("add_4096", 1400),
        ("softmax_4096", 4500),
    ],
)
def test_other_shapes(ocloc, target, name, ceiling):
    assert build(ocloc, name, target)[1] <= ceiling
