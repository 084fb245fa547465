"""What Intel's offline compiler makes of our SPIR-V."""

import re

import pytest
from lanes import GPUS, Kernel
from test_emulation import PRODUCTS, loads_kernel, products_kernel
from xdsl_xpu.compiler import ocloc
from xdsl_xpu.core.errors import DeviceError, InternalError
from xdsl_xpu.dialects import spirv, tt, xe
from xdsl_xpu.dialects.hints import Hint
from xdsl_xpu.dialects.module import NO_FP_FUSION, set_setting
from xdsl_xpu.dialects.types import bf16, e4m3, f16, f32, i16, i32, vector

pytestmark = pytest.mark.usefixtures("ocloc")


def count(pattern, lines):
    return sum(bool(re.search(pattern, line)) for line in lines)


@pytest.mark.parametrize("target", GPUS)
def test_each_dpas_is_one_instruction(target):
    cases = PRODUCTS.get(target, PRODUCTS["pvc"])
    code = products_kernel(target, cases)[0].build().code
    assert count("dpas", code) == len(cases)
    assert count("bdpas", code) == sum(len(case) == 5 for case in cases)


@pytest.mark.parametrize("target", GPUS[1:])
def test_block_loads_stay_in_registers(target):
    build = loads_kernel(target).build()
    assert (count("load_block2d", build.code), build.spills) == (7, 0)


@pytest.mark.parametrize("target", ["pvc", "bmg"])
def test_a_matmul_loop_moves_no_vector(target):
    def body(b, base, n):
        surface, y = xe.Surface(base, n, n, n), b.value(xe.WarpIdOp())

        def eights(value, element):
            whole = b.repack(b.repack(value, f16), element)
            return [b.pick(whole, range(at, at + 8)) for at in range(0, xe.length_of(whole), 8)]

        def iteration(k, sums):
            rows, columns = xe.BlockShape(2, 16, 32), xe.BlockShape(2, 16, 16, 2)
            a = b.value(xe.BlockLoadOp("plain", rows, surface, k, y, vector(32, i16)))
            w = b.value(xe.BlockLoadOp("transform", columns, surface, y, k, vector(16, i32)))
            pairs = [(left, right) for left in eights(a, i16) for right in eights(w, i32)]
            steps = zip(pairs, eights(sums, f32), strict=True)
            return [b.concat([b.value(xe.DpasOp(("f16", "f16"), *p, c)) for p, c in steps])]

        (sums,) = b.loop(0, n, 16, [b.constant(0, vector(64, f32))], iteration)
        for at, piece in enumerate(eights(sums, i32)):
            b.insert(
                xe.BlockStoreOp(xe.BlockShape(4, 16, 8), surface, b.constant(16 * at), y, piece)
            )

    build = Kernel(body, [None, i32], target, warps=4, registers=256).build()
    assert (build.registers, build.spills, build.simd) == (256, 0, 16)
    assert (build.loop_counts.dpas, build.loop_counts.loads) == (8, 2)
    assert count(r"mov \((16|32)\|", build.main_loop) == 0


def test_a_rolled_loop_over_registers_needs_no_memory():
    def body(b, base, stride):
        def place(i):
            return b.mul(b.add(b.item(), b.mul(i, stride)), 2)

        def fill(i, registers):
            return [b.value(xe.InsertOp(registers, b.value(xe.LoadOp(base, place(i), f16, 2)), i))]

        def drain(i):
            b.insert(xe.StoreOp(base, place(i), b.value(xe.ExtractOp(full, b.sub(255, i))), 2))

        (full,) = b.loop(0, 256, 1, [b.constant(0, vector(256, f16))], fill)
        b.loop(0, 256, 1, [], drain)
        for loop in (full.owner, b.block.last_op):
            Hint.NO_UNROLL.set_on(loop)

    build = Kernel(body, [None, i32], "pvc", registers=256).build()
    assert build.spills == 0
    assert [count("send", loop) for loop in build.loops] == [1, 1]


@pytest.mark.parametrize("target", ["pvc", "bmg"])
@pytest.mark.parametrize(
    ("sem", "expected"),
    [
        ("relaxed", ["atomic"]),
        ("acquire", ["atomic", "fence"]),
        ("release", ["fence", "atomic"]),
        ("acq_rel", ["fence", "atomic", "fence"]),
    ],
)
def test_an_order_has_its_fences(target, sem, expected):
    def body(b, base):
        b.value(xe.AtomicOp("add", base, b.mul(b.item(), 4), b.constant(3), sem, "gpu"))

    assembly = Kernel(body, [None], target).build().assembly
    assert re.findall(r"; (atomic|fence)\w*\.ugm", assembly) == expected


@pytest.mark.parametrize("target", GPUS)
def test_masks_cache_modifiers_and_conversions(target):
    def body(b, base, n):
        mask, offset = b.compare("slt", b.item(), n), b.mul(b.item(), 16)
        other = b.constant(1, vector(4, f32))
        load = b.insert(xe.LoadOp(base, offset, other.type, 16, mask, other))
        load.cache = "cg"
        value = b.convert(b.convert(load.result, bf16), f32)
        if target == "cri":
            value = b.convert(b.convert(b.convert(b.convert(value, f16), e4m3), f16), f32)
        b.insert(xe.StoreOp(base, offset, value, 16, mask))

    code = Kernel(body, [None, i32], target).build().code
    assert count("goto", code) == 0
    assert count(r"load\.ugm\.d32x4.*\.uc", code) == (target not in ("dg2", "cri"))


@pytest.mark.parametrize("target", GPUS)
@pytest.mark.parametrize(("registers", "fuses"), [(128, True), (256, False)])
def test_the_binary_carries_its_options(target, registers, fuses):
    def body(b, base):
        set_setting(b.block.parent_op(), NO_FP_FUSION, not fuses)
        x, y, z = b.scalars(b.read(base, f32, 3))
        b.write(base, b.add(b.mul(x, y), z))

    kernel = Kernel(body, [None], target, registers=registers)
    build = kernel.build()
    assert (build.registers, build.simd) == (registers, kernel.lanes)
    assert count(r"mad .*:f", build.code) == fuses


def test_asserts_and_prints_build():
    def body(b, n):
        b.insert(tt.AssertOp(b.compare("sgt", n, 0), "positive"))
        b.insert(spirv.PrintfOp("%d\n", [n]))

    assert count("atomic_icas", Kernel(body, [i32], "bmg").build().code) == 1


def test_the_tools_complaints_are_passed_on():
    binary = loads_kernel("pvc").binary
    with pytest.raises(InternalError, match="spirv-val refused"):
        ocloc.validate(binary[:-4])
    with pytest.raises(DeviceError, match="SPV_INTEL_2d_block_io"):
        ocloc.build(binary, "dg2")
