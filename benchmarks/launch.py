"""What a launch and a start cost, beside the least that dpctl allows."""

import statistics
import subprocess
import sys
import timeit
from ctypes import c_uint32, c_uint64
from functools import partial

import numpy as np
import xdsl_xpu as triton
import xdsl_xpu.language as tl

BARE_START = """
import sys, numpy, xdsl.dialects.builtin
from xdsl_xpu.core import system  # only to find the CPU runtime
import dpctl
dpctl.SyclQueue(sys.argv[1], property="in_order")
"""


@triton.jit
def add(x, y, out, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(out + i, tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)


def first_result():
    x, out = np.ones(1024, np.float32), np.zeros(1024, np.float32)
    kernel = add[(1,)](x, x, out, 1024, B=1024)
    assert (out == 2).all()
    return kernel


def medians(contenders, rounds):
    """Takes turns, so that a busy machine slows all alike."""
    times = [[timeit.timeit(run, number=1) for run in contenders] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def warm_launch(programs):
    queue, compiled = triton.get_device().queue, first_result()
    from xdsl_xpu.runtime.sycl import build_program

    kernel = build_program(queue, compiled.kernel, "").get_sycl_kernel("add")
    x, y, out = np.ones((3, n := 1024 * programs), np.float32)
    prebuilt = [*(c_uint64(array.ctypes.data) for array in (x, y, out)), c_uint32(n)]
    items, ones = [1, 1, programs], [1, 1, 1]

    def turn(*arrays):
        """Twenty launches, and the wait for any that are still in flight."""
        for _ in range(20):
            add[(programs,)](*arrays, n, B=1024)
        triton.synchronize()

    def bare_turn():
        for _ in range(20):
            queue.submit(kernel, prebuilt, items, ones)

    contenders = (
        bare_turn,
        partial(turn, x, y, out),
        partial(turn, *map(triton.to_device, (x, y, out))),
    )
    bare, host, device = (seconds / 20 for seconds in medians(contenders, rounds=501))
    print(f"bare dpctl submit, grid of {programs:<3}{bare * 1e6:7.1f} us")
    print(f"warm launch, NumPy arrays     {host * 1e6:7.1f} us  {bare / host:.2f}x its speed")
    print(f"warm launch, device arrays    {device * 1e6:7.1f} us  {bare / device:.2f}x its speed")


def warm_start():
    def python(*arguments):
        return lambda: subprocess.run([sys.executable, *arguments], check=True)

    selector = triton.get_device().queue.sycl_device.filter_string
    contenders = [python("-c", BARE_START, selector), python(__file__, "--first-result")]
    medians(contenders, rounds=1)  # fills the caches
    bare, ours = medians(contenders, rounds=5)
    print(f"imports and a queue           {bare * 1e3:7.0f} ms")
    print(f"first result, warm cache      {ours * 1e3:7.0f} ms  {ours / bare:.2f}x")


if __name__ == "__main__":
    try:
        triton.set_device("cpu")
    except triton.DeviceError as error:
        sys.exit(f"error: {error}")
    if "--first-result" in sys.argv:
        first_result()
    else:
        warm_launch(1)
        warm_launch(16)
        warm_start()
