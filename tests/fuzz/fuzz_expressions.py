"""Random expressions of a kernel's source, each with a function that gives its value in NumPy.

That function follows Triton's rules by itself. A constant is a Python int, and a run-time value is
NumPy's int32, which wraps and divides toward zero.
"""

import operator
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

N = 64  # elements in a tile: one for each lane of four warps
REACH = N + 8  # elements that a program may access through a pointer
RAMP = np.arange(N, dtype=np.int32)

# The kinds of values, beside tuples of kinds. A NUMBER may be a CONSTANT or a SCALAR.
CONSTANT, SCALAR, NUMBER, TILE, BOX = "constant", "scalar", "number", "tile", "box"
POINTERS = "a", "b"

HEADER = f"""\
import xdsl_xpu as triton
import xdsl_xpu.language as tl

N = tl.constexpr({N})


@triton.aggregate
class Box:
    count: tl.tensor
    row: tl.tensor
    factor: tl.constexpr

    def add(self, amount):
        self.count = self.count + amount

    def mix(self, row):
        self.row = self.row * 3 + row + self.count

    @triton.jit
    def scaled(self, x):
        return self.count * self.factor + x

    @triton.jit
    def moved(self, x):
        return Box(self.count - x, self.row + x, self.factor)
"""
FACTOR = -3  # of every Box, since a constant field cannot change at run time

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "^": operator.xor, "&": operator.and_}
_COMPARISONS = {"<": operator.lt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}


class Expression(NamedTuple):
    text: str
    value: Any  # a function of the variables, by name


@dataclass(frozen=True)
class Scope:
    kinds: dict = field(default_factory=dict)  # of the names that can be read
    assignable: set = field(default_factory=set)
    in_loop: bool = False  # a run-time one, where `return` is refused
    result: Any = None  # the kind that the function returns
    calls: int = 0  # that are open

    def inner(self, **changes):
        return replace(self, kinds=dict(self.kinds), assignable=set(self.assignable), **changes)


class Pointer(NamedTuple):
    memory: np.ndarray
    start: int
    step: int

    def at(self, index):
        return self.start + self.step * np.asarray(index)


def is_constant(value):
    return type(value) in (int, bool)


def at_run_time(value):
    """What an assignment makes of a value, and so does a choice by a run-time condition."""
    if type(value) is tuple:
        return tuple(map(at_run_time, value))
    return np.int32(value) if type(value) is int else value


def quotient(x, y):
    if is_constant(x) and is_constant(y):
        return x // y
    return (x - np.fmod(x, y)) // y


def remainder(x, y):
    return x % y if is_constant(x) and is_constant(y) else np.fmod(x, y)


def junction(word, x, y):
    """A constant that decides `and` or `or` is its result, on either side."""
    decisive = word == "or"
    if any(each is decisive for each in (x, y)):
        return decisive
    return x | y if decisive else x & y


def choice(condition, x, y):
    chosen = x if condition else y
    return chosen if is_constant(condition) else at_run_time(chosen)


def new_box(count, row):
    return SimpleNamespace(count=count, row=row)


def combined(template, function, *parts):
    text = template.format(*(part.text for part in parts))
    return Expression(text, lambda names: function(*(part.value(names) for part in parts)))


def variable(name):
    return Expression(name, operator.itemgetter(name))


def literal(number):
    return Expression(f"({number})" if number < 0 else str(number), lambda _: number)


def _fits(kind, wanted):
    return kind == wanted or (wanted == NUMBER and kind in (CONSTANT, SCALAR))


def _parts(expression, kind):
    """The value, and all that it holds."""
    yield expression, kind
    if kind == BOX:
        yield combined("{}.count", operator.attrgetter("count"), expression), SCALAR
        yield combined("{}.row", operator.attrgetter("row"), expression), TILE
        yield combined("{}.factor", lambda _: FACTOR, expression), CONSTANT
    for n, part in enumerate(kind if type(kind) is tuple else ()):
        yield from _parts(combined(f"{{}}[{n}]", operator.itemgetter(n), expression), part)


def readable(scope, wanted):
    every = [each for name, kind in scope.kinds.items() for each in _parts(variable(name), kind)]
    return [expression for expression, kind in every if _fits(kind, wanted)]


class Expressions:
    """None of them has an effect, so the order of their parts does not matter."""

    def __init__(self, rng):
        self.rng = rng
        self.functions = []  # their source
        self._names = 0

    def name(self, stem):
        self._names += 1
        return f"{stem}{self._names}"

    def define(self, name, parameters, body):
        lines = ["@triton.jit", f"def {name}({', '.join(parameters)}):", *indented(body)]
        self.functions.append("\n".join(lines))

    def of(self, kind, scope, depth=2):
        if type(kind) is tuple:
            return self._tuple(kind, scope, depth)
        if kind == BOX:
            return self._box(scope, depth)
        if kind == NUMBER:
            kind = self.rng.choice([CONSTANT, SCALAR, SCALAR, NUMBER])
        if depth <= 0 or self.rng.random() < 0.2:
            return self._leaf(kind, scope)
        makers = {
            CONSTANT: [self._arithmetic, self._division, self._choice],
            NUMBER: [self._choice, self._table, self._division],
            SCALAR: [self._arithmetic, self._division, self._choice, self._scalar, self._load],
            TILE: [self._arithmetic, self._division, self._choice, self._tile, self._load],
        }
        return self.rng.choice(makers[kind])(kind, scope, depth - 1)

    def condition(self, scope, depth=1, kind=NUMBER):
        draw = self.rng.random()
        if depth > 0 and draw < 0.2:
            word = self.rng.choice(["and", "or"])
            x, y = (self.condition(scope, depth - 1, kind) for _ in range(2))
            return combined(f"({{}} {word} {{}})", lambda x, y: junction(word, x, y), x, y)
        if depth > 0 and draw < 0.3:
            inner = self.condition(scope, depth - 1, kind)
            return combined("(not {})", lambda x: (not x) if is_constant(x) else ~x, inner)
        sign, compare = self.rng.choice([*_COMPARISONS.items()])
        x = self.of(kind, scope, depth)
        if sign in ("==", "!="):  # which would seldom be true
            return combined(f"({{}} & 1 {sign} 0)", lambda x: compare(x & 1, 0), x)
        return combined(f"({{}} {sign} {{}})", compare, x, self.of(kind, scope, 0))

    def index(self, kind, scope):
        """No tile of them holds a position twice."""
        shift = combined("({} & 7)", lambda x: x & 7, self.of(CONSTANT, scope, 1))
        if kind != TILE:
            return combined("({} & 63)", lambda x: x & 63, self.of(NUMBER, scope, 0))
        odd, bits = self.rng.randrange(3, N, 2), self.rng.randrange(N)
        text, order = self.rng.choice(
            [
                ("tl.arange(0, N)", RAMP),
                ("tl.arange(0, N)", RAMP),
                ("N - 1 - tl.arange(0, N)", RAMP[::-1]),
                (f"(tl.arange(0, N) ^ {bits})", RAMP ^ bits),
                (f"tl.arange(0, N) * {odd} % N", RAMP * odd % N),
            ]
        )
        if self.rng.random() < 0.5:
            return Expression(f"({text})", lambda _: order)
        return combined(f"({text} + {{}})", lambda shift: order + shift, shift)

    def address(self, index):
        """Its value is the memory, and the positions there."""
        name = self.rng.choice(POINTERS)
        template = f"{{}} + {{}} * {name}_step"
        return combined(template, lambda p, i: (p.memory, p.at(i)), variable(name), index)

    def mask(self, scope):
        sign, compare = self.rng.choice([*_COMPARISONS.items()])
        x, y = self.of(TILE, scope, 0), self.of(NUMBER, scope, 0)
        return combined(f"({{}} {sign} {{}})", compare, x, y)

    def _leaf(self, kind, scope):
        names = readable(scope, kind)
        if names and self.rng.random() < (0.4 if kind == CONSTANT else 0.9):
            return self.rng.choice(names)
        if kind == TILE:
            return Expression("tl.arange(0, N)", lambda _: RAMP)
        number = literal(self.rng.randint(-9, 9))
        return combined("tl.full((), {}, tl.int32)", np.int32, number) if kind == SCALAR else number

    def _arithmetic(self, kind, scope, depth):
        x = self.of(kind, scope, depth)
        if self.rng.random() < 0.2:
            return combined("({} * {})", operator.mul, x, literal(self.rng.choice([-3, -1, 2, 5])))
        other = {CONSTANT: CONSTANT, SCALAR: NUMBER}.get(kind) or self.rng.choice([TILE, NUMBER])
        sign, function = self.rng.choice([*_ARITHMETIC.items()])
        operands = self.rng.sample([x, self.of(other, scope, depth)], 2)
        return combined(f"({{}} {sign} {{}})", function, *operands)

    def _division(self, kind, scope, depth):
        """Which shows whether a number is a constant."""
        sign, function = self.rng.choice([("//", quotient), ("%", remainder)])
        divisor = literal(self.rng.choice([-4, -3, 2, 5, 7]))
        if kind == NUMBER:
            x = self.rng.choice([self._choice, self._table])(kind, scope, depth)
        else:
            x = self.of(kind, scope, depth)
        return combined(f"({{}} {sign} {{}})", function, x, divisor)

    def _choice(self, kind, scope, depth):
        condition = self.condition(scope, depth, CONSTANT if kind == CONSTANT else NUMBER)
        x, y = (self.of(kind, scope, depth) for _ in range(2))
        return combined("({1} if {0} else {2})", choice, condition, x, y)

    def _table(self, kind, scope, depth):
        """A call of a function that picks one of its returns."""
        name, inner = self.name("pick"), Scope({"x": NUMBER, "y": NUMBER})
        rows = [
            (self.condition(inner, 0), self.of(self.rng.choice([CONSTANT, NUMBER]), inner, 0))
            for _ in range(self.rng.randint(1, 3))
        ]
        last, word = self.of(CONSTANT, inner, 0), self.rng.choice(["if", "elif"])
        body = []
        for condition, result in rows:
            body += [f"{word if body else 'if'} {condition.text}:", f"    return {result.text}"]
        self.define(name, inner.kinds, [*body, f"return {last.text}"])

        def pick(x, y):
            names, convert = {"x": x, "y": y}, lambda value: value
            for condition, result in rows:
                if not is_constant(holds := condition.value(names)):
                    convert = at_run_time
                if holds:
                    return convert(result.value(names))
            return convert(last.value(names))

        arguments = (self.of(NUMBER, scope, depth) for _ in range(2))
        return combined(f"{name}({{}}, {{}})", pick, *arguments)

    def _scalar(self, kind, scope, depth):
        if (boxes := readable(scope, BOX)) and self.rng.random() < 0.5:
            parts = self.rng.choice(boxes), self.of(NUMBER, scope, depth)
            return combined("{}.scaled({})", lambda box, x: box.count * FACTOR + x, *parts)
        name, reduce = self.rng.choice([("sum", np.sum), ("max", np.max)])
        tile = self.of(TILE, scope, depth)
        return combined(f"tl.{name}({{}}, 0)", lambda x: reduce(x).astype(np.int32), tile)

    def _tile(self, kind, scope, depth):
        parts = self.mask(scope), self.of(TILE, scope, depth), self.of(NUMBER, scope, depth)
        return combined("tl.where({}, {}, {})", np.where, *parts)

    def _load(self, kind, scope, depth):
        if POINTERS[0] not in scope.kinds:
            return self._leaf(kind, scope)
        draw = self.rng.random() if kind == TILE else 1
        if draw < 0.15:  # each element of the result needs other warps' elements
            text = "((tl.arange(0, N)[:, None] + tl.arange(0, 4)[None, :] * 17) % N)"
            window = Expression(text, lambda _: (RAMP[:, None] + RAMP[:4] * 17) % N)
            template, address = "tl.sum(tl.load({}), 1)", self.address(window)
            return combined(template, lambda at: at[0][at[1]].sum(1, np.int32), address)
        address = self.address(self.index(kind, scope))
        if draw < 0.35:
            template = "tl.load({}, {}, other=-1)"
            masked = lambda at, mask: np.where(mask, at[0][at[1]], -1)  # noqa: E731
            return combined(template, masked, address, self.mask(scope))
        return combined("tl.load({})", lambda at: at[0][at[1]], address)

    def _tuple(self, kind, scope, depth):
        draw = self.rng.random()
        if (names := readable(scope, kind)) and draw < 0.25:
            return self.rng.choice(names)
        if depth > 0 and draw < 0.4:
            return self._choice(kind, scope, depth - 1)
        if depth > 0 and len(kind) > 1 and draw < 0.5:
            halves = (self.of(half, scope, depth - 1) for half in (kind[:1], kind[1:]))
            return combined("({} + {})", operator.add, *halves)
        parts = [self.of(NUMBER if each == SCALAR else each, scope, depth - 1) for each in kind]
        return combined(f"({'{}, ' * len(kind)})", lambda *items: items, *parts)

    def _box(self, scope, depth):
        """A new one. Whether two names for one Box stay so after a branch is Triton's to say."""
        if (boxes := readable(scope, BOX)) and self.rng.random() < 0.6:
            parts = self.rng.choice(boxes), self.of(NUMBER, scope, depth - 1)
            return combined("{}.moved({})", lambda b, x: new_box(b.count - x, b.row + x), *parts)
        parts = self.of(SCALAR, scope, depth - 1), self.of(TILE, scope, depth - 1)
        return combined(f"Box({{}}, {{}}, {FACTOR})", new_box, *parts)


def indented(lines):
    return [f"    {line}" for line in lines]
