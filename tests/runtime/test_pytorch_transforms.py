"""Under each transform of PyTorch, a launch or an operator is right, or names what stops it."""

import warnings

import pytest
import xdsl_xpu as xpu
from launch_kit import add
from xdsl_xpu import ops

torch = pytest.importorskip("torch")
forward_ad = torch.autograd.forward_ad
DEVICES = "cpu", pytest.param("simulate:pvc", marks=pytest.mark.wide)
pytestmark = [pytest.mark.devices(*DEVICES), pytest.mark.filterwarnings("ignore")]
WEIGHT = torch.linspace(1, 2, 16).requires_grad_()


def launch(x):
    add[1,](x, x, out := torch.zeros_like(x), 16)
    return out


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return launch(x)

    @staticmethod
    def backward(ctx, grad):
        return launch(grad.contiguous())

    @staticmethod
    def jvp(ctx, tangent):
        return launch(tangent)


#: Ours, and the same in PyTorch.
FUNCTIONS = {
    "launch": (launch, lambda x: 2 * x),
    "function": (Doubled.apply, lambda x: 2 * x),
    "operator": (lambda x: ops.mul(x, x), lambda x: x * x),
    "weighted": (lambda x: ops.mul(x, WEIGHT), lambda x: x * WEIGHT),
    "constant": (lambda x: x * ops.mul(*[WEIGHT.detach()] * 2), lambda x: x * WEIGHT.detach() ** 2),
}


def traced(f, x):
    return torch.jit.trace(lambda x, _: f(x), (x + 1, WEIGHT), check_trace=False)(x, WEIGHT)


def traced_by_fx(**how):
    from torch.fx.experimental.proxy_tensor import make_fx

    return lambda f, x: make_fx(lambda x: f(x), _allow_non_fake_inputs=True, **how)(x + 1)(x)


def exported(f, x):
    module = type("Module", (torch.nn.Module,), {"forward": lambda self, x: f(x)})()
    return torch.export.export(module, (x + 1,), strict=False).module()(x)


def tangent(f, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(x, x + 1)) + 0).tangent


def faked(f, x):
    with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True) as mode:
        return torch.tensor(f(mode.from_tensor(x)).shape) is not None


def within(context):
    def transform(f, x):
        with context():
            return f(x.clone())

    return transform


def checkpointed(reentrant):
    from torch.utils.checkpoint import checkpoint

    def transform(f, x):
        x = x.clone().requires_grad_()
        checkpoint(lambda x: f(x).detach() * x, x, use_reentrant=reentrant).sum().backward()
        return x.grad

    return transform


class Watching(torch.utils._python_dispatch.TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return function(*args, **kwargs or {})


class Tagged(torch.Tensor):
    pass


#: By a word that the refusal must have.
MAY_REFUSE = {
    "jit.trace": traced,
    "make_fx real": traced_by_fx(),
    "make_fx fake": traced_by_fx(tracing_mode="fake"),
    "make_fx symbolic": traced_by_fx(tracing_mode="symbolic"),
    "make_fx pre_dispatch": traced_by_fx(pre_dispatch=True),
    "export": exported,
    "FakeTensorMode": faked,
    "functionalize": lambda f, x: torch.func.functionalize(f)(x),
    "functionalize of_a_view": lambda f, x: torch.func.functionalize(lambda y: f(y[16:]))(
        x.repeat(2)
    ),
    "vmap": lambda f, x: torch.vmap(f)(torch.stack([x, x + 1])),
    "grad": lambda f, x: torch.func.grad(lambda x: f(x).sum())(x),
    "jacrev": lambda f, x: torch.func.jacrev(f)(x),
    "jvp": lambda f, x: torch.func.jvp(f, (x,), (x + 1,))[1],
    "forward-mode": tangent,
}
MUST_WORK = {
    "inference": within(torch.inference_mode),
    "autocast": within(lambda: torch.autocast("cpu")),
    "dispatch mode": within(Watching),
    "dual level": within(forward_ad.dual_level),
    "default device": within(lambda: torch.device("meta")),
    "subclass": lambda f, x: f(x.as_subclass(Tagged)).as_subclass(torch.Tensor),
    "checkpoint": checkpointed(False),
    "reentrant checkpoint": checkpointed(True),
}


def compare(transform, name):
    ours, theirs = FUNCTIONS[name]
    x = torch.linspace(-1, 3, 16)
    torch.testing.assert_close(transform(ours, x), transform(theirs, x))


@pytest.mark.parametrize("name", ["launch", "operator", "weighted", "constant"])
@pytest.mark.parametrize("transform", MAY_REFUSE)
def test_a_transform_is_right_or_named(device, transform, name):
    try:
        compare(MAY_REFUSE[transform], name)
    except xpu.LaunchError as error:
        assert transform.split()[0] in str(error)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("mode", MUST_WORK)
def test_a_mode_that_changes_nothing(device, mode, name):
    compare(MUST_WORK[mode], name)


@pytest.mark.parametrize(
    ("transform", "name"),
    [("jit.trace", "function"), ("jit.trace", "weighted"), ("forward-mode", "function")],
)
def test_an_autograd_function_gives_the_rule(device, transform, name):
    compare(MAY_REFUSE[transform], name)


def test_batched_gradients_name_vmap(device):
    x = torch.ones(16, requires_grad=True)
    with pytest.raises(xpu.LaunchError, match="vmap"):
        torch.autograd.grad(ops.mul(x, x), x, torch.eye(16), is_grads_batched=True)


@pytest.mark.parametrize("name", ["launch", "operator"])
def test_symbolic_trace_is_named(device, name):
    with pytest.raises(xpu.LaunchError, match="symbolic_trace"):
        torch.fx.symbolic_trace(lambda x: FUNCTIONS[name][0](x))


class Wrapper(torch.Tensor):
    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return NotImplemented


def freed():
    view = torch.zeros(32)[16:]
    view.untyped_storage().resize_(0)
    return view


UNREADABLE = {
    "meta": lambda: torch.empty(32, device="meta")[16:],
    "Wrapper": lambda: torch.Tensor._make_wrapper_subclass(Wrapper, [16], [1], storage_offset=4),
    "freed": freed,
    "negated": lambda: torch.ones(16, dtype=torch.complex64).conj().imag,
    "complex": lambda: torch.ones(16, dtype=torch.complex64).conj(),
    "sparse_csr": lambda: torch.ones(4, 4).to_sparse_csr(),
    "jagged": lambda: torch.nested.nested_tensor([torch.ones(16)] * 2, layout=torch.jagged),
    "no memory": lambda: torch._efficientzerotensor(16),
}


@pytest.mark.parametrize("word", UNREADABLE)
def test_a_tensor_that_kernels_cannot_read(device, word):
    x, plain = UNREADABLE[word](), torch.ones(16)
    with warnings.catch_warnings(action="error"):
        with pytest.raises(xpu.LaunchError, match=f"'y' .*{word}"):
            add[1,](plain, x, plain, 16)
        with pytest.raises(xpu.LaunchError, match=f"'b' .*{word}"):
            ops.mul(plain, x)


def test_an_operator_names_a_nested_tensor(device):
    with pytest.raises(xpu.LaunchError, match="'x' is a nested"):
        ops.sin(torch.nested.nested_tensor([torch.ones(3), torch.ones(2)]))


def test_out_under_inference_mode(device):
    with torch.inference_mode():
        x, out = torch.arange(16.0), torch.empty(16)
        ops.mul(x, x, out=out)
    assert torch.equal(out, torch.arange(16.0) ** 2)
