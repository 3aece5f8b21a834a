import json

import datasets
import pandas as pd
import pytest

from kshseek.data import as_cqa, read_cqa
from kshseek.data.chats import EARLIER_TURNS_WARNING, NON_TEXT_WARNING, UNANSWERED_WARNING
from kshseek.errors import KshseekError
from tests.data.conftest import (
    ANSWER,
    ASSISTANT,
    PASSAGE,
    QUESTION,
    TOOL_CALL,
    USER,
    list_rows,
    make_message,
    read_rows,
    save_records,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_read_turns_warns_once_with_counts_of_omitted_content():
    with_image = make_message(
        "user", [{"type": "image_url", "image_url": {"url": "u"}}, {"type": "text", "text": QUESTION}]
    )
    two_exchanges = [
        make_message("system", "s"),
        make_message("user", "u"),
        make_message("assistant", "b"),
        USER,
        ASSISTANT,
    ]
    frame = pd.DataFrame({"messages": [[with_image, ASSISTANT], json.dumps(two_exchanges), [USER, TOOL_CALL], [USER]]})
    with pytest.warns(UserWarning, match="The DataFrame") as recorded_warnings:
        rows = read_cqa(frame)
    assert list_rows(rows) == [["", QUESTION, ANSWER], ["s\nu\nb", QUESTION, ANSWER], *[["", QUESTION, ""]] * 2]
    assert rows.is_chat.all()
    assert [str(warning.message).removeprefix("The DataFrame: ") for warning in recorded_warnings] == [
        f"{NON_TEXT_WARNING}: 1",
        f"{EARLIER_TURNS_WARNING}: 1",
        f"{UNANSWERED_WARNING}: 2",
    ]
    pd.testing.assert_frame_equal(as_cqa(rows, "mine"), rows)


def test_read_turns_ignores_null_keys_of_shared_schema():
    chats = [
        [USER, TOOL_CALL, make_message("tool", PASSAGE), ASSISTANT],
        [USER, make_message("assistant", "ice", weight=0)],
    ]
    rows = as_cqa(datasets.Dataset.from_dict({"messages": chats}), "mine")
    assert list_rows(rows) == [[PASSAGE, QUESTION, ANSWER], ["", QUESTION, ""]]


def test_select_last_exchange_takes_unanswered_question_only_if_no_answer_is_required():
    frame = pd.DataFrame({"messages": [[USER, ASSISTANT, make_message("user", "Why?")]]})
    with pytest.warns(UserWarning, match=UNANSWERED_WARNING):
        assert read_rows(frame) == [["", QUESTION, ANSWER]]
    with pytest.warns(UserWarning, match=EARLIER_TURNS_WARNING):
        assert read_rows(frame, require_answer=False) == [[f"{QUESTION}\n{ANSWER}", "Why?", ""]]


@pytest.mark.parametrize(
    ("messages", "message"),
    [
        ([ASSISTANT], "'user' turn"),
        ([USER, make_message("Ann", "hello"), USER], "got.*'Ann'"),
        ([USER, "hello"], "expected messages with 'role'"),
    ],
)
def test_read_cqa_rejects_malformed_chat(tmp_path, messages, message):
    path = save_records([{"messages": [USER, ASSISTANT]}, {"messages": messages}], tmp_path / "a.jsonl")
    with pytest.raises(KshseekError, match=f"line 2, column 'messages': .*{message}"):
        read_cqa(path)
