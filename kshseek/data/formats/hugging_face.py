"""Sources of the `datasets` library: its objects, data set directories and data sets on the Hub."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import pandas as pd
lazy import datasets  # slow to import
lazy from huggingface_hub import HfApi, cached_assets_path
lazy from huggingface_hub.errors import HfHubHTTPError

from kshseek.data.formats.class_labels import decode_class_labels
from kshseek.data.formats.delimited import read_delimited
from kshseek.data.formats.json_files import read_json, read_json_lines
from kshseek.data.formats.parquet import DataFrameTable, read_arrow, read_parquet
from kshseek.data.formats.table import RawTable, check_row_count
from kshseek.data.layouts import Columns
from kshseek.errors import KshseekError
from kshseek.files import hash_values, write_file

_SAVE_TO_DISK_FILES = ("state.json", "dataset_dict.json")
_CACHE_VERSION = 2  # increment it when a change to the readers makes the cached copies wrong


def read_dataset(dataset: Any, name: str, columns: Columns, split: str = "train") -> RawTable:
    """Read a `Dataset`, or one split of a `DatasetDict`."""
    if isinstance(dataset, dict):
        dataset = _select_split(dataset, split, name)
    check_row_count(len(dataset), name)
    # Slicing applies a pending select(), filter() or shuffle(), which the underlying table does not reflect.
    arrow_table = dataset.with_format("arrow")[:]
    return read_arrow(arrow_table.replace_schema_metadata(dataset.features.arrow_schema.metadata), name, columns)


def read_hub_dataset(name: str, columns: Columns, split: str, config: str | None, revision: str | None) -> RawTable:
    """Read a Hub data set from a cached Parquet copy of its commit.

    The copy is needed offline, where `datasets` ignores the revision and cannot list CSV or JSON files.
    """
    with _wrap_loading_errors(name, split, config):
        commit = HfApi().resolve_revision(name, repo_type="dataset", revision=revision).resolved
    cache_key = hash_values(_CACHE_VERSION, name, commit, split, config, list(columns.items()))
    cache_path = cached_assets_path("kshseek", "datasets") / f"{cache_key}.parquet"
    if not cache_path.exists():
        write_file(cache_path, read_repository(name, columns, split, config, commit).serialize(set()))
    table = read_parquet(cache_path, f"{cache_path}, the cached copy of {name},", columns)
    table.name = name
    return table


def read_repository(name: str, columns: Columns, split: str, config: str | None, commit: str | None = None) -> RawTable:
    """Read a Hub repository, a directory with the same structure, or a directory that `save_to_disk` wrote."""
    with _wrap_loading_errors(name, split, config):
        if any(Path(name, file_name).is_file() for file_name in _SAVE_TO_DISK_FILES):
            return read_dataset(datasets.load_from_disk(name), name, columns, split)
        builder = datasets.load_dataset_builder(name, config, revision=commit)
        if builder.name == "cache":  # the fallback of `datasets`, which returns whichever revision was loaded last
            raise ConnectionError("the Hub is unreachable, and this split is not in kshseek's cache")
        if builder.info.splits and split in builder.info.splits:
            check_row_count(builder.info.splits[split].num_examples, name)
        if builder.name in ("csv", "json"):
            return _read_text_files(builder, name, columns, split)
        return read_dataset(datasets.load_dataset(name, config, split=split, revision=commit), name, columns)


def _read_text_files(builder: Any, name: str, columns: Columns, split: str) -> RawTable:
    """Let `datasets` select and download a split's files, and parse them with our readers, which keep text exact."""
    download_manager = datasets.DownloadManager()
    frames = []
    for url in _select_split(builder.config.data_files, split, name):
        for path in download_manager.iter_files(download_manager.download_and_extract(url)):
            frames.append(_read_text_file(Path(path).read_bytes(), str(url), builder, columns).frame)
            check_row_count(sum(map(len, frames)), name)
    frame = pd.concat(frames, ignore_index=True)
    if builder.info.features:
        decode_class_labels(frame, builder.info.features.to_dict(), columns)
    return DataFrameTable(name, frame)


def _read_text_file(data: bytes, url: str, builder: Any, columns: Columns) -> RawTable:
    if builder.name == "json":
        has_lines_suffix = not {".jsonl", ".ndjson"}.isdisjoint(Path(url).suffixes)
        return read_json_lines(data, url, columns) if has_lines_suffix else read_json(data, url, columns)
    delimiter = builder.config.sep
    if builder.config.names:  # the data set card supplies the header
        if builder.config.header == 0:  # in place of the file's own
            data = data.partition(b"\n")[2]
        data = (delimiter.join(builder.config.names) + "\n").encode() + data
    return read_delimited(data, url, columns, delimiter)


def _select_split(splits: Mapping[str, Any], split: str, name: str) -> Any:
    if split not in splits:
        raise KshseekError(f"{name} has no split {split!r}; choose `split` from {list(map(str, splits))}.")
    return splits[split]


@contextmanager
def _wrap_loading_errors(name: str, split: str, config: str | None) -> Iterator[None]:
    try:
        yield
    except KshseekError:
        raise
    except Exception as error:  # network, permission and parsing errors have no common base class
        raise KshseekError(
            f"The data set {name!r} (split {split!r}, config {config!r}) could not be loaded: {_describe_error(error)}"
        ) from error


def _describe_error(error: BaseException) -> str:
    """Return the cause and the advice. `datasets` reports a refused download as a missing file or connection."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, HfHubHTTPError) and cause.response.status_code == HTTPStatus.FORBIDDEN:
            return f"{str(cause).strip()}\nLog in with `hf auth login`, using a token that may read this data set."
        cause = cause.__cause__ or cause.__context__
    messages = dict.fromkeys(str(cause) for cause in (error, error.__cause__) if cause)
    advice = "Check the name and the connection, or name another source: a Hub id, a directory or a file."
    return "\n".join([*messages, advice])
