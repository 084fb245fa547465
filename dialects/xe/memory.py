"""A lane's buffers, loads, stores and atomics."""

from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    result_def,
    traits_def,
)
from xdsl.traits import MemoryAllocEffect

from ..attributes import DialectAttribute
from ..base import SEGMENTS, Op
from ..constraints import need, need_one_of, need_registers, need_type
from ..properties import flag_prop, int_prop, str_prop
from ..traits import Effect
from ..tt import CACHE_MODIFIERS, RMW_KINDS, SCOPES, SEMANTICS
from ..types import element_of, i1, i16, i32, i64, length_of, shape_of


@irdl_attr_definition
class LocalBufferType(DialectAttribute, ParametrizedAttribute, TypeAttribute):
    """Bytes that the warps of a program share."""

    name = "xe.local"


@irdl_attr_definition
class PrivateBufferType(DialectAttribute, ParametrizedAttribute, TypeAttribute):
    """Bytes of one lane's own."""

    name = "xe.private"


LOCAL, PRIVATE = LocalBufferType(), PrivateBufferType()


@irdl_op_definition
class AllocOp(Op):
    """A buffer with undefined contents, aligned to 64 bytes. It may stand anywhere.

    A local one starts `offset` bytes into the module's `ttg.shared` bytes of local memory.
    """

    name = "xe.alloc"
    EFFECT = Effect.READ  # so that two are never merged
    result = result_def()
    size = int_prop()
    offset = int_prop(default=0)

    traits = traits_def(MemoryAllocEffect())

    def __init__(self, space: LocalBufferType | PrivateBufferType, size: int) -> None:
        self._init((), [space], size=size)

    def verify_(self) -> None:
        need_one_of(self.result.type, (LOCAL, PRIVATE), "result")
        need(
            self.size >= 0 and self.offset >= 0,
            "a size and an offset from 0",
            self.size,
            self.offset,
        )


class AccessOp(Op):
    """Touches consecutive elements, `offset` (signed, i32 or i64) bytes from `base`.

    The base is a global address (i64) or a buffer. Elements are never i1.
    """

    base = operand_def()
    offset = operand_def()

    def verify_(self) -> None:
        need_one_of(self.base.type, (i64, LOCAL, PRIVATE), "base")
        need_one_of(self.offset.type, (i32, i64), "offset")
        for data in self.results or self.operands[2:3]:
            need_registers(data, "data")
            need(element_of(data) != i1, "data that is not i1")


class PlainAccessOp(AccessOp):
    alignment = int_prop()  # bytes
    cache = str_prop(default="none")  # as in tt.load
    volatile = flag_prop()

    def verify_(self) -> None:
        super().verify_()
        aligned = self.alignment > 0 and self.alignment.bit_count() == 1
        need(aligned, "a power of two as its alignment")
        need_one_of(self.cache, CACHE_MODIFIERS, "cache")


@irdl_op_definition
class LoadOp(PlainAccessOp):
    """Gives `other` where the mask is false. The two come together."""

    name = "xe.load"
    mask = opt_operand_def(i1)
    other = opt_operand_def()
    result = result_def()
    irdl_options = SEGMENTS

    def __init__(
        self,
        base: SSAValue,
        offset: SSAValue,
        result_type: Attribute,
        alignment: int,
        mask: SSAValue | None = None,
        other: SSAValue | None = None,
    ) -> None:
        self._init([base, offset, mask, other], [result_type], alignment=alignment)

    @property
    def effects(self) -> Effect:
        return Effect.READ | Effect.ORDER if self.volatile else Effect.READ

    def verify_(self) -> None:
        super().verify_()
        need((self.mask is None) == (self.other is None), "a mask and another value together")
        need_type(self.other, self.result, "other value")


@irdl_op_definition
class StoreOp(PlainAccessOp):
    name = "xe.store"
    EFFECT = Effect.WRITE
    value = operand_def()
    mask = opt_operand_def(i1)

    def __init__(
        self,
        base: SSAValue,
        offset: SSAValue,
        value: SSAValue,
        alignment: int,
        mask: SSAValue | None = None,
    ) -> None:
        self._init([base, offset, value, mask], alignment=alignment)


class WarpAccessOp(AccessOp):
    """One message for the warp. Register j of lane l is element `j * lanes + l` of local memory.

    All lanes take part, and give the same offset: a multiple of 16.
    """

    def verify_(self) -> None:
        super().verify_()
        need(self.base.type == LOCAL, "local memory as its base", self.base)
        data = (*self.operands, *self.results)[2]
        fits = element_of(data) in (i16, i32) and length_of(data) in (1, 2, 4, 8)
        need(fits, "1, 2, 4 or 8 of i16 or i32", data)


@irdl_op_definition
class WarpLoadOp(WarpAccessOp):
    name = "xe.warp_load"
    EFFECT = Effect.READ
    result = result_def()

    def __init__(self, base: SSAValue, offset: SSAValue, result_type: Attribute) -> None:
        self._init([base, offset], [result_type])


@irdl_op_definition
class WarpStoreOp(WarpAccessOp):
    name = "xe.warp_store"
    EFFECT = Effect.WRITE
    value = operand_def()

    def __init__(self, base: SSAValue, offset: SSAValue, value: SSAValue) -> None:
        self._init([base, offset, value])


@irdl_op_definition
class PrefetchOp(AccessOp):
    """A hint that the cache line at this address will be wanted. It never faults."""

    name = "xe.prefetch"
    EFFECT = Effect.OUTPUT

    def __init__(self, base: SSAValue, offset: SSAValue) -> None:
        self._init([base, offset])


@irdl_op_definition
class AtomicOp(AccessOp):
    """One atomic on one element. It gives the old value, or zero where the mask is false.

    The kind is one of `tt.atomic_rmw`'s, or "cas", "load" or "store". A load's `value` is ignored,
    and so is a store's result. The order binds this lane only.
    """

    name = "xe.atomic"
    EFFECT = Effect.READ | Effect.WRITE | Effect.ORDER
    value = operand_def()
    expected = opt_operand_def()
    mask = opt_operand_def(i1)
    result = result_def()
    kind = str_prop()
    sem = str_prop()
    scope = str_prop()
    irdl_options = SEGMENTS

    def __init__(
        self,
        kind: str,
        base: SSAValue,
        offset: SSAValue,
        value: SSAValue,
        sem: str,
        scope: str,
        mask: SSAValue | None = None,
        expected: SSAValue | None = None,
    ) -> None:
        operands = [base, offset, value, expected, mask]
        self._init(operands, [value.type], kind=kind, sem=sem, scope=scope)

    def verify_(self) -> None:
        super().verify_()
        need_one_of(self.kind, (*RMW_KINDS, "cas", "load", "store"), "kind")
        need_one_of(self.sem, SEMANTICS, "order")
        need_one_of(self.scope, SCOPES, "scope")
        need(not shape_of(self.value), "a scalar", self.value)
        compares = self.expected is not None
        need(compares == (self.kind == "cas"), "an expected value only for cas")
        need_type(self.expected, self.value, "expected value")
        need_type(self.result, self.value, "result")
