"""The passes, in a subpackage for each stage. Nothing is imported until a pass is asked for."""

from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xdsl.passes import ModulePass

#: Another package adds a pass by naming its `ModulePass` class in this group of entry points.
ENTRY_POINTS = "xdsl_xpu.passes"

#: Each lists its passes in `PASSES`.
_HOMES = (
    *("configure", "switches", "legalize", "tile", "gpu"),
    *("lane", "cpu", "spirv", "emulate", "legality"),
)

_PLANNING = (
    "legalize,lower-blocks,coalesce{keep-stated},select-dpas{keep-stated},"
    "propagate-layouts{keep-stated},plan-accesses"
)

#: For a pass of Triton, Intel's back end or MLIR, the pipeline of ours that does its job.
UPSTREAM = {
    "loop-invariant-code-motion": "licm",
    "triton-licm": "licm",
    "triton-intel-licm": "licm",
    "triton-loop-aware-cse": "cse",
    "triton-combine": "canonicalize",
    "triton-rewrite-tensor-pointer": "lower-blocks",
    "triton-rewrite-tensor-descriptor-to-pointer": "legalize,lower-blocks",
    "convert-triton-to-tritongpu": "coalesce,propagate-layouts",
    "tritongpu-coalesce": "coalesce",
    "tritonintelgpu-coalesce": "coalesce",
    "tritongpu-accelerate-matmul": "legalize-dots,select-dpas",
    "tritonintelgpu-accelerate-matmul": "legalize-dots,select-dpas",
    "tritonintelgpu-materialize-block-pointer": _PLANNING,
    "tritonintelgpu-lower-to-2d-block-load": _PLANNING,
    "tritonintelgpu-pipeline": f"{_PLANNING},prefetch",
    "tritongpu-remove-layout-conversions": "propagate-layouts",
    "tritonintelgpu-remove-layout-conversions": "propagate-layouts",
}


def all_passes() -> "Iterator[type[ModulePass]]":
    """Ours, stage by stage, and then those of other packages. Stopping early saves imports."""
    from importlib.metadata import entry_points

    from xdsl.passes import ModulePass

    from ..core.errors import TritonError

    seen: set[type[ModulePass]] = set()
    for home in _HOMES:
        for kind in map(type, import_module(f".{home}", __name__).PASSES):
            if kind not in seen:
                seen.add(kind)
                yield kind
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            kind = entry.load()
        except Exception as error:
            raise TritonError(f"cannot load the pass {entry.value}: {error}") from error
        if not (isinstance(kind, type) and issubclass(kind, ModulePass)):
            raise TritonError(f"the entry point {entry.value} is not a ModulePass class")
        yield kind


def find_pass(name: str) -> "type[ModulePass] | None":
    return next((kind for kind in all_passes() if kind.name == name), None)
