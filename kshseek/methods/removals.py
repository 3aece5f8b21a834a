"""The frame of rows that a pruner removes: building it, capping it, and adding the rows' labels and text."""

import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kshseek.data.sources import CQA
from kshseek.methods.mix import Frames, RowLabels, reset_indexes
from kshseek.methods.sparse_index import SparseIndex


class Removal(NamedTuple):
    """One reason to remove a row. Its partner is the anchor's row that it resembles. Rows are positions."""

    source: str
    row: int
    score: float
    partner_source: str
    partner_row: int
    group: str
    metric: str


REMOVAL_DTYPES = dict(zip(Removal._fields, (object, int, float, object, int, str, str), strict=True))


def floor_with_tolerance(value: float, tolerance: float = 1e-9) -> int:
    """Round down, allowing for floating-point error: 0.29 * 100 is just under 29."""
    return math.floor(value + tolerance)


def select_top_rows(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of up to `count` greatest positive scores. Ties go to the lower position."""
    rows = np.argsort(-scores, kind="stable")[:count]
    return rows[scores[rows] > 0]


def build_removal_frame(index: SparseIndex, removals: Sequence[tuple[Any, ...]]) -> pd.DataFrame:
    """Return a frame with the fields of `Removal`, and the lemmas that each row shares with its partner."""
    shared_words = []
    for removal in map(Removal._make, removals):
        lemmas = index.get_row_lemmas(removal.source, removal.row)
        partner_lemmas = index.get_row_lemmas(removal.partner_source, removal.partner_row)
        shared_words.append(sorted(lemmas & partner_lemmas))
    frame = pd.DataFrame(removals, columns=list(REMOVAL_DTYPES)).astype(REMOVAL_DTYPES)
    return frame.assign(shared_words=pd.Series(shared_words, dtype=object))


def has_partners(removals: pd.DataFrame) -> bool:
    return {"partner_source", "partner_row"} <= set(removals.columns)


def merge_duplicate_removals(removals: pd.DataFrame) -> pd.DataFrame:
    """Keep each row's highest-scoring entry, in descending order of `score`, and join the row's values of `why`."""
    if "why" in removals and removals.duplicated(["source", "row"]).any():
        reasons = removals.why.astype("str").groupby([removals.source, removals.row], sort=False)
        removals = removals.assign(why=reasons.transform(lambda values: ", ".join(values.dropna().unique())))
    if "score" in removals:
        removals = removals.sort_values("score", ascending=False, kind="stable")
    return removals.drop_duplicates(["source", "row"])


def limit_to_budget(removals: pd.DataFrame, sources: Frames, budget: float) -> pd.DataFrame:
    """Keep the first removals of each source, up to the fraction `budget` of its rows."""
    limits = {name: floor_with_tolerance(budget * len(rows)) for name, rows in sources.items()}
    is_excess = removals.groupby("source", sort=False).cumcount() >= removals.source.map(limits)
    if is_excess.any():
        counts = removals.source[is_excess].value_counts()
        details = ", ".join(f"{count:,} in {name}" for name, count in counts.items())
        warnings.warn(
            f"The budget of {budget:g} leaves {is_excess.sum():,} of the {len(removals):,} selected rows unpruned: "
            f"{details}. Raise it to remove them too",
            stacklevel=3,
        )
    return removals[~is_excess]


def describe_removals(removals: pd.DataFrame, sources: Frames, row_labels: RowLabels) -> pd.DataFrame:
    """Sort by source and position, move `row` to `position`, and add the caller's labels and the rows' text."""
    source_indexes = [list(sources).index(name) for name in removals.source]
    described = removals.iloc[np.lexsort((removals.row, source_indexes))].reset_index(drop=True)
    texts = pd.concat({name: rows[CQA] for name, rows in reset_indexes(sources).items()})

    prefixes = ["", "partner_"] if has_partners(described) else [""]
    for prefix in prefixes:
        positions = described[f"{prefix}row"]
        keys = list(zip(described[f"{prefix}source"], positions.astype("Int64"), strict=True))
        described[f"{prefix}position"] = positions
        if keys:
            described[f"{prefix}row"] = _look_up_labels(keys, row_labels)
        described[[prefix + field for field in CQA]] = texts.reindex(keys).reset_index(drop=True)

    leading = ["source", "row", "question", "answer", "partner_question", "partner_answer"]
    trailing = ["position", "partner_position", "context", "partner_context"]
    others = described.columns.drop(leading + trailing, errors="ignore")
    return described.filter([*leading, *others, *trailing])


def drop_rows(sources: Frames, removed: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return each source without the rows that `removed` lists by `source` and `position`."""
    kept = {}
    for name, rows in sources.items():
        is_removed = np.isin(np.arange(len(rows)), removed.position[removed.source == name])
        kept[name] = rows[~is_removed]
    return kept


def _look_up_labels(keys: list[tuple[Any, Any]], row_labels: RowLabels) -> pd.Series:
    labels = []
    for name, position in keys:
        labels.append(None if pd.isna(name) or pd.isna(position) else row_labels[name][position])
    series = pd.Series(labels, dtype=object)
    return series.convert_dtypes() if None in labels else series.infer_objects()  # integers must not become floats
