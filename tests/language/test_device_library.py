"""The library's own formulas, against PyTorch and exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
from tile_kit import check, over_dtypes, run, sample
from xdsl_xpu.language.extra import libdevice

ULP = 32  # as in docs/numbers.md


@over_dtypes([np.float32, np.float64], [np.float32, np.float64])
def test_scaled_and_inverse_error_functions(device, dtype):
    torch, info = pytest.importorskip("torch"), np.finfo(dtype)
    small = np.exp(np.linspace(np.log(float(info.smallest_subnormal)), 0, 64))
    near_one = 1 - np.geomspace(float(info.epsneg), 0.5, 56)
    special = [0, -0.0, 1, -1, 0.5, 2, np.inf, np.nan]
    p = np.hstack([special, small, near_one, np.linspace(0.001, 0.999, 128)]).astype(dtype)
    x = p * np.resize(dtype([1, -1]), 256)
    any_size = np.hstack([-np.inf, special[:7], np.linspace(-28, 28, 216), np.logspace(1, 36, 32)])
    inputs = x, p, any_size.astype(dtype)

    def kernel(x, p, any_size):
        inverses = libdevice.erfinv(x), libdevice.normcdfinv(p), libdevice.erfcinv(p + p)
        return *inverses, libdevice.erfcx(any_size)

    x, p, any_size = (torch.from_numpy(each).double() for each in inputs)
    quantiles = torch.special.ndtri(p)
    expected = x.erfinv(), quantiles, quantiles / -math.sqrt(2), torch.special.erfcx(any_size)
    # PyTorch rounds the square in erfcx of a negative number.
    slack = 0, 0, 0, (any_size.clamp(-28, 0) ** 2).numpy() * (dtype is np.float64)
    for found, exact, more in zip(
        run(kernel, inputs, [inputs[0]] * 4), expected, slack, strict=True
    ):
        with np.errstate(all="ignore"):
            exact = exact.numpy().astype(dtype)
            is_near = abs(found - exact) <= (ULP + more) * np.spacing(abs(exact))
        np.testing.assert_array_equal(found[~is_near], exact[~is_near])


def neighbours(number, dtype):
    """The floats at or below a number, and at or above it."""
    with np.errstate(over="ignore"):
        nearest = dtype(float(number))
        around = [np.nextafter(nearest, dtype(end)) for end in (-np.inf, nearest, np.inf)]
    exact = Fraction(number)
    below, above = (
        [x for x in around if float(x) <= exact],
        [x for x in around if float(x) >= exact],
    )
    return below[-1], above[0]


def test_directed_conversions(device):
    integers = {"int": np.int32, "uint": np.uint32, "ll": np.int64, "ull": np.uint64}
    sources = {name: sample(dtype, 32) for name, dtype in integers.items()}
    for values in sources.values():
        values[:4] = np.iinfo(values.dtype).min, np.iinfo(values.dtype).max, 0, 2**24 + 1
    sources["double"] = sample(np.float64, 32)
    sources["double"][:6] = 1e300, -1e300, 1e-300, -1e-300, 0.5, 3e-45
    results = {"float": np.float32, "double": np.float64}
    cases = [(name, "float") for name in sources] + [("ll", "double"), ("ull", "double")]

    def kernel(*tiles):
        return [
            getattr(libdevice, f"{source}2{result}_{mode}")(tile)
            for (source, result), tile in zip(cases, tiles, strict=True)
            for mode in ("rd", "ru", "rz")
        ]

    expected = []
    for source, result in cases:
        values = sources[source]
        down, up = np.array([neighbours(n, results[result]) for n in values.tolist()]).T
        expected += [down, up, np.where(values > 0, down, up)]
    check(kernel, [sources[source] for source, _ in cases], expected)


def test_functions_of_words(device):
    x, y, z = (sample(np.int32, 32, seed=n) for n in range(3))
    real = sample(np.float64, 32)

    def kernel(x, y, z, a, b, real):
        words = libdevice.double2hiint(real), libdevice.double2loint(real)
        products = libdevice.mul24(x, y), libdevice.mul24(a, b)
        sums = libdevice.sad(x, y, a), libdevice.sad(a, b, a)
        return (
            libdevice.byte_perm(x, y, z),
            *products,
            *sums,
            *words,
            libdevice.hiloint2double(*words),
        )

    a, b = x.view(np.uint32), y.view(np.uint32)
    selectors = z[:, None] >> np.arange(0, 16, 4) & 7
    permuted = np.take_along_axis(np.stack([x, y], 1).view(np.uint8), selectors, 1).view(np.int32)
    low = [n % 2**24 for n in (x, y)]
    products = math.prod(np.where(n < 2**23, n, n - 2**24) for n in low), math.prod(low).view("u4")
    sums = [(abs(m.astype("i8") - n) + a).astype(m.dtype) for m, n in [(x, y), (a, b)]]
    words = real.view(np.int32)[1::2], real.view(np.int32)[::2]
    check(kernel, [x, y, z, a, b, real], [permuted.ravel(), *products, *sums, *words, real])


@pytest.mark.devices("interpret", "cpu", pytest.param("simulate:pvc", marks=pytest.mark.wide))
@over_dtypes([np.float32], [np.float32, np.float64])
@pytest.mark.parametrize("names", ["j0 y1 cyl_bessel_i1", "j1 y0 cyl_bessel_i0"])
def test_bessel_functions(device, dtype, names):
    mpmath, info = pytest.importorskip("mpmath"), np.finfo(dtype)
    ends = float(info.smallest_subnormal), float(info.max)
    special = [0, np.inf, -np.inf, np.nan, -3, -50, 9, 20, *ends, 91.8, 713.9]
    sizes = np.exp(np.linspace(*np.log(ends), 38)[1:-1])
    x = np.hstack([special, sizes, np.linspace(0.2, 24, 80)]).astype(dtype)

    def exact(kind, order, x):
        if np.isnan(x) or (kind == "y" and x <= 0):
            return -np.inf if x == 0 else np.nan
        if kind == "i" and abs(x) > 800:
            return np.inf * (np.sign(x) if order else 1)
        return 0 if np.isinf(x) else float(getattr(mpmath, f"bessel{kind}")(order, x))

    def kernel(x):
        return [getattr(libdevice, name)(x) for name in names.split()]

    for name, found in zip(names.split(), run(kernel, [x], [x] * 3), strict=True):
        with np.errstate(all="ignore"):
            expected = np.array([exact(name[-2], int(name[-1]), n) for n in x.tolist()], dtype)
            height = np.where((abs(x) > 0.5) & (name[-2] != "i"), abs(x) ** -0.5, 0).astype(dtype)
            is_near = abs(found - expected) <= ULP * np.spacing(np.maximum(abs(expected), height))
        np.testing.assert_array_equal(found[~is_near], expected[~is_near], f"{name}({x[~is_near]})")
