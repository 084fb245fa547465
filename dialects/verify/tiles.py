"""The rules of the ops that rearrange, combine and multiply tiles.

Where an op changes a tile's shape, its result may have any layout.
"""

from xdsl.ir import Attribute, SSAValue

from .. import tt, ttg, ttig
from ..encodings import DotOperandAttr, DpasAttr
from ..types import (
    bits_of,
    element_of,
    encoding_of,
    i1,
    i8,
    i32,
    is_tensor,
    length_of,
    shape_of,
    with_element,
)
from .common import need_end
from .rules import (
    FLOAT,
    INTEGER,
    check,
    kind_of,
    need,
    need_alike,
    need_axis,
    need_kind,
    need_order,
    need_tile,
    need_type,
    need_types,
)


@check
def make_range(op: tt.MakeRangeOp) -> None:
    need(op.start < op.end, "its start below its end", op.start, op.end)
    need_tile(op.result, "result", [op.end - op.start], i32)


@check
def rearrange(op: tt.RearrangeOp) -> None:
    source, result = op.source, op.result
    need(element_of(source) == element_of(result), "one element type", source, result)
    wanted = not isinstance(op, tt.SplatOp), not isinstance(op, tt.UnsplatOp)
    roles = ["a tile" if tile else "a scalar" for tile in wanted]
    takes_tile = is_tensor(source) if wanted[0] else bool(shape_of(source))
    need((takes_tile, is_tensor(result)) == wanted, " and ".join(roles), source, result)
    if isinstance(op, tt.ReshapeOp | tt.UnsplatOp):
        need(
            length_of(source) == length_of(result), "as many elements on both sides", source, result
        )
    if isinstance(op, ttg.ConvertLayoutOp):
        need_tile(result, "result", shape_of(source), element_of(source))


@check
def broadcast(op: tt.BroadcastOp) -> None:
    old, new = shape_of(op.source), shape_of(op.result)
    fits = len(old) == len(new) and all(n in (1, m) for n, m in zip(old, new, strict=True))
    need(fits, "to change only sizes of 1", op.source, op.result)
    alike = (encoding_of(op.source) is None) == (encoding_of(op.result) is None)
    need(alike, "a layout on both sides or on neither", op.source, op.result)


@check
def expand_dims(op: tt.ExpandDimsOp) -> None:
    shape = shape_of(op.source)
    need_axis(op.axis, len(shape) + 1)
    need_tile(op.result, "result", (*shape[: op.axis], 1, *shape[op.axis :]), element_of(op.source))


@check
def transpose(op: tt.TransOp) -> None:
    shape = shape_of(op.source)
    need_order(op.order, len(shape))
    need_tile(op.result, "result", [shape[dim] for dim in op.order], element_of(op.source))


@check
def join(op: tt.JoinOp) -> None:
    need_type(op.rhs, op.lhs, "second operand")
    need_tile(op.result, "result", (*shape_of(op.lhs), 2), element_of(op.lhs))


@check
def split(op: tt.SplitOp) -> None:
    shape = shape_of(op.source)
    need(shape[-1:] == (2,), "a last dimension of 2", op.source)
    need_type(op.rhs, op.lhs, "second result")
    fits = shape_of(op.lhs) == shape[:-1] and element_of(op.lhs) == element_of(op.source)
    need(fits, "results like its operand without the last dimension", op.source, op.lhs)


@check
def concatenate(op: tt.CatOp) -> None:
    need(shape_of(op.lhs), "tiles", op.lhs)
    need_type(op.rhs, op.lhs, "second operand")
    rows, *rest = shape_of(op.lhs)
    need_tile(op.result, "result", (2 * rows, *rest), element_of(op.lhs))


def need_indices(indices: SSAValue, axis: int, shape: tuple[int, ...]) -> None:
    need_kind(indices, "indices", INTEGER)
    need_axis(axis, len(shape))
    own = shape_of(indices)
    fits = (
        len(own) == len(shape) and own[:axis] + own[axis + 1 :] == shape[:axis] + shape[axis + 1 :]
    )
    need(fits, f"indices of the shape {list(shape)}, except along its axis", indices)


@check
def gather(op: tt.GatherOp) -> None:
    need_indices(op.indices, op.axis, shape_of(op.source))
    need_type(op.result, with_element(op.indices, element_of(op.source)), "result")


@check
def histogram(op: tt.HistogramOp) -> None:
    for tile, role in ((op.source, "operand"), (op.result, "result")):
        need_kind(tile, role, INTEGER)
        need(shape_of(tile), f"a tile as its {role}", tile)
    need(len(shape_of(op.result)) == 1, "a result of one dimension", op.result)
    need_type(op.mask, with_element(op.source, i1), "mask")


@check
def combine(op: tt.CombiningOp) -> None:
    need(op.sources and len(op.results) == len(op.sources), "operands, and a result for each")
    shape, elements = shape_of(op.sources[0]), [element_of(source) for source in op.sources]
    need_axis(op.axis, len(shape))
    for source, result in zip(op.sources, op.results, strict=True):
        need_alike(source, op.sources[0], "operand")
        need_alike(result, op.results[0], "result")
        if isinstance(op, tt.ScanOp):
            need_type(result, source, "result")
        elif len(shape) == 1:
            need_type(result, element_of(source), "result")
        else:
            need_tile(result, "result", shape[: op.axis] + shape[op.axis + 1 :], element_of(source))
    need_types(op.combiner.block.args, elements * 2, "region's arguments")
    end = need_end(op.combiner, tt.ScanReturnOp if isinstance(op, tt.ScanOp) else tt.ReduceReturnOp)
    need_types(end.operands, elements, "region's results")


@check
def map_elementwise(op: tt.MapElementwiseOp) -> None:
    need(op.sources and op.body.blocks, "operands and a body")
    for tile in (*op.sources, *op.results):
        need_alike(tile, op.sources[0], "operand or result")
    fits = op.pack > 0 and length_of(op.sources[0]) % op.pack == 0
    need(fits, "a pack that divides its number of elements", op.pack)
    inputs, outputs = (
        [element_of(tile) for tile in tiles for _ in range(op.pack)]
        for tiles in (op.sources, op.results)
    )
    need_types(op.body.blocks[0].args, inputs, "region's arguments")
    for block in op.body.blocks:
        if isinstance(block.last_op, tt.MapElementwiseReturnOp):
            need_types(block.last_op.values, outputs, "region's results")


# ---- Dots ----


def _need_product(a: list[int], b: list[int], op: tt.DotOp | tt.DotScaledOp) -> None:
    need(a[:-2] == b[:-2] and a[-1] == b[-2], "shapes that can be multiplied", a, b)
    need_tile(op.c, "accumulator", [*a[:-1], b[-1]], element_of(op.c))
    need_type(op.result, op.c, "result")
    for index, operand in enumerate((op.a, op.b)):
        if isinstance(layout := encoding_of(operand), DotOperandAttr):
            need(layout.data.index == index, f"opIdx = {index} on operand {index}", operand)


def _shapes(op: tt.DotOp | tt.DotScaledOp) -> tuple[list[int], list[int]]:
    a, b = list(shape_of(op.a)), list(shape_of(op.b))
    need(len(a) == len(b) and len(a) in (2, 3), "two or three dimensions", op.a, op.b)
    return a, b


@check
def dot(op: tt.DotOp) -> None:
    _need_product(*_shapes(op), op)
    need_kind(op.a, "operands", INTEGER, FLOAT)
    alike = kind_of(op.a) == kind_of(op.b) and bits_of(op.a) == bits_of(op.b)
    need(alike, "operands of one kind and width", op.a, op.b)
    need_kind(op.c, "accumulator", *([FLOAT] if kind_of(op.a) == FLOAT else [INTEGER, FLOAT]))
    if isinstance(layout := encoding_of(op.c), DpasAttr):
        # FP8 may go through the engine as 16-bit values.
        width = 32 // layout.data.ops_per_channel
        fits = bits_of(op.a) == width or (width == 16 and bits_of(op.a) == 8)
        need(fits, f"{width}-bit operands for opsPerChan = {32 // width}", element_of(op.a))


def _need_format(operand: SSAValue, name: str) -> None:
    width = 16 if name in ("bf16", "fp16") else 8
    need(
        kind_of(operand) and bits_of(operand) == width, f"{width}-bit elements for {name}", operand
    )


@check
def scaled_dot(op: tt.DotScaledOp) -> None:
    a, b = _shapes(op)
    sides = [
        (op.a, a, op.a_format, op.a_scale, -1 if op.a_k_pack else -2),
        (op.b, b, op.b_format, op.b_scale, -2 if op.b_k_pack else -1),
    ]
    for operand, shape, name, _, packed in sides:
        _need_format(operand, name)
        shape[packed] *= 2 if name == "e2m1" else 1
    _need_product(a, b, op)
    need_kind(op.c, "accumulator", FLOAT)
    for scale, rows in ((op.a_scale, a[-2]), (op.b_scale, b[-1])):
        if scale is not None:
            shape = shape_of(scale)
            fits = shape[:-1] == (*a[:-2], rows) and a[-1] % shape[-1] == 0
            need(fits, f"a scale of {rows} rows whose columns divide K = {a[-1]}", scale)
            need_kind(scale, "scale", INTEGER, FLOAT)


def _doubled(source: SSAValue, axis: int) -> list[int]:
    return [size << (dim == axis) for dim, size in enumerate(shape_of(source))]


def _need_unpacked(op: ttg.Fp4ToFpOp | ttig.UpcastMxfpOp, axis: int, element: Attribute) -> None:
    need(element_of(op.source) == i8, "pairs of e2m1 values in i8", op.source)
    need_tile(op.result, "result", _doubled(op.source, axis), element)


@check
def unpack_fp4(op: ttg.Fp4ToFpOp) -> None:
    need_axis(op.axis, len(shape_of(op.source)))
    need_kind(op.result, "result", FLOAT)
    _need_unpacked(op, op.axis, element_of(op.result))


@check
def upcast(op: ttig.UpcastMxfpOp) -> None:
    need_kind(op.result, "result", FLOAT)
    _need_format(op.source, op.format)
    shape, layout = shape_of(op.result), encoding_of(op.result)
    need(len(shape) in (2, 3), "two or three dimensions", op.result)
    is_b = isinstance(layout, DotOperandAttr) and layout.data.index == 1
    k_dim = len(shape) - 1 - is_b
    if op.format == "e2m1":
        _need_unpacked(op, k_dim, element_of(op.result))
    else:
        need_tile(op.result, "result", shape_of(op.source), element_of(op.result))
    need_tile(op.scale, "scale", (*shape[:k_dim], *shape[k_dim + 1 :], shape[k_dim] // 32), i8)
