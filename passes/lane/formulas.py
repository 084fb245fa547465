"""Lets a formula that is written for NumPy build ops instead."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from ...dialects.builder import Builder, Operand
from .functions import call


@dataclass
class Floats:
    b: Builder
    value: SSAValue

    def __add__(self, other: Floats | float) -> Floats:
        return Floats(self.b, self.b.add(self.value, _operand(other)))

    def __mul__(self, other: Floats | float) -> Floats:
        return Floats(self.b, self.b.mul(self.value, _operand(other)))

    __radd__, __rmul__ = __add__, __mul__


def _operand(item: Floats | float) -> Operand:
    return item.value if isinstance(item, Floats) else item


@dataclass
class Functions:
    """Stands for the module `numpy`."""

    b: Builder

    def __getattr__(self, name: str) -> Callable[..., Floats]:
        def build(*arguments: Floats | float) -> Floats:
            return Floats(self.b, _build(self.b, name, *map(_operand, arguments)))

        return build


def _build(b: Builder, name: str, *operands: Any) -> SSAValue:
    match name:
        case "divide":
            return b.binary("precise_divf", *operands)
        case "equal" | "less":
            return b.compare("oeq" if name == "equal" else "olt", *operands)
        case "exp":  # a GPU's `math.exp` loses digits as x grows
            return call(b, name, *operands)
        case "where":
            return b.select(*operands)
        case _:
            return b.math("absf" if name == "abs" else name, *operands)
