"""A saved model gives the same answers, in kshseek and in plain `transformers`, and saving changes no other file."""

import shutil
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from kshseek import generate, train
from kshseek.errors import KshseekError
from kshseek.lm import hardware, hub
from kshseek.lm.model import load_model
from tests.lm.models import (
    BOATS,
    TINY_SHAPE,
    create_tokenizer,
    generate_greedily,
    generate_with_transformers,
    make_rows,
    train_briefly,
    write_model,
)

TRAINING_MODES = {"full": {}, "adapter": {"mode": "lora"}, "bundled base": {"mode": "lora", "shape": TINY_SHAPE}}


def read_tree(directory):
    return {path.relative_to(directory): path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.fixture(scope="module")
def full_model(llama_directory):
    return train_briefly(llama_directory)


@pytest.fixture(scope="module")
def lora_model(llama_directory):
    return train_briefly(llama_directory, **TRAINING_MODES["bundled base"])


@pytest.mark.parametrize("template", ["paper", "plain", "chat"])
@pytest.mark.parametrize("arguments", TRAINING_MODES.values(), ids=TRAINING_MODES)
def test_save_keeps_answers_in_any_directory(llama_directory, template, arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(llama_directory.parent)
    model = train_briefly(llama_directory.name, template=template, **arguments)
    expected = generate_greedily(model)
    monkeypatch.chdir(tmp_path)
    model.save("saved")
    assert generate_greedily("saved") == expected
    assert generate_with_transformers("saved") == expected
    Path("saved").rename("moved")
    assert generate_greedily("moved") == expected


@pytest.mark.parametrize("mode", ["finetune", "lora"])
def test_save_keeps_logits_of_each_architecture(model_directory, mode, tmp_path):
    model = train_briefly(model_directory, mode=mode, epochs=1)
    assert all(("lora_" in name) == (mode == "lora") for name in model.get_trainable_parameters())
    model.save(tmp_path)
    expected = AutoModelForCausalLM.from_pretrained(tmp_path)(input_ids=torch.tensor([[5, 6, 7]])).logits[0]
    torch.testing.assert_close(model.compute_logits([[5, 6, 7]], [0]).cpu(), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("special_tokens", [(), ("<|user|>", "<|assistant|>")])
def test_saved_chat_template_gives_training_tokens(special_tokens, tmp_path):
    model = train_briefly(write_model(tmp_path / "base", tokenizer=create_tokenizer(special_tokens)))
    model.save(tmp_path / "saved")
    assert generate_with_transformers(tmp_path / "saved") == generate_greedily(model)
    turns = {"system": "Be brief.", "assistant": "Ahoy.", "user": "Who rows?"}
    messages = [{"role": role, "content": content} for role, content in turns.items()]
    [example] = model.prompter.encode_examples(make_rows(("Be brief.\nAhoy.", "Who rows?", "Maud")))
    tokens = AutoTokenizer.from_pretrained(tmp_path / "saved").apply_chat_template(messages).input_ids
    assert tokens == example.tokens[: example.prompt_length]


@pytest.mark.parametrize("arguments", TRAINING_MODES.values(), ids=TRAINING_MODES)
def test_save_keeps_bf16_samples(llama_directory, arguments, native_bf16, tmp_path, monkeypatch):
    model = train_briefly(llama_directory, precision="bf16", **arguments)
    model.save(tmp_path)
    assert generate(tmp_path, BOATS, m=10, max_new_tokens=8).equals(generate(model, BOATS, m=10, max_new_tokens=8))
    monkeypatch.setattr(hardware, "has_native_bf16", lambda device: False)
    assert load_model(tmp_path).precision == "fp32"


def test_saved_bf16_model_loads_in_fp32_in_transformers(gpt2_directory, native_bf16, tmp_path):
    model = train_briefly(gpt2_directory, precision="bf16")
    model.save(tmp_path)
    tokens = torch.arange(5, 40).unsqueeze(0)
    logits = AutoModelForCausalLM.from_pretrained(tmp_path)(tokens).logits
    torch.testing.assert_close(logits, model.network.cpu().float()(tokens).logits)


def test_saved_settings_are_defaults(llama_directory, native_bf16, tmp_path):
    train_briefly(llama_directory, template="plain", max_length=99, precision="fp32").save(tmp_path)
    model = train(BOATS, tmp_path)
    assert (model.prompter.template, model.prompter.max_length, model.precision) == ("plain", 99, "fp32")
    assert train(BOATS, tmp_path, template="chat").prompter.format_prompt("", "Why?") == "<s>[Why?]"
    assert generate_greedily(tmp_path, template="paper") != generate_greedily(tmp_path)


@pytest.mark.parametrize("shape", [None, TINY_SHAPE])
@pytest.mark.parametrize("mode", ["finetune", "lora"])
def test_train_continues_from_saved_adapter(llama_directory, mode, shape, tmp_path):
    first = train_briefly(llama_directory, mode="lora", shape=shape, lora_rank=4)
    first.save(tmp_path)
    assert generate_greedily(train_briefly(tmp_path, mode=mode, learning_rate=1e-12)) == generate_greedily(first)
    with pytest.raises(KshseekError, match="has rank 4"):
        train_briefly(tmp_path, mode="lora", lora_rank=8)
    second = train_briefly(tmp_path, mode=mode)
    assert all(("lora_" in name) == (mode == "lora") for name in second.get_trainable_parameters())
    second.save(tmp_path)
    expected = generate_greedily(second)
    assert generate_greedily(tmp_path) == generate_with_transformers(tmp_path) == expected
    assert generate_greedily(first) != expected


@pytest.mark.parametrize("model_type", ["qwen2", "qwen3"])
@pytest.mark.parametrize("layer_count", [2, 4])
def test_save_accepts_resized_per_layer_config(model_type, layer_count, tmp_path):
    model = train_briefly(write_model(tmp_path / "base", model_type), shape=TINY_SHAPE | {"layers": layer_count})
    model.save(tmp_path / "saved")
    assert generate_greedily(tmp_path / "saved") == generate_greedily(model)


@pytest.mark.parametrize("mode", ["finetune", "lora"])
def test_save_refuses_directory_of_another_program(llama_directory, mode, tmp_path):
    model = train_briefly(llama_directory, mode=mode)
    model.network.save_pretrained(tmp_path)
    model.tokenizer.save_pretrained(tmp_path)
    expected_tree = read_tree(tmp_path)
    assert generate_greedily(tmp_path, precision="fp32") == generate_greedily(model)
    file_path = tmp_path / hub.TOKENIZER_CONFIG_FILE
    for target in (tmp_path, file_path, file_path / "saved"):
        with pytest.raises(KshseekError, match="Cannot save"):
            model.save(target)
    assert read_tree(tmp_path) == expected_tree


def test_save_replaces_previous_model_and_keeps_other_files(full_model, lora_model, tmp_path):
    full_model.save(tmp_path)
    (tmp_path / "README.md").write_text("A model card.")
    expected_tree = read_tree(tmp_path)
    lora_model.save(tmp_path)
    assert generate_greedily(tmp_path) == generate_with_transformers(tmp_path) == generate_greedily(lora_model)
    assert generate_greedily(tmp_path) != generate_greedily(full_model)
    full_model.save(tmp_path)
    assert read_tree(tmp_path) == expected_tree

    (tmp_path / hub.ADAPTER_CONFIG_FILE).write_text('{"r": 1}')
    with pytest.raises(KshseekError, match=r"Cannot save .*adapter_config\.json"):
        lora_model.save(tmp_path)
    with pytest.raises(KshseekError, match="both a full model and an adapter"):
        load_model(tmp_path)


@pytest.mark.parametrize(("method_name", "failing_call"), [("write_text", 1), ("replace", 3), ("replace", 9)])
def test_save_keeps_previous_model_on_failure(full_model, lora_model, method_name, failing_call, tmp_path, monkeypatch):
    lora_model.save(tmp_path)
    expected_tree = read_tree(tmp_path)
    method = getattr(Path, method_name)
    calls = []

    def fail_once(*arguments, **keywords):
        calls.append(arguments)
        if len(calls) == failing_call:
            raise OSError("No space left on device")
        return method(*arguments, **keywords)

    monkeypatch.setattr(Path, method_name, fail_once)
    with pytest.raises(KshseekError, match="No space left"):
        full_model.save(tmp_path)
    assert read_tree(tmp_path) == expected_tree


def test_save_refuses_to_replace_bundled_base_of_adapter(lora_model, tmp_path):
    lora_model.save(tmp_path)
    with pytest.raises(KshseekError, match="contains the base model of this adapter"):
        train_briefly(tmp_path / hub.BUNDLED_BASE_DIRECTORY, mode="lora").save(tmp_path)


def test_saved_adapter_depends_on_its_base(full_model, llama_directory, tmp_path):
    base_directory = tmp_path / "base"
    adapter_name = str(tmp_path / "adapter")
    full_model.save(base_directory)
    expected_tree = read_tree(base_directory)
    model = train_briefly(base_directory, mode="lora")
    with pytest.raises(KshseekError, match="contains the base model of this adapter"):
        model.save(base_directory)
    assert read_tree(base_directory) == expected_tree

    model.save(adapter_name)
    first_hash = hub.hash_model(adapter_name)
    assert hub.get_config_path(adapter_name) == base_directory / "config.json"
    train_briefly(llama_directory, epochs=1).save(base_directory)
    assert hub.hash_model(adapter_name) != first_hash
    with pytest.raises(KshseekError, match="trained on other weights"):
        load_model(adapter_name)
    shutil.rmtree(base_directory)
    with pytest.raises(KshseekError, match="Cannot load the model"):
        load_model(adapter_name)


def test_tilde_expands_to_home_directory(full_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    full_model.save("~/boats")
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert generate_greedily("~/boats") == generate_greedily(full_model)
    assert train_briefly("~/boats").losses[0] < full_model.losses[0]
