import numpy as np
import pandas as pd
import pytest

from kshseek.report.catalog import Report
from kshseek.report.results import FLAGS, FLAGS_IF_PRUNED
from tests.conftest import ROOT
from tests.report.builders import build_plugin_results


def test_build_methods_custom_pruner_has_own_control(plugin_report):
    rows = plugin_report.table("methods").data.set_index("Pruner")
    columns = ["Rows removed", "Jaccard", "Paper's flags per 100", "eye flags per 100", "Jaccard against random"]
    assert rows.loc["mine", columns].tolist() == pytest.approx([7, 0.2, -12, -24, 0.25])
    assert rows.loc["paper", columns].tolist() == pytest.approx([7, 0.03, -2, -4, np.nan], nan_ok=True)
    assert rows["Jaccard low"]["mine"] < 0.2 < rows["Jaccard high"]["mine"]
    assert rows.Status.to_dict() == {"paper": "", "conflict": "not run", "mine": ""}


def test_build_comparisons_includes_custom_pruner(plugin_report):
    changes = plugin_report.table("comparisons").data.set_index("Comparison").Jaccard
    assert changes[["mine pruner − pruned", "random removal like mine − unpruned"]].tolist() == [0.17, -0.05]


def test_build_comparisons_word_for_word_matches_records(study):
    def compute_copy_rate(mix):
        paths = (ROOT / "figures/study/part-2/records").glob(f"gpt2_seed?_mix{mix}_unpruned.parquet")
        rows = pd.concat(pd.read_parquet(path, columns=["test", "against", "all:word_for_word"]) for path in paths)
        return 100 * rows.query("test != 'unrelated' and against == 4")["all:word_for_word"].mean()

    row = study.table("comparisons").data.query("Comparison == 'mixes − sciq alone'").iloc[0]
    assert row["Word for word per 100"] == pytest.approx(compute_copy_rate(4) - compute_copy_rate(1))


def test_build_null_baseline_table_custom_detector_has_baselines(plugin_report):
    row = plugin_report.table("floors").data.set_index("Detector").loc["eye"]
    columns = ["Flagged", "Never saw the rows", "Never saw them, equal steps", "Flagged − never saw the rows"]
    assert row[columns].tolist() == pytest.approx([80, 40, 8, 40])


def test_build_reference_set_table_interval_stops_at_minus_100_percent():
    results = build_plugin_results(flag_counts={"unpruned": 2, "paper": 0}, correct_counts={"unpruned": 9, "paper": 9})
    answers = results.answers
    answers[FLAGS_IF_PRUNED] = answers[FLAGS].where(answers.question > 0, 0)
    row = Report(results).table("bookkeeping").data.iloc[0]
    column = "The same answers, against the pruned rows"
    assert (row[column], row[f"{column} low"]) == (-0.5, -1)
    assert row["The pruned model's answers, against all rows"] == -1
