"""Lets a formula that is written for NumPy build ops instead."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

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

    _BUILD: ClassVar[dict[str, Callable[..., SSAValue]]] = {
        "abs": lambda b, x: b.math("absf", x),
        "copysign": lambda b, x, y: b.math("copysign", x, y),
        "cos": lambda b, x: b.math("cos", x),
        "divide": lambda b, x, y: b.binary("precise_divf", x, y),
        "equal": lambda b, x, y: b.compare("oeq", x, y),
        "exp": lambda b, x: call(b, "exp", x),  # a GPU's `math.exp` loses digits as x grows
        "less": lambda b, x, y: b.compare("olt", x, y),
        "log": lambda b, x: b.math("log", x),
        "sin": lambda b, x: b.math("sin", x),
        "sqrt": lambda b, x: b.math("sqrt", x),
        "where": Builder.select,
    }

    def __getattr__(self, name: str) -> Callable[..., Floats]:
        def build(*arguments: Any) -> Floats:
            return Floats(self.b, self._BUILD[name](self.b, *map(_operand, arguments)))

        return build
