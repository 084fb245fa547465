"""What Intel's compiler makes of our kernels, beside those of Intel's own Triton release.

    python benchmarks/xe.py [--peer PYTHON] [--target pvc bmg] [NAME ...]

PYTHON is the interpreter of an environment with `triton-xpu==3.3.0b1` and setuptools. The figures
are counts from ocloc's assembly: no GPU times them. Compile times are CPU seconds.
"""

import argparse
import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

import xdsl_xpu
from plain_kernels import XE, Build
from xdsl_xpu.compiler import ocloc
from xdsl_xpu.core.targets import TARGETS
from xe_kernels import VARIANTS

KERNELS = XE | VARIANTS
PEER = "triton-xpu 3.3.0b1"


def compile_ours(build: Build, target: str) -> bytes:
    options = {"num_warps": build.num_warps, "num_stages": build.num_stages}
    grf_mode = "256" if build.large_grf else "default"
    return xdsl_xpu.compile(build.source(), target, options | {"grf_mode": grf_mode}).kernel


def full_tile_path(built: ocloc.Build) -> int:
    """Instructions of one thread: all, less the longer side of a first branch between versions."""
    if built.loops:
        raise ValueError("a kernel with loops needs their trip counts")
    code, labels = list[str](), dict[str, int]()
    for line in map(str.strip, built.assembly.splitlines()):
        if line.endswith(":"):
            labels[line[:-1]] = len(code)
        elif line and not line.startswith(("//", "illegal")):
            code.append(line)

    def successors(at: int) -> list[int]:
        jump = re.search(r"(&~?f[\d.]+\))?\s+jmpi\s+(\w+)", code[at])
        falls = jump is None or jump[1] is not None
        return [at + 1] * (falls and at + 1 < len(code)) + ([labels[jump[2]]] if jump else [])

    def reached(start: int) -> set[int]:
        seen, pending = {start}, [start]
        while pending:
            fresh = set(successors(pending.pop())) - seen
            seen |= fresh
            pending += fresh
        return seen

    def accesses(lines: set[int]) -> bool:
        return any(".ugm" in code[at] for at in lines)

    for at in range(len(code)):
        if len(sides := successors(at)) == 2:
            one, other = map(reached, sides)
            if accesses(one - other) and accesses(other - one):
                # The masked version is the one with predicated loads.
                masked = max(one - other, other - one, key=lambda lines: _predicated(code, lines))
                return len(code) - len(masked)
    return len(code)


def _predicated(code: list[str], lines: set[int]) -> int:
    return sum(bool(re.match(r"\((W&)?~?f[\d.]+\)\s+send", code[at])) for at in lines)


def figure(built: ocloc.Build, build: Build) -> float:
    """Main-loop instructions per dpas, or without a dot, instructions per program."""
    loop = built.loop_counts
    return loop.instructions / loop.dpas if loop.dpas else full_tile_path(built) * build.num_warps


def describe(built: ocloc.Build, build: Build) -> str:
    loop = built.loop_counts
    traffic = f"{loop.loads}/{loop.prefetches}/{loop.local_accesses}" if loop.dpas else ""
    return f"{figure(built, build):8.2f} {traffic:>9} {built.spills:6}"


def seconds_to_compile(build: Build) -> float:
    with tempfile.TemporaryDirectory() as os.environ["XPU_CACHE_DIR"]:
        start = time.process_time()
        compile_ours(build, "pvc")
        return time.process_time() - start


def chain(statements: int, folder: Path) -> Build:
    """A kernel of so many loads, each with arithmetic and a reduction."""
    lines = ["import xdsl_xpu, xdsl_xpu.language as tl", "@xdsl_xpu.jit", "def chain(x, out, n):"]
    lines += ["    i = tl.arange(0, 512)", "    y = tl.zeros((512,), tl.float32)"]
    step = "    y = y * 0.5 + tl.load(x + {0} * n + i, i < n) - tl.max(y)"
    lines += [*map(step.format, range(statements)), "    tl.store(out + i, y)"]
    path = folder / f"chain{statements}.py"
    path.write_text("\n".join(lines))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec is not None and spec.loader is not None
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return Build(module.chain, "*fp32 *fp32 i32", {})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(KERNELS))
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--target", nargs="+", default=["pvc", "bmg"])
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(KERNELS):
        parser.error(f"there is no kernel {min(unknown)}; there are {', '.join(KERNELS)}")
    with tempfile.TemporaryDirectory() as name:
        report(arguments.names, arguments.target, arguments.peer, Path(name))


def report(names: list[str], targets: list[str], peer: str | None, folder: Path) -> None:
    peer_seconds: dict[str, float] = {}
    if peer:
        subprocess.run([peer, Path(__file__).with_name("xe_peer.py"), folder, *names], check=True)
        peer_seconds = json.loads((folder / "seconds.json").read_text())
    seconds_to_compile(replace(XE["add"], constants={"B": 128}))  # pays for the imports
    seconds = {name: seconds_to_compile(KERNELS[name]) for name in names}
    short, long = (seconds_to_compile(chain(count, folder)) for count in (30, 300))
    os.environ["XPU_CACHE_DIR"] = str(folder / "cache")
    for target in targets:
        print(f"\n{target}: instructions per dpas or per program, loads/prefetches/local, spills")
        print(f"{'':26}{'xdsl-xpu':>25}" + (f"{PEER:>27}   ratio" if peer else ""))
        for name in names:
            build = KERNELS[name]
            ours = ocloc.build(compile_ours(build, target), target)
            line = f"{name:26}{describe(ours, build)}"
            if name in peer_seconds:
                flags = "-cl-intel-256-GRF-per-thread" * build.large_grf
                record = replace(TARGETS[target], build_flags=flags)
                theirs = ocloc.build((folder / f"{name}.spv").read_bytes(), record)
                ratio = figure(ours, build) / figure(theirs, build)
                line += f"  {describe(theirs, build)} {ratio:7.2f}"
            print(line, flush=True)
    print("\nseconds from Python source to SPIR-V")
    for name in names:
        print(f"{name:26}{seconds[name]:8.2f}" + (f"{peer_seconds[name]:8.2f}" if peer else ""))
    if ratios := [seconds[name] / peer_seconds[name] for name in peer_seconds if name in XE]:
        print(f"geometric mean of the ratios, without the variants: {geometric_mean(ratios):.2f}")
    print(f"ten times the statements take {long / short:.1f} times as long")


if __name__ == "__main__":
    sys.exit(main())
