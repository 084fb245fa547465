"""The threads that run a CPU kernel's programs: our own, and PyTorch's once it is imported."""

import pytest
from launch_kit import python

pytestmark = [pytest.mark.devices("cpu", exact=True), pytest.mark.usefixtures("device")]
either_team = pytest.mark.parametrize("imports", ["", "import torch"])

KERNELS = """
import ctypes, os, sys, threading
import numpy as np
import xdsl_xpu as xpu
import xdsl_xpu.language as tl

xpu.set_device("cpu")

@xpu.jit
def count(out):
    x, y = tl.num_programs(0), tl.num_programs(1)
    tl.atomic_add(out + (tl.program_id(2) * y + tl.program_id(1)) * x + tl.program_id(0), 1)

def check(*grid):
    count[grid](out := np.zeros(np.prod(grid) + 1, np.int32))
    assert (out[:-1] == 1).all() and not out[-1], grid
"""


@either_team
def test_each_program_runs_once(tmp_path, imports):
    source = """
def many():
    for grid in [*((n,) for n in range(40)), (3, 5), (1, 1, 7), (257, 3, 2), (100_003,)] * 10:
        check(*grid)

many()
failures = []
threading.excepthook = failures.append
threads = [threading.Thread(target=many) for _ in range(3)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
assert not failures
print("kernels" in [thread.name for thread in threading.enumerate()], len(os.sched_getaffinity(0)))
"""
    has_pool, cores = python(tmp_path, imports + KERNELS + source)[0].split()
    assert has_pool == str(not imports and int(cores) > 1)


@either_team
def test_a_child_and_its_parent_launch_after_a_fork(tmp_path, imports):
    source = """
check(50)
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
check(60)
if not child:
    os._exit(0)
"""
    python(tmp_path, imports + KERNELS + source)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_program_may_wait_for_an_earlier_one(tmp_path, threads):
    source = """
@xpu.jit
def in_turn(turn):
    while tl.atomic_add(turn, 0) != tl.program_id(0):
        pass
    tl.atomic_add(turn, 1)

in_turn[20,](turn := np.zeros(1, np.int32))
assert turn[0] == 20
"""
    python(tmp_path, "import torch" + KERNELS + source, OMP_NUM_THREADS=threads)


def test_tiles_that_outgrow_openmps_stacks_still_run(tmp_path):
    source = """
@xpu.jit
def sums(x, B: tl.constexpr):
    at = x + tl.program_id(0) * B + tl.arange(0, B)
    tl.store(at, tl.cumsum(tl.load(at)))

sums[16,](x := np.ones((16, 1 << 18), np.int32), 1 << 18)
assert (x == np.arange(1, 1 + (1 << 18))).all()
"""
    python(tmp_path, "import torch" + KERNELS + source, OMP_STACKSIZE="512K")


def test_subnormals_are_kept_whatever_the_thread_asks_for(tmp_path):
    source = """
@xpu.jit
def double(x):
    tl.store(x + tl.program_id(0), tl.load(x + tl.program_id(0)) * 2)

assert torch.set_flush_denormal(True)
for programs in (1, 9):
    double[programs,]((bits := np.full(programs, 3, np.int32)).view(np.float32))
    assert (bits == 6).all()
assert (bits.view(np.float32) * 2).view(np.int32)[0] == 0  # and the thread has its own way again
"""
    python(tmp_path, "import torch" + KERNELS + source)


def test_a_worker_that_waited_for_the_gil_joins_the_next_launch(tmp_path):
    source = """
import time

@xpu.jit
def meet(arrived):
    tl.atomic_add(arrived, 1)
    while tl.atomic_add(arrived, 0) < tl.num_programs(0):
        pass

for _ in range(10):
    meet[min(len(os.sched_getaffinity(0)), 2),](np.zeros(1, np.int32))  # ends only on two threads
    until = time.perf_counter() + 2e-3
    while time.perf_counter() < until:
        pass
"""
    python(tmp_path, KERNELS + source)


@pytest.mark.parametrize("programs", [1, 4])
def test_the_process_ends_only_after_a_daemons_kernel(tmp_path, programs):
    source = f"""
import time

@xpu.jit
def spin(flag):
    tl.atomic_xchg(flag, 1)
    while tl.atomic_add(flag + 1, 0) == 0:
        pass
    tl.atomic_xchg(flag + 2, 1)

flag = np.zeros(3, np.int32)
threading.Thread(target=spin[{programs},], args=[flag], daemon=True).start()
while not flag[0]:
    time.sleep(0.01)
(timer := threading.Timer(0.5, flag.__setitem__, [1, 1])).daemon = True
timer.start()
"""
    last = "import atexit; atexit.register(lambda: print(flag[2]))"
    assert python(tmp_path, last + KERNELS + source)[0].split() == ["1"]
