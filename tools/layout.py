"""xpu-layout: draws which warp, lane and register holds each element of a tile."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from html import escape
from itertools import product
from math import prod
from typing import NamedTuple

from xdsl.ir import Attribute

from ..dialects.encodings import lanes_and_warps
from ..dialects.layouts import layout_of
from ..dialects.linear import Layout, span, unflatten
from ..dialects.text import parse_type
from ..dialects.types import encoding_of, shape_of
from .command import UsageError, command, read_input, write_output

__all__ = ["main"]

MAX_CELLS = 1 << 17
_CELL_WIDTH, _CELL_HEIGHT, _MARGIN = 9, 20, 10  # pixels; the width is that of a character


class Owner(NamedTuple):
    warp: int
    lane: int
    register: int

    def __str__(self) -> str:
        return f"w{self.warp}:l{self.lane}:r{self.register}"


def _first_holders(bases: tuple[int, ...]) -> list[tuple[int, int]]:
    """Each number that holds no copy, and the offset of its elements."""
    bits = [1 << n for n, basis in enumerate(bases) if basis]
    return list(zip(span(bits), span([basis for basis in bases if basis]), strict=True))


def _rows(layout: Layout) -> list[list[Owner]]:
    """The lowest owner of each element. All dimensions but the last count as rows."""
    levels = map(_first_holders, (layout.warps, layout.lanes, layout.registers))
    owners = {a ^ b ^ c: Owner(w, n, r) for (w, a), (n, b), (r, c) in product(*levels)}
    width = layout.shape[-1]
    return [[owners[n + m] for m in range(width)] for n in range(0, prod(layout.shape), width)]


def _summary(layout: Layout) -> list[str]:
    warps, lanes = 1 << len(layout.warps), 1 << len(layout.lanes)
    lines = [f"{warps} warps of {lanes} lanes, each with {layout.length} registers"]
    for level, bases in (("warps", layout.warps), ("lanes", layout.lanes)):
        if mask := sum(1 << n for n, basis in enumerate(bases) if not basis):
            lines.append(f"{level} whose numbers differ only in the bits {mask:#b} hold copies")
    return lines


def _row_name(layout: Layout, row: int) -> str:
    return ",".join(map(str, unflatten(layout.shape[:-1], row)))


def _by_element(layout: Layout, coloured: bool) -> Iterator[str]:
    rows = _rows(layout)
    width = max(len(str(owner)) for row in rows for owner in row)
    margin = len(_row_name(layout, len(rows) - 1))

    def cell(owner: Owner) -> str:
        text = f"{owner!s:<{width}}"
        return f"\x1b[{31 + owner.warp % 6};{owner.lane % 2}m{text}\x1b[0m" if coloured else text

    yield " " * margin + "".join(f" {column:<{width}}" for column in range(len(rows[0])))
    for number, row in enumerate(rows):
        yield f"{_row_name(layout, number):>{margin}} {' '.join(map(cell, row))}"


def _by_register(layout: Layout) -> Iterator[str]:
    width = len(",".join(str(size - 1) for size in layout.shape)) + 2
    for warp in range(1 << len(layout.warps)):
        yield f"warp {warp}: a row for each register, a column for each lane"
        for register in range(layout.length):
            held = (layout.index(register, lane, warp) for lane in range(1 << len(layout.lanes)))
            places = (f"({','.join(map(str, unflatten(layout.shape, index)))})" for index in held)
            yield f"r{register:<4}" + " ".join(f"{place:<{width}}" for place in places)


def _picture(tile: Attribute, layout: Layout) -> str:
    """A hue for each warp, and two shades for its lanes."""
    rows, notes = _rows(layout), _summary(layout)
    step = _CELL_WIDTH * max(len(str(owner)) for row in rows for owner in row)
    left = _MARGIN + _CELL_WIDTH * (len(_row_name(layout, len(rows) - 1)) + 1)
    top = _MARGIN + _CELL_HEIGHT * (len(notes) + 1)

    def text(x: float, y: int, content: object) -> str:
        return f'<text x="{x}" y="{y + 14}">{content}</text>'

    parts = [text(_MARGIN, _MARGIN + n * _CELL_HEIGHT, note) for n, note in enumerate(notes)]
    parts += [text(left + n * step + 4, top - _CELL_HEIGHT, n) for n in range(len(rows[0]))]
    for number, row in enumerate(rows):
        y = top + number * _CELL_HEIGHT
        parts.append(text(_MARGIN, y, _row_name(layout, number)))
        for column, owner in enumerate(row):
            x = left + column * step
            fill = f"hsl({(210 + owner.warp * 137) % 360},70%,{88 - owner.lane % 2 * 10}%)"
            box = f'x="{x}" y="{y}" width="{step - 1}" height="{_CELL_HEIGHT - 1}" fill="{fill}"'
            parts.append(f"<rect {box}/>{text(x + 4, y, owner)}")
    width = max(left + step * len(rows[0]), _CELL_WIDTH * max(map(len, notes))) + _MARGIN
    height = top + _CELL_HEIGHT * len(rows) + _MARGIN
    head = f'width="{width}" height="{height}" font-family="monospace" font-size="12"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {head}><title>{escape(str(tile))}</title>',
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )


def _tile(given: argparse.Namespace) -> Attribute:
    text = (given.tile or given.tensor or "").strip()
    if re.fullmatch(r"\d+(x\d+)*", text):
        text = f"tensor<{text}xf32>"
    if not text:
        raise UsageError("give a tile's type, as in 'tensor<16x16xf16, #ttg.blocked<{...}>>'")
    if given.layout:
        text = f"{text.removesuffix('>')}, {given.layout}>"
    tile = parse_type(text, "<type>", read_input(given.input) if given.input else None)
    if lanes_and_warps(encoding_of(tile)) is None:
        raise UsageError(f"{tile} has no blocked, slice, DPAS, dot-operand or linear layout")
    if any(size.bit_count() != 1 for size in shape_of(tile)) or not shape_of(tile):
        raise UsageError(f"each size of {tile} must be a power of two")
    return tile


@command
def main(arguments: list[str]) -> int:
    about = "Draws which warp, lane and register holds each element of a tile."
    parser = argparse.ArgumentParser("xpu-layout", description=about)
    add = parser.add_argument
    add("tile", nargs="?", help="a tensor type; with --layout, a shape such as 16x32 will do")
    add("-t", "--tensor", help=argparse.SUPPRESS)
    add("-l", "--layout", help="the layout, if the type has none")
    add("-i", "--input", metavar="FILE", help="IR whose aliases, such as #mma, may be used")
    add("--registers", "--use-hw-view", action="store_true", help="list each warp's registers")
    add("--svg", metavar="FILE", help="write a picture; - is standard output")
    given = parser.parse_args(arguments)
    tile = _tile(given)
    layout = layout_of(tile)
    copies = 1 << (layout.lanes + layout.warps).count(0) if given.registers else 1
    if (cells := prod(layout.shape) * copies) > MAX_CELLS:
        raise UsageError(f"the picture would have {cells} cells, and the limit is {MAX_CELLS}")
    if given.svg:
        write_output(given.svg, _picture(tile, layout))
        return 0
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    lines = _by_register(layout) if given.registers else _by_element(layout, coloured)
    write_output("-", "".join(f"{line.rstrip()}\n" for line in [*_summary(layout), *lines]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
