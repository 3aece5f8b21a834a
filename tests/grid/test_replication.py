import pandas as pd
import pytest

from kshseek.errors import KshseekError
from kshseek.grid import plugin_loading
from kshseek.grid.replication import RecordedInputs, repeat_run
from kshseek.grid.runs import Run
from kshseek.profiles import RESOURCE_ROOT
from kshseek.report.results import Results
from tests.grid.test_inputs import write_distinct_questions
from tests.grid.test_registry import create_plugin, flag_first_answers, prune_first_rows


@pytest.fixture
def record_run(create_grid, monkeypatch):
    """Record one run, and return the arguments of `repeat_run`. The plug-ins cannot be loaded afterwards."""

    def record_run(run, **overrides):
        grid = create_grid(**overrides)
        record = dict(grid.record_runs([run]))[run]
        monkeypatch.setattr(plugin_loading, "_pickled_functions", {})
        return grid.config, run, record, grid.get_pruning_record().rows

    return record_run


@pytest.mark.parametrize(("mix", "arm"), [(1, "unpruned"), (2, "paper"), (2, "own"), (2, "random")])
def test_repeat_run_trains_on_the_recorded_rows_without_plugins(record_run, training_calls, monkeypatch, mix, arm):
    write_distinct_questions(repeated_count=0)
    config, run, recorded, pruning = record_run(
        Run("mine", 0, mix, arm),
        foreign_rows=20,
        wide_questions=5,
        controls=["random"],
        pruners={"own": create_plugin(prune_first_rows)},
        detectors={"own": create_plugin(flag_first_answers)},
    )
    training_calls.clear()
    monkeypatch.setattr("kshseek.grid.inputs._draw_sort_keys", None)  # a later release may draw other rows
    repeated = repeat_run(config, run, recorded, pruning)

    assert training_calls == [mix]
    assert repeated.metadata["training"]["weights"] == recorded.metadata["training"]["weights"]
    assert repeated.rows.generated.tolist() == recorded.rows.generated[recorded.rows.test == "related"].tolist()
    assert "detector:own" not in repeated.rows


@pytest.mark.parametrize(("file", "message"), [("support.csv", "has the rows"), ("questions.csv", "has the questions")])
def test_repeat_run_rejects_changed_data_before_training(record_run, training_calls, file, message):
    arguments = record_run(Run("mine", 0, 1, "unpruned"))
    pd.read_csv(file)[1:].to_csv(file, index=False)
    with pytest.raises(KshseekError, match=f"no longer {message}"):
        repeat_run(*arguments)
    assert training_calls == [1]


def test_repeat_run_rejects_an_arm_that_needs_a_plugin(record_run):
    pruners = {"paper": create_plugin(prune_first_rows)}
    arguments = record_run(Run("mine", 0, 2, "paper@0.2"), pruners=pruners, controls=["doses"])
    with pytest.raises(KshseekError, match="does not load the plug-in"):
        repeat_run(*arguments)


@pytest.mark.parametrize("directory", ["study", "study/part-2"])
def test_recorded_inputs_match_every_run_of_the_study(real_data, working_directory, directory):
    results = Results(RESOURCE_ROOT / "figures" / directory)
    inputs = RecordedInputs(results.config, results.pruning)
    for run, record in results.records.items():
        assert sum(map(len, inputs.get_run_sources(run).values())) == record.metadata["rows"]
        assert len(inputs.list_skipped_rows(run)) == record.metadata["skipped"]
        for test_set, questions in record.rows.groupby("test").question:
            assert inputs.tests[test_set].index.tolist() == questions.unique().tolist()
