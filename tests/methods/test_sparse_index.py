"""The index and its compiled search, against scikit-learn and brute force."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from kshseek import read_cqa
from kshseek.data.sources import CQA, join_fields
from kshseek.methods import sparse_index
from kshseek.methods.neighbor_search import TILE_SIZE
from kshseek.methods.sparse_index import SparseIndex, get_index
from kshseek.text.lemmatizer import load_lemmatizer
from tests.conftest import make_random_rows, make_rows

TEXT_FRAGMENTS = [*"aA5.,;:!?()\"-+#<=$%' \n\x1c\x85\u00a0ñ²", "vitamin ", "two ", "hundred ", "minus ", "n't"]
TEXT_FRAGMENTS += ["น้ำ", "水", "Na"]


def list_content_lemmas(text):
    lemmatizer = load_lemmatizer()
    content_lemmas = lemmatizer.get_content_lemmas(text)
    return [lemma for lemma in lemmatizer.lemmatize(text) if lemma in content_lemmas]


def assert_equals_brute_force(anchors, others, k):
    index = SparseIndex({"anchors": anchors, "others": others}, CQA, "simplemma")
    neighbors = index.find_nearest(index.vectors["anchors"], "others", k)
    jaccard_rows, tfidf_rows = neighbors.rows
    tfidf_scores = neighbors.scores[1]

    vectors = TfidfVectorizer(analyzer=list_content_lemmas).fit_transform(
        join_fields(pd.concat([anchors, others]), CQA)
    )
    split = len(anchors)
    sets = (vectors > 0).astype(float)
    sizes = np.diff(sets.indptr)
    intersections = (sets[:split] @ sets[split:].T).toarray()
    jaccard = intersections / (sizes[:split, None] + sizes[split:] - intersections).clip(min=1)
    order = np.argsort(-jaccard, axis=1, kind="stable")[:, :k]
    assert (jaccard_rows == np.where(np.take_along_axis(jaccard, order, 1) > 0, order, -1)).all()

    # Floating point breaks exact ties arbitrarily, so TF-IDF rows are checked through their true scores.
    cosines = (vectors[:split] @ vectors[split:].T).toarray()
    expected_scores = -np.sort(-cosines, axis=1)[:, :k]
    assert np.allclose(np.take_along_axis(cosines, tfidf_rows, 1) * (tfidf_rows >= 0), expected_scores, atol=3e-6)
    assert np.allclose(tfidf_scores, expected_scores, atol=3e-6)
    assert ((tfidf_rows >= 0) == (expected_scores > 0)).all()
    is_tied = (np.diff(tfidf_scores) == 0) & (tfidf_rows[:, 1:] >= 0)
    assert (np.diff(tfidf_rows)[is_tied] > 0).all()


@given(st.integers(1, 30), st.integers(1, 700), st.integers(1, 300), st.integers(1, 500), st.integers(0, 99))
def test_find_nearest_on_random_sources(anchor_count, other_count, k, vocabulary_size, seed):
    anchors = make_random_rows(anchor_count, seed, vocabulary_size)
    assert_equals_brute_force(anchors, make_random_rows(other_count, seed + 1, vocabulary_size), k)


def test_find_nearest_across_tiles_and_chunks(monkeypatch):
    monkeypatch.setattr(sparse_index, "TOKENIZE_CHUNK_ROWS", 9000)
    rare = make_rows(*[("", "zebra", "yak")] * 3)  # their lists are not full after the first tile
    others = pd.concat([rare[:1], make_random_rows(2 * TILE_SIZE + 700, 1, 400), rare], ignore_index=True)
    assert_equals_brute_force(pd.concat([make_random_rows(40, 0, 400), rare], ignore_index=True), others, 50)
    index = SparseIndex({"others": others}, ["answer"], "simplemma")
    has_lemma = index.contains_lemma("others", np.array([0, 1, len(others) - 1, -1]), "yak")
    assert has_lemma.tolist() == [True, False, True, False]


def test_find_nearest_on_real_rows(real_data):
    science = read_cqa(real_data / "sciq/train.parquet")
    assert_equals_brute_force(science[:1200], read_cqa(real_data / "trivia/train.jsonl"), 50)


def test_find_nearest_with_identical_empty_and_function_word_rows():
    rows = make_rows(*[("red fox", "which fox", "red")] * 900, ("", "", ""), ("the", "of", "a"))
    assert_equals_brute_force(rows[-4:], rows, 50)


def test_find_nearest_with_many_ties_and_duplicate_queries():
    rows = make_rows(*[("red fox", f"den{number}", "red" if number % 300 else "fox cub") for number in range(1500)])
    assert_equals_brute_force(pd.concat([rows[:4]] * 3), rows, 50)


@pytest.mark.parametrize("thread_count", [1, 5])
def test_find_nearest_is_independent_of_thread_count(thread_count, monkeypatch):
    index = SparseIndex({"a": make_random_rows(1500, 0), "b": make_random_rows(300, 1)}, CQA, "simplemma")
    expected = index.find_nearest(index.vectors["a"], "b", 9)
    monkeypatch.setattr("os.cpu_count", lambda: thread_count)
    assert np.array_equal(index.find_nearest(index.vectors["a"], "b", 9), expected)


@settings(max_examples=300)
@given(st.lists(st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=8).map("".join), min_size=1, max_size=20))
def test_get_row_lemmas_equals_the_lemmatizer(texts):
    texts = [f"{text} {text[::-1]} word {text}" for text in texts]
    index = SparseIndex({"a": pd.DataFrame({"question": texts})}, ["question"], "simplemma")
    for row, text in enumerate(texts):
        assert index.get_row_lemmas("a", row) == load_lemmatizer().get_content_lemmas(text)


def test_get_index_caches_by_content():
    rows = make_random_rows(5, 0)
    index = get_index({"a": rows}, "simplemma")
    assert get_index({"a": rows.copy()}, "simplemma") is index
    assert get_index({"a": rows.assign(answer="edited")}, "simplemma") is not index
    assert get_index({"a": rows}, "simplemma", ["question"]) is not index
