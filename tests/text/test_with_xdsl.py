"""Our dialects under xDSL's own parser, printer, verifier and passes."""

from pathlib import Path

import pytest
from xdsl.context import Context
from xdsl.dialects.builtin import Builtin
from xdsl.irdl import irdl_op_definition, operand_def, result_def
from xdsl.parser import Parser
from xdsl.traits import SymbolTable
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination
from xdsl.transforms.dead_code_elimination import DeadCodeElimination
from xdsl.utils.exceptions import ParseError, VerifyException
from xdsl_xpu.compiler.driver import lower
from xdsl_xpu.core.options import Options
from xdsl_xpu.core.targets import find_target
from xdsl_xpu.dialects import get_all_dialects
from xdsl_xpu.dialects.base import Op
from xdsl_xpu.dialects.text import parse_module, print_module, read_module

KERNEL = Path(__file__).parents[1] / "tools" / "kernel.ttir"
STORED = sorted(Path(__file__).with_name("stored").glob("*.mlir"))
BLOCKED = "sizePerThread = [1], threadsPerWarp = [16], warpsPerCTA = [4], order = [0]"
SHARED = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"


@pytest.fixture
def context():
    context = Context()
    context.load_dialect(Builtin)
    for name, factory in get_all_dialects().items():
        context.register_dialect(name, factory)
    return context


def function(body, verify=True):
    arguments = "%p: !tt.ptr<i32>, %i: i32, %x: f32, %t: tensor<16x32xf32>, %u: tensor<16x16xf32>"
    return parse_module(f"tt.func @f({arguments}) {{ {body} \n tt.return }}", verify=verify)


def count(module, name):
    return sum(op.name == name for op in module.walk())


def test_each_dialect_has_its_own_ops():
    for name, factory in get_all_dialects().items():
        dialect = factory()
        assert dialect.name == name
        assert {op.name.partition(".")[0] for op in dialect.operations} == {name}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("%y = arith.addi %x, %x : f32", "needs integers"),
        ("%y = arith.extsi %i : i32 to i16", "a wider result"),
        (
            "%d = tt.dot %t, %u, %u : tensor<16x32xf32> * tensor<16x16xf32> -> tensor<16x16xf32>",
            "shapes that can be multiplied",
        ),
        ("tt.store %p, %x : !tt.ptr<i32>", "i32 as its value"),
        ('%c = "arith.cmpi"(%i, %i) <{predicate = 10}> : (i32, i32) -> i1', "from 0 to 9"),
        (f"%s = tt.splat %i : i32 -> tensor<4x4xi32, #ttg.blocked<{{{BLOCKED}}}>>", "rank 1"),
        ("scf.execute_region { tt.return }", "expects parent op 'tt.func'"),
    ],
)
def test_ill_typed_ir_is_refused(body, cause):
    with pytest.raises(VerifyException, match=cause):
        function(body, verify=False).verify()


def assert_reads_back(module, context):
    again = Parser(context, str(module)).parse_module()
    again.verify()
    assert again.is_structurally_equivalent(module) and str(again) == str(module)
    assert [op.result_types for op in again.walk()] == [op.result_types for op in module.walk()]
    assert str(parse_module(str(module))).count("\n") == str(module).count("\n")
    return again


@pytest.mark.parametrize("target", ["pvc", "cpu"])
def test_every_stage_reads_back(context, target):
    assert_reads_back(module := read_module(KERNEL), context)
    for _ in lower(module, find_target(target), Options()):
        assert_reads_back(module, context)


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name)
def test_stored_text_reads_back(context, path):
    """These have `#ttg.shared_memory`, and flags such as `overflow<nsw>`."""
    module = parse_module(path.read_text().replace(r"\C3\A9", ""))  # xDSL takes these for bytes
    again = Parser(context, str(module)).parse_module()
    again.verify()
    assert again.is_structurally_equivalent(module)


def test_an_unknown_attribute_needs_a_lenient_context(context):
    text = str(function("%y = arith.addi %i, %i {mine = #my.mark<1>} : i32"))
    with pytest.raises(ParseError, match="not registered"):
        Parser(context, text).parse_module()
    context.allow_unregistered = True
    assert "#my.mark<1>" in print_module(Parser(context, text).parse_module())


def test_constants_keep_their_bits(context):
    module = function(
        """%low = arith.constant dense<0xFF800000> : tensor<256x256xf32>
        %odd = arith.constant dense<[0x7C01, -0.0, 0.0, 1.0]> : tensor<4xf16>"""
    )
    again = assert_reads_back(module, context)
    bits = [op.bits for op in again.walk() if op.name == "arith.constant"]
    assert bits == [(0xFF800000,), (0x7C01, 0x8000, 0, 0x3C00)]
    assert print_module(again) == print_module(module)


@pytest.mark.parametrize(
    "text",
    [
        "!tt.ptr<f16, 3>",
        "!tt.ptr<tensor<8x8xbf16>>",
        f"!tt.tensordesc<8x8xui8, {SHARED}>",
        f"!ttg.memdesc<8x8xf8E5M2, {SHARED}, mutable, 2x8x8>",
        "tensor<4xi1, #ttg.linear<{register = [[1], [2]], lane = [], warp = [], block = []}>>",
    ],
)
def test_types_read_back(context, text):
    assert str(Parser(context, text).parse_type()) == text


@pytest.mark.parametrize(
    ("keys", "cause"),
    [(BLOCKED.replace("16", "12"), "powers of two"), (BLOCKED + ", new = 1", "lacks")],
)
def test_a_wrong_layout_is_a_parse_error(context, keys, cause):
    with pytest.raises(ParseError, match=cause):
        Parser(context, f"#ttg.blocked<{{{keys}}}>").parse_attribute()


def test_duplicates_and_dead_ops_go(context):
    module = function(
        """%a = arith.muli %i, %i : i32
        %b = arith.muli %i, %i : i32
        %sum = arith.addi %a, %b : i32
        tt.store %p, %sum : !tt.ptr<i32>"""
    )
    CommonSubexpressionElimination().apply(context, module)
    assert count(module, "arith.muli") == 1
    module = function(
        """%dead = math.exp %x : f32
        %unread = tt.load %p : !tt.ptr<i32>
        %volatile = tt.load %p {isVolatile = true} : !tt.ptr<i32>
        scf.for %n = %i to %i step %i : i32 { tt.print "" {hex = false, isSigned = array<i32>} }"""
    )
    DeadCodeElimination().apply(context, module)
    assert [count(module, name) for name in ("math.exp", "tt.load", "tt.print")] == [0, 1, 1]
    assert SymbolTable.lookup_symbol(module, "f")


@pytest.mark.parametrize(
    ("between", "loads"),
    [
        ("", 1),
        ("tt.store %p, %i : !tt.ptr<i32>", 2),
        ("%seen = tt.atomic_load acquire, gpu, %p : (!tt.ptr<i32>) -> i32", 2),
        ("ttg.barrier all", 2),
        ("scf.for %n = %i to %i step %i : i32 { tt.store %p, %n : !tt.ptr<i32> }", 2),
    ],
)
def test_no_load_is_merged_across_a_write_or_an_order(context, between, loads):
    module = function(
        f"""%a = tt.load %p : !tt.ptr<i32>
        {between}
        %b = tt.load %p : !tt.ptr<i32>
        %sum = arith.addi %a, %b : i32
        tt.store %p, %sum : !tt.ptr<i32>"""
    )
    CommonSubexpressionElimination().apply(context, module)
    assert count(module, "tt.load") == loads


def test_two_buffers_stay_two(context):
    module = function(
        """%a = xe.alloc {size = 4 : i32} : !xe.private
        %b = xe.alloc {size = 4 : i32} : !xe.private
        xe.store %a, %i, %i {alignment = 4 : i32}
        xe.store %b, %i, %i {alignment = 4 : i32}"""
    )
    CommonSubexpressionElimination().apply(context, module)
    assert count(module, "xe.alloc") == 2


def test_our_reader_finds_a_plug_ins_op():
    @irdl_op_definition
    class TwiceOp(Op):
        name = "mine.twice"
        SYNTAX = "$source{} : @result"

        source = operand_def()
        result = result_def()

    assert "mine.twice %i : i32" in print_module(function("%y = mine.twice %i : i32"))
