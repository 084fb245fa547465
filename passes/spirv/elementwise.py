"""Arithmetic, and the ops that only rearrange a lane's registers."""

from functools import partial

from ...core import formats
from ...dialects import arith, tt, xe
from ...dialects.hints import Hint
from ...dialects.spirv_grammar import OPENCL
from ...dialects.types import format_of
from .code import Code, lower, type_of, unlowered
from .division import divide
from .graph import BOOL, I8, I32, Node, Type
from .registers import Register, Registers, fills_words, gather, pieces, registers_of, widened


def _table(text: str) -> dict[str, str]:
    return {name: kind for name, _, kind in (word.partition("=") for word in text.split())}


#: Any other op of `math` is the function of OpenCL.std that has its name.
_KINDS = _table(
    """addi=IAdd subi=ISub muli=IMul divsi=SDiv divui=UDiv remsi=SRem remui=UMod andi=BitwiseAnd
    ori=BitwiseOr xori=BitwiseXor shli=ShiftLeftLogical shrsi=ShiftRightArithmetic
    shrui=ShiftRightLogical minsi=CL.s_min minui=CL.u_min maxsi=CL.s_max maxui=CL.u_max
    mulhiui=CL.u_mul_hi addf=FAdd subf=FSub mulf=FMul divf=FDiv precise_divf=FDiv
    remf=FRem minnumf=CL.fmin maxnumf=CL.fmax negf=FNegate absi=CL.s_abs absf=CL.fabs
    roundeven=CL.rint ctlz=CL.clz cttz=CL.ctz ctpop=CL.popcount powf=CL.pow precise_sqrt=CL.sqrt
    extsi=SConvert extui=UConvert trunci=UConvert sitofp=ConvertSToF uitofp=ConvertUToF
    fptosi=ConvertFToS fptoui=ConvertFToU"""
)
_LOGICAL = _table(
    """andi=LogicalAnd muli=LogicalAnd minui=LogicalAnd maxsi=LogicalAnd ori=LogicalOr
    maxui=LogicalOr minsi=LogicalOr xori=LogicalNotEqual addi=LogicalNotEqual subi=LogicalNotEqual
    eq=LogicalEqual ne=LogicalNotEqual"""
)
_RELATIONS = _table(
    "eq=Equal ne=NotEqual lt=LessThan le=LessThanEqual gt=GreaterThan ge=GreaterThanEqual"
)
#: Whose 16-bit results each have a register of their own, and are not halves of a word already.
_LONE_HALVES = ("FAdd", "FSub", "FMul", "UConvert", "ConvertFToBF16INTEL", "SubgroupBlockReadINTEL")
_FP8 = {formats.E4M3: "e4m3", formats.E5M2: "e5m2"}


def widen(code: Code, flag: Node, element: Type, signed: bool = False) -> Node:
    """SPIR-V's bools have no bits, and take part in no arithmetic."""
    result = element.times(flag.type.length)
    one, zero = code.constant(-1 if signed else 1, result), code.constant(0, result)
    return code.pure("Select", result, flag, one, zero)


def narrow(code: Code, number: Node) -> Node:
    low = code.pure("BitwiseAnd", number.type, number, code.constant(1, number.type))
    flags = BOOL.times(number.type.length)
    return code.pure("INotEqual", flags, low, code.constant(0, number.type))


@lower.register
def constant(op: arith.ConstantOp, code: Code) -> Registers:
    given = type_of(op.results[0])
    each = [(code.constant(bits, given.times(1)), 0) for bits in op.bits]
    return each * (given.length // len(each))


@lower.register
def arithmetic(op: arith.BinaryOp | arith.MathOp, code: Code) -> Registers:
    name, given = op.mnemonic, type_of(op.results[0])
    kind = _KINDS.get(name, f"CL.{name}")
    if name not in _KINDS and name not in OPENCL:
        raise unlowered(op)
    if given.kind == "i" and format_of(op.results[0]):
        raise unlowered(op)

    def build(*operands: Node) -> Node:
        if kind.startswith("Shift"):
            operands = operands[0], _shift_count(code, operands[1])
        elif name in ("divsi", "divui", "remsi", "remui") and not _is_safe_divisor(operands[1]):
            if code.on_gpu:
                return divide(code, *operands, signed=name.endswith("si"))[name.startswith("rem")]
            operands = operands[0], _divisor(code, *operands, signed=name.endswith("si"))
        elif kind == "FDiv" and given.width == 64 and code.on_gpu:
            operands = operands[0], _kept_wide(code, operands[1])
        elif kind == "FMul" and code.on_gpu and _scales_sum(*operands):
            operands = operands[0], _times_opaque_one(code, operands[1])
        return code.pure(kind, operands[0].type, *operands)

    def logical(*flags: Node) -> Node:
        if kind.startswith("Shift"):  # the count is taken modulo the width
            return flags[0]
        if name in _LOGICAL:
            return code.pure(_LOGICAL[name], flags[0].type, *flags)
        return narrow(code, build(*[widen(code, f, I8, name.endswith("si")) for f in flags]))

    return code.each(op.operands, logical if given.width == 1 else build)


def _scales_sum(value: Node, factor: Node) -> bool:
    """Whether a constant multiplies what a loop leaves in a DPAS's registers.

    IGC would do that on the loop's way out, all at once and into new registers, and spill.
    """
    is_sum = value.kind == "CompositeExtract" and value.operands[0].kind == "Phi"
    return is_sum and factor.kind == "Constant" and factor.type.width == 32


def _shift_count(code: Code, count: Node) -> Node:
    """A count beyond the width would poison all that depends on the result."""
    width = count.type.width
    if count.kind == "Constant":
        return code.declare("Constant", count.type, *[int(n) % width for n in count.literals])
    return code.pure("BitwiseAnd", count.type, count, code.constant(width - 1, count.type))


def _is_safe_divisor(divisor: Node) -> bool:
    minus_one = (1 << divisor.type.width) - 1
    return divisor.kind == "Constant" and not {0, minus_one} & set(divisor.literals)


def _divisor(code: Code, dividend: Node, divisor: Node, signed: bool) -> Node:
    """One, in place of a divisor that would make the division undefined."""
    given = divisor.type
    flags = BOOL.times(given.length)

    def equals(value: Node, number: int) -> Node:
        return code.pure("IEqual", flags, value, code.constant(number, given))

    undefined = equals(divisor, 0)
    if signed:
        least = equals(dividend, 1 << given.width - 1)
        overflows = code.pure("LogicalAnd", flags, least, equals(divisor, -1))
        undefined = code.pure("LogicalOr", flags, undefined, overflows)
    return code.pure("Select", given, undefined, code.constant(1, given), divisor)


def _kept_wide(code: Code, divisor: Node) -> Node:
    """An f64 divisor, times a 1 that the driver cannot see.

    The driver would make an f32 division of one that comes from f32 and goes back to it. That is
    the same in IEEE arithmetic, but a GPU's f32 division is approximate.
    """
    if divisor.kind == "Constant" and int(divisor.literals[0]) % (1 << 52) == 0:
        return divisor  # a power of two has an exact reciprocal
    return _times_opaque_one(code, divisor)


def _times_opaque_one(code: Code, x: Node) -> Node:
    return code.pure("FMul", x.type, x, code.pure("ConvertUToF", x.type, code.opaque_one()))


@lower.register
def library_call(op: tt.ExternElementwiseOp, code: Code) -> Registers:
    if op.symbol not in OPENCL:
        raise unlowered(op)
    kind, result = f"CL.{op.symbol}", type_of(op.results[0])
    return code.each(op.operands, lambda *x: code.pure(kind, result.times(x[0].type.length), *x))


@lower.register
def compare(op: arith.CmpIOp | arith.CmpFOp, code: Code) -> Registers:
    predicate, given = op.predicate, type_of(op.operands[0])
    if predicate in ("true", "false"):
        return [(code.constant(predicate == "true", BOOL), 0)] * given.length
    if isinstance(op, arith.CmpIOp):
        kind = {"s": "S", "u": "U"}.get(predicate[0], "I") + _RELATIONS[predicate[-2:]]
    elif given.kind != "f":
        raise unlowered(op)
    elif predicate in ("ord", "uno"):
        kind = "Ordered" if predicate == "ord" else "Unordered"
    else:
        kind = ("FOrd" if predicate[0] == "o" else "FUnord") + _RELATIONS[predicate[1:]]

    def build(x: Node, y: Node) -> Node:
        if given.width == 1 and predicate in _LOGICAL:
            return code.pure(_LOGICAL[predicate], x.type, x, y)
        if given.width == 1:
            x, y = (widen(code, flag, I8, signed=True) for flag in (x, y))
        return code.pure(kind, BOOL.times(x.type.length), x, y)

    return code.each(op.operands, build)


def _select_words(op: arith.SelectOp, code: Code) -> Registers | None:
    """Narrow elements that share a word and a condition are chosen together, and stay packed."""
    width, (flags, *sides) = type_of(op.result).width, (code.values[x] for x in op.operands)
    if not all(fills_words(side, width) for side in sides):
        return None
    ratio, flags = 32 // width, list(flags) * (len(sides[0]) // len(flags))
    if any(flag != flags[at - at % ratio] for at, flag in enumerate(flags)):
        return None
    found: list[Register] = []
    for at in range(0, len(flags), ratio):
        words = [gather(code, side[at : at + ratio], I32) for side in sides]
        found += registers_of(
            code.pure("Select", I32, gather(code, [flags[at]], BOOL), *words), width
        )
    return found


@lower.register
def select(op: arith.SelectOp, code: Code) -> Registers:
    def build(condition: Node, x: Node, y: Node) -> Node:
        return x if x is y else code.pure("Select", x.type, condition, x, y)

    if code.on_gpu and (found := _select_words(op, code)):
        return found
    if type_of(op.condition).length == 1:
        return code.each(op.operands[1:], partial(build, code.whole(op.condition)))
    return code.each(op.operands, build)


@lower.register
def cast(op: arith.CastOp, code: Code) -> Registers:
    name = op.mnemonic
    if name in ("bitcast", "ptr_to_int", "int_to_ptr"):
        return code.values[op.source]
    if name in ("extf", "truncf"):
        return _convert(op, code, toward_zero=False)
    element, signed = type_of(op.results[0]), "si" in name
    decoration = ("SaturatedConversion",) if name.startswith("fpto") else ()
    if any(format_of(v) and type_of(v).kind == "i" for v in (op.source, op.results[0])):
        raise unlowered(op)

    def build(x: Node) -> Node:
        if x.type.width == 1 and element.kind == "i":
            return widen(code, x, element, signed)
        if x.type.width == 1:
            x = widen(code, x, I32, signed)
        if element.width > 1:
            result = element.times(x.type.length)
            return code.pure(_KINDS[name], result, x, decoration=decoration)
        if x.type.kind == "f":
            x = code.pure("ConvertFToS", I32.times(x.type.length), x)
        return narrow(code, x)

    return code.each(op.operands, build)


@lower.register
def convert(op: tt.FpToFpOp, code: Code) -> Registers:
    return _convert(op, code, toward_zero=op.rounding == "rtz")


def _convert(op: tt.FpToFpOp | arith.CastOp, code: Code, toward_zero: bool) -> Registers:
    source, target = format_of(op.source), format_of(op.results[0])
    if source is target:
        return code.values[op.source]
    element, kind, decoration = type_of(op.results[0]), "FConvert", ()
    native = type_of(op.source).kind == element.kind == "f"
    if toward_zero:
        if not native:
            raise unlowered(op)
        decoration = ("FPRoundingMode", "RTZ")
    if {source, target} == {formats.F32, formats.BF16}:
        kind = "ConvertFToBF16INTEL" if target is formats.BF16 else "ConvertBF16ToFINTEL"
    elif target in _FP8 and source is formats.F16:
        element, decoration = (
            Type(_FP8[target], 8),
            ("SaturatedToLargestFloat8NormalConversionEXT",),
        )
    elif not native and not (source in _FP8 and target in (formats.F16, formats.F32)):
        raise unlowered(op)

    def build(x: Node) -> Node:
        length = x.type.length
        if source in _FP8:
            x = code.pure("Bitcast", Type(_FP8[source], 8, length), x)
        x = code.pure(kind, element.times(length), x, decoration=decoration)
        return code.pure("Bitcast", I8.times(length), x) if target in _FP8 else x

    return code.each(op.operands, build)


# ---- Registers ----


@lower.register
def pick(op: xe.PickOp, code: Code) -> Registers:
    registers = [register for source in op.operands for register in code.values[source]]
    chosen = [registers[index] for index in op.indices]
    if Hint.NO_FOLD not in op.attributes:
        return chosen
    element = type_of(op.result)
    parts = [chosen[piece] for piece in pieces(len(chosen), code.longest)]
    return [r for part in parts for r in registers_of(gather(code, part, element.times(len(part))))]


@lower.register
def repack(op: xe.RepackOp, code: Code) -> Registers:
    registers, old, new = code.values[op.source], type_of(op.source), type_of(op.results[0])
    if 1 in (old.width, new.width):
        raise unlowered(op)
    if new.width <= old.width:
        return [
            (node, bit + at) for node, bit in registers for at in range(0, old.width, new.width)
        ]
    are_halves = all(node.type.width == 16 and node.kind in _LONE_HALVES for node, _ in registers)
    if code.on_gpu and (old.width, new.width) == (16, 32) and are_halves:
        halves = [gather(code, [register], Type("i", 16)) for register in registers]
        return [(_word_of(code, *pair), 0) for pair in zip(halves[::2], halves[1::2], strict=True)]
    return widened(code, registers, old, new.width, code.longest)


def _word_of(code: Code, low: Node, high: Node) -> Node:
    """Two instructions, where IGC would make three or four moves of a vector."""

    def upper_half(half: Node) -> Node | None:
        """The `x >> 16` that it was cut from."""
        inner = half.operands[0]
        is_shift = half.kind == "UConvert" and inner.kind == "ShiftRightLogical"
        is_upper = is_shift and inner.type == I32 and inner.operands[1].literals == (16,)
        return inner if is_upper else None

    if shifted := upper_half(high):
        above = code.pure("BitwiseAnd", I32, shifted.operands[0], code.constant(0xFFFF0000))
    else:  # a product reads 16 bits as they are, but a shift, or a known factor, needs a move first
        factor = code.pure("ShiftLeftLogical", I32, code.opaque_one(), code.constant(16))
        above = code.pure("IMul", I32, code.pure("UConvert", I32, high), factor)
    return code.pure("BitwiseOr", I32, upper_half(low) or code.pure("UConvert", I32, low), above)


def _vectors(op: xe.ExtractOp | xe.InsertOp, code: Code) -> list[tuple[Node, Node, Node]]:
    """Each piece of the vector, whether the index is in it, and the index within it."""
    vector, index = op.operands[0], code.whole(op.index)
    found: list[tuple[Node, Node, Node]] = []
    for piece in pieces(type_of(vector).length):
        part, low = code.part(vector, piece), piece.stop - piece.start - 1
        start = code.pure("BitwiseAnd", I32, index, code.constant(~low))
        inside = code.pure("IEqual", BOOL, start, code.constant(piece.start))
        position = code.pure("BitwiseAnd", I32, index, code.constant(low))
        found.append((widen(code, part, I32) if part.type.width == 1 else part, inside, position))
    return found


def _element(code: Code, part: Node, position: Node) -> Node:
    if part.type.length == 1:
        return part
    return code.pure("VectorExtractDynamic", part.type.times(1), part, position)


@lower.register
def extract(op: xe.ExtractOp, code: Code) -> Registers:
    (first, _, position), *others = _vectors(op, code)
    found = _element(code, first, position)
    for part, inside, position in others:
        found = code.pure("Select", found.type, inside, _element(code, part, position), found)
    return [(narrow(code, found) if type_of(op.source).width == 1 else found, 0)]


@lower.register
def insert(op: xe.InsertOp, code: Code) -> Registers:
    flags = type_of(op.value).width == 1
    value = widen(code, code.whole(op.value), I32) if flags else code.whole(op.value)
    found: Registers = []
    for part, inside, position in _vectors(op, code):
        new = code.pure("Select", value.type, inside, value, _element(code, part, position))
        if part.type.length > 1:
            new = code.pure("VectorInsertDynamic", part.type, part, new, position)
        found += registers_of(narrow(code, new) if flags else new)
    return found
