"""Shows that a value differs between lanes, by computing it for two of them on sample inputs.

No compiler can then prove it uniform, however it simplifies the arithmetic.
"""

# The operators and lambdas of the tables all take and give integers.
# pyright: reportUnknownLambdaType=false, reportUnknownMemberType=false
# pyright: reportUnknownArgumentType=false, reportUnknownVariableType=false

import operator
from collections.abc import Callable, Sequence
from zlib import crc32

from xdsl.ir import Block, BlockArgument, SSAValue

from ...dialects import spirv
from ...dialects.arith import signed
from ...dialects.module import lanes_of
from ...dialects.types import bits_of

_Function = Callable[..., int]
_ORDERS: dict[str, _Function] = {
    **{"LessThan": operator.lt, "LessThanEqual": operator.le},
    **{"GreaterThan": operator.gt, "GreaterThanEqual": operator.ge},
}
_ON_UNSIGNED: dict[str, _Function] = {
    **dict.fromkeys(["IAdd", "PtrAccessChain", "InBoundsPtrAccessChain"], operator.add),
    **dict.fromkeys(["UConvert", "Bitcast", "ConvertUToPtr", "ConvertPtrToU"], int),
    **dict.fromkeys(["BitwiseAnd", "LogicalAnd"], operator.and_),
    **dict.fromkeys(["BitwiseOr", "LogicalOr"], operator.or_),
    **dict.fromkeys(["IEqual", "LogicalEqual"], operator.eq),
    **dict.fromkeys(["INotEqual", "LogicalNotEqual"], operator.ne),
    **{"ISub": operator.sub, "IMul": operator.mul, "BitwiseXor": operator.xor},
    **{"ShiftLeftLogical": operator.lshift, "ShiftRightLogical": operator.rshift},
    **{"UDiv": operator.floordiv, "UMod": operator.mod, "CL.u_min": min, "CL.u_max": max},
    **{f"U{name}": order for name, order in _ORDERS.items()},
    "Select": lambda condition, x, y: x if condition else y,
}
_ON_SIGNED: dict[str, _Function] = {
    "SConvert": int,
    "ShiftRightArithmetic": operator.rshift,
    "CL.s_abs": int.__abs__,
    "CL.s_min": min,
    "CL.s_max": max,
    **{f"S{name}": order for name, order in _ORDERS.items()},
    "SDiv": lambda x, y: abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1),
    "SRem": lambda x, y: abs(x) % abs(y) * (1 if x >= 0 else -1),
}
COMPUTED = _ON_UNSIGNED.keys() | _ON_SIGNED.keys()
#: These give something arbitrary that follows their first operand. All others count as uniform.
_ARBITRARY = ("Load", "PredicatedLoad", "CompositeExtract", "ConvertF", "Atomic")
#: The first program and warp, with large sizes: few masks and clamps then hide a lane's offset.
_PARAMETER = 0x4D30
_BUILT_INS = {"WorkgroupId": 0, "SubgroupId": 0}

Sample = tuple[int, int]  # the bits in the first lane, and in the last


class Samples:
    def __init__(self, function: spirv.FunctionOp) -> None:
        self._last_lane = lanes_of(function) - 1
        self._known: dict[SSAValue, Sample] = {}
        #: A phi is sampled on its first edge, which is never a loop's way back.
        self._entries: dict[Block, Sequence[SSAValue]] = {}
        for block in function.body.blocks:
            if (branch := block.last_op) and branch.name == "spirv.Branch":
                self._entries.setdefault(branch.successors[0], branch.operands)

    def differs(self, value: SSAValue) -> bool:
        pending = [value]
        while pending:
            inputs = self._inputs(pending[-1])
            if missing := [each for each in inputs if each not in self._known]:
                pending += missing
            else:
                made = pending.pop()
                self._known[made] = self._sample(made, inputs)
        return len(set(self._known[value])) > 1

    def _inputs(self, value: SSAValue) -> Sequence[SSAValue]:
        if isinstance(value, BlockArgument):
            return self._entries.get(value.block, ())[value.index : value.index + 1]
        op = value.owner
        assert isinstance(op, spirv.InstructionOp)
        if op.kind in COMPUTED:
            return op.operands
        return op.operands[:1] if op.kind.startswith(_ARBITRARY) else ()

    def _sample(self, value: SSAValue, inputs: Sequence[SSAValue]) -> Sample:
        samples = [self._known[each] for each in inputs]
        if not isinstance(op := value.owner, spirv.InstructionOp):
            return samples[0] if samples else (_PARAMETER, _PARAMETER)
        literal = op.literals.data[0] if op.literals else 0
        if op.kind == "Constant":
            return int(literal), int(literal)
        if op.kind == "BuiltIn":
            if literal == "SubgroupLocalInvocationId":
                return 0, self._last_lane
            number = _BUILT_INS.get(str(literal), _PARAMETER)
            return number, number
        if op.kind == "Load" and getattr(inputs[0].owner, "kind", "") == "BuiltIn":
            return samples[0]
        first, last = (compute(op, inputs, [each[n] for each in samples]) for n in range(2))
        return first, last


def _width(value: SSAValue) -> int:
    return 64 if isinstance(value.type, spirv.PointerType) else bits_of(value)


def compute(op: spirv.InstructionOp, inputs: Sequence[SSAValue], bits: list[int]) -> int:
    if op.kind.endswith(("Div", "Mod", "Rem")) and bits[1:] == [0]:
        return 0
    if op.kind in _ON_UNSIGNED:
        found = _ON_UNSIGNED[op.kind](*bits)
    elif op.kind in _ON_SIGNED:
        found = _ON_SIGNED[op.kind](*map(signed, bits, map(_width, inputs)))
    else:
        found = 0 if bits == [0] else crc32(repr(bits).encode()) >> 20
    return found & (1 << _width(op.results[0])) - 1
