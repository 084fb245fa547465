"""`triton.tools.mxfp`: PyTorch tensors of FP4 values and of E8M0 scales, a code to a byte."""

import math
from importlib import import_module
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..core.formats import E2M1
from .mx import SCALE_BIAS, SCALE_NAN, scale_values

__all__ = ["MXFP4Tensor", "MXScaleTensor", "fp8e8m0_to_float32"]


def _torch() -> Any:
    return import_module("torch")


def _looked_up(values: NDArray[np.float64], codes: Any, dtype: Any) -> Any:
    table = _torch().tensor(values, dtype=dtype, device=codes.device)
    return table[codes.to(_torch().uint8).long()]


def fp8e8m0_to_float32(scale: Any) -> Any:
    return _looked_up(scale_values(np.arange(256)), scale, _torch().float32)


class _Codes:
    """Made from a tensor of numbers, or with a `size` for `random` to fill."""

    data: Any

    def __init__(self, data: Any = None, size: Any = None, device: Any = None) -> None:
        if data is None and size is None:
            raise ValueError(f"{type(self).__name__} needs either `data` or `size`")
        if data is None:
            self.size: Any = (size,) if isinstance(size, int) else tuple(size)
            self.device = device
        else:
            self.size, self.device = tuple(data.shape), data.device
            codes = self._encode(data.detach().cpu().double().numpy())
            self.data = _torch().tensor(codes, device=data.device)

    def _encode(self, values: NDArray[np.float64]) -> NDArray[np.uint8]:
        raise NotImplementedError

    def _draw(self, least: int, most: int) -> Self:
        torch = _torch()
        self.data = torch.randint(least, most + 1, self.size, dtype=torch.uint8, device=self.device)
        return self


class MXFP4Tensor(_Codes):
    """E2M1 values. Numbers are rounded to nearest even, and saturate at 6."""

    def _encode(self, values: NDArray[np.float64]) -> NDArray[np.uint8]:
        return E2M1.encode(values)

    def random(self) -> Self:
        return self._draw(0, 15)

    def to(self, dtype: Any) -> Any:
        return _looked_up(E2M1.decode(np.arange(16)), self.data, dtype)

    def to_packed_tensor(self, dim: int) -> Any:
        """Two neighbours along `dim` in each byte, the first in its low bits."""
        codes = self.data.movedim(dim, -1)
        codes = _torch().nn.functional.pad(codes, (0, codes.shape[-1] % 2))
        return (codes[..., ::2] | codes[..., 1::2] << 4).movedim(-1, dim).contiguous()

    def unpack_packed_tensor(self, packed_tensor: Any, dim: int, original_shape: Any) -> Any:
        pairs = packed_tensor.movedim(dim, -1)
        codes = _torch().stack([pairs & 0xF, pairs >> 4 & 0xF], -1).flatten(-2)
        return codes[..., : original_shape[dim]].movedim(-1, dim).contiguous().to(_torch().uint8)


class MXScaleTensor(_Codes):
    """E8M0 scales. A number is rounded down to a power of two; one that has none becomes NaN."""

    def _encode(self, values: NDArray[np.float64]) -> NDArray[np.uint8]:
        codes = np.clip(np.frexp(values)[1] - 1 + SCALE_BIAS, 0, SCALE_NAN - 1)
        return np.where((values > 0) & (values < math.inf), codes, SCALE_NAN).astype(np.uint8)

    def random(self, low: float | None = None, high: float | None = None) -> Self:
        """Powers of two from that of `low` to that of `high`."""
        bounds = [
            2.0**-SCALE_BIAS if low is None else low,
            2.0**SCALE_BIAS if high is None else high,
        ]
        least, most = self._encode(np.array(bounds, np.float64)).tolist()
        if not least <= most < SCALE_NAN:
            raise ValueError(f"the bounds must be positive and in order, but are {low} and {high}")
        return self._draw(least, most)

    def to(self, dtype: Any) -> Any:
        return _looked_up(scale_values(np.arange(256)), self.data, dtype)
