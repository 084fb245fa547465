"""Every change that we make to PyTorch's internals, each with its reason. It imports none of them.

A patch is put in when its module is imported. It leaves all to the original function, unless our
back end is compiling or the kernel is one of ours.
"""

import inspect
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache, wraps
from importlib import import_module, reload
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from operator import getitem
from types import FunctionType, ModuleType
from typing import Any

from ...compiler.cache import compiler_digest
from ...core.dtypes import dtype
from ...core.errors import UnsupportedError
from ...runtime.arguments.pytorch import run_while_tracing
from ...runtime.autotuner import Autotuner
from ...runtime.devices.observers import setting
from . import kernels
from .launchers import shorten_launches

NAME = "xdsl_xpu"  # of the back end, and of the package
TESTED = "2.13 and 2.14"

Function = Callable[..., Any]
_patches: defaultdict[str, list[tuple[str, Function]]] = defaultdict(list)
_misfits: list[str] = []


def _patch(module: str, name: str) -> Callable[[Function], Function]:
    """The replacement takes the original, and then parameters that are named as the original's."""

    def register(replacement: Function) -> Function:
        _patches[f"torch.{module}"].append((name, replacement))
        return replacement

    return register


def _apply(module: ModuleType, name: str, replacement: Function) -> None:
    cls, _, attribute = name.rpartition(".")
    owner = getattr(module, cls, None) if cls else module
    found = inspect.getattr_static(owner, attribute, None)
    original = getattr(found, "__func__", found)
    given = list(inspect.signature(replacement).parameters.values())[1:]
    needed = [each.name for each in given if each.kind is each.POSITIONAL_OR_KEYWORD]
    if not callable(original) or [*inspect.signature(original).parameters][: len(needed)] != needed:
        _misfits.append(f"{module.__name__}.{name}")
        return

    @wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    setattr(owner, attribute, classmethod(patched) if isinstance(found, classmethod) else patched)


def _apply_all(module: ModuleType) -> None:
    for name, replacement in _patches.pop(module.__name__, ()):
        _apply(module, name, replacement)


class _AfterImport(MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname not in _patches or not (spec := PathFinder.find_spec(fullname, path)):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            _apply_all(module)

        loader.exec_module = execute_and_patch
        return spec


@cache
def install() -> None:
    for name in _patches.keys() & sys.modules.keys():
        if not getattr(sys.modules[name].__spec__, "_initializing", False):  # else `check` does it
            _apply_all(sys.modules[name])
    sys.meta_path.insert(0, _AfterImport())


def check() -> None:
    for name in list(_patches):
        try:
            _apply_all(import_module(name))
        except ModuleNotFoundError as error:
            _misfits.append(str(error.name))
    if _misfits:
        raise _misfit(_misfits[0])


def _misfit(name: str) -> UnsupportedError:
    message = f"the back end {NAME} does not fit PyTorch {sys.modules['torch'].__version__}"
    note = f"it is tested with {TESTED}: install one of those, or a newer xdsl-xpu"
    return UnsupportedError(f"{message}, in which {name} has changed", notes=[note])


def _is_compiling() -> bool:
    """Whether Inductor is at work for our back end, in this thread."""
    virtualized = sys.modules.get("torch._inductor.virtualized")
    return bool(virtualized) and getattr(virtualized.V.choices, "is_xdsl_xpu", False)


@run_while_tracing
def _is_tracing() -> bool:
    """Whether Dynamo is tracing for our back end."""
    tracer = import_module("torch._dynamo.symbolic_convert").InstructionTranslator.current_tx()
    backend = tracer.output.compiler_fn
    for inner in ("_torchdynamo_orig_backend", "__self__", "backend_compile_fn"):  # DDP wraps it
        backend = getattr(backend, inner, backend)
    return getattr(backend, "compiler_name", None) == NAME


# ---- Triton, found late: importing Dynamo looks for it, and remembers that there was none ----


def forget_absence() -> None:
    loaded = {name: module for name, module in sys.modules.items() if name.startswith("torch.")}
    for home, name in [("utils._triton", ""), ("_inductor.utils", "get_triton_attrs_")]:
        for found, function in list(vars(loaded.get(f"torch.{home}", object)).items()):
            if found.startswith(name) and hasattr(function, "cache_clear"):
                function.cache_clear()
    if hasattr(dynamo := loaded.get("torch._dynamo.utils"), "common_constant_types"):
        vars(dynamo)["common_constant_types"].add(dtype)
        vars(dynamo)["triton"] = sys.modules["triton"]

    replaced: dict[tuple[str, int], Any] = {}  # by the name and the old value's identity
    hints = loaded.get("torch._inductor.runtime.hints")
    if isinstance(placeholder := getattr(hints, "AttrsDescriptorWrapper", None), type):
        replaced["AttrsDescriptorWrapper", id(placeholder)] = _attributes
    kept: list[Any] = []  # so that no identity is used again
    for name in ("triton_compat", "triton_helpers", "triton_heuristics"):
        module = loaded.get(f"torch._inductor.runtime.{name}")
        if isinstance(getattr(module, "triton", None), type):  # a placeholder
            assert module is not None
            kept.append(old := dict(vars(module)))
            new = vars(reload(module))
            changed = [key for key in old if new[key] is not old[key] and key[:2] != "__"]
            replaced |= {(key, id(old[key])): new[key] for key in changed}
    for scope in [vars(loaded[name]) for name in loaded if name.startswith("torch._inductor.")]:
        scope |= {
            key: new for (key, old), new in replaced.items() if id(scope.get(key, ...)) == old
        }


def _attributes(divisible_by_16: Sequence[int] | None = None, *_: Any, **__: Any) -> Any:
    return {(position,): [["tt.divisibility", 16]] for position in divisible_by_16 or ()}


# ---- Inductor's kernels on the CPU ----


@_patch("_inductor.graph", "GraphLowering.is_unspec_arg")
def _is_passed_as_number(original: Function, self: Any, name: str) -> bool:
    """It passes a tensor of no dimensions by value, even if it then reuses it for a result."""
    on_cpu = getattr(self.current_device, "type", None) == "cpu"
    return original(self, name) and not (on_cpu and _is_compiling())


@_patch("_inductor.lowering", "_make_reduction_inner")
def _in_logical_order(original: Function, x: Any, **kwargs: Any) -> Any:
    """It reorders the loops of an argmax over several axes, and mends the index only for a view."""
    if _is_compiling() and str(kwargs.get("reduction_type")).startswith(("argmax", "argmin")):
        ir, rank = sys.modules["torch._inductor.ir"], len(x.get_size())
        x = ir.TensorBox(ir.PermuteView(data=x.data, dims=[*range(rank)])) if rank > 1 else x
    return original(x, **kwargs)


@_patch("_inductor.async_compile", "AsyncCompile.wait")
def _loaded(original: Function, self: Any, scope: dict[str, Any]) -> None:
    """Inductor's launchers and ours would check at each call what the graph has checked."""
    original(self, scope)
    for value in scope.values():
        is_tuner = type(value).__name__ == "CachingAutotuner"
        if is_tuner and kernels.is_ours(value.fn) and "run" not in vars(value):
            shorten_launches(value)


# ---- Beside a real Triton, which keeps its name ----

# The first line is empty, as in the original: a template may indent it.
_IMPORTS = f"""
import {NAME} as triton
import {NAME}.language as tl
from {__package__}.copies import libdevice, tl_math, triton_helpers, triton_heuristics
from torch._inductor.runtime.hints import AutotuneHint, DeviceProperties, ReductionHint, TileHint
"""


def beside_triton() -> bool:
    return sys.modules.get("triton") is not sys.modules[NAME]


@_patch("_inductor.codegen.triton", "TritonKernel.gen_common_triton_imports")
def _imports_of_a_kernel(original: Function, cls: Any) -> str:
    """What a generated module imports decides who compiles it."""
    return _IMPORTS if beside_triton() and _is_compiling() else original(cls)


@_patch("utils._triton", "triton_hash_with_backend")
def _hash_of_the_compiler(original: Function) -> str:
    """The real Triton would raise, if it has no driver for this machine."""
    return compiler_digest().upper() if beside_triton() and _is_compiling() else original()


@_patch("_inductor.utils", "python_subprocess_env")
def _workers_environment(original: Function) -> dict[str, str]:
    """It puts PyTorch's folder first, where workers would find the Triton that we stand in for."""
    found = original()
    if not beside_triton():
        found["PYTHONPATH"] = os.pathsep.join([*sys.path, found["PYTHONPATH"]])
    return found


# ---- Users' kernels ----

#: The kernel that Inductor is lowering, with its tuner.
_lowered: ContextVar[Any] = ContextVar("lowered", default=None)


@_patch("_higher_order_ops.triton_kernel_wrap", "identify_accessed_tensors")
def _accesses(original: Function, kernel: Any, kwargs: Any, tma_descriptor_metadata: Any) -> Any:
    """The original reads IR through Triton's C++. Without it, every tensor would be copied."""
    if not kernels.is_ours(kernel):
        return original(kernel, kwargs, tma_descriptor_metadata)
    shapes = {name: found[1][0] for name, found in tma_descriptor_metadata.items()}
    written = kernels.written_arguments(_lowered.get() or kernel, kwargs, shapes)
    facts = import_module("torch._inductor.dependencies")
    ordered = import_module("torch.utils._ordered_set").OrderedSet
    reads = ordered(facts.StarDep(name) for name in kwargs if hasattr(kwargs[name], "dtype"))
    writes = ordered(each for each in reads if each.name in written)
    accesses = facts.ReadWrites(reads=reads, writes=writes, index_exprs=ordered())
    return sys.modules[original.__module__].TensorAccesses(accesses, can_fuse_epilogue=False)


@_patch("_inductor.codegen.wrapper", "user_defined_triton_kernel_transitive_closure_source_code")
def _source(original: Function, kernel: Any, *args: Any, **kwargs: Any) -> str:
    """The original copies only those globals that come from a module named `triton`."""
    if kernels.is_ours(kernel):
        return kernels.stand_in(kernel)
    return original(kernel, *args, **kwargs)


@_patch("_inductor.ir", "UserDefinedTritonKernel.__init__")
def _with_defaults(original: Function, self: Any, *, kernel_args: Any, **kwargs: Any) -> None:
    """Inductor forgets a parameter's default, and asks only what the first config writes."""
    table = sys.modules["torch._higher_order_ops.triton_kernel_wrap"].kernel_side_table
    if kernels.is_ours(kernel := table.get_kernel(kwargs["kernel_idx"])):
        kernel_args = kernels.defaults_of(kernel) | kernel_args
    with setting(_lowered, kernel):
        original(self, kernel_args=kernel_args, **kwargs)


@_patch("_higher_order_ops.triton_kernel_wrap", "TritonHOPifier.recreate_variable")
def _with_resets(original: Function, self: Any, variable: Any, *, kernel: Any, **rest: Any) -> Any:
    """A tuner that PyTorch makes anew, as after pruning, would let its trials add up."""
    if isinstance(old := variable.kernel, Autotuner):
        kernel.restore_value, kernel.reset_to_zero = old.restore_value, old.reset_to_zero
    return original(self, variable, kernel=kernel, **rest)


def _zero(tensor: Any) -> None:
    if tensor is not None:
        tensor.detach().zero_()


@_patch("_higher_order_ops.triton_kernel_wrap", "TritonHOPifier.call_triton_kernel")
def _launch(original: Function, self: Any, variable: Any, args: Any, kwargs: Any, tx: Any) -> Any:
    """Inductor applies `reset_to_zero` only in a call that tunes. Ours holds at every launch."""
    if isinstance(tuner := variable.kernel, Autotuner):
        named = dict(zip(tuner.arg_names, args, strict=False)) | kwargs
        for name in filter(named.__contains__, tuner.reset_to_zero):
            self.call_user_defined_fn(_zero, [named[name]], {}, tx, variable)
    return original(self, variable, args, kwargs, tx)


def _is_restrided(node: Any) -> bool:
    """Whether `as_strided` is applied to it, or to a view of it."""
    return any(
        getattr(user.target, "__name__", "").startswith("as_strided")
        or (_is_view(user) and _is_restrided(user))
        for user in node.users
    )


def _is_view(node: Any) -> bool:
    return getattr((node.args[0] if node.target is getitem else node).target, "is_view", False)


@_patch("_inductor.graph", "GraphLowering.run_node")
def _lower_node(original: Function, self: Any, n: Any) -> Any:
    """A view that a kernel writes is copied by `as_strided`, which reads all of its base.

    Inductor may have computed only the view, and would read past the end of that.
    """
    result, ir = original(self, n), sys.modules["torch._inductor.ir"]
    is_computed = n.op == "call_function" and isinstance(result, ir.TensorBox)
    if _is_compiling() and is_computed and not _is_view(n) and _is_restrided(n):
        result.realize()
        return ir.ExternKernel.require_exact_strides(result, n.meta["val"].stride())
    return result


@_patch("_dynamo.variables.functions", "invoke_and_store_as_constant")
def _call_while_tracing(
    original: Function, tx: Any, fn: Any, name: str, args: Any, kwargs: Any
) -> Any:
    """Dynamo cannot pass on what it takes for a kernel, and our operators take a `score_mod`."""
    if args and kernels.is_ours(kernel := getattr(args[0], "kernel", None)):
        variables = sys.modules["torch._dynamo.variables"]
        args = [variables.UserDefinedObjectVariable(kernel, source=args[0].source), *args[1:]]
    return original(tx, fn, name, args, kwargs)


@_patch("_inductor.async_compile", "AsyncCompile.triton")
def _compile(
    original: Function, self: Any, kernel_name: str, source_code: str, *args: Any, **kwargs: Any
) -> Any:
    """A worker does not have the user's kernel."""
    settings = {"compile_threads": 1} if kernels.MARK in source_code else {}
    with import_module("torch._inductor.config").patch(settings):
        return original(self, kernel_name, source_code, *args, **kwargs)


# ---- FlexAttention: on the CPU, PyTorch turns to a C++ template that has no backward pass ----


@cache
def _without_cpu_case(function: Any) -> Function:
    """A copy in which no device is ever equal to "cpu"."""
    code = function.__code__
    if "cpu" not in code.co_consts:
        raise _misfit(f"{function.__module__}.{function.__name__}")
    code = code.replace(co_consts=tuple("" if each == "cpu" else each for each in code.co_consts))
    return FunctionType(code, function.__globals__, None, function.__defaults__)


@_patch("nn.attention.flex_attention", "_validate_device")
def _validate_device(original: Function, query: Any, key: Any, value: Any) -> None:
    """It refuses inputs that need gradients."""
    if not (query.is_cpu and _is_traced()):
        original(query, key, value)


class _OnGpu:
    """Stands for a tensor of which only the kind of device is asked."""

    class device:
        type = "xpu"


@_patch("nn.attention.flex_attention", "_apply_kernel_options")
def _kernel_options(
    original: Function, query: Any, key: Any, value: Any, *args: Any, **kwargs: Any
) -> Any:
    """It turns off the log-sum-exp that the backward pass reads, and refuses maximum scores."""
    if query.is_cpu and _is_traced():
        query = key = value = _OnGpu
    return original(query, key, value, *args, **kwargs)


def _is_traced() -> bool:
    return sys.modules["torch"].compiler.is_dynamo_compiling() and _is_tracing()


@_patch("_inductor.kernel.flex.flex_attention", "lower_cpu")
def _lower_attention(original: Function, query: Any, *args: Any, **kwargs: Any) -> Any:
    """The lowering comes here whatever `cpu_backend` says."""
    if not _is_compiling():
        return original(query, *args, **kwargs)
    lowering = sys.modules["torch._inductor.kernel.flex.flex_attention"].flex_attention
    return _without_cpu_case(inspect.unwrap(lowering))(query, *args, **kwargs)


@_patch("_inductor.kernel.flex.flex_decoding", "get_split_k")
def _splits(original: Function, B: Any, H: Any, *args: Any, **kwargs: Any) -> int:
    """It asks CUDA for its number of cores. As there, each core gets two pieces of work."""
    if not _is_compiling() or sys.modules["torch"].xpu.is_available():
        return original(B, H, *args, **kwargs)
    return max(1, 2 * (os.cpu_count() or 1) // max(1, int(B * H)))
