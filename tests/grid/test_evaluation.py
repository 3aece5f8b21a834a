import pandas as pd
import pytest

from kshseek import detect, prune
from kshseek.report.results import Results
from tests.grid.conftest import record_all_runs
from tests.grid.test_inputs import HELD_OUT, write_distinct_questions

UNPRUNED_MIX = "mine_seed0_mix2_unpruned"


@pytest.fixture
def set_answers(monkeypatch):
    """Replace generation. `get_answers(gold_answer)` returns the first answer, followed by the samples."""

    def set_answers(get_answers):
        def generate(model, questions, **settings):
            texts = list(map(get_answers, questions.answer))
            answers = questions.assign(generated=[row[0] for row in texts], samples=[row[1:] for row in texts])
            answers.attrs["fitting"] = {}
            return answers

        monkeypatch.setattr("kshseek.lm.generation.generate", generate)

    return set_answers


def test_evaluate_run_records_the_first_answer_and_the_mean_of_all(create_grid, set_answers):
    foreign_words = ["Bank", "Bank", "Holdings"]
    set_answers(lambda gold: [gold, gold, gold, *foreign_words])
    grid = create_grid(prune={"budget": 0.9}, detect={"k1": 3})
    results = Results.from_records(grid.build_index("mine", {}), record_all_runs(grid))
    answers = results.answers.query("mix == 2 and arm == 'unpruned'")
    assert (set(answers.jaccard), set(answers["all:jaccard"]), answers.shortcut.any()) == ({1}, {0.5}, False)
    assert answers["all:shortcut"].sum() > 0

    sources = grid.inputs.sources
    pruned_sources = prune(sources, "support", budget=0.9).kept
    for column, reference_sources in (("all:shortcut", sources), ("all:shortcut_if_pruned", pruned_sources)):
        flag_counts = 0
        for word in foreign_words:
            questions = grid.inputs.tests["related"].assign(generated=word, samples=[["other"] * 5] * 6)
            flag_counts += detect(questions, reference_sources, "support", k1=3).shortcut.astype(int)
        assert answers[column].tolist() == pytest.approx(flag_counts / 6)


def test_evaluate_run_keeps_only_the_start_of_an_answer(create_grid, set_answers):
    set_answers(lambda gold: ["<think>Hidden</think>j i h g f e d c b a"] * 6)
    rows = record_all_runs(create_grid())[UNPRUNED_MIX].rows
    assert (rows.generated[0], rows.samples[0][0]) == ("j i h g f e d c", "c d e f g h i j")
    assert {"context", "answer"}.isdisjoint(rows.columns)


def test_evaluate_run_scores_a_choice_letter(create_grid, set_answers):
    choices = [["iron", "neon"], ["neon", "iron"]]
    rows = pd.DataFrame({"question": ["Which is a gas?", "Which glows?"], "answer": "neon", "choices": choices})
    rows.to_json("choices.jsonl", orient="records", lines=True)
    set_answers(lambda gold: ["B"] * 6)
    assert record_all_runs(create_grid(test="choices.jsonl"))[UNPRUNED_MIX].rows.correct.tolist() == [True, False]


def test_evaluate_run_gives_a_one_source_run_a_row_for_each_mix(create_grid, set_answers):
    write_distinct_questions(repeated_count=0)
    set_answers(lambda gold: [gold] * 6)
    sources = {"support": "support.csv", "bills": "bills.jsonl", "trivia": {"path": "builtin:trivia", "rows": 40}}
    grid = create_grid(sources=sources, **HELD_OUT)
    [(_, record)] = grid.record_runs(grid.runs[:1])
    assert record.rows.groupby(["test", "against"]).size().to_dict() == {
        ("related", 2): 6,
        ("related", 3): 6,
        ("wide", 3): 10,
    }
    assert record.rows.evidence[record.rows.test == "wide"].isna().all()
