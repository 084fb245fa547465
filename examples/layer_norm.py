"""Layer normalization and its backward pass.

The gradients of the weight and the bias are sums over all rows. Each program of the backward pass
sums its share of the rows in registers, and adds that to the total with one atomic.
"""

import numpy as np
import xdsl_xpu as triton
import xdsl_xpu.language as tl

EPSILON = tl.constexpr(1e-5)


@triton.jit
def normalized(row, inside, width):
    """A row with mean 0 and variance 1, and the factor that scaled it."""
    values = tl.load(row, mask=inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, values - tl.sum(values) / width, 0.0)
    factor = tl.rsqrt(tl.sum(centred * centred) / width + EPSILON)
    return centred * factor, factor


@triton.jit
def forward_kernel(x, weight, bias, y, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * width + columns, columns < width
    unit, _ = normalized(x + at, inside, width)
    scaled = unit * tl.load(weight + columns, mask=inside) + tl.load(bias + columns, mask=inside)
    tl.store(y + at, scaled, mask=inside)


@triton.jit
def backward_kernel(x, weight, dy, dx, dweight, dbias, rows, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    weights = tl.load(weight + columns, mask=inside, other=0.0)
    weight_sum, bias_sum = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        at = row * width + columns
        unit, factor = normalized(x + at, inside, width)
        gradient = tl.load(dy + at, mask=inside, other=0.0).to(tl.float32)
        weight_sum += gradient * unit
        bias_sum += gradient
        # Shifting or stretching a row changes nothing, so those parts of the gradient drop out.
        gradient *= weights
        ignored = (tl.sum(gradient) + unit * tl.sum(gradient * unit)) / width
        tl.store(dx + at, (gradient - ignored) * factor, mask=inside)
    tl.atomic_add(dweight + columns, weight_sum, mask=inside, sem="relaxed")
    tl.atomic_add(dbias + columns, bias_sum, mask=inside, sem="relaxed")


def forward(x, weight, bias):
    (rows, width), y = x.shape, np.empty_like(x)
    forward_kernel[(rows,)](x, weight, bias, y, width, BLOCK=triton.next_power_of_2(width))
    return y


def backward(x, weight, dy):
    (rows, width), dx = x.shape, np.empty_like(x)
    dweight, dbias = np.zeros((2, width), np.float32)
    arguments = x, weight, dy, dx, dweight, dbias, rows, width
    backward_kernel[(min(rows, 16),)](*arguments, BLOCK=triton.next_power_of_2(width))
    return dx, dweight, dbias


def reference(x, weight, bias):
    centred = x - x.mean(1, keepdims=True)
    return centred / np.sqrt(centred.var(1, keepdims=True) + EPSILON.value) * weight + bias


def main():
    random = np.random.default_rng(0)
    x, dy = random.standard_normal((2, 37, 300), np.float32)
    inputs = x, *random.standard_normal((2, 300), np.float32)
    np.testing.assert_allclose(forward(*inputs), reference(*inputs), atol=1e-5)

    # Each gradient must predict how the loss changes along a random direction.
    for n, gradient in enumerate(backward(x, inputs[1], dy)):
        step = 1e-8 * random.standard_normal(gradient.shape)
        before = [each.astype(np.float64) for each in inputs]
        after = [each + step if m == n else each for m, each in enumerate(before)]
        change = np.sum((reference(*after) - reference(*before)) * dy)
        np.testing.assert_allclose(np.sum(gradient * step), change, rtol=1e-4)
    print(f"layer norm and its three gradients match NumPy on {triton.get_device().name}")


if __name__ == "__main__":
    main()
