"""Reads numbers, alone and in arrays and tensors. Floats are kept as bits."""

import re
from functools import lru_cache
from typing import NamedTuple, cast

from xdsl.dialects import builtin
from xdsl.dialects.builtin import BoolAttr, DenseArrayBase, IndexType, IntegerAttr, IntegerType
from xdsl.ir import Attribute

from .. import types
from ..arith import Literal, LiteralAttr
from ..scanner import Scanner
from ..types import Shape, bits_of

NUMBER = re.compile(
    r"-?(?:0x[0-9A-Fa-f]{1,40}|[0-9]{1,400}(?:\.[0-9]*+(?:[eE][-+]?[0-9]++)?)?)|true\b|false\b"
)


class _Number(NamedTuple):
    text: str
    position: int


@lru_cache(maxsize=4096)
def _float_bits(text: str, element: Attribute) -> int:
    if fmt := types.format_of(element):
        return int(fmt.encode(float(text)))
    return int.from_bytes(cast(builtin.AnyFloat, element).pack([float(text)]), "little")


class NumberReader(Scanner):
    def _number(self) -> _Number:
        start = self.position
        return _Number(self.take(NUMBER, "a number"), start)

    def _bits(self, number: _Number, element: Attribute) -> int:
        text, width = number.text, bits_of(element)
        is_float = isinstance(element, builtin.AnyFloat)
        if not (is_float or isinstance(element, IntegerType | IndexType)):
            self.fail(f"a number cannot have the type {element}", number.position)
        if text in ("true", "false"):
            if element == types.i1:
                return int(text == "true")
        elif is_float and "x" not in text:
            try:
                return _float_bits(text, element)
            except (ValueError, OverflowError):
                pass
        elif "." not in text:
            value = int(text, 16 if "x" in text else 10)
            unsigned = is_float or f"{element}".startswith("u")
            if (0 if unsigned else -(1 << width - 1)) <= value < 1 << width:
                return value & (1 << width) - 1
        self.fail(f"{text[:40]} is not a value of {element}", number.position)

    def _scalar_attribute(self) -> Attribute:
        number = self._number()
        if number.text in ("true", "false"):
            return BoolAttr.from_bool(number.text == "true")
        default = types.f64 if "." in number.text else types.i64
        element = self.type() if self.accept(":") else default
        bits = self._bits(number, element)
        if isinstance(element, IndexType):
            return IntegerAttr(bits - (bits >> 63 << 64), element)
        if isinstance(element, IntegerType):
            return IntegerAttr(bits, cast(IntegerType, element), truncate_bits=True)
        return LiteralAttr(Literal((bits,), element))

    def _array(self) -> Attribute:
        self.expect("<")
        start, element = self.position, self.type()
        numbers = self.separated(self._number) if self.accept(":") else []
        self.expect(">")
        if str(element) not in ("i1", "i8", "i16", "i32", "i64", "f32", "f64"):
            self.fail(f"an array cannot hold {element}", start)
        size = types.bytes_of(element)
        raw = b"".join(self._bits(number, element).to_bytes(size, "little") for number in numbers)
        return DenseArrayBase(cast(IntegerType, element), builtin.BytesAttr(raw))

    def _dense(self) -> Attribute:
        start = self.position
        self.expect("<")
        packed = self.string() if self.at('"') else None
        numbers: list[_Number] = []
        shape = self._nested_numbers(numbers) if packed is None else ()
        self.expect(">")
        self.expect(":")
        tile = self.type()
        element, count = types.element_of(tile), types.length_of(tile)
        if element is tile or shape not in ((), types.shape_of(tile)):
            self.fail(f"these numbers do not have the shape of {tile}", start)
        if packed is not None:
            numbers = [_Number(n, start) for n in self._unpack(packed, element, count, start)]
        bits = tuple([self._bits(number, element) for number in numbers])
        return LiteralAttr(Literal(bits[:1] if len(set(bits)) == 1 else bits, tile))

    def _nested_numbers(self, numbers: list[_Number]) -> Shape:
        start = self.position
        if not self.at("["):
            numbers.append(self._number())
            return ()
        shapes = self.enclosed("[]", lambda: self._nested_numbers(numbers))
        if len(set(shapes)) != 1:
            self.fail("the rows of this list are empty, or differ in length", start)
        return (len(shapes), *shapes[0])

    def _unpack(self, packed: str, element: Attribute, count: int, start: int) -> list[str]:
        """The elements of a hexadecimal string, which is how large constants are printed."""
        if not re.fullmatch("0x(?:[0-9A-Fa-f]{2})++", packed):
            self.fail("this string is not hexadecimal", start)
        raw, size = bytes.fromhex(packed[2:]), (bits_of(element) + 7) // 8
        if bits_of(element) == 1 and len(raw) == (count + 7) // 8:
            return [str(raw[n // 8] >> n % 8 & 1) for n in range(count)]
        if len(raw) not in (size, size * count):
            self.fail(f"this string has {len(raw)} bytes, but {size * count} are needed", start)
        return [f"0x{raw[n : n + size][::-1].hex()}" for n in range(0, len(raw), size)]
