"""The types that kernels see, and the strings that stand for them in a signature."""

import re
from collections.abc import Sequence
from enum import Enum
from math import prod
from typing import Any

from .errors import CompilationError
from .formats import FORMATS, FloatFormat

_FORMATS = {fmt.triton: fmt for fmt in FORMATS if fmt.triton}


class dtype:
    """A scalar type, and the base of all others. Two are equal if their names are."""

    SINT_TYPES = ("int8", "int16", "int32", "int64")
    UINT_TYPES = ("int1", "uint8", "uint16", "uint32", "uint64")
    FP_TYPES = tuple(_FORMATS)
    STANDARD_FP_TYPES = ("fp16", "bf16", "fp32", "fp64")
    OTHER_TYPES = ("void",)

    class SIGNEDNESS(Enum):
        SIGNED = 0
        UNSIGNED = 1

    class KIND(Enum):
        BOOLEAN = 0
        INTEGRAL = 1
        FLOATING = 2

    format: FloatFormat | None = None
    primitive_bitwidth = 0

    def __init__(self, name: str) -> None:
        if not self.is_dtype(name):
            raise CompilationError(f"there is no dtype called {name!r}")
        self.name = name
        if fmt := _FORMATS.get(name):
            self.format, self.primitive_bitwidth = fmt, fmt.bits
            self.fp_mantissa_width, self.exponent_bias = fmt.mantissa_bits, fmt.bias
        elif self.is_int():
            self.primitive_bitwidth = self.int_bitwidth = int(name.lstrip("uint"))
            self.int_signedness = self.SIGNEDNESS(int(self.is_int_unsigned()))
        self.itemsize = self.primitive_bitwidth // 8

    def __getattr__(self, name: str) -> Any:
        """`is_fp16()`, `is_uint8()` and so on, for each scalar type."""
        if name.startswith("is_") and self.is_dtype(name[3:]):
            return lambda: self.name == name[3:]
        raise AttributeError(f"a dtype has no attribute {name!r}")

    def __deepcopy__(self, memo: dict[int, Any]) -> "dtype":
        return self  # kernels ask `is tl.int8`

    @staticmethod
    def is_dtype(name: str) -> bool:
        return name in dtype.SINT_TYPES + dtype.UINT_TYPES + dtype.FP_TYPES + dtype.OTHER_TYPES

    def is_floating(self) -> bool:
        return self.format is not None

    def is_standard_floating(self) -> bool:
        return self.name in self.STANDARD_FP_TYPES

    def is_fp8(self) -> bool:
        return self.name.startswith("fp8")

    def is_int_signed(self) -> bool:
        return self.name in self.SINT_TYPES

    def is_int_unsigned(self) -> bool:
        return self.name in self.UINT_TYPES

    def is_int(self) -> bool:
        return self.is_int_signed() or self.is_int_unsigned()

    def is_bool(self) -> bool:
        return self.name == "int1"

    def is_block(self) -> bool:
        return isinstance(self, block_type)

    def is_ptr(self) -> bool:
        return isinstance(self, pointer_type)

    def is_const(self) -> bool:
        return isinstance(self, pointer_type) and self.const

    def kind(self) -> KIND:
        return self.KIND(0 if self.is_bool() else 1 if self.is_int() else 2)

    def get_int_min_value(self) -> int:
        return -(1 << self.int_bitwidth - 1) if self.is_int_signed() else 0

    def get_int_max_value(self) -> int:
        return self.get_int_min_value() + (1 << self.int_bitwidth) - 1

    @property
    def scalar(self) -> "dtype":
        return self

    def with_element_ty(self, element_ty: "dtype") -> "dtype":
        return element_ty

    def codegen_name(self) -> str:
        """The name in `tl`."""
        return re.sub("^fp", "float", self.name.replace("bf16", "bfloat16"))

    def mangle(self) -> str:
        """The string in a signature."""
        return self.name.replace("uint", "u").replace("int", "i")

    @property
    def numpy_name(self) -> str:
        """As NumPy and ml_dtypes spell it."""
        return self.format.name if self.format else "bool" if self.is_bool() else self.name

    def __eq__(self, other: object) -> bool:
        return self.name == other.name if isinstance(other, dtype) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"triton.language.{self.codegen_name()}" if type(self) is dtype else self.name


class pointer_type(dtype):
    """One whose `element_ty` is a `block_type` is a block pointer."""

    primitive_bitwidth = 64

    def __init__(self, element_ty: Any, address_space: Any = "global", const: bool = False) -> None:
        if not isinstance(element_ty := getattr(element_ty, "value", element_ty), dtype):
            raise CompilationError(f"a pointer needs a dtype to point to, but got {element_ty!r}")
        self.element_ty, self.address_space, self.const = element_ty, address_space, const
        self.name = f"{'const_' * const}pointer<{element_ty}>"

    def mangle(self) -> str:
        return f"*{'k' * self.const}{self.element_ty.mangle()}"


class block_type(dtype):
    def __init__(self, element_ty: dtype, shape: Sequence[int]) -> None:
        self.element_ty, self.shape = element_ty, tuple(map(int, shape))
        self.numel = prod(self.shape)
        self.name = f"{element_ty}{list(self.shape)}"

    @property
    def scalar(self) -> dtype:
        return self.element_ty

    @property
    def nbytes(self) -> int:
        return self.numel * (self.element_ty.primitive_bitwidth // 8)

    def get_block_shapes(self) -> tuple[int, ...]:
        return self.shape

    def with_element_ty(self, element_ty: dtype) -> dtype:
        return block_type(element_ty, self.shape)


class tensor_descriptor_type(dtype):
    def __init__(self, block: block_type) -> None:
        self.block_type = block
        self.name = f"tensor_descriptor<{block}>"

    def mangle(self) -> str:
        sizes = ",".join(map(str, self.block_type.shape))
        return f"tensordesc<{self.block_type.element_ty.mangle()}[{sizes}]>"


_NUMBERS = tuple(map(dtype, dtype.SINT_TYPES + dtype.UINT_TYPES + dtype.FP_TYPES))
int8, int16, int32, int64, int1, uint8, uint16, uint32, uint64 = _NUMBERS[:9]
float64, float32, float16, bfloat16 = _NUMBERS[9:13]
float8e4nv, float8e5, float8e4b8, float8e5b16, float8e4b15 = _NUMBERS[13:18]
void, pi32_t = dtype("void"), pointer_type(int32)

#: Every type of number, by its string in a signature. Kernels compare them with `is` too.
SCALARS = {scalar.mangle(): scalar for scalar in _NUMBERS} | {"u1": int1}


def get_int_dtype(bitwidth: int, signed: bool) -> dtype:
    return parse_type(f"{'i' if signed else 'u'}{bitwidth}")


def parse_type(text: str) -> dtype:
    """Reads "i32", "*fp16", "*kfp16" (a pointer to constants) or "tensordesc<fp16[16,32]>"."""
    if text in SCALARS:
        return SCALARS[text]
    if text.startswith("*"):
        const = text.startswith("*k")
        return pointer_type(parse_type(text[1 + const :]), const=const)
    if found := re.fullmatch(r"tensordesc<(\w+)\[(\d+(?:, *\d+)*)\]>", text):
        shape = [int(size) for size in found[2].split(",")]
        return tensor_descriptor_type(block_type(parse_type(found[1]), shape))
    note = f"the types are {', '.join(SCALARS)}, each with * before it for a pointer"
    raise CompilationError(f"there is no type called {text!r}", notes=[note])
