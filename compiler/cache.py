"""A disposable store on disk, which threads and processes share. Reading takes no lock."""

import contextlib
import hashlib
import os
import re
import sys
import threading
import warnings
from collections.abc import Generator
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ..core.system import default_cache_folder

DEFAULT_MEGABYTES = 1024
_COMPILER_FOLDERS = (
    *("core", "dialects", "interpreter", "passes"),
    *("language", "compiler", "runtime", "ops"),
)
_CHECKSUM_BYTES = 32
_OUR_FILE = re.compile(r"[0-9a-f]{64}(\.\d+\.\d+\.part)?")
_warned: set[Path] = set()
_room: dict[Path, int] = {}  # the bytes that this process may add before it counts again


def folder() -> Path:
    given = os.environ.get("XPU_CACHE_DIR")
    return Path(os.path.expanduser(given)) if given else default_cache_folder()


def size_limit() -> int:
    given = os.environ.get("XPU_CACHE_MB") or str(DEFAULT_MEGABYTES)
    if not given.isdecimal():
        warnings.warn(f"XPU_CACHE_MB is {given!r}, not a whole number: ignored", stacklevel=1)
        return DEFAULT_MEGABYTES << 20
    return int(given) << 20


def digest(*parts: str | bytes) -> str:
    found = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="backslashreplace") if isinstance(part, str) else part
        found.update(b"%d:%b" % (len(data), data))
    return found.hexdigest()


@cache
def compiler_digest() -> str:
    """Changes with the compiler's source, and with the versions of what it runs on."""
    root = Path(__file__).parents[1]
    files = sorted(path for name in _COMPILER_FOLDERS for path in (root / name).rglob("*.py"))
    xdsl = find_spec("xdsl")
    installed = Path(xdsl.origin).parents[1].glob("xdsl-*-info") if xdsl and xdsl.origin else ()
    versions = [sys.version, np.__version__, *sorted(path.name for path in installed)]
    return digest(*versions, *(path.read_bytes() for path in files))


def load(key: str) -> bytes | None:
    """What was stored under a digest, unless it is gone or damaged."""
    path = folder() / "kernels" / key
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    data = stored[_CHECKSUM_BYTES:]
    if stored[:_CHECKSUM_BYTES] != bytes.fromhex(digest(key, data)):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # the least recently used go first
    return data


@contextlib.contextmanager
def making(key: str) -> Generator[None]:
    """Waits while another process makes this entry, so that the ranks of a job make it once.

    The lock is one byte of one file, and ends with its process. Where there is none, both make it.
    """
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError, ImportError):
            locks = import_module("fcntl")
            folder().mkdir(parents=True, exist_ok=True)
            file = held.enter_context((folder() / "making.lock").open("ab"))
            locks.lockf(file, locks.LOCK_EX, 1, int(key[:12], 16))
        yield


def store(key: str, data: bytes) -> None:
    path = folder() / "kernels" / key
    if write(path, bytes.fromhex(digest(key, data)) + data):
        _room[path.parent] = _room.get(path.parent, 0) - len(data) - _CHECKSUM_BYTES
        if _room[path.parent] < 0:
            _room[path.parent] = _trim()


def write(path: Path, data: bytes) -> bool:
    """Writes a file of the cache whole or not at all. A disk that refuses costs one warning."""
    part = path.with_name(f"{path.name}.{os.getpid()}.{threading.get_ident()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        part.write_bytes(data)
        os.replace(part, path)
    except OSError as error:
        with contextlib.suppress(OSError):
            part.unlink()
        if (root := folder()) not in _warned:
            _warned.add(root)
            message = f"cannot write to the cache in {root} ({error.strerror})"
            warnings.warn(f"{message}: set XPU_CACHE_DIR to another folder", stacklevel=1)
        return False
    return True


def entries() -> list[tuple[float, int, str]]:
    """The last use, size and path of each entry, oldest first."""
    found: list[tuple[float, int, str]] = []
    with contextlib.suppress(OSError), os.scandir(folder() / "kernels") as files:
        for file in files:
            if _OUR_FILE.fullmatch(file.name):
                with contextlib.suppress(OSError):  # another process may have removed it
                    found.append((file.stat().st_mtime, file.stat().st_size, file.path))
    return sorted(found)


def _trim() -> int:
    """Removes old entries until the rest fit. Gives the bytes to add before counting again."""
    found, limit = entries(), size_limit()
    total = sum(size for _, size, _ in found)
    for _, size, path in found:
        if total <= limit - limit // 16:
            break
        with contextlib.suppress(OSError):
            os.unlink(path)
        total -= size
    return limit // 16
