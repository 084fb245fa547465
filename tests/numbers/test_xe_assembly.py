"""What Intel's offline compiler makes of dots, atomics and exact arithmetic."""

import itertools
import re

import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl
from test_matrix_products import BF16, E4M3, E5M2, F16, F32, add_products, check_products
from test_scaled_products import DTYPES, add_product, check_pair
from xdsl_xpu.compiler.source import ASTSource
from xdsl_xpu.core.targets import TARGETS, Feature
from xdsl_xpu.language.extra import libdevice

GPUS = [name for name, target in TARGETS.items() if target.is_gpu]


def built(ocloc, target, kernel, signature, constants, num_warps=2):
    compiled = triton.compile(
        ASTSource(kernel, signature, constants), target, {"num_warps": num_warps}
    )
    ocloc.validate(compiled.kernel)
    return ocloc.build(compiled.kernel, target)


def engine_uses(build):
    """The mnemonic and the types of A and B, of each matrix instruction."""
    lines = [line for line in build.code if "dpas" in line]
    return {(re.search(r"b?dpas", line)[0], *re.findall(r":(\w+)", line)[3:1:-1]) for line in lines}


def built_dots(ocloc, target, triples, precision="ieee"):
    pointers = [tuple(f"*{name}" for name in role) for role in zip(*triples, strict=True)]
    constants = {"M": 16, "N": 16, "K": 32, "BATCH": None, "PRECISION": precision}
    return built(ocloc, target, add_products, dict(zip("abc", pointers, strict=True)), constants)


@pytest.mark.parametrize("target", GPUS)
def test_each_dot_uses_the_engine_type_of_the_table(ocloc, target):
    triples = [("bf16", "bf16", "fp32"), ("i8", "u8", "i32"), ("fp32",) * 3]
    triples.append(("fp8e4nv", "fp8e5", "fp32"))
    expected = {("bf", "bf"), ("b", "ub"), ("hf8", "bf8") if target == "cri" else ("hf", "hf")}
    if target != "dg2":
        expected.add(("tf32", "tf32"))
    found = engine_uses(built_dots(ocloc, target, triples, "tf32"))
    assert found == {("dpas", *pair) for pair in expected}


def other_dots(target):
    """A kernel's operand types and precision, and the engine types that docs/targets.md gives."""
    e4m3, e5m2 = ("hf8", "bf8") if target == "cri" else ("hf", "hf")
    halves = [("fp16", "fp16", "fp32"), ("fp16",) * 3, ("bf16",) * 3]
    yield halves, "ieee", {("hf", "hf"), ("bf", "bf")}
    integers = [("i8", "i8", "i32"), ("u8", "i8", "i32"), ("u8", "u8", "i32")]
    yield integers, "ieee", {("b", "b"), ("ub", "b"), ("ub", "ub")}
    fp8 = [("fp8e4nv", "fp8e4nv", "fp32"), ("fp8e5", "fp8e5", "fp32"), ("fp8e5", "fp8e4nv", "fp16")]
    yield fp8, "ieee", {(e4m3, e4m3), (e5m2, e5m2), (e5m2, e4m3)}
    yield [("fp8e4b8", "fp8e5b16", "fp32")], "ieee", {("hf", "hf")}
    single = [("fp32",) * 3]
    yield single, "tf32x3", set() if target == "dg2" else {("tf32", "tf32")}
    yield single, "bf16x3", {("bf", "bf")}
    yield single, "bf16x6", {("bf", "bf")}
    yield single + [("fp64",) * 3] * (target != "dg2"), "ieee", set()


@pytest.mark.wide
@pytest.mark.parametrize("target", GPUS)
def test_the_other_dots_use_the_engine_type_of_the_table(ocloc, target):
    for triples, precision, expected in other_dots(target):
        found = engine_uses(built_dots(ocloc, target, triples, precision))
        assert found == {("dpas", *pair) for pair in expected}, (triples, precision)


def scaled_cases():
    for target, pair in itertools.product(GPUS, itertools.product(DTYPES, repeat=2)):
        is_quick = pair == ("e2m1", "e2m1") or (target == "cri" and pair[0] == "e4m3")
        yield pytest.param(target, *pair, marks=() if is_quick else pytest.mark.wide)


@pytest.mark.parametrize(("target", "a", "b"), list(scaled_cases()))
def test_each_scaled_pair_uses_the_engine_type_of_the_table(ocloc, target, a, b):
    pointers = {"bf16": "*bf16", "fp16": "*fp16"}
    signature = {"c": "*fp32", "a": pointers.get(a, "*u8"), "b": pointers.get(b, "*u8")}
    signature |= {"a_scale": "*u8", "b_scale": "*u8"}
    a_depth, b_depth = (32 if name == "e2m1" else 64 for name in (a, b))
    shapes = (16, 16), (16, a_depth), (16, 2), (b_depth, 16), (16, 2)
    constants = {"SHAPES": shapes, "FORMATS": (a, b), "K_PACK": (True, True)}
    found = engine_uses(built(ocloc, target, add_product, signature, constants))

    spelling = {"e2m1": "e2m1", "e4m3": "hf8", "e5m2": "bf8", "bf16": "bf", "fp16": "hf"}
    if target == "cri" and (a == b or {a, b} == {"e4m3", "e5m2"}):
        assert found == {("bdpas", spelling[a], spelling[b])}
    elif "fp16" not in (a, b):
        assert found == {("dpas", "bf", "bf")}
    else:
        assert found == (set() if target == "dg2" else {("dpas", "tf32", "tf32")})


@triton.jit
def chain(a, b, c, sums):
    offsets = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    x = tl.make_block_ptr(a, (32, 32), (32, 1), (0, 0), (32, 32), (1, 0))
    y = tl.load(tl.make_block_ptr(b, (32, 32), (32, 1), (0, 0), (32, 32), (1, 0)))
    total = tl.dot(tl.dot(tl.load(x), y).to(tl.float16), y)
    tl.store(c + offsets, tl.exp(total), total < 3)
    tl.atomic_add(sums + offsets, total, sem="relaxed")


def test_chained_dots_and_their_consumers_use_no_local_memory(ocloc):
    signature = {"a": "*fp16", "b": "*fp16", "c": "*fp32", "sums": "*fp32"}
    code = built(ocloc, "pvc", chain, signature, {}, num_warps=4).code
    # Before that, a matrix that is not aligned is loaded by way of local memory.
    first = next(n for n, line in enumerate(code) if "dpas" in line)
    assert not [line for line in code[first:] if re.search(r"(load|store)\.slm", line)]


@pytest.mark.parametrize("target", ["pvc", "bmg"])
@pytest.mark.parametrize("sem", ["relaxed", "acquire", "release", "acq_rel"])
def test_only_an_order_costs_fences_and_barriers(ocloc, target, sem):
    @triton.jit
    def kernel(flag, sent, received, out, SEM: tl.constexpr):
        offsets = tl.arange(0, 64)
        tl.store(sent + offsets, offsets)
        tl.atomic_add(flag, 1, sem=SEM)  # its result is unused
        tl.store(out + offsets, tl.load(received + offsets))

    signature = dict.fromkeys(["flag", "sent", "received", "out"], "*i32")
    code = built(ocloc, target, kernel, signature, {"SEM": sem}, 4).code
    (atomic,) = [n for n, line in enumerate(code) if "atomic" in line]
    before, after = "\n".join(code[:atomic]), "\n".join(code[atomic:])
    for side, is_ordered in [(before, sem in ("release", "acq_rel")), (after, "acq" in sem)]:
        assert bool(re.search(r"fence\.\w+\.gpu|fence.*\bgpu\b", side)) or not is_ordered
        assert bool(re.search(r"sync\.bar", side)) == is_ordered
    assert sem != "relaxed" or "fence" not in before + after


@pytest.mark.parametrize("target", GPUS)
def test_atomics_are_the_instructions_of_the_table(ocloc, target):
    @triton.jit
    def kernel(pointers):
        for n in tl.static_range(len(pointers)):
            tl.atomic_add(pointers[n] + tl.arange(0, 8), 2, sem="relaxed")

    types = ["*i32", "*i64", "*fp32", "*fp16", "*bf16"] + ["*fp64"] * (target != "dg2")
    code = built(ocloc, target, kernel, {"pointers": tuple(types)}, {}, 1).code
    loop = ["or.d32", "icas.d32"]  # the driver's atomic load is an `or` with zero
    half = ["fadd.d16u32"] if target == "cri" else loop
    expected = ["iadd.d32", "iadd.d64", "fadd.d32", *half, *loop] + ["fadd.d64"] * (target != "dg2")
    found = re.findall(r"atomic_(\w+)\.ugm(\.\w+)", "\n".join(code))
    assert ["".join(parts) for parts in found] == expected


@pytest.mark.parametrize("target", GPUS)
def test_a_volatile_load_empties_the_cache_in_each_iteration(ocloc, target):
    @triton.jit
    def kernel(flag):
        while tl.load(flag, volatile=True) == 0:
            pass

    (loop,) = built(ocloc, target, kernel, {"flag": "*i32"}, {}, 1).loops
    found = re.findall(r"fence\.ugm\.invalidate\.(?:gpu|tile)|load\.ugm", "\n".join(loop))
    assert [each.partition(".")[0] for each in found] == ["fence", "load"]


@pytest.mark.parametrize("target", [name for name in GPUS if TARGETS[name].has(Feature.F64)])
def test_exact_arithmetic_survives_the_driver(ocloc, target):
    """Left alone, it narrows these quotients to approximate ones in f32, and fuses the sum."""

    @triton.jit
    def kernel(given, out):
        offsets = tl.arange(0, 16)
        x, y, z = [tl.load(given + 16 * n + offsets) for n in (0, 1, 2)]
        quotients = tl.div_rn(x, y), x.to(tl.float64) / z.to(tl.float64), y.to(tl.float64) / 3.0
        results = *quotients, tl.sqrt_rn(x), libdevice.add_rn(libdevice.mul_rn(x, y), z)
        for n in tl.static_range(len(results)):
            tl.store(out + 16 * n + offsets, results[n])

    code = "\n".join(built(ocloc, target, kernel, {"given": "*fp32", "out": "*fp32"}, {}, 1).code)
    assert sorted(re.findall(r"math\.(\w+) .*:df", code)) == ["invm", "invm", "invm", "rsqtm"]
    assert not re.search(r"(math\.\w+|mad) .*:f\b", code)


@triton.jit
def odds_and_ends(x, out, halves, n):
    offsets = tl.arange(0, 64)
    values = tl.load(x + offsets, offsets < n, cache_modifier=".cg")
    tl.store(out + offsets, values.to(tl.float8e4nv).to(tl.float32) + values.to(tl.bfloat16))
    tl.atomic_add(halves + offsets % 2, 1.0, sem="relaxed")


#: A dot that needs the feature.
DOTS = {
    Feature.DPAS: (F16, F16, F32),
    Feature.DPAS_TF32: (F32, F32, F32),
    Feature.DPAS_FP8: (E4M3, E5M2, F32),
    Feature.BLOCK_IO: (F16, F16, F32),
}


@pytest.mark.parametrize("feature", Feature)
def test_each_feature_can_be_switched_off(feature):
    with triton.use_device(f"simulate:cri:no_{feature}"):
        if feature in DOTS:
            check_products([DOTS[feature]], 8, 16, 32, precision="tf32")
        elif feature is Feature.DPAS_SCALED:
            check_pair(("e4m3", "e5m2"))
        else:
            x, out, halves = np.arange(64, dtype=F32) / 7, np.zeros(64, F32), np.zeros(2, F16)
            odds_and_ends[(1,)](x, out, halves, 50, num_warps=2)
            x[50:] = 0
            np.testing.assert_array_equal(out, x.astype(E4M3).astype(F32) + x.astype(BF16))
            np.testing.assert_array_equal(halves, [32, 32])
