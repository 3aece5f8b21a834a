import pandas as pd
import pytest

from kshseek.data import as_cqa, read_cqa
from kshseek.data.choices import get_choices
from kshseek.errors import KshseekError
from tests.data.conftest import save_records


@pytest.mark.parametrize("file_name", ["a.jsonl", "a.csv"])
@pytest.mark.parametrize(
    ("fields", "columns"),
    [
        ({"choices": ["oak", "ash"]}, None),
        ({"Options": {"A": "oak", "B": "ash"}}, None),
        ({"choices": {"label": ["A", "B"], "text": ["oak", "ash"]}}, None),
        ({"choices": [{"label": "A", "text": "oak"}, {"label": "B", "text": "ash"}]}, None),
        ({"option_b": "ash", "option_a": "oak", "option_c": None}, None),
        ({"trees": ["oak", "ash"], "choices": ["x", "y"]}, {"choices": "trees"}),
    ],
)
def test_get_choices_returns_texts_in_order(tmp_path, file_name, fields, columns):
    rows = read_cqa(save_records([{"question": "q", "answer": "B"} | fields], tmp_path / file_name), columns=columns)
    assert rows.answer.tolist() == ["ash"]
    assert get_choices(rows) == get_choices(as_cqa(rows, "mine")) == [("oak", "ash")]


def test_get_choices_handles_concatenated_layouts():
    field_sets = [{"choices": ["oak", "ash"]}, {}, {"A": "elm", "B": "oak"}, {"options": "oak; fir"}]
    mix = pd.concat(read_cqa(pd.DataFrame([{"question": "q", "answer": "oak"} | fields])) for fields in field_sets)
    assert get_choices(mix) == [("oak", "ash"), (), ("elm", "oak"), ("oak; fir",)]


def test_get_choices_ignores_column_mapped_to_none():
    frame = pd.DataFrame([{"question": "q", "answer": 1, "choices": ["oak", "ash"]}])
    assert get_choices(read_cqa(frame, columns={"choices": None})) == [()]


def test_resolve_choice_references_rejects_mix_of_text_and_letters():
    with pytest.raises(KshseekError, match="some answers are text"):
        read_cqa(pd.DataFrame({"question": "q", "answer": ["B", "oak"], "choices": [["oak", "ash"]] * 2}))
