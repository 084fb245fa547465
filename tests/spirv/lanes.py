"""Builds kernels of lane-level IR by hand, and runs them on the CPU device."""

import ctypes
import functools
import json

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block
from xdsl_xpu import simulator
from xdsl_xpu.compiler import ocloc
from xdsl_xpu.compiler.binary import write_binary
from xdsl_xpu.core.targets import TARGETS
from xdsl_xpu.dialects import tt, xe
from xdsl_xpu.dialects.builder import Builder
from xdsl_xpu.dialects.module import LAUNCH, SHARED, set_setting
from xdsl_xpu.dialects.types import PointerType, bytes_of, i8, i64, length_of, vector
from xdsl_xpu.passes import emulate, spirv
from xdsl_xpu.passes.configure import Configure
from xdsl_xpu.runtime.devices.registry import get_device
from xdsl_xpu.runtime.sycl import build_program

GPUS = ["dg2", "pvc", "bmg", "lnl", "ptl", "cri"]


class Lanes(Builder):
    """A builder whose `read` and `write` give each work-item its own row of an array."""

    def item(self):
        warp, lane = self.value(xe.WarpIdOp()), self.value(xe.LaneIdOp())
        return self.add(self.mul(warp, self.lanes), lane)

    def read(self, base, element, length=1):
        size = bytes_of(element)
        offset = self.mul(self.item(), size * length)
        return self.value(xe.LoadOp(base, offset, vector(length, element), size))

    def write(self, base, value):
        offset = self.mul(self.item(), bytes_of(value) * length_of(value))
        self.insert(xe.StoreOp(base, offset, value, bytes_of(value)))


class Kernel:
    """`body(builder, *parameters)`; a parameter's type is None if it is an address."""

    def __init__(self, body, parameters, target, warps=1, shared=0, registers=0, launch=None):
        self.body, self.parameters, self.target = body, parameters, target
        self.warps, self.shared, self.registers, self.launch = warps, shared, registers, launch

    def module(self, emulated=False):
        block = Block(arg_types=[given or PointerType(i8) for given in self.parameters])
        module = ModuleOp([tt.FuncOp("kernel", block)])
        Configure(self.target, self.warps, registers=self.registers).apply(Context(), module)
        set_setting(module, SHARED, self.shared)
        if self.launch:
            module.attributes[LAUNCH] = StringAttr(json.dumps(self.launch))
        b = Lanes(block)
        b.lanes = self.lanes
        arguments = zip(block.args, self.parameters, strict=True)
        self.body(b, *[x if given else b.value(tt.PtrToIntOp(x, i64)) for x, given in arguments])
        b.insert(tt.ReturnOp())
        for stage in (*emulate.PIPELINE * emulated, *spirv.PIPELINE):
            stage.apply(Context(), module)
        module.verify()
        return module

    @property
    def lanes(self):
        return {"cpu": 1, "dg2": 8}.get(self.target, 16)

    @functools.cached_property
    def binary(self):
        found = write_binary(self.module())
        if ocloc.available():
            ocloc.validate(found)
        return found

    def build(self):
        return ocloc.build(self.binary, self.target)

    @functools.cached_property
    def _loaded(self):
        module = self.module(emulated=self.target != "cpu")
        binary = write_binary(module)
        if ocloc.available():
            ocloc.validate(binary)
        program = build_program(_queue(), binary, "")
        return program.get_sycl_kernel("kernel"), spirv.failures_of(module)

    def simulate(self, *arrays):
        """One program, as machine code."""
        zebin = ocloc.zebin_of(self.binary, TARGETS[self.target])
        buffers = [
            simulator.Buffer(1 + n << 32, array.reshape(-1).view(np.uint8), f"arg{n}")
            for n, array in enumerate(arrays)
        ]
        addresses = [np.uint64(buffer.address).tobytes() for buffer in buffers]
        kernel = simulator.Kernel(zebin, self.target, "kernel")
        kernel.run((1, 1, 1), self.warps * self.lanes, addresses, buffers)

    def run(self, *arguments, programs=1):
        """Gives the message of the first failure and the program that had it, or None."""
        kernel, failures = self._loaded
        status = np.zeros(4, np.int32)
        values = [*arguments, status] if failures is not None else arguments
        size = self.warps * self.lanes
        _queue().submit(kernel, list(map(_argument, values)), [programs * size], [size])
        return (failures[status[0] - 1][0], tuple(status[1:])) if status[0] else None


def _argument(value):
    if isinstance(value, np.ndarray):
        return ctypes.c_uint64(value.ctypes.data)
    return np.ctypeslib.as_ctypes_type(f"u{value.itemsize}")(value.view(f"u{value.itemsize}"))


def _queue():
    return get_device("cpu").queue
