"""The kernels that Inductor writes."""

import pytest
import torch
import torch.nn.functional as F
import xdsl_xpu
from compiling import agree, compiled, leaf
from torch._inductor.choices import InductorChoices
from torch._inductor.virtualized import V
from xdsl_xpu.compat.inductor import patches


def block(x, weight, index):
    hidden = F.gelu(F.layer_norm(x[index], weight.shape, weight))
    return hidden.softmax(-1), hidden.var(0), (hidden.T * 2).contiguous()


@pytest.mark.devices("cpu", "simulate:bmg", pytest.param("interpret", marks=pytest.mark.wide))
def test_forward_and_backward(device):
    agree(compiled(block), block, leaf(9, 70), leaf(70), torch.tensor([1, 8, 1, -2, 3] * 3))


def test_dynamic_shapes_compile_once():
    def normalized(x):
        return x * x.square().mean(-1, keepdim=True).rsqrt()

    fast = compiled(normalized, dynamic=True)
    agree(fast, normalized, leaf(5, 33))
    with torch.compiler.set_stance("fail_on_recompile"):
        agree(fast, normalized, leaf(130, 1500))


def test_a_saved_scalar_may_hold_its_gradient():
    agree(compiled(torch.special.erfcx), torch.special.erfcx, leaf(()))


def test_bfloat16_is_computed_in_float32():
    x = torch.randn(4, 300).bfloat16()
    agree(compiled(lambda x: x.exp().sum(1)), lambda x: x.float().exp().sum(1).bfloat16(), x)


def test_random_numbers_follow_the_seed():
    draw = compiled(lambda x: (F.dropout(x, 0.25), torch.randn_like(x)))
    (kept, normal), (other, _) = draw(x := torch.ones(20_000)), draw(x)
    assert abs(kept.eq(0).float().mean() - 0.25) < 0.02 and not kept.equal(other)
    assert abs(normal.mean()) < 0.03 and abs(normal.std() - 1) < 0.03
    torch.manual_seed(0)
    assert draw(x)[0].equal(kept)


def test_an_index_out_of_range_raises():
    gather, x = compiled(lambda x, index: x[index] + 1), torch.arange(8.0)
    with pytest.raises(xdsl_xpu.KernelAssertionError, match="index out of bounds"):
        gather(x, torch.tensor([1, 1 << 40]))
    assert gather(x, torch.tensor([1, -1])).tolist() == [2, 8]


@pytest.mark.wide
def test_max_autotune_tries_the_gemm_templates():
    def layer(x, w, bias):
        return torch.addmm(bias, x, w).relu()

    fast = compiled(layer, options={"max_autotune": True, "max_autotune_gemm_backends": "TRITON"})
    inputs = torch.randn(24, 40), torch.randn(40, 20), torch.randn(20)
    fast(*inputs)
    (name,) = agree(fast, layer, *inputs)
    assert "addmm" in name and "relu" in name
    agree(compiled(layer, mode="max-autotune"), layer, *inputs)


def test_options_are_inductors():
    x = torch.randn(3, 3).bfloat16()
    rounded = compiled(lambda x: x * 3.3 * x + x, options={"emulate-precision-casts": True})
    agree(rounded, lambda x: x * 3.3 * x + x, x, tolerance=0)
    for settings, message in [
        ({"options": {"fastest": True}}, "Inductor has no option 'fastest'"),
        ({"options": {"cpp_wrapper": True}}, "cpp_wrapper is not supported"),
        ({"mode": "fastest"}, "Unrecognized mode"),
    ]:
        with pytest.raises(Exception, match=message):
            compiled(lambda x: -x, **settings)(x)


def test_other_back_ends_keep_their_settings():
    compiled(lambda x: x + 2, mode="reduce-overhead")(leaf(3)).sum().backward()
    with pytest.raises(Exception, match="C\\+\\+ compiler"):
        torch.compile(lambda x: x + 2)(torch.ones(3))
    assert type(V.choices) is InductorChoices


def test_a_patch_that_does_not_fit_is_named(monkeypatch):
    monkeypatch.setattr(patches, "_misfits", [])
    patches._patch("nn.functional", "relu")(lambda original, renamed: None)
    with pytest.raises(Exception, match=r"does not fit PyTorch 2.*functional\.relu has changed"):
        compiled(lambda x: x + 3)(torch.ones(3))


def test_its_kernels_appear_once_in_torchs_profiler():
    function, x = compiled(lambda x: x.sin() + 1), torch.ones(8)
    function(x)
    with torch.profiler.profile() as recorded, xdsl_xpu.profile() as own:
        function(x)
    (launch,) = own.launches
    (event,) = [each for each in recorded.events() if each.name == launch.kernel]
    assert event.cpu_time_total * 1e-6 >= launch.seconds


@pytest.mark.devices("cpu")
def test_a_settled_graph_calls_its_kernels_directly_and_keeps_its_asserts(device, monkeypatch):
    def pick(x, index):
        return x[index] * 2

    fast, x = compiled(pick, dynamic=True), torch.randn(9, 70)
    for _ in range(2):
        fast(x, torch.tensor([1, 8, 2]))
    torch.testing.assert_close(fast(x[:7], index := torch.tensor([6, 0])), pick(x, index))
    monkeypatch.setattr(xdsl_xpu.compiler.CompiledKernel, "_launch", None)
    torch.testing.assert_close(fast(x + 1, index := torch.tensor([3, 0, -1])), pick(x + 1, index))
    with pytest.raises(xdsl_xpu.KernelAssertionError, match="out of bounds"):
        fast(x, torch.tensor([1, 9, 2]))


@pytest.mark.devices("cpu")
def test_reductions_that_are_split_among_cores(device):
    def totals(x, y):
        return x.sum(), x.amax(0), y.var(), y.sum(0)

    agree(compiled(totals), totals, torch.randn(4099, 48), torch.randn(7001, 21), tolerance=1e-3)


@pytest.mark.devices("cpu")
def test_an_argmax_over_permuted_axes_counts_in_their_order(device):
    def places(x, b):
        return (x.T + b).argmax(), (x.T[1:, 1:] * 2).argmin(), *(x.T + b).max(0)

    agree(compiled(places), places, torch.randn(37, 50), torch.randn(50, 1))
