"""Nearest-neighbor search for notebooks and custom methods: frames of the most similar rows."""

from collections.abc import Collection, Iterable

import pandas as pd
from scipy.sparse import csr_array

from kshseek.config import Prune, format_unknown_name, validate_settings
from kshseek.data.sources import Sources, as_sources
from kshseek.errors import KshseekError
from kshseek.methods.sparse_index import METRICS, SparseIndex, get_index


def top_k(
    sources: Sources, anchor: str, other: str, k: int, metric: str, lemmatizer: str = "simplemma"
) -> pd.DataFrame:
    """Find the `k` most similar rows of the source `other` for each row of the source `anchor`.

    Parameters
    ----------
    sources : dict of DataFrame, or DataFrame with a `source` column
        A row's text is its context, question and answer. The idf is fitted on all sources.
    anchor, other : str
        Names of sources.
    k : int
        The maximum number of neighbors of a row. A row with similarity 0 is not a neighbor.
    metric : {"jaccard", "tfidf"}
    lemmatizer : {"simplemma", "wordnet"}

    Returns
    -------
    DataFrame
        `anchor_row`, `row` and `similarity`. Rows are positions, counted from 0. Ties go to the lower row.
    """
    index = get_index(as_sources(sources), lemmatizer)
    _check_name(anchor, index.vectors, "source")
    return _list_neighbors(index, index.vectors[anchor], other, k, metric)


def closest(
    sources: Sources, text: str, k: int, metric: str, among: Iterable[str] | None = None, lemmatizer: str = "simplemma"
) -> pd.DataFrame:
    """Find the `k` rows of each source that are most similar to `text`.

    Parameters
    ----------
    sources, k, metric, lemmatizer
        As for `top_k`.
    text : str
        The query.
    among : iterable of str, optional
        The sources to search; by default all of them.

    Returns
    -------
    DataFrame
        `source`, `row` (a position, counted from 0) and `similarity`.
    """
    index = get_index(as_sources(sources), lemmatizer)
    query = index.vectorize(pd.Series([text]))
    if among is None:
        among = index.vectors
    elif isinstance(among, str):
        among = [among]
    matches = []
    for name in among:
        neighbors = _list_neighbors(index, query, name, k, metric)
        matches += [(name, neighbor.row, neighbor.similarity) for neighbor in neighbors.itertuples()]
    return pd.DataFrame(matches, columns=["source", "row", "similarity"]).astype({"row": int, "similarity": float})


def _list_neighbors(index: SparseIndex, queries: csr_array, source: str, k: int, metric: str) -> pd.DataFrame:
    _check_name(source, index.vectors, "source")
    _check_name(metric, METRICS, "metric")
    neighbors = index.find_nearest(queries, source, validate_settings(Prune, k1=k).k1)
    rows = neighbors.rows[METRICS.index(metric)]
    scores = neighbors.scores[METRICS.index(metric)]
    is_neighbor = rows >= 0
    columns = {"anchor_row": is_neighbor.nonzero()[0], "row": rows[is_neighbor], "similarity": scores[is_neighbor]}
    return pd.DataFrame(columns).astype({"row": int, "similarity": float})


def _check_name(name: str, valid_names: Collection[str], category: str) -> None:
    if name not in valid_names:
        raise KshseekError(format_unknown_name(str(name), list(map(str, valid_names)), category))
