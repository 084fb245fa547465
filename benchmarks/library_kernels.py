"""The patterns of training and serving libraries. `xe_launches.py` gives their arguments."""

import xdsl_xpu as triton
import xdsl_xpu.language as tl


@triton.jit
def attention_dkdv(
    q, k, v, dout, lse, delta, dk, dv, L, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    """Attention's backward pass. Each tile feeds one dot as it is, and another transposed."""
    row, head = tl.program_id(0) * BN, tl.program_id(1).to(tl.int64) * L
    at = (head + row + tl.arange(0, BN))[:, None] * D + tl.arange(0, D)[None, :]
    keys, values = tl.load(k + at), tl.load(v + at)
    pq = tl.make_block_ptr(q + head * D, (L, D), (D, 1), (0, 0), (BM, D), (1, 0))
    po = tl.make_block_ptr(dout + head * D, (L, D), (D, 1), (0, 0), (BM, D), (1, 0))
    key_sum, value_sum = tl.zeros((BN, D), tl.float32), tl.zeros((BN, D), tl.float32)
    for start in range(0, L, BM):
        query, grad = tl.load(pq), tl.load(po)
        tokens = head + start + tl.arange(0, BM)
        weights = tl.exp2(tl.dot(keys, tl.trans(query)) - tl.load(lse + tokens)[None, :])
        value_sum = tl.dot(weights.to(grad.dtype), grad, value_sum)
        slopes = weights * (tl.dot(values, tl.trans(grad)) - tl.load(delta + tokens)[None, :])
        key_sum = tl.dot(slopes.to(query.dtype), query, key_sum)
        pq, po = tl.advance(pq, (BM, 0)), tl.advance(po, (BM, 0))
    tl.store(dk + at, key_sum)
    tl.store(dv + at, value_sum)


@triton.jit
def attention_paged(
    q,
    k,
    v,
    table,
    out,
    length,
    scale,
    HEADS: tl.constexpr,
    G: tl.constexpr,
    D: tl.constexpr,
    PAGE: tl.constexpr,
):
    """Decoding: G query heads against a cache [pages, PAGE, HEADS, D], one page in each trip.

    The dots have few rows, and each window's base is loaded inside the loop.
    """
    head, d, slots = tl.program_id(0), tl.arange(0, D), tl.arange(0, PAGE)
    at = (head * G + tl.arange(0, G))[:, None] * D + d[None, :]
    query = tl.load(q + at)
    peak, total = tl.full((G,), -float("inf"), tl.float32), tl.zeros((G,), tl.float32)
    acc = tl.zeros((G, D), tl.float32)
    for page in range(tl.cdiv(length, PAGE)):
        base = (tl.load(table + page).to(tl.int64) * PAGE * HEADS + head) * D
        keys = tl.load(k + base + slots[None, :] * (HEADS * D) + d[:, None])
        values = tl.load(v + base + slots[:, None] * (HEADS * D) + d[None, :])
        scores = tl.dot(query, keys) * scale
        scores = tl.where((page * PAGE + slots < length)[None, :], scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        acc = tl.dot(weights.to(query.dtype), values, acc * decay[:, None])
        peak = new_peak
    tl.store(out + at, acc / total[:, None])


@triton.jit
def gemm_rows(
    a,
    b,
    c,
    picks,
    M,
    N,
    K,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    ROWS: tl.constexpr,
):
    """A GEMM with B as [N, K], and the usual ways to keep A's rows in bounds. K divides by BK.

    "gathered": a mixture of experts reads its rows' numbers from `picks`.
    "clamped": rows and columns past the edge read the first one.
    "wrapped": `% M` and `% N`, as most GEMMs have it.
    """
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    sources, columns = rows, cols % N
    if ROWS == "gathered":
        rows = tl.load(picks + rows)
        sources = tl.minimum(rows, M - 1)
    elif ROWS == "clamped":
        sources, columns = tl.where(rows < M, rows, 0), tl.where(cols < N, cols, 0)
    else:
        sources = rows % M
    pa = a + sources[:, None] * K + tl.arange(0, BK)[None, :]
    pb = b + columns[None, :] * K + tl.arange(0, BK)[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, K, BK):
        acc = tl.dot(tl.load(pa), tl.load(pb), acc)
        pa += BK
        pb += BK
    inside = (rows[:, None] < M) & (cols[None, :] < N)
    tl.store(c + rows[:, None] * N + cols[None, :], acc.to(c.dtype.element_ty), mask=inside)


@triton.jit
def gemm_packed(a, b, c, starts, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Packed sequences, whose rows are i64 numbers that the kernel loads."""
    first, end = tl.load(starts + tl.program_id(2)), tl.load(starts + tl.program_id(2) + 1)
    rows = first + tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)
        x = tl.load(a + rows[:, None] * K + ks[None, :], mask=rows[:, None] < end, other=0.0)
        acc = tl.dot(x, tl.load(b + ks[:, None] * N + cols[None, :]), acc)
    tl.store(c + rows[:, None] * N + cols[None, :], acc, mask=rows[:, None] < end)


@triton.jit
def gemm_fp8_blocks(
    a, b, a_scales, b_scales, c, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    """e4m3 [M, K] x [N, K], with f32 scales for each 1 x 128 of A and 128 x 128 of B."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)
        x = tl.load(a + rows[:, None] * K + ks[None, :])
        y = tl.load(b + cols[None, :] * K + ks[:, None])
        left = tl.load(a_scales + rows * (K // 128) + k // 128)
        right = tl.load(b_scales + cols // 128 * (K // 128) + k // 128)
        acc += tl.dot(x, y) * left[:, None] * right[None, :]
    tl.store(c + rows[:, None] * N + cols[None, :], acc)


@triton.jit
def gemm_mxfp8(
    a, b, a_scales, b_scales, c, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    """MXFP8 [M, K] x [N, K], with an E8M0 scale for 32 elements of each."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        ks, groups = k + tl.arange(0, BK), k // 32 + tl.arange(0, BK // 32)
        x = tl.load(a + rows[:, None] * K + ks[None, :])
        y = tl.load(b + cols[None, :] * K + ks[:, None])
        left = tl.load(a_scales + rows[:, None] * (K // 32) + groups[None, :])
        right = tl.load(b_scales + cols[:, None] * (K // 32) + groups[None, :])
        acc = tl.dot_scaled(x, left, "e4m3", y, right, "e4m3", acc)
    tl.store(c + rows[:, None] * N + cols[None, :], acc)


@triton.jit
def gemm_int4(a, b, scales, c, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """f16 [M, K] x 4-bit weights, eight along K in each i32 [K/8, N], with a scale for 128.

    Eight elements of the tile share each address.
    """
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)
        x = tl.load(a + rows[:, None] * K + ks[None, :])
        words = tl.load(b + (ks // 8)[:, None] * N + cols[None, :])
        codes = (words >> (ks % 8 * 4)[:, None]) & 15
        y = (codes - 8).to(tl.float16) * tl.load(scales + k // 128 * N + cols)[None, :]
        acc = tl.dot(x, y, acc)
    tl.store(c + rows[:, None] * N + cols[None, :], acc)


@triton.jit
def gemm_blocks(
    a,
    b,
    c,
    M,
    N,
    K,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    ACTIVATE: tl.constexpr,
    SPLIT: tl.constexpr,
):
    """ACTIVATE does arithmetic on A, which changes the split over warps. SPLIT ends in atomics."""
    row, col, first = tl.program_id(0) * BM, tl.program_id(1) * BN, tl.program_id(2) * BK
    pa = tl.make_block_ptr(a, (M, K), (K, 1), (row, first), (BM, BK), (1, 0))
    pb = tl.make_block_ptr(b, (K, N), (N, 1), (first, col), (BK, BN), (1, 0))
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, K, BK * SPLIT):
        x = tl.load(pa, boundary_check=(0, 1))
        if ACTIVATE:
            x = tl.exp2(x.to(tl.float32)).to(x.dtype)
        acc = tl.dot(x, tl.load(pb, boundary_check=(0, 1)), acc)
        pa, pb = tl.advance(pa, (0, BK * SPLIT)), tl.advance(pb, (BK * SPLIT, 0))
    if SPLIT == 1:
        pc = tl.make_block_ptr(c, (M, N), (N, 1), (row, col), (BM, BN), (1, 0))
        tl.store(pc, acc, boundary_check=(0, 1))
    else:
        rows, cols = (row + tl.arange(0, BM))[:, None], (col + tl.arange(0, BN))[None, :]
        tl.atomic_add(c + rows * N + cols, acc, mask=(rows < M) & (cols < N), sem="relaxed")


@triton.jit
def swap_axes(x, gain, out, n, B: tl.constexpr):
    """[batch, 1024, 24, 128] to [batch, 24, 1024, 128], from torch.compile's flat index."""
    i = tl.program_id(0) * B + tl.arange(0, B)
    d, token, head, batch = i % 128, i // 128 % 1024, i // 131072 % 24, i // 3145728
    value = tl.load(x + (d + 128 * head + 3072 * token + 3145728 * batch), mask=i < n)
    tl.store(out + i, value * tl.load(gain + d, mask=i < n), mask=i < n)


@triton.jit
def norm_backward(x, dy, weight, dx, dw, db, n, rows, B: tl.constexpr):
    """Several tiles live at once. No one op fills 128 registers, and together they do."""
    cols = tl.arange(0, B)
    gains = tl.load(weight + cols, mask=cols < n, other=0.0).to(tl.float32)
    dw_sum, db_sum = tl.zeros((B,), tl.float32), tl.zeros((B,), tl.float32)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        at = row * n + cols
        unit = tl.load(x + at, mask=cols < n, other=0.0).to(tl.float32)
        grad = tl.load(dy + at, mask=cols < n, other=0.0).to(tl.float32)
        scaled = gains * grad
        along, mean = tl.sum(unit * scaled, 0) / n, tl.sum(scaled, 0) / n
        tl.store(dx + at, scaled - unit * along - mean, mask=cols < n)
        dw_sum += grad * unit
        db_sum += grad
    tl.store(dw + tl.program_id(0) * n + cols, dw_sum, mask=cols < n)
    tl.store(db + tl.program_id(0) * n + cols, db_sum, mask=cols < n)


@triton.jit
def cumsum_columns(x, out, pitch, T: tl.constexpr, D: tl.constexpr):
    """A scan down the columns of a chunk, as linear attention makes of its gates."""
    at = (tl.program_id(0) * T + tl.arange(0, T))[:, None] * pitch + tl.arange(0, D)[None, :]
    tl.store(out + at, tl.cumsum(tl.load(x + at), 0))


@triton.jit
def append_cache(old, new, out, had, added, n, B: tl.constexpr):
    """[batch, had, 128] and [batch, added, 128] joined, from a flat index with run-time sizes."""
    i = tl.program_id(0) * B + tl.arange(0, B)
    d, token, batch = i % 128, i // 128 % (had + added), i // (128 * had + 128 * added)
    first = tl.load(old + (d + 128 * token + 128 * had * batch), (token < had) & (i < n), other=0.0)
    second = tl.load(
        new + (d + 128 * (token - had) + 128 * added * batch), (token >= had) & (i < n), other=0.0
    )
    tl.store(out + i, tl.where(token < had, first, second), i < n)


@triton.jit
def gemm_plain(
    a,
    b,
    c,
    M,
    N,
    K,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    B_TRANSPOSED: tl.constexpr,
):
    """What `gemm_rows` and `gemm_packed` are measured against: each tile's rows all exist."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)
        at = cols[None, :] * K + ks[:, None] if B_TRANSPOSED else ks[:, None] * N + cols[None, :]
        acc = tl.dot(tl.load(a + rows[:, None] * K + ks[None, :]), tl.load(b + at), acc)
    tl.store(c + rows[:, None] * N + cols[None, :], acc, mask=rows[:, None] < M)


@triton.jit
def gemm_interleaved(
    a, b, zeros, scales, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    """f16 [M, K] x 4-bit weights, eight along N in each i32 [K, N/8], in groups of 128 along K."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    packed = tl.program_id(1) * (BN // 8) + tl.arange(0, BN // 8)
    shifts = (tl.arange(0, BN) % 8 * 4)[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)
        x = tl.load(a + rows[:, None] * K + ks[None, :], mask=rows[:, None] < M, other=0.0)
        words = tl.load(b + ks[:, None] * (N // 8) + packed[None, :], mask=ks[:, None] < K, other=0)
        offsets = tl.load(zeros + k // 128 * (N // 8) + packed[None, :])
        for _ in tl.static_range(3):
            words, offsets = tl.interleave(words, words), tl.interleave(offsets, offsets)
        codes = ((words >> shifts) & 15) - ((offsets >> shifts) & 15)
        y = codes.to(tl.float16) * tl.load(scales + k // 128 * N + cols)[None, :]
        acc = tl.dot(x, y, acc)
    tl.store(c + rows[:, None] * N + cols[None, :], acc, mask=rows[:, None] < M)


@triton.jit
def attention_split(
    q, k, v, table, out, length, scale, D: tl.constexpr, BM: tl.constexpr, PAGE: tl.constexpr
):
    """BM queries against keys [pages, D/8, PAGE, 8] and values [pages, D, PAGE].

    Only the last page is loaded with a mask.
    """
    d, slots = tl.arange(0, D), tl.arange(0, PAGE)
    at = (tl.program_id(0) * BM + tl.arange(0, BM))[:, None] * D + d[None, :]
    query = tl.load(q + at)
    peak, total = tl.full((BM,), -float("inf"), tl.float32), tl.zeros((BM,), tl.float32)
    acc = tl.zeros((BM, D), tl.float32)
    for start in range(0, length, PAGE):
        base = tl.load(table + start // PAGE).to(tl.int64) * (D * PAGE)
        pk = k + base + (d // 8 * (PAGE * 8) + d % 8)[:, None] + slots[None, :] * 8
        pv = v + base + d[None, :] * PAGE + slots[:, None]
        cached = start + slots < length
        if start + PAGE > length:
            keys = tl.load(pk, mask=cached[None, :], other=0.0)
            values = tl.load(pv, mask=cached[:, None], other=0.0)
        else:
            keys, values = tl.load(pk), tl.load(pv)
        scores = tl.where(cached[None, :], tl.dot(query, keys) * scale, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        acc = tl.dot(weights.to(query.dtype), values, acc * decay[:, None])
        peak = new_peak
    tl.store(out + at, acc / total[:, None])


@triton.jit
def gemm_i8_scaled(
    a, b, a_scales, b_scales, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    """i8 [M, K] x [K, N] with a scale for each row and column. All offsets are i64."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM).to(tl.int64)
    cols = tl.program_id(1) * BN + tl.arange(0, BN).to(tl.int64)
    ks = tl.arange(0, BK).to(tl.int64)
    pa, pb = a + rows[:, None] * K + ks[None, :], b + ks[:, None] * N + cols[None, :]
    acc = tl.zeros((BM, BN), tl.int32)
    for _ in range(tl.cdiv(K, BK)):
        x = tl.load(pa, mask=(rows < M)[:, None] & (ks < K)[None, :])
        y = tl.load(pb, mask=(ks < K)[:, None] & (cols < N)[None, :])
        acc = tl.dot(x, y, acc, out_dtype=tl.int32)
        ks += BK
        pa += BK
        pb += BK * N
    left, right = tl.load(a_scales + rows, rows < M), tl.load(b_scales + cols, cols < N)
    inside = (rows < M)[:, None] & (cols < N)[None, :]
    result = acc.to(tl.float32) * left[:, None] * right[None, :]
    tl.store(c + rows[:, None] * N + cols[None, :], result, mask=inside)


@triton.jit
def gemm_fp8_wrapped(
    a, b, a_scales, b_scales, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    """`gemm_fp8_blocks` on any M and N, by `% M` and `% N`."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    sources, columns, ks = rows % M, cols % N, tl.arange(0, BK)
    pa, pb = a + sources[:, None] * K + ks[None, :], b + columns[None, :] * K + ks[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        x = tl.load(pa, mask=ks[None, :] < K - k, other=0.0)
        y = tl.load(pb, mask=ks[:, None] < K - k, other=0.0)
        left = tl.load(a_scales + sources * (K // 128) + k // 128)
        right = tl.load(b_scales + columns // 128 * (K // 128) + k // 128)
        acc += tl.dot(x, y) * left[:, None] * right[None, :]
        pa += BK
        pb += BK
    inside = (rows[:, None] < M) & (cols[None, :] < N)
    tl.store(c + rows[:, None] * N + cols[None, :], acc, mask=inside)


@triton.jit
def chunk_backward(
    v,
    dout,
    state,
    dstate,
    dscores,
    dq,
    dk,
    starts,
    V,
    T: tl.constexpr,
    D: tl.constexpr,
    BV: tl.constexpr,
):
    """Linear attention's gradients in one chunk of a packed sequence: three dots in one loop."""
    chunk, d = tl.program_id(0), tl.arange(0, D)
    rows = tl.load(starts + chunk) + tl.arange(0, T)
    inside = (rows < tl.load(starts + chunk + 1))[:, None]
    scores = tl.zeros((T, T), tl.float32)
    query_sum, key_sum = tl.zeros((T, D), tl.float32), tl.zeros((T, D), tl.float32)
    for start in range(0, V, BV):
        cols = start + tl.arange(0, BV)
        values = tl.load(v + rows[:, None] * V + cols[None, :], mask=inside, other=0.0)
        grad = tl.load(dout + rows[:, None] * V + cols[None, :], mask=inside, other=0.0)
        at = (chunk * D + d)[None, :] * V + cols[:, None]
        scores = tl.dot(grad, tl.trans(values), scores)
        query_sum = tl.dot(grad, tl.load(state + at), query_sum)
        key_sum = tl.dot(values, tl.load(dstate + at), key_sum)
    tl.store(dscores + rows[:, None] * T + tl.arange(0, T)[None, :], scores, mask=inside)
    tl.store(dq + rows[:, None] * D + d[None, :], query_sum, mask=inside)
    tl.store(dk + rows[:, None] * D + d[None, :], key_sum, mask=inside)
