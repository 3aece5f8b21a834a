import os
import time

import pandas as pd
import pytest

from kshseek.errors import KshseekError
from kshseek.grid.store import FORMAT, Record, Store, read_record, write_record

ROWS = pd.DataFrame({"value": [1, 2]})


def create_file(path, size, age_seconds):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(bytes(size))
    timestamp = time.time() - age_seconds
    os.utime(path, (timestamp, timestamp))


def test_read_record_returns_what_was_written(tmp_path):
    write_record(tmp_path / "record.parquet", Record(ROWS, {"key": "abc"}))
    rows, metadata = read_record(str(tmp_path / "record.parquet"))
    pd.testing.assert_frame_equal(rows, ROWS)
    assert metadata == {"format": FORMAT, "key": "abc"}
    assert read_record(tmp_path / "absent.parquet") is None


def test_read_record_rejects_a_later_format(tmp_path):
    write_record(tmp_path / "record.parquet", Record(ROWS, {"format": FORMAT + 1}))
    with pytest.raises(KshseekError, match="upgrade"):
        read_record(tmp_path / "record.parquet")


def test_evict_files_deletes_old_weights_and_abandoned_files(tmp_path, monkeypatch):
    monkeypatch.setenv("KSHSEEK_WEIGHTS_GB", "2.5e-7")  # 250 bytes
    ages = {"new": 1, "oldest": 3, "old": 2, ".partial-active": 60, ".partial-dead": 1e6, ".tmpAb12Cd": 1e6}
    for name, age_seconds in ages.items():
        create_file(tmp_path / "weights" / name, 100, age_seconds)
    Store(tmp_path).evict_files()
    assert {path.name for path in (tmp_path / "weights").iterdir()} == {"new", "old", ".partial-active"}


def test_store_rejects_an_invalid_size_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("KSHSEEK_WEIGHTS_GB", "20GB")
    with pytest.raises(KshseekError, match="KSHSEEK_WEIGHTS_GB must be a number"):
        Store(tmp_path)
