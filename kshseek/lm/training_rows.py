"""Selecting and encoding the rows of a training run."""

import warnings
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from kshseek.config import format_unknown_name
from kshseek.data.sources import CQA
from kshseek.errors import KshseekError
from kshseek.lm.prompts import Example, Prompter

type RowPosition = tuple[str, int]  # the name of a source, and a position in it

UNCHANGED_SOURCES_ADVICE = "pass `train` the same sources as `prune`"


def encode_sources(
    prompter: Prompter, sources: Mapping[str, pd.DataFrame], skipped_rows: Collection[RowPosition]
) -> tuple[list[Example | None], dict[str, int]]:
    """Return one entry for each row of the sources, and the counts for `LanguageModel.fitting`.

    A row that is skipped, blank or too long is None. It keeps its index, so the other rows stay in their batches.
    """
    examples: list[Example | None] = []
    fitting = Counter[str]()
    for name, rows in sources.items():
        is_selected = np.array([(name, position) not in skipped_rows for position in range(len(rows))], dtype=bool)
        is_blank = ((rows.question.str.strip() == "") | (rows.answer.str.strip() == "")).to_numpy()
        blank_count = (is_selected & is_blank).sum()
        if blank_count:
            warnings.warn(f"{name}: not training on {blank_count} rows with no question or answer", stacklevel=2)
        is_usable = is_selected & ~is_blank
        usable_examples = iter(prompter.encode_examples(rows[is_usable], name, fitting))
        for is_row_usable in is_usable:
            examples.append(next(usable_examples) if is_row_usable else None)
    if not any(examples):
        raise KshseekError(
            f"No training row has a question and an answer that fit in max_length={prompter.max_length} tokens"
        )
    return examples, dict(fitting)


def locate_rows(without: pd.DataFrame, sources: Mapping[str, pd.DataFrame]) -> list[RowPosition]:
    """Return the source and position of each row that the `without` argument of `train` lists."""
    if not isinstance(without, pd.DataFrame) or "source" not in without or not {"row", "position"} & set(without):
        raise KshseekError("without must be a DataFrame with `source` and `row`, such as prune(...).removed")
    row_positions = []
    for entry in without.to_dict("records"):
        name = entry["source"] if entry["source"] in sources else str(entry["source"])
        if name not in sources:
            raise KshseekError(f"without: {format_unknown_name(name, list(map(str, sources)), 'source')}")
        row_positions.append((name, _find_position(entry, name, sources[name])))
    return row_positions


def _find_position(entry: dict[Any, Any], name: str, rows: pd.DataFrame) -> int:
    """Return the position in `rows` of one entry of `without`, after checking that it is still the same row."""
    label = entry.get("row", entry.get("position"))
    if "position" in entry:
        position = entry["position"]
    elif label in rows.index:
        position = rows.index.get_loc(label)
    else:
        position = -1
    if not pd.api.types.is_number(position):
        raise KshseekError(f"without: row {label!r} is not one row of {name!r}; give its `position` as a number")
    if position not in range(len(rows)):
        raise KshseekError(f"without: {name!r} has no row {label!r}; {UNCHANGED_SOURCES_ADVICE}")
    position = int(position)

    has_other_label = "row" in entry and label != rows.index[position]
    # After reset_index, only the text shows that the rows have moved.
    text_fields = [field for field in CQA if isinstance(entry.get(field), str)]
    has_other_text = any(entry[field] != rows[field].iloc[position] for field in text_fields)
    if has_other_label or has_other_text:
        raise KshseekError(f"without: row {label!r} of {name!r} has moved; {UNCHANGED_SOURCES_ADVICE}")
    return position
