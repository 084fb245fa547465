"""The rule that keeps IGC's vectorizer from confusing two vectors: see docs/igc-faults.md."""

import numpy as np
import pytest
import xdsl_xpu
import xdsl_xpu.language as tl
from lanes import Kernel
from xdsl_xpu.core.errors import InternalError
from xdsl_xpu.dialects import xe
from xdsl_xpu.dialects.types import f16, f32, f64, i16, i32, i64, vector
from xdsl_xpu.passes import spirv
from xdsl_xpu.passes.spirv.scalars import COPY


def two_lengths(b, x, y, z):
    squares = b.mul(row := b.read(x, f32, 8), row)
    b.write(y, b.pick(squares, range(4)))
    b.write(z, squares)


def two_lengths_of_halves(b, x, y, z):
    halves = b.convert(b.read(x, f32, 8), f16)
    b.write(y, halves)
    b.write(z, b.pick(halves, range(4, 8)))


def two_orders_of_an_operand(b, x, y, z):
    row = b.read(x, f32, 4)
    b.write(y, b.add(b.mul(row, 3.0), b.pick(row, [1, 0, 3, 2])))


def an_element_and_its_row(b, x, y, z):
    row = b.read(x, i32, 4)
    b.write(y, b.mul(row, b.pick(row, [2] * 4)))


def a_factor_of_two_lengths(b, x, y, z):
    factor = b.read(x, f32)
    for base, length in (y, 2), (z, 4):
        b.write(base, b.mul(b.read(base, f32, length), b.splat(factor, length)))


def repeats_of_an_operand(b, x, y, z):
    row = b.read(x, f32, 4)
    b.write(y, b.add(row, 1.0))
    b.write(z, b.pick(row, [0, 0, 1, 1]))


def through_a_loop(b, x, y, z):
    row = b.read(x, f32, 4)
    (total,) = b.loop(
        b.constant(0), b.read(y, i32), b.constant(1), [row], lambda _, t: [b.mul(t, t)]
    )
    b.write(z, b.add(total, b.pick(row, [3, 2, 1, 0])))


def under_a_select(b, x, y, z):
    row = b.read(x, f32, 4)
    mixed = b.mul(row, b.pick(row, [1, 0, 3, 2]))
    b.write(y, b.select(b.compare("olt", mixed, 0.5), b.read(z, f32, 4), row))


def a_sum_with_zero(b, x, y, z):
    start = b.splat(b.read(x, i32), 4)
    for base, steps in (y, range(4)), (z, range(4, 8)):
        b.write(
            base,
            b.mul(b.add(start, b.from_bits(tuple(steps), vector(4, i32))), b.read(base, i32, 4)),
        )


def narrowed_doubles(b, x, y, z):
    b.write(y, b.convert(b.math("sqrt", b.read(x, f64, 4)), f32))


def narrowed_bits_of_doubles(b, x, y, z):
    b.write(y, b.convert(b.cast("bitcast", b.read(x, i64, 4), f64), f32))


def narrowed_uniform_floats(b, x, y, z):
    b.write(y, b.convert(b.value(xe.LoadOp(x, b.constant(0), vector(4, f32), 16)), f16))


def narrowed_after_a_mask_that_folds(b, x, y, z):
    never = b.compare("sgt", b.value(xe.LaneIdOp()), 99)
    shared = b.value(xe.LoadOp(x, b.constant(0), vector(4, f32), 16))
    b.write(y, b.convert(b.select(never, b.read(z, f32, 4), shared), f16))


UNSAFE = [
    two_lengths,
    two_lengths_of_halves,
    two_orders_of_an_operand,
    an_element_and_its_row,
    a_factor_of_two_lengths,
    repeats_of_an_operand,
    through_a_loop,
    under_a_select,
    a_sum_with_zero,
    narrowed_doubles,
    narrowed_after_a_mask_that_folds,
    narrowed_bits_of_doubles,
    narrowed_uniform_floats,
]


def uniform_rows(b, x, y, z):
    factors = [
        b.concat([b.value(xe.LoadOp(base, b.constant(n), f32, 4)) for n in (0, 64)])
        for base in (x, y)
    ]
    b.write(y, b.mul(b.read(x, f32, 2), b.mul(factors[0], 3.0)))
    b.insert(xe.BarrierOp(global_memory=True))
    b.write(z, b.mul(b.read(y, f32, 2), b.mul(factors[1], 5.0)))


def a_row_in_two_parts(b, x, y, z):
    b.write(y, first := b.mul(b.read(x, f32), 3.0))
    b.insert(xe.BarrierOp(global_memory=True))
    b.write(z, b.concat([first, b.mul(b.read(z, f32), 3.0)]))


def one_row_twice(b, x, y, z):
    row = b.read(x, f32, 4)
    b.write(y, b.mul(row, row))
    b.write(z, b.add(row, b.splat(b.read(z, f32), 4)))


def narrowed_floats(b, x, y, z):
    b.write(y, b.convert(b.read(x, f32, 4), f16))


def only_moves(b, x, y, z):
    row = b.read(x, f32, 4)
    b.write(y, b.pick(row, [1, 0, 3, 2]))
    b.write(z, b.pick(row, [3, 2]))


def short_integers(b, x, y, z):
    row = b.read(x, i16, 4)
    b.write(y, b.mul(row, b.pick(row, [1, 0, 3, 2])))


def copies_in(module):
    return [op for op in module.walk() if COPY in op.attributes]


@pytest.mark.parametrize("body", [*UNSAFE, uniform_rows, a_row_in_two_parts])
def test_the_check_fails_until_vectors_are_hidden(body, monkeypatch):
    kernel = Kernel(body, [None] * 3, "pvc")
    spirv.check_igc_rules(kernel.module())
    monkeypatch.setattr(spirv.HideVectors, "apply", lambda *_: None)
    with pytest.raises(InternalError, match="vectorizer could"):
        spirv.check_igc_rules(kernel.module())


@pytest.mark.parametrize("body", [one_row_twice, narrowed_floats, only_moves, short_integers])
def test_safe_vectors_cost_nothing(body):
    assert not copies_in(Kernel(body, [None] * 3, "pvc").module())


def test_a_loops_scalars_are_made_a_vector_only_after_it():
    def sums(b, x, y, z):
        row = b.read(x, f32, 4)
        b.write(z, *b.loop(0, b.read(y, i32), 1, [row], lambda _, t: [b.mul(t, t)]))

    assert len(copies_in(Kernel(sums, [None] * 3, "pvc").module())) == 1


def test_a_select_keeps_its_vector_when_only_its_condition_is_unsafe():
    (copy,) = copies_in(Kernel(under_a_select, [None] * 3, "pvc").module())
    assert copy.next_op.next_op.name == "spirv.FOrdLessThan"


def test_a_dpas_keeps_its_vector():
    def body(b, x, y, z):
        start = b.mul(b.read(x, f32, 8), 2.0)
        b.write(y, b.pick(start, range(4)))
        b.write(z, b.value(xe.DpasOp(("f16", "f16"), b.read(x, i16, 8), b.read(y, i32, 8), start)))

    (copy,) = copies_in(Kernel(body, [None] * 3, "pvc").module())
    assert copy.next_op.next_op.results[0].type == vector(4, f32)


def test_the_binary_is_valid_with_private_memory(ocloc):
    def body(b, x, y, z):
        two_lengths(b, x, y, z)
        b.write(b.value(xe.AllocOp(xe.PRIVATE, 64)), b.read(x, f32))

    ocloc.validate(Kernel(body, [None] * 3, "pvc").binary)


@xdsl_xpu.jit
def less_its_neighbour(x, out, n):
    i = tl.arange(0, 64)
    row = tl.load(x + i)
    even, _ = tl.split(tl.reshape(row, (32, 2)))
    tl.store(out + i, row - tl.reshape(tl.join(even, even), (64,)))


@xdsl_xpu.jit
def rounded_correctly(x, out, n):
    i = tl.arange(0, 64)
    tl.store(out + i, tl.div_rn(tl.load(x + i), n))
    tl.store(out + 64 + i, tl.sqrt_rn(tl.load(x + i)))


X = np.arange(1, 65, dtype=np.float32)
EXPECTED = {
    less_its_neighbour: X - X[::2].repeat(2),
    rounded_correctly: np.concatenate([X / np.float32(7), np.sqrt(X)]),
}


@pytest.mark.devices("simulate:pvc", "gpu")
@pytest.mark.parametrize("kernel", EXPECTED, ids=lambda kernel: kernel.__name__)
def test_the_machine_code_is_right(device, kernel):
    out = np.zeros_like(EXPECTED[kernel])
    kernel[(1,)](X, out, 7.0, num_warps=1)
    np.testing.assert_array_equal(out, EXPECTED[kernel])
