"""Upstream's ops that only IR from a file holds, and that `legalize` rewrites or refuses."""

from typing import ClassVar

from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    result_def,
    var_operand_def,
    var_result_def,
)

from .arith import BinaryOp, CastOp, ElementwiseOp
from .base import SEGMENTS, Effect, EnumProp, Op, bool_prop, family, int_prop, str_prop
from .tt import RMW_KINDS
from .types import MemDescType


class ClassifyOp(ElementwiseOp):
    source = operand_def()


class ExtendedOp(Op):
    """Gives the low half of a result, then its high half or its carry."""

    lhs = operand_def()
    rhs = operand_def()
    low = result_def()
    high = result_def()


class GridDependencyOp(Op):
    """Lets two launches overlap, on devices that can."""

    EFFECT: ClassVar[Effect] = Effect.ORDER


@irdl_op_definition
class ClampOp(ElementwiseOp):
    name = "math.clampf"
    source = operand_def()
    low = operand_def()
    high = operand_def()


class ReadOnlyOp(Op):
    """It is read and printed, but has no meaning here."""

    EFFECT: ClassVar[Effect] = ~Effect.NONE


class SimpleReadOnlyOp(ReadOnlyOp):
    arguments = var_operand_def()
    result = result_def()


class LooseOp(ReadOnlyOp):
    """Any number of operands and results."""

    arguments = var_operand_def()
    outputs = var_result_def()


@irdl_op_definition
class TensormapCreateOp(ReadOnlyOp):
    name = "tt.experimental_tensormap_create"
    descriptor = operand_def()
    base = operand_def()
    box = var_operand_def()
    shape = var_operand_def()
    strides = var_operand_def()
    steps = var_operand_def()
    irdl_options = SEGMENTS


@irdl_op_definition
class PredicateStageOp(ReadOnlyOp):
    name = "ttg.predicate_stage"
    counter = operand_def()
    upper = operand_def()
    step = operand_def()
    result = result_def()
    last_stage = int_prop("maxStage")
    stage = int_prop()


@irdl_op_definition
class ExtractOp(ReadOnlyOp):
    name = "ttig.extract"
    source = operand_def()
    result = result_def()
    index = int_prop()


@irdl_op_definition
class AsyncCopyOp(ReadOnlyOp):
    name = "ttg.async_copy_global_to_local"
    pointer = operand_def()
    buffer = operand_def(MemDescType)
    mask = opt_operand_def()
    other = opt_operand_def()
    token = result_def()
    irdl_options = SEGMENTS


@irdl_op_definition
class LocalAtomicOp(ReadOnlyOp):
    name = "ttg.local_atomic_scatter_rmw"
    buffer = operand_def(MemDescType)
    value = operand_def()
    indices = operand_def()
    mask = opt_operand_def()
    result = result_def()
    kind = EnumProp(RMW_KINDS, "atomic_rmw_op", first=1)
    axis = int_prop()


@irdl_op_definition
class InlineAsmOp(ReadOnlyOp):
    name = "tt.elementwise_inline_asm"
    arguments = var_operand_def()
    outputs = var_result_def()
    assembly = str_prop("asm_string")
    constraints = str_prop()
    pure = bool_prop()
    pack = int_prop("packed_element")


@irdl_op_definition
class WarpAsmOp(LooseOp):
    name = "ttg.inline_asm"
    assembly = str_prop("asm_string")
    constraints = str_prop()
    pure = bool_prop()


RARE: dict[str, type[Op]] = {
    **family(BinaryOp, "arith", "ceildivui"),
    **family(CastOp, "arith", "index_cast index_castui"),
    **family(ExtendedOp, "arith", "addui_extended mulsi_extended mului_extended"),
    **family(ClassifyOp, "math", "isnan isinf isfinite"),
    **family(SimpleReadOnlyOp, "arith", "convertf flush_denormals scaling_extf scaling_truncf"),
    **family(SimpleReadOnlyOp, "math", "ipowi fpowi isnormal"),
    **family(LooseOp, "arith", "subui_extended"),
    **family(LooseOp, "builtin", "unrealized_conversion_cast"),
    **family(LooseOp, "math", "sincos"),
    **family(LooseOp, "tt", "experimental_tensormap_fenceproxy_acquire"),
    **family(SimpleReadOnlyOp, "tt", "reinterpret_tensor_descriptor"),
    **family(SimpleReadOnlyOp, "ttg", "async_commit_group async_wait memdesc_reinterpret"),
    **family(SimpleReadOnlyOp, "ttg", "global_scratch_alloc warp_id"),
    **family(SimpleReadOnlyOp, "ttig", "alloc broadcast glue sub_group_transpose"),
    **family(GridDependencyOp, "tt", "grid_dependency_wait grid_dependency_launch_dependents"),
}
