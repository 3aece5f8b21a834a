"""Named sources as the public functions accept them, and functions on their CQA frames."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
lazy from datasets import Dataset

from kshseek.config import format_unknown_name
from kshseek.data.choices import get_choices
from kshseek.data.frames import as_cqa, as_frame
from kshseek.data.layouts import normalize_name
from kshseek.data.schema import ALSO_ACCEPTED, CQA, IS_CHAT, get_gold_answers
from kshseek.errors import KshseekError

__all__ = [
    "ALSO_ACCEPTED",
    "CQA",
    "IS_CHAT",
    "Rows",
    "Sources",
    "as_sources",
    "check_protected_name",
    "get_choices",
    "get_gold_answers",
    "hash_rows",
    "join_fields",
    "select_model_columns",
    "split_by_source",
]

type Rows = pd.DataFrame | Dataset
type Sources = Mapping[str, Rows] | Rows


def as_sources(sources: Sources) -> dict[str, pd.DataFrame]:
    """Validate the `sources` argument of a public function.

    Parameters
    ----------
    sources : dict, DataFrame or datasets.Dataset
        A dict of frames or Datasets by name, or a single one. That is split by its `source` column if it has one,
        and is otherwise named "data".

    Returns
    -------
    dict of str to DataFrame
        One non-empty CQA frame for each source.
    """
    if not isinstance(sources, Mapping):
        rows = as_frame(sources, "sources, unless it is a dict,")
        sources = {"data": rows} if _find_source_column(rows) is None else split_by_source(rows)
    if not sources:
        raise KshseekError("sources must be a dict of DataFrames, or one DataFrame with a `source` column")
    frames = {}
    for name, rows in sources.items():
        frame = as_frame(rows, name)
        if len(frame) == 0:
            raise KshseekError(f"The source {name!r} has no rows")
        frames[name] = as_cqa(frame, name)
    return frames


def split_by_source(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return one frame for each value of the `source` column, in order of first appearance."""
    label = _find_source_column(rows)
    if label is None:
        raise KshseekError(f"A file that holds the whole mix needs a `source` column; this one has {list(rows)}")
    names = rows[label].astype("string").fillna("").str.strip()
    if (names == "").any():
        raise KshseekError(f"Row {(names == '').argmax()} has nothing in its `source` column")
    return {str(name): group for name, group in rows.groupby(names.to_numpy(), sort=False)}


def _find_source_column(rows: pd.DataFrame) -> Any:
    return next((label for label in rows.columns if normalize_name(label) == "source"), None)


def check_protected_name(name: str | None, sources: Mapping[str, pd.DataFrame]) -> None:
    """Raise KshseekError unless `name` is None or a key of `sources`."""
    if name is not None and name not in sources:
        raise KshseekError(f"protect: {format_unknown_name(str(name), list(map(str, sources)), 'source')}")


def join_fields(rows: pd.DataFrame, fields: Iterable[str]) -> pd.Series:
    """Return the text columns `fields` of each row, joined by spaces."""
    first_field, *other_fields = fields
    texts = rows[first_field]
    for field in other_fields:
        texts = texts + " " + rows[field]
    return texts


def select_model_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the columns that training and scoring read."""
    return rows[[label for label in (*CQA, ALSO_ACCEPTED, IS_CHAT) if label in rows]]


def hash_rows(rows: pd.DataFrame) -> str:
    """Return a hash of a model's input: context, question, answer and `is_chat`. Committed records store it."""
    digest = hashlib.sha256()
    if IS_CHAT in rows:
        digest.update(rows[IS_CHAT].to_numpy(bool).tobytes())
    for field in CQA:
        digest.update(rows[field].str.len().to_numpy("<i8").tobytes())
        digest.update("".join(rows[field].tolist()).encode())
    return digest.hexdigest()[:20]
