"""What differs between operating systems."""

import ctypes
import os
import site
import sys
from collections.abc import Callable
from pathlib import Path

WINDOWS = sys.platform == "win32"

_LIBRARY_FOLDER = "Library/bin" if WINDOWS else "lib"
_CPU_RUNTIME = "intelocl64.dll" if WINDOWS else "libintelocl.so"
_LOADERS = {
    "opencl": "OpenCL.dll" if WINDOWS else "libOpenCL.so.1",
    "level_zero": "ze_loader.dll" if WINDOWS else "libze_loader.so.1",
}


def default_cache_folder() -> Path:
    given = os.environ.get("LOCALAPPDATA" if WINDOWS else "XDG_CACHE_HOME")
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(given or os.path.expanduser(usual), "xdsl-xpu")


def cpu_runtime() -> Path | None:
    """Intel's OpenCL CPU runtime, where pip put it."""
    prefixes = [Path(sys.prefix), Path(site.getuserbase())]
    # With --target or --system-site-packages, it lies at or above an entry of the module path.
    prefixes += [
        up for entry in sys.path if entry for up in [Path(entry), *Path(entry).parents][:4]
    ]
    paths = (prefix / _LIBRARY_FOLDER / _CPU_RUNTIME for prefix in prefixes)
    return next((path for path in paths if os.path.isfile(path)), None)


def register_cpu_runtime() -> None:
    """Tells the OpenCL loader of the runtime. It reads the list when first asked for a device."""
    listed = [path for path in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if path]
    if any(_CPU_RUNTIME in path and os.path.isfile(path) for path in listed):
        return
    if runtime := cpu_runtime():
        os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join([*listed, str(runtime)])


def driver_library(backend: str) -> ctypes.CDLL:
    """The loader of "opencl" or "level_zero". Raises OSError if there is none."""
    return ctypes.CDLL(_LOADERS[backend])


def stack_bytes() -> int:
    """The size of this thread's stack, or 0 if that is not known."""
    if WINDOWS:
        low, high = ctypes.c_size_t(), ctypes.c_size_t()
        ctypes.CDLL("kernel32").GetCurrentThreadStackLimits(ctypes.byref(low), ctypes.byref(high))
        return high.value - low.value
    libc, attributes = ctypes.CDLL(None), (ctypes.c_uint64 * 16)()  # room for a pthread_attr_t
    libc.pthread_self.restype = ctypes.c_void_p
    if libc.pthread_getattr_np(ctypes.c_void_p(libc.pthread_self()), attributes):
        return 0
    libc.pthread_attr_getstacksize(attributes, ctypes.byref(size := ctypes.c_size_t()))
    libc.pthread_attr_destroy(attributes)
    return size.value


def child_python(main: Callable[[], object]) -> tuple[list[str], dict[str, str]]:
    """The command and the environment of a fresh interpreter that calls one of our functions.

    A fork can hang in the driver, and multiprocessing would run the user's script again.
    """
    code = f"from {main.__module__} import {main.__name__}; {main.__name__}()"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    return [sys.executable, "-P", "-c", code], environment


def large_temporary_folder() -> str | None:
    """Where `tempfile` should put a large file: /tmp is often held in memory, and /var/tmp not."""
    return "/var/tmp" if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK) else None


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
