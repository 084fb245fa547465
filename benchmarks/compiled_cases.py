"""What `compiled.py` times. Each case gives a function to compile, and how a step calls it."""

import torch
import torch.nn.functional as F
from torch import nn, randn


def inference(function, *arguments):
    def step(compiled):
        with torch.no_grad():
            return compiled(*arguments)

    return function, step


def training(loss_of, parameters, *arguments):
    """A step gives the gradients. No optimizer runs, so every step does the same."""
    parameters = list(parameters)
    return loss_of, lambda compiled: torch.autograd.grad(compiled(*arguments), parameters)


def tiny(size):
    return inference(lambda x, y: (x * y + 1).relu(), randn(size(64)), randn(size(64)))


def pointwise(size):
    x, bias, gate = randn(size(1024), 2048), randn(2048), randn(size(1024), 2048)
    return inference(lambda x, bias, gate: F.gelu(x + bias) * gate.sigmoid(), x, bias, gate)


def softmax(size):
    scores, hidden = randn(size(8), 512, 512), torch.ones(512, 512, dtype=torch.bool).triu(1)
    return inference(lambda x, m: (x / 8).masked_fill(m, -torch.inf).softmax(-1), scores, hidden)


def rms_norm(size):
    x, residual, weight = randn(size(1024), 2048), randn(size(1024), 2048), randn(2048)
    return inference(lambda x, r, w: F.rms_norm(x + r, (2048,), w, 1e-6), x, residual, weight)


def column_variance(size):
    return inference(lambda x: torch.var_mean(x, 0), randn(size(2048), 1024))


def cross_entropy(size):
    logits, labels = randn(size(256), 8000, requires_grad=True), torch.randint(8000, (size(256),))
    return training(F.cross_entropy, [logits], logits, labels)


def index_add(size):
    total, rows, index = (
        randn(1000, 256),
        randn(size(4096), 256),
        torch.randint(1000, (size(4096),)),
    )
    return inference(lambda t, i, x: t.index_add(0, i, x * 0.5), total, index, rows)


def mlp(size):
    layers = nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256), nn.LayerNorm(256)
    return inference(nn.Sequential(*layers), randn(size(64), 256))


def convolutions(size):
    def block(channels, width):
        return nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()

    layers = *block(3, 16), nn.MaxPool2d(2), *block(16, 32), nn.AdaptiveAvgPool2d(1)
    return inference(nn.Sequential(*layers).eval(), randn(size(8), 3, 64, 64))


def transformer_step(size):
    words, width, length = 1000, 128, 64
    layer = nn.TransformerEncoderLayer(width, 4, 4 * width, 0.0, "gelu", batch_first=True)
    encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    model = nn.Sequential(nn.Embedding(words, width), encoder, nn.Linear(width, words))
    tokens, labels = torch.randint(words, (2, size(8), length))

    def loss_of(tokens, labels):
        return F.cross_entropy(model(tokens).flatten(0, 1), labels.flatten())

    return training(loss_of, model.parameters(), tokens, labels)


#: Each takes a function that scales one of its sizes.
CASES = {
    case.__name__: case
    for case in (
        *(tiny, pointwise, softmax, rms_norm, column_variance),
        *(cross_entropy, index_add, mlp, convolutions, transformer_step),
    )
}
