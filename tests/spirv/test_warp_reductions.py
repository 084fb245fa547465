"""Each reduction over lanes that is one instruction."""

import numpy as np
import pytest
from lanes import Kernel
from xdsl_xpu.dialects import xe
from xdsl_xpu.dialects.types import f32, i32

MEANINGS = {
    "addi": (np.add, np.int32),
    "muli": (np.multiply, np.int32),
    "andi": (np.bitwise_and, np.int32),
    "ori": (np.bitwise_or, np.int32),
    "xori": (np.bitwise_xor, np.int32),
    "minsi": (np.minimum, np.int32),
    "maxsi": (np.maximum, np.int32),
    "minui": (np.minimum, np.uint32),
    "maxui": (np.maximum, np.uint32),
    "addf": (np.add, np.float32),
    "mulf": (np.multiply, np.float32),
    "minnumf": (np.minimum, np.float32),
    "maxnumf": (np.maximum, np.float32),
}


@pytest.mark.parametrize("cluster", [4, 16])
def test_every_kind_on_values_of_both_signs(cluster):
    kinds = sorted(xe.WarpReduceOp.KINDS)

    def body(b, x, out):
        whole = b.read(x, i32)
        sources = [b.cast("sitofp", whole, f32) if kind[-1] == "f" else whole for kind in kinds]
        results = [
            b.value(xe.WarpReduceOp(*pair, cluster)) for pair in zip(kinds, sources, strict=True)
        ]
        b.write(out, b.concat([b.cast("bitcast", result, i32) for result in results]))

    x = np.int32([1, -3, 5, 1, -1, 3, 1, -5, 7, 1, -1, 3, 1, 1, -3, 9])
    out = np.zeros((16, len(kinds)), np.int32)
    Kernel(body, [None, None], "pvc").run(x, out)
    for kind, found in zip(kinds, out.T, strict=True):
        function, dtype = MEANINGS[kind]
        expected = function.reduce(x.astype(dtype).reshape(-1, cluster), 1, dtype)
        np.testing.assert_array_equal(found.view(dtype), expected.repeat(cluster), kind)
