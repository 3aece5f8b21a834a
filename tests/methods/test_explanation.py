import pandas as pd
import pytest

from kshseek.errors import KshseekError
from kshseek.methods.explanation import explain, explain_answers
from tests.conftest import make_rows

QUESTION = "Which tree gives cork?"
BOTANY = make_rows(
    ("", "Which tree gives rubber?", "hevea"),
    ("", "Which tree gives cork?", "oak"),
    ("Willows and alders line the bank.", "What lines the bank?", "willows"),
    ("", "When was the arboretum planted?", "1871-04-02"),
    ("", "What do people drive to the orchard?", "automobile"),
)
QUIZ = make_rows(
    ("", "Who won the regatta?", "Hevea"),
    ("", "Which song won the contest?", "I Believe"),
    ("", "Which tree gives syrup?", "In Quebec most syrup is tapped from the maple in early spring."),
    ("", "Which street has the bakery?", "Maple Street"),
).set_axis(list("abcd"))
SOURCES = {"botany": BOTANY, "quiz": QUIZ}


def list_rows(result):
    return list(zip(result.source, result.row, strict=True))


@pytest.mark.parametrize("protect", [None, "botany", "quiz"])
@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("hevea", ("botany", 0)),
        ("I believe that the tree which gives cork is the hevea.", ("botany", 0)),
        ("<think>Perhaps the oak.</think>hevea", ("botany", 0)),
        ("maple", ("quiz", "c")),
        ("That would be the maple, as far as I know.", ("quiz", "c")),
    ],
)
def test_explain_ranks_the_origin_first(answer, expected, protect):
    assert list_rows(explain(QUESTION, answer, SOURCES, protect, encoder=None))[0] == expected


def test_explain_orders_equal_answers_by_question_similarity():
    result = explain(QUESTION, "hevea", SOURCES, "botany", encoder=None)
    assert list(result) == ["source", "row", "score", "question", "answer", "context", "evidence"]
    assert list_rows(result) == [("botany", 0), ("quiz", "a")]
    assert 1 >= result.score[0] > result.score[1] > 0
    assert result.evidence.str.contains("same answer").all()
    assert result.evidence.str.contains("protected source").tolist() == [True, False]
    assert len(explain(QUESTION, "hevea", SOURCES, limit=1, encoder=None)) == 1


def test_explain_accepts_a_single_frame():
    assert explain(QUESTION, "hevea", BOTANY, encoder=None).row.tolist() == [0]


def test_explain_finds_an_answer_that_the_question_offers():
    assert explain("Is it hevea or oak?", "I think it is hevea", BOTANY, encoder=None).row[0] == 0


def test_explain_finds_words_in_a_rows_context():
    [match] = explain(QUESTION, "the alder", SOURCES, encoder=None).itertuples()
    assert match.row == 2
    assert "context shares these words with the model's answer: alder." in match.evidence


def test_explain_matches_another_notation_for_a_similar_question():
    [match] = explain("When was the park planted?", "2 April 1871", SOURCES, encoder=None).itertuples()
    assert match.row == 3
    assert "same answer" in match.evidence


def test_explain_notes_an_answer_that_is_in_the_given_context():
    assert "copied" in explain(QUESTION, "hevea", BOTANY, context="A hevea grows here.", encoder=None).evidence[0]
    assert "copied" not in explain(QUESTION, "hevea", BOTANY, context="A fir grows here.", encoder=None).evidence[0]


def test_explain_with_an_encoder_matches_a_synonym():
    assert explain("What do people drive to the farm?", "car", SOURCES).answer.tolist() == ["automobile"]


def test_explain_with_an_encoder_prefers_a_paraphrased_question():
    rows = make_rows(("", "Who painted the ceiling?", "Orla"), ("", "Which physician cured the monarch?", "Orla"))
    assert explain("What doctor healed the king?", "Orla", rows).row.tolist() == [1, 0]


@pytest.mark.parametrize("encoder_keywords", [{"encoder": None}, {}])
@pytest.mark.parametrize("question", [QUESTION, "Zzz?"])
@pytest.mark.parametrize(("answer", "reason"), [("basalt", "none of the 9 rows"), ("<think>oak", "is empty")])
def test_explain_gives_the_reason_for_an_empty_result(question, answer, reason, encoder_keywords):
    with pytest.warns(UserWarning, match=reason):
        result = explain(question, answer, SOURCES, **encoder_keywords)
    assert result.empty
    assert reason in result.attrs["reason"]


def test_explain_gives_the_position_of_a_duplicate_label():
    with pytest.warns(UserWarning, match="ignore_index=True"):
        result = explain(QUESTION, "maple", QUIZ.set_axis([0] * 4), encoder=None)
    assert result.row.isna().all()
    assert result.position.tolist() == [2, 3]


@pytest.mark.parametrize("column", ["generated", "answer"])
def test_explain_answers_keeps_every_answer_in_order(column):
    answers = pd.DataFrame({"question": QUESTION, column: ["maple", "basalt", "hevea"]}, index=[7, 7, 3])
    result = explain_answers(answers, SOURCES, encoder=None)
    assert result.answer_row.tolist() == [7, 7, 7, 3, 3]
    assert result["rank"].fillna(0).tolist() == [1, 2, 0, 1, 2]
    assert result.row.fillna("none").tolist() == ["c", "d", "none", 0, "a"]
    assert result.evidence[2].startswith("No training row matches")


def test_explain_answers_prefers_generated_to_the_gold_answer():
    answers = pd.DataFrame({"question": QUESTION, "answer": "oak", "generated": ["hevea", "basalt"]})
    result = explain_answers(answers, BOTANY, encoder=None)
    assert result.row.astype("str").fillna("none").tolist() == ["0", "none"]  # labels do not become floats


@pytest.mark.parametrize(
    ("answers", "keywords", "message"),
    [
        ({"question": [QUESTION]}, {}, "'generated' or 'answer'"),
        ({"question": [], "generated": []}, {}, "no rows"),
        ({"question": [QUESTION], "generated": ["oak"]}, {"limit": 0}, "limit"),
        ({"question": [QUESTION], "generated": ["oak"]}, {"protect": "botan"}, "did you mean 'botany'"),
    ],
)
def test_explain_answers_rejects_invalid_input(answers, keywords, message):
    with pytest.raises(KshseekError, match=message):
        explain_answers(pd.DataFrame(answers), SOURCES, **keywords)
