"""Functions, and structured control flow as blocks and phis."""

from collections.abc import Callable, Sequence
from functools import cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import OpResult, Region, SSAValue

from ...core.errors import InternalError
from ...dialects import scf, spirv, tt, xe
from ...dialects.arith import CastOp, ElementwiseOp, constant_bits, constant_int
from ...dialects.hints import Hint
from ...dialects.locations import error_at
from ...dialects.types import element_of, i1, is_float, is_pointer, length_of
from ..analysis.launch import always_runs
from .code import Code, lower, type_of
from .editing import functions_for_igc
from .elementwise import widen
from .graph import BOOL, I8, I32, I64, VOID, BasicBlock, Node, Type, attribute_of
from .ordering import compute_just_in_time
from .payloads import hoist_payloads
from .registers import Register, Registers, gather, pieces, registers_of

I16 = Type("i", 16)
_FEWEST_CLEARED = 32  # registers that repay a second copy of a loop's body
#: How a value crosses an edge: for each phi, the registers that it holds and its type.
Cuts = list[tuple[Sequence[int], Type]]


def lower_function(function: tt.FuncOp) -> spirv.FunctionOp:
    code = Code(function)
    code.location = function.location
    kernel = function.visibility == "public"
    for argument in function.body.block.args:
        given = type_of(argument)
        node = _kernel_parameter(argument, code) if kernel else code.parameter(given)
        code.values[argument] = registers_of(node, given.width)
    results = [code.whole(value) for value in code.lower_block(function.body.block)]
    code.effect("ReturnValue" if results else "Return", VOID, *results)
    if code.on_gpu:
        compute_just_in_time(code)
    result = attribute_of(results[0].type) if results else None
    lowered = spirv.FunctionOp(function.symbol, code.region(), kernel, result)
    lowered.location = function.location
    return lowered


def _kernel_parameter(argument: SSAValue, code: Code) -> Node:
    given = type_of(argument)
    if is_pointer(argument) and code.on_gpu:
        return code.address(code.parameter(I8.pointer("CrossWorkgroup")))
    if given == BOOL:
        return code.pure("INotEqual", BOOL, code.parameter(I8), code.constant(0, I8))
    return code.parameter(Type("i", 16) if is_float(argument) and given.width == 16 else given)


@lower.register
def call(op: tt.CallOp, code: Code) -> Registers | None:
    result = type_of(op.results[0]) if op.results else VOID
    arguments = map(code.whole, op.operands)
    node = code.effect("FunctionCall", result, *arguments, literals=(op.symbol,))
    return registers_of(node) if op.results else None


@lower.register
def function_address(op: xe.FunctionAddressOp, code: Code) -> Registers:
    return registers_of(code.pure("FunctionAddress", I64, literals=(op.symbol,)))


@lower.register
def call_address(op: xe.CallAddressOp, code: Code) -> Registers:
    return registers_of(code.effect("CallAddress", I32, *map(code.whole, op.operands)))


@lower.register
def swap_mxcsr(op: xe.SwapMxcsrOp, code: Code) -> Registers:
    word, aligned = code.declare("Variable", I32.pointer("Function"), "Function", 4), ("Aligned", 4)
    code.effect("FunctionCall", VOID, word, literals=("llvm.x86.sse.stmxcsr",))
    old = code.read("Load", I32, word, literals=aligned)
    code.effect("Store", VOID, word, code.whole(op.value), literals=aligned)
    code.effect("FunctionCall", VOID, word, literals=("llvm.x86.sse.ldmxcsr",))
    return registers_of(old)


@lower.register
def stop_unless(op: tt.AssertOp, code: Code) -> None:
    """The failure has been recorded by now."""
    passed, failed = code.fork(code.whole(op.condition))
    code.start(failed)
    code.effect("Return", VOID)
    code.start(passed)


# ---- Values that cross an edge ----


def _cuts(value: SSAValue, registers: Registers, code: Code) -> Cuts:
    """On a GPU, keeps whole each vector that the hardware made, so that no user needs a move."""
    given = type_of(value)
    if not code.target.is_gpu:
        spans = [range(given.length)[piece] for piece in pieces(given.length)]
        return [(span, given.times(len(span))) for span in spans]
    members: dict[Node, list[tuple[int, int]]] = {}
    for position, (node, bit) in enumerate(registers):
        members.setdefault(node, []).append((bit, position))
    cuts: Cuts = []
    for node, held in members.items():
        bits, positions = zip(*sorted(held), strict=True)
        if bits == tuple(range(0, node.type.bits, given.width)) and node.kind != "Constant":
            cuts.append((positions, node.type))
        else:
            cuts += [((position,), given.times(1)) for position in positions]
    return cuts


def _operand_cuts(value: SSAValue) -> Cuts | None:
    """A phi for each DPAS's operand, if they use all of it. IGC cuts a larger one into scalars."""
    parts: dict[Sequence[int], Type] = {}
    for pick in (use.operation for use in value.uses):
        if not isinstance(pick, xe.PickOp) or len(pick.operands) > 1:
            return None
        passed = pick.result
        if isinstance(cast := passed.get_user_of_unique_use(), xe.RepackOp | CastOp):
            passed = cast.result
        if not all(isinstance(use.operation, xe.DpasOp) for use in passed.uses):
            return None
        parts[tuple(pick.indices)] = type_of(passed)
    is_whole = sorted(n for part in parts for n in part) == list(range(length_of(value)))
    return list(parts.items()) if is_whole else None


def _send(values: Sequence[SSAValue], cuts: Sequence[Cuts], code: Code) -> list[Node]:
    """IGC can lose an operand of a phi of bools, so on a GPU they cross as integers."""
    nodes = [
        gather(code, [code.values[value][n] for n in positions], result)
        for value, own in zip(values, cuts, strict=True)
        for positions, result in own
    ]
    return [widen(code, x, I16) if code.on_gpu and x.type.width == 1 else x for x in nodes]


def _receive(
    values: Sequence[SSAValue], cuts: Sequence[Cuts], nodes: Sequence[Node], code: Code
) -> None:
    remaining = iter(nodes)
    for value, own in zip(values, cuts, strict=True):
        given = type_of(value)
        found: dict[int, Register] = {}
        for positions, result in own:
            if (node := next(remaining)).type != result:
                node = code.pure("INotEqual", result, node, code.constant(0, node.type))
            found.update(zip(positions, registers_of(node, given.width), strict=True))
        code.values[value] = [found[n] for n in range(given.length)]


def _loop_cuts(body: Region, code: Code) -> list[Cuts]:
    """A phi has the shape of what the loop's end will give it."""

    @cache
    def foreseen(value: SSAValue) -> Registers:
        """Stand-ins for the registers of a value that is not lowered yet."""
        op, given = value.owner, type_of(value)
        if isinstance(op, xe.PickOp):
            registers = [register for source in op.operands for register in foreseen(source)]
            return [registers[index] for index in op.indices]
        if isinstance(value, OpResult) and value.op.regions:
            ends = scf.yielded(value.op.regions[0])
            return foreseen(ends[value.index - len(value.op.results)])
        parts = pieces(given.length, 16 if isinstance(op, xe.DpasOp | xe.InsertOp) else 1)
        nodes = [Node("Phi", given.times(part.stop - part.start)) for part in parts]
        return [register for node in nodes for register in registers_of(node)]

    return [_cuts(value, foreseen(value), code) for value in scf.yielded(body)]


def check_phis(module: ModuleOp) -> None:
    """Raises an InternalError if the module gives IGC a phi of bools."""
    for function in functions_for_igc(module):
        for block in list(function.regions[0].blocks)[1:]:
            if any(element_of(phi) == i1 for phi in block.args):
                raise error_at(function, InternalError, "IGC could lose a phi of bools")


# ---- scf ----


@lower.register
def branch(op: scf.IfOp, code: Code) -> None:
    taken, skipped = code.fork(code.whole(op.condition))
    after = BasicBlock()
    with code.scope(taken):
        values = code.lower_block(op.then_region.block)
        cuts = [
            _operand_cuts(result) or _cuts(value, code.values[value], code)
            for value, result in zip(values, op.results, strict=True)
        ]
        code.jump(after, _send(values, cuts, code))
    with code.scope(skipped):
        values = code.lower_block(op.else_region.block) if op.else_region.blocks else ()
        code.jump(after, _send(values, cuts, code))
    code.start(after)
    _receive(op.results, cuts, after.phis, code)


def _stepper(op: scf.ForOp, code: Code) -> Callable[[Node], tuple[Node, Node]]:
    """Prepares the test at a loop's bottom, which must be right even if the last step wraps.

    What it gives builds the next induction variable, and whether that iteration is run.
    """
    start, upper, step = map(code.whole, op.operands[:3])
    first, end, stride = map(constant_int, op.operands[:3])
    counts, limit = step.type, 1 << step.type.width - 1

    def math(kind: str, x: Node, y: Node, exact: bool = False) -> Node:
        return code.pure(kind, counts, x, y, decoration=("NoSignedWrap",) * exact)

    def test_after(kind: str, bound: Node, exact: bool) -> Callable[[Node], tuple[Node, Node]]:
        return lambda n: (
            after := math("IAdd", n, step, exact),
            code.pure(kind, BOOL, after, bound),
        )

    if stride == 1 or (stride and end is not None and end + stride <= limit):
        return test_after("SLessThan", upper, exact=True)
    if stride and stride & stride - 1 == 0 and code.target.is_gpu:
        # The steps meet this end exactly, wrapped or not. A test before the step costs a jump.
        span = math("IAdd", math("ISub", upper, start), code.constant(stride - 1, counts))
        span = math("BitwiseAnd", span, code.constant(-stride, counts))
        return test_after("INotEqual", math("IAdd", start, span), exact=False)
    if first is None or first < 0:
        upper = math("CL.s_max", upper, math("IAdd", step, code.constant(limit, counts)))
    bound = math("ISub", upper, step, exact=True)
    return lambda n: (math("IAdd", n, step), code.pure("SLessThan", BOOL, n, bound))


def _starts_sums(loop: scf.ForOp, code: Code) -> bool:
    """Whether to peel the first iteration: a DPAS adds to zero without a register being cleared."""
    ops = list(loop.body.ops)
    if not code.on_gpu or any(op.regions for op in ops) or Hint.NO_UNROLL in loop.attributes:
        return False
    zeros = {
        x for x, init in zip(loop.iter_args, loop.inits, strict=True) if constant_bits(init) == 0
    }
    cleared = 0
    for dpas in (op for op in ops if isinstance(op, xe.DpasOp)):
        sources = dpas.c.owner.operands if isinstance(dpas.c.owner, xe.PickOp) else [dpas.c]
        cleared += length_of(dpas.c) * zeros.issuperset(sources)
    computing = (op for op in ops if isinstance(op, ElementwiseOp) and op.name != "arith.bitcast")
    return cleared >= max(sum(length_of(op.result) for op in computing), _FEWEST_CLEARED)


@lower.register
def counted_loop(op: scf.ForOp, code: Code) -> None:
    start, upper = code.whole(op.lower), code.whole(op.upper)
    cuts = _loop_cuts(op.body, code)
    inits = _send(op.inits, cuts, code)

    def iteration(iv: Node, iter_args: Sequence[Node]) -> list[Node]:
        code.values[op.induction_var] = [(iv, 0)]
        _receive(op.iter_args, cuts, iter_args, code)
        results = _send(code.lower_block(op.body.block), cuts, code)
        code.location = op.location
        return results

    # Where three edges meet after the loop IGC copies each sum, so the first must be sure to run.
    if _starts_sums(op, code) and always_runs(op):
        hoist_payloads(op, code)
        with code.forgetting():
            inits = iteration(start, inits)
        start, is_entered = _stepper(op, code)(start)
    else:
        is_entered = code.pure("SLessThan", BOOL, start, upper)
    header, after = BasicBlock(), BasicBlock()
    entered, skipped = code.fork(is_entered)
    with code.scope(entered):
        advance = _stepper(op, code)
        hoist_payloads(op, code)
        code.jump(header, [start, *inits])
        code.start(header)
        if Hint.NO_UNROLL in op.attributes:
            code.effect("LoopMerge", VOID, literals=("DontUnroll",))
            code.jump(body := BasicBlock())
            code.start(body)
        iv, *iter_args = header.phis
        results = iteration(iv, iter_args)
        following, goes_on = advance(iv)
        again, done = code.fork(goes_on)
        header.no_unroll = done, again
        code.start(again)
        code.jump(header, [following, *results])
        code.start(done)
        code.jump(after, results)
    code.start(skipped)
    code.jump(after, inits)
    code.start(after)
    _receive(op.results, cuts, after.phis, code)


@lower.register
def while_loop(op: scf.WhileOp, code: Code) -> None:
    cuts, header = _loop_cuts(op.after, code), BasicBlock()
    code.jump(header, _send(op.inits, cuts, code))
    code.start(header)
    _receive(op.before.block.args, cuts, header.phis, code)
    condition, *values = code.lower_block(op.before.block)
    for passed in (op.after.block.args, op.results):
        code.values.update(zip(passed, [code.values[value] for value in values], strict=True))
    again, done = code.fork(code.whole(condition))
    with code.scope(again):
        code.jump(header, _send(code.lower_block(op.after.block), cuts, code))
    code.start(done)
