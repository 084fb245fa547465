import numpy as np
import pytest
import torch
from ops_cases import assert_near, unpack_int4
from xdsl_xpu import dequantize_mx, ops, quantize_mx

pytestmark = pytest.mark.devices("cpu", "gpu")
MX = {"mxfp4": "e2m1", "mxfp8": "e4m3"}
PRODUCTS = [("mxfp4", "mxfp8", None), ("fp8", "fp8", None), ("fp8", "fp8", 48)]


def sample(rows, columns=96):
    torch.manual_seed(rows)
    return torch.randn(rows, columns) * torch.rand(rows, 1) * 9


def unpacked(format, values, scales):
    if format in MX:
        codes = values.view(torch.uint8).numpy()
        return torch.from_numpy(dequantize_mx(codes, scales.numpy(), MX[format])).double()
    scales = scales.double().view(len(values), -1, 1)
    return (values.double().unflatten(1, (scales.shape[1], -1)) * scales).flatten(1)


@pytest.mark.parametrize("format", MX)
def test_mx_has_the_bits_of_the_host_quantizer(device, format):
    x = sample(37)
    x[0], x[1, 3], x[2, 40], x[3], x[4] = 0, torch.inf, torch.nan, x[3] * 1e-39, x[4] * 1e36
    x[5] = (torch.arange(96) % 32 - 8) / 4  # every tie of e2m1
    values, scales = ops.quantize(x, format)
    expected = quantize_mx(x.numpy(), MX[format])
    np.testing.assert_array_equal(values.view(torch.uint8), expected[0])
    np.testing.assert_array_equal(scales, expected[1])


@pytest.mark.parametrize(("format", "size"), [("int8", None), ("fp8", None), ("fp8", 48)])
def test_the_peak_becomes_the_largest_code(device, format, size):
    x = sample(37)
    x[0] = 0
    values, scales = ops.quantize(x, format, size)
    groups = x.view(37, -1, size or 96)
    expected = groups.abs().amax(2, keepdim=True) / (127 if format == "int8" else 448)
    codes = (groups / expected).nan_to_num().flatten(1)
    codes = codes.round() if format == "int8" else codes.to(torch.float8_e4m3fn)
    assert torch.equal(scales, expected.view(scales.shape))
    assert torch.equal(values.float(), codes.float())


def test_int4_is_within_half_a_step(device):
    x = sample(37)
    x[0] = 3
    packed, both = ops.quantize(x, "int4", 32)
    groups = x.view(37, 3, 32)
    step = (groups.amax(2) - groups.amin(2)) / 15
    assert_near(both[..., 0].T, step)
    error = (unpack_int4(packed, both, 32) - x).view(37, 3, 32).abs()
    assert (error <= step[..., None] * 0.5001).all()


def check_product(rows, left, right, size):
    a, b = ops.quantize(sample(rows), left, size), ops.quantize(sample(37), right, size)
    assert_near(ops.scaled_matmul(*a, *b), unpacked(left, *a) @ unpacked(right, *b).T)


@pytest.mark.parametrize(("left", "right", "size"), PRODUCTS)
def test_scaled_matmul(device, left, right, size):
    check_product(37, left, right, size)


@pytest.mark.wide
@pytest.mark.devices("cpu", "simulate:pvc", "gpu")
@pytest.mark.parametrize("rows", [1, 37])
@pytest.mark.parametrize(("left", "right", "size"), [*PRODUCTS, ("mxfp8", "mxfp4", None)])
def test_scaled_matmul_everywhere(device, rows, left, right, size):
    check_product(rows, left, right, size)


@pytest.mark.wide
@pytest.mark.devices("simulate:pvc")
def test_integer_formats_as_gpu_code(device):
    test_int4_is_within_half_a_step(device)
    test_the_peak_becomes_the_largest_code(device, "int8", None)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("shape", "outputs", "size", "dtype"),
    [
        ((576,), 130, 32, torch.float32),
        ((1, 256), 64, 128, torch.float32),
        ((2, 3, 144), 37, 48, torch.float32),
        ((3, 80), 5, 16, torch.bfloat16),
    ],
)
def test_int4_for_a_few_rows(device, shape, outputs, size, dtype):
    packed, both = ops.quantize(sample(outputs, shape[-1]).to(dtype), "int4", size)
    x = torch.randn(shape[::-1]).permute(*reversed(range(len(shape)))).to(dtype)
    expected = x.double() @ unpack_int4(packed, both, size).double().T
    assert_near(ops.linear_int4(x, packed, both, size), expected)
    shifted = torch.empty(packed.numel() + 1, dtype=torch.uint8)[1:].view(packed.shape)
    assert_near(ops.linear_int4(x, shifted.copy_(packed), both, size), expected)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("left", MX)
def test_mxfp4_for_a_few_rows(device, left):
    check_product(3, left, "mxfp4", None)
    a, (b, scales) = ops.quantize(sample(1) * 1e30, left), ops.quantize(sample(37), "mxfp4")
    scales[0], scales[1, 2] = 0, 255
    scales[2:] -= 100
    a[1].add_(20)
    found, expected = ops.scaled_matmul(*a, b, scales), unpacked("mxfp4", b, scales)
    expected = (unpacked(left, *a) @ expected.T).float()
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=0, equal_nan=True)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("depth", [576, 2048 + 70])
def test_one_row_with_a_last_step_of_its_own(device, depth):
    x, (w, scales) = sample(1, depth), ops.quantize(sample(37, depth), "int8")
    assert_near(ops.linear_int8(x, w, scales), x.double() @ (w * scales[:, None]).double().T)
