"""What our passes declare, and the one runner of passes."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from traceback import extract_tb
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..core.collecting import not_collecting
from ..core.errors import CompilationError, InternalError, TritonError
from .rewriting import Rules

#: Stands around each pass, to verify, print or time it.
Hook = Callable[[ModulePass, ModuleOp], AbstractContextManager[None]]


class Pass(ModulePass):
    """It has `rules`, or an `apply` of its own. One with options is a frozen dataclass."""

    #: The passes that IR from a file must have been through. `xpu-opt` adds them.
    requires: ClassVar[tuple[str, ...]] = ()
    rules: ClassVar[Rules]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.rules.apply(op)


class TilePass(Pass):
    requires = ("lower-switches",)


class LayoutPass(Pass):
    requires = ("adopt-program-size", "lower-switches")


def run_passes(module: ModuleOp, passes: Iterable[ModulePass], hooks: Sequence[Hook] = ()) -> None:
    """The first hook is the outermost."""
    context = Context()
    for step in passes:
        with blaming(f"the pass {step.name}"), ExitStack() as entered:
            for hook in hooks:
                entered.enter_context(hook(step, module))
            step.apply(context, module)


@contextmanager
def blaming(culprit: str) -> Generator[None]:
    """Turns what was not raised on purpose into an InternalError."""
    try:
        with not_collecting():
            yield
    except InternalError as error:
        raise InternalError(
            f"{culprit} failed: {error.message}", error.spans, error.notes
        ) from error
    except (TritonError, MemoryError):
        raise
    except Exception as error:
        message, frame = f"{type(error).__name__}: {error}", extract_tb(error.__traceback__)[-1]
        note = f"this is a bug, raised at {frame.filename}:{frame.lineno}"
        raise InternalError(f"{culprit} failed with {message}", notes=[note]) from error


@contextmanager
def verifying(step: ModulePass, module: ModuleOp) -> Generator[None]:
    """A hook that about doubles the time of a compile."""
    from ..dialects.verify import verify

    yield
    try:
        verify(module)
    except CompilationError as error:
        raise InternalError(f"it left invalid IR: {error.message}", error.spans) from error
