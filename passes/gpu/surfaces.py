"""Finds the surface of which an access is a 2D block, and builds the test for 2D block IO."""

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from ...dialects.builder import Builder, Values
from ...dialects.types import i1, i32, i64
from ..analysis.accesses import Access
from ..analysis.guards import Emitter, Varying, can_test, varying_inside
from ..analysis.launch import ask, steps_of
from ..analysis.polynomials import ZERO, Coordinate, Opaque, Poly, Symbol, fails_somewhere, within
from ..rewriting import is_inside

_BASE_ALIGNMENT, _MIN_WIDTH, _MAX_SIDE, PITCH_MULTIPLE, _WORD = 64, 64, 1 << 24, 16, 4


class NoBlockIo(Exception):
    """Says why, in words for the kernel's author."""


@dataclass(frozen=True)
class Side:
    """One dimension of a 2D block, in elements. Only the origin may vary in a loop."""

    origin: Poly
    size: int
    limit: Poly | None  # None if the mask sets none
    may_exceed_row: bool = False  # the limit


@dataclass(frozen=True)
class SymbolicSurface:
    """An `xe.Surface` and a block in it, as polynomials."""

    base: Poly
    drift: Poly  # what the iterations add to the base, as when a loop goes over a batch or pages
    pitch: Poly
    rows: Side
    columns: Side
    element_bytes: int
    conditions: tuple[Poly, ...]


def axes_of(access: Access) -> tuple[int, int]:
    """The dimensions that would be the block's rows and columns."""
    column = access.contiguous_dim
    if column is None:
        raise NoBlockIo("no dimension is known to be contiguous")
    others = sorted(set(range(len(access.shape))) - {column}, key=lambda dim: -access.shape[dim])
    if not others or any(access.shape[dim] > 1 for dim in others[1:]):
        raise NoBlockIo("the tile does not have two dimensions")
    return others[0], column


def surface_of(access: Access, hoist_point: Operation) -> SymbolicSurface:
    """The surface whose sizes hold throughout `hoist_point`: the access, or a loop around it."""
    (row, column), size = axes_of(access), access.element_bytes
    varying = varying_inside(hoist_point)
    pitch = access.stride(row) if access.shape[row] > 1 else Poly.of(_MAX_SIDE)
    if pitch is None:
        raise NoBlockIo("its rows are gathered")
    if pitch.constant is not None and (pitch.constant < _MIN_WIDTH or pitch.constant % 16):
        raise NoBlockIo(f"its pitch is {pitch.constant} bytes, not a multiple of 16 from 64 up")
    sides, conditions = _bounded_sides(access, hoist_point)
    base = access.address - access.address.part(lambda symbol: isinstance(symbol, Coordinate))
    base -= (pages := _pages(base, hoist_point))
    strides = {row: pitch, column: Poly.of(size)}
    if column in sides:
        sides[column] = _counted_in_row(sides[column], base)
    for dim, side in sides.items():
        base -= side.origin * strides[dim]
    for dim, stride in strides.items():
        if dim not in sides:
            moving = base.part(varying) if dim == row else _along_rows(base, pitch, varying)
            sides[dim] = Side(moving.divided(stride), access.shape[dim], None)
            base -= sides[dim].origin * stride
    for side in sides.values():
        conditions += within(side.origin, (0, 1 << 30))
    drift = base.part(varying)
    fixed = [pitch, *(side.limit or ZERO for side in sides.values())]
    tested = [base, *conditions, *(side.origin for side in sides.values())]
    if any(poly.part(varying) != 0 for poly in fixed) or not can_test(fixed + tested, hoist_point):
        raise NoBlockIo("its addresses or its mask depend on a tile of data")
    if any(map(fails_somewhere, conditions)):
        raise NoBlockIo("part of the tile always lies before the start of its row or column")
    width = sides[column].limit
    if width is not None and (width.constant or _MIN_WIDTH) * size < _MIN_WIDTH:
        raise NoBlockIo(f"its rows are narrower than {_MIN_WIDTH} bytes")
    return SymbolicSurface(
        base - drift, drift + pages, pitch, sides[row], sides[column], size, tuple(conditions)
    )


def _counted_in_row(side: Side, address: Poly) -> Side:
    """In a page, `start + column < length` counts from the sequence's start and not the row's.

    That would make a row wider than the pitch. So what the address lacks moves to the limit.
    """
    terms = side.origin.terms.items()
    foreign = Poly({m: n for m, n in terms if m and m not in address.terms})
    if side.limit is None or foreign == 0:
        return side
    return Side(side.origin - foreign, side.size, side.limit - foreign, may_exceed_row=True)


def _made_inside(hoist_point: Operation) -> Varying:
    """The scalars that a loop loads or computes."""

    def is_made_inside(symbol: Symbol) -> bool:
        return isinstance(symbol, Opaque) and not symbol.at and is_inside(symbol.value, hoist_point)

    return is_made_inside


def _pages(base: Poly, hoist_point: Operation) -> Poly:
    """The terms by which such scalars move the base, if a guard before the loop is likely to show
    that they keep its alignment."""
    pages = base.part(_made_inside(hoist_point))
    parts = pages.linear(_made_inside(hoist_point))
    sizes = list(parts[1].values()) if parts else []
    is_fixed = all(size.part(varying_inside(hoist_point)) == 0 for size in sizes)
    is_likely = pages.multiple >= 2 * PITCH_MULTIPLE
    return pages if parts and is_fixed and is_likely and can_test(sizes, hoist_point) else ZERO


def _along_rows(base: Poly, pitch: Poly, varying: Varying) -> Poly:
    """The terms by which iterations move a tile a fixed distance that can lie within a row."""
    terms = base.part(varying).terms.items()
    return Poly({m: n for m, n in terms if len(m) == 1 and abs(n) < (pitch.constant or _MAX_SIDE)})


def _bounded_sides(access: Access, hoist_point: Operation) -> tuple[dict[int, Side], list[Poly]]:
    """A mask's upper bounds become the surface's edges. Its other parts must hold throughout."""
    sides, conditions = dict[int, Side](), list(access.conditions)
    edges: dict[int, Poly] = {}  # the slack of the bound that makes each side
    # Of two upper bounds, a group's own end is likely to be nearer than a constant.
    for bound in sorted(access.bounds, key=lambda bound: bound.limit.constant is not None):
        dim = min(bound.slack.dims, default=None)
        line = None if dim is None or len(bound.slack.dims) > 1 else bound.slack.along(dim)
        if dim is None or (line is not None and line[1] == 1):
            conditions.append(bound.slack)
        elif line is None or line[1] != -1:
            raise NoBlockIo("its mask is not one range for each dimension")
        elif dim in edges:
            conditions.append(bound.slack - edges[dim])
        else:
            edges[dim] = bound.slack
            # Rewrite `ks < K - k` as `k + ks < K`, so that the bound is loop-invariant.
            limit = bound.limit - bound.limit.part(varying_inside(hoist_point))
            sides[dim] = Side(limit - 1 - line[0], access.shape[dim], limit)
    return sides, conditions


def emit_block(
    surface: SymbolicSurface, hoist_point: Operation, access: Operation
) -> tuple[Values, SSAValue]:
    """A `plan.BlockOp`'s operands, and the guard under which they mean the access."""
    b, varying = Builder.before(hoist_point), varying_inside(hoist_point)
    emitter, size, made_inside = Emitter(b), surface.element_bytes, _made_inside(hoist_point)

    def extent(side: Side) -> SSAValue:
        if side.limit is not None and not side.may_exceed_row:
            return emitter.emit(side.limit)
        reach = b.sub(side.size, b.resize(emitter.lowest(-side.origin, varying), i64))
        return reach if side.limit is None else b.binary("minsi", reach, emitter.emit(side.limit))

    def between(value: SSAValue, low: int, high: int) -> SSAValue:
        return b.compare("ule", b.sub(value, low), high - low)

    # The base's low bits go into x and the width, which costs nothing in the loop.
    address = emitter.emit(surface.base)
    excess = b.and_(b.resize(address, i32), _BASE_ALIGNMENT - 1)
    if is_aligned := ask(hoist_point, steps_of(b.compare("eq", excess, 0))):
        excess = b.constant(0)
    columns, rows = extent(surface.columns), extent(surface.rows)
    pitch = emitter.emit(surface.pitch)
    width, narrow_pitch = b.add(b.mul(b.resize(columns, i32), size), excess), b.resize(pitch, i32)
    if surface.columns.limit is None:
        width = b.binary("maxsi", width, _MIN_WIDTH)
    in_words = [surface.base, surface.columns.origin * size]
    if not surface.columns.may_exceed_row:
        in_words.append((surface.columns.limit or ZERO) * size)
    guard = b.all(
        emitter.holds(surface.conditions, varying),
        between(columns, 1, _MAX_SIDE),
        between(rows, 1, _MAX_SIDE),
        between(pitch, 0, _MAX_SIDE),
        b.compare("sge", width, _MIN_WIDTH),
        b.compare("sle", width, narrow_pitch),
        b.compare("eq", b.and_(width, _WORD - 1), 0) if surface.columns.may_exceed_row else None,
        emitter.divides(_BASE_ALIGNMENT, surface.drift, lambda s: varying(s) or made_inside(s)),
        emitter.divides(PITCH_MULTIPLE, surface.pitch, varying),
        *(emitter.divides(_WORD, poly, varying) for poly in in_words),
    )
    guard = guard or b.constant(1, i1)
    start = address if is_aligned else b.and_(address, -_BASE_ALIGNMENT)
    height = b.resize(rows, i32)
    shift = b.shr(excess, size.bit_length() - 1)
    b = Builder.before(access)
    x, y = (Emitter(b).emit(side.origin, i32) for side in (surface.columns, surface.rows))
    base = b.add(start, Emitter(b).emit(surface.drift))
    return (base, width, height, narrow_pitch, b.add(x, shift), y), guard
