"""Floating-point formats as records, and exact conversion between their bits and float64."""

import math
import re
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Specials(Enum):
    """Which bit patterns are not finite numbers."""

    IEEE = auto()  # the top exponent holds infinity and NaN
    NAN_ONLY = auto()  # all ones is NaN; no infinity
    NAN_FOR_MINUS_ZERO = auto()  # no infinity and no negative zero
    NONE = auto()


@dataclass(frozen=True)
class FloatFormat:
    """Every table of element types is derived from these records."""

    name: str  # as NumPy and ml_dtypes spell it
    exponent_bits: int
    mantissa_bits: int
    bias: int
    specials: Specials = Specials.IEEE
    _: KW_ONLY
    short: str  # as `xe.dpas` spells it
    triton: str = ""  # in a signature, if the language has it
    mlir: str = ""  # the builtin type, if kernels can compute with it
    dlpack: int = -1  # the type code

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.mantissa_bits

    @property
    def sign_bit(self) -> int:
        return 1 << (self.bits - 1)

    @property
    def saturates(self) -> bool:
        """Whether a conversion of too large a value gives the largest finite one."""
        return self.bits <= 8

    @property
    def largest_bits(self) -> int:
        """The bits of the largest finite value."""
        reserved = {Specials.IEEE: 1 << self.mantissa_bits, Specials.NAN_ONLY: 1}
        return self.sign_bit - 1 - reserved.get(self.specials, 0)

    @cached_property
    def largest(self) -> float:
        return self.magnitude(self.largest_bits)

    def magnitude(self, code: int) -> float:
        """The value of bits that have no sign."""
        if code > self.largest_bits:
            infinite = self.specials is Specials.IEEE and code == self.largest_bits + 1
            return math.inf if infinite else math.nan
        exponent, mantissa = divmod(code, 1 << self.mantissa_bits)
        mantissa += bool(exponent) << self.mantissa_bits
        return math.ldexp(mantissa, max(exponent, 1) - self.bias - self.mantissa_bits)

    def holds(self, other: "FloatFormat") -> bool:
        """Whether it has every finite value of `other`."""
        in_range = self.magnitude(1) <= other.magnitude(1) and self.largest >= other.largest
        return in_range and self.mantissa_bits >= other.mantissa_bits

    @property
    def nan_bits(self) -> int:
        if self.specials is Specials.IEEE:
            return self.largest_bits + 1 | 1 << (self.mantissa_bits - 1)
        if self.specials is Specials.NAN_FOR_MINUS_ZERO:
            return self.sign_bit
        return self.sign_bit - 1

    @property
    def storage(self) -> np.dtype[Any]:
        """The unsigned integer type that holds the bits."""
        return np.dtype(f"u{max(self.bits // 8, 1)}")

    def decode(self, bits: ArrayLike) -> NDArray[np.float64]:
        codes = np.asarray(bits).astype(self.storage)
        if self.bits <= 8:
            return _values(self)[codes]
        with np.errstate(invalid="ignore"):
            if self is BF16:
                return (codes.astype(np.uint32) << 16).view(np.float32).astype(np.float64)
            return codes.view(self.name).astype(np.float64)

    def encode(self, values: ArrayLike, toward_zero: bool = False) -> NDArray[Any]:
        """Rounds once, to nearest even or toward zero."""
        exact = np.asarray(values, np.float64)
        if self is F64:
            return exact.view(np.uint64)
        finite = np.where(np.isfinite(exact), np.abs(exact), 0)
        lowest = 1 - self.bias
        exponent = np.where(finite == 0, lowest, np.maximum(np.frexp(finite)[1] - 1, lowest))
        steps = np.ldexp(finite, self.mantissa_bits - exponent)
        steps = np.floor(steps) if toward_zero else np.rint(steps)
        codes = ((exponent - lowest).astype(np.int64) << self.mantissa_bits) + steps.astype(
            np.int64
        )
        infinity = self.largest_bits + (not self.saturates)
        codes = np.minimum(codes, self.largest_bits if toward_zero else infinity)
        codes = np.where(np.isinf(exact), infinity, codes)
        codes = np.where(np.isnan(exact), self.nan_bits, codes)
        negative = np.signbit(exact)
        if self.specials is Specials.NAN_FOR_MINUS_ZERO:
            negative = negative & (codes != 0)
        return np.where(negative, codes | self.sign_bit, codes).astype(self.storage)


def hexadecimal(number: float) -> str:
    """As C's `%a` shows it."""
    return re.sub(r"\.?0*p", "p", float(number).hex())


@cache
def _values(fmt: FloatFormat) -> NDArray[np.float64]:
    """The value of each bit pattern of a small format."""
    positive = np.array([fmt.magnitude(code) for code in range(fmt.sign_bit)])
    values = np.concatenate([positive, -positive])
    if fmt.specials is Specials.NAN_FOR_MINUS_ZERO:
        values[fmt.sign_bit] = math.nan
    return values


_FN, _FNUZ = Specials.NAN_ONLY, Specials.NAN_FOR_MINUS_ZERO

# fmt: off
FORMATS = (
    F64 := FloatFormat("float64", 11, 52, 1023, short="f64", triton="fp64", mlir="f64", dlpack=2),
    F32 := FloatFormat("float32", 8, 23, 127, short="f32", triton="fp32", mlir="f32", dlpack=2),
    F16 := FloatFormat("float16", 5, 10, 15, short="f16", triton="fp16", mlir="f16", dlpack=2),
    BF16 := FloatFormat("bfloat16", 8, 7, 127, short="bf16", triton="bf16", mlir="bf16", dlpack=4),
    E4M3 := FloatFormat("float8_e4m3fn", 4, 3, 7, _FN,
                        short="e4m3", triton="fp8e4nv", mlir="f8E4M3FN", dlpack=10),
    E5M2 := FloatFormat("float8_e5m2", 5, 2, 15,
                        short="e5m2", triton="fp8e5", mlir="f8E5M2", dlpack=12),
    FloatFormat("float8_e4m3fnuz", 4, 3, 8, _FNUZ,
                short="e4m3fnuz", triton="fp8e4b8", mlir="f8E4M3FNUZ", dlpack=11),
    FloatFormat("float8_e5m2fnuz", 5, 2, 16, _FNUZ,
                short="e5m2fnuz", triton="fp8e5b16", mlir="f8E5M2FNUZ", dlpack=13),
    FloatFormat("float8_e4m3b15", 4, 3, 15, Specials.NONE, short="e4m3b15", triton="fp8e4b15"),
    E2M3 := FloatFormat("float6_e2m3fn", 2, 3, 1, Specials.NONE, short="e2m3"),
    E3M2 := FloatFormat("float6_e3m2fn", 3, 2, 3, Specials.NONE, short="e3m2"),
    E2M1 := FloatFormat("float4_e2m1fn", 2, 1, 1, Specials.NONE, short="e2m1"),
    TF32 := FloatFormat("tfloat32", 8, 10, 127, short="tf32"),
)
# fmt: on

#: The formats of a scaled dot, by upstream's keywords and in the order of its numbers for them.
SCALED_FORMATS = {fmt.short: fmt for fmt in (E4M3, E5M2, E2M3, E3M2, E2M1, BF16)} | {"fp16": F16}
