"""A function's instructions as plain objects, before the live ones become ops.

Cutting vectors into registers multiplies the instructions, and many are repeats or never used.
A node costs a tenth of what an op does, so those are dropped here.
"""

from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeVar

from xdsl.dialects.builtin import UNKNOWN_LOC, IntegerAttr, LocationAttr, StringAttr
from xdsl.ir import Attribute, Block, Region, SSAValue

from ...dialects import spirv, types
from ...dialects.spirv import Literals

T = TypeVar("T")
_FLOATS = {
    ("f", 16): types.f16,
    ("f", 32): types.f32,
    ("f", 64): types.f64,
    ("e4m3", 8): types.e4m3,
    ("e5m2", 8): types.e5m2,
}


class Type(NamedTuple):
    """A scalar or a vector; with `storage`, a pointer to one, or to an array of `repeat`."""

    kind: str  # "i", "f", or the name of an fp8 format
    width: int
    length: int = 1
    storage: str = ""
    repeat: int = 0

    @property
    def bits(self) -> int:
        return self.width * self.length

    def times(self, length: int) -> "Type":
        return _vector(self.kind, self.width, length)

    def pointer(self, storage: str, repeat: int = 0) -> "Type":
        return Type(self.kind, self.width, self.length, storage, repeat)


_vector = cache(Type)
BOOL, I8, I16, I32, I64 = (Type("i", width) for width in (1, 8, 16, 32, 64))


@cache
def attribute_of(given: Type) -> Attribute:
    found = types.integer(given.width) if given.kind == "i" else _FLOATS[given.kind, given.width]
    found = types.vector(given.length, found)
    if given.repeat:
        found = spirv.ArrayType(found, IntegerAttr(given.repeat, types.i64))
    return spirv.PointerType(found, StringAttr(given.storage)) if given.storage else found


class Node:
    """An instruction, a parameter or a phi. A phi's operands follow the edges into its block."""

    __slots__ = ("decoration", "kind", "literals", "location", "operands", "type")

    def __init__(
        self,
        kind: str,
        result: Type,
        operands: Sequence["Node"] = (),
        literals: Literals = (),
        decoration: Literals = (),
        location: LocationAttr = UNKNOWN_LOC,
    ) -> None:
        self.kind, self.type, self.operands = kind, result, operands
        self.literals, self.decoration, self.location = literals, decoration, location


VOID = Type("", 0)


class BasicBlock:
    def __init__(self) -> None:
        self.phis: list[Node] = []
        self.nodes: list[Node] = []  # the last one ends the block
        self.targets: Sequence[BasicBlock] = ()
        self.edges = 0  # how many lead here
        self.edge = 0  # which of its target's edges this block takes
        self.no_unroll: tuple[BasicBlock, BasicBlock] | None = None  # a loop's exit and last block


class Graph:
    def __init__(self) -> None:
        self.location: LocationAttr = UNKNOWN_LOC
        self.block = BasicBlock()
        self.blocks = [self.block]
        self._declared: dict[Hashable, Node] = {}
        self._known: dict[Hashable, Any] = {}
        self._roots: list[Node] = []
        self.pure_nodes: set[Node] = set()

    def parameter(self, result: Type) -> Node:
        self.blocks[0].phis.append(node := Node("Parameter", result))
        self._roots.append(node)
        return node

    def declare(self, kind: str, result: Type, *literals: int | str, key: Hashable = ()) -> Node:
        """A constant or a variable, which the whole function can see."""
        key = (kind, result, literals, key)
        if (found := self._declared.get(key)) is None:
            found = self._declared[key] = Node(kind, result, (), literals)
        return found

    def constant(self, number: int, result: Type = I32) -> Node:
        return self.declare("Constant", result, *[number & (1 << result.width) - 1] * result.length)

    def pure(
        self,
        kind: str,
        result: Type,
        *operands: Node,
        literals: Literals = (),
        decoration: Literals = (),
    ) -> Node:
        """An instruction without effects, or an equal one that is in reach."""
        key = (kind, result, operands, literals, decoration)
        if (found := self._known.get(key)) is None:
            found = Node(kind, result, operands, literals, decoration, self.location)
            self._known[key] = found
            self.pure_nodes.add(found)
            self.block.nodes.append(found)
        return found

    def remembered(self, key: Hashable, build: Callable[[], T]) -> T:
        """What `build` gave for this key, if that is in reach."""
        if key not in self._known:
            self._known[key] = build()
        return self._known[key]

    def read(self, kind: str, result: Type, *operands: Node, literals: Literals = ()) -> Node:
        """An instruction that is dropped if unused, but never merged with another."""
        self.block.nodes.append(node := Node(kind, result, operands, literals, (), self.location))
        return node

    def effect(self, kind: str, result: Type, *operands: Node, literals: Literals = ()) -> Node:
        self._roots.append(node := self.read(kind, result, *operands, literals=literals))
        return node

    # ---- Blocks ----

    def start(self, block: BasicBlock) -> None:
        self.blocks.append(block)
        self.block = block

    def jump(self, target: BasicBlock, values: Sequence[Node] = ()) -> None:
        """The first edge into a block gives it a phi for each value."""
        if not target.edges:
            target.phis = [Node("Phi", value.type) for value in values]
        for phi, value in zip(target.phis, values, strict=True):
            phi.operands = (*phi.operands, value)
        self.effect("Branch", VOID)
        self.block.targets, self.block.edge = (target,), target.edges
        target.edges += 1

    def fork(self, condition: Node) -> tuple[BasicBlock, BasicBlock]:
        self.effect("BranchConditional", VOID, condition)
        self.block.targets = taken, other = BasicBlock(), BasicBlock()
        return taken, other

    @contextmanager
    def scope(self, block: BasicBlock) -> Generator[None]:
        """Starts a block that does not dominate the code after the scope."""
        self.start(block)
        with self.forgetting():
            yield

    @contextmanager
    def forgetting(self) -> Generator[None]:
        """What is built within is not found again afterwards."""
        known = len(self._known)
        yield
        while len(self._known) > known:
            self._known.popitem()

    # ---- Ops ----

    def live(self) -> set[Node]:
        live, pending = set(self._roots), list(self._roots)
        while pending:
            for operand in pending.pop().operands:
                if operand not in live:
                    live.add(operand)
                    pending.append(operand)
        return live

    def region(self) -> Region:
        live = self.live()
        values: dict[Node, SSAValue] = {}
        made: dict[BasicBlock, Block] = {}
        for block in self.blocks:
            block.phis = [phi for phi in block.phis if phi in live]
            made[block] = Block(arg_types=[attribute_of(phi.type) for phi in block.phis])
            values.update(zip(block.phis, made[block].args, strict=True))
        self.blocks[0].nodes[:0] = self._declared.values()
        value_of = values.__getitem__
        for block, into in made.items():
            for node in block.nodes:
                if node not in live:
                    continue
                operands, literals, targets = node.operands, node.literals, ()
                if node is block.nodes[-1]:
                    targets = [made[target] for target in block.targets]
                if node.kind == "Branch":
                    operands = [phi.operands[block.edge] for phi in block.targets[0].phis]
                elif node.kind == "LoopMerge" and block.no_unroll:
                    literals = (*map(self.blocks.index, block.no_unroll), *literals)
                op = spirv.instruction(
                    node.kind,
                    [*map(value_of, operands)],
                    None if node.type is VOID else attribute_of(node.type),
                    literals,
                    node.decoration,
                    node.location,
                    targets,
                )
                op.append_to(into)
                if node.type is not VOID:
                    values[node] = op.results[0]
        return Region(list(made.values()))
