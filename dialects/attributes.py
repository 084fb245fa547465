"""What our types and attributes share: one syntax, for our own text and for xDSL's."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self, cast

from xdsl.ir import Attribute, BuiltinAttribute, Data, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from .scanner import Scanner

if TYPE_CHECKING:
    from xdsl.parser import AttrParser

#: Gives the text of a nested type or attribute, which may be an alias.
Show = Callable[[Attribute], str]

#: Each class that derives from `DialectAttribute`, by its name.
ATTRIBUTES: dict[str, type[Attribute]] = {}


class DialectAttribute:
    """`read` and `body` deal with what follows the name. By default, that lists the parameters."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" in vars(cls):
            ATTRIBUTES[vars(cls)["name"]] = cast(type[Attribute], cls)

    @classmethod
    def read(cls, text: Scanner) -> Self | None:
        """None if the text says more than this class can hold."""
        start, kind = text.position, cast(type[ParametrizedAttribute], cls)
        try:
            return cast(Self, kind.new(text.enclosed("<>", text.attribute) if text.at("<") else []))
        except (VerifyException, ValueError):
            text.fail(f"these are not the parameters of {kind.name}", start)

    def body(self, show: Show) -> str:
        parameters = cast(ParametrizedAttribute, self).parameters
        return f"<{', '.join(map(show, parameters))}>" if parameters else ""

    # xDSL calls these: in the singular on a `Data`, and in the plural on any other attribute.

    @classmethod
    def parse_parameter(cls, parser: "AttrParser") -> Any:
        return _XdslScanner(parser).read(cls).data

    @classmethod
    def parse_parameters(cls, parser: "AttrParser") -> Any:
        return _XdslScanner(parser).read(cls).parameters

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.body(str))

    print_parameters = print_parameter


class _XdslScanner(Scanner):
    """Reads on where xDSL's parser stands, and leaves nested types and attributes to that."""

    def __init__(self, parser: "AttrParser") -> None:
        super().__init__(parser.lexer.input.content, parser.lexer.input.name)
        self._parser, self.position = parser, parser.pos

    def _resumed(self) -> "AttrParser":
        self._parser._resume_from(self.position)  # pyright: ignore[reportPrivateUsage]
        return self._parser

    def read(self, kind: type[DialectAttribute]) -> Any:
        start = self.position
        found = kind.read(self) or self.fail("this has parameters that xdsl-xpu lacks", start)
        self._resumed()
        return found

    def type(self) -> Attribute:
        found, self.position = self._resumed().parse_type(), self._parser.pos
        return found

    def attribute(self) -> Attribute:
        found, self.position = self._resumed().parse_attribute(), self._parser.pos
        return found

    def fail(self, message: str, position: int | None = None, *notes: str) -> NoReturn:
        self._parser.raise_error(message, self.position if position is None else position)


class Foreign(NamedTuple):
    """Something that we keep but give no meaning: its name, then its text and the aliases in it."""

    name: str  # with its # or !
    parts: tuple[str | Attribute, ...] = ()

    def text(self, show: Show) -> str:
        return self.name + "".join(p if isinstance(p, str) else show(p) for p in self.parts)


class _AsWritten(DialectAttribute, Data[Foreign], BuiltinAttribute):
    """It is printed as its file had it, so our name for it is never read."""

    @classmethod
    def read(cls, text: Scanner) -> None:
        return None

    def print_builtin(self, printer: Printer) -> None:
        printer.print_string(self.data.text(str))


@irdl_attr_definition
class ForeignAttr(_AsWritten):
    name = "xe.foreign"


@irdl_attr_definition
class ForeignType(_AsWritten, TypeAttribute):
    name = "xe.foreign_type"
