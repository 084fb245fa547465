"""Grids that take several submissions, since dpctl refuses more than 2^31 - 1 work-items in one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

from ...compiler.cache import digest
from ...compiler.source import Source
from ...core.options import Options
from .base import Grid

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

MAX_WORK_ITEMS = (1 << 31) - 1


def slices_of(grid: Grid, most: int) -> Iterator[tuple[Grid, Grid]]:
    """The origin and size of boxes of at most so many programs, in the programs' order."""
    width = min(grid[0], most)
    height = min(grid[1], most // width)
    depth = min(grid[2], most // (width * height))
    starts = range(0, grid[2], depth), range(0, grid[1], height), range(0, grid[0], width)
    for z, y, x in product(*starts):
        yield (
            (x, y, z),
            (min(width, grid[0] - x), min(height, grid[1] - y), min(depth, grid[2] - z)),
        )


@dataclass(frozen=True)
class SlicedSource:
    """A kernel with six more parameters: its slice's origin, and the whole grid."""

    whole: Source

    def hash(self, debug: bool = False, num_warps: int = Options.num_warps) -> str:
        return digest("sliced", self.whole.hash(debug, num_warps))

    def make_module(self, debug: bool = False, num_warps: int = Options.num_warps) -> ModuleOp:
        from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, i32

        from ...compiler.driver import run_passes
        from ...dialects import tt
        from ...dialects.builder import Builder
        from ...passes import tile
        from ...passes.rewriting import replace

        module = self.whole.make_module(debug, num_warps)
        run_passes(module, tile.CLEAN_UP)  # inlines calls
        kernel = tt.program.kernel_of(module)
        block = kernel.body.blocks[0]
        added = [block.insert_arg(i32, len(block.args)) for _ in range(6)]
        kernel.function_type = FunctionType.from_lists(block.arg_types, ())
        if kernel.arg_attrs:
            kernel.arg_attrs = ArrayAttr([*kernel.arg_attrs, *[DictionaryAttr({})] * len(added)])
        for op in list(kernel.walk()):
            if isinstance(op, tt.ProgramIdOp):
                builder = Builder.before(op)
                within = builder.value(tt.ProgramIdOp(op.dimension))
                replace(op, [builder.add(within, added[op.dimension])])
            elif isinstance(op, tt.NumProgramsOp):
                replace(op, [added[3 + op.dimension]])
        return module
