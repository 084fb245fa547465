"""What Level Zero says about a GPU beyond what SYCL passes on, asked through its plain C calls."""

from collections.abc import Callable
from ctypes import Structure, addressof, byref, c_uint32, c_void_p
from functools import cache
from typing import Any, NamedTuple

from ...core.system import driver_library
from ...core.targets import Feature

_GPUS_ONLY = _INTEGRATED = 1
_INTEL = 0x8086
# Structure types: two of ze_api.h, and the extensions that are chained to them.
_DEVICE_PROPERTIES, _MODULE_PROPERTIES = 0x3, 0x5
_IP_VERSION, _BLOCK_ARRAY, _DOT_PRODUCT = 0x1000F, 0x30007, 0x30013
_BLOCK_LOAD_AND_STORE, _DPAS = 0b11, 0b10
_UNANSWERED = 0xFFFFFFFF  # a driver skips an extension that it does not know


class Properties(NamedTuple):
    features: dict[Feature, bool]  # only those that the driver answered for
    ip_version: tuple[int, int] | None = None  # major and minor
    is_integrated: bool = False


class _Query(Structure):
    """Any structure of properties: a header, and more room than its fields take."""

    _fields_ = (("type", c_uint32), ("next", c_void_p), ("words", c_uint32 * 256))


def properties_of(pci_id: int) -> Properties:
    """Of the GPU with this id. They are empty if Level Zero is missing, or does not list it."""
    return _all_gpus().get(pci_id) or Properties({})


@cache
def _all_gpus() -> dict[int, Properties]:
    try:
        ze = driver_library("level_zero")
    except OSError:
        return {}
    found: dict[int, Properties] = {}
    for driver in [] if ze.zeInit(_GPUS_ONLY) else _handles(ze.zeDriverGet):
        for device in _handles(ze.zeDeviceGet, driver):
            query = _Query(_DEVICE_PROPERTIES)
            ze.zeDeviceGetProperties(device, byref(query))
            _, vendor, pci_id, flags = query.words[:4]
            if vendor == _INTEL:
                found[pci_id] = _properties(ze, device, bool(flags & _INTEGRATED))
    return found


def _properties(ze: Any, device: c_void_p, is_integrated: bool) -> Properties:
    def ask(call: Callable[..., int], structure: int, extension: int) -> int | None:
        answer = _Query(extension, None, (_UNANSWERED,))
        failed = call(device, byref(_Query(structure, addressof(answer))))
        return None if failed or answer.words[0] == _UNANSWERED else answer.words[0]

    features: dict[Feature, bool] = {}
    if (flags := ask(ze.zeDeviceGetModuleProperties, _MODULE_PROPERTIES, _DOT_PRODUCT)) is not None:
        features[Feature.DPAS] = bool(flags & _DPAS)
    if (flags := ask(ze.zeDeviceGetProperties, _DEVICE_PROPERTIES, _BLOCK_ARRAY)) is not None:
        features[Feature.BLOCK_IO] = flags & _BLOCK_LOAD_AND_STORE == _BLOCK_LOAD_AND_STORE
    version = ask(ze.zeDeviceGetProperties, _DEVICE_PROPERTIES, _IP_VERSION)
    ip_version = (version >> 22, version >> 14 & 0xFF) if version else None
    return Properties(features, ip_version, is_integrated)


def _handles(get: Callable[..., int], *owner: c_void_p) -> list[c_void_p]:
    count = c_uint32()
    get(*owner, byref(count), None)
    handles = (c_void_p * count.value)()
    return [] if get(*owner, byref(count), handles) else [c_void_p(each) for each in handles]
