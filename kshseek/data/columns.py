"""Access to a source's columns by role, with errors that name the row and the column."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from kshseek.data import cells
from kshseek.data.formats.table import RawTable
from kshseek.data.layouts import Columns, Roles
from kshseek.data.literals import parse_column_literals
from kshseek.errors import KshseekError


@dataclass
class SourceColumns:
    """The input of every adapter: a raw table, the roles of its columns, and the caller's options."""

    table: RawTable
    roles: Roles
    mapping: Columns  # the user's `columns` argument
    require_answer: bool
    is_cqa: bool  # the table is already a CQA frame, so its text is not interpreted a second time
    warning_counts: Counter[str] = field(default_factory=Counter)

    def get_columns(self, role: str) -> list[pd.Series]:
        """Return the columns that have `role`. Those that hold only strings get the dtype "str"."""
        columns = []
        for position in self.roles[role]:
            column = self.table.frame.iloc[:, position]
            if pd.api.types.infer_dtype(column) == "string":
                column = column.astype("str")
            columns.append(column)
        return columns

    def get_column(self, role: str) -> pd.Series:
        return self.get_columns(role)[0]

    def get_label(self, role: str) -> Any:
        return self.table.frame.columns[self.roles[role][0]]

    def list_unassigned_positions(self) -> list[int]:
        assigned = set().union(*self.roles.values())
        return [position for position in range(self.table.frame.shape[1]) if position not in assigned]

    def parse_literals(self, column: pd.Series) -> pd.Series:
        return parse_column_literals(column, spans_only=self.is_cqa)

    def convert_to_text(self, column: pd.Series, read_cell: Callable[[Any], str] = cells.read_text) -> pd.Series:
        if column.dtype == "str":
            return column.fillna("")
        return pd.Series(self.map_cells(column, read_cell), dtype=object).astype("str")

    def map_cells[T](self, column: pd.Series, read_cell: Callable[[Any], T]) -> list[T]:
        """Apply `read_cell` to each cell, and convert its ValueError to a KshseekError with the location."""
        # tolist() would widen a float32 such as 9.1 to 9.100000381469727.
        values = column.to_numpy() if column.dtype == "float32" else column.tolist()
        results: list[T] = []
        try:
            for value in values:
                results.append(read_cell(value))
        except ValueError as error:
            location = self.table.describe_row(len(results))
            raise KshseekError(f"{self.table.name}, {location}, column {column.name!r}: {error}") from error
        return results
