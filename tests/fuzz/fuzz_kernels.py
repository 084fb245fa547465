"""Generates well-typed kernels on whose results all devices must agree.

Most values are exact: their float arithmetic is done on whole numbers so small that neither the
order of a sum nor a fused multiply matters. Those of `fuzz_reals` agree within a tolerance.
"""

from math import inf, prod

from fuzz_addresses import Value, exact_range, makes, numbers, stored
from fuzz_arguments import NAMES, SCALARS, SMALL
from fuzz_reals import Reals, makes_real
from hypothesis import strategies
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.ir import Block
from xdsl_xpu.dialects import scf, tt
from xdsl_xpu.dialects.module import NUM_STAGES, NUM_WARPS, set_setting
from xdsl_xpu.dialects.text import print_module
from xdsl_xpu.dialects.types import (
    bf16,
    element_of,
    f16,
    f32,
    i1,
    i16,
    i32,
    i64,
    is_float,
    shape_of,
    tensor,
)


def length(ir):
    return sum(1 for _ in ir.walk())


class Generator(Reals):
    def kernel(self, most_ops):
        for _ in range(self.one_of(1, 1, 2, 2, 3)):
            self.fuel = min(self.rng.choice([3, 6, 10, 16]), most_ops // 16)
            self.statement()
            if length(self.block) > most_ops // 2:
                break
        self.b.insert(tt.ReturnOp())
        sixteens = [name not in SCALARS or SCALARS[name] % 16 == 0 for name in NAMES]
        hinted = self.one_of(0, 0.8) if self.oddly(0.6) else 1
        hint = {"tt.divisibility": IntegerAttr(16, i32)}
        hints = [hint if ok and self.chance(hinted) else {} for ok in sixteens]
        module = ModuleOp([tt.FuncOp("kernel", self.block, arg_attrs=hints)])
        set_setting(module, NUM_WARPS, self.warps)
        set_setting(module, NUM_STAGES, self.rng.randint(1, 3))
        return module

    # ---- Statements ----

    def statement(self):
        shape = self.filling_shape() if self.chance(0.4) else self.shape()
        element = self.element()
        if self.chance(0.2):
            shape = self.one_of(8, 16, 16, 32, 64), self.one_of(16, 16, 32, 64)
            shape = shape if prod(shape) <= self.most else (16, 16)
            if self.warps <= 2 and self.chance(0.4):  # so large that its fallbacks are loops
                shape = 32, 32 * self.warps
            element = self.one_of(f32, f32, f32, i32)
            self.stores(self.product(shape, element))
        elif self.chance(0.5):
            shape = self.filling_shape() if self.chance(0.6) else shape
            element = self.one_of(f32, self.rng.choice(self.floats))
            self.fuel = min(self.fuel, 3)
            self.stores(self.epilogue(self.real(shape, element), self.rng.randint(1, 5)))
        elif self.chance(0.06):
            self.store(self.running_statistics((self.one_of(16, 32),), f32).ssa)
        elif self.chance(0.06):
            self.stores(self.attention((self.one_of(16, 32), self.one_of(16, 32)), f32))
        elif self.chance(0.15):
            self.colliding_atomic(shape)
        else:
            self.stores(self.value(shape, element).ssa)

    def product(self, shape, element):
        """A dot, and often an epilogue."""
        if element == f32 and self.chance(0.6):
            x = (
                self.real_dot(shape, f32)
                if self.chance(0.4)
                else self.matmul(shape, f32, "real").ssa
            )
        else:
            x = self.one_of(self.dot, self.matmul)(shape, element).ssa
        if self.chance(0.3):
            return x
        self.fuel = min(self.fuel, 1)
        x = x if is_float(x) else self.b.cast("sitofp", x, f32)
        return self.epilogue(x, self.one_of(1, 1, 2, 3))

    def stores(self, x):
        """One value may reach several stores, of different widths, layouts and orders."""
        self.fuel = 0
        values = [x] + [self.variant(x) for _ in range(self.one_of(0, 0, 1, 1, 2))]
        for value in self.rng.sample(values, len(values)):
            self.store(value)

    def store(self, x):
        b, shape, element = self.b, shape_of(x), element_of(x)
        if (place := self.own_place(shape, element)) is None:
            return
        if not shape or self.chance(0.75):
            b.insert(
                tt.StoreOp(self.grid_of(place, shape, self.chance(0.1)), x, self.some_of(shape))
            )
            return
        sizes = [b.binary("minsi", self.number("odd", "even", 7).ssa, n) for n in shape]
        strides = [b.resize(stride, i64) for stride in place[1]]
        offsets = [self.number(0, 0, 0, 2, -4, "three").ssa for _ in shape]
        if self.chance(0.5):
            descriptor = b.value(tt.MakeDescriptorOp(place[0], sizes, strides, x.type))
            b.insert(tt.DescriptorStoreOp(descriptor, x, offsets))
        else:
            wide, dims = [b.resize(size, i64) for size in sizes], tuple(range(len(shape)))
            pointer = b.value(
                tt.MakeTensorPtrOp(place[0], wide, strides, offsets, shape, dims[::-1])
            )
            b.insert(tt.StoreOp(pointer, x)).boundary_check = dims

    def order(self):
        return self.one_of("relaxed", "relaxed", *tt.SEMANTICS), self.one_of("gpu", "gpu", "sys")

    def colliding_atomic(self, shape):
        """Updates that commute, from all programs, to a few elements."""
        b, element = self.b, self.one_of(i32, i32, i64, f32, self.floats[-1], i16)
        kinds = ["add", "add", "max", "min", "umax", "umin", "and", "or", "xor"]
        kind = self.rng.choice(["fadd", "max", "min"] if is_float(element) else kinds)
        if (start := self.reserved(element, 16)) is not None:
            x = self.exact(shape, element, 16).ssa
            offsets = b.and_(self.value(shape, i32).ssa, self.one_of(0, 3, 15))
            pointers = b.value(tt.AddPtrOp(self.spread(start, shape), offsets))
            b.insert(tt.AtomicRmwOp(kind, pointers, x, self.some_of(shape), *self.order()))

    # ---- Loops and branches ----

    def loop(self, inits, body):
        """A `for` or a `while` of at most five iterations."""
        b = self.b
        step = self.number(1, 1, 16, "three")
        lower = self.number(0, 0, 0, 1, "minus")
        iterations = self.one_of(b.constant(self.one_of(0, 1, 2, 4)), self.named["three"], self.pid)
        upper = b.add(b.add(lower.ssa, b.mul(iterations, step.ssa)), self.one_of(0, 0, 1))

        def iteration(counter, *carried):
            with self.scope():
                self.counters.append(Value(counter, 5 + 4 * step.bound))
                self.pool.append(self.counters[-1])
                return body(*carried)

        if self.chance(0.8):
            return b.loop(lower.ssa, upper, step.ssa, inits, iteration)
        before, after = (Block(arg_types=[i32, *[x.type for x in inits]]) for _ in range(2))
        with b.inside(before):
            b.insert(scf.ConditionOp(b.compare("slt", before.args[0], upper), *before.args))
        with b.inside(after):
            carried = iteration(*after.args)
            b.insert(scf.YieldOp(b.add(after.args[0], step.ssa), *carried))
        return b.insert(scf.WhileOp([lower.ssa, *inits], before, after)).results[1:]

    def walker(self, shape, element, side="in"):
        """A pointer, a function that loads through it, and one that advances it."""
        b = self.b
        if shape and self.chance(0.4):
            steps = [self.number(0, 0, min(size, 32), 16, "three", -1).ssa for size in shape]
            return (
                self.block_pointer(shape, element, side),
                self.read,
                lambda p: b.value(tt.AdvanceOp(p, steps)),
            )
        pointers, mask = self.pointers(shape, element, 5 * 2048, side)
        fixed = self.tamed(self.value(shape, i32), 99).ssa if self.chance(0.15) else None

        def advanced(p):
            step = b.mul(self.number(1, 16, -1).ssa, self.number(1, 32, "even", "odd", "wide").ssa)
            step = self.start(16).ssa if self.chance(0.15) else step
            return b.value(tt.AddPtrOp(p, fixed or self.spread(step, shape)))

        def sometimes(p):
            return b.branch(self.value((), i1).ssa, lambda: [advanced(p)], lambda: [p])[0]

        return pointers, lambda p: self.read(p, mask), sometimes if self.chance(0.2) else advanced

    @makes(2, stored)
    def walk(self, shape, element):
        pointer, read, advance = self.walker(shape, element)
        total, pointer = self.loop(
            [self.b.constant(0, tensor(shape, element)), pointer],
            lambda total, p: [self.b.add(total, read(p).ssa), advance(p)],
        )
        total = self.b.add(total, read(pointer).ssa) if self.chance(0.3) else total
        return Value(total, 6 * SMALL if is_float(element) else inf)

    def matmul(self, shape, element, side="in"):
        b, (left, right, operand) = self.b, self.dot_shapes(shape, element)
        (p, read_p, next_p), (q, read_q, next_q) = (
            self.walker(s, operand, side) for s in (left, right)
        )
        zero, precision = b.constant(0, tensor(shape, element)), self.one_of("ieee", "tf32")

        def iteration(total, p, q):
            x, y = read_p(p).ssa, read_q(q).ssa
            if self.chance(0.5):
                total = b.value(tt.DotOp(x, y, total, precision))
            else:
                total = b.add(total, b.value(tt.DotOp(x, y, zero, precision)))
            return total, next_p(p), next_q(q)

        return Value(self.loop([zero, p, q], iteration)[0])

    @makes(6, lambda shape, element: element == f32 and len(shape) == 1 and 8 <= shape[0] <= 64)
    def running_statistics(self, shape, element):
        """The outline of attention: a scaled product's running maximum and decaying sum."""
        b, tile = self.b, (shape[0], self.one_of(16, 32))
        left, right, operand = self.dot_shapes(tile, f32)
        query = self.exact(left, operand, SMALL).ssa
        pointer, read, advance = self.walker(right, operand)
        scale = b.cast("sitofp", self.number("one", "three", "three", "minus").ssa, f32)

        def iteration(peak, total, p):
            zero = b.constant(0, tensor(tile, f32))
            scores = b.mul(b.value(tt.DotOp(query, read(p).ssa, zero)), scale)
            higher = b.binary("maxnumf", peak, self.combined("maxnumf", scores, 1))
            decay = self.tamed(Value(b.sub(higher, peak)), 1).ssa
            shifted = b.sub(scores, self.restored(higher, 1, tile))
            return higher, b.add(b.mul(total, decay), self.combined("addf", shifted, 1)), advance(p)

        start = b.constant(-7, tensor(shape, f32))
        return Value(b.add(*self.loop([start, start, pointer], iteration)[:2]), 1 << 22)

    def attention(self, shape, element):
        """A softmax that is rescaled at each iteration, between two dots."""
        b, tile, operand = self.b, (shape[0], self.one_of(16, 32)), self.one_of(f16, f16, bf16)
        query = self.read(self.block_pointer((shape[0], 16), operand, "real")).ssa
        keys, read_keys, next_keys = self.walker((16, tile[1]), operand, "real")
        values = self.read(self.block_pointer((tile[1], shape[1]), operand, "real")).ssa

        def iteration(peak, total, output, p):
            scores = b.value(tt.DotOp(query, read_keys(p).ssa, b.constant(0, tensor(tile, f32))))
            scores = b.mul(scores, 0.3)
            if self.chance(0.5):
                rows, columns = (self.spread(self.coordinate(tile, d), tile) for d in (0, 1))
                scores = b.select(
                    b.compare("sge", b.add(rows, self.start(16).ssa), columns), scores, -9.0
                )
            higher = b.binary("maxnumf", peak, self.combined("maxnumf", scores, 1))
            weights = b.math("exp2", b.sub(scores, self.restored(higher, 1, tile)))
            decay = b.math("exp2", b.sub(peak, higher))
            total = b.add(b.mul(total, decay), self.combined("addf", weights, 1))
            output = b.mul(output, self.restored(decay, 1, shape))
            output = b.value(tt.DotOp(b.convert(weights, operand), values, output))
            return higher, total, output, next_keys(p)

        starts = [b.constant(n, tensor(shape[:1], f32)) for n in (-7, 1)]
        _, total, output, _ = self.loop(
            [*starts, b.constant(0, tensor(shape, f32)), keys], iteration
        )
        return b.binary("divf", output, self.restored(total, 1, shape))

    @makes_real(2)
    def real_recurrence(self, shape, element):
        def iteration(x, y):
            self.reals.append(y)
            new = self.epilogue(x, 1)
            return self.one_of([new, y], [new, x], [y, new])

        return self.rng.choice(self.loop([self.real(shape, element) for _ in range(2)], iteration))

    @makes_real(1)
    def real_branch(self, shape, element):
        x = self.real(shape, element)

        def side():
            with self.scope():
                return [self.epilogue(x, self.one_of(0, 1, 1))]

        return self.b.branch(self.value((), i1).ssa, side, side)[0]

    @makes(3, numbers)
    def recurrence(self, shape, element):
        """Two variables, which may trade places, and stores from inside the loop."""
        limit = min(exact_range(element) // 4, 1000) if is_float(element) else inf

        def iteration(x, y):
            self.pool += [Value(y, limit), Value(x, limit)]
            change = self.exact(shape, element, limit)
            new = Value(self.b.add(x, change.ssa), limit + change.bound)
            new = self.tamed(new, limit).ssa if is_float(element) else new.ssa
            if self.nesting < 2 and self.chance(0.2):
                self.statement()
            return self.one_of([new, y], [new, x], [y, new], [new, new])

        inits = [self.exact(shape, element, limit).ssa for _ in range(2)]
        return Value(self.rng.choice(self.loop(inits, iteration)), limit)

    @makes(2)
    def branch(self, shape, element):
        bounds = []

        def side():
            with self.scope():
                x, bound = self.value(shape, element)
                bounds.append(bound)
                if self.nesting < 2 and self.chance(0.2):
                    self.statement()
                return [x]

        return Value(self.b.branch(self.value((), i1).ssa, side, side)[0], max(bounds))

    # ---- Through memory ----

    @makes(1, stored)
    def round_trip(self, shape, element):
        """Elements change hands between a store and a load, and then are overwritten."""
        b, x = self.b, self.value(shape, element)
        if (place := self.own_place(shape, element)) is None:
            return x
        b.insert(tt.StoreOp(self.grid_of(place, shape), x.ssa))
        if self.chance(0.3):  # a program sees its own accesses in order with or without one
            b.insert(tt.BarrierOp())
        flipped = b.value(tt.LoadOp(self.grid_of(place, shape, flipped=True)))
        b.insert(tt.StoreOp(self.grid_of(place, shape), flipped, self.some_of(shape)))
        return Value(flipped, x.bound)

    @makes(1, lambda shape, element: element in (i16, i32, i64))
    def own_atomic(self, shape, element):
        """The old values show whether each element was updated once, and seen by all its copies."""
        b, x = self.b, self.value(shape, element).ssa
        if (place := self.own_place(shape, element)) is None:
            return Value(x)
        pointers = self.grid_of(place, shape)
        b.insert(tt.AtomicRmwOp("add", pointers, x, self.some_of(shape), *self.order()))
        b.insert(tt.BarrierOp())
        if self.chance(0.3):
            old = b.value(tt.AtomicCasOp(pointers, b.add(x, 3), x, *self.order()))
        else:
            kind = self.one_of("exch", "xor", "max")
            old = b.value(tt.AtomicRmwOp(kind, pointers, x, self.some_of(shape), *self.order()))
        b.insert(tt.BarrierOp())
        return Value(old)


def generate(rng, doubles=True, most_ops=1000):
    """A kernel's text. A long one can keep the driver of an emulated device busy for a minute."""
    while True:
        module = Generator(rng, doubles).kernel(most_ops)
        if length(module) <= most_ops:
            return print_module(module)


def kernels(most_ops):
    """`fuzz_shrinking` shrinks these with far fewer compiles than Hypothesis would."""
    randoms = strategies.randoms(use_true_random=True)
    return randoms.map(lambda rng: generate(rng, most_ops=most_ops))
