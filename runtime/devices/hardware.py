"""Devices that run SPIR-V through dpctl: a GPU, the CPU, and the CPU standing in for a GPU."""

import atexit
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from ctypes import c_uint64
from functools import cache, cached_property
from math import prod
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ...compiler.compilation import COMPILING, Compilation
from ...compiler.metadata import Metadata, Parameter
from ...core.conditions import ANY_LAUNCH
from ...core.errors import KernelAssertionError, LaunchError
from ...core.targets import Target
from .. import sycl
from ..arguments.elements import scalar_packer
from ..arguments.guards import Guards, is_on_host
from ..arguments.readers import is_stream_ordered
from ..arguments.staging import on_device
from ..arguments.views import View
from ..sycl.building import build_kernel
from ..sycl.direct_calls import frame_layout, status_in, thread_function
from ..sycl.signals import watch_signals
from ..sycl.waiting import STACK, blocking
from ..threads import CALLING, DirectCall, wait_for_calls
from . import slices
from .base import Device, Grid, Launcher
from .torch_profiler import profiler_range

_MOST_IN_FLIGHT = 256  # launches, whose arguments must be kept alive
_POLL_EVERY = 8  # launches
#: The code of `struct` for a Python number as a parameter of some type. Integers are signless.
_CODES = {(float, "fp32"): "f", (float, "fp64"): "d", (bool, "i1"): "q"} | {
    (int, f"i{bits}"): "q" for bits in (8, 16, 32, 64)
}


#: An event, what must outlive it, what a failed assert wrote, and the kernel's metadata. Making a
#: named tuple would take a twentieth of a launch's time.
_InFlight = tuple[Any, Any, NDArray[np.int32] | None, Metadata]


@cache
def _own_queue(hardware: Any) -> Any:
    """In the platform's default context, which other libraries' memory belongs to as well."""
    with sycl.reporting(f"open {hardware.name}"):
        return sycl.dpctl().SyclQueue(hardware, property="in_order")


@cache
def timing_queue(context: Any, hardware: Any) -> Any:
    return sycl.dpctl().SyclQueue(context, hardware, property=("in_order", "enable_profiling"))


class Hardware(Device):
    def __init__(self, name: str, hardware: Any, target: Target, emulated: bool = False) -> None:
        self.name, self.hardware, self.target, self.emulated = name, hardware, target, emulated
        self.description = hardware.name.strip()
        if emulated:
            self.description = f"{target.name}'s code, emulated on {self.description}"
        self.queue = _own_queue(hardware)
        self._in_flight: deque[_InFlight] = deque()
        self._failure: KernelAssertionError | None = None
        self._lock = threading.RLock()
        self._complete = sycl.dpctl().event_status_type.complete
        self._is_closing = False
        atexit.register(self._close)
        if hardware.is_cpu:
            watch_signals(*CALLING)

    def launcher(self, compilation: Compilation, names: Sequence[str]) -> Launcher:
        return _BinaryLauncher(self, compilation, names)

    def build(self, compilation: Compilation, queue: Any) -> Any:
        """A dpctl kernel for the queue's context."""
        return build_kernel(compilation.binary, queue, compilation)

    def synchronize(self) -> None:
        if self._in_flight or self._failure:
            with self._lock:
                self._retire(0)
                failure, self._failure = self._failure, None
            if failure:
                raise failure

    def raise_failure(self) -> None:
        if self._failure:
            self.synchronize()

    def _close(self) -> None:
        self._is_closing = True
        wait_for_calls()
        self.synchronize()

    @property
    def takes_direct_calls(self) -> bool:
        """Only while no launch is left to wait for, and no failure to raise."""
        return not (self._in_flight or self._failure or self._is_closing)

    def release_finished(self) -> None:
        with self._lock:
            self._retire(_MOST_IN_FLIGHT)

    def track(self, work: _InFlight) -> None:
        self._in_flight.append(work)
        if not len(self._in_flight) % _POLL_EVERY:  # asking an event takes microseconds
            self.release_finished()

    def _retire(self, most: int) -> None:
        """Lets go of what has finished, and waits until at most so many launches are left."""
        queued = self._in_flight
        while queued:
            event, _, status, metadata = queued[0]
            if event.execution_status is not self._complete:
                if len(queued) <= most:
                    break
                blocking(self.queue, event.wait)
            if status is not None:
                self._failure = self._failure or metadata.failure_in(status)
            queued.popleft()  # only now, since synchronize() looks at both without the lock


def device_pointer(view: View) -> Any:
    if view.device and view.address == view.owner.address:  # the start of one of our own arrays
        return view.owner.memory
    if view.nbytes:
        return sycl.memory_at(view.queue, view.address)
    return sycl.allocate(view.queue, 0)  # an empty array may have no address that dpctl knows


def packer(parameters: Sequence[Parameter], on_gpu: bool) -> Callable[[Sequence[Any]], list[Any]]:
    """The function from a binary's arguments to what dpctl passes. A loop would be slower."""
    scope: dict[str, Any] = {"device_pointer": device_pointer, "c_uint64": c_uint64}
    packed: list[str] = []
    for n, given in enumerate(parameters):
        if given.type[0] == "*":
            packed.append(
                f"device_pointer(x[{n}])" if on_gpu else f"x[{n}].word or c_uint64(x[{n}].address)"
            )
        else:
            scope[f"pack{n}"] = scalar_packer(given.type)
            packed.append(f"pack{n}(x[{n}])")
    return eval(f"lambda x: [{', '.join(packed)}]", scope)


class _BinaryLauncher(Launcher):
    def __init__(self, device: Hardware, compilation: Compilation, names: Sequence[str]) -> None:
        super().__init__(device, compilation, names)
        self._hardware = device
        self._kernels: dict[Any, Any] = {}  # by context

    def _load(self) -> tuple[str, Sequence[Parameter]]:
        device = self._hardware
        self._kernel = self._kernel_for(device.queue)
        self._metadata = metadata = self.compilation.binary.metadata
        self._pointers = [n for n, given in enumerate(metadata.parameters) if given.type[0] == "*"]
        self._pack = packer(metadata.parameters, device.is_gpu)
        self._threads = metadata.num_warps * metadata.threads_per_warp
        self._copies_host_arrays = device.target.is_gpu
        self._plain = not (metadata.status_buffer or metadata.prints)
        self._frame = frame_layout(["8s"] * len(metadata.parameters))
        return metadata.name, metadata.parameters

    def _kernel_for(self, queue: Any) -> Any:
        if (context := queue.sycl_context) not in self._kernels:
            with COMPILING:
                self._kernels[context] = self._hardware.build(self.compilation, queue)
        return self._kernels[context]

    def _run(self, grid: Grid, arguments: Sequence[Any], timed: bool) -> float:
        device, threads = self._hardware, self._threads
        x, y, z = grid
        if x * y * z * threads > slices.MAX_WORK_ITEMS:
            return self._run_in_slices(grid, arguments, timed)
        queue = device.queue
        for position in self._pointers:
            if arguments[position].queue is not queue:
                can_call = device.takes_direct_calls and not STACK.is_small
                if can_call and is_on_host(arguments) and self._direct:
                    return self._call(self._direct, grid, arguments, timed)
                return self._run_general_path(grid, arguments, timed)
        if timed or not self._plain:
            return self._run_general_path(grid, arguments, timed)
        # The usual launch on device memory, kept short: nothing to copy, check or wait for.
        packed = self._pack(arguments)
        event = sycl.submit(queue, self._kernel, packed, grid, threads, False)
        device.track((event, (arguments, packed, self), None, self._metadata))
        return 0.0

    @cached_property
    def _direct(self) -> DirectCall | None:
        if self._copies_host_arrays:
            return None
        with COMPILING:
            function = thread_function(self._kernel, self._hardware.queue, self.name)
        direct = function and DirectCall(function, self._hardware.queue)
        # Our own threads' code is compiled when they start.
        return None if direct and self.compilation.is_saved and not direct.find_team() else direct

    @property
    def is_direct(self) -> bool:
        return not self.device.target.is_gpu and bool(self._pointers and self._direct)

    def _call(self, direct: DirectCall, grid: Grid, arguments: Sequence[Any], timed: bool) -> float:
        frame = self._frame.pack(*grid, direct.team, *map(bytes, self._pack(arguments)))
        with profiler_range(self, grid) if timed else nullcontext():
            start = time.perf_counter()
            direct.run(frame, prod(grid))
            seconds = time.perf_counter() - start
        self._raise_failure_in(frame)
        return seconds

    def _raise_failure_in(self, frame: bytes) -> None:
        if (status := status_in(frame))[0]:
            raise cast(KernelAssertionError, self._metadata.failure_in(status))

    def write_direct_call(
        self, guards: Guards, grid: str, arguments: Sequence[str], examples: Sequence[Any]
    ) -> None:
        name, codes, packed = guards.name, list[str](), list[str]()
        for x, example, (kind, _, written) in zip(
            arguments, examples, self.parameters, strict=True
        ):
            code = "Q" if kind[0] == "*" else _CODES.get((cast(Any, type(example)), kind))
            codes.append(code or "8s")
            packed.append(x if code else f"bytes({name(scalar_packer(kind))}({x}))")
            if written:
                guards.writable(x)
        sizes = guards.unpack(grid, 3)
        programs = guards.let(" * ".join(sizes))
        guards.require(f"{programs} <= {slices.MAX_WORK_ITEMS}", f"not {name(STACK)}.is_small")
        guards.require(f"{name(self._hardware)}.takes_direct_calls")
        direct = name(self._direct)
        fields = ", ".join([*sizes, f"{direct}.team", *packed])
        frame = guards.let(f"{name(frame_layout(codes).pack)}({fields})")
        guards.then(f"{direct}.run({frame}, {programs})")
        if self._metadata.status_buffer:
            guards.then(f"{name(self._raise_failure_in)}({frame})")

    def _run_general_path(self, grid: Grid, arguments: Sequence[Any], timed: bool) -> float:
        device = self._hardware
        owners = self._queues_of(arguments)
        queue = next((owner for owner in owners if owner is not device.queue), device.queue)
        on_host = any(arguments[position].queue is None for position in self._pointers)
        if timed:
            queue = timing_queue(queue.sycl_context, device.hardware)
        # One in-order queue keeps the order by itself. In any other case, the host keeps it.
        waits = on_host or owners != [queue] or not queue.is_in_order or self._metadata.prints
        if waits:
            for owner in owners:
                blocking(owner, owner.wait)
            if self._metadata.prints:
                sys.stdout.flush()
        submit = profiler_range(self, grid)(self._submit) if timed else self._submit
        if on_host and self._copies_host_arrays:
            with on_device(queue, arguments, self.written) as staged:
                event, failure = submit(queue, grid, staged, waits)
        else:
            event, failure = submit(queue, grid, arguments, waits)
        if waits:
            device.synchronize()
        if failure:
            raise failure
        return (event.profiling_info_end - event.profiling_info_start) * 1e-9 if timed else 0.0

    @cached_property
    def _sliced(self) -> "_BinaryLauncher":
        of = self.compilation
        source = slices.SlicedSource(of.unchanged_source())
        sliced = self.device.compile(source, of.options).for_launch(ANY_LAUNCH)
        launcher = _BinaryLauncher(self._hardware, sliced, self.names)
        launcher.prepare()
        return launcher

    def _run_in_slices(self, grid: Grid, arguments: Sequence[Any], timed: bool) -> float:
        seconds = 0.0
        self._hardware.synchronize()
        for origin, size in slices.slices_of(grid, slices.MAX_WORK_ITEMS // self._sliced._threads):
            try:
                seconds += self._sliced._run(size, [*arguments, *origin, *grid], timed)
                self._hardware.synchronize()
            except KernelAssertionError as error:
                error.notes += (f"counting from program {origin}",)
                raise
        return seconds

    def _queues_of(self, arguments: Sequence[Any]) -> list[Any]:
        """The queues that have a claim on the arguments' memory."""
        queues: dict[Any, str] = {}
        for position in self._pointers:
            if (queue := arguments[position].queue) is not None:
                queues.setdefault(queue, self.names[position])
        found = list(queues)
        for other in found[1:]:
            if other.sycl_context != found[0].sycl_context:
                both = f"{queues[found[0]]!r} and {queues[other]!r}"
                raise LaunchError(f"arguments {both} belong to different SYCL contexts")
        return found

    def _submit(
        self, queue: Any, grid: Grid, arguments: Sequence[Any], wait: bool
    ) -> tuple[Any, KernelAssertionError | None]:
        """A launch that waits keeps its failure to itself, so that no other thread raises it."""
        device = self._hardware
        kernel = self._kernel if queue is device.queue else self._kernel_for(queue)
        packed = self._pack(arguments)
        status = words = None
        if self._metadata.status_buffer:
            status, words = np.zeros(4, np.int32), sycl.allocate(queue, 16)
            zeroed = queue.memcpy_async(words, status.view(np.uint8), 16)
            if not queue.is_in_order:
                blocking(queue, zeroed.wait)
            packed.append(words if device.is_gpu else c_uint64(sycl.address_of(words)))
        event = last = sycl.submit(queue, kernel, packed, grid, self._threads, wait=False)
        if status is not None:
            last = queue.memcpy_async(status.view(np.uint8), words, 16, [event])
        views = [arguments[position] for position in self._pointers]
        held = [view for view in views if wait or not is_stream_ordered(view)]
        keep = held, packed, status, words, self
        device.track((last, keep, None if wait else status, self._metadata))
        if not wait:
            return event, None
        blocking(queue, last.wait)
        return event, self._metadata.failure_in(status)
