"""Binds a launch's arguments: what each tells the compiler, and what the binary receives for it.

One table, by Python type, gives each value's *specialization key*: a small hashable record of all
that the binary depends on. A warm launch only looks the keys up. A cold one also unfolds them into
a signature.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import Any, cast

import numpy as np

from ...compiler.source import ArgumentPath, ASTSource
from ...core.dtypes import dtype
from ...core.errors import LaunchError
from ...language.constants import constexpr
from ...language.kernel import KernelFunction
from .addresses import is_pointer, pointer_view
from .descriptors import TensorDescriptor
from .elements import FORMATS, SIZES, BadArgument, argument_named, convert_scalar, element_named
from .guards import Guards, Unusual, identity
from .readers import ELEMENTS, READERS, Reader, reader_for, view_of

CONSTANT, TUPLE = "constexpr", "tuple"

#: (type, whether a multiple of 16, ...), (CONSTANT, the value's identity) or (TUPLE, class, keys)
Key = tuple[Any, ...]


@dataclass(frozen=True, slots=True)
class Mode:
    """What a parameter lets the compiler assume of its value."""

    one: bool = True  # that it is the constant 1
    alignment: bool = True  # that it is a multiple of 16


#: Finds a value's key, and appends what the binary receives for it.
Binding = Callable[[Any, Mode, list[Any]], Key]


def _constant(value: Any, mode: Mode, passed: list[Any]) -> Key:
    return CONSTANT, value if type(value) is int else identity(value)


def _integer(value: int, mode: Mode, passed: list[Any]) -> Key:
    if value == 1 and mode.one:
        return CONSTANT, 1
    passed.append(value)
    aligned = mode.alignment and not value & 15
    if -0x8000_0000 <= value <= 0x7FFF_FFFF:
        return "i32", aligned
    if not -(1 << 63) <= value < 1 << 64:
        raise BadArgument("is an integer that does not fit in 64 bits")
    return "i64" if value < 1 << 63 else "u64", aligned


def _number(element: str, value: Any, mode: Mode, passed: list[Any]) -> Key:
    passed.append(value)
    return element, False


def _typed_number(element: str, value: Any, mode: Mode, passed: list[Any]) -> Key:
    passed.append(number := convert_scalar(element, value))
    return element, mode.alignment and element not in (*FORMATS, "i1") and not number & 15


_POINTERS = {element: f"*{element}" for element in SIZES}


def _array(read: Reader) -> Binding:
    def bind(value: Any, mode: Mode, passed: list[Any]) -> Key:
        view = read(value)
        passed.append(view)
        if (offset := view.address & 15) and offset % SIZES[view.element]:
            raise BadArgument("lies at an address that is no multiple of its element size")
        return _POINTERS[view.element], mode.alignment and not offset, view.device or view.queue

    return bind


def _descriptor(value: TensorDescriptor, mode: Mode, passed: list[Any]) -> Key:
    passed += (parts := value.flatten())
    base = parts[0]
    return value.type_name(base.element), True, value.padding, base.device or base.queue


def _tuple(value: tuple[Any, ...], mode: Mode, passed: list[Any]) -> Key:
    return TUPLE, type(value), tuple([BINDINGS[type(x)](x, mode, passed) for x in value])


def _first_of_its_type(value: Any, mode: Mode, passed: list[Any]) -> Key:
    bind = BINDINGS[cast(Any, type(value))] = _binding_for(value)
    return bind(value, mode, passed)


def _binding_for(value: Any) -> Binding:
    if isinstance(value, int):
        return lambda number, mode, passed: _integer(int(number), mode, passed)
    if isinstance(value, float):  # np.float64 too, as in Triton
        return BINDINGS[float]
    if isinstance(value, tuple):
        return _tuple
    if isinstance(value, TensorDescriptor):
        return _descriptor
    if isinstance(value, str | Enum | KernelFunction | constexpr | dtype):
        return _constant
    if isinstance(value, np.generic):
        return partial(_typed_number, ELEMENTS[cast(Any, value).dtype])
    if reader_for(value) or is_pointer(value):
        return _array(READERS.get(cast(Any, type(value))) or pointer_view)
    raise BadArgument(
        f"is of type {type(value).__name__}; a kernel takes arrays, numbers, None and tuples of "
        "them, and anything else only as a tl.constexpr"
    )


BINDINGS = defaultdict[type[Any], Binding](lambda: _first_of_its_type)
BINDINGS.update({int: _integer, type(None): _constant})
BINDINGS.update({bool: partial(_number, "i1"), float: partial(_number, "fp32")})


def _annotated(annotation: str, value: Any, mode: Mode, passed: list[Any]) -> Key:
    if value is None:
        return CONSTANT, None
    if element := element_named(annotation):
        return _typed_number(element, value, mode, passed)
    key = BINDINGS[type(value)](value, mode, passed)
    if key[0][0] != "*":
        raise BadArgument(f"must be an array for a {annotation}, but is {type(value).__name__}")
    return annotation, *key[1:]


_RANGES = {"i32": (-(1 << 31), 1 << 31), "u64": (1 << 63, 1 << 64)}


def _guard(guards: Guards, x: str, value: Any, key: Key, bind: Binding, mode: Mode) -> list[str]:
    """Requires that a value has this key. Gives the source of what the binary receives for it."""

    def is_aligned(number: str) -> list[str]:
        return [f"{'not ' * key[1]}{number} & 15"] * mode.alignment

    if key[0] == CONSTANT:
        guards.same(x, value)
        return []
    if key[0][0] == "*":
        array = guards.array(x, value)
        whole = [f"not {array.address} % {SIZES[view_of(value).element]}"] * (not key[1])
        guards.require(*is_aligned(array.address), *whole)
        return [array.passed]
    if isinstance(value, TensorDescriptor):
        raise Unusual
    guards.same_type(x, value)
    if key[0] == TUPLE:
        items = zip(guards.unpack(x, len(value)), value, key[2], strict=True)
        return [y for it in items for y in _guard(guards, *it, BINDINGS[type(it[1])], mode)]
    if bind is _integer and key[0] in _RANGES:
        low, high = _RANGES[key[0]]
        guards.require(f"{low} <= {x} < {high}", *[f"{x} != 1"] * mode.one, *is_aligned(x))
    elif bind not in (BINDINGS[bool], BINDINGS[float]):
        passed = guards.let("[]")
        guards.require(
            f"{guards.name(bind)}({x}, {guards.name(mode)}, {passed}) == {guards.name(key)}"
        )
        return [f"{passed}[0]"]
    return [x]


@dataclass(frozen=True)
class Specialization:
    source: ASTSource
    names: tuple[str, ...]  # of the binary's parameters


class Binder:
    """Generates a kernel's two functions for warm launches. A loop would take twice as long."""

    def __init__(self, kernel: KernelFunction) -> None:
        self._kernel, self._steps = kernel, list[tuple[Binding | None, Mode]]()
        scope: dict[str, Any] = {"find": BINDINGS.get, "first": _first_of_its_type}
        keys: list[str] = []
        for n, param in enumerate(kernel.params):
            free = not param.do_not_specialize
            mode = scope[f"mode{n}"] = Mode(free, free and not param.do_not_specialize_on_alignment)
            fixed = partial(_annotated, param.annotation_type) if param.annotation_type else None
            fixed = scope[f"bind{n}"] = _constant if param.is_constexpr else fixed
            self._steps.append((fixed, mode))
            binding = f"bind{n}" if fixed else f"find(type(x[{n}]), first)"
            key = f"{binding}(x[{n}], mode{n}, passed)"
            if param.is_constexpr:  # the usual constant needs no call
                key = f"({CONSTANT!r}, x[{n}]) if type(x[{n}]) is int else {key}"
            keys.append(f"{key}, ")
        #: Gives the values' keys, and appends to a list what the binary receives for them.
        self.keys_of: Callable[[Sequence[Any], list[Any]], tuple[Key, ...]]
        self.keys_of = eval(f"lambda x, passed: ({''.join(keys)})", scope)
        #: Takes a call's arguments, and gives the parameters' values and the other keywords.
        self.values_of: Callable[..., tuple[tuple[Any, ...], dict[str, Any]]] = _matcher(kernel)

    def guard(
        self, guards: Guards, x: str, values: Sequence[Any], keys: Sequence[Key]
    ) -> list[str]:
        """Requires that the values in `x` have these keys, and gives what `keys_of` would pass."""
        steps = list(zip(guards.unpack(x, len(values)), values, keys, self._steps, strict=True))
        passed: list[str] = []
        # Constants come first, since they most often tell specializations apart.
        for name, value, key, (fixed, mode) in sorted(steps, key=lambda it: it[2][0] != CONSTANT):
            passed += _guard(guards, name, value, key, fixed or BINDINGS[type(value)], mode)
        return passed

    def blame(self, values: Sequence[Any], error: BadArgument) -> LaunchError:
        """Finds the argument for which `keys_of` raised."""
        for name, value, (fixed, mode) in zip(
            self._kernel.arg_names, values, self._steps, strict=True
        ):
            with argument_named(name):
                (fixed or BINDINGS[type(value)])(value, mode, [])
        return LaunchError(f"an argument {error}")

    def specialize(self, values: Sequence[Any], keys: Sequence[Key]) -> Specialization:
        constants: dict[ArgumentPath, Any] = {}
        attrs: dict[ArgumentPath, list[list[Any]]] = {}
        names: list[str] = []

        def unfold(name: str, path: ArgumentPath, value: Any, key: Key) -> Any:
            if key[0] == TUPLE:
                items = enumerate(zip(value, key[2], strict=True))
                types = [unfold(f"{name}[{i}]", (*path, i), *item) for i, item in items]
                return getattr(key[1], "_make", tuple)(types)
            if key[0] == CONSTANT:
                constants[path] = value
                return CONSTANT
            if key[1]:
                attrs[path] = [["tt.divisibility", 16]]
            if isinstance(value, TensorDescriptor):
                attrs[path].append(["tt.padding", value.padding])
                names.extend([name] * (2 * len(value.shape) + 1))
            names.append(name)
            return key[0]

        signature = {
            param.name: unfold(param.name, (param.num,), values[param.num], keys[param.num])
            for param in self._kernel.params
        }
        return Specialization(ASTSource(self._kernel, signature, constants, attrs), tuple(names))


def _matcher(kernel: KernelFunction) -> Callable[..., Any]:
    """A function with the kernel's parameters: nothing matches arguments to them as fast."""
    empty, rest = inspect.Parameter.empty, "_" * (1 + max(map(len, ["", *kernel.arg_names])))
    given = kernel.signature.parameters.values()
    bare = [p.replace(annotation=empty, default=empty if p.default is empty else 0) for p in given]
    bare = [p for p in bare if p.kind is not p.VAR_KEYWORD]
    signature = inspect.Signature([*bare, inspect.Parameter(rest, inspect.Parameter.VAR_KEYWORD)])
    values = "".join(f"{name}, " for name in kernel.arg_names)
    bind = eval(f"lambda {str(signature)[1:-1]}: (({values}), {rest})")  # identifiers only
    optional = [p for p in given if p.default is not empty]
    bind.__defaults__ = tuple(p.default for p in optional if p.kind is not p.KEYWORD_ONLY)
    bind.__kwdefaults__ = {p.name: p.default for p in optional if p.kind is p.KEYWORD_ONLY}
    bind.__qualname__ = kernel.__name__
    return bind
