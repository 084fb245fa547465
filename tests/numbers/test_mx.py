"""The host's MX helpers, against ml_dtypes and the OCP specification."""

import ml_dtypes
import numpy as np
import pytest
from xdsl_xpu import dequantize_mx, quantize_mx
from xdsl_xpu.runtime.mxfp import MXFP4Tensor, MXScaleTensor, fp8e8m0_to_float32

#: Each format's type, and the exponent of its largest value.
FORMATS = {
    "e2m1": (ml_dtypes.float4_e2m1fn, 2),
    "e4m3": (ml_dtypes.float8_e4m3fn, 8),
    "e5m2": (ml_dtypes.float8_e5m2, 15),
}


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("name", FORMATS)
def test_round_trip_follows_the_specification(name, axis):
    dtype, top = FORMATS[name]
    random = np.random.default_rng(0)
    groups = random.normal(size=(5, 3, 32)) * 2.0 ** random.integers(-60, 60, (5, 3, 1))
    exponents = np.floor(np.log2(np.abs(groups).max(-1, keepdims=True))) - top
    largest = float(ml_dtypes.finfo(dtype).max)
    rounded = np.clip(groups / 2**exponents, -largest, largest).astype(dtype).astype(float)

    elements, scales = quantize_mx(np.moveaxis(groups.reshape(5, 96), -1, axis), name, axis)
    np.testing.assert_array_equal(scales, exponents[..., 0] + 127)
    assert elements.flags.c_contiguous and scales.flags.c_contiguous
    found = np.moveaxis(dequantize_mx(elements, scales, name, axis), axis, -1)
    np.testing.assert_array_equal(found, (rounded * 2**exponents).reshape(5, 96))


def test_the_first_of_two_values_takes_the_low_bits():
    elements, scales = quantize_mx([0.5, -6] + [0] * 30, "e2m1")
    assert (elements.tolist(), scales.tolist()) == ([0xF1] + [0] * 15, [127])


def test_zero_and_infinite_groups():
    values = np.zeros((3, 32))
    values[1:, 0] = np.inf, np.nan
    elements, scales = quantize_mx(values, "e4m3")
    assert scales.ravel().tolist() == [0, 255, 255]
    np.testing.assert_array_equal(
        dequantize_mx(elements, scales, "e4m3")[:, 1], [0, np.nan, np.nan]
    )


def test_bad_input_says_what_is_expected():
    with pytest.raises(ValueError, match="e2m1, e4m3, e5m2"):
        quantize_mx(np.zeros(32), "fp4")
    with pytest.raises(ValueError, match="multiple of 32 long, but is 48"):
        quantize_mx(np.zeros(48), "e2m1")
    with pytest.raises(ValueError, match=r"shape \(4, 2\), but have \(2, 4\)"):
        dequantize_mx(np.zeros((4, 32), np.uint8), np.zeros((2, 4), np.uint8), "e2m1")
    with pytest.raises(ValueError, match="must be bytes, but are float64"):
        dequantize_mx(np.zeros(32), np.zeros(1, np.uint8), "e4m3")


def test_tritons_tensors_of_fp4_and_of_scales():
    torch = pytest.importorskip("torch")
    x = torch.linspace(-7, 7, 57).reshape(3, 19)
    fp4, expected = MXFP4Tensor(x), x.numpy().astype(ml_dtypes.float4_e2m1fn)
    np.testing.assert_array_equal(fp4.to(torch.float32), expected.astype(np.float32))
    codes = expected.view(np.uint8)
    assert fp4.to_packed_tensor(0).tolist() == [list(codes[0] | codes[1] << 4), list(codes[2])]
    np.testing.assert_array_equal(
        fp4.unpack_packed_tensor(fp4.to_packed_tensor(1), 1, x.shape), codes
    )
    assert MXFP4Tensor(size=(999,)).random().data.unique().tolist() == list(range(16))

    scales = MXScaleTensor(torch.tensor([0.3, 4, 1e-45, 0, -1, np.inf]))
    np.testing.assert_array_equal(scales.to(torch.float32), [0.25, 4, 2.0**-127, *[np.nan] * 3])
    drawn = MXScaleTensor(size=999).random(0.5, 2.0).data
    assert fp8e8m0_to_float32(drawn).unique().tolist() == [0.5, 1, 2]
