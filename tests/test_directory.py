"""Overrides that notebooks share, archived outputs, trust, and other people's files."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

from kshseek.cli import main
from kshseek.directory import ExperimentDirectory
from kshseek.errors import KshseekError
from kshseek.experiment import Experiment
from kshseek.report.results import Results
from tests.conftest import ROOT, open_experiment, read_files


def test_open_shares_overrides_until_they_are_withdrawn(custom_profile):
    Experiment.open("04_train", custom_profile, epochs=np.int64(7), seeds=range(3))
    config = Experiment.open("06_tables", custom_profile).config
    assert (config.train.epochs, config.seeds) == (7, [0, 1, 2])
    Experiment.open("04_train", custom_profile, epochs=7)
    assert Experiment.open("06_tables", experiment="mine").config.seeds == [0]
    assert open_experiment(custom_profile, prune__k1=3).config.train.epochs == 1


def test_open_lets_the_latest_override_win(custom_profile):
    open_experiment(custom_profile, prune__k1=3)
    assert Experiment.open("06_tables", custom_profile, overrides="{prune.k1: 5}").config.prune.k1 == 5
    assert Experiment.open("03_prune", custom_profile, k1=4).config.prune.k1 == 4
    assert Experiment.open("01_data", custom_profile).config.prune.k1 == 4
    assert Experiment.open("06_tables", custom_profile, overrides={"prune.k1": 5}).config.prune.k1 == 5


def test_open_accepts_a_numeric_experiment_name(custom_profile):
    assert Experiment.open("01_data", custom_profile, 20270108).directory.path.name == "20270108"


@pytest.mark.parametrize("parameters", [{"k1": "many"}, {"protect": "sciense"}, {"alpha3": 0.5}])
def test_open_never_saves_a_rejected_value(custom_profile, parameters):
    path = Experiment.open("03_prune", custom_profile, k1=7).directory.path
    files = read_files(path)
    with pytest.raises(KshseekError):
        Experiment.open("03_prune", custom_profile, **parameters)
    assert read_files(path) == files


def test_open_names_the_author_of_an_override_that_became_invalid(custom_profile, working_directory):
    Experiment.open("03_prune", custom_profile, protect="=bills & $5")
    profile_path = working_directory / custom_profile
    profile_path.write_text(profile_path.read_text().replace("=bills & $5", "bills"))
    with pytest.raises(KshseekError, match=r"prune\.protect \(set in 03_prune\)"):
        Experiment.open("01_data", custom_profile)
    assert Experiment.open("03_prune", custom_profile).protect == "help $23 <b>"


def test_save_settings_archives_outputs_and_stops_stale_writers(custom_profile, training_calls, working_directory):
    reader = Experiment.open("06_tables", custom_profile)
    answers = reader.run().answers
    table = reader.table(4)
    path = Experiment.open("05_detect", custom_profile, alpha3=0.9).directory.path
    assert not list(path.glob("table_*"))
    [archive] = path.glob("earlier/*")
    assert (archive / "table_04.csv").read_bytes() == table.to_files()["table_04.csv"]
    pd.testing.assert_frame_equal(Results(archive).answers, answers)

    files = read_files(path)
    with pytest.warns(UserWarning, match="is not saved"):
        assert reader.table(4).data.equals(table.data)
    with pytest.raises(KshseekError, match="Nothing was exported"):
        reader.export_pruned()
    assert read_files(path) == files

    shutil.rmtree(working_directory / ".kshseek")
    assert len(Experiment.open("06_tables", custom_profile).run().records) == 3
    assert len(training_calls) == 3  # the archived records were reused


def test_save_settings_archives_records_of_format_1_whole(custom_profile, working_directory):
    records = shutil.copytree(ROOT / "figures/study/scratch/records", working_directory / "figures/mine/records")
    files = read_files(records)
    assert not open_experiment(custom_profile).results.records
    [archive] = working_directory.glob("figures/mine/earlier/*")
    assert read_files(archive / "records") == files
    assert len(Results(archive).answers) == 1800


def test_lock_refuses_changes_and_allows_reading(custom_profile, monkeypatch):
    monkeypatch.setattr("kshseek.directory.LOCK_TIMEOUT", 0)
    path = Experiment.open("03_prune", custom_profile, k1=7).directory.path
    with FileLock(path / ".lock"):
        with pytest.raises(KshseekError, match="`kshseek run` is working"):
            Experiment.open("03_prune", custom_profile, k1=8)
        with pytest.warns(UserWarning, match="is not saved"):
            assert len(Experiment.open("03_prune", custom_profile, k1=7).table(3).data)
    assert not list(path.glob("table_*"))


def test_directory_is_never_in_the_recorded_study(working_directory):
    assert ExperimentDirectory("study").path.name == ExperimentDirectory("demo", "study").path.name == "study-edited"
    with pytest.raises(KshseekError, match="part of the recorded study"):
        ExperimentDirectory("demo", "scratch", ROOT / "figures/study")


def test_check_writable_rejects_a_directory_with_other_files(custom_profile, working_directory, capsys):
    for name in ("project/notebooks/03_prune.ipynb", "figures/study/notes.txt"):
        (working_directory / name).parent.mkdir(parents=True)
        (working_directory / name).write_text("mine")
    (working_directory / "project/config.yaml").write_text("extends: ../mine.yaml")
    files = read_files(working_directory)
    for arguments in (["run", "project/config.yaml", "--out", ".", "--experiment", "project"], ["tables"]):
        assert main(arguments) == 1
        assert "did not write" in capsys.readouterr().err
    assert read_files(working_directory) == files


def test_check_not_outputs_protects_an_output_used_as_input(custom_profile):
    lab = open_experiment(custom_profile)
    path = lab.directory.path
    exported_path = path / lab.export_pruned().data.File[1]
    lab.tests["related"].assign(generated="x", samples="[]").to_csv(path / "judged_answers.csv")
    files = read_files(path)
    with pytest.raises(KshseekError, match="is an input"):
        lab.evaluate_file("figures/mine/judged_answers.csv")
    with pytest.raises(KshseekError, match="is an input"):
        open_experiment(custom_profile, sources={"a": "help desk.csv", "b": str(exported_path)})
    with pytest.raises(KshseekError, match="is an input"):
        Experiment.open("01_data", "figures/mine/config.yaml", "mine")
    assert read_files(path) == files


def test_directory_differs_for_two_profiles_with_one_file_name(custom_profile, working_directory):
    (working_directory / "other").mkdir()
    (working_directory / "other/mine.yaml").write_text("extends: ../mine.yaml\nprune: {k1: 3}")
    paths = [open_experiment(profile).directory.path for profile in (custom_profile, "other/mine.yaml") * 2]
    assert paths[:2] == paths[2:]
    assert [Results(path).config.prune.k1 for path in paths[:2]] == [50, 3]


def test_load_functions_runs_no_code_of_a_copied_experiment_until_trusted(custom_profile, working_directory):
    marker = working_directory / "plugin-ran"

    def detect_nothing(answers, sources, protect):
        marker.touch()
        return [False] * len(answers)

    lab = Experiment.open("05_detect", custom_profile)
    lab.plug_in(detectors={"mine": detect_nothing})
    assert "mine" in Experiment.open("06_tables", custom_profile).config.detectors
    copy = shutil.copytree(lab.directory.path, working_directory / "figures/theirs")
    marker.unlink()
    with pytest.raises(KshseekError, match=r"sets detectors\.mine.*kshseek trust"):
        Experiment.open("06_tables", experiment="theirs")
    assert not Results(copy).records
    assert not marker.exists()
    assert main(["trust", str(copy)]) == 0
    Experiment.open("06_tables", experiment="theirs")
    assert marker.exists()


@pytest.mark.parametrize(
    "overrides",
    [
        {"pruners.mine": "module:function"},
        {"pruners": {"mine": "module:function"}},
        {"decimals.endpoint": "http://127.0.0.1:9", "decimals.key_variable": "SECRET"},
    ],
)
def test_load_functions_rejects_sensitive_overrides_from_elsewhere(custom_profile, overrides):
    path = open_experiment(custom_profile).directory.path
    (path / "edits/06_tables.json").write_text(json.dumps({"edits": overrides, "functions": {}}))
    with pytest.raises(KshseekError, match="kshseek trust"):
        Experiment.open("01_data", custom_profile)


def test_directory_rejects_a_saved_profile_with_plugins_from_elsewhere(custom_profile, working_directory):
    path = open_experiment(custom_profile).directory.path
    (working_directory / "theirs.yaml").write_text("extends: mine.yaml\npruners: {mine: 'module:function'}")
    (path / "edits/profile.txt").write_text("theirs.yaml")
    with pytest.raises(KshseekError, match="kshseek trust"):
        Experiment.open("01_data", experiment="mine")
