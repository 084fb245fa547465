"""Generates text from a Llama-family model, with every tensor operation in our kernels.

pip install "xdsl-xpu[llama]"
python examples/llama.py "Why is the sky blue?" [--model NAME_OR_FOLDER] [--int4]
"""

import argparse
import json
import sys
import time
from pathlib import Path

import ml_dtypes  # noqa: F401 (gives NumPy the bfloat16 that most checkpoints are in)
import numpy as np
import xdsl_xpu as triton
import xdsl_xpu.language as tl
from safetensors.numpy import load_file
from xdsl_xpu import ops

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
INT4_GROUP = 32


@triton.jit
def argmax(x, out, n, BLOCK: tl.constexpr):
    best, place = -float("inf"), 0
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        part = tl.load(x + at, at < n, -float("inf")).to(tl.float32)
        top = tl.max(part)
        if top > best:
            best, place = top, tl.min(tl.where(part == top, at, n))
    tl.store(out, place)


def placed(array):
    """The CPU works on NumPy's arrays where they lie. A GPU gets its own copy."""
    return triton.to_device(array) if triton.get_device().target.is_gpu else array


class Linear:
    def __init__(self, weight, int4):
        self.weight = ops.quantize(weight, "int4", INT4_GROUP) if int4 else weight
        self.int4 = int4

    def __call__(self, x, out=None):
        if self.int4:
            return ops.linear_int4(x, *self.weight, INT4_GROUP, out=out)
        return ops.linear(x, self.weight, out=out)

    def add_to(self, total, x):
        if self.int4:
            ops.add(total, self(x), out=total)
        else:
            ops.gemm(x, self.weight.T, total, beta=1, out=total)


def frequencies(config, depth):
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    theta = rope.get("rope_theta", config.get("rope_theta", 1e4))
    plain = theta ** -(np.arange(0, depth, 2) / depth)
    match rope.get("rope_type", rope.get("type", "default")):
        case "default":
            return plain
        case "linear":
            return plain / rope["factor"]
        case "llama3":  # slow waves are stretched, fast ones are kept, and the rest is between
            turns = rope["original_max_position_embeddings"] * plain / (2 * np.pi)
            ends = rope["low_freq_factor"], rope["high_freq_factor"]
            return plain * np.interp(turns, ends, (1 / rope["factor"], 1))
        case other:
            raise ValueError(f"the rope type {other!r} is not supported")


class Llama:
    def __init__(self, folder, dtype="float32", int4=False):
        self.config = config = json.loads((Path(folder) / "config.json").read_text())
        needs = {"model_type": "llama", "hidden_act": "silu", "attention_bias": 0, "mlp_bias": 0}
        for key, value in needs.items():
            if config.get(key, value) != value:
                raise ValueError(f"a model with {key} = {config[key]!r} is not supported")
        self.dtype, self.eps = np.dtype(dtype), config["rms_norm_eps"]
        self.heads = config["num_attention_heads"]
        self.key_heads = config.get("num_key_value_heads") or self.heads
        self.depth = config.get("head_dim") or config["hidden_size"] // self.heads

        stored = {}
        for path in sorted(Path(folder).glob("model*.safetensors")):
            stored |= load_file(path)
        if not stored:
            raise ValueError(f"{folder} has no weights in safetensors")

        def weight(prefix, *names):
            """Matrices that take the same input are stacked, to share a launch."""
            parts = [stored.pop(f"{prefix}{name}.weight").astype(self.dtype) for name in names]
            return placed(np.concatenate(parts))

        def layer(prefix):
            return (
                weight(prefix, "input_layernorm"),
                Linear(weight(prefix, "self_attn.q_proj"), int4),
                Linear(weight(prefix, "self_attn.k_proj", "self_attn.v_proj"), int4),
                Linear(weight(prefix, "self_attn.o_proj"), int4),
                weight(prefix, "post_attention_layernorm"),
                Linear(weight(prefix, "mlp.up_proj", "mlp.gate_proj"), int4),
                Linear(weight(prefix, "mlp.down_proj"), int4),
            )

        self.layers = [layer(f"model.layers.{n}.") for n in range(config["num_hidden_layers"])]
        self.embedding, self.norm = weight("model.", "embed_tokens"), weight("model.", "norm")
        is_tied = "lm_head.weight" not in stored
        self.head = Linear(self.embedding if is_tied else weight("", "lm_head"), int4)

    def start(self, length):
        """Makes room for so many tokens."""
        angles = np.outer(np.arange(length), frequencies(self.config, self.depth))
        self.tables = [placed(f(angles).astype(np.float32)) for f in (np.sin, np.cos)]
        self.positions = placed(np.arange(length, dtype=np.int32))
        shape = len(self.layers), length, 2 * self.key_heads * self.depth
        self.cache, self.seen = placed(np.zeros(shape, self.dtype)), 0

    def logits(self, tokens):
        """Takes the next tokens, and scores the one after them."""
        count, start, end = len(tokens), self.seen, self.seen + len(tokens)
        turn = self.positions[start:end], *self.tables, "neox"
        x = ops.index_select(self.embedding, 0, tokens)
        mixed = placed(np.empty((1, count, self.heads, self.depth), self.dtype))
        for n, (norm, to_q, to_kv, to_x, mlp_norm, widen, narrow) in enumerate(self.layers):
            normal = ops.rms_norm(x, norm, self.eps)
            q = to_q(normal).reshape(1, count, self.heads, self.depth)
            to_kv(normal, out=self.cache[n, start:end])
            cache = self.cache[n].reshape(1, -1, 2, self.key_heads, self.depth)
            k, v = cache[:, :end, 0], cache[:, :end, 1]
            for fresh in (q, k[:, start:]):
                ops.rope(fresh, *turn, out=fresh)
            by_head = [a.transpose(0, 2, 1, 3) for a in (q, k, v, mixed)]
            ops.attention(*by_head[:3], causal=True, out=by_head[3])
            to_x.add_to(x, mixed.reshape(count, -1))

            both = widen(ops.rms_norm(x, mlp_norm, self.eps)).reshape(count, 2, -1)
            narrow.add_to(x, ops.swiglu(both[:, 0], both[:, 1]))
        self.seen = end
        return self.head(ops.rms_norm(x[count - 1], self.norm, self.eps))

    def generate(self, prompt, most):
        """Yields the likeliest token, again and again."""
        self.start(len(prompt) + most)
        tokens = placed(np.array(prompt, np.int32))
        for _ in range(most):
            logits, tokens = self.logits(tokens), tokens[:1]
            argmax[1,](logits, tokens, len(logits), BLOCK=2048)
            yield int(np.asarray(tokens)[0])


def fetch(model):
    """The folder of a model, which may be a name on Hugging Face."""
    from huggingface_hub import snapshot_download

    files = ["*.json", "*.jinja", "model*.safetensors", "merges.txt", "tokenizer.model"]
    return model if Path(model).is_dir() else snapshot_download(model, allow_patterns=files)


def encode(tokenizer, text):
    if not tokenizer.chat_template:
        return tokenizer.encode(text)
    chat = [{"role": "user", "content": text}]
    text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    return tokenizer.encode(text, add_special_tokens=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", nargs="?", default="Why is the sky blue?")
    parser.add_argument(
        "--model", default=DEFAULT_MODEL, help="a name on Hugging Face, or a folder"
    )
    parser.add_argument("--tokens", type=int, default=64, help="the most to generate")
    parser.add_argument("--dtype", default="float32", choices=["float32", "float16", "bfloat16"])
    parser.add_argument("--int4", action="store_true", help="quantize the weights to four bits")
    options = parser.parse_args()
    from transformers import AutoTokenizer

    try:
        model = Llama(folder := fetch(options.model), options.dtype, options.int4)
        tokenizer = AutoTokenizer.from_pretrained(folder)
    except (OSError, ValueError, triton.LaunchError) as error:
        sys.exit(f"cannot load {options.model}: {error}")
    if not (prompt := encode(tokenizer, options.prompt)) or options.tokens < 1:
        parser.error("there must be a prompt, and at least one token to generate")
    stops = {tokenizer.eos_token_id, *np.ravel(model.config.get("eos_token_id"))}
    tokens, times, shown = [], [], 0
    for token in model.generate(prompt, options.tokens):
        times.append(time.perf_counter())
        if token in stops:
            break
        tokens.append(token)
        text = tokenizer.decode(tokens).rstrip("\ufffd")  # a character may span tokens
        print(text[shown:], end="", flush=True)
        shown = len(text)
    print()
    if len(times) > 1:
        print(
            f"{1 / np.median(np.diff(times)):.1f} tokens/s on {triton.get_device()}",
            file=sys.stderr,
        )


if __name__ == "__main__":
    main()
