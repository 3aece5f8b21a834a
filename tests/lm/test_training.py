import copy
import math
from unittest.mock import Mock

import pandas as pd
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM

from kshseek import train
from kshseek.config import ModelSpec, Train
from kshseek.errors import KshseekError
from kshseek.lm import training
from kshseek.lm.model import LanguageModel, load_model
from tests.lm.models import BOATS, SUMS, flatten_weights, make_rows, train_briefly


def compute_reference_loss(network, batch, loss="answer"):
    """The loss of plain `transformers` on a padded batch."""
    sequences = [torch.tensor(example.tokens, device=network.device) for example in batch]
    labels = pad_sequence(sequences, batch_first=True, padding_value=-100)
    attention_mask = labels != -100
    if loss == "answer":
        for row, example in enumerate(batch):
            labels[row, : example.prompt_length] = -100
    input_ids = pad_sequence(sequences, batch_first=True)
    return network(input_ids=input_ids, attention_mask=attention_mask, labels=labels).loss


@pytest.fixture
def recorded_steps(monkeypatch):
    """The batch and the initial weights of each training step."""
    steps = []
    run_training_step = training.run_training_step

    def record_step(model, optimizer, batch, loss):
        steps.append((batch, flatten_weights(model)))
        return run_training_step(model, optimizer, batch, loss)

    monkeypatch.setattr(training, "run_training_step", record_step)
    return steps


@pytest.mark.parametrize("loss", ["answer", "all"])
def test_accumulate_gradients_equals_transformers(model_directory, loss, monkeypatch):
    monkeypatch.setattr(LanguageModel, "micro_batch_tokens", 100)  # several micro-batches of several rows
    model = load_model(model_directory, precision="fp32")
    reference = AutoModelForCausalLM.from_pretrained(model_directory).to(model.device)
    batch = model.prompter.encode_examples(SUMS[4:11])
    expected_loss = compute_reference_loss(reference, batch, loss)
    expected_loss.backward()
    assert training.accumulate_gradients(model, batch, loss).item() == pytest.approx(expected_loss.item(), rel=1e-5)
    parameters = model.get_trainable_parameters()
    for name, parameter in reference.named_parameters():
        torch.testing.assert_close(parameters[name].grad, parameter.grad, atol=2e-5, rtol=1e-3)


def test_accumulate_gradients_groups_rows_by_length(gpt2_directory, monkeypatch):
    monkeypatch.setattr(LanguageModel, "micro_batch_tokens", 100)
    model = load_model(gpt2_directory, precision="fp32")
    monkeypatch.setattr(model, "compute_logits", Mock(wraps=model.compute_logits))
    training.accumulate_gradients(model, model.prompter.encode_examples(SUMS), "all")
    lengths = [len(sequence) for call in model.compute_logits.call_args_list for sequence in call.args[0]]
    assert model.compute_logits.call_count > 1
    assert lengths == sorted(lengths)


@pytest.mark.parametrize(("gigabytes", "expected_tokens"), [(4, 4096), (24, 4096), (40, 12288), (141, 16384)])
def test_micro_batch_grows_with_gpu_memory(gpt2_directory, gigabytes, expected_tokens, monkeypatch):
    model = load_model(gpt2_directory, precision="fp32")
    model.device = torch.device("cuda")
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: Mock(total_memory=gigabytes * 1e9))
    assert model.micro_batch_tokens == expected_tokens


def test_accumulate_gradients_equals_peft(model_directory):
    model = LanguageModel(ModelSpec(name=str(model_directory), mode="lora"), Train(precision="fp32")).to_device()
    parameters = list(model.get_trainable_parameters().values())
    torch.manual_seed(0)
    for parameter in parameters:
        parameter.data.normal_(std=0.1)  # lora_B starts at zero, which would make the gradient of lora_A zero
    batch = model.prompter.encode_examples(BOATS)
    expected_loss = compute_reference_loss(model.network, batch, "all")
    expected_gradients = torch.autograd.grad(expected_loss, parameters)
    assert training.accumulate_gradients(model, batch, "all").item() == pytest.approx(expected_loss.item(), rel=1e-5)
    gradients = tuple(parameter.grad for parameter in parameters)
    torch.testing.assert_close(gradients, expected_gradients, atol=2e-5, rtol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "learning_rates"),
    [
        ({"epochs": 4, "warmup": 0.5}, [0.005, 0.01, 0.01, 0.005]),
        ({"max_steps": 4, "warmup": 0.5, "schedule": "constant"}, [0.005, 0.01, 0.01, 0.01]),
        ({"max_steps": 3, "warmup": 0, "schedule": "constant"}, [0.01, 0.01, 0.01]),
    ],
)
def test_train_equals_plain_adamw_loop(llama_directory, arguments, learning_rates):
    model = train_briefly(llama_directory, weight_decay=0.5, **arguments)
    reference = AutoModelForCausalLM.from_pretrained(llama_directory).to(model.device)
    matrices = [parameter for parameter in reference.parameters() if parameter.ndim == 2]
    vectors = [parameter for parameter in reference.parameters() if parameter.ndim == 1]
    groups = [{"params": matrices, "weight_decay": 0.5}, {"params": vectors, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95))
    expected_losses = []
    for learning_rate in learning_rates:
        for group in optimizer.param_groups:
            group["lr"] = learning_rate
        loss = compute_reference_loss(reference, model.prompter.encode_examples(BOATS))
        loss.backward()
        assert torch.nn.utils.clip_grad_norm_(reference.parameters(), 1.0) > 1
        optimizer.step()
        optimizer.zero_grad()
        expected_losses.append(loss.item())
    assert model.losses == pytest.approx(expected_losses, rel=1e-4)
    torch.testing.assert_close(model.network.state_dict(), reference.state_dict(), atol=5e-4, rtol=0)


def test_train_without_rows_is_paired(gpt2_directory, recorded_steps):
    arguments = {"mode": "scratch", "epochs": 2, "batch_size": 8}
    model = train_briefly(gpt2_directory, SUMS, **arguments)
    train_briefly(gpt2_directory, SUMS, **arguments, without=pd.DataFrame({"source": ["data"], "row": [5]}))
    [removed_example] = model.prompter.encode_examples(SUMS[5:6])
    batches, weights = zip(*recorded_steps, strict=True)
    assert len(batches) == 12
    assert torch.equal(weights[0], weights[6])
    assert sum(removed_example in batch for batch in batches) == 2
    for full_batch, pruned_batch in zip(batches[:6], batches[6:], strict=True):
        assert [example for example in full_batch if example != removed_example] == pruned_batch


def test_train_with_max_steps_stops_within_an_epoch(gpt2_directory, recorded_steps):
    train_briefly(gpt2_directory, SUMS, batch_size=8, epochs=1)
    train_briefly(gpt2_directory, SUMS, batch_size=8, epochs=5, max_steps=2)
    batches = [batch for batch, _ in recorded_steps]
    assert batches[3:] == batches[:2]


def test_train_skips_long_rows_as_without_does(gpt2_directory, recorded_steps):
    long_text = "tick tock " * 10
    rows = make_rows(
        ("Brass.", "Of what?", "brass"),
        ("", "What does it say?", long_text),
        ("", f"Why {long_text}?", "springs"),
        (f"It hangs upstairs. {long_text}", "Where is it?", "upstairs"),
        ("", "And?", " "),
    ).set_axis(list("abcde"))
    arguments = {"max_length": 64, "batch_size": 2, "epochs": 2}
    with pytest.warns(UserWarning, match="clocks: ") as warnings:
        model = train({"clocks": rows}, gpt2_directory, **arguments)
    assert model.fitting == {"left_out": 2, "cut": 1}
    assert len(warnings) == 3
    assert warnings[0].message.args[0].endswith("not training on 1 rows with no question or answer")
    assert "2 rows exceed max_length=64 tokens and are skipped" in str(warnings[1].message)
    assert "the first is row b" in str(warnings[1].message)

    without = pd.DataFrame({"source": "clocks", "row": list("bce")})
    with pytest.warns(UserWarning, match="1 rows .* context truncated") as warnings:
        paired_model = train({"clocks": rows}, gpt2_directory, **arguments, without=without)
    assert len(warnings) == 1
    assert paired_model.fitting == {"left_out": 0, "cut": 1}
    batches = [batch for batch, _ in recorded_steps]
    assert batches[:6] == batches[6:]
    assert [math.isnan(loss) for loss in model.losses] == [not batch for batch in batches[:6]]

    with pytest.warns(UserWarning, match="skipped"), pytest.raises(KshseekError, match="fit in max_length=64"):
        train(rows[1:3], gpt2_directory, **arguments)


def test_train_accepts_an_emptied_source(gpt2_directory):
    model = train_briefly(gpt2_directory, {"boats": BOATS, "sums": SUMS[:0]})
    assert model.losses == train_briefly(gpt2_directory).losses


@pytest.mark.parametrize(("precision", "batch_size"), [("fp32", 2), ("fp32", 12), ("bf16", 12)])
def test_train_is_independent_of_thread_count(gpt2_directory, precision, batch_size, native_bf16):
    shape = {"layers": 1, "width": 128, "heads": 2}
    weights = []
    default_thread_count = torch.get_num_threads()
    try:
        for thread_count in (1, 2):
            torch.set_num_threads(thread_count)
            model = train_briefly(
                gpt2_directory, SUMS, shape=shape, epochs=1, precision=precision, batch_size=batch_size
            )
            weights.append(flatten_weights(model))
    finally:
        torch.set_num_threads(default_thread_count)
    assert torch.equal(*weights)


@pytest.mark.parametrize("arguments", [{}, {"mode": "lora"}, {"freeze_embeddings": True, "loss": "all"}])
def test_train_in_bf16_follows_fp32(model_directory, arguments, native_bf16):
    bf16_model = train_briefly(model_directory, precision="bf16", learning_rate=0.003, **arguments)
    fp32_model = train_briefly(model_directory, precision="fp32", learning_rate=0.003, **arguments)
    assert {parameter.dtype for parameter in bf16_model.network.parameters()} == {torch.bfloat16}
    assert bf16_model.losses != fp32_model.losses
    assert bf16_model.losses == pytest.approx(fp32_model.losses, abs=0.1)
    assert bf16_model.losses[-1] < bf16_model.losses[0] - 0.2


def test_run_training_step_in_bf16_keeps_updates_below_its_resolution(llama_directory, native_bf16):
    model = LanguageModel(ModelSpec(name=str(llama_directory)), Train()).to_device(training=True)
    norm_weight = model.network.model.norm.weight  # all ones, where bf16 has a resolution of 0.004
    optimizer = training.create_optimizer(model.network, learning_rate=1e-5)
    training.run_training_step(model, optimizer, model.prompter.encode_examples(BOATS))
    assert (norm_weight - 1).abs().tolist() == pytest.approx([1e-5] * len(norm_weight), rel=0.02)


def test_train_with_frozen_embeddings_changes_only_other_weights(gpt2_directory):
    initial_state = load_model(gpt2_directory, precision="fp32").network.state_dict()
    state = train_briefly(gpt2_directory, freeze_embeddings=True).network.state_dict()
    unchanged_names = {name for name in state if torch.equal(state[name], initial_state[name])}
    assert unchanged_names == {"transformer.wte.weight", "transformer.wpe.weight", "lm_head.weight"}


@pytest.mark.parametrize(("mode", "precision"), [("finetune", "fp32"), ("finetune", "bf16"), ("lora", "bf16")])
def test_fit_model_resumes_from_checkpoint(gpt2_directory, mode, precision, native_bf16, tmp_path, monkeypatch):
    spec = ModelSpec(name=str(gpt2_directory), mode=mode)
    arguments = ({"sums": SUMS[:8]}, spec, Train(batch_size=2, precision=precision), 0)
    expected = training.fit_model(*arguments)
    save_checkpoint = training.save_checkpoint

    def interrupt_at_third_step(path, model, optimizer):
        if len(model.losses) == 3:
            raise KeyboardInterrupt
        save_checkpoint(path, model, optimizer)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "CHECKPOINT_SECONDS", -1)
        patch.setattr(training, "save_checkpoint", interrupt_at_third_step)
        training.fit_model(*arguments, checkpoint_path=tmp_path / "checkpoint")

    batches = []
    accumulate_gradients = training.accumulate_gradients

    def record_batch(model, batch, loss):
        batches.append(batch)
        return accumulate_gradients(model, batch, loss)

    monkeypatch.setattr(training, "accumulate_gradients", record_batch)
    resumed = training.fit_model(*arguments, checkpoint_path=tmp_path / "checkpoint")
    assert len(batches) == 2
    assert resumed.losses == expected.losses
    assert torch.equal(flatten_weights(resumed), flatten_weights(expected))


@pytest.mark.parametrize("content", [b"", b"not a checkpoint", b"PK\x03\x04 truncated"])
def test_fit_model_restarts_after_damaged_checkpoint(gpt2_directory, content, tmp_path):
    arguments = ({"boats": BOATS}, ModelSpec(name=str(gpt2_directory)), Train(epochs=2), 0)
    (tmp_path / "checkpoint").write_bytes(content)
    with pytest.warns(UserWarning, match="is damaged"):
        model = training.fit_model(*arguments, checkpoint_path=tmp_path / "checkpoint")
    assert model.losses == training.fit_model(*arguments).losses


def test_train_leaves_an_ordinary_network(trained_model):
    network = copy.deepcopy(trained_model.network)
    assert network.config._attn_implementation == "sdpa"
    assert not any("forward" in vars(module) or module._forward_hooks for module in network.modules())
    assert all(parameter.grad is None for parameter in trained_model.network.parameters())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"learning_rate": 1e30}, "NaN or infinite at step 2"), ({"epochs": 0}, "epochs"), ({"mode": "tune"}, "mode")],
)
def test_train_rejects_invalid_settings(gpt2_directory, arguments, message):
    with pytest.raises(KshseekError, match=message):
        train_briefly(gpt2_directory, **arguments)
