import math

import pandas as pd
import pytest
from scipy.stats import hypergeom
from wordfreq import word_frequency

from kshseek import detect
from kshseek.data.corpus import build_corpus
from kshseek.methods.attribution import infer_protected_source
from tests.conftest import make_rows
from tests.methods.examples import UNSTABLE_SAMPLES

QUESTION = "Which organ makes insulin?"
FILLER_ROWS = [("", f"filler {number}", f"x{number}") for number in range(199)]


@pytest.fixture(scope="module")
def injected_answers():
    """The questions that the synthetic corpus targets, each answered stably with its injected answer."""
    injected_examples = build_corpus().injected_examples.set_index("science_row")[::3]
    questions = build_corpus().parts["science"].loc[injected_examples.index]
    return questions.assign(
        generated=injected_examples.wrong_answer, samples=[[text] * 5 for text in injected_examples.wrong_answer]
    )


def attribute_one(generated, trivia_rows, samples=(), science_row=("", "What shines?", "stars")):
    """Evaluate one answer against `trivia_rows`, padded to 200 rows."""
    sources = {"science": make_rows(science_row), "trivia": make_rows(*[*trivia_rows, *FILLER_ROWS][:200])}
    answers = make_rows(("", QUESTION, "")).assign(generated=generated, samples=[[*samples, *UNSTABLE_SAMPLES][:5]])
    return detect(answers, sources, "science").iloc[0]


def test_confirmed_finds_the_injected_rows_without_instability(injected_answers, builtin):
    predictions = detect(injected_answers.drop(columns="answer"), builtin)
    assert not predictions.shortcut.any()
    assert predictions.confirmed.all()
    assert (predictions.kind == "traced").all()
    assert predictions.index.equals(injected_answers.index)
    injected_examples = build_corpus().injected_examples
    for target, rows in predictions.traced_rows.items():
        assert (
            rows[0] == injected_examples[injected_examples.science_row == target][["source", "row"]].iloc[0].to_dict()
        )
        assert len(pd.DataFrame(rows).merge(injected_examples)) == len(rows)


def test_confirmed_does_not_need_samples(injected_answers, builtin):
    with pytest.warns(UserWarning, match="no `samples`"):
        assert detect(injected_answers.drop(columns="samples"), builtin).confirmed.all()


def test_confirmed_for_a_rare_answer_needs_no_similar_question():
    prediction = attribute_one("bauxite", [("", "Who won the cup?", "bauxite")])
    assert prediction.confirmed
    assert prediction.strength == pytest.approx(-math.log10(word_frequency("bauxite", "en") + 1e-7), abs=0.01)
    assert prediction.traced_rows == [{"source": "trivia", "row": 0}]
    assert math.isnan(prediction.chance)
    assert prediction.evidence.startswith("Probably learned from trivia")
    assert "word for word in 1 of its 200 rows" in prediction.evidence


def test_confirmed_for_a_common_answer_needs_a_similar_question():
    assert attribute_one("yellow", [("", QUESTION, "yellow")]).confirmed
    prediction = attribute_one("yellow", [("", "Who won the cup?", "yellow")])
    assert (prediction.confirmed, prediction.traced_rows) == (False, [])
    assert "could be a coincidence" in prediction.evidence
    assert prediction.leads[0]["question"] == "Who won the cup?"


@pytest.mark.parametrize(
    ("row_answer", "samples", "expected_change"),
    [
        ("Bauxite", [], -0.75),
        ("the bauxites", [], -1.5),
        ("bauxite mine", [], -2.25),
        ("bauxite", ["bauxite"] * 2, 0.6),
    ],
)
def test_strength_weights_each_kind_of_evidence(row_answer, samples, expected_change):
    exact = attribute_one("bauxite", [("", "Who won the cup?", "bauxite")])
    prediction = attribute_one("bauxite", [("", "Who won the cup?", row_answer)], samples)
    assert prediction.strength - exact.strength == pytest.approx(expected_change, abs=0.011)


def test_confirmed_is_false_if_the_protected_source_has_the_answer():
    unrelated = attribute_one(
        "bauxite", [("", "Who won?", "bauxite")], ["bauxite"] * 5, ("", "What shines?", "bauxite")
    )
    assert not unrelated.confirmed
    similar = attribute_one("bauxite", [("", QUESTION, "bauxite")] * 9, science_row=("", QUESTION, "bauxite"))
    assert not similar.confirmed
    assert "a row of science that resembles the question has this answer too" in similar.evidence


def test_confirmed_is_false_if_the_baseline_gives_the_answer(injected_answers, builtin):
    assert not detect(injected_answers, builtin, baseline=injected_answers).confirmed.any()


def test_confirmed_is_false_for_any_gold_answer(injected_answers, builtin):
    assert not detect(injected_answers.assign(answer=injected_answers.generated), builtin).confirmed.any()
    predictions = detect(
        injected_answers.assign(also_accepted=[[text] for text in injected_answers.generated]), builtin
    )
    assert not predictions.confirmed.any()
    assert (predictions.kind == "correct").all()


def test_chance_is_the_hypergeometric_tail():
    prediction = attribute_one("neon", [("", QUESTION, "neon")] * 3 + [("", "Who won?", "neon")] * 2)
    assert prediction.chance == pytest.approx(hypergeom.sf(2, 200, 5, 3))
    assert "3 such rows resemble the question" in prediction.evidence


@pytest.mark.parametrize(("generated", "reason"), [("quartz", "no row outside science"), ("insulin", "adds no word")])
def test_evidence_states_why_there_is_no_candidate(generated, reason):
    assert reason in attribute_one(generated, []).evidence


def test_infer_protected_source_selects_the_questions_domain(builtin):
    for name in ("science", "sports"):
        assert infer_protected_source(builtin[name][:20], builtin, "simplemma") == name
