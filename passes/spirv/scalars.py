"""A function of the spirv dialect as IGC sees it once it has cut all vectors into scalars."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cache, partial
from operator import attrgetter
from typing import NamedTuple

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
_SOURCES = {
    *("spirv.Load", "spirv.PredicatedLoadINTEL", "spirv.FunctionCall"),
    "spirv.SubgroupMatrixMultiplyAccumulateINTEL",
}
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
    samples, varying, row_of = Samples(function), list[Scalar](), rows.__getitem__
    for block in function.body.blocks:
        for phi in block.args:
            made = partial(Scalar, "Phi", element_of(phi), from_launch=block.prev_block is None)
            rows[phi] = tuple([made() for _ in range(length_of(phi))])
        for op in block.ops:
            if isinstance(op, spirv.InstructionOp) and op.results:
                row = rows[op.results[0]] = _result(op, tuple(map(row_of, op.operands)), known)
                if op.name in _SOURCES and _brings_in_lanes(op, samples):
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
    """Whether the result of one of _SOURCES differs between lanes, whatever its operands."""
    if op.name in ("spirv.Load", "spirv.PredicatedLoadINTEL"):
        pointer = op.operands[0].type  # a block load passes through private memory
        is_private = isinstance(pointer, spirv.PointerType) and pointer.storage.data == "Function"
        return is_private or samples.differs(op.operands[0])
    if op.name == "spirv.FunctionCall":
        return str(op.literal_values[0]).startswith(BLOCK_READ)
    return True


class _Kind(NamedTuple):
    is_never_equal: bool
    is_transparent: bool
    keeps_lanes_apart: bool
    needs: Callable[[Iterable[bool]], bool]  # of its operands, to depend on the launch


@cache
def _facts_of(kind: str) -> _Kind:
    return _Kind(
        kind.startswith(_NEVER_EQUAL),
        not kind.startswith(_OPAQUE + _NEVER_EQUAL),
        kind != "GroupNonUniformShuffle" and not kind.startswith(_LEVELLING),
        all if kind.startswith("Logical") else any,  # one operand can decide an `and`
    )


_DESCRIBED: dict[int, tuple[Attribute, tuple[Attribute, int, Hashable]]] = {}


def _described(given: Attribute) -> tuple[Attribute, int, Hashable]:
    """Its element, its length, and a name for the element that is quicker to hash."""
    if (found := _DESCRIBED.get(id(given))) is None:
        if len(_DESCRIBED) > 4096:
            _DESCRIBED.clear()
        element = element_of(given)
        named = element if type(element) is spirv.PointerType else (type(element), bits_of(element))
        found = _DESCRIBED[id(given)] = given, (element, length_of(given), named)
    return found[1]


def _result(op: spirv.InstructionOp, operands: tuple[Row, ...], known: dict[Hashable, Row]) -> Row:
    kind = f"{COPY}.{op.kind}" if COPY in op.attributes else op.kind
    literals, inputs = op.literal_values, sum(operands, ())
    if only_moves(op):
        return tuple([inputs[int(index)] for index in literals]) if literals else inputs
    element, length, named = _described(op.results[0].type)
    if kind == "Constant":
        for bits in literals:
            if (named, bits) not in known:
                known[named, bits] = (Scalar(kind, element, is_constant=True),)
        return tuple([known[named, bits][0] for bits in literals])
    is_never_equal, is_transparent, keeps_lanes_apart, needs = _facts_of(kind)
    key = op if is_never_equal else (kind, named, length, literals, operands)
    if (row := known.get(key)) is None:
        is_constant = bool(inputs) and all(map(_IS_CONSTANT, inputs))
        from_launch = literals == ("WorkgroupId",) or needs(map(_FROM_LAUNCH, inputs))
        is_elementwise = set(map(len, operands)) <= {length}
        seen = inputs if is_transparent and is_elementwise else ()
        if length == 1:
            row = (Scalar(kind, element, seen, is_constant, from_launch),)
        else:
            facts = is_constant, from_launch
            row = tuple([Scalar(kind, element, seen[n::length], *facts) for n in range(length)])
        known[key] = row
        # IGC may decide a condition of lanes and constants alone, as in a tile's masked corner.
        conditions = operands[0] if kind == "Select" else row if named == _BOOL else ()
        if keeps_lanes_apart and "Reduce" not in literals and all(map(_FROM_LAUNCH, conditions)):
            for scalar in inputs:
                scalar.followers += row
    for scalar in row:
        scalar.ops.append(op)
    return row
