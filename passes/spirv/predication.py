"""Makes each lane's mask count in a predicated load: see docs/igc-faults.md.

If IGC finds the address of a one- or two-byte load uniform, it loads once, under the first lane's
mask and with that lane's default. So the rule is: either the address is shown to differ between
lanes, or the mask itself chooses it and the default is a constant.
"""

from collections.abc import Iterator

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...core.errors import InternalError
from ...dialects.locations import error_at
from ...dialects.types import bits_of, i64, length_of
from ..manager import Pass
from .editing import constant, emit, functions_for_igc, made_by
from .samples import Samples


class TieAddressesToMasks(Pass):
    """Gives a null address to the lanes that are masked off. A uniform mask keeps it uniform."""

    name = "tie-addresses-to-masks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for load in list(_unsafe_loads(op)):
            _tie(load)


def check_predication(module: ModuleOp) -> None:
    """Raises an InternalError if the module breaks the rule."""
    for load in _unsafe_loads(module):
        message = f"IGC could give all lanes of {load.name} the first one's mask or default"
        raise error_at(load, InternalError, message)


def _unsafe_loads(module: ModuleOp) -> Iterator[Operation]:
    for function in functions_for_igc(module):
        samples = Samples(function)
        for op in function.walk():
            if op.name != "spirv.PredicatedLoadINTEL":
                continue
            pointer, mask, default = op.operands
            if bits_of(default) * length_of(default) >= 32 or samples.differs(pointer):
                continue
            choice = made_by((made_by(pointer, "Bitcast") or op).operands[0], "Select")
            if not (choice and choice.operands[0] is mask and made_by(default, "Constant")):
                yield op


def _tie(load: Operation) -> None:
    pointer, mask, default = load.operands
    null = emit(load, "ConvertUToPtr", pointer.type, constant(load, 0, i64))
    chosen = emit(load, "Select", pointer.type, mask, pointer, null)
    if (cast := made_by(pointer, "Bitcast")) and cast.decoration:  # it holds the cache controls
        chosen = emit(load, "Bitcast", pointer.type, chosen, decoration=cast.decoration.data)
    load.operands[0] = chosen
    if not made_by(default, "Constant") and (after := load.next_op):
        load.operands[2] = constant(load, 0, default.type)
        merged = emit(after, "Select", default.type, mask, load.results[0], default)
        load.results[0].replace_uses_with_if(merged, lambda use: use.operation is not merged.op)
