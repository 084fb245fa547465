"""Quantizes NumPy arrays to the OCP microscaling formats that `tl.dot_scaled` takes, and back."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.engines import SCALE_GROUP
from ..core.formats import E2M1, E4M3, E5M2, FloatFormat

__all__ = ["dequantize_mx", "quantize_mx"]

Bytes = NDArray[np.uint8]
_FORMATS = {fmt.short: fmt for fmt in (E2M1, E4M3, E5M2)}
SCALE_BIAS, SCALE_NAN = 127, 255  # of an E8M0 scale


def quantize_mx(array: ArrayLike, format: str, axis: int = -1) -> tuple[Bytes, Bytes]:
    """Gives the elements and their E8M0 scales, both as bytes. `axis` is K.

    The elements keep the array's order of axes; "e2m1" packs two along K, the first in the low
    bits. The scales have K last, as [M, K/32] or [N, K/32]. A group with an infinity or a NaN
    gets the scale NaN.
    """
    fmt = _find_format(format)
    values = np.moveaxis(np.asarray(array).astype(np.float64), axis, -1)
    *outer, k = values.shape
    if k % SCALE_GROUP:
        raise ValueError(f"axis {axis} must be a multiple of {SCALE_GROUP} long, but is {k}")
    groups = values.reshape(*outer, k // SCALE_GROUP, SCALE_GROUP)
    peak = np.abs(groups).max(-1)
    finite = np.isfinite(peak)
    # The specification's choice: the group's peak lands in the format's top binade.
    exponents = np.frexp(np.where(finite, peak, 0))[1] - np.frexp(fmt.largest)[1]
    exponents = np.where(peak == 0, -SCALE_BIAS, np.clip(exponents, -SCALE_BIAS, SCALE_BIAS))
    scaled = np.where(finite[..., None], np.ldexp(groups, -exponents[..., None]), 0)
    codes = fmt.encode(scaled).reshape(values.shape)
    if fmt is E2M1:
        codes = codes[..., ::2] | codes[..., 1::2] << 4
    scales = np.where(finite, exponents + SCALE_BIAS, SCALE_NAN).astype(np.uint8, order="C")
    return np.ascontiguousarray(np.moveaxis(codes, -1, axis)), scales


def dequantize_mx(
    elements: ArrayLike, scales: ArrayLike, format: str, axis: int = -1
) -> NDArray[np.float32]:
    """The values that `quantize_mx` with the same format and axis stands for."""
    fmt = _find_format(format)
    codes = np.moveaxis(_as_bytes(elements, "elements"), axis, -1)
    exponents = _as_bytes(scales, "scales").astype(np.int32)
    if fmt is E2M1:
        codes = np.stack([codes & 0xF, codes >> 4], -1).reshape(
            *codes.shape[:-1], 2 * codes.shape[-1]
        )
    *outer, k = codes.shape
    if k % SCALE_GROUP:
        raise ValueError(f"axis {axis} must hold a multiple of {SCALE_GROUP} values, but has {k}")
    if exponents.shape != (expected := (*outer, k // SCALE_GROUP)):
        raise ValueError(f"the scales must have shape {expected}, but have {exponents.shape}")
    values = fmt.decode(codes) * np.repeat(scale_values(exponents), SCALE_GROUP, -1)
    with np.errstate(over="ignore"):
        return np.moveaxis(values, -1, axis).astype(np.float32, order="C")


def scale_values(codes: NDArray[Any]) -> NDArray[np.float64]:
    return np.where(codes == SCALE_NAN, np.nan, np.ldexp(1.0, codes - SCALE_BIAS))


def _find_format(name: str) -> FloatFormat:
    if name not in _FORMATS:
        raise ValueError(f"there is no MX format {name!r}; the formats are {', '.join(_FORMATS)}")
    return _FORMATS[name]


def _as_bytes(array: ArrayLike, role: str) -> Bytes:
    found: NDArray[Any] = np.asarray(array)
    if found.itemsize != 1:
        raise ValueError(f"the {role} must be bytes, but are {found.dtype}")
    return found.view(np.uint8)
