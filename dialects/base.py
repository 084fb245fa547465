"""What all our ops share: facts that passes ask for, quick construction, and effects."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar, cast

from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import IsTerminator, RecursiveMemoryEffect

from .properties import i32_array
from .storage import QuickOperation
from .traits import Effect, OwnEffects, WellFormed

OpT = TypeVar("OpT", bound="Op")


SEGMENTS = (AttrSizedOperandSegments(as_property=True),)
SEGMENT_SIZES = "operandSegmentSizes"
_OPERAND_FIELD = type(operand_def())


#: The results' types, from the types that an op's text states.
Infer = Callable[[Mapping[str, Attribute]], Sequence[Attribute]]

#: Each class that derives from `Op`, a plug-in's too, by its name.
OPS: "dict[str, type[Op]]" = {}


class Op(QuickOperation):
    """A subclass states its fields, those of these facts that differ, and its `verify_`."""

    EFFECT: ClassVar[Effect] = Effect.NONE
    #: In the notation of text/syntax.py. By default: operands, attributes, the results' types.
    SYNTAX: ClassVar[str | tuple[str, Infer]] = ""
    #: On constant operands, `canonicalize` has the interpreter compute the result.
    FOLDABLE: ClassVar[bool] = False
    #: An element follows from its position and from one element of each operand, so that any part
    #: of the result can be computed where it is used, in any layout.
    REMATERIALIZABLE: ClassVar[bool] = False
    #: Its results do not have the layout of its operands, and put no constraint on it.
    REDUCES: ClassVar[bool] = False
    #: Layout propagation may not change the layouts of its operands and results.
    FIXED_LAYOUTS: ClassVar[bool] = False
    #: False if the CPU back end takes its operands one element at a time.
    VECTORIZABLE: ClassVar[bool] = True

    traits = traits_def(OwnEffects(), RecursiveMemoryEffect(), WellFormed())

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            OPS[cls.name] = cls
        for fact in [name for name in vars(cls) if name.isupper()]:
            cls.__annotations__[fact] = ClassVar[Any]  # or xDSL would take it for a field
        # Inherited operands come before the class's own. xDSL would number them after.
        operands = {
            name: field
            for base in reversed(cls.__mro__)
            if base not in IRDLOperation.__mro__
            for name, field in vars(base).items()
            if type(field) is _OPERAND_FIELD
        }
        for name, field in operands.items():
            if name in vars(cls):
                delattr(cls, name)
            setattr(cls, name, field)

    def _init(
        self,
        operands: Sequence[SSAValue | Sequence[SSAValue] | None] = (),
        results: Sequence[Attribute] = (),
        regions: Sequence[Region] = (),
        **props: Hashable,
    ) -> None:
        """Takes one entry per declared operand. It skips xDSL's checks, which `verify` makes."""
        groups = [() if o is None else (o,) if hasattr(o, "first_use") else o for o in operands]
        self._fill([value for group in cast(Any, groups) for value in group], results, regions)
        if getattr(self, "irdl_options", None) is SEGMENTS:
            self.properties[SEGMENT_SIZES] = i32_array(tuple(map(len, cast(Any, groups))))
        for name, value in props.items():
            setattr(self, name, value)

    @property
    def mnemonic(self) -> str:
        """The name without its dialect."""
        return self.name.partition(".")[2]

    @property
    def effects(self) -> Effect:
        """The op's own effects, without those of its regions."""
        return self.EFFECT


class ReturnLikeOp(Op):
    """Ends a block, and hands its operands to the op around it."""

    SYNTAX = "{}` $operands : @operands`"

    values = var_operand_def()

    traits = traits_def(IsTerminator())

    def __init__(self, *values: SSAValue) -> None:
        self._init([values])


def family(base: type[OpT], dialect: str, mnemonics: str, **facts: Any) -> dict[str, type[OpT]]:
    """Defines ops that differ only in name, and returns them by their mnemonics."""
    kinds = {
        short: type(f"{short.title()}Op", (base,), {"name": f"{dialect}.{short}", **facts})
        for short in mnemonics.split()
    }
    return {short: irdl_op_definition(cast(type[OpT], kind)) for short, kind in kinds.items()}


def effects_of(op: Operation) -> Effect:
    """The effects of an op and of all that it contains. An op that we do not know has them all."""
    if not isinstance(op, Op):
        return ~Effect.NONE
    found = op.effects
    for region in op.regions:
        for block in region.blocks:
            for inner in block.ops:
                if (more := effects_of(inner)) is not Effect.NONE:  # a Flag's `|` is slow
                    found |= more
    return found


def is_removable(op: Operation) -> bool:
    """Whether an op may be dropped when nothing uses its results."""
    return bool(op.results or op.regions) and effects_of(op) in (Effect.NONE, Effect.READ)


def is_nameable(name: str) -> bool:
    """Whether a value can have it. xDSL cuts off a `_7` at each copy, and then needs a rest."""
    is_valid = name.isascii() and bool(SSAValue.is_valid_name(name))
    return is_valid and not re.fullmatch(r"(_\d+)+", name)
