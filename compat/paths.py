"""Every module path of Triton that we answer to. No other module of ours is under `triton`."""

from collections.abc import Callable
from typing import Any

from .. import language
from ..compiler.cache import compiler_digest
from ..compiler.source import ASTSource, IRSource
from ..core import errors, knobs
from ..runtime import mxfp
from ..runtime.arguments.descriptors import TensorDescriptor
from ..runtime.arguments.readers import MockTensor, TensorWrapper, reinterpret
from ..runtime.async_compile import AsyncCompileMode, FutureKernel
from ..runtime.autotuner import Config
from ..runtime.backends import BaseBackend, GPUTarget, make_backend, min_dot_size
from ..runtime.driver import Backend, Driver, backends
from ..runtime.hooks import JitFunctionInfo, serialize_specialization_data
from ..runtime.kernel import CompiledKernel, compile
from ..runtime.testing import summarize
from ..runtime.tuning.search import AutotunerError
from . import gluon, ragged


class PTXASError(errors.TritonError):
    """Libraries catch this. Nothing here raises it."""


def _named(*things: Callable[..., Any]) -> dict[str, Any]:
    return {thing.__name__: thing for thing in things}


_COMPILER = _named(
    ASTSource, IRSource, CompiledKernel, compile, make_backend, errors.CompilationError
)
_FAILURES = _named(errors.OutOfResources, errors.InterpreterError, AutotunerError, PTXASError)

#: Our modules that have the same path in Triton.
SHARED = (
    *("compiler", "ops", "testing", "tools"),
    *("runtime", "runtime.autotuner", "runtime.driver", "runtime.jit"),
    *("language", "language.core", "language.math", "language.random", "language.standard"),
    *("language.target_info", "language.extra", "language.extra.libdevice"),
    *("language.extra.cuda", "language.extra.cuda.libdevice"),
    *("language.extra.hip", "language.extra.hip.libdevice"),
    *("language.extra.intel", "language.extra.intel.libdevice"),
)

#: Names to add to a shared module, or to make a module of. Parents come before their children.
MODULES: dict[str, dict[str, Any]] = {
    "errors": _named(errors.TritonError),
    "backends": {"backends": backends, "DriverBase": Driver, **_named(Backend, BaseBackend)},
    "backends.compiler": _named(BaseBackend, GPUTarget),
    "backends.driver": {"DriverBase": Driver},
    "backends.intel": {},
    "backends.intel.compiler": {"XPUBackend": BaseBackend, **_named(min_dot_size)},
    "backends.intel.driver": {"XPUDriver": Driver},
    "compiler": _COMPILER,
    "compiler.compiler": {**_COMPILER, **_named(GPUTarget), "triton_key": compiler_digest},
    "compiler.errors": {
        "CompilationError": errors.CompilationError,
        "CompileTimeAssertionFailure": errors.CompilationError,
        "UnsupportedLanguageConstruct": errors.UnsupportedError,
    },
    "knobs": {name: getattr(knobs, name) for name in knobs.__all__},
    "runtime": {},
    "runtime._async_compile": _named(AsyncCompileMode, FutureKernel),
    "runtime.autotuner": {**_FAILURES, **_named(Config)},
    "runtime.cache": {"triton_key": compiler_digest},
    "runtime.errors": {**_FAILURES, **_named(errors.TritonError)},
    "runtime.jit": {
        **_named(MockTensor, TensorWrapper, reinterpret, language.constexpr_function),
        **_named(JitFunctionInfo, serialize_specialization_data),
    },
    "testing": {"_summarize_statistics": summarize},
    "tools": {},
    "tools.mxfp": {name: getattr(mxfp, name) for name in mxfp.__all__},
    "tools.tensor_descriptor": _named(TensorDescriptor),
    "tools.ragged_tma": {name: getattr(ragged, name) for name in ragged.__all__},
    **gluon.MODULES,
}
