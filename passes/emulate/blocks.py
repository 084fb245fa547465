"""2D block IO in software.

A 2D block is a sequence of units, dealt to the lanes in turn: unit p goes to register p / 16 of
lane p % 16. Row after row, a unit is one element, or several if a row has more than 16. A transform
first packs rows into 32-bit words, and a transpose goes column after column.
"""

from xdsl.ir import SSAValue

from ...core.targets import Feature
from ...dialects import xe
from ...dialects.builder import Builder, Values
from ...dialects.types import bytes_of, element_of, i64, integer, length_of, vector
from .library import Library, Rule, multiple_of

_LANES = 16
_MOST = 1 << 24
_MOST_REGISTERS = 16


def _within(b: Builder, value: SSAValue, least: int, most: int) -> SSAValue:
    return b.compare("ule", b.sub(value, least), most - least)


def _rules(size: int) -> dict[str, Rule]:
    """About the base, width, height, pitch, x and y of a surface whose elements have this size."""
    grain = max(4, size)
    return {
        "the base must be a multiple of 64": lambda b, s: multiple_of(b, s[0], 64),
        "the width must be 64 to 2**24 bytes": lambda b, s: _within(b, s[1], 64, _MOST),
        f"the width must be a multiple of {grain}": lambda b, s: multiple_of(b, s[1], grain),
        "the height must be 1 to 2**24 rows": lambda b, s: _within(b, s[2], 1, _MOST),
        "the pitch must be from the width to 2**24 bytes": lambda b, s: b.and_(
            b.compare("uge", s[3], s[1]), b.compare("ule", s[3], _MOST)
        ),
        "the pitch must be a multiple of 16": lambda b, s: multiple_of(b, s[3], 16),
        "x must fall on a multiple of 4 bytes": lambda b, s: multiple_of(b, b.mul(s[4], size), 4),
    }


#: For loads of more than one block, the least height, by element size and width.
_LEAST_HEIGHT = {(1, 8): 8, (1, 4): 16, (2, 8): 4, (2, 4): 8}


def _exists(kind: str, block: xe.BlockShape) -> bool:
    """Whether every target with block IO has this shape, in an order that we know."""
    size, width, height, count = block
    if any(n < 1 or n & n - 1 for n in block) or size > 8 or height > 32 or count > 4:
        return False
    if not 4 <= size * width <= 64 // count:
        return False
    match kind:
        case "plain" if size == 8:
            return count == 1 and width >= 4 and width * height >= 16
        case "plain" if count > 1:
            if (size, width, height) == (1, 16, 2) or (size, count) == (4, 4):
                return False
            return width >= 4 and height >= _LEAST_HEIGHT.get((size, width), 1)
        case "plain":
            return width >= 4
        case "transform":
            return size <= 2 and 4 <= width <= 16 and height * size >= 4
        case "transpose":
            wide = size == 8 and width in (2, 4) and height == 8
            return count == 1 and (wide or (size == 4 and width <= 8))
        case "store":
            return count == 1 and height <= 8
        case _:
            return size * count <= 8


class _Order:
    """Which elements of a block each register holds."""

    def __init__(self, kind: str, block: xe.BlockShape) -> None:
        self.block, self.transposed = block, kind == "transpose"
        size = block.element_bytes
        self.stacked = 4 // size if kind == "transform" else 1  # rows in a unit
        self.adjacent = max(block.width // _LANES, 1)  # columns in a unit
        self.units = block.width * block.height // (self.stacked * self.adjacent)
        self.registers = -(-self.units // _LANES)  # of one block
        self.access = size * self.adjacent  # bytes
        self.accesses = self.registers * block.count * self.stacked  # of one lane

    def locate(self, b: Builder, access: SSAValue) -> tuple[SSAValue, SSAValue, SSAValue]:
        """The row and column of one of this lane's accesses, and whether the block has them."""

        def split(value: SSAValue, divisor: int) -> tuple[SSAValue, SSAValue]:
            return b.binary("divui", value, divisor), b.and_(value, divisor - 1)

        register, layer = split(access, self.stacked)
        side, register = split(register, self.registers)
        unit = b.add(b.mul(register, _LANES), b.value(xe.LaneIdOp()))
        if self.transposed:
            column, row = split(unit, self.block.height)
        else:
            row, column = split(unit, self.block.width // self.adjacent)
        row = b.add(b.mul(row, self.stacked), layer)
        column = b.add(b.mul(column, self.adjacent), b.mul(side, self.block.width))
        return row, column, b.compare("ult", unit, self.units)


def emulate_block(op: xe.BlockOp, b: Builder, library: Library) -> Values:
    loads, stores = isinstance(op, xe.BlockLoadOp), isinstance(op, xe.BlockStoreOp)
    action = "load" if loads else "store" if stores else "prefetch"
    kind, block = op.kind if isinstance(op, xe.BlockLoadOp) else action, op.block
    size, shape = block.element_bytes, "{}b.{}x{}x{}".format(8 * block[0], *block[1:])
    what = f"2D block {action} ({kind}, {shape}) on {library.lanes} lanes"
    library.require(op, Feature.BLOCK_IO, what)
    if library.lanes != _LANES or not _exists(kind, block):
        raise library.unsupported(op, what)
    rules = _rules(size)
    report = library.report(b, f"2D block {action}", rules)
    arguments = [*report, *op.operands[:6]]

    def check(b: Builder, arguments: Values) -> SSAValue:
        return library.check(b, f"check_surface.{size}", arguments[:2], arguments[2:8], rules)

    if not loads and not stores:
        check(b, arguments)
        return ()
    order, data = _Order(kind, block), op.results[0] if loads else op.operands[6]
    if (total := order.accesses * order.access) != length_of(data) * bytes_of(data):
        raise library.unsupported(op, f"{what} whose registers are {data.type}")
    # A function gives at most one vector. Registers that pass through the caller's memory
    # would be simpler, but the CPU driver builds each such access slowly.
    step = min(total, _MOST_REGISTERS * bytes_of(data))
    piece = vector(step // bytes_of(data), element_of(data))

    def body(b: Builder, *given: SSAValue) -> Values:
        base, width, height, pitch, x, y, first, *value = given[2:]
        surface = base, width, b.select(check(b, given), height, 0), pitch, x, y
        buffer, zero = b.value(xe.AllocOp(xe.PRIVATE, step)), b.constant(0)
        if stores:
            b.insert(xe.StoreOp(buffer, zero, value[0], bytes_of(piece)))
        _move(b, order, stores, buffer, surface, first, step // order.access)
        return [b.value(xe.LoadOp(buffer, zero, piece, bytes_of(piece)))] if loads else ()

    parts: list[SSAValue] = []
    for n in range(total // step):
        registers = range(n * length_of(piece), (n + 1) * length_of(piece))
        rest = [
            b.constant(n * step // order.access),
            *([b.pick(data, registers)] if stores else []),
        ]
        parts += library.call(b, f"{kind}.{shape}.{element_of(data)}", [*arguments, *rest], body)
    return [b.concat(parts)] if loads else ()


def _move(
    b: Builder,
    order: _Order,
    stores: bool,
    buffer: SSAValue,
    surface: Values,
    first: SSAValue,
    accesses: int,
) -> None:
    base, width, height, pitch, x, y = (b.resize(value, i64) for value in surface)
    unit = integer(8 * order.access)

    def step(access: SSAValue) -> None:
        row, column, used = order.locate(b, b.add(first, access))
        row = b.add(y, b.resize(row, i64))
        byte = b.mul(b.add(x, b.resize(column, i64)), order.block.element_bytes)
        inside = b.all(used, b.compare("ult", row, height), b.compare("ult", byte, width))
        offset, slot = b.add(b.mul(row, pitch), byte), b.mul(access, order.access)
        if stores:
            value = b.value(xe.LoadOp(buffer, slot, unit, order.access))
            b.insert(xe.StoreOp(base, offset, value, order.access, inside))
        else:
            load = xe.LoadOp(base, offset, unit, order.access, inside, b.constant(0, unit))
            b.insert(xe.StoreOp(buffer, slot, b.value(load), order.access))

    b.loop(0, accesses, 1, [], step, unroll=False)  # or the driver takes many seconds to build it
