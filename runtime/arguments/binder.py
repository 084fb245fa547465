"""What a launch's arguments tell the compiler, and what is left to pass to the binary.

Each value has a *kind*: a small hashable record of all that the binary depends on. A warm launch
only finds the kinds and looks them up; a cold one also unfolds them into a signature.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import Any, cast

import numpy as np

from ...compiler.source import ArgumentPath, ASTSource
from ...core.dtypes import dtype
from ...language.constants import constexpr
from ...language.kernel import KernelFunction, fingerprint
from .descriptors import TensorDescriptor
from .elements import FORMATS, SIZES, element_named
from .readers import ELEMENTS, Reader, reader_for
from .views import BadArgument

CONSTANT, TUPLE = "constexpr", "tuple"

#: (type, whether a multiple of 16, ...), (CONSTANT, the value's identity) or (TUPLE, class, kinds)
Kind = tuple[Any, ...]


@dataclass(frozen=True, slots=True)
class Mode:
    """What a parameter lets the compiler assume of its value."""

    one: bool = True
    alignment: bool = True


#: Finds a value's kind, and appends what the binary receives for it.
Classifier = Callable[[Any, Mode, list[Any]], Kind]


def _constant(value: Any, mode: Mode, passed: list[Any]) -> Kind:
    return CONSTANT, value if type(value) is int else _identity(value)


def _identity(value: Any) -> Hashable:
    """Equality will not do: 1, 1.0 and True are equal, and so are 0.0 and -0.0."""
    kind = cast(Any, type(value))
    if kind in (str, dtype) or value is None:
        return value
    if isinstance(value, KernelFunction):
        return (value.cache_key,)
    return (repr(value) if kind in (bool, float) else fingerprint(value),)


def _integer(value: int, mode: Mode, passed: list[Any]) -> Kind:
    if value == 1 and mode.one:
        return CONSTANT, 1
    passed.append(value)
    aligned = mode.alignment and not value & 15
    if -0x8000_0000 <= value <= 0x7FFF_FFFF:
        return "i32", aligned
    if not -(1 << 63) <= value < 1 << 64:
        raise BadArgument("is an integer that does not fit in 64 bits")
    return "i64" if value < 1 << 63 else "u64", aligned


def _number(element: str, value: Any, mode: Mode, passed: list[Any]) -> Kind:
    passed.append(value)
    return element, False


def convert_scalar(element: str, value: Any, signless: bool = False) -> Any:
    """A number for a parameter whose type is fixed."""
    if not isinstance(value, int | float | np.generic):
        raise BadArgument(f"must be a number of type {element}, but is {type(value).__name__}")
    if element in FORMATS:
        return cast(Any, value)
    if not isinstance(value, int | np.integer | np.bool_):
        raise BadArgument(f"must be an integer of type {element}, but is {value!r}")
    bits, number = int(element[1:]), int(cast(int, value))
    signed = element[0] == "i" and bits > 1
    lowest = -(1 << bits - 1) if signed else 0
    if not lowest <= number < (1 << bits) + (0 if signless else lowest):
        raise BadArgument(f"is {number}, which does not fit its type {element}")
    return number


def _typed_number(element: str, value: Any, mode: Mode, passed: list[Any]) -> Kind:
    passed.append(number := convert_scalar(element, value))
    return element, mode.alignment and element not in (*FORMATS, "i1") and not number & 15


_POINTERS = {element: f"*{element}" for element in SIZES}


def _array_classifier(read: Reader) -> Classifier:
    def classify(value: Any, mode: Mode, passed: list[Any]) -> Kind:
        view = read(value)
        passed.append(view)
        if view.address & 15 and view.address % SIZES[view.element]:
            raise BadArgument("lies at an address that is no multiple of its element size")
        aligned = mode.alignment and not view.address & 15
        return _POINTERS[view.element], aligned, view.device or view.queue

    return classify


def _descriptor(value: TensorDescriptor, mode: Mode, passed: list[Any]) -> Kind:
    passed += (parts := value.flatten())
    base = parts[0]
    return value.type_name(base.element), True, value.padding, base.device or base.queue


def _tuple(value: tuple[Any, ...], mode: Mode, passed: list[Any]) -> Kind:
    return TUPLE, type(value), tuple([_BY_TYPE[type(x)](x, mode, passed) for x in value])


def _first_of_its_type(value: Any, mode: Mode, passed: list[Any]) -> Kind:
    kind = cast(type[Any], type(value))
    _BY_TYPE[kind] = _classifier_for(value)
    return _BY_TYPE[kind](value, mode, passed)


def _classifier_for(value: Any) -> Classifier:
    if isinstance(value, int):
        return lambda number, mode, passed: _integer(int(number), mode, passed)
    if isinstance(value, float):  # np.float64 too, as in Triton
        return _BY_TYPE[float]
    if isinstance(value, tuple):
        return _tuple
    if isinstance(value, TensorDescriptor):
        return _descriptor
    if isinstance(value, str | Enum | KernelFunction | constexpr | dtype):
        return _constant
    if isinstance(value, np.generic):
        return partial(_typed_number, ELEMENTS[cast(Any, value).dtype])
    if read := reader_for(value):
        return _array_classifier(read)
    raise BadArgument(
        f"is of type {type(value).__name__}; a kernel takes arrays, numbers, None and tuples of "
        "them, and anything else only as a tl.constexpr"
    )


class _Classifiers(dict[type[Any], Classifier]):
    def __missing__(self, kind: type[Any]) -> Classifier:
        return _first_of_its_type


_BY_TYPE = _Classifiers(
    {
        int: _integer,
        bool: partial(_number, "i1"),
        float: partial(_number, "fp32"),
        type(None): _constant,
    }
)


def _annotated(annotation: str, value: Any, mode: Mode, passed: list[Any]) -> Kind:
    if value is None:
        return CONSTANT, None
    if element := element_named(annotation):
        return _typed_number(element, value, mode, passed)
    kind = _BY_TYPE[type(value)](value, mode, passed)
    if kind[0][0] != "*":
        raise BadArgument(f"must be an array for a {annotation}, but is {type(value).__name__}")
    return annotation, *kind[1:]


@dataclass(frozen=True)
class Specialization:
    source: ASTSource
    names: tuple[str, ...]  # of the binary's parameters


class Serializer:
    """Built once for a kernel function: turns the arguments of a call into kinds and values."""

    def __init__(self, kernel: KernelFunction) -> None:
        self._kernel = kernel
        self._steps: list[tuple[Classifier | None, Mode]] = []
        for param in kernel.params:
            free = not param.do_not_specialize
            mode = Mode(free, free and not param.do_not_specialize_on_alignment)
            fixed = partial(_annotated, param.annotation_type) if param.annotation_type else None
            self._steps.append((_constant if param.is_constexpr else fixed, mode))

    def kinds_of(self, values: Sequence[Any], passed: list[Any]) -> list[Kind]:
        kinds: list[Kind] = []
        try:
            for value, (fixed, mode) in zip(values, self._steps):  # noqa: B905 (strict is slow)
                kinds.append((fixed or _BY_TYPE[type(value)])(value, mode, passed))
        except BadArgument as error:
            raise BadArgument(f"argument {self._kernel.arg_names[len(kinds)]!r} {error}") from None
        return kinds

    def specialize(self, values: Sequence[Any], kinds: Sequence[Kind]) -> Specialization:
        constants: dict[ArgumentPath, Any] = {}
        attrs: dict[ArgumentPath, list[list[Any]]] = {}
        names: list[str] = []

        def unfold(name: str, path: ArgumentPath, value: Any, kind: Kind) -> Any:
            if kind[0] == TUPLE:
                items = enumerate(zip(value, kind[2], strict=True))
                types = [unfold(f"{name}[{i}]", (*path, i), *item) for i, item in items]
                return getattr(kind[1], "_make", tuple)(types)
            if kind[0] == CONSTANT:
                constants[path] = value
                return CONSTANT
            if kind[1]:
                attrs[path] = [["tt.divisibility", 16]]
            if isinstance(value, TensorDescriptor):
                attrs[path].append(["tt.padding", value.padding])
                names.extend([name] * (2 * len(value.shape) + 1))
            names.append(name)
            return kind[0]

        signature = {
            param.name: unfold(param.name, (param.num,), values[param.num], kinds[param.num])
            for param in self._kernel.params
        }
        return Specialization(ASTSource(self._kernel, signature, constants, attrs), tuple(names))
