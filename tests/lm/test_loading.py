"""A model that would give meaningless answers is an error."""

import json

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from kshseek.config import ModelSpec, Train
from kshseek.errors import KshseekError
from kshseek.lm.model import check_model, load_model
from tests.lm.models import TINY_SHAPE, create_tokenizer, train_briefly, write_model


def edit_tensors(directory, edit):
    path = directory / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    save_file(edit(tensors), path, metadata={"format": "pt"})


def test_load_model_rejects_prefixed_tensor_names(tmp_path):
    write_model(tmp_path)
    edit_tensors(tmp_path, lambda tensors: {f"_orig_mod.{name}": tensor for name, tensor in tensors.items()})
    with pytest.raises(KshseekError, match=r"lacks 30 tensors \(lm_head.weight, .* has 30 tensors \(_orig_mod\."):
        load_model(tmp_path)


def test_load_model_names_one_missing_tensor(tmp_path):
    write_model(tmp_path)
    edit_tensors(tmp_path, lambda tensors: {name: tensors[name] for name in tensors.keys() - {"model.norm.weight"}})
    with pytest.raises(KshseekError, match=r"lacks 1 tensors \(model.norm.weight\)"):
        check_model(ModelSpec(name=str(tmp_path)), Train())


def test_load_model_names_tensor_of_wrong_shape(tmp_path):
    write_model(tmp_path)
    edit_tensors(tmp_path, lambda tensors: tensors | {"model.norm.weight": torch.ones(3)})
    with pytest.raises(KshseekError, match=r"\(model.norm.weight\) with other shapes"):
        load_model(tmp_path)


@pytest.mark.parametrize("model_type", ["llama", "gpt2"])  # GPT-2's output layer is tied, so it is not missing
def test_load_model_rejects_classifier(model_type, tmp_path):
    write_model(tmp_path, model_type, model_class=transformers.AutoModelForSequenceClassification)
    with pytest.raises(KshseekError, match=r"score\.weight"):
        load_model(tmp_path)


def test_load_model_warns_of_unused_tensors(tmp_path):
    write_model(tmp_path)
    edit_tensors(tmp_path, lambda tensors: tensors | {"v_head.weight": torch.ones(3)})
    with pytest.warns(UserWarning, match=r"\(v_head.weight\) that LlamaForCausalLM does not use"):
        load_model(tmp_path)


@pytest.mark.parametrize("model_type", ["gpt2", "qwen2", "llama"])
def test_load_model_rejects_missing_tokenizer(model_type, tmp_path):
    write_model(tmp_path, model_type)
    for path in tmp_path.glob("tokenizer*"):
        path.unlink()
    with pytest.raises(KshseekError, match="tokenizer"):
        load_model(tmp_path)


def test_load_model_rejects_tokenizer_larger_than_embeddings(tmp_path):
    with pytest.raises(KshseekError, match="has 98 tokens, but the model has only 50 embeddings"):
        load_model(write_model(tmp_path, vocab_size=50))


def test_load_model_rejects_tokenizer_without_end_token(tmp_path):
    tokenizer = create_tokenizer()
    tokenizer.eos_token = None
    with pytest.raises(KshseekError, match="no eos_token"):
        load_model(write_model(tmp_path, tokenizer=tokenizer))


@pytest.mark.parametrize("arguments", [{}, {"mode": "scratch", "shape": TINY_SHAPE}])
@pytest.mark.parametrize("model_type", ["roberta", "bert", "electra"])
def test_train_rejects_bidirectional_model(model_type, arguments, tmp_path):
    write_model(tmp_path, model_type, intermediate_size=8, hidden_size=8, initializer_range=0.02)
    with pytest.raises(KshseekError, match="attention is bidirectional"):
        train_briefly(tmp_path, **arguments)


def test_train_accepts_encoder_architecture_configured_as_decoder(tmp_path):
    losses = train_briefly(write_model(tmp_path, "roberta", intermediate_size=8, is_decoder=True)).losses
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("model_type", ["t5", "bart"])
def test_load_model_rejects_encoder_decoder(model_type, tmp_path):
    transformers.AutoConfig.for_model(model_type).save_pretrained(tmp_path)
    with pytest.raises(KshseekError, match=f"not a causal language model: its model_type is '{model_type}'"):
        load_model(tmp_path)


@pytest.mark.parametrize("kept_fraction", [0, 0.5])
@pytest.mark.parametrize("file_name", ["model.safetensors", "pytorch_model.bin", "tokenizer.json", "config.json"])
def test_load_model_reports_truncated_file(file_name, kept_fraction, tmp_path):
    write_model(tmp_path)
    if file_name == "pytorch_model.bin":
        torch.save(load_file(tmp_path / "model.safetensors"), tmp_path / file_name)
        (tmp_path / "model.safetensors").unlink()
    content = (tmp_path / file_name).read_bytes()
    (tmp_path / file_name).write_bytes(content[: int(kept_fraction * len(content))])
    cause = "" if file_name.endswith(".json") else "its weights are truncated"
    with pytest.raises(KshseekError, match=f"Cannot load the model '.*': {cause}"):
        load_model(tmp_path)


def test_load_model_reports_unknown_name():
    with pytest.raises(KshseekError, match="Cannot load the model 'no/such/directory'"):
        load_model("no/such/directory")


def test_load_model_keeps_only_end_tokens_of_generation_config(tmp_path):
    write_model(tmp_path)
    (tmp_path / "generation_config.json").write_text(json.dumps({"repetition_penalty": 9.0, "eos_token_id": 0}))
    generation_config = load_model(tmp_path).network.generation_config
    assert generation_config.eos_token_id == [0, 1]
    assert generation_config.repetition_penalty is None
