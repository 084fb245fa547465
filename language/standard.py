"""`tl.standard`: all of `tl`, and the helpers that libraries take from there."""

import operator
from typing import Any

from .core import __getattr__
from .operators import maximum as _elementwise_max
from .operators import minimum as _elementwise_min

__all__ = ["__getattr__", "_elementwise_max", "_elementwise_min", "_is_power_of_two", "_log2"]

_sum_combine, _prod_combine = operator.add, operator.mul


def _log2(i: Any) -> int:
    return max(int(i).bit_length() - 1, 0)


def _is_power_of_two(i: Any) -> bool:
    return int(i).bit_count() == 1
