import numpy as np
import pandas as pd
import pytest

from kshseek.grid.decimals import PAIRS
from kshseek.grid.runs import Run
from kshseek.grid.store import Record
from kshseek.report.catalog import Report
from kshseek.report.results import Results
from tests.report.builders import SOURCES, build_results, build_run_record


def test_table_4_has_paper_rows_in_paper_order(study):
    cells = study.table(4).text
    models = [f"GPT-2 {size}M ({mode})" for mode in ("fine-tuned", "from scratch") for size in (774, 355, 124)]
    assert cells.Model.tolist() == np.repeat(models, 3).tolist()
    assert cells.iloc[0, 1:].tolist() == ["Jaccard", "0.62188 (1646)", "0.62541 (1649)", "not run", "", ""]
    before, after = study.results.select_before_and_after("gpt2", 0)
    assert cells["Ours before"][6] == f"{before.jaccard.mean():.5f} ({(before.jaccard > 0).sum()})"
    assert cells["Our change"][6].startswith(f"{after.jaccard.mean() - before.jaccard.mean():+.4f} [")


def test_table_4_reported_change_is_after_minus_before(study):
    row = study.table(4).data.query("Values == 'reported'").iloc[0]
    assert row[["Non-zero change", "Mean change"]].tolist() == pytest.approx([3, 0.0035], abs=5e-5)


def test_table_7_names_stand_in(study):
    cells = study.table(7).text
    assert cells[["Model", "Our model"]].drop_duplicates().to_numpy().tolist() == [
        ["TinyLlama 1.1B (LoRA)", "SmolLM2 135M"]
    ]


def test_table_4_shows_custom_models(build_grid_report):
    models = {"a": {"name": "me/alpha"}, "b": {"name": "me/beta"}}
    table = build_grid_report(models, 1, {"a": 0.25, "b": 0.5}).table(4)
    rows = table.text.query("Metric == 'Jaccard'")[["Model", "Our model", "Ours before"]]
    assert rows.to_numpy().tolist() == [
        ["GPT-2 124M (fine-tuned)", "alpha 124M", "0.25000 (200)"],
        ["GPT-2 124M (fine-tuned)", "beta 124M", "0.50000 (200)"],
    ]
    assert table.data.Values.value_counts().to_dict() == {"ours": 6, "reported": 3}
    assert "synthetic data" in table.title


def test_table_4_shows_a_level_before_its_pruned_run_exists():
    config = {"sources": dict.fromkeys(SOURCES, "x.csv"), "test": "x.csv", "models": {"m": "me/alpha", "n": "me/beta"}}
    runs = [Run("m", 0, 3, "unpruned"), Run("n", 0, 1, "unpruned")]
    results = build_results(config, SOURCES, {run: build_run_record(run, SOURCES) for run in runs})
    cells = Report(results).table(4).text.query("Metric == 'Jaccard'")[["Ours before", "Ours after", "Our change"]]
    assert cells.to_numpy().tolist() == [["0.50000 (50)", "not run", ""], ["not run", "", ""]]


def test_supplement_has_models_that_paper_lacks(study):
    assert set(study.table("supplement").text.Model) == {
        "GPT-2 7M (from scratch)",
        "GPT-2 16M (from scratch)",
        "GPT-2 30M (from scratch)",
        "GPT-2 124M (fine-tuned, loss on every token)",
    }


def test_table_3_has_column_for_each_pruner(plugin_report):
    table = plugin_report.table(3)
    rows_left = table.data.query("Values == 'ours'").groupby("Pruner")["Rows after"].agg(list).to_dict()
    assert rows_left == {"paper": [20, 20, 20], "conflict": [20, 20, 20], "mine": [20, 19, 18]}
    assert table.text.iloc[1].tolist()[:4] == ["financial-qa-10K", "6962 (0.542%)", "trivia", "20 (0.000%)"]
    assert table.text["Left by the mine pruner"].tolist() == ["20 (0.000%)", "19 (5.000%)", "18 (10.000%)", ""]


def test_table_6_reads_replies_of_format_1(study):
    cells = study.table(6).text.set_index("Model")
    assert cells.loc["SmolLM2 135M", ["9.11 or 9.9", "Right", "Right in both orders"]].tolist() == ["right", "7", "1"]
    assert cells.Unclear["GPT-2 124M"] == "12"


def test_table_6_shows_log_likelihoods(plugin_report):
    rows = []
    for smaller, larger in PAIRS:
        rows.append(("m", smaller, larger, "", smaller, larger, -1.0, -3.5))
        rows.append(("m", larger, smaller, "", larger, larger, -1.0, -2.0))
    columns = ["model", "first", "second", "reply", "chosen", "larger", "log_likelihood_first", "log_likelihood_second"]
    records = {"decimals": Record(pd.DataFrame(rows, columns=columns), {})}
    row = Report(Results.from_records(plugin_report.results.index, records)).table(6).text.iloc[0]
    assert row.tolist() == ["ours", "m", "wrong", "right", "-2.50", "12", "6", "6", "0"]
