"""Between MLIR locations and the spans that errors show."""

from typing import TypeVar, cast

from xdsl.dialects.builtin import ArrayAttr, CallSiteLoc, FileLineColLoc, FusedLoc, NameLoc
from xdsl.ir import Attribute, Operation

from ..core.errors import Span, TritonError

ErrorT = TypeVar("ErrorT", bound=TritonError)


def spans_of(location: Attribute) -> tuple[Span, ...]:
    """The place itself, then each call that it was inlined through."""
    match location:
        case FileLineColLoc():
            return (Span(location.filename.data, location.line.data, location.column.data),)
        case CallSiteLoc():
            return spans_of(location.callee) + spans_of(location.caller)
        case NameLoc():
            return spans_of(location.location)
        case FusedLoc():
            parts = cast(ArrayAttr[Attribute], location.locations).data
            return next((spans for part in parts if (spans := spans_of(part))), ())
        case _:
            return ()


def error_at(op: Operation, kind: type[ErrorT], message: str, *notes: str) -> ErrorT:
    """An error at the source of `op`, or of the nearest op around it that has one."""
    around: Operation | None = op
    while around is not None and not spans_of(around.location):
        around = around.parent_op()
    return kind(message, spans_of((around or op).location), notes)
