"""Which blocks of a region every path to a block goes through."""

from xdsl.ir import Block


def _successors(block: Block) -> list[Block]:
    targets = block.last_op.successors if block.last_op else ()
    return [target for target in targets if target.parent is block.parent]


def _reverse_postorder(entry: Block) -> list[Block]:
    seen, finished = {entry}, list[Block]()
    stack = [(entry, iter(_successors(entry)))]
    while stack:
        if (target := next(stack[-1][1], None)) is None:
            finished.append(stack.pop()[0])
        elif target not in seen:
            seen.add(target)
            stack.append((target, iter(_successors(target))))
    return finished[::-1]


def immediate_dominators(entry: Block) -> dict[Block, Block]:
    """Of the reachable blocks, in reverse postorder. The entry stands for its own.

    This is the iterative algorithm of Cooper, Harvey and Kennedy.
    """
    order = _reverse_postorder(entry)
    number = {block: n for n, block in enumerate(order)}
    sources: dict[Block, list[Block]] = {block: [] for block in order}
    for block in order:
        for target in _successors(block):
            sources[target].append(block)
    nearest, changed = {entry: entry}, True
    while changed:
        changed = False
        for block in order[1:]:
            common, *others = [source for source in sources[block] if source in nearest]
            for other in others:
                while common is not other:
                    if number[common] > number[other]:
                        common = nearest[common]
                    else:
                        other = nearest[other]
            changed |= nearest.get(block) is not common
            nearest[block] = common
    return nearest
