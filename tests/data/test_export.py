import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kshseek.data import read_cqa, read_records, write_without
from kshseek.errors import KshseekError
from tests.data.conftest import make_workbook

HEADER = ["id", "Question", "support", "correct_answer"]
SPECIAL_TEXTS = ["", "NA", "None", "007", "9.10", "=1+1", "[1, 2]", "question"]
TEXTS = st.sampled_from(SPECIAL_TEXTS) | st.text("ab ,;|\t\n\"'\\é東\u2028😀", max_size=8)
ROW_VALUES = st.just([""] * 4) | st.lists(TEXTS, min_size=4, max_size=4)


def save_rows(rows, path):
    frame = pd.DataFrame(rows, columns=HEADER)
    suffix = path.suffixes[0]
    if suffix in (".csv", ".tsv"):
        frame.to_csv(path, index=False, sep="," if suffix == ".csv" else "\t")
    elif suffix in (".json", ".jsonl"):
        frame.to_json(path, orient="records", lines=suffix == ".jsonl", force_ascii=False)
    elif suffix == ".parquet":
        frame.to_parquet(path)
    else:
        workbook = make_workbook(HEADER, *rows)
        for row in workbook.active.iter_rows():
            for cell in row:
                cell.data_type = "s"  # "=1+1" is text
        workbook.save(path)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".json", ".jsonl", ".csv.gz", ".jsonl.gz", ".parquet", ".xlsx"])
@settings(max_examples=20)
@given(rows=st.lists(ROW_VALUES, max_size=6), data=st.data())
def test_write_without_round_trips_the_other_rows(tmp_path_factory, suffix, rows, data):
    source = tmp_path_factory.mktemp("export") / f"in{suffix}"
    rows = [*rows, ["last", "q", "c", "a"]]
    save_rows(rows, source)
    nonblank_rows = [row for row in rows if "".join(row).strip()]
    frame = read_cqa(source)
    assert frame[["id", "question", "context", "answer"]].to_numpy().tolist() == nonblank_rows
    assert frame.attrs["blank_rows"] == len(rows) - len(nonblank_rows)
    assert read_records(source) == [dict(zip(HEADER, row, strict=True)) for row in nonblank_rows]

    last_position = len(nonblank_rows) - 1
    removed = data.draw(st.sets(st.integers(0, last_position))) - {last_position}
    output = write_without(source, removed, source.with_name("out.v1"))
    assert output.name == f"out.v1{suffix}"
    pd.testing.assert_frame_equal(read_cqa(output), frame.drop(list(removed)).reset_index(drop=True))


def test_write_without_never_modifies_the_source(write_source, tmp_path):
    source = write_source("in.csv", "question,answer\nq,a\n")
    with pytest.raises(KshseekError, match="never overwritten"):
        write_without(source, [0], tmp_path / ".." / tmp_path.name / "in")
    with pytest.raises(KshseekError, match="part of the input"):
        write_without(tmp_path, [0], tmp_path / "train")
    assert list(tmp_path.iterdir()) == [source]
    assert source.read_text() == "question,answer\nq,a\n"


@pytest.mark.parametrize("row", [1, -1, 0.5, False])
def test_write_without_rejects_invalid_position(write_source, tmp_path, row):
    source = write_source("in.csv", "question,answer\nq,a\n")
    with pytest.raises(KshseekError, match="cannot be removed"):
        write_without(source, [row], tmp_path / "out")
    assert list(tmp_path.iterdir()) == [source]
