"""Devices, arrays, launches, dumps and autotuning."""

from typing import TYPE_CHECKING

from ..core.lazy import lazy_names

if not TYPE_CHECKING:  # Triton's names for them
    __getattr__ = lazy_names(
        __name__,
        {
            "..core.errors": ". InterpreterError OutOfResources",
            ".autotuner": ". Autotuner Config Heuristics autotune heuristics",
            ".driver": ".",
            ".foreign": "MockTensor TensorWrapper reinterpret",
            ".jit": ". JITFunction KernelInterface",
        },
    )
