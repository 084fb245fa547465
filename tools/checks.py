# pyright: basic, reportIndexIssue=false
"""Kernels with known answers, for `xpu-info --check`. Small integers make every result exact."""

from collections.abc import Iterator

import numpy as np

from .. import language as tl
from ..core.errors import TritonError
from ..runtime.jit import jit


@jit
def _product(a, b, c, N: tl.constexpr):
    at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at)))


@jit
def _padded_product(a, b, c, rows, N: tl.constexpr):
    left = tl.make_tensor_descriptor(a, [rows, N], [N, 1], [N, N])
    right = tl.make_tensor_descriptor(b, [rows, N], [N, 1], [N, N])
    result = tl.make_tensor_descriptor(c, [rows, N], [N, 1], [N, N])
    result.store([0, 0], tl.dot(left.load([0, 0]), right.load([0, 0])))


@jit
def _tally(values, counts, sums, N: tl.constexpr):
    value = tl.load(values + tl.program_id(0) * N + tl.arange(0, N))
    tl.atomic_add(counts + value, 1)
    tl.atomic_add(sums + value, value.to(tl.float32))


def _check_dpas(random):
    for operand, result in ((np.float16, np.float32), (np.int8, np.int32)):
        a, b = random.integers(-8, 8, (2, 32, 32)).astype(operand)
        _product[(1,)](a, b, c := np.zeros((32, 32), result), 32)
        yield c, a.astype(result) @ b.astype(result)


def _check_block_io(random):
    a, b = random.integers(-8, 8, (2, 32, 32)).astype(np.float16)
    expected = np.full((32, 32), -1, np.float32)
    _padded_product[(1,)](a, b, c := expected.copy(), 21, 32)
    expected[:21] = a[:21, :21].astype(np.float32) @ b[:21].astype(np.float32)
    yield c, expected


def _check_atomics(random):
    values = random.integers(0, 8, 64 * 128, np.int32)
    _tally[(64,)](values, counts := np.zeros(8, np.int32), sums := np.zeros(8, np.float32), 128)
    yield counts, np.bincount(values)
    yield sums, np.bincount(values, values)


def run_checks() -> Iterator[tuple[str, str]]:
    """Each check's name, and what went wrong in it, on the current device."""
    checks = {"DPAS": _check_dpas, "block IO": _check_block_io, "atomics": _check_atomics}
    for name, check in checks.items():
        try:
            wrong = sum(np.sum(found != right) for found, right in check(np.random.default_rng(0)))
            yield name, f"{wrong} elements are wrong" if wrong else ""
        except TritonError as error:
            yield name, str(error)
