"""Between dpctl's objects and the drivers' handles, through the C++ symbols of libsycl.

A change to those would crash, so only the versions that were tested are touched. With any other,
each function here raises OSError: kernels are then built from SPIR-V each time, with no build log.
"""

import ctypes
from ctypes import PYFUNCTYPE, byref, c_char_p, c_int, c_size_t, c_void_p, py_object
from functools import cache
from pathlib import Path
from typing import Any

from .. import sycl

_TESTED = ("libsycl.so.8", "libsycl.so.9")  # of oneAPI 2025 and 2026
_KERNEL_CONSTRUCTOR = "_ZN4sycl3_V16kernelC1EP10_cl_kernelRKNS0_7contextE"
_OPERATOR_NEW = "_Znwm"


@cache
def _libsycl() -> ctypes.CDLL:
    """The one that dpctl is linked with."""
    library = ctypes.CDLL(str(Path(sycl.dpctl().__file__).with_name("libDPCTLSyclInterface.so")))
    found = (c_char_p * 4)()  # a Dl_info, which starts with the file's name
    library.dladdr(getattr(library, _KERNEL_CONSTRUCTOR), found)
    if (name := Path(found[0].decode(errors="replace")).name) not in _TESTED:
        raise OSError(f"{name} has not been tested")
    return library


def new_handle(function: Any, *arguments: Any) -> c_void_p:
    """Calls a function that returns a handle."""
    function.restype = c_void_p
    if not (handle := function(*arguments)):
        raise OSError(f"{function.__name__} failed")
    return c_void_p(handle)


def handle_of(wrapper: Any) -> c_void_p:
    """Of a SyclDevice, a SyclContext, a SyclQueue or a SyclKernel."""
    name = type(wrapper).__name__.removeprefix("Sycl").lower()
    parameters = "Ri" if name == "queue" else "v"  # a queue also tells which kind it is
    get_native = getattr(_libsycl(), f"_ZNK4sycl3_V1{len(name)}{name}9getNativeE{parameters}")
    return new_handle(get_native, c_void_p(wrapper.addressof_ref()), byref(c_int()))


def kernel_from_handle(handle: c_void_p, context: Any, name: str) -> Any:
    capsule = sycl.dpctl().program._program.__pyx_capi__["SyclKernel_Make"]
    wrap = PYFUNCTYPE(py_object, c_void_p, c_char_p)(sycl.capsule_contents(capsule)[1])
    room = new_handle(getattr(_libsycl(), _OPERATOR_NEW), c_size_t(16))  # one shared pointer
    getattr(_libsycl(), _KERNEL_CONSTRUCTOR)(room, handle, c_void_p(context.addressof_ref()))
    try:
        return wrap(room, name.encode())  # which makes a copy
    finally:
        _libsycl().DPCTLKernel_Delete(room)
