"""An inverted index of rows as TF-IDF vectors of lemmas, with exact nearest-neighbor search."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, vstack

from kshseek.data.sources import CQA, hash_rows, join_fields
from kshseek.methods.mix import Frames
from kshseek.methods.neighbor_search import TILE_SIZE, WEIGHT_BITS, CsrArrays, build_postings, search_top_k
from kshseek.progress import create_progress_bar
from kshseek.text.lemmatizer import FUNCTION_WORDS, load_lemmatizer
from kshseek.text.tokenizer import normalize_phrases_batch

METRICS = ("jaccard", "tfidf")
TFIDF = METRICS.index("tfidf")
DOT_PRODUCT_SCALE = 4**WEIGHT_BITS  # the dot product of a fixed-point unit vector with itself
MAX_CACHED_INDEXES = 12
TOKENIZE_CHUNK_ROWS = 50_000  # splitting a text takes ten times its size in memory
SEARCH_CHUNK_QUERIES = 512
MIN_PAIRS_FOR_PROGRESS_BAR = 10**9


class Neighbors(NamedTuple):
    """Arrays of shape [metric, query, rank], most similar first, padded with row -1 and score 0."""

    rows: np.ndarray
    scores: np.ndarray


class SparseIndex:
    """The text of `fields` in every source, under one vocabulary and one idf. Rows are identified by position.

    Attributes
    ----------
    vocabulary : dict
        The column of each lemma.
    vectors : dict
        For each source, its rows as L2-normalized TF-IDF vectors in fixed point.
    """

    def __init__(self, sources: Frames, fields: Sequence[str], lemmatizer: str) -> None:
        self.lemmatizer = load_lemmatizer(lemmatizer)
        self.vocabulary: dict[str, int] = {}
        count_chunks = self._count_source_lemmas(sources, fields)
        self._lemma_by_column = np.array(list(self.vocabulary), dtype=object)

        self._row_count = sum(len(rows) for rows in sources.values())
        self._document_frequencies = np.zeros(len(self.vocabulary), np.int64)
        for chunks in count_chunks.values():
            for counts in chunks:
                counts.resize(counts.shape[0], len(self.vocabulary))
                self._document_frequencies += np.bincount(counts.indices, minlength=len(self.vocabulary))

        self.vectors: dict[str, csr_array] = {}
        self._postings: dict[str, CsrArrays] = {}
        for name, chunks in count_chunks.items():
            vectors = vstack([self._apply_tfidf(counts) for counts in chunks], "csr")
            self.vectors[name] = vectors
            self._postings[name] = build_postings(_get_csr_arrays(vectors.T.tocsr()), vectors.shape[0])

    def vectorize(self, texts: pd.Series) -> csr_array:
        """Return the vectors of other texts. An unknown lemma gets an extra column, so it counts in the norm."""
        return self._apply_tfidf(self._count_lemmas(texts, dict(self.vocabulary)))

    def get_row_lemmas(self, source: str, row: int) -> set[str]:
        vectors = self.vectors[source]
        columns = vectors.indices[vectors.indptr[row] : vectors.indptr[row + 1]]
        return set(self._lemma_by_column[columns])

    def get_rows_with_lemma(self, source: str, lemma: str) -> np.ndarray:
        """Return the positions of the rows that contain `lemma`, in ascending order."""
        offsets, rows, _ = self._postings[source]
        if lemma not in self.vocabulary:
            return rows[:0]
        column = self.vocabulary[lemma]
        tile_count = -(-self.vectors[source].shape[0] // TILE_SIZE)
        return rows[offsets[column * tile_count] : offsets[(column + 1) * tile_count]]

    def contains_lemma(self, source: str, rows: np.ndarray, lemma: str) -> np.ndarray:
        """Return whether each of `rows` contains `lemma`; False for the padding, row -1."""
        has_lemma = np.zeros(self.vectors[source].shape[0] + 1, bool)
        has_lemma[self.get_rows_with_lemma(source, lemma)] = True
        return has_lemma[rows]

    def count_rows_by_lemma(self, source: str) -> np.ndarray:
        """Return each lemma's document frequency within one source."""
        return np.bincount(self.vectors[source].indices, minlength=len(self.vocabulary))

    def compute_cosines(self, texts: pd.Series, source: str, rows: np.ndarray) -> np.ndarray:
        """Return the TF-IDF cosine of every text with each of `rows`, as [text, row]."""
        queries = self.vectorize(texts)[:, : len(self.vocabulary)].astype(float)
        return (queries @ self.vectors[source][rows].T).toarray() / DOT_PRODUCT_SCALE

    def find_nearest(self, queries: csr_array, source: str, k: int) -> Neighbors:
        """Return the exact top `k` rows of `source` for each query, under both metrics. Ties go to the lower row."""
        queries, inverse = _deduplicate_rows(queries)
        offsets, columns, weights = _get_csr_arrays(queries)
        row_sizes = np.diff(self.vectors[source].indptr).astype(np.float32)
        query_count = queries.shape[0]
        shape = (len(METRICS), query_count, min(k, len(row_sizes)))
        rows = np.full(shape, -1, np.int32)
        scores = np.zeros(shape, np.float32)

        def search_chunk(start: int) -> None:
            end = start + SEARCH_CHUNK_QUERIES
            chunk = (offsets[start : end + 1], columns, weights)
            chunk_rows = np.ascontiguousarray(rows[:, start:end])
            chunk_scores = np.ascontiguousarray(scores[:, start:end])
            search_top_k(chunk, self._postings[source], row_sizes, chunk_rows, chunk_scores)
            rows[:, start:end] = chunk_rows
            scores[:, start:end] = chunk_scores.clip(max=1)

        starts = range(0, query_count, SEARCH_CHUNK_QUERIES)
        is_brief = query_count * len(row_sizes) < MIN_PAIRS_FOR_PROGRESS_BAR
        with ThreadPoolExecutor(os.cpu_count()) as executor:
            results = executor.map(search_chunk, starts)
            list(create_progress_bar(results, f"searching {source}", total=len(starts), brief=is_brief))
        if query_count == len(inverse):  # no duplicate queries
            return Neighbors(rows, scores)
        return Neighbors(rows.take(inverse, axis=1), scores.take(inverse, axis=1))

    def _count_source_lemmas(self, sources: Frames, fields: Sequence[str]) -> dict[str, list[csr_array]]:
        """Fill the vocabulary, and return each source's lemma counts in chunks of rows."""
        chunk_starts = []
        for name, rows in sources.items():
            chunk_starts += [(name, start) for start in range(0, len(rows), TOKENIZE_CHUNK_ROWS)]
        count_chunks: dict[str, list[csr_array]] = {name: [] for name in sources}
        for name, start in create_progress_bar(chunk_starts, "indexing", brief=len(chunk_starts) == len(sources)):
            texts = join_fields(sources[name].iloc[start : start + TOKENIZE_CHUNK_ROWS], fields)
            count_chunks[name].append(self._count_lemmas(texts, self.vocabulary))
        return count_chunks

    def _count_lemmas(self, texts: pd.Series, vocabulary: dict[str, int]) -> csr_array:
        """Return content lemma counts as [text, lemma], and add new lemmas to `vocabulary`."""
        words, word_counts = _count_words(texts)
        columns = []
        offsets = [0]
        for word in words:
            for lemma in self.lemmatizer[word]:
                columns.append(vocabulary.setdefault(lemma, len(vocabulary)))
            offsets.append(len(columns))
        counts = word_counts @ _build_count_matrix(np.array(columns, np.int32), np.array(offsets), len(vocabulary))

        # Function words are dropped, except from a text that has no other lemmas.
        is_content = np.array([lemma not in FUNCTION_WORDS for lemma in vocabulary], bool)
        lacks_content = counts @ is_content.astype(np.int32) == 0
        is_kept = is_content[counts.indices] | np.repeat(lacks_content, np.diff(counts.indptr))
        counts.data[~is_kept] = 0
        counts.eliminate_zeros()
        return counts

    def _apply_tfidf(self, counts: csr_array) -> csr_array:
        """Weight by scikit-learn's smoothed idf, normalize each row, and round to fixed point."""
        frequencies = np.pad(self._document_frequencies, (0, counts.shape[1] - len(self._document_frequencies)))
        idf = np.log((1 + self._row_count) / (1 + frequencies)) + 1
        weights = counts.data * idf[counts.indices]
        entry_rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        norms = np.sqrt(np.bincount(entry_rows, weights**2))
        weights *= 2**WEIGHT_BITS / norms[entry_rows]
        return csr_array((np.rint(weights).astype(np.int32), counts.indices, counts.indptr), counts.shape)


_index_cache: dict[tuple[object, ...], SparseIndex] = {}  # least recently used first


def get_index(sources: Frames, lemmatizer: str, fields: Sequence[str] = CQA) -> SparseIndex:
    """Return an index that is cached by content, so that changing a hyperparameter does not rebuild it."""
    source_hashes = [(name, hash_rows(rows)) for name, rows in sources.items()]
    key = (lemmatizer, *fields, *source_hashes)
    index = _index_cache.pop(key, None) or SparseIndex(sources, fields, lemmatizer)
    _index_cache[key] = index
    if len(_index_cache) > MAX_CACHED_INDEXES:
        del _index_cache[next(iter(_index_cache))]
    return index


def _count_words(texts: pd.Series) -> tuple[list[str], csr_array]:
    """Return the distinct whitespace-separated words, and their counts as [text, word].

    Arrow splits the texts, so Python lemmatizes each distinct word once. Stripping case and punctuation first halves
    their number.
    """
    text_array = pa.chunked_array(pa.array(texts, pa.large_string())).combine_chunks()
    split_texts = pc.utf8_split_whitespace(normalize_phrases_batch(text_array))
    raw_words = split_texts.flatten().dictionary_encode()
    lowercase = pc.ascii_lower(raw_words.dictionary)
    words = pc.ascii_rtrim(pc.ascii_ltrim(lowercase, '("'), '.,;:!?)"').dictionary_encode()
    columns = words.indices.take(raw_words.indices).to_numpy()
    counts = _build_count_matrix(columns, split_texts.offsets.to_numpy(), len(words.dictionary))
    return words.dictionary.to_pylist(), counts


def _build_count_matrix(columns: np.ndarray, offsets: np.ndarray, column_count: int) -> csr_array:
    """Return a matrix whose row i counts the values of columns[offsets[i]:offsets[i + 1]]."""
    ones = np.ones(len(columns), np.int32)
    return csr_array((ones, columns, offsets.astype(np.int32)), (len(offsets) - 1, column_count))


def _deduplicate_rows(matrix: csr_array) -> tuple[csr_array, np.ndarray]:
    """Return the distinct rows in order of first occurrence, and the index of each original row among them."""
    entries = (matrix.indices.astype(np.int64) << 32) | matrix.data
    byte_offsets = matrix.indptr.astype(np.int64) * entries.itemsize
    buffers = [None, pa.py_buffer(byte_offsets), pa.array(entries).buffers()[1]]
    row_bytes = pa.Array.from_buffers(pa.large_binary(), matrix.shape[0], buffers)
    inverse = row_bytes.dictionary_encode().indices.to_numpy()
    _, first_occurrences = np.unique(inverse, return_index=True)
    if len(first_occurrences) == len(inverse):
        return matrix, inverse
    return matrix[first_occurrences], inverse


def _get_csr_arrays(matrix: csr_array) -> CsrArrays:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data
