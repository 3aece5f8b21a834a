import pytest

from kshseek.errors import KshseekError
from kshseek.grid.runs import Run
from kshseek.grid.store import Record
from kshseek.report.repeat_table import find_recorded_run, tabulate_repeat
from tests.report.builders import SOURCES, build_run_record


@pytest.mark.parametrize(("mix", "recorded_flag_fraction"), [(1, 0.1), (3, 0.2)])
def test_tabulate_repeat_shows_changes(plugin_report, mix, recorded_flag_fraction):
    run = Run("m", 0, mix, "unpruned")
    table = tabulate_repeat(plugin_report.results, run, build_run_record(run, SOURCES, flag_count=5, correct_count=54))
    rows = table.data.set_index("Measure")[["Recorded", "Now"]]
    assert rows.loc["Jaccard"].tolist() == [0.5, 0.54]
    assert rows.loc["Fraction flagged"].tolist() == [recorded_flag_fraction, 0.05]
    assert "96 of 100 first answers are the same, and the weights are identical" in table.note


def test_tabulate_repeat_rejects_other_questions(plugin_report):
    run = Run("m", 0, 3, "paper")
    rows, metadata = build_run_record(run, SOURCES)
    with pytest.raises(KshseekError, match="no longer has the questions"):
        tabulate_repeat(plugin_report.results, run, Record(rows[1:], metadata))


def test_find_recorded_run_searches_every_experiment(study):
    experiments = [study.replication.results, study.claims.results]
    assert find_recorded_run(experiments, "gpt2_seed0_mix4_pull") == (experiments[1], Run("gpt2", 0, 4, "pull"))
    with pytest.raises(KshseekError, match="did you mean 'gpt2_seed0_mix4_paper'"):
        find_recorded_run(experiments, "gpt2_seed0_mix4_papr")
