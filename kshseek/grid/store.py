"""Records, and the cache that holds them. A record is one Parquet file with JSON in its metadata."""

import json
import os
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from kshseek.errors import KshseekError
from kshseek.files import get_working_directory, write_atomically

FORMAT = 3
ALL_SAMPLES_PREFIX = "all:"  # "all:jaccard" is the mean of "jaccard" over a question's m + 1 answers

STORE_VARIABLE = "KSHSEEK_STORE"
WEIGHTS_LIMIT_VARIABLE = "KSHSEEK_WEIGHTS_GB"
DEFAULT_WEIGHTS_GIGABYTES = 20.0
PARTIAL_FILE_LIFETIME_SECONDS = 24 * 60 * 60


class Record(NamedTuple):
    """A table and its JSON metadata."""

    rows: pd.DataFrame
    metadata: dict[str, Any]


def write_record(path: Path, record: Record) -> None:
    """Write a record atomically, with its format version and page checksums."""
    metadata = json.dumps({"format": FORMAT} | record.metadata)
    table = pa.Table.from_pandas(record.rows, preserve_index=False).replace_schema_metadata({"kshseek": metadata})
    with write_atomically(path) as partial_path:
        pq.write_table(table, partial_path, compression="zstd", write_page_checksum=True)


def read_record(path: str | Path) -> Record | None:
    """Read a record as it was written, in any format up to the current one.

    Parameters
    ----------
    path : str or Path
        The Parquet file.

    Returns
    -------
    Record or None
        The rows and the metadata. None if the file is missing, or if it is damaged, which also gives a warning.

    Raises
    ------
    KshseekError
        If a later release wrote the record.
    """
    path = Path(path)
    if not path.exists():
        return None
    try:
        table = pq.ParquetFile(path, page_checksum_verification=True).read()
        metadata = json.loads(table.schema.metadata[b"kshseek"])
        version = metadata["format"]
    except OSError, ValueError, KeyError, TypeError, pa.ArrowException:
        warnings.warn(f"The record {path.parent.name}/{path.name} is damaged and will be computed again", stacklevel=2)
        return None
    check_format(version, path)
    return Record(table.to_pandas(), metadata)


def check_format(version: int, path: Path) -> None:
    """Raise an error if the file at `path` has a later format version than this release reads."""
    if version > FORMAT:
        raise KshseekError(f"{path.name} has format {version}, and this kshseek reads up to {FORMAT}; upgrade it")


class Store:
    """A cache on disk, which processes may share. Each file is named by a hash of all that determines it.

    Parameters
    ----------
    directory : Path, optional
        By default `$KSHSEEK_STORE`, or else `.kshseek` in the working directory.
    """

    def __init__(self, directory: Path | None = None) -> None:
        self.directory = directory or Path(os.environ.get(STORE_VARIABLE) or get_working_directory() / ".kshseek")
        self._max_weights_bytes = _read_weights_limit() * 1e9

    def get(self, stage: str, key: str) -> Record | None:
        return read_record(self.directory / stage / f"{key}.parquet")

    def put(self, stage: str, key: str, record: Record) -> None:
        write_record(self.directory / stage / f"{key}.parquet", record)

    def get_or_compute(self, stage: str, key: str, compute: Callable[[], Record]) -> Record:
        record = self.get(stage, key)
        if record is None:
            self.put(stage, key, compute())
            record = self.get(stage, key)  # read back, so that a cache miss gives the same dtypes as a hit
        assert record is not None
        return record

    def lock(self, key: str) -> FileLock:
        """Return an inter-process lock, which the operating system releases if its holder dies."""
        return FileLock(self.directory / "locks" / f"{key}.lock")

    def get_weights_path(self, key: str) -> Path:
        return self.directory / "weights" / f"{key}.safetensors"

    def get_checkpoint_path(self, key: str) -> Path:
        return self.directory / "checkpoints" / f"{key}.pt"

    def evict_files(self) -> None:
        """Delete the partial files of killed writers, and the least recently used weights above the size limit."""
        with self.lock("eviction"):
            # safetensors names its own temporary files .tmpXXXXXX.
            for path in [*self.directory.glob("*/.partial-*"), *self.directory.glob("weights/.tmp*")]:
                with suppress(FileNotFoundError):  # its writer has just finished
                    if time.time() - path.stat().st_mtime > PARTIAL_FILE_LIFETIME_SECONDS:
                        path.unlink()

            total_bytes = 0
            for path in sorted(self.directory.glob("weights/[!.]*"), key=os.path.getmtime, reverse=True):
                total_bytes += path.stat().st_size
                if total_bytes > self._max_weights_bytes:
                    path.unlink()


def _read_weights_limit() -> float:
    value = os.environ.get(WEIGHTS_LIMIT_VARIABLE) or DEFAULT_WEIGHTS_GIGABYTES
    try:
        return float(value)
    except ValueError:
        raise KshseekError(f"{WEIGHTS_LIMIT_VARIABLE} must be a number of gigabytes, got {value!r}") from None
