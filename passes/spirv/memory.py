"""Buffers, loads, stores, atomics and barriers."""

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from ...core.targets import Feature
from ...dialects import spirv, xe
from ...dialects.arith import signed
from ...dialects.module import SHARED, setting
from ...dialects.spirv import Literals
from .code import Code, lower, type_of, unlowered
from .graph import I8, I32, I64, VOID, Node, Type
from .registers import Registers, fills_words, gather, pieces, registers_of, widened

GLOBAL = "CrossWorkgroup"
_BUFFER_ALIGNMENT = 64
_PREDICATED_BYTES = 16
_LOCAL_ADDRESS_MASK = (1 << 30) - 1
#: What each modifier asks of the first level. spirv-val accepts no second decoration.
_LOAD_CACHING = {"ca": "Cached", "cg": "Uncached", "cs": "LoadStreaming", "cv": "Uncached"}
_STORE_CACHING = {"wb": "WriteBack", "cg": "Uncached", "cs": "StoreStreaming", "wt": "WriteThrough"}
_SCOPES = {"cta": "WorkgroupScope", "gpu": "DeviceScope", "sys": "CrossDeviceScope"}
_ORDERS = {"acquire": "Acquire", "release": "Release", "acq_rel": "AcquireRelease"}
_ATOMICS = {
    "and": "AtomicAnd",
    "or": "AtomicOr",
    "xor": "AtomicXor",
    "add": "AtomicIAdd",
    "fadd": "AtomicFAddEXT",
    "max": "AtomicSMax",
    "min": "AtomicSMin",
    "umax": "AtomicUMax",
    "umin": "AtomicUMin",
    "exch": "AtomicExchange",
    "cas": "AtomicCompareExchange",
    "load": "AtomicLoad",
    "store": "AtomicStore",
}


def retyped(code: Code, pointer: Node, pointee: Type, decoration: Literals = ()) -> Node:
    result = pointee.pointer(pointer.type.storage)
    if result == pointer.type and not decoration:
        return pointer
    return code.pure("Bitcast", result, pointer, decoration=decoration)


def advanced(code: Code, pointer: Node, offset: Node) -> Node:
    """A byte pointer, moved on. Only within a buffer is it known to stay in bounds."""
    if offset.kind == "Constant" and not offset.literals[0]:
        return pointer
    if pointer.type.storage == GLOBAL:
        return code.pure("PtrAccessChain", pointer.type, pointer, offset)
    if offset.kind == "IAdd" and (addend := offset.operands[1]).kind == "Constant":
        # A buffer is small, so this sum has not wrapped, and the addend can join the address.
        number = signed(int(addend.literals[0]), addend.type.width)
        if abs(number) < 1 << 30:
            pointer = code.pure("PtrAccessChain", pointer.type, pointer, offset.operands[0])
            return code.pure("PtrAccessChain", pointer.type, pointer, code.constant(number, I64))
    return code.pure("InBoundsPtrAccessChain", pointer.type, pointer, offset)


def global_pointer(code: Code, address: Node) -> Node:
    """An address as a byte pointer, derived from its parameter where that can be seen."""
    offsets: list[Node] = []
    root = address
    while root.kind == "IAdd" and len(offsets) < 8:
        root, offset = root.operands
        root, offset = (offset, root) if offset.kind == "ConvertPtrToU" else (root, offset)
        offsets.append(offset)
    if root.kind == "ConvertPtrToU":
        pointer = root.operands[0]
    else:
        pointer = code.pure("ConvertUToPtr", I8.pointer(GLOBAL), root)
    for offset in reversed(offsets):
        pointer = advanced(code, pointer, offset)
    return pointer


def _local_pointer(code: Code, buffer: Node, offset: Node) -> Node:
    """Hides the sum of the buffer's address and the lane's, to which each message adds a constant.

    IGC would join the constant to the buffer's address, which is too large for a message's own
    offset. It uses that field only where it also sees that the sum cannot overflow.
    """
    is_sum = offset.kind == "IAdd" and offset.operands[1].kind == "Constant"
    if not is_sum or offset.type != I32 or int(offset.operands[1].literals[0]) >> 30:
        return advanced(code, buffer, offset)
    own, constant = offset.operands
    address = code.pure("ConvertPtrToU", I32, advanced(code, buffer, own))
    zero = code.pure("ISub", I32, code.opaque_one(), code.constant(1))
    address = code.pure("CL.u_max", I32, address, zero)
    address = code.pure("BitwiseAnd", I32, address, code.constant(_LOCAL_ADDRESS_MASK))
    return code.pure("ConvertUToPtr", buffer.type, code.pure("IAdd", I32, address, constant))


def _pointer(op: xe.AccessOp, code: Code) -> Node:
    base = code.pointers.get(op.base) or global_pointer(code, code.whole(op.base))
    # That takes a local address for 32 bits, as IGC has it, so the portable form does without.
    if op.base.type == xe.LOCAL and code.has(Feature.DPAS):
        return _local_pointer(code, base, code.whole(op.offset))
    return advanced(code, base, code.whole(op.offset))


@lower.register
def allocate(op: xe.AllocOp, code: Code) -> None:
    local = op.result.type == xe.LOCAL
    storage, size = ("Workgroup", setting(op, SHARED)) if local else ("Function", op.size)
    array = I8.pointer(storage, max(size, op.offset + op.size, 1))
    key = () if local else op
    variable = code.declare("Variable", array, storage, _BUFFER_ALIGNMENT, key=key)
    start = code.constant(op.offset if local else 0)
    code.pointers[op.result] = advanced(code, retyped(code, variable, I8), start)


# ---- Loads and stores ----


def _is_predicated(op: xe.LoadOp | xe.StoreOp, code: Code) -> bool:
    eligible = op.mask is not None and op.base not in code.pointers and not op.volatile
    return eligible and code.has(Feature.PREDICATED_IO)


def _places(
    op: xe.LoadOp | xe.StoreOp, given: Type, code: Code
) -> list[tuple[slice, Node, Literals]]:
    """Each legal piece of an access, its pointer, and its memory operands."""
    start, size = _pointer(op, code), given.width // 8
    loads = isinstance(op, xe.LoadOp)
    decoration = ()
    policy = (_LOAD_CACHING if loads else _STORE_CACHING).get(op.cache)
    if policy and start.type.storage == GLOBAL and code.has(Feature.CACHE_CONTROLS):
        decoration = ("CacheControlLoadINTEL" if loads else "CacheControlStoreINTEL", 0, policy)
    found: list[tuple[slice, Node, Literals]] = []
    how = "Volatile|Aligned" if op.volatile else "Aligned"
    how += "|Nontemporal" * (op.cache == "cs" and not code.target.is_gpu)
    longest = 16
    if _is_predicated(op, code):  # the driver crashes if told their alignment, and assumes it full
        longest = max(min(op.alignment, _PREDICATED_BYTES) // size, 1)
    for piece in pieces(given.length, longest):
        skipped = piece.start * size
        pointer = advanced(code, start, code.constant(skipped))
        pointer = retyped(code, pointer, given.times(piece.stop - piece.start), decoration)
        alignment = min(op.alignment, skipped & -skipped or op.alignment)
        found.append((piece, pointer, (how, alignment)))
    return found


def _masked(
    mask: SSAValue | None, build: Callable[[], Sequence[Node]], other: Sequence[Node], code: Code
) -> Sequence[Node]:
    if mask is None:
        return build()
    if (flag := code.whole(mask)).kind == "Constant":
        return build() if flag.literals[0] else other
    return code.when(flag, build, other)


@lower.register
def load(op: xe.LoadOp, code: Code) -> Registers:
    given = type_of(op.result)
    places = _places(op, given, code)
    others = [code.part(op.other, piece) for piece, _, _ in places] if op.other else []
    read = code.effect if op.volatile else code.read
    if op.volatile and code.on_gpu and op.base not in code.pointers:
        # The driver serves it from the first-level cache, which no other core's store reaches.
        # This fence empties that cache. A cache control would be ignored on dg2 and cri.
        code.effect("MemoryBarrier", VOID, literals=("DeviceScope", _semantics("acquire", GLOBAL)))

    def plain() -> list[Node]:
        return [read("Load", p.type.times(p.type.length), p, literals=how) for _, p, how in places]

    if op.mask and _is_predicated(op, code):
        mask = code.whole(op.mask)
        nodes = [
            read("PredicatedLoadINTEL", other.type, pointer, mask, other)
            for (_, pointer, _), other in zip(places, others, strict=True)
        ]
    else:
        nodes = _masked(op.mask, plain, others, code)
    return [register for node in nodes for register in registers_of(node)]


@lower.register
def store(op: xe.StoreOp, code: Code) -> None:
    given, registers = type_of(op.value), code.values[op.value]
    if code.on_gpu and given.width == 8 and given.length % 4 == 0 and op.alignment >= 4:
        # The driver packs a word with one move for each byte, and a longer vector with three.
        given, registers = I32.times(given.length // 4), widened(code, registers, given, 32, 1)
    elif code.on_gpu and op.alignment >= 4 and fills_words(registers, given.width):
        given, registers = I32.times(given.bits // 32), registers[:: 32 // given.width]
    parts = [
        (pointer, gather(code, registers[piece], pointer.type.times(pointer.type.length)), how)
        for piece, pointer, how in _places(op, given, code)
    ]

    def plain() -> list[Node]:
        for pointer, value, how in parts:
            code.effect("Store", VOID, pointer, value, literals=how)
        return []

    if op.mask and _is_predicated(op, code):
        for pointer, value, _ in parts:
            code.effect("PredicatedStoreINTEL", VOID, pointer, value, code.whole(op.mask))
    else:
        _masked(op.mask, plain, [], code)


@lower.register
def masked_access(op: xe.MaskedLoadOp | xe.MaskedStoreOp, code: Code) -> Registers | None:
    """AVX's own intrinsics, whose signatures do not change with LLVM's version."""
    words = Type("f", 32, type_of(op.mask).length)
    pointer = code.pure("ConvertUToPtr", I8.pointer("Function"), code.whole(op.address))
    name = f"llvm.x86.avx.mask{'load' if op.results else 'store'}.ps" + ".256" * (words.length == 8)
    operands = [pointer, code.whole(op.mask), *(code.whole(x, words) for x in op.operands[2:])]
    if op.results:
        return registers_of(code.read("FunctionCall", words, *operands, literals=(name,)))
    code.effect("FunctionCall", VOID, *operands, literals=(name,))
    return None


@lower.register
def warp_load(op: xe.WarpLoadOp, code: Code) -> Registers:
    given = type_of(op.result)
    pointer = retyped(code, _pointer(op, code), given.times(1))
    return registers_of(code.read("SubgroupBlockReadINTEL", given, pointer))


@lower.register
def warp_store(op: xe.WarpStoreOp, code: Code) -> None:
    pointer = retyped(code, _pointer(op, code), type_of(op.value).times(1))
    code.effect("SubgroupBlockWriteINTEL", VOID, pointer, code.whole(op.value))


@lower.register
def prefetch(op: xe.PrefetchOp, code: Code) -> None:
    """On the CPU it is LLVM's own, which the driver inlines, as it does not that of OpenCL.std."""
    if code.on_gpu:
        code.effect("CL.prefetch", VOID, _pointer(op, code), code.constant(1, I64))
        return
    for_reading, every_level, of_data = map(code.constant, (0, 3, 1))
    operands = _pointer(op, code), for_reading, every_level, of_data
    code.effect("FunctionCall", VOID, *operands, literals=("llvm.prefetch.p1",))


# ---- Order ----


def _semantics(order: str, storage: str) -> str:
    if order == "relaxed":
        return "Relaxed"
    # An order covers all global memory, wherever the atomic's own element lies.
    return f"{_ORDERS[order]}|CrossWorkgroupMemory" + "|WorkgroupMemory" * (storage != GLOBAL)


@lower.register
def atomic(op: xe.AtomicOp, code: Code) -> Registers:
    given, kind = type_of(op.value), _ATOMICS[op.kind]
    if given.kind == "f" and op.kind in ("max", "min"):
        raise unlowered(op)
    if op.kind != "fadd":
        given = given._replace(kind="i")
    pointer = retyped(code, _pointer(op, code), given)
    reading = {"release": "relaxed", "acq_rel": "acquire"}.get(op.sem, op.sem)
    writing = {"acquire": "relaxed", "acq_rel": "release"}.get(op.sem, op.sem)
    orders = {"load": [reading], "store": [writing], "cas": [op.sem, reading]}.get(
        op.kind, [op.sem]
    )
    literals = (_SCOPES[op.scope], *[_semantics(order, pointer.type.storage) for order in orders])
    values = [op.value] * (op.kind != "load") + ([op.expected] if op.expected else [])
    operands = [code.whole(value, given) for value in values]
    zero = code.constant(0, given)

    def build() -> list[Node]:
        result = VOID if op.kind == "store" else given
        node = code.effect(kind, result, pointer, *operands, literals=literals)
        return [zero if result is VOID else node]

    return [(_masked(op.mask, build, [zero], code)[0], 0)]


@lower.register
def barrier(op: xe.BarrierOp, code: Code) -> None:
    if code.target.is_gpu:
        order = "AcquireRelease|WorkgroupMemory" + "|CrossWorkgroupMemory" * op.global_memory
        code.effect("ControlBarrier", VOID, literals=("WorkgroupScope", "WorkgroupScope", order))
    elif op.global_memory:  # x86 keeps all stores in order but those that stream
        code.effect("FunctionCall", VOID, literals=("llvm.x86.sse.sfence",))


@lower.register
def printf(op: spirv.PrintfOp, code: Code) -> None:
    array = I8.pointer("UniformConstant", len(op.format.encode()) + 1)
    text = retyped(code, code.declare("Text", array, op.format), I8)
    code.effect("CL.printf", I32, text, *map(code.whole, op.operands))
