"""Layouts in which the warps of a program share the loading of a tile that each of them needs."""

from collections.abc import Sequence

from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects import arith, tt, ttg
from ...dialects.encodings import DotOperandAttr
from ...dialects.hints import is_in_fallback
from ...dialects.layouts import layout_of, linear_encoding
from ...dialects.linear import Layout, dim_bits
from ...dialects.types import encoding_of, is_tensor, with_encoding
from ..analysis.accesses import Access
from ..rewriting import after
from ..tiles import copied, to_layout
from .coalesce import LINE_BYTES, MESSAGE_BYTES, coalesced, unaligned_bytes
from .constraints import constraint_of

_MAX_DEPTH = 32


def along_memory(layout: Layout, access: Access, most_bytes: int) -> list[int]:
    """The bits of an index that stay within so many adjacent bytes."""
    if (dim := access.contiguous_dim) is None:
        return []
    count = min(access.shape[dim], most_bytes // access.element_bytes)
    return dim_bits(layout.shape, dim)[: count.bit_length() - 1]


def _dealt_out(
    like: Layout, own: Sequence[int], lanes: Sequence[int], more: Sequence[int]
) -> Layout:
    """Without copies, as far as can be. Registers take `own` first, and `more` after the lanes."""
    every = sorted(like.bits)
    room = max(len(every) - len(like.lanes) - len(like.warps), 0)
    registers = list(dict.fromkeys(own))[:room]
    free = [bit for bit in dict.fromkeys([*lanes, *every]) if bit not in registers]
    across = (free + [0] * len(like.lanes))[: len(like.lanes)]
    rest = [bit for bit in dict.fromkeys([*more, *free]) if bit in free and bit not in across]
    left = room - len(registers)
    warps = (rest[left:] + [0] * len(like.warps))[: len(like.warps)]
    return Layout(like.shape, (*registers, *rest[:left]), tuple(across), tuple(warps))


def loaded_once(op: tt.LoadOp, access: Access, tile: SSAValue) -> Attribute | None:
    """The layout for a large load that then crosses local memory to that of `tile`.

    None if that one does as well, since each lane loads whole vectors that few others need.
    """
    wanted, encoding = layout_of(tile), encoding_of(tile)
    run = along_memory(wanted, access, access.widest(MESSAGE_BYTES) * access.element_bytes)
    is_whole = access.element_bytes << len(run) == MESSAGE_BYTES
    if is_whole and set(run) <= set(wanted.registers) and not wanted.has_copies:
        return None
    if not isinstance(encoding, DotOperandAttr) or access.contiguous_dim is None:
        return coalesced(op, access)
    lanes = along_memory(wanted, access, MESSAGE_BYTES << len(wanted.lanes))
    if len(run) < 2 and not is_in_fallback(op):
        run = along_memory(wanted, access, unaligned_bytes(access))
        # A warp that the mask's edge cuts loads by elements, so few should reach across it.
        along = dim_bits(wanted.shape, access.contiguous_dim)
        rows = [bit for bit in sorted(wanted.bits) if bit not in along]
        lanes = [*along_memory(wanted, access, LINE_BYTES), *rows]
    # A lane that has all the elements of one of the operand's words writes whole words.
    per_word = (4 // access.element_bytes or 1) if encoding.data.index == 1 else 1
    own = [*run, *wanted.registers[: per_word.bit_length() - 1]]
    more = [*along_memory(wanted, access, LINE_BYTES), *wanted.registers]
    return linear_encoding(_dealt_out(wanted, own, lanes, more))


def line_by_line(layout: Layout, access: Access) -> Attribute:
    """A layout that gives each lane whole cache lines."""
    line = along_memory(layout, access, LINE_BYTES)
    lines = _dealt_out(layout.without(line), [], [], [])
    return linear_encoding(lines.with_registers([*line, *lines.registers]))


def in_layout(tiles: Sequence[SSAValue], encoding: Attribute) -> list[SSAValue]:
    """Computes pointers and masks again in another layout, so that at most a few indices move."""
    known: dict[tuple[SSAValue, Attribute], SSAValue] = {}

    def rebuilt(tile: SSAValue, encoding: Attribute, depth: int) -> SSAValue:
        if not is_tensor(tile) or encoding_of(tile) == encoding:
            return tile
        if (tile, encoding) not in known:
            op, b = tile.owner, after(tile)
            if isinstance(op, ttg.ConvertLayoutOp):
                made = rebuilt(op.source, encoding, depth)
            elif isinstance(op, Operation) and depth < _MAX_DEPTH and _can_repeat(op):
                inner = constraint_of(op).to_operand(encoding) or encoding
                operands = [rebuilt(x, inner, depth + 1) for x in op.operands]
                made = copied(op, operands, [with_encoding(tile, encoding)], b).results[0]
            else:
                made = to_layout(tile, encoding, b)
            known[tile, encoding] = made
        return known[tile, encoding]

    return [rebuilt(tile, encoding, 0) for tile in tiles]


def _can_repeat(op: Operation) -> bool:
    if isinstance(op, tt.LoadOp):
        # No barrier parts a load from a store by the same lanes, and a copy would have others.
        return not op.volatile and all(isinstance(x.operation, tt.LoadOp) for x in op.pointer.uses)
    return isinstance(op, arith.ElementwiseOp | tt.RearrangeOp) and not op.effects
