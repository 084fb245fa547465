"""Indices as real kernels spell them: their values, and the messages that they come to."""

import numpy as np
import pytest
import xdsl_xpu
import xdsl_xpu.language as tl

pytestmark = pytest.mark.devices("simulate:pvc", "gpu")
F16 = np.float16


def wide(*values):
    return pytest.param(*values, marks=pytest.mark.wide)


def small(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(F16)


def planned(kernel):
    """Ask after the values are checked: the rest of a test is about targets with 2D block IO."""
    if "dg2" in kernel.metadata.target:
        pytest.skip("the values are right, and this target has other messages")
    return kernel.asm["planned"]


@xdsl_xpu.jit
def regroup(x, out, first, width, n, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    i = first * 64 + at
    source = i % 32 + 64 * (i // 32 % width) + 32 * (i // (32 * width) % 2)
    tl.store(out + at, tl.load(x + 1024 + source, mask=at < n), mask=at < n)


@pytest.mark.parametrize(
    ("first", "is_quick"), [(0, True), (5, True), (-3, False), (2**25 - 2, False)]
)
def test_a_flat_index_keeps_its_runs_unless_it_is_negative(device, first, is_quick):
    x, out, width = small(2048), np.zeros(1008, F16), 3
    kernel = regroup[(2,)](x, out, first, width, out.size, B=512)
    i = (first * 64 + np.arange(out.size)).astype(np.int32)

    def quotient(x, y):
        return (x - np.fmod(x, y)) // y

    token, half = np.fmod(quotient(i, 32), width), np.fmod(quotient(i, 32 * width), 2)
    assert np.array_equal(out, x[1024 + np.fmod(i, 32) + 64 * token + 32 * half])
    assert ("arith.divsi" not in planned(kernel)) == is_quick
    assert not is_quick or "up to 2 bytes" not in planned(kernel)


@xdsl_xpu.jit
def divide(out, n, TYPE: tl.constexpr):
    at = tl.arange(0, 16)
    long = tl.arange(0, 256)
    i, j, d = (tl.program_id(0) * 16 + at).to(TYPE), long.to(TYPE), n.to(TYPE)
    tl.store(out + at, i // d * 1000 + i % d)
    tl.store(out + 16 + long, j // (4 * d) * 1000 + tl.load(out + 512 + j % d))


@pytest.mark.parametrize("kind", [tl.int32, wide(tl.uint32)], ids=str)
def test_a_divisor_of_zero_keeps_no_runs(device, kind):
    i, j = np.arange(16), np.arange(256)
    for n in (16, 0):
        out = np.arange(528, dtype=np.int32) % 512
        divide[(1,)](out, n, kind, num_warps=1)
        expected = [i, j // 64 * 1000 + j % 16] if n else [i * 1000, j * 1000]
        assert np.array_equal(out[:272], np.concatenate(expected))


@xdsl_xpu.jit
def rows_product(a, b, c, M, K, pitch, ROWS: tl.constexpr, KEEP: tl.constexpr):
    rows, cols, ks = tl.program_id(0) * 32 + tl.arange(0, 32), tl.arange(0, 64), tl.arange(0, 64)
    if ROWS == "wrapped":
        sources = rows % M
    elif ROWS == "last":
        sources = tl.minimum(rows.to(tl.int64), M - 1)
    else:
        sources = tl.where(rows >= M, 0, rows)
    acc = tl.zeros((32, 64), tl.float32)
    for k in range(0, K, 64):
        x = tl.load(a + sources[:, None] * pitch + (k + ks)[None, :], (k + ks < K)[None, :])
        y = tl.load(b + (k + ks)[:, None] * 64 + cols[None, :], (k + ks < K)[:, None])
        acc = tl.dot(x, y, acc)
    if KEEP == "sum":
        acc += tl.sum(acc, 0)[None, :]
    inside = rows[:, None] < M + (KEEP == "one more")
    tl.store(c + rows[:, None] * 64 + cols[None, :], acc, mask=inside)


def run_rows_product(rows, keep, M=21, K=128):
    a, b, c = small(M, K), small(K, 64), np.zeros((32, 64), np.float32)
    kernel = rows_product[(1,)](a, b, c, M, K, K, ROWS=rows, KEEP=keep, num_warps=1)
    i = np.arange(32)
    sources = {"wrapped": i % M, "last": np.minimum(i, M - 1), "first": np.where(i < M, i, 0)}
    want = a[sources[rows]].astype(np.float32) @ b.astype(np.float32)
    want += want.sum(0) * (keep == "sum")
    want[M + (keep == "one more") :] = 0
    assert np.array_equal(c, want)
    return planned(kernel)


@pytest.mark.parametrize("rows", ["wrapped", wide("last"), "first"])
def test_rows_past_the_edge_that_are_never_stored_leave_a_block(device, rows):
    text = run_rows_product(rows, "inside")
    assert text.count("plan.load") == 2 and "tt.load" not in text


@pytest.mark.parametrize(("rows", "keep"), [("wrapped", "one more"), wide("last", "sum")])
def test_rows_past_the_edge_that_count_are_read_and_take_no_other_load_along(device, rows, keep):
    text = run_rows_product(rows, keep)
    assert text.count("plan.load") == text.count("tt.load") == 1


@pytest.mark.parametrize("K", [67, wide(3), wide(130)])
def test_an_odd_pitch_is_read_in_vectors_up_to_its_edge(device, K):
    assert "ttig.prefetch" in run_rows_product("wrapped", "inside", M=32, K=K)


@xdsl_xpu.jit
def packed_product(a, b, c, starts, K):
    first, end = tl.load(starts + tl.program_id(0)), tl.load(starts + tl.program_id(0) + 1)
    rows, r = first + tl.arange(0, 16), tl.arange(0, 32)
    acc = tl.zeros((16, 32), tl.float32)
    for k in range(0, K, 32):
        x = tl.load(a + rows[:, None] * K + (k + r)[None, :], mask=rows[:, None] < end)
        acc = tl.dot(x, tl.load(b + (k + r)[:, None] * 32 + r[None, :]), acc)
    tl.store(c + rows[:, None] * 32 + r[None, :], acc, mask=rows[:, None] < end)


@pytest.mark.devices("simulate:pvc", exact=True)
def test_rows_that_are_loaded_as_i64_pass_the_guard(device):
    a, b, c = small(20, 64), small(64, 32), np.zeros((20, 32), np.float32)
    with xdsl_xpu.profile() as recorded:
        packed_product[(3,)](a, b, c, np.int64([0, 7, 7, 20]), 64, num_warps=1)
    assert np.array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    assert recorded.launches[0].report.bytes["2D block load"] == 3 * 2 * (16 + 32) * 64


@xdsl_xpu.jit
def shifted_product(a, c, pitch):
    r = tl.arange(0, 32)
    at = r[:, None] * pitch + r[None, :]
    x = tl.load(a + at - pitch, mask=r[:, None] >= 1)
    tl.store(c + at, tl.dot(x, tl.load(a + at)))


def test_the_report_promises_no_block_whose_guard_cannot_hold():
    source = xdsl_xpu.ASTSource(shifted_product, {"a": "*fp16", "c": "*fp32", "pitch": "i32"})
    report = str(xdsl_xpu.compile(source, target="pvc").report())
    assert report.count("2D block IO, if") == 2 and "always lies before the start" in report


@xdsl_xpu.jit
def paged_product(q, k, v, table, out, lengths, token_stride):
    """K is [pages, 8, 32 tokens, 8], and V is [pages, 64, 32 tokens]."""
    d, t, m, length = tl.arange(0, 64), tl.arange(0, 32), tl.arange(0, 16), tl.load(lengths)
    query, acc = tl.load(q + m[:, None] * 64 + d[None, :]), tl.zeros((16, 64), tl.float32)
    for start in range(0, length, 32):
        page = tl.load(table + (start + t) // 32).to(tl.int64) * 2048
        pk = k + page[None, :] + d[:, None] // 8 * 256 + t[None, :] * token_stride + d[:, None] % 8
        pv = v + page[:, None] + d[None, :] * 32 + t[:, None]
        if start + 32 > length:
            keys = tl.load(pk, mask=start + t[None, :] < length)
            values = tl.load(pv, mask=start + t[:, None] < length)
        else:
            keys, values = tl.load(pk), tl.load(pv)
        acc = tl.dot(tl.dot(query, keys).to(tl.float16), values, acc)
    tl.store(out + m[:, None] * 64 + d[None, :], acc)


@pytest.mark.parametrize("length", [0, 32, 83, 128])
def test_pages_are_prefetched_and_the_table_is_not_read_past_its_end(device, length):
    q, k, v, out = small(16, 64), small(4, 32, 64), -small(4, 32, 64), np.ones((16, 64), np.float32)
    table = np.int32([2, 0, 3, 1])[: max(-(-length // 32), 1)].copy()
    caches = k.reshape(4, 32, 8, 8).transpose(0, 2, 1, 3).copy(), v.transpose(0, 2, 1).copy()
    kernel = paged_product[(1,)](q, *caches, table, out, np.int32([length]), 8, num_warps=1)
    keys, values = (x[table].reshape(-1, 64)[:length].astype(np.float32) for x in (k, v))
    assert np.array_equal(out, q.astype(np.float32) @ keys.T @ values)
    text = planned(kernel)
    assert "plan.prefetch" in text and "ttig.prefetch" in text and "up to 16 bytes" in text


@xdsl_xpu.jit
def gathered_product(a, b, c, picks, K):
    """Rows of A are picked once, and rows of B in each iteration."""
    r, cols = tl.arange(0, 32), tl.arange(0, 64)
    rows, acc = tl.load(picks + r), tl.zeros((32, 64), tl.float32)
    for k in range(0, K, 64):
        ks = tl.load(picks + k + cols, mask=k + cols < K, other=0)
        x = tl.load(a + rows[:, None] * 96 + (k + cols)[None, :], mask=(k + cols < K)[None, :])
        acc = tl.dot(x, tl.load(b + ks[:, None] * 64 + cols[None, :]), acc)
    tl.store(c + r[:, None] * 64 + cols[None, :], acc)


def test_gathered_rows_are_prefetched(device):
    a, b, c = small(96, 96), small(96, 64), np.zeros((32, 64), np.float32)
    picks = np.random.default_rng(0).permutation(96).astype(np.int32)
    kernel = gathered_product[(1,)](a, b, c, picks, 96, num_warps=2)
    assert np.array_equal(c, a[picks[:32]].astype(np.float32) @ b[picks].astype(np.float32))
    assert planned(kernel).count("ttig.prefetch") == 2


@xdsl_xpu.jit
def add_rows(out, pitch, skipped):
    rows, cols = tl.arange(0, 8)[:, None], tl.arange(0, 16)[None, :]
    at = (rows + skipped) * pitch + cols
    tl.atomic_add(out + at, (rows * 16 + cols).to(tl.float32), sem="relaxed")


@pytest.mark.parametrize(("skipped", "is_wide"), [(0, True), (2**27, False)])
def test_offsets_are_widened_unless_they_wrap(device, skipped, is_wide):
    x, out = np.arange(128).reshape(8, 16), np.ones((8, 32), np.float32)
    kernel = add_rows[(1,)](out, 32, skipped, num_warps=1)
    assert np.array_equal(out, np.hstack([x + 1, np.ones_like(x)]))
    assert ("xi64" in planned(kernel)) == is_wide


@xdsl_xpu.jit
def grouped_rows(a, b, c, starts, M):
    """A is loaded before the loop, from rows that end with their group or with the matrix."""
    rows, ks = tl.load(starts) + tl.arange(0, 16), tl.arange(0, 32)
    inside = (rows < tl.load(starts + 1)) & (rows < M)
    x = tl.load(a + rows[:, None] * 32 + ks[None, :], inside[:, None], 0.0)
    acc = tl.zeros((16, 32), tl.float32)
    for n in range(M):
        acc = tl.dot(x, tl.load(b + (n * 32 + ks)[:, None] * 32 + ks[None, :]), acc)
    tl.store(c + tl.arange(0, 16)[:, None] * 32 + ks[None, :], acc)


@pytest.mark.parametrize(("first", "end"), [(2, 7), (2, 9), (2, 14), (5, 5), (11, 12)])
def test_the_nearer_of_two_bounds_holds(device, first, end):
    a, b, c, expected = small(9, 32), small(9, 32, 32), np.ones((16, 32), "f4"), np.zeros((16, 32))
    kernel = grouped_rows[(1,)](a, b, c, np.int32([first, end]), len(a), num_warps=2)
    expected[: len(a[first:end])] = a[first:end].astype("f4") @ b.sum(0, "f4")
    assert np.array_equal(c, expected)
    assert "one range" not in planned(kernel)
