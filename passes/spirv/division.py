"""Integer division by a variable on a GPU, which has no such instruction: see docs/igc-faults.md.

A float reciprocal estimates 2^width / divisor from below, and Newton's method in integers brings
that within 2 of it. The high half of its product with the dividend is then at most 2 short of the
quotient. All registers with one divisor share its reciprocal.
"""

from xdsl.dialects.builtin import ModuleOp

from ...core.errors import InternalError
from ...core.formats import F32
from ...dialects.locations import error_at
from .editing import functions_for_igc, made_by
from .graph import BOOL, Graph, Node, Type

_DIVISIONS = ("spirv.UDiv", "spirv.UMod", "spirv.SDiv", "spirv.SRem")
_F32 = Type("f", 32, 1)
_BELOW_ONE = 1 - 2.0**-20  # leaves room for the errors of the conversion and the reciprocal


def divide(code: Graph, dividend: Node, divisor: Node, signed: bool) -> tuple[Node, Node]:
    """The quotient toward zero, and the remainder. A divisor of 0 counts as 1."""
    given = dividend.type
    wide = Type("i", max(given.width, 32), 1)
    zero, one = code.constant(0, wide), code.constant(1, wide)

    def make(kind: str, *operands: Node) -> Node:
        return code.pure(kind, wide, *operands)

    def resized(value: Node, to: Type) -> Node:
        return (
            value if wide == given else code.pure("SConvert" if signed else "UConvert", to, value)
        )

    def magnitude(value: Node) -> Node:
        return make("CL.s_abs", value) if signed else value

    def with_sign_of(source: Node, value: Node) -> Node:
        sign = make("ShiftRightArithmetic", source, code.constant(wide.width - 1, wide))
        return make("ISub", make("BitwiseXor", value, sign), sign) if signed else value

    x, y = resized(dividend, wide), resized(divisor, wide)
    top, bottom = magnitude(x), make("CL.u_max", magnitude(y), one)
    inverse = make("ConvertFToU", _scaled_reciprocal(code, bottom))
    for _ in range(wide.width // 32):  # each step doubles the 20 good bits
        error = make("IMul", make("ISub", zero, bottom), inverse)
        inverse = make("IAdd", inverse, make("CL.u_mul_hi", inverse, error))
    quotient = make("CL.u_mul_hi", inverse, top)
    rest = make("ISub", top, make("IMul", quotient, bottom))
    for _ in range(2):
        short = code.pure("UGreaterThanEqual", BOOL, rest, bottom)
        quotient = make("IAdd", quotient, make("Select", short, one, zero))
        rest = make("CL.u_min", rest, make("ISub", rest, bottom))
    quotient, rest = with_sign_of(make("BitwiseXor", x, y), quotient), with_sign_of(x, rest)
    return resized(quotient, given), resized(rest, given)


def _scaled_reciprocal(code: Graph, divisor: Node) -> Node:
    one, scale = (
        code.constant(int(F32.encode(number)), _F32)
        for number in (1.0, _BELOW_ONE * 2.0**divisor.type.width)
    )
    reciprocal = code.pure("FDiv", _F32, one, code.pure("ConvertUToF", _F32, divisor))
    return code.pure("FMul", _F32, reciprocal, scale)


def check_divisions(module: ModuleOp) -> None:
    """Raises an InternalError if the module leaves such a division to IGC."""
    for op in (op for function in functions_for_igc(module) for op in function.walk()):
        if op.name in _DIVISIONS and not made_by(op.operands[1], "Constant"):
            raise error_at(op, InternalError, f"IGC could miscompile {op.name} by a variable")
