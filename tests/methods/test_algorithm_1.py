import inspect
import math
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kshseek import prune, read_cqa
from kshseek.config import Prune
from kshseek.methods.algorithm_1 import prune_high_similarity
from kshseek.methods.lookalikes import top_k
from tests.conftest import make_random_rows, make_rows


def run_reference_algorithm_1(sources, anchors, k1, k2_ratio):
    """Algorithm 1 in pandas, with α1 = 0.4 and α2 = 0.1."""
    removed = set()
    for anchor, name, metric in product(anchors, sources, ["jaccard", "tfidf"]):
        if name == anchor:
            continue
        k2 = int(k2_ratio * len(sources[name]))
        neighbors = top_k(sources, anchor, name, k1, metric).groupby("row")
        high_frequency = neighbors.size().nlargest(k2 * 4 // 10)
        high_value = neighbors.similarity.max().nlargest(max(k2 // 10, 1))
        removed |= {(name, row) for row in [*high_frequency.index, *high_value.index]}
    return removed


@settings(max_examples=12)
@given(st.integers(0, 999), st.integers(1, 60), st.sampled_from(["a", None]))
def test_prune_high_similarity_equals_the_reference(seed, k1, protect):
    sources = {name: make_random_rows(size, seed + size) for name, size in (("a", 30), ("b", 44), ("c", 57))}
    removed = prune(sources, protect, k1=k1, k2_ratio=0.25).removed
    expected = run_reference_algorithm_1(sources, [protect] if protect else sources, k1, 0.25)
    assert set(zip(removed.source, removed.position, strict=True)) == expected


def test_prune_high_similarity_has_the_defaults_of_the_config():
    parameters = inspect.signature(prune_high_similarity).parameters
    assert {name: parameters[name].default for name in Prune.model_fields} == Prune().model_dump()


def test_prune_high_similarity_reports_partner_score_and_groups():
    science = make_rows(("", "Which gas do plants release?", "oxygen"), ("", "Which organ pumps blood?", "heart"))
    trivia = make_rows(("", "Who won the cup?", "Brazil"), ("", "Which band sang Blood and Heart?", "Queen"))
    [removed] = prune({"s": science, "t": trivia}, "s", k2_ratio=0.5, alpha1=0, alpha2=1).removed.itertuples()
    assert (removed.source, removed.row, removed.partner_source, removed.partner_row) == ("t", 1, "s", 1)
    shared = (1 + math.log(5 / 3)) ** 2  # the squared idf of a lemma in two rows of four
    unshared = (1 + math.log(5 / 2)) ** 2
    cosine = 2 * shared / math.sqrt((2 * shared + 2 * unshared) * (2 * shared + 3 * unshared))
    assert (removed.group, removed.metric, removed.score) == ("high-value", "tfidf", pytest.approx(cosine, abs=1e-5))
    assert removed.why == "high-value (jaccard), high-value (tfidf)"
    assert removed.shared_words == ["blood", "heart"]


@pytest.mark.parametrize("row_count", [500, 666, 667, 1000, 1666])
def test_prune_high_similarity_fills_both_groups_of_a_small_source_within_the_quota(row_count):
    pruned = prune({"a": make_random_rows(300, 0), "b": make_random_rows(row_count, 1)}, "a")
    assert pruned.removed.why.str.contains("high-value").any()
    assert pruned.removed.why.str.contains("high-frequency").any()
    assert len(pruned.removed) <= 0.006 * row_count
    assert "quota" in pruned.summary.basis["b"]


def test_prune_high_similarity_warns_of_a_zero_quota():
    with pytest.warns(UserWarning, match="rounds to zero rows for b"):
        assert prune({"a": make_random_rows(20, 0), "b": make_random_rows(20, 1)}, "a").removed.empty


def test_prune_high_similarity_removes_the_papers_fraction_of_real_data(real_data):
    paths = ["sciq/train.parquet", "financial-qa-10K/train.csv", "trivia/train.jsonl", "sports/train.parquet"]
    summary = prune({path: read_cqa(real_data / path) for path in paths}, paths[0]).summary
    assert summary.removed.iloc[0] == 0
    assert summary.share.iloc[1:].between(0.004, 0.006).all()
