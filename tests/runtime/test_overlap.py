"""A program's accesses happen in order, also when one array is passed as two arguments."""

import numpy as np
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl
from launch_kit import fresh
from numpy.testing import assert_array_equal

N = 256


@xpu.jit
def reverse(x, out, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + i, tl.load(x + N - 1 - i))


@xpu.jit
def matvec(a, x, y):
    i = tl.arange(0, 32)
    products = tl.load(a + i[:, None] * 32 + i[None, :]) * tl.load(x + i[None, :])
    tl.store(y + i[:, None], tl.sum(products, 1, keep_dims=True))


@xpu.jit
def write_then_read(arrays, N: tl.constexpr):
    written, read, out = arrays
    i = tl.arange(0, N)
    for step in range(2):
        tl.store(written + i, i + step)
        tl.store(out + step * N + i, tl.load(read + (i * 5) % N))


def test_a_reversal_in_place(device):
    reverse[1,](x := np.arange(N, dtype=np.int32), x, N)
    assert_array_equal(x, np.arange(N)[::-1])


def test_views_that_overlap_in_part(device):
    x = xpu.to_device(np.arange(N + 16, dtype=np.int32))
    reverse[1,](x[:N], x[16:], N)
    assert_array_equal(x.numpy(), [*range(16), *reversed(range(N))])


def test_a_matrix_vector_product_in_place(device):
    rng = np.random.default_rng(0)
    a, x = (rng.integers(-3, 4, shape).astype(np.float32) for shape in [(32, 32), 32])
    want = a @ x
    matvec[1,](a, x, x)
    assert_array_equal(x, want)


def test_a_load_sees_the_store_through_another_argument(device):
    torch = pytest.importorskip("torch")
    x, out = torch.zeros(N, dtype=torch.int32), np.zeros((2, N), np.int32)
    write_then_read[1,]((x, x.view(16, 16).T, out), N)
    assert_array_equal(out, np.arange(N) * 5 % N + [[0], [1]])


@pytest.mark.devices("simulate:pvc")
def test_only_a_launch_with_overlap_gets_the_barrier(device):
    kernel, x = fresh(reverse), np.arange(2 * N, dtype=np.int32)
    apart, in_place = kernel[1,](x[:N], x[N:], N), kernel.warmup(x, x, N)
    assert "barrier" not in apart.asm["planned"] and apart.metadata.assumes_disjoint
    assert "barrier" in in_place.asm["planned"] and not in_place.metadata.assumes_disjoint
    assert kernel[1,](x[:N], x[N:], N) is apart and kernel[1,](x, x, N) is in_place
    apart[1,](x, x)
    assert_array_equal(x[:N], np.arange(N))
