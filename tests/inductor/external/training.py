"""Trains a small Llama, compiled and then eager. Under torchrun, ranks share each batch."""

import json
import os
from pathlib import Path

import torch
import torch.distributed as dist
import xdsl_xpu
from transformers import LlamaConfig, LlamaForCausalLM
from xdsl_xpu.compiler import cache, driver
from xdsl_xpu.dialects.text import print_module

rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
WORDS = torch.arange(4 * 24).view(4, 24) * 37 % 200
SIZES = {"vocab_size": 200, "hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2}


def train(wrap, words):
    torch.manual_seed(0)
    model = LlamaForCausalLM(LlamaConfig(**SIZES, num_hidden_layers=2, use_cache=False))
    optimizer, model = torch.optim.AdamW(model.parameters(), 3e-3), wrap(model)
    for _ in range(20):
        optimizer.zero_grad()
        (loss := model(words, labels=words).loss).backward()
        optimizer.step()
        yield loss.detach()


def compiled(model):
    if ranks > 1:
        model = torch.nn.parallel.DistributedDataParallel(model)
    return torch.compile(model, backend="xdsl_xpu")


def noting(module, *args, make_binary=driver.make_binary):
    made.append(cache.digest(print_module(module, debug_info=True)))
    return make_binary(module, *args)


made, driver.make_binary = [], noting
if ranks > 1:
    dist.init_process_group("gloo")
with xdsl_xpu.profile() as seen:
    losses = torch.stack(list(train(compiled, WORDS.chunk(ranks)[rank]))) / ranks
if ranks > 1:
    dist.all_reduce(losses)
    dist.destroy_process_group()
eager = [loss.item() for loss in train(lambda model: model, WORDS)]
report = {"losses": losses.tolist(), "eager": eager, "launches": len(seen.launches), "made": made}
Path(__file__).with_name(f"rank{rank}.json").write_text(json.dumps(report))
