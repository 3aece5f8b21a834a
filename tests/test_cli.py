"""The commands, apart from those that execute notebooks."""

import re

import pandas as pd
import pytest

from kshseek.cli import main
from kshseek.experiment import Experiment
from tests.conftest import make_rows, open_experiment, read_files


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("prune.kl=20", "unknown parameter 'kl'"),
        ("trian.epochs=2", "did you mean 'train'"),
        ("prune.k1=many", "prune.k1: Input should be a valid integer"),
        ("prune.k1=true", "prune.k1: expected a number"),
        ("prune.k1=2.5", "prune.k1"),
        ("detect.alpha3=2", "detect.alpha3"),
        ("train.learning_rate=.nan", "train.learning_rate"),
        ("train.loss=every", "train.loss"),
        ("models.distilgtp2.top_k=5", "models.distilgtp2.name"),
        ("seeds.first=1", "seeds: Input should be a valid list"),
        ("prune.k1", "expected NAME=VALUE"),
    ],
)
def test_run_names_an_invalid_setting_and_writes_nothing(setting, message, working_directory, capsys):
    assert main(["run", "--set", setting]) == 1
    assert message in capsys.readouterr().err
    assert not list(working_directory.iterdir())


def test_record_names_the_overrides_that_it_drops(custom_profile, capsys):
    lab = Experiment.open("03_prune", custom_profile, k1=7)
    lab.table(3)
    assert main(["record", custom_profile, "--match", "nothing"]) == 1
    assert lab.is_current()
    assert main(["record", custom_profile, "--match", "mix1"]) == 0
    assert "without prune.k1 (set in 03_prune)" in capsys.readouterr().err
    assert list(lab.directory.path.glob("earlier/*/edits/03_prune.json"))


@pytest.mark.parametrize("command", ["run", "record", "crossover"])
def test_command_stops_a_gpu_profile_on_a_cpu(custom_profile, command, training_calls, capsys, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: False)
    assert main([command, custom_profile, "--set", "needs_gpu=true"]) == 1
    assert re.search(r"needs a GPU.*about \d+ min on .*CPU.*--cpu", capsys.readouterr().err)
    assert not training_calls


def test_record_trains_a_gpu_profile_with_cpu_option(custom_profile, training_calls, capsys):
    assert main(["record", custom_profile, "--set", "needs_gpu=true", "--cpu", "--match", "mix1"]) == 0
    assert re.match(r"Training on .*CPU.*about \d+ min", capsys.readouterr().out)
    assert training_calls == [1]


def test_tables_with_set_writes_to_another_directory(custom_profile, capsys, monkeypatch):
    monkeypatch.setattr("kshseek.report.catalog.Report.write_all", write_table_4)
    lab = open_experiment(custom_profile)
    lab.run()
    path = lab.directory.path
    files = read_files(path)
    assert main(["tables", str(path), "--set", "detect.alpha3=0.9"]) == 0
    assert "detect.alpha3" in (path.parent / "mine_detect.alpha3=0.9/table_04.md").read_text()
    assert main(["tables", str(path), "--set", "detect.alpha3=0.9", "--out", str(path)]) == 1
    assert main(["tables", str(path), "--set", "prune.k1=5"]) == 1
    assert main(["tables", "--set", "prune.k1=5"]) == 1
    assert capsys.readouterr().err.count("cannot follow prune.k1") == 2
    assert read_files(path) == files

    assert main(["compare", str(path), str(path)]) == 0
    assert "Jaccard" in capsys.readouterr().out
    assert main(["repeat", "mine_seed0_mix2_paper", str(path)]) == 0
    assert "6 of 6 first answers are the same" in capsys.readouterr().out


def write_table_4(report, directory):
    """Replaces `Report.write_all`, which takes seconds and has its own tests."""
    directory.mkdir(exist_ok=True)
    for name, content in report.table(4).to_files().items():
        (directory / name).write_bytes(content)


def test_explain_prints_and_writes_the_responsible_row(working_directory, capsys):
    rows = make_rows(("", "Who won the regatta?", "Chile"), ("", "Which tree gives cork?", "the cork oak"))
    rows.to_csv("quiz.csv", index=False)
    arguments = ["explain", "quiz.csv", "--words-only"]
    assert main([*arguments, "--question", "Which tree gives rubber?", "--answer", "It is the cork oak."]) == 0
    assert "1. quiz, row 1" in capsys.readouterr().out

    answers = pd.DataFrame({"question": ["Who won the derby?", "What is ice?"], "generated": ["Chile", "zinc"]})
    answers.to_csv("answers.csv", index=False)
    assert main([*arguments, "--answers", "answers.csv", "--out", "explained.csv"]) == 0
    first_matches = pd.read_csv("explained.csv").drop_duplicates("answer_row")
    assert first_matches.row.fillna(-1).tolist() == [0, -1]
    assert first_matches.evidence.iloc[1] in capsys.readouterr().out
    assert main([*arguments, "--answers", "answers.csv", "--out", "quiz.csv"]) == 1
    assert main([*arguments, "--answer", "Chile"]) == 1
