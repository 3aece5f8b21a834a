import gzip
import json

import pandas as pd
import pytest

from kshseek.data import read_cqa, read_header, read_records
from kshseek.data.schema import CQA
from kshseek.errors import KshseekError
from tests.data.conftest import ASSISTANT, CSV, ROWS, TOOL_CALL, USER, make_workbook, save_records


def test_read_cqa_drops_and_counts_only_entirely_blank_rows(write_source):
    frame = read_cqa(write_source("a.csv", "id,question,answer\n1,q,\n\n, ,\n2,,\n"))
    assert frame.to_numpy().tolist() == [["", "q", "", "1"], ["", "", "", "2"]]
    assert frame.attrs == {"blank_rows": 2}
    assert isinstance(frame.index, pd.RangeIndex)
    assert read_cqa(write_source("a.jsonl", '\n{"question": "q", "answer": null}\n{}\n')).attrs == {"blank_rows": 2}


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([2**60 + 1, None, 7], "Int64"),
        ([2**60 + 1, 7], "int64"),
        ([2**70 + 1, None], "object"),
        ([2**60 + 1, 0.5], "object"),
        ([1, 0.5, None], "float64"),
    ],
)
def test_read_cqa_keeps_integers_exact(tmp_path, values, dtype):
    records = [{"question": "q", "answer": value, "ticket": value} for value in values]
    frame = read_cqa(save_records(records, tmp_path / "a.jsonl"))
    assert frame["ticket"].dtype == dtype
    assert frame["ticket"].dropna().tolist() == [value for value in values if value is not None]
    assert frame["answer"].tolist() == ["" if value is None else str(value) for value in values]


def test_read_cqa_keeps_nullable_integers_of_parquet(tmp_path):
    tickets = pd.Series([2**60 + 1, None], dtype="Int64", name="ticket")
    pd.DataFrame({"question": "q", "answer": "a", "ticket": tickets}).to_parquet(tmp_path / "a.parquet")
    pd.testing.assert_series_equal(read_cqa(tmp_path / "a.parquet")["ticket"], tickets)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("a.csv.gz", gzip.compress(CSV.encode())[:-12], "could not be read"), ("a.txt", "text", "unknown file format")],
    ids=["truncated", "unknown suffix"],
)
def test_read_cqa_rejects_unreadable_file(write_source, name, content, message):
    with pytest.raises(KshseekError, match=f"{name}.*{message}"):
        read_cqa(write_source(name, content))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"context": "summary"}}, "no column 'summary'"),
        ({"columns": {"summary": "context"}}, "must map roles"),
        ({"split": "test"}, "no splits"),
        ({"config": "all"}, "no configs"),
        ({"revision": "main"}, "no revisions"),
    ],
)
def test_read_cqa_rejects_inapplicable_option(write_source, options, message):
    with pytest.raises(KshseekError, match=message):
        read_cqa(write_source("a.csv", CSV), **options)


def test_read_cqa_rejects_other_source_type():
    with pytest.raises(KshseekError, match="got a list"):
        read_cqa(ROWS)


def test_read_cqa_limits_row_length(write_source):
    assert len(read_cqa(write_source("a.csv", f"question,answer\n{'x' * 999_999},a\n")).question[0]) == 999_999
    with pytest.raises(KshseekError, match="line 2: 1,000,001 characters"):
        read_cqa(write_source("a.csv", f"question,answer\n{'x' * 1_000_000},a\n"))


@pytest.mark.usefixtures("three_row_limit")
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "question,answer\n" + "malformed\n" * 4),
        ("a.jsonl", "malformed\n" * 4),
        ("a.json", "[" + ", ".join(['{"question": "q", "question": "r"}'] * 4) + "]"),
        ("a.json", '{"data": [' + ", ".join(['{"question": "q", "question": "r"}'] * 4) + "]}"),
    ],
)
def test_read_cqa_checks_row_limit_before_parsing(write_source, name, content):
    with pytest.raises(KshseekError, match="limit of 3 rows"):
        read_cqa(write_source(name, content))


def test_read_cqa_sends_only_hub_ids_to_the_hub(monkeypatch):
    def raise_connection_error(*_, **__):
        raise ConnectionError("no network")

    monkeypatch.setattr("huggingface_hub.HfApi.resolve_revision", raise_connection_error)
    for missing_path in ("mine/train.csv", "train.jsonl.gz", "./mine", "a/b/c", ""):
        with pytest.raises(KshseekError, match="no such file"):
            read_cqa(missing_path)
    with pytest.raises(KshseekError, match=r"(?s)'someone/set'.*no network.*another source"):
        read_cqa("someone/set")


def test_read_records_keeps_every_field_of_json(write_source):
    records = [{"messages": [USER, TOOL_CALL, ASSISTANT], "id": 2**70}, {"messages": [USER, ASSISTANT], "tag": None}]
    path = write_source("a.jsonl", "\n\n".join(map(json.dumps, records)))
    assert read_records(path) == records
    assert len(read_cqa(path)) == len(records)


def test_read_records_keeps_number_literals(write_source):
    (record,) = read_records(write_source("a.jsonl", '{"question": "q", "versions": [9.10, 1e3]}'))
    assert repr(record["versions"]) == "[9.10, 1e3]"


def test_read_records_adds_fields_of_enclosing_objects(write_source):
    document = {"data": [{"title": "T", "paragraphs": [{"context": "c", "qas": [{"question": "q"}]}]}]}
    assert read_records(write_source("a.json", json.dumps(document))) == [
        {"title": "T", "context": "c", "question": "q"}
    ]


def test_read_records_returns_builtin_values_for_parquet(tmp_path):
    records = [{"question": "q", "ids": [2**60 + 1, None], "image": {"bytes": b"\xff"}, "tag": None}]
    records.append({"question": "r", "ids": [], "image": None, "tag": "x"})
    pd.DataFrame(records).to_parquet(tmp_path / "a.parquet")
    assert read_records(tmp_path / "a.parquet") == records


def test_read_records_keeps_columns_with_equal_names(write_source):
    assert read_records(write_source("a.csv", "source,tag,tag\n,,\nfaq,x,y\n")) == [
        {"source": "faq", "tag": "x", "tag_": "y"}
    ]


def test_read_header_skips_title(write_source):
    assert read_header(write_source("a.xlsx", make_workbook(["My quiz"], CQA, ROWS[0]))) == CQA
