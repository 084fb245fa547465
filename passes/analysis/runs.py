"""Runs of adjacent and of equal elements, in indices that are no polynomial of the position.

In `i % 128 + 4096 * (i // 128)` neither part is linear along the tile. But within each aligned
group of 128 the first counts up and the second stays the same, so the group is one run in memory.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from ...dialects import arith, tt
from ...dialects.types import bits_of, is_address, is_integer, is_tensor, shape_of
from .accesses import Access, Bound, access_of, same_sign_run
from .indices import IndexAnalysis
from .launch import is_never_zero
from .polynomials import Coordinate, Opaque, Poly, Symbol


class Run(NamedTuple):
    """Each aligned group of `length` elements is equal, or counts up from a multiple of that."""

    length: int
    counts: bool = False

    @property
    def equal(self) -> int:
        """The length of the groups whose elements are equal."""
        return 1 if self.counts else self.length


def divisor_multiple(analysis: IndexAnalysis, op: arith.BinaryOp) -> int:
    """A power of two that divides the divisor. Zero, though a multiple of all, keeps no runs."""
    multiple, (least, most) = analysis.multiple(op.rhs), analysis.interval(op.rhs)
    return multiple if multiple == 1 or least * most > 0 or is_never_zero(op, op.rhs) else 1


class Runs:
    """What it finds in an analysis that is not speculative needs no guard."""

    def __init__(self, analysis: IndexAnalysis) -> None:
        self.analysis = analysis
        self._known: dict[tuple[SSAValue, int], Run] = {}

    def access(self, pointer: SSAValue, mask: SSAValue | None) -> Access:
        """An access, cut down to one aligned group along some dimension if that is contiguous."""
        whole = access_of(self.analysis, pointer, mask)
        sides = [side for bound in whole.bounds for side in (bound.index, bound.limit)]
        polys = [whole.address, *whole.conditions, *sides]
        if not any(isinstance(s, Opaque) and s.dims for poly in polys for s in poly.symbols):
            return whole
        for dim, size in reversed(list(enumerate(whole.shape))):
            for limiting in (polys, polys[:1]):
                if (length := self._length(limiting, dim, size)) > 1:
                    group = self._group_of(whole, dim, length)
                    if group.contiguous_dim == dim:
                        return group
        return whole

    def of(self, value: SSAValue, dim: int) -> Run:
        """The runs of a tile along one of its dimensions."""
        if (value, dim) not in self._known:
            self._known[value, dim] = Run(1)
            # In order, so that a long chain of ops does not become a deep recursion.
            for earlier in _elementwise_before(value, self._known, dim):
                self._known[earlier, dim] = self._find(earlier, dim)
        return self._known[value, dim]

    # ---- Polynomials within one group ----

    def _of_symbol(self, symbol: Opaque, dim: int) -> Run:
        return self.of(symbol.value, symbol.at.index(dim))

    def _length(self, polys: Iterable[Poly], dim: int, size: int) -> int:
        opaque = (s for p in polys for s in p.symbols if isinstance(s, Opaque) and dim in s.dims)
        return min([size, *(self._of_symbol(symbol, dim).length for symbol in opaque)])

    def _grouped(self, poly: Poly, dim: int, length: int) -> Poly:
        """With the coordinate counted from the group's start, and new symbols for what is there."""
        position = Poly.of(Coordinate.along(dim, length))

        def split(symbol: Symbol) -> Poly | Symbol:
            if dim not in symbol.dims:
                return symbol
            key, (low, high) = (3, *symbol.key), symbol.interval
            if not isinstance(symbol, Opaque):
                start = Symbol(key, (0, high + 1 - length), length)
                return position + Poly.of(start) if high >= length else position
            if (run := self._of_symbol(symbol, dim)).length < length:
                return symbol
            first = replace(symbol, key=key, at=tuple(None if d == dim else d for d in symbol.at))
            if not run.counts:
                return first
            first = replace(first, interval=(low, high + 1 - length), multiple=length)
            return position + Poly.of(first)

        return poly.substituted(split) if dim in poly.dims else poly

    def _group_of(self, access: Access, dim: int, length: int) -> Access:
        def grouped(poly: Poly) -> Poly:
            return self._grouped(poly, dim, length)

        return Access(
            (*access.shape[:dim], length, *access.shape[dim + 1 :]),
            access.element_bytes,
            grouped(access.address),
            tuple(Bound(grouped(bound.index), grouped(bound.limit)) for bound in access.bounds),
            tuple(map(grouped, access.conditions)),
        )

    def _same_sign(self, polys: list[Poly], dim: int, size: int) -> int:
        if (length := self._length(polys, dim, size)) == 1:
            return 1
        return min([length, *(same_sign_run(self._grouped(p, dim, length), dim) for p in polys)])

    # ---- Values ----

    def _find(self, value: SSAValue, dim: int) -> Run:
        size, op = shape_of(value)[dim], value.owner
        if isinstance(op, tt.SplatOp) or arith.constant_bits(value) is not None:
            return Run(size)
        if is_integer(value) or is_address(value):
            form = self.analysis.form(value)
            if not any(isinstance(s, Opaque) and s.value is value for s in form.poly.symbols):
                tested = [] if self.analysis.speculative else list(form.conditions)
                length = self._length([form.poly], dim, self._same_sign(tested, dim, size))
                match length > 1 and self._grouped(form.poly, dim, length).along(dim):
                    case (_, stride) if stride == 0:
                        return Run(length)
                    case (start, stride) if stride == 1 and bits_of(value) >= 32:
                        return Run(min(length, start.multiple), counts=True)
                    case _:
                        pass
        if not isinstance(op, arith.ElementwiseOp | tt.LoadOp) or not _is_repeatable(op):
            return Run(1)
        runs = [self.of(x, dim) if is_tensor(x) else Run(size) for x in op.operands]
        equal = Run(min(run.equal for run in runs))
        return max(equal, self._through(op, runs, dim), key=lambda run: run.length)

    def _through(self, op: Operation, runs: list[Run], dim: int) -> Run:
        """What an op makes of an operand that counts up."""
        if isinstance(op, arith.SelectOp) and runs[1].counts and runs[2].counts:
            return Run(min(runs[0].equal, runs[1].length, runs[2].length), counts=True)
        if isinstance(op, arith.CastOp) and op.mnemonic in ("extsi", "extui"):
            return runs[0]
        if isinstance(op, arith.CmpIOp) and op.predicate not in ("eq", "ne"):
            # `x < y` changes between groups only, if y is the same multiple all through each.
            x, y = (0, 1) if op.predicate[1:] in ("lt", "ge") else (1, 0)
            if runs[x].counts:
                limit = min(runs[y].equal, self.analysis.multiple(op.operands[y]))
                return Run(min(runs[x].length, limit))
        if not isinstance(op, arith.BinaryOp) or not runs[0].counts:
            return Run(1)
        name, number, length = op.mnemonic, arith.constant_int(op.rhs), runs[0].length
        if name in ("divsi", "remsi") and self.analysis.interval(op.lhs)[0] < 0:
            return Run(1)  # rounding toward zero shifts the groups of negative numbers by one
        if name in ("divsi", "divui", "remsi", "remui"):
            multiple = divisor_multiple(self.analysis, op)
            return Run(min(length, runs[1].equal, multiple), name[0] == "r")
        if name in ("shrsi", "shrui") and number is not None and 0 <= number < bits_of(op.lhs):
            return Run(min(length, 1 << number))
        if name == "andi" and number is not None and number & 1:
            return Run(min(length, ~number & number + 1 or length), counts=True)
        if name in ("andi", "ori", "xori"):
            return Run(min(length, runs[1].equal, self.analysis.multiple(op.rhs)), name != "andi")
        return Run(1)


def _is_repeatable(op: arith.ElementwiseOp | tt.LoadOp) -> bool:
    """Whether equal operands give equal results."""
    if isinstance(op, tt.LoadOp):
        return is_tensor(op.pointer) and not op.volatile
    return not op.effects


def _elementwise_before(
    value: SSAValue, known: dict[tuple[SSAValue, int], Run], dim: int
) -> list[SSAValue]:
    """A value, after the unknown tiles of its shape that it is computed from."""
    found, pending = dict[SSAValue, None](), [value]
    while pending:
        op = pending[-1].owner
        operands = op.operands if isinstance(op, arith.ElementwiseOp) else ()
        missing = [x for x in operands if is_tensor(x) and x not in found and (x, dim) not in known]
        if missing:
            pending.append(missing[0])
        else:
            found[pending.pop()] = None
    return list(found)
