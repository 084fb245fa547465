"""Reads ops, in their custom syntax or in the generic form."""

import builtins
import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, cast

from xdsl.dialects.builtin import (
    DenseArrayBase,
    IntegerAttr,
    LocationAttr,
    ModuleOp,
    StringAttr,
    UnitAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute, Operation
from xdsl.irdl import IRDLOperation, OptionalDef, VariadicDef

from .. import arith, scf, tt, ttig
from ..attributes import ForeignAttr
from ..base import OPS, SEGMENT_SIZES
from ..properties import EnumProp, props_of
from ..scanner import NAME
from ..types import bits_of, i32
from .custom import CustomReader, Draft
from .regions import VALUE
from .registry import current_name, foreign_op, op_named
from .syntax import FLAGS, KEYWORDS, WITH_IMPLIED_YIELD, Piece, Syntax, syntax_of

_SPACE = "(?:all|none|local|(?:global|tensor)_(?:read|write))"
_SPACES = re.compile(rf"{_SPACE}(?:\s*\|\s*{_SPACE})*+(?![\w.])")
_ROUNDING = re.compile(r"(?:to_nearest_even|to_nearest_away|toward_zero|downward|upward)\b")
_POLICY = re.compile(r"(cache|evict)\w+ ?= ?(\w+)")
_METADATA_END = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"|[^"#]++|#(?!-\}))*+#-\}')


class ModuleParser(CustomReader):
    def __init__(self, text: str, file: str, first_line: int, allow_unregistered: bool) -> None:
        super().__init__(text, file, first_line)
        self._allow_unregistered = allow_unregistered

    def module(self) -> ModuleOp:
        ops: list[Operation] = []
        while not self.at_end():
            if self.at(("#", "!")):
                self.define_alias()
            elif self.at("{-#"):
                self.take(_METADATA_END, "metadata that ends with '#-}'")
            else:
                ops.append(self._op())
        self._check_defined()
        if len(ops) == 1 and isinstance(ops[0], ModuleOp):
            return ops[0]
        module = ModuleOp(ops)
        module.location, self.positions[module] = self._here(0), 0
        return module

    # ---- Ops ----

    def _result(self) -> tuple[str, int, int]:
        start, name = self.position, self.take(VALUE, "a result, such as %0")
        return name, start, max(self.integer(), 1) if self.accept(":") else 1

    def _op(self) -> Operation:
        names = self.separated(self._result) if self.at("%") else []
        if names:
            self.expect("=")
        start, generic = self.position, self.at('"')
        written = self.string() if generic else self.take(NAME, "an operation")
        draft = Draft(self._kind(written, start, generic))
        if generic:
            self._generic(draft)
        elif read := self._CUSTOM.get(draft.kind):
            read(self, draft)
        elif syntax := syntax_of(draft.kind):
            self._declared(draft, syntax)
        else:
            self.fail(f'{written} has only the generic form, "{written}"(...)', start)
        op = self._build(draft, start)
        if names and (count := sum(size for *_, size in names)) != len(op.results):
            self.fail(f"{op.name} has {len(op.results)} results, but {count} are named", start)
        first = 0
        for name, position, size in names:
            self._define(name, position, op.results[first : first + size])
            first += size
        return op

    def _kind(self, written: str, position: int, generic: bool) -> builtins.type[IRDLOperation]:
        name = current_name(written)
        if (kind := op_named(name)) is None:
            if generic and self._allow_unregistered:
                return foreign_op(name)
            close = [f"did you mean {n}?" for n in get_close_matches(name[:80], OPS, 1, 0.8)]
            self.fail(f"there is no operation {written[:80]!r}", position, *close)
        return kind

    def _build(self, draft: Draft, start: int) -> Operation:
        location, attributes = self.optional_location(), draft.attributes
        self._normalize(draft, start)
        keys = draft.kind.get_irdl_definition().properties
        properties = {key: attributes.pop(key) for key in keys if key in attributes}
        attributes.pop(SEGMENT_SIZES, None)
        op = draft.kind.create(
            operands=[self._value_of(operand) for operand in draft.operands],
            result_types=draft.results,
            properties=properties,
            attributes=attributes,
            successors=draft.successors,
            regions=draft.regions,
        )
        unknown = location is None or isinstance(location, UnknownLoc)
        op.location = self._here(start) if unknown else cast(LocationAttr, location)
        self.positions[op] = start
        if isinstance(op, WITH_IMPLIED_YIELD):
            for block in (block for region in op.regions for block in region.blocks):
                if not isinstance(block.last_op, scf.YieldOp):
                    block.add_op(end := scf.YieldOp())
                    end.location, self.positions[end] = op.location, start
        return op

    def _normalize(self, draft: Draft, start: int) -> None:
        """Turns upstream's several ways to say one thing into the one that our ops have."""
        attributes = draft.attributes
        if (mode := attributes.pop("roundingmode", None)) is not None:
            cuts = mode in (StringAttr("toward_zero"), IntegerAttr(3, i32))
            if cuts and draft.kind.name == "arith.truncf":
                draft.kind, attributes["rounding"] = tt.FpToFpOp, IntegerAttr(0, i32)
            elif mode not in (StringAttr("to_nearest_even"), IntegerAttr(0, i32)):
                self.fail("only to_nearest_even exists here, and toward_zero for truncf", start)
        props = props_of(draft.kind)
        policy = attributes.get("cachePolicy")
        if isinstance(policy, ForeignAttr) and policy.data.name == "#tt.cache_policy":
            for name, word in _POLICY.findall("".join(map(str, policy.data.parts))):
                if isinstance(prop := props.get(name), EnumProp) and word in prop.keywords:
                    attributes[name] = prop.encode(word)
                    attributes.pop("cachePolicy", None)
        if draft.kind is arith.ConstantOp and isinstance(n := attributes.get("value"), IntegerAttr):
            kind = cast(IntegerAttr, n).type
            bits = n.value.data & (1 << bits_of(kind)) - 1
            attributes["value"] = arith.LiteralAttr(arith.Literal((bits,), kind))
        if draft.kind is tt.BarrierOp:
            spaces = attributes.pop("addrSpace", None)  # in any other form, it stands for all
            if isinstance(spaces, StringAttr) and _SPACES.fullmatch(spaces.data):
                attributes["addrSpace"] = spaces
        if draft.kind is ttig.BlockLoadFromPtrOp and "base_pitch" in attributes:
            count = len(draft.operands)
            attributes[SEGMENT_SIZES] = DenseArrayBase.from_list(i32, [1, 0, count > 1, count > 2])
        if draft.kind is ttig.BlockLoadOp:  # earlier versions have no batches
            attributes.setdefault(SEGMENT_SIZES, DenseArrayBase.from_list(i32, [1] * 6 + [0] * 3))
        for prop in props.values():
            optional = prop.default not in (None, prop.REQUIRED) and prop.kind is not UnitAttr
            if optional and attributes.get(prop.key) == prop.encode(prop.default):
                del attributes[prop.key]

    def _generic(self, draft: Draft) -> None:
        draft.operands = self.enclosed("()", self._operand)
        if self.at("["):
            draft.successors = self.enclosed("[]", self._successor)
        if self.accept("<"):
            draft.attributes = self.dictionary()
            self.expect(">")
        if self.accept("("):
            draft.regions = self.separated(self._region)
            self.expect(")")
        draft.attributes |= self.dictionary()
        self.expect(":")
        self._signature(draft)

    # ---- Syntax that an op declares ----

    def _declared(self, draft: Draft, syntax: Syntax) -> None:
        for piece in syntax.pieces:
            self._piece(draft, syntax, piece)
        if draft.groups:
            sizes = [len(draft.groups.get(name, ())) for name in syntax.operands]
            if SEGMENT_SIZES in draft.kind.get_irdl_definition().properties:
                draft.attributes[SEGMENT_SIZES] = DenseArrayBase.from_list(i32, sizes)
        if syntax.infer:
            draft.results = list(syntax.infer(draft.types))

    def _piece(self, draft: Draft, syntax: Syntax, piece: Piece) -> None:
        match piece.kind:
            case "":
                self.expect(piece.text)
            case "$" if piece.text == "operands":
                draft.operands = self.separated(self._operand)
            case "$" if piece.text in syntax.operands:
                declared = draft.kind.get_irdl_definition().operands[
                    syntax.operands.index(piece.text)
                ]
                if isinstance(declared[1], VariadicDef) and not isinstance(
                    declared[1], OptionalDef
                ):
                    group = self.separated(self._operand) if self.at("%") else []
                else:
                    group = [self._operand()]
                draft.groups[piece.text] = group
                draft.operands = [o for n in syntax.operands for o in draft.groups.get(n, ())]
            case "$":
                self._property(draft, piece.text)
            case "@":
                self._types(draft, syntax, piece)
            case "`" | "!":
                if self._is_present(draft, piece.inner):
                    for inner in piece.inner:
                        self._piece(draft, syntax, inner)
            case "{}":
                draft.attributes |= self.dictionary()
            case "^":
                draft.successors.append(self._successor())
            case "&":
                self._flags(draft)
            case _:
                pass

    def _is_present(self, draft: Draft, group: Sequence[Piece]) -> bool:
        """Looks ahead as far as the group's first operand, property or type."""
        start = self.position
        try:
            for piece in group:
                if piece.kind == "" and not self.accept(piece.text):
                    return False
                if piece.kind == "@":  # the types of `arith.select` alone start a group
                    return self.position > start or (bool(self.type()) and self.at(","))
                if piece.kind == "$":
                    if prop := props_of(draft.kind).get(piece.text):
                        return prop.kind is not UnitAttr or self.accept(prop.key)
                    return self._at_operand()
            return True
        finally:
            self.position = start

    def _types(self, draft: Draft, syntax: Syntax, piece: Piece) -> None:
        name, start = piece.text, self.position
        if name == "function":
            return self._signature(draft)

        def read() -> Attribute:
            if not self.at("<"):
                return self.type()
            implied = {"descriptor": "tt.tensordesc", "buffer": "ttg.memdesc"}.get(name, "tt.ptr")
            return self.body(f"!{piece.stripped or implied}")

        if name in ("results", "outputs"):
            draft.results = self.separated(read)
        elif name in syntax.results:
            draft.results.append(draft.types.setdefault(name, read()))
        else:
            group = draft.operands if name == "operands" else draft.groups.get(name, [])
            types = [read()]
            while len(types) < len(group) and self.accept(","):
                types.append(read())
            self._state_types(group, types, start)
            draft.types[name] = types[0]

    def _property(self, draft: Draft, name: str) -> None:
        if (prop := props_of(draft.kind).get(name)) is None:
            draft.attributes[name] = self.attribute()
            return
        start = self.position
        value: Any
        if isinstance(prop, EnumProp) or prop.key in KEYWORDS:
            words = prop.keywords if isinstance(prop, EnumProp) else KEYWORDS[prop.key]
            if (value := self.name_or_string()) not in list(words):
                self.fail(f"expected one of {', '.join(words)}, but found {value[:40]!r}", start)
            value = words[value] if isinstance(words, dict) else value
        elif draft.kind is tt.BarrierOp:
            found = self.match(_SPACES)
            value = "".join(found[0].split()) if found else "all"
        elif prop.kind is UnitAttr:
            value = self.accept(prop.key)
        elif prop.kind is StringAttr:
            value = self.string()
        else:
            numbers = self.separated(self.integer)
            if not all(-(1 << 31) <= number < 1 << 31 for number in numbers):
                self.fail("this is not a value of i32", start)
            value = numbers[0] if prop.kind is IntegerAttr else tuple(numbers)
        draft.attributes[prop.key] = prop.encode(value)

    def _flags(self, draft: Draft) -> None:
        if mode := self.match(_ROUNDING):
            draft.attributes["roundingmode"] = StringAttr(mode[0])
        while (word := NAME.match(self.text, self.position)) and self._flag(draft, word[0]):
            pass

    def _flag(self, draft: Draft, word: str) -> bool:
        if found := word in FLAGS and self.accept(word):
            flag = self.body(f"#arith.{word}") if self.at("<") else UnitAttr()
            draft.attributes[FLAGS[word]] = flag
        return found
