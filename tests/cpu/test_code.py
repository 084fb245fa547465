"""What the generated code looks like: its size, its buffers and its vectors."""

import re

import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl


@triton.jit
def softmax(x, out, n, B: tl.constexpr):
    at = tl.program_id(0) * n + tl.arange(0, B)
    row = tl.load(x + at, tl.arange(0, B) < n, other=-float("inf"))
    e = tl.exp(row - tl.max(row))
    tl.store(out + at, e / tl.sum(e), tl.arange(0, B) < n)


@triton.jit
def square(x, out, n, B: tl.constexpr):
    i, j = tl.arange(0, B)[:, None], tl.arange(0, B)[None, :]
    total = tl.zeros((B, B), tl.float32)
    for k in range(0, n, B):
        left = tl.load(x + i * n + k + j, k + j < n)
        total += tl.dot(left, tl.load(x + (k + i) * n + j, k + i < n))
    tl.store(out + i * n + j, total)


@triton.jit
def stages(x, out, n, B: tl.constexpr):
    row = tl.load(x + tl.arange(0, B))
    for _ in tl.static_range(6):
        row = tl.cumsum(row)
    tl.store(out + tl.arange(0, B), row)


@triton.jit
def grouped(x, out, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(out + i, tl.load(x + i % n) * tl.load(x + 2 * i))


def compiled(kernel, block, target="cpu"):
    signature = {"x": "*fp32", "out": "*fp32", "n": "i32"}
    return triton.compile(triton.compiler.ASTSource(kernel, signature, {"B": block}), target=target)


def tiles_in_memory(kernel, block):
    """The sizes of the buffers that are larger than one vector."""
    sizes = re.findall(r"xe\.alloc \{size = (\d+)", compiled(kernel, block).asm["xe"])
    return [int(size) for size in sizes if int(size) > 256]


@pytest.mark.parametrize(
    ("kernel", "small", "large"), [(softmax, 1024, 1 << 20), (square, 128, 1024)]
)
def test_code_does_not_grow_with_the_tile(kernel, small, large):
    assert len(compiled(kernel, large).kernel) < 1.05 * len(compiled(kernel, small).kernel)


def test_only_tiles_that_are_reused_get_a_buffer():
    assert tiles_in_memory(softmax, 1024) == [4096]
    assert tiles_in_memory(square, 128) == [4 * 128 * 128, 4 * 8 * 128, 4 * 128 * 128]


def test_buffers_are_used_again():
    assert tiles_in_memory(stages, 1024) == [4096] * 2


@pytest.mark.parametrize(("target", "lanes"), [("cpu", 16), ("cpu:register_bytes64", 64)])
def test_vectors_follow_the_registers(target, lanes):
    text = compiled(square, 128, target).asm["xe"]
    assert set(re.findall(r"math\.fma .* : vector<(\d+)xf32>", text)) == {str(lanes)}


def test_prefetches_can_be_left_out():
    assert b"llvm.prefetch" in compiled(softmax, 1024).kernel
    assert b"llvm" not in compiled(softmax, 1024, "cpu:no_prefetch").kernel


def test_remainders_and_pairs_are_loaded_as_vectors():
    remarks = re.findall(r'xe\.load .*xe\.remark = "(.*?)"', compiled(grouped, 64).asm["xe"])
    assert set(remarks) == {"vectors along dimension 0", "every other element of vectors"}


@triton.jit
def masked_softmax(x, out, n, B: tl.constexpr):
    at, inside = tl.program_id(0) * n + tl.arange(0, B), tl.arange(0, B) < n
    e = tl.exp(tl.load(x + at, inside))
    tl.store(out + at, e / tl.sum(tl.where(inside, e, 0)), inside)


def test_a_sum_over_a_buffer_tests_its_mask_only_at_the_edge():
    text = compiled(masked_softmax, 1024).asm["xe"]
    assert "arith.constant dense<true> : vector<32xi1>" in text
