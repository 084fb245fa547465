"""Pointers that come as an integer, or as an object with only `data_ptr()` and `dtype`.

A device that copies or checks host memory must know how far it reaches. So the address is looked up
among the arrays that are known.
"""

import gc
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import index
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from .. import sycl
from .elements import SIZES, BadArgument
from .readers import element_of, reader_for, view_of
from .views import View

#: The memory of our own arrays, by address. Each has an `address`, a `size` and a `device`.
ALLOCATIONS = WeakValueDictionary[int, Any]()


class _Unbounded(View):
    """Host memory of no known extent, which does for `cpu`."""

    def __init__(self, owner: Any, address: int, element: str) -> None:
        self.owner, self.address, self.element = owner, address, element

    if not TYPE_CHECKING:

        @property
        def shape(self):
            raise BadArgument(
                f"the address {self.address:#x} is in no array that is known, and only `cpu` can "
                "do without its extent: pass the array, or move it with to_device()"
            )

        strides = shape


def _allocations() -> Iterator[View]:
    for reference in ALLOCATIONS.valuerefs():
        if (memory := reference()) is not None:
            place = memory.device.queue, memory.device
            yield View(memory, memory.address, "u8", [memory.size], [1], False, *place)


def view_at(address: int, element: str, owner: Any = None, near: Iterable[View] = ()) -> View:
    """All of the array that the address lies in: one of those `near`, or one of our own."""
    size = SIZES[element]
    if not 0 <= address < 1 << 64:
        raise BadArgument(f"is {address}, which is no address")
    if not address:
        return View(owner, 0, element, [0], [size])
    for view in (*near, *_allocations()):
        start, stop = view.span
        if start <= address < stop:
            below, above = (address - start) // size, (stop - address) // size
            layout = ([below + 1, above], [-size, size]) if below else ([above], [size])
            return View(
                view.owner, address, element, *layout, view.readonly, view.queue, view.device
            )
    if (torch := sys.modules.get("torch")) and torch.xpu.is_initialized():
        queue = sycl.queue_at(torch.xpu.current_stream().sycl_queue)
        with suppress(ValueError):  # it is not in that queue's context
            sycl.memory_at(queue, address)
            return View(owner, address, element, [1], [size], queue=queue)
    return _Unbounded(owner, address, element)


def is_pointer(value: Any) -> bool:
    """Triton asks no more of a kernel's argument than this."""
    return hasattr(value, "data_ptr") and hasattr(value, "dtype")


def pointer_view(value: Any) -> View:
    """Of an array, or of a pointer, which is likely to hold the array that it points into."""
    if reader_for(value) or not is_pointer(value):
        return view_of(value)
    held = [*gc.get_referents(value), *getattr(value, "__dict__", {}).values()]
    near: list[View] = []
    for array in filter(reader_for, [*held, getattr(value.data_ptr, "__self__", None)]):
        with suppress(BadArgument):
            near.append(view_of(array))
    return view_at(index(value.data_ptr()), element_of(value.dtype), value, near)
