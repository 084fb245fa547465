from pathlib import Path
from xml.etree import ElementTree

import pytest
from xdsl_xpu.tools.layout import main

BLOCKED = (
    "#ttg.blocked<{sizePerThread = [1, 2], threadsPerWarp = [2, 2], warpsPerCTA = [2, 1], "
    "order = [1, 0]}>"
)
OWNERS = [
    ["w0:l0:r0", "w0:l0:r1", "w0:l1:r0", "w0:l1:r1"],
    ["w0:l2:r0", "w0:l2:r1", "w0:l3:r0", "w0:l3:r1"],
    ["w1:l0:r0", "w1:l0:r1", "w1:l1:r0", "w1:l1:r1"],
    ["w1:l2:r0", "w1:l2:r1", "w1:l3:r0", "w1:l3:r1"],
]


def test_in_the_terminal(capsys):
    assert main([f"tensor<4x4xf16, {BLOCKED}>"]) == 0
    assert [line.split()[1:] for line in capsys.readouterr().out.splitlines()[2:]] == OWNERS


def test_as_a_picture(capsys):
    assert main(["4x4", "-l", BLOCKED, "--svg", "-"]) == 0
    texts = [node.text or "" for node in ElementTree.fromstring(capsys.readouterr().out)]
    assert [text for text in texts if text.startswith("w")] == [c for row in OWNERS for c in row]


def test_copies_are_named(capsys):
    assert main(["2x4", "-l", BLOCKED]) == 0
    assert "warps whose numbers differ only in the bits 0b1 hold copies" in capsys.readouterr().out


def test_registers_of_a_layout_that_a_file_names(capsys):
    stored = Path(__file__).parents[1] / "text" / "stored" / "0.1-ttg.mlir"
    assert main(["32x32", "-l", "#mma", "-i", str(stored), "--registers"]) == 0
    # An accumulator has a row in each register, and a column in each lane.
    assert capsys.readouterr().out.splitlines()[3].split() == [
        "r1",
        *(f"(1,{n})" for n in range(16)),
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["tensor<4x4xf32>"], "has no blocked"),
        (["4", "-l", BLOCKED], "a layout of rank 2"),
        (["4x6", "-l", BLOCKED], "power of two"),
        (["1024x1024", "-l", BLOCKED], "the limit is"),
        (["4x4", "-l", "#mma"], "#mma is not defined"),
    ],
)
def test_mistakes(arguments, cause, capsys):
    assert main(arguments) == 1
    assert cause in capsys.readouterr().err
