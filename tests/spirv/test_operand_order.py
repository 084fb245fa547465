"""The words of the instructions that only a GPU runs, against their specifications.

Emulation swaps these out before SPIR-V is made, and ocloc builds whatever has the right types.
"""

import numpy as np
import pytest
from lanes import Kernel
from xdsl_xpu.dialects import xe
from xdsl_xpu.dialects.types import f32, i16, i32, vector

CONSTANT, CONSTANT_COMPOSITE, COMPOSITE_CONSTRUCT, BARRIER, MULTIPLY = 43, 44, 80, 224, 6237
BLOCK_OPCODES = {
    "plain": 6231,
    "transform": 6232,
    "transpose": 6233,
    "prefetch": 6234,
    "store": 6235,
}


def operands_of(opcode, body):
    """Of the one such instruction: its words, and what each holds if it names a constant."""
    words = np.frombuffer(Kernel(body, [None], "pvc").binary, np.uint32)[5:].tolist()
    constants, found = {}, []
    while words:
        count, kind = divmod(words[0], 1 << 16)
        operands, words = words[1:count], words[count:]
        if kind == CONSTANT:
            constants[operands[1]] = operands[2]
        elif kind in (CONSTANT_COMPOSITE, COMPOSITE_CONSTRUCT):
            constants[operands[1]] = [constants.get(part) for part in operands[2:]]
        elif kind == opcode:
            found.append(operands)
    (operands,) = found
    return operands, [constants.get(word) for word in operands]


@pytest.mark.parametrize("kind", BLOCK_OPCODES)
def test_2d_block_io(kind):
    shapes = {"transpose": (4, 8, 16, 1), "store": (2, 16, 8, 1)}
    block = xe.BlockShape(*shapes.get(kind, (2, 16, 32, 1)))
    width, height, pitch, x, y = 128, 77, 256, 6, 5

    def body(b, base):
        surface = xe.Surface(base, *map(b.constant, (width, height, pitch)))
        place = block, surface, b.constant(x), b.constant(y)
        if kind == "prefetch":
            b.insert(xe.BlockPrefetchOp(*place))
        elif kind == "store":
            b.insert(xe.BlockStoreOp(*place, b.read(base, i16, 8)))
        else:
            registers = {"plain": vector(32, i16), "transform": vector(16, i32)}
            b.write(
                base, b.value(xe.BlockLoadOp(kind, *place, registers.get(kind, vector(8, i32))))
            )

    source, destination = [None] * (kind == "store"), [None] * (kind not in ("store", "prefetch"))
    expected = [*block, *source, None, width, height, pitch, [x, y], *destination]
    assert operands_of(BLOCK_OPCODES[kind], body)[1] == expected


@pytest.mark.parametrize(
    ("formats", "k", "mask"),
    [
        (("f16", "f16"), 16, 0xC00),
        (("bf16", "bf16"), 16, 0x3000),
        (("s8", "u8"), 32, 0x31),
        (("u8", "s8"), 32, 0x32),
    ],
)
def test_a_matrix_product(formats, k, mask):
    def body(b, base):
        elements = i16, i32, i32 if k == 32 else f32
        operands = (b.from_bits(n, vector(8, t)) for n, t in enumerate(elements, 1))
        b.write(base, b.value(xe.DpasOp(formats, *operands)))

    words, values = operands_of(MULTIPLY, body)
    assert (values[2:6], words[6]) == ([k, [1] * 8, [2] * 8, [3] * 8], mask)


@pytest.mark.parametrize(("global_memory", "memories"), [(False, 0x100), (True, 0x300)])
def test_a_barrier_orders_the_memory_that_it_is_for(global_memory, memories):
    def body(b, base):
        b.insert(xe.BarrierOp(global_memory=global_memory))

    work_group, acquire_release = 2, 8
    assert operands_of(BARRIER, body)[1] == [work_group, work_group, acquire_release | memories]
