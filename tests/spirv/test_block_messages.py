"""Each 2D block message that planning may choose, as machine code, in both of its forms."""

import numpy as np
import pytest
from lanes import Kernel
from xdsl_xpu.core.conditions import LaunchFacts
from xdsl_xpu.dialects import xe
from xdsl_xpu.dialects.types import integer, vector
from xdsl_xpu.passes.gpu.block_messages import _PROMISED

ROWS, ROW_BYTES = 72, 256
CORNERS = [(8, 3), (72, 35)]  # bytes and rows; the second is an offset from the first's payload


def word_bytes(kind, block):
    return 4 if kind.startswith("trans") else block.element_bytes * max(block.width // 16, 1)


def in_lanes(memory, kind, block, byte, y):
    """As SPV_INTEL_2d_block_io deals it out: block after block, and a word to each lane in turn."""
    size, width, height, count = block
    tile = memory[y : y + height, byte:].view(f"u{size}")[:, : width * count]
    blocks = tile.reshape(height, count, width).transpose(1, 0, 2)
    if kind == "transform":
        blocks = blocks.reshape(count, -1, 4 // size, width)
    if kind.startswith("trans"):
        blocks = blocks.swapaxes(-1, -2)
    return blocks.flatten().view(f"u{word_bytes(kind, block)}").reshape(-1, 16).T


@pytest.mark.devices(
    "simulate:bmg",
    *(pytest.param(f"simulate:{x}", marks=pytest.mark.wide) for x in ("pvc", "cri")),
    exact=True,
)
@pytest.mark.parametrize("launch", [None, LaunchFacts((1, 1, 1))], ids=["extension", "builtins"])
@pytest.mark.parametrize(("kind", "size", "width", "counts", "heights"), _PROMISED, ids=str)
def test_each_message(device, launch, kind, size, width, counts, heights):
    if device.startswith("emulate"):
        pytest.skip("it has no machine code")
    blocks = [xe.BlockShape(size, width, height, count) for count in counts for height in heights]
    cases = [(block, *corner) for block in blocks for corner in CORNERS]
    memory = np.random.default_rng(0).integers(1, 256, (ROWS, ROW_BYTES), np.uint8)
    expected = [in_lanes(memory, kind, *case) for case in cases]
    stored = np.zeros((len(blocks), *memory.shape), np.uint8)

    def body(b, base, *rest):
        sizes = [b.constant(n) for n in (ROW_BYTES, ROWS, ROW_BYTES)]
        for (block, byte, y), words, array in zip(cases, expected, rest, strict=True):
            corner, word = (b.constant(byte // size), b.constant(y)), integer(8 * words.itemsize)
            if kind == "store":
                start = b.add(base, blocks.index(block) * memory.size)
                value = b.read(array, word, words.shape[1])
                b.insert(xe.BlockStoreOp(block, xe.Surface(start, *sizes), *corner, value))
            else:
                given = xe.Surface(base, *sizes), *corner, vector(words.shape[1], word)
                b.write(array, b.value(xe.BlockLoadOp(kind, block, *given)))

    kernel = Kernel(body, [None] * (1 + len(cases)), device.partition(":")[2], launch=launch)
    if kind == "store":
        kernel.simulate(stored, *(words.copy() for words in expected))
        found = [in_lanes(stored[blocks.index(case[0])], kind, *case) for case in cases]
        assert np.count_nonzero(stored) == sum(words.nbytes for words in expected)
    else:
        kernel.simulate(memory, *(found := [np.zeros(x.shape, x.dtype) for x in expected]))
    assert [case for case, a, b in zip(cases, found, expected, strict=True) if (a != b).any()] == []
    assert (b"__builtin_IB" in kernel.binary) == (launch is not None and counts != (4,))
