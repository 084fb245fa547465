import io
import re
import subprocess
import sys
from pathlib import Path

import pytest
from xdsl_xpu.passes import UPSTREAM, all_passes
from xdsl_xpu.tools.opt import main
from xdsl_xpu.tools.pipeline import make_passes, parse_pipeline, pipeline_text

KERNEL = str(Path(__file__).with_name("kernel.ttir"))
TWICE = """tt.func @f(%x: i32) -> (i32, i32) {
  %a = arith.muli %x, %x : i32
  %b = arith.muli %x, %x : i32
  tt.return %a, %b : i32, i32
}
"""


@pytest.fixture
def opt(capsys, monkeypatch):
    def run(*arguments, text=TWICE):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return main(arguments), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "arguments",
    [["--cse"], ["-cse", "-"], ["-p", "dce,cse"], ["--pass-pipeline=builtin.module(tt.func(cse))"]],
)
def test_ways_to_name_a_pass(opt, arguments):
    status, out, _ = opt(*arguments)
    assert (status, out.count("arith.muli")) == (0, 1)


def test_options_of_a_pass(opt):
    _, out, _ = opt("-configure=target=dg2 num-warps=8 fp-fusion=false")
    assert '"ttg.num-warps" = 8' in out and 'xe.target = "dg2"' in out and "no-fp-fusion" in out


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("--canonicalise", "did you mean canonicalize"),
        ("--configure=warps=2", "no option 'warps'; it has target, num-warps"),
        ("--configure=num-warps=many", "must be an integer, not 'many'"),
        ("--configure=num-warps=3", "power of two"),
        ("-p=builtin.module(cse", "lacks a ')'"),
        ("--ttgir-pipeline=target=cpu", "has no stage 'ttgir'"),
        ("missing.mlir", "cannot read missing.mlir"),
        ("-o=/missing/out.mlir", "cannot write /missing/out.mlir"),
    ],
)
def test_mistakes_on_the_command_line(opt, argument, cause):
    status, out, err = opt(argument)
    assert (status, out) == (1, "") and cause in err and "reproducer" not in err


def test_a_pipeline_as_text_gives_the_same_passes():
    passes = make_passes("spirv-pipeline", "target=dg2 num-warps=8 emulated")
    assert parse_pipeline(pipeline_text(passes)) == passes


def test_help_has_a_line_for_each_pass_and_each_name_works(opt):
    _, out, _ = opt("--help")
    names = [kind.name for kind in all_passes()]
    assert len(set(names)) == len(names)
    for name in [*names, *UPSTREAM]:
        assert re.search(rf"^  --{name} +\w", out, re.MULTILINE)
        assert make_passes(name, "")


def test_upstream_names_make_a_pipeline(opt):
    status, out, err = opt(
        KERNEL,
        "-triton-rewrite-tensor-descriptor-to-pointer",
        "-convert-triton-to-tritongpu=target=xpu num-warps=2 threads-per-warp=16",
        "-tritongpu-coalesce",
        "-tritonintelgpu-accelerate-matmul",
        "-tritonintelgpu-remove-layout-conversions",
    )
    assert status == 0, err
    assert re.search(r"tt\.dot .* -> tensor<32x32xf32, #mma>", out)


def test_dumps_and_timing(opt):
    def dumps(*arguments):
        return re.findall(r"IR Dump (\w+ \w+)", opt("--licm", "--cse", *arguments)[2])

    assert dumps("--mlir-print-ir-before-all") == ["Before lower", "Before licm", "Before cse"]
    assert dumps("--print-ir-after=licm") == ["After licm"]
    assert dumps("--mlir-print-ir-after-change") == ["After cse"]
    assert re.search(r"ms  cse\n(.*\n)*.* ms  total", opt("--cse", "--mlir-timing")[2])


def test_the_pipeline_shows_what_its_passes_require(opt):
    def shown(*arguments):
        return opt(*arguments, "--dump-pass-pipeline")[2].strip()

    assert (
        shown("--cse", "--coalesce")
        == "builtin.module(lower-switches,adopt-program-size,cse,coalesce)"
    )
    assert shown("--lower-switches", "--cse") == "builtin.module(lower-switches,cse)"
    assert shown("--lane-lower-math") == "builtin.module(lane-lower-math)"


def test_a_failure_leaves_the_output_file_alone(opt, tmp_path):
    (path := tmp_path / "out.mlir").write_text("precious")
    assert opt("-o", str(path), text="nonsense")[0] == 1
    assert path.read_text() == "precious"
    assert opt("-o", str(path))[:2] == (0, "") and "tt.func" in path.read_text()


def test_the_parts_of_a_split_file_keep_their_line_numbers(opt):
    status, out, err = opt("-split-input-file", text=f"{TWICE}// -----\noops\n// -----\n{TWICE}")
    assert status == 1 and err.startswith("<stdin>:7:1: error:") and out.count("module") == 2


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("oops // expected-error {{no operation}}", None),
        ("// expected-error @below {{no operation}}\noops", None),
        ("oops\n// expected-error-re @-1 {{no {{op.*n}} 'oops'}}", None),
        ("oops // expected-error {{something else}}", "unexpected error"),
        ("// expected-error @+2 {{no operation}}\noops\n", "was not produced"),
        ("module {} // expected-error {{no operation}}", "was not produced"),
        ("oops", "unexpected error"),
    ],
)
def test_expected_errors_are_really_matched(opt, text, complaint):
    status, _, err = opt("--verify-diagnostics", text=text)
    assert (status == 1 and complaint in err) if complaint else (status, err) == (0, "")


PLUGIN = '''
from dataclasses import dataclass
from xdsl.passes import ModulePass

@dataclass(frozen=True)
class Crash(ModulePass):
    """Fails."""
    name = "crash"
    spoil: bool = False

    def apply(self, ctx, op):
        first = op.body.block.first_op.body.block.first_op
        first.operands = [first.results[0]] * 2
        if not self.spoil:
            raise KeyError("boom")
'''


def test_a_plugin_that_crashes_leaves_a_reproducer(opt, tmp_path, monkeypatch):
    (tmp_path / "my_passes.py").write_text(PLUGIN)
    (info := tmp_path / "my_passes-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my-passes\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[xdsl_xpu.passes]\ncrash = my_passes:Crash\n")
    monkeypatch.syspath_prepend(tmp_path)
    saved = tmp_path / "saved.mlir"
    for flag, cause in (("--crash", "KeyError: 'boom'"), ("--crash=spoil", "left invalid IR")):
        status, _, err = opt("--cse", flag, f"--reproducer={saved}")
        assert status == 1 and cause in err and f"--run-reproducer {saved}" in err
        assert saved.read_text().count("arith.muli %x, %x") == 1
        assert cause in opt(str(saved), "--run-reproducer", f"--reproducer={saved}2")[2]


def test_a_reproducer_from_intels_triton(opt):
    pipeline = (
        "builtin.module(inline{default-pipeline=canonicalize max-iterations=4 }, "
        "convert-triton-to-tritongpu{num-ctas=1 num-warps=2 target=xpu threads-per-warp=32}, "
        "tritonintelgpu-coalesce, tritongpu-fuse-nested-loops, "
        "llvm.func(canonicalize{  top-down=true}))"
    )
    trailer = (
        f'{{-#\n external_resources: {{ mlir_reproducer: {{\n pipeline: "{pipeline}"\n}} }}\n#-}}'
    )
    status, out, err = opt("--run-reproducer", text=Path(KERNEL).read_text() + trailer)
    assert status == 0 and '"ttg.threads-per-warp" = 32' in out and "#ttg.blocked" in out
    assert "tritongpu-fuse-nested-loops, canonicalize{top-down=true}" in err


def test_as_a_process_it_exits_with_1_and_no_traceback():
    command = [sys.executable, "-I", "-m", "xdsl_xpu.tools.opt"]
    done = subprocess.run(command, input=b"module {\n  \xff", capture_output=True)
    assert done.returncode == 1
    assert done.stderr.startswith(b"<stdin>:2:3: error: ") and b"Traceback" not in done.stderr


def test_accelerate_matmul_decomposes_a_scaled_dot(opt):
    text = """tt.func @f(%a: tensor<32x32xi8>, %s: tensor<32x2xi8>, %c: tensor<32x32xf32>)
        -> tensor<32x32xf32> {
      %d = tt.dot_scaled %a scale %s, %a scale %s, %c lhs = e2m1 rhs = e2m1 {fastMath = false}
        : tensor<32x32xi8>, tensor<32x2xi8> * tensor<32x32xi8>, tensor<32x2xi8> -> tensor<32x32xf32>
      tt.return %d : tensor<32x32xf32>
    }"""
    status, out, _ = opt("-tritonintelgpu-accelerate-matmul", text=text)
    assert (status, "#ttig.dpas" in out, "dot_scaled" in out) == (0, True, False)
    assert opt("--select-dpas", text=text)[0] == 0


def test_new_layouts_have_the_lanes_of_the_stated_ones(opt):
    text = """#b = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [2],
                                order = [0]}>
    tt.func @f(%p: tensor<256x!tt.ptr<f32>, #b>) -> tensor<256xf32, #b> {
      %x = tt.load %p : tensor<256x!tt.ptr<f32>, #b>
      tt.return %x : tensor<256xf32, #b>
    }"""
    status, out, _ = opt("-tritongpu-coalesce", text=text)
    assert (status, out.count("threadsPerWarp = [32], warpsPerCTA = [2]")) == (0, 2)


def test_canonicalize_takes_branches(opt):
    text = "tt.func @f(%x: i32) -> i32 {\n cf.br ^a(%x : i32)\n^a(%y: i32):\n tt.return %y : i32\n}"
    assert opt("--canonicalize", text=text)[0] == 0


def test_a_pass_refuses_what_is_only_read(opt):
    text = """tt.func @f(%x: tensor<16x16xf32, #other.layout<1>>) -> tensor<256xf32> {
      %y = tt.reshape %x : tensor<16x16xf32, #other.layout<1>> -> tensor<256xf32>
      tt.return %y : tensor<256xf32>
    }"""
    status, _, err = opt("--propagate-layouts", text=text)
    assert status == 1
    assert ":1:1: error: this layout is not supported" in err
    assert "reproducer" not in err
