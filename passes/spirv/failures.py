"""The status buffer, through which a kernel tells the host of its first failure.

It is the kernel's last parameter, and points to four zeroed i32 words: the failure's number
from 1, then the program's x, y and z. The module lists each number's message and place.
"""

from collections.abc import Sequence
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp, StringAttr
from xdsl.ir import Attribute, SSAValue

from ...core.errors import Span
from ...dialects import tt, xe
from ...dialects.builder import Builder
from ...dialects.locations import spans_of
from ...dialects.types import PointerType, i32, i64
from ..manager import Pass

FAILURES = "xe.failures"
_Entries = ArrayAttr[ArrayAttr[Attribute]]


def failures_of(module: ModuleOp) -> tuple[tuple[str, tuple[Span, ...]], ...] | None:
    """The message and the place of each failure, or None if the kernel has no status buffer."""
    if (entries := cast(_Entries | None, module.attributes.get(FAILURES))) is None:
        return None
    return tuple((cast(StringAttr, text).data, spans_of(place)) for text, place in entries)


class Failures:
    """Gives a kernel its status buffer, if it has none yet, and numbers its failures."""

    def __init__(self, module: ModuleOp) -> None:
        kernel = tt.kernel_of(module)
        block = kernel.body.block
        if FAILURES not in module.attributes:
            module.attributes[FAILURES] = ArrayAttr[Attribute](())
            block.insert_arg(PointerType(i32), len(block.args))
            kernel.function_type = FunctionType.from_lists(block.arg_types, [])
            if kernel.arg_attrs:
                kernel.arg_attrs = ArrayAttr([*kernel.arg_attrs, DictionaryAttr({})])
        self._module = module
        self._entries = list(cast(_Entries, module.attributes[FAILURES]))
        self._numbers: dict[tuple[Attribute, ...], int] = {}
        self.status = Builder(block, block.first_op).value(tt.PtrToIntOp(block.args[-1], i64))

    def number(self, messages: Sequence[str], place: Attribute) -> int:
        """The number of the first message. The others have those that follow."""
        texts = [StringAttr(message) for message in messages]
        if (key := (place, *texts)) not in self._numbers:
            self._numbers[key] = len(self._entries) + 1
            self._entries += [ArrayAttr([text, place]) for text in texts]
        return self._numbers[key]

    def finish(self) -> None:
        self._module.attributes[FAILURES] = ArrayAttr(self._entries)


def record_failure(b: Builder, status: SSAValue, number: SSAValue) -> None:
    zero = b.constant(0)
    claim = xe.AtomicOp("cas", status, zero, number, "relaxed", "gpu", expected=zero)
    first = b.compare("eq", b.value(claim), 0)
    program = b.concat([b.value(tt.ProgramIdOp(axis)) for axis in range(3)])
    b.insert(xe.StoreOp(status, b.constant(4), program, 4, first))


class RecordAsserts(Pass):
    """Has each `tt.assert` note its failure in the status buffer before it stops the program."""

    name = "record-asserts"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if asserts := [inner for inner in op.walk() if isinstance(inner, tt.AssertOp)]:
            failures = Failures(op)
            for check in asserts:
                _record(check, failures)
            failures.finish()


def _record(check: tt.AssertOp, failures: Failures) -> None:
    b = Builder.before(check)
    number = b.constant(failures.number([check.message], check.location))
    b.branch(b.not_(check.condition), lambda: record_failure(b, failures.status, number))
