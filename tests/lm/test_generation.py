import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForCausalLM

from kshseek import generate
from kshseek.errors import KshseekError
from kshseek.lm import decoding, generation
from kshseek.lm.model import LanguageModel, load_model
from tests.lm.models import BOATS, SUMS, create_tokenizer, make_rows, write_model

DIVERSE_SAMPLING = {"top_k": 4, "temperature": 1.5, "max_new_tokens": 8}


def test_generate_greedy_answers_equal_transformers(model_directory):
    model = load_model(model_directory, precision="fp32")
    reference = AutoModelForCausalLM.from_pretrained(model_directory).to(model.device)
    for row in generate(model, BOATS, temperature=0, max_new_tokens=6, m=2).itertuples():
        request = f"{row.context} {row.question}".strip()
        prompt = model.tokenizer(f"<|user|>{request}<|assistant|>", return_tensors="pt").input_ids.to(model.device)
        tokens = reference.generate(prompt, do_sample=False, max_new_tokens=6)[0, prompt.shape[1] :]
        expected = model.tokenizer.decode(tokens, skip_special_tokens=True).strip()
        assert [row.generated, *row.samples] == [expected] * 3


def test_generate_depends_on_seed_but_not_on_other_questions(trained_model):
    answers = generate(trained_model, SUMS, **DIVERSE_SAMPLING)
    assert answers.samples.explode().str.len().nunique() > 2  # answers end at different steps
    assert not answers.equals(generate(trained_model, SUMS, seed=1, **DIVERSE_SAMPLING))
    chunks = [generate(trained_model, SUMS[start : start + 5], **DIVERSE_SAMPLING) for start in range(0, 24, 5)]
    assert answers.equals(pd.concat(chunks))


@pytest.mark.parametrize("cache_bytes", [2**17, 2**30])
def test_generate_with_prefix_cache_equals_uncached(trained_model, cache_bytes, monkeypatch):
    monkeypatch.setattr(LanguageModel, "micro_batch_tokens", 200)
    monkeypatch.setattr(generation, "MAX_CACHE_BYTES", cache_bytes)
    answers = generate(trained_model, SUMS, **DIVERSE_SAMPLING)
    monkeypatch.setattr(trained_model, "supports_packing", False)
    assert answers.equals(generate(trained_model, SUMS, **DIVERSE_SAMPLING))


def test_generate_in_bf16_mostly_equals_fp32(trained_model, native_bf16, tmp_path):
    trained_model.save(tmp_path)
    bf16_samples = generate(tmp_path, SUMS, precision="bf16", **DIVERSE_SAMPLING).samples.explode()
    fp32_samples = generate(trained_model, SUMS, **DIVERSE_SAMPLING).samples.explode()
    assert (bf16_samples == fp32_samples).mean() > 0.8


def test_generate_samples_from_top_k_distribution(gpt2_directory):
    model = load_model(gpt2_directory, precision="fp32")
    [prompt] = model.prompter.encode_prompts(BOATS[:1], [1])
    top = model.network(torch.tensor([prompt], device=model.device)).logits[0, -1].topk(3)
    [samples] = generate(model, BOATS[:1], m=1500, top_k=3, temperature=0.8, max_new_tokens=1).samples
    counts = np.array([samples.count(model.tokenizer.decode(token).strip()) for token in top.indices])
    assert counts.sum() == 1500
    assert counts / 1500 == pytest.approx((top.values / 0.8).softmax(0).tolist(), abs=0.04)


@pytest.mark.filterwarnings("ignore:questions. 1 rows .* context truncated")
def test_generate_answers_the_questions_that_fit(gpt2_directory):
    long_text = "tick tock " * 10
    questions = make_rows(("Brass.", "Of what?", ""), ("", f"Why {long_text}?", ""), (long_text, "Where?", ""))
    model = load_model(gpt2_directory, max_length=64)
    with pytest.warns(UserWarning, match="questions: 1 rows .* are skipped"):
        answers = generate(model, questions, m=2, max_new_tokens=4)
    assert answers.attrs["fitting"] == {"left_out": 1, "cut": 1}
    assert answers.generated[1] == ""
    assert answers.samples[1] == []
    assert answers.drop(1).equals(generate(model, questions.drop(1), m=2, max_new_tokens=4))
    # A budget that cannot fit is reduced, and does not displace a short context.
    assert generate(model, questions[:1], m=1, max_new_tokens=64).attrs["fitting"] == {"left_out": 0, "cut": 0}


@pytest.mark.parametrize("supports_packing", [True, False])
def test_generate_stops_at_last_position(supports_packing, tmp_path, monkeypatch):
    model = load_model(write_model(tmp_path, "gpt2", max_position_embeddings=48))
    model.supports_packing = supports_packing
    token = model.tokenizer.convert_tokens_to_ids("x")
    monkeypatch.setattr(decoding, "sample_top_k", lambda *arguments: token)
    questions = make_rows(("", "y" * 21, ""), ("", "Why?", ""))
    [long_prompt, _] = model.prompter.encode_prompts(questions, [1, 1])
    assert len(long_prompt) == 44
    assert generate(model, questions, m=1, max_new_tokens=8).generated.tolist() == ["x" * 5, "x" * 8]


@pytest.mark.parametrize("end_token", ["<|turn|>", ";", "</s>"])
def test_generate_stops_at_each_end_token_and_keeps_reasoning_markers(end_token, tmp_path, monkeypatch):
    tokenizer = create_tokenizer(["<think>", "</think>", "<|pad|>", "<|turn|>"])
    write_model(tmp_path, "gpt2", tokenizer, eos_token_id=tokenizer.convert_tokens_to_ids(["<|turn|>", ";"]))
    tokens = iter(tokenizer.encode(f"<think>hm</think>noon<|pad|>{end_token}and on", add_special_tokens=False))
    monkeypatch.setattr(decoding, "sample_top_k", lambda *arguments: next(tokens))
    assert generate(tmp_path, BOATS[:1], max_new_tokens=14).generated.item() == "<think>hm</think>noon"


def test_generate_rejects_nan_logits(gpt2_directory):
    model = load_model(gpt2_directory)
    model.network.transformer.ln_f.bias.data.fill_(torch.nan)
    with pytest.raises(KshseekError, match="logits are NaN"):
        generate(model, BOATS)


@pytest.mark.parametrize(
    ("arguments", "message"), [({"template": "plain"}, "keeps its template"), ({"temperature": -1}, "temperature")]
)
def test_generate_rejects_invalid_settings(trained_model, arguments, message):
    with pytest.raises(KshseekError, match=message):
        generate(trained_model, BOATS, **arguments)
