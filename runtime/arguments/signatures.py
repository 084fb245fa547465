"""Checks arguments against the signature that a kernel was compiled with."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

from ...compiler.metadata import Parameter
from ...compiler.source import ArgumentPath, ASTSource
from ...core.errors import LaunchError
from ...language.dependencies import fingerprint
from .addresses import is_pointer, pointer_view, view_at
from .descriptors import TensorDescriptor
from .elements import FORMATS, SIZES, BadArgument, argument_named, convert_scalar
from .guards import Guards, Unusual
from .readers import view_of
from .views import View


def meaningful_positions(source: ASTSource) -> list[int]:
    """Those that are neither `tl.constexpr` nor None. At the others a caller may put anything."""
    params, constants = source.fn.params, source.constants
    return [p.num for p in params if not p.is_constexpr and constants.get((p.num,), 0) is not None]


def _given_positions(source: ASTSource, count: int) -> list[int]:
    """A call gives all arguments, all but the `tl.constexpr` ones, or all but the constant ones."""
    every = list(range(len(source.signature)))
    declared = [n for n in every if not source.fn.params[n].is_constexpr]
    variable = [n for n in every if (n,) not in source.constants]
    for positions in (every, variable, declared, meaningful_positions(source)):
        if len(positions) == count:
            return positions
    expected = ", ".join(source.fn.arg_names[n] for n in variable)
    raise LaunchError(f"{source.name} takes ({expected}), but got {count} arguments")


def flatten_call(source: ASTSource, arguments: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """The values of the binary's parameters."""

    def flatten(name: str, path: ArgumentPath, type_: Any, value: Any) -> Iterator[tuple[str, Any]]:
        if path in source.constants:
            if fingerprint(value) != fingerprint(fixed := source.constants[path]):
                raise LaunchError(f"argument {name!r} is {value!r}, but was compiled as {fixed!r}")
        elif not isinstance(type_, str):
            items = cast(Sequence[Any], value)
            if not isinstance(value, Sequence) or len(items) != len(type_):
                raise LaunchError(f"argument {name!r} must be a tuple of {len(type_)}")
            for i, item in enumerate(items):
                yield from flatten(f"{name}[{i}]", (*path, i), type_[i], item)
        elif isinstance(value, TensorDescriptor):
            parts, hints = value.flatten(), source.attrs.get(path, ())
            padding = next((hint[1] for hint in hints if hint[0] == "tt.padding"), value.padding)
            found = f"{value.type_name(parts[0].element)} with {value.padding} padding"
            if found != (fixed := f"{type_.replace(' ', '')} with {padding} padding"):
                raise LaunchError(f"argument {name!r} is a {found}, but was compiled as a {fixed}")
            yield from ((name, part) for part in parts)
        else:
            yield name, value

    params = list(source.signature.items())
    for n, value in zip(_given_positions(source, len(arguments)), arguments, strict=True):
        yield from flatten(params[n][0], (n,), params[n][1], value)


def alignment_for(parameter: Parameter, view: View) -> int:
    """What the view's address must be a multiple of."""
    return max(parameter.divisibility, SIZES[view.element])


def guard_call(
    guards: Guards,
    names: Sequence[str],
    source: ASTSource,
    accepted: Sequence[Any],
    parameters: Sequence[Parameter],
) -> list[str]:
    """Requires arguments like some that passed the checks, and gives the binary's among them."""
    passed, remaining = list[str](), iter(parameters)
    positions = _given_positions(source, len(accepted))
    for x, value, position in zip(names, accepted, positions, strict=True):
        if (position,) in source.constants:
            guards.same(x, value)
        elif (cls := cast(Any, type(value))) not in (int, bool, float):
            array = guards.array(x, value)
            multiple = alignment_for(next(remaining), view_of(value))
            guards.require(f"not {array.address} % {multiple}")
            passed.append(array.passed)
        else:
            kind, multiple, _ = next(remaining)
            if kind[0] == "*":  # an address, which must be looked up each time
                raise Unusual
            guards.same_type(x, value)
            if cls is int and kind not in FORMATS:
                bits = int(kind[1:])
                guards.require(f"{-(1 << bits - 1) if bits > 1 else 0} <= {x} < {1 << bits}")
            if multiple > 1:
                guards.require(f"not {x} % {multiple}")
            passed.append(x)
    return passed


def checked_argument(name: str, value: Any, parameter: Parameter) -> Any:
    element, multiple = parameter.type.removeprefix("*"), parameter.divisibility
    with argument_named(name):
        if element != parameter.type and type(value) is int and value:  # never a null pointer
            value = view_at(value, "i64" if element[0] == "*" else element)
        elif element != parameter.type and is_pointer(value):
            value = pointer_view(value)
        if element == parameter.type:
            value = convert_scalar(element, value, signless=True)
            if multiple > 1 and value % multiple:
                raise BadArgument(f"is {value}, but was compiled as a multiple of {multiple}")
        elif not isinstance(value, View):
            raise BadArgument(f"must be an array, but is {type(value).__name__}")
        elif _signless(value.element) != _signless(element):
            raise BadArgument(f"has elements of type {value.element}, but must have {element}")
        elif value.address % (multiple := alignment_for(parameter, value)):
            raise BadArgument(f"was compiled as aligned to {multiple} bytes, but is not")
    return value


_BYTES = ("i1", "fp8e4b15")  # the IR points to i8 for them


def _signless(element: str) -> str:
    return "i64" if element[0] == "*" else "i8" if element in _BYTES else element.replace("u", "i")
