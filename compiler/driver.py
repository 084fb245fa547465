"""Runs the pipeline. Importing this loads every pass, which a cache hit avoids."""

import json
from collections.abc import Generator

from xdsl.dialects.builtin import ModuleOp, StringAttr

from ..core.conditions import LaunchFacts
from ..core.options import Options
from ..core.targets import Target
from ..dialects import module as settings
from ..dialects.tt.program import PrintOp, kernel_of
from ..passes.analysis.launch import conditions_of
from ..passes.manager import blaming, run_passes, verifying
from .interface import parameters_of
from .metadata import Binary, Metadata
from .pipelines import Stage, stages


def run_stage(module: ModuleOp, stage: Stage, verify: bool = False) -> None:
    """With `verify`, checks the IR after each pass, and at the end which ops remain."""
    run_passes(module, stage.passes, [verifying] * verify)
    if verify:
        from ..passes.legality import VerifyStage

        run_passes(module, [VerifyStage(stage.name)])


def lower(
    module: ModuleOp,
    target: Target,
    options: Options,
    emulated: bool = False,
    verify: bool = False,
    launch: LaunchFacts | None = None,
) -> Generator[str]:
    """Takes the module through the stages, in place, and gives each one's name when it is done.

    Only the stages of a GPU see the launch.
    """
    module.attributes.pop(settings.LAUNCH, None)
    for stage in stages(target, options, emulated):
        if launch is not None and stage.name == "ttgir":
            module.attributes[settings.LAUNCH] = StringAttr(json.dumps(launch))
        run_stage(module, stage, verify)
        yield stage.name


def make_binary(
    module: ModuleOp,
    target: Target,
    options: Options,
    emulated: bool = False,
    launch: LaunchFacts | None = None,
) -> Binary:
    """Uses the module up."""
    from ..passes.spirv import failures_of
    from .binary import write_binary

    name = kernel_of(module).symbol
    prints = any(isinstance(op, PrintOp) for op in module.walk())
    if prints and name == "printf":  # the drivers would link its prints to itself
        kernel_of(module).symbol = name = "printf_kernel"
    steps = lower(module, target, options, emulated, launch=launch)
    next(steps)
    parameters = parameters_of(module)
    for _ in steps:
        pass
    with blaming("the SPIR-V writer"):
        spirv, failures = write_binary(module), failures_of(module)
    metadata = Metadata(
        name=name,
        target=target.spec,
        num_warps=settings.warps_of(module),
        num_stages=options.num_stages,
        threads_per_warp=settings.lanes_of(module),
        shared=settings.setting(module, settings.SHARED),
        build_flags="" if emulated else target.build_flags,
        parameters=parameters,
        prints=prints,
        status_buffer=failures is not None,
        failures=failures or (),
        conditions=conditions_of(module),
    )
    return Binary(spirv, metadata)
