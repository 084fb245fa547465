"""Orders the instructions that unpack a DPAS's operands, so that few registers are live at once.

Lowering makes each step for a whole tile before the next. The unpacked values take several times
the registers of the packed ones, and IGC spills them sooner than reorder so much.
"""

from .graph import BasicBlock, Graph, Node

_DPAS = ("SubgroupMatrixMultiplyAccumulateINTEL", "FunctionCall")
_STORES = ("Store", "SubgroupBlockWriteINTEL")


def _operands_taken(node: Node) -> list[Node]:
    """The values that this hands to the matrix engine, at once or by way of local memory."""
    if node.kind in _STORES and node.operands[0].type.storage == "Workgroup":
        return [node.operands[1]]
    if node.kind not in _DPAS or len(node.operands) < 3:
        return []
    first = int(node.kind == "FunctionCall")
    return list(node.operands[first : first + 2])


def _unpacking(block: BasicBlock, movable: set[Node], users: dict[Node, list[Node]]) -> set[Node]:
    """The instructions that serve such operands alone, if they make more bits than they take."""
    found, taken = set[Node](), {node: _operands_taken(node) for node in block.nodes}
    for node in reversed(block.nodes):
        serves = (user in found or node in taken.get(user, ()) for user in users.get(node, ()))
        if node in movable and node in users and all(serves):
            found.add(node)
    inputs = {x for node in found for x in node.operands if x not in found and x.kind != "Constant"}
    outputs = {x for operands in taken.values() for x in operands if x in found}
    widens = sum(x.type.bits for x in outputs) > sum(x.type.bits for x in inputs)
    return found if widens else set()


def _reordered(nodes: list[Node], waiting: set[Node]) -> list[Node]:
    """Each waiting node goes just before its first user, or the barrier before that user."""
    order: list[Node] = []

    def place(root: Node) -> None:
        pending = [root]
        while pending:
            if operand := next((x for x in pending[-1].operands if x in waiting), None):
                waiting.remove(operand)
                pending.append(operand)
            else:
                order.append(pending.pop())

    rest = [node for node in nodes if node not in waiting]
    before = {node: n for n, node in enumerate(nodes)}
    for n, node in enumerate(rest):
        if node.kind == "ControlBarrier":  # so that no warp waits for another's unpacking
            for value in (x for later in rest[n:] for x in _operands_taken(later)):
                if value in waiting and before[value] < before[node]:
                    waiting.remove(value)
                    place(value)
        place(node)
    return order


def unpack_just_in_time(graph: Graph) -> None:
    blocks = [block for block in graph.blocks if any(node.kind in _DPAS for node in block.nodes)]
    if not blocks:
        return
    live, users = graph.live(), dict[Node, list[Node]]()
    for node in live:
        for operand in node.operands:
            users.setdefault(operand, []).append(node)
    for block in blocks:
        if waiting := _unpacking(block, graph.pure_nodes, users):
            block.nodes = _reordered([node for node in block.nodes if node in live], waiting)
