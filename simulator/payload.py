"""Does the driver's part: lays out a launch's arguments as the kernel's `.ze_info` asks."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .instructions import unknown
from .memory import Buffer
from .printing import new_print_buffer
from .threads import Array, Threads
from .zebin import DATA_ADDRESS, Zebin

Grid = tuple[int, int, int]
_INDIRECT_START = 4096  # any offset will do, and r0 tells the thread


class LocalMemory(NamedTuple):
    """The argument for a pointer to local memory."""

    size: int


class Payload:
    def __init__(
        self, zebin: Zebin, grid: Grid, work_group: int, arguments: Sequence[bytes | LocalMemory]
    ) -> None:
        info, environment = zebin.info, zebin.info["execution_env"]
        self._zebin, self._grid, self._work_group = zebin, grid, work_group
        self._simd: int = environment["simd_size"]
        self.threads_per_group = -(-work_group // self._simd)
        self.local_bytes: int = environment.get("slm_size", 0)
        self.scratch_bytes = [0, 0]  # of a thread, by slot
        for each in info.get("per_thread_memory_buffers", []):
            if each["type"] != "scratch":
                raise unknown("private memory outside the scratch space")
            self.scratch_bytes[each.get("slot", 0)] += each["size"]
        self.buffers = [Buffer(DATA_ADDRESS, np.frombuffer(bytearray(zebin.data), np.uint8))]
        self.printed: Buffer | None = None
        fields = info.get("payload_arguments", [])
        size = max((field["offset"] + field["size"] for field in fields), default=0)
        inline: int = environment.get("inline_data_payload_size", 0)
        cross_thread = bytearray(max(size + -size % 32, inline))
        self.indirect = self._allocate(np.zeros(_INDIRECT_START + size + (1 << 14), np.uint8))
        self._indirect_pointer = self.indirect.address + _INDIRECT_START
        for field in fields:
            value = self._value(field, arguments)[: field["size"]]
            cross_thread[field["offset"] : field["offset"] + len(value)] = value
        self._inline = np.frombuffer(cross_thread[:inline], np.uint8)
        rest = np.frombuffer(cross_thread[inline:] + self._local_ids(), np.uint8)
        self.indirect.data[_INDIRECT_START:][: rest.size] = rest
        self.indirect = Buffer(0, self.indirect.data)
        #: The address of each surface in the binding table.
        self.surfaces: dict[int, int] = {
            each["bti_value"]: int.from_bytes(given, "little")
            for each in info.get("binding_table_indices", [])
            if isinstance(given := arguments[int(each["arg_index"])], bytes)
        }

    def _allocate(self, data: Array) -> Buffer:
        self.buffers.append(Buffer(DATA_ADDRESS + (len(self.buffers) << 32), data))
        return self.buffers[-1]

    def _value(self, field: dict[str, Any], arguments: Sequence[bytes | LocalMemory]) -> bytes:
        x, y, z = self._grid
        match field["arg_type"]:
            case "arg_byvalue" | "arg_bypointer" | "buffer_address":
                if isinstance(given := arguments[int(field["arg_index"])], bytes):
                    return given[field.get("source_offset", 0) :]
                start = self.local_bytes + -self.local_bytes % field["slm_alignment"]
                self.local_bytes = start + given.size
                return struct.pack("<Q", start)
            case "buffer_offset" | "global_id_offset" | "scratch_pointer":
                return b""
            case "local_size" | "enqueued_local_size":
                return struct.pack("<3I", self._work_group, 1, 1)
            case "group_count":
                return struct.pack("<3I", x, y, z)
            case "global_size":
                return struct.pack("<3I", x * self._work_group, y, z)
            case "indirect_data_pointer":
                return struct.pack("<Q", self._indirect_pointer)
            case "const_base" | "global_base" as base:
                section = f".data.{base.removesuffix('_base')}"
                return struct.pack("<Q", self._zebin.addresses.get(section, 0))
            case "printf_buffer":
                self.printed = self._allocate(new_print_buffer())
                return struct.pack("<Q", self.printed.address)
            case other:
                raise unknown(f"the implicit argument {other}")

    def _local_ids(self) -> bytes:
        """For each thread of a group: its channels' x, and then y and z, which are zero."""
        tables = b""
        for field in self._zebin.info.get("per_thread_payload_arguments", []):
            if field["arg_type"] != "local_id":
                raise unknown(f"the implicit argument {field['arg_type']}")
            table = np.zeros((self.threads_per_group, field["size"] // 2), np.uint16)
            table[:, : self._simd] = np.arange(len(table) * self._simd).reshape(len(table), -1)
            tables += table.tobytes()
        return tables

    def dispatch(self, threads: Threads, groups: Sequence[int]) -> None:
        """Starts the threads of these work-groups, with r0 and the inline data."""
        channel = np.arange(32)
        exists = threads.member[:, None] * self._simd + channel < self._work_group
        threads.start(len(groups) * threads.per_group, exists & (channel < self._simd))
        threads.view(threads.register_bytes, "u1", (self._inline.size, 1))[:] = self._inline
        r0 = threads.view(0, "u4", (8, 1))
        r0[:] = 0
        r0[:, 0], r0[:, 2] = _INDIRECT_START, threads.member | threads.per_group << 24
        r0[:, 1], r0[:, 6], r0[:, 7] = self.group_ids(np.take(groups, threads.group, mode="clip"))
        if threads.register_bytes == 64:  # cri finds its local ids through r0's last quadword
            threads.view(56, "u8", (1, 1))[:] = self._indirect_pointer

    def group_ids(self, number: Any) -> tuple[Any, Any, Any]:
        x, y, _ = self._grid
        return number % x, number // x % y, number // (x * y)
