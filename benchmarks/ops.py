"""Times `xdsl_xpu.ops` on the CPU in f32 beside eager PyTorch, and decoding beside transformers.

    python benchmarks/ops.py [NAME ...] [--rounds N] [--model NAME_OR_FOLDER]

Both sides take the same tensors, make their own results and use all cores, in alternating turns.
A time is the median over the rounds, and a ratio is their time over ours. "llama" is the model.
"""

import argparse
import os
import statistics
import sys
import time
from functools import partial
from pathlib import Path

from turns import keep_freed_memory, medians, report, threads_apart, turn

# isort: split
import torch
from ops_rivals import CASES

NEW_TOKENS = 32


def time_operator(name, rounds):
    torch.manual_seed(0)
    ours, theirs = CASES[name]()
    found, expected = ours(), theirs()
    found, expected = (each[0] if isinstance(each, tuple) else each for each in (found, expected))
    wrong = (found.float() - expected.float()).abs() > 1e-4 * expected.float().abs().max()
    assert wrong.float().mean() < 1e-4, f"{name} is wrong"  # a tie may round or rank either way
    return report(name, *medians([partial(turn, ours), partial(turn, theirs)], rounds))


class Clock:
    """Notes when each token comes. To transformers it is a streamer, whose first is the prompt."""

    def __init__(self):
        self.times = []

    def put(self, _):
        self.times.append(time.perf_counter())

    def end(self):
        pass

    def per_token(self):
        return (self.times[-1] - self.times[-NEW_TOKENS]) / (NEW_TOKENS - 1)


def time_decoding(name, rounds):
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    import llama
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = llama.fetch(name or llama.DEFAULT_MODEL)
    prompt = llama.encode(AutoTokenizer.from_pretrained(folder), "Why is the sky blue?")
    reference = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokens = {}

    def ours(model):
        clock = Clock()
        tokens[model] = [clock.put(t) or t for t in model.generate(prompt, NEW_TOKENS)]
        return clock.per_token()

    def theirs():
        settings = {"max_new_tokens": NEW_TOKENS, "do_sample": False, "eos_token_id": None}
        all_tokens = reference.generate(
            torch.tensor([prompt]), streamer=(clock := Clock()), **settings
        )
        tokens[reference] = all_tokens[0, len(prompt) :].tolist()
        return clock.per_token()

    exact, small = llama.Llama(folder), llama.Llama(folder, int4=True)
    contenders = [partial(ours, exact), partial(ours, small), theirs]
    medians(contenders, 1)
    assert tokens[exact] == tokens[reference], "the greedy tokens differ"
    with threads_apart():
        in_f32, in_int4, rival = medians(contenders, rounds)
    report("llama, per token", in_f32, rival)
    report("llama --int4", in_int4, rival)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    known = [*CASES, "llama"]
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--model")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no benchmark {unknown[0]!r}; there are {', '.join(known)}")
    names = options.names or known
    keep_freed_memory()
    torch.set_num_threads(os.cpu_count())
    print(f"{torch.get_num_threads()} threads")
    if ratios := [time_operator(name, options.rounds) for name in names if name != "llama"]:
        print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x")
    if "llama" in names:
        time_decoding(options.model, options.rounds)


if __name__ == "__main__":
    main()
