"""The ways to make real floats: values that round, and on which devices may differ a little.

They are kept apart from the exact values, so that none decides an address or a branch.
"""

from math import prod

from fuzz_addresses import INTEGERS, tiles
from fuzz_arguments import REALS
from fuzz_values import Values
from xdsl_xpu.dialects import arith, tt
from xdsl_xpu.dialects.types import e4m3, element_of, f32, f64, is_float, shape_of, tensor

PRODUCTIONS = []
#: Steps that make one real value from another of the same shape, as after a dot.
STEPS = []


def makes_real(weight, when=lambda shape, element: True):
    def register(method):
        PRODUCTIONS.append((weight, when, method))
        return method

    return register


def step(weight, when=lambda shape, element: True):
    def register(method):
        STEPS.append((weight, when, method))
        return method

    return register


class Reals(Values):
    def chosen(self, ways, shape, element):
        weights = [weight * when(shape, element) for weight, when, _ in ways]
        return self.rng.choices(ways, weights)[0][2]

    def real(self, shape, element):
        known = [x for x in self.reals if x.type == tensor(shape, element)]
        if known and self.chance(0.3 if self.fuel > 0 else 0.7):
            return self.rng.choice(known[-4:])
        self.fuel -= 1
        make = Reals.real_leaf if self.fuel < 0 else self.chosen(PRODUCTIONS, shape, element)
        self.reals.append(made := make(self, shape, element))
        return made

    def epilogue(self, x, steps):
        for _ in range(steps):
            self.reals.append(x)
            x = self.chosen(STEPS, shape_of(x), element_of(x))(self, x)
        return x

    def like(self, x):
        """Another operand for `x`: a tile, a row, a column or a scalar."""
        shape, element = shape_of(x), element_of(x)
        if not shape or self.chance(0.5):
            return self.real(shape, element)
        if len(shape) == 1 or self.chance(0.3):
            return self.spread(self.real((), element), shape)
        dim = self.rng.randrange(len(shape))
        return self.spread(self.along(self.real((shape[dim],), element), dim, len(shape)), shape)

    def positive(self, x):
        b = self.b
        return b.add(b.mul(x, x) if self.chance(0.3) else b.math("absf", x), 0.3)

    def combined(self, name, x, axis):
        block = self.combiner(
            [element_of(x)], tt.ReduceReturnOp, lambda b, *xs: [b.binary(name, *xs)]
        )
        return self.b.insert(tt.ReduceOp([x], axis, block)).results[0]

    def restored(self, reduced, axis, shape):
        if len(shape) > 1:
            reduced = self.b.value(tt.ExpandDimsOp(reduced, axis))
        return self.spread(reduced, shape)

    def permuted(self, x):
        """The same elements in other places, of any type."""
        b, shape = self.b, shape_of(x)
        if len(shape) > 1 and self.chance(0.3):
            turned = b.value(tt.TransOp(x, list(range(len(shape)))[::-1]))
            return b.value(tt.ReshapeOp(turned, shape))
        if prod(shape) >= 4 and self.chance(0.7):
            halves = self.pairs(x)
            return b.value(
                tt.ReshapeOp(b.value(tt.JoinOp(*self.one_of(halves[::-1], halves[:1] * 2))), shape)
            )
        axis = self.rng.randrange(len(shape))
        at = b.binary(
            self.one_of("xori", "andi"),
            self.coordinate(shape, axis),
            self.rng.randrange(shape[axis]),
        )
        return b.value(tt.GatherOp(x, self.spread(at, shape), axis))

    def pairs(self, x):
        """The even elements, and the odd ones."""
        paired = self.b.value(tt.ReshapeOp(x, (prod(shape_of(x)) // 2, 2)))
        return list(self.b.insert(tt.SplitOp(paired)).results)

    # ---- Values ----

    @makes_real(3)
    def real_leaf(self, shape, element):
        b = self.b
        if self.chance(0.1):
            return b.constant(self.one_of(0.1, -0.7, 1.5, 3.3), tensor(shape, element))
        if shape and self.chance(0.1):
            at = b.add(self.coordinate(shape, self.rng.randrange(len(shape))), self.one_of(0, 1))
            return self.spread(b.cast("sitofp", at, element), shape)
        if self.chance(0.15):
            return self.exact(shape, element, 16).ssa
        stored = element if element in REALS else f32
        if self.chance(0.7):  # a plain load leaves more of a kernel's ops for arithmetic
            start = b.mul(self.pid, self.one_of(16, 32, 48, 64))
            base = b.value(tt.AddPtrOp(self.named[f"real_{stored}"], start))
            strides = [b.constant(prod(shape[dim + 1 :])) for dim in range(len(shape))]
            return b.convert(b.value(tt.LoadOp(self.grid_of((base, strides), shape))), element)
        return b.convert(self.read(*self.pointers(shape, stored, side="real")).ssa, element)

    @makes_real(14)
    def stepped(self, shape, element):
        return self.epilogue(self.real(shape, element), 1)

    @makes_real(3)
    def real_conversion(self, shape, element):
        return self.b.convert(self.real(shape, self.rng.choice(self.floats)), element)

    @makes_real(2, lambda shape, element: len(shape) < 3)
    def real_reduction(self, shape, element):
        axis = self.rng.randint(0, len(shape))
        x = self.real((*shape[:axis], self.size(shape), *shape[axis:]), self.one_of(element, f32))
        return self.b.convert(self.combined(self.one_of("addf", "maxnumf"), x, axis), element)

    @makes_real(
        3,
        lambda shape, element: (
            len(shape) == 2 and element == f32 and prod(shape) <= 64 * min(shape)
        ),
    )
    def real_dot(self, shape, element):
        left, right, operand = self.dot_shapes(shape, element)
        x, y = (self.real(side, operand) for side in (left, right))
        start = (
            self.real(shape, f32) if self.chance(0.3) else self.b.constant(0, tensor(shape, f32))
        )
        return self.b.value(tt.DotOp(x, y, start, self.one_of("ieee", "tf32")))

    # ---- Steps ----

    @step(12)
    def arithmetic(self, x):
        if self.chance(0.1):
            return self.b.math("fma", x, self.like(x), self.like(x))
        name = self.one_of("addf", "addf", "subf", "mulf", "mulf", "mulf", "maxnumf", "minimumf")
        return self.b.binary(name, *self.rng.sample([x, self.like(x)], 2))

    @step(7)
    def quotient(self, x):
        names = ["divf", "divf"] + ["precise_divf", "precise_divf", "approx_divf"] * (
            element_of(x) == f32
        )
        top, bottom = self.rng.sample([x, self.like(x)], 2)
        return self.b.binary(self.rng.choice(names), top, self.positive(bottom))

    @step(4)
    def root_or_logarithm(self, x):
        names = ["sqrt", "rsqrt"] + ["log", "log2"] * (element_of(x) != f64)
        names += ["precise_sqrt"] * 2 * (element_of(x) == f32)
        return self.b.math(self.rng.choice(names), self.positive(x))

    @step(5)
    def function(self, x):
        """The driver writes out the long ones for each element, so they are for small tiles."""
        names = ["negf"] + ["exp", "exp2"] * 2 * (element_of(x) != f64)
        if prod(shape_of(x)) <= 64 * self.warps:
            names += ["exp", "sin", "cos", "tanh", "erf", "atan", "expm1"]
        name = self.rng.choice(names)
        return self.b.math(name, self.b.binary("minnumf", x, 4.0) if "exp" in name else x)

    @step(4)
    def choice(self, x):
        b, shape = self.b, shape_of(x)
        if (mask := self.some_of(shape)) is None:
            predicate = self.one_of("olt", "oge", "ugt", "one")
            mask = b.value(arith.CmpFOp(predicate, x, self.like(x)))
        other = self.one_of(lambda: b.like(-2.0, x), lambda: b.mul(x, 0.1), lambda: self.like(x))()
        return b.select(mask, x, other)

    @step(9, tiles)
    def with_itself(self, x):
        other = self.permuted(x)
        if not is_float(x):
            return self.b.binary(self.one_of("addi", "subi", "muli"), x, other)
        other = self.b.mul(other, self.like(x)) if self.chance(0.3) else other
        return self.b.binary(self.one_of("addf", "subf", "mulf"), x, other)

    @step(3, tiles)
    def normalized(self, x):
        b, shape = self.b, shape_of(x)
        axis = self.rng.randrange(len(shape))
        if self.chance(0.5):
            return b.sub(x, self.restored(self.combined("maxnumf", x, axis), axis, shape))
        total = self.combined("addf", b.convert(self.positive(x), f32), axis)
        return b.binary("divf", x, self.restored(b.convert(total, element_of(x)), axis, shape))

    @step(1, lambda shape, element: bool(shape) and element in (f32, f64))
    def running(self, x):
        name, axis = self.one_of("addf", "addf", "maxnumf"), self.rng.randrange(len(shape_of(x)))
        block = self.combiner(
            [element_of(x)], tt.ScanReturnOp, lambda b, *xs: [b.binary(name, *xs)]
        )
        return self.b.insert(tt.ScanOp([x], axis, block, self.chance(0.3))).results[0]

    @step(2)
    def rounded(self, x):
        return self.b.convert(
            self.b.convert(x, self.rng.choice([*self.floats, e4m3])), element_of(x)
        )

    # ---- What else may be stored of a value ----

    def variant(self, x):
        """Of another width, shape or order, or computed further."""
        b, shape = self.b, shape_of(x)

        def resized():
            if is_float(x):
                return b.convert(x, self.rng.choice(self.floats))
            return (
                b.cast("sitofp", x, f32)
                if self.chance(0.3)
                else b.resize(x, self.rng.choice(INTEGERS))
            )

        def computed():
            if is_float(x):
                return self.epilogue(x, 1)
            factor = self.spread(b.resize(self.number("three", "odd", 5).ssa, element_of(x)), shape)
            return b.binary(self.one_of("addi", "muli"), x, factor)

        ways = [lambda: x, resized, resized, computed, computed]
        if shape:
            ways += [lambda: self.permuted(x), lambda: self.with_itself(x)]
        if len(shape) > 1:
            ways += [lambda: b.value(tt.TransOp(x, list(range(len(shape)))[::-1]))]
            ways += [lambda: b.value(tt.ReshapeOp(x, (prod(shape),)))]
        if prod(shape) >= 4:
            ways += [lambda: self.rng.choice(self.pairs(x))]
        return self.rng.choice(ways)()
