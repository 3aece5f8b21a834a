"""The crossover, with fake models whose answers are known."""

import re
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock

from kshseek.config import Config
from kshseek.crossover.command import is_crossover, run_crossover
from kshseek.crossover.trials import CrossoverGrid, PairedRun
from kshseek.errors import KshseekError
from kshseek.grid.jobs import Job, JobResult
from kshseek.grid.plugin_loading import register_function
from kshseek.grid.store import Record
from tests.conftest import GPT2, TINY, make_rows

QUESTION_COUNT = 30
HALF_SIZE = 20
TRIAL = "=a/b <i>"
OUTPUT_DIRECTORY = Path("output")


@pytest.fixture
def create_config(working_directory):
    files = {
        "home.csv": [("A note.", f"Which gas is number h{number}?", f"home{number}") for number in range(38)],
        "quiz.csv": [("A quiz.", f"Which gas won f{number}?", f"zorb{number}") for number in range(2 * HALF_SIZE)],
        "test.csv": [("A note.", "Which gas is new?", "x"), ("A note.", "Which gas is old?", "y")],
    }
    for name, rows in files.items():
        make_rows(*rows).to_csv(name, index=False)
    values = {
        "sources": {"home": "home.csv", "quiz": "quiz.csv"},
        "test": "test.csv",
        "protected_rows": 10,
        "models": {"tiny": {"name": GPT2, "shape": TINY}},
        "crossover": {"trials": {TRIAL: {"source": "quiz", "splits": 2, "pruners": ["pull"], "budgets": [0.9]}}},
    }
    return lambda **overrides: Config(**values | overrides)


@pytest.fixture
def executed_jobs(monkeypatch):
    """Fake models. Each gives "zorb0" once for every question, and each answer that it trained on three times."""
    jobs = []

    def execute(job, store):
        jobs.append(job)
        skipped_positions = [position for _, position in job.skipped_rows]
        trained_answers = job.sources["quiz"].answer.reset_index(drop=True).drop(skipped_positions).tolist()
        texts = trained_answers + ["air"] * (QUESTION_COUNT - len(trained_answers))
        answers = pd.DataFrame({"generated": "air", "samples": [[text] * 3 + ["zorb0", "air"] for text in texts]})
        job.save_result(store, JobResult(Record(pd.DataFrame({"loss": [1.0]}), {}), {"related": Record(answers, {})}))

    monkeypatch.setattr(Job, "execute", execute)
    return jobs


def run_matching(config, pattern=""):
    return run_crossover(config, "my.yaml", OUTPUT_DIRECTORY, re.compile(pattern))


def read_record_files():
    return {path.read_bytes() for path in OUTPUT_DIRECTORY.glob("records/*")}


def test_paired_runs_differ_only_in_their_half(create_config):
    jobs = CrossoverGrid(create_config()).jobs
    first, second = (jobs[PairedRun(TRIAL, 0, half, "unpruned")] for half in (0, 1))
    other_split = jobs[PairedRun(TRIAL, 1, 0, "unpruned")]
    assert sorted([*first.sources["quiz"].index, *second.sources["quiz"].index]) == list(range(2 * HALF_SIZE))
    assert set(first.sources["quiz"].index) != set(other_split.sources["quiz"].index)
    assert first.seed == second.seed
    assert first.sources["home"].equals(second.sources["home"])

    questions = first.test_sets["related"]
    assert len(questions) == QUESTION_COUNT
    assert set(questions.question).isdisjoint(first.sources["home"].question)
    assert {*questions.context, *first.sources["home"].context, *first.sources["quiz"].context} == {""}


def test_run_crossover_measures_the_known_effect(create_config, executed_jobs):
    results = run_matching(create_config())
    row = results.table("detectors").data.set_index("Detector").loc["word for word"]
    chance_count = 2 * QUESTION_COUNT  # "zorb0" is in one half of each split, and both models give it
    assert (row.Halves, row.Answers) == (4, 4 * 6 * QUESTION_COUNT)
    assert (row.Seen, row.Unseen) == (4 * 3 * HALF_SIZE + chance_count, chance_count)
    assert row["Excess per 1,000"] == pytest.approx(1000 * 3 * HALF_SIZE / (6 * QUESTION_COUNT))
    assert row["False share"] == pytest.approx(chance_count / row.Seen)

    bands = results.table("resemblance").data
    totals = bands[["Share of all pairs", "Share of the excess", "Seen"]].sum()
    assert totals.tolist() == pytest.approx([1, 1, row.Seen])
    assert (bands["Share of the unseen"] * row.Unseen).tolist() == pytest.approx(bands.Unseen.tolist())

    pruners = results.table("pruners").data
    assert pruners.Pruner.tolist() == ["pull", "paper", "random"]
    assert pruners.Removed.nunique() == 1
    assert pruners.Cut.tolist() == pytest.approx(pruners.Removed.tolist())
    assert 0 < pruners.Cut[0] < 1
    assert "&lt;i&gt;" in results.table("pruners")._repr_html_()


def test_run_crossover_resumes_and_overwrites_no_record(create_config, executed_jobs):
    assert not is_crossover(OUTPUT_DIRECTORY)
    run_matching(create_config(), "split0.*unpruned")
    assert len(executed_jobs) == 2
    assert is_crossover(OUTPUT_DIRECTORY)
    assert set(pd.read_csv(OUTPUT_DIRECTORY / "table_pruners.csv").Status) == {"not run"}

    run_matching(create_config(), "unpruned")
    earlier_files = read_record_files()
    run_matching(create_config(detect={"alpha3": 0.9}), "unpruned")
    assert len(executed_jobs) == 4
    assert earlier_files < read_record_files()


def test_crossover_uses_plugins_in_place_of_the_papers_methods(create_config, executed_jobs):
    def prune_one_row(sources, protect, row):
        return pd.DataFrame({"source": ["quiz"], "row": [row]})

    pruner = {"function": register_function(prune_one_row), "parameters": {"row": 3}}
    detector = register_function(lambda answers, sources, protect: answers.generated == "air")
    crossover = CrossoverGrid(create_config(pruners={"paper": pruner}, detectors={"paper": detector}))
    [record] = crossover.record_runs([PairedRun(TRIAL, 0, 0, "paper@0.9")])
    assert executed_jobs[0].skipped_rows == [("quiz", 3)]
    assert record.rows["seen:paper"].tolist() == (record.rows.generated == "air").tolist()


def test_crossover_has_default_trials_and_trains_real_models(create_config):
    crossover = CrossoverGrid(create_config(crossover={"questions": 4}, generate={"max_new_tokens": 2}))
    assert list(crossover.trials) == ["quiz", "quiz, with passages"]
    [record] = crossover.record_runs([PairedRun("quiz, with passages", 0, 0, "unpruned")])
    assert (record.rows.times.sum(), record.metadata["rows"]) == (4 * 6, [10, HALF_SIZE])


@pytest.mark.parametrize(
    ("overrides", "pattern", "message"),
    [
        ({"crossover": {"trials": {"t": {"source": "quizz"}}}}, "", "did you mean 'quiz'"),
        ({"crossover": {"trials": {"t": {"source": "quiz", "pruners": ["pul"]}}}}, "", "did you mean 'pull'"),
        ({"test": "home.csv", "protected_rows": 99}, "", "Every test question"),
        ({}, "nothing", "no model has such a name"),
    ],
)
def test_run_crossover_rejects_invalid_settings(create_config, executed_jobs, overrides, pattern, message):
    with pytest.raises(KshseekError, match=message):
        run_matching(create_config(**overrides), pattern)
    assert executed_jobs == []


def test_run_crossover_refuses_a_directory_in_use(create_config, executed_jobs):
    with FileLock(OUTPUT_DIRECTORY / ".run.lock"), pytest.raises(KshseekError, match="A crossover is running"):
        run_matching(create_config())
    assert executed_jobs == []
