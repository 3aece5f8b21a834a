import pandas as pd
import pytest

from kshseek import detect
from kshseek.errors import KshseekError
from tests.conftest import make_rows
from tests.methods.examples import ANSWERS, PADDED_SOURCES, SOURCES


def test_detect_identifies_rows_by_label():
    prediction = detect(ANSWERS, PADDED_SOURCES, "science").iloc[1]
    assert {hit["row"] for hit in prediction.rows} == {"z"}
    assert prediction.traced_rows == [{"source": "trivia", "row": "z"}]


def test_detect_gives_the_position_of_a_duplicate_label():
    sources = PADDED_SOURCES | {"trivia": PADDED_SOURCES["trivia"].set_axis([0] * 63)}
    with pytest.warns(UserWarning, match="ignore_index=True"):
        prediction = detect(ANSWERS, sources, "science").iloc[1]
    assert prediction.traced_rows == [{"source": "trivia", "row": None, "position": 62}]


def test_detect_keeps_the_callers_columns_and_source_names():
    predictions = detect(ANSWERS.assign(kind="custom"), dict(enumerate(PADDED_SOURCES.values())), protect=0)
    assert (predictions.kind_ == "custom").all()
    assert predictions.traced_rows.iloc[1] == [{"source": 1, "row": "z"}]


def test_detect_accepts_zero_answers():
    assert detect(make_rows().assign(generated=[], samples=[]), SOURCES).confirmed.empty


@pytest.mark.parametrize(
    ("answers", "keywords", "message"),
    [
        (ANSWERS.drop(columns="generated"), {}, "'generated'"),
        (ANSWERS, {"m": 2}, "m is 2, but some answers have only 1"),
        (ANSWERS, {"alpha3": 2}, "alpha3"),
        (ANSWERS, {"baseline": ANSWERS[::-1]}, "same questions"),
        (ANSWERS, {"group": "pruned", "prune_settings": {"alpha_1": 1}}, "did you mean 'alpha1'"),
    ],
)
def test_detect_rejects_invalid_input(answers, keywords, message):
    with pytest.raises(KshseekError, match=message):
        detect(answers, SOURCES, **keywords)


@pytest.mark.parametrize(
    ("gold", "generated", "expected"),
    [
        ("4 ml each night", "4 l each night", False),
        ("(7, 1)", "(1, 7)", False),
        ("8 - 1/k", "8 + 1/k", False),
        ("2004-06-09", "9 June 2004", True),
        ("12 km", "12 kilometres", True),
        ("31", r"\boxed{31}", True),
    ],
)
def test_detect_compares_values_for_correctness(gold, generated, expected):
    answers = make_rows(("", "What is the value?", gold)).assign(generated=generated, samples=[[generated]])
    assert (detect(answers, SOURCES).kind.item() == "correct") == expected


def test_detect_resolves_generated_choice_letters():
    answers = pd.DataFrame({"question": "Which metal is liquid?", "answer": "C", "generated": ["C", "(C)", "B"]})
    answers = answers.assign(choices=[["tin", "zinc", "mercury"]] * 3, samples=[["tin"]] * 3)
    assert (detect(answers, SOURCES).kind == "correct").tolist() == [True, True, False]
