"""Checks many generated kernels, goes on after failures, and writes each one out, shrunk.

A file that it writes becomes a test when it is moved to tests/fuzz/found.
"""

import argparse
import faulthandler
import gc
import os
import random
import re
import sys
import tempfile
from collections import Counter
from functools import lru_cache, partial
from pathlib import Path

import fuzz_checks
from fuzz_batches import built_together
from fuzz_kernels import generate
from fuzz_shrinking import shrink

CHECKS = ["passes:pvc", "cpu", "emulate:pvc", "emulate:dg2", "dumped:emulate:pvc"]
CHECKS += [f"simulate:{target}" for target in ("dg2", "pvc", "bmg", "lnl", "ptl", "cri")]
BATCH = 20  # seeds


@lru_cache(maxsize=2)
def kernel_of(seed, doubles, most_ops):
    return generate(random.Random(seed), doubles, most_ops)


def failure_of(text, check):
    try:
        fuzz_checks.check(text, check)
    except Exception as error:
        return f"{type(error).__name__}: {getattr(error, 'message', error)}"
    return None


def kind_of(failure):
    return failure and re.sub(r"\d+", "", ":".join(failure.split(":")[:2]))[:70]


def fails(check, kind, text):
    return kind_of(failure_of(text, check)) == kind


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--ops", type=int, default=1000, help="the most in one kernel")
    parser.add_argument("--check", action="append", help=fuzz_checks.check.__doc__)
    parser.add_argument("--tries", type=int, default=150, help="for shrinking one failure")
    parser.add_argument("--out", type=Path, default=Path("build/fuzz"))
    options = parser.parse_args()
    faulthandler.enable()
    gc.set_threshold(200_000)  # collecting as often as usual takes a fifth of the time
    options.out.mkdir(parents=True, exist_ok=True)
    passed, failed = Counter(), Counter()
    seeds = range(options.first, options.first + options.count)
    for at in range(0, len(seeds), BATCH):
        cases = {
            (seed, check): kernel_of(seed, "dg2" not in check, options.ops)
            for seed in seeds[at : at + BATCH]
            for check in options.check or CHECKS
        }
        with built_together([(text, check) for (_, check), text in cases.items()]):
            for (seed, check), text in cases.items():
                # It stays behind if a kernel crashes the process.
                path = options.out / f"{check.replace(':', '_')}_{seed}.mlir"
                path.write_text(text)
                if (failure := failure_of(text, check)) is None:
                    passed[check] += 1
                    path.unlink()
                    continue
                kind = kind_of(failure)
                failed[check, kind] += 1
                if options.tries and failed[check, kind] <= 3:
                    text = shrink(text, partial(fails, check, kind), options.tries)
                path.write_text(f"// {check}: {kind}\n{text}")
                print(f"{path}: {failure[:300]}", flush=True)
        if (at + BATCH) % 100 == 0 or seed == seeds[-1]:
            print(f"to seed {seed}: passed {dict(passed)}, failed {failed.total()}", flush=True)
    return bool(failed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["XPU_CACHE_DIR"]:
        sys.exit(main())
