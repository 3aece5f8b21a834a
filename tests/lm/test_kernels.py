"""Each kernel against plain PyTorch. test_training.py and test_generation.py test them together."""

import os
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from kshseek.lm import training
from kshseek.lm.kernels import allocator, packing
from kshseek.lm.kernels.attention import PackedAttention
from kshseek.lm.model import load_model
from tests.lm.models import SUMS, generate_greedily, train_briefly


def compute_gradients(model, loss="all"):
    model.network.zero_grad()
    training.accumulate_gradients(model, model.prompter.encode_examples(SUMS[:7]), loss)
    return {name: parameter.grad for name, parameter in model.get_trainable_parameters().items()}


def test_attention_for_accelerators_equals_attention_for_cpu(llama_directory, monkeypatch):
    model = load_model(llama_directory, precision="fp32")
    expected_gradients = compute_gradients(model)
    expected_answers = generate_greedily(model)
    monkeypatch.setattr(PackedAttention, "attend_by_sequence", PackedAttention.attend_with_padding)
    torch.testing.assert_close(compute_gradients(model), expected_gradients, atol=2e-5, rtol=1e-3)
    assert generate_greedily(model) == expected_answers


def test_attention_for_accelerators_trains_in_bf16(llama_directory, native_bf16, monkeypatch):
    expected_losses = train_briefly(llama_directory, learning_rate=0.003).losses
    monkeypatch.setattr(PackedAttention, "attend_by_sequence", PackedAttention.attend_with_padding)
    losses = train_briefly(llama_directory, learning_rate=0.003, precision="bf16").losses
    assert losses == pytest.approx(expected_losses, abs=0.1)


@pytest.mark.parametrize("loss", ["answer", "all"])
def test_compute_bucketed_logits_equals_unpadded(gpt2_directory, loss, monkeypatch):
    model = load_model(gpt2_directory, precision="fp32")
    monkeypatch.setattr(
        model, "compute_packed_logits", lambda **inputs: packing.compute_packed_logits(model.network, **inputs)
    )
    expected_gradients = compute_gradients(model, loss)
    expected_answers = generate_greedily(model)
    token_counts = []
    model.network.lm_head.register_forward_pre_hook(lambda module, inputs: token_counts.append(len(inputs[0])))
    monkeypatch.setattr(
        model, "compute_packed_logits", lambda **inputs: packing.compute_bucketed_logits(model.network, **inputs)
    )
    torch.testing.assert_close(compute_gradients(model, loss), expected_gradients, atol=2e-5, rtol=1e-3)
    assert generate_greedily(model) == expected_answers
    assert {token_count % 8 for token_count in token_counts} == {0}


@pytest.mark.parametrize("is_training", [False, True])
def test_compute_packed_logits_in_bf16_resolves_large_logits(gpt2_directory, is_training, native_bf16):
    log_probabilities = {}
    for precision in ("fp32", "bf16"):
        model = load_model(gpt2_directory, precision=precision).to_device(training=is_training)
        with torch.no_grad():  # as in the published GPT-2, every logit is near −100
            model.network.lm_head.weight.mul_(0.25)[:, 0] = 1
            model.network.transformer.ln_f.weight[0] = 0
            model.network.transformer.ln_f.bias[0] = -100
        with torch.autocast(model.device.type, torch.bfloat16, enabled=is_training and precision == "bf16"):
            logits = model.compute_logits([list(range(5, 15))], [0])
        log_probabilities[precision] = logits.float().log_softmax(dim=-1)
    mean_error = (log_probabilities["bf16"] - log_probabilities["fp32"]).abs().mean()
    assert mean_error < 0.04  # rounding to multiples of 0.5 would give 0.125


@pytest.mark.parametrize(("libc_name", "call_count"), [("glibc", 2), ("", 0)])
def test_retain_freed_memory_configures_only_glibc(libc_name, call_count, monkeypatch):
    mallopt = Mock()
    monkeypatch.setattr(allocator.platform, "libc_ver", lambda: (libc_name, ""))
    monkeypatch.setattr(allocator.ctypes, "CDLL", lambda name: SimpleNamespace(mallopt=mallopt))
    monkeypatch.setattr(os, "environ", {})
    allocator.retain_freed_memory()
    assert mallopt.call_count == call_count
    assert set(os.environ) == ({"MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"} if call_count else set())
