"""The custom syntax of the ops, as one table that both the parser and the printer follow.

    $name       an operand or operands, or a property as a keyword, number, string or symbol
    @name       the type or types of an operand or result; `@name~tt.ptr` leaves that name out
    $operands, @operands, @results      all of them
    @function   (operand types) -> result types
    ^           the next successor
    {}          the attributes, and the properties that stand nowhere else
    &flags      `arith`'s promises, such as overflow<nsw>
    `...`       an optional part, present if its first $, @ is; `!...` is read but never printed

The rest stands for itself. Functions, loops, switches, branches with regions and constants have
code of their own, in `custom`; any other op with a region has the generic form.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from xdsl.ir import Attribute, Operation
from xdsl.irdl import IRDLOperation

from .. import arith, cf, rare, rare_control, scf, tt, ttg, ttig
from ..types import element_of, i1, i32, loaded_type, with_element
from .vocabulary import Foreign, ForeignType

#: The results' types, from the types that are written.
Infer = Callable[[Mapping[str, Attribute]], Sequence[Attribute]]


class Piece(NamedTuple):
    kind: str  # one of the signs above, " " for a space, or "" for plain text
    text: str = ""
    stripped: str = ""
    inner: tuple["Piece", ...] = ()


class Syntax(NamedTuple):
    pieces: tuple[Piece, ...]
    infer: Infer | None
    operands: tuple[str, ...]
    results: tuple[str, ...]


_TOKEN = ForeignType(Foreign("!ttg.async.token"))
_TO = "$source{} : @source -> @result"
_VALUES = "{}` $operands : @operands`"
_CACHE = "`!cacheModifier = $cache``!evictionPolicy = $evict``!cacheModifier = $cache`"
_ORDER = "$sem, $scope, $pointer"
_VIEW = "{} : @buffer -> @result"
_PLAIN = "` $operands`{}` : @results`"

_TABLE: dict[type[Operation], str | tuple[str, Infer]] = {
    arith.BinaryOp: "$lhs, $rhs&flags{} : @result",
    arith.MathOp: "$arguments&flags{} : @result",
    arith.CastOp: "$source&flags{} : @source to @result",
    arith.CompareOp: (
        "$predicate, $lhs, $rhs&flags{} : @lhs",
        lambda t: [with_element(t["lhs"], i1)],
    ),
    arith.SelectOp: "$condition, $if_true, $if_false{} : `@condition, `@result",
    rare.ClassifyOp: ("$source&flags{} : @source", lambda t: [with_element(t["source"], i1)]),
    rare.ClampOp: "$source to [$low, $high]&flags{} : @result",
    rare.ExtendedOp: ("$lhs, $rhs{} : @low", lambda t: [t["low"]] * 2),
    rare.RARE["addui_extended"]: "$lhs, $rhs{} : @low, @high",
    rare.InlineAsmOp: "$assembly{}` $arguments : @arguments` -> @outputs",
    rare.SimpleReadOnlyOp: "` $arguments`{} : @result",
    **{
        rare.RARE[name]: "$arguments&flags{} : @arguments to @result"
        for name in ("reinterpret_tensor_descriptor", "convertf", "scaling_extf", "scaling_truncf")
    },
    rare.RARE["fpowi"]: ("$arguments&flags{} : @arguments", lambda t: [t["arguments"]]),
    rare.RARE["sincos"]: ("$arguments&flags{} : @arguments", lambda t: [t["arguments"]] * 2),
    rare.RARE["isnormal"]: (
        "$arguments&flags{} : @arguments",
        lambda t: [with_element(t["arguments"], i1)],
    ),
    rare.RARE["subui_extended"]: "$arguments{} : @outputs",
    rare.RARE["unrealized_conversion_cast"]: "` $arguments : @arguments` to @outputs{}",
    rare.RARE["experimental_tensormap_fenceproxy_acquire"]: "$arguments{} : @arguments",
    rare.TensormapCreateOp: "$descriptor, $base, [$box], [$shape], [$strides], [$steps]"
    "{} : @function",
    rare.PredicateStageOp: "$counter, $upper, $step maxStage $last_stage stage $stage"
    "{} : @counter -> @result",
    rare.WarpAsmOp: "$assembly{}` $arguments` : @function",
    rare_control.RegionEndOp: "` $values`{}` : @values`",
    rare_control.UnreachableOp: "{}",
    rare.RARE["broadcast"]: "$arguments{} : @arguments -> @result",
    rare.RARE["memdesc_reinterpret"]: "$arguments{} : @arguments -> @result",
    rare.RARE["glue"]: "$arguments{} : @function",
    rare.ExtractOp: "$source[$index]{} : @source -> @result",
    rare.RARE["async_wait"]: ("` $arguments`{}", lambda _: [_TOKEN]),
    rare.RARE["async_commit_group"]: ("` tokens $arguments`{}", lambda _: [_TOKEN]),
    rare.RARE["warp_id"]: ("{}", lambda _: [i32]),
    rare.LocalAtomicOp: "$kind, $buffer[$indices], $value`, $mask`{} : @function",
    rare.AsyncCopyOp: (
        "$pointer, $buffer` mask $mask`` other $other`{} : @pointer -> @buffer~ttg.memdesc",
        lambda _: [_TOKEN],
    ),
    cf.BranchOp: "^`($arguments : @arguments)`{}",
    cf.CondBranchOp: "$condition` weights([$weights])`, "
    "^`($then_arguments : @then_arguments)`, ^`($else_arguments : @else_arguments)`{}",
    scf.YieldOp: _VALUES,
    scf.ConditionOp: "($condition){}` $values : @values`",
    # tt
    tt.BitcastOp: _TO,
    tt.IntToPtrOp: _TO,
    tt.PtrToIntOp: _TO,
    tt.FpToFpOp: "$source{}`, rounding = $rounding` : @source -> @result",
    tt.ClampFOp: "$source, $low, $high, propagateNan = $propagate_nan{} : @result",
    tt.ExternElementwiseOp: "` $arguments`{} : @function",
    tt.DotOp: "$a, $b, $c`, inputPrecision = $precision`{} : @a * @b -> @result",
    tt.DotScaledOp: "$a` scale $a_scale`, $b` scale $b_scale`, $c lhs = $a_format "
    "rhs = $b_format{} : @a`, @a_scale` * @b`, @b_scale` -> @result",
    tt.RegionReturnOp: "$values{} : @values",
    tt.MapElementwiseReturnOp: _VALUES,
    tt.HistogramOp: "$source`, $mask`{} : @source -> @result",
    tt.RearrangeOp: _TO,
    tt.UnsplatOp: ("$source{} : @source", lambda t: [element_of(t["source"])]),
    tt.ReshapeOp: "$source` $allow_reorder`` $efficient_layout`{} : @source -> @result",
    tt.JoinOp: "$lhs, $rhs{} : @lhs -> @result",
    tt.CatOp: "$lhs, $rhs{} : @lhs -> @result",
    tt.SplitOp: ("$source{} : @source -> @lhs", lambda t: [t["lhs"]] * 2),
    tt.GatherOp: "$source[$indices]{} : @function",
    tt.AddPtrOp: "$pointer, $offset{} : @result, @offset",
    tt.LoadOp: (
        "$pointer`, $mask``, $other`" + _CACHE + "{} : @pointer",
        lambda t: [loaded_type(t["pointer"])],
    ),
    tt.StoreOp: "$pointer, $value`, $mask`" + _CACHE + "{} : @pointer",
    tt.AtomicRmwOp: "$kind, " + _ORDER + ", $value`, $mask`{} : @function",
    tt.AtomicCasOp: _ORDER + ", $expected, $value{} : @function",
    tt.AtomicLoadOp: _ORDER + "`, $mask`{} : @function",
    tt.AtomicStoreOp: _ORDER + ", $value`, $mask`{} : @pointer",
    tt.AtomicPollOp: _ORDER + ", $expected` timeout $timeout`{} : @pointer, @expected -> @result",
    tt.MakeTensorPtrOp: "$base, [$shape], [$strides], [$offsets]{} : @result~tt.ptr",
    tt.AdvanceOp: "$pointer, [$offsets]{} : @result~tt.ptr",
    tt.MakeDescriptorOp: "$base, [$shape], [$strides]{} : @base~tt.ptr, @result~tt.tensordesc",
    tt.DescriptorLoadOp: "$descriptor[$offsets]" + _CACHE + "{} : @descriptor -> @result",
    tt.DescriptorStoreOp: "$descriptor[$offsets], $value{} : @descriptor, @value",
    tt.DescriptorReduceOp: "$kind, $descriptor[$offsets], $value{} : @descriptor, @value",
    tt.DescriptorGatherOp: "$descriptor[$rows, $column]{} : @function",
    tt.DescriptorScatterOp: "$descriptor[$rows, $column], $value{} : @operands",
    tt.ReturnOp: _VALUES,
    tt.CallOp: "$callee($arguments){} : @function",
    tt.GridOp: "$axis{} : @result",
    tt.PrintOp: "$prefix{}` : $values : @values`",
    tt.AssertOp: "$condition, $message{}` : @condition`",
    tt.AssumeOp: "$condition{} : @condition",
    tt.BarrierOp: "$spaces{}",
    # ttg
    ttg.Fp4ToFpOp: _TO,
    ttg.LocalAllocOp: "` $source`{} : @function",
    ttg.LocalDeallocOp: "$buffer{} : @buffer",
    ttg.LocalLoadOp: "$buffer` token $token`" + _VIEW,
    ttg.LocalStoreOp: "$value, $buffer{} : @value -> @buffer",
    ttg.LocalGatherOp: "$buffer[$indices]` token $token`{} : @buffer, @indices -> @result",
    ttg.LocalScatterOp: "$buffer[$indices], $value` token $token`{} : @buffer, @indices, @value",
    ttg.ViewOp: "$buffer" + _VIEW,
    ttg.MemDescIndexOp: "$buffer[$index]" + _VIEW,
    ttg.MemDescSubviewOp: "$buffer[$offsets]" + _VIEW,
    ttg.MemDescSubsliceOp: "$buffer[$offsets]" + _VIEW,
    # ttig
    ttig.PrefetchOp: "$pointer`, $mask`{} : @pointer",
    ttig.DescriptorPrefetchOp: "$descriptor[$offsets]` cacheModifier = $cache`"
    "` evictionPolicy = $evict``!cacheModifier = $cache`{} : @descriptor",
    ttig.ExtractDescOp: "$descriptor[$index]{} : @descriptor~tt.tensordesc -> @result",
    ttig.BlockLoadOp: "$base, $width, $height, $pitch[$x, $y]` batch_strides[$batch_strides]`"
    "` batch_offsets[$batch_offsets]`` batch_shapes[$batch_shapes]`"
    " {$layout`, $pad_nan``, $pad_zero`}{} : @base -> @result",
    ttig.BlockLoadFromPtrOp: "$pointer`, $pitch``, $mask``, $other` {$layout}{} : @function",
    ttig.UpcastMxfpOp: "$source, $scale fp_type = $format{} : @source, @scale -> @result",
}

#: Keywords of properties that are stored as other numbers than their positions.
KEYWORDS = {"propagateNan": {"none": 0, "all": tt.ClampFOp.PROPAGATE}}
#: The attribute that each of `arith`'s promises is kept as. Dropping one changes no result.
FLAGS = {
    "overflow": "overflowFlags",
    "fastmath": "fastmath",
    "exact": "isExact",
    "nneg": "nonNeg",
}
#: Ops whose regions may leave out an empty `scf.yield`.
WITH_IMPLIED_YIELD = (scf.ForOp, scf.IfOp, rare_control.IndexSwitchOp)
#: Ops on which upstream prints `cache` and `evict` as one attribute.
WITH_CACHE_POLICY = (tt.LoadOp, tt.StoreOp, tt.DescriptorLoadOp)

_PIECE = re.compile(r"`(!?)([^`]*)`|([$@&])(\w+)(?:~([\w.]+))?|(\{\}|\^| )|(->|\w+|.)")


def _pieces(form: str) -> tuple[Piece, ...]:
    pieces: list[Piece] = []
    for found in _PIECE.finditer(form):
        hidden, group, sign, name, stripped, special, text = found.groups()
        if group is not None:
            pieces.append(Piece(hidden or "`", inner=_pieces(group)))
        else:
            pieces.append(Piece(sign or special or "", name or text or "", stripped or ""))
    return tuple(pieces)


@cache
def syntax_of(kind: type[IRDLOperation]) -> Syntax | None:
    definition = kind.get_irdl_definition()
    entry = next((_TABLE[base] for base in kind.__mro__ if base in _TABLE), None)
    if entry is None and (definition.regions or definition.successors):
        return None
    form, infer = (entry or _PLAIN, None) if not isinstance(entry, tuple) else entry
    operands = tuple(name for name, _ in definition.operands)
    return Syntax(_pieces(form), infer, operands, tuple(name for name, _ in definition.results))
