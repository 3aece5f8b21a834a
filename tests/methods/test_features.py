import numpy as np

from kshseek.methods.features import compute_first_ranks, extract_features
from tests.methods.examples import ANSWERS, PADDED_SOURCES


def test_extract_features_draws_the_null_baseline_from_random_rows():
    first_ranks = set()
    random_ranks = set()
    for seed in range(3):
        features = extract_features(ANSWERS, PADDED_SOURCES, "science", seed=seed)
        first_ranks.add(features.first_rank[1])
        random_ranks.add(features.random_rank[1])
    assert first_ranks == {1}
    assert np.inf in random_ranks


def test_compute_first_ranks_is_infinite_once_the_row_is_removed():
    features = extract_features(ANSWERS, PADDED_SOURCES, "science")
    trivia = PADDED_SOURCES["trivia"]
    for rows, expected in [(trivia, 1), (trivia.drop("z"), np.inf), (trivia[:0], np.inf)]:
        sources = PADDED_SOURCES | {"trivia": rows}
        assert compute_first_ranks(ANSWERS, features.new_words, sources, 50, "nearest", "simplemma")[1] == expected
