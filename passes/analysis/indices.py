"""Index analysis: every integer or pointer, scalar or tile, as a polynomial.

In `x + (pid * 64 + arange(0, 64))[:, None] * n`, with x pointing to f32, the element at
coordinate c lies at `x + 256*pid*n + 4*n*c`, provided that the i32 offset did not wrap.
Strides, alignment, contiguity and the reach of masks are all read from such forms.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import gcd

from xdsl.ir import Operation, SSAValue

from ...dialects import arith, scf, tt, ttg
from ...dialects.hints import divisibility
from ...dialects.types import (
    bits_of,
    bytes_of,
    is_address,
    is_integer,
    is_pointer,
    is_tensor,
    pointee_of,
    shape_of,
)
from ..rewriting import blocks_of, is_inside
from .polynomials import (
    MAX_MULTIPLE,
    Coordinate,
    Interval,
    Iteration,
    Opaque,
    Poly,
    Symbol,
    signed_interval,
    within,
)

_MAX_TERMS, _MAX_DEGREE, _MAX_CONDITIONS = 24, 6, 32
#: Two i64 values in this interval can be subtracted without wrapping, and it leaves a guard the
#: room to test that over a whole tile and loop.
_COMPARABLE = signed_interval(59)


@dataclass(frozen=True)
class Form:
    """A value of n bits equals `poly` modulo 2^n, wherever each condition is at least zero.

    A condition is evaluated in 64 bits, with wrapping, and read as signed.
    """

    poly: Poly
    conditions: tuple[Poly, ...] = ()

    def given(self, *conditions: Poly) -> "Form":
        return Form(self.poly, tuple(dict.fromkeys(self.conditions + conditions)))

    def combined(self, other: "Form", how: Callable[[Poly, Poly], Poly]) -> "Form":
        return Form(how(self.poly, other.poly), self.conditions).given(*other.conditions)


class IndexAnalysis:
    """The forms of all values inside `root`.

    A speculative analysis states more, under more conditions, for a user that will test them:
    `i % n` is i, and scalars do not wrap. Otherwise a failed condition only ever means that a
    tile's element is off by a multiple of 2^32, so that alignment holds regardless.
    """

    def __init__(self, root: Operation, speculative: bool = True) -> None:
        self.speculative = speculative
        self._forms: dict[SSAValue, Form] = {}
        self._numbers: dict[SSAValue | Operation, int] = {}
        self.visit(root)

    def form(self, value: SSAValue) -> Form:
        if value not in self._forms:
            self._forms[value] = self.opaque(value)
        return self._forms[value]

    def exact(self, value: SSAValue, is_signed: bool = True) -> Form:
        """A form whose polynomial is the value itself, so that it can be widened or compared."""
        form, bits = self.form(value), bits_of(value)
        low, high = _COMPARABLE if bits == 64 else signed_interval(bits)
        needed = within(form.poly, (low if is_signed else 0, high))
        worth_it = self.speculative or (form.poly.dims and bits >= 32 and is_signed)
        if not needed or worth_it:
            return form.given(*needed)
        uniform = not any(poly.dims for poly in (form.poly, *form.conditions))
        opaque = self.opaque(value, self.multiple(value), uniform=uniform)
        return opaque.given(*within(opaque.poly, (low if is_signed else 0, high)))

    def multiple(self, value: SSAValue) -> int:
        """A power of two that divides every element, whatever becomes of the conditions."""
        form = self.form(value)
        return 1 if self.speculative and form.conditions else form.poly.multiple

    def interval(self, value: SSAValue) -> Interval:
        """Holds every element, read as signed, whatever becomes of the conditions."""
        return _clamped(self.form(value), *signed_interval(bits_of(value)))

    def opaque(
        self,
        value: SSAValue,
        multiple: int = 1,
        interval: Interval | None = None,
        uniform: bool = False,
    ) -> Form:
        sizes = enumerate(shape_of(value))
        at = tuple(dim if size > 1 and not uniform else None for dim, size in sizes)
        low, high = interval or signed_interval(bits_of(value))
        multiple = gcd(multiple, MAX_MULTIPLE)
        opaque = Opaque(
            (0, self._number(value)), (low, high - high % multiple), multiple, value, at
        )
        return Form(Poly.of(_reindexed(opaque, at)))

    def _number(self, item: SSAValue | Operation) -> int:
        return self._numbers.setdefault(item, len(self._numbers))

    def visit(self, op: Operation) -> None:
        """Finds the forms in and of an op, which may have been built since the analysis."""
        if isinstance(op, tt.FuncOp) and op.body.blocks:
            for n, argument in enumerate(op.body.blocks[0].args):
                if _is_index(argument):
                    hint = gcd(MAX_MULTIPLE, *divisibility(op.attributes_of(n)))
                    self._forms[argument] = self.opaque(argument, max(hint, _natural(argument)))
        elif isinstance(op, scf.ForOp | scf.WhileOp):
            self._enter_loop(op)
        for block in blocks_of(op):
            for inner in block.ops:
                self.visit(inner)
        if isinstance(op, scf.IfOp):
            for setters, (result,) in scf.carried_values(op):
                if _is_index(result):
                    multiples = (self.multiple(end.operands[n]) for end, n in setters)
                    self._forms[result] = self.opaque(result, gcd(*multiples))
        elif len(op.results) == 1 and _is_index(op.results[0]):
            self._forms[op.results[0]] = self._checked(op, self._derive(op))

    def _checked(self, op: Operation, form: Form | None) -> Form:
        """Gives up on forms that grow large, and applies the op's hint."""
        result = op.results[0]
        hint = 1 if is_tensor(result) else gcd(MAX_MULTIPLE, *divisibility(op.attributes))
        if (
            form is None
            or len(form.poly.terms) > _MAX_TERMS
            or len(form.conditions) > _MAX_CONDITIONS
            or any(len(m) > _MAX_DEGREE or abs(c) >> 64 for m, c in form.poly.terms.items())
        ):
            return self.opaque(result, max(hint, _natural(result)))
        if hint > form.poly.multiple and not self.speculative:
            return self.opaque(result, hint)
        return form

    def _enter_loop(self, loop: scf.ForOp | scf.WhileOp) -> None:
        """An iter_arg that only adds fixed amounts has a closed form, or else a known factor."""
        iteration = None
        if isinstance(loop, scf.ForOp):
            lower, upper, step = (self.form(v) for v in (loop.lower, loop.upper, loop.step))
            low, high = signed_interval(bits_of(loop.induction_var))
            span = _clamped(upper, low, high)[1] - 1 - _clamped(lower, low, high)[0]
            last = max(span, 0) // max(arith.constant_int(loop.step) or 1, 1)
            iteration = Form(Poly.of(Iteration((1, self._number(loop)), (0, last), 1, loop)))
            advance = iteration.combined(step, Poly.__mul__)
            self._forms[loop.induction_var] = lower.combined(advance, Poly.__add__)
        for setters, values in scf.carried_values(loop):
            owner, position = setters[0]
            if owner is not loop or not _is_index(values[0]):
                continue
            init, (end, n) = loop.operands[position], setters[1]
            step = self._advance(loop, values[0], end.operands[n])
            if step is not None and iteration is not None:
                advance = iteration.combined(step, Poly.__mul__)
                self._forms[values[0]] = self.form(init).combined(advance, Poly.__add__)
            if step is not None and not (self.speculative and step.conditions):
                multiple = gcd(self.multiple(init), step.poly.multiple)
                for iter_arg in [*values, *_passed_on(loop, values[0])]:
                    self._forms.setdefault(iter_arg, self.opaque(iter_arg, multiple))

    def _advance(self, loop: Operation, iter_arg: SSAValue, final: SSAValue) -> Form | None:
        """What one iteration adds to an iter_arg, if that is the same in every iteration."""
        total = Form(Poly.of(0))
        while final is not iter_arg and final not in _passed_on(loop, iter_arg):
            op = final.owner
            if not isinstance(op, Operation) or op.name not in _STEPS:
                return None
            final, amount = op.operands
            if op.name == "arith.addi" and is_inside(amount, loop):
                final, amount = amount, final
            if is_inside(amount, loop):
                return None
            step = self._offset(op) if isinstance(op, tt.AddPtrOp) else self.form(amount)
            total = total.combined(step, _STEPS[op.name])
        return total

    def _offset(self, op: tt.AddPtrOp) -> Form:
        offset = self.form(op.offset) if bits_of(op.offset) == 64 else self.exact(op.offset)
        return replace(offset, poly=offset.poly * bytes_of(pointee_of(op.pointer)))

    def _derive(self, op: Operation) -> Form | None:
        result = op.results[0]
        match op:
            case arith.ConstantOp() if (number := arith.constant_int(result)) is not None:
                return Form(Poly.of(number))
            case tt.MakeRangeOp():
                size = op.end - op.start
                return Form(Poly.of(Coordinate.along(0, size) if size > 1 else 0) + op.start)
            case tt.GridOp():
                return self.opaque(result, 1, (isinstance(op, tt.NumProgramsOp), (1 << 31) - 1))
            case tt.AddPtrOp():
                return self.form(op.pointer).combined(self._offset(op), Poly.__add__)
            case tt.RearrangeOp() if (dims := source_dims(op)) is not None:
                return moved(self.form(op.source), dims)
            case arith.CastOp() if _is_index(op.source):
                return self._cast(op)
            case arith.BinaryOp():
                return self._binary(op)
            case arith.SelectOp():
                return self._select(op)
            case _:
                return None

    def _select(self, op: arith.SelectOp) -> Form:
        multiple = gcd(self.multiple(op.if_true), self.multiple(op.if_false))
        ends = [*self.interval(op.if_true), *self.interval(op.if_false)]
        return self.opaque(op.result, multiple, (min(ends), max(ends)))

    def _cast(self, op: arith.CastOp) -> Form:
        bits = bits_of(op.source)
        if bits_of(op.result) <= bits:
            return self.form(op.source)
        if op.name == "arith.extsi":
            return self.exact(op.source)
        exact = self.exact(op.source, is_signed=False)
        has_ranges = any(not isinstance(symbol, Opaque) for symbol in exact.poly.symbols)
        if not exact.conditions or (self.speculative and (has_ranges or not exact.poly.dims)):
            return exact if bits > 1 else self.opaque(op.result, 1, (0, 1))
        return self.opaque(
            op.result, min(self.multiple(op.source), 1 << bits), (0, (1 << bits) - 1)
        )

    def _binary(self, op: arith.BinaryOp) -> Form | None:
        lhs, rhs = self.form(op.lhs), self.form(op.rhs)
        number, name = arith.constant_int(op.rhs), op.mnemonic
        if op.name in _STEPS:
            return lhs.combined(rhs, _STEPS[op.name])
        if name == "muli":
            # A wrapped factor times a tile is no longer off by the same amount everywhere.
            mixes = (lhs.conditions and rhs.poly.dims) or (rhs.conditions and lhs.poly.dims)
            return None if mixes and not self.speculative else lhs.combined(rhs, Poly.__mul__)
        if name == "shli" and number is not None and 0 <= number < bits_of(op.result):
            return replace(lhs, poly=lhs.poly * (1 << number))
        if name in ("remsi", "remui") and self.speculative and _may_stay_below(lhs.poly, rhs.poly):
            index, size = self.exact(op.lhs), self.exact(op.rhs)
            room = size.poly - 1 - index.poly
            unknown = [poly for poly in (index.poly, room) if poly.interval[0] < 0]
            return index.given(*size.conditions, *unknown)
        divisor = _divisor(name, number, bits_of(op.result))
        if divisor and all(factor % divisor == 0 for factor in lhs.poly.terms.values()):
            whole = self.exact(op.lhs, is_signed=name.endswith("si"))
            is_exact = whole.poly == lhs.poly and not lhs.poly.may_wrap
            if is_exact and (self.speculative or not whole.conditions):
                return replace(whole, poly=whole.poly.divided(Poly.of(divisor)))
        left, right = self.multiple(op.lhs), self.multiple(op.rhs)
        if name in ("minsi", "maxsi", "minui", "maxui", "ori", "xori", "remsi", "remui"):
            multiple = gcd(left, right)
        elif name == "andi":
            multiple = max(left, right)
        else:
            multiple = left // divisor if divisor and left % divisor == 0 else 1
        interval = _result_interval(name, self.interval(op.lhs), self.interval(op.rhs), divisor)
        return self.opaque(op.result, multiple, interval) if multiple > 1 or interval else None


def _result_interval(name: str, x: Interval, y: Interval, divisor: int | None) -> Interval | None:
    """Of a binary op that is no polynomial, given those of its operands."""
    if name in ("minsi", "maxsi"):
        pick = min if name == "minsi" else max
        return pick(x[0], y[0]), pick(x[1], y[1])
    if name == "andi" and max(x[0], y[0]) >= 0:
        return 0, min(high for low, high in (x, y) if low >= 0)
    if name in ("remsi", "remui") and y[0] > 0:
        return (1 - y[1] if name == "remsi" and x[0] < 0 else 0), y[1] - 1
    return (x[0] // divisor, x[1] // divisor) if divisor and x[0] >= 0 else None


_STEPS: dict[str, Callable[[Poly, Poly], Poly]] = {
    "arith.addi": Poly.__add__,
    "arith.subi": Poly.__sub__,
    "tt.addptr": Poly.__add__,
}


def _divisor(name: str, number: int | None, bits: int) -> int | None:
    """What a division or a right shift by this constant divides by."""
    if number is not None and name in ("shrsi", "shrui") and 0 <= number < bits:
        return 1 << number
    return number if number is not None and number > 0 and name in ("divsi", "divui") else None


def _is_index(value: SSAValue) -> bool:
    return is_integer(value) or is_address(value)


def _natural(value: SSAValue) -> int:
    """Pointers are aligned to their elements."""
    return bytes_of(pointee_of(value)) if is_pointer(value) else 1


def _clamped(form: Form, low: int, high: int) -> Interval:
    """The interval of a value of this form, whose type holds `low` to `high`."""
    return (low, high) if form.conditions or within(form.poly, (low, high)) else form.poly.interval


def _passed_on(loop: Operation, iter_arg: SSAValue) -> list[SSAValue]:
    """What a while loop's iter_arg is called in the loop's body, and after it."""
    carried = scf.carried_values(loop) if isinstance(loop, scf.WhileOp) else []
    passed = [each for each in carried if [op.operands[n] for op, n in each.slots] == [iter_arg]]
    return [value for each in passed for value in each.values]


def _may_stay_below(index: Poly, size: Poly) -> bool:
    """Whether `index % size` looks like a range that wraps only at the edge of an array."""
    ranged = any(isinstance(symbol, Coordinate) for symbol in index.symbols)
    span = index.part(lambda symbol: bool(symbol.dims)).interval
    return ranged and not size.dims and span[1] - span[0] < size.interval[1]


def source_dims(op: tt.RearrangeOp) -> list[int | None] | None:
    """For each dimension of the source, the result's that indexes it, or None for index zero.

    A reshape has this only if it adds or drops nothing but dimensions of size 1.
    """
    source, result = shape_of(op.source), shape_of(op.result)
    if isinstance(op, tt.TransOp):
        found: Sequence[int] = [op.order.index(dim) for dim in range(len(source))]
    elif isinstance(op, tt.BroadcastOp | ttg.ConvertLayoutOp | tt.SplatOp):
        found = range(len(source))
    elif [n for n in source if n > 1] == [n for n in result if n > 1]:
        long = iter(dim for dim, size in enumerate(result) if size > 1)
        return [next(long) if size > 1 else None for size in source]
    else:
        return None
    return [dim if size > 1 else None for dim, size in zip(found, source, strict=True)]


def _reindexed(opaque: Opaque, at: tuple[int | None, ...]) -> Opaque:
    key = (*opaque.key[:2], *(-1 if dim is None else dim for dim in at))
    return replace(opaque, key=key, at=at)


def moved(form: Form, dims: Sequence[int | None]) -> Form:
    """A form of a source as one of the result, given `source_dims`."""

    def move(symbol: Symbol) -> Symbol:
        if isinstance(symbol, Coordinate):
            return Coordinate.along(dims[symbol.dim] or 0, symbol.interval[1] + 1)
        if isinstance(symbol, Opaque) and symbol.dims:
            return _reindexed(
                symbol, tuple(None if dim is None else dims[dim] for dim in symbol.at)
            )
        return symbol

    if all(target in (dim, None) for dim, target in enumerate(dims)):
        return form
    conditions = tuple(condition.substituted(move) for condition in form.conditions)
    return Form(form.poly.substituted(move), conditions)
