"""The work that our kernels execute on the simulator, beside that of Intel's own Triton release.

    python benchmarks/xe.py [NAME ...] [--target pvc bmg] [--record] [--peer PYTHON]

Work counts instructions: no GPU times them. See docs/performance.md.
"""

import argparse
import json
import sys
from dataclasses import replace
from statistics import geometric_mean

import xe_page
from plain_kernels import XE
from xe_launches import BASELINES, LAUNCHES, launch_named
from xe_measures import Peer, measure, seconds_to_compile
from xe_records import OURS, SECONDS, THEIRS, ratios, store, stored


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
    found = {}
    print("Seconds from Python source to SPIR-V: ours, the peer's, and the ratio")
    for name in filter(XE.__contains__, names):
        ours = seconds_to_compile(launch := launch_named(name))
        theirs = peer.compile(launch)["seconds"]
        found[name] = round(ours, 3), round(theirs, 3)
        print(f"{name:18}{ours:8.2f}{theirs:8.2f}{ours / theirs:8.2f}", flush=True)
    if found:
        print(f"geometric mean: {geometric_mean(a / b for a, b in found.values()):.2f}x the peer's")
    return found


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", default=list(LAUNCHES))
    add("--target", nargs="+", default=["pvc", "bmg"], choices=["pvc", "bmg"])
    add(
        "--record",
        action="store_true",
        help="store our figures as the tests' ceilings, and in the docs",
    )
    add("--peer", metavar="PYTHON", help="has triton-xpu==3.3.0b1: measure and store it again")
    add("--compile-time", action="store_true", help="compare nothing else with the peer")
    given = parser.parse_args()
    if unknown := set(given.names) - set(LAUNCHES):
        parser.error(f"there is no launch {min(unknown)}; there are {', '.join(LAUNCHES)}")
    if given.compile_time and not given.peer:
        parser.error("--compile-time needs --peer")
    if peer := given.peer and Peer(given.peer):
        seconds = compare_compile_time(given.names, peer)
        if given.record and seconds.keys() == XE.keys():  # their mean is that of one run
            SECONDS.write_text(json.dumps(seconds) + "\n")
    for target in [] if given.compile_time else given.target:
        ours = compare_work(given.names, target, peer)
        if wrong := [name for name, figures in ours.items() if not figures.right]:
            sys.exit(f"error: wrong results on {target}: {', '.join(wrong)}")
        if given.record:
            store(OURS, target, ours)
    if given.record:
        xe_page.write()


if __name__ == "__main__":
    main()
