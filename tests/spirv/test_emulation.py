"""Emulated hardware against NumPy, with the register order spelled out element by element."""

import ml_dtypes
import numpy as np
import pytest
from lanes import Kernel
from xdsl_xpu.core.errors import OutOfResources, UnsupportedError
from xdsl_xpu.dialects import xe
from xdsl_xpu.dialects.types import bf16, f16, f32, i8, i16, i32, integer, vector
from xdsl_xpu.dialects.xe import BlockShape

DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "s8": np.int8,
    "u8": np.uint8,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e2m1": ml_dtypes.float4_e2m1fn,
}
ELEMENTS = {"f": (f32, np.float32), "i": (i32, np.int32), "h": (f16, np.float16)}
ELEMENTS["b"] = bf16, ml_dtypes.bfloat16


def aligned(array):
    room = np.zeros(array.nbytes + 64, np.uint8)
    start = -room.ctypes.data % 64
    found = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    found[...] = array
    return found


def packed(values, name):
    """Each row's bytes, the lowest k first."""
    data = np.ascontiguousarray(values.astype(DTYPES[name])).view(np.uint8)
    return data[:, ::2] | data[:, 1::2] << 4 if name == "e2m1" else data


class Product:
    """One DPAS: its operands lane by lane, and the result that NumPy gives."""

    def __init__(self, lanes, a_format, b_format, rows, sums, scaled=False):
        self.formats, self.rows, self.scaled = (a_format, b_format), rows, scaled
        random = np.random.default_rng(rows)
        depth = 64 if a_format == "e2m1" else 32 // np.dtype(DTYPES[a_format]).itemsize
        a, b = (
            random.integers(*{"s8": (-128, 128), "u8": (0, 256)}.get(name, (-3, 4)), (n, depth))
            for name, n in [(a_format, rows), (b_format, lanes)]
        )
        c = random.integers(-9, 9, (rows, lanes))
        if a_format == "tf32":
            a_lanes = np.resize(packed(a, "tf32"), (-(-rows // 2), lanes, 4))
            self.a_type = f32, len(a_lanes)
        else:
            a_lanes = packed(a, a_format).reshape(rows, lanes, -1)
            self.a_type = integer(256 // lanes), rows
        self.element, dtype = ELEMENTS[sums]
        self.arrays = [a_lanes.transpose(1, 0, 2), packed(b, b_format), c.T.astype(dtype)]
        self.groups = max(depth // 32, 1)
        if scaled:  # each is beyond f32 by itself
            of_a, of_b = (random.integers(n, n + 3, (lanes, self.groups)) for n in (0, 252))
            self.arrays += [of_a.astype(np.uint8), of_b.astype(np.uint8)]
            a = a * 2.0 ** np.repeat(of_a[:rows] - 127, depth // self.groups, 1)
            b = b * 2.0 ** np.repeat(of_b - 127, depth // self.groups, 1)
        self.arrays = [np.ascontiguousarray(array) for array in self.arrays]
        self.expected = (a @ b.T + c).T

    def build(self, b, a, column, c, *scales):
        operands = [
            b.read(a, *self.a_type),
            b.read(column, f32 if self.formats[0] == "tf32" else i32, 8),
            b.read(c, self.element, self.rows),
        ]
        given = [b.read(scale, i8, self.groups) for scale in scales]
        b.write(c, b.value(xe.DpasOp(self.formats, *operands, given)))


PRODUCTS = {
    "dg2": [("f16", "f16", 8, "f"), ("bf16", "bf16", 2, "f"), ("s8", "u8", 4, "i")],
    "pvc": [
        ("f16", "f16", 8, "f"),
        ("f16", "f16", 2, "h"),
        ("bf16", "bf16", 4, "b"),
        ("tf32", "tf32", 8, "f"),
        ("tf32", "tf32", 1, "f"),
        ("u8", "s8", 1, "i"),
    ],
    "cri": [
        ("e4m3", "e5m2", 8, "f"),
        ("e2m1", "e2m1", 8, "f"),
        ("e5m2", "e4m3", 8, "f", True),
        ("e2m1", "e2m1", 8, "f", True),
        ("bf16", "bf16", 8, "f", True),
    ],
}


def products_kernel(target, cases):
    products = [Product(8 if target == "dg2" else 16, *case) for case in cases]
    arrays = [array for product in products for array in product.arrays]

    def body(b, *bases):
        remaining = iter(bases)
        for product in products:
            product.build(b, *[next(remaining) for _ in product.arrays])

    return Kernel(body, [None] * len(arrays), target), products, arrays


@pytest.mark.parametrize("target", PRODUCTS)
def test_dpas(target):
    kernel, products, arrays = products_kernel(target, PRODUCTS[target])
    assert kernel.run(*arrays) is None
    for product in products:
        np.testing.assert_array_equal(product.arrays[2].astype(float), product.expected)


#: A load, the bytes of a register, and the (row, column) of each element in register i of lane n.
LOADS = [
    ("plain", BlockShape(2, 16, 32, 2), 2, lambda i, n: [(i, n)]),
    ("plain", BlockShape(1, 32, 8, 2), 2, lambda i, n: [(i, 2 * n), (i, 2 * n + 1)]),
    ("plain", BlockShape(4, 8, 8), 4, lambda i, n: [(2 * i + n // 8, n % 8)]),
    ("transform", BlockShape(2, 16, 16, 2), 4, lambda i, n: [(2 * i, n), (2 * i + 1, n)]),
    ("transform", BlockShape(1, 16, 32), 4, lambda i, n: [(4 * i + e, n) for e in range(4)]),
    ("transpose", BlockShape(4, 8, 16), 4, lambda i, n: [(n, i)]),
    ("transpose", BlockShape(4, 8, 32), 4, lambda i, n: [(n + 16 * (i % 2), i // 2)]),
]
WIDTH, HEIGHT, PITCH = 72, 37, 96


def registers_in(block, unit):
    return block.element_bytes * block.width * block.height * block.count // 16 // unit


def loads_kernel(target):
    def body(b, base, byte, y, *outs):
        surface = xe.Surface(base, *map(b.constant, (WIDTH, HEIGHT, PITCH)))
        for (kind, block, unit, _), out in zip(LOADS, outs, strict=True):
            x = b.binary("divsi", byte, block.element_bytes)
            result = vector(registers_in(block, unit), integer(8 * unit))
            b.write(out, b.value(xe.BlockLoadOp(kind, block, surface, x, y, result)))

    return Kernel(body, [None, i32, i32, *[None] * len(LOADS)], target)


def test_block_loads_give_zero_outside_the_surface():
    memory = aligned(np.random.default_rng(0).integers(1, 256, (HEIGHT + 3, PITCH), np.uint8))
    padded = np.pad(memory[:HEIGHT, :WIDTH], 64)
    kernel = loads_kernel("pvc")
    for byte, y in [(4, 2), (-8, -3), (56, 30)]:
        outs = [np.zeros((16, registers_in(block, 1)), np.uint8) for _, block, _, _ in LOADS]
        assert kernel.run(memory, np.int32(byte), np.int32(y), *outs) is None
        for (_, block, unit, place), out in zip(LOADS, outs, strict=True):
            dtype = f"u{block.element_bytes}"
            tile = padded[64 + y :, 64 + byte :].view(dtype)
            expected = [
                tile[row, column + side * block.width]
                for lane in range(16)
                for side in range(block.count)
                for register in range(registers_in(block, unit) // block.count)
                for row, column in place(register, lane)
            ]
            np.testing.assert_array_equal(out.view(dtype).ravel(), expected)


@pytest.fixture(scope="module")
def storing():
    def body(b, base, width, height, pitch, x, skewed, present):
        lane = b.value(xe.LaneIdOp())
        rows = b.from_bits(range(0, 128, 16), vector(8, i16))
        value = b.add(rows, b.resize(b.add(lane, 1), i16))
        y = b.add(b.mul(lane, skewed), 2)
        surface = xe.Surface(base, width, height, pitch)

        def store():
            b.insert(xe.BlockStoreOp(BlockShape(2, 16, 8), surface, x, y, value))

        b.branch(b.compare("slt", lane, present), store)

    kernel = Kernel(body, [None, *[i32] * 6], "bmg")

    def run(start=0, width=64, height=7, pitch=96, x=20, skewed=0, present=16):
        memory = aligned(np.zeros((16, 48), np.int16))
        numbers = np.array([width, height, pitch, x, skewed, present], np.int32)
        return kernel.run(memory[0, start:], *numbers), memory

    return run


def test_a_block_store_stays_inside_the_surface(storing):
    expected = np.zeros((16, 48), np.int16)
    expected[2:7, 20:32] = np.arange(1, 129).reshape(8, 16)[:5, :12]
    failure, memory = storing()
    assert failure is None
    np.testing.assert_array_equal(memory, expected)


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"start": 8}, "the base must be a multiple of 64"),
        ({"width": 60}, "the width must be 64 to"),
        ({"width": 66}, "the width must be a multiple of 4"),
        ({"height": 0}, "the height must be 1 to"),
        ({"height": 2**24 + 1}, "the height must be 1 to"),
        ({"pitch": 48}, "the pitch must be from the width"),
        ({"pitch": 72}, "the pitch must be a multiple of 16"),
        ({"x": 3}, "x must fall on a multiple of 4 bytes"),
        ({"skewed": 1}, "every lane must give the same"),
        ({"present": 9}, "every lane of the warp must take part"),
    ],
)
def test_a_broken_rule_is_reported_and_touches_nothing(storing, change, rule):
    (message, _), memory = storing(**change)
    assert message.startswith(f"2D block store: {rule}")
    assert not memory.any()


@pytest.mark.parametrize(
    ("target", "kind", "block"),
    [
        ("dg2", "plain", BlockShape(2, 16, 8)),
        ("pvc", "plain", BlockShape(2, 16, 24)),
        ("pvc", "plain", BlockShape(4, 16, 8, 2)),
        ("pvc", "plain", BlockShape(1, 16, 2, 2)),
        ("pvc", "transform", BlockShape(2, 32, 16)),
        ("pvc", "transpose", BlockShape(2, 16, 16)),
    ],
)
def test_a_block_that_the_hardware_lacks_is_refused(target, kind, block):
    def body(b, base, n):
        result = vector(registers_in(block, 2), i16)
        b.insert(xe.BlockLoadOp(kind, block, xe.Surface(base, n, n, n), n, n, result))

    with pytest.raises(UnsupportedError, match=f"{target} has no 2D block load"):
        Kernel(body, [None, i32], target).module(emulated=True)


@pytest.mark.parametrize(
    ("target", "case"),
    [
        ("dg2", ("f16", "f16", 8, "h")),
        ("pvc", ("e4m3", "e4m3", 8, "f")),
        ("pvc", ("f16", "bf16", 8, "f")),
        ("pvc", ("f16", "f16", 3, "f")),
        ("cri", ("e4m3", "e4m3", 4, "f", True)),
    ],
)
def test_a_dpas_that_the_hardware_lacks_is_refused(target, case):
    with pytest.raises(UnsupportedError, match=f"{target} has no .* DPAS"):
        products_kernel(target, [case])[0].module(emulated=True)


def test_too_much_local_memory_is_refused():
    with pytest.raises(OutOfResources, match="65537 bytes of local memory, but dg2 has 65536"):
        Kernel(lambda b: None, [], "dg2", shared=65537).module(emulated=True)


def test_a_false_claim_of_alignment_is_reported():
    def body(b, base, offset):
        b.insert(xe.StoreOp(base, offset, b.constant(1, vector(4, i32)), 16))

    memory = aligned(np.zeros(8, np.int32))
    message, _ = Kernel(body, [None, i32], "pvc").run(memory, np.int32(4))
    assert "not aligned" in message
    assert not memory.any()


def test_a_minimum_or_maximum_over_lanes_passes_over_nans():
    def body(b, source, out):
        x = b.read(source, f32)
        ops = [xe.WarpReduceOp("maxnumf", x, 4), xe.WarpReduceOp("minnumf", x, 16)]
        b.write(out, b.concat([b.value(op) for op in ops]))

    nan = np.nan
    x = np.array([[nan, 6, 8, 7], [6, 9, 5, nan], [nan] * 4, [1, nan, 2, nan]], np.float32)
    out = np.zeros((16, 2), np.float32)
    Kernel(body, [None, None], "pvc").run(x, out)
    expected = [np.fmax.reduce(x, 1).repeat(4), [1] * 16]
    np.testing.assert_array_equal(out.T, expected)
