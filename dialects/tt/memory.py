"""Loads, stores and atomics."""

from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, result_def

from ..arith import ElementwiseOp
from ..base import SEGMENTS, Op
from ..constraints import FLOAT, INTEGER, POINTER, need, need_alike, need_kind, need_type
from ..properties import EnumProp, bool_prop, ints_prop
from ..traits import Effect
from ..types import i64, is_address, loaded_type, pointee_of, shape_of, with_element

CACHE_MODIFIERS = ["none", "ca", "cg", "wb", "cs", "wt", "cv"]
EVICTION_POLICIES = ["evict_normal", "evict_first", "evict_last"]
PADDINGS = ["zero", "nan"]
SEMANTICS = ["relaxed", "acquire", "release", "acq_rel"]
#: What each kind of `tt.atomic_rmw` applies to the old value and its own.
RMW_OPERATORS = {"and": "andi", "or": "ori", "xor": "xori", "add": "addi", "fadd": "addf"} | {
    "max": "maxsi",
    "min": "minsi",
    "umax": "maxui",
    "umin": "minui",
}
RMW_KINDS = [*RMW_OPERATORS, "exch"]
SCOPES = ["gpu", "cta", "sys"]

#: An older spelling, in either order.
CACHE_SYNTAX = "`!cacheModifier = $cache``!evictionPolicy = $evict``!cacheModifier = $cache`"


class PointerAccessOp(Op):
    """Its mask, data and result have the shape and the elements of its first operand."""

    def verify_(self) -> None:
        super().verify_()
        need_kind(pointer := self.operands[0], "first operand", POINTER)
        tile = loaded_type(pointer)
        need_type(mask := getattr(self, "mask", None), with_element(tile, i1), "mask")
        for role in ("value", "other", "expected"):
            need_type(getattr(self, role, None), tile, role)
        wanted = with_element(tile, i1) if type(self) is AtomicPollOp else tile
        need_type(getattr(self, "result", None), wanted, "result")
        need(mask or not getattr(self, "other", None), "a mask, as it has another value")
        if checked := list(getattr(self, "boundary_check", ())):
            fits = set(checked) <= set(range(len(shape_of(pointee_of(pointer)))))
            need(fits, "a block pointer's dimensions in boundaryCheck", checked)


@irdl_op_definition
class AddPtrOp(ElementwiseOp):
    """The offset counts elements, and is signed."""

    name = "tt.addptr"
    SYNTAX = "$pointer, $offset{} : @result, @offset"
    pointer = operand_def()
    offset = operand_def()

    def __init__(self, pointer: SSAValue, offset: SSAValue) -> None:
        self._init([pointer, offset], [pointer.type])

    def verify_(self) -> None:
        need_kind(self.pointer, "first operand", POINTER)
        need(is_address(self.pointer), "plain pointers", self.pointer)
        need_kind(self.offset, "offset", INTEGER)
        need_alike(self.offset, self.pointer, "offset")
        need_type(self.result, self.pointer, "result")


class CachedOp(Op):
    cache = EnumProp(CACHE_MODIFIERS, default="none", first=1)
    evict = EnumProp(EVICTION_POLICIES, default="evict_normal", first=1)


@irdl_op_definition
class LoadOp(PointerAccessOp, CachedOp):
    """Where the mask is false nothing is read, and the result is `other`, or zero."""

    name = "tt.load"
    SYNTAX = (
        "$pointer`, $mask``, $other`" + CACHE_SYNTAX + "{} : @pointer",
        lambda t: [loaded_type(t["pointer"])],
    )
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
class StoreOp(PointerAccessOp, CachedOp):
    name = "tt.store"
    SYNTAX = "$pointer, $value`, $mask`" + CACHE_SYNTAX + "{} : @pointer"
    EFFECT = Effect.WRITE
    pointer = operand_def()
    value = operand_def()
    mask = opt_operand_def()
    boundary_check = ints_prop("boundaryCheck", ())

    def __init__(self, pointer: SSAValue, value: SSAValue, mask: SSAValue | None = None) -> None:
        self._init([pointer, value, mask])


class AtomicOp(PointerAccessOp):
    """Where the mask is false nothing happens, and the result is zero.

    The order binds the whole program: a release follows every earlier access of the program,
    and an acquire precedes every later one.
    """

    VECTORIZABLE = False

    pointer = operand_def()
    sem = EnumProp(SEMANTICS, first=1)
    scope = EnumProp(SCOPES, first=1)

    @property
    def kind(self) -> str:
        """As `xe.atomic` names it."""
        return self.name.removeprefix("tt.atomic_")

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

    def verify_(self) -> None:
        super().verify_()
        need(is_address(self.pointer), "plain pointers", self.pointer)


@irdl_op_definition
class AtomicRmwOp(AtomicOp):
    """Gives the old value. On floats, `max` and `min` order by value, with -0.0 below 0.0."""

    name = "tt.atomic_rmw"
    SYNTAX = "$kind, $sem, $scope, $pointer, $value`, $mask`{} : @function"
    value = operand_def()
    mask = opt_operand_def()
    result = result_def()
    kind = EnumProp(RMW_KINDS, "atomic_rmw_op", first=1)  # pyright: ignore[reportIncompatibleMethodOverride, reportAssignmentType]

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

    def verify_(self) -> None:
        super().verify_()
        either = self.kind in ("exch", "max", "min")
        kinds = [INTEGER, FLOAT] if either else [FLOAT if self.kind == "fadd" else INTEGER]
        need_kind(self.value, f"value for {self.kind}", *kinds)


@irdl_op_definition
class AtomicCasOp(AtomicOp):
    """Compares bits."""

    name = "tt.atomic_cas"
    SYNTAX = "$sem, $scope, $pointer, $expected, $value{} : @function"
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
    SYNTAX = "$sem, $scope, $pointer`, $mask`{} : @function"
    mask = opt_operand_def()
    result = result_def()

    def __init__(self, pointer: SSAValue, mask: SSAValue | None, sem: str, scope: str) -> None:
        self._init([pointer, mask], [loaded_type(pointer)], sem=sem, scope=scope)

    def verify_(self) -> None:
        super().verify_()
        need(not self.releases, "relaxed or acquire order", self.sem)


@irdl_op_definition
class AtomicStoreOp(AtomicOp):
    name = "tt.atomic_store"
    SYNTAX = "$sem, $scope, $pointer, $value`, $mask`{} : @pointer"
    value = operand_def()
    mask = opt_operand_def()

    def __init__(
        self, pointer: SSAValue, value: SSAValue, mask: SSAValue | None, sem: str, scope: str
    ) -> None:
        self._init([pointer, value, mask], sem=sem, scope=scope)

    def verify_(self) -> None:
        super().verify_()
        need(not self.acquires, "relaxed or release order", self.sem)


@irdl_op_definition
class AtomicPollOp(AtomicOp):
    """Waits until each element has its expected value, and tells which did before the timeout."""

    name = "tt.atomic_poll"
    SYNTAX = (
        "$sem, $scope, $pointer, $expected` timeout $timeout`{} : @pointer, @expected -> @result"
    )
    expected = operand_def()
    timeout = opt_operand_def()
    result = result_def()

    def __init__(
        self, pointer: SSAValue, expected: SSAValue, timeout: SSAValue | None, sem: str, scope: str
    ) -> None:
        self._init([pointer, expected, timeout], [with_element(pointer, i1)], sem=sem, scope=scope)

    def verify_(self) -> None:
        super().verify_()
        need(not self.releases, "relaxed or acquire order", self.sem)
        need_type(self.timeout, i64, "timeout")
