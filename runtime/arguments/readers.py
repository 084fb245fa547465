"""Reads the arrays of NumPy, PyTorch and dpnp, and any that offer a standard interface."""

import sys
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_uint64
from functools import partial
from operator import attrgetter, methodcaller
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from .. import sycl
from . import dlpack, pytorch
from .elements import ELEMENTS, SIZES, BadArgument
from .views import View, row_major

Reader = Callable[[Any], View]

# NumPy's C ABI puts an array's address right after the object's header. Reading it there takes a
# tenth of the time of `array.ctypes.data`.
DATA_OFFSET = object.__basicsize__
word_at = c_uint64.from_address
_known_element = ELEMENTS.get  # quicker than indexing


def element_of(dtype: Any) -> str:
    """Takes all that NumPy takes for a dtype, and those of PyTorch and the language."""
    if isinstance(dtype, type | str):
        with suppress(TypeError):
            dtype = np.dtype(dtype)
    return ELEMENTS[dtype]


TENSOR_TYPES: set[type[Any]] = set()  # PyTorch's, as far as they have been seen


def is_stream_ordered(view: View) -> bool:
    """Whether memory that is freed during a launch on its queue is reused only after that launch.

    PyTorch's allocator sees to that. A tensor that cannot be resized wraps another owner's memory.
    """
    owner = view.owner
    is_tensor = view.queue is not None and type(owner) in TENSOR_TYPES
    return is_tensor and owner.untyped_storage().resizable()


class _NumpyView(View):
    """A launch on the CPU needs little but an address, so this finds the rest when asked."""

    __init__: Any = object.__init__  # a call in Python would cost more

    if not TYPE_CHECKING:
        shape = property(attrgetter("owner.shape"))
        strides = property(attrgetter("owner.strides"))
        readonly = property(lambda self: not self.owner.flags.writeable)


def _read_numpy(array: Any) -> View:
    view = _NumpyView()
    view.owner = array
    view.queue = view.device = None  # an instance's attributes are quicker than the class's
    view.word = word = word_at(id(array) + DATA_OFFSET)
    view.address = word.value
    view.element = _known_element(dtype := array.dtype) or ELEMENTS[dtype]
    return view


def _read_usm(array: Any) -> View:
    layout = array.__sycl_usm_array_interface__
    # The flag means "read-only", except on dpctl's bare memory objects, which always set it.
    readonly = layout["data"][1] and not type(array).__module__.startswith("dpctl.memory")
    element = ELEMENTS[np.dtype(layout["typestr"])]
    size, shape = SIZES[element], layout["shape"]
    strides = [step * size for step in layout.get("strides") or row_major(shape, 1)]
    address = layout["data"][0] + layout.get("offset", 0) * size
    queue = sycl.queue_of(array, layout["syclobj"])
    return View(array, address, element, shape, strides, readonly, queue)


_INTERFACES: dict[str, Reader] = {
    "__xpu_view__": methodcaller("__xpu_view__"),
    "__sycl_usm_array_interface__": _read_usm,
    "__array_interface__": lambda array: _read_numpy(np.asarray(array)),
    "__dlpack__": dlpack.read,
}
#: For the types that decide it alone. The instances of a wrapper may differ in their interface.
READERS: dict[type[Any], Reader | None] = dict.fromkeys([bool, float, tuple])


def reader_for(value: Any) -> Reader | None:
    """How to read the value, if it is an array."""
    if (cls := cast(type[Any], type(value))) in READERS:
        return READERS[cls]
    if np.ndarray in cls.__mro__:  # isinstance() would believe a proxy, which has another layout
        return READERS.setdefault(cls, _read_numpy)
    if isinstance(value, (np.generic, type)):
        return READERS.setdefault(cls, None)
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        TENSOR_TYPES.add(cls)
        return READERS.setdefault(cls, pytorch.tensor_reader(torch, cls))
    if torch and isinstance(value, torch.fx.Proxy):  # it claims to have every attribute
        return pytorch.refuse_proxy
    for name, reader in _INTERFACES.items():
        if hasattr(value, name):
            return READERS.setdefault(cls, reader) if hasattr(cls, name) else reader
    return None


def view_of(array: Any) -> View:
    if (reader := reader_for(array)) is None:
        raise BadArgument(f"is of type {type(array).__name__}, which is not an array")
    return reader(array)


class TensorWrapper:
    """An array whose bytes a kernel sees as another type. Other attributes are the array's."""

    def __init__(self, base: Any, dtype: Any) -> None:
        self.base, self.dtype = base, dtype

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "base":
            raise AttributeError(name)
        return getattr(self.base, name)

    def __xpu_view__(self) -> View:
        view = view_of(self.base)
        element = element_of(self.dtype)
        size, shape, strides = SIZES[element], view.shape, view.strides
        if size != SIZES[view.element]:
            if view.address != view.span[0] or not view.is_dense or view.nbytes % size:
                raise BadArgument(f"cannot be seen as {element}: it is not a run of such elements")
            shape, strides = [view.nbytes // size], [size]
        rest = view.readonly, view.queue, view.device
        return View(view.owner, view.address, element, shape, strides, *rest)


def reinterpret(tensor: Any, dtype: Any) -> Any:
    """The same memory, which kernels see as elements of `dtype`."""
    base = tensor.base if isinstance(tensor, TensorWrapper) else tensor
    if reader_for(base) is None:
        raise TypeError(f"only an array can be reinterpreted, not {type(base).__name__}")
    return TensorWrapper(base, dtype)


class MockTensor:
    """Stands for an aligned array in `kernel.warmup`, where a bare dtype does as well."""

    def __init__(self, dtype: Any, shape: Any = None) -> None:
        self.dtype, self.shape = dtype, shape or [1]

    def __xpu_view__(self) -> View:
        element = element_of(self.dtype)
        return View(None, 0, element, (0,), (SIZES[element],))


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


class _Dynamo:
    call_outside: Any = None  # not a cached function, which Dynamo would warn about


def untraced(launch: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps `torch.compile` from tracing into a launch, which it would misread."""
    if "torch._dynamo" not in sys.modules:
        return launch
    if _Dynamo.call_outside is None:
        _Dynamo.call_outside = sys.modules["torch"].compiler.disable(_call)
    return partial(_Dynamo.call_outside, launch)
