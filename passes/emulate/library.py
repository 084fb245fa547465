"""The functions that emulation adds to a module, and the check of run-time rules among them."""

from collections.abc import Callable, Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ...core.errors import UnsupportedError
from ...core.targets import Feature
from ...dialects import tt, xe
from ...dialects.builder import Builder, Values
from ...dialects.locations import error_at
from ...dialects.module import lanes_of, target_of
from ...dialects.types import i32
from ..spirv import Failures, record_failure

#: Builds whether a rule holds in this lane, from the values that it is about.
Rule = Callable[[Builder, Values], SSAValue]

_EVERY_LANE = "every lane of the warp must take part"
_SAME_OPERANDS = "every lane must give the same address, sizes and coordinates"


class Library:
    def __init__(self, module: ModuleOp) -> None:
        self.target, self.lanes = target_of(module), lanes_of(module)
        self.failures = Failures(module)
        self._module = module
        self._functions: dict[str, tt.FuncOp] = {}

    def unsupported(self, op: Operation, what: str) -> UnsupportedError:
        return error_at(op, UnsupportedError, f"{self.target.spec} has no {what}")

    def require(self, op: Operation, feature: Feature, what: str) -> None:
        if not self.target.has(feature):
            raise self.unsupported(op, what)

    def call(
        self, b: Builder, name: str, arguments: Values, body: Callable[..., Values | None]
    ) -> Values:
        """Calls the function of this name. `body(builder, *parameters)` builds it, once."""
        if name not in self._functions:
            block = Block(arg_types=[value.type for value in arguments])
            inner = Builder(block)
            results = body(inner, *block.args) or ()
            inner.insert(tt.ReturnOp(*results))
            types = [value.type for value in results]
            self._functions[name] = tt.FuncOp(f"emulated.{name}", block, types, "private")
            self._module.body.block.add_op(self._functions[name])
        return b.insert(tt.CallOp(self._functions[name], arguments)).results

    def fail_if(self, b: Builder, broken: SSAValue, status: SSAValue, number: SSAValue) -> None:
        b.branch(broken, lambda: self.call(b, "fail", [status, number], record_failure))

    def report(self, b: Builder, what: str, rules: Mapping[str, Rule]) -> Values:
        """What `check` needs to report a broken rule at the builder's location."""
        messages = [f"{what}: {rule}" for rule in (_EVERY_LANE, _SAME_OPERANDS, *rules)]
        return self.failures.status, b.constant(self.failures.number(messages, b.location))

    def check(
        self, b: Builder, name: str, report: Values, uniform: Values, rules: Mapping[str, Rule]
    ) -> SSAValue:
        """Whether the whole warp is here, agrees on `uniform`, and keeps the rules about those."""

        def body(b: Builder, status: SSAValue, first: SSAValue, *values: SSAValue) -> Values:
            present = b.value(xe.WarpReduceOp("addi", b.constant(1), self.lanes))
            holds = [b.compare("eq", present, self.lanes), _agree(b, values)]
            holds += [rule(b, values) for rule in rules.values()]
            broken = b.constant(len(holds))
            for number, held in reversed(list(enumerate(holds))):
                broken = b.select(held, broken, number)
            broken = b.value(xe.WarpReduceOp("minsi", broken, self.lanes))
            kept = b.compare("eq", broken, len(holds))
            self.fail_if(b, b.not_(kept), status, b.add(first, broken))
            return [b.resize(kept, i32, False)]

        return b.compare("ne", self.call(b, name, [*report, *uniform], body)[0], 0)


def _agree(b: Builder, values: Sequence[SSAValue]) -> SSAValue:
    same = [b.compare("eq", v, b.value(xe.ShuffleOp(v, b.constant(0)))) for v in values]
    return b.all(*same) or b.compare("eq", b.constant(0), 0)


def multiple_of(b: Builder, value: SSAValue, power_of_two: int) -> SSAValue:
    return b.compare("eq", b.and_(value, power_of_two - 1), 0)
