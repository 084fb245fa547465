import inspect
import os
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl
from launch_kit import add, fresh, put, python
from xdsl_xpu import ops
from xdsl_xpu.compiler import cache, driver
from xdsl_xpu.core.targets import find_target
from xdsl_xpu.runtime.arguments.descriptors import TensorDescriptor
from xdsl_xpu.runtime.devices import registry
from xdsl_xpu.runtime.devices.base import Launcher
from xdsl_xpu.runtime.sycl import building, native_handles

on_cpu = pytest.mark.devices("cpu")
POINTERS = dict.fromkeys(["x", "y", "out"], "*fp32")
ALIGNED = {(i,): [["tt.divisibility", 16]] for i in range(4)}


def add_source():
    return xpu.ASTSource(add, POINTERS | {"n": "i32"}, {"B": 64}, ALIGNED)


def test_compile_needs_no_device():
    kernel = xpu.compile(add_source(), "dg2", {"num_warps": 2})
    assert kernel.kernel[:4] == b"\x03\x02\x23\x07"
    found = kernel.metadata
    assert (found.name, found.num_warps, found.threads_per_warp, found.shared) == ("add", 2, 8, 0)
    assert "4GB" in found.build_flags
    assert [given.written for given in found.parameters] == [False, False, True, False]
    assert "#ttg.blocked" in kernel.asm["ttgir"] and "#ttg.blocked" not in kernel.asm["ttir"]
    assert "spirv" in kernel.asm and "ptx" not in kernel.asm


def test_a_compiled_file_runs_and_checks_what_it_was_promised(device, tmp_path):
    (path := tmp_path / "add.ttir").write_text(xpu.compile(add_source(), "cpu").asm["ttir"])
    kernel, x = xpu.compile(path), xpu.to_device(np.arange(64, dtype=np.float32))
    kernel[(1,)](x, x, out := xpu.zeros(64), 48)
    np.testing.assert_array_equal(out.numpy(), np.arange(64) * 2 * (np.arange(64) < 48))
    for arguments, complaint in [
        ((x, x, out), "takes 4 arguments"),
        ((x, x, out, 47), "multiple of 16"),
        ((x, 0, out, 48), "must be an array"),
        ((x, np.zeros(64), out, 48), "fp64, but must have fp32"),
        ((x, np.zeros(65, np.float32)[1:], out, 48), "aligned to 16 bytes"),
    ]:
        with pytest.raises(xpu.LaunchError, match=complaint):
            kernel[(1,)](*arguments)


@on_cpu
def test_warmup_takes_dtypes_and_gives_a_kernel_to_launch(device):
    kernel = add.warmup(np.float32, tl.float32, np.dtype("f4"), 16, grid=(1,))
    x = np.ones(16, np.float32)
    kernel[(1, 1, 1)](x, x, x, 16, 16)
    kernel[(1,)](x, x, x, 16)
    assert (x == 4).all()
    assert add[(1,)](x, x, x, 16) is kernel
    with pytest.raises(xpu.LaunchError, match="'B' is 32, but was compiled as 16"):
        kernel[(1,)](x, x, x, 16, 32)


@xpu.jit
def first_block(out, blocks):
    tl.store(out + tl.arange(0, 4), blocks.load([0]))


@pytest.mark.devices("interpret")
def test_a_compiled_kernel_checks_its_descriptors(device):
    x, out = xpu.to_device(np.arange(8, dtype=np.float32)), np.zeros(4, np.float32)
    kernel = first_block[(1,)](out, TensorDescriptor.from_tensor(x, [4]))
    kernel[(1,)](out, TensorDescriptor.from_tensor(x[4:], [4]))
    assert out.tolist() == [4, 5, 6, 7]
    for other in (
        TensorDescriptor.from_tensor(x, [8]),
        TensorDescriptor.from_tensor(x, [4], "nan"),
    ):
        with pytest.raises(xpu.LaunchError, match=r"compiled as a tensordesc<fp32\[4\]> with zero"):
            kernel[(1,)](out, other)


@on_cpu
def test_a_warm_launch_reads_no_variable_and_hashes_nothing(device, monkeypatch):
    put[(1,)](out := np.zeros(1, np.float32), 1.0, num_warps=4)
    with monkeypatch.context() as patch:
        for module, name in [(os, "environ"), (cache, "hashlib"), (inspect, "signature")]:
            patch.setattr(module, name, None)
        put[(1,)](out, 2.0, num_warps=4)
    assert out[0] == 2


@xpu.jit(debug=True)
def checked(x):
    tl.device_assert(tl.load(x + tl.program_id(0)) > 0, "x must be 100% positive")


def test_a_failed_assert_raises_and_the_device_lives_on(device):
    with pytest.raises(xpu.KernelAssertionError, match="100% positive") as caught:
        checked[(3,)](np.array([1, 1, 0], np.int32))
    assert "(2, 0, 0)" in str(caught.value) and "tl.device_assert(" in str(caught.value)
    checked[(3,)](np.ones(3, np.int32))


@pytest.mark.devices("cpu", "emulate:pvc", "gpu")
def test_on_device_arrays_an_assert_raises_at_the_next_synchronization(device):
    checked[(3,)](xpu.zeros(3, np.int32))
    checked[(3,)](xpu.to_device(np.ones(3, np.int32)))
    with pytest.raises(AssertionError, match="positive"):
        xpu.synchronize()
    xpu.synchronize()


@on_cpu
def test_a_failed_assert_is_raised_in_the_thread_that_launched(device):
    def failures(value):
        count = 0
        for _ in range(100):
            try:
                checked[(1,)](np.full(1, value, np.int32))
            except xpu.KernelAssertionError:
                count += 1
        return count

    with ThreadPoolExecutor(2) as pool:
        launches = [pool.submit(copy_context().run, failures, value) for value in (0, 1)]
        assert [each.result() for each in launches] == [100, 0]


@on_cpu
def test_a_thread_with_a_small_stack_can_wait_for_large_tiles(device, tmp_path):
    script = """
        import threading
        import numpy as np, xdsl_xpu as xpu, xdsl_xpu.language as tl

        @xpu.jit
        def reverse(x, N: tl.constexpr):
            i = tl.arange(0, N)
            tl.store(x + i, tl.load(x + N - 1 - i))

        def work():
            for _ in range(20):
                reverse[(1,)](host, N)
                reverse[(1,)](there, N)
                there.numpy()
            print(host[0], there.numpy()[0])

        N = 1 << 18
        host = np.arange(N, dtype=np.int32)
        there = xpu.to_device(host)
        reverse[(1,)](host, N), reverse[(1,)](there, N)
        threading.stack_size(256 << 10)
        (thread := threading.Thread(target=work)).start()
        thread.join()
    """
    assert python(tmp_path, script, XPU_DEVICE="cpu")[0] == "262143 262143\n"


@xpu.jit
def mistaken(out):
    tl.store(out + tl.arange(0, 3), 0)


def test_a_mistake_shows_no_frames_of_the_compiler(device):
    with pytest.raises(xpu.CompilationError, match=r"test_launches.py:\d+:\d+: error") as caught:
        mistaken[(1,)](np.zeros(4))
    shown = "".join(traceback.format_exception(caught.value))
    # Once Dynamo has been imported, a launch passes through a frame of its own and one of ours.
    frames = 5 if "torch._dynamo" in sys.modules else 3
    assert shown.count('File "') <= frames and "^^^" in shown


def test_a_crash_in_a_pass_names_it():
    @dataclass
    class Broken:
        name = "broken"

        def apply(self, context, module):
            return {}["key"]

    with pytest.raises(xpu.InternalError, match="the pass broken failed with KeyError"):
        driver.run_passes(add_source().make_module(), [Broken()])


@on_cpu
def test_a_failed_build_shows_the_drivers_log(device):
    from test_physical_gpu import dot_source

    binary = xpu.compile(dot_source(), "pvc")._compilation.binary
    with pytest.raises(xpu.DeviceError, match=r"(?s)cannot build.*its log:.*[Uu]nsupported"):
        building.build_kernel(binary, xpu.get_device().queue)


@pytest.mark.parametrize("name", ["cuda", "gpu:99", "emulate", "emulate:cpu", "emulate:pvc:x", ""])
def test_a_missing_device_is_an_error(name):
    with pytest.raises(xpu.DeviceError):
        xpu.get_device(name)


@on_cpu
def test_each_thread_has_its_own_device(device):
    def work(name):
        with xpu.use_device(name), xpu.profile() as recorded:
            fresh(put)[(1,)](np.zeros(1, np.float32), 2.0)
        return [launch.device for launch in recorded.launches]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, ["interpret", "cpu"])) == [["interpret"], ["cpu"]]


@on_cpu
def test_the_cpus_target_has_its_vector_width(device):
    cpu = xpu.get_device()
    assert cpu.target.register_bytes == 4 * cpu.queue.sycl_device.native_vector_width_float


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"XPU_DEVICE": "gpu:99"}, "DeviceError"),
        ({"XPU_DEVICE": "cpu", "TRITON_INTERPRET": 1}, "interpret"),
    ],
)
def test_the_environment_chooses_the_device(tmp_path, variables, expected):
    script = """
        import xdsl_xpu
        try:
            print(xdsl_xpu.get_device())
        except xdsl_xpu.DeviceError as error:
            print(type(error).__name__)
    """
    assert python(tmp_path, script, **variables)[0].strip() == expected


@on_cpu
@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="needs Linux")
def test_memory_stays_flat_over_100000_launches(device):
    def resident():
        with open("/proc/self/statm") as sizes:
            return int(sizes.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def launch(times):
        for _ in range(times):
            add[(1,)](host, one, host, 16)
            add[(1,)](total, ones, total, 16)

    host, one = np.zeros(16, np.float32), np.ones(16, np.float32)
    total, ones = xpu.zeros(16), xpu.to_device(one)
    launch(2_000)
    before = resident()
    launch(50_000)
    assert resident() - before < 2 << 20
    assert host[0] == total.numpy()[0] == 52_000


def test_a_device_without_a_queue_is_one_class_and_one_row(monkeypatch):
    class Counting(xpu.Device):
        description, target, launched = "counts its programs", find_target("bmg"), 0

        def __init__(self, name, detail):
            self.name = name

        def launcher(self, compilation, names):
            return Counter(self, compilation, names)

    class Counter(Launcher):
        def _load(self):
            return (metadata := self.compilation.binary.metadata).name, metadata.parameters

        def _run(self, grid, arguments, timed):
            self.device.launched += grid[0]
            arguments[0].as_numpy()[:] = arguments[1]
            return 0.0

    monkeypatch.setattr(registry, "_opened", {})
    monkeypatch.setitem(
        registry.KINDS, "count", registry.DeviceKind("count", str, Counting, lambda: [""])
    )
    assert "count" in xpu.list_devices()
    with xpu.use_device("count") as device:
        compiled = put[3,](out := xpu.zeros(2, "int32"), 7)
    assert (device.launched, compiled.metadata.target, out.numpy().tolist()) == (3, "bmg", [7, 7])
    with xpu.use_device("cpu"), pytest.raises(xpu.LaunchError, match="'out' is on count"):
        put[3,](out, 7)
    with xpu.use_device("cpu"), pytest.raises(xpu.LaunchError, match="'x' is on count"):
        ops.relu(xpu.zeros(2, device=device))


@pytest.mark.devices("cpu")
def test_a_libsycl_that_was_not_tested_is_left_alone(device, monkeypatch):
    queue = xpu.get_device().queue
    assert native_handles.handle_of(queue.sycl_device)
    monkeypatch.setattr(native_handles, "_TESTED", ())
    monkeypatch.setattr(native_handles, "_libsycl", native_handles._libsycl.__wrapped__)
    with pytest.raises(OSError, match=r"libsycl\.so\.\d+ has not been tested"):
        native_handles.handle_of(queue.sycl_device)
    for _ in range(2):  # the second would come from the cache of native binaries
        fresh(put)[1,](out := np.zeros(1, np.int32), 5)
        assert out[0] == 5


@xpu.jit
def scheduled(out, warmup=0):
    tl.store(out, warmup)


def test_a_keyword_does_not_turn_a_launch_into_a_warmup():
    with pytest.raises(TypeError, match="warmup"):
        scheduled[1,](np.zeros(1, np.int32), warmup=100)


class Wrapper(xpu.Device):
    def __init__(self, name):
        self.name, self.description, self.inner = "wrapper", name, xpu.get_device(name)
        self.target, self.queue = self.inner.target, self.inner.queue
        self.synchronize = self.inner.synchronize

    def launcher(self, compilation, names):
        return self.inner.launcher(compilation, names)


@on_cpu
def test_a_users_device_can_wrap_one_of_ours(device):
    with xpu.use_device(Wrapper("cpu")):
        put[1,](out := xpu.zeros(1, np.int32), 7)
    assert out.numpy()[0] == 7
    put[1,](hosted := xpu.zeros(1, np.int32, queueless := Wrapper("interpret")), 8)
    assert hosted.numpy()[0] == 8
    foreign = SimpleNamespace(__sycl_usm_array_interface__=out.__sycl_usm_array_interface__)
    with xpu.use_device(queueless), pytest.raises(xpu.LaunchError, match="'out' is on cpu"):
        put[1,](foreign, 9)
