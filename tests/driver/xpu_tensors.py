"""Stands in for PyTorch's XPU build: one device, one stream, and tensors in the GPU's memory."""

import contextlib
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import torch
import xdsl_xpu
from xdsl_xpu.runtime import sycl

flex_attention = import_module("torch._higher_order_ops.flex_attention")
gpu = xdsl_xpu.get_device("gpu")
queue = sycl.dpctl().SyclQueue(gpu.hardware, property="in_order")
PROPERTIES = dict(xdsl_xpu.runtime.driver.active.get_current_target().arch)
del PROPERTIES["arch"]  # which is not PyTorch's


class OnXpu(torch.Tensor):
    is_cpu, device = False, torch.device("xpu:0")
    __torch_function__ = torch._C._disabled_torch_function_impl

    def data_ptr(self):
        return sycl.address_of(self.memory)

    def cpu(self):
        queue.wait()
        copy = torch.empty_strided(self.shape, self.stride(), dtype=self.dtype)
        bytes_of(copy)[:] = self.memory.copy_to_host()[: copy.untyped_storage().nbytes()]
        return copy


def bytes_of(tensor):
    return torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).numpy()


def empty_strided(shape, strides, dtype):
    tensor = torch.empty_strided(shape, strides, dtype=dtype).as_subclass(OnXpu)
    tensor.memory = sycl.allocate(queue, tensor.untyped_storage().nbytes())
    return tensor


def to_xpu(tensor):
    copy = empty_strided(tensor.shape, tensor.stride(), tensor.dtype)
    copy.memory.copy_from_host(np.ascontiguousarray(bytes_of(tensor)))
    return copy


def reinterpret_tensor(tensor, shape, strides, offset):
    assert offset == 0
    view = torch.empty_strided(shape, strides, dtype=tensor.dtype).as_subclass(OnXpu)
    view.memory = tensor.memory
    return view


vars(torch.xpu).update(
    is_available=lambda: True,
    device_count=lambda: 1,
    current_device=lambda: 0,
    current_stream=lambda device=None: SimpleNamespace(sycl_queue=queue.addressof_ref()),
    get_device_properties=lambda device=None: SimpleNamespace(**PROPERTIES),
    get_device_capability=lambda device=None: PROPERTIES,
    set_device=lambda device: None,
    _exchange_device=lambda device: 0,
    _maybe_exchange_device=lambda device: 0,
    _DeviceGuard=contextlib.nullcontext,
    get_rng_state=torch.get_rng_state,
    set_rng_state=lambda state: None,
)
flex_attention._permute_strides = lambda out, _: out  # which copies, and so needs the build
torch._C._xpu_getCurrentRawStream = lambda device: queue.addressof_ref()
torch._C._dynamo.guards._empty_strided_xpu = empty_strided
torch._C._dynamo.guards._reinterpret_tensor = reinterpret_tensor


def compiled(function, *examples):
    """Dynamo would see through the stand-ins, so this traces with fake tensors itself."""
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    backend = torch._dynamo.lookup_backend("xdsl_xpu")
    with FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True):
        fakes = [torch.empty(x.shape, dtype=x.dtype, device="xpu:0") for x in examples]
        graph = make_fx(function)(*fakes)
    options = dict.fromkeys(["use_joint_graph_passes", "pattern_matcher"], False)  # need the build
    return backend(graph, fakes, options=options | {"triton.autotune_pointwise": False})
