"""Makes the divisions of indices cheap, and keeps the runs of adjacent elements that they cut.

A signed division rounds toward zero, so nothing is known of it until its operands are known not to
be negative. `pid * 1024 + arange(0, 1024)` is negative only in a grid so large that it wraps, which
one guard around the whole kernel rules out.
"""

from math import gcd

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...dialects import arith, tt
from ...dialects.builder import Builder
from ...dialects.hints import Hint
from ...dialects.types import bits_of, element_of, is_tensor
from ..analysis.guards import Emitter
from ..analysis.indices import Form, IndexAnalysis
from ..analysis.launch import is_never_zero, residual
from ..analysis.polynomials import MAX_MULTIPLE, Coordinate, Iteration, Opaque, Poly, Symbol, within
from ..analysis.runs import divisor_multiple
from ..manager import LayoutPass
from ..rewriting import Replacement, Rules, replace
from ..tile import Canonicalize, Cse, Dce, Licm
from ..tiles import copied, filled, inherit_hints, is_uniform, scalar_of
from .versioning import version

_UNSIGNED = {"arith.divsi": "divui", "arith.remsi": "remui"}
_MAX_DEPTH, _MAX_SCALARS = 16, 64  # that a dividend and a guard are followed through


class _Signs(IndexAnalysis):
    """Finds the signed divisions of numbers that are not negative, given `assumed`."""

    def __init__(self, kernel: tt.FuncOp, may_assume: bool) -> None:
        self.may_assume = may_assume
        self.unsigned: dict[arith.BinaryOp, bool] = {}  # whether its divisor is positive too
        self.assumed: list[Poly] = []
        super().__init__(kernel, speculative=False)

    def _binary(self, op: arith.BinaryOp) -> Form | None:
        if op.name not in _UNSIGNED:
            return super()._binary(op)
        top, tests = (1 << bits_of(op.result) - 1) - 1, list[Poly]()
        # A divisor that must be tested anyway may as well be tested for zero.
        is_positive = self.interval(op.rhs)[0] != 0
        for form, least in zip(map(self.form, op.operands), (0, int(is_positive)), strict=True):
            needed = [*form.conditions, *within(form.poly, (least, top))]
            # A difference may well be negative, and one such would fail the guard for all.
            is_likely = min(form.poly.terms.values(), default=0) >= 0 and is_tensor(op.result)
            if needed and not (self.may_assume and is_likely and all(map(_is_testable, needed))):
                return super()._binary(op)
            tests += needed
        self.unsigned[op] = is_positive
        self.assumed += tests
        (_, most), (least_divisor, most_divisor) = map(self.interval, op.operands)
        if op.mnemonic == "divsi":
            return self.opaque(op.result, 1, (0, most // max(least_divisor, 1)))
        return self.opaque(op.result, 1, (0, min(most, max(most_divisor - 1, 0))))


def _varies(symbol: Symbol) -> bool:
    return isinstance(symbol, Coordinate | Iteration)


def _is_testable(condition: Poly) -> bool:
    """Whether arguments and program ids alone decide it, for the whole kernel."""
    values = [s.value for s in condition.symbols if isinstance(s, Opaque)]
    values += [
        v for s in condition.symbols if isinstance(s, Iteration) for v in s.loop.operands[:3]
    ]
    return condition.linear(_varies) is not None and all(map(_is_known_at_start, values))


def _is_known_at_start(value: SSAValue) -> bool:
    pending, seen = [value], {value}
    while pending:
        op = (value := pending.pop()).owner
        if not isinstance(op, Operation):
            if isinstance(op.parent_op(), tt.FuncOp) and not is_tensor(value):
                continue
            return False
        is_pure = isinstance(op, arith.ElementwiseOp | arith.ConstantOp | tt.GridOp)
        if not is_pure or op.effects or is_tensor(value) or len(seen) > _MAX_SCALARS:
            return False
        pending += [operand for operand in op.operands if operand not in seen]
        seen.update(op.operands)
    return True


def _guard(func: tt.FuncOp, conditions: list[Poly]) -> None:
    """Lets the function's ops assume the conditions."""
    *body, end = func.body.block.ops
    b, copies = Builder.before(body[0]), dict[SSAValue, SSAValue]()

    def at_start(value: SSAValue) -> SSAValue:
        if value not in copies and isinstance(op := value.owner, Operation):
            operands = {operand: at_start(operand) for operand in op.operands}
            copies[value] = b.insert(op.clone(operands)).results[0]
        return copies.get(value, value)

    guard = residual(Emitter(b, mapped=at_start).holds(conditions, _varies), b)
    if arith.constant_bits(guard) != 1:
        Hint.GUARD.set_on(version(body, guard, Builder.before(end)))


def _make_unsigned(func: tt.FuncOp) -> None:
    # A second copy of a kernel with a dot would cost more than its divisions.
    has_dot = any(isinstance(op, tt.ProductOp) for op in func.walk())
    signs = _Signs(func, may_assume=len(func.body.blocks) == 1 and not has_dot)
    if signs.assumed:
        _guard(func, signs.assumed)
    unsigned = [(op, _unsigned(op, signs)) for op in signs.unsigned]
    for op, result in unsigned:
        replace(op, [result])


def _unsigned(op: arith.BinaryOp, signs: _Signs) -> SSAValue:
    """`i // (128 * n)` becomes `i // 128 // n`, which shares its work with `i // 128 % n`."""
    b, (x, y), divisor = Builder.before(op), op.operands, signs.form(op.rhs).poly
    factor = gcd(MAX_MULTIPLE, *divisor.terms.values())
    of_scalars = all(isinstance(s, Opaque) and not s.at for s in divisor.symbols)
    if signs.unsigned[op] and divisor.symbols and of_scalars:
        if op.mnemonic == "divsi" and factor > 1:
            x, divisor = b.binary("divui", x, factor), divisor.divided(Poly.of(factor))
            y = b.like(Emitter(b).emit(divisor, element_of(x)), x)
        if is_tensor(y) and is_uniform(y) and divisor.multiple > 1 and not is_never_zero(op, y):
            # Under the guard it changes nothing, and it tells the index analysis that y is not 0.
            y = b.like(b.binary("maxsi", scalar_of(y, b), divisor.multiple), x)
    return inherit_hints(b.insert(arith.BINARY[_UNSIGNED[op.name]](x, y)), op).result


RULES = Rules()


def _parts(
    value: SSAValue, b: Builder, budget: int = _MAX_DEPTH
) -> tuple[SSAValue | None, SSAValue | None]:
    """A scalar and a tile whose sum it is, with wrapping. None stands for zero."""
    op = value.owner
    if is_uniform(value):
        return scalar_of(value, b), None
    if budget and isinstance(op, tt.RearrangeOp):
        scalar, tile = _parts(op.source, b, budget - 1)
        if scalar:
            return scalar, tile and copied(op, [tile], [value.type], b).result
    if budget and isinstance(op, arith.BinaryOp) and op.mnemonic == "addi":
        (x, u), (y, v) = (_parts(operand, b, budget // 2) for operand in op.operands)
        if x or y:
            return b.add(x, y) if x and y else x or y, b.add(u, v) if u and v else u or v
    return None, value


@RULES.rule
def divide_parts(op: arith.BinaryOp, b: Builder, analysis: IndexAnalysis) -> Replacement:
    """With s a multiple of m and 0 <= r < m, the sum of the scalar s and the tile r has no carry.

    So `(s + r) / d` is `s / d` if r also stays below a factor of d, and `s / d + r / d` if d
    divides m. The first is the same all over the tile, and `r / d` in all iterations of a loop.
    """
    if op.mnemonic not in _UNSIGNED.values() or not is_tensor(op.result) or not is_uniform(op.rhs):
        return None
    last = op.prev_op
    (scalar, tile), divisor = _parts(op.lhs, b), scalar_of(op.rhs, b)
    if not scalar or not tile:
        return None
    while last and (last := last.next_op) and last is not op:
        analysis.visit(last)
    (least, most), multiple = analysis.interval(tile), analysis.multiple(scalar)
    if least < 0 or most >= multiple or op.attributes:
        return None
    number, name = arith.constant_int(divisor), op.mnemonic
    if number and number > 0 and multiple % number == 0:
        small = b.binary(name, tile, number) if most >= number else None
        if name == "remui":
            return small or tile
        whole = filled(b.binary(name, scalar, number), tile.type, b)
        return b.add(whole, small) if small else whole
    if most >= divisor_multiple(analysis, op):
        return None
    whole = filled(b.binary(name, scalar, divisor), tile.type, b)
    return whole if name == "divui" else b.add(whole, tile)


@RULES.rule
def load_once(op: tt.LoadOp, b: Builder) -> Replacement:
    """A tile from one address is one scalar, such as the number of the page that a tile is in."""
    if not is_tensor(op.pointer) or op.volatile or not all(map(is_uniform, op.operands)):
        return None
    load = inherit_hints(tt.LoadOp(*(scalar_of(operand, b) for operand in op.operands)), op)
    return filled(b.value(load), op.result.type, b)


class SimplifyDivisions(LayoutPass):
    """Makes divisions unsigned where nothing is negative, and divides a tile's start only once."""

    name = "simplify-divisions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        names = {f"arith.{name}" for name in _UNSIGNED.values()} | _UNSIGNED.keys()
        if not any(each.name in names and is_tensor(each.results[0]) for each in op.walk()):
            return
        for func in [inner for inner in op.walk() if isinstance(inner, tt.FuncOp)]:
            _make_unsigned(func)
        while RULES.given(analysis=IndexAnalysis(op, speculative=False)).apply(op):
            Canonicalize().apply(ctx, op)
        for step in (Dce(), Licm(), Cse()):
            step.apply(ctx, op)
