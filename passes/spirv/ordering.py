"""Orders the arithmetic around a DPAS, so that few registers are live at once.

Lowering makes each step for a whole tile before the next. Unpacked operands take several times the
registers of the packed ones, and a scaled sum as many again as the sum. IGC spills them sooner than
reorder so much.
"""

from .graph import BasicBlock, Graph, Node


def _name(node: Node) -> str:
    return str(node.literals[0]) if node.kind == "FunctionCall" else node.kind


def _is_dpas(node: Node) -> bool:
    return "MatrixMultiplyAccumulate" in _name(node)


def _storage_written(node: Node) -> str | None:
    is_store = node.kind in ("Store", "SubgroupBlockWriteINTEL")
    return node.operands[0].type.storage if is_store else None


def _taken_by(node: Node) -> list[Node]:
    """What it hands to the matrix engine, to local memory or to a 2D block store."""
    if _storage_written(node) in ("Workgroup", "Function"):
        return [node.operands[1]]
    if "block_write" in _name(node):
        return [node.operands[-2]]
    first = int(node.kind == "FunctionCall")
    return list(node.operands[first : first + 2]) if _is_dpas(node) else []


def _postponed(block: BasicBlock, movable: set[Node], users: dict[Node, list[Node]]) -> set[Node]:
    """The instructions that serve such values alone, unless they free registers by narrowing."""
    found, taken = set[Node](), {node: _taken_by(node) for node in block.nodes}
    for node in reversed(block.nodes):
        serves = (user in found or node in taken.get(user, ()) for user in users.get(node, ()))
        if node in movable and node in users and all(serves):
            found.add(node)
    inputs = {x for node in found for x in node.operands if x not in found and x.kind != "Constant"}
    outputs = {x for values in taken.values() for x in values if x in found}
    narrows = 3 * sum(x.type.bits for x in outputs) < 2 * sum(x.type.bits for x in inputs)
    return set() if narrows else found


def _reordered(nodes: list[Node], waiting: set[Node]) -> list[Node]:
    """Each waiting node goes just before its first user."""
    order: list[Node] = []

    def place(root: Node) -> None:
        pending = [root]
        while pending:
            if operand := next((x for x in pending[-1].operands if x in waiting), None):
                waiting.remove(operand)
                pending.append(operand)
            else:
                order.append(pending.pop())

    shared = {node.operands[1] for node in nodes if _storage_written(node) == "Workgroup"}
    postponed = frozenset(waiting)
    for node in nodes:
        if node in shared and node in waiting:  # before the barrier, so that no warp waits for it
            waiting.remove(node)
            place(node)
        elif node not in postponed:
            place(node)
    return order


def compute_just_in_time(graph: Graph) -> None:
    if not any(_is_dpas(node) for block in graph.blocks for node in block.nodes):
        return
    live, users = graph.live(), dict[Node, list[Node]]()
    for node in live:
        for operand in node.operands:
            users.setdefault(operand, []).append(node)
    for block in graph.blocks:
        if waiting := _postponed(block, graph.pure_nodes, users):
            block.nodes = _reordered([node for node in block.nodes if node in live], waiting)
