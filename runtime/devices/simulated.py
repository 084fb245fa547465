"""The simulator as a device: a kernel is built by ocloc, and its machine code is executed."""

from __future__ import annotations

import sys
import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from ...compiler.compilation import COMPILING, Compilation
from ...compiler.metadata import Binary, Parameter
from ...core.errors import Span, TritonError
from ...core.limits import ALIGNMENT
from ...core.targets import Target
from ...core.toolchain import require_tool
from ..arguments.elements import scalar_packer
from ..arguments.staging import on_host, staged_misalignment
from ..arguments.views import View, blocks_of, host_bytes, views_among
from .base import Device, Grid, Launcher
from .launch_report import LaunchReport
from .observers import Timing
from .torch_profiler import profiler_range

if TYPE_CHECKING:
    from ...compiler.line_table import Origin
    from ...simulator import Buffer, Estimate, Execution

TOOLS = ("ocloc", "iga64")
#: Host arrays get addresses like a discrete GPU's, far apart, and each across a multiple of 4 GiB.
_FIRST_ADDRESS, _APART = 0xFFFF_9000 << 32, 1 << 38
_WORD = 4


class Simulator(Device):
    copies_usm = estimates = True

    def __init__(self, name: str, target: Target) -> None:
        for tool in TOOLS:
            require_tool(tool)
        self.name, self.target = name, target
        self.description = f"{target.name}'s machine code, simulated"
        #: By address. A kernel may reach any of them through a pointer that it loads.
        self.allocations = WeakValueDictionary[int, NDArray[np.uint8]]()

    def allocate(self, size: int) -> tuple[Any, int]:
        memory, address = super().allocate(size)
        self.allocations[address] = memory
        return memory, address

    def stages(self, view: View) -> bool:
        memories = (reference() for reference in self.allocations.valuerefs())
        return not any(
            each is not None and 0 <= view.address - each.ctypes.data < each.size
            for each in memories
        )

    def needs_more_registers(self, binary: Binary) -> bool:
        from ...compiler.ocloc import zebin_of
        from ...simulator.zebin import Zebin

        return Zebin(zebin_of(binary.spirv, self.target)).needs_more_registers

    def launcher(self, compilation: Compilation, names: Sequence[str]) -> Launcher:
        return _SimulatedLauncher(self, compilation, names)


def _buffer(
    memory: NDArray[np.uint8], addresses: Iterable[int], name: str, writable: bool
) -> Buffer:
    """Host memory in place, with the whole words around its ends."""
    from ...simulator import Buffer

    start, stop = memory.ctypes.data, memory.ctypes.data + memory.size
    before, after = start % _WORD, -stop % _WORD
    data = host_bytes(start - before, stop + after, memory)
    first, *aliases = (address - before for address in addresses)
    return Buffer(first, data, name, writable, (before, after), aliases)


class _SimulatedLauncher(Launcher):
    def __init__(self, device: Simulator, compilation: Compilation, names: Sequence[str]) -> None:
        super().__init__(device, compilation, names)
        self._simulator = device

    def _load(self) -> tuple[str, Sequence[Parameter]]:
        from ...compiler.ocloc import zebin_of
        from ...simulator import Kernel

        spirv, self._metadata = self.compilation.binary
        target = self.device.target
        self._kernel = Kernel(zebin_of(spirv, target), target.name, locate=self._locate)
        return self._metadata.name, self._metadata.parameters

    @cached_property
    def _origins(self) -> dict[int, Origin]:
        """Of each instruction, by its address."""
        from ...compiler.line_table import with_line_table
        from ...compiler.ocloc import zebin_of

        with COMPILING:
            spirv, origins = with_line_table(self.compilation)
        lines = self._kernel.lines_from(zebin_of(spirv, self.device.target))
        return {address: origins[line] for address, line in lines.items()}

    def _locate(self, address: int) -> Sequence[Span]:
        # The fault matters more than its line, which a saved kernel lacks, as it may lack xDSL.
        with suppress(TritonError, KeyError, ImportError):
            from ...compiler.report import user_span

            spans = self._origins[address].spans
            return spans[spans.index(span) :] if (span := user_span(spans)) else spans
        return ()

    def _run(self, grid: Grid, arguments: Sequence[Any], timed: bool) -> float:
        self._execute(grid, arguments)
        return 0.0

    def _measure(self, grid: Grid, arguments: Sequence[Any]) -> Timing:
        start = time.perf_counter()
        report = LaunchReport(self._execute(grid, arguments, traced=True), lambda: self._origins)
        return Timing(self.name, self.device.name, grid, time.perf_counter() - start, report)

    def estimate(self, grid: Grid, arguments: Sequence[Any]) -> Estimate:
        with self._placed(arguments, on_copies=True) as launch:
            return self._kernel.estimate(grid, *launch)

    def _execute(self, grid: Grid, arguments: Sequence[Any], traced: bool = False) -> Execution:
        with self._placed(arguments) as launch, profiler_range(self, grid):
            return self._kernel.run(grid, *launch, sys.stdout, traced)

    @contextmanager
    def _placed(
        self, arguments: Sequence[Any], on_copies: bool = False
    ) -> Generator[tuple[int, list[bytes], list[Buffer]]]:
        """The size of a work-group, the packed arguments, and the memory."""
        from ...simulator import Buffer

        metadata, status = self._metadata, np.zeros(4, np.int32)
        with on_host(arguments, () if on_copies else self.written) as local:
            addresses, buffers = self._place(local, arguments)
            for buffer in buffers:
                buffer.copy_on_write = on_copies
            packed = [
                addresses[position].to_bytes(8, "little")
                if position in addresses
                else bytes(scalar_packer(parameter.type)(local[position]))
                for position, parameter in enumerate(self.parameters)
            ]
            if metadata.status_buffer:
                buffers.append(Buffer(_FIRST_ADDRESS - _APART, status.view(np.uint8)))
                packed.append(buffers[-1].address.to_bytes(8, "little"))
            yield metadata.num_warps * metadata.threads_per_warp, packed, buffers
        if failure := metadata.failure_in(status):
            raise failure

    def _place(
        self, arguments: Sequence[Any], given: Sequence[Any]
    ) -> tuple[dict[int, int], list[Buffer]]:
        """The address of each array argument, by position, and all that the kernel may access.

        `arguments` are those `given`, with host copies of another library's device memory.
        """
        addresses: dict[int, int] = {}
        buffers: list[Buffer] = []
        views = views_among(arguments)
        for reference in self._simulator.allocations.valuerefs():
            if (memory := reference()) is None:
                continue
            start, stop = memory.ctypes.data, memory.ctypes.data + memory.size
            inside = {at: view.address for at, view in views if start <= view.address < stop}
            addresses |= inside
            writable = not inside or bool(inside.keys() & self.written)
            buffers.append(_buffer(memory, [start], self._named(inside), writable))
        hosted = blocks_of((at, view) for at, view in views if at not in addresses)
        for number, block in enumerate(hosted):
            half = (block.stop - block.start) // 2 // ALIGNMENT * ALIGNMENT
            address = _FIRST_ADDRESS + number * _APART - half + staged_misalignment(block)
            addresses |= {at: address + v.address - block.start for at, v in block.views.items()}
            writable = bool(block.views.keys() & self.written)
            at, view = next(iter(block.views.items()))
            home = block.start + given[at].address - view.address  # for a table of pointers
            memory = host_bytes(block.start, block.stop)
            buffers.append(_buffer(memory, [address, home], self._named(block.views), writable))
        return addresses, buffers

    def _named(self, positions: Iterable[int]) -> str:
        return " and ".join(repr(self.names[at]) for at in sorted(positions))
