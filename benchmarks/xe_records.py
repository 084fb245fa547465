"""The stored figures: our work, the peer's, and the seconds that each takes to compile."""

import json
from pathlib import Path

from xe_launches import LAUNCHES, SUITE
from xe_measures import Figures

OURS, THEIRS, SECONDS = (
    Path(__file__).with_name(f"xe_{name}.json") for name in ("work", "peer", "seconds")
)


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
