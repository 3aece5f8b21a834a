import re

from kshseek.grid.plan import plan_runs, summarize_plan
from kshseek.profiles import load_config
from tests.conftest import GPT2


def test_plan_runs_of_the_paper_has_91_runs_that_fit_24_gb():
    runs = plan_runs(load_config("paper"))
    assert runs.rows.max() == 47132
    assert runs.GB.max() < 24
    assert "(91 of the paper's grid" in summarize_plan(runs)


def test_plan_runs_counts_the_rows_and_questions_of_files(create_config):
    config = create_config(models={"mine": GPT2}, foreign_rows=30)
    runs = plan_runs(config)
    assert (runs.rows.tolist(), runs.questions.tolist()) == ([40, 70, 70], [6, 6, 6])
    assert plan_runs(config, re.compile("mix1")).rows.tolist() == [40]


def test_plan_runs_follows_row_length_and_precision(create_config, working_directory, monkeypatch):
    def estimate_minutes(precision):
        return plan_runs(create_config(models={"mine": GPT2}, train={"precision": precision}))["minutes, this CPU"][2]

    monkeypatch.setattr("kshseek.lm.hardware.resolve_precision", lambda precision: precision)
    monkeypatch.setattr("kshseek.lm.hardware.measure_flops", {"bf16": 1e12, "fp32": 5e11}.get)
    bf16_minutes = estimate_minutes("bf16")
    assert 1.5 < estimate_minutes("fp32") / bf16_minutes < 2
    bills = working_directory / "bills.jsonl"
    bills.write_text(bills.read_text().replace('"context":"', '"context":"' + "word " * 400))
    assert estimate_minutes("bf16") > 3 * bf16_minutes
