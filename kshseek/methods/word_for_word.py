"""A baseline detector: exact matching of answers."""

import pandas as pd

from kshseek.methods.mix import Frames


def detect_word_for_word(answers: pd.DataFrame, sources: Frames, protect: str) -> pd.Series:
    """Flag each answer that, ignoring case, is the answer of a row outside `protect` and of no row inside it."""
    other_answers: set[str] = set()
    for name, rows in sources.items():
        if name != protect:
            other_answers.update(_normalize_texts(rows.answer))
    protected_answers = set(_normalize_texts(sources[protect].answer))
    return _normalize_texts(answers.generated).isin(other_answers - protected_answers - {""})


def _normalize_texts(texts: pd.Series) -> pd.Series:
    return texts.str.strip().str.lower()
