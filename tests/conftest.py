import os
import random
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml
from hypothesis import settings

from kshseek.data.corpus import build_corpus

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
GPT2 = "openai-community/gpt2"
TINY = {"layers": 2, "width": 16, "heads": 2}


def make_rows(*rows):
    return pd.DataFrame(rows, columns=["context", "question", "answer"], dtype="str")


def make_random_rows(count, seed, vocabulary=60):
    rng = random.Random(seed)

    def make_text(max_words):
        return " ".join(f"w{int(vocabulary * rng.random() ** 2)}" for _ in range(rng.randint(1, max_words)))

    return make_rows(*[(make_text(12), make_text(5), make_text(2)) for _ in range(count)])


def matches_profile(recorded, profile):
    """Whether records were made under a profile's settings. It may have pinned its models since."""
    from kshseek.profiles import load_config

    pins = {"models": {"__all__": {"revision"}}, "encoder": True, "needs_gpu": True}
    return recorded.model_dump(exclude=pins) == load_config(profile).model_dump(exclude=pins)


def open_experiment(profile, **overrides):
    """Open an experiment as the command line does. In a setting's name, __ stands for the dot."""
    from kshseek.directory import COMMAND_LINE, ExperimentDirectory
    from kshseek.experiment import Experiment

    overrides = {name.replace("__", "."): value for name, value in overrides.items()}
    return Experiment(ExperimentDirectory(profile), COMMAND_LINE, overrides)


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("[!.]*") if path.is_file()}


@pytest.fixture
def training_calls(monkeypatch):
    """The number of sources in each training that takes place."""
    from kshseek.lm import training

    calls, fit = [], training.fit_model
    monkeypatch.setattr(training, "fit_model", lambda rows, *others: calls.append(len(rows)) or fit(rows, *others))
    return calls


@pytest.fixture(scope="session")
def builtin():
    return {name: build_corpus().parts[name] for name in ("science", "finance", "trivia", "sports")}


@pytest.fixture(scope="session")
def real_data():
    directory = Path(os.environ.get("KSHSEEK_DATA", "absent"))
    if not (directory / "sciq").is_dir():
        pytest.skip("KSHSEEK_DATA does not name the directory of real data")
    return directory


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """An empty working directory, with its own store and its own list of trusted files."""
    monkeypatch.setattr("kshseek.trust.user_state_path", lambda name: tmp_path / ".state" / name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))  # the same, for kernels on Linux
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())  # plug-ins' directories are added to it
    for name in ("STORE", "OUT", "PROFILE", "SCHEDULER", "TERMINAL", "DEVICE"):
        monkeypatch.setenv(f"KSHSEEK_{name}", "")  # so that whatever a test sets is undone
        monkeypatch.delenv(f"KSHSEEK_{name}")
    return tmp_path


@pytest.fixture
def custom_profile(working_directory, builtin):
    """A user's profile with two small files, and one tiny model."""
    builtin["science"][:40].assign(id="007").to_csv(working_directory / "help desk.csv", index=False)
    builtin["finance"][:40].to_json(working_directory / "bills.jsonl", orient="records", lines=True)
    build_corpus().parts["related"][:6].to_csv(working_directory / "questions.csv", index=False)
    profile = {
        "extends": "laptop",
        "sources": {"help $23 <b>": "help desk.csv", "=bills & $5": "bills.jsonl"},
        "test": "questions.csv",
        "models": {"mine": {"name": GPT2, "shape": TINY}},
        "prune": {"budget": 0.25},
        "generate": {"max_new_tokens": 3},
    }
    (working_directory / "mine.yaml").write_text(yaml.safe_dump(profile, sort_keys=False))
    return "mine.yaml"
