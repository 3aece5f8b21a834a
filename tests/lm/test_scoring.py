import pytest
import torch
from transformers import AutoModelForCausalLM

from kshseek.lm.model import load_model
from kshseek.lm.scoring import load_published_model, score_continuations
from tests.lm.models import create_tokenizer, train_briefly, write_model


@pytest.mark.parametrize(
    ("template", "reply_prefix", "prompt_text"),
    [
        ("plain", "It is", "<s> Question: Which?\nAnswer: It is"),
        ("plain", "", "<s> Question: Which?\nAnswer:"),
        ("chat", "It is", "<s>[Which?]It is"),
    ],
)
def test_score_continuations_equals_transformers(llama_directory, template, reply_prefix, prompt_text):
    model = load_model(llama_directory, template=template, precision="fp32")
    reference = AutoModelForCausalLM.from_pretrained(llama_directory)
    expected = []
    for continuation in (" 9.11", " 9.9"):
        input_ids = model.tokenizer(prompt_text + continuation, add_special_tokens=False, return_tensors="pt").input_ids
        labels = torch.full_like(input_ids, -100)
        labels[:, -len(continuation) :] = input_ids[:, -len(continuation) :]
        expected.append(-len(continuation) * reference(input_ids, labels=labels).loss.item())
    scores = score_continuations(model, "Which?", ["9.11", "9.9"], reply_prefix=reply_prefix)
    assert scores == pytest.approx(expected, rel=1e-4)


def test_load_published_model_selects_template(llama_directory, tmp_path):
    write_model(tmp_path / "base", tokenizer=create_tokenizer(chat_template=None))
    train_briefly(llama_directory, epochs=1).save(tmp_path / "saved")
    assert load_published_model(str(llama_directory)).prompter.template == "chat"
    assert load_published_model(str(tmp_path / "base")).prompter.template == "plain"
    assert load_published_model(str(tmp_path / "saved")).prompter.template == "paper"
