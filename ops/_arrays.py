"""What an operator does with its caller's arrays beside launching, whichever library owns them."""

import sys
from typing import Any

import numpy as np

from ..core.errors import LaunchError
from ..runtime.arguments.elements import numpy_dtype
from ..runtime.arguments.readers import TENSOR_TYPES, view_of
from ..runtime.arrays import DeviceArray, as_numpy, empty
from ..runtime.devices.registry import device_for
from ._operands import Shape, argument_error, dtype_name


def note_written(out: Any) -> None:
    """So that PyTorch notices if it had saved the tensor for a gradient."""
    if type(out) in TENSOR_TYPES:
        sys.modules["torch"].autograd.graph.increment_version(out)


def empty_like(like: Any, shape: Shape, element: str) -> Any:
    """A new array of the same kind, in the same place."""
    if isinstance(like, np.ndarray):
        return np.empty(shape, numpy_dtype(element))
    if (torch := sys.modules.get("torch")) and isinstance(like, torch.Tensor):
        return like.new_empty(shape, dtype=getattr(torch, dtype_name(element)))
    if isinstance(like, DeviceArray):
        return empty(shape, dtype_name(element), like.device)
    if hasattr(like, "sycl_queue") and hasattr(like, "__array_namespace__"):
        if not hasattr(np, name := dtype_name(element)):
            note = "pass xdsl_xpu.to_device() of it instead"
            raise LaunchError(
                f"a {type(like).__name__} cannot hold a result of {name}", notes=[note]
            )
        place = {"sycl_queue": like.sycl_queue, "usm_type": like.usm_type}
        return like.__array_namespace__().empty(shape, dtype=name, **place)
    if not (view := view_of(like)).is_on_device:
        return np.empty(shape, numpy_dtype(element))
    return empty(shape, dtype_name(element), device_for([view], ["x"]))


def on_host(name: str, value: Any) -> Any:
    try:
        return as_numpy(value)
    except (LaunchError, ValueError) as error:
        raise argument_error(name, f"cannot be read as an array: {error}") from None
