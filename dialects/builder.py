"""Builds ops at one place, stamping locations, folding integers and reusing equal values."""

import operator
from bisect import bisect_right
from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import TypeGuard, TypeVar, cast

from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from . import arith, scf, tt, xe
from .arith import ConstantOp, constant_bits, signed
from .base import Op
from .hints import Hint
from .traits import Effect
from .types import (
    bits_of,
    element_of,
    encoding_of,
    format_of,
    i1,
    i32,
    i64,
    is_float,
    is_integer,
    is_tensor,
    length_of,
    shape_of,
    vector,
    with_element,
)

OpT = TypeVar("OpT", bound=Operation)
#: A Python number takes the type of the operand beside it, and a scalar takes its shape.
Operand = SSAValue | int | float
Values = Sequence[SSAValue]

_FOLDS: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": int.__and__,
    "ori": int.__or__,
    "xori": int.__xor__,
    "minsi": min,
    "maxsi": max,
    "shli": int.__lshift__,
    "shrsi": int.__rshift__,
}


def _is_value(item: object) -> TypeGuard[SSAValue]:
    """Several times as quick as `isinstance`."""
    return hasattr(item, "first_use")


def _named(given: Attribute) -> Hashable:
    """Stands for a type in a key. Those of lanes are each made once, and are slow to hash."""
    return given if is_tensor(given) else id(given)


class Builder:
    """Appends to `block`, or inserts before `anchor`. Set `location` to say where ops come from."""

    def __init__(
        self, block: Block, anchor: Operation | None = None, location: LocationAttr = UNKNOWN_LOC
    ) -> None:
        self.block, self.anchor, self.location = block, anchor, location
        self._scopes: list[dict[Hashable, SSAValue]] = [{}]

    @classmethod
    def before(cls, op: Operation) -> "Builder":
        return cls(cast(Block, op.parent), op, op.location)

    @contextmanager
    def inside(self, block: Block, anchor: Operation | None = None) -> Generator[None]:
        """Builds for a while in a block that can see all that was built so far."""
        saved = self.block, self.anchor
        self.block, self.anchor = block, anchor
        self._scopes.append({})
        try:
            yield
        finally:
            self._scopes.pop()
            self.block, self.anchor = saved

    def insert(self, op: OpT) -> OpT:
        if op.location is UNKNOWN_LOC:
            op.location = self.location
        if self.anchor is None:
            self.block.add_op(op)
        else:
            self.block.insert_op_before(op, self.anchor)
        return op

    def remembered(self, key: Hashable, build: Callable[[], SSAValue]) -> SSAValue:
        """What `build` gave for this key, if that value is in reach; else builds it here."""
        for scope in reversed(self._scopes):
            if (found := scope.get(key)) is not None:
                return found
        found = self._scopes[-1][key] = build()
        return found

    def value(self, op: Op) -> SSAValue:
        """Inserts an op and gives its one result, or that of an equal op without effects."""
        if op.effects is not Effect.NONE or op.regions:
            return self.insert(op).results[0]
        key = (op.name, *op.operands, _named(op.results[0].type), *op.properties.items())
        found = self.remembered(key, lambda: self.insert(op).results[0])
        if op.parent is None:
            op.drop_all_references()
        return found

    # ---- Constants ----

    def constant(self, number: int | float, result_type: Attribute = i32) -> SSAValue:
        def build() -> SSAValue:
            return self.from_bits(arith.to_bits(number, result_type), result_type)

        # Addresses ask for the same few again and again, and a type is slow to hash.
        is_index = result_type is i64 or result_type is i32
        return self.remembered((result_type is i64, number), build) if is_index else build()

    def from_bits(self, bits: int | Sequence[int], result_type: Attribute) -> SSAValue:
        """A constant given as the raw bits of all elements, or of each."""
        mask = (1 << bits_of(result_type)) - 1
        each = (bits & mask,) if isinstance(bits, int) else tuple([n & mask for n in bits])
        key = each, _named(result_type)
        return self.remembered(key, lambda: self.insert(ConstantOp(each, result_type)).results[0])

    def like(self, item: Operand, model: SSAValue) -> SSAValue:
        """A number as a constant of the model's type, or a scalar splat to the model's shape."""
        if not _is_value(item):
            return self.constant(cast(int, item), model.type)
        if shape_of(item) or not shape_of(model):
            return item
        if (bits := constant_bits(item)) is not None:
            return self.from_bits(bits, with_element(model, item.type))
        if is_tensor(model):
            return self.value(tt.SplatOp(item, shape_of(model), encoding_of(model)))
        return self.splat(item, length_of(model))

    def _matched(self, *items: Operand) -> list[SSAValue]:
        values = [item for item in items if _is_value(item)]
        if all(value.type is values[0].type for value in values[1:]):
            given = values[0].type
            return [x if _is_value(x) else self.constant(cast(int, x), given) for x in items]
        model = next((value for value in values if shape_of(value)), values[0])
        return [self.like(item, model) for item in items]

    # ---- Arithmetic ----

    def binary(self, name: str, lhs: Operand, rhs: Operand) -> SSAValue:
        kind, (x, y) = arith.BINARY[name], self._matched(lhs, rhs)
        if is_integer(x):
            left, right = arith.constant_int(x), arith.constant_int(y)
            if left is not None and issubclass(kind, arith.CommutativeOp):
                x, y, left, right = y, x, right, left
            if right is not None:
                right = right % bits_of(x) if name.startswith("sh") else right
                if left is not None and name in _FOLDS:
                    return self.constant(_FOLDS[name](left, right), x.type)
                if right == kind.IDENTITY:
                    return x
                if right == kind.ABSORBING:
                    return y
        return self.remembered((name, x, y), lambda: self.insert(kind(x, y)).results[0])

    def _arithmetic(self, stem: str, lhs: Operand, rhs: Operand) -> SSAValue:
        typed = lhs if _is_value(lhs) else cast(SSAValue, rhs)
        return self.binary(stem + ("f" if is_float(typed) else "i"), lhs, rhs)

    def add(self, lhs: Operand, rhs: Operand) -> SSAValue:
        return self._arithmetic("add", lhs, rhs)

    def sub(self, lhs: Operand, rhs: Operand) -> SSAValue:
        return self._arithmetic("sub", lhs, rhs)

    def mul(self, lhs: Operand, rhs: Operand) -> SSAValue:
        return self._arithmetic("mul", lhs, rhs)

    def and_(self, lhs: Operand, rhs: Operand) -> SSAValue:
        return self.binary("andi", lhs, rhs)

    def or_(self, lhs: Operand, rhs: Operand) -> SSAValue:
        return self.binary("ori", lhs, rhs)

    def xor(self, lhs: Operand, rhs: Operand) -> SSAValue:
        return self.binary("xori", lhs, rhs)

    def not_(self, value: SSAValue) -> SSAValue:
        return self.xor(value, -1)

    def shl(self, lhs: Operand, rhs: Operand) -> SSAValue:
        return self.binary("shli", lhs, rhs)

    def shr(self, lhs: Operand, rhs: Operand) -> SSAValue:
        """Shifts zeros in."""
        return self.binary("shrui", lhs, rhs)

    def all(self, *conditions: SSAValue | None) -> SSAValue | None:
        """The conjunction of masks, where None is a mask that is always true."""
        found = None
        for condition in conditions:
            if condition is not None and constant_bits(condition) != 1:
                found = condition if found is None else self.and_(found, condition)
        return found

    def math(self, name: str, *arguments: Operand) -> SSAValue:
        return self.value(arith.MATH[name](*self._matched(*arguments)))

    def compare(self, predicate: str, lhs: Operand, rhs: Operand) -> SSAValue:
        x, y = self._matched(lhs, rhs)
        if is_float(x):
            return self.value(arith.CmpFOp(predicate, x, y))
        read = constant_bits if predicate[0] == "u" else arith.constant_int
        if (left := read(x)) is not None and (right := read(y)) is not None:
            return self.constant(
                getattr(operator, predicate[-2:])(left, right), with_element(x, i1)
            )
        return self.value(arith.CmpIOp(predicate, x, y))

    def select(self, condition: SSAValue, if_true: Operand, if_false: Operand) -> SSAValue:
        x, y = (self.like(item, condition) for item in self._matched(if_true, if_false))
        known = constant_bits(condition)
        if x is y or known == 1:
            return x
        return y if known == 0 else self.value(arith.SelectOp(condition, x, y))

    def cast(self, name: str, value: SSAValue, element: Attribute) -> SSAValue:
        """One of `arith`'s casts. To the type that the value has, it does nothing."""
        if element_of(value) == element:
            return value
        bits = constant_bits(value)
        if bits is not None and name in ("extsi", "extui", "trunci", "bitcast"):
            bits = signed(bits, bits_of(value)) if name == "extsi" else bits
            return self.from_bits(bits, with_element(value, element))
        return self.value(arith.CASTS[name](value, element))

    def resize(self, value: SSAValue, element: Attribute, is_signed: bool = True) -> SSAValue:
        """An integer in another width."""
        widen = "extsi" if is_signed else "extui"
        return self.cast(widen if bits_of(element) > bits_of(value) else "trunci", value, element)

    def convert(self, value: SSAValue, element: Attribute) -> SSAValue:
        """A float in another format, rounded to nearest even."""
        source, target = format_of(value), format_of(element)
        assert source is not None and target is not None
        if source is target:
            return value
        if source.bits == target.bits or min(source.bits, target.bits) == 8:
            rounding = "rtne" if target.bits <= source.bits else None
            return self.value(tt.FpToFpOp(value, element, rounding))
        return self.cast("extf" if target.bits > source.bits else "truncf", value, element)

    # ---- A lane's registers ----

    def pick(self, sources: SSAValue | Values, indices: Sequence[int]) -> SSAValue:
        """Registers of the sources laid end to end. It sees through earlier picks."""
        sources = [sources] if _is_value(sources) else cast(Values, sources)
        if len(sources) == 1:
            chosen = _registers(sources[0], indices)
        else:
            registers = [register for source in sources for register in _registers(source)]
            chosen = [registers[index] for index in indices]
        starts: dict[SSAValue, int] = {}
        total = 0
        for source, _ in chosen:
            if source not in starts:
                starts[source] = total
                total += length_of(source)
        positions = tuple([starts[source] + index for source, index in chosen])
        if len(starts) == 1 and positions == tuple(range(total)):
            return chosen[0][0]
        if all(type(source.owner) is ConstantOp for source in starts):
            literals = [(cast(ConstantOp, source.owner).bits, index) for source, index in chosen]
            bits = [each[index % len(each)] for each, index in literals]
            return self.from_bits(bits, vector(len(bits), element_of(sources[0])))
        return self.remembered(
            (*starts, positions), lambda: self.insert(xe.PickOp(list(starts), positions)).results[0]
        )

    def splat(self, scalar: SSAValue, length: int) -> SSAValue:
        return self.pick(scalar, [0] * length)

    def concat(self, parts: Values) -> SSAValue:
        return self.pick(parts, range(sum(map(length_of, parts))))

    def scalars(self, value: SSAValue) -> list[SSAValue]:
        return [self.pick(source, [index]) for source, index in _registers(value)]

    def repack(self, value: SSAValue, element: Attribute) -> SSAValue:
        if isinstance(inner := value.owner, xe.RepackOp):
            value = inner.source
        if bits_of(value) == bits_of(element):
            return self.cast("bitcast", value, element)
        return self.value(xe.RepackOp(value, element))

    # ---- Control flow ----

    def loop(
        self,
        lower: SSAValue | int,
        upper: SSAValue | int,
        step: SSAValue | int,
        inits: Values,
        body: Callable[..., Values | None],
        unroll: bool = True,
    ) -> Values:
        """`body(iv, *iter_args)` builds one iteration and gives the values to carry on."""
        typed = next((n.type for n in (lower, upper, step) if isinstance(n, SSAValue)), i32)
        bounds = [
            self.constant(n, typed) if isinstance(n, int) else n for n in (lower, upper, step)
        ]
        loop = self.insert(scf.ForOp(bounds[0], bounds[1], bounds[2], inits))
        if not unroll:
            Hint.NO_UNROLL.set_on(loop)
        self.fill(loop.body.block, body)
        return loop.results

    def branch(
        self,
        condition: SSAValue | None,
        then: Callable[[], Values | None],
        otherwise: Callable[[], Values | None] | None = None,
    ) -> Values:
        """An `if`. With no condition, or a constant one, only the taken side is built."""
        known = 1 if condition is None else constant_bits(condition)
        if condition is None or known is not None:
            taken = then if known else otherwise
            return (taken and taken()) or ()
        blocks = Block(), Block() if otherwise else None
        types = [value.type for value in self.fill(blocks[0], then)]
        if otherwise and blocks[1]:
            self.fill(blocks[1], otherwise)
        return self.insert(scf.IfOp(condition, types, *blocks)).results

    def repeat(self, inits: Values, body: Callable[..., tuple[SSAValue, Values]]) -> Values:
        """A do-while: `body(*iter_args)` gives whether to go again, and the values to carry on."""
        before = Block(arg_types=[value.type for value in inits])
        with self.inside(before):
            again, values = body(*before.args)
            self.insert(scf.ConditionOp(again, *values))
        after = Block(arg_types=before.arg_types)
        self.fill(after, lambda *iter_args: iter_args)
        return self.insert(scf.WhileOp(inits, before, after)).results

    def fill(self, block: Block, body: Callable[..., Values | None]) -> Values:
        """Builds `body(*arguments)` in an empty block, and yields what it gives."""
        with self.inside(block):
            values = body(*block.args) or ()
            self.insert(scf.YieldOp(*values))
        return values


def _registers(value: SSAValue, indices: Sequence[int] | None = None) -> list[tuple[SSAValue, int]]:
    """Each register, or some, as a value that is no pick, and a position in it."""
    if not isinstance(pick := value.owner, xe.PickOp):
        everywhere = range(length_of(value))
        return [(value, everywhere[n]) for n in (everywhere if indices is None else indices)]
    sources, positions = pick.operands, pick.indices
    starts = [0, *accumulate(map(length_of, sources))]
    positions = positions if indices is None else [positions[n] for n in indices]
    return [(sources[n := bisect_right(starts, at) - 1], at - starts[n]) for at in positions]
