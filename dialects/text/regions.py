"""Reads regions and blocks, and keeps track of the names of their values."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.parser import ForwardDeclaredValue

from ..base import is_nameable
from ..scanner import SUFFIX
from ..types import i32
from .attribute_reader import AttributeReader

VALUE = re.compile(f"%{SUFFIX}")
_USE = re.compile(rf"(%{SUFFIX})(?:#([0-9]{{1,9}}))?")
_LABEL = re.compile(rf"\^{SUFFIX}")
_RESULT = rf"%{SUFFIX}\s*+(?::\s*+[0-9]++\s*+)?+"
_RESULTS = re.compile(rf"{_RESULT}(?:,\s*+{_RESULT})*+=")


class _Use(NamedTuple):
    name: str
    result: int
    position: int


class Argument(NamedTuple):
    name: str
    position: int
    type: Attribute
    location: LocationAttr | None = None


@dataclass
class Operand:
    use: _Use
    type: Attribute | None = None  # if the text states it


class RegionReader(AttributeReader):
    def __init__(self, text: str, file: str, first_line: int) -> None:
        super().__init__(text, file, first_line)
        self._values: dict[str, Sequence[SSAValue]] = {}
        self._early: dict[str, list[tuple[Operand, SSAValue]]] = {}  # uses before definitions
        self._blocks: dict[str, Block] = {}
        self._missing: dict[str, int] = {}  # blocks that a branch names, and where

    @abstractmethod
    def _op(self) -> Operation: ...

    def _operand(self) -> Operand:
        start = self.position
        found = self.match(_USE) or self.expected("a value, such as %0")
        return Operand(_Use(found[1], int(found[2] or 0), start))

    def _at_operand(self) -> bool:
        return self.at("%") and not _RESULTS.match(self.text, self.position)

    def _value_of(self, operand: Operand) -> SSAValue:
        name, index, position = operand.use
        if (values := self._values.get(name)) is None:
            placeholder = ForwardDeclaredValue(operand.type or i32)
            self._early.setdefault(name, []).append((operand, placeholder))
            return placeholder
        if index >= len(values):
            self.fail(f"{name} has {len(values)} results, so there is no {name}#{index}", position)
        value = values[index]
        stated = value.type if operand.type is None else operand.type
        if stated is not value.type and stated != value.type:
            self.fail(f"{name} has the type {value.type}, not {stated}", position)
        return value

    def _define(self, name: str, position: int, values: Sequence[SSAValue]) -> None:
        if name in self._values:
            self.fail(f"{name} is defined twice", position)
        self._values[name] = values
        if is_nameable(name[1:]) and not name[1:].removeprefix("arg").isdigit():
            for value in values:
                # The public setter would cut a suffix such as _0 off the name.
                value._name = name[1:]  # pyright: ignore[reportPrivateUsage]
        for operand, placeholder in self._early.pop(name, ()):
            placeholder.replace_all_uses_with(self._value_of(operand))

    def _check_defined(self) -> None:
        for name, uses in self._early.items():
            self.fail(f"{name} is not defined", uses[0][0].use.position)

    def _argument(self, kind: Attribute | None = None) -> Argument:
        """With its type and location, unless the type is given."""
        start, name = self.position, self.take(VALUE, "an argument, such as %x")
        if kind is not None:
            return Argument(name, start, kind)
        self.expect(":")
        return Argument(name, start, self.type(), self.optional_location())

    def _successor(self) -> Block:
        start, label = self.position, self.take(_LABEL, "a block, such as ^bb1")
        if label not in self._blocks:
            self._blocks[label], self._missing[label] = Block(), start
        return self._blocks[label]

    def _fill(self, block: Block, arguments: Sequence[Argument]) -> Block:
        for name, position, kind, location in arguments:
            self._define(name, position, [block.insert_arg(kind, len(block.args), location)])
        while not self.at(("^", "}")):
            block.add_op(self._op())
        return block

    def _region(self, arguments: Sequence[Argument] | None = None) -> Region:
        """With `arguments`, the first block has no label."""
        self.expect("{")
        outer = self._blocks, self._missing, len(self._values)
        self._blocks, self._missing, region = {}, {}, Region()
        with self.nested():
            if arguments or not (self.at("^") or (arguments is None and self.at("}"))):
                region.add_block(self._fill(Block(), arguments or ()))
            while not self.accept("}"):
                start, block = self.position, self._successor()
                if block.parent is not None:
                    self.fail("this block is defined twice", start)
                self._missing.pop(cast(re.Match[str], _LABEL.match(self.text, start))[0])
                declared = self.enclosed("()", self._argument) if self.at("(") else []
                self.expect(":")
                region.add_block(self._fill(block, declared))
        for label, position in self._missing.items():
            self.fail(f"the block {label} is not defined", position)
        self._blocks, self._missing, visible = outer
        while len(self._values) > visible:
            self._values.popitem()
        return region
