"""Convert one stored value to text. An ambiguous value raises ValueError, to which the caller adds the location."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

SEQUENCE_TYPES = (list, tuple, np.ndarray)
NESTED_TYPES = (*SEQUENCE_TYPES, dict)

_PASSAGE_KEYS = (
    "text",
    "passage_text",
    "paragraph_text",
    "page_content",
    "content",
    "sentences",
    "contexts",
    "wiki_context",
    "search_context",
)
_ANSWER_KEYS = ("text", "value", "Value", "answer")


class JsonNumber(float):
    """A JSON number that keeps its literal, so that 9.10 does not become 9.1."""

    def __init__(self, literal: str) -> None:
        self.literal = literal

    def __repr__(self) -> str:
        return self.literal


@dataclass
class AmbiguousCell:
    """A spreadsheet cell whose displayed text is unknown. It is an error only in a column that is read as text."""

    value: Any
    reason: str


def is_blank(value: Any) -> bool:
    """Return whether `value` is missing, whitespace or an empty container."""
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, NESTED_TYPES):
        return len(value) == 0
    return bool(pd.isna(value))


def find_blank_cells(column: pd.Series) -> np.ndarray:
    """Return a boolean mask of the blank cells in `column`."""
    if column.dtype == "str":
        return (column.fillna("").str.strip() == "").to_numpy(bool)
    return np.array([is_blank(value) for value in column.tolist()], dtype=bool)


def read_text(value: Any) -> str:
    """Return a scalar as text, and a missing value as ""."""
    if isinstance(value, str):
        return value
    if isinstance(value, JsonNumber):
        return value.literal
    if isinstance(value, AmbiguousCell):
        raise ValueError(value.reason)
    if is_blank(value):
        return ""
    if isinstance(value, NESTED_TYPES):
        raise ValueError(f"expected text, got {value!r:.60}")
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")  # pandas stores 1969 as 1969.0 in a column with missing values
    if isinstance(value, bytes):
        return value.decode()
    return str(value)


def read_passage(value: Any, *, is_item: bool = False) -> str:
    """Return one line for each passage, without titles. An inner list holds the sentences of one passage."""
    if isinstance(value, dict) and value:
        for key in _PASSAGE_KEYS:
            if value.get(key) is not None:
                return read_passage(value[key], is_item=is_item)
        raise ValueError(f"a passage given as a dict needs the key 'text', got {list(value)}")
    if not isinstance(value, SEQUENCE_TYPES):
        return read_text(value)
    if not is_item:
        return "\n".join(read_passage(item, is_item=True) for item in value)
    has_title = len(value) == 2 and isinstance(value[1], SEQUENCE_TYPES)  # HotpotQA's [title, sentences]
    sentences = value[1] if has_title else value
    return " ".join(read_text(sentence).strip() for sentence in sentences)


def read_answers(value: Any) -> list[str]:
    """Return the non-empty answers in a scalar, a list or an answer record."""
    if isinstance(value, str):
        return [value] if value else []
    if isinstance(value, SEQUENCE_TYPES):
        answers = []
        for item in value:
            answers += read_answers(item)
        return answers
    if isinstance(value, dict) and value:
        return _read_answer_record(value)
    return read_answers(read_text(value))


def _read_answer_record(record: dict[str, Any]) -> list[str]:
    if "spans" in record:
        return _read_drop_answer(record)
    for key in _ANSWER_KEYS:
        if key in record:
            aliases = record.get("aliases", record.get("Aliases", ""))
            return read_answers(record[key]) + read_answers(aliases)
    raise ValueError(f"an answer given as a dict needs the key 'text', 'value' or 'answer', got {list(record)}")


def _read_drop_answer(record: dict[str, Any]) -> list[str]:
    """In DROP, spans are the parts of one answer. The Hub's copy pools annotators, whose spans are alternatives."""
    spans = read_answers(record["spans"])
    has_repeated_span = len(set(spans)) < len(spans)
    has_number_or_date = any(span_type != "span" for span_type in read_answers(record.get("types")))
    if has_repeated_span or has_number_or_date:
        return spans
    date = record.get("date") or {}
    date_parts = read_answers([date.get("day"), date.get("month"), date.get("year")])
    return read_answers([record.get("number"), ", ".join(spans), " ".join(date_parts)])


def to_builtin(value: Any) -> Any:
    """Return `value` with lists in place of arrays, Python scalars in place of NumPy's, and None if it is missing."""
    if isinstance(value, str | int | JsonNumber):
        return value
    if isinstance(value, dict):
        return {key: to_builtin(item) for key, item in value.items()}
    if isinstance(value, SEQUENCE_TYPES):
        return [to_builtin(item) for item in value]
    if isinstance(value, AmbiguousCell):
        return value.value
    if is_blank(value):
        return None
    return value.item() if isinstance(value, np.generic) else value


def format_json(value: Any, record_separator: str = " ") -> str:
    """Return `value` as JSON, with each JsonNumber as its literal. `record_separator` follows an object in a list."""
    if isinstance(value, dict):
        fields = (f"{format_json(str(key))}: {format_json(item, record_separator)}" for key, item in value.items())
        return "{" + ", ".join(fields) + "}"
    if isinstance(value, list):
        separator = record_separator if all(isinstance(item, dict) for item in value) else " "
        return "[" + f",{separator}".join(format_json(item, record_separator) for item in value) + "]"
    if isinstance(value, JsonNumber):
        return value.literal
    return json.dumps(value, ensure_ascii=False, default=str)
