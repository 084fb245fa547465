"""Pointers, block pointers and descriptors, and the accesses through them."""

from collections.abc import Sequence
from typing import ClassVar, cast

from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    SameVariadicOperandSize,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    result_def,
    var_operand_def,
)

from ..arith import ElementwiseOp
from ..base import SEGMENTS, Effect, EnumProp, Op, bool_prop, ints_prop
from ..types import (
    DescriptorType,
    PointerType,
    loaded_type,
    pointee_of,
    tensor,
    with_element,
)

CACHE_MODIFIERS = ["none", "ca", "cg", "wb", "cs", "wt", "cv"]
EVICTION_POLICIES = ["evict_normal", "evict_first", "evict_last"]
PADDINGS = ["zero", "nan"]
SEMANTICS = ["relaxed", "acquire", "release", "acq_rel"]
RMW_KINDS = ["and", "or", "xor", "add", "fadd", "max", "min", "umax", "umin", "exch"]
SCOPES = ["gpu", "cta", "sys"]


@irdl_op_definition
class AddPtrOp(ElementwiseOp):
    """The offset counts elements, and is signed."""

    name = "tt.addptr"
    pointer = operand_def()
    offset = operand_def()

    def __init__(self, pointer: SSAValue, offset: SSAValue) -> None:
        self._init([pointer, offset], [pointer.type])


class CachedOp(Op):
    cache = EnumProp(CACHE_MODIFIERS, default="none", first=1)
    evict = EnumProp(EVICTION_POLICIES, default="evict_normal", first=1)


@irdl_op_definition
class LoadOp(CachedOp):
    """Where the mask is false nothing is read, and the result is `other`, or zero."""

    name = "tt.load"
    pointer = operand_def()
    mask = opt_operand_def()
    other = opt_operand_def()
    result = result_def()
    boundary_check = ints_prop("boundaryCheck", ())
    padding = EnumProp(PADDINGS, default=None, first=1)
    volatile = bool_prop("isVolatile", False)
    irdl_options = SEGMENTS

    def __init__(
        self, pointer: SSAValue, mask: SSAValue | None = None, other: SSAValue | None = None
    ) -> None:
        self._init([pointer, mask, other], [loaded_type(pointer)])

    @property
    def effects(self) -> Effect:
        return Effect.READ | Effect.ORDER if self.volatile else Effect.READ


@irdl_op_definition
class StoreOp(CachedOp):
    name = "tt.store"
    EFFECT: ClassVar[Effect] = Effect.WRITE
    pointer = operand_def()
    value = operand_def()
    mask = opt_operand_def()
    boundary_check = ints_prop("boundaryCheck", ())

    def __init__(self, pointer: SSAValue, value: SSAValue, mask: SSAValue | None = None) -> None:
        self._init([pointer, value, mask])


class AtomicOp(Op):
    """Where the mask is false nothing happens, and the result is zero.

    The order binds the whole program: a release follows every earlier access of the program,
    and an acquire precedes every later one.
    """

    pointer = operand_def()
    sem = EnumProp(SEMANTICS, first=1)
    scope = EnumProp(SCOPES, first=1)

    @property
    def acquires(self) -> bool:
        return self.sem in ("acquire", "acq_rel")

    @property
    def releases(self) -> bool:
        return self.sem in ("release", "acq_rel")

    @property
    def effects(self) -> Effect:
        # Even an atomic load counts as a write, so that no pass drops, merges or hoists it.
        access = Effect.READ | Effect.WRITE
        return access if self.sem == "relaxed" else access | Effect.ORDER


@irdl_op_definition
class AtomicRmwOp(AtomicOp):
    """Gives the old value. On floats, `max` and `min` order by value, with -0.0 below 0.0."""

    name = "tt.atomic_rmw"
    value = operand_def()
    mask = opt_operand_def()
    result = result_def()
    kind = EnumProp(RMW_KINDS, "atomic_rmw_op", first=1)

    def __init__(
        self,
        kind: str,
        pointer: SSAValue,
        value: SSAValue,
        mask: SSAValue | None,
        sem: str,
        scope: str,
    ) -> None:
        self._init([pointer, value, mask], [value.type], kind=kind, sem=sem, scope=scope)


@irdl_op_definition
class AtomicCasOp(AtomicOp):
    """Compares bits."""

    name = "tt.atomic_cas"
    expected = operand_def()
    value = operand_def()
    result = result_def()

    def __init__(
        self, pointer: SSAValue, expected: SSAValue, value: SSAValue, sem: str, scope: str
    ) -> None:
        self._init([pointer, expected, value], [value.type], sem=sem, scope=scope)


@irdl_op_definition
class AtomicLoadOp(AtomicOp):
    name = "tt.atomic_load"
    mask = opt_operand_def()
    result = result_def()

    def __init__(self, pointer: SSAValue, mask: SSAValue | None, sem: str, scope: str) -> None:
        self._init([pointer, mask], [loaded_type(pointer)], sem=sem, scope=scope)


@irdl_op_definition
class AtomicStoreOp(AtomicOp):
    name = "tt.atomic_store"
    value = operand_def()
    mask = opt_operand_def()

    def __init__(
        self, pointer: SSAValue, value: SSAValue, mask: SSAValue | None, sem: str, scope: str
    ) -> None:
        self._init([pointer, value, mask], sem=sem, scope=scope)


@irdl_op_definition
class AtomicPollOp(AtomicOp):
    """Waits until each element has its expected value, and tells which did before the timeout."""

    name = "tt.atomic_poll"
    expected = operand_def()
    timeout = opt_operand_def()
    result = result_def()

    def __init__(
        self, pointer: SSAValue, expected: SSAValue, timeout: SSAValue | None, sem: str, scope: str
    ) -> None:
        self._init([pointer, expected, timeout], [with_element(pointer, i1)], sem=sem, scope=scope)


@irdl_op_definition
class MakeTensorPtrOp(Op):
    """A block pointer. Shape and strides are i64, offsets i32."""

    name = "tt.make_tensor_ptr"
    base = operand_def()
    shape = var_operand_def()
    strides = var_operand_def()
    offsets = var_operand_def()
    result = result_def(PointerType)
    order = ints_prop()
    irdl_options = (SameVariadicOperandSize(),)

    def __init__(
        self,
        base: SSAValue,
        shape: Sequence[SSAValue],
        strides: Sequence[SSAValue],
        offsets: Sequence[SSAValue],
        block: Sequence[int],
        order: Sequence[int],
    ) -> None:
        result = PointerType(tensor(tuple(block), pointee_of(base)))
        self._init([base, shape, strides, offsets], [result], order=tuple(order))


@irdl_op_definition
class AdvanceOp(Op):
    name = "tt.advance"
    pointer = operand_def(PointerType)
    offsets = var_operand_def()
    result = result_def(PointerType)

    def __init__(self, pointer: SSAValue, offsets: Sequence[SSAValue]) -> None:
        self._init([pointer, offsets], [pointer.type])


@irdl_op_definition
class MakeDescriptorOp(Op):
    """The shape is i32 and the strides i64. Accesses outside the shape are padded or dropped."""

    name = "tt.make_tensor_descriptor"
    base = operand_def()
    shape = var_operand_def()
    strides = var_operand_def()
    result = result_def(DescriptorType)
    padding = EnumProp(PADDINGS, default="zero", first=1)
    irdl_options = (SameVariadicOperandSize(),)

    def __init__(
        self,
        base: SSAValue,
        shape: Sequence[SSAValue],
        strides: Sequence[SSAValue],
        block: Attribute,
        padding: str = "zero",
    ) -> None:
        """`block` is a tensor type. Its integers are `ui32` and so on where they are unsigned."""
        self._init([base, shape, strides], [DescriptorType(block)], padding=padding)


class DescriptorAccessOp(Op):
    descriptor = operand_def(DescriptorType)

    @property
    def block(self) -> Attribute:
        return cast(DescriptorType, self.descriptor.type).block


@irdl_op_definition
class DescriptorLoadOp(DescriptorAccessOp, CachedOp):
    name = "tt.descriptor_load"
    EFFECT: ClassVar[Effect] = Effect.READ
    offsets = var_operand_def()
    result = result_def()

    def __init__(
        self, descriptor: SSAValue, offsets: Sequence[SSAValue], result_type: Attribute
    ) -> None:
        self._init([descriptor, offsets], [result_type])


@irdl_op_definition
class DescriptorStoreOp(DescriptorAccessOp):
    name = "tt.descriptor_store"
    EFFECT: ClassVar[Effect] = Effect.WRITE
    value = operand_def()
    offsets = var_operand_def()

    def __init__(self, descriptor: SSAValue, value: SSAValue, offsets: Sequence[SSAValue]) -> None:
        self._init([descriptor, value, offsets])


@irdl_op_definition
class DescriptorReduceOp(DescriptorAccessOp):
    """A relaxed atomic update of a block."""

    name = "tt.descriptor_reduce"
    EFFECT: ClassVar[Effect] = Effect.READ | Effect.WRITE
    value = operand_def()
    offsets = var_operand_def()
    kind = EnumProp(["add", "min", "max", "inc", "dec", "and", "or", "xor"], first=1)

    def __init__(
        self, kind: str, descriptor: SSAValue, value: SSAValue, offsets: Sequence[SSAValue]
    ) -> None:
        self._init([descriptor, value, offsets], kind=kind)


@irdl_op_definition
class DescriptorGatherOp(DescriptorAccessOp):
    """Loads one row of the block's width for each of `rows`."""

    name = "tt.descriptor_gather"
    EFFECT: ClassVar[Effect] = Effect.READ
    rows = operand_def()
    column = operand_def()
    result = result_def()

    def __init__(
        self, descriptor: SSAValue, rows: SSAValue, column: SSAValue, result_type: Attribute
    ) -> None:
        self._init([descriptor, rows, column], [result_type])


@irdl_op_definition
class DescriptorScatterOp(DescriptorAccessOp):
    name = "tt.descriptor_scatter"
    EFFECT: ClassVar[Effect] = Effect.WRITE
    rows = operand_def()
    column = operand_def()
    value = operand_def()

    def __init__(
        self, descriptor: SSAValue, rows: SSAValue, column: SSAValue, value: SSAValue
    ) -> None:
        self._init([descriptor, rows, column, value])
