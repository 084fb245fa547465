"""Brings IR from a file down to what the front end would have made, or says what stands in the way.

Reading accepts more than can be compiled, so that any of upstream's IR can be looked at.
"""

import math

from xdsl.context import Context
from xdsl.dialects.builtin import (
    FunctionType,
    IndexType,
    IntegerAttr,
    ModuleOp,
    NoneAttr,
    StringAttr,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import Rewriter

from ..core.errors import CompilationError, UnsupportedError
from ..core.limits import MAX_TILE_ELEMENTS
from ..dialects import arith, input_only, module, scf, tt, ttig, types
from ..dialects.attributes import ForeignType
from ..dialects.base import Op
from ..dialects.builder import Builder
from ..dialects.encodings import lanes_and_warps
from ..dialects.locations import error_at
from ..dialects.traits import defined_by
from ..dialects.types import (
    PointerType,
    bits_of,
    element_of,
    encoding_of,
    i1,
    i8,
    i64,
    shape_of,
    with_element,
)
from .manager import Pass
from .rewriting import Replacement, Rules
from .switches import LowerSwitches
from .tile.parameters import flatten_parameters
from .tiles import inline_block, to_layout

_GLOBAL_SPACES = (NoneAttr(), IntegerAttr(4, i64), StringAttr("constant"))
_SCALARS = {*map(types.integer, (1, 8, 16, 32, 64)), *types.FLOAT_TYPES.values(), IndexType()}

rules = Rules()


class Legalize(Pass):
    """Rewrites input-only ops and types, and refuses what cannot be compiled."""

    name = "legalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if module.setting(op, "ttg.num-ctas", 1) != 1:
            raise error_at(op, UnsupportedError, "ttg.num-ctas must be 1 on Intel devices")
        if len(nested := [inner for inner in op.ops if isinstance(inner, ModuleOp)]) > 1:
            message = f"this holds {len(nested)} modules, and only one can be compiled or run"
            raise error_at(nested[1], UnsupportedError, message)
        LowerSwitches().apply(ctx, op)
        legal: dict[Attribute, Attribute] = {}
        for inner in op.body.walk():
            if not isinstance(inner, Op) or isinstance(inner, input_only.UnsupportedOp):
                message = f"{inner.name} can be read, but not compiled or run"
                raise error_at(inner, UnsupportedError, message)
            for value in defined_by(inner):
                if value.type not in legal:
                    if diagnostic := _diagnostic(value.type):
                        raise error_at(inner, UnsupportedError, f"{diagnostic}: {value.type}")
                    _adopt_program_size(inner, value.type)
                    legal[value.type] = _legal_type(value.type)
                if legal[value.type] != value.type:
                    Rewriter.replace_value_with_new_type(value, legal[value.type])
            if isinstance(inner, tt.FuncOp):
                sides = inner.function_type.inputs, inner.function_type.outputs
                inputs, outputs = ([*map(_legal_type, side)] for side in sides)
                inner.function_type = FunctionType.from_lists(inputs, outputs)
            elif isinstance(inner, arith.ConstantOp):
                inner.value = arith.LiteralAttr(arith.Literal(inner.bits, inner.result.type))
        rules.apply(op)
        for kernel in op.ops:
            if (
                isinstance(kernel, tt.FuncOp)
                and kernel.visibility == "public"
                and kernel.body.blocks
            ):
                flatten_parameters(kernel)


def _diagnostic(kind: Attribute) -> str | None:
    if types.is_tensor(kind):
        shape, encoding = shape_of(kind), encoding_of(kind)
        if not shape or any(size.bit_count() != 1 for size in shape):
            return "a tile must have sizes, and each must be a power of two"
        if math.prod(shape) > MAX_TILE_ELEMENTS:
            return f"a tile may have at most {MAX_TILE_ELEMENTS} elements"
        if encoding is not None and lanes_and_warps(encoding) is None:
            return "this layout is not supported"
    element = element_of(kind)
    if isinstance(element, PointerType):
        legal = element.space in _GLOBAL_SPACES
        return _diagnostic(element.pointee) if legal else "only global memory can be pointed to"
    if isinstance(element, types.DescriptorType) and type(element_of(element.block)) is ForeignType:
        return "this type is not supported"
    ours = element.name.startswith(("tt.", "ttg.", "xe.")) and type(element) is not ForeignType
    return None if ours or element in _SCALARS else "this type is not supported"


def _legal_type(kind: Attribute) -> Attribute:
    element = element_of(kind)
    if isinstance(element, PointerType):
        return with_element(kind, PointerType(_legal_type(element.pointee)))
    return with_element(kind, i64) if isinstance(element, IndexType) else kind


class AdoptProgramSize(Pass):
    """Gives a module that does not state its lanes and warps those of its layouts."""

    name = "adopt-program-size"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in op.walk():
            for value in defined_by(inner):
                _adopt_program_size(inner, value.type)


PASSES = (Legalize(), AdoptProgramSize())


def _adopt_program_size(op: Operation, kind: Attribute) -> None:
    tile = kind.pointee if isinstance(kind, PointerType) else kind
    counts = lanes_and_warps(encoding_of(tile)) or ()
    for key, count in zip((module.THREADS_PER_WARP, module.NUM_WARPS), counts, strict=False):
        if (explicit := module.setting(op, key, count)) != count:
            message = f"{key} is {explicit} in this module, but {count} in {kind}"
            raise error_at(op, CompilationError, message)
        module.set_setting(op, key, count)


@rules.rule
def index_cast(op: input_only.IndexCastOp, build: Builder) -> Replacement:
    return build.resize(op.source, element_of(op.result), not op.name.endswith("ui"))


@rules.rule
def unsigned_ceiling(op: arith.BinaryOp, build: Builder) -> Replacement:
    if op.name != "arith.ceildivui":
        return None
    above = build.add(build.binary("divui", build.sub(op.lhs, 1), op.rhs), 1)
    return build.select(build.compare("eq", op.lhs, 0), op.lhs, above)


@rules.rule
def extended(op: input_only.ExtendedOp, build: Builder) -> Replacement:
    if op.name == "arith.addui_extended":
        total = build.add(op.lhs, op.rhs)
        return total, build.compare("ult", total, op.lhs)
    high = build.binary("mulhiui", op.lhs, op.rhs)
    if op.name == "arith.mulsi_extended":
        # A negative factor, read as unsigned, adds the other factor to the high half.
        for factor, other in ((op.lhs, op.rhs), (op.rhs, op.lhs)):
            high = build.sub(high, build.select(build.compare("slt", factor, 0), other, 0))
    return build.mul(op.lhs, op.rhs), high


@rules.rule
def classify(op: input_only.ClassifyOp, build: Builder) -> Replacement:
    wide = build.convert(op.source, types.f32) if bits_of(op.source) < 32 else op.source
    if op.name == "math.isnan":
        return build.compare("uno", wide, wide)
    predicate = "oeq" if op.name == "math.isinf" else "olt"
    return build.compare(predicate, build.math("absf", wide), math.inf)


@rules.rule
def clamp(op: input_only.ClampOp, build: Builder) -> Replacement:
    return build.value(tt.ClampFOp(op.source, op.low, op.high, nan=True))


@rules.rule
def broadcast_across_layouts(op: tt.BroadcastOp, build: Builder) -> Replacement:
    if encoding_of(op.result) == encoding_of(op.source):
        return None
    source = to_layout(op.source, encoding_of(op.result), build)
    return build.value(tt.BroadcastOp(source, shape_of(op.result)))


@rules.rule
def column_major(op: tt.DescriptorLoadOp | tt.DescriptorStoreOp, build: Builder) -> Replacement:
    if not ttig.is_transposed(op):
        return None
    if isinstance(op, tt.DescriptorStoreOp) or (rank := len(shape_of(op.result))) < 2:
        raise error_at(op, UnsupportedError, "only a load of a matrix can be column_major")
    order = (*range(rank - 2), rank - 1, rank - 2)
    stored = types.tensor(tuple(shape_of(op.result)[dim] for dim in order), element_of(op.result))
    load = build.insert(tt.DescriptorLoadOp(op.descriptor, op.offsets, stored))
    load.properties |= op.properties
    return to_layout(build.value(tt.TransOp(load.result, order)), encoding_of(op.result), build)


@rules.rule
def batched_block_load(op: ttig.BlockLoadOp, build: Builder) -> Replacement:
    if math.prod(shape_of(op.result)[:-2]) > 1 or len(op.operands) > 6:
        message = f"{op.name} with batches can be read, but not compiled or run"
        raise error_at(op, UnsupportedError, message)


@rules.rule
def grid_dependency(op: input_only.GridDependencyOp, build: Builder) -> Replacement:
    """Launches never overlap here."""
    return ()


@rules.rule
def boolean_access(op: tt.LoadOp | tt.StoreOp, build: Builder) -> Replacement:
    """A bool takes a byte in memory."""
    if types.pointee_of(op.pointer) != i1:
        return None
    pointer = build.value(tt.BitcastOp(op.pointer, PointerType(i8)))
    if isinstance(op, tt.StoreOp):
        build.insert(tt.StoreOp(pointer, build.cast("extui", op.value, i8), op.mask))
        return ()
    other = None if op.other is None else build.cast("extui", op.other, i8)
    load = build.insert(tt.LoadOp(pointer, op.mask, other))
    load.volatile = op.volatile
    return build.compare("ne", load.result, 0)


@rules.rule
def unsigned_loop(op: scf.ForOp, build: Builder) -> Replacement:
    """With their top bits flipped, unsigned numbers are in the order of signed ones."""
    if not op.unsigned:
        if (known := arith.constant_int(op.step)) is not None and known <= 0:
            raise error_at(op, CompilationError, f"scf.for needs a positive step, but has {known}")
        return None
    lower, upper, step = (build.resize(bound, i64, False) for bound in op.operands[:3])
    flip = -(1 << 63) if bits_of(op.lower) == 64 else 0

    def body(iv: SSAValue, *iter_args: SSAValue) -> list[SSAValue]:
        own = build.resize(build.xor(iv, flip), op.lower.type)
        return inline_block(op.body.block, [own, *iter_args], build)

    return build.loop(build.xor(lower, flip), build.xor(upper, flip), step, op.inits, body)
