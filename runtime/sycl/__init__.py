"""dpctl, imported at its first use, and the few things that we do with memory and queues."""

from collections.abc import Generator
from contextlib import contextmanager
from ctypes import PYFUNCTYPE, c_char_p, c_void_p, py_object, pythonapi
from functools import cache, lru_cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from ...core.errors import DeviceError
from ...core.limits import ALIGNMENT
from ...core.system import register_cpu_runtime
from .waiting import STACK, blocking

_QUEUE_CAPSULE = b"SyclQueueRef"  # a capsule does not copy its name
_new_capsule = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", pythonapi))
_name_of = PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", pythonapi))
_pointer_of = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))


def capsule_contents(capsule: Any) -> tuple[bytes, int]:
    name = _name_of(capsule)
    return name, _pointer_of(capsule, name)


@cache
def dpctl() -> Any:
    register_cpu_runtime()
    try:
        import_module("dpctl.memory")
        import_module("dpctl.program")
    except (ImportError, OSError) as error:
        note = "dpctl exists for x86-64 Linux and Windows; elsewhere use XPU_DEVICE=interpret"
        raise DeviceError(f"dpctl cannot be imported: {error}", notes=[note]) from None
    return import_module("dpctl")


def pci_id(hardware: Any) -> int:
    with reporting(f"open {hardware.name}"):  # dpctl makes a context to ask
        return import_module("dpctl.utils").intel_device_info(hardware).get("device_id", 0)


def build_program(queue: Any, spirv: bytes, flags: str) -> Any:
    """None if the driver refuses the module."""
    programs = dpctl().program
    if hasattr(programs, "create_kernel_bundle_from_spirv"):  # the names after dpctl 0.22
        build = programs.create_kernel_bundle_from_spirv
        failure = programs.SyclKernelBundleCompilationError
    else:
        build, failure = programs.create_program_from_spirv, programs.SyclProgramCompilationError
    try:
        return build(queue, spirv, flags)
    except failure:
        return None


class OutOfMemory(DeviceError):
    """A device refused an allocation."""


def allocate(queue: Any, size: int) -> Any:
    """Device memory, padded so that a whole word around any byte of it can be accessed."""
    padded = size // ALIGNMENT * ALIGNMENT + ALIGNMENT
    try:
        return dpctl().memory.MemoryUSMDevice(padded, alignment=ALIGNMENT, queue=queue)
    except (dpctl().memory.USMAllocationError, OverflowError):
        hardware = queue.sycl_device
        message = f"{hardware.name} has no room for {size:,} bytes"
        if hardware.max_mem_alloc_size < padded <= hardware.global_mem_size:
            most = f"at most {hardware.max_mem_alloc_size:,} bytes in one allocation"
            message = f"{hardware.name} allows {most}, but the array has {size:,}: split it"
        raise OutOfMemory(message) from None


def address_of(memory: Any) -> int:
    return memory._pointer


def memory_at(queue: Any, address: int, size: int = 1) -> Any:
    """Part of an allocation, in the form that dpctl copies and passes to kernels."""
    interface = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 1}
    holder = SimpleNamespace(__sycl_usm_array_interface__={**interface, "syclobj": queue})
    return dpctl().memory.as_usm_memory(holder)


def copy(queue: Any, destination: Any, source: Any, size: int) -> None:
    """Copies between host arrays and device addresses, after all that the queue has to do."""
    if size:
        ends = [
            memory_at(queue, at, size) if type(at) is int else at for at in (destination, source)
        ]
        if not queue.is_in_order:
            blocking(queue, queue.wait)
        blocking(queue, queue.memcpy, *ends, size)


def clear(queue: Any, address: int, size: int) -> None:
    blocking(queue, memory_at(queue, address, size).memset)


def submit(
    queue: Any,
    kernel: Any,
    arguments: list[Any],
    grid: tuple[int, int, int],
    group: int,
    wait: bool,
) -> Any:
    """Launches a grid of work-groups of so many work-items, and gives the event."""
    x, y, z = grid
    # One axis is a microsecond quicker than three.
    items, local = ([x * group], [group]) if y == z == 1 else ([z, y, x * group], [1, 1, group])
    try:
        if not wait:
            return queue.submit_async(kernel, arguments, items, local)
        if STACK.is_small:
            return blocking(queue, queue.submit, kernel, arguments, items, local)
        return queue.submit(kernel, arguments, items, local)
    except Exception:  # entering a context manager would slow every launch
        with reporting(f"launch {kernel.get_function_name()} on the grid {grid}"):
            raise


@lru_cache(maxsize=256)
def queue_at(address: int) -> Any:
    """The `sycl::queue` that another library has at this address."""
    return dpctl().SyclQueue(_new_capsule(address, _QUEUE_CAPSULE, None))


@cache
def queue_of_device(index: int) -> Any:
    """The queue that dpctl's users share on a device, which is numbered as in DLPack."""
    return dpctl().get_device_cached_queue(dpctl().get_devices()[index])


def queue_of(array: Any, given: Any) -> Any:
    """The queue for any form of `syclobj` in `__sycl_usm_array_interface__`."""
    if isinstance(given, dpctl().SyclQueue):
        return given
    return dpctl().memory.as_usm_memory(array).sycl_queue


@contextmanager
def reporting(action: str) -> Generator[None]:
    """dpctl's errors share no base class. Most have no message, and some are RuntimeErrors."""
    try:
        yield
    except Exception as error:
        if type(error) is not RuntimeError and not type(error).__module__.startswith("dpctl"):
            raise
        raise DeviceError(f"the driver refused to {action}: {error!r}") from None
