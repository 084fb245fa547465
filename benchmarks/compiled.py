"""Times `torch.compile` with our back end on the CPU, beside Inductor's own, which writes C++.

    python benchmarks/compiled.py [NAME ...] [--rounds N] [--scale FACTOR] [--first-call]

Both take the same tensors and use all cores, in alternating turns. A time is the median over the
rounds, and a ratio is their time over ours. The rival needs a C++ compiler.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial

from turns import keep_freed_memory, medians, report, turn

# isort: split
import torch
from compiled_cases import CASES
from torch.utils._pytree import tree_leaves

BACKENDS = "xdsl_xpu", "inductor"


def case_at(name, scale):
    torch.manual_seed(0)
    return CASES[name](lambda size: max(round(size * scale), 1))


def warm(name, scale, rounds):
    torch.compiler.reset()
    function, step = case_at(name, scale)
    steps = [partial(step, torch.compile(function, backend=each)) for each in BACKENDS]
    for found, expected in zip(*map(tree_leaves, (steps[0](), step(function))), strict=True):
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4 * expected.abs().max())
    return report(name, *medians([partial(turn, each) for each in steps], rounds))


def first_call(name, scale, backend):
    """In a new process with empty caches, from `torch.compile` to the first result."""
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(("XPU_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR"), folder)
        command = [sys.executable, __file__, name, f"--scale={scale}", f"--child={backend}"]
        return float(subprocess.check_output(command, env=os.environ | caches))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--scale", type=float, default=1, help="multiplies a size of each case")
    parser.add_argument("--first-call", action="store_true", help="time a cold first call instead")
    parser.add_argument("--child", choices=BACKENDS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in CASES]:
        parser.error(f"there is no benchmark {unknown[0]!r}; there are {', '.join(CASES)}")
    names, scale = options.names or CASES, options.scale
    keep_freed_memory()
    torch.set_num_threads(os.cpu_count())
    if options.child:
        function, step = case_at(options.names[0], scale)
        start = time.perf_counter()
        step(torch.compile(function, backend=options.child))
        return print(time.perf_counter() - start)
    print(f"{torch.get_num_threads()} threads")
    if options.first_call:
        ratios = [report(n, *(first_call(n, scale, each) for each in BACKENDS)) for n in names]
    else:
        ratios = [warm(name, scale, options.rounds) for name in names]
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
