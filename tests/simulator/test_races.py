"""What the simulator takes for a race, and what for order."""

import itertools
import struct

import numpy as np
import plain_kernels
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl
from opencl_kit import runner
from xdsl_xpu.simulator import races

SOURCE = r"""
#define KERNEL __attribute__((intel_reqd_sub_group_size(16))) kernel void
#define I get_local_id(0)
#define FLAG ((global atomic_int *)x + 99)

KERNEL same_value(volatile global int *x, global int *y) { x[0] = y[0]; y[1 + I] = x[0]; }
KERNEL other_values(global int *x, global int *y) { x[0] = get_sub_group_id(); }
KERNEL other_bytes(global int *x, global int *y) { ((global char *)x)[I % 16 * 2 + I / 16] = I; }
KERNEL one_byte_of_a_word(global int *x, global int *y) {
    if (I == 0) ((global char *)x)[6] = 1;
    if (I == 16) y[0] = x[1];
}
KERNEL replicas_that_update(global int *x, global int *y) { x[0] += 1; }
KERNEL idle_replica(volatile global int *x, global int *y) { int n = x[0]; if (!I) x[0] = n + 1; }
KERNEL atomics_alone(global int *x, global int *y) { atomic_add(x, I); }
KERNEL atomic_and_load(global int *x, global int *y) { atomic_add(x, I); y[I] = x[0]; }

#define MESSAGE(name, release, acquire) KERNEL name(global int *x, global int *y) { \
    if (I == 16) { x[0] = 7; atomic_store_explicit(FLAG, 1, release, memory_scope_device); } \
    if (get_sub_group_id() == 0) { \
        while (!atomic_load_explicit(FLAG, acquire, memory_scope_device)); \
        y[I] = x[0]; \
    } }
MESSAGE(released_and_acquired, memory_order_release, memory_order_acquire)
MESSAGE(only_released, memory_order_release, memory_order_relaxed)
MESSAGE(only_acquired, memory_order_relaxed, memory_order_acquire)

#define SPLIT(name, before, between) KERNEL name(global int *x, global int *y) { \
    before; intel_work_group_barrier_arrive(CLK_GLOBAL_MEM_FENCE); \
    between; intel_work_group_barrier_wait(CLK_GLOBAL_MEM_FENCE); y[I] = x[31 - I]; }
SPLIT(before_a_split_barrier, x[I] = I, )
SPLIT(within_a_split_barrier, , x[I] = I)

KERNEL used_much_later(volatile global int *x, global int *y) {
    int n = x[0];
    for (int k = 0; k < 40; k++) {
        if (!I) x[k] = 1;
        barrier(CLK_GLOBAL_MEM_FENCE);
    }
    y[I] = n;
}
KERNEL no_barrier(volatile global int *x, global int *y) {
    for (int k = 0; k < y[0]; k++) x[I] += 1;
    if (y[1]) x[0] = I;
}
KERNEL late_in_a_loop(global int *x, global int *y) {
    for (int k = 0; k < 40; k++) {
        x[I] = k + I;
        if (k != y[99] + 37) barrier(CLK_GLOBAL_MEM_FENCE);
        y[I] += x[31 - I];
        barrier(CLK_GLOBAL_MEM_FENCE);
    }
}
"""


@pytest.mark.parametrize(
    "name",
    [
        "same_value",
        "other_bytes",
        "idle_replica",
        "atomics_alone",
        "released_and_acquired",
        "before_a_split_barrier",
    ],
)
def test_no_race(ocloc, name):
    x, y = np.zeros((2, 100), np.int32)
    y[0] = 7
    runner(SOURCE)(name, 1, 32, x, y)
    assert x.any()


@pytest.mark.parametrize(
    "name",
    [
        *("other_values", "one_byte_of_a_word", "replicas_that_update", "atomic_and_load"),
        *("only_released", "only_acquired", "within_a_split_barrier", "late_in_a_loop"),
        "used_much_later",
    ],
)
def test_a_race(ocloc, name, monkeypatch):
    monkeypatch.setattr(races, "_SEARCH_AFTER", 16)  # so that the log is cut short many times
    with pytest.raises(xpu.SimulationError, match=rf"{name} on pvc: a race on byte \d+ of arg0"):
        runner(SOURCE)(name, 1, 32, *np.zeros((2, 100), np.int32))


def test_the_log_of_a_long_loop_is_bounded(ocloc, monkeypatch):
    lengths, search = [], races.first_race
    monkeypatch.setattr(races, "_SEARCH_AFTER", 1000)
    monkeypatch.setattr(races, "_REMEMBERED", 1000)
    monkeypatch.setattr(
        races, "first_race", lambda log, *rest: lengths.append(len(log)) or search(log, *rest)
    )
    with pytest.raises(xpu.SimulationError, match="a race on byte 0 of arg0"):
        runner(SOURCE)("no_barrier", 1, 32, x := np.zeros(32, np.int32), np.int32([200, 1]))
    assert (x[1:] == 200).all() and max(lengths) < 50


@pytest.mark.devices("simulate:pvc")
def test_a_race_names_both_accesses(device):
    @xpu.jit
    def scatter(x, places):
        i = tl.arange(0, 64)
        tl.store(x + tl.load(places + i), i)

    x, places = np.zeros(64, np.int32), np.arange(64, dtype=np.int32)
    scatter[1,](x, places, num_warps=4)
    places[60] = 2
    with pytest.raises(xpu.SimulationError, match="a race on byte 8 of 'x'") as caught:
        scatter[1,](x, places, num_warps=4)
    assert "tl.store" in (span := caught.value.spans[0]).excerpt()[0]
    for thread in (0, 3):
        assert f"thread {thread} writes it at {span}" in str(caught.value)


@xpu.jit
def reverse_twice(x, out, B: tl.constexpr):
    i = tl.arange(0, B)
    for _ in range(2):
        tl.store(x + i, tl.load(x + B - 1 - i) + i)
    tl.store(out + i, tl.load(x + B - 1 - i))


@xpu.jit
def product(x, out, B: tl.constexpr):
    at = tl.arange(0, B)[:, None] * B + tl.arange(0, B)
    square = tl.dot(tl.load(x + at), tl.load(x + at), input_precision="ieee")
    tl.store(out + at, tl.dot(square, tl.load(x + at), input_precision="ieee"))


def softmax_of(x):
    return np.exp(x) / np.exp(x).sum()


def first_square_transposed(x):
    """It is too small for a load that transposes."""
    return np.pad(x[:256].reshape(16, 16).T.ravel(), (0, 768))


#: A kernel, its sizes and constants, and its result for 1024 inputs.
WITH_BARRIERS = {
    "softmax": (plain_kernels.softmax, [1024, 1024], softmax_of),
    "cumsum": (plain_kernels.cumsum, [1024], np.cumsum),
    "transpose": (plain_kernels.transpose, [16, 16, 16], first_square_transposed),
    "reverse": (reverse_twice, [1024], lambda x: x[::-1] + 1023),
    "product": (product, [32], lambda x: np.linalg.matrix_power(x.reshape(32, 32), 3)),
}


def without_barrier(spirv, number):
    """The module less one of its OpControlBarriers, or None if it has too few."""
    at, found = 20, []
    while at < len(spirv):
        opcode, words = struct.unpack_from("<HH", spirv, at)
        found += [at] * (opcode == 224)
        at += 4 * words
    return spirv[: found[number]] + spirv[found[number] + 16 :] if number < len(found) else None


@pytest.mark.devices("simulate:pvc")
@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if n == "cumsum" else pytest.mark.wide) for n in WITH_BARRIERS],
)
def test_without_a_barrier_there_is_a_race_or_the_right_result(device, name, ocloc, monkeypatch):
    if not device.startswith("simulate"):
        pytest.skip("emulation cannot see a race")
    kernel, sizes, reference = WITH_BARRIERS[name]
    x, build, outcomes = np.float32(np.arange(1024) * 7 % 11), ocloc.zebin_of, []
    whole = kernel.warmup(x, x.copy(), *sizes, grid=(1,), num_warps=4).kernel
    for number in itertools.takewhile(lambda n: without_barrier(whole, n), itertools.count()):
        monkeypatch.setattr(
            ocloc, "zebin_of", lambda s, t, n=number: build(without_barrier(s, n), t)
        )
        try:
            xpu.jit(kernel.fn)[1,](x.copy(), out := np.zeros_like(x), *sizes, num_warps=4)
        except xpu.SimulationError as error:
            assert "a race on byte" in error.message
            outcomes.append("race")
        else:
            np.testing.assert_allclose(out, reference(np.float64(x)).ravel(), rtol=1e-5)
            outcomes.append("needless")
    print(name, outcomes)
    assert "race" in outcomes
