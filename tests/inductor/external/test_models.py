"""Models from `transformers`, at small sizes, against eager."""

import json
from pathlib import Path

import pytest
import torch
import transformers
import xdsl_xpu
from compiling import agree, compiled, run_script

TEXT = {"vocab_size": 200, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
WORDS = torch.arange(2 * 24).view(2, 24) * 37 % 200
MODELS = {
    "LlamaForCausalLM": ({**TEXT, "intermediate_size": 96, "num_key_value_heads": 1}, WORDS),
    "GPT2LMHeadModel": ({**TEXT, "bos_token_id": 0, "eos_token_id": 0}, WORDS),
    "BertForMaskedLM": ({**TEXT, "intermediate_size": 96}, WORDS),
    "ResNetForImageClassification": (
        {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1], "num_labels": 10},
        torch.linspace(0, 900, 2 * 3 * 32 * 32).sin().view(2, 3, 32, 32),
    ),
}


@pytest.mark.parametrize(
    ("name", "place"), [*((name, "cpu") for name in MODELS), ("LlamaForCausalLM", "simulate:bmg")]
)
def test_logits_and_gradients(name, place):
    cls, (sizes, inputs) = getattr(transformers, name), MODELS[name]
    # Attention that is written out becomes our kernels. PyTorch's fused one would stay its own.
    model = cls(cls.config_class(**sizes, use_cache=False, attn_implementation="eager")).eval()
    fast, weights = compiled(model), list(model.parameters())
    with xdsl_xpu.use_device(place):
        ran = agree(
            lambda _: fast(inputs).logits, lambda _: model(inputs).logits, weights, tolerance=1e-3
        )
    assert len(set(ran)) >= 10


@pytest.mark.parametrize("ranks", [1, 2])
def test_twenty_steps_of_training(tmp_path, ranks):
    script = Path(__file__).with_name("training.py").read_text()
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, f"--nproc-per-node={ranks}"] if ranks > 1 else []
    run_script(tmp_path, script, *command, XPU_DEVICE="cpu", TORCHINDUCTOR_COMPILE_THREADS=1)
    reports = [json.loads(path.read_text()) for path in tmp_path.glob("rank*.json")]
    assert len(reports) == ranks
    for report in reports:
        assert report["losses"] == pytest.approx(report["eager"], rel=1e-4)
        assert len(report["losses"]) == 20 and report["losses"][-1] < report["losses"][0] / 2
        assert report["launches"] >= 20 * 10
    made = [key for report in reports for key in report["made"]]
    assert len(made) == len(set(made)) >= 10
