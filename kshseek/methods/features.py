"""The features of answers that `detect` reports and that a run's record stores."""

import numpy as np
import pandas as pd

from kshseek.data.sources import get_choices, get_gold_answers
from kshseek.methods.algorithm_2 import (
    Groups,
    find_high_similarity_groups,
    find_hits,
    get_first_rank,
    measure_answers,
)
from kshseek.methods.attribution import attribute_answers
from kshseek.methods.mix import Frames
from kshseek.methods.sparse_index import SparseIndex, get_index
from kshseek.text.answers import is_correct
from kshseek.text.reasoning import extract_final_answer


def extract_features(
    answers: pd.DataFrame,
    sources: Frames,
    protect: str,
    *,
    depth: int = 50,
    start: str = "nearest",
    only: pd.DataFrame | None = None,
    baseline: pd.DataFrame | None = None,
    seed: int | None = 0,
    lemmatizer: str = "simplemma",
) -> pd.DataFrame:
    """Return, for each answer, what `apply_algorithm_2` needs and the prediction of our detector.

    Parameters
    ----------
    answers : DataFrame
        Validated answers, with `generated` and `samples`.
    sources : mapping of DataFrame
        Validated sources. The result identifies their rows by position.
    depth : int
        The greatest K1 that can be applied to the result.
    only : DataFrame, optional
        `source` and `row` of the only rows that may be in a high-similarity group.
    seed : int or None
        Seeds the random groups behind `random_rank`, the null baseline of `first_rank`. None omits that column.
    protect, start, baseline, lemmatizer
        As for `detect`.
    """
    answers = answers.assign(generated=answers.generated.map(extract_final_answer))
    index = get_index(sources, lemmatizer)
    groups = find_high_similarity_groups(index, answers, depth, start)
    if only is not None:
        for name, rows in groups.items():
            rows[~np.isin(rows, only.row[only.source == name])] = -1

    features = measure_answers(index, answers, groups)
    if seed is not None:
        features["random_rank"] = _find_first_ranks(index, _randomize_groups(groups, sources, seed), features.new_words)
    features["correct"] = _evaluate_correctness(answers, lemmatizer)
    return features.join(attribute_answers(answers, features, sources, protect, lemmatizer, baseline))


def compute_first_ranks(
    answers: pd.DataFrame, new_words: pd.Series, sources: Frames, depth: int, start: str, lemmatizer: str
) -> list[float]:
    """Recompute `first_rank` against other rows, such as the pruned sources. A source may be empty."""
    index = get_index({name: rows for name, rows in sources.items() if len(rows)}, lemmatizer)
    return _find_first_ranks(index, find_high_similarity_groups(index, answers, depth, start), new_words)


def _find_first_ranks(index: SparseIndex, groups: Groups, new_words: pd.Series) -> list[float]:
    return [get_first_rank(find_hits(index, groups, position, words)) for position, words in enumerate(new_words)]


def _randomize_groups(groups: Groups, sources: Frames, seed: int) -> Groups:
    """Replace each group's rows by random rows of the same source, keeping the overlap of its two metrics."""
    rng = np.random.default_rng(seed)
    random_groups = {}
    for name, rows in groups.items():
        row_count = len(sources[name])
        offsets = rng.integers(row_count, size=(1, rows.shape[1], 1))
        permutation = rng.permutation(row_count)
        random_groups[name] = np.where(rows < 0, -1, permutation[(rows + offsets) % row_count])
    return random_groups


def _evaluate_correctness(answers: pd.DataFrame, lemmatizer: str) -> pd.Series:
    """Return whether each answer is equivalent to a gold answer; missing where there is none."""
    results = []
    rows = zip(answers.generated, get_gold_answers(answers), answers.question, get_choices(answers), strict=True)
    for generated, gold_answers, question, choices in rows:
        results.append(is_correct(generated, gold_answers, question=question, choices=choices, lemmatizer=lemmatizer))
    return pd.Series(results, dtype="boolean")
