"""Kernels written in Helion, which generates Triton, and its autotuner."""

import random

import helion
import helion.language as hl
import pytest
import torch
from comparing import TOLERANCE, also_on_bmg, assert_near, on_cpu
from helion.autotuner import LFBOTreeSearch
from helion.autotuner.config_generation import ConfigGeneration
from torch.nn import functional

pytestmark = on_cpu


def axpy(x, y):
    out = torch.empty_like(x)
    for tile in hl.tile(x.size()):
        out[tile] = 2 * x[tile] + y[tile]
    return out


def matmul(a, b):
    out = torch.empty([a.size(0), b.size(1)], dtype=a.dtype, device=a.device)
    for rows, columns in hl.tile(out.size()):
        total = hl.zeros([rows, columns], dtype=torch.float32)
        for depth in hl.tile(a.size(1)):
            total = torch.addmm(total, a[rows, depth], b[depth, columns])
        out[rows, columns] = total.relu()
    return out


def softmax(x):
    out = torch.empty_like(x)
    for rows in hl.tile(x.size(0)):
        out[rows, :] = torch.softmax(x[rows, :], 1)
    return out


def rms_norm(x, weight):
    out = torch.empty_like(x)
    for rows in hl.tile(x.size(0)):
        block = x[rows, :]
        out[rows, :] = block * torch.rsqrt((block * block).mean(1, keepdim=True) + 1e-5) * weight[:]
    return out


def running_sum(x):
    out = torch.empty_like(x)
    for rows in hl.tile(x.size(0)):
        out[rows, :] = torch.cumsum(x[rows, :], 1)
    return out


def add_rows(x, index, count: hl.constexpr):
    out = torch.zeros([count, x.size(1)], dtype=x.dtype, device=x.device)
    for rows, columns in hl.tile(x.size()):
        hl.atomic_add(out, [index[rows], columns], x[rows, columns])
    return out


def attention(q, k, v):
    out, depth = torch.empty_like(q), hl.specialize(q.size(2))
    for heads, queries in hl.tile([q.size(0), q.size(1)]):
        peak = hl.full([heads, queries], float("-inf"), dtype=torch.float32)
        mass = hl.zeros([heads, queries], dtype=torch.float32)
        total = hl.zeros([heads, queries, depth], dtype=torch.float32)
        for keys in hl.tile(k.size(1)):
            scores = hl.dot(q[heads, queries, :], k[heads, keys, :].transpose(1, 2)) * depth**-0.5
            higher = torch.maximum(peak, scores.amax(2))
            weights, decay = torch.exp(scores - higher[:, :, None]), torch.exp(peak - higher)
            mass, peak = mass * decay + weights.sum(2), higher
            total = torch.baddbmm(total * decay[:, :, None], weights.to(v.dtype), v[heads, keys, :])
        out[heads, queries, :] = total / mass[:, :, None]
    return out


def rows_added(x, index, count):
    return x.new_zeros(count, x.size(1)).index_add(0, index, x)


def normal(*shapes, dtype=torch.float32):
    return [torch.randn(shape, dtype=dtype) for shape in shapes]


#: Each kernel's meaning, and what makes its arguments.
KERNELS = {
    axpy: (lambda x, y: 2 * x + y, lambda: normal((37, 80), (37, 80))),
    matmul: (lambda a, b: (a @ b).relu(), lambda: normal((70, 40), (40, 48), dtype=torch.half)),
    softmax: (lambda x: x.softmax(1), lambda: normal((9, 200))),
    rms_norm: (lambda x, w: functional.rms_norm(x, [200], w, 1e-5), lambda: normal((9, 200), 200)),
    running_sum: (lambda x: x.cumsum(1), lambda: normal((9, 100))),
    add_rows: (rows_added, lambda: [*normal((50, 20)), torch.randint(6, (50,)), 6]),
    attention: (
        functional.scaled_dot_product_attention,
        lambda: normal(*[(2, 40, 32)] * 3, dtype=torch.half),
    ),
}
each_kernel = pytest.mark.parametrize("function", KERNELS, ids=lambda function: function.__name__)


def compare(function, **settings):
    reference, make = KERNELS[function]
    arguments = make()
    dtype = arguments[0].dtype
    expected = reference(*[x.double() if getattr(x, "dtype", 0) == dtype else x for x in arguments])
    assert_near(helion.kernel(function, **settings)(*arguments), expected, TOLERANCE[dtype])


@each_kernel
def test_the_default_config(function):
    compare(function, autotune_effort="none")


@also_on_bmg
@pytest.mark.parametrize("indexing", ["pointer", "block_ptr"])
def test_matmul(indexing):
    config = helion.Config(block_sizes=[32, 32, 16], indexing=indexing, l2_groupings=[2])
    compare(matmul, config=config)


@also_on_bmg
def test_a_looped_reduction():
    compare(rms_norm, config=helion.Config(block_sizes=[4], reduction_loops=[64]))


@pytest.mark.wide
@each_kernel
@pytest.mark.parametrize("seed", range(6))
def test_a_random_config(function, seed, monkeypatch):
    """From the space that the tuner searches on a GPU, with descriptors and persistent programs."""
    monkeypatch.setattr("helion._compat._supports_tensor_descriptor", lambda: True)
    monkeypatch.setattr("helion.runtime.get_num_sm", lambda *args, **kwargs: 3)
    random.seed(seed)
    space = helion.kernel(function).bind(tuple(KERNELS[function][1]())).config_spec
    print(config := ConfigGeneration(space).random_config())
    compare(function, config=config)


@pytest.mark.devices("cpu")
def test_the_autotuner():
    """With its defaults: candidates compile in forked processes, and are timed in a spawned one."""
    searches = []

    def search(bound, args, **_):  # in place of its cache, which has no name for a CPU
        sizes = {"initial_population": 6, "copies": 1, "max_generations": 1, "num_neighbors": 20}
        searches.append(LFBOTreeSearch(bound, args, polish_rounds=0, **sizes))
        return searches[-1]

    compare(
        matmul,
        autotuner_fn=search,
        autotune_config_overrides={"pid_type": "flat"},
        autotune_random_seed=0,
        autotune_benchmark_timeout=240,  # which includes importing PyTorch
        autotune_progress_bar=False,
    )
    metrics = searches[0]._autotune_metrics
    assert metrics.num_configs_tested >= 4
    assert metrics.num_compile_failures == metrics.num_accuracy_failures == 0
