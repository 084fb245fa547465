"""Users' kernels inside a full graph."""

import math

import pytest
import torch
import xdsl_xpu as xpu
import xdsl_xpu.language as lang
from compiling import HAS_REAL_TRITON, agree, compiled, leaf
from torch._subclasses.functional_tensor import dispatch_functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from xdsl_xpu.compat.inductor.kernels import stand_in
from xdsl_xpu.language import store

pytestmark = pytest.mark.skipif(HAS_REAL_TRITON, reason="Dynamo knows the real Triton's kernels")

OFFSET = lang.constexpr(0.5)


def scaling(number):
    factor = xpu.constexpr_function(lambda: number)

    @xpu.jit
    def scaled(x):
        return x * factor() + OFFSET

    @xpu.jit
    def kernel(x, doubled, negated, n, spare=None, B: lang.constexpr = 16):
        i = lang.program_id(0) * B + lang.arange(0, B)
        value = lang.load(x + i, mask=i < n)
        store(doubled + i, scaled(value), mask=i < n)
        store(negated + i, -value, mask=i < n)

    return kernel


def around(kernel):
    def function(x):
        x, a, b = x.sin(), torch.empty_like(x), torch.empty_like(x)
        kernel[lambda meta: (xpu.cdiv(x.numel(), meta.get("B", 16)),)](x, a, b, x.numel())
        return a * b + x

    return function


def expected(factor):
    return lambda x: (x.sin() * factor + 0.5) * -x.sin() + x.sin()


def test_a_kernel_keeps_its_closure_globals_and_defaults():
    for factor in (2, 3):  # two kernels of one text
        torch.compiler.reset()
        fast = compiled(around(scaling(factor)), dynamic=True)
        assert "kernel" in agree(fast, expected(factor), torch.randn(40))
        agree(fast, expected(factor), torch.randn(70))


TUNED = xpu.autotune([xpu.Config({"B": 8}), xpu.Config({"B": 32})], key=["n"])
CHOSEN = xpu.heuristics({"spare": lambda arguments: 1 if arguments["n"] > 9 else None})


@pytest.mark.parametrize("wrappers", [[TUNED], [CHOSEN], [TUNED, CHOSEN]], ids=range(3))
def test_tuners(wrappers):
    kernel = scaling(2)
    for wrap in wrappers:
        kernel = wrap(kernel)
    assert "kernel" in agree(compiled(around(kernel)), expected(2), torch.randn(40))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_other_back_ends_take_a_full_graph(backend):
    compiled(abs)
    fast = compiled(around(scaling(2)), backend=backend)
    assert agree(fast, expected(2), torch.randn(40)) == ["kernel"]


@xpu.jit
def accumulate(x, total):
    i = lang.arange(0, 8)
    lang.atomic_add(total + i, lang.load(x + i))


def test_only_what_a_kernel_writes_counts_as_changed():
    def function(x, total):
        before = total * 2
        accumulate[1,](x, total)
        return before + total + x

    def wrapped(x, total):
        torch.library.wrap_triton(accumulate)[1,](x, total)
        return x + total

    x, total = torch.arange(8.0), torch.ones(8)
    assert compiled(function)(x, total).equal(3 + 2 * x) and total.equal(1 + x)
    functional = make_fx(dispatch_functionalize(wrapped), tracing_mode="fake")(x, total)
    assert "tensors_to_clone = ['total']" in functional.code


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.wide)])
def test_a_kernel_writes_through_views_of_computed_tensors(dynamic):
    def function(x):
        a, b, c = x + 1, x.T * 2, x - 3
        for view in (a[1], b.T[2], c.flatten().split(8)[1]):
            accumulate[1,](x, view)
        return a + b.T * c

    agree(compiled(function, dynamic=dynamic), function, torch.randn(3, 8))


@xpu.jit
def add_to_either(x, first, SECOND: lang.constexpr, second):
    if SECOND:
        accumulate(x, second)
    else:
        accumulate(x, first)


def test_any_config_may_be_the_one_that_writes(monkeypatch):
    def the_last_wins(self, *_, **__):
        return {launcher: -n for n, launcher in enumerate(self.launchers)}

    tuner = torch._inductor.runtime.triton_heuristics.CachingAutotuner
    monkeypatch.setattr(tuner, "benchmark_all_configs", the_last_wins)
    kernel = xpu.autotune([xpu.Config({"SECOND": n}) for n in (0, 1)], key=[])(add_to_either)

    def function(x):
        kernel[1,](x, first := torch.ones(8), second=(second := torch.ones(8)))
        return first + 2 * second

    assert compiled(function)(x := torch.arange(8.0)).equal(3 + 2 * x)


@pytest.mark.parametrize(("setting", "calls"), [("restore_value", 2), ("reset_to_zero", 1)])
def test_a_pruned_tuner_keeps_its_resets(setting, calls):
    configs = [xpu.Config({"SECOND": 1}, num_warps=n) for n in (1, 2, 4)]
    pruning = {"early_config_prune": lambda configs, *_, **__: configs[1:]}
    kernel = xpu.autotune(configs, [], pruning, **{setting: ["second"]})(add_to_either)
    fast = compiled(
        lambda x, total: kernel[1,](x, x, second=total), options={"autotune_local_cache": False}
    )
    x, total = torch.arange(8.0), torch.zeros(8)
    fast(x, total)
    fast(x, total)
    assert total.equal(calls * x)


def test_no_cache_outlives_a_change_of_what_a_kernel_calls():
    position = xpu.constexpr_function(lambda: chosen)

    @xpu.jit
    def mark(first, second):
        lang.store((first, second)[position()], 5.0)

    def function(x):
        mark[1,](first := x + 1, second := x + 2)
        return first - second

    for chosen in (0, 1):
        torch.compiler.reset()
        assert compiled(function)(torch.zeros(1)).item() == [3, -4][chosen]


def test_a_kernel_of_plain_constants_may_be_cached():
    @xpu.jit
    def kernel(x):
        i = lang.arange(0, xpu.next_power_of_2(xpu.cdiv(15, 2)))
        store(x + i, lang.softmax(lang.load(x + i).to(lang.float32) * math.log(2)) + OFFSET)
        accumulate(x, x)

    assert stand_in(kernel) == stand_in(kernel)


def test_a_mistake_is_shown_in_the_users_file():
    @xpu.jit
    def wrong(x):
        lang.store(x + lang.arange(0, 3), 1.0)

    with pytest.raises(Exception, match=r"test_kernels\.py:\d+:\d+: error: .*power"):
        compiled(lambda x: wrong[1,](x + 1))(torch.ones(3))


def test_a_triton_op_has_a_gradient():
    compiled(abs)
    kernel = scaling(2)

    @torch.library.triton_op("tests::affine", mutates_args=())
    def affine(x: torch.Tensor) -> torch.Tensor:
        a, b = torch.empty_like(x), torch.empty_like(x)
        torch.library.wrap_triton(kernel)[1,](x, a, b, x.numel(), None, 16)
        return a

    affine.register_autograd(lambda ctx, grad: grad * 2)
    agree(compiled(lambda x: affine(x).cos()), lambda x: (x * 2 + 0.5).cos(), leaf(12))
