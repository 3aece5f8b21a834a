"""Parquet files, and the tables in memory that are exported as Parquet."""

import io
import json
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
lazy import datasets

from kshseek.data import cells
from kshseek.data.formats.class_labels import decode_class_labels
from kshseek.data.formats.table import RawTable, check_row_count
from kshseek.data.layouts import Columns
from kshseek.errors import KshseekError


@dataclass
class ArrowTable(RawTable):
    arrow_table: pa.Table

    def serialize(self, excluded: set[int]) -> bytes:
        return _write_parquet(self.arrow_table, excluded, self.name)


class DataFrameTable(RawTable):
    def serialize(self, excluded: set[int]) -> bytes:
        arrays = [_convert_to_arrow(column) for _, column in self.frame.items()]
        return _write_parquet(pa.table(arrays, names=list(map(str, self.frame.columns))), excluded, self.name)


def read_parquet(path: Path, name: str, columns: Columns) -> RawTable:
    """Read a Parquet file."""
    try:
        with pq.ParquetFile(path) as file:
            check_row_count(file.metadata.num_rows, name)
            return read_arrow(file.read(), name, columns)
    except pa.ArrowException as error:
        raise KshseekError(f"{name} is not a readable Parquet file ({error}).") from error


def read_arrow(arrow_table: pa.Table, name: str, columns: Columns) -> RawTable:
    """Convert an Arrow table. Its metadata holds the features of a data set, if `datasets` wrote it."""
    indexes = [index for index, label in enumerate(arrow_table.column_names) if not label.startswith("__index_level_")]
    series = [_convert_to_pandas(arrow_table.select([index])) for index in indexes]
    frame = pd.concat(series, axis=1) if series else pd.DataFrame()
    metadata = json.loads((arrow_table.schema.metadata or {}).get(b"huggingface", "{}"))
    decode_class_labels(frame, metadata.get("info", {}).get("features") or {}, columns)
    return ArrowTable(name, frame, arrow_table)


def _convert_to_pandas(column_table: pa.Table) -> pd.Series:
    """Convert a table of one column."""
    field = column_table.schema.field(0)
    if "arrow.json" in str(field.type):  # how `datasets` stores values of mixed types, such as tool calls
        return pd.Series(datasets.Dataset(column_table)[:][field.name], name=field.name, dtype=object)
    if pa.types.is_nested(field.type) and "_view" in str(field.type):  # to_pandas does not support nested view types
        return pd.Series(column_table.column(0).to_pylist(), name=field.name, dtype=object)
    return column_table.to_pandas(ignore_metadata=True, integer_object_nulls=True).iloc[:, 0]


def _convert_to_arrow(column: pd.Series) -> pa.Array:
    """Convert a column. Values that Arrow would reject or alter are stored as text, or as JSON if they are nested."""
    values = column.dropna().tolist() if column.dtype == object else []
    value_types = set(map(type, values))
    is_nested = not value_types.isdisjoint(cells.NESTED_TYPES)
    has_mixed_scalars = len(value_types) > 1 and not value_types.isdisjoint({str, bool})
    if not is_nested and (has_mixed_scalars or any(map(_has_nonstandard_literal, values))):
        column = column.map(cells.read_text, na_action="ignore")
    try:
        return pa.array(column, from_pandas=True)
    except pa.ArrowException, OverflowError:  # for example HotpotQA's [title, sentences]
        texts = column.map(lambda value: cells.format_json(cells.to_builtin(value)), na_action="ignore")
        return pa.array(texts, from_pandas=True)


def _has_nonstandard_literal(value: object) -> bool:
    return isinstance(value, cells.JsonNumber) and value.literal != cells.read_text(float(value))


def _write_parquet(table: pa.Table, excluded: set[int], name: str) -> bytes:
    # Slices work for every Arrow type; filter() and take() do not support string_view.
    boundaries = pairwise([-1, *sorted(excluded), len(table)])
    slices = [table.slice(previous + 1, following - previous - 1) for previous, following in boundaries]
    buffer = io.BytesIO()
    try:
        pq.write_table(pa.concat_tables(slices).combine_chunks(), buffer)
    except pa.ArrowException as error:
        raise KshseekError(f"{name} has a column that Parquet cannot store: {error}") from error
    return buffer.getvalue()
