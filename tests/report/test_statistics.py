"""Intervals, checked by simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_1samp

from kshseek.report.statistics import (
    assess_answers,
    estimate_difference,
    estimate_mean,
    estimate_ratio,
    select_baseline,
)


def build_scores(values, mix=2):
    """`values` has the shape (seeds, questions)."""
    seed, question = np.indices(np.shape(values)).reshape(2, -1)
    return pd.DataFrame({"seed": seed, "question": question, "mix": mix, "jaccard": np.ravel(values)})


def simulate_effect(rng, seed_count, question_count, seed_deviation, question_deviation):
    effects = rng.normal(0, seed_deviation, (seed_count, 1)) + rng.normal(0, question_deviation, question_count)
    return estimate_mean(build_scores(effects + rng.normal(size=(seed_count, question_count))), "jaccard")


@pytest.mark.parametrize(
    ("seed_count", "seed_deviation", "question_deviation"),
    [(1, 0, 1), (3, 0, 0), (3, 0.1, 0.3), (5, 0, 0.3), (5, 0.1, 0), (5, 0.3, 1)],
)
def test_estimate_mean_covers_95_percent(seed_count, seed_deviation, question_deviation):
    rng = np.random.default_rng(0)
    effects = [simulate_effect(rng, seed_count, 100, seed_deviation, question_deviation) for _ in range(600)]
    assert 0.025 <= np.mean([not effect.low < 0 < effect.high for effect in effects]) <= 0.08


def test_estimate_mean_covers_rare_flags():
    rng = np.random.default_rng(0)
    rates = rng.beta(0.05, 1.5, 600)  # 3 in 100, mostly on a few questions
    changes = [np.diff(rng.binomial(6, rates, (2, 5, 600)), axis=0)[0] / 6 for _ in range(400)]
    effects = [estimate_mean(build_scores(change), "jaccard") for change in changes]
    assert 0.02 <= np.mean([not effect.low < 0 < effect.high for effect in effects]) <= 0.08


def test_estimate_mean_one_factor_gives_t_interval():
    values = np.random.default_rng(0).normal(size=5)
    expected = ttest_1samp(values, 0).confidence_interval()
    for cells in (values[None], np.repeat(values[:, None], 9, 1)):
        assert estimate_mean(build_scores(cells), "jaccard")[1:3] == pytest.approx(expected)


def test_estimate_mean_counts_question_once_over_mixes():
    values = np.random.default_rng(0).normal(size=(1, 50))
    repeated = pd.concat([build_scores(values, mix) for mix in (2, 3, 4)], ignore_index=True)
    assert estimate_mean(repeated, "jaccard") == pytest.approx(estimate_mean(build_scores(values), "jaccard"))


def test_estimate_mean_counts_nonzero_questions():
    assert estimate_mean(build_scores([[1, 0, 0, 0], [1, -1, 0, 0]]), "jaccard").nonzero_questions == 2


@pytest.mark.parametrize("seed_count", [3, 5])
def test_estimate_mean_detectable_effect_has_80_percent_power(seed_count):
    rng = np.random.default_rng(0)
    samples = [np.repeat(rng.normal(size=(seed_count, 1)), 2, 1) for _ in range(600)]
    effects = [estimate_mean(build_scores(sample), "jaccard") for sample in samples]
    size = effects[0].detectable / effects[0].standard_error / np.sqrt(seed_count)  # at the true standard error
    assert 0.74 <= np.mean([effect.low + size > 0 for effect in effects]) <= 0.86


def test_estimate_required_sample_detects_effect():
    rng = np.random.default_rng(0)
    seed_count, question_count = simulate_effect(rng, 5, 200, 0.01, 0.3).estimate_required_sample(0.06)
    assert simulate_effect(rng, seed_count, question_count, 0.01, 0.3).detectable == pytest.approx(0.06, rel=0.35)


def test_estimate_ratio_accounts_for_correlation():
    denominator = np.random.default_rng(0).random((3, 50))
    rows = build_scores(denominator / 4).assign(denominator=denominator.ravel())
    assert estimate_ratio(rows, "jaccard", "denominator")[:3] == pytest.approx([0.25, 0.25, 0.25])


def test_estimate_difference_cancels_question_effects():
    before = np.random.default_rng(0).random((3, 200))
    after = before + np.array([[0.0], [0.1], [0.2]])
    effect = estimate_difference(build_scores(after)[::-1], build_scores(before), "jaccard")
    assert effect[1:3] == pytest.approx(ttest_1samp([0, 0.1, 0.2], 0).confidence_interval())


def test_estimate_difference_never_pairs_different_mixes():
    assert estimate_difference(build_scores([[1.0]], mix=4), build_scores([[0.0]], mix=1), "jaccard") is None


def test_estimate_difference_interval_stays_within_scale():
    effect = estimate_difference(build_scores([[0.0], [0.5]]), build_scores([[0.5], [0.5]]), "jaccard", 100)
    assert effect[:3] == (-25, -100, 100)


def test_assess_answers_labels_each_metric():
    baseline = select_baseline(build_scores([[0.5, 0.5, 0.5, 0.5]], mix=1).assign(tfidf=0.5, pretrained=0.5))
    mixed = build_scores([[0.6, 0.4, 0.5, 0.6]]).assign(tfidf=0.5, pretrained=[0.5, 0.5, 0.5, 0.1])
    labels = assess_answers(mixed, baseline)
    assert labels.jaccard.tolist() == ["more", "less", "same", "more"]
    assert labels["any"].tolist() == ["more", "less", "same", "mixed"]
