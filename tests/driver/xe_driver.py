"""Runs Python on Intel's GPU drivers, with the simulator in the place of the GPU.

    XPU_DEVICE=gpu python tests/driver/xe_driver.py bmg examples/matmul.py

Real are dpctl, the SYCL runtime, the Level Zero loader, the driver and its compiler. So the
device's id, limits and extensions are real, as are builds and their binaries, the checks of
allocations and launches, and the encoding of commands, which the driver then drops (null AUB).

Not real is the rest, which shim.c does. It keeps device memory, copies on the host, has simulate.py
run the driver's binary at once, ends waits and makes up timestamps. The OpenCL twin of the device
has no shim: query it and build on it, but never wait for it. Nothing here shows a speed.

A launch that the simulator refuses fails, and so does the whole command, whoever caught the error.

XE_DRIVER_BUSY=1         work counts as unfinished until it is waited for
XE_DRIVER_UNKNOWN=NAMES  the compiler gets these SPIR-V extensions under names that it lacks;
                         probes are cached by driver version, so give it its own XPU_CACHE_DIR
XE_DRIVER_NO_QUERIES=1   the driver skips the extensions of property queries, as an old one does
XE_DRIVER_NO_CONTEXT=1   the driver lists its devices, but opens no context
XE_DRIVER_INTEGRATED=N   device N says that it is an integrated one
XE_DRIVER_RECORD=FILE    gets a line of JSON for each launch, allocation and release
The driver's own debug keys work too, such as CreateMultipleRootDevices=2.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

from xdsl_xpu.core.errors import DeviceError, TritonError
from xdsl_xpu.core.toolchain import toolchain_folder

HERE = Path(__file__).resolve().parent
HOME = toolchain_folder().with_name("xe-gpu-driver")
LIBRARIES = HOME / "root/usr/lib/x86_64-linux-gnu"
PACKAGES = ["libze-intel-gpu1", "libze1", "libze-dev", "intel-opencl-icd"]

#: The driver's name for a device, its slices x cores x vector engines, and the simulator's target.
DEVICES = {
    "bmg": ("bmg-g21", "5x4x8", "bmg"),
    "pvc": ("pvc", "4x16x8", "pvc"),
    "dg2": ("dg2-g10", "8x4x16", "dg2"),
    "lnl": ("lnl-m", "2x4x8", "lnl"),
    "ptl": ("ptl-h", "2x6x8", "ptl"),
    "cri": ("cri", "2x4x8", "cri"),
    "mtl-h": ("mtl-h", "2x4x16", "dg2"),
    "arl-h": ("arl-h", "2x4x16", "dg2"),
    "pvc-vg": ("pvc-vg", "2x4x8", "pvc"),
    "nvl-s": ("nvl-s", "2x4x8", "ptl"),
    "nvl-p": ("nvl-p", "2x4x8", "cri"),
}


def install():
    """Unpacks the drivers and builds the shim, unless that is done. Gives the shim's path."""
    if sys.platform != "linux":
        raise DeviceError("Intel's GPU driver runs without a GPU only on Linux")
    import fcntl

    source = HERE / "shim.c"
    shim = HOME / f"shim-{zlib.crc32(source.read_bytes()):08x}.so"
    HOME.mkdir(parents=True, exist_ok=True)
    with open(HOME / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not shim.exists():
            if not shutil.which("cc"):
                raise DeviceError("the driver's shim needs a C compiler, cc")
            if not (HOME / "python").exists():
                unpack()
            flags = ["-std=gnu11", "-O1", "-shared", "-fPIC", f"-I{HOME}/root/usr/include"]
            driver = ["-Wl,--no-as-needed", LIBRARIES / "libze_intel_gpu.so.1"]
            subprocess.run(["cc", *flags, source, "-o", shim, *driver], check=True)
    return shim


def unpack():
    script = HERE.parents[1] / "tools" / "toolchain.sh"
    done = subprocess.run(["bash", script, HOME, *PACKAGES], capture_output=True, text=True)
    if done.returncode:
        raise DeviceError(f"Intel's GPU driver cannot be unpacked: {done.stderr.strip()}")
    for loader in LIBRARIES.glob("libOpenCL.so*"):
        loader.unlink()  # dpctl brings its own
    # The drivers need the C library that lies beside them, in Python's child processes too.
    site, python = HOME / "site", HOME / "python"
    site.mkdir(exist_ok=True)
    (site / "sitecustomize.py").write_text(f"import sys\nsys.executable = {str(python)!r}\n")
    paths = shlex.quote(str(site)) + '"${PYTHONPATH:+:$PYTHONPATH}"'
    loader = shlex.join([f"{LIBRARIES}/ld-linux-x86-64.so.2", "--library-path", str(LIBRARIES)])
    python.write_text(f'#!/bin/sh\nPYTHONPATH={paths} exec {loader} "$XE_DRIVER_PYTHON" "$@"\n')
    python.chmod(0o755)


def environment_for(device):
    product, shape, target = DEVICES[device]
    shim = install()
    (HOME / "built").mkdir(exist_ok=True)
    listed = [f"{LIBRARIES}/intel-opencl/libigdrcl.so", os.environ.get("OCL_ICD_FILENAMES")]
    return {
        "NEO_CACHE_DIR": str(HOME / "built"),
        "ZE_ENABLE_ALT_DRIVERS": str(shim),
        **os.environ,
        "NEOReadDebugKeys": "1",
        "ProductFamilyOverride": product,
        "HardwareInfoOverride": shape,
        "SetCommandStreamReceiver": "5",  # null AUB
        "UseAubStream": "0",  # Debian leaves that library out
        "UseExternalAllocatorForSshAndDsh": "0",  # a global heap cannot be made resident without it
        "ExperimentalCopyThroughLock": "0",  # such a copy waits inside the driver
        "ZE_ENABLE_LOADER_DDI_DRIVER_PATH": "0",
        "OCL_ICD_FILENAMES": os.pathsep.join(filter(None, listed)),
        "XE_DRIVER_PYTHON": os.environ.get("XE_DRIVER_PYTHON", sys.executable),
        "XE_DRIVER_SIMULATOR": str(HERE / "simulate.py"),
        "XE_DRIVER_TARGET": target,
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("device", choices=DEVICES)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="for Python")
    given = parser.parse_args()
    try:
        environment = environment_for(given.device)
    except TritonError as error:
        sys.exit(f"error: {error}")
    with tempfile.NamedTemporaryFile("r") as failures:
        environment["XE_DRIVER_FAILURES"] = failures.name
        status = subprocess.run([HOME / "python", *given.arguments], env=environment).returncode
        sys.exit(failures.read() or status)


if __name__ == "__main__":
    main()
