"""Tensor descriptors that the host makes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...core.errors import LaunchError
from .elements import FORMATS, SIZES, BadArgument
from .readers import view_of


@dataclass
class TensorDescriptor:
    """An array that a kernel loads and stores block by block. Strides count elements."""

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"
    round_f32_to_tf32: bool = False  # permits lower precision, as tf32 always does here

    def __post_init__(self) -> None:
        try:
            self.flatten()
        except BadArgument as error:
            raise LaunchError(f"the tensor descriptor {error}") from None

    @staticmethod
    def from_tensor(
        tensor: Any,
        block_shape: Sequence[int],
        padding: str = "zero",
        round_f32_to_tf32: bool = False,
    ) -> "TensorDescriptor":
        try:
            view = view_of(tensor)
        except BadArgument as error:
            raise LaunchError(f"the base of a tensor descriptor {error}") from None
        strides = [step // SIZES[view.element] for step in view.strides]
        return TensorDescriptor(
            tensor, view.shape, strides, block_shape, padding, round_f32_to_tf32
        )

    def type_name(self, element: str) -> str:
        """Its type in a kernel's signature."""
        return f"tensordesc<{element}[{','.join(map(str, self.block_shape))}]>"

    def flatten(self) -> list[Any]:
        """What a binary receives. Checked at each launch, since hooks change the fields."""
        view, rank = view_of(self.base), len(self.shape)
        if not 1 <= rank <= 5 or len(self.strides) != rank or len(self.block_shape) != rank:
            raise BadArgument("needs a shape, strides and a block shape of one rank, from 1 to 5")
        if any(size < 1 or size & (size - 1) for size in self.block_shape):
            raise BadArgument(f"has the block shape {self.block_shape}, not of powers of two")
        if any(not 0 <= size < 1 << 31 for size in self.shape):
            raise BadArgument(f"has the shape {tuple(self.shape)}, but each size must fit an int32")
        if self.strides[-1] != 1:
            raise BadArgument(f"has a last stride of {self.strides[-1]}, but it must be 1")
        if view.address % 16 or any(s * SIZES[view.element] % 16 for s in self.strides[:-1]):
            raise BadArgument("needs a base and strides that are multiples of 16 bytes")
        if self.padding != "zero" and (self.padding != "nan" or view.element not in FORMATS):
            raise BadArgument(f"has the padding {self.padding!r}: use 'zero', or 'nan' for floats")
        return [view, *map(int, self.shape), *map(int, self.strides), self.padding == "nan"]
