"""A two-source experiment with tiny local models, so that a run takes a fraction of a second."""

import string
import subprocess
import sys
import time
from contextlib import ExitStack

import pandas as pd
import pytest

from kshseek.config import Config, validate_settings
from kshseek.data.corpus import build_corpus
from kshseek.grid.inputs import Inputs
from kshseek.grid.recording import Grid
from tests.conftest import ROOT


@pytest.fixture(scope="session")
def model_directory(tmp_path_factory):
    """A random one-layer GPT-2 with a vocabulary of 400 tokens."""
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel, GPT2Tokenizer

    rows = pd.concat([build_corpus().parts[name][:40] for name in ("science", "finance")])
    tokenizer = GPT2Tokenizer().train_new_from_iterator([*rows.context, *rows.question], 400, show_progress=False)
    token_ids = {"bos_token_id": tokenizer.eos_token_id, "eos_token_id": tokenizer.eos_token_id}
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(vocab_size=len(tokenizer), n_embd=16, n_layer=1, n_head=2, **token_ids))
    directory = tmp_path_factory.mktemp("model")
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


@pytest.fixture(scope="session")
def encoder_directory(tmp_path_factory):
    """A random one-layer BERT whose tokens are single letters."""
    from transformers import BertConfig, BertModel, BertTokenizer

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase]
    tokens += [f"##{letter}" for letter in string.ascii_lowercase]
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    directory = tmp_path_factory.mktemp("encoder")
    BertModel(BertConfig(vocab_size=len(tokens), **sizes)).save_pretrained(directory)
    BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}).save_pretrained(directory)
    return directory


@pytest.fixture
def create_config(working_directory):
    """Return a function that builds the config. Its keywords replace top-level settings."""
    parts = build_corpus().parts
    parts["science"][:40].assign(id="007").to_csv("support.csv", index=False)
    parts["finance"][:40].to_json("bills.jsonl", orient="records", lines=True)
    parts["related"][:6].to_csv("questions.csv", index=False)

    def create_config(**overrides):
        values = {
            "sources": {"support": "support.csv", "bills": "bills.jsonl"},
            "test": "questions.csv",
            "models": {"mine": "model"},
            "encoder": "encoder",
            "prune": {"budget": 0.25},
            "generate": {"max_new_tokens": 3},
        }
        return validate_settings(Config, **values | overrides)

    return create_config


@pytest.fixture
def create_inputs(create_config):
    return lambda **overrides: Inputs(create_config(**overrides))


@pytest.fixture
def local_models(working_directory, model_directory, encoder_directory):
    """Put the models where the config names them. Tests that do not use this fixture cannot load any."""
    model_directory.copy(working_directory / "model")
    encoder_directory.copy(working_directory / "encoder")


@pytest.fixture
def create_grid(create_inputs, local_models):
    return lambda record_directories=(), **overrides: Grid(create_inputs(**overrides), record_directories)


@pytest.fixture
def single_thread(monkeypatch):
    """Weights are identical between processes only if they use the same number of threads."""
    import torch

    thread_count = torch.get_num_threads()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)


@pytest.fixture
def start_python(monkeypatch):
    """Return a function that starts a Python process, which is killed when the test ends."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    with ExitStack() as stack:

        def start_python(*arguments, **options):
            process = stack.enter_context(subprocess.Popen([sys.executable, *arguments], text=True, **options))
            stack.callback(process.kill)
            return process

        yield start_python


@pytest.fixture
def record_sequentially(create_grid, monkeypatch):
    """Return a function that runs a grid in this process with an empty store, to give the expected records."""

    def record_sequentially(**overrides):
        monkeypatch.setenv("KSHSEEK_STORE", "sequential store")
        monkeypatch.setenv("KSHSEEK_WORKERS", "1")
        monkeypatch.delenv("KSHSEEK_SCHEDULER", raising=False)
        return record_all_runs(create_grid(**overrides))

    return record_sequentially


def wait_until(get_value, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not (value := get_value()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def record_all_runs(grid):
    """Run the whole grid, and return its records by name."""
    list(grid.record_runs(grid.runs))
    return grid.get_run_records()


def assert_same_records(actual, expected):
    assert list(actual) == list(expected) != []
    for name, record in actual.items():
        pd.testing.assert_frame_equal(record.rows, expected[name].rows)
        assert record.metadata["training"]["weights"] == expected[name].metadata["training"]["weights"]
