"""The entry point in the group `torch_dynamo_backends`. `torch.compile` loads it before tracing."""

import sys
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from ...core.errors import UnsupportedError
from ..imports import as_triton
from . import patches

if sys.modules.get("triton") is None:
    as_triton()
patches.install()

torch: Any = import_module("torch")

_DEFAULTS = {
    "cpu_backend": "triton",
    "max_autotune_gemm_backends": "ATEN,TRITON",  # the others need a C++ compiler
}
_CPU_DEFAULTS = {
    "benchmark_epilogue_fusion": False,  # the module that PyTorch writes to time one does not run
    # Broadcasts and slices then keep their axes, where a flat index would be divided in each lane.
    "triton.prefer_nd_tiling": True,
    "triton.max_tiles": 3,
    "triton.tiling_prevents_reduction_fusion": False,
}
# Each would launch a binary without our runtime, so modes that set one run without it.
_FIXED = {"triton.cudagraphs": False, "use_static_triton_launcher": False}


def compile_graph(
    graph: Any,
    inputs: Sequence[Any],
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Any:
    """`mode` and `options` are Inductor's."""
    patches.check()
    from .choices import Choices

    inductor, fx = import_module("torch._inductor"), import_module("torch._inductor.compile_fx")
    devices = {x.device.type for x in inputs if isinstance(x, torch.Tensor)}
    if foreign := sorted(devices - {"cpu", "xpu", "meta"}):
        raise UnsupportedError(f"the back end xdsl_xpu takes CPU and XPU tensors, not {foreign[0]}")
    given = {name.replace("-", "_"): value for name, value in (options or {}).items()}
    if unknown := sorted(given.keys() - inductor.list_options()):
        note = "torch._inductor.list_options() names them all"
        raise UnsupportedError(f"Inductor has no option {unknown[0]!r}", notes=[note])
    if given.get("cpp_wrapper", inductor.config.cpp_wrapper):
        raise UnsupportedError("cpp_wrapper is not supported: it launches kernels from C++")
    settings: dict[str, Any] = {
        **_DEFAULTS,
        **({} if "xpu" in devices else _CPU_DEFAULTS),
        **(inductor.list_mode_options(mode) if mode else {}),
        **given,
        **_FIXED,
        "inductor_choices_class": Choices,  # which puts it into the keys of Inductor's caches
    }

    @contextmanager
    def compiling() -> Generator[None]:
        # In this order, or the thread would keep our choices as its default ones.
        virtualized = import_module("torch._inductor.virtualized").V
        with virtualized.set_choices_handler(Choices()), inductor.config.patch(settings):
            yield

    with compiling():  # the backward pass is compiled later, by `inner_compile`
        return fx.compile_fx(graph, inputs, inner_compile=compiling()(fx.compile_fx_inner))
