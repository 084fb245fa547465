"""Damaged IR and dumps give success or a clear error, and nothing else."""

import json
import random
import shutil
from pathlib import Path

import pytest
from fuzz_kernels import generate
from fuzz_mutations import check_mutant, mutated
from xdsl_xpu.tools import run

TESTS = Path(__file__).parents[1]
DUMP = TESTS / "runtime" / "fixtures" / "dump-v1"
ODD_VALUES = [None, True, -1, 0, 3, 2.5, 2**70, "", "fp16", "0xff", "../x", [], [0], [-1, 2], {}]


def counts(quick, long):
    return pytest.mark.parametrize("count", [quick, pytest.param(long, marks=pytest.mark.wide)])


@counts(40, 2000)
def test_mutated_kernels(count):
    rng = random.Random(count)
    small = [generate(random.Random(seed), most_ops=100) for seed in range(count // 5)]
    compiled = [
        check_mutant(mutated(rng.choice(small), rng), rng.choice(["cpu", "pvc", "dg2"]), runs=True)
        for _ in range(count)
    ]
    assert any(compiled) and not all(compiled)


def places_in(node):
    """Each container in a JSON value, with each of its keys."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places_in(node[key])


def damage(folder, rng):
    manifest = json.loads((folder / "launch.json").read_text())
    if rng.random() < 0.2:
        (folder / "kernel.ttir").write_text(mutated((folder / "kernel.ttir").read_text(), rng))
    elif rng.random() < 0.2:
        del manifest["crc32"]
        path = rng.choice(sorted(folder.glob("*.npy")))
        data = bytearray(path.read_bytes())
        data[rng.randrange(min(len(data), 128))] = rng.randrange(256)
        path.write_bytes(data[: rng.choice([len(data), rng.randrange(len(data))])])
    else:
        container, key = rng.choice(list(places_in(manifest)))
        if rng.random() < 0.2:
            del container[key]
        else:
            container[key] = rng.choice(ODD_VALUES)
    (folder / "launch.json").write_text(json.dumps(manifest))


@counts(100, 3000)
def test_mutated_dumps(count, tmp_path, capsys):
    rng, statuses = random.Random(count), set()
    for _ in range(count):
        damage(shutil.copytree(DUMP, tmp_path, dirs_exist_ok=True), rng)
        statuses.add(status := run.main([str(tmp_path), "--device", "interpret"]))
        complaint = capsys.readouterr().err
        assert ("error: " in complaint) == bool(status) and "bug in" not in complaint
    assert statuses == {0, 1}
