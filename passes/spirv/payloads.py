"""2D block messages that share a payload, the register that holds their surface and corner.

For each instruction of the extension IGC writes a whole payload, in seven moves, and it takes that
out of a loop only for some loads. Its builtins keep one, and add a constant to the corner for
each message. They are in no specification, so only a binary that a launch builds has them: there
the driver is at hand, and a refusal brings the portable form.
"""

from collections.abc import Hashable, Iterator
from math import prod
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from ...dialects import arith, scf, xe
from ...dialects.types import length_of
from ..rewriting import blocks_of, is_inside
from .code import Code, lower, type_of
from .graph import I32, VOID, Node
from .registers import LENGTHS

_BUILTIN = "__builtin_IB_subgroup_"
BLOCK_READ = f"{_BUILTIN}block_read_ap"
_PAYLOAD = I32.pointer("Function")
_OFFSET_BITS = 9  # a message's own offset has these and a sign
_DEFAULT_CACHING, _CACHED_IN_L1_AND_L3 = 0, 4


class _Sum(NamedTuple):
    terms: frozenset[tuple[SSAValue, int]]  # each with how often it is added
    constant: int


def _sum_of(value: SSAValue) -> _Sum:
    terms: dict[SSAValue, int] = {}
    constant, pending = 0, [value]
    while pending:
        op = (term := pending.pop()).owner
        if (number := arith.constant_int(term)) is not None:
            constant += number
        elif isinstance(op, arith.BINARY["addi"]) and len(terms) + len(pending) < 8:
            pending += op.operands
        else:
            terms[term] = terms.get(term, 0) + 1
    return _Sum(frozenset(terms.items()), constant)


def _group(op: xe.BlockOp) -> tuple[Hashable, tuple[int, int]]:
    """What the messages with one payload have in common, and where this one lies among them."""
    x, y = _sum_of(op.x), _sum_of(op.y)
    corner = [(each.terms, each.constant >> _OFFSET_BITS) for each in (x, y)]
    return (*op.operands[:4], op.block, *corner), (x.constant, y.constant)


def takes_payload(op: xe.BlockOp, code: Code) -> bool:
    """A builtin returns the registers as they are, in one vector.

    So the extension gets a load that is longer than SPIR-V's vectors, and one whose blocks the
    hardware pads to whole registers.
    """
    is_padded = prod(op.block[:3]) % code.target.register_bytes
    fits = all(length_of(data) <= LENGTHS[0] and not is_padded for data in op.results)
    return code.shares_payloads and fits


def _create(op: xe.BlockOp, corner: list[Node], code: Code) -> Node:
    base, *sizes = map(code.whole, op.operands[:4])
    sizes = [code.pure("ISub", I32, size, code.constant(1)) for size in sizes]
    operands = [base, *sizes, *corner, *map(code.constant, op.block[1:])]
    symbol = f"{_BUILTIN}createBlock2DAddressPayload"
    return code.read("FunctionCall", _PAYLOAD, *operands, literals=(symbol,))


def _messages_in(block: Block) -> Iterator[xe.BlockOp]:
    """Not those of inner loops."""
    for op in block.ops:
        if isinstance(op, xe.BlockOp):
            yield op
        elif isinstance(op, scf.IfOp):
            for side in blocks_of(op):
                yield from _messages_in(side)


def _lower_early(value: SSAValue, loop: Operation, code: Code, seen: dict[SSAValue, bool]) -> bool:
    """Computes a value before the loop, if no iteration changes it."""
    if value not in seen:
        op, seen[value] = value.owner, not is_inside(value, loop)
        is_pure = isinstance(op, arith.ConstantOp | arith.BinaryOp | arith.CastOp | xe.IdOp)
        if not seen[value] and is_pure:
            seen[value] = all(_lower_early(each, loop, code, seen) for each in op.operands)
            if seen[value] and (registers := lower(op, code)) is not None:
                code.values[value] = registers
    return seen[value]


def hoist_payloads(loop: scf.ForOp, code: Code) -> None:
    """Makes those whose surfaces are fixed, so that an iteration sets only what moves."""
    seen: dict[SSAValue, bool] = {}
    for op in _messages_in(loop.body.block) if code.shares_payloads else ():
        key, at = _group(op)
        if not takes_payload(op, code) or (loop, key) in code.payloads:
            continue
        if all(_lower_early(value, loop, code, seen) for value in op.operands[:4]):
            moves = [not _lower_early(value, loop, code, seen) for value in (op.x, op.y)]
            pairs = zip((op.x, op.y), moves, strict=True)
            corner = [code.constant(0) if moving else code.whole(value) for value, moving in pairs]
            code.payloads[loop, key] = _create(op, corner, code), at, moves


def _payload(op: xe.BlockOp, code: Code) -> list[Node]:
    """The payload, and this message's offsets from its corner."""
    (key, at), loop = _group(op), op.parent_op()
    while isinstance(loop, scf.IfOp):
        loop = loop.parent_op()

    def prepare() -> tuple[Node, tuple[int, int]]:
        corner = [code.whole(op.x), code.whole(op.y)]
        if (loop, key) not in code.payloads:
            return _create(op, corner, code), at
        payload, origin, moves = code.payloads[loop, key]
        for n in (n for n in range(2) if moves[n]):
            if at[n] != origin[n]:
                corner[n] = code.pure("IAdd", I32, corner[n], code.constant(origin[n] - at[n]))
            symbol = f"{_BUILTIN}setBlock2DAddressPayloadBlock{'XY'[n]}"
            code.effect("FunctionCall", VOID, payload, corner[n], literals=(symbol,))
        return payload, origin

    payload, origin = code.remembered((loop, key), prepare)
    return [payload, *(code.constant(n - start) for n, start in zip(at, origin, strict=True))]


def send(op: xe.BlockOp, code: Code) -> Node:
    size, width, height, count = op.block
    shape, operands = f"u{8 * size}_m{height}k{width}v{count}", _payload(op, code)
    if isinstance(op, xe.BlockLoadOp):
        symbol = f"{BLOCK_READ}{'' if op.kind == 'plain' else '_' + op.kind}_{shape}"
        operands.append(code.constant(_DEFAULT_CACHING))
        return code.read("FunctionCall", type_of(op.result), *operands, literals=(symbol,))
    if isinstance(op, xe.BlockStoreOp):
        symbol = f"{_BUILTIN}block_write_ap_{shape}"
        operands += [code.whole(op.value), code.constant(_DEFAULT_CACHING)]
    else:
        symbol = f"{BLOCK_READ}_prefetch_{shape}"
        operands.append(code.constant(_CACHED_IN_L1_AND_L3))
    return code.effect("FunctionCall", VOID, *operands, literals=(symbol,))
