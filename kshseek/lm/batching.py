"""Splitting rows into batches, and batches into micro-batches."""

import itertools
import math
from collections.abc import Iterator

import numpy as np


def iterate_batches(row_count: int, batch_size: int, seed: int) -> Iterator[np.ndarray]:
    """Yield the row indices of each batch, epoch after epoch without end. Each epoch has its own permutation."""
    for epoch in itertools.count():
        permutation = np.random.default_rng([seed, epoch]).permutation(row_count)
        yield from np.array_split(permutation, math.ceil(row_count / batch_size))


def split_into_micro_batches(lengths: list[int], max_tokens: int) -> list[slice]:
    """Split consecutive sequences into slices with similar token counts, each of at most about `max_tokens`."""
    end_offsets = np.cumsum(lengths)
    token_count = end_offsets[-1]
    micro_batch_count = math.ceil(token_count / max_tokens)
    micro_batch_indices = (end_offsets - 1) * micro_batch_count // token_count
    _, starts = np.unique(micro_batch_indices, return_index=True)
    return [slice(start, stop) for start, stop in itertools.pairwise([*starts.tolist(), len(lengths)])]
