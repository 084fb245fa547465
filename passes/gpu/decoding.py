"""Operands that are decoded on their way from memory to a dot, and where that is cheapest.

In the dot's layout several warps hold each element, and a packed word may be spread over several
lanes. Each of them would decode it. Where that costs more than a trip through local memory, the
operand gets a layout in which one lane loads each word and decodes all of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects import arith, tt, ttg, xe
from ...dialects.encodings import BlockedAttr, DotOperandAttr
from ...dialects.layouts import layout_for, linear_encoding
from ...dialects.linear import Layout, dim_bits
from ...dialects.types import bits_of, bytes_of, encoding_of, length_of, shape_of
from ..analysis.indices import source_dims
from .constraints import pair_bit, paired

#: The most local memory that one operand takes.
MAX_SHARED_BYTES = 32 << 10
_MAX_OPS = 64
#: Instructions for each element, where that is not 1.
_COSTS: dict[type[Operation], int] = {ttg.Fp4ToFpOp: 4, xe.WidenE4M3Op: 2, tt.FpToFpOp: 2}
#: In instructions: the barriers of a trip through local memory, with the waiting that they bring;
#: an element's share of a message to or from there; and fetching a word that another lane has.
_BARRIERS, _MESSAGE, _SHUFFLE = 48, 0.4, 4
#: A 2D block message that transposes or packs takes at least this many bytes or rows of K.
_BLOCK_DEPTH = 32


@dataclass(frozen=True)
class _Decoding:
    """How an operand follows from the largest tile that is loaded for it."""

    operand: SSAValue
    index: int  # 0 for A, 1 for B
    load: tt.LoadOp
    contiguous_dim: int  # of the load
    #: The bit of the operand's index that each bit of the load's index becomes.
    moves: dict[int, int]
    cost: float  # instructions for each element

    @property
    def _k_bits(self) -> list[int]:
        return dim_bits(shape_of(self.operand), 1 - self.index)

    @property
    def _unpacked_bits(self) -> list[int]:
        """Those that tell apart the elements that come from one loaded element."""
        every = dim_bits((length_of(self.operand),), 0)
        return [bit for bit in every if bit not in self.moves.values()]

    @property
    def _along_memory(self) -> list[int]:
        return [
            self.moves[bit] for bit in dim_bits(shape_of(self.load.result), self.contiguous_dim)
        ]

    @property
    def per_word(self) -> int:
        """How many consecutive values along K come from 32 bits of memory."""
        in_word = self._along_memory[: (4 // bytes_of(self.load.result) or 1).bit_length() - 1]
        held = [bit in (*in_word, *self._unpacked_bits) for bit in self._k_bits]
        return 1 << [*held, False].index(False)

    def sharing(self, wanted: Layout) -> tuple[Layout, float] | None:
        """The layout in which to decode it once, and what that saves over `wanted`, if anything."""
        size = bytes_of(self.operand)
        if size != 2 or size * length_of(self.operand) > MAX_SHARED_BYTES or 0 in wanted.lanes:
            return None
        if (once := self._once(len(wanted.lanes), len(wanted.warps))) is None:
            return None
        splits_elements = any(bit in wanted.lanes for bit in self._unpacked_bits)
        direct = wanted.length * (self.cost + _SHUFFLE * splits_elements)
        saved = direct - once.length * self.cost - (once.length + wanted.length) * _MESSAGE
        return (once, saved) if saved > 0 and (self.cost >= 2 or splits_elements) else None

    def _once(self, lane_bits: int, warp_bits: int) -> Layout | None:
        """A layout with as few copies as 2D block IO allows."""
        size, loaded = bytes_of(self.load.result), sorted(self.moves.values())
        ks = [bit for bit in loaded if bit in self._k_bits]
        lines = [bit for bit in loaded if bit not in ks]  # rows of A, or columns of B
        k_is_contiguous = self._along_memory[0] in ks
        depth = _BLOCK_DEPTH // size if k_is_contiguous or size < 4 else 1
        whole = ks[: depth.bit_length() - 1]  # what stays in a lane
        lanes = [*lines, *ks][:lane_bits]
        is_small = len(loaded) < len(whole) + lane_bits + warp_bits
        if self.index == 0 and k_is_contiguous and self.per_word < 4:
            whole, lanes = [], [*ks, *lines][:lane_bits]
        elif self.index == 0 and k_is_contiguous and is_small:
            in_word = (4 // size or 1).bit_length() - 1
            whole, lanes = ks[:in_word], [*ks[in_word : len(whole)], *lines][:lane_bits]
        if len(lanes) < lane_bits:
            return None
        # The rows of one instruction are the last to be dealt out.
        spare = [bit for bit in (*lines[:3], *ks, *lines[3:]) if bit not in (*whole, *lanes)]
        warps = ([0] * warp_bits + spare)[len(spare) :]
        registers = [bit for bit in (*ks, *lines) if bit not in (*lanes, *warps)]
        registers = (*self._unpacked_bits, *registers)
        return Layout(shape_of(self.operand), registers, tuple(lanes), tuple(warps))


def shared_encodings(dot: tt.ProductOp, wanted: Sequence[Attribute | None]) -> dict[int, Attribute]:
    """Where to decode each of A and B that is better off crossing local memory afterwards."""
    found: dict[int, tuple[Layout, float]] = {}
    for index, encoding in enumerate(wanted[:2]):
        decoding = _decoding_of(dot, index) if isinstance(encoding, DotOperandAttr) else None
        if encoding and decoding:
            sharing = decoding.sharing(layout_for(encoding, shape_of(decoding.operand)))
            found |= {index: sharing} if sharing else {}
    pays = sum(saved for _, saved in found.values()) > _BARRIERS
    return {index: linear_encoding(layout) for index, (layout, _) in found.items() if pays}


def reading_cost(shared: Layout, index: int) -> int:
    """As a multiple of a load's. B is paired along K by its readers, unless one lane wrote both."""
    return 4 if index == 1 and dim_bits(shared.shape, 0)[0] not in shared.registers else 1


def decoded_k_width(dot: tt.ProductOp) -> int:
    """The `kWidth` at which the two halves of a decoded word go into one DPAS, side by side.

    That sums K in another order, which a B that is used as it was loaded could not follow for free.
    """
    a, b = _decoding_of(dot, 0), _decoding_of(dot, 1)
    return max(a.per_word // 2, 1) if a and b and b.cost and bytes_of(dot.a) == 2 else 1


def _decoding_of(dot: tt.ProductOp, index: int) -> _Decoding | None:
    """None unless the operand is made from loads beside the dot, and for nothing else."""
    operand = dot.operands[index]
    ops = producers_in_block(operand, dot)
    loads = [op for op in ops if isinstance(op, tt.LoadOp)]
    if not loads or len(ops) > _MAX_OPS or len(shape_of(operand)) != 2:
        return None
    load = max(loads, key=lambda op: length_of(op.result) * bits_of(op.result))
    shape, encoding = shape_of(load.result), encoding_of(load.result)
    if not isinstance(encoding, BlockedAttr) or len(shape) != 2 or 1 in shape:
        return None
    bits = tuple(dim_bits((length_of(load.result),), 0))
    images: dict[SSAValue, Layout] = {load.result: Layout(shape, lanes=bits)}
    cost = 0.0
    for op in ops:
        if source := next((images[x] for x in op.operands if x in images), None):
            images[op.results[0]] = _image(op, source)
            cost += _cost(op) * length_of(op.results[0]) / length_of(operand)
    users = {use.operation for value in images for use in value.uses}
    if operand not in images or not users <= {dot, *ops}:
        return None
    moves = dict(zip(bits, images[operand].lanes, strict=True))
    return _Decoding(operand, index, load, encoding.data.order[0], moves, cost)


def producers_in_block(operand: SSAValue, dot: Operation) -> list[Operation]:
    """The loads, arithmetic and changes of shape in the dot's block that lead to it, in order."""
    needed, found, op = {operand}, list[Operation](), dot
    while op := op.prev_op:
        is_local = isinstance(op, arith.ElementwiseOp | tt.RearrangeOp | tt.InterleaveOp)
        if (is_local or isinstance(op, tt.LoadOp)) and op.results[0] in needed:
            found.append(op)
            needed.update(op.operands if is_local else ())
    return found[::-1]


def _image(op: Operation, source: Layout) -> Layout:
    """Where the op puts each bit of its source's index."""
    shape = shape_of(op.results[0])
    if isinstance(op, tt.InterleaveOp):
        return paired(source, shape, pair_bit(op))
    if isinstance(op, tt.RearrangeOp) and (dims := source_dims(op)) is not None:
        return source.moved(
            shape, lambda at: [at[dims.index(n)] if n in dims else 0 for n in range(len(shape))]
        )
    return source.reshaped(shape)


def _cost(op: Operation) -> int:
    computes = isinstance(op, arith.ElementwiseOp) and not op.name.endswith("bitcast")
    return _COSTS.get(type(op), int(computes))
