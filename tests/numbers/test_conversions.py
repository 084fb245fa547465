"""Conversions against ml_dtypes: every narrow value, and each side of every rounding boundary."""

import ml_dtypes
import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl

BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
BYTES = [E4M3, E5M2, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz]
NARROW = [np.float16, BF16, *BYTES]
FLOATS = [np.float64, np.float32, *NARROW]

pytestmark = [
    pytest.mark.devices("interpret", "cpu", "simulate:pvc", "simulate:cri"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


@triton.jit
def convert_to_each(x, outputs, ROUNDING: tl.constexpr, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offsets)
    for n in tl.static_range(len(outputs)):
        converted = values.to(outputs[n].dtype.element_ty, fp_downcast_rounding=ROUNDING)
        tl.store(outputs[n] + offsets, converted)


def convert(device, values, dtypes, rounding=None):
    block = 1 << 16 if device == "interpret" else 128  # quick to run, or quick to build
    padded = np.resize(values, triton.cdiv(values.size, block) * block)
    outputs = tuple(np.zeros(padded.size, dtype) for dtype in dtypes)
    convert_to_each[(padded.size // block,)](padded, outputs, rounding, block, num_warps=2)
    return [output[: values.size] for output in outputs]


def size(dtype):
    return np.dtype(dtype).itemsize


def every_value(dtype):
    return np.arange(256 ** size(dtype)).astype(f"u{size(dtype)}").view(dtype)


def magnitudes(dtype):
    values = np.abs(every_value(dtype).astype(np.float64))
    return np.unique(values[np.isfinite(values)])


def samples(source):
    """All of a narrow type. Of a wide one, each narrower value and tie, and their neighbours."""
    if size(source) <= 2:
        return every_value(source)
    exact = [np.append(magnitudes(d), 2.0 ** ml_dtypes.finfo(d).maxexp) for d in NARROW]
    if source is np.float64:
        bits = np.random.default_rng(0).integers(0, 0x7F800000, 2048, np.uint32)
        exact.append(np.sort(np.concatenate([bits, bits + 1])).view(np.float32).astype(source))
    points = np.concatenate([*exact, *[(each[1:] + each[:-1]) / 2 for each in exact]])
    points = np.unique(np.append(points, [np.inf, np.finfo(source).max]).astype(source))
    near = [points, np.nextafter(points, source(0)), np.nextafter(points, source(np.inf))]
    least_nan = (source(np.inf).view(f"u{size(source)}") + 1).view(source)
    values = np.concatenate([*near, np.array([np.nan, least_nan], source)])
    return np.concatenate([values, -values])


def to_nearest(values, dtype):
    exact = values.astype(np.float64)
    if size(dtype) == 1:
        largest = float(ml_dtypes.finfo(dtype).max)
        exact = np.clip(exact, -largest, largest)
    return exact.astype(dtype)


def toward_zero(values, dtype):
    nearest = to_nearest(values, dtype)
    too_far = np.abs(nearest.astype(np.float64)) > np.abs(values.astype(np.float64))
    stepped = (nearest.view(f"u{size(dtype)}") - too_far).view(dtype).astype(np.float64)
    # A format without -0 has NaN one step short of its least negative value.
    return np.where(too_far & np.isnan(stepped), 0, stepped).astype(dtype)


def assert_same(found, expected, inputs):
    """Bit for bit, but any NaN stands for another."""
    bits = f"u{found.itemsize}"
    wrong = found.view(bits) != expected.view(bits)
    wrong &= ~(np.isnan(found.astype(np.float64)) & np.isnan(expected.astype(np.float64)))
    assert not wrong.any(), (
        f"{inputs.dtype} {inputs[wrong][:5].astype(np.float64).tolist()} to {found.dtype}: "
        f"{found[wrong][:5]} instead of {expected[wrong][:5]}; {wrong.sum()} are wrong"
    )


@pytest.mark.parametrize("source", FLOATS)
def test_rounding_to_nearest_even(device, source):
    values, results = samples(source), [dtype for dtype in FLOATS if dtype is not source]
    for found, dtype in zip(convert(device, values, results), results, strict=True):
        assert_same(found, to_nearest(values, dtype), values)


@pytest.mark.parametrize("source", FLOATS[:4])
def test_rounding_toward_zero(device, source):
    values, results = samples(source), [dtype for dtype in FLOATS if size(dtype) < size(source)]
    for found, dtype in zip(convert(device, values, results, "rtz"), results, strict=True):
        assert_same(found, toward_zero(values, dtype), values)


@pytest.mark.devices("interpret", "cpu", "simulate:pvc")
@pytest.mark.parametrize("source", [np.int32, np.uint32, np.int64, np.uint64])
def test_integers_round_once(device, source):
    """Each value is a tie between two bf16 values, or one off it, which f32 would not notice."""
    limits, pairs = np.iinfo(source), [(0, 0), (1, 1), (255, 255)]
    for unit in [1 << shift for shift in range(2, limits.bits - 8)]:
        for low in (128 * unit, 129 * unit, 255 * unit):
            tie, even = low + unit // 2, low + (low & unit)
            pairs += [(tie - 1, low), (tie, even), (tie + 1, low + unit)]
    if limits.min:
        pairs += [(-value, -rounded) for value, rounded in pairs[1:]] + [(limits.min, limits.min)]
    pairs.append((limits.max, limits.max + 1))
    values = np.array([value for value, _ in pairs], source)
    brain, *others = convert(device, values, [BF16, np.float16, E5M2])
    assert_same(brain, np.array([float(rounded) for _, rounded in pairs]).astype(BF16), values)
    for found in others:
        assert_same(found, to_nearest(values, found.dtype), values)


@pytest.mark.devices("interpret", "cpu", "simulate:pvc")
@pytest.mark.parametrize("source", [np.float64, np.float32, np.float16, BF16, E5M2])
def test_floats_to_integers_saturate(device, source):
    edges = [0.0, 0.75, 1.5, 127.0, 128.0, 256.0, 4e4, 2.0**31, 2.0**32, 2.0**63, 2.0**64, np.inf]
    values = np.array([np.nan, *edges, *np.negative(edges)]).astype(source)
    integers = [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64, np.uint64]
    for found in convert(device, values, integers):
        limits = np.iinfo(found.dtype)
        exact = values[1:].astype(np.float64).tolist()
        expected = [0] + [int(min(max(value, limits.min), limits.max)) for value in exact]
        assert found.tolist() == expected, found.dtype


def test_values_that_other_compilers_got_wrong(device):
    def converted(values, source, result):
        results = [dtype for dtype in FLOATS if dtype is not source]  # a kernel that is built
        return convert(device, np.array(values, source), results)[results.index(result)].astype(
            float
        )

    check = np.testing.assert_array_equal
    check(converted([300, 1000, np.inf, np.nan], np.float16, E4M3), [288, 448, 448, np.nan])
    check(converted([1.0625 + 2**-20], np.float32, E4M3), [1.125])
    check(converted(np.uint8([0x7F]).view(E4M3), E4M3, np.float32), [np.nan])
    check(converted(np.uint8([0x7C]).view(E5M2), E5M2, np.float32), [np.inf])


def test_a_scalar_argument_is_rounded_to_bf16(device):
    @triton.jit
    def kernel(out, x):
        tl.store(out, x.to(tl.bfloat16))

    out = np.zeros(1, BF16)
    kernel[(1,)](out, 1 + 3 * 2**-8)
    assert out[0] == 1.015625


def test_float8e4b15(device):
    """It is e4m3 with a bias that is greater by 8, and without NaN."""

    @triton.jit
    def kernel(codes, wide, x, nearest, cut):
        i = tl.arange(0, 256)
        tl.store(wide + i, tl.load(codes + i, i != 3, -0.5).to(tl.float32))
        tl.store(nearest + i, tl.load(x + i))
        tl.store(cut + i, tl.load(x + i).to(tl.float8e4b15, "rtz"))

    codes = np.arange(256, dtype=np.uint8)
    values = codes.view(ml_dtypes.float8_e4m3fn).astype(np.float32) / 256
    values[[0x7F, 0xFF]] = 1.875, -1.875
    ties = (values[:126] + values[1:127]) / 2
    x = np.hstack([ties, -np.nextafter(ties, 9), np.float32([1.9, -np.inf, -0.0, 1e-30])])
    wide, nearest, cut = np.zeros(256, np.float32), np.zeros_like(codes), np.zeros_like(codes)
    given, *results = (triton.reinterpret(each, tl.float8e4b15) for each in (codes, nearest, cut))
    kernel[(1,)](given, wide, x, *results)
    np.testing.assert_array_equal(wide, np.where(codes == 3, -0.5, values))
    rounded = (x.clip(-1.75, 1.75) * 256).astype(ml_dtypes.float8_e4m3fn)
    np.testing.assert_array_equal(nearest, rounded.view(np.uint8))
    np.testing.assert_array_equal(cut, [*codes[:126], *codes[128:254], 0x7E, 0xFE, 0x80, 0])
