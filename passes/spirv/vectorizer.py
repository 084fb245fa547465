"""Keeps IGC's vectorizer from the vectors that it would get wrong: see docs/igc-faults.md.

It starts from each vector that is built of scalars, the *seed*. While a *row* of scalars are all
of one operation, it goes on to the rows of their operands, and makes a vector of each. It
remembers one vector for each scalar, and reuses it whatever its length or order. So the rule is:
of all the rows that it can reach, any two that share a scalar are the same.

A seed that would break the rule is *hidden*: its first element is replaced by an opaque copy. That
costs one instruction, and the vectorizer stops there.

It also brings together what it merges, and moves the stores in between across barriers. So in a
block with a barrier, it must reach no row that it could move.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import accumulate
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...core.errors import InternalError
from ...dialects import spirv
from ...dialects.locations import error_at
from ...dialects.module import lanes_of
from ...dialects.types import bits_of, f16, i1
from ..manager import Pass
from .editing import functions_for_igc, opaque_copy, opaque_zero, replace_by_copy
from .scalars import COPY, Row, Scalar, only_moves, scalars_of

_FEWEST_LANES = 16  # with fewer, the vectorizer does not run
_HIDING = "ShiftRightLogical"
_ORDERING = ("spirv.ControlBarrier", "spirv.MemoryBarrier", "spirv.Atomic")
#: The operations of which IGC merges two uniform vectors, or that it may turn into those.
_MERGED = ("FAdd", "FSub", "FMul", "FDiv", "FNegate", "IAdd", "ISub", "IMul", "CL.")
#: Whose seeds keep their vectors first. A DPAS needs moves, and may spill, if its own is hidden.
_PRIORITY = ("SubgroupMatrixMultiplyAccumulateINTEL", "FunctionCall", "Branch", "Store")


class Seed(NamedTuple):
    row: Row
    users: Sequence[spirv.InstructionOp]  # of the vector, or of the row's first scalar
    position: int  # among their operands


class HideVectors(Pass):
    """Hides each vector that IGC's vectorizer could take for another, or otherwise get wrong."""

    name = "hide-vectors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in _vectorized_functions(op):
            zero, seeds = cache(partial(opaque_zero, function)), list(_seeds(function))
            if moving := list(_rows_that_may_move(function, seeds)):
                for first in dict.fromkeys(made for row in moving for made in row[0].ops):
                    replace_by_copy(first, zero())
                seeds = list(_seeds(function))
            for _, users, at in list(_unsafe_seeds(seeds)):
                for user in users:
                    user.operands[at] = opaque_copy(user.operands[at], zero(), user, _HIDING)


def check_vectors(module: ModuleOp) -> None:
    """Raises an InternalError if the module breaks the rule."""
    for function in _vectorized_functions(module):
        seeds = list(_seeds(function))
        for first, *_ in _rows_that_may_move(function, seeds):
            message = f"IGC's vectorizer could move the users of {first.ops[0].name} past a barrier"
            raise error_at(first.ops[0], InternalError, message)
        for _, (user, *_), position in _unsafe_seeds(seeds):
            message = f"IGC's vectorizer could miscompile operand {position} of {user.name}"
            raise error_at(user, InternalError, message)


def _vectorized_functions(module: ModuleOp) -> list[spirv.FunctionOp]:
    return [op for op in functions_for_igc(module) if lanes_of(op) >= _FEWEST_LANES]


# ---- Seeds ----


def _seeds(function: spirv.FunctionOp) -> Iterator[Seed]:
    """IGC may cut a vector's phi into scalars too, and build the vector anew for each user."""
    rows = scalars_of(function)
    for op in function.walk():
        for position, value in enumerate(op.operands):
            row = rows[value]
            if len(row) > 1 and _needs_vectors(op) and _is_built(value) and _may_be_vectorized(row):
                assert isinstance(op, spirv.InstructionOp)
                yield Seed(row, [op], position)


def _needs_vectors(op: Operation) -> bool:
    """2D block IO takes its vector of coordinates apart at once."""
    return isinstance(op, spirv.InstructionOp) and not only_moves(op) and "2DBlock" not in op.name


def _is_built(value: SSAValue) -> bool:
    if not isinstance(op := value.owner, spirv.InstructionOp):
        return True
    return only_moves(op) and (op.kind != "Bitcast" or _is_built(op.operands[0]))


def _may_be_vectorized(row: Row) -> bool:
    """The vectorizer knows 32-bit arithmetic, and the narrowing of floats."""
    is_hidden = row[0].kind == f"{COPY}.{_HIDING}"
    return not is_hidden and any(x.type == f16 or bits_of(x.type) == 32 for x in row)


def _seeds_under(row: Row) -> Iterator[Seed]:
    """Of a select or a comparison that stays scalar: the vectorizer still tries its operands."""
    for position, operand in enumerate(_operand_rows(row)):
        if operand[0].type == i1:
            yield from _seeds_under(operand)
        elif _is_one_operation(operand) and _may_be_vectorized(operand):
            yield Seed(operand, row[0].ops, position)


# ---- The rule ----


def _unsafe_seeds(seeds: list[Seed]) -> Iterator[Seed]:
    def rank(seed: Seed) -> int:
        return (*_PRIORITY, seed.users[0].kind).index(seed.users[0].kind)

    row_of: dict[Scalar, Row] = {}
    seeds = sorted(seeds, key=rank)
    pending = [seed for seed in reversed(seeds) if not _only_rearranges(seed.row)]
    while pending:
        seed = pending.pop()
        if (reached := _rows_from(seed.row, row_of)) is None or _slows_a_loop(seed, reached):
            yield seed
            continue
        row_of |= reached
        for row in filter(_stays_scalar, dict.fromkeys(reached.values())):
            pending += _seeds_under(row)
    for seed in seeds:
        first, *others = {row_of.get(scalar) for scalar in seed.row}
        if _only_rearranges(seed.row) and not others and first not in (None, seed.row):
            yield seed


def _slows_a_loop(seed: Seed, reached: dict[Scalar, Row]) -> bool:
    """To store a loop's result as a vector, IGC would move its inputs together in every trip."""
    return "Store" in seed.users[0].kind and any(scalar.is_carried for scalar in reached)


def _only_rearranges(row: Row) -> bool:
    """Nothing is remembered of such a seed, but it may be taken for a row that holds all of it."""
    return len(set(row)) == len(row) and not any(scalar.operands for scalar in row)


def _rows_from(seed: Row, taken: dict[Scalar, Row]) -> dict[Scalar, Row] | None:
    """The row of each scalar that the seed newly reaches, or None if that breaks the rule."""
    found: dict[Scalar, Row] = {}
    pending = [seed]
    while pending:
        row = pending.pop()
        variables = [scalar for scalar in row if not scalar.is_constant]
        earlier = {taken.get(scalar) or found.get(scalar) for scalar in variables}
        if not earlier <= {None, row}:
            return None
        if None in earlier:
            found |= dict.fromkeys(variables, row)
            operands = [] if _stays_scalar(row) else _operand_rows(row)
            if any(map(_folds_unevenly, operands)) or (operands and _narrows_wrongly(row)):
                return None
            pending += operands
    return found


def _is_one_operation(row: Row) -> bool:
    """The vectorizer stops at repeats; but a phi is what comes in, once its loop is unrolled."""
    kind, count = row[0].kind, len(row[0].operands)
    is_alike = all(x.kind == kind and len(x.operands) == count for x in row)
    return is_alike and (len(set(row)) == len(row) or kind == "Phi")


def _operand_rows(row: Row) -> list[Row]:
    return list(zip(*[x.operands for x in row], strict=True)) if _is_one_operation(row) else []


def _stays_scalar(row: Row) -> bool:
    """A select becomes a vector only if it is the same in all lanes."""
    return row[0].kind == "Select" and row[0].varies


def _narrows_wrongly(row: Row) -> bool:
    """IGC places a narrowed vector's elements as if it were of f32 and differed between lanes."""
    if row[0].kind != "FConvert":
        return False
    source, result = (bits_of(x) for x in (row[0].ops[0].operands[0], row[0].type))
    return source > result and (source == 64 or not any(scalar.varies for scalar in row))


def _folds_unevenly(row: Row) -> bool:
    """Like `x + (0, 1, 2, 3)`: IGC's own row will be another, such as one that holds `x`."""
    return not row[0].is_constant and any(
        len(set(operand)) > 1 and any(scalar.is_constant for scalar in operand)
        for operand in _operand_rows(row)
    )


# ---- Barriers ----


def _rows_that_may_move(function: spirv.FunctionOp, seeds: list[Seed]) -> Iterator[Row]:
    """Those that span a barrier, and uniform ones, any two of which a later pass may merge."""
    barriers_before: dict[Operation, int] = {}
    for block in function.body.blocks:
        ops = list(block.ops)
        counts = list(accumulate([int(op.name.startswith(_ORDERING)) for op in ops]))
        if counts[-1]:
            barriers_before.update(zip(ops, counts, strict=True))
    pending = [seed.row for seed in seeds] if barriers_before else []
    seen = set(pending)
    while pending:
        row = pending.pop()
        operands = _operand_rows(row)
        if operands and not row[0].is_constant and any(op in barriers_before for op in row[0].ops):
            is_uniform = not any(x.varies for x in row) and row[0].kind.startswith(_MERGED)
            is_split = len({tuple(map(barriers_before.get, x.ops)) for x in row}) > 1
            if (is_uniform or is_split) and row[0].type != i1:
                yield row
                continue
        pending += [operand for operand in dict.fromkeys(operands) if operand not in seen]
        seen.update(operands)
