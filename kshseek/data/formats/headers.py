"""Locate the header of a CSV file or a worksheet, which may have a title above it."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from kshseek.data.cells import is_blank
from kshseek.data.layouts import Columns, match_columns

MAX_HEADER_ROWS = 50


class HeaderScore(NamedTuple):
    """How much a row resembles a header. Scores are compared as tuples."""

    role_count: int  # capped at 2, so that a data row with more known names cannot outrank the header above it
    has_several_cells: bool


class Header(NamedTuple):
    score: HeaderScore
    position: int


def find_header(rows: Iterable[Sequence[Any]], columns: Columns) -> Header:
    """Return the first row with the highest score."""
    best = Header(HeaderScore(0, False), 0)
    for position, row in enumerate(rows):
        role_count = min(len(match_columns(row, columns)), 2)
        nonblank_count = sum(not is_blank(cell) for cell in row)
        score = HeaderScore(role_count, nonblank_count > 1)
        if score > best.score:
            best = Header(score, position)
        if role_count == 2:
            break
    return best


def build_frame(header: list[str], rows: list[list[Any]], dtype: Any) -> pd.DataFrame:
    """Return a frame without the margin columns, which have neither a name nor a value."""
    labels = []
    is_retained = []
    for position, label in enumerate(header):
        labels.append(label.strip() or f"column {position + 1}")
        is_retained.append(bool(label.strip()) or any(row[position] != "" for row in rows))
    return pd.DataFrame(rows, columns=labels, dtype=dtype).loc[:, is_retained]
