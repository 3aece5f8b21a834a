"""Our pruner for sources that are all correct: rows whose answers a model may give to another source's questions."""

import numpy as np
import pandas as pd

from kshseek.config import Prune, validate_settings
from kshseek.methods.mix import Frames
from kshseek.methods.removals import floor_with_tolerance, select_top_rows
from kshseek.methods.sparse_index import DOT_PRODUCT_SCALE, get_index

MAX_FORM_WORDS = 4  # longer answers have the same form
FORM_SHAPE = (MAX_FORM_WORDS + 1, 2, 2)  # word count, has an uppercase letter, has a digit


def pull(
    sources: Frames, protect: str | None, *, budget: float | None = None, lemmatizer: str = "simplemma"
) -> pd.DataFrame:
    """Select the rows of each source with the greatest pull, up to `budget` or else the paper's quota.

    A row's pull is the mean TF-IDF cosine of its question with an anchor's questions, times the fraction of the
    anchor's answers that have the form of its answer. It is 0 if the anchor has the same answer. The parameters are
    those of `prune`.
    """
    quota_fraction = validate_settings(Prune, budget=budget).quota_fraction
    index = get_index(sources, lemmatizer, ["question"])
    answers = {name: rows.answer.str.strip() for name, rows in sources.items()}
    forms = {name: encode_answer_forms(texts) for name, texts in answers.items()}
    anchors = list(sources) if protect is None else [protect]

    removals = []
    for name, rows in sources.items():
        if name == protect:
            continue
        scores = np.zeros(len(rows))
        for anchor in anchors:
            if anchor == name:
                continue
            anchor_size = len(sources[anchor])
            vector_sum = index.vectors[anchor].astype(np.int64).sum(0)  # integers tie alike on every platform
            mean_cosines = index.vectors[name] @ vector_sum / anchor_size / DOT_PRODUCT_SCALE
            form_fractions = (np.bincount(forms[anchor], minlength=np.prod(FORM_SHAPE)) + 1) / anchor_size
            in_anchor = answers[name].str.lower().isin({"", *answers[anchor].str.lower()})
            scores = np.maximum(scores, np.where(in_anchor, 0, mean_cosines * form_fractions[forms[name]]))
        selected = select_top_rows(scores, floor_with_tolerance(quota_fraction * len(rows)))
        removals.append(pd.DataFrame({"source": name, "row": selected, "score": scores[selected]}))
    return pd.concat(removals, ignore_index=True).assign(why="pull")


def encode_answer_forms(answers: pd.Series) -> np.ndarray:
    """Return each answer's form as a flat index into FORM_SHAPE."""
    word_counts = answers.str.count(r"\S+").clip(upper=MAX_FORM_WORDS)
    has_uppercase = answers != answers.str.lower()
    has_digit = answers.str.contains(r"\d")
    return np.ravel_multi_index([part.to_numpy(int) for part in (word_counts, has_uppercase, has_digit)], FORM_SHAPE)
