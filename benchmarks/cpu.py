"""Times the benchmark kernels on the CPU beside PyTorch and NumPy, and prints the ratios.

    python benchmarks/cpu.py [NAME ...] [--rounds N] [--scale N] [--first-call]

Each round runs every contender in turn, on the same arrays and all cores. A contender's time is its
median over the rounds, and a ratio is the fastest rival's time over ours.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

# Idle OpenMP and OpenBLAS threads would spin for long into the next contender's turn.
os.environ.setdefault("GOMP_SPINCOUNT", "300000")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")

import torch
import xdsl_xpu
from cpu_cases import CASES, Case

#: Long enough for every library's idle threads to fall asleep.
PAUSE = 0.02
#: A turn repeats its call for about this long.
TURN = 0.03


def turn(run) -> float:
    """The median time of some calls, after one that wakes the threads and warms the caches."""
    time.sleep(PAUSE)
    run()
    times = []
    while len(times) < 3 or sum(times) < TURN:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(case: Case, rounds: int) -> dict[str, float]:
    case.ours()
    torch.testing.assert_close(case.out, case.expected(), rtol=case.tolerance, atol=case.tolerance)
    contenders = {"ours": case.ours, **case.rivals}
    times = [[turn(run) for run in contenders.values()] for _ in range(rounds)]
    medians = map(statistics.median, zip(*times, strict=True))
    return dict(zip(contenders, medians, strict=True))


def first_call(name: str) -> float:
    """In a new process with an empty cache, from the first launch to its result."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, name, "--child"]
        return float(subprocess.check_output(command, env=os.environ | {"XPU_CACHE_DIR": cache}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--scale", type=int, default=1, help="make the arrays N times as large")
    parser.add_argument("--first-call", action="store_true", help="time a cold first call too")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in CASES]:
        parser.error(f"there is no benchmark {unknown[0]!r}; there are {', '.join(CASES)}")
    torch.manual_seed(0)
    torch.set_num_threads(os.cpu_count())
    if options.child:
        case = CASES[options.names[0]](1)
        start = time.perf_counter()
        case.ours()
        return print(time.perf_counter() - start)
    print(f"{torch.get_num_threads()} threads; times in ms")
    for name in options.names or CASES:
        case = CASES[name](options.scale)
        times = measure(case, options.rounds)
        ratio = min(times[rival] for rival in case.rivals) / times["ours"]
        cells = [f"{who} {seconds * 1e3:.3f}" for who, seconds in times.items()]
        if options.first_call:
            cells.append(f"first call {first_call(name) * 1e3:.0f}")
        print(f"{name:16} {ratio:5.2f}x   " + "   ".join(cells), flush=True)


if __name__ == "__main__":
    with xdsl_xpu.use_device("cpu"):
        main()
