"""MLIR text in and out.

The reader and the printer are our own, because xDSL's misread hexadecimal floats in tensors, store
splats expanded, know no aliases for output or forward ones for input, and do not bound their time.
"""

import os
import re
from pathlib import Path
from typing import BinaryIO

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation

from ...core.errors import CompilationError, Span
from ...core.limits import MAX_IR_BYTES
from ..constraints import VerificationError
from ..traits import check_type
from .printer import Printer

__all__ = ["parse_module", "print_module", "read_module"]

_DUMP_HEADER = re.compile(r"// -----// IR Dump [^\r\n]*")


def parse_module(
    text: str,
    name: str = "<text>",
    *,
    first_line: int = 1,
    verify: bool = True,
    allow_unregistered: bool = False,
) -> ModuleOp:
    """Reads and verifies IR. An op that states no location gets its place in the text."""
    from ..verify import verify as check
    from .parser import ModuleParser

    if len(text) > MAX_IR_BYTES:
        raise _too_large(name)
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    parser = ModuleParser(text, name, first_line, allow_unregistered)
    module = parser.module()
    if verify:
        check(module, lambda op: parser.span(parser.positions[op]))
    return module


def refuse_log(text: str, name: str) -> None:
    """For text that must be one module. Each dump in a log would define the same names again."""
    if len(headers := list(_DUMP_HEADER.finditer(text))) > 1:
        place = Span(name, text.count("\n", 0, headers[1].start()) + 1, 1, text=headers[1][0])
        note = "keep one of them; `xpu-opt --split-input-file` reads each by itself"
        message = f"this is a log of {len(headers)} modules, and only one can be compiled"
        raise CompilationError(message, [place], [note])


def parse_type(text: str, name: str, within: tuple[str, str] | None = None) -> Attribute:
    """One type. It may use the aliases of the module whose text and name are `within`."""
    from .parser import ModuleParser

    parser = ModuleParser(text, name, 1, False)
    if within:
        outer = ModuleParser(*within, 1, True)
        outer.module()
        parser.aliases = outer.aliases
    kind = parser.type()
    if not parser.at_end():
        parser.expected("the end of the type")
    try:
        check_type(kind)
    except VerificationError as error:
        parser.fail(f"this type {error}", 0)
    return kind


def read_module(path: str | os.PathLike[str]) -> ModuleOp:
    return parse_module(read_text(path), os.fspath(path))


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        with Path(path).open("rb") as stream:
            return read_stream(stream, os.fspath(path))
    except OSError as error:
        raise CompilationError(f"cannot read {os.fspath(path)}: {error.strerror}") from None


def read_stream(stream: BinaryIO, name: str) -> str:
    """Bytes that are not UTF-8 are kept, so that they do no harm in a comment or a string."""
    raw = stream.read(MAX_IR_BYTES + 1)
    if len(raw) > MAX_IR_BYTES:
        raise _too_large(name)
    if raw.startswith((b"\xff\xfe", b"\xfe\xff")):  # as PowerShell writes redirected output
        return raw.decode("utf-16", errors="replace")
    if b"\0" in raw or raw.startswith(b"ML\xefR"):
        raise CompilationError("this is a binary file, not MLIR text", [Span(name, 1, 1, text="")])
    return raw.decode("utf-8-sig", errors="surrogateescape")


def _too_large(name: str) -> CompilationError:
    message = f"this is larger than {MAX_IR_BYTES >> 20} MiB, which is the limit for IR"
    return CompilationError(message, [Span(name, 1, 1, text="")])


def print_lines(
    module: Operation, debug_info: bool = False, generic: bool = False
) -> list[tuple[str, Operation | None]]:
    """Each line of the text, with the op that it belongs to."""
    printer = Printer(debug_info, generic)
    printer.op(module)
    before, after = ([(line, None) for line in printer.show.definitions(k)] for k in (False, True))
    return [*before, *zip(printer.lines, printer.owners, strict=True), *after]


def print_module(module: Operation, debug_info: bool = False, *, generic: bool = False) -> str:
    """Any op will do for `module`, and it need not be valid."""
    return "".join([f"{line}\n" for line, _ in print_lines(module, debug_info, generic)])
