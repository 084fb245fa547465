"""Finds the matrix that an access is a window into, and builds the test for 2D block IO."""

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from ...dialects.builder import Builder, Values
from ...dialects.types import i32, i64
from ..analysis.accesses import Access
from ..analysis.guards import Emitter, Swept, can_test, swept_inside
from ..analysis.polynomials import ZERO, Coordinate, Poly, within

_BASE_ALIGNMENT, _MIN_WIDTH, _MAX_SIDE, _PITCH_MULTIPLE, _WORD = 64, 64, 1 << 24, 16, 4


class NoWindow(Exception):
    """Says why, in words for the kernel's author."""


@dataclass(frozen=True)
class Side:
    """One dimension of a window, in elements. Only the origin changes from trip to trip."""

    origin: Poly
    size: int
    limit: Poly | None  # None if the mask sets none


@dataclass(frozen=True)
class Matrix:
    base: Poly
    drift: Poly  # what the trips add to the base, as when a loop goes over a batch
    pitch: Poly
    rows: Side
    columns: Side
    element_bytes: int
    conditions: tuple[Poly, ...]


def axes_of(access: Access) -> tuple[int, int]:
    """The dimensions that would be the window's rows and columns."""
    column = access.contiguous_dim
    if column is None:
        raise NoWindow("no dimension is known to be contiguous")
    others = sorted(set(range(len(access.shape))) - {column}, key=lambda dim: -access.shape[dim])
    if not others or any(access.shape[dim] > 1 for dim in others[1:]):
        raise NoWindow("the tile does not have two dimensions")
    return others[0], column


def matrix_of(access: Access, anchor: Operation) -> Matrix:
    """The matrix whose sizes hold throughout `anchor`: the access, or a loop around it."""
    (row, column), swept, size = axes_of(access), swept_inside(anchor), access.element_bytes
    pitch = access.stride(row) if access.shape[row] > 1 else Poly.of(_MAX_SIDE)
    if pitch is None:
        raise NoWindow("its rows are gathered")
    if pitch.constant is not None and (pitch.constant < _MIN_WIDTH or pitch.constant % 16):
        raise NoWindow(f"its pitch is {pitch.constant} bytes, not a multiple of 16 from 64 up")
    sides, conditions = _bounded_sides(access, anchor)
    base = access.address - access.address.part(lambda atom: isinstance(atom, Coordinate))
    strides = {row: pitch, column: Poly.of(size)}
    for dim, side in sides.items():
        base -= side.origin * strides[dim]
    for dim, stride in strides.items():
        if dim not in sides:
            moving = base.part(swept) if dim == row else _along_rows(base, pitch, swept)
            sides[dim] = Side(moving.divided(stride), access.shape[dim], None)
            base -= sides[dim].origin * stride
    for side in sides.values():
        conditions += within(side.origin, (0, 1 << 30))
    drift = base.part(swept)
    fixed = [pitch, *(side.limit or ZERO for side in sides.values())]
    tested = [base, *conditions, *(side.origin for side in sides.values())]
    if any(poly.part(swept) != 0 for poly in fixed) or not can_test(fixed + tested, anchor):
        raise NoWindow("its addresses or its mask depend on a tile of data")
    width = sides[column].limit
    if width is not None and (width.constant or _MIN_WIDTH) * size < _MIN_WIDTH:
        raise NoWindow(f"its rows are narrower than {_MIN_WIDTH} bytes")
    return Matrix(base - drift, drift, pitch, sides[row], sides[column], size, tuple(conditions))


def _along_rows(base: Poly, pitch: Poly, swept: Swept) -> Poly:
    """The terms by which trips move a tile a fixed distance that can lie within a row."""
    terms = base.part(swept).terms.items()
    return Poly({m: n for m, n in terms if len(m) == 1 and abs(n) < (pitch.constant or _MAX_SIDE)})


def _bounded_sides(access: Access, anchor: Operation) -> tuple[dict[int, Side], list[Poly]]:
    """A mask's upper bounds become the matrix's edges. Its other parts must hold throughout."""
    sides, conditions = dict[int, Side](), list(access.conditions)
    for bound in access.bounds:
        dim = min(bound.slack.dims, default=None)
        line = None if dim is None or len(bound.slack.dims) > 1 else bound.slack.along(dim)
        if dim is None or (line is not None and line[1] == 1):
            conditions.append(bound.slack)
        elif line is None or line[1] != -1 or dim in sides:
            raise NoWindow("its mask is not one range for each dimension")
        else:
            # `ks < K - k` says the same as `k + ks < K`, whose limit stands still.
            limit = bound.limit - bound.limit.part(swept_inside(anchor))
            sides[dim] = Side(limit - 1 - line[0], access.shape[dim], limit)
    return sides, conditions


def emit_window(matrix: Matrix, anchor: Operation, access: Operation) -> tuple[Values, SSAValue]:
    """The window, and the guard before `anchor` under which it is valid and means the access."""
    b, swept, size = Builder.before(anchor), swept_inside(anchor), matrix.element_bytes
    emitter = Emitter(b)

    def extent(side: Side) -> SSAValue:
        if side.limit is not None:
            return emitter.emit(side.limit)
        return b.sub(side.size, b.resize(emitter.lowest(-side.origin, swept), i64))

    def between(value: SSAValue, low: int, high: int) -> SSAValue:
        return b.compare("ule", b.sub(value, low), high - low)

    # The base's low bits go into x and the width, which costs nothing in the loop.
    address = emitter.emit(matrix.base)
    excess = b.and_(b.resize(address, i32), _BASE_ALIGNMENT - 1)
    columns, rows, pitch = extent(matrix.columns), extent(matrix.rows), emitter.emit(matrix.pitch)
    width, narrow_pitch = b.add(b.mul(b.resize(columns, i32), size), excess), b.resize(pitch, i32)
    if matrix.columns.limit is None:
        width = b.binary("maxsi", width, _MIN_WIDTH)
    ends = [matrix.columns.origin, matrix.columns.limit or ZERO]
    guard = b.all(
        emitter.holds(matrix.conditions, swept),
        between(columns, 1, _MAX_SIDE),
        between(rows, 1, _MAX_SIDE),
        between(pitch, 0, _MAX_SIDE),
        b.compare("sge", width, _MIN_WIDTH),
        b.compare("sle", width, narrow_pitch),
        emitter.divides(_BASE_ALIGNMENT, matrix.drift, swept),
        emitter.divides(_PITCH_MULTIPLE, matrix.pitch, swept),
        *(emitter.divides(_WORD, poly, swept) for poly in (matrix.base, *(n * size for n in ends))),
    )
    assert guard is not None
    start, height = b.and_(address, -_BASE_ALIGNMENT), b.resize(rows, i32)
    shift = b.shr(excess, size.bit_length() - 1)
    b = Builder.before(access)
    x, y = (Emitter(b).emit(side.origin, i32) for side in (matrix.columns, matrix.rows))
    base = b.add(start, Emitter(b).emit(matrix.drift))
    return (base, width, height, narrow_pitch, b.add(x, shift), y), guard
