"""Checks arguments against the signature that a kernel was compiled with."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

from ...compiler.metadata import Parameter
from ...compiler.source import ArgumentPath, ASTSource
from ...core.errors import LaunchError
from ...language.kernel import fingerprint
from .descriptors import TensorDescriptor
from .elements import SIZES, BadArgument, argument_named, convert_scalar
from .views import View


def flatten_call(source: ASTSource, arguments: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """The values of the binary's parameters. A call gives all constant arguments, or none."""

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

    params = [(name, (i,), type_) for i, (name, type_) in enumerate(source.signature.items())]
    if len(arguments) != len(params):
        params = [param for param in params if param[1] not in source.constants]
    if len(arguments) != len(params):
        expected = ", ".join(name for name, _, _ in params)
        raise LaunchError(f"{source.name} takes ({expected}), but got {len(arguments)} arguments")
    for param, value in zip(params, arguments, strict=True):
        yield from flatten(*param, value)


def checked_argument(name: str, value: Any, parameter: Parameter) -> Any:
    element, multiple = parameter.type.removeprefix("*"), parameter.divisibility
    with argument_named(name):
        if element == parameter.type:
            value = convert_scalar(element, value, signless=True)
            if multiple > 1 and value % multiple:
                raise BadArgument(f"is {value}, but was compiled as a multiple of {multiple}")
        elif not isinstance(value, View):
            raise BadArgument(f"must be an array, but is {type(value).__name__}")
        elif _signless(value.element) != _signless(element):
            raise BadArgument(f"has elements of type {value.element}, but must have {element}")
        elif value.address % (multiple := max(multiple, SIZES[value.element])):
            raise BadArgument(f"was compiled as aligned to {multiple} bytes, but is not")
    return value


def _signless(element: str) -> str:
    return "i64" if element[0] == "*" else "i8" if element == "i1" else element.replace("u", "i")
