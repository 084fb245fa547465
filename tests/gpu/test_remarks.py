"""Remarks are for the user: no pass reads one."""

from pathlib import Path

import pytest
from xdsl.context import Context
from xdsl_xpu.compiler.binary import write_binary
from xdsl_xpu.compiler.pipelines import stages
from xdsl_xpu.compiler.source import IRSource
from xdsl_xpu.core.options import Options
from xdsl_xpu.core.targets import find_target

REMAINDER = """tt.func public @remainder(%x: !tt.ptr<f32>) {
  %i = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<16x!tt.ptr<f32>>
  %p = tt.addptr %xs, %i : tensor<16x!tt.ptr<f32>>, tensor<16xi32>
  %tile = tt.load %p : tensor<16x!tt.ptr<f32>>
  %three = arith.constant dense<3.0> : tensor<16xf32>
  %rest = arith.remf %tile, %three : tensor<16xf32>
  tt.store %p, %rest : tensor<16x!tt.ptr<f32>>
  tt.return
}"""
#: In one warp, its fallback's store is long enough to become loops.
GEMM = (Path(__file__).parents[1] / "lit" / "gpu" / "distribute-dot.mlir").read_text()


@pytest.mark.parametrize(
    ("text", "target"), [(GEMM, "pvc"), (REMAINDER, "cpu")], ids=["gpu", "cpu"]
)
def test_the_binary_is_the_same_without_them(text, target):
    kept, stripped, found = IRSource(text).make_module(), IRSource(text).make_module(), []
    for stage in stages(find_target(target), Options(num_warps=1)):
        for step in stage.passes:
            for module in (kept, stripped):
                step.apply(Context(), module)
            found += [op.attributes.pop("xe.remark", None) for op in stripped.walk()]
    assert any(found) and write_binary(stripped) == write_binary(kept)
