"""Generates well-typed kernels whose results are the same on every device.

Float arithmetic is only done on whole numbers small enough to be exact, so neither the order of a
sum nor a fused multiply matters. Other floats are only moved, compared and converted.
"""

from contextlib import contextmanager
from math import inf, prod
from typing import NamedTuple

from fuzz_arguments import DTYPES, GRID, NAMES, SCALARS, SIZE, SMALL
from hypothesis import strategies
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl_xpu.dialects import arith, scf, tt
from xdsl_xpu.dialects.builder import Builder
from xdsl_xpu.dialects.module import NUM_STAGES, NUM_WARPS, set_setting
from xdsl_xpu.dialects.text import print_module
from xdsl_xpu.dialects.types import (
    PointerType,
    bf16,
    bits_of,
    e4m3,
    e5m2,
    element_of,
    f16,
    f32,
    f64,
    format_of,
    i1,
    i8,
    i16,
    i32,
    i64,
    integer,
    is_float,
    shape_of,
    tensor,
)

INTEGERS = [i8, i16, i32, i32, i32, i64]
FLOATS = [f16, bf16, f32, f32, f32, f64]
MIDDLE = SIZE // 2
PRODUCTIONS = []


class Value(NamedTuple):
    ssa: SSAValue
    bound: float = inf  # of the magnitudes; a float with a bound is a whole number


def exact_range(element):
    fmt = format_of(element)
    return 2 ** (fmt.mantissa_bits + 1) if fmt else 2 ** (bits_of(element) - 1) - 1


def makes(weight, when=lambda shape, element: True):
    """Registers a way to make a value of a given shape and element type."""

    def register(method):
        PRODUCTIONS.append((weight, when, method))
        return method

    return register


def tiles(shape, element):
    return bool(shape)


def numbers(shape, element):
    return bits_of(element) > 1 and element not in (e4m3, e5m2)


def stored(shape, element):
    return element in DTYPES


class Generator:
    def __init__(self, rng, doubles):
        self.rng = rng
        self.floats = [element if doubles or element != f64 else f32 for element in FLOATS]
        self.warps = rng.choice([1, 2, 4, 4, 8, 16])
        self.most = min(512 * self.warps, 4096)  # elements in a tile
        pointers = [PointerType(element) for element in DTYPES]
        self.block = Block(arg_types=pointers * 2 + [i32] * len(SCALARS))
        for argument, name in zip(self.block.args, NAMES, strict=True):
            argument.name_hint = name
        self.named = dict(zip(NAMES, self.block.args, strict=True))
        self.b = Builder(self.block)
        self.pid = self.b.value(tt.ProgramIdOp(0))
        self.pool = [Value(self.named[name], abs(n)) for name, n in SCALARS.items()]
        self.counters = [Value(self.pid, GRID[0])]
        self.used = dict.fromkeys(DTYPES, 0)
        self.fuel = 0
        self.nesting = 0

    def kernel(self):
        for _ in range(self.rng.randint(1, 4)):
            self.fuel = self.rng.choice([3, 6, 10, 16])
            self.statement()
        self.b.insert(tt.ReturnOp())
        sixteens = [name not in SCALARS or SCALARS[name] % 16 == 0 for name in NAMES]
        hinted = self.rng.choice([0, 0.8, 1, 1])
        hint = {"tt.divisibility": IntegerAttr(16, i32)}
        hints = [hint if ok and self.chance(hinted) else {} for ok in sixteens]
        module = ModuleOp([tt.FuncOp("kernel", self.block, arg_attrs=hints)])
        set_setting(module, NUM_WARPS, self.warps)
        set_setting(module, NUM_STAGES, self.rng.randint(1, 3))
        return print_module(module)

    # ---- Choices ----

    def chance(self, probability):
        return self.rng.random() < probability

    def one_of(self, *options):
        return self.rng.choice(options)

    def size(self, beside=()):
        sizes = [1, 2, 4, 8, 16, 16, 32, 32, 64, 64, 128] + [256, 1024] * (not beside)
        return self.rng.choice([n for n in sizes if n == 1 or n * prod(beside) <= self.most])

    def shape(self):
        shape = ()
        for _ in range(self.one_of(0, 1, 1, 1, 2, 2, 2, 2, 2, 3)):
            shape += (self.size(shape),)
        return shape

    def element(self):
        return self.rng.choice(INTEGERS + self.floats)

    @contextmanager
    def scope(self):
        sizes = len(self.pool), len(self.counters)
        self.nesting += 1
        yield
        self.nesting -= 1
        del self.pool[sizes[0] :], self.counters[sizes[1] :]

    def value(self, shape, element):
        kind = tensor(shape, element)
        known = [value for value in self.pool if value.ssa.type == kind]
        if known and self.chance(0.3 if self.fuel > 0 else 0.7):
            return self.rng.choice(known[-4:])
        self.fuel -= 1
        if self.fuel < 0:
            made = self.leaf(shape, element)
        else:
            weights = [weight * when(shape, element) for weight, when, _ in PRODUCTIONS]
            made = self.rng.choices(PRODUCTIONS, weights)[0][2](self, shape, element)
        assert made.ssa.type == kind
        fits = made.bound <= exact_range(element) and element != i1
        self.pool.append(made if fits else Value(made.ssa))
        return self.pool[-1]

    def tamed(self, value, limit):
        """Whole numbers up to `limit`."""
        b, (x, bound), element = self.b, value, element_of(value.ssa)
        limit = max(int(min(limit, exact_range(element) - 1, 1 << 20)), 1)
        if bound <= limit:
            return value
        whole = b.cast("fptosi", x, i32) if is_float(x) else x
        small = b.binary("remsi", whole, limit + 1)
        return Value(b.cast("sitofp", small, element) if is_float(x) else small, limit)

    def exact(self, shape, element, limit):
        """An operand for arithmetic: integers may wrap, but floats must not round."""
        value = self.value(shape, element)
        return self.tamed(value, limit) if is_float(element) else value

    # ---- Indices and addresses ----

    def along(self, line, dim, rank):
        for axis in range(rank):
            line = line if axis == dim else self.b.value(tt.ExpandDimsOp(line, axis))
        return line

    def spread(self, x, shape):
        if not shape_of(x):
            return self.b.value(tt.SplatOp(x, shape)) if shape else x
        return x if shape_of(x) == shape else self.b.value(tt.BroadcastOp(x, shape))

    def coordinate(self, shape, dim):
        return self.along(self.b.value(tt.MakeRangeOp(0, shape[dim])), dim, len(shape))

    def number(self, *choices):
        """One of some constants and named arguments."""
        choice = self.rng.choice(choices)
        if choice in SCALARS:
            return Value(self.named[choice], abs(SCALARS[choice]))
        return Value(self.b.constant(choice), abs(choice))

    def start(self, size):
        counter = self.rng.choice(self.counters[-2:])
        step = self.number(0, 1, min(size, 32), min(size, 32), 16, "three")
        shift = self.number(0, 0, 0, 0, 1, -3, 16, "minus", "three")
        ssa = self.b.add(self.b.mul(counter.ssa, step.ssa), shift.ssa)
        return Value(ssa, counter.bound * step.bound + shift.bound)

    def strides(self, shape):
        strides = [self.number("odd", "even", "even", "wide", 64, 3, 0, -16) for _ in shape]
        if shape and self.chance(0.9):
            fastest = -1 if self.chance(0.7) else self.rng.randrange(len(shape))
            strides[fastest] = self.number(1, 1, 1, 1, 1, 1, "one", 2, -1)
        return strides

    def index(self, size):
        b, start = self.b, self.start(size)
        line = b.add(start.ssa, b.value(tt.MakeRangeOp(0, size)))
        if self.chance(0.25):
            name = self.one_of("remsi", "remsi", "divsi", "minsi", "maxsi", "xori", "subi")
            line = b.binary(name, line, self.number(2, 16, "odd", "even").ssa)
        elif self.chance(0.1):
            line = self.tamed(self.value((size,), i32), 40).ssa
        return Value(line, 2 * (start.bound + size + 48))

    def limited(self, index):
        b, limit = self.b, self.number("odd", "even", "even", 16, "three", "wide").ssa
        if self.chance(0.2):
            limit = b.sub(limit, self.start(16).ssa)
        if self.chance(0.2):
            return b.compare(self.one_of("sge", "sgt", "ult", "sle"), index, self.one_of(0, 2, 16))
        return (
            b.compare("slt", index, limit) if self.chance(0.8) else b.compare("sgt", limit, index)
        )

    def pointers(self, shape, element, slack=0):
        """Pointers into an input and a mask, such that `slack` more elements are in bounds too."""
        b, start = self.b, self.start(16)
        first = b.add(start.ssa, MIDDLE) if self.chance(0.3) else b.constant(MIDDLE)
        base = b.value(tt.AddPtrOp(self.named[f"in_{element}"], first))
        offsets, reach, mask = self.spread(b.constant(0), shape), start.bound + slack, None
        width = self.one_of(i32, i32, i32, i64)
        offsets = b.resize(offsets, width)
        for dim, stride in enumerate(self.strides(shape)):
            index = self.index(shape[dim])
            line = self.along(index.ssa, dim, len(shape))
            term = b.mul(b.resize(line, width), b.resize(stride.ssa, width))
            offsets, reach = (
                b.add(offsets, self.spread(term, shape)),
                reach + index.bound * stride.bound,
            )
            if self.chance(0.5):
                mask = b.all(mask, self.spread(self.limited(line), shape))
        if self.chance(0.1):  # both sides wrap, and the sum is as it was
            huge = b.resize(self.named["huge"], width)
            offsets = b.add(b.add(b.add(offsets, huge), huge), b.mul(huge, -2))
        if self.chance(0.1):
            mask = b.all(mask, self.value(shape, i1).ssa)
        if reach >= MIDDLE - 1:
            room = MIDDLE - 1 - int(start.bound + slack)
            mask = b.all(mask, b.compare("slt", offsets, room), b.compare("sgt", offsets, -room))
        return b.value(tt.AddPtrOp(self.spread(base, shape), offsets)), mask

    def block_pointer(self, shape, element):
        b = self.b
        base = b.value(
            tt.AddPtrOp(
                self.named[f"in_{element}"], self.number(MIDDLE, MIDDLE + 1, MIDDLE + 8).ssa
            )
        )
        sizes = [b.resize(self.number("odd", "even", 64).ssa, i64) for _ in shape]
        strides = [b.resize(stride.ssa, i64) for stride in self.strides(shape)]
        offsets = [self.start(size).ssa for size in shape]
        order = range(len(shape))[::-1]
        return b.value(tt.MakeTensorPtrOp(base, sizes, strides, offsets, shape, order))

    def read(self, pointer, mask=None):
        op = tt.LoadOp(pointer, mask)
        element = element_of(op.result)
        if shape_of(op.result) != shape_of(pointer):
            op.boundary_check = tuple(range(len(shape_of(op.result))))
        elif mask is not None and self.chance(0.4):
            op.drop_all_references()
            op = tt.LoadOp(pointer, mask, self.b.constant(self.one_of(0, -2), op.result.type))
        return Value(self.b.value(op), SMALL if is_float(element) else inf)

    def reserved(self, element, count):
        """The start of so many elements of an output that nothing else uses."""
        start = self.used[element] + self.one_of(0, 0, 0, 1, 8)
        if start + count > SIZE:
            return None
        self.used[element] = (start + count + 63) // 64 * 64
        return self.b.value(tt.AddPtrOp(self.named[f"out_{element}"], self.b.constant(start)))

    def own_place(self, shape, element):
        """A base and strides that give each element of each program an address of its own."""
        b, strides, span = self.b, {}, 1
        order = list(range(len(shape)))[::-1]
        if self.chance(0.25):
            self.rng.shuffle(order)
        for dim in order:
            roomy = [name for name, n in SCALARS.items() if span <= n <= 3 * span]
            stride = self.number(
                span, span, span + (span > 1), *roomy * (span > 1 or self.chance(0.3))
            )
            strides[dim], span = stride.ssa, stride.bound * shape[dim]
        if (start := self.reserved(element, span * GRID[0])) is None:
            return None
        base = b.value(tt.AddPtrOp(start, b.mul(self.pid, span)))
        return base, [strides[dim] for dim in range(len(shape))]

    def grid_of(self, place, shape, flipped=False):
        b, (base, strides) = self.b, place
        pointers = self.spread(base, shape)
        for dim, stride in enumerate(strides):
            at = self.coordinate(shape, dim)
            at = b.sub(shape[dim] - 1, at) if flipped else at
            pointers = b.value(tt.AddPtrOp(pointers, self.spread(b.mul(at, stride), shape)))
        return pointers

    def some_of(self, shape):
        if self.chance(0.2):
            return self.value(shape, i1).ssa
        edges = [
            self.limited(self.coordinate(shape, d)) for d in range(len(shape)) if self.chance(0.4)
        ]
        return self.b.all(*[self.spread(edge, shape) for edge in edges])

    # ---- Statements ----

    def statement(self):
        shape, element = self.shape(), self.element()
        if self.chance(0.2):
            shape = self.one_of(8, 16, 16, 32, 64), self.one_of(16, 16, 32, 64)
            shape = shape if prod(shape) <= self.most else (16, 16)
            element = self.one_of(f32, f32, f32, i32)
            self.store(self.one_of(self.dot, self.matmul)(shape, element).ssa)
        elif self.chance(0.15):
            self.colliding_atomic(shape)
        else:
            self.store(self.value(shape, element).ssa)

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

    # ---- Loops and branches ----

    def loop(self, inits, body):
        """A `for` or a `while` of at most five trips."""
        b = self.b
        step = self.number(1, 1, 16, "three")
        lower = self.number(0, 0, 0, 1, "minus")
        trips = self.one_of(b.constant(self.one_of(0, 1, 2, 4)), self.named["three"], self.pid)
        upper = b.add(b.add(lower.ssa, b.mul(trips, step.ssa)), self.one_of(0, 0, 1))

        def trip(counter, *carried):
            with self.scope():
                self.counters.append(Value(counter, 5 + 4 * step.bound))
                self.pool.append(self.counters[-1])
                return body(*carried)

        if self.chance(0.8):
            return b.loop(lower.ssa, upper, step.ssa, inits, trip)
        before, after = (Block(arg_types=[i32, *[x.type for x in inits]]) for _ in range(2))
        with b.inside(before):
            b.insert(scf.ConditionOp(b.compare("slt", before.args[0], upper), *before.args))
        with b.inside(after):
            carried = trip(*after.args)
            b.insert(scf.YieldOp(b.add(after.args[0], step.ssa), *carried))
        return b.insert(scf.WhileOp([lower.ssa, *inits], before, after)).results[1:]

    def walker(self, shape, element):
        """A pointer, a function that loads through it, and one that advances it."""
        b = self.b
        if shape and self.chance(0.4):
            steps = [self.number(0, 0, min(size, 32), 16, "three", -1).ssa for size in shape]
            return (
                self.block_pointer(shape, element),
                self.read,
                lambda p: b.value(tt.AdvanceOp(p, steps)),
            )
        pointers, mask = self.pointers(shape, element, slack=5 * 2048)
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

    def matmul(self, shape, element):
        b, (left, right, operand) = self.b, self.dot_shapes(shape, element)
        (p, read_p, next_p), (q, read_q, next_q) = (self.walker(s, operand) for s in (left, right))
        zero, precision = b.constant(0, tensor(shape, element)), self.one_of("ieee", "tf32")

        def trip(total, p, q):
            x, y = read_p(p).ssa, read_q(q).ssa
            if self.chance(0.5):
                total = b.value(tt.DotOp(x, y, total, precision))
            else:
                total = b.add(total, b.value(tt.DotOp(x, y, zero, precision)))
            return total, next_p(p), next_q(q)

        return Value(self.loop([zero, p, q], trip)[0])

    @makes(3, numbers)
    def recurrence(self, shape, element):
        """Two variables, which may trade places, and stores from inside the loop."""
        limit = min(exact_range(element) // 4, 1000) if is_float(element) else inf

        def trip(x, y):
            self.pool += [Value(y, limit), Value(x, limit)]
            change = self.exact(shape, element, limit)
            new = Value(self.b.add(x, change.ssa), limit + change.bound)
            new = self.tamed(new, limit).ssa if is_float(element) else new.ssa
            if self.nesting < 2 and self.chance(0.2):
                self.statement()
            return self.one_of([new, y], [new, x], [y, new], [new, new])

        inits = [self.exact(shape, element, limit).ssa for _ in range(2)]
        return Value(self.rng.choice(self.loop(inits, trip)), limit)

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
        b.insert(tt.BarrierOp())
        flipped = b.value(tt.LoadOp(self.grid_of(place, shape, flipped=True)))
        b.insert(tt.BarrierOp())
        b.insert(tt.StoreOp(self.grid_of(place, shape), flipped))
        b.insert(tt.BarrierOp())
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


def generate(rng, doubles=True):
    return Generator(rng, doubles).kernel()


#: `fuzz_shrinking` shrinks a kernel with far fewer compiles than shrinking these choices takes.
kernels = strategies.randoms(use_true_random=True).map(generate)
