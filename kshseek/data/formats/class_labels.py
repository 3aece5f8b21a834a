"""Decode an answer column that `datasets` stores as a `ClassLabel`: integers, with their names in the metadata."""

from contextlib import suppress
from typing import Any

import pandas as pd

from kshseek.data import cells
from kshseek.data.choices import merge_choice_columns, read_labelled_choices
from kshseek.data.layouts import Columns, match_columns


def decode_class_labels(frame: pd.DataFrame, features: dict[str, Any], columns: Columns) -> None:
    """Replace the class indexes in the answer column of `frame`, in place. `features` is `Features.to_dict()`."""
    roles = match_columns(list(frame.columns), columns)
    for position in roles.get("answer", []):
        class_names = _get_class_names(features.get(frame.columns[position]))
        if not class_names:
            continue
        choice_cells = [None] * len(frame)
        if "choices" in roles:
            choice_cells = merge_choice_columns(frame.iloc[:, roles["choices"]])
        pairs = zip(frame.iloc[:, position].tolist(), choice_cells, strict=True)
        decoded = [_decode_class_label(value, class_names, choice_cell) for value, choice_cell in pairs]
        frame.isetitem(position, pd.Series(decoded, dtype=object))


def _get_class_names(feature: Any) -> list[str]:
    if not isinstance(feature, dict):
        return []
    if feature.get("_type") == "ClassLabel":
        return feature["names"]
    return _get_class_names(feature.get("feature"))  # a list of class labels


def _decode_class_label(value: Any, class_names: list[str], choice_cell: Any) -> Any:
    """Return the class name, or None for -1. In multiple choice, return the label of the choice at that index."""
    if isinstance(value, cells.SEQUENCE_TYPES):
        return [_decode_class_label(item, class_names, choice_cell) for item in value]
    text = str(value)
    if isinstance(value, str) and text in class_names:  # a CSV or JSON file may store the names
        index = class_names.index(text)
    elif text.isdecimal() and int(text) < len(class_names):
        index = int(text)
    else:
        return None if text == "-1" else value
    with suppress(ValueError):  # the choices are not a list
        choices = read_labelled_choices(choice_cell)
        # Names such as "B" or "choice2" stand for a position; names such as "yes" and "no" are the choices themselves.
        if index < len(choices) and not set(class_names) <= set(choices.values()):
            return list(choices)[index]
    return class_names[index]
