"""Hand-built lane-level IR, run on the CPU device and compared with NumPy."""

import numpy as np
import pytest
from lanes import Kernel
from xdsl_xpu.dialects import spirv, tt, xe
from xdsl_xpu.dialects.types import bf16, f16, f32, f64, i1, i8, i16, i32, i64, vector

both = pytest.mark.parametrize("target", ["cpu", "pvc"])
MOST, LEAST = 2**31 - 1, -(2**31)


def outputs(target, inputs, body, dtypes):
    """`body` gets each input's row as a vector, and gives a vector for each of `dtypes`."""
    types = {"b": i8, "h": i16, "i": i32, "l": i64, "e": f16, "f": f32, "d": f64}
    lengths = []

    def whole(b, *bases):
        given = [
            b.read(p, types[x.dtype.char], len(x)) for p, x in zip(bases, inputs, strict=False)
        ]
        for base, value in zip(bases[len(inputs) :], body(b, *given), strict=True):
            lengths.append(xe.length_of(value))
            b.write(base, value)

    kernel = Kernel(whole, [None] * (len(inputs) + len(dtypes)), target)
    results = [np.zeros(kernel.lanes * 256, dtype) for dtype in dtypes]
    assert kernel.run(*[np.tile(x, kernel.lanes) for x in inputs], *results) is None
    return [result[:n] for result, n in zip(results, lengths, strict=False)]


@both
def test_picks_and_repacks_keep_every_bit(target):
    random = np.random.default_rng(0)
    data = random.integers(-128, 128, 96).astype(np.int8)
    widths = {1: i8, 2: i16, 4: i32, 8: i64}
    plans, expected = [], []
    for _ in range(8):
        plan, now = [], data
        for size in random.choice(list(widths), 3):
            now = now.view(f"i{size}")
            run = random.choice([1, 2, 4, 8])
            starts = random.integers(0, len(now) - run + 1, 96 // size // run + 1)
            indices = (starts[:, None] + np.arange(run)).ravel()[: 96 // size].tolist()
            plan.append((widths[size], indices))
            now = now[indices]
        plans.append(plan)
        expected.append(now.view(np.int8))

    def body(b, source):
        for plan in plans:
            value = source
            for element, indices in plan:
                value = b.pick(b.repack(value, element), indices)
            yield b.repack(value, i8)

    np.testing.assert_array_equal(outputs(target, [data], body, "b" * 8), expected)


@both
def test_no_division_or_shift_spoils_its_neighbours(target):
    x = np.array([-7, 7, LEAST, 5, 9, -9, 1], np.int32)
    y = np.array([2, -2, -1, 0, 3, 4, 35], np.int32)
    names = ["divsi", "remsi", "divui", "shli", "shrsi", "mulhiui"]
    got = outputs(target, [x, y], lambda b, *v: [b.binary(n, *v) for n in names], "i" * 6)
    defined = y != 0
    assert got[0][defined].tolist() == [-3, -3, LEAST, 3, -2, 0]
    assert got[1][defined].tolist() == [-1, 1, 0, 0, -1, 1]
    ux, uy = x.view(np.uint32).astype(np.uint64), y.view(np.uint32).astype(np.uint64)
    np.testing.assert_array_equal(got[2][defined], (ux[defined] // uy[defined]).astype(np.int32))
    np.testing.assert_array_equal(got[3], x << (y & 31))
    np.testing.assert_array_equal(got[4], x >> (y & 31))
    np.testing.assert_array_equal(got[5], (ux * uy >> np.uint64(32)).astype(np.int32))


@both
def test_bools_are_one_bit_integers(target):
    x, y = np.array([0, 0, 1, 1], np.int8), np.array([0, 1, 0, 1], np.int8)

    def body(b, *numbers):
        p, q = (b.cast("trunci", n, i1) for n in numbers)
        flags = [b.binary(name, p, q) for name in ["addi", "muli", "minsi", "maxui", "shrui"]]
        flags += [b.compare(name, p, q) for name in ["eq", "ult", "slt"]]
        return [b.resize(b.concat(flags), i8, False), b.cast("sitofp", p, f32)]

    flags, floats = outputs(target, [x, y], body, "bf")
    assert (
        flags.tolist() == np.ravel([x ^ y, x & y, x | y, x | y, x, x == y, x < y, x > y]).tolist()
    )
    assert floats.tolist() == [0, 0, -1, -1]


@both
def test_conversions(target):
    x = np.array([np.nan, 3e9, -3e9, -2.75, 1 + 3 * 2**-8, 1 + 2**-11 + 2**-12, 300], np.float32)

    def body(b, v):
        toward_zero = b.value(tt.FpToFpOp(v, f16, "rtz"))
        integers = b.cast("fptosi", v, i32), b.cast("fptoui", v, i8)
        return [*integers, b.convert(b.convert(v, bf16), f32), b.convert(v, f16), toward_zero]

    signed, unsigned, brain, nearest, cut = outputs(target, [x], body, "iBfee")
    assert signed.tolist() == [0, MOST, LEAST, -2, 1, 1, 300]
    assert unsigned.tolist() == [0, 255, 0, 0, 1, 1, 255]
    assert (brain[4], nearest[5], cut[5]) == (1.015625, 1 + 2**-10, 1)


@both
def test_a_loop_counter_never_wraps(target):
    def body(b, out, lower, upper, step):
        def count(stride):
            start = [b.constant(0), b.constant(0)]
            return b.loop(lower, upper, stride, start, lambda i, n, _: [b.add(n, 1), i])

        b.write(out, b.concat([*count(step), *count(constant)]))

    constant = 2**29
    kernel = Kernel(body, [None, i32, i32, i32], target)
    cases = [(0, 10, 3), (5, 5, 1), (MOST - 9, MOST, 4), (LEAST, LEAST + 2, 7), (LEAST, MOST, MOST)]
    for case in cases:
        out, loops = np.zeros(64, np.int32), [range(*case), range(*case[:2], constant)]
        kernel.run(out, *np.array(case, np.int32))
        assert out[:4].reshape(2, 2).tolist() == [[len(n), n[-1] if n else 0] for n in loops]


@both
def test_vectors_cross_branches_and_loops(target):
    x = np.arange(21, dtype=np.int32)

    def body(b, v):
        def iteration(i, now):
            turned = b.pick(now, [*range(1, 21), 0])
            odd = b.compare("ne", b.and_(i, 1), 0)
            return b.branch(odd, lambda: [turned], lambda: [b.add(turned, v)])

        def double(now):
            return b.compare("slt", b.pick(now, [3]), 100), [b.add(now, now)]

        return b.repeat(b.loop(0, b.pick(v, [5]), 1, [v], iteration), double)

    expected = x
    for i in range(5):
        expected = np.roll(expected, -1) + (0 if i % 2 else x)
    while (again := expected[3] < 100) is not None:
        expected = expected * 2
        if not again:
            break
    np.testing.assert_array_equal(outputs(target, [x], body, "i")[0], expected)


@both
def test_registers_at_an_index_known_at_run_time(target):
    x = np.arange(39, dtype=np.int16)

    def body(b, v):
        def reverse(source):
            def iteration(i, into):
                element = b.value(xe.ExtractOp(source, b.sub(38, i)))
                return [b.value(xe.InsertOp(into, element, i))]

            return b.loop(0, 39, 1, [source], iteration)[0]

        return [reverse(v), b.resize(reverse(b.compare("slt", v, 5)), i8, False)]

    numbers, flags = outputs(target, [x], body, "hb")
    assert (numbers.tolist(), flags.tolist()) == (x[::-1].tolist(), (x[::-1] < 5).tolist())


@both
def test_nothing_is_touched_behind_a_false_mask(target):
    def body(b, out, address, mask, half):
        zero = b.constant(0)
        other = b.splat(half, 19)
        value = b.value(xe.LoadOp(address, zero, other.type, 2, mask, other))
        b.insert(xe.StoreOp(address, zero, b.add(value, value), 2, mask))
        old = b.value(xe.AtomicOp("add", address, zero, b.constant(1), "acq_rel", "sys", mask))
        b.write(out, b.concat([value, b.cast("sitofp", old, f16)]))

    out = np.ones(16 * 20, np.float16)
    kernel = Kernel(body, [None, i64, i1, f16], target)
    kernel.run(out, np.int64(8), np.uint8(0), np.float16(2.5))
    assert out[:20].tolist() == [2.5] * 19 + [0]


def test_a_prefetch_of_a_wild_address_is_harmless():
    def body(b, out, address):
        b.insert(xe.PrefetchOp(address, b.constant(8)))
        b.write(out, address)

    out = np.zeros(1, np.int64)
    Kernel(body, [None, i64], "cpu").run(out, np.int64(8))
    assert out[0] == 8


def test_a_private_buffer_of_megabytes():
    count = 1 << 20

    def body(b, out, index):
        buffer = b.value(xe.AllocOp(xe.PRIVATE, 4 * count))

        def fill(i):
            row = b.add(b.from_bits(range(8), vector(8, i32)), i)
            b.insert(xe.StoreOp(buffer, b.mul(i, 4), row, 32))

        b.loop(0, count, 8, [], fill)
        b.write(out, b.value(xe.LoadOp(buffer, b.add(b.mul(index, 4), -4), i32, 4)))

    out = np.zeros(1, np.int32)
    Kernel(body, [None, i32], "cpu").run(out, np.int32(count))
    assert out[0] == count - 1


@pytest.mark.parametrize("target", ["dg2", "pvc"])
def test_lanes_and_warps_exchange_values(target):
    def body(b, out):
        item, lane = b.item(), b.value(xe.LaneIdOp())
        local = b.insert(xe.AllocOp(xe.LOCAL, 8 * b.lanes))
        local.offset = 64
        b.write(local.result, item)
        b.insert(xe.BarrierOp())
        odd = b.cast("trunci", item, i1)
        values = [
            b.value(xe.ShuffleOp(item, b.sub(b.lanes - 1, lane))),
            b.resize(b.value(xe.ShuffleOp(odd, b.constant(1), xor=True)), i32, False),
            b.value(xe.WarpReduceOp("addi", item, b.lanes)),
            b.value(xe.WarpReduceOp("maxui", item, 4)),
            b.value(xe.LoadOp(local.result, b.mul(b.xor(item, b.lanes), 4), i32, 4)),
        ]
        b.write(out, b.concat(values))

    kernel = Kernel(body, [None], target, warps=2, shared=256)
    x = np.arange(2 * kernel.lanes).reshape(2, -1)
    out = np.zeros((*x.shape, 5), np.int32)
    kernel.run(out)
    sums = x * 0 + x.sum(1, keepdims=True)
    expected = [x[:, ::-1], 1 - x % 2, sums, x | 3, x[::-1]]
    np.testing.assert_array_equal(out, np.stack(expected, -1))


def test_atomics_of_every_kind():
    kinds = [
        "add",
        "and",
        "or",
        "xor",
        "max",
        "min",
        "umax",
        "umin",
        "exch",
        "store",
        "load",
        "cas",
    ]

    def body(b, words, floats, old):
        value, expected, results = b.constant(-3, i64), b.constant(6, i64), []
        for n, kind in enumerate(kinds):
            compared = expected if kind == "cas" else None
            op = xe.AtomicOp(
                kind, words, b.constant(8 * n), value, "acq_rel", "gpu", None, compared
            )
            results.append(b.value(op))
        b.value(xe.AtomicOp("fadd", floats, b.constant(0), b.constant(0.5, f32), "release", "cta"))
        b.write(old, b.concat(results))

    words, floats, old = np.full(12, 6), np.ones(1, np.float32), np.zeros(12, np.int64)
    Kernel(body, [None] * 3, "cpu").run(words, floats, old)
    assert words.tolist() == [3, 4, -1, -5, 6, -3, -3, 6, -3, -3, 6, -3]
    assert (np.delete(old, kinds.index("store")).tolist(), floats[0]) == ([6] * 11, 1.5)


@both
def test_an_assert_is_recorded_and_stops_its_program(target):
    def body(b, out):
        program = b.value(tt.ProgramIdOp(0))
        b.insert(tt.AssertOp(b.compare("sge", program, 0), "never"))

        def iteration(i):
            b.insert(tt.AssertOp(b.compare("ne", b.add(program, i), 4), "not four"))
            b.insert(xe.BarrierOp())

        b.loop(0, 2, 1, [], iteration)
        b.insert(xe.StoreOp(out, program, b.constant(1, i8), 1))

    out = np.zeros(4, np.int8)
    assert Kernel(body, [None], target).run(out, programs=4) == ("not four", (3, 0, 0))
    assert out.tolist() == [1, 1, 1, 0]


def test_printf(capfd):
    def body(b, number):
        b.insert(spirv.PrintfOp("é %ld %f\n", [number, b.constant(0.5, f32)]))

    Kernel(body, [i64], "cpu").run(np.int64(-(2**40)))
    assert capfd.readouterr().out == f"é {-(2**40)} 0.500000\n"
