"""Types, and questions that apply alike to a scalar, a tile (tensor) and a lane's vector."""

from collections.abc import Sequence
from functools import cache, lru_cache
from math import prod
from typing import Any, NamedTuple, Self, cast

from xdsl.dialects import builtin
from xdsl.dialects.builtin import (
    IntegerAttr,
    IntegerType,
    NoneAttr,
    StringAttr,
    TensorType,
    VectorType,
)
from xdsl.ir import Attribute, Data, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition

from ..core.formats import FORMATS, FloatFormat
from .attributes import DialectAttribute, Show
from .scanner import Scanner

Typed = Attribute | SSAValue
Shape = tuple[int, ...]

i1, i8, i16, i32, i64 = builtin.i1, builtin.i8, builtin.i16, builtin.i32, builtin.i64
f16, bf16, f32, f64 = builtin.f16, builtin.bf16, builtin.f32, builtin.f64
e4m3, e5m2 = builtin.f8E4M3FN, builtin.f8E5M2

FLOAT_TYPES: dict[FloatFormat, Attribute] = {
    fmt: getattr(builtin, fmt.mlir) for fmt in FORMATS if fmt.mlir
}
_FORMATS = {type(element): fmt for fmt, element in FLOAT_TYPES.items()}


_GLOBAL = NoneAttr()


@irdl_attr_definition
class PointerType(DialectAttribute, ParametrizedAttribute, TypeAttribute):
    """A pointer to global memory. One that points to a tensor is a block pointer."""

    name = "tt.ptr"
    pointee: Attribute
    space: Attribute  # only IR from a file names another

    def __init__(self, pointee: Attribute, space: Attribute = _GLOBAL) -> None:
        super().__init__(pointee, space)

    @classmethod
    def read(cls, text: Scanner) -> Self:
        text.expect("<")
        pointee, space = text.type(), text.attribute() if text.accept(",") else _GLOBAL
        text.expect(">")
        return cls(
            pointee, _GLOBAL if space in (IntegerAttr(1, 64), StringAttr("global")) else space
        )

    def body(self, show: Show) -> str:
        space = "" if self.space == _GLOBAL else f", {show(self.space).removesuffix(' : i64')}"
        return f"<{show(self.pointee)}{space}>"


@irdl_attr_definition
class DescriptorType(DialectAttribute, ParametrizedAttribute, TypeAttribute):
    name = "tt.tensordesc"
    block: Attribute

    @classmethod
    def read(cls, text: Scanner) -> Self:
        block = read_tile(text)
        # The older spelling holds a whole tensor type.
        return cls(block if shape_of(block) else element_of(block))

    def body(self, show: Show) -> str:
        return tile_body(self.block, show)


class MemDesc(NamedTuple):
    shape: Shape
    element: Attribute
    encoding: Attribute | None
    space: Attribute | None
    mutable: bool = False
    allocated: Shape = ()  # the shape of the buffer that this is a part of, if it differs


@irdl_attr_definition
class MemDescType(DialectAttribute, Data[MemDesc], TypeAttribute):
    """A tile in local memory."""

    name = "ttg.memdesc"

    @classmethod
    def read(cls, text: Scanner) -> Self:
        text.expect("<")
        shape, element = text.shape(), text.type()
        attributes, mutable, allocated = list[Attribute](), False, shape
        while text.accept(","):
            if text.accept("mutable"):
                mutable = True
            elif text.at("#") and len(attributes) < 2:
                attributes.append(text.attribute())
            else:
                allocated = (*text.shape(), text.integer())
        text.expect(">")
        encoding, space, *_ = *attributes, None, None
        allocated = () if allocated == shape else allocated
        return cls(MemDesc(shape, element, encoding, space, mutable, allocated))

    def body(self, show: Show) -> str:
        shape, element, encoding, space, mutable, allocated = self.data
        parts = ["x".join([*map(str, shape), show(element)])]
        parts += [show(part) for part in (encoding, space) if part is not None]
        parts += ["mutable"] * mutable + ["x".join(map(str, allocated))] * bool(allocated)
        return f"<{', '.join(parts)}>"


@irdl_attr_definition
class SharedMemoryAttr(DialectAttribute, ParametrizedAttribute):
    name = "ttg.shared_memory"


def read_tile(text: Scanner) -> Attribute:
    """Reads `<4x8xf32, #layout>`."""
    text.expect("<")
    shape = text.shape()
    with text.nested():
        element, encoding = text.type(), text.attribute() if text.accept(",") else None
    text.expect(">")
    if not shape:
        return TensorType(element, (), encoding or NoneAttr())
    return tensor(shape, element, encoding)


def tile_body(tile: Attribute, show: Show) -> str:
    text = "x".join([*map(str, shape_of(tile)), show(element_of(tile))])
    return f"<{text}>" if (encoding := encoding_of(tile)) is None else f"<{text}, {show(encoding)}>"


@cache
def integer(width: int) -> IntegerType:
    return {1: i1, 8: i8, 16: i16, 32: i32, 64: i64}.get(width) or IntegerType(width)


@lru_cache(maxsize=4096)
def tensor(shape: Shape, element: Attribute, encoding: Attribute | None = None) -> Attribute:
    """A tile's type. With no dimensions it is the scalar."""
    return TensorType(element, shape, encoding or NoneAttr()) if shape else element


_VECTORS: dict[tuple[int, int], Attribute] = {}  # by the element's identity, which each keeps


def vector(length: int, element: Attribute) -> Attribute:
    """The type of `length` registers. One register is always a scalar."""
    if length < 2:
        return element
    if (found := _VECTORS.get((length, id(element)))) is None:
        if len(_VECTORS) > 4096:
            _VECTORS.clear()
        found = _VECTORS[length, id(element)] = VectorType(element, [length])
    return found


# These run tens of thousands of times in a compile, and isinstance is slow on xDSL's classes.
_CONTAINERS = (TensorType, VectorType)


def type_of(item: Typed) -> Attribute:
    found: Any = getattr(item, "type", item)
    return found


def is_tensor(item: Typed) -> bool:
    return type(getattr(item, "type", item)) is TensorType


def shape_of(item: Typed) -> Shape:
    found: Any = getattr(item, "type", item)
    return tuple([size.data for size in found.shape.data]) if found.__class__ in _CONTAINERS else ()


def length_of(item: Typed) -> int:
    """The number of elements."""
    found: Any = getattr(item, "type", item)
    if found.__class__ is VectorType and len(sizes := found.shape.data) == 1:
        return sizes[0].data
    return prod(shape_of(found)) if found.__class__ in _CONTAINERS else 1


def element_of(item: Typed) -> Attribute:
    found: Any = getattr(item, "type", item)
    return found.element_type if found.__class__ in _CONTAINERS else found


def encoding_of(item: Typed) -> Attribute | None:
    container = type_of(item)
    if type(container) is TensorType and type(container.encoding) is not NoneAttr:
        return container.encoding
    return None


def with_element(item: Typed, element: Attribute) -> Attribute:
    if is_tensor(item):
        shape = shape_of(item)  # only a file has a tensor with no dimensions
        return tensor(shape, element, encoding_of(item)) if shape else TensorType(element, ())
    return vector(length_of(item), element)


def with_shape(item: Typed, shape: Sequence[int]) -> Attribute:
    return tensor(tuple(shape), element_of(item), encoding_of(item))


def with_encoding(item: Typed, encoding: Attribute | None) -> Attribute:
    return tensor(shape_of(item), element_of(item), encoding)


def format_of(item: Typed) -> FloatFormat | None:
    """The elements' format, if they are floats."""
    return _FORMATS.get(type(element_of(item)))


def is_float(item: Typed) -> bool:
    return format_of(item) is not None


def is_integer(item: Typed) -> bool:
    return type(element_of(item)) is IntegerType


def is_pointer(item: Typed) -> bool:
    return type(element_of(item)) is PointerType


def pointee_of(item: Typed) -> Attribute:
    return cast(PointerType, element_of(item)).pointee


def is_address(item: Typed) -> bool:
    """Whether these are pointers to single elements."""
    return is_pointer(item) and not is_tensor(pointee_of(item))


def is_block_pointer(item: Typed) -> bool:
    return is_pointer(item) and is_tensor(pointee_of(item))


def loaded_type(pointer: Typed) -> Attribute:
    """The type of what a pointer, a tile of pointers or a block pointer gives."""
    pointee = pointee_of(pointer) if is_pointer(pointer) else element_of(pointer)
    return pointee if is_tensor(pointee) else with_element(pointer, pointee)


def bits_of(item: Typed) -> int:
    """The width of one element. A pointer has 64."""
    element: Any = getattr(item, "type", item)
    if element.__class__ in _CONTAINERS:
        element = element.element_type
    if element.__class__ is IntegerType:
        return element.width.data
    if fmt := _FORMATS.get(element.__class__):
        return fmt.bits
    return element.bitwidth if isinstance(element, builtin.AnyFloat) else 64


def bytes_of(item: Typed) -> int:
    """The size of one element in memory. A bool takes a byte."""
    return max(bits_of(item) // 8, 1)
