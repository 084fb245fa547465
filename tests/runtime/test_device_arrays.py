import ctypes
import gc
import pickle
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl
from launch_kit import add, copy
from xdsl_xpu.runtime import sycl
from xdsl_xpu.runtime.arguments import dlpack

with_queue = pytest.mark.devices("cpu", "emulate:pvc", "gpu")


@pytest.mark.parametrize(
    "array",
    [
        np.arange(24, dtype=np.int16).reshape(2, 3, 4).T[::-1],
        np.array([1.5, np.nan], ml_dtypes.bfloat16),
        np.array(True),
        np.zeros((0, 3)),
    ],
)
def test_arrays_go_there_and_back(device, array):
    for there in (xpu.to_device(array), pickle.loads(pickle.dumps(xpu.to_device(array)))):
        back = there.to("interpret").numpy()
        assert (back.shape, back.dtype, back.tobytes()) == (
            array.shape,
            array.dtype,
            array.tobytes(),
        )


def test_views_share_memory_as_numpys_do(device):
    host = np.arange(48, dtype=np.int16).reshape(2, 4, 6)
    there = xpu.to_device(host)
    for array in (host, there):
        array[0, :, ::-2] = [7, 8, 9]
        array.reshape(8, 6).T[1, 6:] = -1
        copy[(1,)](array[1, 0, 2:], array.transpose(2, 0, 1)[0, 0], 4, 1, 6)
    there[1, 1:3].zero_(), there[..., 5].zero_(), host[1, 1:3].fill(0), host[..., 5].fill(0)
    for key in [..., (1, 3, 2), (None, 0, slice(None, None, -1)), slice(0)]:
        np.testing.assert_array_equal(there[key].numpy(), host[key], strict=True)
    with pytest.raises(ValueError, match="copy"):
        there.T.reshape(-1)
    with pytest.raises(TypeError, match="indexed only by"):
        there[[0, 1]]


def test_launches_keep_their_order_and_their_temporaries(device):
    total = xpu.zeros(16, tl.float32)
    for step in range(20):
        add[(1,)](total, xpu.to_device(np.full(16, step, np.float32)), total, 16)
    add[(1,)](total, np.ones(16, np.float32), total, 16)
    assert total.reshape(4, -1).numpy().tolist() == [[191] * 4] * 4
    assert not total.zero_().numpy().any()


@xpu.jit
def wait_for(flag):
    while tl.atomic_add(flag, 0) == 0:
        pass


@pytest.mark.devices("cpu")
def test_a_launch_on_device_arrays_returns_before_the_kernel_ends(device):
    flag = xpu.zeros(1, np.int32)
    wait_for[(1,)](flag)
    ctypes.c_int32.from_address(flag.data_ptr()).value = 1  # the CPU's memory is the host's
    assert flag.numpy()[0] == 1


def test_memory_is_counted(device):
    gc.collect()
    before = xpu.memory_stats()
    array = xpu.empty((10, 100), np.float16)
    assert xpu.memory_stats()[::2] == (before.allocated + 2000, before.arrays + 1)
    del array
    assert xpu.memory_stats().allocated == before.allocated <= xpu.memory_stats().peak - 2000


@with_queue
def test_too_large_an_array_is_an_error(device):
    with pytest.raises(xpu.DeviceError, match="no room"):
        xpu.empty(1 << 50)


def test_a_profile_has_each_kernels_device_time(device):
    x = xpu.zeros(16)
    with xpu.profile() as recorded:
        add[(1,)](x, x, x, 16)
        add[(1,)](x, x, x, 16)
    add[(1,)](x, x, x, 16)
    assert [(launch.kernel, launch.grid) for launch in recorded.launches] == [
        ("add", (1, 1, 1))
    ] * 2
    assert recorded.seconds["add"] > 0 and "add" in str(recorded)


@pytest.mark.devices("cpu")
def test_arrays_of_another_device_are_refused_by_name(device):
    here, there = xpu.zeros(16), xpu.zeros(16, device="emulate:pvc")
    with pytest.raises(xpu.LaunchError, match="'x' is on cpu, but 'out' is on emulate:pvc"):
        add[(1,)](here, here, there, 16)
    with pytest.raises(xpu.LaunchError, match="'x' is on emulate:pvc, but the launch is on cpu"):
        add[(1,)](there, there, there, 16)
    with xpu.use_device("interpret"):  # which takes any array, to debug with
        add[(1,)](there.copy_(2), there, there, 16)
    assert (there.numpy() == 4).all()


def test_dlpack_out(device):
    array = xpu.to_device(np.arange(6, dtype=np.int16).reshape(2, 3))
    assert np.from_dlpack(array, device="cpu").tolist() == [[0, 1, 2], [3, 4, 5]]
    seen = dlpack.read(array)
    assert (seen.address, seen.element, seen.strides) == (array.data_ptr(), "i16", (6, 2))


class Foreign:
    """Another library's array, with a context and an out-of-order queue of its own."""

    def __init__(self, values, queue=None):
        dpctl, hardware = sycl.dpctl(), xpu.get_device().queue.sycl_device
        self.queue = queue or dpctl.SyclQueue(dpctl.SyclContext([hardware]), hardware)
        self.memory = dpctl.memory.MemoryUSMDevice(values.nbytes, queue=self.queue)
        self.memory.copy_from_host(values.view(np.uint8))
        self.__sycl_usm_array_interface__ = self.memory.__sycl_usm_array_interface__ | {
            "data": (sycl.address_of(self.memory), False),
            "typestr": "<f4",
            "shape": (values.size // 2,),
            "strides": (2,),
            "offset": 1,
        }


@with_queue
def test_foreign_memory_is_used_in_place_and_in_its_own_context(device):
    x = Foreign(np.arange(16, dtype=np.float32))
    out = Foreign(np.zeros(16, np.float32), x.queue)
    copy[(1,)](x, out, 8, 2, 2)
    assert out.memory.copy_to_host().view(np.float32).tolist() == [i * (i % 2) for i in range(16)]
    with pytest.raises(xpu.LaunchError, match="'x' and 'out' belong to different SYCL contexts"):
        copy[(1,)](x, xpu.zeros(16), 8, 2, 2)


@pytest.mark.devices("cpu", "emulate:pvc")
def test_a_tensor_on_xpu_runs_on_pytorchs_current_stream(device, monkeypatch):
    """PyTorch gives the address of its sycl::queue. Here a CPU queue stands in for that."""
    torch = pytest.importorskip("torch")
    queue = sycl.dpctl().SyclQueue(xpu.get_device().queue.sycl_device, property="in_order")
    memory = sycl.allocate(queue, 64)
    memory.copy_from_host(np.ones(16, np.float32).view(np.uint8))
    stream = SimpleNamespace(sycl_queue=queue.addressof_ref())
    monkeypatch.setattr(torch.xpu, "current_stream", lambda device=None: stream)

    class OnXpu(torch.Tensor):
        is_cpu, device = False, torch.device("xpu:0")

        def data_ptr(self):
            return sycl.address_of(memory)

    x = torch.empty(16).as_subclass(OnXpu)
    for _ in range(10):
        add[(1,)](x, x, x, 16)
    assert (memory.copy_to_host().view(np.float32)[:16] == 1024).all()
    monkeypatch.setattr(torch.xpu, "is_initialized", lambda: True)
    add.warmup(x, x, x, 16)[1, 1, 1](*[x.data_ptr()] * 3, 16)  # and so does its bare address
    assert (memory.copy_to_host().view(np.float32)[:16] == 2048).all()
    sycl.queue_at.cache_clear()


def test_pytorch_tensors(device):
    torch = pytest.importorskip("torch")
    x = torch.arange(32.0).reshape(16, 2).bfloat16().requires_grad_()
    copy[(1,)](x[:, 1], out := torch.zeros(16, dtype=torch.bfloat16), 16, 2, 1)
    assert torch.equal(out, x[:, 1])
    there = xpu.to_device(x, "interpret")
    assert torch.equal(torch.from_dlpack(there), x)
    with pytest.raises(xpu.LaunchError, match="'x' is on meta"):
        copy[(1,)](x.to("meta"), out, 16, 2, 1)


@pytest.mark.wide
@pytest.mark.devices("interpret", "cpu", "emulate:pvc")
def test_dpnp_arrays(device):
    dpnp = pytest.importorskip("dpnp")
    x = dpnp.arange(1 << 22, dtype="f4", device="cpu")
    for _ in range(8):
        x += 1  # still in flight at the launch
    out = dpnp.zeros(32, dtype="f4", device="cpu")
    copy[(1,)](x[:-33:-2], out[3:], 16, -2, 1)
    np.testing.assert_array_equal((out * 2).asnumpy()[3:19], x.asnumpy()[:-33:-2] * 2)
    out.flags.writable = False
    with pytest.raises(xpu.LaunchError, match="'out' is read-only"):
        copy[(1,)](x, out, 16, 1, 1)
    ours = xpu.to_device(np.arange(4, dtype=np.float32))
    assert xpu.to_device(dpnp.from_dlpack(ours) + 1).numpy().tolist() == [1, 2, 3, 4]
    if device != "interpret":
        assert (dpnp.asarray(ours[1::2]) * 2).asnumpy().tolist() == [2, 6]
