"""What the lanes of a warp do together: ids, shuffles, reductions, DPAS and 2D block IO."""

from ...core.engines import DEPTHS
from ...core.errors import InternalError
from ...dialects import tt, xe
from ...dialects.locations import error_at
from ...dialects.spirv_grammar import value_of
from ...dialects.types import bf16, element_of
from .code import Code, lower, type_of
from .elementwise import narrow, widen
from .graph import I32, VOID, Node, Type
from .memory import advanced, global_pointer, retyped
from .payloads import send, takes_payload
from .registers import Registers, pieces, registers_of

_REDUCTIONS = {
    "addi": "IAdd",
    "muli": "IMul",
    "andi": "BitwiseAnd",
    "ori": "BitwiseOr",
    "xori": "BitwiseXor",
    "minsi": "SMin",
    "minui": "UMin",
    "maxsi": "SMax",
    "maxui": "UMax",
    "addf": "FAdd",
    "mulf": "FMul",
    "minnumf": "FMin",
    "maxnumf": "FMax",
}
#: For each format of a DPAS, the operand's flags without their A or B.
_FORMATS = {
    "f16": ["Float16"],
    "bf16": ["BFloat16"],
    "tf32": ["TF32"],
    "s8": ["Int8", "Signed"],
    "u8": ["Int8"],
    "e4m3": ["E4M3"],
    "e5m2": ["E5M2"],
    "e2m1": ["E2M1"],
}
_MANGLED = {("i", 8): "c", ("i", 16): "s", ("i", 32): "i", ("f", 16): "Dh", ("f", 32): "f"}
_BLOCK_LOADS = {"plain": "Load", "transform": "LoadTransform", "transpose": "LoadTranspose"}
_DPAS_REGISTERS = 8


@lower.register
def grid(op: tt.GridOp, code: Code) -> Registers:
    name = "WorkgroupId" if isinstance(op, tt.ProgramIdOp) else "NumWorkgroups"
    return [(code.grid(name, op.dimension), 0)]


@lower.register
def identity(op: xe.IdOp, code: Code) -> Registers:
    name = "SubgroupId" if isinstance(op, xe.WarpIdOp) else "SubgroupLocalInvocationId"
    return [(code.built_in(name, I32) if code.target.is_gpu else code.constant(0), 0)]


@lower.register
def exchange(op: xe.ShuffleOp | xe.WarpReduceOp, code: Code) -> Registers:
    if code.lanes == 1 or (isinstance(op, xe.WarpReduceOp) and op.cluster == 1):
        return code.values[op.source]
    if isinstance(op, xe.ShuffleOp):
        kind, how, extra = "ShuffleXor" if op.xor else "Shuffle", [], [code.whole(op.lane)]
    elif op.cluster == code.lanes:
        kind, how, extra = _REDUCTIONS[op.kind], ["Reduce"], []
    else:
        kind, how, extra = _REDUCTIONS[op.kind], ["ClusteredReduce"], [code.constant(op.cluster)]

    def build(x: Node) -> Node:
        if x.type.width == 1:
            return narrow(code, build(widen(code, x, I32, signed=True)))
        literals = ("SubgroupScope", *how)
        return code.pure(f"GroupNonUniform{kind}", x.type, x, *extra, literals=literals)

    return code.each([op.source], build)


@lower.register
def dpas(op: xe.DpasOp, code: Code) -> Registers:
    if code.lanes != code.target.lanes:  # the driver would accept it, and compute half
        message = f"a DPAS on {code.target.name} needs {code.target.lanes} lanes, not {code.lanes}"
        raise error_at(op, InternalError, message)
    depth, a_flags, b_flags = DEPTHS[op.a_format], _FORMATS[op.a_format], _FORMATS[op.b_format]
    flags = [f"A{flag}" for flag in a_flags] + [f"B{flag}" for flag in b_flags]
    flags += ["CBFloat16", "ResultBFloat16"] * (element_of(op.c) == bf16)
    flags += ["AScaleE8M0", "BScaleE8M0"] * bool(op.scales)
    mask, result = "|".join(flags), type_of(op.c)
    operands = [code.whole(value) for value in op.operands]
    if not (op.scales or op.a_format in ("e4m3", "e5m2", "e2m1") or code.target.dpas_by_call):
        kind = "SubgroupMatrixMultiplyAccumulateINTEL"
        return registers_of(code.read(kind, result, *operands, literals=(depth, mask)))
    # spirv-val does not know these yet, and the driver makes the same instruction of a call.
    operands = [code.constant(depth), *operands, code.constant(value_of(mask))]
    name = f"__spirv_Subgroup{'Scaled' * bool(op.scales)}MatrixMultiplyAccumulateINTEL"
    symbol = _mangle(name, [operand.type for operand in operands])
    return registers_of(code.read("FunctionCall", result, *operands, literals=(symbol,)))


def _mangle(name: str, parameters: list[Type]) -> str:
    """As the Itanium C++ ABI has it: a vector type's second use refers to its first."""
    text = f"_Z{len(name)}{name}"
    seen: list[Type] = []
    for given in parameters:
        if given in seen:
            text += f"S{seen.index(given) - 1}_" if given != seen[0] else "S_"
        elif given.length > 1:
            text += f"Dv{given.length}_{_MANGLED[given.kind, given.width]}"
            seen.append(given)
        else:
            text += _MANGLED[given.kind, given.width]
    return text


def _surface(op: xe.BlockOp, code: Code) -> list[Node]:
    base, width, height, pitch, x, y = map(code.whole, op.operands[:6])
    corner = code.pure("CompositeConstruct", I32.times(2), x, y)
    return [global_pointer(code, base), width, height, pitch, corner]


def _staging(op: xe.BlockOp, given: Type, code: Code) -> tuple[Node, list[tuple[slice, Node]]]:
    """The variable that a block passes through, and its pieces. It ends up in registers."""
    element = Type("i", given.width)
    array = element.pointer("Function", given.length)
    variable = code.declare("Variable", array, "Function", 64, key=op)
    start = retyped(code, variable, element)
    parts: list[tuple[slice, Node]] = []
    for piece in pieces(given.length, _DPAS_REGISTERS):
        pointer = advanced(code, start, code.constant(piece.start))
        parts.append((piece, retyped(code, pointer, given.times(piece.stop - piece.start))))
    return start, parts


@lower.register
def block_load(op: xe.BlockLoadOp, code: Code) -> Registers:
    if takes_payload(op, code):
        return registers_of(send(op, code))
    start, parts = _staging(op, type_of(op.result), code)
    kind = f"Subgroup2DBlock{_BLOCK_LOADS[op.kind]}INTEL"
    code.effect(kind, VOID, *_surface(op, code), start, literals=op.dimensions)
    nodes = [code.read("Load", p.type.times(p.type.length), p) for _, p in parts]
    return [register for node in nodes for register in registers_of(node)]


@lower.register
def block_store(op: xe.BlockStoreOp, code: Code) -> None:
    if takes_payload(op, code):
        send(op, code)
        return
    start, parts = _staging(op, type_of(op.value), code)
    for piece, pointer in parts:
        code.effect("Store", VOID, pointer, code.part(op.value, piece))
    kind = "Subgroup2DBlockStoreINTEL"
    code.effect(kind, VOID, start, *_surface(op, code), literals=op.dimensions)


@lower.register
def block_prefetch(op: xe.BlockPrefetchOp, code: Code) -> None:
    if takes_payload(op, code):
        send(op, code)
        return
    code.effect("Subgroup2DBlockPrefetchINTEL", VOID, *_surface(op, code), literals=op.dimensions)
