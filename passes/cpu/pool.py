"""The machine code of the thread pool, as a kernel: Python can neither spin nor share the work.

Its parameters are the pool's three i64 of memory, a function, its argument, and `sched_yield`.
With a function, the caller posts that job, runs it, and waits for those who joined it. Without one,
the caller joins each job that is posted, and returns once it has been idle for a while.
"""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from ...dialects import tt, xe
from ...dialects.builder import Builder, Values
from ...dialects.types import PointerType, i64

#: The first word counts the threads in the job, has a bit for whether more may join, and above
#: that the job's number.
_OPEN, _NEXT_JOB = 1 << 31, 1 << 32
_IDLE_YIELDS = 1000  # about half a millisecond


def pool_module() -> ModuleOp:
    b = Builder(block := Block(arg_types=[PointerType(i64), i64, i64, i64]))
    state, function, argument, yielding = block.args
    job = [b.value(tt.AddPtrOp(state, b.constant(n))) for n in (1, 2)]

    def read(word: SSAValue) -> SSAValue:
        return b.value(tt.AtomicLoadOp(word, None, "acquire", "sys"))

    def add(count: int) -> SSAValue:
        return b.value(tt.AtomicRmwOp("add", state, b.constant(count, i64), None, "acq_rel", "sys"))

    def has(word: SSAValue, bits: int) -> SSAValue:
        return b.compare("ne", b.and_(word, bits), 0)

    def call(address: SSAValue, given: SSAValue = argument) -> None:
        b.insert(xe.CallAddressOp(address, given))

    def lead() -> None:
        def wait() -> tuple[SSAValue, Values]:
            b.branch(is_busy := has(read(state), _OPEN - 1), lambda: call(yielding))
            return is_busy, ()

        for word, value in zip(job, (function, argument), strict=True):
            b.insert(tt.AtomicStoreOp(word, value, None, "relaxed", "sys"))
        add(_NEXT_JOB + _OPEN)
        call(function)
        add(-_OPEN)
        b.repeat((), wait)

    def serve(done: SSAValue, idle: SSAValue) -> tuple[SSAValue, Values]:
        def join() -> Values:
            b.branch(has(joined := add(1), _OPEN), lambda: call(*map(read, job)))
            add(-1)
            return [b.and_(joined, -_OPEN), b.constant(0)]

        def rest() -> Values:
            call(yielding)
            return [done, b.add(idle, 1)]

        posted = b.and_(read(state), -_OPEN)
        values = b.branch(b.and_(has(posted, _OPEN), b.compare("ne", posted, done)), join, rest)
        return b.compare("slt", values[1], _IDLE_YIELDS), values

    def follow() -> None:
        b.repeat([b.constant(0, i64), b.constant(0)], serve)

    b.branch(b.compare("ne", function, 0), lead, follow)
    b.insert(tt.ReturnOp())
    return ModuleOp([tt.FuncOp("pool", block)])
