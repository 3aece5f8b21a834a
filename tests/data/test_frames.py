import pandas as pd
import pytest

from kshseek.data import as_cqa, read_cqa
from kshseek.data.schema import CQA
from kshseek.errors import KshseekError
from tests.data.conftest import ANSWER, OTHER_PASSAGE, PASSAGE, QUESTION, RECORD, ROWS, list_rows

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_as_cqa_keeps_rows_and_index_and_copies_its_input():
    frame = pd.DataFrame({"n": [1, None, 3], "Question": ["q", None, "r"], "answer": [7, None, 8]}, index=[5, 5, 2])
    original = frame.copy()
    rows = as_cqa(frame, "mine")
    assert list_rows(rows) == [["", "q", "7"], ["", "", ""], ["", "r", "8"]]
    assert rows.index.tolist() == [5, 5, 2]
    rows.iloc[0] = ["", "", "", 0]
    pd.testing.assert_frame_equal(frame, original)
    assert list(as_cqa(frame[:0], "mine").columns) == [*CQA, "n"]


def test_as_cqa_requires_answer_by_default():
    frame = pd.DataFrame({"Question": ["q"]})
    with pytest.raises(KshseekError, match="mine has no answer column"):
        as_cqa(frame, "mine")
    assert list_rows(as_cqa(frame, "mine", require_answer=False)) == [["", "q", ""]]


@pytest.mark.usefixtures("three_row_limit")
def test_as_cqa_limits_row_count():
    with pytest.raises(KshseekError, match="limit of 3 rows"):
        as_cqa(pd.DataFrame(ROWS, columns=CQA), "mine")


def test_build_cqa_frame_renames_column_that_mapping_passed_over(write_source):
    path = write_source("a.csv", "context,summary,question,answer,answers\nc,s,q,a,b\n")
    with pytest.raises(KshseekError, match="'answer' and 'answers' could each be the answer"):
        read_cqa(path)
    rows = read_cqa(path, columns={"context": "Summary", "answer": "answer"})
    assert rows.iloc[0].to_dict() == {"context": "s", "question": "q", "answer": "a", "context_": "c", "answers": "b"}
    pd.testing.assert_frame_equal(as_cqa(rows, "mine"), rows)


@pytest.mark.parametrize(
    ("fields", "message", "columns", "context", "answer"),
    [
        ({"Post": PASSAGE}, "'Post' may hold the passage", {"context": "Post"}, PASSAGE, ANSWER),
        (
            {"notes": OTHER_PASSAGE * 9},
            "(?s)--column context=notes`.*--column context=`",
            {"context": None},
            "",
            ANSWER,
        ),
        ({"hits": [{"body": PASSAGE}]}, "'hits' may hold", {"context": None}, "", ANSWER),
        ({"answer": "furze", "fact": PASSAGE}, "'fact' may hold", {"context": "fact"}, PASSAGE, "furze"),
        ({"context": "c", "ground_truth": "x"}, "'answer' and 'ground_truth'", {"answer": "answer"}, "c", ANSWER),
        ({"contexts": ["c"], "reference": "x"}, "'answer' and 'reference'", {"answer": "reference"}, "c", "x"),
        ({"answer": 1, "choices": ["a", "b"]}, "'choices'.*from 0 or from 1", {"choices": None}, "", "1"),
        ({"answer": 0, "choices": [5, 0]}, "'choices'.*themselves", {"choices": None}, "", "0"),
        ({"answer": "E", "options": ["a", "b"]}, "'options'.*not all refer", {"choices": None}, "", "E"),
        ({"answer": "A", "options": "a; b"}, "'options'.*expected a list", {"choices": None}, "", "A"),
        ({"answer": 7, "a": 3, "b": 4}, "'a', 'b'.*--column choices=`", {"choices": None}, "", "7"),
    ],
)
def test_build_cqa_frame_rejects_ambiguity_until_columns_resolves_it(fields, message, columns, context, answer):
    frame = pd.DataFrame([RECORD | fields])
    with pytest.raises(KshseekError, match=message):
        read_cqa(frame)
    with pytest.raises(KshseekError, match=message):
        as_cqa(frame, "mine")
    rows = read_cqa(frame, columns=columns)
    assert list_rows(rows) == [[context, QUESTION, answer]]
    pd.testing.assert_frame_equal(as_cqa(rows, "mine"), rows)


@pytest.mark.parametrize(
    ("second_record", "message"),
    [
        ({"contexts": ["d"], "question": "r", "answer": "b"}, "'context' and the others in 'contexts'"),
        ({"context": "d", "prompt": "r", "answer": "b"}, "'question' and the others in 'prompt'"),
        ({"context": "d", "question": "r", "response": "b"}, "'answer' and the others in 'response'"),
    ],
)
def test_build_cqa_frame_rejects_one_role_under_two_names(second_record, message):
    with pytest.raises(KshseekError, match=message):
        read_cqa(pd.DataFrame([{"context": "c", "question": "q", "answer": "a"}, second_record]))
