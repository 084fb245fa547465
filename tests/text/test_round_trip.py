"""What is printed reads back the same, and means what was written."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from xdsl_xpu.compiler.driver import lower
from xdsl_xpu.core.options import Options
from xdsl_xpu.core.targets import find_target
from xdsl_xpu.dialects import arith, tt, types
from xdsl_xpu.dialects.locations import spans_of
from xdsl_xpu.dialects.text import parse_module, print_module, read_module

STORED = sorted(Path(__file__).with_name("stored").glob("*.mlir"))
KERNEL = Path(__file__).parents[1] / "tools" / "kernel.ttir"


def assert_reads_back(module):
    for generic in (False, True):
        text = print_module(module, True, generic=generic)
        again = parse_module(text)
        assert print_module(again) == print_module(module)
        assert [
            (op.name, op.properties, op.attributes, op.result_types) for op in again.walk()
        ] == [(op.name, op.properties, op.attributes, op.result_types) for op in module.walk()]


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name)
def test_text_of_a_release_opens_whole(path):
    """Never edit these files: users have stored their like."""
    module = read_module(path)
    assert print_module(module) == path.read_text()
    assert_reads_back(module)


@pytest.mark.parametrize(("target", "emulated"), [("pvc", True), ("cpu", False)])
def test_every_stage_reads_back(target, emulated):
    module = read_module(KERNEL)
    for _ in lower(module, find_target(target), Options(), emulated):
        assert_reads_back(module)


def bits_of(text):
    return parse_module(f"%0 = arith.constant {text}").body.block.first_op.bits


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("f64", np.float64),
        ("f32", np.float32),
        ("f16", np.float16),
        ("bf16", ml_dtypes.bfloat16),
        ("f8E5M2", ml_dtypes.float8_e5m2),
        ("f8E4M3FN", ml_dtypes.float8_e4m3fn),
    ],
)
def test_float_constants_keep_their_bits(name, dtype):
    storage = f"u{np.dtype(dtype).itemsize}"
    values = np.array([0.1, -0.0, 0.0, 3.0], np.float64)
    listed = bits_of(f"dense<{values.tolist()}> : tensor<4x{name}>")
    assert listed == tuple(values.astype(dtype).view(storage).tolist())

    special = np.array([-np.inf, np.nan], np.float32).astype(dtype).view(storage)
    raw = np.random.default_rng(0).bytes(254 * np.dtype(dtype).itemsize) + special.tobytes()
    module = parse_module(f'%0 = arith.constant dense<"0x{raw.hex()}"> : tensor<256x{name}>')
    again = parse_module(print_module(module)).body.block.first_op
    assert again.bits == tuple(np.frombuffer(raw, storage).tolist())


def test_a_hexadecimal_float_is_bits_and_a_splat_stays_small():
    minus_infinity = int(np.float32(-np.inf).view(np.uint32))
    assert bits_of("dense<0xFF800000> : tensor<1024x1024xf32>") == (minus_infinity,)


def test_integers_may_be_written_signed_or_not():
    assert bits_of("dense<[-1, 255, 0x80]> : tensor<3xi8>") == (255, 255, 128)
    assert bits_of("-9223372036854775808 : index") == (1 << 63,)


@pytest.mark.parametrize("text", ['"quotes" \\ // {{x}} %s\n\t\0', "é日本\U0001f600", "\udcff"])
def test_strings_stay_text(text):
    module = parse_module('tt.func @f(%c: i1) { tt.assert %c, "" : i1 \n tt.return }')
    (check,) = (op for op in module.walk() if isinstance(op, tt.AssertOp))
    check.message = module.body.block.first_op.symbol = text
    again = parse_module(print_module(module))
    assert again.body.block.first_op.symbol == text
    assert [op.message for op in again.walk() if isinstance(op, tt.AssertOp)] == [text]


def test_locations():
    module = parse_module(
        """
        %0 = arith.constant 0 : i32 loc(#late)
        %1 = arith.constant 1 : i32 loc(fused<"why">[unknown, "b.py":5:6 to 7:8])
        %2 = arith.constant 2 : i32
        #late = loc(callsite("name"(#inner) at "a.py":3:4 to :9))
        #inner = loc("a.py":1:2)
        """,
        "here.mlir",
    )
    expected = [["a.py:1:2", "a.py:3:4"], ["b.py:5:6"], ["here.mlir:4:14"]]
    for each in (module, parse_module(print_module(module, True))):
        assert [[str(span) for span in spans_of(op.location)] for op in each.ops] == expected


CLEAN = 'tt.func @f(%c: i1) {\n  // a comment\n  tt.assert %c, "x" : i1\n  tt.return\n}\n'


@pytest.mark.parametrize(
    "raw",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(" ", "\t").encode(),
        CLEAN.replace(" ", "\xa0").encode(),
        CLEAN.replace("comment", "größe 日本語 \u2028 tt.oops").encode(),
        CLEAN.replace("comment", "größe").encode("latin-1"),
        (CLEAN + "// no final newline").encode(),
    ],
    ids=["crlf", "cr", "bom", "utf-16", "tabs", "nbsp", "non-ascii", "latin-1", "no-newline"],
)
def test_files_as_editors_save_them(raw, tmp_path):
    (path := tmp_path / "f.mlir").write_bytes(raw)
    assert print_module(read_module(path)) == print_module(parse_module(CLEAN))


def test_inherited_operands_come_first():
    function = parse_module("tt.func @f(%p: !tt.ptr<i32>, %v: i32, %m: i1) { tt.return }")
    pointer, value, mask = function.body.block.first_op.body.block.args
    op = tt.AtomicRmwOp("add", pointer, value, mask, "relaxed", "gpu")
    assert (op.pointer, op.value, op.mask) == (pointer, value, mask)


def test_a_broken_op_can_still_be_printed():
    constant = arith.ConstantOp((1,), types.i32)
    del constant.properties["value"]
    assert print_module(constant) == '%0 = "arith.constant"() : () -> i32\n'
