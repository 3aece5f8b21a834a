"""The result of every reader, and the checks that the readers share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kshseek.data import cells
from kshseek.errors import KshseekError

MAX_ROWS = 5_000_000


@dataclass
class RawTable:
    """A source as it is stored, with its own column names and its blank rows. Each format has a subclass."""

    name: str  # what error messages call the source
    frame: pd.DataFrame  # indexed from 0

    def describe_row(self, position: int) -> str:
        """Return the location of a row in the source, for an error message."""
        return f"row {position} (counting from 0)"

    def serialize(self, excluded: set[int]) -> bytes:
        """Return the contents of a file that holds the source without the rows at the positions `excluded`."""
        raise NotImplementedError

    def list_records(self) -> list[dict[str, Any]]:
        """Return each row as a dict of built-in values."""
        columns: dict[str, list[Any]] = {}
        for label, column in self.frame.items():
            key = str(label)
            while key in columns:
                key += "_"
            columns[key] = [cells.to_builtin(value) for value in column.tolist()]
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]

    def find_nonblank_rows(self) -> np.ndarray:
        """Return the positions of the rows that have at least one non-blank cell."""
        positions = np.arange(len(self.frame))
        blank_positions = positions
        for _, column in self.frame.items():
            blank_positions = blank_positions[cells.find_blank_cells(column.iloc[blank_positions])]
            if len(blank_positions) == 0:
                break
        return np.delete(positions, blank_positions)


def exceeds_row_limit(row_count: int) -> bool:
    return row_count > MAX_ROWS


def check_row_count(row_count: int, source_name: str) -> None:
    if exceeds_row_limit(row_count):
        raise KshseekError(f"{source_name} exceeds the limit of {MAX_ROWS:,} rows. Split it or take a sample.")


def decode_text(data: bytes, source_name: str) -> str:
    """Return UTF-8 `data` as text. Raise KshseekError if it is not UTF-8, or is blank."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        raise KshseekError(
            f'{source_name}, line {line_number}: not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").'
        ) from error
    if not text or text.isspace():
        raise KshseekError(f"{source_name} is empty.")
    return text
