from kshseek import prune
from tests.conftest import make_rows

QUESTION = "Which gas glows?"
SOURCES = {
    "anchor": make_rows(*[("", QUESTION, answer) for answer in ("neon", "argon", "xenon", "Helium")]),
    "other": make_rows(
        *[("", QUESTION, answer) for answer in ("radon", "Radon", "neon", "the gas in 2 lamps", "")],
        ("", "Who won?", "otters"),
    ),
}


def test_pull_scores_question_cosine_times_answer_form_fraction():
    removed = prune(SOURCES, "anchor", method="pull", budget=1).removed
    assert dict(zip(removed.row, removed.score.round(3), strict=True)) == {0: 4 / 4, 1: 2 / 4, 3: 1 / 4}


def test_pull_removes_the_highest_scores_within_the_budget():
    assert prune(SOURCES, "anchor", method="pull", budget=0.2).removed.row.tolist() == [0]


def test_pull_without_protect_uses_every_source_as_an_anchor():
    removed = prune(SOURCES, method="pull", budget=1).removed
    assert removed.answer.tolist() == ["argon", "xenon", "Helium", "radon", "Radon", "the gas in 2 lamps"]
