"""Twenty kernels of libraries and of Inductor, as a launch compiles them for pvc and bmg."""

import linecache
import re
from functools import cache

import pytest
from real_launches import KERNELS
from xdsl.ir import Block
from xdsl_xpu.compiler import driver
from xdsl_xpu.compiler.ocloc import zebin_of
from xdsl_xpu.compiler.report import user_span
from xdsl_xpu.dialects import plan, scf, tt
from xdsl_xpu.dialects.hints import is_in_fallback, remark_of
from xdsl_xpu.dialects.locations import spans_of
from xdsl_xpu.dialects.types import is_tensor
from xdsl_xpu.runtime.devices.observers import capture
from xdsl_xpu.simulator.zebin import Zebin

pytestmark = [
    pytest.mark.devices("simulate:pvc", "simulate:bmg", exact=True),
    pytest.mark.parametrize("name", KERNELS),
]
#: Its accumulators alone take 288 registers, in the two warps of the library's first config.
TOO_LARGE = {"fla_gradients"}
#: Their queries, loaded once, have a pitch for heads and another for tokens. 2D block IO has one.
TWO_PITCHES = {"vllm_attention", "flex_decoding"}


@cache
def launches_of(call, device):
    with capture() as launches:
        call()
    return launches


def compilation_of(name, device):
    if device.startswith("emulate"):
        pytest.skip("it has no machine code")
    call, pattern = KERNELS[name]
    launches = launches_of(call, device)
    names = [re.search(r"tt\.func (?:public )?@(\w+)", x.launcher.ir_text)[1] for x in launches]
    found = [x for x, own in zip(launches, names, strict=True) if re.search(pattern, own)]
    assert found, names
    return found[0].launcher.for_launch(found[0].grid, found[0].arguments).compilation


def loads_behind(*values):
    """Of tiles, from which these are computed without a dot."""
    pending, seen, found = list(values), set(), []
    while pending:
        if (value := pending.pop()) in seen or not is_tensor(value):
            continue
        seen.add(value)
        op = value.owner
        if isinstance(op, tt.LoadOp | plan.LoadOp):
            found.append(op)
        elif isinstance(op, Block):
            if isinstance(loop := op.parent_op(), scf.ForOp):
                pending += [loop.operands[value.index + 2], loop.results[value.index - 1]]
        elif isinstance(op, scf.IfOp | scf.ForOp):
            pending += [side.last_block.last_op.operands[value.index] for side in op.regions]
        elif not isinstance(op, tt.DotOp | tt.ReduceOp):
            pending += op.operands
    return found


def test_no_spill(device, name):
    compilation = compilation_of(name, device)
    facts = Zebin(zebin_of(compilation.binary.spirv, compilation.target)).info["execution_env"]
    if (name, device) == ("flex_backward", "simulate:bmg") and facts.get("spill_size") == 320:
        pytest.xfail("five scalars, beside the fallbacks of four dots")
    assert bool(facts.get("spill_size")) == (name in TOO_LARGE)


def test_operands_in_rows_use_block_io(device, name):
    of = compilation_of(name, device)
    module = of.make_module()
    stages = driver.lower(module, of.target, of.options, launch=of.launch)
    assert "planned" in stages  # which runs them up to that one
    dots = [op for op in module.walk() if isinstance(op, tt.DotOp) and not is_in_fallback(op)]
    assert bool(dots) == bool(re.search("fla|sglang|vllm|flex|matmul|linear", name))
    slow = set()
    for load in loads_behind(*(each for dot in dots for each in dot.operands[:2])):
        if isinstance(load, plan.LoadOp) or is_in_fallback(load):
            continue
        is_matrix = sum(n > 1 for n in load.result.type.get_shape()) > 1
        if is_matrix and not loads_behind(load.pointer):  # or its rows are gathered
            at = user_span(spans_of(load.location))
            line = linecache.getline(at.file, at.line).strip()
            if not (name in TWO_PITCHES and line.lower().startswith("q = ")):
                slow.add(f"{line}: {remark_of(load)}")
    assert not slow, "\n".join(slow)
