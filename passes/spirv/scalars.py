"""A function of the spirv dialect as IGC sees it once it has cut all vectors into scalars."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter

from xdsl.ir import Attribute, Block, SSAValue

from ...dialects import spirv
from ...dialects.types import bits_of, element_of, i1, length_of
from .payloads import BLOCK_READ
from .samples import Samples

#: Marks an op that gives back its operand in a way IGC cannot see. It starts its scalar's kind.
COPY = "spirv.copy"

# Kinds of instruction, by the start of their names.
_OPAQUE = (COPY, "Convert", "Load", "Predicated", "Vector", "Logical", "GroupNonUniformShuffle")
_NEVER_EQUAL = ("Variable", "Atomic", "Subgroup", "FunctionCall")
#: These may be the same in all lanes though an operand is not.
_LEVELLING = ("BitwiseAnd", "ShiftRight", "UDiv", "SDiv", "UMod", "SRem", "CL.s_", "CL.u_")
_IS_CONSTANT, _FROM_LAUNCH = attrgetter("is_constant"), attrgetter("from_launch")
_BOOL = type(i1), 1


@dataclass(eq=False, slots=True)
class Scalar:
    """Equal computations are one object, wherever they stand, since IGC may merge them."""

    kind: str
    type: Attribute
    operands: tuple["Scalar", ...] = ()  # none if IGC's vectorizer cannot see through it
    is_constant: bool = False
    from_launch: bool = False  # whether it depends on an argument or on the program's id
    varies: bool = False  # whether it is sure to differ between lanes
    is_carried: bool = False  # whether it is the phi of a loop
    followers: list["Scalar"] = field(default_factory=list["Scalar"])  # which vary if it does
    ops: list[spirv.InstructionOp] = field(default_factory=list[spirv.InstructionOp])


Row = tuple[Scalar, ...]


def only_moves(op: spirv.InstructionOp) -> bool:
    """Whether each element of the result is an element of an operand."""
    if op.name == "spirv.Bitcast":
        return length_of(op.operands[0]) == length_of(op.results[0])
    return op.name in ("spirv.CompositeConstruct", "spirv.CompositeExtract", "spirv.VectorShuffle")


def scalars_of(function: spirv.FunctionOp) -> dict[SSAValue, Row]:
    """The elements of each value."""
    rows: dict[SSAValue, Row] = {}
    known: dict[Hashable, Row] = {}
    samples, varying = Samples(function), list[Scalar]()
    for block in function.body.blocks:
        for phi in block.args:
            made = partial(Scalar, "Phi", element_of(phi), from_launch=block.prev_block is None)
            rows[phi] = tuple([made() for _ in range(length_of(phi))])
        for op in block.ops:
            if isinstance(op, spirv.InstructionOp) and op.results:
                row = _result(op, tuple([rows[x] for x in op.operands]), known)
                rows[op.results[0]] = row
                if _brings_in_lanes(op, samples):
                    varying += row
    passed: set[Block] = set()
    for block in function.body.blocks:
        passed.add(block)
        if (branch := block.last_op) and branch.name == "spirv.Branch":
            for phi, value in zip(branch.successors[0].args, branch.operands, strict=True):
                for scalar, incoming in zip(rows[phi], rows[value], strict=True):
                    scalar.operands += (incoming,)
                    scalar.is_carried |= branch.successors[0] in passed
                    incoming.followers.append(scalar)
    while varying:
        if not (scalar := varying.pop()).varies:
            scalar.varies = True
            varying += scalar.followers
    return rows


def _brings_in_lanes(op: spirv.InstructionOp, samples: Samples) -> bool:
    """Whether its result differs between lanes, whatever it is computed from."""
    if op.name in ("spirv.Load", "spirv.PredicatedLoadINTEL"):
        pointer = op.operands[0].type  # a block load passes through private memory
        is_private = isinstance(pointer, spirv.PointerType) and pointer.storage.data == "Function"
        return is_private or samples.differs(op.operands[0])
    if op.name == "spirv.FunctionCall":
        return str(op.literal_values[0]).startswith(BLOCK_READ)
    return op.name == "spirv.SubgroupMatrixMultiplyAccumulateINTEL"


def _keeps_lanes_apart(kind: str, literals: spirv.Literals) -> bool:
    is_broadcast = kind == "GroupNonUniformShuffle" or "Reduce" in literals
    return not is_broadcast and not kind.startswith(_LEVELLING)


def _name_of(element: Attribute) -> Hashable:
    """Quicker to hash than the type."""
    return element if type(element) is spirv.PointerType else (type(element), bits_of(element))


def _result(op: spirv.InstructionOp, operands: tuple[Row, ...], known: dict[Hashable, Row]) -> Row:
    kind = f"{COPY}.{op.kind}" if COPY in op.attributes else op.kind
    literals, inputs = op.literal_values, sum(operands, ())
    if only_moves(op):
        return tuple([inputs[int(index)] for index in literals]) if literals else inputs
    element, length = element_of(op.results[0]), length_of(op.results[0])
    named = _name_of(element)
    if kind == "Constant":
        for bits in literals:
            if (named, bits) not in known:
                known[named, bits] = (Scalar(kind, element, is_constant=True),)
        return tuple([known[named, bits][0] for bits in literals])
    key = op if kind.startswith(_NEVER_EQUAL) else (kind, named, length, literals, operands)
    if (row := known.get(key)) is None:
        is_constant = bool(inputs) and all(map(_IS_CONSTANT, inputs))
        is_elementwise = set(map(len, operands)) <= {length}
        seen = inputs if is_elementwise and not kind.startswith(_OPAQUE + _NEVER_EQUAL) else ()
        needed = all if kind.startswith("Logical") else any  # one operand can decide an `and`
        from_launch = literals == ("WorkgroupId",) or needed(map(_FROM_LAUNCH, inputs))
        facts = is_constant, from_launch
        row = tuple([Scalar(kind, element, seen[n::length], *facts) for n in range(length)])
        known[key] = row
        # IGC may decide a condition of lanes and constants alone, as in a tile's masked corner.
        conditions = operands[0] if kind == "Select" else row if named == _BOOL else ()
        is_open = all(map(_FROM_LAUNCH, conditions))
        for scalar in inputs if is_open and _keeps_lanes_apart(kind, literals) else ():
            scalar.followers += row
    for scalar in row:
        scalar.ops.append(op)
    return row
