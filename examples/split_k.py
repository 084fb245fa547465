"""A matmul with a small result and a long K: several programs add their parts to each tile."""

import numpy as np
import xdsl_xpu as triton
import xdsl_xpu.language as tl


@triton.jit
def split_k_matmul(a, b, c, M, N, K, BLOCK: tl.constexpr):
    """Adds a @ b to c. The grid's third axis shares out the steps along K."""
    span = tl.arange(0, BLOCK)
    rows = tl.program_id(0) * BLOCK + span[:, None]
    columns = tl.program_id(1) * BLOCK + span[None, :]
    part = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(tl.program_id(2) * BLOCK, K, tl.num_programs(2) * BLOCK):
        k = start + span
        x = tl.load(a + rows * K + k[None, :], (rows < M) & (k[None, :] < K))
        y = tl.load(b + k[:, None] * N + columns, (k[:, None] < K) & (columns < N))
        part = tl.dot(x, y, part)
    # No program reads c, so the additions need no order, and cost no fence.
    tl.atomic_add(c + rows * N + columns, part, (rows < M) & (columns < N), sem="relaxed")


def main():
    M, N, K, BLOCK, SPLITS = 40, 64, 2000, 32, 8
    random = np.random.default_rng(0)
    a = random.normal(size=(M, K)).astype(np.float16)
    b = random.normal(size=(K, N)).astype(np.float16)
    c = np.zeros((M, N), np.float32)
    split_k_matmul[(triton.cdiv(M, BLOCK), triton.cdiv(N, BLOCK), SPLITS)](a, b, c, M, N, K, BLOCK)
    np.testing.assert_allclose(c, a.astype(np.float64) @ b, atol=1e-3)
    print(f"{SPLITS} programs per tile agree with NumPy.")


if __name__ == "__main__":
    main()
