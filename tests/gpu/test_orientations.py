"""Tiles that are used across the way in which they lie in memory, with no local memory."""

import numpy as np
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl

pytestmark = pytest.mark.devices("simulate:pvc")
wide = pytest.mark.wide


def numbers(shape, dtype):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)


def launched(device, launch):
    """Where the machine code runs with 2D block IO, it must leave local memory alone."""
    with xpu.profile() as recorded:
        launch()
    if device.startswith("simulate") and xpu.get_device().target.has("block_io"):
        return not any("local" in kind for kind in recorded.launches[0].report.bytes)
    return True


@xpu.jit
def add_transposed(x, y, out, M, N, B: tl.constexpr):
    rows, cols = tl.program_id(0) * B + tl.arange(0, B), tl.program_id(1) * B + tl.arange(0, B)
    tile = tl.load(x + rows[:, None] * N + cols, (rows[:, None] < M) & (cols < N), other=0)
    at, inside = cols[:, None] * M + rows, (cols[:, None] < N) & (rows < M)
    tl.store(out + at, tl.load(y + at, inside) + tile.T * 2, inside)


@pytest.mark.parametrize(
    ("dtype", "m", "n", "in_blocks"),
    [
        ("f4", 48, 80, True),
        ("f2", 48, 80, True),
        pytest.param("f2", 16, 48, False, marks=wide),  # rows too narrow for the guard
        pytest.param("i4", 47, 33, False, marks=wide),
    ],
)
def test_a_load_transposes(device, dtype, m, n, in_blocks):
    x, y, out = numbers((m, n), dtype), numbers((n, m), dtype), np.zeros((n, m), dtype)
    grid = (xpu.cdiv(m, 32), xpu.cdiv(n, 32))
    direct = launched(device, lambda: add_transposed[grid](x, y, out, m, n, 32))
    np.testing.assert_array_equal(out, y + 2 * x.T)
    assert direct or not in_blocks


@xpu.jit
def project(x, w, out, OVERWRITE: tl.constexpr):
    i = tl.arange(0, 32)
    at = i[:, None] * 32 + i
    tile = tl.load(x + at)
    scores = tl.dot(tl.load(w + at), tile.T)
    if OVERWRITE:
        tl.store(x + at, tl.zeros_like(tile))
    tl.store(out + at, tl.dot(scores.to(tl.float16), tile))


@pytest.mark.parametrize("overwrite", [False, True])
def test_each_dot_loads_the_tile_as_it_was(device, overwrite):
    x, w, out = numbers((32, 32), "f2"), numbers((32, 32), "f2")[::-1].copy(), np.zeros(1024, "f4")
    expected = w.astype("f4") @ x.T @ x
    assert launched(device, lambda: project[(1,)](x, w, out, overwrite))
    np.testing.assert_array_equal(out, expected.ravel())


@xpu.jit
def running(x, out, n, T: tl.constexpr, D: tl.constexpr, AXIS: tl.constexpr, BACK: tl.constexpr):
    rows = tl.arange(0, T)[:, None]
    at = rows * D + tl.arange(0, D)
    tl.store(out + at, tl.cumsum(tl.load(x + at, rows < n, other=0), AXIS, BACK), rows < n)


@pytest.mark.parametrize(
    ("t", "d", "axis", "back", "in_lanes"),
    [
        (16, 64, 0, False, True),
        (64, 4, 0, True, False),  # the axis goes on over lanes
        pytest.param(128, 16, 0, True, False, marks=wide),  # and over warps
        pytest.param(4, 512, 1, False, False, marks=wide),
        pytest.param(2, 2048, 1, True, False, marks=wide),
    ],
)
def test_scans(device, t, d, axis, back, in_lanes):
    x, out = numbers((t - 1, d), "f4"), np.ones((t - 1, d), "f4")
    x[:, 0] = x[0] = -0.0
    direct = launched(device, lambda: running[(1,)](x, out, t - 1, t, d, axis, back, num_warps=4))
    padded = np.pad(x, [(0, 1), (0, 0)])
    sums = np.flip(np.flip(padded, axis).cumsum(axis), axis) if back else padded.cumsum(axis)
    assert out.tobytes() == sums[:-1].tobytes()
    assert direct or not in_lanes
