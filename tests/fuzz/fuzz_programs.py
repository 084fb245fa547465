"""Random kernels in Python source, with their arguments and the memory that they must leave.

Each statement is made together with a function that does the same in NumPy, so the expected values
owe nothing to the front end. A program's accesses happen in order, however its arguments overlap.
"""

import random
import runpy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from fuzz_expressions import (
    BOX,
    CONSTANT,
    HEADER,
    NUMBER,
    POINTERS,
    REACH,
    SCALAR,
    TILE,
    Expressions,
    N,
    Pointer,
    Scope,
    at_run_time,
    combined,
    indented,
    literal,
    readable,
    variable,
)

PROGRAMS = 3  # in the grid. Each has its own row of every array, and so takes its own paths
WIDTH = 2 * REACH + 16  # of a row
KINDS = SCALAR, SCALAR, SCALAR, TILE, TILE, BOX, (SCALAR, TILE), (SCALAR, (SCALAR, SCALAR))
#: What every function is given.
MEMORY = {name: "memory" for each in POINTERS for name in (each, f"{each}_step")} | {
    "out": "memory"
}


class Statement(NamedTuple):
    lines: list[str]
    run: Any  # a function of the variables, by name


class Return(Exception):
    pass


def sequence(statements):
    def run(names):
        for statement in statements:
            statement.run(names)

    return Statement([line for each in statements for line in each.lines] or ["pass"], run)


def effect(template, function, *parts):
    done = combined(template, function, *parts)
    return Statement([done.text], done.value)


def assignment(name, value):
    def run(names):
        names[name] = at_run_time(value.value(names))

    return Statement([f"{name} = {value.text}"], run)


def result_of(body, names):
    try:
        body.run(names)
    except Return as returned:
        return returned.args[0]
    return None


class Statements(Expressions):
    def __init__(self, rng, size):
        super().__init__(rng)
        self.left = size  # statements
        self.slots = 0  # of `out`, in which each statement that shows a value has its own
        # A program has some kinds of statements and lacks others, so that those meet more often.
        weights = {self._declare: 3, self._assign: 4, self._unpack: 1, self._mutate: 3}
        weights |= {self._store: 3, self._show: 1, self._call: 2, self._leave: 2, self._alias: 1}
        weights |= {self._if: 3, self._for: 2, self._while: 1, self._unrolled: 1}
        self.weights = {make: n * rng.choice([0.1, 1, 1, 3]) for make, n in weights.items()}

    def block(self, scope, most=3):
        statements = []
        while len(statements) < most and (self.left > 0 or not statements):
            (make,) = self.rng.choices([*self.weights], [*self.weights.values()])
            self.left -= 1
            statements.append(make(scope) or self._declare(scope))
        return sequence(statements)

    def _inner(self, scope):
        body = self.block(scope, self.rng.randint(1, 3) if self.left > 0 else 1)
        return sequence([body, self.show_all(scope)]) if self.rng.random() < 0.2 else body

    def show_all(self, scope):
        parts = [(each, SCALAR) for each in readable(scope, SCALAR)]
        parts += [(each, TILE) for each in readable(scope, TILE)]
        total = {SCALAR: None, TILE: None}
        for part, kind in parts:
            so_far = total[kind] or literal(0)
            total[kind] = combined("({} * 3 + {})", lambda x, y: x * 3 + y, so_far, part)
        return sequence([self._shown(value, kind) for kind, value in total.items() if value])

    def _shown(self, value, kind):
        slot = self.slots
        self.slots += N if kind == TILE else 1
        where = slice(slot, self.slots)
        template = f"tl.store({{}} + {slot}{' + tl.arange(0, N)' * (kind == TILE)}, {{}})"
        return effect(template, lambda out, x: out.__setitem__(where, x), variable("out"), value)

    def _show(self, scope):
        kind = self.rng.choice([NUMBER, NUMBER, TILE])
        return self._shown(self.of(kind, scope, 3), kind)

    def _value(self, kind, scope):
        """For a variable, which makes a scalar of a constant."""
        return self.of(NUMBER if kind == SCALAR else kind, scope)

    def _new(self, kind, scope):
        scope.kinds[name := self.name("v")] = kind
        scope.assignable.add(name)
        return name

    def _declare(self, scope):
        if self.rng.random() < 0.2:  # a variable whose value is known
            value = self.of(CONSTANT, scope, 1)
            return assignment(self._new(SCALAR, scope), value)
        value = self._value(kind := self.rng.choice(KINDS), scope)
        return assignment(self._new(kind, scope), value)

    def _target(self, scope, *kinds):
        names = [
            name for name in sorted(scope.assignable) if not kinds or scope.kinds[name] in kinds
        ]
        return self.rng.choice(names) if names else None

    def _assign(self, scope):
        if not (name := self._target(scope)):
            return None
        value = self._value(kind := scope.kinds[name], scope)
        if kind in (SCALAR, TILE) and self.rng.random() < 0.5:
            total = combined("{} + {}", np.add, variable(name), value)
            return assignment(name, total)._replace(lines=[f"{name} += {value.text}"])
        return assignment(name, value)

    def _unpack(self, scope):
        targets = {self._target(scope, SCALAR, TILE) for _ in range(3)} - {None}
        if len(targets := sorted(targets)) < 2:
            return None
        kinds = tuple(scope.kinds[name] for name in targets)
        value = self.of(kinds, scope, 1)
        if len(set(kinds)) == 1 and self.rng.random() < 0.5:
            rotated = map(variable, [*targets[1:], targets[0]])
            value = combined("{}, " * len(kinds), lambda *items: items, *rotated)

        def run(names):
            names.update(zip(targets, at_run_time(value.value(names)), strict=True))

        return Statement([f"{', '.join(targets)} = {value.text}"], run)

    def _alias(self, scope):
        """A second name for a Box that no assignment replaces."""
        value, first, second = self.of(BOX, scope), self.name("box"), self.name("box")
        scope.kinds.update({first: BOX, second: BOX})
        return sequence([assignment(first, value), assignment(second, variable(first))])

    def _mutate(self, scope):
        if not (boxes := readable(scope, BOX)):
            return self._alias(scope)

        def add(box, amount):
            box.count = box.count + amount

        def mix(box, row):
            box.row = box.row * 3 + row + box.count

        method, kind = self.rng.choice([(add, NUMBER), (mix, TILE)])
        template = f"{{}}.{method.__name__}({{}})"
        return effect(template, method, self.rng.choice(boxes), self.of(kind, scope, 1))

    def _store(self, scope):
        def store(at, value, mask=...):
            at[0][at[1][mask]] = np.broadcast_to(value, at[1].shape)[mask]

        if self.rng.random() < 0.2:
            address, value = self.address(self.index(SCALAR, scope)), self.of(NUMBER, scope)
            return effect("tl.store({}, {})", lambda at, x: at[0].put(at[1], x), address, value)
        address = self.address(self.index(TILE, scope))
        value = self._load(TILE, scope, 1) if self.rng.random() < 0.4 else self.of(TILE, scope)
        if self.rng.random() < 0.25:
            return effect("tl.store({}, {}, {})", store, address, value, self.mask(scope))
        return effect("tl.store({}, {})", store, address, value)

    def _return(self, scope):
        value = scope.result and self._value(scope.result, scope)

        def run(names):
            raise Return(value and value.value(names))

        if value:
            return Statement([f"return {value.text}"], run)
        return sequence([self.show_all(scope), Statement(["return"], run)])

    def _leave(self, scope):
        if scope.in_loop:
            return None
        inner = scope.inner()
        before = [self._inner(inner)] if self.rng.random() < 0.4 else []
        leaving = sequence([*before, self._return(inner)])
        other = self._inner(scope.inner()) if self.rng.random() < 0.3 else None
        if other and self.rng.random() < 0.5:
            return self._branch(self.condition(scope), other, leaving)
        return self._branch(self.condition(scope), leaving, other)

    def _branch(self, condition, then, otherwise):
        lines = [f"if {condition.text}:", *indented(then.lines)]
        if otherwise:
            lines += ["else:", *indented(otherwise.lines)]

        def run(names):
            if taken := then if condition.value(names) else otherwise:
                taken.run(names)

        return Statement(lines, run)

    def _if(self, scope):
        condition, inner = self.condition(scope), [scope.inner(), scope.inner()]
        then = self._inner(inner[0])
        if self.rng.random() < 0.4:
            return self._branch(condition, then, None)
        sides = [then, self._inner(inner[1])]
        if self.rng.random() < 0.4:  # a variable that is new on both sides
            name = self._new(kind := self.rng.choice(KINDS), scope)
            ends = [assignment(name, self._value(kind, each)) for each in inner]
            sides = [sequence(pair) for pair in zip(sides, ends, strict=True)]
        return self._branch(condition, *sides)

    def _loop(self, values, kind, scope):
        scope.kinds[name := self.name("k")] = kind
        body = self._inner(scope)

        def run(names):
            for value in values.value(names):
                names[name] = value
                body.run(names)

        return Statement([f"for {name} in {values.text}:", *indented(body.lines)], run)

    def _few(self, scope):
        return combined("({} & 3)", lambda x: x & 3, self.of(NUMBER, scope, 1))

    def _for(self, scope):
        bounds = self.rng.choice(
            [
                [self._few(scope)],
                [literal(-1), self._few(scope), literal(2)],
                [self._few(scope), literal(-1), literal(-1)],
            ]
        )
        template = f"{self.rng.choice(['range', 'tl.range'])}({', '.join(['{}'] * len(bounds))})"
        values = combined(template, lambda *given: map(np.int32, range(*given)), *bounds)
        return self._loop(values, SCALAR, scope.inner(in_loop=True))

    def _unrolled(self, scope):
        if self.rng.random() < 0.4:
            return self._loop(self.of((SCALAR, SCALAR), scope, 1), NUMBER, scope.inner())
        start = self.rng.randint(-2, 1)
        bounds = literal(start), literal(start + self.rng.randint(0, 3))
        return self._loop(
            combined("tl.static_range({}, {})", range, *bounds), CONSTANT, scope.inner()
        )

    def _while(self, scope):
        start = assignment(name := self.name("left"), self._few(scope))
        scope.kinds[name] = SCALAR
        test = combined("{} > 0", lambda left: left > 0, variable(name))
        if self.rng.random() < 0.4:
            test = combined("{} and {}", np.logical_and, test, self.condition(scope, 1, SCALAR))
        step = assignment(name, combined("{} - 1", lambda left: left - 1, variable(name)))
        body = sequence([self._inner(scope.inner(in_loop=True)), step])

        def run(names):
            start.run(names)
            while test.value(names):
                body.run(names)

        return Statement([*start.lines, f"while {test.text}:", *indented(body.lines)], run)

    def _call(self, scope):
        """Of a new function, which may change memory and the Boxes that it is given."""
        if scope.calls >= 2:
            return None
        kinds = self.rng.choices([NUMBER, CONSTANT, TILE, BOX], k=self.rng.randint(1, 3))
        given = {self.name("x"): kind for kind in kinds}
        arguments = {name: variable(name) for name in MEMORY}
        for name, kind in given.items():
            shared = readable(scope, BOX) if kind == BOX else []
            arguments[name] = self.rng.choice(shared) if shared else self.of(kind, scope, 1)
        result = self.rng.choice([None, *KINDS])
        inner = Scope(MEMORY | given, result=result, calls=scope.calls + 1)
        body = sequence([self.block(inner, self.rng.randint(1, 4)), self._return(inner)])
        declared = [
            f"{n}: tl.constexpr" if k == CONSTANT else n for n, k in (MEMORY | given).items()
        ]
        self.define(function := self.name("call"), declared, body.lines)

        def run(*values):
            return result_of(body, dict(zip(arguments, values, strict=True)))

        slots = ["{}"] * (len(arguments) - 1) + [self.rng.choice(["{}", f"{name}={{}}"])]
        call = combined(f"{function}({', '.join(slots)})", run, *arguments.values())
        if not result:
            return Statement([call.text], call.value)
        return assignment(self._target(scope, result) or self._new(result, scope), call)


@dataclass
class Program:
    source: str
    views: list[tuple[int, int, int]]  # for each pointer: its array, where it starts, and its step
    numbers: list[int]  # the other arguments
    before: list[np.ndarray]  # two arrays, and `out`
    after: list[np.ndarray]

    @property
    def overlaps(self):
        (first, *a), (second, *b) = self.views
        lowest = [start if step > 0 else start - REACH + 1 for start, step in (a, b)]
        return first == second and abs(lowest[0] - lowest[1]) < REACH

    def check(self, folder):
        """On the current device."""
        (path := folder / "kernel.py").write_text(self.source)
        *arrays, out = memory = [array.copy() for array in self.before]
        given = [arrays[n][:, start::step][:, :REACH] for n, start, step in self.views]
        steps = [step for *_, step in self.views]
        kernel = runpy.run_path(str(path))["kernel"]
        kernel[PROGRAMS,](given[0], steps[0], given[1], steps[1], out, *self.numbers)
        for name, found, expected in zip(
            ("array 0", "array 1", "out"), memory, self.after, strict=True
        ):
            for at in np.argwhere(found != expected)[:1]:
                where = f"{name}{at.tolist()} is {found[*at]}, not {expected[*at]}"
                raise AssertionError(
                    f"wrong numbers: {where}, with {self.views} and {self.numbers}"
                )


def _views(rng):
    def anywhere(array):
        start = rng.choice([0, 0, 1, 4, 16, REACH - 1, REACH])
        return (array, start, 1) if rng.random() < 0.7 else (array, start + REACH - 1, -1)

    first = anywhere(0)
    return [first, rng.choice([first, anywhere(0), anywhere(0), anywhere(1)])]


def generate(seed, most_statements=16):
    rng = random.Random(seed)
    made = Statements(rng, rng.randint(3, most_statements))
    # An argument that equals 1 is a constant.
    scope = Scope(MEMORY | {"given": NUMBER, "FIXED": CONSTANT, "row": SCALAR, "LOCAL": CONSTANT})
    local = made.of(CONSTANT, Scope({"FIXED": CONSTANT}), 1)
    body = sequence([made.block(scope, most_statements), made.show_all(scope)])
    start = ["row = tl.program_id(0) - 1", f"LOCAL: tl.constexpr = {local.text}"]
    for name, width in [*((name, WIDTH) for name in POINTERS), ("out", made.slots)]:
        start.append(f"{name} += tl.program_id(0) * {width}")
    made.define("kernel", [*MEMORY, "given", "FIXED: tl.constexpr"], start + body.lines)

    views, (given, fixed) = _views(rng), (numbers := [rng.randint(-3, 3) for _ in range(2)])
    before = list(np.random.default_rng(seed).integers(-20, 20, (2, PROGRAMS, WIDTH), np.int32))
    before.append(np.full((PROGRAMS, made.slots), 99, np.int32))
    after = [array.copy() for array in before]
    for row in range(PROGRAMS):
        names = {"given": given if given == 1 else np.int32(given), "FIXED": fixed}
        names |= {"row": np.int32(row - 1), "LOCAL": local.value(names), "out": after[-1][row]}
        for name, (array, first, step) in zip(POINTERS, views, strict=True):
            names |= {name: Pointer(after[array][row], first, step), f"{name}_step": step}
        with np.errstate(over="ignore"):
            result_of(body, names)
    return Program(
        "\n\n\n".join([HEADER.rstrip(), *made.functions]) + "\n", views, numbers, before, after
    )
