"""Input-only ops without regions, which `legalize` rewrites or refuses."""

from xdsl.dialects.builtin import IndexType
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    result_def,
    var_operand_def,
    var_result_def,
)

from ..arith import BinaryOp, CastOp, ElementwiseOp
from ..attributes import Foreign, ForeignType
from ..base import SEGMENTS, Infer, Op, family
from ..constraints import FLOAT, INTEGER, need, need_kind, need_type, need_types
from ..properties import EnumProp, bool_prop, int_prop, str_prop
from ..traits import Effect
from ..tt import RMW_KINDS
from ..types import MemDescType, element_of, i1, i32, shape_of, with_element

_TOKEN = ForeignType(Foreign("!ttg.async.token"))


class ClassifyOp(ElementwiseOp):
    SYNTAX = "$source&flags{} : @source", lambda t: [with_element(t["source"], i1)]

    source = operand_def()

    def verify_(self) -> None:
        need_kind(self.source, "operand", FLOAT)
        need_type(self.result, with_element(self.source, i1), "result")


class ExtendedOp(Op):
    """Gives the low half of a result, then its high half or its carry."""

    SYNTAX = "$lhs, $rhs{} : @low", lambda t: [t["low"]] * 2

    lhs = operand_def()
    rhs = operand_def()
    low = result_def()
    high = result_def()

    def verify_(self) -> None:
        need_kind(self.lhs, "operands", INTEGER)
        need_types([self.rhs, self.low], [self.lhs] * 2, "second operand and first result")
        high = with_element(self.lhs, i1) if self.mnemonic == "addui_extended" else self.lhs
        need_type(self.high, high, "second result")


class GridDependencyOp(Op):
    """Lets two launches overlap, on devices that can."""

    EFFECT = Effect.ORDER


@irdl_op_definition
class ClampOp(ElementwiseOp):
    name = "math.clampf"
    SYNTAX = "$source to [$low, $high]&flags{} : @result"
    source = operand_def()
    low = operand_def()
    high = operand_def()

    def verify_(self) -> None:
        self.need_one_type(FLOAT)


class UnsupportedOp(Op):
    """It is read and printed, but has no meaning here."""

    FIXED_LAYOUTS = True
    EFFECT = ~Effect.NONE


class OneResultOp(UnsupportedOp):
    SYNTAX = "` $arguments`{} : @result"

    arguments = var_operand_def()
    result = result_def()


class LooseOp(UnsupportedOp):
    """Any number of operands and results."""

    arguments = var_operand_def()
    outputs = var_result_def()


@irdl_op_definition
class TensormapCreateOp(UnsupportedOp):
    name = "tt.experimental_tensormap_create"
    SYNTAX = "$descriptor, $base, [$box], [$shape], [$strides], [$steps]{} : @function"
    descriptor = operand_def()
    base = operand_def()
    box = var_operand_def()
    shape = var_operand_def()
    strides = var_operand_def()
    steps = var_operand_def()
    irdl_options = SEGMENTS


@irdl_op_definition
class PredicateStageOp(UnsupportedOp):
    name = "ttg.predicate_stage"
    SYNTAX = "$iv, $upper, $step maxStage $last_stage stage $stage{} : @iv -> @result"
    iv = operand_def()
    upper = operand_def()
    step = operand_def()
    result = result_def()
    last_stage = int_prop("maxStage")
    stage = int_prop()


@irdl_op_definition
class ExtractOp(UnsupportedOp):
    name = "ttig.extract"
    SYNTAX = "$source[$index]{} : @source -> @result"
    source = operand_def()
    result = result_def()
    index = int_prop()


@irdl_op_definition
class AsyncCopyOp(UnsupportedOp):
    name = "ttg.async_copy_global_to_local"
    SYNTAX = (
        "$pointer, $buffer` mask $mask`` other $other`{} : @pointer -> @buffer~ttg.memdesc",
        lambda t: [_TOKEN],
    )
    pointer = operand_def()
    buffer = operand_def(MemDescType)
    mask = opt_operand_def()
    other = opt_operand_def()
    token = result_def()
    irdl_options = SEGMENTS


@irdl_op_definition
class LocalAtomicOp(UnsupportedOp):
    name = "ttg.local_atomic_scatter_rmw"
    SYNTAX = "$kind, $buffer[$indices], $value`, $mask`{} : @function"
    buffer = operand_def(MemDescType)
    value = operand_def()
    indices = operand_def()
    mask = opt_operand_def()
    result = result_def()
    kind = EnumProp(RMW_KINDS, "atomic_rmw_op", first=1)
    axis = int_prop()


@irdl_op_definition
class InlineAsmOp(UnsupportedOp):
    name = "tt.elementwise_inline_asm"
    SYNTAX = "$assembly{}` $arguments : @arguments` -> @outputs"
    arguments = var_operand_def()
    outputs = var_result_def()
    assembly = str_prop("asm_string")
    constraints = str_prop()
    pure = bool_prop()
    pack = int_prop("packed_element")

    def verify_(self) -> None:
        need(self.results, "a result")
        for value in (*self.operands, *self.results):
            need(shape_of(value) == shape_of(self.results[0]), "operands and results of one shape")


@irdl_op_definition
class WarpAsmOp(LooseOp):
    name = "ttg.inline_asm"
    SYNTAX = "$assembly{}` $arguments` : @function"
    assembly = str_prop("asm_string")
    constraints = str_prop()
    pure = bool_prop()


class IndexCastOp(CastOp):
    FROM = TO = (INTEGER,)
    GROWTH = None

    def verify_(self) -> None:
        super().verify_()
        indices = [isinstance(element_of(side), IndexType) for side in (self.source, self.result)]
        need(sum(indices) == 1, "index on exactly one side", self.source, self.result)


family(BinaryOp, "arith", "ceildivui")
family(IndexCastOp, "arith", "index_cast index_castui")
family(ExtendedOp, "arith", "mulsi_extended mului_extended")
family(ExtendedOp, "arith", "addui_extended", SYNTAX="$lhs, $rhs{} : @low, @high")
family(ClassifyOp, "math", "isnan isinf isfinite")
family(GridDependencyOp, "tt", "grid_dependency_wait grid_dependency_launch_dependents")

_TYPED = "$arguments&flags{} : @arguments"
#: Unsupported ops that differ from their base only in name and syntax.
_UNSUPPORTED: list[tuple[type[Op], str, str, str | tuple[str, Infer] | None]] = [
    (OneResultOp, "arith", "flush_denormals", None),
    (OneResultOp, "arith", "convertf scaling_extf scaling_truncf", _TYPED + " to @result"),
    (OneResultOp, "math", "ipowi", None),
    (OneResultOp, "math", "fpowi", (_TYPED, lambda t: [t["arguments"]])),
    (OneResultOp, "math", "isnormal", (_TYPED, lambda t: [with_element(t["arguments"], i1)])),
    (OneResultOp, "tt", "reinterpret_tensor_descriptor", _TYPED + " to @result"),
    (OneResultOp, "ttg", "async_commit_group", ("` tokens $arguments`{}", lambda _: [_TOKEN])),
    (OneResultOp, "ttg", "async_wait", ("` $arguments`{}", lambda _: [_TOKEN])),
    (OneResultOp, "ttg", "global_scratch_alloc", None),
    (OneResultOp, "ttg", "memdesc_reinterpret", "$arguments{} : @arguments -> @result"),
    (OneResultOp, "ttg", "warp_id", ("{}", lambda _: [i32])),
    (OneResultOp, "ttig", "alloc sub_group_transpose", None),
    (OneResultOp, "ttig", "broadcast", "$arguments{} : @arguments -> @result"),
    (OneResultOp, "ttig", "glue", "$arguments{} : @function"),
    (LooseOp, "arith", "subui_extended", "$arguments{} : @outputs"),
    (LooseOp, "builtin", "unrealized_conversion_cast", "` $arguments : @arguments` to @outputs{}"),
    (LooseOp, "math", "sincos", (_TYPED, lambda t: [t["arguments"]] * 2)),
    (LooseOp, "tt", "experimental_tensormap_fenceproxy_acquire", "$arguments{} : @arguments"),
]
for _base, _dialect, _mnemonics, _syntax in _UNSUPPORTED:
    family(_base, _dialect, _mnemonics, SYNTAX=_syntax or _base.SYNTAX)
