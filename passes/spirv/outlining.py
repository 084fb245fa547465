"""Makes a CPU kernel's program a plain function, so that a launch can do without the driver.

The kernel's own entry point calls it for one program. The thread function takes a frame
(`core/frames.py`), and runs programs until none is left. A thread begins with a share of its own,
and then helps with the others'. The first takes all in order, so a program may wait for an earlier
one however few threads there are.
"""

from functools import reduce

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Attribute, Block, SSAValue

from ...core import frames
from ...core.targets import Feature
from ...dialects import spirv, tt, xe
from ...dialects.builder import Builder, Values
from ...dialects.module import target_of
from ...dialects.types import i1, i8, i32, i64, is_pointer
from ..manager import Pass
from ..rewriting import replace
from .failures import FAILURES

#: Beyond this many bytes of tiles, a program needs the larger stack that the driver makes.
_MOST_STACK = 4 << 20
#: A share is claimed in so many chunks, which bounds how long one thread can be left alone.
_CHUNKS = 32
_IEEE_MXCSR = 0x1F80  # round to nearest, keep subnormals, raise no exceptions


class OutlinePrograms(Pass):
    """Gives a kernel for the CPU a function that the host's own threads can run."""

    name = "outline-programs"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        if not (target.has(Feature.FUNCTION_POINTERS) and target.has_intrinsics):
            return
        program = tt.kernel_of(op)
        ops = list(program.walk())
        stack = sum(inner.size for inner in ops if isinstance(inner, xe.AllocOp))
        if stack > _MOST_STACK or any(isinstance(inner, spirv.PrintfOp) for inner in ops):
            return
        block, name = program.body.block, program.symbol
        kernel = Block(arg_types=block.arg_types)
        grid = [block.insert_arg(i32, len(block.args)) for _ in range(6)]
        for inner in ops:
            if isinstance(inner, tt.GridOp):
                replace(inner, [grid[3 * isinstance(inner, tt.NumProgramsOp) + inner.dimension]])
        program.function_type = FunctionType.from_lists(block.arg_types, [])
        program.symbol, program.visibility, program.arg_attrs = f"{name}.program", "private", None

        b = Builder(kernel, location=program.location)
        place = [b.value(kind(n)) for kind in (tt.ProgramIdOp, tt.NumProgramsOp) for n in range(3)]
        b.insert(tt.CallOp(program, [*kernel.args, *place]))
        b.insert(tt.ReturnOp())
        thread = _thread_function(name, program, FAILURES in op.attributes)
        op.body.block.add_ops(
            [thread, tt.FuncOp(name, kernel), _address_entry(name, thread, stack)]
        )


def _address_entry(name: str, thread: tt.FuncOp, stack: int) -> tt.FuncOp:
    b = Builder(block := Block(arg_types=[i64]))
    facts = b.concat([b.value(xe.FunctionAddressOp(thread.symbol)), b.constant(stack, i64)])
    b.insert(xe.StoreOp(block.args[0], b.constant(0), facts, 8))
    b.insert(tt.ReturnOp())
    return tt.FuncOp(name + frames.ENTRY_SUFFIX, block)


def _thread_function(name: str, program: tt.FuncOp, has_status: bool) -> tt.FuncOp:
    b = Builder(block := Block(arg_types=[i64]))
    (frame,) = block.args

    def slot(start: int, number: int, given: Attribute = i64) -> SSAValue:
        if given == i1:
            return b.compare("ne", slot(start, number, i8), 0)
        offset = b.constant(start + number * frames.SLOT_BYTES)
        found = b.value(xe.LoadOp(frame, offset, i64 if is_pointer(given) else given, 8))
        return b.value(tt.IntToPtrOp(found, given)) if is_pointer(given) else found

    def claim(offset: SSAValue, count: SSAValue) -> SSAValue:
        return b.value(xe.AtomicOp("add", frame, offset, count, "relaxed", "gpu"))

    types = program.function_type.inputs.data[:-6]
    arguments = [
        slot(frames.ARGUMENTS, n, t) for n, t in enumerate(types[: len(types) - has_status])
    ]
    if has_status:
        arguments.append(b.value(tt.IntToPtrOp(b.add(frame, frames.STATUS), types[-1])))
    x, y, z = (slot(frames.GRID, axis) for axis in range(3))
    sizes = [b.resize(size, i32) for size in (x, y, z)]
    total = b.mul(b.mul(x, y), z)
    chunk = b.add(b.binary("divui", total, frames.SHARES * _CHUNKS), 1)

    def as_in_openmp() -> Values:
        """A thread then gets the part of an array that PyTorch's operators left in its cache."""
        calls = (xe.CallAddressOp(slot(frames.TEAM, n), frame) for n in (0, 1))
        return [b.resize(b.value(call), i64) for call in calls]

    def by_arrival() -> Values:
        """Threads start as far apart as they can: at 0, 1/2, 1/4, 3/4 and so on."""
        arrival = claim(b.constant(frames.ARRIVALS), b.constant(1, i64))
        bits = frames.SHARES.bit_length() - 1
        turned = (b.shl(b.and_(b.shr(arrival, bit), 1), bits - 1 - bit) for bit in range(bits))
        return [reduce(b.or_, turned), b.constant(frames.SHARES, i64)]

    thread, threads = b.branch(b.compare("ne", slot(frames.TEAM, 0), 0), as_in_openmp, by_arrival)
    shares = b.binary("minui", b.binary("minui", total, threads), frames.SHARES)
    own = b.binary("divui", b.mul(thread, shares), threads)

    def run(number: SSAValue) -> None:
        number = b.resize(number, i32)

        def divided() -> Values:
            rest = b.binary("divui", number, sizes[0])
            ids = b.binary("remui", number, sizes[0]), b.binary("remui", rest, sizes[1])
            return [*ids, b.binary("divui", rest, sizes[1])]

        is_first_row, zero = b.compare("ult", number, sizes[0]), b.constant(0)
        ids = b.branch(is_first_row, lambda: [number, zero, zero], divided)
        b.insert(tt.CallOp(program, [*arguments, *ids, *sizes]))

    def visit(step: SSAValue) -> None:
        share = b.binary("remui", b.add(own, step), shares)
        counter = b.add(b.mul(share, frames.COUNTER_BYTES), frames.COUNTERS)
        start, stop = (b.binary("divui", b.mul(b.add(share, n), total), shares) for n in (0, 1))

        def take() -> tuple[SSAValue, Values]:
            first = b.add(start, claim(counter, chunk))
            last = b.binary("minsi", b.add(first, chunk), stop)
            b.loop(first, last, 1, (), run, unroll=False)
            return b.compare("slt", last, stop), ()

        b.repeat((), take)

    mode = b.value(xe.SwapMxcsrOp(b.constant(_IEEE_MXCSR)))
    b.loop(0, shares, 1, (), visit, unroll=False)
    b.insert(xe.SwapMxcsrOp(mode))
    b.insert(tt.ReturnOp())
    return tt.FuncOp(f"{name}.thread", block, visibility="private")
