"""Detect the passage column by its contents, in a source that has no column with a context name."""

import re
from itertools import islice
from typing import Any

import pandas as pd

from kshseek.data import cells
from kshseek.data.columns import SourceColumns
from kshseek.data.layouts import format_mapping, normalize_name
from kshseek.data.literals import parse_literal
from kshseek.errors import KshseekError

# Columns with these names hold a passage about as often as its title or identifier.
_LIKELY_NAME = re.compile(
    r"(article|story|paragraph|document|doc|evidence|background|snippet|excerpt|abstract|tweet)s?"
)
_EXCLUDED_NAME = re.compile(
    r".*(distractor|incorrect|wrong|negative|rejected|prediction|answer|rationale|reasoning).*"
    r"|response|solution|tools|messages"
)
_MIN_PASSAGE_LENGTH = 100
_MIN_PASSAGE_LENGTH_WITH_LIKELY_NAME = 25
_SAMPLE_SIZE = 200


def detect_passage_column(rows: pd.DataFrame, source: SourceColumns) -> int | None:
    """Return the position of the column that holds the passages of `rows`, or None if there is none.

    Raises KshseekError if columns resemble passages, unless exactly one of them also has a likely name.
    """
    frame = source.table.frame
    candidates = [
        position
        for position in source.list_unassigned_positions()
        if _resembles_passages(frame.iloc[:, position], rows)
    ]
    if not candidates:
        return None
    likely_candidates = [position for position in candidates if _has_likely_name(frame.columns[position])]
    if len(likely_candidates) == 1:
        return likely_candidates[0]
    labels = [frame.columns[position] for position in candidates]
    raise KshseekError(
        f"{source.table.name} has no context column, but {' or '.join(map(repr, labels))} may hold the passage.\n"
        f"If it does, use {format_mapping('context', labels[0])}.\n"
        f"If there is no passage, use {format_mapping('context', None)}."
    )


def _has_likely_name(label: Any) -> bool:
    return _LIKELY_NAME.fullmatch(normalize_name(label)) is not None


def _resembles_passages(column: pd.Series, rows: pd.DataFrame) -> bool:
    """Return whether at least half of the first non-blank cells resemble a passage."""
    if _EXCLUDED_NAME.fullmatch(normalize_name(column.name)) or pd.api.types.is_numeric_dtype(column):
        return False
    min_length = _MIN_PASSAGE_LENGTH_WITH_LIKELY_NAME if _has_likely_name(column.name) else _MIN_PASSAGE_LENGTH
    nonblank_cells = ((position, value) for position, value in enumerate(column.tolist()) if not cells.is_blank(value))
    sample = list(islice(nonblank_cells, _SAMPLE_SIZE))
    passage_count = 0
    for position, value in sample:
        question = rows["question"].iat[position]
        answer = rows["answer"].iat[position]
        if any(_is_passage(text, question, answer, min_length) for text in _list_strings(value)):
            passage_count += 1
    return passage_count > 0 and passage_count >= len(sample) / 2


def _is_passage(text: str, question: str, answer: str, min_length: int) -> bool:
    text = text.casefold().strip()
    question = question.casefold().strip()
    answer = answer.casefold().strip()
    is_identifier = text.isascii() and text.count(" ") < 2  # an id, a label or a URL
    if is_identifier or text in (question, answer):
        return False
    if len(text) >= min_length:
        return True
    if answer and answer in text and re.search(rf"(?<![a-z0-9]){re.escape(answer)}(?![a-z0-9])", text):
        return True
    shared_words = set(re.findall(r"\w{4,}", text)) & set(re.findall(r"\w{4,}", question))
    return len(shared_words) > 1 and text.endswith((".", "!"))


def _list_strings(value: Any) -> list[str]:
    """Return the strings in `value`, at any depth."""
    value = parse_literal(value)
    if not isinstance(value, cells.NESTED_TYPES):
        return [value] if isinstance(value, str) else []
    strings = []
    for item in value.values() if isinstance(value, dict) else value:
        strings += _list_strings(item)
    return strings
