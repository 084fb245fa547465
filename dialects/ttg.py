"""Triton's `ttg` dialect: ops on tiles that have layouts."""

from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, result_def

from .base import Op, int_prop
from .tt import RearrangeOp
from .types import shape_of, tensor, with_encoding


@irdl_op_definition
class ConvertLayoutOp(RearrangeOp):
    """Until layouts are propagated, either side may lack one."""

    name = "ttg.convert_layout"

    def __init__(self, source: SSAValue, encoding: Attribute | None) -> None:
        self._init([source], [with_encoding(source, encoding)])


@irdl_op_definition
class Fp4ToFpOp(Op):
    """Each byte becomes two floats along `axis`, from the e2m1 value in its low bits first."""

    name = "ttg.fp4_to_fp"
    source = operand_def()
    result = result_def()
    axis = int_prop()

    def __init__(
        self, source: SSAValue, axis: int, element: Attribute, encoding: Attribute | None = None
    ) -> None:
        shape = tuple(n * 2 if dim == axis else n for dim, n in enumerate(shape_of(source)))
        self._init([source], [tensor(shape, element, encoding)], axis=axis)
