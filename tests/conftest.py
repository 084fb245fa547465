import os
import warnings

import pytest
import xdsl_xpu
from xdsl_xpu.compiler import cache, driver

DEVICES = ("interpret", "cpu", "simulate:pvc", "gpu")


def pytest_addoption(parser):
    parser.addoption("--wide", action="store_true", help="also run the wide matrices")
    parser.addoption("--device", action="append", help="run only this device's tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "wide: runs only with --wide")
    config.addinivalue_line(
        "markers",
        "devices(*names, exact=False): where the `device` fixture runs a test. One that names a "
        "simulated target also runs emulated with --wide and, unless exact, on any --device target",
    )
    for name in ("XPU_DEVICE", "XPU_DUMP_DIR", "TRITON_INTERPRET", "TRITON_DEBUG"):
        os.environ.pop(name, None)
    # Apart from the user's cache, so that every entry was verified when it was made.
    os.environ["XPU_CACHE_DIR"] = str(config.rootpath / ".pytest_cache" / "kernels")
    driver.lower = also_for_the_real_gpu(driver.lower)


def pytest_collection_modifyitems(config, items):
    only, wide = config.getoption("--device"), config.getoption("--wide")

    def wanted(item):
        device = item.callspec.params.get("device") if hasattr(item, "callspec") else None
        return (not only or device in only) and (wide or not item.get_closest_marker("wide"))

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


def pytest_generate_tests(metafunc):
    if "device" not in metafunc.fixturenames:
        return
    marker = metafunc.definition.get_closest_marker("devices")
    names = marker.args if marker else DEVICES  # names, or pytest.param of one
    cases = {name_of(case): case for case in names}
    simulated = [name for name in cases if name.startswith("simulate:")]
    for twin in (name.replace("simulate", "emulate") for name in simulated):
        cases.setdefault(twin, pytest.param(twin, marks=pytest.mark.wide))
    if only := metafunc.config.getoption("--device"):
        portable = simulated and not (marker and marker.kwargs.get("exact"))
        others = [name for name in only if portable and name.startswith(("simulate:", "emulate:"))]
        cases = {name: name for name in only if not marker or name in [*cases, *others]}
    elif "gpu:0" not in xdsl_xpu.list_devices():
        cases.pop("gpu", None)
    metafunc.parametrize("device", list(cases.values()), indirect=True)


def name_of(case):
    return case if isinstance(case, str) else case.values[0]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A test that needs f64 does not apply to a device that refuses it."""
    try:
        return (yield)
    except xdsl_xpu.UnsupportedError as error:
        if "has no float64" in error.message and not xdsl_xpu.get_device().target.has("f64"):
            pytest.skip(error.message)
        raise


def skip_unless_in_ci(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def device(request):
    """Makes a device the current one, and gives its name."""
    try:
        chosen = xdsl_xpu.get_device(request.param)
    except xdsl_xpu.DeviceError as error:
        skip_unless_in_ci(str(error))
    with xdsl_xpu.use_device(chosen):
        yield request.param
    chosen.synchronize()


@pytest.fixture
def is_simulated(device):
    """Whether the simulator runs the kernels, by itself or behind Intel's driver."""
    behind_the_driver = device.startswith("gpu") and "XE_DRIVER_SIMULATOR" in os.environ
    return behind_the_driver or device.startswith("simulate")


@pytest.fixture
def ocloc():
    """The driver of ocloc and spirv-val."""
    from xdsl_xpu.compiler import ocloc

    if not ocloc.available():
        skip_unless_in_ci("ocloc and spirv-val are not on PATH (run xpu-toolchain)")
    return ocloc


def also_for_the_real_gpu(lower):
    """Verifies each pass and each GPU binary. Where emulation forks, also builds the real one."""

    def checked(module, target, options, emulated=False, launch=None):
        for stage in lower(module, target, options, emulated, verify=True, launch=launch):
            if emulated and stage == "xe":
                *_, last = driver.stages(target, options)
                driver.run_stage(real := module.clone(), last, verify=True)
                check_binary(real, target, build=True)
            elif target.is_gpu and not emulated and stage == "spirv":
                check_binary(module, target, build=False)
            yield stage

    return checked


def check_binary(module, target, build):
    from xdsl_xpu.compiler import ocloc
    from xdsl_xpu.compiler.binary import write_binary

    spirv = write_binary(module)
    if not ocloc.available():
        assert not os.environ.get("CI"), "ocloc and spirv-val are not on PATH"
        warnings.warn(
            "ocloc and spirv-val are not on PATH: GPU binaries go unchecked", stacklevel=1
        )
    elif not cache.load(key := cache.digest("valid", spirv)):
        ocloc.validate(spirv)
        cache.store(key, b"yes")
    if build and ocloc.available():
        ocloc.zebin_of(spirv, target)
