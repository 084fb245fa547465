"""Makes a failing kernel small: drops its effects, then cuts its computations short."""

import numpy as np
from fuzz_checks import interpreted
from xdsl_xpu.core.errors import TritonError
from xdsl_xpu.dialects import arith, tt
from xdsl_xpu.dialects.builder import Builder
from xdsl_xpu.dialects.text import parse_module, print_module
from xdsl_xpu.dialects.types import is_float, is_integer
from xdsl_xpu.passes.rewriting import replace
from xdsl_xpu.passes.tile.redundancy import remove_unneeded

_EFFECTS = tt.StoreOp | tt.DescriptorStoreOp | tt.AtomicOp


def _drop_effect(op):
    if isinstance(op, _EFFECTS) and not any(result.uses for result in op.results):
        op.parent.erase_op(op)
        return True
    return False


def _use_operand(position):
    def edit(op):
        alike = [x for x in op.operands if len(op.results) == 1 and x.type == op.results[0].type]
        if position < len(alike):
            replace(op, [alike[position]])
        return position < len(alike)

    return edit


def _use_constant(op):
    if isinstance(op, arith.ConstantOp) or not op.results:
        return False
    if not all(is_integer(x) or is_float(x) for x in op.results):
        return False
    replace(op, [Builder.before(op).constant(1, x.type) for x in op.results])
    return True


def _refuse_collisions(value, held):
    """If two elements of a store have one address, either may stay."""
    if any(isinstance(use.operation, tt.StoreOp) for use in value.uses):
        addresses = getattr(held, "addresses", ())
        if len(np.unique(addresses)) < np.size(addresses):
            raise TritonError("a store collides with itself")


def _edited(module, position, edit):
    copy = module.clone()
    if edit is not None and not edit(list(copy.walk())[position]):
        return None
    remove_unneeded(copy)
    try:
        interpreted(copy, check_races=True, observer=_refuse_collisions)
    except TritonError:
        return None
    return copy


def shrink(text, fails, tries=150):
    """Asks `fails(text)` at most so many times."""
    module = _edited(parse_module(text, "kernel.mlir"), 0, None)
    if module is None or not fails(print_module(module)):
        return text
    for edits in [_drop_effect], [_use_constant, _use_operand(0), _use_operand(1)]:
        from_end = 1
        while tries and from_end < (count := len(list(module.walk()))) - 1:
            for edit in edits:
                if tries and (smaller := _edited(module, count - from_end, edit)):
                    tries -= 1
                    if fails(print_module(smaller)):
                        module = smaller
                        break
            from_end += 1
    return print_module(module)
