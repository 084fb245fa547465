"""Gives every tile a layout, with as few conversions as a greedy choice can.

Tiles that must share a layout are one node. Anchor layouts propagate breadth-first along the
constraints between nodes, explicit ones and dots first. Where two meet, a conversion goes in.
A rematerializable value needs none: it is built again in each layout that is asked of it.

IR from a file also has ops with fixed layouts, such as a function and its calls.
"""

from collections import defaultdict, deque
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects import arith, scf, tt, ttg, ttig
from ...dialects.base import Op
from ...dialects.builder import Builder
from ...dialects.encodings import BlockedAttr, DotOperandAttr, Slice, SliceAttr
from ...dialects.layouts import layout_for, linear_encoding
from ...dialects.traits import defined_by
from ...dialects.types import (
    PointerType,
    Shape,
    encoding_of,
    is_block_pointer,
    is_tensor,
    length_of,
    shape_of,
    with_encoding,
)
from ..manager import LayoutPass
from ..rewriting import after, remove_dead, replace
from .anchors import define_in, retype
from .coalesce import MAX_DIRECT_REGISTERS, DescriptorOp, MemoryOp, blocked, for_scan
from .constraints import SAME, Constraint, constraint_of, rematerializable_in
from .decoding import shared_encodings

#: A tile, or an op that has no result in the layout of its operands.
Node = SSAValue | Operation
Use = tuple[Operation, int]


class _Link(NamedTuple):
    use: Use
    node: Node  # whose layout decides what the use wants
    constraint: Constraint


class _Solver:
    def __init__(self, module: ModuleOp, keep_stated: bool) -> None:
        self.module = module
        self.chosen: dict[Node, Attribute] = {}
        self.strong: set[Node] = set()  # anchored by a dot or by an explicit layout
        self.preferred: dict[Operation, Attribute] = {}  # by accesses, which may yield
        self.demands: dict[Use, Attribute] = {}
        self.decoded: dict[Use, Attribute] = {}  # where an operand is made before it is converted
        self.handed: dict[Use, Attribute] = {}  # to an op with fixed layouts
        self.leaders: dict[SSAValue, SSAValue] = {}
        self.links: list[_Link] = []
        self.edges: dict[Node, list[tuple[Node, _Link, bool]]] = defaultdict(list)
        self.versions: dict[tuple[SSAValue, Attribute], SSAValue] = {}
        self._fix_layouts()
        self._open(keep_stated)
        self.remat = rematerializable_in(module)
        self.tiles = [value for value in _tiles(module) if value not in self.remat]
        for op in module.walk():
            self._connect(op)
        for link in self.links:
            if (operand := self._operand(link.use)) is not None:
                self.edges[operand].append((link.node, link, True))
                self.edges[link.node].append((operand, link, False))

    def _fix_layouts(self) -> None:
        """Where an op with fixed layouts has none yet, both of its sides take the default one."""
        for op in list(self.module.walk()):
            for value in defined_by(op):
                fixed = _has_fixed_layouts(op) or is_block_pointer(value.type)
                if fixed and (kind := _laid_out(value.type, op)) != value.type:
                    Rewriter.replace_value_with_new_type(value, kind)
            if isinstance(op, tt.FuncOp):
                sides = op.function_type.inputs, op.function_type.outputs
                op.function_type = FunctionType.from_lists(
                    *([_laid_out(kind, op) for kind in side] for side in sides)
                )
            elif _has_fixed_layouts(op):
                encodings = (encoding_of(_laid_out(kind, op)) for kind in op.operand_types)
                self.handed |= {(op, n): found for n, found in enumerate(encodings) if found}

    def _open(self, keep_stated: bool) -> None:
        """Notes what the anchors want, then removes the conversions that are ours to choose."""
        for op in list(self.module.walk()):
            if isinstance(op, ttig.PrefetchOp) and keep_stated:
                replace(op)  # `prefetch` places its own
            elif isinstance(op, tt.ProductOp):
                wanted = enumerate(map(encoding_of, op.operands))
                self.demands |= {(op, n): encoding for n, encoding in wanted if encoding}
                shared = shared_encodings(op, [encoding_of(op.a), encoding_of(op.b)])
                self.decoded |= {(op, n): encoding for n, encoding in shared.items()}
            elif isinstance(op, MemoryOp) and (encoding := encoding_of(op.pointer)):
                is_explicit = keep_stated and not _is_open(op.pointer.owner)
                self.preferred |= {} if is_explicit else {op: encoding}
            elif isinstance(op, DescriptorOp) and not keep_stated:
                tile = op.result if isinstance(op, tt.DescriptorLoadOp) else op.value
                self.preferred |= {op: encoding} if (encoding := encoding_of(tile)) else {}
        conversions = [op for op in self.module.walk() if isinstance(op, ttg.ConvertLayoutOp)]
        for op in [op for op in conversions if not keep_stated or _is_open(op)]:
            replace(op, [op.source])
        for value in _tiles(self.module):
            owner = value.owner
            stays = (
                keep_stated or isinstance(owner, tt.ProductOp) or _has_fixed_layouts(_op_of(value))
            )
            if owner in self.preferred or not stays:
                retype(value, None)

    def _node(self, value: SSAValue) -> SSAValue:
        return self.leaders.get(value, value)

    def _operand(self, use: Use) -> SSAValue | None:
        value = use[0].operands[use[1]]
        return None if value in self.remat else self._node(value)

    def _connect(self, op: Operation) -> None:
        if _has_fixed_layouts(op):
            return
        results = [value for value in op.results if is_tensor(value)]
        uses = [(op, n) for n, value in enumerate(op.operands) if is_tensor(value)]
        if isinstance(op, scf.ForOp | scf.IfOp | scf.WhileOp):
            for setters, values in scf.carried_values(op):
                if is_tensor(values[0]):
                    self.leaders |= dict.fromkeys(values, values[0])
                    self.links += [_Link(use, values[0], SAME) for use in setters]
            return
        self.leaders |= dict.fromkeys(results, results[0]) if results else {}
        if isinstance(op, tt.ProductOp | tt.GatherOp):
            uses = uses[2:3] if isinstance(op, tt.ProductOp) else uses[1:]
        elif isinstance(op, scf.YieldOp | scf.ConditionOp | ttg.ConvertLayoutOp):
            uses = []
        own = results and not (isinstance(op, Op) and op.REDUCES)
        if not (results and results[0] in self.remat):
            self.links += [_Link(use, results[0] if own else op, constraint_of(op)) for use in uses]

    # ---- Choosing ----

    def solve(self) -> None:
        explicit = [(self._node(v), found) for v in self.tiles if (found := encoding_of(v))]
        self.chosen |= dict(explicit)
        self.strong |= set(self.chosen)
        for node, _ in explicit:
            self._propagate(node)
        for use, encoding in (self.demands | self.decoded).items():
            if (node := self._operand(use)) is not None and self._suits(node, encoding, True):
                self._anchor(node, encoding, strong=True)
        nodes: list[Node] = [*map(self._node, self.tiles), *(link.node for link in self.links)]
        wishes: dict[Node | None, Attribute] = {self._operand(u): e for u, e in self.handed.items()}
        nodes.sort(key=lambda n: (-length_of(_example(n)), self._rank(n), n not in wishes))
        for node in nodes:
            if node not in self.chosen:
                encoding = self._preference(node) or wishes.get(node) or self._default(node)
                self._anchor(node, encoding, strong=False)

    def _rank(self, node: Node) -> int:
        if isinstance(node, SSAValue) and isinstance(node.owner, tt.ScanOp):
            return 0
        return 1 if self._preference(node) else 2

    def _preference(self, node: Node) -> Attribute | None:
        owner = node if isinstance(node, Operation) else node.owner
        return self.preferred.get(owner) if isinstance(owner, Operation) else None

    def _default(self, node: Node) -> Attribute:
        shape = shape_of(_example(node))
        owner = node.owner if isinstance(node, SSAValue) else node
        if not isinstance(owner, tt.ScanOp):
            return blocked(_op_of(node), shape)
        alike = (e for op, e in self.preferred.items() if shape_of(op.operands[0]) == shape)
        orders = (encoding.data.order for encoding in alike if isinstance(encoding, BlockedAttr))
        return for_scan(owner, next(orders, range(len(shape))[::-1]))

    def _anchor(self, node: Node, encoding: Attribute, strong: bool) -> None:
        if node not in self.chosen:
            self.chosen[node] = encoding
            if strong:
                self.strong.add(node)
            self._propagate(node)

    def _propagate(self, start: Node) -> None:
        queue = deque([start])
        while queue:
            node = queue.popleft()
            for other, encoding in self._neighbours(node):
                if other not in self.chosen and self._suits(other, encoding, node in self.strong):
                    self.chosen[other] = encoding
                    if node in self.strong:
                        self.strong.add(other)
                    queue.append(other)

    def _neighbours(self, node: Node) -> list[tuple[Node, Attribute]]:
        encoding, found = self.chosen[node], list[tuple[Node, Attribute]]()
        if isinstance(node, tt.ReduceOp) and is_tensor(node.results[0]):
            sliced = SliceAttr(Slice(node.axis, encoding))
            found.append((node.results[0], _compacted(sliced, shape_of(node.results[0]))))
        for other, link, forward in self.edges[node]:
            rewrite_uses = link.constraint.to_result if forward else link.constraint.to_operand
            if other not in self.chosen and (implied := rewrite_uses(encoding)) is not None:
                if isinstance(link.use[0], tt.BroadcastOp):
                    shape = shape_of(_example(other))
                    if not (node in self.strong and _has_vectors(implied, shape)):
                        implied = _compacted(implied, shape)
                found.append((other, implied))
        return found

    def _suits(self, node: Node, encoding: Attribute, strong: bool) -> bool:
        """Whether an access gives up its own layout for this one."""
        preferred, shape = self._preference(node), shape_of(_example(node))
        if preferred is None:
            return True
        if strong:
            # Access planning finds the best way for the rest, in whatever layout.
            load = node.owner if isinstance(node, SSAValue) else None
            gathers = isinstance(load, tt.LoadOp) and not self.remat.issuperset(load.operands)
            return not gathers or layout_for(encoding, shape).length <= MAX_DIRECT_REGISTERS
        along_memory = _lane_dim(encoding, shape) in (None, _lane_dim(preferred, shape))
        return along_memory or layout_for(preferred, shape).length == 1

    # ---- Rewriting ----

    def rewrite(self) -> None:
        wanted = self.demands | self.handed
        for link in self.links:
            if encoding := link.constraint.to_operand(self.chosen[link.node]):
                wanted[link.use] = encoding
        for value in self.tiles:
            self._retype(value)
        for op in list(self.module.walk()):
            if op.results and op.results[0] in self.remat:
                continue
            for n, value in enumerate(op.operands):
                if is_tensor(value):
                    encoding = wanted.get((op, n)) or encoding_of(value) or self._default(value)
                    is_free = isinstance(op, tt.ProductOp) and (op, n) not in wanted
                    if is_free and isinstance(encoding, DotOperandAttr):
                        # An FMA dot reads any layout, but this encoding names another dot.
                        encoding = linear_encoding(layout_for(encoding, shape_of(value)))
                    op.operands[n] = self._version(value, encoding)
        remove_dead(self.module)

    def _retype(self, value: SSAValue) -> None:
        encoding, owner = self.chosen[self._node(value)], value.owner
        if isinstance(owner, tt.ReduceOp):
            define_in(value, SliceAttr(Slice(owner.axis, self.chosen[owner])), encoding)
        else:
            retype(value, encoding)

    def _version(self, value: SSAValue, encoding: Attribute) -> SSAValue:
        """The tile in this encoding, made once, as early as it can be."""
        if encoding_of(value) == encoding:
            return value
        if (value, encoding) not in self.versions:
            op = value.owner
            if value in self.remat and isinstance(op, Operation):
                made = self._rebuilt(op, encoding)
            else:
                made = after(value).insert(ttg.ConvertLayoutOp(value, encoding))
            self.versions[value, encoding] = made.results[0]
        return self.versions[value, encoding]

    def _rebuilt(self, op: Operation, encoding: Attribute) -> Operation:
        result, b = with_encoding(op.results[0], encoding), Builder.before(op)
        if isinstance(op, arith.ConstantOp):
            return b.insert(arith.ConstantOp(op.bits, result))
        inner = constraint_of(op).to_operand(encoding) or encoding
        operands = [self._version(v, inner) if is_tensor(v) else v for v in op.operands]
        return b.insert(
            op.create(
                operands=operands,
                result_types=[result],
                properties=op.properties,
                attributes=op.attributes,
            )
        )


def _tiles(module: ModuleOp) -> list[SSAValue]:
    return [value for op in module.walk() for value in defined_by(op) if is_tensor(value)]


def _op_of(node: Node) -> Operation:
    owner = node.owner if isinstance(node, SSAValue) else node
    op = owner.parent_op() if isinstance(owner, Block) else owner
    assert op is not None
    return op


def _has_fixed_layouts(op: Operation) -> bool:
    """Whether the layouts of an op's tiles are not ours to choose."""
    if isinstance(op, tt.LoadOp | tt.StoreOp):
        return is_block_pointer(op.pointer.type)
    return not isinstance(op, Op) or op.FIXED_LAYOUTS


def _laid_out(kind: Attribute, op: Operation) -> Attribute:
    if isinstance(kind, PointerType) and is_block_pointer(kind):
        return PointerType(_laid_out(kind.pointee, op), kind.space)
    if is_tensor(kind) and encoding_of(kind) is None:
        return with_encoding(kind, blocked(op, shape_of(kind)))
    return kind


def _example(node: Node) -> SSAValue:
    """A tile with the node's shape."""
    return node if isinstance(node, SSAValue) else next(filter(is_tensor, node.operands))


def _is_open(op: object) -> bool:
    """Whether this is a conversion from or to a tile that has no layout yet."""
    return isinstance(op, ttg.ConvertLayoutOp) and not (
        encoding_of(op.source) and encoding_of(op.result)
    )


def _compacted(encoding: Attribute, shape: Shape) -> Attribute:
    """A small tile of row values is worked on by all lanes at once, not by each in turn."""
    layout = layout_for(encoding, shape)
    return (
        encoding if layout.length < 4 or all(layout.lanes) else linear_encoding(layout.compacted())
    )


def _has_vectors(encoding: Attribute, shape: Shape) -> bool:
    """Whether lanes have runs of their own, as of packed columns' scales: quick to load as such."""
    layout = layout_for(encoding, shape)
    return any(layout.lanes) and {1, 2} <= set(layout.registers) and shape[-1] >= 16


def _lane_dim(encoding: Attribute, shape: Shape) -> int | None:
    layout = layout_for(encoding, shape)
    return next((layout.dim_of(bit) for bit in layout.lanes if bit), None)


@dataclass(frozen=True)
class PropagateLayouts(LayoutPass):
    """Spreads the layouts of dots and accesses to all tiles, and converts only where they meet."""

    name = "propagate-layouts"
    keep_stated: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        solver = _Solver(op, self.keep_stated)
        solver.solve()
        solver.rewrite()
