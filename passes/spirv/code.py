"""The state of one function's lowering, and the table of what lowers each op."""

from collections.abc import Callable, Hashable, Sequence
from functools import singledispatch

from xdsl.ir import Attribute, Block, Operation, SSAValue

from ...core.errors import InternalError
from ...core.targets import Feature
from ...dialects import types
from ...dialects.locations import error_at
from ...dialects.module import EMULATED, lanes_of, setting, target_of
from ..analysis.launch import launch_of
from .graph import I32, I64, BasicBlock, Graph, Node, Type
from .registers import Register, Registers, gather, pieces, registers_of

_NATIVE_FLOATS = (types.f16, types.f32, types.f64)
_TYPES: dict[int, tuple[Attribute, Type]] = {}
_MAX_REMEMBERED_TYPES = 4096


def type_of(value: SSAValue) -> Type:
    """A value's type at its full length. Floats that SPIR-V cannot compute with are integers."""
    given = value.type
    if (found := _TYPES.get(id(given))) is None:
        if len(_TYPES) > _MAX_REMEMBERED_TYPES:
            _TYPES.clear()
        kind = "f" if types.element_of(given) in _NATIVE_FLOATS else "i"
        found = _TYPES[id(given)] = given, Type(kind, types.bits_of(given), types.length_of(given))
    return found[1]


@singledispatch
def lower(op: Operation, code: "Code") -> Registers | None:
    """Gives the registers of the op's one result, or sets those of several in `code.values`."""
    raise unlowered(op)


def unlowered(op: Operation) -> InternalError:
    signature = ", ".join(str(value.type) for value in (*op.operands, *op.results))
    return error_at(op, InternalError, f"{op.name} ({signature}) has no form in SPIR-V")


class Code(Graph):
    def __init__(self, function: Operation) -> None:
        super().__init__()
        self.target, self.lanes = target_of(function), lanes_of(function)
        self.on_gpu = self.target.is_gpu and not setting(function, EMULATED)
        # A GPU's lane has no vector arithmetic, and scalars let equal registers merge.
        self.longest = 1 if self.target.is_gpu else 16
        self.values: dict[SSAValue, Registers] = {}
        self.pointers: dict[SSAValue, Node] = {}  # of buffers
        launch = launch_of(function)
        self.shares_payloads = bool(launch and launch.grid) and self.has(Feature.BLOCK_PAYLOADS)
        #: Made before a loop: each with the constants in its corner, and whether x and y move.
        self.payloads: dict[Hashable, tuple[Node, tuple[int, int], list[bool]]] = {}

    def has(self, feature: Feature) -> bool:
        return self.on_gpu and self.target.has(feature)

    def whole(self, value: SSAValue, result: Type | None = None) -> Node:
        """A scalar, or a vector of a legal length."""
        return gather(self, self.values[value], result or type_of(value))

    def part(self, value: SSAValue, piece: slice) -> Node:
        return gather(
            self, self.values[value][piece], type_of(value).times(piece.stop - piece.start)
        )

    def each(self, operands: Sequence[SSAValue], build: Callable[..., Node]) -> Registers:
        """Applies `build` to the operands piece by piece. A scalar among vectors is repeated."""
        columns = [(self.values[value], type_of(value)) for value in operands]
        length = max([len(registers) for registers, _ in columns])
        columns = [(list(own) * (length // len(own)), given) for own, given in columns]
        if self.longest == 1:
            columns = [(own, given.times(1)) for own, given in columns]
            return [
                (build(*[gather(self, own[n : n + 1], given) for own, given in columns]), 0)
                for n in range(length)
            ]
        found: list[Register] = []
        for piece in pieces(length, self.longest):
            size = piece.stop - piece.start
            node = build(*[gather(self, own[piece], given.times(size)) for own, given in columns])
            found += registers_of(node) if size > 1 else [(node, 0)]
        return found

    def lower_block(self, block: Block) -> Sequence[SSAValue]:
        """Lowers all but the terminator, and gives its operands."""
        op = block.first_op
        while op is not None and op.next_op is not None:
            self.location = op.location
            if (registers := lower(op, self)) is not None:
                self.values[op.results[0]] = registers
            op = op.next_op
        return () if op is None else op.operands

    def when(
        self, condition: Node, build: Callable[[], Sequence[Node]], otherwise: Sequence[Node] = ()
    ) -> Sequence[Node]:
        taken, skipped = self.fork(condition)
        after = BasicBlock()
        with self.scope(taken):
            self.jump(after, build())
        self.start(skipped)
        self.jump(after, otherwise)
        self.start(after)
        return after.phis

    def address(self, pointer: Node) -> Node:
        return self.pure("ConvertPtrToU", I64, pointer)

    def built_in(self, name: str, result: Type) -> Node:
        return self.pure("Load", result, self.declare("BuiltIn", result.pointer("Input"), name))

    def opaque_one(self) -> Node:
        """A 1 that the driver cannot see."""
        return self.pure("CL.u_min", I32, self.grid("NumWorkgroups", 0), self.constant(1))

    def grid(self, name: str, dimension: int) -> Node:
        """One axis of "WorkgroupId" or "NumWorkgroups"."""
        axes = self.built_in(name, I64.times(3))
        axis = self.pure("CompositeExtract", I64, axes, literals=(dimension,))
        return self.pure("UConvert", I32, axis)
