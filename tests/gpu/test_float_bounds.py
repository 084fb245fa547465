import pytest
from xdsl_xpu.dialects.text import parse_module
from xdsl_xpu.passes.analysis.float_bounds import is_at_most_one


@pytest.mark.parametrize(
    ("exponent", "bounded"),
    [
        ("arith.subf %a, %peak", True),
        ("arith.mulf %two, %gap", True),
        ("arith.mulf %gap, %minus", False),
        ("arith.mulf %gap, %b", False),
        ("arith.subf %peak, %a", False),
        ("arith.subf %two, %peak", False),
    ],
)
def test_a_decay_is_at_most_one(exponent, bounded):
    module = parse_module(
        f"""tt.func @f(%a: f32, %b: f32) -> f32 {{
          %two = arith.constant 2.0 : f32
          %minus = arith.constant -2.0 : f32
          %peak = arith.maxnumf %b, %a : f32
          %gap = arith.subf %a, %peak : f32
          %x = {exponent} : f32
          %y = math.exp2 %x : f32
          tt.return %y : f32
        }}"""
    )
    *_, end = module.walk()
    assert is_at_most_one(end.operands[0]) == bounded
