"""The work that our kernels execute on the simulator, beside that of Intel's own Triton release.

    python benchmarks/xe.py [NAME ...] [--target pvc bmg] [--record] [--peer PYTHON]

Work counts instructions: no GPU times them. See docs/performance.md.
"""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

from plain_kernels import XE
from xe_launches import LAUNCHES, SUITE, TWINS, launch_named
from xe_measures import Figures, Peer, measure, seconds_to_compile

OURS, THEIRS = (Path(__file__).with_name(name) for name in ("xe_work.json", "xe_peer.json"))
#: Launches, and the easier ones that they are measured against.
BASELINES = {name.removesuffix("_twin"): name for name in TWINS}
BASELINES["gemm_odd_pitch"] = "gemm_pointers"


def stored(path):
    """By target and launch. None for a launch that did not compile."""
    return {
        target: {name: each and Figures(**each) for name, each in launches.items()}
        for target, launches in json.loads(path.read_text()).items()
    }


def store(path, target, figures):
    known = stored(path)
    known[target] = known.get(target, {}) | figures
    sections = [
        ",\n".join(
            f'  "{name}": {json.dumps(launches[name] and launches[name]._asdict())}'
            for name in LAUNCHES
            if name in launches
        )
        for launches in known.values()
    ]
    text = ",\n".join(f' "{t}": {{\n{lines}\n }}' for t, lines in zip(known, sections, strict=True))
    path.write_text(f"{{\n{text}\n}}\n")


def ratios(ours, theirs, figure):
    """Over the suite's launches that both compile."""
    names = [name for name in SUITE if name in ours and theirs.get(name)]
    return [getattr(ours[name], figure) / getattr(theirs[name], figure) for name in names]


def shown(figures):
    if figures is None:
        return f"{'-':>10}{'':34}"
    work, spill, loaded, prefetched, right = figures
    return f"{work:10}{spill:7}{loaded:10}{prefetched:11}{'' if right else 'WRONG':>6}"


def compare_work(names, target, peer):
    ours, theirs = {}, stored(THEIRS).get(target, {})
    heading = f"{'work':>10}{'spill':>7}{'loaded':>10}{'prefetched':>11}{'':6}"
    print(f"{target:18}{heading}{heading.replace('work', 'peer')} ratio")
    for name in names:
        if peer:
            theirs[name] = peer.measure(launch_named(name), target)
            store(THEIRS, target, theirs)
        mine, other = ours.setdefault(name, measure(launch_named(name), target)), theirs.get(name)
        ratio = f"{mine.work / other.work:6.2f}" if other else ""
        print(f"{name:18}{shown(mine)}{shown(other)}{ratio}", flush=True)
    if work := ratios(ours, theirs, "work"):
        loaded = geometric_mean(ratios(ours, theirs, "loaded"))
        print(f"{len(work)} of the suite: work {geometric_mean(work):.2f}x the peer's", end=", ")
        print(f"at most {max(work):.2f}x; bytes loaded {loaded:.2f}x")
    for name, baseline in BASELINES.items():
        if name in ours and baseline in ours:
            print(f"{name}: {ours[name].work / ours[baseline].work:.2f}x {baseline}")
    return ours


def compare_compile_time(names, peer):
    first = replace(launch_named("gemm_short"), options={"num_warps": 16})  # pays for the imports
    seconds_to_compile(first)
    if peer.compile(first) is None:
        sys.exit("error: the peer compiles nothing")
    found = []
    print("CPU seconds from Python source to SPIR-V: ours, the peer's, and the ratio")
    for name in filter(XE.__contains__, names):
        ours = seconds_to_compile(launch := launch_named(name))
        theirs = peer.compile(launch)["seconds"]
        found.append(ours / theirs)
        print(f"{name:18}{ours:8.2f}{theirs:8.2f}{found[-1]:8.2f}", flush=True)
    if found:
        print(f"geometric mean: {geometric_mean(found):.2f}x the peer's")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", default=list(LAUNCHES))
    add("--target", nargs="+", default=["pvc", "bmg"], choices=["pvc", "bmg"])
    add("--record", action="store_true", help="store our figures, which tests take as ceilings")
    add("--peer", metavar="PYTHON", help="has triton-xpu==3.3.0b1: measure and store it again")
    add("--compile-time", action="store_true", help="compare nothing else with the peer")
    given = parser.parse_args()
    if unknown := set(given.names) - set(LAUNCHES):
        parser.error(f"there is no launch {min(unknown)}; there are {', '.join(LAUNCHES)}")
    if given.compile_time and not given.peer:
        parser.error("--compile-time needs --peer")
    if peer := given.peer and Peer(given.peer):
        compare_compile_time(given.names, peer)
    for target in [] if given.compile_time else given.target:
        ours = compare_work(given.names, target, peer)
        if wrong := [name for name, figures in ours.items() if not figures.right]:
            sys.exit(f"error: wrong results on {target}: {', '.join(wrong)}")
        if given.record:
            store(OURS, target, ours)


if __name__ == "__main__":
    main()
