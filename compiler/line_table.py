"""SPIR-V for which Intel's compiler gives a line table, and the same machine code as without.

Its "lines" are indices into a list of origins, so that one can stand for a whole chain of calls,
or for one version of an access.
"""

from typing import NamedTuple

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, ModuleOp, StringAttr
from xdsl.ir import Attribute, Operation

from ..core.errors import Span
from ..dialects import plan, tt
from ..dialects.hints import Hint
from ..dialects.locations import spans_of
from . import driver
from .binary import Writer, string_words
from .compilation import Compilation

BLOCK_IO, UNMASKED, MASKED, FALLBACK = "2D block IO", "no mask", "masked", "fallback"
# Of the extended instruction set OpenCL.DebugInfo.100.
_COMPILATION_UNIT, _TYPE_FUNCTION, _FUNCTION, _SCOPE, _SOURCE = 1, 8, 20, 23, 35
_VERSION, _DWARF_VERSION, _OPENCL_C, _OPTIMIZED_DEFINITION = 0x10000, 4, 3, 0x2008


class Origin(NamedTuple):
    spans: tuple[Span, ...]
    access: str = ""  # "load" or "store"
    form: str = ""  # of that access: BLOCK_IO, UNMASKED, MASKED or FALLBACK


def with_line_table(of: Compilation) -> tuple[bytes, list[Origin]]:
    module, origins = of.make_module(), list[Origin]()
    for stage in driver.lower(module, of.target, of.options, launch=of.launch):
        if stage == "planned":
            origins = _number_locations(module)
    return _ScopedWriter(module).binary(), origins


def _access(op: Operation) -> tuple[str, ...]:
    kind = "load" if op.results else "store"
    if isinstance(op, plan.LoadOp | plan.StoreOp):
        return kind, BLOCK_IO
    if Hint.FALLBACK in op.attributes:
        return kind, FALLBACK
    if isinstance(op, tt.LoadOp | tt.StoreOp):
        return kind, UNMASKED if op.mask is None else MASKED
    return ()


def _number_locations(module: ModuleOp) -> list[Origin]:
    lines = {Origin(()): 0}
    for op in module.walk():
        line = lines.setdefault(Origin(spans_of(op.location), *_access(op)), len(lines))
        op.location = FileLineColLoc(StringAttr("origins"), IntAttr(line), IntAttr(1))
    return list(lines)


class _ScopedWriter(Writer):
    """The compiler ignores a line outside the scope of a function's debug information."""

    def line(self, location: Attribute) -> None:
        void = self.type(None)
        debug = self.declare(self.sets, "ExtInstImport", *string_words("OpenCL.DebugInfo.100"))

        def describe(*operands: int) -> int:
            return self.declare(self.globals, "ExtInst", void, debug, *operands, typed=True)

        name = self.declare(self.strings, "String", *string_words("origins"))
        source = describe(_SOURCE, name)
        unit = describe(_COMPILATION_UNIT, _VERSION, _DWARF_VERSION, source, _OPENCL_C)
        signature = describe(_TYPE_FUNCTION, 0, void)
        kernel = next(symbol for symbol, function in self.functions.items() if function.kernel)
        place, defined = (
            (source, 0, 0, unit),
            (_OPTIMIZED_DEFINITION, 0, self.id_of(("function", kernel))),
        )
        scope = describe(_FUNCTION, name, signature, *place, name, *defined)
        self.put(self.code, "ExtInst", void, self.id_of(object()), debug, _SCOPE, scope)
        self.put(self.code, "Line", name, next((span.line for span in spans_of(location)), 0), 1)
