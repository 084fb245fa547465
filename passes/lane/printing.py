"""Turns `xe.print` into a C format and its arguments."""

import math

from xdsl.ir import SSAValue

from ...dialects import spirv, tt, xe
from ...dialects.builder import Builder
from ...dialects.types import bits_of, f32, i32, is_float, is_integer
from ..rewriting import Replacement, Rules
from .bits import as_integer, is_nan

RULES = Rules()
#: A NUL would end the format, and GPU drivers read escapes in it. These go in as arguments.
_UNSAFE = "\0\\"


@RULES.rule
def format_line(op: xe.PrintOp, b: Builder) -> Replacement:
    line = "pid (%d, %d, %d)"
    arguments = [b.value(tt.ProgramIdOp(axis)) for axis in range(3)]
    if op.values:
        line += f" idx ({', '.join(['%d'] * len(op.indices))})"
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
    if is_float(value) and not hexadecimal:
        wide = value if width == 64 else b.convert(value, f32)
        return "%f", b.select(is_nan(b, wide), math.nan, wide)  # never "-nan"
    bits = value if is_integer(value) else as_integer(b, value)
    signed = signed and width > 1 and not hexadecimal
    length, argument = ("l", bits) if width == 64 else ("", b.resize(bits, i32, signed))
    if hexadecimal:
        return f"0x%0{max(width // 4, 1)}{length}x", argument
    return f"%{length}{'d' if signed else 'u'}", argument
