"""The elements of tiles that follow from constants and positions alone."""

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import arith, tt
from ...dialects.types import is_integer
from ...interpreter.tiles import function_of
from ...interpreter.values import Array, is_held

_MAX_OPS = 32


def constant_tile(value: SSAValue) -> Array | None:
    """A tile of integers as an array, if a few ops compute it from constants."""
    found: dict[SSAValue, Array | None] = {}

    def evaluate(value: SSAValue) -> Array | None:
        if value not in found:
            found[value], op = None, value.owner
            is_plain = isinstance(op, arith.BinaryOp | arith.CmpIOp | arith.CastOp | tt.RearrangeOp)
            if not (is_plain or isinstance(op, arith.ConstantOp | tt.MakeRangeOp)):
                return None
            if len(found) <= _MAX_OPS and is_integer(value) and is_held(value):
                operands = list(map(evaluate, op.operands))
                if all(each is not None for each in operands):
                    found[value] = function_of(op)(*operands)
        return found[value]

    with np.errstate(all="ignore"):
        return evaluate(value)
