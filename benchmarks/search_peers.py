"""Neighbor search, pruning and scoring, against scikit-learn, SciPy and sparse_dot_topn. speed.py times them."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd
import real_data
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfVectorizer
from sparse_dot_topn import sp_matmul_topn

from kshseek import detect, prune, similarity
from kshseek.config import ENCODER, Prune
from kshseek.data.sources import CQA, join_fields
from kshseek.methods import sparse_index
from kshseek.methods.mix import Frames
from kshseek.text.lemmatizer import FUNCTION_WORDS, load_lemmatizer
from kshseek.text.similarities import compute_jaccard, load_encoder
from kshseek.text.tokenizer import normalize_phrases

SETTINGS = Prune()
CHUNK_ROWS = 512

# A name, the amount of work, its unit, and the implementations to time, with ours first.
type Benchmark = tuple[str, int, str, dict[str, Callable[[], object]]]


def list_search_benchmarks() -> Iterator[Benchmark]:
    sources = real_data.read_sources()
    row_count = sum(len(rows) for rows in sources.values())
    prune(sources, "sciq")  # loads the compiled kernel and the lemmatizer's dictionary
    index = sparse_index.get_index(sources, "simplemma")
    vectors = vectorize_with_scikit_learn(sources)
    transposed = {name: matrix.T.tocsr() for name, matrix in vectors.items()}
    pairs = list(permutations(sources, 2))

    def search_with_kshseek() -> None:
        for anchor, other in pairs:
            index.find_nearest(index.vectors[anchor], other, SETTINGS.k1)

    def search_with_sparse_dot_topn() -> None:
        for anchor, other in pairs:
            sp_matmul_topn(vectors[anchor], transposed[other], SETTINGS.k1, sort=True, n_threads=os.cpu_count())

    def search_with_scipy() -> None:
        for anchor, other in pairs:
            find_top_k_with_scipy(vectors[anchor], vectors[other])

    implementations: dict[str, Callable[[], object]] = {
        "kshseek, both metrics": search_with_kshseek,
        "sparse_dot_topn, TF-IDF only": search_with_sparse_dot_topn,
        "scikit-learn and SciPy, both metrics": search_with_scipy,
    }
    yield f"top {SETTINGS.k1}, all pairs of sources", row_count, "Rows", implementations

    for protect, name in ((None, "every source an anchor"), ("sciq", "one protected source")):
        implementations = {
            "kshseek": partial(run_without_caches, prune, sources, protect),
            "scikit-learn and SciPy": partial(run_without_caches, prune_with_scikit_learn, sources, protect),
        }
        yield f"prune from text, {name}", row_count, "Rows", implementations


def list_scoring_benchmarks() -> Iterator[Benchmark]:
    """The answers are synthetic. A third of them are wrong and unstable, so that the detectors have work to do."""
    sources = real_data.read_sources()
    questions = pd.concat([real_data.read_validation_questions()[:600]] * 4, ignore_index=True)
    rng = np.random.default_rng(0)
    wrong_answers = rng.choice(sources["sciq"].answer, (len(questions), 6))
    is_wrong = rng.random((len(questions), 1)) < 1 / 3
    texts = np.where(is_wrong, wrong_answers, questions.answer.to_numpy()[:, None])
    answers = questions.assign(generated=texts[:, 0], samples=texts[:, 1:].tolist())
    encoder = load_encoder(ENCODER)
    lemmatizer = load_lemmatizer()
    detect(answers[:9], sources)  # builds the indexes

    def score_each_pair() -> None:
        for pair in zip(answers.generated, answers.answer, strict=True):
            compute_jaccard(*map(lemmatizer.get_content_lemmas, pair))
            vectors = TfidfVectorizer(analyzer=lemmatizer.lemmatize).fit_transform(pair)
            vectors[[0]].multiply(vectors[[1]]).sum()
        encoder.similarity_pairwise(encoder.encode(answers.generated.tolist()), encoder.encode(answers.answer.tolist()))

    implementations: dict[str, Callable[[], object]] = {
        "kshseek": partial(similarity, answers.generated, answers.answer),
        "a vectorizer for each pair": score_each_pair,
    }
    yield "similarity", len(answers), "Answers", implementations
    yield "detect, both detectors", len(answers), "Answers", {"kshseek": partial(detect, answers, sources)}


def run_without_caches(pruner: Callable[..., object], sources: Frames, protect: str | None) -> None:
    """Make both implementations tokenize and lemmatize every row."""
    sparse_index._index_cache.clear()
    load_lemmatizer.cache_clear()
    normalize_phrases.cache_clear()
    pruner(sources, protect)


def vectorize_with_scikit_learn(sources: Frames) -> dict[str, csr_array]:
    lemmatizer = load_lemmatizer()

    def list_content_lemmas(text: str) -> list[str]:
        return [lemma for lemma in lemmatizer.lemmatize(text) if lemma not in FUNCTION_WORDS]

    texts = join_fields(pd.concat(sources.values(), ignore_index=True), CQA)
    matrix = TfidfVectorizer(analyzer=list_content_lemmas).fit_transform(texts).astype(np.float32)
    vectors = {}
    start = 0
    for name, rows in sources.items():
        vectors[name] = matrix[start : start + len(rows)]
        start += len(rows)
    return vectors


def find_top_k_with_scipy(anchors: csr_array, others: csr_array) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the rows and the scores of each anchor's top K1, under Jaccard and under TF-IDF."""
    anchor_sets = anchors.sign()
    other_sets = others.sign().T.tocsr()
    other_weights = others.T.tocsr()
    anchor_sizes = np.diff(anchors.indptr).astype(np.float32)
    other_sizes = np.diff(others.indptr).astype(np.float32)
    rows: list[list[np.ndarray]] = [[], []]
    scores: list[list[np.ndarray]] = [[], []]
    for start in range(0, anchors.shape[0], CHUNK_ROWS):
        chunk = slice(start, start + CHUNK_ROWS)
        intersections = (anchor_sets[chunk] @ other_sets).toarray()
        jaccard = intersections / (anchor_sizes[chunk, None] + other_sizes - intersections + 1e-9)
        cosines = (anchors[chunk] @ other_weights).toarray()
        for metric, similarities in enumerate((jaccard, cosines)):
            top_rows = np.argpartition(-similarities, SETTINGS.k1, axis=1)[:, : SETTINGS.k1]
            rows[metric].append(top_rows)
            scores[metric].append(np.take_along_axis(similarities, top_rows, 1))
    return [(np.vstack(rows[metric]), np.vstack(scores[metric])) for metric in range(2)]


def prune_with_scikit_learn(sources: Frames, protect: str | None) -> set[tuple[str, int]]:
    vectors = vectorize_with_scikit_learn(sources)
    removed = set()
    for anchor, name in permutations(sources, 2):
        if protect not in (None, anchor):
            continue
        k2 = int(SETTINGS.k2_ratio * len(sources[name]))
        for rows, scores in find_top_k_with_scipy(vectors[anchor], vectors[name]):
            best_scores = np.zeros(len(sources[name]), np.float32)
            np.maximum.at(best_scores, rows.ravel(), scores.ravel())
            high_frequency = np.argsort(-np.bincount(rows[scores > 0]))[: int(SETTINGS.alpha1 * k2)]
            high_value = np.argsort(-best_scores)[: int(SETTINGS.alpha2 * k2)]
            removed |= {(name, row) for row in (*high_frequency, *high_value)}
    return removed
