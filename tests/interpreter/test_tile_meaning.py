"""Reductions, scans, shapes and dots in the interpreter, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl_xpu.core.errors import InterpreterError, LaunchError
from xdsl_xpu.dialects import plan, tt, ttg
from xdsl_xpu.dialects.builder import Builder
from xdsl_xpu.dialects.types import (
    PointerType,
    bf16,
    element_of,
    f32,
    i8,
    i32,
    i64,
    shape_of,
    tensor,
)
from xdsl_xpu.interpreter import execute
from xdsl_xpu.interpreter.values import dtype_of

ELEMENTS = {"int8": i8, "uint8": i8, "int32": i32, "float32": f32, "bfloat16": bf16}
RNG = np.random.default_rng(0)


def pointers(b, base, shape):
    flat = b.value(tt.MakeRangeOp(0, int(np.prod(shape))))
    return b.value(tt.ReshapeOp(b.value(tt.AddPtrOp(b.like(base, flat), flat)), shape))


def kernel(block):
    block.add_op(tt.ReturnOp())
    return ModuleOp([tt.FuncOp("kernel", block)])


def computed(build, *arrays):
    """What `build(builder, *tiles)` holds, for tiles loaded from the arrays."""
    block = Block(arg_types=[PointerType(ELEMENTS[x.dtype.name]) for x in arrays])
    b = Builder(block)
    tiles = [
        b.value(tt.LoadOp(pointers(b, p, x.shape))) for p, x in zip(block.args, arrays, strict=True)
    ]
    result = build(b, *tiles)
    out = np.zeros(shape_of(result), dtype_of(result))
    base = block.insert_arg(PointerType(element_of(result)), len(arrays))
    b.insert(tt.StoreOp(pointers(b, base, out.shape), result))
    execute(kernel(block), (1,), [*arrays, out])
    return out


def region(count, end, build):
    block = Block(arg_types=[i32] * count)
    b = Builder(block)
    b.insert(end(*build(b, *block.args)))
    return block


def numbers(*shape):
    return RNG.integers(-9, 10, shape, np.int32)


@pytest.mark.parametrize("axis", range(3))
def test_a_reduction_whose_combiner_branches(axis):
    def greater(b, x, y):
        return b.branch(b.compare("sgt", x, y), lambda: [x], lambda: [y])

    def reduce(b, x):
        return b.insert(tt.ReduceOp([x], axis, region(2, tt.ReduceReturnOp, greater))).results[0]

    np.testing.assert_array_equal(computed(reduce, x := numbers(4, 1, 8)), x.max(axis))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [1, 2, 16])
def test_a_scan_keeps_its_operands_in_order(length, reverse):
    def scan(b, m, c):
        compose = region(
            4, tt.ScanReturnOp, lambda b, m, c, n, d: [b.mul(m, n), b.add(b.mul(c, n), d)]
        )
        return b.insert(tt.ScanOp([m, c], 1, compose, reverse)).results[1]

    m, c = numbers(2, length), numbers(2, length)
    expected, state = np.empty_like(c), np.zeros(2, np.int32)
    for column in range(length)[:: -1 if reverse else 1]:
        expected[:, column] = state = m[:, column] * state + c[:, column]
    np.testing.assert_array_equal(computed(scan, m, c), expected)


def test_a_map_over_packs():
    def swap(b, x):
        body = region(2, tt.MapElementwiseReturnOp, lambda b, x, y: [y, b.constant(7)])
        return b.insert(tt.MapElementwiseOp([x], [i32], body, pack=2)).results[0]

    assert computed(swap, np.arange(4, dtype=np.int32)).tolist() == [1, 7, 3, 7]


def test_a_histogram_leaves_out_masked_and_foreign_values():
    x = numbers(64)
    found = computed(lambda b, x: b.value(tt.HistogramOp(x, 4, b.compare("ne", x, 2))), x)
    assert found.tolist() == [(x == n).sum() * (n != 2) for n in range(4)]


def test_moves_keep_signalling_nans():
    def shuffle(b, x):
        pairs = b.value(tt.TransOp(b.value(tt.JoinOp(x, x)), [1, 0]))
        return b.value(tt.CatOp(pairs, b.select(b.compare("une", pairs, pairs), pairs, 0)))

    bits = np.array([0x7F800001, 0xFF812345], np.uint32)
    assert computed(shuffle, bits.view(np.float32)).view(np.uint32).tolist() == [bits.tolist()] * 4


def test_an_integer_dot_wraps_and_reads_each_sign():
    x, y = RNG.integers(0, 256, (2, 2, 16, 16), np.uint8)
    c = np.full((2, 16, 16), 2**31 - 5, np.int32)
    found = computed(lambda b, *xs: b.value(tt.DotOp(*xs, unsigned=(True, False))), x, y, c)
    np.testing.assert_array_equal(found, x.astype(np.int32) @ y.view(np.int8).astype(np.int32) + c)


def fp4(packed, axis):
    pairs = np.stack([packed & 15, packed >> 4], axis + 1).view(ml_dtypes.float4_e2m1fn)
    return np.concatenate(np.moveaxis(pairs, axis, 0), axis).astype(np.float64)


@pytest.mark.parametrize("k_pack", [True, False])
def test_a_scaled_dot(k_pack):
    x = RNG.integers(0, 256, (8, 32) if k_pack else (4, 64), np.uint8)
    y = RNG.integers(0, 0x7F, (64, 4), np.uint8)
    scales = RNG.integers(120, 134, (8, 2), np.uint8), RNG.integers(120, 134, (4, 2), np.uint8)
    scales[0][0], scales[0][1, 0] = 0, 255

    def dot(b, x, y, *scales):
        zero = b.constant(0, tensor((8, 4), f32))
        return b.value(tt.DotScaledOp((x, y, zero), scales, ("e2m1", "e4m3"), (k_pack, True)))

    left, right = (
        s.view(ml_dtypes.float8_e8m0fnu).astype(np.float64).repeat(32, 1) for s in scales
    )
    exact = (
        fp4(x, int(k_pack)) * left @ (y.view(ml_dtypes.float8_e4m3fn).astype(np.float64) * right.T)
    )
    np.testing.assert_allclose(computed(dot, x, y, *scales), exact, rtol=1e-7)


@pytest.mark.parametrize("axis", [0, 1])
def test_unpacking_fp4(axis):
    x = np.arange(256, dtype=np.uint8).reshape(16, 16)
    found = computed(lambda b, x: b.value(ttg.Fp4ToFpOp(x, axis, bf16)), x)
    np.testing.assert_array_equal(found.view(ml_dtypes.bfloat16).astype(np.float64), fp4(x, axis))


def test_2d_blocks_are_padded_and_clipped():
    block = Block(arg_types=[PointerType(i32)] * 2)
    b = Builder(block)

    def operands(pointer, x, y):  # three rows of five, eight apart
        return (b.value(tt.PtrToIntOp(pointer, i64)), *map(b.constant, (20, 3, 32, x, y)))

    turned = b.value(plan.LoadOp(operands(block.args[0], 3, -1), (1, 0), tensor((4, 4), i32)))
    b.insert(plan.StoreOp(operands(block.args[1], 2, 0), (0, 1), turned))
    source, target = np.arange(1, 33, dtype=np.int32).reshape(4, 8), np.full((4, 8), -1, np.int32)
    expected = target.copy()
    expected[:3, 2:5] = np.pad(source[:3, 3:5], ((1, 0), (0, 2))).T[:3, :3]
    execute(kernel(block), (1,), [source, target])
    np.testing.assert_array_equal(target, expected)


def test_a_counter_ends_where_it_would_wrap():
    block = Block(arg_types=[PointerType(i32), i32])
    b = Builder(block)
    (trip_count,) = b.loop(
        2**31 - 10, 2**31 - 1, block.args[1], [b.constant(0)], lambda i, n: [b.add(n, 1)]
    )
    b.insert(tt.StoreOp(block.args[0], trip_count))
    execute(module := kernel(block), (1,), [out := np.zeros(1, np.int32), 8])
    assert out[0] == 2
    with pytest.raises(InterpreterError, match="loops forever"):
        execute(module, (1,), [out, 0])
    with pytest.raises(LaunchError, match="takes 2 arguments, but got 1"):
        execute(module, (1,), [out])
    out.flags.writeable = False
    with pytest.raises(InterpreterError, match=r"writes arg0\[0\], which is read-only"):
        execute(module, (1,), [out, 8])
