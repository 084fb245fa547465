"""Users' `@jit` kernels inside a graph: what they write, and how Inductor's modules get them."""

import ast
import inspect
import sys
from collections.abc import Mapping
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any
from uuid import uuid4

import numpy as np

from ...core.errors import LaunchError
from ...language.constants import plain
from ...language.dependencies import MISSING, is_library, is_plain
from ...language.kernel import KernelFunction
from ...runtime.arguments.binder import Binder
from ...runtime.arguments.descriptors import TensorDescriptor
from ...runtime.arguments.readers import MockTensor, reinterpret
from ...runtime.autotuner import Autotuner
from ...runtime.jit import JITFunction

#: Is in the text of each module that only this process can load.
MARK = f"from {__name__} import restore"

_by_key: dict[str, list[JITFunction]] = {}  # kernels that differ may share a `cache_key`


def is_ours(kernel: Any) -> bool:
    return isinstance(kernel, JITFunction | Autotuner)


def defaults_of(kernel: Any) -> dict[str, Any]:
    """Of the parameters that no config sets."""
    if isinstance(kernel, Autotuner):
        tuned = {name for config in kernel.configs for name in config.kwargs}
        return {name: value for name, value in defaults_of(kernel.fn).items() if name not in tuned}
    return {param.name: plain(param.default) for param in kernel.params if param.has_default}


def _example(value: Any, block_shape: Any) -> Any:
    """A value of the same type as a traced one, which lets the compiler assume nothing."""
    torch = sys.modules["torch"]
    if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        return {torch.SymInt: 3, torch.SymFloat: 1.5, torch.SymBool: True}[type(value)]
    if isinstance(value, sys.modules["sympy"].Basic):
        return True if value.is_Boolean else 3 if value.is_integer else 1.5
    if not isinstance(getattr(value, "dtype", None), torch.dtype):
        return value
    if block_shape is None:
        return MockTensor(value.dtype)
    memory = np.empty([16] * len(block_shape), f"u{value.dtype.itemsize}")
    strides = [step // memory.itemsize for step in memory.strides]
    return TensorDescriptor(reinterpret(memory, value.dtype), memory.shape, strides, block_shape)


def written_arguments(
    kernel: Any, arguments: Mapping[str, Any], block_shapes: Mapping[str, Any]
) -> set[str]:
    """The names of those that it may store to. `block_shapes` has the ones that are descriptors."""
    from ...compiler.interface import parameters_of

    if isinstance(kernel, Autotuner):  # any config may win
        calls = ({**arguments, **config.kwargs} for config in kernel.configs)
        return {name for call in calls for name in written_arguments(kernel.fn, call, block_shapes)}
    binder = Binder(kernel)
    constant = {param.name for param in kernel.params if param.is_constexpr}
    examples = {
        name: value if name in constant else _example(value, block_shapes.get(name))
        for name, value in arguments.items()
    }
    try:
        values, _ = binder.values_of(**examples)
    except TypeError as error:
        raise LaunchError(str(error)) from None
    found = binder.specialize(values, binder.keys_of(values, []))
    parameters = parameters_of(found.source.make_module())
    return {name for name, each in zip(found.names, parameters, strict=True) if each.written}


def _escapes_its_key(kernel: KernelFunction, seen: set[KernelFunction]) -> bool:
    """Whether it names a Python function or object of the user's, which `cache_key` leaves out."""
    if kernel in seen or is_library(inspect.unwrap(kernel.fn)):
        return False
    seen.add(kernel)
    for node in ast.walk(kernel.tree):
        value = plain(kernel._named_by(node))  # pyright: ignore[reportPrivateUsage]
        if isinstance(value, KernelFunction):
            is_known = not _escapes_its_key(value, seen)
        elif isinstance(value, FunctionType | type):
            is_known = is_library(inspect.unwrap(value))
        else:
            is_known = isinstance(value, ModuleType | BuiltinFunctionType) or is_plain(value)
        if not is_known and value is not MISSING:
            return True
    return False


def stand_in(kernel: JITFunction) -> str:
    """Text to follow `@triton.jit` in a module of Inductor's, which then runs the kernel itself.

    A copy of its source would lose its closure and most kinds of globals, and its place in errors.
    """
    if kernel not in (alike := _by_key.setdefault(key := kernel.cache_key, [])):
        alike.append(kernel)
    definition = f"def {kernel.__name__}({', '.join(kernel.arg_names)}):\n    pass\n"
    if _escapes_its_key(kernel, set()):  # Inductor's caches know a kernel by this text alone
        definition += f"# {uuid4()}\n"
    return f"{definition}\n{MARK}\nrestore(globals(), {key!r}, {alike.index(kernel)})\n"


def restore(module: Mapping[str, Any], key: str, number: int) -> None:
    if number >= len(alike := _by_key.get(key, ())):
        raise LaunchError("a graph that calls a @jit kernel runs only where Dynamo has traced it")
    for value in module.values():
        if type(value).__name__.endswith("Autotuner"):  # Inductor's, around the stand-in
            value.fn = alike[number]
            _skip_constants(value)


def _skip_constants(tuner: Any) -> None:
    """It finds the tensors to restore by their parameters' positions, but is passed no constant."""
    given, params = tuner.triton_meta["signature"], tuner.fn.params
    passed = [param.name for param in params if param.name in given and not param.is_constexpr]
    taken_for = dict(zip(passed, tuner.fn.arg_names, strict=False))
    for names in ("mutated_arg_names", "reset_to_zero_arg_names"):
        setattr(tuner, names, [taken_for[name] for name in getattr(tuner, names) if name in passed])
