"""An experiment's outputs, plug-ins and sweeps, on a user's own files."""

import json

import numpy as np
import pandas as pd
import pytest

from kshseek import prune, read_cqa
from kshseek.cli import main
from kshseek.errors import KshseekError
from kshseek.experiment import Experiment
from kshseek.grid.store import read_record, write_record
from kshseek.report.catalog import FIGURES, TABLES
from kshseek.report.results import Results
from tests.conftest import open_experiment

BILLS = "=bills & $5"


def test_write_outputs_writes_every_file_and_escapes_names(custom_profile):
    lab = open_experiment(custom_profile)
    lab.run()
    lab.write_outputs()
    path = lab.directory.path
    assert len(list(path.glob("table_*"))) == 3 * len(TABLES)
    assert len(list(path.glob("figure_*"))) == 2 * len(FIGURES)
    for name in TABLES:
        html = lab.table(name)._repr_html_()
        assert "$23" not in html
        assert "3 <b>" not in html
    assert f"'{BILLS}" in (path / "table_03.csv").read_text()
    assert r"help \$23 \<b\>" in (path / "table_03.md").read_text()
    assert r"=bills \& \$5" in (path / "table_03.tex").read_text()


def test_results_archives_a_record_with_another_cache_key(custom_profile):
    lab = open_experiment(custom_profile)
    lab.run(lambda run: run.mix == 1)
    lab.table(4)
    [path] = lab.directory.records_path.glob("mine_*.parquet")
    record = read_record(path)
    write_record(path, record._replace(metadata=record.metadata | {"key": "other code"}))
    assert len(Results(lab.directory.path).records) == 1  # it stays readable

    assert len(open_experiment(custom_profile).results.records) == 1
    assert read_record(path).metadata["key"] == record.metadata["key"]
    [archive] = lab.directory.path.glob("earlier/*")
    assert read_record(archive / "records" / path.name).metadata["key"] == "other code"
    assert (archive / "table_04.csv").exists()
    assert not (lab.directory.path / "table_04.csv").exists()


def test_study_follows_alpha3_and_names_what_it_cannot_follow(custom_profile, capsys):
    default_flag_count = open_experiment(custom_profile).study.results.answers.shortcut.sum()
    lab = Experiment.open("05_detect", custom_profile, overrides={"prune.k1": 7}, alpha3=0.9)
    assert 0 < lab.study.results.answers.shortcut.sum() < default_flag_count
    header = capsys.readouterr().out
    assert "detect.alpha3 = 0.9  (set in 05_detect; also applied to the recorded study)" in header
    assert "prune.k1 = 7  (set in 05_detect; not applied to the recorded study)" in header


def test_compare_shows_the_differing_settings(custom_profile):
    Experiment.open("03_prune", custom_profile, "other", k1=7).table(3)
    settings = open_experiment(custom_profile).compare("other").settings.data
    assert settings.astype(str).to_numpy().tolist() == [["prune.k1", "50", "7"]]


def test_export_pruned_counts_the_rows_left_out(custom_profile):
    open_experiment(custom_profile, sources={"desk": "help desk.csv", "bills": "bills.jsonl"}).export_pruned()
    sources = {"desk": "help desk.csv", "money": {"path": "bills.jsonl", "rows": 30}}
    lab = open_experiment(custom_profile, sources=sources)
    with pytest.warns(UserWarning, match="money: 10 rows that `where` or `rows` left out"):
        lab.export_pruned()
    path = lab.directory.path
    assert {file.name for file in path.glob("pruned/paper/*")} == {"desk.csv", "money.jsonl"}
    _, file_name, *counts = pd.read_csv(path / "pruned/summary.csv").iloc[1]
    removed_count = len(lab.inputs.get_removed_rows())
    assert counts == [40, 10, removed_count, 30 - removed_count]
    assert len(read_cqa(path / file_name)) == 30 - removed_count < 30


def test_export_pruned_numbers_rows_within_a_mix_file(custom_profile):
    separate = open_experiment(custom_profile)
    frames = [rows.assign(source=name) for name, rows in separate.sources.items()]
    pd.concat(frames).sort_index(kind="stable").to_csv("mix.csv", index=False)
    lab = open_experiment(custom_profile, sources={}, mix_file="mix.csv")
    exported_path = lab.directory.path / lab.export_pruned().data.File[0]
    removed_rows = pd.read_csv(lab.directory.path / "pruned/removed_by_paper.csv").row
    assert removed_rows.tolist() == (2 * separate.inputs.get_removed_rows().row + 1).tolist() != []
    assert lab.results.pruning.query("paper != ''").row.tolist() == removed_rows.tolist()
    assert read_cqa(exported_path).equals(read_cqa("mix.csv").drop(removed_rows).reset_index(drop=True))


def test_evaluate_file_trains_nothing(custom_profile, training_calls):
    lab = open_experiment(custom_profile)
    lab.tests["related"].assign(generated="=rent", samples=json.dumps(["a", "b"])).to_csv("theirs.csv", index=False)
    lab.evaluate_file("theirs.csv")
    predictions = pd.read_csv(lab.directory.path / "judged_answers.csv")
    assert predictions.generated.tolist() == ["'=rent"] * 6
    assert predictions.instability.tolist() == [1] * 6
    assert training_calls == []


@pytest.mark.filterwarnings("ignore:.*has no parameter for lemmatizer")
def test_plug_in_named_paper_replaces_it_until_withdrawn(custom_profile):
    lab = Experiment.open("03_prune", custom_profile)
    lab.plug_in(pruners={"paper": lambda sources, protect: pd.DataFrame({"source": BILLS, "row": [39]})})
    lab.plug_in(detectors={"paper": lambda answers, sources, protect: [True] * len(answers)})
    results = Experiment.open("06_tables", custom_profile).run()
    assert results.pruning.query("paper != ''").row.tolist() == [39]
    assert results.answers.query("mix == 2").shortcut.all()
    lab.plug_in(pruners={}, detectors={})
    assert Experiment.open("06_tables", custom_profile).overrides == {}


def test_plug_in_passes_settings_under_any_name(custom_profile):
    def prune_first_rows(sources, protect, K1=50):
        return pd.DataFrame({"source": BILLS, "row": range(K1)})

    lab = Experiment.open("03_prune", custom_profile, k1=3)
    lab.plug_in(pruners={"mine": prune_first_rows})
    assert lab.inputs.get_removed_rows("mine").row.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"pruners": {"mine": lambda sources, protect: [1, 2]}}, "must return a DataFrame"),
        ({"detectors": {"mine": lambda answers, sources, protect: [True]}}, "one boolean for each"),
        ({"pruners": {"mine": "no_such_module:f"}}, "Cannot load no_such_module:f"),
        ({"pruners": {"mine": lambda sources, protect: sources["sciense"]}}, "KeyError: 'sciense'"),
        ({"pruners": len}, "expected names and functions"),
    ],
)
def test_plug_in_never_saves_a_faulty_method(custom_profile, methods, message):
    lab = Experiment.open("03_prune", custom_profile)
    with pytest.raises(KshseekError, match=message):
        lab.plug_in(**methods)
    assert Experiment.open("06_tables", custom_profile).index == lab.index


def test_sweep_shares_the_unpruned_runs(custom_profile, training_calls, working_directory):
    assert main(["run", custom_profile, "--set", "foreign_rows=20", "--sweep", "prune.k1=1,5,40"]) == 0
    table = pd.read_csv(working_directory / "figures/mine/sweep.csv")
    values_by_arm = table.query("measure == 'Jaccard'").groupby("arm")["prune.k1"].agg(list).to_dict()
    assert values_by_arm == {"paper": [1, 5, 40], "unpruned": [1, 5, 40]}
    assert training_calls == [1, 2, 2, 2, 2]  # the first source alone, the unpruned mix, and one for each value
    assert (working_directory / "figures/mine/sweep.png").read_bytes().startswith(b"\x89PNG")

    lab = open_experiment(custom_profile, foreign_rows=20)
    expected_counts = [len(prune(lab.sources, lab.protect, k1=k1, budget=0.25).removed) for k1 in (1, 5, 40)]
    assert table.query("measure == 'Rows removed' and arm == 'paper'").value.tolist() == expected_counts
    swept = lab.sweep({"prune.k1": np.array([1, 5, 40]), "detect.alpha3": [0, 1]}).data
    assert len(training_calls) == 5
    assert swept[(swept["detect.alpha3"] == 1) & swept.measure.str.contains("Paper")].value.tolist() == [0] * 6


def test_sweep_varies_a_plugin_parameter(custom_profile):
    def prune_first_rows(sources, protect, count=1):
        return pd.DataFrame({"source": BILLS, "row": range(count)})

    lab = Experiment.open("03_prune", custom_profile)
    lab.plug_in(pruners={"mine": prune_first_rows})
    swept = lab.sweep({"pruners.mine.parameters.count": [2, 4]}).data
    assert swept.query("measure == 'Rows removed' and arm == 'mine'").value.tolist() == [2, 4]
    with pytest.raises(KshseekError, match=r"'prune\.k1' or 'detect\.k1'"):
        lab.sweep({"k1": [1, 2]})
