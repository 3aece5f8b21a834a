"""Validation of a mix of sources, and the mapping between row positions and the caller's index labels."""

import warnings
from collections.abc import Hashable, Mapping

import pandas as pd

from kshseek.data.sources import Sources, as_sources, check_protected_name
from kshseek.errors import KshseekError

type Frames = Mapping[str, pd.DataFrame]  # validated sources, each with the columns context, question and answer
type RowLabels = Mapping[str, list[Hashable]]


def validate_mix(sources: Sources, protect: str | None) -> dict[str, pd.DataFrame]:
    """Return one validated frame for each of at least two sources."""
    frames = as_sources(sources)
    check_protected_name(protect, frames)
    if len(frames) < 2:
        raise KshseekError("Pruning and detection compare sources with each other, so they need at least two")
    return frames


def reset_indexes(sources: Frames) -> dict[str, pd.DataFrame]:
    """Return copies whose index labels equal their positions."""
    return {name: rows.reset_index(drop=True) for name, rows in sources.items()}


def get_row_labels(sources: Sources, frames: Frames) -> RowLabels:
    """Return each row's index label by position, or None where the label is not unique in the caller's frame."""
    row_labels = {}
    for name, rows in frames.items():
        index = sources.index if isinstance(sources, pd.DataFrame) else rows.index
        duplicates = set(index[index.duplicated()])
        row_labels[name] = [None if label in duplicates else label for label in rows.index]
    return row_labels


def warn_of_duplicate_labels() -> None:
    warnings.warn(
        "The index has duplicate labels, so `row` is missing where it would identify several rows; `position` counts "
        "from 0 within the source. To get labels, use pd.concat(..., ignore_index=True) or reset_index(drop=True)",
        stacklevel=3,
    )
