import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from kshseek import similarity
from kshseek.errors import KshseekError
from kshseek.text.lemmatizer import load_lemmatizer
from kshseek.text.similarities import load_encoder
from tests.text.pairs import DIFFERENT_TOKENS, SAME_TOKENS

TABLE_1 = [
    ("an accessory organ", 1, 0.70930, 0.90820),
    ("accessory organ", 1, 1, 0.94474),
    ("attached organ", 0.33333, 0.33610, 0.74186),
    ("adrenal and pancreatic gland", 0, 0, 0.30573),
    ("compartment", 0, 0, 0.46903),
    ("assistant organ", 0.33333, 0.33610, 0.54355),  # the paper prints 0 for the first two
    ("liver", 0, 0, 0.35001),  # and 0.39682 here
]


def test_similarity_reproduces_table_1(lemmatizer):
    scores = similarity([row[0] for row in TABLE_1], "accessory organs", lemmatizer=lemmatizer)
    assert scores.to_numpy().tolist() == [pytest.approx(row[1:], abs=1e-4) for row in TABLE_1]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("4", "4", 1),
        ("vitamin C", "vitamin D", 1 / 3),
        ("9.11", "8.11", 0),
        ("four", "fire", 0),
        ("the", "The", 1),
        ("it was leaves", "leaf", 1),
        ("caf\u00e9\u00a0noir", "cafe\u0301 noir", 1),
        ("光合作用", "光合", 0.5),
        ("Newton’s", "newton", 1),
        ("José Martí", "Jose Marti", 1),
        ("the U.S.", "US", 1),
        ("J. R. R. Tolkien", "J.R.R. Tolkien", 1),
        ("6 a.m.", "6 am", 1),
    ],
)
def test_similarity_jaccard(first, second, expected, lemmatizer):
    assert similarity(first, second, lemmatizer=lemmatizer, encoder=None).jaccard[0] == pytest.approx(expected)


@pytest.mark.parametrize(("first", "second"), SAME_TOKENS)
def test_similarity_ignores_spelling(first, second, lemmatizer):
    assert similarity(first, second, lemmatizer=lemmatizer, encoder=None).jaccard[0] == 1


@pytest.mark.parametrize(("first", "second"), DIFFERENT_TOKENS)
def test_similarity_keeps_signs_symbols_and_negation(first, second, lemmatizer):
    assert similarity(first, second, lemmatizer=lemmatizer, encoder=None).jaccard[0] < 1


def test_similarity_tfidf_equals_scikit_learn_fitted_on_pair():
    pair = ["the red red fox and a dog", "a red dog dog barks"]
    vectors = TfidfVectorizer(analyzer=load_lemmatizer().lemmatize).fit_transform(pair)
    assert similarity(*pair, encoder=None).tfidf[0] == pytest.approx((vectors @ vectors.T)[0, 1])


def test_similarity_scores_empty_answers_zero_and_keeps_index():
    scores = similarity(pd.Series(["", None, " "], index=[7, 7, 2]), ["", "x", "y"])
    assert scores.index.tolist() == [7, 7, 2]
    assert (scores == 0).all(axis=None)


def test_similarity_takes_best_reference():
    references = [["Salt Road Company", "SRC"], ("tin", "red copper"), pd.Series(["x", None]).to_numpy(), [], "elm"]
    scores = similarity(["SRC", "copper", "x", "y", "elm"], references, encoder=None)
    assert scores.jaccard.tolist() == [1, 0.5, 1, 0, 1]


def test_similarity_ignores_reasoning():
    scores = similarity(["<think>Tin?</think>zinc", "<think>zinc"], "zinc", encoder=None)
    assert scores.jaccard.tolist() == [1, 0]


def test_similarity_accepts_no_answers():
    assert similarity([], []).empty


def test_similarity_rejects_unequal_lengths():
    with pytest.raises(KshseekError, match="2 answers and 1 references"):
        similarity(["a", "b"], ["a"])


def test_similarity_rejects_nested_answers():
    with pytest.raises(KshseekError, match="Each answer must be a string"):
        similarity([["a", "b"]], ["a"], encoder=None)


def test_similarity_rejects_unknown_lemmatizer():
    with pytest.raises(KshseekError, match="did you mean 'wordnet'"):
        similarity("a", "b", lemmatizer="wordnets", encoder=None)


def test_load_encoder_uses_cpu_on_request(monkeypatch):
    monkeypatch.setattr("sentence_transformers.SentenceTransformer", lambda name, **options: options)
    monkeypatch.setenv("KSHSEEK_DEVICE", "auto")
    assert load_encoder("invented/encoder@v1") == {"revision": "v1", "device": None}
    monkeypatch.setenv("KSHSEEK_DEVICE", "cpu")
    assert load_encoder("invented/encoder@v1") == {"revision": "v1", "device": "cpu"}
