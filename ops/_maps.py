"""The two kernels that apply a formula: to each element, and to each row as a whole.

A formula is a plain function of tiles, which returns a tile or a tuple with one for each output.
It must have a name of its own at the top of a module, since that is what the kernel cache keys on.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple, cast

import numpy as np

from ..runtime.jit import jit
from ._kit import INFINITY, Value, constexpr, tl
from ._operands import Operand, merged
from ._plans import Plan
from ._tiles import (
    Strided,
    across,
    addresses,
    block,
    count_programs,
    down,
    is_constant,
    locate,
    power_of_2,
    strided,
    widened,
)

Formula = Callable[..., Any]


class Double(NamedTuple):
    """An f64 argument, which a launch would round to f32 if it came as a float."""

    bits: Value


def scalar(value: float, element: str) -> Any:
    """A number for a formula on arrays of this type."""
    return Double(np.float64(value).view(np.int64)) if element == "fp64" else float(value)


class Tile(NamedTuple):
    coords: tuple[Value, ...]
    limits: tuple[Value, ...]  # of its rows and its columns
    index: Value = None  # loaded from an index array, for operands that it chooses from


def _tile(corner: Value, column: Value, sizes: Value, rows: int, columns: int) -> Tile:
    return Tile((*corner[:-2], down(corner[-2], rows), across(column, columns)), sizes[-2:])


def _inside(tile: Tile, axes: Sequence[int]) -> Value:
    inside = tl.full((1, 1), True, tl.int1)
    for axis in axes:
        inside = inside & (tile.coords[axis] < tile.limits[axis])
    return inside


def _access(operand: Strided, tile: Tile) -> tuple[Value, Value]:
    """Pointers and a mask. Along an axis that an operand is broadcast on, they have one element."""
    pointers = addresses(operand, tile.coords)
    if operand.index_stride is not None:
        pointers = pointers + tile.index * operand.index_stride
    inside = _inside(tile, [axis for axis in (-2, -1) if not is_constant(operand.strides[axis], 0)])
    pointers, inside = tl.broadcast(pointers, inside)
    if operand.pair_stride is None:
        return pointers, inside
    both = tl.arange(0, 2)[None, None, :] * operand.pair_stride
    return tl.broadcast(pointers[:, :, None] + both, inside[:, :, None])


def read(operand: Any, tile: Tile) -> Value:
    if isinstance(operand, Double):
        return operand.bits.to(tl.float64, bitcast=True)
    if not isinstance(operand, Strided):
        return operand
    if operand.data is None:
        return addresses(operand, tile.coords)
    value = widened(tl.load(*_access(operand, tile)))
    return value if operand.pair_stride is None else tl.split(value)


def _write(outputs: Sequence[Strided], results: Any, tile: Tile, adds: bool = False) -> None:
    several = cast(Any, results) if isinstance(results, tuple) else (results,)
    for output, result in zip(outputs, several, strict=True):
        value = result if output.pair_stride is None else tl.join(*result)
        value = tl.cast(value, output.data.dtype.element_ty)
        pointers, inside = _access(output, tile)
        if adds:
            inside = _inside(tile, (-2, -1))
            tl.atomic_add(tl.broadcast_to(pointers, inside.shape), value, inside, sem="relaxed")
        else:
            tl.store(pointers, value, inside)


@jit
def each_element(
    inputs: Value,
    outputs: Value,
    sizes: Value,
    indices: Value,
    limit: Value,
    FORMULA: constexpr,
    ADDS: constexpr,
    ROWS: constexpr,
    COLUMNS: constexpr,
    INDEX: constexpr,
):
    corner = locate(sizes, INDEX, ROWS, COLUMNS)
    tile = _tile(corner, corner[-1], sizes, ROWS, COLUMNS)
    if indices is not None:
        index = read(indices, tile)
        if index.numel == 1:  # as a scalar, it leaves the accesses affine
            index = tl.max(index)
        is_valid = (index >= 0) & (index < limit)
        tl.device_assert(is_valid, "an index is out of range")
        tile = Tile(tile.coords, tile.limits, tl.where(is_valid, index, 0).to(INDEX))
    _write(outputs, FORMULA(*[read(each, tile) for each in inputs]), tile, ADDS)


class Row:
    """A row formula's first argument. Its reductions give one column.

    A row longer than a tile is walked once for each reduction, with the earlier ones `known`.
    """

    def __init__(self, tile: Tile, known: Sequence[Value]) -> None:
        self.length = tile.limits[1]
        self.parts: list[tuple[Value, Any, float]] = []
        self._inside, self._known = _inside(tile, (-2, -1)), known

    def _reduce(self, x: Value, reduce: Any, combine: Any, neutral: float) -> Value:
        if len(self.parts) < len(self._known):
            part = self._known[len(self.parts)]
        else:
            part = reduce(tl.where(self._inside, x, neutral), 1, keep_dims=True)
        self.parts.append((part, combine, neutral))
        return part

    def sum(self, x: Value) -> Value:
        return self._reduce(x, tl.sum, tl.add, 0.0)

    def mean(self, x: Value) -> Value:
        return self.sum(x) / self.length

    def max(self, x: Value) -> Value:
        return self._reduce(x, tl.max, tl.maximum, -INFINITY)


def _evaluate(formula: Formula, inputs: Value, tile: Tile, known: Value) -> tuple[Any, Any]:
    """The results, and the reductions. The compiler drops whichever is not used."""
    row = Row(tile, known)
    results = formula(row, *[read(each, tile) for each in inputs])
    return results, tuple(row.parts)


@jit
def each_row(
    inputs: Value,
    outputs: Value,
    sizes: Value,
    FORMULA: constexpr,
    LONG: constexpr,
    ROWS: constexpr,
    COLUMNS: constexpr,
    INDEX: constexpr,
):
    corner = locate(sizes, INDEX, ROWS, None)
    first = _tile(corner, 0, sizes, ROWS, COLUMNS)
    results, reductions = _evaluate(FORMULA, inputs, first, ())
    if LONG:
        known: Value = ()
        for n in tl.static_range(len(reductions)):
            part, combine, neutral = reductions[n]
            total = tl.full(part.shape, neutral, part.dtype)
            for column in range(0, sizes[-1], COLUMNS):
                tile = _tile(corner, column, sizes, ROWS, COLUMNS)
                total = combine(total, _evaluate(FORMULA, inputs, tile, known)[1][n][0])
            known = (*known, total)
        for column in range(0, sizes[-1], COLUMNS):
            tile = _tile(corner, column, sizes, ROWS, COLUMNS)
            _write(outputs, _evaluate(FORMULA, inputs, tile, known)[0], tile)
    else:
        _write(outputs, results, first)


def _arranged(
    values: Sequence[Any], arrange: Callable[[list[Operand]], list[Operand]]
) -> tuple[list[Operand], tuple[Any, ...]]:
    """Rearranges the arrays among the values together. Gives them, and all as a kernel takes it."""
    arrays = arrange([each for each in values if isinstance(each, Operand)])
    rest = iter(arrays)
    return arrays, tuple(strided(next(rest)) if isinstance(v, Operand) else v for v in values)


def _runs_down(operand: Operand) -> bool:
    """Whether its memory runs along the rows' axis."""
    return 0 < abs(operand.strides[-2]) < abs(operand.strides[-1])


def map_elements(
    plan: Plan,
    formula: Formula,
    inputs: Sequence[Any],
    outputs: Sequence[Operand],
    index: tuple[Operand, int] | None = None,
    adds: bool = False,
) -> None:
    """Inputs broadcast to the outputs. With `adds`, to each other, and outputs are added to."""
    shape = inputs[0].shape if adds else outputs[0].shape
    indices, limit = index or (None, None)
    if not prod(shape):
        return

    def arrange(arrays: list[Operand]) -> list[Operand]:
        arrays = merged([each.broadcast(shape) for each in arrays], 0, len(shape))
        return [each.unsqueezed(0) if each.rank == 1 else each for each in arrays]

    arrays, (chooser, *passed) = _arranged([indices, *outputs, *inputs], arrange)
    sizes = arrays[0].shape
    is_turned = any(map(_runs_down, arrays))
    elements = 1024 if plan.on_gpu else 4096 if is_turned else 16384
    widest = (32 if plan.on_gpu else 64) if is_turned else elements
    is_flat = sizes[-2] == 1 < sizes[-1]  # one kernel then serves every length
    columns = elements if is_flat else min(power_of_2(sizes[-1]), widest)
    heights = (16, 32, 64, elements) if plan.on_gpu else (1, 4, 16, 32, 64, elements)
    rows = 1 if sizes[-2] == 1 else min(elements // columns, block(sizes[-2], *heights))
    is_gathered = chooser and arrays[0].strides[-2]
    if columns >= ((512 if plan.on_gpu else 128) if is_gathered else 2048):
        rows = 1
    plan.launch(
        each_element,
        count_programs(sizes, rows, columns),
        *(tuple(passed[len(outputs) :]), tuple(passed[: len(outputs)]), sizes, chooser, limit),
        FORMULA=formula,
        ADDS=adds,
        ROWS=rows,
        COLUMNS=columns,
        num_warps=max(rows * columns // 128, 1) if plan.on_gpu else 1,
        debug=bool(index and not plan.index_on_host),
    )


def map_rows(
    plan: Plan, formula: Formula, inputs: Sequence[Any], outputs: Sequence[Operand]
) -> None:
    """All broadcast to the first input. An output whose last size is 1 takes a value for a row."""
    shape = inputs[0].shape
    if not any(prod(each.shape) for each in outputs):
        return

    def arrange(arrays: list[Operand]) -> list[Operand]:
        return merged([each.broadcast(shape) for each in arrays], 0, len(shape) - 1)

    arrays, passed = _arranged([*outputs, *inputs], arrange)
    sizes = arrays[0].shape
    elements, longest = (1024, 4096) if plan.on_gpu else (2048, 16384)
    if _runs_down(arrays[len(outputs)]):
        elements, longest = (1024, 16) if plan.on_gpu else (8192, 32)
    columns = min(power_of_2(sizes[-1]), longest)
    rows = 1 if sizes[-2] == 1 else min(max(elements // columns, 1), block(sizes[-2], 16, 256))
    if columns >= 512 and not plan.on_gpu:  # with more, weights are first copied to a buffer
        rows = 1
    plan.launch(
        each_row,
        count_programs(sizes[:-1], rows),
        *(passed[len(outputs) :], passed[: len(outputs)], sizes),
        FORMULA=formula,
        LONG=sizes[-1] > columns,
        ROWS=rows,
        COLUMNS=columns,
        num_warps=max(rows * columns // 128, 1) if plan.on_gpu else 1,
    )


def identity(x: Value) -> Value:
    return x
