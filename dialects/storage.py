"""xDSL's ops, with the few methods that a compile calls most made quick.

Hashing a value, indexing operands and `isinstance` each run Python code in xDSL, and together with
building and walking ops they took a quarter of a compile. Here they are the interpreter's own.
This knows xDSL's private fields, which is one reason why its version is pinned.
"""

# pyright: reportPrivateUsage=false, reportIncompatibleMethodOverride=false
# pyright: reportAssignmentType=false, reportIncompatibleVariableOverride=false

from abc import ABCMeta
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, Self, cast

from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr, ModuleOp
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue, SSAValues, Use
from xdsl.irdl import IRDLOperation, VarIRConstruct
from xdsl.irdl.operations import BaseAccessor, BaseAttrAccessor, BeforeVariadicSingleAccessor


class _Result(OpResult[Any]):
    __hash__, __eq__ = object.__hash__, object.__eq__
    owner, type = property(attrgetter("op")), property(attrgetter("_type"))


class _Values(SSAValues[Any]):
    __getitem__ = tuple[Any, ...].__getitem__


class _Operands(_Values):
    """Assigning to one changes the op, which then has another of these."""

    op: Operation

    def __setitem__(self, index: int, value: SSAValue) -> None:
        op = self.op
        values, use = list(op._operands), op._operand_uses[index]
        values[index].remove_use(use)
        value.add_use(use)
        values[index] = value
        op._operands = operands = _Operands(values)
        operands.op = op


def _set_operands(op: Operation, values: Sequence[SSAValue]) -> None:
    operands = _Operands(values)
    uses: list[Use] = []
    if op._operands:
        for value, use in zip(op._operands, op._operand_uses, strict=False):
            value.remove_use(use)
    for value in operands:
        following = value.first_use
        uses.append(use := Use(op, len(uses), None, following))
        value.first_use = use
        if following is not None:
            following._prev_use = use
    op._operands, op._operand_uses, operands.op = operands, tuple(uses), op


_OF_VALUES = VarIRConstruct.OPERAND, VarIRConstruct.RESULT


def _getter(field: BaseAccessor | BaseAttrAccessor) -> Callable[[Operation], Any]:
    index = field.idx
    if type(field) is BeforeVariadicSingleAccessor:
        if field.construct is VarIRConstruct.RESULT:
            return lambda op: op.results[index]
        return lambda op: op._operands[index]

    def get(op: Operation) -> Any:
        found: Any = cast(Any, field).__get__(op)
        return _Values(found) if found.__class__ is tuple else found

    return get


class _OpType(ABCMeta):
    """No class of op has virtual subclasses."""

    __instancecheck__, __subclasscheck__ = type.__instancecheck__, type.__subclasscheck__

    def __setattr__(cls, name: str, field: Any) -> None:
        """`irdl_op_definition` sets an accessor for each field."""
        if isinstance(field, BaseAccessor | BaseAttrAccessor) and field.construct in _OF_VALUES:
            field = property(_getter(field))
        super().__setattr__(name, field)


class QuickOperation(IRDLOperation, metaclass=_OpType):
    """No field of one may have a default value in xDSL's sense, since none is filled in."""

    def _fill(
        self,
        operands: Sequence[SSAValue],
        result_types: Sequence[Attribute],
        regions: Sequence[Region] = (),
        location: LocationAttr = UNKNOWN_LOC,
    ) -> None:
        _set_operands(self, operands)
        if len(result_types) == 1:
            self.results = _Values((_Result(result_types[0], self, 0),))
        else:
            self.results = _Values([_Result(each, self, n) for n, each in enumerate(result_types)])
        self.properties, self.attributes, self.location = {}, {}, location
        for region in regions:
            self.add_region(region)

    @classmethod
    def create(
        cls,
        *,
        operands: Sequence[SSAValue] = (),
        result_types: Sequence[Attribute] = (),
        properties: Mapping[str, Attribute] = {},
        attributes: Mapping[str, Attribute] = {},
        location: LocationAttr | None = None,
        successors: Sequence[Block] = (),
        regions: Sequence[Region] = (),
    ) -> Self:
        op = cls.__new__(cls)
        op._fill(operands, result_types, regions, location or UNKNOWN_LOC)
        if properties or attributes:
            op.properties, op.attributes = dict(properties), dict(attributes)
        if successors:
            op.successors = successors
        return op

    def append_to(self, block: Block) -> None:
        """`Block.add_op` for a new op."""
        self.parent, self._prev_op = block, block._last_op
        if block._last_op is None:
            block._first_op = self
        else:
            block._last_op._next_op = self
        block._last_op = self

    def walk(self, *, reverse: bool = False, region_first: bool = False) -> Iterator[Operation]:
        if not self.regions:
            return iter((self,))
        if reverse or region_first:
            return super().walk(reverse=reverse, region_first=region_first)
        return _walk(self)


class Module(ModuleOp):
    """Passes walk it dozens of times."""

    def walk(self, *, reverse: bool = False, region_first: bool = False) -> Iterator[Operation]:
        if reverse or region_first:
            return super().walk(reverse=reverse, region_first=region_first)
        return _walk(self)


def _walk(op: Operation) -> Iterator[Operation]:
    yield op
    for region in op.regions:
        for block in region.blocks:
            following = block._first_op
            while (inner := following) is not None:
                following = inner._next_op
                if inner.regions:
                    yield from _walk(inner)
                else:
                    yield inner


# Set apart from the class, where xDSL would take them for fields.
for _name, _member in {
    "__hash__": object.__hash__,
    "__eq__": object.__eq__,
    "operands": property(attrgetter("_operands"), _set_operands),
    "next_op": property(attrgetter("_next_op")),
    "prev_op": property(attrgetter("_prev_op")),
}.items():
    setattr(QuickOperation, _name, _member)
