"""Build a CQA frame from a raw table in any layout."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
lazy import datasets

from kshseek.data import cells
from kshseek.data.adapters import ADAPTERS, adapt_context
from kshseek.data.columns import SourceColumns
from kshseek.data.formats.hugging_face import read_dataset
from kshseek.data.formats.table import RawTable, check_row_count
from kshseek.data.layouts import (
    ALIAS_NAMES,
    CHAT_NAMES,
    CHOICE_LIST_NAMES,
    DEFAULT_ROLES,
    GOLD_NAMES,
    QUESTION_NAMES,
    SINGLE_CHOICE_NAME,
    Columns,
    assign_roles,
    normalize_name,
)
from kshseek.data.passages import detect_passage_column
from kshseek.data.schema import CQA, STANDARD_COLUMNS
from kshseek.errors import KshseekError

MAX_ROW_CHARACTERS = 1_000_000

# The columns with these roles hold more than the adapters extract, so they also stay as extra columns.
_RETAINED_ROLES = ("messages", "choices", "desirable")


def as_cqa(frame: Any, name: str, *, require_answer: bool = True) -> pd.DataFrame:
    """Validate rows that are in memory, and convert them to a CQA frame.

    Parameters
    ----------
    frame : DataFrame or datasets.Dataset
        Rows in any layout that `read_cqa` accepts. It is not modified.
    name : str
        What error messages call the frame.
    require_answer : bool
        Whether a missing answer column is an error.

    Returns
    -------
    DataFrame
        The text columns context, question and answer, then the other columns, with the same rows and index.
    """
    frame = as_frame(frame, name)
    # A result of read_cqa is unambiguous, although the candidates that the user passed over remain as extra columns.
    is_cqa = set(CQA) <= set(frame.columns) and GOLD_NAMES.isdisjoint(map(normalize_name, frame.columns))
    columns = {role: role for role in CQA} if is_cqa else {}
    rows = build_cqa_frame(RawTable(name, frame.reset_index(drop=True)), columns, require_answer, is_cqa=is_cqa)
    rows = rows.set_axis(frame.index)
    rows.attrs = frame.attrs
    return rows


def as_frame(rows: Any, name: str) -> pd.DataFrame:
    """Return a DataFrame unchanged, and a `datasets.Dataset` as a DataFrame."""
    if isinstance(rows, pd.DataFrame):
        return rows
    if not isinstance(rows, datasets.Dataset):
        raise KshseekError(
            f"{name} must be a DataFrame or a Dataset, not a {type(rows).__name__}. Load it with read_cqa first."
        )
    return read_dataset(rows, name, columns={}).frame


def build_cqa_frame(table: RawTable, columns: Columns, require_answer: bool, *, is_cqa: bool = False) -> pd.DataFrame:
    """Assign roles to the columns of `table`, run their adapters, and append the extra columns."""
    check_row_count(len(table.frame), table.name)
    roles = assign_roles(list(table.frame.columns), table.name, columns, require_answer)
    source = SourceColumns(table, roles, columns, require_answer, is_cqa)
    _check_for_split_roles(source)

    rows = pd.DataFrame("", index=table.frame.index, columns=CQA, dtype="str")
    for role, adapter in ADAPTERS.items():
        if role in roles:
            adapter(rows, source)
    if "context" not in roles and "context" not in columns:
        passage_position = detect_passage_column(rows, source)
        if passage_position is not None:
            roles["context"] = [passage_position]
            adapt_context(rows, source)

    _check_row_lengths(rows, table)
    for message, count in source.warning_counts.items():
        if count:
            warnings.warn(f"{table.name}: {message}: {count:,}", stacklevel=2)
    standard_labels = [label for label in STANDARD_COLUMNS if label in rows]
    other_labels = [label for label in rows if label not in STANDARD_COLUMNS]
    extra_columns = _select_extra_columns(source, reserved_labels=list(rows.columns))
    return pd.concat([rows[standard_labels + other_labels], extra_columns], axis=1)


def _check_for_split_roles(source: SourceColumns) -> None:
    """Reject concatenated files that have one role under two names: the rows with the second name would lose it."""
    if source.is_cqa:
        return
    for role in [*CQA, "messages"]:
        if role not in source.roles or role in source.mapping:
            continue
        names = QUESTION_NAMES | CHAT_NAMES if role in ("question", "messages") else set().union(*DEFAULT_ROLES[role])
        for position in source.list_unassigned_positions():
            other_column = source.table.frame.iloc[:, position]
            if normalize_name(other_column.name) not in names:
                continue
            is_blank = cells.find_blank_cells(source.get_column(role))
            if is_blank.any() and np.array_equal(is_blank, ~cells.find_blank_cells(other_column)):
                raise KshseekError(
                    f"{source.table.name}: some rows have the {role} in {source.get_label(role)!r} and the others in "
                    f"{other_column.name!r}, starting at {source.table.describe_row(int(is_blank.argmax()))}. "
                    "Use one column name, or one file for each."
                )


def _check_row_lengths(rows: pd.DataFrame, table: RawTable) -> None:
    lengths = rows["context"].str.len() + rows["question"].str.len() + rows["answer"].str.len()
    if len(rows) and lengths.max() > MAX_ROW_CHARACTERS:
        raise KshseekError(
            f"{table.name}, {table.describe_row(lengths.argmax())}: {lengths.max():,} characters exceed "
            f"the limit of {MAX_ROW_CHARACTERS:,} for one row. Shorten or remove the row."
        )


def _select_extra_columns(source: SourceColumns, reserved_labels: list[Any]) -> pd.DataFrame:
    """Return the columns that no adapter consumed, with an underscore after each name that could be misread."""
    unassigned_positions = set(source.list_unassigned_positions())
    retained_positions = set().union(*(source.roles.get(role, []) for role in _RETAINED_ROLES))
    positions = sorted(unassigned_positions | retained_positions)
    labels = list(reserved_labels)
    for position in positions:
        label = source.table.frame.columns[position]
        if position in unassigned_positions and _is_passed_over(normalize_name(label), source.mapping):
            label = f"{label}_"
        while label in labels:
            label = f"{label}_"
        labels.append(label)
    return source.table.frame.iloc[:, positions].set_axis(labels[len(reserved_labels) :], axis=1)


def _is_passed_over(name: str, mapping: Columns) -> bool:
    """Return whether an unassigned column would get a role if the CQA frame were read again without `mapping`."""
    if name in CHOICE_LIST_NAMES or SINGLE_CHOICE_NAME.fullmatch(name):
        return "choices" in mapping
    if name in CHAT_NAMES:
        return "messages" in mapping
    return name in GOLD_NAMES or name in ALIAS_NAMES or name == "kto_tag"
