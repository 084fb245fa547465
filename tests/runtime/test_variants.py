"""A launch gets a binary without the guards that the host can test, and never a wrong one."""

import numpy as np
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl
from launch_kit import add, finish, fresh, start_python
from numpy.testing import assert_array_equal
from xdsl_xpu.runtime.devices import base
from xdsl_xpu.runtime.devices.observers import capture

on_pvc = pytest.mark.devices("simulate:pvc")


@xpu.jit
def product(a, b, c, M, K, pitch):
    """Programs take the tiles of rows in groups of two, from the last to the first."""
    group = tl.program_id(0) // 2 * 2
    size = min(tl.num_programs(0) - group, 2)
    rows = (group + size - 1 - tl.program_id(0) % size) * 8 + tl.arange(0, 8)
    ks, columns = tl.arange(0, 16), tl.arange(0, 32)
    total = tl.zeros((8, 32), tl.float32)
    for k in range(0, K, 16):
        x = tl.load(a + rows[:, None] * pitch + k + ks[None, :], mask=rows[:, None] < M)
        total += tl.dot(x, tl.load(b + (k + ks)[:, None] * 32 + columns[None, :]))
    tl.store(c + rows[:, None] * 32 + columns[None, :], total, mask=rows[:, None] < M)


def multiplied(launch, M, K=32, skip=0, on_device=False):
    """Checks a product whose left matrix starts `skip` elements into its memory."""
    rng = np.random.default_rng(M)
    memory, b = (rng.integers(-3, 4, n).astype(np.float16) for n in (M * K + skip, (K, 32)))
    a, c = memory[skip:], np.zeros((M, 32), np.float32)
    given = xpu.to_device(memory)[skip:] if on_device else a
    kernel = launch[xpu.cdiv(M, 8),](given, b, c, M, K, K)
    assert_array_equal(c, a.reshape(M, K).astype("f4") @ b.astype("f4"))
    return kernel


def masks(kernel):
    return kernel.asm["planned"].count("arith.cmpi slt")


@on_pvc
def test_a_product_has_its_fallback_only_when_it_needs_it(device):
    kernel = fresh(product)
    quick = multiplied(kernel, 21)
    assert not any(op in quick.asm["planned"] for op in ("scf.if", "tt.load", "barrier"))
    assert (
        multiplied(kernel, 43, 64) is quick
        and multiplied(kernel, 3, on_device=True).hash == quick.hash
    )
    # A host array is copied to an aligned place. One on the device stays 16 bytes off.
    assert multiplied(kernel, 21, skip=8) is quick
    slow = multiplied(kernel, 21, skip=8, on_device=True)
    assert "tt.load" in slow.asm["planned"] and slow.hash != quick.hash
    assert "fail its guard" in str(slow.report()) and "fail its guard" not in str(quick.report())
    # What a launch returned, and the text of its earlier stages, stay right for other arguments.
    multiplied(quick, 21, skip=8, on_device=True)
    assert quick.asm["ttgir"] == slow.asm["ttgir"]


@on_pvc
def test_sizes_share_binaries_and_warmup_finds_them(device):
    kernel, found = fresh(add), {}
    for n in (2048, 1024, 3072, 1040, 2064, 3088, 16, 48):
        x, out = np.arange(n, dtype=np.float32), np.zeros(n + 1024, np.float32)
        grid = (xpu.cdiv(n, 1024),)
        found[n] = kernel.warmup(x, x, out, n, 1024, grid=lambda _, grid=grid: grid)
        assert kernel[grid](x, x, out, n, 1024) is found[n]
        assert_array_equal(out, np.pad(2 * x, (0, 1024)))
    assert len(set(found.values())) == 3
    assert not masks(found[1024]) and masks(found[1040]) and masks(found[16])
    assert ["scf.if" in found[n].asm["planned"] for n in (1024, 1040, 16)] == [False, True, False]
    # The size alone does not decide: here the grid reaches past it.
    for launch in (kernel[2,], lambda *given: found[1024][2,](*given[:4])):
        launch(x := np.ones(2048, np.float32), x, out := np.zeros_like(x), 1024, 1024)
        assert_array_equal(out, np.repeat([2, 0], 1024))


@xpu.jit
def mark(out, n, step):
    i = tl.program_id(0) * step + tl.arange(0, 16)
    tl.store(out + tl.program_id(0) * 16 + tl.arange(0, 16), 1, mask=i < n)


@on_pvc
def test_an_index_that_wraps_in_the_middle_of_the_grid(device):
    """The first and the last program pass the mask, and only a program between them does not."""
    mark[4,](out := np.zeros((4, 16), np.int32), 32, 1 << 30)
    assert_array_equal(out[:, 0], [1, 0, 1, 1])


@on_pvc
def test_past_the_limit_launches_share_the_whole_kernel(device, monkeypatch):
    monkeypatch.setattr(base, "_MOST_VARIANTS", 1)
    kernel, x = fresh(add), np.ones(64, np.float32)
    ran = [kernel[1,](x, x, out := np.zeros_like(x), n, 64) for n in (64, 0, 32)]
    assert ran[0] is not ran[1] is ran[2] and masks(ran[2])
    assert_array_equal(out, np.repeat([2, 0], 32))


@on_pvc
def test_a_dump_and_a_saved_kernel_are_whole(device, tmp_path):
    x, out = np.ones(64, np.float32), np.zeros(64, np.float32)
    with xpu.dump_launches(tmp_path / "dumps"):
        ran = fresh(add)[1,](x, x, out, 64, 64)
    whole = xpu.compile(ran.src).kernel
    assert next(tmp_path.glob("dumps/*/*.spv")).read_bytes() == whole != ran.kernel
    xpu.save_kernels(ran, tmp_path / "saved")
    xpu.load_kernels(tmp_path / "saved")["add"][1,](x, x, out := np.zeros_like(x), 32, 64)
    assert_array_equal(out, np.repeat([2, 0], 32))


@on_pvc
def test_the_predicted_addresses_are_those_that_the_kernel_sees(device):
    @xpu.jit(do_not_specialize=["a", "b", "c"])
    def addresses(a, b, c, out):
        tl.store(out, a.to(tl.int64) & 63)
        tl.store(out + 1, b.to(tl.int64) & 63)
        tl.store(out + 2, c.to(tl.int64) & 63)

    host, own, out = np.zeros(256, np.int8), xpu.zeros(256, np.int8), np.zeros(3, np.int64)
    for given in [(host[16:], host[35:], own[5:]), (host[:8], host[49:], own[48:])]:
        with capture() as launches:
            addresses[1,](*given, out)
        addresses[1,](*given, out)
        assert launches[0].facts().values[:3] == tuple(out)


@pytest.mark.wide
def test_a_warm_cache_chooses_without_the_compiler(tmp_path, ocloc):
    script = """
        import sys, numpy as np
        from launch_kit import add
        for n in %r:
            add[1,](x := np.ones(64, "f4"), x, out := np.zeros(64, "f4"), n, 64)
            assert out.sum() == 2 * n
        print("xdsl" in sys.modules)
    """
    settings = {"XPU_DEVICE": "simulate:pvc", "XPU_CACHE_DIR": tmp_path / "cache"}
    for sizes, compiles in [((64, 16), True), ((48, 64), False)]:
        out, _ = finish(start_python(tmp_path, script % (sizes,), **settings))
        assert out.split() == [str(compiles)]
