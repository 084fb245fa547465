"""`triton.runtime.driver.active` and `triton.backends`, where libraries ask about the device."""

import sys
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from .backends import Arch, BaseBackend, GPUTarget
from .devices.physical import Gpu
from .devices.registry import get_device
from .testing import Event, do_bench


class _HostInterface:
    """`torch.cpu`, but waiting for our launches, and with events that tell the time."""

    Event = Event

    def synchronize(self, device: Any = None) -> None:
        get_device().synchronize()

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("torch").cpu, name)


class Driver:
    """Answers for the current device, whichever kind that is."""

    @property
    def utils(self) -> "Driver":
        return self

    @classmethod
    def is_active(cls) -> bool:
        return True

    def get_current_target(self) -> GPUTarget:
        device = get_device()
        return GPUTarget("xpu" if device.is_gpu else "cpu", Arch.of(device), device.target.lanes)

    def get_current_device(self) -> int:
        device = get_device()
        return int(device.name.removeprefix("gpu:")) if device.is_gpu else 0

    def get_current_stream(self, device: Any = None) -> int:
        torch = sys.modules.get("torch")
        if torch and get_device().is_gpu and torch.xpu.is_initialized():
            return torch.xpu.current_stream(device).sycl_queue
        queue = get_device().queue
        return 0 if queue is None else queue.addressof_ref()

    def get_active_torch_device(self) -> Any:
        """Where tensors should be made. On the host, for a GPU that PyTorch does not list."""
        torch = import_module("torch")
        if get_device().is_gpu and self.get_current_device() < torch.xpu.device_count():
            return torch.device("xpu", self.get_current_device())
        return torch.device("cpu")

    def get_device_interface(self) -> Any:
        is_host = self.get_active_torch_device().type == "cpu"
        return _HostInterface() if is_host else import_module("torch").xpu

    def get_empty_cache_for_benchmark(self) -> Any:
        """A tensor that pushes a kernel's data out of the caches when `clear_cache` fills it."""
        torch, mebibytes = import_module("torch"), 256 if get_device().is_gpu else 32
        device = self.get_active_torch_device()
        return torch.empty(mebibytes << 20, dtype=torch.int8, device=device)

    def clear_cache(self, cache: Any) -> None:
        cache.zero_()

    def get_benchmarker(self) -> Any:
        return do_bench

    def get_device_properties(self, device: Any = None) -> dict[str, Any]:
        current = get_device()
        target, hardware = current.target, getattr(current, "hardware", None)
        units = hardware.max_compute_units if hardware else 1
        if isinstance(current, Gpu):  # which counts vector engines, where Triton counts cores
            units = current.properties["gpu_subslice_count"]
        return {
            "max_shared_mem": target.local_memory,
            "multiprocessor_count": units,
            "sm_clock_rate": 1000 * hardware.max_clock_frequency if hardware else 0,
            "max_work_group_size": target.max_work_group,
            "sub_group_sizes": (target.lanes,),
            "warpSize": target.lanes,
        }


@dataclass(frozen=True)
class Backend:
    compiler: type[BaseBackend]
    driver: type[Driver]


def set_active(driver: Driver) -> None:
    """Changes who answers. It is `set_device` that chooses where kernels run."""
    global active
    active = driver


def reset_active() -> None:
    set_active(default)


backends = dict.fromkeys(["intel", "cpu"], Backend(BaseBackend, Driver))
active = default = Driver()
driver = sys.modules[__name__]  # Triton has both a module and an object of this name
