"""The example, on a tiny random model."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

PROMPT = [3, 14, 15, 92, 65]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    rope = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 4.0}
    rope |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
    config = LlamaConfig(
        vocab_size=2100,
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.15,
        rope_parameters=rope | {"original_max_position_embeddings": 32},
    )
    model = LlamaForCausalLM(config).requires_grad_(False)
    model.save_pretrained(folder := tmp_path_factory.mktemp("llama"))
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "llama.py")
    return model, lambda **settings: example["Llama"](folder, **settings)


def check_tokens(reference, make):
    settings = {"max_new_tokens": 6, "do_sample": False, "eos_token_id": None}
    expected = reference.generate(torch.tensor([PROMPT]), **settings)[0, len(PROMPT) :].tolist()
    assert len(set(expected)) > 3
    assert list(make().generate(PROMPT, 6)) == expected


@pytest.mark.devices("cpu", "gpu")
def test_greedy_tokens_equal_those_of_transformers(device, tiny):
    check_tokens(*tiny)


@pytest.mark.wide
@pytest.mark.devices("simulate:pvc")
def test_greedy_tokens_with_arrays_on_the_device(device, tiny):
    check_tokens(*tiny)


@pytest.mark.devices("cpu")
def test_int4_stays_close(device, tiny):
    reference, make = tiny
    model = make(int4=True)
    model.start(1)
    found = model.logits(np.array(PROMPT[:1], np.int32))
    expected = reference(torch.tensor([PROMPT[:1]])).logits[0, -1].numpy()
    assert 0.01 < np.linalg.norm(found - expected) / np.linalg.norm(expected) < 0.35
