"""Operators from PyTorch's own `op_db`, compiled, against eager: forward and backward."""

import pytest
import torch
import xdsl_xpu
from compiling import compiled, with_gradients
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_unflatten

OPERATORS = {op.full_name: op for op in op_db}
SAMPLES = 2  # for each operator: the largest, and one from the middle

#: The first thirty also run as Xe machine code. Not here are operators that Inductor leaves to
#: PyTorch, such as grid_sample, and avg_pool2d, whose samples its own lowering refuses.
NAMES = """
    add div.floor_rounding pow remainder atan2 erfinv lgamma tanh expm1 lerp where cat flip roll
    gather index_add scatter_reduce.amax argmax var_mean logsumexp cumsum sort searchsorted softmax
    nn.functional.layer_norm nn.functional.gelu nn.functional.embedding nn.functional.max_pool2d
    nn.functional.cross_entropy nn.functional.interpolate.bilinear

    abs acos acosh addcdiv addcmul addr all amax amin aminmax angle any argmin argsort asin asinh
    atan atanh bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor
    bucketize ceil clamp clamp_max clamp_min constant_pad_nd copysign cos cosh count_nonzero cross
    cummax cumprod deg2rad diag diag_embed diagonal_scatter diff digamma dist div.no_rounding_mode
    div.trunc_rounding eq erf erfc exp exp2 floor floor_divide fmax fmin fmod frac frexp ge
    gradient gt heaviside hypot i0 index_copy index_fill index_put index_select isfinite isinf isnan
    kron ldexp le linalg.vector_norm log log10 log1p log2 log_softmax logaddexp logcumsumexp
    logical_and logical_not logical_or logical_xor logit lt masked.mean masked.softmax masked_fill
    max.reduction_with_dim maximum mean min.reduction_no_dim minimum mul nan_to_num nanmean nansum
    ne neg nextafter norm outer prod reciprocal renorm repeat rot90 round rsqrt rsub scatter
    scatter_add scatter_reduce.sum select_scatter sgn sigmoid sign signbit sin sinc sinh
    slice_scatter special.bessel_j0 special.entr special.erfcx special.i1 special.log_ndtr
    special.ndtr special.xlog1py sqrt square stack std sub sum take_along_dim tan tile trace
    trapezoid tril triu trunc unfold_copy var xlogy
    nn.functional.adaptive_avg_pool2d nn.functional.batch_norm
    nn.functional.binary_cross_entropy_with_logits nn.functional.celu
    nn.functional.cosine_similarity nn.functional.elu nn.functional.glu
    nn.functional.group_norm nn.functional.hardsigmoid nn.functional.hardswish
    nn.functional.hardtanh nn.functional.huber_loss nn.functional.instance_norm
    nn.functional.interpolate.nearest nn.functional.kl_div nn.functional.l1_loss
    nn.functional.leaky_relu nn.functional.logsigmoid nn.functional.mish nn.functional.mse_loss
    nn.functional.nll_loss nn.functional.normalize nn.functional.pad.reflect
    nn.functional.pixel_shuffle nn.functional.prelu nn.functional.relu nn.functional.rms_norm
    nn.functional.selu nn.functional.silu nn.functional.smooth_l1_loss nn.functional.softplus
    nn.functional.softsign nn.functional.unfold
""".split()  # noqa: SIM905
CASES = [(name, "cpu") for name in NAMES]
CASES += [(name, place) for name in NAMES[:30] for place in ("simulate:pvc", "simulate:dg2")]


def samples_of(op):
    dtype = torch.float32 if op.supports_dtype(torch.float32, "cpu") else torch.int32
    needs_grad = op.supports_autograd and dtype.is_floating_point
    found = []
    for sample in op.sample_inputs("cpu", dtype, requires_grad=needs_grad):
        leaves, shape = tree_flatten((sample.input, sample.args, sample.kwargs))
        found.append((sum(x.numel() for x in leaves if torch.is_tensor(x)), leaves, shape))
    found.sort(key=lambda each: -each[0])
    return [found[n] for n in sorted({len(found) * k // (SAMPLES + 1) for k in range(SAMPLES)})]


@pytest.mark.parametrize(("name", "place"), CASES)
def test_an_operator(name, place):
    op, samples = OPERATORS[name], samples_of(OPERATORS[name])

    def function(*tensors):
        """All samples in one graph, which takes less time than a graph for each."""
        rest, results = list(tensors), []
        for _, leaves, shape in samples:
            filled = [rest.pop(0) if torch.is_tensor(x) else x for x in leaves]
            first, args, kwargs = tree_unflatten(filled, shape)
            results.append(op.op(first, *args, **kwargs))
        return results

    torch.compiler.reset()
    inputs = [x for _, leaves, _ in samples for x in leaves if torch.is_tensor(x)]

    def copies():  # an operator may change an argument, as batch_norm does
        return [x.detach().clone().requires_grad_(x.requires_grad) for x in inputs]

    with xdsl_xpu.use_device(place), xdsl_xpu.profile() as seen:
        found = with_gradients(compiled(function), copies())
    expected = with_gradients(function, copies())
    # Its samples hold 10,000, whose rounding of 0.001 goes into an exponent of the gradient.
    bound = 5e-3 if name == "logcumsumexp" else 1e-4
    torch.testing.assert_close(found, expected, rtol=bound, atol=bound, equal_nan=True)
    assert {launch.device for launch in seen.launches} == {place}
