"""Multiple choice: read a row's choices, and resolve an answer's letter, label or index to its choice's text."""

import re
from typing import Any

import pandas as pd

from kshseek.data import cells
from kshseek.data.layouts import CHOICE_LIST_NAMES, find_single_choice_columns, normalize_name
from kshseek.data.literals import parse_list, parse_literal

_CHOICE_REFERENCE = re.compile(r"\s*\(?([A-Za-z]|-?\d+)[).]?\s*")

type _AnswerKey = tuple[int, str]  # a row's position and one of its gold answers


def get_choices(rows: pd.DataFrame) -> list[tuple[str, ...]]:
    """Return the choices of each row.

    Parameters
    ----------
    rows : DataFrame
        A result of `read_cqa` or `as_cqa`.

    Returns
    -------
    list of tuple of str
        The texts of each row's choices, in order. The tuple is empty for a row without choices.
    """
    choices: list[tuple[str, ...]] = [()] * len(rows)
    for positions in find_choice_columns(rows):
        for position, value in enumerate(merge_choice_columns(rows.iloc[:, positions])):
            choices[position] = choices[position] or _read_choice_texts(value)
    return choices


def _read_choice_texts(value: Any) -> tuple[str, ...]:
    try:
        texts = list(read_labelled_choices(value).values())
    except ValueError:  # for example "red; green": it still distinguishes one set of choices from another
        return (str(value),)
    while texts and not texts[-1].strip():
        texts.pop()
    return tuple(texts)


def find_choice_columns(frame: pd.DataFrame) -> list[list[int]]:
    """Return the groups of column positions that hold choices: each list column, and the columns A, B, C together."""
    names = {position: normalize_name(label) for position, label in enumerate(frame.columns)}
    groups = [[position] for position, name in names.items() if name in CHOICE_LIST_NAMES]
    if single_choice_positions := find_single_choice_columns(names):
        groups.append(single_choice_positions)
    return groups


def merge_choice_columns(columns: pd.DataFrame) -> list[Any]:
    """Return one value for each row: the cell of a list column, or the cells of the columns A, B, C as a list."""
    return [row[0] if all(map(cells.is_blank, row[1:])) else list(row) for row in columns.to_numpy(object)]


def resolve_choice_references(
    gold_answers: list[list[str]], choice_cells: list[Any], *, prefer_text: bool
) -> list[list[str]]:
    """Return `gold_answers` with each reference, such as B or 2, replaced by the text of its choice.

    One interpretation must fit every row: indexes from 0, indexes from 1, or references that are themselves choices.
    `prefer_text` selects the last if it fits. ValueError is raised if none fits, or several with different results.
    """
    references: dict[_AnswerKey, str] = {}
    has_text_answers = False
    for row, answers in enumerate(gold_answers):
        if cells.is_blank(choice_cells[row]):
            continue
        for answer in filter(None, answers):
            if match := _CHOICE_REFERENCE.fullmatch(answer):
                references[row, answer] = match[1].upper()
            else:
                has_text_answers = True
    choices = {row: read_labelled_choices(choice_cells[row]) for row, _ in references}

    interpretations = [_interpret_references(references, choices, first_index) for first_index in (0, 1)]
    if all(answer in choices[row].values() for row, answer in references):
        if prefer_text:
            return gold_answers
        interpretations.append({(row, answer): answer for row, answer in references})
    elif has_text_answers:
        raise ValueError("some answers are text and others are letters or numbers")
    valid = [interpretation for interpretation in interpretations if all(interpretation.values())]
    if not valid:
        raise ValueError("the answers do not all refer to a choice, whether indexed from 0, from 1 or from A")
    if any(interpretation != valid[0] for interpretation in valid):
        raise ValueError("the answers could be indexes from 0 or from 1, or the choices themselves")

    resolved = []
    for row, answers in enumerate(gold_answers):
        resolved.append([valid[0].get((row, answer), answer) for answer in answers])
    return resolved


def _interpret_references(
    references: dict[_AnswerKey, str], choices: dict[int, dict[str, str]], first_index: int
) -> dict[_AnswerKey, str]:
    """Return the choice that each reference denotes, or "" if there is none. A label takes priority over an index."""
    texts = {}
    for (row, answer), reference in references.items():
        indexed_choices = {str(index): text for index, text in enumerate(choices[row].values(), first_index)}
        texts[row, answer] = (indexed_choices | choices[row]).get(reference, "")
    return texts


def read_labelled_choices(value: Any) -> dict[str, str]:
    """Return label -> text. Choices without labels get the labels A, B, C."""
    value = parse_literal(value)
    if not isinstance(value, dict):
        pairs = []
        for index, item in enumerate(parse_list(value)):
            record = item if isinstance(item, dict) else {"text": item}
            pairs.append((record.get("label", chr(ord("A") + index)), record.get("text", record)))
    elif "label" in value and "text" in value:
        pairs = list(zip(value["label"], value["text"], strict=True))
    else:
        pairs = list(value.items())
    return {cells.read_text(label).upper(): cells.read_text(text) for label, text in pairs}
