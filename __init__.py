"""A Triton-compatible compiler for Intel XPUs."""

from typing import TYPE_CHECKING

from .core.lazy import lazy_names
from .core.system import register_cpu_runtime

if TYPE_CHECKING:
    from . import compiler, language, ops, runtime, testing, tools
    from .compat.imports import as_triton
    from .compiler.source import ASTSource
    from .core import knobs
    from .core.errors import (
        CompilationError,
        DeviceError,
        InternalError,
        InterpreterError,
        KernelAssertionError,
        LaunchError,
        OutOfResources,
        SimulationError,
        TritonError,
        UnsupportedError,
    )
    from .language import aggregate, constexpr_function, must_use_result
    from .runtime.arguments.descriptors import TensorDescriptor
    from .runtime.arguments.readers import MockTensor, TensorWrapper, reinterpret
    from .runtime.arrays import DeviceArray, empty, memory_stats, set_allocator, to_device, zeros
    from .runtime.async_compile import AsyncCompileMode, FutureKernel
    from .runtime.autotuner import Config, autotune, heuristics
    from .runtime.devices.base import Device
    from .runtime.devices.observers import profile
    from .runtime.devices.registry import (
        get_device,
        list_devices,
        set_device,
        synchronize,
        use_device,
    )
    from .runtime.dumps.format import dump_launches
    from .runtime.jit import JITFunction, KernelInterface, cdiv, jit, next_power_of_2
    from .runtime.kernel import CompiledKernel, compile
    from .runtime.mx import dequantize_mx, quantize_mx
    from .runtime.saved.loading import load_kernels
    from .runtime.saved.saving import record_kernels, save_kernels
    from .runtime.tuning.search import AutotunerError, exhaustive_search

#: The release of Triton that kernels and libraries may count on. `xpu-info` shows our own.
__version__ = "3.9.0"

# fmt: off
__all__ = [
    "ASTSource", "AsyncCompileMode", "AutotunerError", "CompilationError", "CompiledKernel",
    "Config", "Device", "DeviceArray", "DeviceError", "FutureKernel", "InternalError",
    "InterpreterError", "JITFunction", "KernelAssertionError", "KernelInterface", "LaunchError",
    "MockTensor", "OutOfResources", "SimulationError", "TensorDescriptor", "TensorWrapper",
    "TritonError", "UnsupportedError", "aggregate", "as_triton", "autotune", "cdiv", "compile",
    "compiler", "constexpr_function", "dequantize_mx", "dump_launches", "empty",
    "exhaustive_search", "get_device", "heuristics", "jit", "knobs", "language", "list_devices",
    "load_kernels", "memory_stats", "must_use_result", "next_power_of_2", "ops", "profile",
    "quantize_mx", "record_kernels", "reinterpret", "runtime", "save_kernels", "set_allocator",
    "set_device", "synchronize", "testing", "to_device", "tools", "use_device", "zeros",
]
# fmt: on

if not TYPE_CHECKING:
    __getattr__ = lazy_names(
        __name__,
        {
            **dict.fromkeys([".compiler", ".ops", ".runtime", ".testing", ".tools"], "."),
            ".compat.imports": "as_triton",
            ".compiler.source": "ASTSource",
            ".core.errors": "CompilationError DeviceError InternalError InterpreterError "
            "KernelAssertionError LaunchError OutOfResources SimulationError TritonError "
            "UnsupportedError",
            ".core.knobs": ".",
            ".runtime.async_compile": "AsyncCompileMode FutureKernel",
            ".language": ". aggregate constexpr_function must_use_result",
            ".runtime.arrays": "DeviceArray empty memory_stats set_allocator to_device zeros",
            ".runtime.autotuner": "Config autotune heuristics",
            ".runtime.arguments.descriptors": "TensorDescriptor",
            ".runtime.devices.base": "Device",
            ".runtime.devices.observers": "profile",
            ".runtime.devices.registry": "get_device list_devices set_device synchronize "
            "use_device",
            ".runtime.dumps.format": "dump_launches",
            ".runtime.arguments.readers": "MockTensor TensorWrapper reinterpret",
            ".runtime.jit": "JITFunction KernelInterface cdiv jit next_power_of_2",
            ".runtime.kernel": "CompiledKernel compile",
            ".runtime.mx": "dequantize_mx quantize_mx",
            ".runtime.saved.loading": "load_kernels",
            ".runtime.saved.saving": "record_kernels save_kernels",
            ".runtime.tuning.search": "AutotunerError exhaustive_search",
        },
    )

register_cpu_runtime()  # before any other library lists the devices
