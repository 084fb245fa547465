"""How an op's rules are stated: functions found by op type, which call `need` and its kin."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, TypeVar, cast, get_args, get_type_hints

from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType
from xdsl.ir import Attribute, SSAValue

from ..types import PointerType, Typed, element_of, encoding_of, is_tensor, shape_of, type_of

Check = Callable[[Any], None]
CheckT = TypeVar("CheckT", bound=Check)

INTEGER, FLOAT, POINTER = "integers", "floats", "pointers"

_checks: list[tuple[tuple[type, ...], Check]] = []


class Invalid(Exception):
    """Its message continues a sentence that starts with the op's name."""


def check(function: CheckT) -> CheckT:
    """The first annotation names the ops that must pass. Checks run in the order of the source."""
    matched = next(iter(get_type_hints(function).values()))
    _checks.append((get_args(matched) or (matched,), function))
    return function


@cache
def checks_of(kind: type) -> list[Check]:
    return [function for kinds, function in _checks if issubclass(kind, kinds)]


def need(condition: object, what: str, *found: object) -> None:
    if not condition:
        shown = [
            cast(SSAValue, item).type if isinstance(item, SSAValue) else item for item in found
        ]
        raise Invalid(
            f"needs {what}" + (f", but has {' and '.join(map(str, shown))}" * bool(found))
        )


def kind_of(item: Typed) -> str | None:
    element = element_of(item)
    if isinstance(element, IntegerType | IndexType):
        return INTEGER
    return (
        FLOAT
        if isinstance(element, AnyFloat)
        else POINTER
        if type(element) is PointerType
        else None
    )


def need_kind(item: Typed, role: str, *kinds: str) -> None:
    if kind_of(item) not in kinds:
        need(False, f"{' or '.join(kinds)} as its {role}", item)


def need_type(item: Typed | None, wanted: Typed, role: str) -> None:
    """An absent operand passes."""
    if (
        item is not None
        and type_of(item) is not type_of(wanted)
        and type_of(item) != type_of(wanted)
    ):
        need(False, f"{type_of(wanted)} as its {role}", item)


def need_types(items: Iterable[Typed], wanted: Iterable[Typed], role: str) -> None:
    found, expected = [type_of(item) for item in items], [type_of(item) for item in wanted]
    if found != expected:
        need(False, f"{_listed(expected)} as its {role}", _listed(found))


def _listed(types: Sequence[Attribute]) -> str:
    return f"({', '.join(map(str, types))})"


def need_alike(item: Typed, model: Typed, role: str) -> None:
    """The same shape and layout."""
    same = is_tensor(item) == is_tensor(model) and shape_of(item) == shape_of(model)
    if not (same and encoding_of(item) == encoding_of(model)):
        need(False, f"its {role} to have the shape and layout of {type_of(model)}", item)


def need_tile(item: Typed, role: str, shape: Sequence[int], element: Attribute) -> None:
    """In any layout."""
    if not (is_tensor(item) and shape_of(item) == tuple(shape) and element_of(item) == element):
        need(False, f"tensor<{''.join(f'{n}x' for n in shape)}{element}> as its {role}", item)


def need_axis(axis: int, rank: int) -> None:
    need(0 <= axis < rank, f"an axis from 0 to {rank - 1}", axis)


def need_order(order: Sequence[int], rank: int) -> None:
    need(sorted(order) == [*range(rank)], f"an order of {rank} dimensions", list(order))
