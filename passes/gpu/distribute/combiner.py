"""The combining function of a reduction or a scan, on a lane's registers."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from ....dialects import arith, tt, xe
from ....dialects.builder import Values
from ....dialects.linear import Layout, span
from ....dialects.types import bits_of, is_float
from .exchange import shuffle
from .lanes import Lanes


class Combiner:
    """Works on one vector for each of the op's sources."""

    def __init__(self, op: tt.CombiningOp, lanes: Lanes) -> None:
        self.lanes, self.b, self.block = lanes, lanes.b, op.combiner.block
        simple = arith.ElementwiseOp | arith.ConstantOp | tt.RegionReturnOp
        self.is_elementwise = all(isinstance(inner, simple) for inner in self.block.ops)
        hardware_has_type = bits_of(op.sources[0]) >= (32 if is_float(op.sources[0]) else 8)
        name = op.only_op and op.only_op.mnemonic
        #: The reduction that the hardware has for it, if any.
        self.kind = name if hardware_has_type and name in xe.WarpReduceOp.KINDS else None
        self.commutes = name is not None

    def __call__(self, earlier: Values, later: Values) -> Values:
        b, arguments = self.b, [*earlier, *later]
        if self.is_elementwise:
            return [b.like(value, earlier[0]) for value in self.lanes.run(self.block, arguments)]
        each = [
            self.lanes.run(self.block, group)
            for group in zip(*map(b.scalars, arguments), strict=True)
        ]
        return [b.concat(scalars) for scalars in zip(*each, strict=True)]

    def select(self, condition: SSAValue, if_true: Values, if_false: Values) -> Values:
        return [self.b.select(condition, x, y) for x, y in zip(if_true, if_false, strict=True)]

    def partner(self, values: Values, layout: Layout, bit: int) -> Values:
        """The values of the lane whose elements differ from this one's in `bit`."""
        distance = self.b.constant(1 << layout.lanes.index(bit))
        return [shuffle(self.lanes, value, distance, xor=True) for value in values]

    def is_set(self, layout: Layout, bit: int) -> SSAValue:
        return self.b.compare("ne", self.b.and_(self.lanes.index(layout), bit), 0)

    def split(self, values: Values, layout: Layout, bits: Sequence[int]) -> list[Values]:
        """The part of the tile for each setting of some register bits."""
        rest = layout.without(bits).offsets
        return [
            [self.b.pick(value, [layout.register_at[n | at] for n in rest]) for value in values]
            for at in span(bits)
        ]


def all_gathered_layout(layout: Layout, bits: Sequence[int], use_lanes: bool) -> Layout:
    """Gives every warp the elements that differ in some warp bits, in idle lanes or registers."""
    left = list(bits)
    lanes = tuple(
        left.pop() if use_lanes and left and not basis else basis for basis in layout.lanes
    )
    return Layout(layout.shape, (*left, *layout.registers), lanes, layout.without(bits).warps)
