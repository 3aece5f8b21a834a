"""Adapters that `peft` wrote give the logits that `peft` gives."""

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from kshseek.errors import KshseekError
from kshseek.lm.model import load_model
from tests.lm.models import create_tokenizer, train_briefly, write_model

pytestmark = pytest.mark.filterwarnings("ignore:::peft")

TOKENS = list(range(5, 25))
LORA_CONFIGS = {
    "output layer": {"target_modules": ["q_proj", "lm_head"]},
    "embeddings": {"target_modules": ["q_proj", "embed_tokens"]},
    "both": {"target_modules": ["embed_tokens", "lm_head"]},
    "both, tied": {"target_modules": ["embed_tokens", "lm_head"], "ensure_weight_tying": True},
    "saved norm": {"modules_to_save": ["norm"]},
    "saved output layer": {"modules_to_save": ["lm_head"]},
    "saved both, tied": {"modules_to_save": ["embed_tokens", "lm_head"], "ensure_weight_tying": True},
    "trainable tokens": {"trainable_token_indices": [7, 9]},
}


@pytest.fixture(scope="module")
def tied_base_directory(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("tied"), tie_word_embeddings=True)


def write_adapter(directory, base_directory, added_tokens=(), **lora_values):
    """Save a random adapter, and return its logits on TOKENS."""
    base = AutoModelForCausalLM.from_pretrained(base_directory)
    torch.manual_seed(0)
    if added_tokens:
        tokenizer = create_tokenizer(added_tokens)
        tokenizer.save_pretrained(directory)
        base.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=8, mean_resizing=False)
    network = get_peft_model(base, LoraConfig(task_type="CAUSAL_LM", **lora_values)).eval()
    for parameter in network.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    network.save_pretrained(directory)
    return network(input_ids=torch.tensor([TOKENS])).logits[0]


def assert_logits_equal(model, expected):
    torch.testing.assert_close(model.compute_logits([TOKENS], [0]).cpu(), expected.cpu(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("lora_values", LORA_CONFIGS.values(), ids=LORA_CONFIGS)
def test_merge_adapter_keeps_logits_of_tied_model(tied_base_directory, lora_values, tmp_path):
    expected = write_adapter(tmp_path / "adapter", tied_base_directory, **lora_values)
    assert_logits_equal(load_model(tmp_path / "adapter", precision="fp32"), expected)
    merged = train_briefly(tmp_path / "adapter", epochs=1, learning_rate=1e-12)
    assert_logits_equal(merged, expected)
    merged.save(tmp_path / "merged")
    assert_logits_equal(load_model(tmp_path / "merged"), expected)


@pytest.mark.parametrize("added_tokens", [(), ("<tool>",)])
@pytest.mark.parametrize("config_name", ["both", "saved norm", "saved output layer", "saved both, tied"])
def test_adapter_loads_after_further_training(tied_base_directory, config_name, added_tokens, tmp_path):
    logits = write_adapter(tmp_path / "first", tied_base_directory, added_tokens, **LORA_CONFIGS[config_name])
    assert_logits_equal(load_model(tmp_path / "first", precision="fp32"), logits)
    model = train_briefly(tmp_path / "first", mode="lora")
    model.save(tmp_path / "second")
    assert_logits_equal(load_model(tmp_path / "second"), model.compute_logits([TOKENS], [0]))


def test_adapter_on_output_layer_has_fp32_logits_in_bf16(tied_base_directory, native_bf16, tmp_path):
    write_adapter(tmp_path, tied_base_directory, **LORA_CONFIGS["output layer"])
    model = train_briefly(tmp_path, mode="lora", precision="bf16")
    assert model.losses[-1] < model.losses[0]
    assert model.compute_logits([TOKENS], [0]).dtype == torch.float32


def test_load_adapter_names_missing_tensor(tied_base_directory, tmp_path):
    write_adapter(tmp_path, tied_base_directory)
    tensors = {name: tensor.clone() for name, tensor in load_file(tmp_path / "adapter_model.safetensors").items()}
    del tensors["base_model.model.model.layers.2.self_attn.v_proj.lora_B.weight"]
    save_file(tensors, tmp_path / "adapter_model.safetensors")
    with pytest.raises(KshseekError, match=r"layers\.2\.self_attn\.v_proj\.lora_B"):
        load_model(tmp_path)


def test_load_adapter_rejects_base_of_other_size(tmp_path):
    write_adapter(tmp_path / "adapter", write_model(tmp_path / "base"))
    write_model(tmp_path / "base", hidden_size=16)
    with pytest.raises(KshseekError, match=r"from another model.*size mismatch"):
        load_model(tmp_path / "adapter")
