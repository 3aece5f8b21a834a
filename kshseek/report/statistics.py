"""Paired differences with 95% intervals, and the more/less assessment of Section 3.2."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from kshseek.text.similarities import SIMILARITIES

MIN_SEEDS = 3  # with fewer, an interval does not cover training noise
PAIRING_KEYS = ["seed", "mix", "test", "question"]
TIE_TOLERANCE = 1e-5


class Effect(NamedTuple):
    """An estimate with its 95% interval."""

    value: float
    low: float
    high: float
    detectable: float  # the effect size that this interval detects with a power of 80%
    seeds: int
    nonzero_questions: int
    questions: int = 0
    standard_error: float = 0
    # Fractions of the squared standard error that shrink with more seeds, more questions, or more of either.
    seed_fraction: float = 0
    question_fraction: float = 0
    residual_fraction: float = 1

    def scale(self, factor: float) -> Effect:
        """Multiply by a positive factor."""
        return self._replace(
            value=self.value * factor,
            low=self.low * factor,
            high=self.high * factor,
            detectable=self.detectable * factor,
            standard_error=self.standard_error * factor,
        )

    def clip(self, minimum: float, maximum: float = math.inf) -> Effect:
        """Restrict the interval to the values that the quantity can take."""
        return self._replace(low=max(self.low, minimum), high=min(self.high, maximum))

    def format(self, digits: int = 4) -> str:
        return f"{self.value:+.{digits}f} [{self.low:+.{digits}f}, {self.high:+.{digits}f}]"

    def estimate_required_sample(self, effect_size: float) -> tuple[int, int] | None:
        """Return the seeds (at most ten, if possible) and questions that detect `effect_size` with a power of 80%."""
        if not effect_size or not self.detectable:
            return None
        sample = None
        for question_factor in (1, 2, 4, 8, 16, 32, 64):
            first_seed_count = self.seeds + 1 if question_factor == 1 else self.seeds
            seed_counts = np.arange(max(MIN_SEEDS, first_seed_count), 1000)
            seed_dependent_fraction = self.seed_fraction + self.residual_fraction / question_factor
            seed_variance = seed_dependent_fraction * self.seeds / seed_counts + 1e-12
            variance = seed_variance + self.question_fraction / question_factor
            degrees_of_freedom = (seed_counts - 1) * (variance / seed_variance) ** 2
            detectable = _compute_power_factor(degrees_of_freedom) * self.standard_error * np.sqrt(variance)
            sufficient_counts = seed_counts[detectable <= abs(effect_size)]
            if len(sufficient_counts):
                sample = int(sufficient_counts[0]), self.questions * question_factor
                if sufficient_counts[0] <= 10:
                    break
        return sample


def estimate_mean(rows: pd.DataFrame, column: str) -> Effect | None:
    """Estimate a column's mean by a two-way analysis of variance in which seeds and questions are random effects.

    A question's mixes are averaged first. The degrees of freedom are Satterthwaite's, and at least those of the seeds.

    Parameters
    ----------
    rows
        A frame with `seed`, `question` and `column`, and optionally `test`.
    column
        The quantity to average.

    Returns
    -------
    Effect or None
        None if `rows` is empty.
    """
    if rows.empty:
        return None
    cells = _average_cells(rows, column)
    seed_count, question_count = cells.shape
    mean = cells.mean()
    seed_effects = cells.mean(axis=1, keepdims=True) - mean
    question_effects = cells.mean(axis=0, keepdims=True) - mean
    residuals = cells - seed_effects - question_effects - mean

    freedoms = np.array([seed_count - 1, question_count - 1, (seed_count - 1) * (question_count - 1)]).clip(min=1)
    # The mean squares, each divided by the number of cells.
    squares = np.array([np.mean(term**2) for term in (seed_effects, question_effects, residuals)]) / freedoms
    seed_square, question_square, residual_square = squares
    seed_component = max(0, seed_square - residual_square)
    question_component = max(0, question_square - residual_square)
    variance = seed_square + question_component

    standard_error = 0.0
    degrees_of_freedom = 1.0
    if variance > 1e-20:
        standard_error = math.sqrt(variance)
        degrees_of_freedom = max(freedoms[0], variance**2 / (squares**2 / freedoms).sum())
    margin = standard_error * stdtrit(degrees_of_freedom, 0.975)
    detectable = standard_error * _compute_power_factor(degrees_of_freedom)
    # Rounding keeps floating-point noise from deciding a sign; adding 0.0 turns -0.0 into 0.0.
    value, low, high, detectable = np.round([mean, mean - margin, mean + margin, detectable], 10) + 0.0

    components = np.array([seed_component, question_component, residual_square])
    fractions = components / (components.sum() or 1)
    nonzero_count = int(cells.any(axis=0).sum())
    return Effect(value, low, high, detectable, seed_count, nonzero_count, question_count, standard_error, *fractions)


def estimate_ratio(rows: pd.DataFrame, numerator: str, denominator: str) -> Effect | None:
    """Estimate the ratio of two columns' means by the delta method. None if the denominator is not positive."""
    if rows.empty or rows[denominator].mean() <= 0:
        return None
    denominator_mean = rows[denominator].mean()
    ratio = rows[numerator].mean() / denominator_mean
    linearized = ratio + (rows[numerator] - ratio * rows[denominator]) / denominator_mean
    return estimate_mean(rows.assign(ratio=linearized), "ratio")


def estimate_difference(first: pd.DataFrame, second: pd.DataFrame, column: str, scale: float = 1) -> Effect | None:
    """Estimate the paired mean of `first` − `second`.

    Parameters
    ----------
    first, second
        Rows of `Results.answers`. They are paired as in `subtract_paired`.
    column
        A score or flag between 0 and 1, so that the interval is restricted to [−1, 1].
    scale
        A factor on the result, such as 100.

    Returns
    -------
    Effect or None
        None if no rows pair up.
    """
    effect = estimate_mean(subtract_paired(first, second, column), column)
    if effect is None:
        return None
    return effect.clip(-1, 1).scale(scale)


def select_baseline(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the one-source model's answers without their `mix` column, so that they pair with every mix."""
    return rows[rows.mix == 1].drop(columns="mix")


def subtract_paired(first: pd.DataFrame, second: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return `first` − `second` in `column`, paired by seed, test set, question and (if `second` has one) mix."""
    first_keys = [key for key in PAIRING_KEYS if key in first]
    second_keys = [key for key in PAIRING_KEYS if key in second]
    subtrahends = second[second_keys].assign(subtrahend=second[column].astype(float))
    pairs = first[[*first_keys, column]].merge(subtrahends, on=second_keys)
    pairs[column] = pairs[column].astype(float) - pairs.pop("subtrahend")
    return pairs


def assess_answers(mixed: pd.DataFrame, baseline: pd.DataFrame) -> pd.DataFrame:
    """Label each answer "more", "less" or "same" against the baseline's answer to the same question (Section 3.2).

    Parameters
    ----------
    mixed
        Rows of `Results.answers` for models trained on several sources.
    baseline
        The result of `select_baseline`.

    Returns
    -------
    DataFrame
        A label for each similarity, and under `any` a joint label, which is "mixed" if the similarities disagree.
    """
    changes = {metric: subtract_paired(mixed, baseline, metric) for metric in SIMILARITIES}
    labels = changes["jaccard"].filter(PAIRING_KEYS)
    for metric, rows in changes.items():
        conditions = [rows[metric] > TIE_TOLERANCE, rows[metric] < -TIE_TOLERANCE]
        labels[metric] = np.select(conditions, ["more", "less"], "same")
    any_more = (labels[list(SIMILARITIES)] == "more").any(axis=1)
    any_less = (labels[list(SIMILARITIES)] == "less").any(axis=1)
    return labels.assign(any=np.select([any_more & any_less, any_more, any_less], ["mixed", "more", "less"], "same"))


def _average_cells(rows: pd.DataFrame, column: str) -> np.ndarray:
    """Return the column's means as a (seeds, questions) array, without the questions that some seed lacks."""
    seed_indices, seeds = pd.factorize(rows["seed"].to_numpy())
    question_indices, questions = pd.factorize(rows["question"].to_numpy())
    question_count = len(questions)
    if "test" in rows:  # each test set numbers its questions independently
        test_indices, tests = rows["test"].factorize()
        question_indices = question_indices + question_count * test_indices
        question_count *= len(tests)
    values = rows[column].to_numpy(float)
    is_known = ~np.isnan(values)
    cell_indices = (seed_indices * question_count + question_indices)[is_known]
    shape = len(seeds), question_count
    counts = np.bincount(cell_indices, minlength=math.prod(shape)).reshape(shape)
    sums = np.bincount(cell_indices, values[is_known], math.prod(shape)).reshape(shape)
    is_complete = counts.all(axis=0)
    return sums[:, is_complete] / counts[:, is_complete]


def _compute_power_factor(degrees_of_freedom: ArrayLike) -> np.ndarray:
    """Return the smallest detectable effect in standard errors: 2.8 with many degrees of freedom, 3.7 with four."""
    return stdtrit(degrees_of_freedom, 0.975) + stdtrit(degrees_of_freedom, 0.8)
