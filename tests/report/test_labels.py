import pytest

from kshseek.config import Model
from kshseek.report.labels import build_model_labels

SHAPE = {"layers": 2, "width": 128, "heads": 2}


@pytest.mark.parametrize(
    ("entry", "parameter_count", "expected"),
    [
        ({"name": "openai-community/gpt2-large"}, None, "GPT-2 774M (fine-tuned)"),
        ({"name": "gpt2", "mode": "scratch", "shape": SHAPE}, 6_960_768, "GPT-2 7M (from scratch)"),
        ({"name": "distilbert/distilgpt2", "variant": "slow"}, 81_912_576, "DistilGPT2 82M (fine-tuned, slow)"),
        ({"name": "HuggingFaceTB/SmolLM2-135M-Instruct", "mode": "lora"}, 1, "SmolLM2 135M (LoRA)"),
        ({"name": "/models/mine"}, 2_700_000_000, "mine 2.7B (fine-tuned)"),
    ],
)
def test_build_model_labels_gives_known_names(entry, parameter_count, expected):
    assert build_model_labels({"m": Model(**entry)}, {"m": parameter_count})["m"][1] == expected


def test_build_model_labels_distinguishes_equal_models():
    labels = build_model_labels({"a": Model(name="gpt2"), "b": Model(name="gpt2")}, {})
    assert labels["a"][0] != labels["b"][0]
