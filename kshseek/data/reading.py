"""The public readers, and the dispatch from a source to the reader of its format."""

import gzip
import os
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
lazy import datasets

from kshseek.data.cells import AmbiguousCell, JsonNumber
from kshseek.data.formats.delimited import read_delimited
from kshseek.data.formats.hugging_face import read_dataset, read_hub_dataset, read_repository
from kshseek.data.formats.json_files import read_json, read_json_lines
from kshseek.data.formats.parquet import DataFrameTable, read_parquet
from kshseek.data.formats.table import RawTable
from kshseek.data.frames import build_cqa_frame
from kshseek.data.layouts import DEFAULT_ROLES, Columns
from kshseek.errors import KshseekError
lazy from kshseek.data.formats.xlsx import read_xlsx  # openpyxl is slow to import

FILE_SUFFIX = re.compile(r"\.(?:(?:csv|tsv|json|jsonl|ndjson)(?:\.gz)?|parquet|xlsx)$", re.IGNORECASE)

_HUB_ID = re.compile(r"\w[\w.-]*(?:/[\w.-]+)?(?<!\.txt)(?<!\.xls)(?<!\.ods)(?<!\.zip)")
_MAX_EXACT_FLOAT_INTEGER = 2**53


def read_cqa(
    source: Any,
    *,
    columns: Columns | None = None,
    split: str | None = None,
    config: str | None = None,
    revision: str | None = None,
    require_answer: bool = True,
) -> pd.DataFrame:
    """Read context-question-answer rows from a file or a data set. docs/file-formats.md lists the layouts.

    Parameters
    ----------
    source : str, Path, DataFrame, datasets.Dataset or datasets.DatasetDict
        A CSV, TSV, JSON, JSON Lines, Parquet or xlsx file, a data set directory, a Hub id, or rows in memory.
    columns : dict, optional
        Maps a role to the source's column, as in ``{"context": "summary"}``, or to None if there is no such column.
    split : str, optional
        The split of a data set ("train" by default), or the sheet of a workbook.
    config : str, optional
        The configuration of a data set.
    revision : str, optional
        A commit, tag or branch on the Hub.
    require_answer : bool
        Whether a missing answer column is an error. Use False for test questions and for generated answers.

    Returns
    -------
    DataFrame
        The text columns context, question and answer, followed by the source's other columns. Rows that are
        entirely blank are dropped, and counted in ``attrs["blank_rows"]``.

    Raises
    ------
    KshseekError
        If the source is malformed or ambiguous. The message names the row or column.
    """
    table = open_table(source, columns, split, config, revision)
    try:
        rows = build_cqa_frame(table, columns or {}, require_answer)
        nonblank_positions = table.find_nonblank_rows()
        if len(nonblank_positions) < len(rows):
            rows = rows.iloc[nonblank_positions].reset_index(drop=True)
        for label in rows.columns[rows.dtypes == "object"]:
            rows[label] = _infer_dtype(rows[label].tolist())
    except UnicodeEncodeError as error:
        raise KshseekError(f"{table.name}: the text {error.object!r:.80} has an unpaired Unicode surrogate.") from error
    rows.attrs = {"blank_rows": len(table.frame) - len(rows)}
    return rows


def read_records(source: Any, *, columns: Columns | None = None, split: str | None = None) -> list[dict[str, Any]]:
    """Read the original record of each row, with every field as it is stored.

    Parameters
    ----------
    source, columns, split
        As for `read_cqa`. No question or answer column is required; `columns` only helps to locate the header.

    Returns
    -------
    list of dict
        One for each row of `read_cqa`'s result, in order. A JSON float is a `JsonNumber`, whose repr is its literal.
        A question of SQuAD, MRQA or DROP also has the fields of its paragraph. The links, comments and images of a
        workbook's row are additional fields.
    """
    table = open_table(source, columns, split)
    records = table.list_records()
    return [records[position] for position in table.find_nonblank_rows().tolist()]


def read_header(source: Any, *, columns: Columns | None = None, split: str | None = None) -> list[str]:
    """Read the column names of a source.

    Parameters
    ----------
    source, columns, split
        As for `read_records`.

    Returns
    -------
    list of str
    """
    return list(map(str, open_table(source, columns, split).frame.columns))


def open_table(
    source: Any,
    columns: Columns | None = None,
    split: str | None = None,
    config: str | None = None,
    revision: str | None = None,
) -> RawTable:
    """Validate the arguments of `read_cqa`, and parse `source` with the reader of its format."""
    columns = columns or {}
    if not isinstance(columns, Mapping) or not set(columns) <= set(DEFAULT_ROLES):
        raise KshseekError(
            f"`columns` must map roles ({', '.join(DEFAULT_ROLES)}) to the source's columns, got {columns!r}."
        )
    if _is_hub_id(source):
        return read_hub_dataset(source, columns, split or "train", config, revision)
    _reject_options("A source that is not on the Hub", revision=revision)

    if isinstance(source, str | os.PathLike):
        return _open_path(str(source), columns, split, config)
    if isinstance(source, pd.DataFrame):
        _reject_options("The DataFrame", split=split, config=config)
        return DataFrameTable("The DataFrame", source.reset_index(drop=True))
    if isinstance(source, datasets.Dataset):
        _reject_options("The data set", split=split, config=config)
    elif isinstance(source, datasets.DatasetDict):
        _reject_options("The data set", config=config)
    else:
        raise KshseekError(
            f"source must be a path, a Hub id, a Dataset, a DatasetDict or a DataFrame, got a {type(source).__name__}."
        )
    return read_dataset(source, "The data set", columns, split or "train")


def _is_hub_id(source: Any) -> bool:
    if not isinstance(source, str) or not _HUB_ID.fullmatch(source):
        return False
    return not FILE_SUFFIX.search(source) and not Path(source).exists()


def _open_path(name: str, columns: Columns, split: str | None, config: str | None) -> RawTable:
    path = Path(name).expanduser()
    if name and path.is_dir():
        return read_repository(str(path), columns, split or "train", config)
    if not path.is_file():
        raise KshseekError(f"{name}: no such file or directory (looked for {path.absolute()}).")
    suffix = FILE_SUFFIX.search(path.name)
    if not suffix:
        raise KshseekError(
            f"{name}: unknown file format. Expected .csv, .tsv, .json, .jsonl (each also .gz), .parquet or .xlsx."
        )
    file_format = suffix[0].lower().split(".")[1]
    _reject_options(name, split=None if file_format == "xlsx" else split, config=config)
    try:
        return _read_file(path, name, file_format, columns, split)
    except (OSError, EOFError, zlib.error) as error:
        raise KshseekError(f"{name} could not be read: {error}") from error


def _read_file(path: Path, name: str, file_format: str, columns: Columns, sheet_name: str | None) -> RawTable:
    if file_format == "parquet":
        return read_parquet(path, name, columns)
    data = path.read_bytes()
    if path.suffix.lower() == ".gz":
        data = gzip.decompress(data)
    match file_format:
        case "csv":
            return read_delimited(data, name, columns, default_delimiter=",")
        case "tsv":
            return read_delimited(data, name, columns, default_delimiter="\t")
        case "json":
            return read_json(data, name, columns)
        case "jsonl" | "ndjson":
            return read_json_lines(data, name, columns)
        case _:
            return read_xlsx(data, name, columns, sheet_name)


def _reject_options(source_name: str, **options: str | None) -> None:
    for option, value in options.items():
        if value is not None:
            raise KshseekError(f"{source_name} has no {option}s, so omit {option}={value!r}.")


def _infer_dtype(values: list[Any]) -> pd.Series:
    """Return the values of an object column in the narrowest dtype that keeps every integer exact."""
    value_types = set(map(type, values))
    if AmbiguousCell in value_types:
        values = [value.value if isinstance(value, AmbiguousCell) else value for value in values]
    if JsonNumber in value_types:
        values = [float(value) if isinstance(value, JsonNumber) else value for value in values]
    column = pd.Series(values, dtype=object)
    if int in value_types and len(value_types) > 1:  # pandas would convert the integers to floats
        magnitude = max(abs(value) for value in values if type(value) is int)
        if pd.api.types.infer_dtype(column.dropna()) == "integer":
            return column.astype("Int64") if magnitude < 2**63 else column
        if magnitude > _MAX_EXACT_FLOAT_INTEGER:
            return column
    return column.infer_objects()
