"""Reads PyTorch's tensors, and refuses a launch that one of its transforms would get wrong.

A kernel works on memory, where PyTorch does not see it. So a tracer would leave the launch out,
and a tangent would be dropped. Most other transforms give out tensors that have no memory.
"""

import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

from .. import sycl
from .elements import ELEMENTS, SIZES, BadArgument
from .views import View

REMEDY = "a torch.library.custom_op or a torch.autograd.Function around the call can give it a rule"
#: A tensor without memory gives its offset for an address. Real addresses seldom lie below this.
LOW = 1 << 40
_TRANSFORMS = {
    "Vmap": "vmap",
    "Grad": "torch.func.grad, vjp or jacrev",
    "Jvp": "torch.func.jvp or jacfwd (forward-mode AD)",
    "Functionalize": "torch.func.functionalize",
}


class _TensorView(View):
    """A launch on the CPU needs little but an address, so this finds the rest when asked."""

    __init__: Any = object.__init__  # a call in Python would cost more

    if not TYPE_CHECKING:

        @property
        def shape(self):
            try:
                return self.owner.shape
            except RuntimeError:
                raise BadArgument("is a nested tensor; pass its values()") from None

        @property
        def strides(self):
            return [step * SIZES[self.element] for step in self.owner.stride()]

        @property
        def layout(self):
            return self.shape, self.owner.stride()

        @property
        def span(self):  # a GPU's launch compares these
            if (tensor := self.owner).is_contiguous():
                return self.address, self.address + tensor.nbytes
            return View.span.func(self)


def tensor_reader(torch: Any, cls: Any) -> Callable[[Any], View]:
    """For one class of tensors. Each launch calls it, so it looks closer only if it has cause."""
    is_tracing, data_ptr, is_neg = torch._C._is_tracing, cls.data_ptr, cls.is_neg
    modes, forward_ad = torch.utils._python_dispatch, torch.autograd.forward_ad
    known_element = ELEMENTS.get

    def read(tensor: Any) -> View:
        try:
            address = data_ptr(tensor)
        except RuntimeError:
            raise BadArgument(_why_no_memory(torch, tensor)) from None
        if address < LOW and lacks_memory(tensor, address):
            raise BadArgument(_why_no_memory(torch, tensor))
        if is_neg(tensor):
            raise BadArgument("is a lazily negated tensor; pass its resolve_neg()")
        view = _TensorView()
        view.owner, view.address = tensor, address
        view.element = known_element(dtype := tensor.dtype) or ELEMENTS[dtype]
        view.queue = None if tensor.is_cpu else _current_queue(torch, tensor.device)
        view.device = view.word = None  # an instance's attributes are quicker than the class's
        if is_tracing() or modes._is_in_torch_dispatch_mode or forward_ad._current_level >= 0:
            return _under_transform(torch, view)
        return view

    def refuse(tensor: Any) -> View:  # asking a fake tensor for its address would warn
        raise BadArgument(_why_no_memory(torch, tensor))

    return refuse if issubclass(cls, torch._subclasses.FakeTensor) else read


def untransformed(name: Callable[[Any], str]) -> str:
    """The source of the test that a tensor's reader makes before it looks for a transform."""
    torch = sys.modules["torch"]
    modes, forward_ad = name(torch.utils._python_dispatch), name(torch.autograd.forward_ad)
    is_watched = f"{name(torch._C._is_tracing)}() or {modes}._is_in_torch_dispatch_mode"
    return f"not ({is_watched}) and {forward_ad}._current_level < 0"


def run_while_tracing(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `torch.compiler.assume_constant_result`, but without importing PyTorch."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


def refuse_proxy(value: Any) -> View:
    raise BadArgument(_unrecorded("torch.fx.symbolic_trace"))


def lacks_memory(tensor: Any, address: int) -> bool:
    return address == tensor.storage_offset() * tensor.itemsize and tensor.numel() > 0


def _current_queue(torch: Any, device: Any) -> Any:
    if device.type != "xpu":
        raise BadArgument(f"is on {device}, which is not an Intel device")
    return sycl.queue_at(torch.xpu.current_stream(device).sycl_queue)


def _unrecorded(tracer: str) -> str:
    return f"is traced by {tracer}, which would leave the launch out; {REMEDY}"


def _under_transform(torch: Any, view: View) -> View:
    if tracer := _graph_tracer(torch):
        raise BadArgument(_unrecorded(tracer))
    if torch._C._is_tracing() and not _is_in_autograd_function(torch):
        raise BadArgument(_unrecorded("torch.jit.trace"))
    if torch.autograd.forward_ad.unpack_dual(view.owner).tangent is not None:
        raise BadArgument(f"has a tangent of forward-mode AD, which would be lost; {REMEDY}")
    shape = [int(size) for size in view.shape]  # torch.jit.trace makes tensors of sizes
    return View(view.owner, view.address, view.element, shape, view.strides, queue=view.queue)


def _graph_tracer(torch: Any) -> str | None:
    """Modes that only watch, such as FlopCounterMode or selective checkpointing, are none."""
    if not torch.utils._python_dispatch._is_in_torch_dispatch_mode:
        return None
    if not import_module("torch.fx.experimental.proxy_tensor").get_proxy_mode():
        return None
    return "torch.export" if torch.compiler.is_exporting() else "make_fx"


def _is_in_autograd_function(torch: Any) -> bool:
    """torch.jit.trace records a call of one whole, and so with its launches."""
    apply, frame = torch.autograd.Function.apply.__code__, inspect.currentframe()
    while frame and frame.f_code is not apply:
        frame = frame.f_back
    return frame is not None


def active_transforms(torch: Any) -> str:
    """Those of torch.func, the innermost first."""
    stack: list[Any] = torch._C._functorch.get_interpreter_stack() or []
    return " within ".join(_TRANSFORMS[each.key().name] for each in reversed(stack))


def _why_no_memory(torch: Any, tensor: Any) -> str:
    cls = cast(Any, type(tensor))
    if tracer := _graph_tracer(torch):
        return _unrecorded(tracer)
    if torch._C._functorch.is_legacy_batchedtensor(tensor):
        return f"is batched by vmap, as in is_grads_batched=True, and has no memory; {REMEDY}"
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor) or torch._is_functional_tensor(
        tensor
    ):
        transforms = active_transforms(torch) or "functionalize, or a transform that has ended"
        return f"has no memory under {transforms}; {REMEDY}"
    if isinstance(tensor, torch._subclasses.FakeTensor):
        return f"is a fake tensor of FakeTensorMode, which has no memory; {REMEDY}"
    if tensor.is_meta:
        return "is on meta, where tensors have no memory"
    if tensor.layout is not torch.strided:
        return f"has the layout {tensor.layout}; pass its to_dense(), or its values()"
    if cls.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return f"is a {cls.__name__}, which has no memory of its own; pass the tensor within it"
    return "is a tensor that has no memory: it may have been freed"
