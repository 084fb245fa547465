"""What kernels on the CPU device do to the process that they run in."""

import signal
import time

import pytest
from launch_kit import finish, python, start_python

pytestmark = pytest.mark.devices("cpu")
HEADER = """
    import gc, os, resource, signal, sys, time
    import numpy as np, xdsl_xpu as xpu, xdsl_xpu.language as tl
    from launch_kit import fresh, put
"""
CHURN = """
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    @xpu.jit
    def churn(x, n: tl.int64):
        value = tl.load(x)
        for _ in range(n):
            value = tl.sin(value) + 1
        tl.store(x, value)
    x = %s(np.ones(1, "f4"))
    churn[1,](x, 16)
    print("compiled", flush=True)
    churn[1,](x, 1 << 42)
    %s
"""
LONG_KERNELS = {
    "in the launch": CHURN % ("np.array", ""),
    "in a later wait": CHURN % ("xpu.to_device", "x.numpy()"),
    "in the wait at exit": CHURN % ("xpu.to_device", "time.sleep(100)"),
}


def test_dropped_kernels_free_their_memory(device, tmp_path):
    source = """
    def megabytes_after(loads):
        for _ in range(loads):
            fresh(put)[1,](np.zeros(1, "i4"), 5)
            gc.collect(1)
        gc.collect()
        with open("/proc/self/statm") as sizes:
            return int(sizes.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
    before = megabytes_after(20)
    print((megabytes_after(60) - before) / 60)
    """
    assert float(python(tmp_path, HEADER + source, XPU_DEVICE=device)[0]) < 0.1


@pytest.mark.parametrize(
    "when",
    [pytest.param(w, marks=[pytest.mark.wide] * bool(n)) for n, w in enumerate(LONG_KERNELS)],
)
def test_ctrl_c_ends_a_long_kernel(device, tmp_path, when):
    child = start_python(tmp_path, HEADER + LONG_KERNELS[when], XPU_DEVICE=device)
    try:
        assert child.stdout.readline() == "compiled\n"
        time.sleep(0.5)
        child.send_signal(signal.SIGINT)
        child.wait(30)
    finally:
        child.kill()
    assert "cannot be interrupted" in finish(child, 128 + signal.SIGINT)[1]


@pytest.mark.wide
def test_a_program_may_go_on_after_ctrl_c(device, tmp_path):
    source = """
    signal.signal(signal.SIGINT, signal.default_int_handler)
    put[1,](x := np.zeros(1, "i4"), 5)
    try:
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(100)
    except KeyboardInterrupt:
        end = time.monotonic() + 3
    while time.monotonic() < end:
        put[1,](x, 5)
    """
    python(tmp_path, HEADER + source, XPU_DEVICE=device)


def test_listening_for_ctrl_c_leaves_the_program_alone(device, tmp_path):
    source = """
    import asyncio, socket, threading
    from xdsl_xpu.runtime.sycl.signals import watch_signals
    socket.setdefaulttimeout(0.01)
    watch_signals()
    time.sleep(0.2)
    assert "Ctrl-C" in [each.name for each in threading.enumerate()]
    if not (child := os.fork()):
        os._exit(signal.set_wakeup_fd(-1) != -1)
    assert os.waitpid(child, 0)[1] == 0
    async def main():
        heard = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, heard.set)
        watch_signals.__wrapped__()
        os.kill(os.getpid(), signal.SIGUSR1)
        await asyncio.wait_for(heard.wait(), 30)
    asyncio.run(main())
    """
    python(tmp_path, HEADER + source, XPU_DEVICE=device)


def test_a_wild_access_points_to_its_launch_and_to_the_interpreter(device, tmp_path):
    source = """
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    @xpu.jit
    def overrun(x, offset):
        tl.store(x, tl.load(x + offset))
    def the_caller():
        overrun[1,](np.zeros(4, "f4"), 1 << 50)
    the_caller()
    """
    _, errors = python(tmp_path, HEADER + source, status=-signal.SIGSEGV, XPU_DEVICE=device)
    assert "XPU_DEVICE=interpret" in errors and "the_caller" in errors
