"""Kernels that are saved to a file, and launched from it."""

import json
import re
from collections import namedtuple
from typing import NamedTuple

import numpy as np
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl
from launch_kit import HERE, ROOT, add, put, python
from xdsl_xpu.compiler.metadata import Metadata
from xdsl_xpu.runtime.registers import register_use
from xdsl_xpu.runtime.saved import format

pytestmark = [pytest.mark.devices("cpu"), pytest.mark.usefixtures("device")]
FIXTURE = HERE / "fixtures" / "kernels-v1.json"


@pytest.fixture
def shipped(tmp_path):
    """Records what a function launches, and loads that again."""

    def ship(launches, targets=None):
        with xpu.record_kernels() as launched:
            launches()
        xpu.save_kernels(launched, tmp_path / "kernels.json", targets)
        return xpu.load_kernels(tmp_path / "kernels.json")

    return ship


def floats(n, value=1):
    return xpu.to_device(np.full(n, value, np.float32))


def test_a_saved_matmul_runs_where_xdsl_cannot_be_imported(tmp_path, ocloc, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    from matmul import matmul_kernel

    types = np.float16, np.float16, np.float32
    compiled = matmul_kernel.warmup(*types, 32, 32, 32, BM=16, BN=16, BK=16)
    xpu.save_kernels(compiled, tmp_path / "matmul.json", targets=["cpu", "bmg"])
    script = """
        import sys
        sys.modules["xdsl"] = None
        import numpy as np, xdsl_xpu as xpu

        matmul = xpu.load_kernels("matmul.json")["matmul_kernel"]
        random = np.random.default_rng(0)
        a, b = (random.integers(-8, 8, shape).astype(np.float16) for shape in ((48, 64), (64, 16)))
        for name in ("cpu", "simulate:bmg"):
            with xpu.use_device(name):
                c = np.zeros((48, 16), np.float32)
                matmul[3, 1](a, b, c, 48, 16, 64, BM=16, BN=16, BK=16)
                print((c == a.astype(np.float32) @ b.astype(np.float32)).all())
        try:
            with xpu.use_device("simulate:bmg"):
                matmul[4, 1](a, b, c, 64, 16, 64, BM=16, BN=16, BK=16)
        except xpu.SimulationError:
            print("caught")
    """
    assert python(tmp_path, script, XPU_CACHE_DIR=tmp_path / "empty")[0] == "True\nTrue\ncaught\n"


def test_each_assumption_is_checked_before_anything_runs(shipped):
    x, out = floats(64), floats(64, 0)
    saved = shipped(lambda: add[2,](x, x, floats(64), 32))["add"]
    readonly = np.zeros(64, np.float32)
    readonly.flags.writeable = False
    for arguments, options, message in [
        ((x, x, out, 33), {}, "'n' is 33, but was compiled as a multiple of 16"),
        ((x[1:], x, out, 32), {}, "'x' was compiled as aligned to 16 bytes"),
        ((x, xpu.zeros(64, np.int32), out, 32), {}, "'y' has elements of type i32"),
        ((x, None, out, 32), {}, "'y' must be an array"),
        ((x, 4096, out, 32), {}, "'y' must be an array"),
        ((x, x, out, 32.0), {}, "'n' is 32.0, but was compiled as a number of type i32"),
        ((x, x, out, np.uint32(32)), {}, "number of type i32"),
        ((x, x, out, 1 << 31), {}, "does not fit its type i32"),
        ((x, x, out, 32, 32), {}, "'B' is 32, but was compiled as 16"),
        ((x, x, out, 32, 16.0), {}, "'B' is 16.0, but was compiled as 16"),
        ((x, x, out), {}, "'n' is missing"),
        ((x, x, out, 32, 16, 0), {}, "takes 5 arguments, not 6"),
        ((x, x, out, 32), {"n": 32}, "two values for 'n'"),
        ((x, x, out, 32), {"BLOCK": 16}, "no parameter 'BLOCK'"),
        ((x, x, out, 32), {"debug": True}, "debug is True, but was compiled as False"),
        ((x, x, readonly, 32), {}, "read-only"),
    ]:
        with pytest.raises(xpu.LaunchError, match=message):
            saved[2,](*arguments, **options)
    assert not out.numpy().any()
    for _ in range(2):
        saved[lambda meta: (meta["n"] // meta["B"],)](n=48, out=out, y=floats(64, 2), x=x)
    assert out.numpy().tolist() == [3] * 48 + [0] * 16


@pytest.mark.parametrize(
    "other", ["interpret", "emulate:pvc", "simulate:bmg", "simulate:pvc:no_dpas"]
)
def test_the_device_is_checked(other, ocloc):
    with xpu.use_device(other), pytest.raises(xpu.DeviceError, match=f"cannot run on {other}"):
        xpu.load_kernels(FIXTURE)["scale"][1,](np.ones(16, np.float32), np.ones(16, np.float32), 16)


def test_the_variant_that_the_kernel_would_have_run_is_picked(shipped):
    @xpu.jit
    def square(out, n):
        tl.store(out, n * n)

    out = np.zeros(1, np.int64)
    saved = shipped(lambda: [square[1,](out, n) for n in (1 << 31, 3)])["square"]
    for n, expected in [(1, 1), (1 << 16, 0), (1 << 31, 1 << 62)]:  # int32 wraps
        saved[1,](out, n)
        assert out[0] == expected


def test_a_number_is_never_given_a_type_that_changes_it(shipped):
    @xpu.jit
    def kernel(out, n, factor, small: tl.uint8, signed: tl.int32):
        tl.store(out, (n - 10) * factor + small + signed)

    out, usual = np.zeros(1), {"n": np.uint32(50), "factor": np.float16(2), "small": 3, "signed": 3}
    saved = shipped(lambda: kernel[1,](out, **usual))["kernel"]
    saved[1,](out, **usual | {"small": 200, "signed": -7})
    assert out == 273
    for change, message in [
        ({"n": 5}, "is 5, but was compiled as a number of type u32"),
        ({"factor": 1e5}, "compiled as a number of type fp16"),
        ({"small": -3}, "does not fit its type u8"),
        ({"signed": (1 << 31) + 5}, "does not fit its type i32"),
    ]:
        with pytest.raises(xpu.LaunchError, match=message):
            saved[1,](out, **usual | change)


def test_a_call_without_options_gets_the_variant_without_them(shipped):
    @xpu.jit
    def kernel(out, n):
        assert n > 0
        tl.store(out, tl.extra.intel.num_warps())

    out, options = np.zeros(1, np.int32), [{"num_warps": 8}, {"debug": True}, {}]
    saved = shipped(lambda: [kernel[1,](out, 3, **each) for each in options])["kernel"]
    saved[1,](out, -3)
    assert out == 4


@pytest.mark.parametrize("recorder", ["cpu", pytest.param("simulate:bmg", marks=pytest.mark.wide)])
def test_a_binary_that_spills_is_saved_with_more_registers(shipped, ocloc, recorder):
    @xpu.jit
    def kernel(x):
        at = x + tl.arange(0, 1024)
        first, second = tl.load(at, volatile=True), tl.load(at + 1024, volatile=True)
        tl.store(at, first * tl.load(at + 2048, volatile=True) + second)

    x, options = np.arange(3072, dtype=np.float32), {"num_warps": 1, "grf_mode": "auto"}
    with xpu.use_device(recorder):
        saved = shipped(lambda: kernel[1,](x.copy(), **options), "bmg")["kernel"]
    expected = x[:1024] * x[2048:] + x[1024:2048]
    with xpu.use_device("simulate:bmg"), xpu.record_kernels() as launched:
        saved[1,](x, **options)
    np.testing.assert_array_equal(x[:1024], expected)
    assert register_use(launched[0].compilation) == (256, 0)


@xpu.jit
def reverse(x, out, B: tl.constexpr):
    i = tl.arange(0, B)
    tl.store(out + i, tl.load(x + B - 1 - i))


@pytest.mark.parametrize("in_place", [False, pytest.param(True, marks=pytest.mark.wide)])
def test_overlapping_arrays_get_the_binary_with_barriers(shipped, ocloc, in_place):
    x, out = np.arange(256, dtype=np.int32), np.zeros(256, np.int32)
    with xpu.use_device("simulate:bmg" if in_place else "cpu"):
        saved = shipped(lambda: reverse[1,](out, out if in_place else out.copy(), 256), "bmg")
    with xpu.use_device("simulate:bmg"), xpu.record_kernels() as launched:
        saved["reverse"][1,](x, out, 256)
        saved["reverse"][1,](x, x, 256)
    assert x.tolist() == out.tolist() == list(range(255, -1, -1))
    assert [each.compilation.binary.metadata.assumes_disjoint for each in launched] == [True, False]


def test_a_default_keeps_its_type_and_a_dump_is_refused(shipped, tmp_path):
    @xpu.jit
    def kernel(out, value=np.int8(-3)):  # noqa: B008
        tl.store(out, value)

    saved = shipped(lambda: kernel[1,](np.zeros(1, np.int32)))["kernel"]
    saved[1,](out := np.zeros(1, np.int32))
    assert out == -3
    with xpu.dump_launches(tmp_path), pytest.raises(xpu.UnsupportedError, match="as a binary"):
        saved[1,](out)


def test_signs_count(shipped):
    saved = shipped(lambda: put[1,](np.zeros(16, np.uint8), 3))["put"]
    with pytest.raises(xpu.LaunchError, match="type i8, but must have u8"):
        saved[1,](np.zeros(16, np.int8), 3)


@xpu.jit
def total(x, out, n, bias, B: tl.constexpr, EVEN: tl.constexpr, HAS_BIAS: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.atomic_add(out, tl.sum(tl.load(x + i) if EVEN else tl.load(x + i, i < n, 0)))


def tuned(heuristics, **settings):
    configs = [xpu.Config({"B": 32}, pre_hook=settings.pop("hook", None)), xpu.Config({"B": 16})]
    kernel = xpu.heuristics({"HAS_BIAS": lambda a: a["bias"] is not None, **heuristics})(total)
    return xpu.autotune(configs, ["n"], reset_to_zero=["out"], **settings)(kernel)


def sum_by(kernel, n, size=128, **constants):
    out = floats(1, 9)
    grid = lambda meta: (xpu.cdiv(n, meta["B"]),)  # noqa: E731
    kernel[grid](floats(size), out, n, floats(n), **constants)
    return out.numpy()[0]


def test_a_heuristics_value_holds_only_for_what_it_read(shipped, monkeypatch):
    monkeypatch.setenv("XPU_AUTOTUNE", "first")
    kernel = tuned({"EVEN": lambda a: a["n"] % a["B"] == 0})
    saved = shipped(lambda: [sum_by(kernel, n) for n in (64, 48)])["total"]
    assert [sum_by(saved, 64), sum_by(saved, 48, size=64)] == [64, 48]
    with pytest.raises(xpu.LaunchError, match="pass EVEN, since it was chosen for n=64, not 80"):
        sum_by(saved, 80)
    assert sum_by(saved, 80, EVEN=False) == 80

    kernel = tuned({"EVEN": lambda a: len(a["x"]) == 128})
    saved = shipped(lambda: sum_by(kernel, 64))["total"]
    assert sum_by(saved, 96) == 96
    with pytest.raises(xpu.LaunchError, match="pass EVEN, since it was chosen for x="):
        sum_by(saved, 64, size=64)

    kernel = tuned({"EVEN": lambda a: bool(a["x"].numpy().all())})
    with pytest.raises(xpu.LaunchError, match="pass EVEN, since its heuristic reads more"):
        sum_by(shipped(lambda: sum_by(kernel, 64))["total"], 64)


def test_only_a_winner_is_saved_and_pruning_ties_it_to_its_key(shipped):
    kernel = tuned({}, prune_configs_by={"early_config_prune": lambda configs, *_, **__: configs})
    saved = shipped(lambda: sum_by(kernel, 64, EVEN=False))["total"]
    best = kernel.best_config.kwargs["B"]
    assert sum_by(saved, 64, EVEN=False) == 64 and sum_by(saved, 80, EVEN=False, B=best) == 80
    with pytest.raises(xpu.LaunchError, match="pass B, since it was chosen for n=64"):
        sum_by(saved, 80, EVEN=False)
    with pytest.raises(xpu.LaunchError, match=f"but was compiled as {best}"):
        sum_by(saved, 64, EVEN=False, B=48 - best)


def test_what_cannot_be_saved_is_refused(shipped, tmp_path, monkeypatch):
    monkeypatch.setenv("XPU_AUTOTUNE", "first")
    compiled = put.warmup(np.uint8, 3)
    for attempt, message in [
        (lambda: shipped(lambda: sum_by(tuned({}, hook=len), 64, EVEN=False)), "pre_hook"),
        (lambda: shipped(lambda: None), "no kernel to save"),
        (lambda: xpu.save_kernels([put], tmp_path / "x"), "JITFunction is not a compiled kernel"),
        (lambda: xpu.save_kernels(compiled, tmp_path / "x", "a100"), "no target 'a100'"),
        (lambda: xpu.save_kernels(compiled, tmp_path / "absent" / "x"), "cannot write"),
    ]:
        with pytest.raises(xpu.TritonError, match=message):
            attempt()
    assert not list(tmp_path.iterdir())


class Pair(NamedTuple):
    first: object
    second: object


@xpu.jit
def negated(x):
    return -x


def test_all_kinds_of_arguments(shipped):
    @xpu.jit(debug=True)
    def kernel(source, pair, factor: tl.float64, F: tl.constexpr, T: tl.constexpr = tl.float16):
        assert factor > 0, "not positive"
        tl.store(pair.first + tl.arange(0, 8), F(source.load([0]).to(T) * factor) + pair.second)

    x, out = np.arange(8, dtype=np.float32), np.zeros(8)
    source = xpu.TensorDescriptor.from_tensor(x, [8])
    saved = shipped(lambda: kernel[1,](source, Pair(out, True), 1.0, negated))["kernel"]
    saved[1,](source, (out, False), 0.1, "negated")
    np.testing.assert_array_equal(out, -x.astype(np.float64) * 0.1)
    with pytest.raises(xpu.KernelAssertionError, match="not positive"):
        saved[1,](source, Pair(out, True), -1, negated, tl.float16)
    swapped = namedtuple("Pair", "second first")
    for change, message in [
        ({"F": put}, "is put, but was compiled as negated"),
        ({"T": tl.float32}, "is fp32, but was compiled as fp16"),
        ({"pair": swapped(out, True)}, "must be a tuple of first, second"),
        ({"source": xpu.TensorDescriptor.from_tensor(x, [4])}, r"tensordesc<fp32\[8\]>"),
        ({"source": xpu.TensorDescriptor.from_tensor(x, [8], "nan")}, "with zero padding"),
    ]:
        usual = {"source": source, "pair": (out, True), "factor": 1.0, "F": negated}
        with pytest.raises(xpu.LaunchError, match=message):
            saved[1,](**usual | change)


def test_objects_are_told_apart_as_constants(shipped):
    @xpu.jit
    def kernel(out, SIZES: tl.constexpr, F: tl.constexpr):
        tl.store(out, F(SIZES[0]))

    out, functions = np.zeros(1, np.int32), (lambda n: n + 1, lambda n: -n)
    saved = shipped(lambda: [kernel[1,](out, [7], each) for each in functions])["kernel"]
    saved[1,](out, [7], functions[0])
    assert out == 8
    for arguments, message in [
        (([8], functions[0]), "'SIZES' is another list than it was compiled with"),
        (([7], lambda n: n), "no saved variant"),
        (([7], "<lambda>"), "names several constants"),
    ]:
        with pytest.raises(xpu.LaunchError, match=message):
            saved[1,](out, *arguments)


def test_functions_of_one_def_are_told_apart(shipped):
    def making(factor, amount=0):
        @xpu.jit
        def f(x, again: tl.constexpr = True, amount: tl.constexpr = amount):
            return f(x, False) if again else x * factor + amount

        return f

    @xpu.jit
    def kernel(out, F: tl.constexpr):
        tl.store(out, F(5))

    out = np.zeros(1, np.int32)
    saved = shipped(lambda: [kernel[1,](out, making(factor)) for factor in (2, 3)])["kernel"]
    for factor in (2, 3):
        saved[1,](out, making(factor))
        assert out == 5 * factor
    for other in (making(4), making(2, 1)):
        with pytest.raises(xpu.LaunchError, match="is another f than it was compiled with"):
            saved[1,](out, other)


def test_kernels_of_one_name_stay_apart_and_ir_can_be_saved(tmp_path):
    def storing(value):
        @xpu.jit
        def store(out):
            tl.store(out, value)

        return store.warmup(np.int32)

    (tmp_path / "put.ttir").write_text(put.warmup(np.uint8, 3).asm["ttir"])
    kernels = [storing(5), storing(6), xpu.compile(tmp_path / "put.ttir")]
    xpu.save_kernels(kernels, tmp_path / "kernels.json")
    saved, out = xpu.load_kernels(tmp_path / "kernels.json"), np.zeros(8, np.int32)
    saved["store#1"][1,](out), saved["store#2"][1,](out[4:])
    saved["put"][1,](small := np.zeros(16, np.uint8), 200)
    assert out[::4].tolist() == [5, 6] and small[0] == 200
    with pytest.raises(KeyError, match="there are store#1, store#2, put"):
        saved["store"]


@pytest.mark.parametrize("name", ["cpu", "simulate:pvc"])
def test_version_1_opens_and_runs(name, ocloc):
    """It was saved for cpu and pvc, and is never saved again. It holds:

    @autotune([Config({"B": 16})], key=["n"])
    @heuristics({"EVEN": lambda args: args["n"] % 16 == 0})
    @jit(debug=True)
    def scale(x, out, n, B: tl.constexpr, EVEN: tl.constexpr, factor=2.0):
        assert n > 0, "empty"
        i = tl.program_id(0) * B + tl.arange(0, B)
        mask = None if EVEN else i < n
        tl.store(out + i, tl.load(x + i, mask) * factor, mask)
    """
    scale = xpu.load_kernels(FIXTURE)["scale"]
    x, out = np.arange(32, dtype=np.float32), np.zeros(32, np.float32)
    with xpu.use_device(name):
        scale[1,](x, out, 16)
        assert out.tolist() == [*(2 * x[:16]), *[0] * 16]
        scale[lambda meta: (xpu.cdiv(21, meta["B"]),)](x, out, 21, EVEN=False, factor=-1.0)
        assert out.tolist() == [*(-x[:21]), *[0] * 11]
        with pytest.raises(xpu.KernelAssertionError, match="empty"):
            scale[1,](x, out, -3, EVEN=False)


def test_all_metadata_is_stored():
    """A new field may be an assumption, which a saved kernel's launch must check."""
    # A saved kernel is whole, so its only conditions are that arrays lie apart.
    assert {*format.METADATA, "conditions"} == {*Metadata._fields, "assumes_disjoint"}


def test_a_damaged_file_is_refused_and_a_reformatted_one_is_not(tmp_path):
    whole, path = FIXTURE.read_bytes(), tmp_path / "kernels.json"
    random = np.random.default_rng(0)
    flipped = [
        whole[:at] + bytes([whole[at] ^ 1 << random.integers(8)]) + whole[at + 1 :]
        for at in [*range(0, 1500, 7), *random.integers(0, len(whole) - 1, 40)]
    ]
    for damaged in [b"", whole[:-9], whole + b"x", b"\x80\x04K\x01.", b'{"a":' * 10**5, *flipped]:
        path.write_bytes(damaged)
        with pytest.raises(xpu.TritonError, match=f"{re.escape(str(path))} (is|has version)"):
            xpu.load_kernels(path)
    path.write_text(json.dumps(json.loads(whole) | {"version": 2}))
    with pytest.raises(xpu.TritonError, match="has version 2, and this release reads version 1"):
        xpu.load_kernels(path)
    text = json.dumps(json.loads(whole), indent=2, sort_keys=True)
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_text("\n" * 70 + text, encoding, newline="\r\n")
        assert list(xpu.load_kernels(path)) == ["scale"]
    for other, cause in [("", "it is empty"), ("<!DOCTYPE html>", "starts with b'<!DOCTYPE")]:
        path.write_text(other)
        with pytest.raises(xpu.TritonError, match=cause):
            xpu.load_kernels(path)
    with pytest.raises(xpu.TritonError, match="cannot read"):
        xpu.load_kernels(tmp_path)
