"""IR that only files hold gives the right numbers."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import xdsl_xpu
from xdsl_xpu.compiler.source import IRSource


def run(text, *arguments):
    xdsl_xpu.compile(IRSource(text))[(1,)](*arguments)


def kernel(types, body, results):
    """Reads %x0, %x1, ... of 16 elements from arrays, and writes `results` to further ones."""
    everything = [*types, *results.values()]
    lines = ["%i = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>"]
    for n, kind in enumerate(everything):
        pointers = f"tensor<16x!tt.ptr<{kind}>>"
        lines.append(f"%s{n} = tt.splat %p{n} : !tt.ptr<{kind}> -> {pointers}")
        lines.append(f"%q{n} = tt.addptr %s{n}, %i : {pointers}, tensor<16xi32>")
        lines += [f"%x{n} = tt.load %q{n} : {pointers}"] * (n < len(types))
    lines.append(body)
    for n, (name, kind) in enumerate(results.items(), len(types)):
        lines.append(f"tt.store %q{n}, {name} : tensor<16x!tt.ptr<{kind}>>")
    parameters = ", ".join(f"%p{n}: !tt.ptr<{kind}>" for n, kind in enumerate(everything))
    return f"tt.func public @k({parameters}) {{\n" + "\n".join(lines) + "\ntt.return\n}"


def test_input_only_integer_ops(device):
    x, y = np.random.default_rng(0).integers(-(2**31), 2**31, (2, 16)).astype(np.int32)
    x[0], y[1] = 0, 7
    body = """
        %low, %high = arith.mulsi_extended %x0, %x1 : tensor<16xi32>
        %ulow, %uhigh = arith.mului_extended %x0, %x1 : tensor<16xi32>
        %sum, %carry = arith.addui_extended %x0, %x1 : tensor<16xi32>, tensor<16xi1>
        %ceiling = arith.ceildivui %x0, %x1 : tensor<16xi32>
        %index = arith.index_castui %x0 : tensor<16xi32> to tensor<16xindex>
        %wide = arith.index_cast %index : tensor<16xindex> to tensor<16xi64>"""
    names = {"%low": "i32", "%high": "i32", "%uhigh": "i32", "%ceiling": "i32"}
    out, carry, wide = np.zeros((4, 16), np.int32), np.zeros(16, bool), np.zeros(16, np.int64)
    run(
        kernel(["i32"] * 2, body, names | {"%carry": "i1", "%wide": "i64"}), x, y, *out, carry, wide
    )
    u, v = (each.view(np.uint32).astype(np.uint64) for each in (x, y))
    expected = [x * y, x.astype(np.int64) * y >> 32, u * v >> 32, (u + v - 1) // v]
    np.testing.assert_array_equal(out, [each.astype(np.int32) for each in expected])
    np.testing.assert_array_equal(carry, u + v >= 2**32)
    np.testing.assert_array_equal(wide, u)


def test_input_only_float_ops(device):
    x = np.array([np.nan, np.inf, -np.inf, 1.0009, -1.0009, 0.25, -3, 0] * 2, np.float32)
    body = """
        %nan = math.isnan %x0 : tensor<16xf32>
        %inf = math.isinf %x0 : tensor<16xf32>
        %finite = math.isfinite %x0 : tensor<16xf32>
        %one = arith.constant dense<1.0> : tensor<16xf32>
        %zero = arith.constant dense<0.0> : tensor<16xf32>
        %clamped = math.clampf %x0 to [%zero, %one] : tensor<16xf32>
        %cut = arith.truncf %x0 toward_zero : tensor<16xf32> to tensor<16xf16>"""
    names = {"%nan": "i1", "%inf": "i1", "%finite": "i1", "%clamped": "f32", "%cut": "f16"}
    flags, clamped, cut = np.zeros((3, 16), bool), np.zeros_like(x), np.zeros(16, np.float16)
    run(kernel(["f32"], body, names), x, *flags, clamped, cut)
    np.testing.assert_array_equal(flags, [np.isnan(x), np.isinf(x), np.isfinite(x)])
    np.testing.assert_array_equal(clamped, np.clip(x, 0, 1))
    np.testing.assert_array_equal(cut, [np.nan, np.inf, -np.inf, 1, -1, 0.25, -3, 0] * 2)


@pytest.mark.parametrize("width", [32, 64])
def test_an_unsigned_loop_crosses_the_sign_bit(device, width):
    t, middle = f"i{width}", 1 << width - 1
    text = f"""tt.func public @k(%out: !tt.ptr<{t}>, %start: {t}, %step: {t}) {{
        %end = arith.constant {middle + 7} : {t}
        %0 = scf.for unsigned %n = %start to %end step %step iter_args(%s = %step) -> {t} : {t} {{
          %more = arith.addi %s, %n : {t}
          scf.yield %more : {t}
        }}
        tt.store %out, %0 : !tt.ptr<{t}>
        tt.return
    }}"""
    run(text, out := np.zeros(1, f"u{width // 8}"), middle - 5, 3)
    assert out[0] == (3 + sum(range(middle - 5, middle + 7, 3))) % (1 << width)


@pytest.mark.devices("simulate:pvc")
def test_stated_layouts_need_not_follow_from_each_other(device):
    """The module states no lanes or warps either."""
    text = """
    #a = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [16], warpsPerCTA = [2], order = [0]}>
    #b = #ttg.linear<{register = [[0, 1], [8, 0]], lane = [[1, 0], [2, 0], [0, 2], [4, 0]], warp = [[0, 0]], block = []}>
    #c = #ttg.blocked<{sizePerThread = [1, 2], threadsPerWarp = [2, 8], warpsPerCTA = [2, 1], order = [1, 0]}>
    tt.func public @k(%out: !tt.ptr<i32>) {
      %0 = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32, #a>
      %1 = tt.reshape %0 : tensor<64xi32, #a> -> tensor<16x4xi32, #b>
      %2 = tt.trans %1 {order = array<i32: 1, 0>} : tensor<16x4xi32, #b> -> tensor<4x16xi32, #c>
      %3 = "tt.reduce"(%2) <{axis = 0 : i32}> ({
      ^bb0(%x: i32, %y: i32):
        %sum = arith.addi %x, %y : i32
        tt.reduce.return %sum : i32
      }) : (tensor<4x16xi32, #c>) -> tensor<16xi32, #a>
      %4 = tt.expand_dims %3 {axis = 1 : i32} : tensor<16xi32, #a> -> tensor<16x1xi32, #c>
      %5 = tt.broadcast %4 : tensor<16x1xi32, #c> -> tensor<16x4xi32, #c>
      %6 = tt.reshape %5 : tensor<16x4xi32, #c> -> tensor<64xi32, #a>
      %7 = tt.splat %out : !tt.ptr<i32> -> tensor<64x!tt.ptr<i32>, #a>
      %8 = tt.addptr %7, %0 : tensor<64x!tt.ptr<i32>, #a>, tensor<64xi32, #a>
      tt.store %8, %6 : tensor<64x!tt.ptr<i32>, #a>
      tt.return
    }"""  # noqa: E501
    run(text, out := np.zeros(64, np.int32))
    np.testing.assert_array_equal(out, np.arange(64).reshape(16, 4).sum(1).repeat(4))


def test_a_descriptor_parameter_is_passed_in_parts(device):
    text = """tt.func public @k(%d: !tt.tensordesc<16xf32>) {
        %c0 = arith.constant 0 : i32
        %0 = tt.descriptor_load %d[%c0] : !tt.tensordesc<16xf32> -> tensor<16xf32>
        %1 = arith.addf %0, %0 : tensor<16xf32>
        tt.descriptor_store %d[%c0], %1 : !tt.tensordesc<16xf32>, tensor<16xf32>
        tt.return
    }"""
    run(text, x := np.ones(16, np.float32), 10, 1, False)
    assert x.tolist() == [2] * 10 + [1] * 6


@pytest.mark.parametrize("columns", [16, 32])
def test_column_major_descriptor_load_transposes(device, columns):
    block, turned = f"16x{columns}xf32", f"{columns}x16xf32"
    text = f"""tt.func public @k(%x: !tt.ptr<f32>, %y: !tt.ptr<f32>) {{
      %zero = arith.constant 0 : i32
      %row = arith.constant 3 : i32
      %n = arith.constant 32 : i32
      %pitch = arith.constant 32 : i64
      %one = arith.constant 1 : i64
      %from = tt.make_tensor_descriptor %x, [%n, %n], [%pitch, %one] : <f32>, <{block}>
      %to = tt.make_tensor_descriptor %y, [%n, %n], [%pitch, %one] : <f32>, <{turned}>
      %tile = tt.descriptor_load %from[%row, %zero] {{ttig.block_io = "column_major"}}
        : !tt.tensordesc<{block}> -> tensor<{turned}>
      tt.descriptor_store %to[%zero, %zero], %tile : !tt.tensordesc<{turned}>, tensor<{turned}>
      tt.return
    }}"""
    x, y = np.arange(1024, dtype=np.float32).reshape(32, 32), np.zeros((32, 32), np.float32)
    run(text, x, y)
    np.testing.assert_array_equal(y[:columns, :16], x[3:19, :columns].T)


@pytest.mark.devices("interpret", "cpu")
def test_switches_and_inline_regions(device):
    cases = ", ".join(f"{3 * n}: ^join(%c{n % 2} : i32)" for n in range(1, 21))
    text = f"""tt.func public @k(%p: !tt.ptr<i32>) {{
        %c0 = arith.constant 100 : i32
        %c1 = arith.constant 200 : i32
        %id = tt.get_program_id x : i32
        %q = tt.addptr %p, %id : !tt.ptr<i32>, i32
        %x = tt.load %q : !tt.ptr<i32>
        %y = scf.execute_region -> i32 {{
          cf.switch %x : i32, [default: ^join(%x : i32), -7: ^index, 1000: ^never, {cases}]
        ^index:
          %i = arith.index_cast %id : i32 to index
          %r = scf.index_switch %i -> i32
          case 1 {{ scf.yield %c1 : i32 }}
          case -1 {{ scf.yield %x : i32 }}
          default {{ scf.yield %id : i32 }}
          scf.yield %r : i32
        ^never:
          ub.unreachable
        ^join(%chosen: i32):
          scf.yield %chosen : i32
        }}
        tt.store %q, %y : !tt.ptr<i32>
        tt.return
    }}"""
    x = np.array([-7, -7, -7, 3, 6, 60, 4, -3, 63], np.int32)
    xdsl_xpu.compile(IRSource(text))[(len(x),)](x)
    assert x.tolist() == [0, 200, 2, 200, 100, 100, 4, -3, 63]


@pytest.mark.devices("simulate:pvc")
def test_a_stored_fp8_dot_keeps_its_quick_widening(device):
    compiled = xdsl_xpu.compile(Path(__file__).with_name("stored") / "0.1-fp8-dot.mlir")
    assert compiled.asm["ttgir"].count("xe.widen_e4m3") == 2
    random = np.random.default_rng(0)
    a, b = (random.integers(-8, 9, shape) / 64 for shape in ((32, 256), (128, 32)))
    c = np.zeros((32, 32), np.float32)
    compiled[(1,)](*(x.astype(ml_dtypes.float8_e4m3fn) for x in (a, b)), c, 2)
    assert (c == a[:, :128] @ b).all()


@pytest.mark.parametrize("header", ["", "// -----// IR Dump Before CSE (cse) //----- //\n#a = 1\n"])
def test_a_log_of_several_modules_is_named_as_such(header, tmp_path):
    dump = header + "module {\n  tt.func public @f() { tt.return }\n}\n"
    (path := tmp_path / "log.mlir").write_text(dump * 3)
    with pytest.raises(xdsl_xpu.CompilationError, match="3 modules") as caught:
        xdsl_xpu.compile(path, "pvc")
    assert caught.value.spans[0].line == dump.count("\n") + 1
