"""Builds kernels. Build logs and native binaries, which dpctl lacks, come from the drivers."""

import contextlib
import ctypes
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from functools import cache
from typing import Any

from ...compiler import cache as disk
from ...compiler.metadata import Binary
from ...core.errors import DeviceError
from ...core.system import driver_library
from .. import sycl
from .extensions import declared_in, refused_by
from .native_handles import handle_of, kernel_from_handle, new_handle

_UNAVAILABLE = (OSError, AttributeError, KeyError)
_DEVICE_EXTENSIONS, _BINARY_SIZES, _BINARIES, _BUILD_LOG = 0x1030, 0x1165, 0x1166, 0x1183
_KERNEL_PROGRAM, _MODULE_DESCRIPTION = 0x1194, 0x1B


class BuildFailure(DeviceError):
    """The driver refused a module."""


def build_kernel(binary: Binary, queue: Any) -> Any:
    """A dpctl kernel. A GPU's driver keeps native binaries itself. For the CPU's, we do."""
    name, flags, hardware = binary.metadata.name, binary.metadata.build_flags, queue.sycl_device
    opencl = hardware.backend.name == "opencl"
    message = f"the driver of {hardware.name} ({hardware.driver_version}) cannot build {name}"
    if hardware.is_gpu and (refused := refused_by(hardware, declared_in(binary.spirv))):
        raise BuildFailure(message, notes=[f"it does not take {', '.join(refused)}"])
    key = disk.digest(binary.spirv, flags, *_identity(hardware))
    if hardware.is_cpu and (native := disk.load(key)):
        with contextlib.suppress(*_UNAVAILABLE):
            return _kernel_from_native(queue, native, name, flags)
    program = sycl.build_program(queue, binary.spirv, flags)
    # Level Zero builds a module with a symbol that it lacks, and then finds no kernel in it.
    if program is None or not program.has_sycl_kernel(name):
        log = ""
        with contextlib.suppress(*_UNAVAILABLE):
            log = (_opencl_log if opencl else _level_zero_log)(queue, binary.spirv, flags)
        raise BuildFailure(message, notes=[f"its log:\n{log.strip() or '(none)'}"])
    kernel = program.get_sycl_kernel(name)
    if hardware.is_cpu:
        with contextlib.suppress(*_UNAVAILABLE):
            disk.store(key, _native_binary(kernel))
    return kernel


@cache
def _identity(hardware: Any) -> tuple[str, ...]:
    """Virtual machines give different processors one name, so the instruction set counts too."""
    features = ""
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        features = next((line for line in lines if line.startswith("flags")), "")
    return hardware.name, hardware.driver_version, features


def opencl_extensions(hardware: Any) -> set[str]:
    """Empty for a device of Level Zero."""
    if hardware.backend.name == "opencl":
        with contextlib.suppress(*_UNAVAILABLE):
            ask = _library("opencl").clGetDeviceInfo
            return set(_text(ask, handle_of(hardware), _DEVICE_EXTENSIONS).split())
    return set()


_library = cache(driver_library)


def _check(status: int) -> None:
    if status:
        raise OSError(f"the driver returned {status}")


def _text(ask: Callable[..., int], *subject: Any) -> str:
    size = c_size_t()
    _check(ask(*subject, c_size_t(0), None, byref(size)))
    text = ctypes.create_string_buffer(size.value + 1)
    _check(ask(*subject, size, text, None))
    return text.value.decode(errors="replace")


def _native_binary(kernel: Any) -> bytes:
    cl, program = _library("opencl"), c_void_p()
    handle = handle_of(kernel)
    try:
        _check(cl.clGetKernelInfo(handle, _KERNEL_PROGRAM, c_size_t(8), byref(program), None))
        size = c_size_t()  # one device's: the call fails in a context of several
        _check(cl.clGetProgramInfo(program, _BINARY_SIZES, c_size_t(8), byref(size), None))
        binary = ctypes.create_string_buffer(size.value)
        into = c_void_p(ctypes.addressof(binary))
        _check(cl.clGetProgramInfo(program, _BINARIES, c_size_t(8), byref(into), None))
        return binary.raw
    finally:
        cl.clReleaseKernel(handle)


def _kernel_from_native(queue: Any, native: bytes, name: str, flags: str) -> Any:
    cl, context = _library("opencl"), queue.sycl_context
    device = handle_of(queue.sycl_device)
    image = byref(c_size_t(len(native))), byref(c_char_p(native))
    home = handle_of(context)
    program = new_handle(cl.clCreateProgramWithBinary, home, 1, byref(device), *image, None, None)
    try:
        _check(cl.clBuildProgram(program, 1, byref(device), flags.encode(), None, None))
        handle = new_handle(cl.clCreateKernel, program, name.encode(), None)
    except OSError:
        cl.clReleaseProgram(program)
        raise
    # The program is never released: SYCL asks the kernel for it, and throws if it is gone.
    return kernel_from_handle(handle, context, name)


def _opencl_log(queue: Any, spirv: bytes, flags: str) -> str:
    cl, device = _library("opencl"), handle_of(queue.sycl_device)
    context = handle_of(queue.sycl_context)
    program = new_handle(cl.clCreateProgramWithIL, context, spirv, c_size_t(len(spirv)), None)
    try:
        cl.clBuildProgram(program, 1, byref(device), flags.encode(), None, None)
        return _text(cl.clGetProgramBuildInfo, program, device, _BUILD_LOG)
    finally:
        cl.clReleaseProgram(program)


class _ModuleDescription(ctypes.Structure):
    _fields_ = (
        *(("type", c_int), ("next", c_void_p), ("format", c_uint), ("size", c_size_t)),
        *(("module", c_char_p), ("flags", c_char_p), ("constants", c_void_p)),
    )


def _level_zero_module(queue: Any, spirv: bytes, flags: str, log: Any = None) -> c_void_p | None:
    description = _ModuleDescription(
        _MODULE_DESCRIPTION, None, 0, len(spirv), spirv, flags.encode()
    )
    where, module = (handle_of(queue.sycl_context), handle_of(queue.sycl_device)), c_void_p()
    failed = _library("level_zero").zeModuleCreate(*where, byref(description), byref(module), log)
    return None if failed else module


def driver_zebin(binary: Binary, queue: Any) -> bytes | None:
    """The native binary that a GPU's driver builds, where it can be asked for."""
    with contextlib.suppress(*_UNAVAILABLE):
        if queue.sycl_device.backend.name == "opencl":
            return _native_binary(build_kernel(binary, queue))
        if module := _level_zero_module(queue, binary.spirv, binary.metadata.build_flags):
            ze, size = _library("level_zero"), c_size_t()
            try:
                _check(ze.zeModuleGetNativeBinary(module, byref(size), None))
                zebin = ctypes.create_string_buffer(size.value)
                _check(ze.zeModuleGetNativeBinary(module, byref(size), zebin))
                return zebin.raw
            finally:
                ze.zeModuleDestroy(module)
    return None


def _level_zero_log(queue: Any, spirv: bytes, flags: str) -> str:
    ze, log, size = _library("level_zero"), c_void_p(), c_size_t()
    if module := _level_zero_module(queue, spirv, flags, byref(log)):
        ze.zeModuleDestroy(module)
    _check(ze.zeModuleBuildLogGetString(log, byref(size), None))
    text = ctypes.create_string_buffer(size.value + 1)
    _check(ze.zeModuleBuildLogGetString(log, byref(size), text))
    ze.zeModuleBuildLogDestroy(log)
    return text.value.decode(errors="replace")
