"""The ways to make a value without control flow."""

from math import inf, prod

from fuzz_addresses import FLOATS, INTEGERS, Addresses, Value, exact_range, makes, tiles
from fuzz_arguments import DTYPES, SMALL
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Block
from xdsl_xpu.dialects import arith, tt
from xdsl_xpu.dialects.builder import Builder
from xdsl_xpu.dialects.types import (
    bf16,
    bits_of,
    e4m3,
    e5m2,
    element_of,
    f16,
    f32,
    i1,
    i8,
    i32,
    integer,
    is_float,
    tensor,
)


class Values(Addresses):
    # ---- Leaves ----

    @makes(3)
    def leaf(self, shape, element):
        b = self.b
        if element == i1:
            x = self.leaf(shape, self.element()).ssa
            return Value(b.compare("olt" if is_float(x) else "slt", x, self.one_of(1, 2)))
        if element not in DTYPES:
            return Value(b.cast("bitcast", self.leaf(shape, i8).ssa, element))
        if self.chance(0.12):
            number = self.one_of(0, 0, 1, 1, -1, 2, 3, 7, 16, -8)
            return Value(b.constant(number, tensor(shape, element)), abs(number))
        if self.chance(0.15 if is_float(element) else 0.4):
            dim = self.rng.randrange(len(shape)) if shape else None
            x, bound = self.index(shape[dim]) if shape else self.start(16)
            x = self.spread(self.along(x, dim, len(shape)), shape)
            return Value(
                b.cast("sitofp", x, element) if is_float(element) else b.resize(x, element),
                bound if bound <= exact_range(element) else inf,
            )
        if not shape or self.chance(0.7):
            return self.read(*self.pointers(shape, element))
        pointer = self.block_pointer(shape, element)
        if self.chance(0.6):
            return self.read(pointer)
        made, kind = pointer.owner, tensor(shape, element)
        sizes = [b.resize(size, i32) for size in made.shape]
        padding = self.one_of("zero", "zero", "nan") if is_float(element) else "zero"
        descriptor = b.value(tt.MakeDescriptorOp(made.base, sizes, made.strides, kind, padding))
        bound = SMALL if is_float(element) and padding == "zero" else inf
        return Value(b.value(tt.DescriptorLoadOp(descriptor, made.offsets, kind)), bound)

    # ---- Elementwise ----

    @makes(10, lambda shape, element: not is_float(element))
    def integer_binary(self, shape, element):
        x, y = self.value(shape, element), self.value(shape, element)
        names = ["andi", "ori", "xori"]
        if element != i1:
            names += ["addi", "subi", "muli"] * 3 + ["divsi", "divui", "remsi", "remui"]
            names += ["shli", "shrsi", "shrui", "minsi", "maxsi", "minui", "maxui"]
            names += ["mulhiui"] * (bits_of(element) >= 32)
        name = self.rng.choice(names)
        bounds = {"addi": x.bound + y.bound, "subi": x.bound + y.bound}
        return Value(self.b.value(arith.BINARY[name](x.ssa, y.ssa)), bounds.get(name, inf))

    @makes(8, lambda shape, element: element in FLOATS)
    def float_arithmetic(self, shape, element):
        room = exact_range(element) / 2
        name = self.one_of("addf", "subf", "mulf", "fma")
        if name in ("addf", "subf"):
            x, y = (self.exact(shape, element, room) for _ in range(2))
            return Value(self.b.binary(name, x.ssa, y.ssa), x.bound + y.bound)
        x, y = (self.exact(shape, element, room**0.5) for _ in range(2))
        if name == "mulf":
            return Value(self.b.mul(x.ssa, y.ssa), x.bound * y.bound)
        z = self.exact(shape, element, room)
        return Value(self.b.math("fma", x.ssa, y.ssa, z.ssa), x.bound * y.bound + z.bound)

    @makes(3, lambda shape, element: element in FLOATS)
    def float_choice(self, shape, element):
        x = self.value(shape, element)
        if self.chance(0.4):
            name = self.one_of("negf", "absf", "floor", "ceil")
            return Value(self.b.math(name, x.ssa), x.bound)
        y = self.value(shape, element)
        name = self.one_of("minimumf", "maximumf", "minnumf", "maxnumf")
        return Value(self.b.binary(name, x.ssa, y.ssa), max(x.bound, y.bound))

    @makes(12, lambda shape, element: element == i1)
    def comparison(self, shape, element):
        compared = self.element()
        op = arith.CmpFOp if is_float(compared) else arith.CmpIOp
        x, y = (self.value(shape, compared).ssa for _ in range(2))
        return Value(self.b.value(op(self.rng.choice(op.predicate.keywords), x, y)))

    @makes(1, lambda shape, element: element in INTEGERS)
    def hinted(self, shape, element):
        hidden = self.b.binary("shrsi", self.b.shl(self.value(shape, element).ssa, 4), 1)
        op = self.b.insert(arith.BINARY["addi"](hidden, self.b.constant(0, hidden.type)))
        op.attributes["tt.divisibility"] = IntegerAttr(8, i32)
        return Value(op.result)

    @makes(3)
    def selection(self, shape, element):
        condition = self.value(shape if self.chance(0.8) else (), i1).ssa
        x, y = self.value(shape, element), self.value(shape, element)
        return Value(self.b.value(arith.SelectOp(condition, x.ssa, y.ssa)), max(x.bound, y.bound))

    @makes(6, lambda shape, element: element != i1)
    def conversion(self, shape, element):
        b = self.b
        sources = self.floats + [e4m3, e5m2] * (element in FLOATS)
        if element not in DTYPES or self.chance(0.5):
            x, bound = self.value(shape, self.rng.choice(sources))
            if is_float(element):
                return Value(b.convert(x, element), bound)
            signed = self.chance(0.8)
            return Value(b.cast("fptosi" if signed else "fptoui", x, element), bound)
        if is_float(element) and self.chance(0.2):
            return Value(
                b.cast("bitcast", self.value(shape, integer(bits_of(element))).ssa, element)
            )
        x, bound = self.value(shape, self.one_of(i1, *INTEGERS))
        signed = element_of(x) != i1 and self.chance(0.7)
        bound = bound if signed else 1 if element_of(x) == i1 else inf
        if is_float(element):
            return Value(b.cast("sitofp" if signed else "uitofp", x, element), bound)
        return Value(b.resize(x, element, signed), bound)

    # ---- Shapes ----

    def rearranged(self, op, shape, element, *details):
        x, bound = self.value(tuple(shape), element)
        return Value(self.b.value(op(x, *details)), bound)

    @makes(5, tiles)
    def broadcast(self, shape, element):
        dim = self.rng.randrange(len(shape))
        if len(shape) == 1 or self.chance(0.15):
            return self.rearranged(tt.SplatOp, (), element, shape)
        x = self.rearranged(tt.ExpandDimsOp, shape[:dim] + shape[dim + 1 :], element, dim)
        return Value(self.spread(x.ssa, shape), x.bound)

    @makes(2, tiles)
    def reshape(self, shape, element):
        source, rest = [], prod(shape)
        for _ in range(self.one_of(0, 1, 1, 2)):
            source.append(1 << self.rng.randrange(rest.bit_length()))
            rest //= source[-1]
        return self.rearranged(tt.ReshapeOp, [*source, rest], element, shape)

    @makes(3, lambda shape, element: len(shape) > 1)
    def transpose(self, shape, element):
        order = self.rng.sample(range(len(shape)), len(shape)) if len(shape) > 2 else [1, 0]
        source = [shape[order.index(dim)] for dim in range(len(shape))]
        return self.rearranged(tt.TransOp, source, element, order)

    @makes(2, lambda shape, element: bool(shape) and shape[0] > 1 < shape[-1])
    def halves(self, shape, element):
        joins = self.chance(0.7) or len(shape) > 1
        half = (*shape[:-1], shape[-1] // 2)
        x, y = self.value(half, element), self.value(half, element)
        both = self.b.value((tt.JoinOp if joins else tt.CatOp)(x.ssa, y.ssa))
        return Value(self.b.value(tt.ReshapeOp(both, shape)), max(x.bound, y.bound))

    @makes(1, lambda shape, element: 0 < len(shape) < 3 and prod(shape) <= 512)
    def split(self, shape, element):
        x, bound = self.value((*shape, 2), element)
        return Value(self.rng.choice(self.b.insert(tt.SplitOp(x)).results), bound)

    @makes(1, tiles)
    def gather(self, shape, element):
        axis = self.rng.randrange(len(shape))
        size = self.size(shape[:axis] + shape[axis + 1 :] or (1,))
        x, bound = self.value((*shape[:axis], size, *shape[axis + 1 :]), element)
        indices = self.b.and_(self.value(shape, i32).ssa, size - 1)
        return Value(self.b.value(tt.GatherOp(x, indices, axis)), bound)

    @makes(1, lambda shape, element: len(shape) == 1 and shape[0] <= 128 and element == i32)
    def histogram(self, shape, element):
        source = (self.size(),)
        x = self.tamed(self.value(source, i32), shape[0] + 2).ssa
        return Value(self.b.value(tt.HistogramOp(x, shape[0], self.some_of(source))), source[0])

    # ---- Reductions, scans and dots ----

    def combiner(self, elements, end, combine):
        block = Block(arg_types=elements * 2)
        b = Builder(block)
        b.insert(end(*combine(b, *block.args)))
        return block

    def plain_combiner(self, shape, element, length, end):
        if is_float(element):
            sums = ["addf"] * 3 * (length < exact_range(element) // 2)
            name = self.one_of("maxnumf", "minnumf", "maximumf", *sums)
        elif element == i1:
            name = self.one_of("andi", "ori", "xori")
        else:
            name = self.one_of("addi", "addi", "addi", "muli", "xori", "maxsi", "minsi", "minui")
        x = self.value(shape, element)
        x = self.tamed(x, exact_range(element) // length) if name == "addf" else x
        bound = x.bound * length if name[:3] == "add" else x.bound if is_float(element) else inf
        return x.ssa, self.combiner([element], end, lambda b, x, y: [b.binary(name, x, y)]), bound

    @makes(6, lambda shape, element: len(shape) < 3 and element not in (e4m3, e5m2))
    def reduction(self, shape, element):
        axis, length = self.rng.randint(0, len(shape)), self.size(shape)
        source = (*shape[:axis], length, *shape[axis:])
        if element != i32 or self.chance(0.7):
            x, block, bound = self.plain_combiner(source, element, length, tt.ReduceReturnOp)
            return Value(self.b.insert(tt.ReduceOp([x], axis, block)).results[0], bound)

        def first_greatest(b, x, i, y, j):
            greater, equal = ("ogt", "oeq") if is_float(x) else ("sgt", "eq")
            tie = b.and_(b.compare(equal, x, y), b.compare("slt", i, j))
            left = b.or_(b.compare(greater, x, y), tie)
            return b.select(left, x, y), b.select(left, i, j)

        x = self.exact(source, self.element(), 100).ssa
        block = self.combiner([element_of(x), i32], tt.ReduceReturnOp, first_greatest)
        positions = self.spread(self.coordinate(source, axis), source)
        return Value(self.b.insert(tt.ReduceOp([x, positions], axis, block)).results[1], length)

    @makes(3, lambda shape, element: bool(shape) and element not in (e4m3, e5m2))
    def scan(self, shape, element):
        axis, reverse = self.rng.randrange(len(shape)), self.chance(0.3)
        if element not in INTEGERS or self.chance(0.6):
            x, block, bound = self.plain_combiner(shape, element, shape[axis], tt.ScanReturnOp)
            return Value(self.b.insert(tt.ScanOp([x], axis, block, reverse)).results[0], bound)

        def composed(b, m, c, n, d):  # x -> m * x + c, then x -> n * x + d: the order matters
            return b.mul(m, n), b.add(b.mul(c, n), d)

        factors, terms = (self.value(shape, element).ssa for _ in range(2))
        block = self.combiner([element] * 2, tt.ScanReturnOp, composed)
        op = tt.ScanOp([self.b.or_(factors, 1), terms], axis, block, reverse)
        return Value(self.b.insert(op).results[1])

    def dot_shapes(self, shape, element):
        *batch, rows, columns = shape
        depths = [k for k in (16, 32, 32, 64) if k * prod(batch) * max(rows, columns) <= self.most]
        k = self.rng.choice(depths or [16])
        operand = i8 if element == i32 else self.one_of(f16, f16, bf16, f32)
        return (*batch, rows, k), (*batch, k, columns), operand

    @makes(
        6,
        lambda shape, element: (
            len(shape) > 1 and element in (f32, i32) and prod(shape) <= 64 * min(shape[-2:])
        ),
    )
    def dot(self, shape, element):
        left, right, operand = self.dot_shapes(shape, element)
        x, y = (self.exact(side, operand, 16).ssa for side in (left, right))
        if operand == f16 and self.chance(0.2):
            x, y = (self.b.convert(side, e4m3) for side in (x, y))
        c = self.exact(shape, element, 1 << 20) if self.chance(0.5) else None
        start = c.ssa if c else self.b.constant(0, tensor(shape, element))
        total = self.b.value(tt.DotOp(x, y, start, self.one_of("ieee", "tf32")))
        bound = left[-1] * 256 + (c.bound if c else 0)
        return Value(total, bound if is_float(element) else inf)

    @makes(2, lambda shape, element: len(shape) == 2 and element == f32 and max(shape) <= 64)
    def scaled_dot(self, shape, element):
        b, k = self.b, self.one_of(32, 64)

        def operand(size, is_right):
            name = self.one_of("e2m1", "e2m1", "e4m3", "e5m2", "bf16")
            sizes = (size, k // 2 if name == "e2m1" else k)[:: -1 if is_right else 1]
            if name == "e2m1":
                x = self.value(sizes, i8).ssa
            else:
                x = self.exact(sizes, bf16, 6).ssa
                x = b.convert(x, {"e4m3": e4m3, "e5m2": e5m2, "bf16": bf16}[name])
            if name != "e2m1" and self.chance(0.5):
                return x, None, name
            # Scales of 2 to 16 make whole numbers of e2m1's halves.
            return x, b.add(b.and_(self.value((size, k // 32), i8).ssa, 3), 128), name

        (x, y), scales, names = zip(operand(shape[0], False), operand(shape[1], True), strict=True)
        c = self.exact(shape, f32, 1000)
        return Value(b.value(tt.DotScaledOp((x, y, c.ssa), scales, names)), k * 96**2 + c.bound)
