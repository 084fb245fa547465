"""Writes the stored figures into docs/performance.md, and draws them."""

import json
import re
from pathlib import Path
from statistics import geometric_mean

from xe_launches import BASELINES, FURTHER, LAUNCHES, SUITE
from xe_records import OURS, SECONDS, THEIRS, ratios, stored

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
TARGETS = ("pvc", "bmg")


def table(heading, rows):
    lines = [f"| {' | '.join(cells)} |" for cells in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])


def summary(ours, theirs):
    def row(title, figure):
        return [title, *(figure(ours[target], theirs[target]) for target in TARGETS)]

    def over_peer(combine, name):
        return lambda mine, other: f"{combine(ratios(mine, other, name)):.2f}x"

    def over(name, baseline):
        return lambda mine, _: f"{mine[name].work / mine[baseline].work:.2f}x"

    def spilling(*sides):
        counts = (sum(bool(each and each.spill) for each in side.values()) for side in sides)
        return "{} ({})".format(*counts)

    rows = [
        row("Work over the peer's, geometric mean", over_peer(geometric_mean, "work")),
        row("The same, in the worst launch", over_peer(max, "work")),
        row("Bytes loaded over the peer's, geometric mean", over_peer(geometric_mean, "loaded")),
        row(f"Launches that spill, of all {len(LAUNCHES)} (the peer's)", spilling),
        *(row(f"Work of `{a}` over `{b}`", over(a, b)) for a, b in BASELINES.items()),
    ]
    return table(["", *TARGETS], rows)


def launches(ours, theirs):
    def cells(name, target):
        mine, other = ours[target][name], theirs[target][name]
        ratio = f"{mine.work / other.work:.2f}" if other else "does not compile"
        return [f"{mine.work:,}{' (spills)' * bool(mine.spill)}", ratio]

    heading = ["Launch", *(f"{what}, {t}" for t in TARGETS for what in ("Work", "Over the peer's"))]
    rows = [[f"`{n}`", *(cell for t in TARGETS for cell in cells(n, t))] for n in LAUNCHES]
    return table(heading, rows)


def compile_times():
    seconds = json.loads(SECONDS.read_text())
    rows = [[f"`{n}`", f"{a:.2f}", f"{b:.2f}", f"{a / b:.2f}"] for n, (a, b) in seconds.items()]
    mean = geometric_mean(a / b for a, b in seconds.values())
    heading = ["Launch", "xdsl-xpu", "Peer", "Ratio"]
    return table(heading, [*rows, ["Geometric mean", "", "", f"**{mean:.2f}**"]])


def page():
    """With each table that follows a marker made afresh."""
    figures, text = (stored(OURS), stored(THEIRS)), PAGE.read_text()
    tables = {"summary": summary(*figures), "launches": launches(*figures)}
    tables["compile time"] = compile_times()
    pattern = r"(<!-- benchmarks/xe\.py: (.*) -->\n\n)(?:\|.*\n)*"
    return re.sub(pattern, lambda found: f"{found[1]}{tables[found[2]]}\n", text)


def plot():
    from matplotlib.figure import Figure

    ours, theirs = stored(OURS), stored(THEIRS)

    def ratio(name, target="pvc"):
        return ours[target][name].work / theirs[target][name].work

    names = sorted((n for n in SUITE | FURTHER if theirs["pvc"][n]), key=ratio, reverse=True)
    figure = Figure((7.5, 8), layout="constrained")
    axes = figure.subplots()
    for target, shift in zip(TARGETS, (0.2, -0.2), strict=True):
        places = [row + shift for row in range(len(names))]
        axes.barh(places, [ratio(name, target) for name in names], 0.4, label=target)
    axes.axvline(1, color="black", linewidth=1, label="triton-xpu 3.3.0b1")
    axes.set_yticks(range(len(names)), names, fontsize=9)
    axes.set(xlabel="Instructions executed, over the peer's (less is better)", ymargin=0.01)
    axes.set_title("Counted on the simulator: no GPU timed these")
    axes.legend(loc="upper center")
    figure.savefig(PAGE.with_suffix(".png"), dpi=90)


def write():
    PAGE.write_text(page())
    plot()
