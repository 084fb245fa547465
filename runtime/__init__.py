"""Devices, arrays, launches, dumps and autotuning. Its public names are Triton's."""

from typing import TYPE_CHECKING

from ..core.lazy import lazy_names

if not TYPE_CHECKING:
    __all__ = [
        *("Autotuner", "Config", "Heuristics", "InterpreterError", "JITFunction"),
        *("KernelInterface", "MockTensor", "OutOfResources", "TensorWrapper"),
        *("autotune", "driver", "heuristics", "reinterpret"),
    ]
    __getattr__ = lazy_names(
        __name__,
        {
            "..core.errors": ". InterpreterError OutOfResources",
            ".autotuner": ". Autotuner Config Heuristics autotune heuristics",
            ".driver": ".",
            ".arguments.readers": "MockTensor TensorWrapper reinterpret",
            ".jit": ". JITFunction KernelInterface",
        },
    )
