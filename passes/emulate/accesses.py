"""A lane's own loads and stores as calls, which check the alignment that the compiler claimed.

The CPU driver takes 10 to 40 ms to build each access that it spreads over lanes, and a call is
nearly free.
"""

from typing import cast

from xdsl.ir import SSAValue

from ...dialects import xe
from ...dialects.builder import Builder, Values
from ...dialects.types import bytes_of, element_of, i1, i32, i64, integer, length_of
from ..spirv import pieces
from .library import Library

_MISALIGNED = "an address is not aligned as the compiler was told or had worked out"


def emulate_access(op: xe.LoadOp | xe.StoreOp, b: Builder, library: Library) -> Values:
    loads = isinstance(op, xe.LoadOp)
    data = op.result if loads else op.value
    local = op.base.type == xe.LOCAL
    start = b.constant(cast(xe.AllocOp, op.base.owner).offset, i64) if local else op.base
    address = b.add(start, b.resize(op.offset, i64))
    mask, size = op.mask or b.constant(1, i1), bytes_of(data)
    given = op.other or b.constant(0, data.type) if loads else data
    number = b.constant(library.failures.number([_MISALIGNED], b.location))

    def body(
        b: Builder,
        status: SSAValue,
        number: SSAValue,
        address: SSAValue,
        low_bits: SSAValue,
        active: SSAValue,
        words: SSAValue,
    ) -> Values:
        aligned = b.compare("eq", b.and_(b.resize(address, i32), low_bits), 0)
        library.fail_if(b, b.and_(active, b.not_(aligned)), status, number)
        base = b.value(xe.AllocOp(xe.LOCAL, 0)) if local else address
        first = address if local else b.constant(0, i64)
        width = bytes_of(words)

        def move() -> Values:
            moved: list[SSAValue] = []
            for n, word in enumerate(b.scalars(words)):
                at = b.add(first, n * width)
                access = (
                    xe.LoadOp(base, at, word.type, 1) if loads else xe.StoreOp(base, at, word, 1)
                )
                b.insert(access).volatile = op.volatile
                moved += access.results
            return [b.concat(moved)] if loads else ()

        return b.branch(b.and_(active, aligned), move, lambda: [words] * loads)

    parts: list[SSAValue] = []
    for piece in pieces(length_of(data)):
        skipped = piece.start * size
        words = b.pick(given, range(piece.start, piece.stop))
        words = b.repack(words, integer(8 * max(size, min(4, size * length_of(words)))))
        alignment = min(op.alignment, skipped & -skipped or op.alignment)
        arguments = [b.add(address, skipped), b.constant(alignment - 1), mask, words]
        name = f"{op.name}.{words.type}" + ".local" * local + ".volatile" * op.volatile
        found = library.call(b, name, [library.failures.status, number, *arguments], body)
        parts += [b.repack(part, element_of(data)) for part in found]
    return [b.concat(parts)] if loads else ()
