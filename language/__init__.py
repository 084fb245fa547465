"""`tl`: the language that kernels are written in.

Each builtin is a plain function that emits IR for the kernel being compiled.
"""

# ruff: noqa: F401
# pyright: reportUnusedImport=false

from builtins import slice, tuple

from ..core.dtypes import (
    bfloat16,
    block_type,
    dtype,
    float8e4b8,
    float8e4b15,
    float8e4nv,
    float8e5,
    float8e5b16,
    float16,
    float32,
    float64,
    int1,
    int8,
    int16,
    int32,
    int64,
    pi32_t,
    pointer_type,
    tensor_descriptor_type,
    uint8,
    uint16,
    uint32,
    uint64,
    void,
)
from ..core.dtypes import parse_type as _parse_type
from ..core.limits import MAX_TILE_ELEMENTS as TRITON_MAX_TENSOR_NUMEL
from . import core as core
from . import extra, math, target_info
from . import random as random
from . import standard as standard
from .aggregates import aggregate, aggregate_replace
from .atomics import (
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_load,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_poll,
    atomic_store,
    atomic_xchg,
    atomic_xor,
)
from .constants import (
    PropagateNan,
    condition,
    const,
    constexpr,
    constexpr_function,
    constexpr_type,
    must_use_result,
    range,
    static_range,
    tuple_type,
)
from .debug import (
    assume,
    debug_barrier,
    device_assert,
    device_print,
    expect_zero,
    inline_asm_elementwise,
    max_constancy,
    max_contiguous,
    multiple_of,
    static_assert,
    static_print,
)
from .descriptors import (
    load_tensor_descriptor,
    make_tensor_descriptor,
    store_tensor_descriptor,
    tensor_descriptor,
)
from .dots import dot, dot_scaled
from .math import *  # noqa: F403
from .memory import advance, load, make_block_ptr, store
from .operators import add, cdiv, clamp, maximum, minimum, mul, sub, where
from .random import *  # noqa: F403
from .reductions import (
    argmax,
    argmin,
    associative_scan,
    cumprod,
    cumsum,
    histogram,
    map_elementwise,
    max,
    min,
    reduce,
    reduce_or,
    softmax,
    sum,
    xor_sum,
)
from .shapes import (
    arange,
    broadcast,
    broadcast_to,
    cat,
    expand_dims,
    full,
    gather,
    interleave,
    join,
    num_programs,
    permute,
    program_id,
    ravel,
    reshape,
    split,
    squeeze,
    swizzle2d,
    trans,
    unsqueeze,
    view,
    zeros,
    zeros_like,
)
from .sorting import bitonic_merge, flip, sort, topk
from .tensors import cast, tensor, to_tensor

# Each name above is public, and so are three of the modules.
__all__ = ["extra", "math", "target_info"]
__all__ += [  # pyright: ignore[reportUnsupportedDunderAll]
    name
    for name, value in vars().copy().items()
    if name[0] != "_" and type(value) is not type(math)
]


def str_to_ty(name: object, c: object = None) -> object:
    """The type that a signature spells. `c` is the value of a "constexpr"."""
    if isinstance(name, tuple):
        return tuple_type([str_to_ty(each, c) for each in name], getattr(name, "_fields", None))  # pyright: ignore[reportUnknownArgumentType, reportUnknownVariableType]
    return constexpr_type(c) if name == "constexpr" else _parse_type(str(name))
