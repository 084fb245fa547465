"""The operators of a transformer, ready to call. docs/operators.md describes them."""

from ._attention import attention, attention_scratch_size
from ._indexing import index_select, repeat_interleave, rope
from ._norms import batch_norm, causal_softmax, layer_norm, rms_norm, softmax
from ._pointwise import (
    abs,
    add,
    clip,
    cos,
    gelu,
    masked_fill,
    mul,
    relu,
    remainder,
    sin,
    softplus,
    sub,
    swiglu,
    tanh,
)
from ._products import conv1d, gemm, linear
from ._quantized import linear_int4, linear_int8, quantize, scaled_matmul
from ._routing import topk_router

# fmt: off
__all__ = [
    "abs", "add", "attention", "attention_scratch_size", "batch_norm", "causal_softmax", "clip",
    "conv1d", "cos", "gelu", "gemm", "index_select", "layer_norm", "linear", "linear_int4",
    "linear_int8", "masked_fill", "mul", "quantize", "relu", "remainder", "repeat_interleave",
    "rms_norm", "rope", "scaled_matmul", "sin", "softmax", "softplus", "sub", "swiglu", "tanh",
    "topk_router",
]
# fmt: on
