"""The order of the passes, from `tt` to `spirv`."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.passes import ModulePass

from ..core.options import Options
from ..core.targets import Target
from ..passes import emulate, lane, spirv, tile
from ..passes.configure import Configure


class Stage(NamedTuple):
    name: str  # of the IR that the stage leaves
    passes: tuple[ModulePass, ...]


def stages(target: Target, options: Options, emulated: bool = False) -> Iterator[Stage]:
    registers = int(options.grf_mode) if options.grf_mode.isdigit() else 0
    configure = Configure(
        target.spec,
        options.num_warps,
        options.num_stages,
        registers,
        options.enable_fp_fusion,
        choose_warps=options.choose_warps,
    )
    yield Stage("ttir", tile.CLEAN_UP)
    if target.is_gpu:  # a first call does not wait for the other back end to be imported
        from ..passes import gpu

        yield Stage("ttgir", (configure, *tile.PIPELINE, *gpu.LAYOUTS))
        yield Stage("planned", gpu.PLANNING)
        lowering = gpu.DISTRIBUTION
    else:
        from ..passes import cpu

        yield Stage("planned", (configure, *tile.PIPELINE))
        lowering = cpu.PIPELINE
    yield Stage("xe", (*lowering, *lane.PIPELINE))
    yield Stage("spirv", (*(emulate.PIPELINE if emulated else ()), *spirv.PIPELINE))
