"""Reads types, attributes and locations, and the aliases that stand for them."""

import builtins
import re
from collections.abc import Callable
from dataclasses import MISSING, fields
from functools import cache, cached_property
from math import prod
from typing import Any, NamedTuple, cast

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    DictionaryAttr,
    FileLineColLoc,
    FunctionType,
    FusedLoc,
    IndexType,
    IntAttr,
    IntegerAttr,
    IntegerType,
    LocationAttr,
    NameLoc,
    NoneAttr,
    Signedness,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    UnitAttr,
    VectorType,
)
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError, VerifyException

from ...core import limits
from .. import types
from ..encodings import Bases, Sizes
from ..types import DescriptorType, MemDesc, MemDescType, PointerType, Shape
from ..verify.encodings import check_encoding
from ..verify.rules import Invalid
from .numbers import NUMBER, NumberReader
from .scanner import NAME, STRING, SUFFIX
from .vocabulary import (
    FLOATS,
    RECORDS,
    Foreign,
    ForeignAttr,
    ForeignType,
    current_dialect,
    current_name,
    private_attribute,
)

SIGILED = re.compile(f"[#!]{SUFFIX}")
_DEFINITION = re.compile(rf"^[ \t]*+(#{SUFFIX})[ \t]*+=", re.MULTILINE)
_SCALAR = re.compile(r"(?:[su]?i[1-9][0-9]{0,2}|index|[bt]?f[0-9][A-Z0-9]*+)(?![\w$.])")
_DIMENSION = re.compile(r"([0-9]{1,18})\s*+x")
_FOREIGN_TOKEN = re.compile(rf"{STRING.pattern}|[#!]{SUFFIX}|->|>=|\w++|\s++|[^\"]")
_FOREIGN_BUILTINS = re.compile(
    r"(?:affine_map|affine_set|strided|dense_resource|distinct)(?=[<\[])"
)
_CLOSERS = {"<": ">", "(": ")", "[": "]", "{": "}"}
_SIGNS = {"s": Signedness.SIGNED, "u": Signedness.UNSIGNED}
#: Keys that follow from the others.
_DERIVED = ("A", "B", "C")
#: Keys that say nothing when a program is one work-group, and a test that it is.
_TRIVIAL: dict[str, Callable[[Any], bool]] = {
    "CTAsPerCGA": lambda sizes: set(sizes) <= {1},
    "CTASplitNum": lambda sizes: set(sizes) <= {1},
    "CTAOrder": lambda _: True,
    "CGALayout": lambda bases: not bases,
    "block": lambda bases: not bases,
    "hasLeadingOffset": lambda flag: not flag,
}


class _Alias(NamedTuple):
    value: Attribute
    position: int
    size: int  # of its text, with all aliases in it written out
    depth: int


@cache
def _scalar(name: str) -> Attribute | None:
    if name == "index":
        return IndexType()
    if (width := name.lstrip("sui")).isdigit():
        sign = _SIGNS.get(name[0])
        return IntegerType(int(width), sign) if sign else types.integer(int(width))
    return FLOATS.get(name)


def _depth(value: Any) -> int | None:
    """How deep integers lie in lists within lists; None if it is empty, -1 if it is uneven."""
    if not isinstance(value, tuple):
        return 0 if isinstance(value, int) else -1
    inner = {_depth(item) for item in cast(tuple[Any, ...], value)}
    if not inner:
        return None
    found = inner.pop()
    return -1 if inner or found == -1 else 1 + (1 if found is None else found)


class AttributeReader(NumberReader):
    def __init__(self, text: str, file: str, first_line: int = 1) -> None:
        super().__init__(text, file, first_line)
        self.aliases: dict[str, _Alias] = {}
        self._expanded = 0  # characters that aliases have stood for

    # ---- Aliases ----

    def define_alias(self) -> None:
        start = self.position
        name = self.take(SIGILED, "an alias")
        if name in self.aliases and self.aliases[name].position != start:
            self.fail(f"the alias {name} is defined twice", start)
        self.expect("=")
        outer = self._expanded, self.deepest
        self._expanded, self.deepest = 0, self.depth
        value = self.type() if name[0] == "!" else self.attribute()
        if self._expanded > limits.MAX_ALIAS_CHARACTERS:
            most = limits.MAX_ALIAS_CHARACTERS
            self.fail(f"the aliases in {name} stand for more than {most} characters", start)
        size = self._expanded + self.position - start
        self.aliases[name] = _Alias(value, start, size, self.deepest - self.depth)
        self._expanded, self.deepest = outer

    @cached_property
    def _definitions(self) -> dict[str, int]:
        return {found[1]: found.start(1) for found in _DEFINITION.finditer(self.text)}

    def _resolve(self, name: str, position: int) -> Attribute:
        if name not in self.aliases and name in self._definitions:
            # Locations are defined after the module that uses them.
            resume, self.position = self.position, self._definitions[name]
            with self.nested():
                self.define_alias()
            self.position = resume
        if name not in self.aliases:
            self.fail(f"the alias {name} is not defined", position)
        alias = self.aliases[name]
        self._expanded += alias.size
        with self.nested(alias.depth):
            return alias.value

    # ---- Types ----

    def type(self) -> Attribute:
        start = self.position
        if found := self.match(_SCALAR):
            return _scalar(found[0]) or self.fail(f"there is no type {found[0]}", start)
        if self.at("!"):
            return self._dialect_attribute()
        if self.at("("):
            return FunctionType.from_lists(*self.function_type())
        if self.accept("tensor"):
            self.expect("<")
            tile = self._tile()
            self.expect(">")
            return tile
        if not self.accept("vector"):
            self.expected("a type")
        self.expect("<")
        shape, element = self._shaped()
        self.expect(">")
        return VectorType(element, shape)

    def result_types(self) -> list[Attribute]:
        return self.enclosed("()", self.type) if self.at("(") else [self.type()]

    def function_type(self) -> tuple[list[Attribute], list[Attribute]]:
        inputs = self.enclosed("()", self.type)
        self.expect("->")
        return inputs, self.result_types()

    def _shape(self) -> Shape:
        start = self.position
        shape: list[int] = []
        while found := self.match(_DIMENSION):
            shape.append(int(found[1]))
            if not 0 < prod(shape) <= limits.MAX_IR_TENSOR_ELEMENTS:
                most = limits.MAX_IR_TENSOR_ELEMENTS
                self.fail(f"a shape must have from 1 to {most} elements", start)
            if len(shape) > limits.MAX_IR_NESTING:
                self.fail(f"a shape may have at most {limits.MAX_IR_NESTING} dimensions", start)
        if self.at(("?", "*")):
            self.fail("every size of a shape must be a number")
        return tuple(shape)

    def _shaped(self) -> tuple[Shape, Attribute]:
        shape = self._shape()
        with self.nested():
            return shape, self.type()

    def _tile(self) -> Attribute:
        shape, element = self._shaped()
        with self.nested():
            encoding = self.attribute() if self.accept(",") else None
        if not shape:
            return TensorType(element, (), encoding or NoneAttr())
        return types.tensor(shape, element, encoding)

    def _pointer(self) -> Attribute:
        pointee = self.type()
        space = self.attribute() if self.accept(",") else None
        if space is None or space in (IntegerAttr(1, 64), StringAttr("global")):
            return PointerType(pointee)
        return PointerType(pointee, space)

    def _descriptor(self) -> Attribute:
        block = self._tile()
        if not types.shape_of(block):  # the older spelling, which holds a whole tensor type
            block = types.element_of(block)
        return DescriptorType(block)

    def _memdesc(self) -> Attribute:
        shape, element = self._shaped()
        attributes: list[Attribute] = []
        mutable, allocated = False, ()
        while self.accept(","):
            if self.accept("mutable"):
                mutable = True
            elif self.at("#") and len(attributes) < 2:
                attributes.append(self.attribute())
            else:
                allocated = (*self._shape(), self.integer())
        encoding, space, *_ = *attributes, None, None
        allocated = () if allocated == shape else allocated
        return MemDescType(MemDesc(shape, element, encoding, space, mutable, allocated))

    # ---- A dialect's types and attributes ----

    def _dialect_attribute(self) -> Attribute:
        start = self.position
        written = self.take(SIGILED, "a name")
        if "." not in written and not self.text.startswith("<", start + len(written)):
            return self._resolve(written, start)
        return self.body(written[0] + current_name(written[1:]))

    def body(self, name: str) -> Attribute:
        """What follows `name`, which has its # or !."""
        start = self.position
        read = {"!tt.ptr": self._pointer, "!tt.tensordesc": self._descriptor}.get(name)
        with self.nested():
            if read := read or (self._memdesc if name == "!ttg.memdesc" else None):
                self.expect("<")
                found = read()
                self.expect(">")
                return found
            if name[0] == "#" and name[1:] in RECORDS:
                if (found := self._record(name[1:])) is not None:
                    return found
                self.position = start
            elif kind := private_attribute(name[1:]):
                return self._private(kind)
            foreign = Foreign(name, self.foreign_parts() if self.at("<") else ())
        return ForeignType(foreign) if name[0] == "!" else ForeignAttr(foreign)

    def _private(self, kind: builtins.type[Attribute]) -> Attribute:
        start = self.position
        try:
            if issubclass(kind, ParametrizedAttribute):
                return kind.new(self.enclosed("<>", self.attribute) if self.at("<") else [])
            text = "".join(map(str, self.foreign_parts())) if self.at("<") else ""
            context = Context()
            context.load_attr_or_type(kind)
            sigil = "!" if issubclass(kind, TypeAttribute) else "#"
            return Parser(context, sigil + kind.name + text).parse_attribute()
        except (ParseError, VerifyException, ValueError):
            self.fail(f"these are not the parameters of {kind.name}", start)

    def _record(self, name: str) -> Attribute | None:
        """An encoding, or None if it says more than our record can hold."""
        start = self.position
        self.expect("<")
        entries = self.enclosed("{}", self._record_entry)
        self.expect(">")
        given, record = dict(entries), RECORDS[name]
        if len(given) < len(entries):
            self.fail(f"#{name} has a key twice", start)
        values: list[Any] = []
        for key, field in zip(record.keys.split(), fields(record.fields), strict=True):
            if (value := given.pop(key, field.default)) is MISSING:
                self.fail(f"#{name} needs '{key}'", start)
            wanted, depths = {
                int: ("an integer", [0]),
                Sizes: ("a list of integers", [1]),
                Bases: ("a list of lists of integers", [2, None]),
            }.get(cast(Any, field.type), ("a layout", None))
            if not (_depth(value) in depths if depths else isinstance(value, Attribute)):
                self.fail(f"'{key}' of #{name} must be {wanted}", start)
            values.append(value)
        for key, value in given.items():
            trivial = key in _TRIVIAL and _depth(value) != -1
            if key not in _DERIVED and not (trivial and _TRIVIAL[key](value or ())):
                return None
        encoding = record.attribute(record.fields(*values))
        try:
            check_encoding(encoding)
        except Invalid as error:
            self.fail(f"#{name} {error}", start)
        return encoding

    def _record_entry(self) -> tuple[str, Any]:
        key = self.take(NAME, "a key")
        self.expect("=")
        return key, self._record_value()

    def _record_value(self) -> Any:
        if self.at("["):
            return tuple(self.enclosed("[]", self._record_value))
        value = self.attribute()
        return value.value.data if isinstance(value, IntegerAttr) else value

    def foreign_parts(self) -> tuple[str | Attribute, ...]:
        """Text in balanced brackets, split at the aliases and types in it."""
        parts: list[str | Attribute] = []
        words: list[str] = []
        closers: list[str] = []
        position = self.position
        while found := _FOREIGN_TOKEN.match(self.text, position):
            token, position = found[0], found.end()
            if token[0] in "#!" and "." not in token and token in self.aliases:
                parts += ["".join(words), self._resolve(token, found.start())]
                words = []
                continue
            words.append(" " if token.isspace() else token)
            if token in _CLOSERS:
                closers.append(_CLOSERS[token])
            elif token in _CLOSERS.values() and token != closers.pop():
                self.fail(f"this '{token}' closes nothing", found.start())
            if not closers:
                self.seek(position)
                return (*parts, "".join(words))
        self.fail("this bracket is never closed")

    # ---- Builtin attributes ----

    def attribute(self) -> Attribute:
        if self.at(("#", "!")):
            return self._dialect_attribute()
        if self.at('"'):
            return StringAttr(self.string())
        if NUMBER.match(self.text, self.position):
            return self._scalar_attribute()
        if self.at("["):
            return ArrayAttr(self.enclosed("[]", self.attribute))
        if self.at("{"):
            return DictionaryAttr(self.dictionary())
        if self.at("@"):
            path = [self.symbol()]
            while self.accept("::"):
                path.append(self.symbol())
            return SymbolRefAttr(path[0], path[1:])
        if self.accept("unit"):
            return UnitAttr()
        if self.accept("none"):
            return NoneAttr()
        if self.accept("array"):
            return self._array()
        if self.accept("dense"):
            return self._dense()
        if found := self.match(_FOREIGN_BUILTINS):
            parts = self.foreign_parts()
            return ForeignAttr(
                Foreign(found[0], parts + (self.foreign_parts() if self.at("<") else ()))
            )
        if not (self.at("(") or NAME.match(self.text, self.position)):
            self.expected("an attribute")
        return self.optional_location() or self.type()

    def symbol(self) -> str:
        self.expect("@")
        return self.name_or_string()

    def dictionary(self) -> dict[str, Attribute]:
        """The dictionary that comes next, if one does."""
        entries: dict[str, Attribute] = {}

        def read_entry() -> None:
            start = self.position
            if (key := current_dialect(self.name_or_string())) in entries:
                self.fail(f"the key '{key}' stands twice in this dictionary", start)
            entries[key] = self.attribute() if self.accept("=") else UnitAttr()

        if self.at("{") and not self.at("{-#"):
            self.enclosed("{}", read_entry)
        return entries

    # ---- Locations ----

    def optional_location(self) -> LocationAttr | None:
        if not self.accept("loc"):
            return None
        return self._inner_location()

    def _inner_location(self) -> LocationAttr:
        self.expect("(")
        with self.nested():
            location = self._location()
        self.expect(")")
        return location

    def _location(self) -> LocationAttr:
        start = self.position
        if self.at("#"):
            found = self._dialect_attribute()
            return found if isinstance(found, LocationAttr) else self.fail("not a location", start)
        if self.accept("unknown"):
            return builtin.UNKNOWN_LOC
        if self.accept("callsite"):
            self.expect("(")
            with self.nested():
                callee = self._location()
                self.expect("at")
                caller = self._location()
            self.expect(")")
            return CallSiteLoc(callee, caller)
        if self.accept("fused"):
            metadata = self.enclosed("<>", self.attribute) if self.at("<") else []
            return FusedLoc(tuple(self.enclosed("[]", self._location)), (*metadata, NoneAttr())[0])
        name = StringAttr(self.string())
        if not self.accept(":"):
            return NameLoc(name, self._inner_location() if self.at("(") else NoneAttr())
        line, column = self.integer(), self.integer() if self.accept(":") else 0
        if self.accept("to"):  # only the start of a range is kept
            if not self.at(":"):
                self.integer()
            self.expect(":")
            self.integer()
        return FileLineColLoc(name, IntAttr(line), IntAttr(column))
