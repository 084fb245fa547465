"""The generator's state and choices, and the addresses and masks that keep a kernel in bounds."""

from contextlib import contextmanager
from math import inf, prod
from typing import NamedTuple

from fuzz_arguments import ARRAYS, DTYPES, GRID, NAMES, SCALARS, SIZE, SMALL
from xdsl.ir import Block, SSAValue
from xdsl_xpu.dialects import tt
from xdsl_xpu.dialects.builder import Builder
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


class Addresses:
    def __init__(self, rng, doubles):
        self.rng = rng
        self.floats = [element if doubles or element != f64 else f32 for element in FLOATS]
        self.warps = rng.choice([1, 2, 4, 4, 8, 16])
        # Elements in a tile. The driver's time to build a kernel grows with a lane's share.
        self.most = min(rng.choice([64, 128, 128, 512]) * max(self.warps, 2), 4096)
        # A tidy kernel has mostly the plain accesses that the fast paths are for.
        self.is_tidy = rng.random() < 0.6
        pointers = [PointerType(element) for element in ARRAYS.values()]
        self.block = Block(arg_types=pointers + [i32] * len(SCALARS))
        for argument, name in zip(self.block.args, NAMES, strict=True):
            argument.name_hint = name
        self.named = dict(zip(NAMES, self.block.args, strict=True))
        self.b = Builder(self.block)
        self.pid = self.b.value(tt.ProgramIdOp(0))
        self.pool = [Value(self.named[name], abs(n)) for name, n in SCALARS.items()]
        self.reals = []
        self.counters = [Value(self.pid, GRID[0])]
        self.used = dict.fromkeys(DTYPES, 0)
        self.fuel = 0
        self.nesting = 0

    # ---- Choices ----

    def chance(self, probability):
        return self.rng.random() < probability

    def oddly(self, probability):
        return self.chance(probability / 5 if self.is_tidy else probability)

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

    def filling_shape(self):
        """One that gives each lane a few neighbours, which it loads and stores as a vector."""
        count = 16 * self.warps * self.one_of(2, 4, 4, 8)
        columns = min(self.one_of(4, 16, 32, 64), count // 2)
        return (count,) if self.chance(0.4) else (count // columns, columns)

    def element(self):
        return self.rng.choice(INTEGERS + self.floats)

    @contextmanager
    def scope(self):
        sizes = len(self.pool), len(self.counters), len(self.reals)
        self.nesting += 1
        yield
        self.nesting -= 1
        del self.pool[sizes[0] :], self.counters[sizes[1] :], self.reals[sizes[2] :]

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
        step = self.number(1, "three") if self.oddly(0.3) else self.number(0, min(size, 32), 16)
        shift = self.number(1, -3, "minus", "three") if self.oddly(0.5) else self.number(0, 0, 16)
        ssa = self.b.add(self.b.mul(counter.ssa, step.ssa), shift.ssa)
        return Value(ssa, counter.bound * step.bound + shift.bound)

    def strides(self, shape):
        strides = [self.number("odd", "even", "even", "wide", 64, 3, 0, -16) for _ in shape]
        if not self.oddly(1):
            strides = [self.number("even", "wide", "wide", 64) for _ in shape]
        if shape and not self.oddly(0.1):
            fastest = -1 if self.chance(0.7) else self.rng.randrange(len(shape))
            strides[fastest] = self.number("one", 2, -1) if self.oddly(0.3) else self.number(1)
        return strides

    def index(self, size):
        b, start = self.b, self.start(size)
        line = b.add(start.ssa, b.value(tt.MakeRangeOp(0, size)))
        if self.oddly(0.3):
            name = self.one_of("remsi", "remsi", "divsi", "minsi", "maxsi", "xori", "subi")
            line = b.binary(name, line, self.number(2, 16, "odd", "even").ssa)
        elif self.oddly(0.2):
            return self.regrouped(line, start.bound + size)
        elif self.oddly(0.1):
            line = self.tamed(self.value((size,), i32), 40).ssa
        return Value(line, 2 * (start.bound + size + 48))

    def regrouped(self, line, bound):
        """An index that is cut into a quotient and a remainder, or is clamped at an edge."""
        b, size = self.b, self.number(4, 8, 16, 24, 64, "even")
        if self.chance(0.25):
            return Value(b.select(b.compare("slt", line, size.ssa), line, 0), bound)
        quotient, rest = (b.binary(name, line, size.ssa) for name in ("divsi", "remsi"))
        if self.chance(0.25):
            quotient, rest = b.binary("shrsi", line, 3), b.and_(line, self.one_of(7, 3, 11, -8))
        if self.chance(0.3):
            quotient = b.binary("remsi", quotient, self.number(2, "three").ssa)
        return Value(b.add(rest, b.mul(quotient, self.one_of(0, 8, 16))), 5 * bound + 32)

    def limited(self, index):
        b, limit = self.b, self.number("odd", "even", "even", 16, "three", "wide").ssa
        if self.chance(0.2):
            limit = b.sub(limit, self.start(16).ssa)
        if self.oddly(0.2):
            return b.compare(self.one_of("sge", "sgt", "ult", "sle"), index, self.one_of(0, 2, 16))
        return (
            b.compare("slt", index, limit) if self.chance(0.8) else b.compare("sgt", limit, index)
        )

    def pointers(self, shape, element, slack=0, side="in"):
        """Pointers into an input and a mask, such that `slack` more elements are in bounds too."""
        b, start = self.b, self.start(16)
        first = b.add(start.ssa, MIDDLE) if self.chance(0.3) else b.constant(MIDDLE)
        base = b.value(tt.AddPtrOp(self.named[f"{side}_{element}"], first))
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
        if self.oddly(0.1):
            mask = b.all(mask, self.value(shape, i1).ssa)
        if reach >= MIDDLE - 1:
            room = MIDDLE - 1 - int(start.bound + slack)
            mask = b.all(mask, b.compare("slt", offsets, room), b.compare("sgt", offsets, -room))
        return b.value(tt.AddPtrOp(self.spread(base, shape), offsets)), mask

    def block_pointer(self, shape, element, side="in"):
        b = self.b
        base = b.value(
            tt.AddPtrOp(
                self.named[f"{side}_{element}"], self.number(MIDDLE, MIDDLE + 1, MIDDLE + 8).ssa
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
        start = self.used[element] + self.one_of(1, 8) * self.oddly(0.4)
        if start + count > SIZE:
            return None
        self.used[element] = (start + count + 63) // 64 * 64
        return self.b.value(tt.AddPtrOp(self.named[f"out_{element}"], self.b.constant(start)))

    def own_place(self, shape, element):
        """A base and strides that give each element of each program an address of its own."""
        b, strides, span = self.b, {}, 1
        order = list(range(len(shape)))[::-1]
        if self.oddly(0.3):
            self.rng.shuffle(order)
        for dim in order:
            roomy = [name for name, n in SCALARS.items() if span <= n <= 3 * span]
            stride = self.number(
                span, span, span + (span > 1), *roomy * (span > 1 or self.chance(0.3))
            )
            stride = stride if self.oddly(1) else self.number(span)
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
        if self.oddly(0.2):
            return self.value(shape, i1).ssa
        edges = [
            self.limited(self.coordinate(shape, d)) for d in range(len(shape)) if self.oddly(0.5)
        ]
        return self.b.all(*[self.spread(edge, shape) for edge in edges])
