"""Times libraries in turns, so that none disturbs another. Import it before any of them."""

import ctypes
import os
import statistics
import sys
import time
from contextlib import contextmanager, suppress

os.environ["XPU_DEVICE"] = "cpu"
# Idle OpenMP and OpenBLAS threads would spin for long into the next contender's turn.
os.environ.setdefault("GOMP_SPINCOUNT", "300000")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")

IS_LINUX = sys.platform == "linux"
#: Long enough for every library's idle threads to fall asleep.
PAUSE = 0.04
#: A turn repeats its call for about this long.
TURN = 0.03


def keep_freed_memory() -> None:
    """Otherwise the state of the heap decides whose results start with page faults."""
    if IS_LINUX:
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


@contextmanager
def threads_apart():
    """Keeps workers off this thread's core. Some schedulers leave two on one for seconds."""
    if not IS_LINUX or len(cores := os.sched_getaffinity(0)) == 1:
        yield
        return
    own = {min(cores)}
    for thread in map(int, os.listdir("/proc/self/task")):
        with suppress(ProcessLookupError):
            if thread != os.getpid():
                os.sched_setaffinity(thread, os.sched_getaffinity(thread) - own or cores - own)
    os.sched_setaffinity(0, own)
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def turn(run) -> float:
    """The median time of some calls, after one that wakes the threads and warms the caches."""
    time.sleep(PAUSE)
    run()
    times = []
    with threads_apart():
        while len(times) < 3 or sum(times) < TURN:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def medians(contenders, rounds: int) -> list[float]:
    """Each contender is a function that gives a time."""
    times = [[measure() for measure in contenders] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*times, strict=True)]


def report(name: str, ours: float, theirs: float) -> float:
    times = f"ours {ours * 1e3:8.3f} ms   theirs {theirs * 1e3:8.3f} ms"
    print(f"{name:20} {theirs / ours:6.2f}x   {times}", flush=True)
    return theirs / ours
