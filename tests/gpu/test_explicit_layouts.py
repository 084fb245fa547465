"""Conversions, reductions and scans between random layouts that the compiler would never choose."""

import random

import numpy as np
import pytest
import xdsl_xpu
from xdsl_xpu.dialects.linear import powers, unflatten

pytestmark = pytest.mark.devices("simulate:pvc")

MODULE = """
#a = {a}
#b = {b}
#flat = #ttg.blocked<{{sizePerThread = [1], threadsPerWarp = [16], warpsPerCTA = [4], order = [0]}}>
!ints = tensor<{size}xi32, #flat>
!pointers = tensor<{rows}x{columns}x!tt.ptr<{type}>, #a>
!outputs = tensor<{rows}x{columns}x!tt.ptr<{type}>, #b>
!a = tensor<{rows}x{columns}x{type}, #a>
!b = tensor<{rows}x{columns}x{type}, #b>
module attributes {{"ttg.num-warps" = 4 : i32, "ttg.threads-per-warp" = 16 : i32}} {{
  tt.func public @mix(%x: !tt.ptr<{type}>, %out: !tt.ptr<{type}>) {{
    %i = tt.make_range {{start = 0 : i32, end = {size} : i32}} : !ints
    %ia = tt.reshape %i : !ints -> tensor<{rows}x{columns}xi32, #a>
    %ib = tt.reshape %i : !ints -> tensor<{rows}x{columns}xi32, #b>
    %xs = tt.splat %x : !tt.ptr<{type}> -> !pointers
    %from = tt.addptr %xs, %ia : !pointers, tensor<{rows}x{columns}xi32, #a>
    %outs = tt.splat %out : !tt.ptr<{type}> -> !outputs
    %to = tt.addptr %outs, %ib : !outputs, tensor<{rows}x{columns}xi32, #b>
    %loaded = tt.load %from : !pointers
    {body}
    tt.store %to, %result : !outputs
    tt.return
  }}
}}"""
CONVERT = "%result = ttg.convert_layout %loaded : !a -> !b"
COMBINE = """
    %scanned = "tt.scan"(%loaded) <{{axis = {axis} : i32, reverse = {reverse}}}> ({{
    ^bb0(%p: {type}, %q: {type}):
      %s = arith.addi %p, %q : {type}
      tt.scan.return %s : {type}
    }}) : (!a) -> !a
    %moved = ttg.convert_layout %scanned : !a -> !b
    %line = "tt.reduce"(%moved) <{{axis = {axis} : i32}}> ({{
    ^bb0(%p: {type}, %q: {type}):
      %s = arith.xori %p, %q : {type}
      tt.reduce.return %s : {type}
    }}) : (!b) -> {line}
    %kept = tt.expand_dims %line {{axis = {axis} : i32}} : {line} -> {kept}
    %spread = tt.broadcast %kept : {kept} -> !b
    %result = arith.addi %moved, %spread : !b"""


def random_layout(rng, shape, warps=None):
    """Some lanes and warps hold copies. Gives the encoding and its warps' bits."""
    bits = [bit for bit in powers(shape[0] * shape[1]) if bit not in (warps or ())]
    rng.shuffle(bits)

    def take(count):
        return [bits.pop() if bits and rng.random() < 0.85 else 0 for _ in range(count)]

    warps, lanes = warps or take(2), take(4)
    text = [[list(unflatten(shape, bit)) for bit in each] for each in (bits, lanes, warps)]
    return "#ttg.linear<{{register = {}, lane = {}, warp = {}, block = []}}>".format(*text), warps


def run(tmp_path, x, a, b, body):
    rows, columns = x.shape
    sizes = {"rows": rows, "columns": columns, "size": x.size, "type": f"i{8 * x.itemsize}"}
    (path := tmp_path / "mix.ttgir").write_text(MODULE.format(a=a, b=b, body=body, **sizes))
    out = np.zeros_like(x)
    xdsl_xpu.compile(str(path), "pvc")[1,](x, out)
    return out


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.wide) for seed in range(6, 60))]
)
def test_scan_convert_and_reduce(device, tmp_path, seed):
    rng = random.Random(seed)
    shape, axis = rng.choice([(4, 8), (16, 16), (2, 128), (32, 16)]), rng.randrange(2)
    dtype, reverse = np.dtype(rng.choice(["i1", "i2", "i4", "i8"])), rng.random() < 0.5
    a, warps = random_layout(rng, shape)
    b, _ = random_layout(rng, shape, warps if seed % 2 else None)
    element, kept = (
        f"i{8 * dtype.itemsize}",
        [1 if dim == axis else n for dim, n in enumerate(shape)],
    )
    body = COMBINE.format(
        axis=axis,
        reverse=str(reverse).lower(),
        type=element,
        line=f"tensor<{shape[1 - axis]}x{element}, #ttg.slice<{{dim = {axis}, parent = #b}}>>",
        kept=f"tensor<{kept[0]}x{kept[1]}x{element}, #b>",
    )
    x = np.random.default_rng(seed).integers(-100, 100, shape).astype(dtype)
    flip = (lambda tile: np.flip(tile, axis)) if reverse else (lambda tile: tile)
    sums = flip(flip(x).cumsum(axis, dtype))
    expected = sums + np.bitwise_xor.reduce(sums, axis, keepdims=True)
    np.testing.assert_array_equal(run(tmp_path, x, a, b, body), expected)


def test_a_tile_too_large_for_one_round(device, tmp_path):
    def blocked(per_thread, lanes, warps, order):
        sizes = f"sizePerThread = {per_thread}, threadsPerWarp = {lanes}, warpsPerCTA = {warps}"
        return f"#ttg.blocked<{{{sizes}, order = {order}}}>"

    x = np.arange(64 * 128, dtype=np.int64).reshape(64, 128)
    a, b = blocked([16, 8], [1, 16], [4, 1], [1, 0]), blocked([4, 1], [16, 1], [1, 4], [0, 1])
    np.testing.assert_array_equal(run(tmp_path, x, a, b, CONVERT), x)
