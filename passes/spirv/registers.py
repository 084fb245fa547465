"""A lane-level value as a list of registers, each a run of bits in some node's result.

Picks, repacks and bitcasts only rearrange such lists. Instructions appear when a consumer gathers
registers into a SPIR-V value, and none does if they are the whole of one result, in order.
"""

from collections.abc import Iterator, Sequence

from .graph import Graph, Node, Type

#: A node, and the lowest bit of the register in its result.
Register = tuple[Node, int]
Registers = Sequence[Register]

LENGTHS = (16, 8, 4, 2, 1)  # of the vectors that we write


def registers_of(node: Node, width: int = 0) -> list[Register]:
    return [(node, bit) for bit in range(0, node.type.bits, width or node.type.width)]


def pieces(length: int, longest: int = 16) -> Iterator[slice]:
    """Cuts a vector into the fewest legal ones."""
    start = 0
    for size in LENGTHS:
        while size <= longest and start + size <= length:
            yield slice(start, start := start + size)


def bitcast(graph: Graph, node: Node, result: Type) -> Node:
    if node.kind == "Bitcast" and node.type != result:
        node = node.operands[0]
    return node if node.type == result else graph.pure("Bitcast", result, node)


def gather(graph: Graph, registers: Registers, result: Type) -> Node:
    """The registers' bits, end to end, as one value. Their width is that which fills it."""
    node, start = registers[0]
    count = len(registers)
    if count == 1 and node.type == result:
        return node
    width = result.bits // count
    if all(source.kind == "Constant" for source, _ in registers):
        bits = sum(_bits(register, width) << n * width for n, register in enumerate(registers))
        each = [bits >> at & (1 << result.width) - 1 for at in range(0, result.bits, result.width)]
        return graph.declare("Constant", result, *each)
    if _is_run(registers, width):
        return _slice(graph, node, start, result)
    if count > LENGTHS[0]:
        step = count // result.length
        parts = [registers[at : at + step] for at in range(0, count, step)]
        words = [(gather(graph, part, result.times(1)), 0) for part in parts]
        return gather(graph, words, result)
    natural = result if width == result.width else Type("i", width, count)
    return bitcast(graph, _assemble(graph, registers, natural), result)


def widened(graph: Graph, registers: Registers, old: Type, width: int, longest: int) -> Registers:
    """Packs neighbours into registers of this width, at most `longest` with one instruction."""
    ratio = width // old.width
    found: list[Register] = []
    for piece in pieces(len(registers) // ratio, min(longest, LENGTHS[0] // ratio)):
        parts = registers[piece.start * ratio : piece.stop * ratio]
        if _is_run(parts, old.width):
            found += parts[::ratio]
        else:
            found += registers_of(gather(graph, parts, old.times(len(parts))), width)
    return found


def fills_words(registers: Registers, width: int) -> bool:
    """Whether narrow registers lie side by side in 32-bit words already."""
    if width not in (8, 16):
        return False
    ratio = 32 // width
    words = (registers[at : at + ratio] for at in range(0, len(registers), ratio))
    return all(len(word) == ratio and _is_run(word, width) for word in words)


def _is_run(registers: Registers, width: int) -> bool:
    """Whether the registers are neighbours in one node, at a multiple of their size."""
    node, start = registers[0]
    return start % (width * len(registers)) == 0 and all(
        source is node and bit == start + n * width for n, (source, bit) in enumerate(registers)
    )


def _bits(register: Register, width: int) -> int:
    node, start = register
    size = node.type.width
    covered = node.literals[start // size : (start + width - 1) // size + 1]
    bits = sum(int(each) << n * size for n, each in enumerate(covered))
    return bits >> start % size & (1 << width) - 1


def _slice(graph: Graph, node: Node, start: int, result: Type) -> Node:
    whole = node.type
    if result.bits == whole.bits:
        return bitcast(graph, node, result)
    first, length = start // whole.width, result.bits // whole.width
    if length > 1:
        indices = tuple(range(first, first + length))
        part = graph.pure("VectorShuffle", whole.times(length), node, node, literals=indices)
        return bitcast(graph, part, result)
    if whole.length > 1:
        node = graph.pure("CompositeExtract", whole.times(1), node, literals=(first,))
    if length == 0:
        node = bitcast(graph, node, result.times(whole.width // result.width))
    return _slice(graph, node, start % whole.width, result)


def _assemble(graph: Graph, registers: Registers, result: Type) -> Node:
    """By shuffles where the sources are vectors, so that on the CPU they stay vectors."""
    sources = dict.fromkeys([node for node, _ in registers], 0)
    lengths = [node.type.bits // result.width for node in sources]
    if len(set(registers)) > 1 and all(1 < length <= LENGTHS[0] for length in lengths):
        if len(sources) > 2:
            half = result.length // 2
            halves = registers[:half], registers[half:]
            views = [gather(graph, part, result.times(half)) for part in halves]
            return graph.pure("VectorShuffle", result, *views, literals=tuple(range(2 * half)))
        views = [bitcast(graph, s, result.times(n)) for s, n in zip(sources, lengths, strict=True)]
        starts = dict(zip(sources, (0, lengths[0]), strict=False))
        indices = tuple([starts[node] + bit // result.width for node, bit in registers])
        return graph.pure("VectorShuffle", result, views[0], views[-1], literals=indices)
    scalars = [gather(graph, [register], result.times(1)) for register in registers]
    return graph.pure("CompositeConstruct", result, *scalars)
