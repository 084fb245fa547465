"""The rules of arithmetic, control flow and functions, which all levels share."""

from collections.abc import Sequence

from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.ir import Operation, Region

from .. import arith, cf, rare, rare_control, scf, tt
from ..types import bits_of, element_of, i1, length_of, shape_of, with_element
from .rules import (
    FLOAT,
    INTEGER,
    POINTER,
    check,
    kind_of,
    need,
    need_alike,
    need_kind,
    need_type,
    need_types,
)

_ON_INTEGERS = ("absi", "ctlz", "cttz", "ctpop")
_ARITIES = {"atan2": 2, "powf": 2, "copysign": 2, "fma": 3}
#: What a cast takes and gives, and the sign of the change in width, if that is fixed.
_CASTS: dict[str, tuple[str, str, int | None]] = {
    "extsi": (INTEGER, INTEGER, 1),
    "extui": (INTEGER, INTEGER, 1),
    "trunci": (INTEGER, INTEGER, -1),
    "extf": (FLOAT, FLOAT, 1),
    "truncf": (FLOAT, FLOAT, -1),
    "sitofp": (INTEGER, FLOAT, None),
    "uitofp": (INTEGER, FLOAT, None),
    "fptosi": (FLOAT, INTEGER, None),
    "fptoui": (FLOAT, INTEGER, None),
    "index_cast": (INTEGER, INTEGER, None),
    "index_castui": (INTEGER, INTEGER, None),
    "int_to_ptr": (INTEGER, POINTER, 0),
    "ptr_to_int": (POINTER, INTEGER, 0),
}


def _stem(op: Operation) -> str:
    return op.name.partition(".")[2]


@check
def constant(op: arith.ConstantOp) -> None:
    need_type(op.result, op.value.data.type, "result")
    need_kind(op.result, "result", INTEGER, FLOAT)
    count = length_of(op.result)
    need(len(op.bits) in (1, count), f"one number or {count}", len(op.bits))
    need(0 <= min(op.bits) <= max(op.bits) < 1 << bits_of(op.result), "numbers that fit its type")


@check
def one_type(op: arith.BinaryOp | arith.MathOp | tt.ClampFOp | rare.ClampOp) -> None:
    for operand in op.operands:
        need_type(operand, op.result, "operand")
    stem = _stem(op)
    on_integers = stem in _ON_INTEGERS or (isinstance(op, arith.BinaryOp) and stem[-1] == "i")
    need_kind(op.result, "operands", INTEGER if on_integers else FLOAT)
    if isinstance(op, arith.MathOp):
        arity = _ARITIES.get(stem, 1)
        need(len(op.operands) == arity, f"{arity} operand{'s' * (arity > 1)}", len(op.operands))


@check
def clamp(op: tt.ClampFOp) -> None:
    need(op.propagate_nan in (0, op.PROPAGATE), "a propagateNan of none or all", op.propagate_nan)


@check
def cast(op: arith.CastOp) -> None:
    need_alike(op.result, op.source, "result")
    if _stem(op) == "bitcast":
        kinds = (INTEGER, FLOAT)
        if isinstance(op, tt.BitcastOp) and kind_of(op.source) == POINTER:
            kinds = (POINTER,)
        sources, results, growth = kinds, kinds, 0
    else:
        source, result, growth = _CASTS[_stem(op)]
        sources, results = (source,), (result,)
    need_kind(op.source, "operand", *sources)
    need_kind(op.result, "result", *results)
    change = bits_of(op.result) - bits_of(op.source)
    if growth is not None:
        wanted = ("a result of the same width", "a wider result", "a narrower result")[growth]
        need((change > 0) - (change < 0) == growth, wanted, op.source, op.result)
    if _stem(op).startswith("index"):
        indices = [isinstance(element_of(side), IndexType) for side in (op.source, op.result)]
        need(sum(indices) == 1, "index on exactly one side", op.source, op.result)


@check
def convert_float(op: tt.FpToFpOp) -> None:
    need_alike(op.result, op.source, "result")
    need_kind(op.source, "operand", FLOAT)
    need_kind(op.result, "result", FLOAT)


@check
def compare(op: arith.CompareOp) -> None:
    need_kind(op.lhs, "operands", INTEGER if isinstance(op, arith.CmpIOp) else FLOAT)
    need_type(op.rhs, op.lhs, "second operand")
    need_type(op.result, with_element(op.lhs, i1), "result")


@check
def classify(op: rare.ClassifyOp) -> None:
    need_kind(op.source, "operand", FLOAT)
    need_type(op.result, with_element(op.source, i1), "result")


@check
def extended(op: rare.ExtendedOp) -> None:
    need_kind(op.lhs, "operands", INTEGER)
    need_types([op.rhs, op.low], [op.lhs] * 2, "second operand and first result")
    high = with_element(op.lhs, i1) if _stem(op) == "addui_extended" else op.lhs
    need_type(op.high, high, "second result")


@check
def select(op: arith.SelectOp) -> None:
    need_type(op.if_true, op.result, "operand")
    need_type(op.if_false, op.result, "operand")
    if op.condition.type != i1:
        need_type(op.condition, with_element(op.result, i1), "condition")


@check
def external(op: tt.ExternElementwiseOp) -> None:
    for argument in op.arguments:
        need_alike(argument, op.result, "operand")


@check
def inline_assembly(op: rare.InlineAsmOp) -> None:
    need(op.results, "a result")
    for value in (*op.operands, *op.results):
        need(shape_of(value) == shape_of(op.results[0]), "operands and results of one shape")


# ---- Control flow ----


def need_end(region: Region, kind: type[Operation]) -> Operation:
    last = region.block.last_op
    need(isinstance(last, kind), f"its region to end with {kind.name}", last and last.name)
    return scf.terminator(region)


_PARENTS: dict[type[Operation], tuple[type[Operation], ...]] = {
    scf.YieldOp: (
        *(scf.ForOp, scf.IfOp, scf.WhileOp),
        *(rare_control.ExecuteRegionOp, rare_control.IndexSwitchOp),
    ),
    rare_control.PartitionsOp: (rare_control.WarpSpecializeOp,),
    rare_control.ENDS["warp_yield"]: (rare_control.WarpSpecializeOp,),
    rare_control.ENDS["warp_return"]: (rare_control.PartitionsOp,),
    rare_control.ENDS["mask.return"]: (rare_control.MaskOp,),
    scf.ConditionOp: (scf.WhileOp,),
    tt.ReturnOp: (tt.FuncOp,),
    tt.ReduceReturnOp: (tt.ReduceOp,),
    tt.ScanReturnOp: (tt.ScanOp,),
    tt.MapElementwiseReturnOp: (tt.MapElementwiseOp,),
    tt.FuncOp: (ModuleOp,),
}


@check
def parent(
    op: scf.YieldOp
    | scf.ConditionOp
    | tt.ReturnOp
    | tt.RegionReturnOp
    | tt.FuncOp
    | rare_control.RegionEndOp
    | rare_control.PartitionsOp,
) -> None:
    kinds = _PARENTS[type(op)]
    if (around := op.parent_op()) is not None:
        need(isinstance(around, kinds), f"to stand in {' or '.join(k.name for k in kinds)}")


@check
def for_loop(op: scf.ForOp) -> None:
    need(kind_of(op.lower) == INTEGER and not shape_of(op.lower), "integer bounds", op.lower)
    need_types([op.upper, op.step], [op.lower] * 2, "upper bound and step")
    need_types(op.results, op.inits, "results")
    need_types(op.body.block.args, [op.lower, *op.inits], "block's arguments")
    need_end(op.body, scf.YieldOp)


@check
def branch(op: scf.IfOp) -> None:
    need_type(op.condition, i1, "condition")
    need(op.else_region.blocks or not op.results, "an else region, as it has results")
    for region in op.regions:
        if region.blocks:
            need(len(region.blocks) == 1, "one block in a region", len(region.blocks))
            need_types(region.block.args, [], "block's arguments")
            need_end(region, scf.YieldOp)


@check
def while_loop(op: scf.WhileOp) -> None:
    need_types(op.before.block.args, op.inits, "first region's arguments")
    need_types(op.after.block.args, op.results, "second region's arguments")
    need_end(op.before, scf.ConditionOp)
    need_end(op.after, scf.YieldOp)


@check
def handed_on(op: scf.YieldOp | scf.ConditionOp | tt.ReturnOp | rare_control.RegionEndOp) -> None:
    around = op.parent_op()
    if isinstance(op, scf.ConditionOp):
        need_type(op.condition, i1, "condition")
    if isinstance(around, tt.FuncOp):
        need_types(op.values, around.function_type.outputs, "operands")
    elif isinstance(around, scf.WhileOp) and isinstance(op, scf.YieldOp):
        need_types(op.values, around.inits, "operands")
    elif around is not None:
        need_types(op.values, around.results, "operands")


@check
def jump(op: cf.BranchOp | cf.CondBranchOp) -> None:
    is_plain = isinstance(op, cf.BranchOp)
    groups = [op.arguments] if is_plain else [op.then_arguments, op.else_arguments]
    for arguments, target in zip(groups, op.successors, strict=True):
        need_types(arguments, target.args, "target's arguments")


@check
def switch(op: rare_control.SwitchOp) -> None:
    need(kind_of(op.flag) == INTEGER and not shape_of(op.flag), "an integer to switch on", op.flag)
    if op.case_values is not None:
        need_type(element_of(op.case_values.data.type), op.flag, "cases' type")
    whole = min(op.counts, default=0) >= 0 and sum(op.counts) == len(op.case_arguments)
    need(whole and len(op.counts) == len(op.case_blocks), "a count of arguments for each case")
    _need_cases(op.cases, len(op.case_blocks))
    for target, arguments in op.jumps:
        need_types(arguments, target.args, "target's arguments")


def _need_cases(cases: Sequence[int], count: int) -> None:
    need(len(set(cases)) == len(cases) == count, "a different number for each case")


@check
def index_switch(op: rare_control.IndexSwitchOp) -> None:
    need_type(op.flag, IndexType(), "operand")
    _need_cases(op.cases, len(op.bodies))
    for region in op.regions:
        need_types(region.block.args, [], "block's arguments")
        need_end(region, scf.YieldOp)


@check
def inline_region(op: rare_control.ExecuteRegionOp | rare_control.MaskOp) -> None:
    need(op.body.blocks, "a block")
    need_types(op.body.blocks[0].args, [], "block's arguments")


@check
def warp_specialize(op: rare_control.WarpSpecializeOp) -> None:
    holder = need_end(op.holder, rare_control.PartitionsOp)
    need(holder.prev_op is None, f"nothing but {holder.name} in its second region")
    fits = len(op.warps) == len(holder.regions) and all(n > 0 for n in op.warps)
    need(fits, "a positive number of warps for each partition", list(op.warps))
    captures = [*op.captures, *holder.operands]
    for region, wanted in [(op.default, []), *((body, captures) for body in holder.regions)]:
        need(region.blocks, "a block in each region")
        need_types(region.blocks[0].args, wanted, "region's arguments")


# ---- Functions ----


@check
def function(op: tt.FuncOp) -> None:
    inputs = op.function_type.inputs
    need(op.visibility in ("public", "private", "nested"), "a known visibility", op.visibility)
    need(not op.arg_attrs or len(op.arg_attrs) == len(inputs), "attributes for each argument")
    if (entry := op.body.first_block) is not None:
        need_types(entry.args, inputs, "first block's arguments")


def check_call(op: tt.CallOp, callee: tt.FuncOp | None) -> None:
    need(callee, f"a function @{op.symbol} in its module")
    if callee is not None:
        need_types(op.arguments, callee.function_type.inputs, "arguments")
        need_types(op.results, callee.function_type.outputs, "results")


@check
def printing(op: tt.PrintOp) -> None:
    need(len(op.signed) >= len(op.values), "an entry of isSigned for each value")
    for value in op.values:
        need_kind(value, "values", INTEGER, FLOAT, POINTER)


@check
def assertion(op: tt.AssertOp) -> None:
    need(element_of(op.condition) == i1, "a condition of i1", op.condition)
