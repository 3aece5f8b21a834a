import numpy as np
import pytest

from kshseek.errors import KshseekError
from kshseek.grid.runs import Run
from kshseek.report.results import FLAGS, Results
from tests.conftest import ROOT
from tests.report.builders import build_plugin_results

SCRATCH_STUDY = ROOT / "figures" / "study" / "scratch"


def count_flags(results):
    return [rows.shortcut.sum() for rows in results.select_before_and_after("gpt2", 0)]


def test_apply_overrides_alpha3_changes_recorded_flags(study):
    assert count_flags(study.results.apply_overrides({"detect.alpha3": 0.9})) == [27, 26]
    assert count_flags(study.results) == [53, 58]


def test_apply_overrides_k1_and_m_match_recorded_features(study):
    rows = study.results.apply_overrides({"detect": {"k1": 5}, "generate.m": 1}).select_full_mix("gpt2", "unpruned")
    expected = rows.applicable & (rows.distances.str[0] > 0.2) & (rows.first_rank <= 5)
    assert expected.any()
    assert rows.shortcut.equals(expected)
    assert rows[FLAGS].equals(expected.astype(float))


def test_apply_overrides_changes_mean_over_all_answers(study):
    results = study.claims.results.apply_overrides({"detect.alpha3": 0.7, "detect.k1": 20})
    rows = results.select_answers("gpt2", "paper", seed=0)
    expected = [np.mean((row.instabilities > 0.7) & (row.ranks <= 20)) for row in rows.itertuples()]
    assert sum(expected) > 0
    assert rows[FLAGS].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "value", "is_applicable"),
    [
        ("detect.alpha3", 0, True),
        ("detect.k1", 100, True),
        ("detect.k1", None, True),
        ("detect.k1", 101, False),
        ("generate.m", 3, True),
        ("generate.m", 6, False),
        ("prune.k1", 5, False),
    ],
)
def test_split_overrides_by_recorded_limits(study, name, value, is_applicable):
    overrides = {name: value}
    assert study.results.split_overrides(overrides) == ((overrides, {}) if is_applicable else ({}, overrides))


def test_split_overrides_m_needs_first_answer_records(study):
    assert study.claims.results.split_overrides({"generate.m": 3}) == ({}, {"generate.m": 3})


def test_split_overrides_rejects_invalid_value(study):
    with pytest.raises(KshseekError, match="alpha3"):
        study.results.split_overrides({"detect.alpha3": 2})


def test_results_applies_overrides():
    assert not Results(SCRATCH_STUDY, {"detect.alpha3": 1}).answers.shortcut.any()


def test_results_rejects_inapplicable_override():
    with pytest.raises(KshseekError, match=r"cannot follow prune\.k1"):
        Results(SCRATCH_STUDY, {"prune.k1": 5})


def test_answers_one_source_has_no_flags(plugin_report):
    results = plugin_report.results
    assert not results.answers.query("mix == 1")[["shortcut", "detector:eye", FLAGS]].any(axis=None)
    assert results.select_null_baseline(results.select_full_mix("m", "unpruned")).shortcut.sum() == 20


def test_answers_replaced_detector_decides_flags():
    results = build_plugin_results(detector="paper", first_rank=np.inf, correct_counts={"unpruned": 70, "paper": 70})
    rows = results.select_full_mix("m", "unpruned")
    assert rows.shortcut.sum() == 80
    assert rows.kind.value_counts().to_dict() == {"correct": 140, "shortcut": 60}
    assert results.split_overrides({"detect.alpha3": 0.9})[0] == {}


def test_answers_replaced_detector_drops_paper_flags():
    answers = build_plugin_results(detector="paper", **{"detector:paper": False}).answers
    assert not answers.shortcut.any()
    assert "shortcut" not in set(answers.kind)


def test_runs_include_fitting_counts():
    results = build_plugin_results()
    results.records[Run("m", 1, 3, "mine")].metadata["fitting"] = {"left_out": 2, "cut": 5}
    assert results.runs.dropna()[["seed", "arm", "left_out", "cut"]].to_numpy().tolist() == [[1, "mine", 2, 5]]
