"""What libraries ask of a compiled kernel, of the target and of `triton.backends`."""

import pickle

import numpy as np
import pytest
import xdsl_xpu as xpu
from launch_kit import add, fresh, put, python
from xdsl_xpu.runtime.backends import GPUTarget, make_backend


@pytest.fixture(autouse=True)
def on_cpu():
    with xpu.use_device("cpu"):
        yield


def test_a_hash_tells_specializations_apart():
    def hash_of(kind, **options):
        return fresh(put).warmup(np.zeros(8, kind), 3, grid=(1,), **options).hash

    assert hash_of("i2") == hash_of("i2")
    assert len({hash_of("i2"), hash_of("i8"), hash_of("i2", num_warps=8)}) == 3


@pytest.mark.parametrize("rest", [(), (1,), (1, 16)])
def test_a_relaunch_may_leave_out_constants(rest):
    x = xpu.to_device(np.arange(1, 5, dtype="f4"))
    compiled = add[1,](x, x, x, 1)
    assert compiled.src.fn is add
    for _ in range(2):
        compiled[1, 1, 1](x, x, x, *rest, stream=0)
    compiled.run(1, 1, 1, 0, compiled.function, compiled.packed_metadata, *[None] * 3, x, x, x)
    assert np.asarray(x).tolist() == [16, 2, 3, 4]


def test_a_warm_relaunch_is_still_checked():
    room = np.zeros(40, "f4")
    x = room[-room.ctypes.data // 4 % 4 :][:32]
    launch = fresh(add)[1,](x, x, x, 16)[1,]
    launch(x, x, x, 16, 16)
    for arguments, message in [
        ((x[1:], x, x, 16, 16), "'x' was compiled as aligned"),
        ((x, x.view("i4"), x, 16, 16), "'y' has elements of type i32"),
        ((x, x.astype(">f4"), x, 16, 16), "'y' has a foreign byte order"),
        ((x, x, x, 17, 16), "'n' is 17, but was compiled as a multiple"),
        ((x, x, x, 1 << 32, 16), "does not fit"),
        ((x, x, x, 16.0, 16), "must be an integer"),
        ((x, x, x, 16, 32), "'B' is 32, but was compiled as 16"),
    ]:
        with pytest.raises(xpu.LaunchError, match=message):
            launch(*arguments)
    with xpu.use_device("interpret"), xpu.profile() as seen:
        launch(x, x, x, 16, 16)
    assert [each.device for each in seen.launches] == ["interpret"]


@pytest.mark.parametrize(("name", "has_f64"), [("dg2", False), ("pvc", True)])
def test_arch_is_a_name_and_a_dictionary(name, has_f64):
    with xpu.use_device(f"emulate:{name}"):
        target = xpu.runtime.driver.active.get_current_target()
    arch = pickle.loads(pickle.dumps(target.arch))
    assert arch == name == arch["arch"] == arch[:3] and name[:2] in arch and "has_fp64" in arch
    assert arch["has_fp64"] is dict(arch)["has_fp64"] is has_f64 and arch.get("absent", 1) == 1
    assert make_backend(target).hash() == name
    source = xpu.ASTSource(put, {"out": "*i32", "value": "i32"})
    assert xpu.compile(source, GPUTarget("xpu", dict(arch), 32)).metadata.target == name
    with pytest.raises(xpu.DeviceError, match="'Another' was not found"):
        xpu.compile(source, GPUTarget("xpu", {"name": "Another", "device_id": 1}, 32))


def test_the_back_ends_are_listed(tmp_path):
    script = """
        import xdsl_xpu; xdsl_xpu.as_triton()
        from triton.backends import backends
        from triton.compiler.compiler import make_backend
        from triton.runtime import driver
        from triton.runtime.cache import triton_key

        assert all(backends[name].driver.is_active() for name in ("cpu", "intel"))
        driver.set_active(new := backends["cpu"].driver())
        backend = make_backend(driver.active.get_current_target())
        assert driver.active is new and isinstance(backend, backends["intel"].compiler)
        print(backend.parse_options({"num_warps": 8, "BLOCK": 4}).num_warps, len(triton_key()))
    """
    assert python(tmp_path, script, XPU_DEVICE="interpret")[0] == "8 64\n"
