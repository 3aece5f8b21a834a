"""The compiled kernel of the exact top-k search: Jaccard and TF-IDF in one pass over an inverted index.

Sums are integers, so results do not depend on summation order, the thread count or the platform. Scores are compared
through their bit patterns, because non-negative floats sort as their int32 views do and integer loops vectorize.
Indexes are cast to unsigned types in the inner loops, where numba would otherwise check for negative values.
"""

import numpy as np
from numba import njit

WEIGHT_BITS = 21  # fractional bits of a unit vector's entries
COUNT_BITS = 20  # the low bits of a sum count the shared lemmas; the high bits hold the dot product
COSINE_BITS = 30  # fractional bits of a dot product that has been narrowed to int32
TILE_SIZE = 2**15  # rows that are scored at a time, so that their sums stay in the CPU cache
LANE_COUNT = 256  # row r is in lane r % LANE_COUNT
MAX_CANDIDATES = 2 * LANE_COUNT
MAX_ROW = 2**31 - 1

CsrArrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # offsets, indices, weights


def build_postings(lemma_rows: CsrArrays, row_count: int) -> CsrArrays:
    """Split a [lemma, row] matrix into one posting list for each lemma and tile, at lemma * tile_count + tile."""
    offsets, rows, weights = lemma_rows
    lemma_count = len(offsets) - 1
    tile_count = -(-row_count // TILE_SIZE)
    list_indexes = np.repeat(np.arange(lemma_count) * tile_count, np.diff(offsets)) + rows // TILE_SIZE
    list_lengths = np.bincount(list_indexes, minlength=lemma_count * tile_count)
    return np.cumulative_sum(list_lengths, include_initial=True), rows, weights


@njit(nogil=True, cache=True, error_model="numpy")
def search_top_k(
    queries: CsrArrays, postings: CsrArrays, row_sizes: np.ndarray, top_rows: np.ndarray, top_scores: np.ndarray
) -> None:
    """Fill `top_rows` and `top_scores`, both [metric, query, rank]. `row_sizes` counts each indexed row's lemmas."""
    query_offsets, query_lemmas, query_weights = queries
    posting_offsets, posting_rows, posting_weights = postings
    tile_count = -(-len(row_sizes) // TILE_SIZE)
    padded_size = min(TILE_SIZE, -(-len(row_sizes) // LANE_COUNT) * LANE_COUNT)
    sums = np.zeros(padded_size, np.int64)
    jaccard = np.zeros(padded_size, np.float32)
    tfidf = np.zeros(padded_size, np.float32)
    key_buffer = np.empty(padded_size + 1, np.int64)
    lane_buffer = np.empty(LANE_COUNT, np.int32)

    for query in range(len(query_offsets) - 1):
        query_size = np.float32(query_offsets[query + 1] - query_offsets[query])
        if query_size == 0:
            continue
        for tile in range(tile_count):
            for entry in range(query_offsets[query], query_offsets[query + 1]):
                list_index = np.int64(query_lemmas[entry]) * tile_count + tile
                if list_index >= len(posting_offsets) - 1:  # a lemma that is not in the vocabulary
                    continue
                weight = np.int64(query_weights[entry]) << COUNT_BITS
                for posting in range(
                    np.uint64(posting_offsets[list_index]), np.uint64(posting_offsets[list_index + 1])
                ):
                    sums[np.uint32(posting_rows[posting] & (TILE_SIZE - 1))] += weight * posting_weights[posting] + 1

            first_row = tile * TILE_SIZE
            tile_sizes = row_sizes[first_row : first_row + TILE_SIZE]
            for row in range(len(tile_sizes)):
                shared_count = np.float32(np.int32(sums[row] & (2**COUNT_BITS - 1)))
                jaccard[row] = shared_count / (query_size + tile_sizes[row] - shared_count)
                dot_product = np.float32(np.int32(sums[row] >> (COUNT_BITS + 2 * WEIGHT_BITS - COSINE_BITS)))
                tfidf[row] = dot_product * np.float32(2.0**-COSINE_BITS)
                sums[row] = 0

            for metric, scores in enumerate((jaccard, tfidf)):
                if tile == 0:
                    _select_top_k(scores, key_buffer, lane_buffer, top_rows[metric, query], top_scores[metric, query])
                else:
                    _merge_top_k(
                        scores[: len(tile_sizes)], first_row, top_rows[metric, query], top_scores[metric, query]
                    )


@njit(nogil=True, cache=True)
def _select_top_k(
    scores: np.ndarray, keys: np.ndarray, lane_maxima: np.ndarray, top_rows: np.ndarray, top_scores: np.ndarray
) -> None:
    """Fill an empty list with the greatest positive scores, ties to the lower row. A heap would be slower."""
    bits = scores.view(np.int32)
    lane_maxima[:] = 0
    for start in range(0, len(bits), LANE_COUNT):
        block = bits[start : start + LANE_COUNT]
        for lane in range(LANE_COUNT):
            lane_maxima[lane] = max(lane_maxima[lane], block[lane])

    # If k lanes reach a threshold, so do the k greatest scores, and only those lanes can contain them.
    threshold = np.int32(0)
    for bit in range(29, 17, -1):
        next_threshold = np.int32(threshold | 1 << bit)
        reaching_count = np.int32(0)
        for lane in range(LANE_COUNT):
            reaching_count = np.int32(reaching_count + (lane_maxima[lane] >= next_threshold))
        if reaching_count >= len(top_rows):
            threshold = next_threshold
    threshold = max(threshold, np.int32(1))

    # A key sorts by score, then by descending row. A key below the threshold is overwritten, which avoids a branch.
    candidate_count = np.uint64(0)
    for lane in range(LANE_COUNT):
        if lane_maxima[lane] >= threshold and candidate_count <= MAX_CANDIDATES:
            for row in range(lane, len(bits), LANE_COUNT):
                score_bits = bits[np.uint64(row)]
                keys[candidate_count] = np.int64(score_bits) << 32 | (MAX_ROW - row)
                candidate_count += np.uint64(score_bits >= threshold)
    if candidate_count > MAX_CANDIDATES:  # many ties, or a large k
        _merge_top_k(scores, 0, top_rows, top_scores)
        return

    candidates = keys[:candidate_count]
    for key in candidates:
        rank = 0
        for other in range(len(candidates)):
            rank += candidates[other] > key
        if rank < len(top_rows):
            top_rows[rank] = MAX_ROW - (key & MAX_ROW)
            top_scores[rank] = scores[top_rows[rank]]


@njit(nogil=True, cache=True)
def _merge_top_k(scores: np.ndarray, first_row: int, top_rows: np.ndarray, top_scores: np.ndarray) -> None:
    """Insert scores into a sorted list, in row order. A block whose maximum cannot enter the list is skipped."""
    bits = scores.view(np.int32)
    top_bits = top_scores.view(np.int32)
    last_rank = len(top_rows) - 1
    for start in range(0, len(bits), LANE_COUNT):
        block = bits[start : start + LANE_COUNT]
        block_maximum = np.int32(0)
        for offset in range(len(block)):
            block_maximum = max(block_maximum, block[offset])
        if block_maximum <= top_bits[last_rank]:
            continue
        for offset in range(len(block)):
            if block[offset] > top_bits[last_rank]:
                rank = last_rank
                while rank and top_bits[rank - 1] < block[offset]:
                    top_rows[rank] = top_rows[rank - 1]
                    top_bits[rank] = top_bits[rank - 1]
                    rank -= 1
                top_rows[rank] = first_row + start + offset
                top_bits[rank] = block[offset]
