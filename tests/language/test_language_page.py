"""Keeps docs/language.md true."""

import inspect
import json
import re
from pathlib import Path

import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl
from snippets import build, kernel_of
from xdsl_xpu.core import limits
from xdsl_xpu.dialects.text import print_module
from xdsl_xpu.dialects.verify import verify
from xdsl_xpu.language.extra import libdevice

PAGE = (Path(__file__).parents[2] / "docs" / "language.md").read_text(encoding="utf-8")
TRITON = json.loads(Path(__file__).with_name("triton_names.json").read_text())


def table(heading):
    section = PAGE.split(f"## {heading}\n")[1].split("\n## ")[0]
    rows = [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("| ")]
    return [[cell.strip("`") for cell in row[1:]] for row in rows[1:]]


def names_after(words):
    return set(re.findall(r"`(\w+)`", PAGE.split(words)[1].split("\n\n")[0]))


def test_the_names_are_tritons_and_those_listed():
    assert set(tl.__all__) == set(TRITON["tl"]) | names_after("beyond Triton's:")
    assert set(TRITON["tensor"].split()) <= set(dir(tl.tensor))


def test_the_parameters_are_tritons():
    for name, spelled in TRITON["tl"].items():
        if spelled is not None and name != "inline_asm_elementwise":
            ours, theirs = inspect.signature(getattr(tl, name)).parameters, spelled.split()
            assert [each for each in ours if each in theirs] == theirs, name


def test_libdevice_refuses_what_is_listed():
    names = TRITON["libdevice"].split()
    directed = {name for name in names if re.fullmatch(r"[a-z]+_r[duz]", name)}
    assert set(names) - set(libdevice.__all__) == directed | names_after("It also refuses:")
    for name in set(names) - set(libdevice.__all__):
        with pytest.raises(triton.UnsupportedError, match=name):
            build(f"libdevice.{name}(a)")


@pytest.mark.parametrize("row", table("What works only here"), ids=lambda row: row[0])
def test_what_works_only_here(row):
    verify(build(row[0]))


def test_what_gives_another_result(device):
    examples, values = zip(*table("What gives another result"), strict=True)
    kernel = kernel_of(
        "\n".join(f"tl.store(p + {n + 1}, {each})" for n, each in enumerate(examples))
    )
    out = np.full(len(examples) + 1, 7, np.float32)
    kernel[(1,)](out, *[np.zeros(1, dtype) for dtype in ("f2", "i1", "i4")], 3, debug=True)
    np.testing.assert_array_equal(out[1:], list(map(float, values)))


@pytest.mark.parametrize("row", table("What is refused"), ids=lambda row: row[0])
def test_what_is_refused(row):
    with pytest.raises(triton.UnsupportedError):
        build(row[0])
    build(f"if a.dtype == tl.int8:\n    {row[0]}")


@pytest.mark.parametrize("row", table("What gets a warning"), ids=lambda row: row[0])
def test_what_gets_a_warning(row):
    with pytest.warns(UserWarning) as caught:
        verify(build(row[0]))
    assert [(each.filename, each.lineno) for each in caught] == [("<kernel>", 3)]


def test_what_is_ignored():
    plain = "for k in tl.range(n{}): tl.dot(a, b{}), tl.add(i, n{})\nwhile {}: n -= 1"
    hints = (
        ", flatten=True, warp_specialize=True, disallow_acc_multi_buffer=True, disable_licm=True"
    )
    options = hints, ", max_num_imprecise_acc=32", ", False", "tl.condition(n, disable_licm=True)"
    bodies = plain.format("", "", "", "n"), plain.format(*options)
    assert len({print_module(build(body)) for body in bodies}) == 1


def test_the_target_is_none_of_tritons():
    questions = "is_cuda() is_hip() is_hip_cdna3() cuda_capability_geq(8)"
    build("\n".join(f"tl.static_assert(not tl.target_info.{each})" for each in questions.split()))


def test_the_limits():
    assert [int(value) for (value,) in table("Limits")] == [
        limits.MAX_TILE_ELEMENTS,
        limits.MAX_CALL_DEPTH,
        limits.MAX_RECURSIVE_CALLS,
        limits.MAX_UNROLLED_ITERATIONS,
        limits.MAX_KERNEL_STATEMENTS,
        limits.MAX_RANDOM_ROUNDS,
    ]
