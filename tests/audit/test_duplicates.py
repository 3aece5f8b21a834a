import json
import random
import unicodedata

import pytest

from tests.audit.conftest import make_record

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

QUESTION = "Who keeps the café keys?"


def make_tool_chat(argument, has_reply):
    call = {"type": "function", "function": {"name": "open_gate", "arguments": argument}}
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hi there."},
        {"role": "user", "content": "Open the gate."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
    ]
    if has_reply:
        messages += [{"role": "tool", "content": "ok"}, {"role": "assistant", "content": "It is open."}]
    return {"messages": messages}


def make_image_chat(url):
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": QUESTION}]
    return {"messages": [{"role": "user", "content": parts}, {"role": "assistant", "content": "Ana"}]}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (make_record(QUESTION, "Ana", date="2011"), make_record(QUESTION, "Ana", date="2012")),
        (make_record(QUESTION, "Ana", shop_id=1), make_record(QUESTION, "Ana", shop_id=2)),
        (make_record(QUESTION, "Ana", weight=1), make_record(QUESTION, "Ana", weight=True)),
        (make_record(QUESTION, "Ana", meta={"id": 1}), make_record(QUESTION, "Ana", meta={"id": 2})),
        (make_record(QUESTION, "Ana"), make_record(QUESTION, "Ana", note="checked")),
        (make_record(QUESTION, "Ana"), make_record(QUESTION.lower(), "Ana")),
        (make_record("if x:\n  a\n  b", "2"), make_record("if x:\n  a\nb", "2")),
        (make_record("What is 10²?", "100"), make_record("What is 102?", "100")),
        (make_record(QUESTION, "<think>Her.</think>Ana"), make_record(QUESTION, "<think>Not Bo.</think>Ana")),
        (make_tool_chat("north", True), make_tool_chat("south", True)),
        (make_tool_chat("north", False), make_tool_chat("south", False)),
        (make_image_chat("1.png"), make_image_chat("2.png")),
    ],
)
def test_run_audit_removes_only_the_exact_copy(audit_records, first, second):
    assert audit_records([first, second, first]).cleaned == [[first, second]]


def test_run_audit_ignores_identifier_normalization_and_outer_whitespace(audit_records):
    first = make_record(QUESTION, "Ana", id=1, source="wiki")
    second = {"UUID": "9f", "answer": "Ana\n", "question": " " + unicodedata.normalize("NFD", QUESTION)}
    outputs = audit_records([first], [second])
    assert outputs.list_findings() == [("duplicate", "b", 0)]
    assert outputs.cleaned == [[first], []]


def test_run_audit_compares_a_source_column_that_holds_the_question(audit_records):
    records = [{"source": text, "target": "Ja"} for text in ("Yes", "Yeah")]
    assert audit_records(records, columns={"question": "source", "answer": "target"}).cleaned == [records]


def draw_record(generator):
    record = make_record(
        generator.choice([QUESTION, QUESTION + " ", QUESTION.lower(), "Who keeps the keys?", "6 * 2", "2 * 6"]),
        generator.choice(["Ana", "ana", "12", "<think>So.</think>12"]),
    )
    optional_values = {"id": [1, 2], "context": ["Ana does.", "Bo does."], "date": ["May", "June"], "image": ["1.png"]}
    for name, values in optional_values.items():
        if generator.random() < 0.3:
            record[name] = generator.choice(values)
    return record


def serialize_fields(record, names):
    return json.dumps([record.get(name, "").strip() for name in names])


@pytest.mark.parametrize("seed", range(12))
def test_run_audit_default_removes_exactly_the_copies_and_test_prompts(audit_records, seed):
    generator = random.Random(seed)
    first, second, test = ([draw_record(generator) for _ in range(count)] for count in (40, 40, 3))
    prompt_names = ["context", "question", "image"]
    test_prompts = {serialize_fields(record, prompt_names) for record in test}
    expected = {}
    for record in first + second:
        if serialize_fields(record, prompt_names) not in test_prompts:
            expected.setdefault(serialize_fields(record, [*prompt_names, "answer", "date"]), record)

    cleaned = audit_records(first, second, test=test).cleaned
    assert cleaned[0] + cleaned[1] == list(expected.values())
