"""Matrix products."""

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, result_def

from ...core.formats import SCALED_FORMATS
from ..base import SEGMENTS, Op
from ..constraints import FLOAT, INTEGER, kind_of, need, need_kind, need_tile, need_type
from ..encodings import DotOperandAttr, DpasAttr
from ..properties import EnumProp, bool_prop, int_prop
from ..types import bits_of, element_of, encoding_of, shape_of


class ProductOp(Op):
    """A matrix product that is added to `c`."""

    a = operand_def()
    b = operand_def()
    c = operand_def()
    result = result_def()


@irdl_op_definition
class DotOp(ProductOp):
    """a @ b + c, in two dimensions or batched in three.

    Integers are signed, except in an operand whose `a_unsigned` or `b_unsigned` is set.
    """

    name = "tt.dot"
    SYNTAX = "$a, $b, $c`, inputPrecision = $precision`{} : @a * @b -> @result"
    precision = EnumProp(["tf32", "tf32x3", "ieee", "bf16x3", "bf16x6"], "inputPrecision", "ieee")
    max_imprecise = int_prop("maxNumImpreciseAcc", 0)
    a_unsigned = bool_prop("xe.a_unsigned", False)
    b_unsigned = bool_prop("xe.b_unsigned", False)

    def __init__(
        self,
        a: SSAValue,
        b: SSAValue,
        c: SSAValue,
        precision: str = "ieee",
        unsigned: tuple[bool, bool] = (False, False),
    ) -> None:
        self._init([a, b, c], [c.type], precision=precision)
        self.a_unsigned, self.b_unsigned = unsigned

    def verify_(self) -> None:
        _need_product(*_shapes(self), self)
        need_kind(self.a, "operands", INTEGER, FLOAT)
        alike = kind_of(self.a) == kind_of(self.b) and bits_of(self.a) == bits_of(self.b)
        need(alike, "operands of one kind and width", self.a, self.b)
        need_kind(
            self.c, "accumulator", *([FLOAT] if kind_of(self.a) == FLOAT else [INTEGER, FLOAT])
        )
        if isinstance(layout := encoding_of(self.c), DpasAttr):
            # FP8 may go through the engine as 16-bit values.
            width = 32 // layout.data.ops_per_channel
            fits = bits_of(self.a) == width or (width == 16 and bits_of(self.a) == 8)
            need(fits, f"{width}-bit operands for opsPerChan = {32 // width}", element_of(self.a))


@irdl_op_definition
class DotScaledOp(ProductOp):
    """A dot whose operands are scaled by E8M0 bytes, one for each group of values along K.

    The scales are [M, K/group] and [N, K/group]. An e2m1 operand has two values in each byte,
    the first in the low bits, along K if its `k_pack` is set and else along M or N.
    """

    name = "tt.dot_scaled"
    SYNTAX = (
        "$a` scale $a_scale`, $b` scale $b_scale`, $c lhs = $a_format rhs = $b_format{} : "
        "@a`, @a_scale` * @b`, @b_scale` -> @result"
    )
    a_scale = opt_operand_def()
    b_scale = opt_operand_def()
    a_format = EnumProp([*SCALED_FORMATS], "a_elem_type")
    b_format = EnumProp([*SCALED_FORMATS], "b_elem_type")
    fast_math = bool_prop("fastMath")
    a_k_pack = bool_prop("lhs_k_pack", True)
    b_k_pack = bool_prop("rhs_k_pack", True)
    irdl_options = SEGMENTS

    def __init__(
        self,
        operands: tuple[SSAValue, SSAValue, SSAValue],
        scales: tuple[SSAValue | None, SSAValue | None],
        formats: tuple[str, str],
        k_pack: tuple[bool, bool] = (True, True),
        fast_math: bool = False,
    ) -> None:
        self._init([*operands, *scales], [operands[2].type], fast_math=fast_math)
        self.a_format, self.b_format = formats
        self.a_k_pack, self.b_k_pack = k_pack

    def verify_(self) -> None:
        a, b = _shapes(self)
        sides = [
            (self.a, a, self.a_format, self.a_scale, -1 if self.a_k_pack else -2),
            (self.b, b, self.b_format, self.b_scale, -2 if self.b_k_pack else -1),
        ]
        for operand, shape, name, _, packed in sides:
            need_format(operand, name)
            shape[packed] *= 2 if name == "e2m1" else 1
        _need_product(a, b, self)
        need_kind(self.c, "accumulator", FLOAT)
        for scale, rows in ((self.a_scale, a[-2]), (self.b_scale, b[-1])):
            if scale is not None:
                shape = shape_of(scale)
                fits = shape[:-1] == (*a[:-2], rows) and a[-1] % shape[-1] == 0
                need(fits, f"a scale of {rows} rows whose columns divide K = {a[-1]}", scale)
                need_kind(scale, "scale", INTEGER, FLOAT)


def _shapes(op: ProductOp) -> tuple[list[int], list[int]]:
    a, b = list(shape_of(op.a)), list(shape_of(op.b))
    need(len(a) == len(b) and len(a) in (2, 3), "two or three dimensions", op.a, op.b)
    return a, b


def _need_product(a: list[int], b: list[int], op: ProductOp) -> None:
    need(a[:-2] == b[:-2] and a[-1] == b[-2], "shapes that can be multiplied", a, b)
    need_tile(op.c, "accumulator", [*a[:-1], b[-1]], element_of(op.c))
    need_type(op.result, op.c, "result")
    for index, operand in enumerate((op.a, op.b)):
        if isinstance(layout := encoding_of(operand), DotOperandAttr):
            need(layout.data.index == index, f"opIdx = {index} on operand {index}", operand)


def need_format(operand: SSAValue, name: str) -> None:
    width = max(SCALED_FORMATS[name].bits, 8)
    need(
        kind_of(operand) and bits_of(operand) == width, f"{width}-bit elements for {name}", operand
    )
