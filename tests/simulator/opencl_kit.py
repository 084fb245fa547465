"""Runs OpenCL C on the simulator, so that nothing of our compiler has a part in the result."""

from functools import cache

import numpy as np
from xdsl_xpu.core.targets import TARGETS
from xdsl_xpu.core.toolchain import run_tool, scratch_folder
from xdsl_xpu.simulator import Buffer, Kernel, LocalMemory


@cache
def build(source, target, options=""):
    files = ["-file", "k.cl", "-output", "k", "-output_no_suffix"]
    with scratch_folder({"k.cl": source.encode()}) as folder:
        flags = [
            "-device",
            target,
            "-options",
            f"-cl-std=CL3.0 {TARGETS[target].build_flags} {options}",
        ]
        run_tool(["ocloc", "compile", *files, *flags], folder)
        return (folder / "k.bin").read_bytes()


def launch(kernel, groups, work_group, *arguments):
    packed, buffers = [], []
    for position, value in enumerate(arguments):
        if isinstance(value, np.ndarray):
            address = (0x7000 + position << 32) - 64
            buffers.append(Buffer(address, value.reshape(-1).view(np.uint8), f"arg{position}"))
            value = np.uint64(address)
        packed.append(value if isinstance(value, LocalMemory) else value.tobytes())
    return kernel.run((groups, 1, 1), work_group, packed, buffers)


def runner(source, target="pvc", options=""):
    """A function of a kernel's name, its groups, their size and its arguments."""
    zebin = build(source, target, options)
    return lambda name, *rest: launch(Kernel(zebin, target, name), *rest)
