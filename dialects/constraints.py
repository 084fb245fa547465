"""What an op's `verify_` is written with: `need` and its kin."""

from collections.abc import Iterable, Sequence
from typing import cast

from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from .types import PointerType, Typed, element_of, encoding_of, is_tensor, shape_of, type_of

INTEGER, FLOAT, POINTER = "integers", "floats", "pointers"


class VerificationError(VerifyException):
    """Its message continues a sentence that starts with the op's name."""


def need(condition: object, what: str, *found: object) -> None:
    if not condition:
        shown = [
            cast(SSAValue, item).type if isinstance(item, SSAValue) else item for item in found
        ]
        raise VerificationError(
            f"needs {what}" + (f", but has {' and '.join(map(str, shown))}" * bool(found))
        )


def kind_of(item: Typed) -> str | None:
    element = element_of(item)
    if isinstance(element, IntegerType | IndexType):
        return INTEGER
    if isinstance(element, AnyFloat):
        return FLOAT
    return POINTER if type(element) is PointerType else None


def need_kind(item: Typed, role: str, *kinds: str) -> None:
    if kind_of(item) not in kinds:
        need(False, f"{' or '.join(kinds)} as its {role}", item)


def need_type(item: Typed | None, wanted: Typed, role: str) -> None:
    """An absent operand passes."""
    expected = type_of(wanted)
    if item is not None and type_of(item) is not expected and type_of(item) != expected:
        need(False, f"{expected} as its {role}", item)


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


def need_one_of(found: object, known: Sequence[object], role: str) -> None:
    if found not in known:
        need(False, f"one of {', '.join(map(str, known))} as its {role}", found)


def need_registers(value: SSAValue, role: str) -> None:
    need(not is_tensor(value), f"a scalar or a vector as its {role}", value)
    need_kind(value, role, INTEGER, FLOAT)


def need_indices(indices: SSAValue, axis: int, shape: tuple[int, ...]) -> None:
    need_kind(indices, "indices", INTEGER)
    need_axis(axis, len(shape))
    own = shape_of(indices)
    fits = len(own) == len(shape) and own == (*shape[:axis], own[axis], *shape[axis + 1 :])
    need(fits, f"indices of the shape {list(shape)}, except along its axis", indices)


def need_end(region: Region, kind: type[Operation]) -> Operation:
    last = region.block.last_op
    need(isinstance(last, kind), f"its region to end with {kind.name}", last and last.name)
    return cast(Operation, last)
