import numpy as np
import pandas as pd
import pytest

from kshseek.data import as_cqa, read_cqa
from kshseek.data.sources import get_gold_answers
from kshseek.errors import KshseekError
from tests.data.conftest import PASSAGE, USER, make_message, read_rows, save_records

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (["a", "b"], "a"),
        (np.array(["", "b"]), "b"),
        ([], ""),
        ({"text": ["a", "b"], "answer_start": [1, 2]}, "a"),
        ({"value": "a", "aliases": ["b"]}, "a"),
        (1969.0, "1969"),
        (np.float32(9.1), "9.1"),
    ],
)
def test_adapt_answer_selects_first_answer(value, expected):
    assert read_rows(pd.DataFrame({"question": ["q"], "answers": [value]})) == [["", "q", expected]]


@pytest.mark.parametrize("samples", ['["it\'s", 9.10]', "[\"it's\", '9.10']", "[\"it's\" '9.10']", ["it's", "9.10"]])
def test_adapt_samples_reads_list_of_text(samples):
    frame = pd.DataFrame({"Question": ["q", "r"], "Generated": [7, None], "Samples": [samples, None]})
    assert read_cqa(frame, require_answer=False).to_numpy().tolist() == [
        ["", "q", "", "7", ["it's", "9.10"]],
        ["", "r", "", "", []],
    ]


@pytest.mark.parametrize("samples", ["one; two", "[one, two]"])
def test_adapt_samples_rejects_other_text(samples):
    with pytest.raises(KshseekError, match=r"row 0 .* column 'samples': expected a list"):
        read_cqa(pd.DataFrame({"question": ["q"], "samples": [samples]}), require_answer=False)


def test_adapt_history_prepends_earlier_turns():
    frame = pd.DataFrame(
        {"instruction": "q", "input": PASSAGE, "output": "a", "system": "s", "history": [[["u", "b"]], []]}
    )
    with pytest.warns(UserWarning, match="earlier.*1"):
        rows = read_cqa(frame)
    assert rows.context.tolist() == [f"s\nu\nb\n{PASSAGE}", f"s\n{PASSAGE}"]
    assert rows.is_chat.tolist() == [True, False]


RECORD_BUILDERS = {
    "prompt": lambda text: {"prompt": "q", "completion": text},
    "question": lambda text: {"question": "q", "completion": text},
    "alpaca": lambda text: {"instruction": "q", "input": "", "output": text},
    "messages": lambda text: {"messages": [USER, make_message("assistant", text)]},
    "prompt as chat": lambda text: {"prompt": [USER], "completion": [make_message("assistant", text)]},
}


@pytest.mark.parametrize("layout", RECORD_BUILDERS)
@pytest.mark.parametrize(
    ("file_name", "label", "accepted", "rejected"),
    [
        ("a.jsonl", "label", True, False),
        ("a.jsonl", "label", 1, 0),
        ("a.jsonl", "kto_tag", "true", "false"),
        ("a.csv", "label", True, False),
        ("a.csv", "kto_tag", None, 0),
    ],
)
def test_adapt_desirable_empties_rejected_answers(tmp_path, layout, file_name, label, accepted, rejected):
    build_record = RECORD_BUILDERS[layout]
    records = [build_record("good") | {label: accepted}, build_record("bad") | {label: rejected}] * 2
    path = save_records(records, tmp_path / file_name)
    with pytest.warns(UserWarning, match=f"'{label}' rejects.*: 2"):
        rows = read_cqa(path)
    assert rows.answer.tolist() == ["good", ""] * 2
    pd.testing.assert_frame_equal(as_cqa(rows, "mine"), rows)
    assert as_cqa(read_cqa(path, columns={"desirable": None}), "mine").answer.tolist() == ["good", "bad"] * 2


def test_adapt_desirable_empties_aliases_with_mapped_column():
    frame = pd.DataFrame({"question": "q", "answers": [["a", "b"], ["c", "d"]], "approved": [1, 0]})
    with pytest.warns(UserWarning, match="'approved' rejects"):
        assert get_gold_answers(read_cqa(frame, columns={"desirable": "approved"})) == [["a", "b"], [""]]


@pytest.mark.parametrize(
    "columns",
    [
        pytest.param({"instruction": list("qrs"), "label": [0, 1, 2]}, id="three classes"),
        pytest.param({"instruction": list("qrs"), "label": [0, 1, 0], "output": ["sad", "glad", "sad"]}, id="binary"),
        pytest.param({"instruction": list("qrs"), "label": ["false", "true", "unproven"]}, id="verdicts"),
        pytest.param({"instruction": "q", "label": [0, 1, 0], "choices": [["oak", "ash"]] * 3}, id="choice index"),
        pytest.param({"question": list("qrs"), "label": [0, 1, 0]}, id="question and answer"),
    ],
)
def test_adapt_desirable_ignores_class_labels(columns):
    frame = pd.DataFrame({"output": ["oak", "ash", "elm"]} | columns)
    assert read_cqa(frame).answer.tolist() == frame.output.tolist()
