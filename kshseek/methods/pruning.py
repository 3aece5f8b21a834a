"""`prune`, the public function that runs any pruner, and the registry of built-in pruners."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from kshseek.config import LemmatizerName, Prune, format_unknown_name, validate_settings
from kshseek.data.sources import Sources
from kshseek.errors import KshseekError
from kshseek.methods.algorithm_1 import prune_high_similarity
from kshseek.methods.conflicts import prune_conflicts
from kshseek.methods.mix import get_row_labels, validate_mix, warn_of_duplicate_labels
from kshseek.methods.plugins import Pruner, bind_pruner, find_unused_settings, run_pruner
from kshseek.methods.pull import pull
from kshseek.methods.removals import describe_removals, drop_rows, limit_to_budget, merge_duplicate_removals

PRUNERS: dict[str, Pruner] = {"paper": prune_high_similarity, "conflict": prune_conflicts, "pull": pull}

QUOTA_BASIS = "a quota, filled whatever the rows contain"
BASIS_BY_PRUNER: dict[Pruner, str] = {
    prune_high_similarity: QUOTA_BASIS,
    pull: QUOTA_BASIS,
    prune_conflicts: "evidence",
}


@dataclass(frozen=True)
class Pruned:
    """The result of `prune`.

    Attributes
    ----------
    kept : dict of DataFrame
        Each source without its removed rows.
    removed : DataFrame
        The removed rows, with their text and the reason. `row` is the caller's index label, and `position` counts
        from 0 within the source.
    basis : dict of str
        For each source, what decided how many rows it lost.
    """

    kept: dict[str, pd.DataFrame]
    removed: pd.DataFrame
    basis: dict[str, str]

    @property
    def summary(self) -> pd.DataFrame:
        """Row counts for each source."""
        kept_counts = pd.Series({name: len(rows) for name, rows in self.kept.items()})
        removed_counts = self.removed.source.value_counts().reindex(kept_counts.index, fill_value=0)
        row_counts = kept_counts + removed_counts
        summary = pd.DataFrame({"rows": row_counts, "removed": removed_counts, "left": kept_counts})
        return summary.assign(share=removed_counts / row_counts, basis=pd.Series(self.basis))

    def __repr__(self) -> str:
        return f"Pruned\n{self.summary.to_string()}"


def prune(
    sources: Sources,
    protect: str | None = None,
    *,
    method: str | Pruner = "paper",
    k1: int | None = None,
    k2_ratio: float | None = None,
    alpha1: float | None = None,
    alpha2: float | None = None,
    budget: float | None = None,
    lemmatizer: LemmatizerName | None = None,
) -> Pruned:
    """Remove training rows that resemble, or conflict with, the rows of another source.

    The method receives the settings that it has parameters for. A setting that is None takes the method's own default,
    which for the built-in methods is the one stated below.

    Parameters
    ----------
    sources : dict of DataFrame, or DataFrame with a `source` column
        At least two sources. A `datasets.Dataset` can replace a frame.
    protect : str, optional
        The source that is the only anchor and loses no rows. By default each source is an anchor in turn.
    method : {"paper", "conflict", "pull"} or callable, default "paper"
        "paper" is Algorithm 1. "conflict" removes rows that contradict an anchor's answer to the same question. "pull"
        removes rows whose answers are likely to be given to the anchor's questions. A callable `f(sources, protect)`
        returns a frame of `source` and `row` (a position).
    k1 : int, default 50
        K1, the number of neighbors that each anchor row lists.
    k2_ratio : float, default 0.006
        K2, as a fraction of the pruned source's rows.
    alpha1 : float, default 0.4
        α1, the size of the high-frequency group as a fraction of K2.
    alpha2 : float, default 0.1
        α2, the size of the high-value group as a fraction of K2.
    budget : float, optional
        The maximum fraction of a source to remove. Rows with the highest `score` go first, or else the first that the
        method returns. For "paper" and "pull" it also replaces the quota.
    lemmatizer : {"simplemma", "wordnet"}, default "simplemma"

    Returns
    -------
    Pruned
        `.kept`, `.removed` and `.summary`.

    Examples
    --------
    >>> pruned = prune({"support": support, "billing": billing}, protect="support")
    >>> pruned.removed[["source", "row", "question", "why"]]
    """
    arguments = {"k1": k1, "k2_ratio": k2_ratio, "alpha1": alpha1, "alpha2": alpha2, "budget": budget}
    options = validate_settings(Prune, **{name: value for name, value in arguments.items() if value is not None})
    frames = validate_mix(sources, protect)
    pruner = _get_pruner(method)

    unused = find_unused_settings(pruner, options.model_dump(exclude_unset=True, exclude={"budget"}))
    if unused:
        warnings.warn(f"The pruner has no parameter for {', '.join(unused)}, which it therefore ignores", stacklevel=2)
    settings = options.model_dump(exclude_unset=True)
    if lemmatizer is not None:
        settings["lemmatizer"] = lemmatizer

    removals = merge_duplicate_removals(run_pruner(bind_pruner(pruner, settings), frames, protect))
    if options.budget is not None:
        removals = limit_to_budget(removals, frames, options.budget)
    removed = describe_removals(removals, frames, get_row_labels(sources, frames))
    if removed.row.isna().any():
        warn_of_duplicate_labels()

    if isinstance(sources, Mapping):  # the kept rows have the caller's own columns
        frames |= {name: rows for name, rows in sources.items() if isinstance(rows, pd.DataFrame)}
    basis = dict.fromkeys(frames, BASIS_BY_PRUNER.get(pruner, "your function"))
    if protect is not None:
        basis[protect] = "protected"
    return Pruned(drop_rows(frames, removed), removed, basis)


def _get_pruner(method: str | Pruner) -> Pruner:
    if callable(method):
        return method
    if str(method) not in PRUNERS:
        raise KshseekError(format_unknown_name(str(method), list(PRUNERS), "method"))
    return PRUNERS[method]
