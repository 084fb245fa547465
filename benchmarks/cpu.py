"""Times the benchmark kernels on the CPU beside PyTorch and NumPy, and prints the ratios.

    python benchmarks/cpu.py [NAME ...] [--rounds N] [--first-call] [--tenfold]

Each round runs every contender in turn, on the same arrays and all cores. A contender's time is its
median over the rounds, and a ratio is the fastest rival's time over ours.
"""

import argparse
import builtins
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from turns import medians, turn

# isort: split
import torch
from cpu_cases import CASES, Case


def check(case: Case) -> Case:
    case.out.fill_(torch.nan)
    case.ours()
    torch.testing.assert_close(case.out, case.expected(), rtol=case.tolerance, atol=case.tolerance)
    return case


def beside_rivals(case: Case, rounds: int) -> str:
    contenders = {"ours": case.ours, **case.rivals}
    times = medians([partial(turn, run) for run in contenders.values()], rounds)
    cells = [f"{who} {seconds * 1e3:.3f}" for who, seconds in zip(contenders, times, strict=True)]
    return f"{min(times[1:]) / times[0]:5.2f}x   " + "   ".join(cells)


def first_call(name: str) -> str:
    """In a new process with an empty cache, from the first launch to its result."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, name, "--child"]
        environment = os.environ | {"XPU_CACHE_DIR": cache}
        return subprocess.check_output(command, env=environment, text=True).strip()


def time_with_imports(run) -> str:
    """The compiler is imported only once it is needed, so that share is told apart."""
    plain, importing = builtins.__import__, []

    def timed(*arguments, **keywords):
        builtins.__import__, start = plain, time.perf_counter()
        try:
            return plain(*arguments, **keywords)
        finally:
            importing.append(time.perf_counter() - start)
            builtins.__import__ = timed

    builtins.__import__, start = timed, time.perf_counter()
    run()
    total, imports = time.perf_counter() - start, sum(importing)
    builtins.__import__ = plain
    return f"first call {(total - imports) * 1e3:.0f} + imports {imports * 1e3:.0f}"


def peak_growth(run) -> int:
    """The most memory that the process gains during a call, in KiB. Linux alone tells."""

    def kibibytes(field):
        return int(Path("/proc/self/status").read_text().partition(field)[2].split()[0])

    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = kibibytes("VmRSS:")
    run()
    return kibibytes("VmHWM:") - before


def tenfold(name: str, case: Case, rounds: int) -> str:
    large = CASES[name](10)
    large.out.zero_()
    growth = peak_growth(large.ours)
    both = case, check(large)
    runs = [each.ours for each in both] + [next(iter(each.rivals.values())) for each in both]
    ours, ten, theirs, their_ten = medians([partial(turn, run) for run in runs], rounds)
    rival = f"the first rival {their_ten / theirs / 10:.2f}x"
    return f"tenfold {ten / ours / 10:.2f}x per element ({rival}), {growth} KiB more"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--first-call", action="store_true", help="time a cold first call too")
    parser.add_argument("--tenfold", action="store_true", help="time ten times the size too")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in CASES]:
        parser.error(f"there is no benchmark {unknown[0]!r}; there are {', '.join(CASES)}")
    torch.manual_seed(0)
    torch.set_num_threads(os.cpu_count())
    if options.child:
        return print(time_with_imports(CASES[options.names[0]](1).ours))
    print(f"{torch.get_num_threads()} threads; times in ms")
    for name in options.names or CASES:
        cells = [beside_rivals(case := check(CASES[name](1)), options.rounds)]
        if options.first_call:
            cells.append(first_call(name))
        if options.tenfold:
            cells.append(tenfold(name, case, min(options.rounds, 3)))
        print(f"{name:16} " + "   ".join(cells), flush=True)


if __name__ == "__main__":
    main()
