"""The one matrix product. A *step* loads a slice of K from both sides and adds its product.

All operands have the same leading axes. Then `a` is [M, K], `b` is [K, N], and the result [M, N].
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..runtime.jit import jit
from . import _formulas as formulas
from ._kit import Value, constexpr, tl
from ._maps import Tile, read
from ._operands import Operand, merged
from ._plans import Plan
from ._tiles import across, block, count_programs, down, load, locate, multiply, store, strided

ACTIVATIONS = (None, "relu", "gelu", "gelu_tanh")


class Block(NamedTuple):
    """The part of the product that a step computes."""

    batch: tuple[Value, ...]
    row: Value
    column: Value
    k: Value
    sizes: tuple[Value, ...]  # M, N, K
    tile: tuple[int, ...]  # along the same


def left(array: Value, at: Block, per: int = 1) -> Value:
    """A tile of [M, K / per]."""
    rows, ks = down(at.row, at.tile[0]), across(at.k // per, at.tile[2] // per)
    return load(array, (*at.batch, rows, ks), (rows < at.sizes[0]) & (ks < at.sizes[2] // per))


def right(array: Value, at: Block, per: int = 1) -> Value:
    """A tile of [K / per, N]."""
    ks, columns = down(at.k // per, at.tile[2] // per), across(at.column, at.tile[1])
    inside = (ks < at.sizes[2] // per) & (columns < at.sizes[1])
    return load(array, (*at.batch, ks, columns), inside)


def flipped(at: Block) -> Block:
    """With it, `left` loads from an [N, K] array."""
    (m, n, k), (rows, columns, depth) = at.sizes, at.tile
    return Block(at.batch, at.column, at.row, at.k, (n, m, k), (columns, rows, depth))


def dense(total: Value, at: Block, a: Value, b: Value) -> Value:
    return multiply(left(a, at), right(b, at), total)


@jit
def matmul(
    sources: Value,
    factors: Value,
    alpha: Value,
    c: Value,
    beta: Value,
    out: Value,
    sizes: Value,
    K: Value,
    STEP: constexpr,
    ACTIVATION: constexpr,
    TILE: constexpr,
    TAIL: constexpr,
    INDEX: constexpr,
):
    """activation(alpha * factors * product + beta * c), where factors and c broadcast."""
    corner = locate(sizes, INDEX, TILE[0], TILE[1])
    batch, row, column = corner[:-2], corner[-2], corner[-1]
    total = tl.zeros(TILE[:2], tl.float32)
    whole = K - K % TILE[2] if TAIL else K
    for k in range(0, whole, TILE[2]):
        total = STEP(total, Block(batch, row, column, k, (*sizes[-2:], K), TILE), *sources)
    if TAIL:
        last = Block(batch, row, column, whole, (*sizes[-2:], K), (*TILE[:2], TAIL))
        total = STEP(total, last, *sources)

    rows, columns = down(row, TILE[0]), across(column, TILE[1])
    coords, inside = (*batch, rows, columns), (rows < sizes[-2]) & (columns < sizes[-1])
    if alpha is not None:
        total *= alpha
    for n in tl.static_range(len(factors)):
        total *= read(factors[n], Tile(coords, sizes[-2:]))
    if c is not None:
        total += beta * read(c, Tile(coords, sizes[-2:]))
    if ACTIVATION is not None:
        total = ACTIVATION((0,), total)
    store(out, coords, total, inside)


class Tiling(NamedTuple):
    rows: int
    columns: int
    depth: int
    warps: int = 1
    tail: int = 0  # the depth of the last step, if that has its own


def tiling(
    plan: Plan, m: int, n: int, k: int, b: Operand, is_light: bool, batches: int = 1
) -> Tiling:
    """`b` is [K, N]. A product `is_light` if 16-bit tiles go from memory to the matrix unit."""
    along_k = abs(b.strides[-2]) < abs(b.strides[-1]) or n == 1
    if not plan.on_gpu:
        if m == 1 and along_k:  # long rows, since each ends with a sum across lanes
            depth = 2048 if k >= 2048 else block(k, 64, 256, 512)
            rest = k % depth if k > depth else 0  # masked-off elements cost as much as others
            return Tiling(1, 32, depth, tail=rest and block(rest, 64, 256, 512, 1024, 2048))
        if m == 1:
            return Tiling(1, block(n, 64, 256, 1024), 16)
        widest = 128 if batches * m * n < 1 << 19 else 256  # narrower, to give every core a program
        depth = 64 if 0 < k % 128 <= 64 else 128
        return Tiling(block(m, 4, 16, 32, 64, 128, 256), block(n, 16, 64, widest), depth)
    if m == 1:
        return Tiling(1, 16, 128, 8) if along_k else Tiling(1, 64, 32, 8)
    if not is_light:
        return Tiling(block(m, 16, 32) if m <= 64 else 64, 64, 32, 8)
    if m * n >= 1 << 22 and min(m, n) >= 256:
        return Tiling(256, 256, 32, 32)
    return Tiling(rows := block(m, 16, 64, 128), 128, 32, 8 if rows < 128 else 16)


def product(
    plan: Plan,
    step: Callable[..., Any],
    sources: Sequence[Any],
    out: Operand,
    depth: int,
    tile: Tiling,
    *,
    factors: Sequence[Operand] = (),
    alpha: float = 1.0,
    c: Operand | None = None,
    beta: float = 1.0,
    activation: str | None = None,
) -> None:
    """Launches it. The arrays among the sources have two axes after those that they share."""
    plan.launch(
        matmul,
        count_programs(out.shape, tile.rows, tile.columns),
        tuple(source_for(out, each) for each in sources),
        tuple(strided(factor.broadcast(out.shape)) for factor in factors),
        *(None if alpha == 1 else alpha, strided(c and c.broadcast(out.shape))),
        *(1 if beta == 1 else beta, strided(out), out.shape, depth),
        STEP=step,
        ACTIVATION=activation and getattr(formulas, activation),
        TILE=tuple(tile[:3]),
        TAIL=tile.tail,
        **matrix_options(plan, tile.warps),
    )


def source_for(out: Operand, value: Any) -> Any:
    """As a step takes it: an array gets the result's leading axes."""
    if not isinstance(value, Operand):
        return value
    return strided(value.broadcast((*out.shape[:-2], *value.shape[-2:])))


def matrix_options(plan: Plan, warps: int) -> dict[str, Any]:
    return {"num_warps": warps, "num_stages": 3, "grf_mode": "256"} if plan.on_gpu else {}


def as_rows(x: Operand, result: Operand) -> list[Operand]:
    """[..., K] and [..., N] as matrices, with as many of the leading axes as possible in M."""
    return merged([x, result], 0, x.rank - 1)
