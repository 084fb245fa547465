import pytest
import torch
from ops_cases import CASES, assert_near, in_f64, is_float

#: One of each kernel and each loader. GPU code is slow to build, so the rest are wide.
SIMULATED = {
    "swiglu": torch.bfloat16,
    "layer_norm": torch.float32,
    "rope_neox": torch.float16,
    "router": torch.float32,
    "linear": torch.float16,
    "linear_int4_row": torch.bfloat16,
    "attention_causal": torch.float16,
}
NARROW = (torch.float16, torch.bfloat16)


def check_values(name, dtype):
    case = CASES[name]
    arguments = case.arguments(dtype)
    found = case.ours(*arguments)
    assert name.startswith("router") or found.dtype == dtype
    assert_near(found, case.reference(*in_f64(arguments)))


def check_gradients(name, dtype):
    case = CASES[name]
    ours = [x.clone() if is_float(x) else x for x in case.arguments(dtype)]
    exact = in_f64(ours)
    learned = [n for n, x in enumerate(ours) if is_float(x) and (n == 0 or "rope" not in name)]
    for n in learned:
        ours[n].requires_grad_()
        exact[n].requires_grad_()
    found, expected = case.ours(*ours), case.reference(*exact)
    grad = torch.randn_like(found)
    found = torch.autograd.grad(found, [ours[n] for n in learned], grad)
    expected = torch.autograd.grad(expected, [exact[n] for n in learned], grad.double())
    assert [each.dtype for each in found] == [ours[n].dtype for n in learned]
    assert_near(found, expected, dtype)


@pytest.mark.devices("cpu", "gpu")
@pytest.mark.parametrize("name", CASES)
def test_f32(device, name):
    check_values(name, torch.float32)


@pytest.mark.devices("interpret", "gpu")
@pytest.mark.parametrize("name", [name for name in CASES if CASES[name].order == 1])
def test_f32_gradients(device, name):
    check_gradients(name, torch.float32)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("name", ["layer_norm", "gemm", "attention_causal"])
def test_compiled_gradients(device, name):
    check_gradients(name, torch.float32)


@pytest.mark.devices("cpu", "simulate:pvc", "gpu")
@pytest.mark.parametrize("name", SIMULATED)
def test_each_kernel(device, name):
    check_values(name, SIMULATED[name])


@pytest.mark.wide
@pytest.mark.devices("cpu", "simulate:pvc", "gpu")
@pytest.mark.parametrize("dtype", [torch.float32, *NARROW], ids=["f32", "f16", "bf16"])
@pytest.mark.parametrize("name", CASES)
def test_all_types(device, name, dtype):
    check_values(name, dtype)


@pytest.mark.wide
@pytest.mark.devices("cpu", "simulate:pvc", "gpu")
@pytest.mark.parametrize("dtype", [torch.float32, *NARROW], ids=["f32", "f16", "bf16"])
@pytest.mark.parametrize("name", [name for name in CASES if CASES[name].order])
def test_all_gradients(device, name, dtype):
    check_gradients(name, dtype)
