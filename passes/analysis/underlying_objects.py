"""Which of a kernel's parameters a pointer may point into."""

from xdsl.ir import Block, Operation, SSAValue

from ...dialects import scf, tt
from ...dialects.base import Op, effects_of
from ...dialects.traits import Effect
from ...dialects.types import DescriptorType, is_pointer


def _holds_address(value: SSAValue) -> bool:
    return is_pointer(value) or isinstance(value.type, DescriptorType)


def _sources(value: SSAValue, op: Operation) -> list[SSAValue]:
    """The values that `value`, a result or region argument of `op`, is derived from, if known."""
    for operands, values in scf.carried_values(op):
        if value in values:
            return [user.operands[position] for user, position in operands]
    if op.regions or effects_of(op) is not Effect.NONE:
        return []
    return [operand for operand in op.operands if _holds_address(operand)]


def underlying_objects(pointer: SSAValue) -> frozenset[int] | None:
    """Parameter numbers, or None if the pointer may have been loaded or cast from an integer."""
    objects: set[int] = set()
    seen, pending = {pointer}, [pointer]
    while pending:
        value = pending.pop()
        owner = value.owner
        op = owner.parent_op() if isinstance(owner, Block) else owner
        if isinstance(op, tt.FuncOp) and op.visibility == "public" and owner is op.body.first_block:
            objects.add(op.body.blocks[0].args.index(value))
        elif op is not None and (sources := _sources(value, op)):
            pending += [source for source in sources if source not in seen]
            seen.update(sources)
        else:
            return None
    return frozenset(objects)


def written_parameters(func: tt.FuncOp) -> frozenset[int]:
    """The parameters that the kernel may write through: all its pointers if that is not known."""
    every = frozenset(n for n, arg in enumerate(func.body.blocks[0].args) if _holds_address(arg))
    written: frozenset[int] = frozenset()
    for op in func.body.walk():
        writes = Effect.WRITE in (op.effects if isinstance(op, Op) else effects_of(op))
        if writes and not isinstance(op, tt.AtomicLoadOp | tt.AtomicPollOp):
            if isinstance(op, tt.CallOp) or not op.operands:
                return every
            objects = underlying_objects(op.operands[0])
            written |= every if objects is None else objects
    return written
