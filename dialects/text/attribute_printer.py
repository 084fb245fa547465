"""Types, attributes and locations as text."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import cast

from xdsl.dialects import builtin
from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    DictionaryAttr,
    FileLineColLoc,
    FunctionType,
    FusedLoc,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    UnitAttr,
)
from xdsl.ir import Attribute, TypeAttribute

from ..arith import Literal, LiteralAttr, signed
from ..attributes import DialectAttribute, ForeignAttr, ForeignType
from ..scanner import NAME, quoted
from ..types import bits_of, element_of, format_of, shape_of, tile_body

_ALIASES = {
    "#ttg.blocked": "blocked",
    "#ttg.linear": "linear",
    "#ttg.shared_memory": "smem",
    **dict.fromkeys(["#ttig.dpas", "#ttg.nvidia_mma", "#ttg.amd_mfma", "#ttg.amd_wmma"], "mma"),
    **dict.fromkeys(
        ["#ttg.swizzled_shared", "#ttg.padded_shared", "#ttg.nvmma_shared", "#ttg.shared_linear"],
        "shared",
    ),
}


def bare_or_quoted(name: str) -> str:
    return name if NAME.fullmatch(name) else quoted(name)


@lru_cache(maxsize=4096)
def number(bits: int, element: Attribute) -> str:
    """The shortest of MLIR's spellings that gives exactly these bits back."""
    width = bits_of(element)
    if not isinstance(element, builtin.AnyFloat):
        if width == 1:
            return "true" if bits else "false"
        return str(bits if str(element).startswith("u") else signed(bits, width))
    if (fmt := format_of(element)) and math.isfinite(value := float(fmt.decode(bits))):
        for text in (f"{value:.5e}".replace("e", "0e"), f"{value:.9g}", f"{value:.17g}"):
            if "." in text and int(fmt.encode(float(text))) == bits:
                return text
    return f"0x{bits:0{(width + 3) // 4}X}"


class AttributePrinter:
    """With `aliases`, layouts and locations get short names, which `definitions` explains."""

    def __init__(self, aliases: bool = False) -> None:
        self._aliases = aliases
        self._counts = Counter[str]()
        self._printed: dict[int, tuple[Attribute, str]] = {}  # by identity, as hashing is slow
        self._names: dict[str, str] = {}

    def __call__(self, attribute: Attribute) -> str:
        if (known := self._printed.get(id(attribute))) is None:
            text = self._text(attribute)
            if stem := _ALIASES.get(text.partition("<")[0]):
                text = self._alias(stem, text)
            known = self._printed[id(attribute)] = attribute, text
        return known[1]

    def _alias(self, stem: str, text: str) -> str:
        if self._aliases and text not in self._names:
            self._names[text] = f"#{stem}{self._counts[stem] or ''}"
            self._counts[stem] += 1
        return self._names.get(text, text)

    def definitions(self, locations: bool) -> list[str]:
        """One line for each alias of a location, or for each of the others."""
        chosen = [item for item in self._names.items() if item[0].startswith("loc(") == locations]
        if not locations:  # by kind, but those that may use another alias stay last, in order
            chosen.sort(
                key=lambda item: "~" if "#" in item[0][1:] else item[1].rstrip("0123456789")
            )
        return [f"{name} = {text}" for text, name in chosen]

    def all(self, attributes: Iterable[Attribute]) -> str:
        return ", ".join([self(attribute) for attribute in attributes])

    def function(self, inputs: Iterable[Attribute], outputs: Sequence[Attribute]) -> str:
        return f"({self.all(inputs)}) -> {self.results(outputs)}"

    def results(self, types: Sequence[Attribute]) -> str:
        plain = len(types) == 1 and not isinstance(types[0], FunctionType)
        return self(types[0]) if plain else f"({self.all(types)})"

    def dictionary(self, entries: Mapping[str, Attribute]) -> str:
        items = [
            bare_or_quoted(key) + ("" if isinstance(value, UnitAttr) else f" = {self(value)}")
            for key, value in sorted(entries.items())
        ]
        return "{" + ", ".join(items) + "}"

    def location(self, location: Attribute) -> str:
        """What stands inside `loc(...)`."""
        text = self(location)
        return self._alias("loc", text) if self._aliases else text[4:-1]

    def _text(self, attribute: Attribute) -> str:
        match attribute:
            case TensorType():
                return "tensor" + tile_body(cast(Attribute, attribute), self)
            case LiteralAttr():
                return self._literal(attribute.data)
            case StringAttr():
                return quoted(attribute.data)
            case SymbolRefAttr():
                path = [attribute.root_reference, *attribute.nested_references]
                return "::".join(f"@{bare_or_quoted(part.data)}" for part in path)
            case ArrayAttr():
                return f"[{self.all(attribute)}]"
            case DictionaryAttr():
                return self.dictionary(attribute.data)
            case FunctionType():
                return self.function(attribute.inputs, attribute.outputs.data)
            case ForeignAttr() | ForeignType():
                return attribute.data.text(self)
            case _ if isinstance(attribute, LocationAttr):
                return f"loc({self._place(attribute)})"
            case _ if isinstance(ours := cast(object, attribute), DialectAttribute):
                sigil = "!" if isinstance(attribute, TypeAttribute) else "#"
                return sigil + attribute.name + ours.body(self)
            case _:
                return str(attribute)

    def _literal(self, literal: Literal) -> str:
        element = element_of(literal.type)
        items = [number(bits, element) for bits in literal.bits]
        if element is literal.type:
            return items[0] if items[0] in ("true", "false") else f"{items[0]} : {self(element)}"
        if len(items) > 1:
            for size in reversed(shape_of(literal.type)):
                items = [f"[{', '.join(items[n : n + size])}]" for n in range(0, len(items), size)]
        return f"dense<{', '.join(items)}> : {self(literal.type)}"

    def _place(self, location: LocationAttr) -> str:
        match location:
            case FileLineColLoc():
                line, column = location.line.data, location.column.data
                return f"{quoted(location.filename.data)}:{line}:{column}"
            case CallSiteLoc():
                callee, caller = self.location(location.callee), self.location(location.caller)
                return f"callsite({callee} at {caller})"
            case NameLoc():
                bare = isinstance(location.location, NoneAttr)
                inner = "" if bare else f"({self.location(location.location)})"
                return quoted(location.desc.data) + inner
            case FusedLoc():
                parts = map(self.location, cast(ArrayAttr[Attribute], location.locations))
                bare = isinstance(location.metadata, NoneAttr)
                return f"fused{'' if bare else f'<{self(location.metadata)}>'}[{', '.join(parts)}]"
            case _:
                return "unknown"
