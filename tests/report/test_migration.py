import json
import shutil

import pandas as pd
import pytest

from kshseek.config import Config
from kshseek.crossover.results import CrossoverResults
from kshseek.errors import KshseekError
from kshseek.grid.store import FORMAT
from kshseek.report.migration import read_experiment, read_index
from kshseek.report.results import Results
from tests.conftest import ROOT

FORMAT_1 = ROOT / "tests" / "format_1"
STUDY = ROOT / "figures" / "study"


def copy_format_1(directory, edit_index):
    shutil.copytree(FORMAT_1, directory / "records")
    index = json.loads((FORMAT_1 / "index.json").read_text(encoding="utf-8"))
    edit_index(index)
    (directory / "records" / "index.json").write_text(json.dumps(index), encoding="utf-8")
    return directory


def test_read_experiment_format_1_keeps_every_value():
    _, records = read_experiment(FORMAT_1)
    assert len(records) == 2
    rows, metadata = records["gpt2_seed0_mix4_unpruned"]
    stored = pd.read_parquet(FORMAT_1 / "gpt2_seed0_mix4_unpruned.parquet")
    pd.testing.assert_frame_equal(rows[stored.columns], stored)
    assert rows.test.value_counts().to_dict() == {"related": 600, "unrelated": 514}
    assert rows["all:jaccard"].equals(rows.jaccard)
    assert (metadata["format"], metadata["rows"], len(metadata["losses"])) == (FORMAT, 4000, 500)


@pytest.mark.parametrize(
    ("subdirectory", "kind"),
    [(".", "experiment"), ("part-2", "experiment"), ("scratch", "experiment"), ("crossover", "crossover")],
)
def test_read_index_gives_current_format(subdirectory, kind):
    index = read_index(STUDY / subdirectory / "records", kind)
    assert index["format"] == FORMAT
    assert "keys" not in index
    assert all("key" not in entry for entry in index.get("runs", []))
    assert Config(**index["config"]).decimals.key_variable is None


def test_read_index_keeps_custom_key_variable(tmp_path):
    copy_format_1(tmp_path, lambda index: index["config"]["decimals"].update(key_variable="MY_KEY"))
    assert read_index(tmp_path / "records")["config"]["decimals"]["key_variable"] == "MY_KEY"


def test_read_experiment_skips_record_of_other_settings(tmp_path):
    def change_pruned_keys(index):
        for entry in index["runs"]:
            if entry["arm"] == "paper":
                entry["key"] = "other"

    assert [run.arm for run in Results(copy_format_1(tmp_path, change_pruned_keys)).records] == ["unpruned"]


def test_read_index_rejects_later_format(tmp_path):
    copy_format_1(tmp_path, lambda index: index.update(format=FORMAT + 1))
    with pytest.raises(KshseekError, match="upgrade"):
        Results(tmp_path)


def test_results_reject_records_of_the_other_kind():
    with pytest.raises(KshseekError, match="holds crossover records, but experiment records are required"):
        Results(STUDY / "crossover")
    with pytest.raises(KshseekError, match="holds experiment records, but crossover records are required"):
        CrossoverResults(STUDY)


def test_read_index_rejects_missing_file(tmp_path):
    with pytest.raises(KshseekError, match=r"no readable records/index\.json"):
        Results(tmp_path)
