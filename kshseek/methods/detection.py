"""`detect`, the public function that runs the paper's detector and ours, and the registry of built-in detectors."""

import warnings
from collections.abc import Mapping
from itertools import chain
from typing import Any, Literal

import pandas as pd

from kshseek.config import Detect, Generate, LemmatizerName, Prune, validate_settings
from kshseek.data import as_cqa
from kshseek.data.sources import CQA, Sources
from kshseek.errors import KshseekError
from kshseek.methods.algorithm_1 import prune_high_similarity
from kshseek.methods.algorithm_2 import apply_algorithm_2, detect_shortcuts
from kshseek.methods.attribution import infer_protected_source
from kshseek.methods.features import extract_features
from kshseek.methods.mix import Frames, RowLabels, get_row_labels, validate_mix, warn_of_duplicate_labels
from kshseek.methods.plugins import Detector
from kshseek.methods.word_for_word import detect_word_for_word

PAPER_COLUMNS = ["shortcut", "kind", "instability", "words", "rows"]
ATTRIBUTION_COLUMNS = ["confirmed", "strength", "chance", "evidence", "traced_rows", "leads"]


def detect(
    answers: pd.DataFrame,
    sources: Sources,
    protect: str | None = None,
    *,
    k1: int | None = None,
    alpha3: float = 0.2,
    m: int | None = None,
    start: Literal["nearest", "test"] = "nearest",
    group: Literal["lists", "pruned"] = "lists",
    prune_settings: Mapping[str, Any] | None = None,
    baseline: pd.DataFrame | None = None,
    lemmatizer: LemmatizerName = "simplemma",
) -> pd.DataFrame:
    """Flag the answers that a model may have taken from another source's training rows.

    Parameters
    ----------
    answers : DataFrame
        `question` and `generated`; optionally `context`, `samples` (a list of further answers, which the paper's
        detector needs) and the gold `answer`.
    sources : dict of DataFrame, or DataFrame with a `source` column
        The unpruned training rows, in at least two sources.
    protect : str, optional
        The source of the questions' own domain. By default, the one whose vocabulary fits them best.
    k1 : int, default 50
        K1, the number of rows that each other source contributes to the high-similarity group under each metric.
    alpha3 : float, default 0.2
        α3. An answer is unstable if its mean Jaccard distance from its samples is greater.
    m : int, optional
        Algorithm 2 uses only the first `m` samples; by default all of them.
    start : {"nearest", "test"}, default "nearest"
        Whether the group holds the neighbors of the question's nearest training row, or of the question itself.
    group : {"lists", "pruned"}, default "lists"
        "pruned" restricts the group to the rows that Algorithm 1 removes.
    prune_settings : mapping, optional
        `k1`, `k2_ratio`, `alpha1`, `alpha2` and `budget` of Algorithm 1, for group="pruned".
    baseline : DataFrame, optional
        The same questions, answered by a model trained on `protect` alone. An answer that it gives is not confirmed.
    lemmatizer : {"simplemma", "wordnet"}, default "simplemma"

    Returns
    -------
    DataFrame
        `answers` with the columns below. An existing column of the same name gets a trailing underscore. Training
        rows are identified by their index labels.

        shortcut, instability, words, rows
            The paper's flag; Equation 3's mean distance; and the words and training rows behind a flag.
        confirmed, evidence
            Our flag, and the reasons for or against it in a sentence.
        strength
            Our score, for ranking answers. `confirmed` needs at least 5.5.
        chance
            The probability that random rows would hold the answer as often as the question's nearest rows do. It is
            missing if none of the nearest rows has the answer.
        traced_rows, leads
            The rows behind `confirmed`; and up to five candidate rows with their text, confirmed or not.
        kind
            The first that applies of "correct", "shortcut" (the paper's flag), "traced" (our flag), "not applicable"
            (too long for Algorithm 2, or it lacks samples), "from context" and "other".

    See Also
    --------
    explain : Rank the rows of every source as the origin of one answer.
    """
    options = validate_settings(Detect, k1=k1, alpha3=alpha3, start=start, group=group)
    k1 = options.k1 or Generate().top_k
    frames = validate_mix(sources, protect)
    answers = _validate_answers(answers, "answers")
    if baseline is not None:
        baseline = _validate_answers(baseline, "baseline")
        if baseline.question.tolist() != answers.question.tolist():
            raise KshseekError("baseline must answer the same questions, in the same order")
    if m is not None:
        m = validate_settings(Generate, m=m).m
    _check_sample_counts(answers, m)

    if protect is None:
        protect = infer_protected_source(answers, frames, lemmatizer)
    pruned_rows = None
    if options.group == "pruned":
        prune_options = validate_settings(Prune, **(prune_settings or {}))
        pruned_rows = prune_high_similarity(frames, protect, lemmatizer=lemmatizer, **prune_options.model_dump())
    features = extract_features(
        answers,
        frames,
        protect,
        depth=k1,
        start=options.start,
        only=pruned_rows,
        baseline=baseline,
        seed=None,
        lemmatizer=lemmatizer,
    )

    predictions = apply_algorithm_2(features, options.alpha3, k1, m)
    predictions["kind"] = predictions.kind.mask(predictions.confirmed & ~predictions.shortcut, "traced")
    predictions["rows"] = [
        hits if flag else [] for hits, flag in zip(predictions.hits, predictions.shortcut, strict=True)
    ]
    predictions["words"] = [sorted(set().union(*(hit["words"] for hit in hits))) for hits in predictions.rows]
    _describe_training_rows(predictions, frames, get_row_labels(sources, frames))

    new_columns = PAPER_COLUMNS + ATTRIBUTION_COLUMNS
    answers = answers.rename(columns={name: _find_free_name(name, answers.columns) for name in new_columns})
    return answers.assign(**{name: predictions[name].array for name in new_columns})


def detect_confirmed(
    answers: pd.DataFrame, sources: Frames, protect: str | None, *, lemmatizer: LemmatizerName = "simplemma"
) -> pd.Series:
    """Our detector in the form of a plug-in: the column `confirmed` of `detect`."""
    return detect(answers, sources, protect, lemmatizer=lemmatizer).confirmed


DETECTORS: dict[str, Detector] = {
    "paper": detect_shortcuts,
    "confirmed": detect_confirmed,
    "word for word": detect_word_for_word,
}


def _validate_answers(answers: pd.DataFrame, name: str) -> pd.DataFrame:
    answers = as_cqa(answers, name, require_answer=False)
    if "generated" not in answers:
        raise KshseekError(f"{name} lack the column 'generated'; `generate` adds `generated` and `samples`")
    if "samples" not in answers:
        answers = answers.assign(samples=[[] for _ in range(len(answers))])
    return answers


def _check_sample_counts(answers: pd.DataFrame, m: int | None) -> None:
    sample_counts = answers.samples.map(len)
    if m is not None and (sample_counts < m).any():
        raise KshseekError(f"m is {m}, but some answers have only {sample_counts.min()} samples")
    unsampled_count = (sample_counts == 0).sum()
    if unsampled_count:
        message = f"{unsampled_count} answers have no `samples`, so the paper's detector cannot flag them"
        warnings.warn(message, stacklevel=3)


def _describe_training_rows(predictions: pd.DataFrame, sources: Frames, row_labels: RowLabels) -> None:
    """Add the rows' text to `leads`, and replace every row's position by its label, in place."""
    texts = {(name, field): rows[field].array for name, rows in sources.items() for field in CQA}
    for lead in chain.from_iterable(predictions.leads):
        lead |= {field: texts[lead["source"], field][lead["row"]] for field in CQA}

    has_duplicate_labels = False
    for reference in chain(*predictions.rows, *predictions.traced_rows, *predictions.leads):
        position = reference["row"]
        reference["row"] = row_labels[reference["source"]][position]
        if reference["row"] is None:
            reference["position"] = position
            has_duplicate_labels = True
    if has_duplicate_labels:
        warn_of_duplicate_labels()


def _find_free_name(name: str, columns: pd.Index) -> str:
    while name in columns:
        name += "_"
    return name
