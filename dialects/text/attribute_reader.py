"""Reads types, attributes and locations, and the aliases that stand for them."""

import re
from functools import cache, cached_property
from typing import NamedTuple, cast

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
    IntegerType,
    LocationAttr,
    NameLoc,
    NoneAttr,
    Signedness,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    VectorType,
)
from xdsl.ir import Attribute

from ...core import limits
from .. import types
from ..attributes import Foreign, ForeignAttr, ForeignType
from ..scanner import NAME, STRING, SUFFIX
from .numbers import NUMBER, NumberReader
from .registry import FLOATS, attribute_named, current_dialect, current_name

SIGILED = re.compile(f"[#!]{SUFFIX}")
_DEFINITION = re.compile(rf"^[ \t]*+(#{SUFFIX})[ \t]*+=", re.MULTILINE)
_SCALAR = re.compile(r"(?:[su]?i[1-9][0-9]{0,2}|index|[bt]?f[0-9][A-Z0-9]*+)(?![\w$.])")
_FOREIGN_TOKEN = re.compile(rf"{STRING.pattern}|[#!]{SUFFIX}|->|>=|\w++|\s++|[^\"]")
_FOREIGN_BUILTINS = re.compile(
    r"(?:affine_map|affine_set|strided|dense_resource|distinct)(?=[<\[])"
)
_CLOSERS = {"<": ">", "(": ")", "[": "]", "{": "}"}
_SIGNS = {"s": Signedness.SIGNED, "u": Signedness.UNSIGNED}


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
            return types.read_tile(self)
        if not self.accept("vector"):
            self.expected("a type")
        if types.encoding_of(shaped := types.read_tile(self)):
            self.fail("a vector has no layout", start)
        return VectorType(types.element_of(shaped), types.shape_of(shaped))

    def result_types(self) -> list[Attribute]:
        return self.enclosed("()", self.type) if self.at("(") else [self.type()]

    def function_type(self) -> tuple[list[Attribute], list[Attribute]]:
        inputs = self.enclosed("()", self.type)
        self.expect("->")
        return inputs, self.result_types()

    # ---- A dialect's types and attributes ----

    def _dialect_attribute(self) -> Attribute:
        start = self.position
        written = self.take(SIGILED, "a name")
        if "." not in written and not self.text.startswith("<", start + len(written)):
            return self._resolve(written, start)
        return self.body(written[0] + current_name(written[1:]))

    def body(self, name: str) -> Attribute:
        """What follows `name`, which has its # or !."""
        start, kind = self.position, attribute_named(name)
        with self.nested():
            if kind and (found := kind.read(self)) is not None:
                return cast(Attribute, found)
            self.position = start
            foreign = Foreign(name, self.foreign_parts() if self.at("<") else ())
        return ForeignType(foreign) if name[0] == "!" else ForeignAttr(foreign)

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
