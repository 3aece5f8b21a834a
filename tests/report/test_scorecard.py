"""The paper's whole grid, filled with records whose effects are known."""

import pandas as pd
import pytest

from kshseek.grid.runs import list_runs
from kshseek.grid.store import Record
from kshseek.profiles import load_config
from kshseek.report.catalog import Report
from kshseek.report.scorecard import evaluate_effect
from kshseek.report.statistics import Effect
from tests.report.builders import build_results, build_run_record, mask_first

SOURCES = ["a", "b", "c", "d"]
UNPRUNED_FLAG_COUNT = 50  # of 100 questions
FLAG_REDUCTIONS = {"gpt2": 2, "gpt2-medium": 10, "gpt2-large": 30, "tinyllama": -20}
RANDOM_FLAG_REDUCTION = 20
JACCARD_GAINS = {"paper": 0.2 * mask_first(10), "steps": 0.05, "distinct": -0.3}
MILLIONS = {"": 124, "medium": 355, "large": 774}


@pytest.fixture(scope="module")
def paper_grid():
    config = load_config("paper", {"seeds": [0, 1, 2], "controls": ["steps", "distinct", "random"]})
    records = {}
    for run in list_runs(config, len(SOURCES)):
        reduction = {"paper": FLAG_REDUCTIONS.get(run.model, 0), "random": RANDOM_FLAG_REDUCTION}.get(run.arm, 0)
        jaccard = 0.8 if run.mix == 1 else 0.7
        if config.models[run.model].mode == "scratch":
            jaccard -= 0.3
        rows, metadata = build_run_record(
            run,
            SOURCES,
            flag_count=UNPRUNED_FLAG_COUNT - reduction,
            millions=MILLIONS[run.model.partition("-")[2]],
            jaccard=jaccard + JACCARD_GAINS.get(run.arm, 0),
        )
        unrelated = rows.assign(test="unrelated", **{"all:jaccard": 0.45 if run.arm == "paper" else 0.5})
        records[run] = Record(pd.concat([rows, unrelated]), metadata)
    return Report(build_results(config.to_dict(), SOURCES, records))


def test_build_scorecard_recovers_injected_effects(paper_grid):
    outcomes = {}
    for row in paper_grid.table("scorecard").data.query("Verdict != 'not run'").itertuples():
        outcomes.setdefault(row.Claim, []).append((row.Verdict, round(row.Estimate, 6)))
    reductions = [("undecided", -2), ("supported", -10), ("supported", -30)]
    ruled_out = "ruled out at that size"
    assert outcomes == {
        "Mixing sources hurts": [("supported", -0.1) for _ in MILLIONS],
        "It hurts at equal steps (our control)": [("supported", -0.15) for _ in MILLIONS],
        "It hurts at equal rows (our control)": [(ruled_out, 0.2) for _ in MILLIONS],
        "Pruning costs no accuracy": [("supported", 0.02) for _ in FLAG_REDUCTIONS],
        "Nor on unrelated questions": [(ruled_out, -0.05) for _ in MILLIONS],
        "Pruning leaves fewer “less” labels": [("supported", -10) for _ in MILLIONS],
        "Pruning cuts shortcuts": reductions,
        "By 6.5% at 774M": [("supported", -30)],
        "Pruning beats random removal (our control)": [(ruled_out, 18), (ruled_out, 10), ("supported", -10)],
        "The effect grows with size": [("supported", -30 + 2)],
        "It holds for LoRA": [(ruled_out, 20)],
        "It holds over K1": [(ruled_out, 20)],
        "It holds in a repeat": [("undecided: too few seeds", estimate) for _, estimate in reductions],
        "It holds from scratch": [("undecided", 0) for _ in MILLIONS],
        "From-scratch models match fine-tuned ones": [("not reproduced", -0.3) for _ in MILLIONS],
    }


@pytest.mark.parametrize(("number", "model_count"), [(4, 6), (7, 1), (8, 6)])
def test_similarity_table_fills_every_paper_row(paper_grid, number, model_count):
    table = paper_grid.table(number)
    rows = table.data.query("Metric == 'Jaccard' and Values == 'ours'")
    assert rows["Mean change"].tolist() == [0.015 for _ in range(model_count)]  # three mixes of four gain
    assert "Our model" not in table.text


@pytest.mark.parametrize(
    ("seed_count", "jaccard", "verdict"),
    [(3, 0.6, "supported"), (2, 0.6, "undecided: too few seeds"), (2, 0.4, "not reproduced")],
)
def test_build_scorecard_pretrained_start_is_separate_claim(build_grid_report, seed_count, jaccard, verdict):
    models = {"tuned": {"name": "gpt2"}, "warm": {"name": "gpt2", "mode": "scratch", "start_pretrained": True}}
    table = build_grid_report(models, seed_count, {"tuned": 0.5, "warm": jaccard}).table("scorecard")
    verdicts = table.data.set_index("Claim").Verdict
    assert set(verdicts[["From-scratch models match fine-tuned ones", "It holds from scratch"]]) == {"not run"}
    assert verdicts["They do from published weights (our guess)"] == verdict


@pytest.mark.parametrize(
    ("low", "high", "is_non_inferiority", "verdict"),
    [
        (-2, -0.1, False, "supported"),
        (-3, -2, False, "supported"),
        (-0.9, -0.1, False, "real, but smaller"),
        (-0.9, 0.5, False, "ruled out at that size"),
        (-1.1, 0, False, "undecided"),
        (-0.9, 2, True, "supported"),
        (-1.1, 2, True, "undecided"),
        (-3, -2, True, "ruled out at that size"),
    ],
)
def test_evaluate_effect_for_size_minus_one(low, high, is_non_inferiority, verdict):
    assert evaluate_effect(Effect((low + high) / 2, low, high, 0, 3, 9), -1, is_non_inferiority) == verdict


@pytest.mark.parametrize(
    ("seeds", "nonzero_questions", "verdict"),
    [(3, 5, "undecided"), (3, 6, "supported"), (2, 600, "undecided: too few seeds")],
)
def test_evaluate_effect_needs_seeds_and_questions(seeds, nonzero_questions, verdict):
    assert evaluate_effect(Effect(-2, -3, -1, 0, seeds, nonzero_questions), -1) == verdict
