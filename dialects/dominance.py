"""Which blocks of a region every path to a block goes through."""

from xdsl.ir import Block


def _successors(block: Block) -> list[Block]:
    return list(block.last_op.successors) if block.last_op else []


def _postorder(entry: Block) -> list[Block]:
    order: list[Block] = []
    seen, stack = {entry}, [(entry, _successors(entry))]
    while stack:
        if not stack[-1][1]:
            order.append(stack.pop()[0])
        elif (block := stack[-1][1].pop()) not in seen and block.parent is entry.parent:
            seen.add(block)
            stack.append((block, _successors(block)))
    return order


def dominator_tree(entry: Block) -> dict[Block, list[Block]]:
    """For each block that can be reached, those that it is the nearest dominator of.

    This is the iterative algorithm of Cooper, Harvey and Kennedy.
    """
    order = _postorder(entry)
    number = {block: n for n, block in enumerate(order)}
    sources: dict[Block, list[Block]] = {block: [] for block in order}
    for block in order:
        for target in _successors(block):
            sources.get(target, []).append(block)
    nearest, changed = {entry: entry}, True
    while changed:
        changed = False
        for block in order[-2::-1]:
            common, *others = [source for source in sources[block] if source in nearest]
            for other in others:
                while common is not other:
                    if number[common] < number[other]:
                        common = nearest[common]
                    else:
                        other = nearest[other]
            changed |= nearest.get(block) is not common
            nearest[block] = common
    tree: dict[Block, list[Block]] = {block: [] for block in order}
    for block in order[:-1]:
        tree[nearest[block]].append(block)
    return tree
