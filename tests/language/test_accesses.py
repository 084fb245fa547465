import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl
from snippets import build
from tile_kit import FLOATS, INTEGERS, LARGE, SMALL, e5m2, over_dtypes, sample
from xdsl_xpu.dialects.verify import verify

EVERY = [bool, *INTEGERS, *FLOATS, e5m2]


@over_dtypes([bool, np.float16, np.uint64], EVERY)
def test_masked_loads_and_stores(device, dtype):
    @triton.jit
    def kernel(x, outs, n, SIZES: tl.constexpr):
        for out, size in zip(outs, SIZES):  # noqa: B905
            i = tl.arange(0, size)
            inside = i < n * size // 8
            tl.store(out + i, tl.load(x + i, inside, other=1, eviction_policy="evict_last"))
            (out + size + i).store(
                tl.load(x + i, inside, cache_modifier=".cg"), cache_modifier=".wt"
            )
            tl.store(out + 3 * size - 1 - i, tl.load(x + 2, volatile=True), inside)

    x, outs = sample(dtype, LARGE), tuple(np.zeros((3, n), dtype) for n in (SMALL, LARGE))
    kernel[(1,)](x, outs, 5, (SMALL, LARGE))
    for out in outs:
        expected, count = np.zeros_like(out), out.shape[1] * 5 // 8
        expected[0] = 1
        expected[:2, :count], expected[2, -count:] = x[:count], x[2]
        assert out.tobytes() == expected.tobytes()


def test_pointer_arithmetic_and_casts(device):
    @triton.jit
    def kernel(x, y, table, out, back):
        i = tl.arange(0, 8)
        tl.store(out + i, tl.load(x + 300 - back.to(tl.uint32) + i.to(tl.uint8) * 30))
        tl.store(out + 8 + i, tl.load(tl.where(i % 2 == 0, x, y) + i))
        tl.store(out + 16 + i, tl.load(x.to(tl.pointer_type(tl.uint8)) + 4 * i))
        tl.store(out + 24 + i, tl.load(tl.load(table).to(x.dtype) + i))
        tl.store(out + 32 + i, tl.load((x.to(tl.int64) + 8).to(x.dtype) + i) + (x + i < x + 4))

    x, y, out = np.arange(512, dtype="i4") + 256, -np.arange(8, dtype="i4"), np.zeros((5, 8), "i4")
    there = triton.to_device(y)  # a host address would be of no use on a GPU
    table, i = np.array([there.data_ptr()], np.uint64), np.arange(8)
    kernel[(1,)](x, there, table, out, 7)
    expected = [x[293 + 30 * i], np.where(i % 2, y, x[:8]), i, y, x[2:10] + (i < 4)]
    np.testing.assert_array_equal(out, expected)


@over_dtypes([np.float16], EVERY)
def test_block_pointers(device, dtype):
    @triton.jit
    def transpose(x, out, M, N, B: tl.constexpr):
        row = tl.program_id(0) * B
        source = tl.make_block_ptr(x, (N, M), (1, N), (-B // 2, row), (B, B), (0, 1))
        target = tl.make_block_ptr(out, (N + B, M), (M, 1), (0, row), (B, B), (1, 0))
        for _ in range(0, N + B, B):
            tile = tl.load(source, boundary_check=(0, 1), padding_option="zero")
            tl.store(target, tile.to(target.dtype.element_ty), boundary_check=(0, 1))
            source, target = source.advance((B, 0)), tl.advance(target, [B, 0])

    x, out = sample(dtype, 37, 21), np.ones((21 + 16, 37), dtype)
    transpose[(3,)](x, out, 37, 21, 16)
    expected = np.zeros_like(out)
    expected[8:29] = x.T
    assert out.tobytes() == expected.tobytes()


@triton.jit
def copy_blocks(source, target):
    at = tl.program_id(0) * source.block_shape[0], tl.program_id(1) * source.block_shape[1]
    target.store(at, source.load([at[0] - 3, at[1]]))


@pytest.mark.parametrize("padding", ["zero", "nan"])
def test_host_descriptors(device, padding):
    x, out = sample(np.float32, 20, 24), np.ones((24, 28), np.float32)
    source = triton.TensorDescriptor.from_tensor(x, [8, 16], padding)
    copy_blocks[3, 2](source, triton.TensorDescriptor.from_tensor(out, [8, 16]))
    fill = np.nan if padding == "nan" else 0
    np.testing.assert_array_equal(out, np.pad(x, [(3, 1), (0, 4)], constant_values=fill))


def test_a_binary_takes_either_padding(device):
    kinds = dict.fromkeys(["source", "target"], "tensordesc<fp32[4,4]>")
    binary = triton.compile(triton.ASTSource(copy_blocks, kinds), target="pvc")
    x, out = sample(np.float32, 4, 4), np.ones((4, 4), np.float32)
    describe = triton.TensorDescriptor.from_tensor
    for padding, fill in [("zero", 0), ("nan", np.nan)]:
        binary[1, 1](describe(x, [4, 4], padding), describe(out, [4, 4]))
        np.testing.assert_array_equal(out, [*np.full((3, 4), fill), x[0]])


@over_dtypes([np.uint32], EVERY)
def test_descriptors_made_in_the_kernel(device, dtype):
    @triton.jit
    def kernel(x, out, order, M, N):
        whole = tl.make_tensor_descriptor(x, [M, N], [N, 1], [16, 32])
        rows = tl.make_tensor_descriptor(x, whole.shape, whole.strides, [1, 32])
        target = tl.make_tensor_descriptor(out, [3, 16, 32], [512, 32, 1], [1, 16, 32])
        tl.store_tensor_descriptor(
            target, [0, 0, 0], tl.load_tensor_descriptor(whole, [2, 0])[None]
        )
        chosen = tl.load(order + tl.arange(0, 16))
        target.store([1, 0, 0], rows.gather(chosen, 0)[None])
        scattered = tl.make_tensor_descriptor(out + 1024, [16, 32], [32, 1], [1, 32])
        scattered.scatter(whole.load([0, 0]), chosen, 0)

    x, out = sample(dtype, 13, 27), np.ones((3, 16, 32), dtype)
    order = np.random.default_rng(0).permutation(16).astype(np.int32)
    kernel[(1,)](x, out, order, 13, 27)
    padded = np.zeros((18, 32), dtype)
    padded[:13, :27] = x
    assert out.tobytes() == np.stack([padded[2:], padded[order], padded[order.argsort()]]).tobytes()


def test_descriptor_atomics(device):
    @triton.jit
    def kernel(x, out):
        value = tl.load(x + tl.program_id(0) * 8 + tl.arange(0, 8))[None, :]
        d = tl.make_tensor_descriptor(out, [6, 7], [8, 1], [1, 8])
        updates = d.atomic_add, d.atomic_min, d.atomic_max, d.atomic_and, d.atomic_or, d.atomic_xor
        for row, update in enumerate(updates):
            update([row, 0], value)

    x, out = sample(np.uint32, 3, 8), sample(np.uint32, 6, 8)
    functions = np.add, np.minimum, np.maximum, np.bitwise_and, np.bitwise_or, np.bitwise_xor
    expected = out.copy()
    for row, function in zip(expected, functions, strict=True):
        row[:7] = function.reduce([row, *x], dtype=np.uint32)[:7]
    kernel[(3,)](x, out)
    np.testing.assert_array_equal(out, expected)


def test_hints_and_barriers_keep_the_result(device):
    @triton.jit
    def kernel(x, scratch, out, n):
        tl.assume(n > 0)
        for start in tl.range(0, n, 256, num_stages=3, loop_unroll_factor=2, flatten=True):
            i = tl.multiple_of(start, 256) + tl.arange(0, 256)
            i = tl.max_contiguous(tl.multiple_of(i, 256), 256)
            tl.store(scratch + i, tl.load(tl.multiple_of(x, 4) + tl.max_constancy(i // 4, 4)))
            tl.debug_barrier()
            tl.store(out + i, tl.expect_zero(tl.load(scratch + (i ^ 255)), i < 0))

    x, (scratch, out) = sample(np.float32, 192), np.zeros((2, 768), np.float32)
    kernel[(1,)](x, scratch, out, 768)
    np.testing.assert_array_equal(out, x[(np.arange(768) ^ 255) // 4])


def test_a_hint_as_a_statement_reaches_later_uses_in_its_block():
    body = """\
for k in range(n):
    tl.multiple_of(n, 16)
    tl.store(p + n, 1.0)
tl.store(p + n, 2.0)"""
    verify(module := build(body))
    inside, after = (op.operands[1] for op in module.walk() if op.name == "tt.addptr")
    assert "tt.divisibility" in inside.owner.attributes and after is inside.owner.operands[0]


@pytest.mark.devices("interpret")
def test_a_hint_holds_only_where_it_is_given(device):
    @triton.jit
    def kernel(out, n):
        odd = n + 2
        if odd % 16 == 0:
            tl.store(out, tl.multiple_of(odd, 16))
        tl.store(out, tl.multiple_of(n, 3) + odd)

    out = np.zeros(1, np.int32)
    kernel[(1,)](out, 3)
    assert out[0] == 8
    with pytest.raises(triton.InterpreterError, match="multiple"):
        kernel[(1,)](out, 4)
