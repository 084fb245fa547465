"""Runs the pipeline. Importing this loads every pass, which a cache hit avoids."""

from collections.abc import Generator, Iterable
from contextlib import contextmanager

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..core.errors import InternalError, TritonError
from ..core.options import Options
from ..core.targets import Target
from ..dialects import module as settings
from ..dialects.tt.program import PrintOp, kernel_of
from .collecting import not_collecting
from .interface import parameters_of
from .metadata import Binary, Metadata
from .pipelines import stages

#: Whether to verify the module after each pass. That doubles a compile's time: it is for tests.
verifying = False


@contextmanager
def _blaming(culprit: str) -> Generator[None]:
    """Turns what was not raised on purpose into an InternalError."""
    try:
        with not_collecting():
            yield
    except (TritonError, MemoryError):
        raise
    except Exception as error:
        message = f"{culprit} failed with {type(error).__name__}: {error}"
        raise InternalError(message, notes=["this is a bug in xdsl-xpu"]) from error


def run_passes(module: ModuleOp, passes: Iterable[ModulePass]) -> None:
    context = Context()
    for step in passes:
        with _blaming(f"the pass {step.name}"):
            step.apply(context, module)
        if verifying:
            from ..dialects.verify import verify

            try:
                verify(module)
            except Exception as error:
                raise InternalError(f"the pass {step.name} left invalid IR: {error}") from error


def lower(
    module: ModuleOp, target: Target, options: Options, emulated: bool = False
) -> Generator[str]:
    """Takes the module through the stages, in place, and gives each one's name when it is done."""
    for stage in stages(target, options, emulated):
        run_passes(module, stage.passes)
        yield stage.name


def make_binary(
    module: ModuleOp, target: Target, options: Options, emulated: bool = False
) -> Binary:
    """Uses the module up."""
    from ..passes.spirv import check_igc_rules, failures_of
    from .binary import write_binary

    name = kernel_of(module).symbol
    prints = any(isinstance(op, PrintOp) for op in module.walk())
    steps = lower(module, target, options, emulated)
    next(steps)
    parameters = parameters_of(module)
    for _ in steps:
        pass
    if verifying:
        check_igc_rules(module)
    with _blaming("the SPIR-V writer"):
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
    )
    return Binary(spirv, metadata)
