"""Runs a launch's machine code on the simulator, as we compile it and as the peer does."""

import json
import os
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import xdsl_xpu
from xdsl_xpu.compiler.ocloc import zebin_of
from xdsl_xpu.core.targets import TARGETS
from xdsl_xpu.runtime.devices.base import Device, Launcher
from xdsl_xpu.simulator import Buffer, Kernel, LocalMemory
from xdsl_xpu.simulator.zebin import Zebin

TYPES = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "float8_e4m3fn": "fp8e4nv"}
TYPES |= {"int8": "i8", "uint8": "u8", "int32": "i32", "int64": "i64"}


class Figures(NamedTuple):
    work: int
    spill: int  # bytes that the binary reserves for each thread
    loaded: int  # bytes, from global memory
    prefetched: int
    right: bool


def figures_of(launch, zebin, work, traffic):
    loaded = traffic.get("global load", 0) + traffic.get("2D block load", 0)
    prefetched = sum(count for kind, count in traffic.items() if "prefetch" in kind)
    return Figures(work, spill_size(zebin), loaded, prefetched, launch.is_right())


def spill_size(zebin):
    return Zebin(zebin).info["execution_env"].get("spill_size", 0)


def build(spirv, target, flags):
    return zebin_of(spirv, replace(TARGETS[target], build_flags=flags))


def measure(launch, target):
    with xdsl_xpu.use_device(f"simulate:{target}") as device, xdsl_xpu.profile() as recorded:
        compiled = launch.run()
    report = recorded.launches[0].report
    return figures_of(launch, zebin_of(compiled.kernel, device.target), report.work, report.bytes)


class _CompileOnly(Device):
    """Makes the SPIR-V that a launch on pvc gets, and neither builds nor runs it."""

    name, description, target = "compile-only", "", TARGETS["pvc"]

    def launcher(self, compilation, names):
        return _IdleLauncher(self, compilation, names)


class _IdleLauncher(Launcher):
    def _load(self):
        metadata = self.compilation.binary.metadata
        return metadata.name, metadata.parameters

    def _run(self, grid, arguments, timed):
        return 0.0


def seconds_to_compile(launch):
    """From Python source to SPIR-V, with nothing cached."""
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, XPU_CACHE_DIR=folder),
        xdsl_xpu.use_device(_CompileOnly()),
    ):
        start = time.perf_counter()
        launch.run()
        return time.perf_counter() - start


class Peer:
    """Intel's Triton release, in the environment of another Python."""

    def __init__(self, python):
        self._command, self._process = [python, Path(__file__).with_name("xe_peer.py")], None

    def compile(self, launch):
        """None if it cannot."""
        types = [
            {int: "i32", float: "fp32"}.get(type(x)) or "*" + TYPES[x.dtype.name]
            for x in launch.arguments
        ]
        aligned = [
            i
            for i, x in enumerate(launch.arguments)
            if np.ndim(x) or (type(x) is int and x % 16 == 0)
        ]
        function = launch.kernel.fn
        request = {"module": function.__module__, "name": function.__name__, "types": types}
        request |= {"aligned": aligned, "constants": launch.constants, "options": launch.options}
        if self._process is None:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(self._command, stdin=pipe, stdout=pipe, text=True)
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if answer := self._process.stdout.readline():
            return json.loads(answer)
        self._process = None  # a failure ends it
        return None

    def measure(self, launch, target):
        if (compiled := self.compile(launch)) is None:
            return None
        spirv, large = bytes.fromhex(compiled["spirv"]), "-cl-intel-256-GRF-per-thread"
        zebin = build(spirv, target, large * ("grf_mode" in launch.options))
        if spill_size(zebin) > 1000:  # as its driver does
            zebin = build(spirv, target, large)
        arguments, buffers = [], []
        for x in launch.arguments:
            if np.ndim(x):
                buffers.append(Buffer(len(buffers) + 1 << 32, x.reshape(-1).view(np.uint8)))
                arguments.append(buffers[-1].address.to_bytes(8, "little"))
            else:
                arguments.append((np.int32 if type(x) is int else np.float32)(x).tobytes())
        arguments += [LocalMemory(compiled["local_bytes"])] * bool(compiled["local_bytes"])
        grid = (*launch.grid, 1, 1)[:3]
        done = Kernel(zebin, target).run(grid, compiled["work_group"], arguments, buffers)
        return figures_of(launch, zebin, done.work, done.traffic)
