import pytest

from kshseek.grid.runs import Run
from kshseek.report.exposure import build_exposure_table
from tests.report.builders import SOURCES, build_pruning_record, build_results, build_run_record


def test_exposure_table_has_expected_and_recorded_counts():
    config = {"sources": dict.fromkeys(SOURCES, "x.csv"), "test": "x.csv", "models": {"m": "tiny"}}
    config["train"] = {"max_steps": 5, "batch_size": 6}
    run = Run("m", 0, 3, "paper")
    record = build_run_record(run, SOURCES)
    record.metadata.update(drawn={"science": 12, "trivia": 9, "sports": 9}, drawn_skipped=2)
    results = build_results(config, SOURCES, {run: record}, {"pruning": build_pruning_record(SOURCES, "paper")})

    table = build_exposure_table(results).data
    assert table["Rows"].tolist() == [20, 40, 60]
    assert table["science rows expected"].tolist() == pytest.approx([20, 15, 10])
    assert table["Pruned rows"].tolist() == [0, 1, 3]
    assert table["Pruned rows expected"].tolist() == pytest.approx([0, 0.75, 1.5])
    assert table[["science rows drawn", "Pruned rows drawn"]].dropna().to_numpy().tolist() == [[12, 2]]
