import datasets
import pandas as pd
import pytest

from kshseek.data import as_cqa, read_cqa
from kshseek.data.conversations import Conversation, Exchange, get_conversations, get_metadata_columns
from tests.data.conftest import ANSWER, ASSISTANT, PASSAGE, QUESTION, RECORD, TOOL_CALL, USER, make_message

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SYSTEM_PROMPT = "Be brief."
SYSTEM_MESSAGE = make_message("system", SYSTEM_PROMPT)
EARLIER_MESSAGES = [make_message("user", "Hello"), make_message("assistant", "Good day")]
EARLIER_EXCHANGE = Exchange("Hello", "Good day")
EXCHANGE = Exchange(QUESTION, ANSWER)


def read_conversation(record, **options):
    rows = read_cqa(pd.DataFrame([record]), **options)
    assert get_conversations(as_cqa(rows, "mine")) == get_conversations(rows)
    return get_conversations(rows)[0]


@pytest.mark.parametrize(
    ("record", "columns"),
    [
        ({"messages": [SYSTEM_MESSAGE, *EARLIER_MESSAGES, USER, ASSISTANT]}, None),
        ({"system": SYSTEM_PROMPT, "conversations": [*EARLIER_MESSAGES, USER, ASSISTANT]}, None),
        ({"prompt": [SYSTEM_MESSAGE, *EARLIER_MESSAGES, USER], "completion": [ASSISTANT]}, None),
        ({"prompt": [SYSTEM_MESSAGE, *EARLIER_MESSAGES, USER], "completion": ANSWER}, None),
        (
            {"system": SYSTEM_PROMPT, "history": [["Hello", "Good day"]], "instruction": QUESTION, "output": ANSWER},
            None,
        ),
        ({"dialog": [SYSTEM_MESSAGE, *EARLIER_MESSAGES, USER, ASSISTANT], "messages": [USER]}, {"messages": "dialog"}),
    ],
)
def test_get_conversations_separates_system_prompt_passage_and_turns(record, columns):
    conversation = read_conversation(record | {"context": PASSAGE}, columns=columns)
    assert conversation == Conversation(SYSTEM_PROMPT, PASSAGE, (EARLIER_EXCHANGE, EXCHANGE))


@pytest.mark.parametrize(
    ("fields", "system", "passage"),
    [
        ({"context": PASSAGE}, "", PASSAGE),
        ({"system_prompt": SYSTEM_PROMPT}, SYSTEM_PROMPT, ""),
        ({"context": PASSAGE, "system": "digestive"}, "", PASSAGE),
    ],
)
def test_get_conversations_gives_plain_row_one_exchange(fields, system, passage):
    assert read_conversation(RECORD | fields) == Conversation(system, passage, (EXCHANGE,))


def test_get_conversations_keeps_tool_results_and_unanswered_turn():
    messages = [USER, TOOL_CALL, make_message("tool", PASSAGE), ASSISTANT, make_message("user", "Why?")]
    exchanges = (Exchange(QUESTION, ANSWER, tool_results=(PASSAGE,)), Exchange("Why?", ""))
    assert read_conversation({"messages": messages}) == Conversation("", "", exchanges)


def test_get_conversations_omits_rejected_answer():
    conversation = read_conversation({"messages": [*EARLIER_MESSAGES, USER, ASSISTANT], "label": False})
    assert conversation.exchanges == (EARLIER_EXCHANGE, Exchange(QUESTION, ""))


def make_image_chat(url):
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": QUESTION}]
    return {"messages": [make_message("user", parts), make_message("assistant", [{"type": "text", "text": ANSWER}])]}


@pytest.mark.parametrize("make_record", [make_image_chat, lambda url: RECORD | {"image_url": url}])
def test_get_conversations_identifies_media_in_any_format(make_record):
    dataset = datasets.Dataset.from_list([make_record("a.png"), make_record("b.png")])
    first, second = get_conversations(read_cqa(dataset))
    assert first == read_conversation(make_record("a.png"))
    assert first.exchanges[0].media != second.exchanges[0].media


def test_get_metadata_columns_excludes_parts_of_the_prompt():
    record = {
        "id": 1,
        "system": "s",
        "messages": [USER, ASSISTANT],
        "images": ["a.png"],
        "options": ["x"],
        "date": "May",
    }
    assert get_metadata_columns(read_cqa(pd.DataFrame([record]))) == ["id", "date"]
    record = RECORD | {"system": "digestive", "history": "none"}
    assert get_metadata_columns(read_cqa(pd.DataFrame([record]))) == ["system", "history"]
