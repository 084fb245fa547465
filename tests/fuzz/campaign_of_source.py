"""Checks many kernels that were generated as Python source, and keeps the files of those that fail.

A check is "programs:DEVICE", "edits:DEVICE", or "processes:DEVICE" for edits in real processes.
"""

import argparse
import gc
import itertools
import os
import shutil
import sys
import tempfile
import traceback
from pathlib import Path

import fuzz_edits
import fuzz_programs
import xdsl_xpu

#: How many of each, for each thousand.
SHARES = {"programs:simulate:pvc": 25, "edits:cpu": 64, "programs:cpu": 70, "processes:cpu": 1}
SHARES |= {"edits:interpret": 140, "programs:interpret": 700}


def cases_of(check, first=0):
    """Seeds, with what they give. A GPU's time goes to the programs whose arguments overlap."""
    kind, _, device = check.partition(":")
    for seed in itertools.count(first):
        if kind != "programs":
            yield seed, fuzz_edits.generate(seed, in_new_processes=kind == "processes")
        elif (program := fuzz_programs.generate(seed)).overlaps or ":" not in device:
            yield seed, program


def run(check, case, folder):
    folder.mkdir(parents=True, exist_ok=True)
    with xdsl_xpu.use_device(check.partition(":")[2]):
        case.check(folder)
    shutil.rmtree(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=10_000, help="in all")
    parser.add_argument("--check", action="append", help=f"by default {', '.join(SHARES)}")
    parser.add_argument("--stop", action="store_true", help="end a check at its first failure")
    parser.add_argument("--out", type=Path, default=Path("build/fuzz"))
    options = parser.parse_args()
    gc.set_threshold(200_000)  # collecting as often as usual takes a fifth of the time
    shares = dict.fromkeys(options.check, 1) if options.check else SHARES
    first, failures = options.first, 0
    for check, share in shares.items():
        count, passed, failed = options.count * share // sum(shares.values()), 0, 0
        for seed, case in itertools.islice(cases_of(check, first), count):
            folder, first = options.out.resolve() / f"{check.replace(':', '_')}_{seed}", seed + 1
            try:
                run(check, case, folder)
                passed += 1
            except Exception as error:
                failed += 1
                (folder / "failure.txt").write_text(traceback.format_exc())
                print(f"{folder}: {type(error).__name__}: {error!s:.300}", flush=True)
                if options.stop:
                    break
        print(f"{check}: {passed} passed, {failed} failed", flush=True)
        failures += failed
    return bool(failures)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["XPU_CACHE_DIR"]:
        sys.exit(main())
