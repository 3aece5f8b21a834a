"""The crossover's tables and figures, on its committed records."""

import io
import json
import shutil

import pandas as pd
import pytest

from kshseek.crossover.results import TABLES, CrossoverResults, load_recorded_crossover
from kshseek.crossover.summary_figure import draw_findings
from kshseek.errors import KshseekError
from kshseek.report.study import STUDY_DIRECTORY, Study
from tests.conftest import matches_profile

DIRECTORY = STUDY_DIRECTORY / "crossover"


@pytest.fixture(scope="module")
def crossover():
    return load_recorded_crossover()


def test_load_recorded_crossover_opens_every_record(crossover):
    assert matches_profile(crossover.config, "crossover")
    assert len(crossover.records) == len(crossover.planned) == len(list(DIRECTORY.glob("records/*.parquet"))) > 0


@pytest.mark.parametrize("name", TABLES)
def test_committed_csv_matches_records(crossover, name):
    computed = pd.read_csv(io.BytesIO(crossover.table(name).to_files()[f"table_{name}.csv"]))
    pd.testing.assert_frame_equal(computed, pd.read_csv(DIRECTORY / f"table_{name}.csv"), atol=1e-7)


def test_build_detectors_counts_recorded_flags(crossover):
    rows = pd.concat(record.rows for record in crossover.select_records("wiki", "unpruned").values())
    table = crossover.table("detectors")
    row = table.data.set_index(["Trial", "Detector"]).loc["wiki", "paper"]
    assert [row.Seen, row.Unseen] == [rows.times[rows[f"{side}:paper"]].sum() for side in ("seen", "unseen")]
    assert table.data["Excess, of word for word's low"].min() >= -1
    assert table.text["Attributable, of word for word's"].str.contains("too uncertain").any()


def test_table_rejects_unknown_name(crossover):
    with pytest.raises(KshseekError, match="did you mean 'pruners'"):
        crossover.table("pruner")


def test_crossover_results_ignores_run_without_its_pair(tmp_path):
    (tmp_path / "records").mkdir()
    index = json.loads((DIRECTORY / "records/index.json").read_text(encoding="utf-8"))
    for name in ("index.json", f"{index['twins'][0]['key']}.parquet"):
        shutil.copy(DIRECTORY / "records" / name, tmp_path / "records")
    results = CrossoverResults(tmp_path)
    assert not results.records
    assert set(results.table("detectors").data.Status) == {"not run"}
    assert "not run" in [text.get_text() for text in results.figure().figure.axes[0].texts]


def test_figure_draws_attributable_copies(crossover):
    expected = crossover.table("detectors").data.query("Detector == 'word for word'")["Excess per 1,000"]
    assert list(crossover.figure().figure.axes[0].lines[0].get_xdata()) == expected.tolist()


def test_draw_findings_draws_recorded_values(crossover):
    claims = Study().claims.results
    accuracy_axis, _, _, detector_axis = draw_findings(claims, crossover).figure.axes
    assert accuracy_axis.patches[1].get_width() == claims.select_full_mix("gpt2", "paper")["all:jaccard"].mean()
    rates = crossover.table("detectors").data.query("Trial in ['trivia', 'wiki']")["False share"]
    assert [bar.get_width() for bar in detector_axis.patches] == rates.tolist()
