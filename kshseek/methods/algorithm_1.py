"""The paper's pruner: High Similarity Pruning (Section 2.2, Algorithm 1)."""

import math
import warnings
from itertools import permutations

import numpy as np
import pandas as pd

from kshseek.config import Prune, validate_settings
from kshseek.methods.mix import Frames
from kshseek.methods.removals import Removal, build_removal_frame, floor_with_tolerance, select_top_rows
from kshseek.methods.sparse_index import METRICS, Neighbors, get_index

HIGH_FREQUENCY = "high-frequency"
HIGH_VALUE = "high-value"
DEFAULTS = Prune()


def prune_high_similarity(
    sources: Frames,
    protect: str | None,
    *,
    k1: int = DEFAULTS.k1,
    k2_ratio: float = DEFAULTS.k2_ratio,
    alpha1: float = DEFAULTS.alpha1,
    alpha2: float = DEFAULTS.alpha2,
    budget: float | None = None,
    lemmatizer: str = "simplemma",
) -> pd.DataFrame:
    """Algorithm 1: select the rows of each source that are most often, or most closely, an anchor row's neighbor.

    The parameters are those of `prune`. The result lists a row once for each group that contains it.
    """
    settings = validate_settings(Prune, k1=k1, k2_ratio=k2_ratio, alpha1=alpha1, alpha2=alpha2, budget=budget)
    _warn_of_empty_groups(sources, protect, settings)
    index = get_index(sources, lemmatizer)

    removals = []
    for anchor, source in permutations(sources, 2):
        if protect is not None and anchor != protect:
            continue
        row_count = len(sources[source])
        frequency_group_size, value_group_size = compute_group_sizes(row_count, settings)

        # T: every row of the anchor lists its K1 most similar rows of the source.
        neighbors = index.find_nearest(index.vectors[anchor], source, settings.k1)

        members = []
        for metric_index, metric in enumerate(METRICS):
            list_counts, best_scores, partners = tally_neighbors(neighbors, metric_index, row_count)
            groups = {
                HIGH_FREQUENCY: select_top_rows(list_counts, frequency_group_size),  # G_HF: on the most lists
                HIGH_VALUE: select_top_rows(best_scores, value_group_size),  # G_HV: the greatest similarity
            }
            for group, rows in groups.items():
                members += [
                    Removal(source, row, best_scores[row], anchor, partners[row], group, metric) for row in rows
                ]

        # R: the union of the groups under both metrics.
        removals += limit_to_quota(members, floor_with_tolerance(settings.quota_fraction * row_count))

    frame = build_removal_frame(index, removals)
    return frame.assign(why=frame.group + " (" + frame.metric + ")")


def compute_group_sizes(row_count: int, settings: Prune) -> tuple[int, int]:
    """Return α1·K2 and α2·K2, rounded down: the sizes of the high-frequency and the high-value group."""
    alpha_sum = settings.alpha1 + settings.alpha2
    if alpha_sum == 0:
        return 0, 0
    k2_ratio = settings.quota_fraction / (len(METRICS) * alpha_sum)  # settings.k2_ratio, unless a budget rescales it
    k2 = floor_with_tolerance(k2_ratio * row_count)
    frequency_group_size = floor_with_tolerance(settings.alpha1 * k2)
    value_group_size = floor_with_tolerance(settings.alpha2 * k2)
    if frequency_group_size == value_group_size == 0:
        return 0, 0
    # Rounding must not empty only one of the groups, so a group with a positive α has at least one row.
    return max(frequency_group_size, math.ceil(settings.alpha1)), max(value_group_size, math.ceil(settings.alpha2))


def tally_neighbors(
    neighbors: Neighbors, metric_index: int, row_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return, for each searched row: how many lists contain it, its best score, and the first query with that score."""
    rows = neighbors.rows[metric_index]
    scores = neighbors.scores[metric_index]
    list_counts = np.bincount(rows.ravel() + 1, minlength=row_count + 1)[1:]

    # Both arrays have one extra element, which the padding (row -1) indexes.
    best_scores = np.zeros(row_count + 1, np.float32)
    np.maximum.at(best_scores, rows.ravel(), scores.ravel())
    partners = np.full(row_count + 1, len(rows))
    queries, ranks = (scores == best_scores[rows]).nonzero()
    np.minimum.at(partners, rows[queries, ranks], queries)
    return list_counts, best_scores[:row_count], partners[:row_count]


def limit_to_quota(members: list[Removal], quota: int) -> list[Removal]:
    """Keep at most `quota` distinct rows, high-value rows first. Only a group that was rounded up can exceed it."""
    by_priority = sorted(members, key=lambda member: member.group != HIGH_VALUE)
    distinct_rows = list(dict.fromkeys(member.row for member in by_priority))
    allowed_rows = set(distinct_rows[:quota])
    return [member for member in members if member.row in allowed_rows]


def _warn_of_empty_groups(sources: Frames, protect: str | None, settings: Prune) -> None:
    small_sources = []
    for name, rows in sources.items():
        if name != protect and compute_group_sizes(len(rows), settings) == (0, 0):
            small_sources.append(str(name))
    if small_sources and settings.quota_fraction:
        message = f"The quota rounds to zero rows for {', '.join(small_sources)}; raise budget to prune so few rows"
        warnings.warn(message, stacklevel=4)
