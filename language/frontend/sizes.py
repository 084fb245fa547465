"""A lower bound on the statements that a function grows to, from its syntax alone."""

import ast
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from ..kernel import KernelFunction


class LeastSizes(dict[KernelFunction, int]):
    """Counts only what is translated whatever the arguments are."""

    def __missing__(self, function: KernelFunction) -> int:
        self[function] = 0  # for a recursive call
        nodes = list(ast.walk(function.tree))
        stored = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        local = stored | set(function.arg_names)

        def named(node: ast.expr) -> Any:
            if isinstance(node, ast.Attribute) and isinstance(
                owner := named(node.value), ModuleType
            ):
                return vars(owner).get(node.attr)
            is_global = isinstance(node, ast.Name) and node.id not in local
            return function.captured(node.id) if isinstance(node, ast.Name) and is_global else None

        def calls(node: ast.AST) -> int:
            if isinstance(node, ast.IfExp):
                return calls(node.test) + min(calls(node.body), calls(node.orelse))
            if isinstance(node, ast.BoolOp):
                return calls(node.values[0])
            if isinstance(node, ast.ListComp | ast.GeneratorExp | ast.Assert | ast.Lambda):
                return 0
            callee = named(node.func) if isinstance(node, ast.Call) else None
            own = self[callee] if isinstance(callee, KernelFunction) else 0
            return own + sum(map(calls, ast.iter_child_nodes(node)))

        def size(statements: Sequence[ast.stmt]) -> int:
            total = 0
            for each in statements:
                if isinstance(each, ast.If):
                    total += 1 + calls(each.test) + min(size(each.body), size(each.orelse))
                elif isinstance(each, ast.While):
                    total += 1 + size(each.body)
                elif isinstance(each, ast.For):
                    is_rolled = ast.unparse(each.iter).startswith(("range(", "tl.range("))
                    total += 1 + (size(each.body) if is_rolled else 0)
                else:
                    total += 1 + calls(each)
                if any(isinstance(inner, ast.Return) for inner in ast.walk(each)):
                    break
            return total

        self[function] = size(function.tree.body)
        return self[function]
