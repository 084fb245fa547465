import pytest
import torch
from comparing import check, on_devices
from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
from liger_kernel.ops.fused_linear_cross_entropy import LigerFusedLinearCrossEntropyFunction
from liger_kernel.ops.geglu import LigerGELUMulFunction
from liger_kernel.ops.group_norm import LigerGroupNormFunction
from liger_kernel.ops.jsd import LigerJSDFunction
from liger_kernel.ops.kl_div import LigerKLDivLossFunction
from liger_kernel.ops.layer_norm import LigerLayerNormFunction
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.rope import LigerRopeFunction
from liger_kernel.ops.softmax import LigerSoftmaxFunction
from liger_kernel.ops.swiglu import LigerSiLUMulFunction
from torch.nn import functional

pytestmark = on_devices
ROWS, WIDTH, EPS = 7, 200, 1e-5


@pytest.fixture(params=[torch.float32, torch.bfloat16], ids=["f32", "bf16"])
def randn(request):
    return lambda *shape: torch.randn(shape).to(request.param)


def labels():
    chosen = torch.randint(WIDTH, (ROWS,))
    chosen[2] = -100  # ignored
    return chosen


def test_rms_norm(randn):
    check(
        lambda x, w: LigerRMSNormFunction.apply(x, w, EPS),
        lambda x, w: functional.rms_norm(x, [WIDTH], w, EPS),
        randn(ROWS, WIDTH),
        randn(WIDTH),
    )


def test_layer_norm(randn):
    check(
        lambda x, w, b: LigerLayerNormFunction.apply(x, w, b, EPS),
        lambda x, w, b: functional.layer_norm(x, [WIDTH], w, b, EPS),
        randn(ROWS, WIDTH),
        randn(WIDTH),
        randn(WIDTH),
    )


def test_group_norm(randn):
    check(
        lambda x, w, b: LigerGroupNormFunction.apply(x, w, b, 6, 3, EPS),
        lambda x, w, b: functional.group_norm(x, 3, w, b, EPS),
        randn(2, 6, 50),
        randn(6),
        randn(6),
    )


def test_rope(randn):
    def rotated(q, k, cos, sin):
        return tuple(x * cos + torch.cat([-x[..., 12:], x[..., :12]], -1) * sin for x in (q, k))

    angles = randn(1, ROWS, 12).repeat(1, 1, 2)
    q, k = randn(2, 6, ROWS, 24), randn(2, 3, ROWS, 24)
    check(LigerRopeFunction.apply, rotated, q, k, fixed=(angles.cos(), angles.sin()))


def test_swiglu(randn):
    a, b = randn(2, ROWS, WIDTH)
    check(LigerSiLUMulFunction.apply, lambda a, b: functional.silu(a) * b, a, b)


def test_geglu(randn):
    a, b = randn(2, ROWS, WIDTH)
    check(LigerGELUMulFunction.apply, lambda a, b: functional.gelu(a, approximate="tanh") * b, a, b)


def test_softmax(randn):
    check(LigerSoftmaxFunction.apply, lambda x: x.softmax(-1), randn(ROWS, WIDTH))


def test_cross_entropy(randn):
    check(
        lambda x, y: LigerCrossEntropyFunction.apply(x, y, None)[0],
        functional.cross_entropy,
        randn(ROWS, WIDTH),
        fixed=[labels()],
    )


def test_cross_entropy_weighted_smoothed_and_capped():
    def capped(x, y, w):
        return functional.cross_entropy(3 * (x / 3).tanh(), y, w.double(), label_smoothing=0.1)

    check(
        lambda x, y, w: LigerCrossEntropyFunction.apply(x, y, w, -100, 0.0, 0.1, "mean", 3.0)[0],
        capped,
        torch.randn(ROWS, WIDTH),
        fixed=[labels(), torch.rand(WIDTH) + 0.5],
    )


def test_fused_linear_cross_entropy(randn):
    check(
        lambda x, w, b, y: LigerFusedLinearCrossEntropyFunction.apply(x, w, y, b)[0],
        lambda x, w, b, y: functional.cross_entropy(x @ w.T + b, y),
        randn(ROWS, 48),
        randn(WIDTH, 48) / 8,
        randn(WIDTH),
        fixed=[labels()],
    )


def test_kl_div(randn):
    x, y = randn(2, ROWS, WIDTH)
    check(
        LigerKLDivLossFunction.apply,
        lambda x, y: functional.kl_div(x, y.double(), reduction="batchmean"),
        x.log_softmax(-1),
        fixed=[y.softmax(-1)],
    )


def test_jsd(randn):
    def divergence(log_q, log_p):
        p, q = log_p.double().exp(), log_q.exp()
        middle = (p + q) / 2
        return (p * (p / middle).log() + q * (q / middle).log()).sum() / 2 / ROWS

    x, y = randn(2, ROWS, WIDTH).log_softmax(-1)
    check(LigerJSDFunction.apply, divergence, x, fixed=[y])
