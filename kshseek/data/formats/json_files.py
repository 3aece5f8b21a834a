"""JSON and JSON Lines files, including those whose questions are nested under their passages."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from kshseek.data.cells import JsonNumber, format_json
from kshseek.data.chats import is_chat
from kshseek.data.formats.table import RawTable, check_row_count, decode_text, exceeds_row_limit
from kshseek.data.layouts import Columns, match_columns
from kshseek.errors import KshseekError

type Record = dict[str, Any]

_NESTING_KEYS = {"paragraphs", "qas", "qa_pairs"}  # SQuAD, MRQA and DROP
_ARRAY_START = re.compile(r"\s*\[")


class _Row(NamedTuple):
    record_index: int  # the top-level record that contains the row
    stored_object: Record  # the object in the document
    fields: Record  # its fields, and those of the objects that contain it


@dataclass
class _RecordTable(RawTable):
    records: list[Any]
    rows: list[_Row]

    def list_records(self) -> list[Record]:
        return [row.fields for row in self.rows]

    def _describe_record(self, position: int, unit: str) -> str:
        row = self.rows[position]
        if row.stored_object is self.records[row.record_index]:
            return f"{unit} {row.record_index + 1}"
        return f"{unit} {row.record_index + 1}, question {position + 1} of the file"

    def _get_object_ids(self, positions: set[int]) -> set[int]:
        return {id(self.rows[position].stored_object) for position in positions}


@dataclass
class JsonLinesTable(_RecordTable):
    data: bytes

    def describe_row(self, position: int) -> str:
        return self._describe_record(position, "line")

    def serialize(self, excluded: set[int]) -> bytes:
        excluded_ids = self._get_object_ids(excluded)
        lines = self.data.splitlines(keepends=True)
        for index in {self.rows[position].record_index for position in excluded}:
            if id(self.records[index]) in excluded_ids:
                lines[index] = b""
            else:  # a line of MRQA, which holds several questions
                lines[index] = _encode_json(_remove_objects(self.records[index], excluded_ids), " ") + b"\n"
        return b"".join(lines)


@dataclass
class JsonTable(_RecordTable):
    document: Any

    def describe_row(self, position: int) -> str:
        return self._describe_record(position, "record")

    def serialize(self, excluded: set[int]) -> bytes:
        excluded_ids = self._get_object_ids(excluded)
        if id(self.document) in excluded_ids:
            return b"[]"
        return _encode_json(_remove_objects(self.document, excluded_ids), "\n")


@dataclass
class ColumnarJsonTable(RawTable):
    """One list, or one object by row label, for each column: the output of `to_dict` and of pandas' `to_json`."""

    document: Record
    row_labels: pd.Index

    def describe_row(self, position: int) -> str:
        return f"record {position + 1}"

    def serialize(self, excluded: set[int]) -> bytes:
        retained = self.frame.set_axis(self.row_labels).drop(self.row_labels[list(excluded)])
        document = {}
        for label, column in self.document.items():
            document[label] = retained[label].to_dict() if isinstance(column, dict) else retained[label].tolist()
        return _encode_json(document, "\n")


def read_json_lines(data: bytes, name: str, columns: Columns) -> RawTable:
    """Parse a file with one JSON object on each line. A file that holds one array is read as JSON."""
    text = decode_text(data, name)
    if _ARRAY_START.match(text):
        return read_json(data, name, columns)
    return _parse_lines(data, text, name)


def _parse_lines(data: bytes, text: str, name: str) -> RawTable:
    # str.splitlines would also split at U+2028, which a JSON string may contain.
    text = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n")
    check_row_count(text.count("\n") + 1, name)
    records = []
    for line_number, line in enumerate(text.split("\n"), 1):
        try:
            records.append(_DECODER.decode(line) if line.strip() else {})
        except ValueError as error:
            raise KshseekError(f"{name}, line {line_number}: not one valid JSON object ({error}).") from error
    rows = _flatten_records(records, name, "line")
    return JsonLinesTable(name, _build_frame(rows), records, rows, data)


def read_json(data: bytes, name: str, columns: Columns) -> RawTable:
    """Parse a JSON document, or JSON Lines, which `datasets` also writes with the suffix .json."""
    text = decode_text(data, name)
    if exceeds_row_limit(text.count("{")):
        check_row_count(_measure_longest_container(text), name)
    try:
        document = _DECODER.decode(text)
    except ValueError as error:
        if str(error).startswith("Extra data"):
            return _parse_lines(data, text, name)
        location = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise KshseekError(f"{name}{location}: not valid JSON ({error}).") from error

    records = _find_records(document, name, columns)
    if records is None:
        return _read_columnar(document, name)
    rows = _flatten_records(records, name, "record")
    return JsonTable(name, _build_frame(rows), records, rows, document)


def _measure_longest_container(text: str) -> int:
    """Return the length of the longest array or object in a document, without keeping any object in memory."""
    longest = 0

    def discard_object(pairs: list[tuple[str, Any]]) -> None:
        nonlocal longest
        longest = max(longest, len(pairs))
        for _, value in pairs:
            if type(value) is list:
                longest = max(longest, len(value))

    with suppress(ValueError):  # the full parse reports it
        discard_object([("", json.loads(text, object_pairs_hook=discard_object))])
    return longest


def _find_records(document: Any, name: str, columns: Columns) -> list[Any] | None:
    """Return the top-level records of `document`, or None if it is stored by column."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or _find_nesting_key(document):
        return [document]
    object_lists = [value for value in document.values() if isinstance(value, list) and value and _are_objects(value)]
    question_lists = [records for records in object_lists if _has_question(records[0], columns)]
    if len(question_lists) == 1 and "question" not in document:
        return question_lists[0]
    if _has_question(document, columns):
        is_columnar = all(isinstance(value, list | dict) and not is_chat(value) for value in document.values())
        return None if is_columnar else [document]
    if len(object_lists) == 1:
        return object_lists[0]
    if _are_objects(document.values()):  # records by identifier
        return list(document.values())
    raise KshseekError(f"{name}: expected one list of rows, got {len(object_lists)} among {list(document)!r:.500}.")


def _has_question(record: Record, columns: Columns) -> bool:
    if _find_nesting_key(record):
        return True
    roles = match_columns(list(record), columns)
    return "question" in roles or "messages" in roles


def _are_objects(values: Iterable[Any]) -> bool:
    return all(isinstance(value, dict) for value in values)


def _read_columnar(document: Record, name: str) -> RawTable:
    check_row_count(max(map(len, document.values())), name)
    columns = {}
    for label, column in document.items():
        columns[label] = column if isinstance(column, dict) else dict(enumerate(column))
    if len({frozenset(column) for column in columns.values()}) > 1:
        raise KshseekError(f"{name}: the columns {list(document)} do not all have the same rows.")
    frame = pd.DataFrame(columns, dtype=object)
    return ColumnarJsonTable(name, frame.reset_index(drop=True), document, frame.index)


def _flatten_records(records: list[Any], name: str, unit: str) -> list[_Row]:
    rows: list[_Row] = []
    for index, record in enumerate(records):
        try:
            rows.extend(_flatten_record({} if record is None else record, index, {}))
        except ValueError as error:
            raise KshseekError(f"{name}, {unit} {index + 1}: {error}") from error
    if not any(row.fields for row in rows):
        raise KshseekError(f"{name} has no rows.")
    check_row_count(len(rows), name)
    return rows


def _flatten_record(record: Any, record_index: int, inherited_fields: Record) -> Iterator[_Row]:
    if not isinstance(record, dict):
        raise ValueError(f"expected an object with named fields, got {record!r:.60}.")
    if nesting_key := _find_nesting_key(record):
        own_fields = {key: value for key, value in record.items() if key != nesting_key}
        for child in record[nesting_key]:
            yield from _flatten_record(child, record_index, inherited_fields | own_fields)
    elif len(record) != 1 or "header" not in record:  # MRQA's header line is not a row
        yield _Row(record_index, record, inherited_fields | record if inherited_fields else record)


def _find_nesting_key(record: Record) -> str | None:
    """Return the key under which `record` holds paragraphs or questions, or None if it is a row itself."""
    if "question" in record or _NESTING_KEYS.isdisjoint(record):
        return None
    paragraphs = record.get("paragraphs")
    if isinstance(paragraphs, list) and all(isinstance(item, dict) and "qas" in item for item in paragraphs):
        return "paragraphs"
    return next((key for key in ("qas", "qa_pairs") if isinstance(record.get(key), list)), None)


def _build_frame(rows: list[_Row]) -> pd.DataFrame:
    return pd.DataFrame([row.fields for row in rows], dtype=object)


def _remove_objects(value: Any, object_ids: set[int]) -> Any:
    """Return a copy of `value` without the objects whose `id` is in `object_ids`."""
    if isinstance(value, dict):
        return {key: _remove_objects(item, object_ids) for key, item in value.items() if id(item) not in object_ids}
    if isinstance(value, list):
        return [_remove_objects(item, object_ids) for item in value if id(item) not in object_ids]
    return value


def _encode_json(value: Any, record_separator: str) -> bytes:
    # For an unpaired surrogate, backslashreplace restores the JSON escape that the source had.
    return format_json(value, record_separator).encode(errors="backslashreplace")


def _build_object(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {max(keys, key=keys.count)!r} appears twice in one object")
    return record


_DECODER = json.JSONDecoder(parse_float=JsonNumber, object_pairs_hook=_build_object)
