import json

import pandas as pd
import pytest

from kshseek.data import read_cqa, write_without
from kshseek.errors import KshseekError
from tests.data.conftest import OTHER_PASSAGE, PASSAGE, read_rows, save_records

EMPTY_DATE = {"day": "", "month": "", "year": ""}


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("is_array", [True, False])
def test_read_json_keeps_number_literals(write_source, name, is_array):
    records = [f'{{"question": "q", "answer": {answer}, "score": 0.50}}' for answer in ("9.10", "7", "1e3", "null")]
    text = "[" + ",\n".join(records) + "]" if is_array else "\n".join(records)
    frame = read_cqa(write_source(name, text))
    assert frame["answer"].tolist() == ["9.10", "7", "1e3", ""]
    assert frame["score"].dtype == float


@pytest.mark.parametrize(
    "document",
    [
        {"question": "q", "answer": "a"},
        {"version": 1, "samples": [{"question": "q", "answer": "a"}]},
        {"prompt": "Be brief.", "conversations": [{"question": "q", "answer": "a"}]},
        {"first": {"question": "q", "answer": "a"}},
        {"question": ["q"], "answer": ["a"]},
        {"question": {"0": "q"}, "answer": {"0": "a"}},
        [{"instruction": "q", "input": "", "output": "a"}],
        [{"question": "q", "answer": "a", "instruction": "Be brief.", "output": "other"}],
        {"data": [{"paragraphs": [{"context": "", "qas": [{"question": "q", "answers": [{"text": "a"}]}]}]}]},
    ],
)
def test_read_json_finds_records(write_source, document):
    assert read_rows(write_source("a.json", json.dumps(document))) == [["", "q", "a"]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", "\n", "is empty"),
        ("a.jsonl", '{"question": "q", "answer": "a"}\n{"quest', "line 2: not one valid JSON object"),
        ("a.jsonl", '{"question": "q", "answer": "a", "answer": "b"}', "line 1.*'answer' appears twice"),
        ("a.jsonl", '{"question": ["q"], "answer": "a"}', "line 1, column 'question': expected text"),
        ("a.jsonl", '{"question": "q", "answer": {"x": 1}}', "line 1, column 'answer'.*needs the key"),
        ("a.jsonl", '{"context": "c", "qas": [{"question": ["q"], "answer": "a"}]}', "line 1, question 1 of the file"),
        ("a.jsonl", '{"question": "q\\ud83d", "answer": "a"}', "surrogate"),
        ("a.json", "[]", "has no rows"),
        ("a.json", '[{"question": "q", "answer": "a"},\n]', "line 1: not valid JSON"),
        ("a.json", '[{"question": "q", "answer": "a"}, 3]', "record 2: expected an object"),
        ("a.json", '{"train": [{"question": "q"}], "test": [{"question": "q"}]}', "expected one list of rows"),
        ("a.json", '{"question": ["q", "r"], "answer": ["a"]}', "do not all have the same rows"),
    ],
)
def test_read_json_rejects_malformed_file(write_source, name, content, message):
    with pytest.raises(KshseekError, match=f"{name}.*{message}"):
        read_cqa(write_source(name, content))


def make_squad(*questions):
    qas = [{"question": question, "answers": [{"text": "a", "answer_start": 0}]} for question in questions]
    return {"version": "V", "data": [{"title": "T", "paragraphs": [{"context": "c", "qas": qas}]}]}


def test_serialize_keeps_squad_nesting_and_number_literals(write_source, tmp_path):
    source = write_source("in.json", json.dumps(make_squad("q", "r", "q")).replace('"V"', "1.10"))
    output = write_without(source, [0], tmp_path / "out")
    assert json.loads(output.read_text(), parse_float=str) == make_squad("r", "q") | {"version": "1.10"}


@pytest.mark.parametrize("orient", ["list", "dict"])
def test_serialize_keeps_columnar_structure(write_source, tmp_path, orient):
    frame = pd.DataFrame({"question": ["q", "r"], "answer": ["a", "b"]}, index=["x", "y"])
    output = write_without(write_source("in.json", json.dumps(frame.to_dict(orient))), [0], tmp_path / "out")
    assert json.loads(output.read_text()) == frame[1:].to_dict(orient)


def make_drop_pair(question, **answer):
    return {"question": question, "answer": {"number": "", "date": EMPTY_DATE, "spans": []} | answer}


def test_serialize_keeps_drop_nesting(tmp_path):
    pairs = [make_drop_pair("q", number="0"), make_drop_pair("r", spans=["a", "b"])]
    date_pair = make_drop_pair("s", date=EMPTY_DATE | {"month": "May", "year": "1702"})
    second = {"passage": OTHER_PASSAGE, "qa_pairs": [date_pair]}
    source = save_records([{"x": {"passage": PASSAGE, "qa_pairs": pairs}, "y": second}], tmp_path / "in.json")
    assert read_rows(source) == [[PASSAGE, "q", "0"], [PASSAGE, "r", "a, b"], [OTHER_PASSAGE, "s", "May 1702"]]
    output = write_without(source, [0], tmp_path / "out")
    assert json.loads(output.read_text()) == {"x": {"passage": PASSAGE, "qa_pairs": pairs[1:]}, "y": second}


def test_serialize_keeps_mrqa_nesting(tmp_path):
    qas = [{"question": question, "answers": ["a"]} for question in "qrs"]
    records = [{"header": {"split": "dev"}}, {"context": "c", "qas": qas}, {"context": "d", "qas": qas[2:]}]
    source = save_records(records, tmp_path / "in.jsonl")
    assert read_cqa(source).question.tolist() == list("qrss")
    output = write_without(source, [1], tmp_path / "out")
    records[1]["qas"] = [qas[0], qas[2]]
    assert list(map(json.loads, output.read_text().splitlines())) == records
