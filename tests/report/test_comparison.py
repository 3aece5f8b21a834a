import pytest

from kshseek.report.comparison import compare_experiments
from tests.report.builders import CORRECT_COUNTS, build_plugin_results


def test_compare_experiments_shows_settings_and_paired_difference(plugin_report):
    other = build_plugin_results(correct_counts=CORRECT_COUNTS | {"paper": 63}, settings={"prune": {"k1": 5}})
    comparison = compare_experiments(plugin_report.results, other, names=("a", "b"))
    assert comparison.settings.data.to_numpy().tolist() == [["prune.k1", "50", "5"]]
    rows = comparison.results.data.query("Measure == 'Jaccard'").set_index("Arm")
    assert rows.loc["paper", ["a", "b", "Difference"]].tolist() == pytest.approx([0.53, 0.63, 0.1])
    assert rows["Difference low"]["paper"] < 0.1 < rows["Difference high"]["paper"]
    assert rows.Difference["unpruned"] == 0
    assert "prune.k1" in repr(comparison)
    assert comparison._repr_html_().count("<table") == 2


def test_compare_experiments_other_questions_are_not_paired(plugin_report):
    other = build_plugin_results(correct_counts={"unpruned": 40}, settings={"test": "other.csv"})
    table = compare_experiments(plugin_report.results, other).results
    assert table.data.Difference.isna().all()
    assert set(table.text.query("Arm == 'paper'").second) == {"not run"}


def test_compare_experiments_equal_names_stay_distinct(plugin_report):
    table = compare_experiments(plugin_report.results, plugin_report.results, names=("demo", "demo")).results
    assert table.data.loc[0, ["first: demo", "second: demo"]].tolist() == [0.5, 0.5]
