"""Builds kernels. Build logs and native binaries, which dpctl lacks, come from the drivers."""

import contextlib
import ctypes
import weakref
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from functools import cache
from typing import Any

from ...compiler import cache as disk
from ...compiler.metadata import Binary, Metadata
from ...core.errors import DeviceError
from ...core.system import driver_library
from .. import sycl
from .extensions import declared_in, refused_by
from .native_handles import handle_of, kernel_from_handle, new_handle

UNAVAILABLE = (OSError, AttributeError, KeyError)
_DEVICE_EXTENSIONS, _BINARY_SIZES, _BINARIES, _BUILD_LOG = 0x1030, 0x1165, 0x1166, 0x1183
_KERNEL_REFERENCES, _KERNEL_PROGRAM, _MODULE_DESCRIPTION = 0x1192, 0x1194, 0x1B


class BuildFailure(DeviceError):
    """The driver refused a module."""


def build_kernel(binary: Binary, queue: Any, owner: object = None) -> Any:
    """A dpctl kernel. A GPU's driver keeps native binaries itself. For the CPU's, we do.

    On the CPU, its code is freed with the owner.
    """
    name, flags, hardware = binary.metadata.name, binary.metadata.build_flags, queue.sycl_device
    opencl = hardware.backend.name == "opencl"
    message = f"the driver of {hardware.name} ({hardware.driver_version}) cannot build {name}"
    if hardware.is_gpu and (refused := refused_by(hardware, declared_in(binary.spirv))):
        raise BuildFailure(message, notes=[f"it does not take {', '.join(refused)}"])
    key = disk.digest(binary.spirv, flags, *_identity(hardware))
    if hardware.is_cpu and (native := disk.load(key)):
        with contextlib.suppress(*UNAVAILABLE):
            return _opencl_kernel(
                queue, _program_from_native(queue, native), binary.metadata, owner
            )
    if hardware.is_cpu:  # dpctl would never free the program
        with contextlib.suppress(*UNAVAILABLE):
            program = _program_from_spirv(queue, binary.spirv)
            kernel = _opencl_kernel(queue, program, binary.metadata, owner)
            disk.store(key, _native_binary(kernel))
            return kernel
    program = sycl.build_program(queue, binary.spirv, flags)
    # Level Zero builds a module with a symbol that it lacks, and then finds no kernel in it.
    if program is None or not program.has_sycl_kernel(name):
        log = ""
        with contextlib.suppress(*UNAVAILABLE):
            log = (_opencl_log if opencl else _level_zero_log)(queue, binary.spirv, flags)
        raise BuildFailure(message, notes=[f"its log:\n{log.strip() or '(none)'}"])
    return program.get_sycl_kernel(name)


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
        with contextlib.suppress(*UNAVAILABLE):
            ask = driver("opencl").clGetDeviceInfo
            return set(_text(ask, handle_of(hardware), _DEVICE_EXTENSIONS).split())
    return set()


driver = cache(driver_library)


def check(status: int) -> None:
    if status:
        raise OSError(f"the driver returned {status}")


def _text(ask: Callable[..., int], *subject: Any) -> str:
    size = c_size_t()
    check(ask(*subject, c_size_t(0), None, byref(size)))
    text = ctypes.create_string_buffer(size.value + 1)
    check(ask(*subject, size, text, None))
    return text.value.decode(errors="replace")


def program_of(kernel: Any) -> c_void_p:
    cl, program, handle = driver("opencl"), c_void_p(), handle_of(kernel)
    try:
        check(cl.clGetKernelInfo(handle, _KERNEL_PROGRAM, c_size_t(8), byref(program), None))
        return program
    finally:
        cl.clReleaseKernel(handle)


def _native_binary(kernel: Any) -> bytes:
    cl, program = driver("opencl"), program_of(kernel)
    size = c_size_t()  # one device's: the call fails in a context of several
    check(cl.clGetProgramInfo(program, _BINARY_SIZES, c_size_t(8), byref(size), None))
    binary = ctypes.create_string_buffer(size.value)
    into = c_void_p(ctypes.addressof(binary))
    check(cl.clGetProgramInfo(program, _BINARIES, c_size_t(8), byref(into), None))
    return binary.raw


def _program_from_native(queue: Any, native: bytes) -> c_void_p:
    where = handle_of(queue.sycl_context), 1, byref(handle_of(queue.sycl_device))
    image = byref(c_size_t(len(native))), byref(c_char_p(native))
    return new_handle(driver("opencl").clCreateProgramWithBinary, *where, *image, None, None)


def _program_from_spirv(queue: Any, spirv: bytes) -> c_void_p:
    create, context = driver("opencl").clCreateProgramWithIL, handle_of(queue.sycl_context)
    return new_handle(create, context, spirv, c_size_t(len(spirv)), None)


def _opencl_kernel(queue: Any, program: c_void_p, metadata: Metadata, owner: object) -> Any:
    cl, device = driver("opencl"), handle_of(queue.sycl_device)
    name, flags, count = metadata.name, metadata.build_flags.encode(), c_uint()
    try:
        check(cl.clBuildProgram(program, 1, byref(device), flags, None, None))
        handle = new_handle(cl.clCreateKernel, program, name.encode(), None)
    except OSError:
        cl.clReleaseProgram(program)
        raise
    # Some versions of SYCL never give back the reference that they take. A trial shows it.
    kernel_from_handle(handle, queue.sycl_context, name)
    check(cl.clGetKernelInfo(handle, _KERNEL_REFERENCES, c_size_t(4), byref(count), None))
    if owner is not None:  # not sooner: SYCL asks the kernel for its program at each launch
        weakref.finalize(owner, _release, program, handle, 2 * count.value - 1).atexit = False
    return kernel_from_handle(handle, queue.sycl_context, name)


def _release(program: c_void_p, kernel: c_void_p, references: int) -> None:
    for _ in range(references):
        driver("opencl").clReleaseKernel(kernel)
    driver("opencl").clReleaseProgram(program)


def _opencl_log(queue: Any, spirv: bytes, flags: str) -> str:
    cl, device = driver("opencl"), handle_of(queue.sycl_device)
    program = _program_from_spirv(queue, spirv)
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
    failed = driver("level_zero").zeModuleCreate(*where, byref(description), byref(module), log)
    return None if failed else module


def driver_zebin(binary: Binary, queue: Any) -> bytes | None:
    """The native binary that a GPU's driver builds, where it can be asked for."""
    with contextlib.suppress(*UNAVAILABLE):
        if queue.sycl_device.backend.name == "opencl":
            return _native_binary(build_kernel(binary, queue))
        if refused_by(queue.sycl_device, declared_in(binary.spirv)):
            return None  # it could end the process
        if module := _level_zero_module(queue, binary.spirv, binary.metadata.build_flags):
            ze, size = driver("level_zero"), c_size_t()
            try:
                check(ze.zeModuleGetNativeBinary(module, byref(size), None))
                zebin = ctypes.create_string_buffer(size.value)
                check(ze.zeModuleGetNativeBinary(module, byref(size), zebin))
                return zebin.raw
            finally:
                ze.zeModuleDestroy(module)
    return None


def _level_zero_log(queue: Any, spirv: bytes, flags: str) -> str:
    ze, log, size = driver("level_zero"), c_void_p(), c_size_t()
    if module := _level_zero_module(queue, spirv, flags, byref(log)):
        ze.zeModuleDestroy(module)
    check(ze.zeModuleBuildLogGetString(log, byref(size), None))
    text = ctypes.create_string_buffer(size.value + 1)
    check(ze.zeModuleBuildLogGetString(log, byref(size), text))
    ze.zeModuleBuildLogDestroy(log)
    return text.value.decode(errors="replace")
