import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kshseek.data import read_cqa, write_without
from kshseek.errors import KshseekError


def test_read_parquet_rejects_other_content(write_source):
    with pytest.raises(KshseekError, match=r"a\.parquet is not a readable Parquet"):
        read_cqa(write_source("a.parquet", "text"))


@pytest.mark.parametrize("removed", [[], [0], [1, 3], [0, 1, 2, 3]])
def test_serialize_keeps_view_types(tmp_path, removed):
    text_type = pa.string_view()
    schema = pa.schema(
        {
            "question": text_type,
            "answers": pa.list_(text_type),
            "origin": pa.struct({"title": text_type}),
            "thumbnail": pa.binary_view(),
        }
    )
    records = [
        {
            "question": f"{name}, a text too long to inline",
            "answers": [name],
            "origin": {"title": name},
            "thumbnail": b"x",
        }
        for name in "qrst"
    ]
    pq.write_table(pa.Table.from_pylist(records, schema), tmp_path / "in.parquet")
    assert read_cqa(tmp_path / "in.parquet").answer.tolist() == list("qrst")
    output = pq.read_table(write_without(tmp_path / "in.parquet", removed, tmp_path / "out"))
    assert output.schema == schema
    assert output.to_pylist() == [record for index, record in enumerate(records) if index not in removed]


@pytest.mark.parametrize("make_source", [datasets.Dataset.from_list, pd.DataFrame])
def test_serialize_keeps_columns_of_source_in_memory(tmp_path, make_source):
    records = [{"question": question, "answers": {"text": ["a", "b"]}, "n": 1} for question in "qr"]
    output = write_without(make_source(records), [0], tmp_path / "out")
    assert output.name == "out.parquet"
    assert pq.read_table(output).to_pylist() == records[1:]


def test_serialize_stores_mixed_column_as_text(tmp_path):
    frame = pd.DataFrame({"question": list("qrst"), "answer": ["a", 7, None, "007"], "id": [1, 2**70, 3, 4]})
    rows = read_cqa(write_without(frame, [0], tmp_path / "out"))
    assert rows["answer"].tolist() == ["7", "", "007"]
    assert rows["id"].tolist() == [str(2**70), "3", "4"]


def test_serialize_rejects_column_that_parquet_cannot_store(tmp_path):
    frame = pd.DataFrame({"question": ["q"], "answer": ["a"], "extra": [{}]})
    with pytest.raises(KshseekError, match="Parquet cannot store"):
        write_without(frame, [], tmp_path / "out")
