"""What all our ops share: plain-Python properties, quick construction, and effects."""

from collections.abc import Callable, Hashable, Sequence
from enum import Flag, auto
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, cast

from xdsl.dialects.builtin import (
    BoolAttr,
    DenseArrayBase,
    IntegerAttr,
    IntegerType,
    StringAttr,
    UnitAttr,
    i32,
)
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
)

if TYPE_CHECKING:
    from xdsl.parser import AttrParser
    from xdsl.printer import Printer

T = TypeVar("T")
OpT = TypeVar("OpT", bound="Op")


class Effect(Flag):
    """What an op does besides giving its results. Every pass takes this from `effects_of`."""

    NONE = 0
    READ = auto()  # memory
    WRITE = auto()
    ORDER = auto()  # no access may move across it, and it is never dropped or repeated
    OUTPUT = auto()  # it prints, may stop the program, or is a hint that has no result


class Spelled:
    """An attribute or type whose syntax is in `text`, which is loaded only when it is wanted."""

    @classmethod
    def parse_parameter(cls, parser: "AttrParser") -> Any:
        parser.raise_error("this is read by xdsl_xpu.dialects.text.parse_module")

    def print_parameter(self, printer: "Printer") -> None:
        from .text.spelling import Speller

        printer.print_string(Speller().body(cast(Attribute, self)))

    def print_parameters(self, printer: "Printer") -> None:
        self.print_parameter(printer)


class Prop(property, Generic[T]):
    """An op's property that reads as a plain Python value and is stored as upstream stores it.

    One with a default may be absent from the op.
    """

    REQUIRED: ClassVar[Any] = object()

    def __init__(
        self,
        kind: type[Attribute],
        encode: Callable[[Any], Attribute],
        decode: Callable[[Any], T],
        key: str | None,
        default: Any,
    ) -> None:
        super().__init__()
        self.kind, self.decode, self.key, self.default = kind, decode, key or "", default
        self.encode = lru_cache(maxsize=256)(encode)

    def __set_name__(self, owner: type, name: str) -> None:
        self.key = self.key or name
        define = prop_def if self.default is Prop.REQUIRED else opt_prop_def
        setattr(owner, f"{name}_attr", define(self.kind, prop_name=self.key))

    def __get__(self, op: Any, owner: type | None = None) -> T:  # pyright: ignore[reportIncompatibleMethodOverride]
        if op is None:
            return cast(T, self)
        stored = op.properties.get(self.key)
        return self.default if stored is None else self.decode(stored)

    def __set__(self, op: Any, value: T) -> None:
        if self.default is not Prop.REQUIRED and value == self.default:
            op.properties.pop(self.key, None)
        else:
            op.properties[self.key] = self.encode(value)


class EnumProp(Prop[str]):
    """One of some keywords, stored as its position plus `first`."""

    def __init__(
        self,
        keywords: Sequence[str],
        key: str | None = None,
        default: Any = Prop.REQUIRED,
        first: int = 0,
        storage: IntegerType = i32,
    ) -> None:
        self.keywords, self.first = keywords, first
        super().__init__(
            IntegerAttr,
            lambda keyword: IntegerAttr(keywords.index(keyword) + first, storage),
            lambda stored: keywords[int(stored.value.data) - first],
            key,
            default,
        )


def int_prop(key: str | None = None, default: Any = Prop.REQUIRED) -> Prop[int]:
    return Prop(IntegerAttr, lambda n: IntegerAttr(n, i32), lambda a: a.value.data, key, default)


def ints_prop(key: str | None = None, default: Any = Prop.REQUIRED) -> Prop[tuple[int, ...]]:
    return Prop(DenseArrayBase, _i32_array, lambda a: tuple(a.get_values()), key, default)


def bool_prop(key: str | None = None, default: Any = Prop.REQUIRED) -> Prop[bool]:
    return Prop(IntegerAttr, BoolAttr.from_bool, lambda a: bool(a.value.data), key, default)


def flag_prop(key: str | None = None) -> Prop[bool]:
    """True when present."""
    return Prop(UnitAttr, lambda _: UnitAttr(), lambda _: True, key, False)


def str_prop(key: str | None = None, default: Any = Prop.REQUIRED) -> Prop[str]:
    return Prop(StringAttr, StringAttr, lambda a: a.data, key, default)


@lru_cache(maxsize=256)
def _i32_array(values: tuple[int, ...]) -> DenseArrayBase:
    return DenseArrayBase.from_list(i32, values)


SEGMENTS = (AttrSizedOperandSegments(as_property=True),)
SEGMENT_SIZES = "operandSegmentSizes"
_OPERAND_FIELD = type(operand_def())


class Op(IRDLOperation):
    EFFECT: ClassVar[Effect] = Effect.NONE

    def __init_subclass__(cls) -> None:
        """Puts inherited operands before the class's own. xDSL would number them after."""
        super().__init_subclass__()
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
        groups = [() if o is None else (o,) if isinstance(o, SSAValue) else o for o in operands]
        flat = [value for group in groups for value in group]
        Operation.__init__(self, operands=flat, result_types=results, regions=regions)
        if getattr(self, "irdl_options", None) is SEGMENTS:
            self.properties[SEGMENT_SIZES] = _i32_array(tuple(map(len, groups)))
        for name, value in props.items():
            setattr(self, name, value)

    @property
    def effects(self) -> Effect:
        """The op's own effects, without those of its regions."""
        return self.EFFECT


@cache
def props_of(kind: type[Operation]) -> dict[str, Prop[Any]]:
    """An op's plain properties, by the names that Python gives them."""
    members: dict[str, Any] = {k: v for base in kind.__mro__[::-1] for k, v in vars(base).items()}
    return {name: member for name, member in members.items() if isinstance(member, Prop)}


def family(base: type[OpT], dialect: str, names: str) -> dict[str, type[OpT]]:
    """Defines ops that differ only in name, and returns them by their short names."""
    return {
        short: irdl_op_definition(
            cast(type[OpT], type(f"{short.title()}Op", (base,), {"name": f"{dialect}.{short}"}))
        )
        for short in names.split()
    }


def defined_by(op: Operation) -> list[SSAValue]:
    """The arguments of an op's blocks, and its results."""
    blocks = [block for region in op.regions for block in region.blocks]
    return [*(argument for block in blocks for argument in block.args), *op.results]


def effects_of(op: Operation) -> Effect:
    """The effects of an op and of all that it contains. An op that we do not know has them all."""
    if not isinstance(op, Op):
        return ~Effect.NONE
    found = op.effects
    for region in op.regions:
        for block in region.blocks:
            for inner in block.ops:
                found |= effects_of(inner)
    return found


def is_removable(op: Operation) -> bool:
    """Whether an op may be dropped when nothing uses its results."""
    return bool(op.results or op.regions) and effects_of(op) in (Effect.NONE, Effect.READ)
