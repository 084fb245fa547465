"""The kernels that show the tile passes' shapes also show that each pass keeps their meaning."""

import re
from pathlib import Path

import numpy as np
import pytest
from xdsl.context import Context
from xdsl_xpu.dialects.text import read_module
from xdsl_xpu.dialects.types import is_pointer, pointee_of
from xdsl_xpu.dialects.verify import verify
from xdsl_xpu.interpreter import execute
from xdsl_xpu.interpreter.values import dtype_of
from xdsl_xpu.passes import tile
from xdsl_xpu.passes.tile.parameters import flatten_parameters

FOLDER = Path(__file__).parents[1] / "lit" / "tile"
PASSES = {step.name: step for step in (*tile.CLEAN_UP, *tile.PIPELINE, tile.Dce())}
KERNELS = [
    (path.stem, name)
    for path in sorted(FOLDER.glob("*.mlir"))
    if path.stem in PASSES and path.stem != "legalize-dots"
    for name in re.findall(r"tt.func public @(\w+)", path.read_text())
]


def arrays_after(module, kernel, number):
    arrays, arguments = [], []
    for parameter in kernel.body.blocks[0].args:
        if is_pointer(parameter):
            numbers = np.random.default_rng(len(arrays)).integers(-9, 9, 512)
            arrays.append(numbers.astype(dtype_of(pointee_of(parameter))))
            arguments.append(arrays[-1])
        else:
            arguments.append(True if dtype_of(parameter).kind == "b" else number)
    if kernel.symbol == "descriptor_parameter":
        arguments[1:5] = 9, 9, 16, 1
    execute(module, (1,), arguments)
    return arrays


@pytest.mark.parametrize(("own_pass", "name"), KERNELS)
def test_passes_keep_the_meaning(own_pass, name):
    module = read_module(FOLDER / f"{own_pass}.mlir")
    for func in module.ops:
        if func.symbol == name:
            kernel = func
        elif func.visibility == "public":
            module.body.block.erase_op(func)
    flatten_parameters(kernel)
    expected = {number: arrays_after(module, kernel, number) for number in (0, 2, 6)}
    for step in (PASSES[own_pass], *tile.CLEAN_UP, *tile.PIPELINE):
        step.apply(Context(), module)
        verify(module)
        for number, arrays in expected.items():
            np.testing.assert_array_equal(arrays_after(module, kernel, number), arrays, step.name)
