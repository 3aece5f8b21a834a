import json
import os
from pathlib import Path

import pandas as pd
import pytest

from kshseek.config import Source
from kshseek.errors import KshseekError
from kshseek.grid.splits import read_test_set


@pytest.mark.parametrize(
    ("cells", "value"),
    [
        ([1, None, 0], 1),
        ([1, None, 0], True),
        ([True, None, False], 1),
        ([2.5, None, 2], 2.5),
        (["EN", "", "fr"], "en"),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "json", "parquet"])
def test_where_matches_in_a_column_with_missing_values(working_directory, cells, value, suffix):
    rows = pd.DataFrame({"question": ["q", "r", "s"], "answer": "a", "flag": cells})
    getattr(rows, f"to_{suffix}")(f"rows.{suffix}")
    assert read_test_set(Source(path=f"rows.{suffix}", where={"flag": value})).question.tolist() == ["q"]
    with pytest.raises(KshseekError, match="no row has flag = 7; it holds"):
        read_test_set(Source(path=f"rows.{suffix}", where={"flag": 7}))


def test_read_test_set_samples_complete_rows_and_includes_the_required_row(working_directory):
    rows = pd.DataFrame({"context": "c", "question": [f"q{number}" for number in range(20)], "answer": "a"})
    rows.loc[0, "answer"] = ""
    rows.loc[1, "context"] = ""
    rows.to_csv("rows.csv", index=False)
    for required_row in range(2, 20):
        questions = read_test_set(Source(path="rows.csv", rows=3), required_row)
        assert required_row in questions.index
        assert (len(questions), questions.attrs["unusable_rows"]) == (3, 2)


def test_read_test_set_reads_an_edited_file_where_ctime_is_the_creation_time(working_directory, monkeypatch):
    original_stat = Path.stat

    class WindowsStatus:
        st_ctime_ns = 0

        def __init__(self, path, **options):
            self.status = original_stat(path, **options)

        def __getattr__(self, name):
            return getattr(self.status, name)

    monkeypatch.setattr(Path, "stat", lambda path, **options: WindowsStatus(path, **options))
    path = working_directory / "rows.json"
    for timestamp, answer in enumerate("ab"):
        path.write_text(json.dumps([{"question": "q", "answer": answer}]))
        os.utime(path, (timestamp, timestamp))
        assert read_test_set(Source(path=str(path))).answer[0] == answer
