"""Properties of ops that read as plain Python values."""

import struct
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, ClassVar, Generic, TypeVar, cast

from xdsl.dialects.builtin import (
    BoolAttr,
    BytesAttr,
    DenseArrayBase,
    IntegerAttr,
    IntegerType,
    StringAttr,
    UnitAttr,
    i32,
)
from xdsl.ir import Attribute, Operation
from xdsl.irdl import opt_prop_def, prop_def

T = TypeVar("T")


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
    return Prop(DenseArrayBase, i32_array, lambda a: tuple(a.get_values()), key, default)


def bool_prop(key: str | None = None, default: Any = Prop.REQUIRED) -> Prop[bool]:
    return Prop(IntegerAttr, BoolAttr.from_bool, lambda a: bool(a.value.data), key, default)


def flag_prop(key: str | None = None) -> Prop[bool]:
    """True when present."""
    return Prop(UnitAttr, lambda _: UnitAttr(), lambda _: True, key, False)


def str_prop(key: str | None = None, default: Any = Prop.REQUIRED) -> Prop[str]:
    return Prop(StringAttr, StringAttr, lambda a: a.data, key, default)


@lru_cache(maxsize=256)
def i32_array(values: tuple[int, ...]) -> DenseArrayBase:
    return DenseArrayBase(i32, BytesAttr(struct.pack(f"<{len(values)}i", *values)))


@cache
def props_of(kind: type[Operation]) -> dict[str, Prop[Any]]:
    """An op's plain properties, by the names that Python gives them."""
    members: dict[str, Any] = {k: v for base in kind.__mro__[::-1] for k, v in vars(base).items()}
    return {name: member for name, member in members.items() if isinstance(member, Prop)}
