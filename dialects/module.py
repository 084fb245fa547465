"""What a module's attributes say about how it is compiled and launched."""

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, i32
from xdsl.ir import Operation

from ..core.targets import Target, find_target

TARGET = "xe.target"
NUM_WARPS = "ttg.num-warps"
CHOOSE_WARPS = "xe.choose-warps"  # their number is not settled, and no tile has a layout
THREADS_PER_WARP = "ttg.threads-per-warp"
NUM_STAGES = "xe.num-stages"
SHARED = "ttg.shared"  # bytes of local memory
REGISTERS = "xe.registers"  # 128 or 256; absent if the driver chooses
NO_FP_FUSION = "xe.no-fp-fusion"
EMULATED = "xe.emulated"
LAUNCH = "xe.launch"  # the JSON of a `LaunchFacts`, if the module is compiled for that launch
CONDITIONS = "xe.conditions"  # the JSON of each `Condition` that the code was compiled under


def module_of(op: Operation) -> Operation:
    while not isinstance(op, ModuleOp) and (parent := op.parent_op()) is not None:
        op = parent
    return op


def target_of(op: Operation) -> Target:
    """The target of the module around `op`. IR that names none is for pvc."""
    spec = module_of(op).attributes.get(TARGET)
    return find_target(spec.data if isinstance(spec, StringAttr) else "pvc")


def setting(op: Operation, key: str, default: int = 0) -> int:
    found = module_of(op).attributes.get(key)
    return found.value.data if isinstance(found, IntegerAttr) else default


def set_setting(op: Operation, key: str, value: int) -> None:
    module_of(op).attributes[key] = IntegerAttr(value, i32)


def warps_of(op: Operation) -> int:
    return setting(op, NUM_WARPS, 4 if target_of(op).is_gpu else 1)


def lanes_of(op: Operation) -> int:
    return setting(op, THREADS_PER_WARP, target_of(op).lanes)
