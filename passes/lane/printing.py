"""Turns `xe.print` into a C format and its arguments."""

import math

from xdsl.ir import SSAValue

from ...dialects import spirv, tt, xe
from ...dialects.builder import Builder
from ...dialects.types import bits_of, f32, i32, is_float
from ..rewriting import Replacement, Rules
from .bits import is_nan

RULES = Rules()
#: A NUL would end the format, and GPU drivers read escapes in it. These go in as arguments.
_UNSAFE = "\0\\"


@RULES.rule
def format_line(op: xe.PrintOp, b: Builder) -> Replacement:
    line = "pid (%d, %d, %d)"
    arguments = [b.value(tt.ProgramIdOp(axis)) for axis in range(3)]
    if op.values:
        line += f" idx ({', '.join(f'%{len(str(size - 1))}d' for size in op.shape)})"
        arguments += op.indices
    line += "".join("%c" if c in _UNSAFE else c for c in op.prefix.replace("%", "%%"))
    arguments += [b.constant(ord(c)) for c in op.prefix if c in _UNSAFE]
    fields = [
        _field(b, value, bool(signed), op.hex)
        for value, signed in zip(op.values, op.signed, strict=True)
    ]
    line += ", ".join(conversion for conversion, _ in fields)
    b.insert(spirv.PrintfOp(line + "\n", arguments + [value for _, value in fields]))
    return ()


def _field(b: Builder, value: SSAValue, signed: bool, hexadecimal: bool) -> tuple[str, SSAValue]:
    width = bits_of(value)
    if is_float(value):
        wide = value if width == 64 else b.convert(value, f32)
        return "%a" if hexadecimal else "%f", b.select(
            is_nan(b, wide), math.nan, wide
        )  # never "-nan"
    signed = signed and width > 1 and not hexadecimal
    length, argument = ("l", value) if width == 64 else ("", b.resize(value, i32, signed))
    if hexadecimal:
        return f"0x%0{max(width // 4, 1)}{length}x", argument
    return f"%{length}{'d' if signed else 'u'}", argument
