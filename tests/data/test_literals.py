import pandas as pd
import pytest

from kshseek.data import as_cqa, read_cqa
from kshseek.data.sources import get_gold_answers


@pytest.mark.parametrize(
    ("literal", "expected"),
    [
        ("{'text': array(['a', 'b'], dtype=object), 'answer_start': array([2, 3], dtype=int32)}", ["a", "b"]),
        ("[{'text': 'a', 'answer_start': 2}\n {'text': \"b's\", 'answer_start': 3}]", ["a", "b's"]),
        ("{'text': 'x', 'offset': [3, 4]}", ["x"]),
        (str({"text": "O'Neal\n", "offset": [0, 0]}), ["O'Neal\n"]),
        ("['a' 'array(b)']", ["a", "array(b)"]),
        ("[]", [""]),
    ],
)
def test_parse_column_literals_parses_serialized_answers(literal, expected):
    rows = read_cqa(pd.DataFrame({"question": "q", "answers": [literal, "plain"]}))
    assert get_gold_answers(rows) == [expected, ["plain"]]


@pytest.mark.parametrize("text", ["{'text': 'x'}", "[1, 2]", "['a', unquoted]", '{"value": 3, "unit": "m"}'])
def test_parse_column_literals_keeps_other_text(text):
    assert get_gold_answers(read_cqa(pd.DataFrame({"question": "q", "answers": [text]}))) == [[text]]


def test_parse_column_literals_keeps_list_among_plain_answers_in_any_slice():
    rows = read_cqa(pd.DataFrame({"question": "q", "answer": ["['a', 'b']", "plain"]}))
    assert as_cqa(rows[:1], "mine").answer.tolist() == ["['a', 'b']"]
