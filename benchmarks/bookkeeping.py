"""The reference-set effect: how the paper's flag count depends on the rows that the answers are compared with.

    python benchmarks/bookkeeping.py

The replication study's recorded answers (up to eight words each) are evaluated again, against the training sample and
against the whole sources, each before and after pruning. No model changes, so any decrease is that effect.
"""

import numpy as np
import pandas as pd

from kshseek.grid.splits import read_source
from kshseek.methods.features import compute_first_ranks, extract_features
from kshseek.report.results import Results
from kshseek.report.statistics import estimate_ratio
from kshseek.report.study import Study


def select_rows(results: Results, pruning: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the text of the rows that `pruning`, a part of the pruning record, lists."""
    sources = {}
    for name, source in results.config.sources.items():
        sources[name] = read_source(source).loc[pruning.row[pruning.source == name]]
    return sources


def describe_flag_counts(results: Results, model: str, pruning: pd.DataFrame) -> str:
    config = results.config
    k1 = config.get_detection_k1(model)
    recorded = results.select_full_mix(model, "unpruned").reset_index(drop=True)
    answers = read_source(config.test).loc[recorded.question]
    answers = answers.assign(generated=recorded.generated.array, samples=recorded.samples.array)

    unpruned = select_rows(results, pruning)
    pruned = select_rows(results, pruning[pruning.paper == ""])
    features = extract_features(answers, unpruned, results.protected_source, depth=k1, lemmatizer=config.lemmatizer)
    ranks_after = compute_first_ranks(answers, features.new_words, pruned, k1, "nearest", config.lemmatizer)
    before = recorded.unstable & (features.first_rank <= k1)
    after = recorded.unstable & (np.array(ranks_after) <= k1)

    counts = recorded[["seed", "question"]].assign(before=before, change=after.astype(int) - before)
    change = estimate_ratio(counts, "change", "before")
    description = f"{before.sum()} flags, then {after.sum()}"
    return f"{description}; {change.scale(100).format(1)}%" if change else description


def main() -> None:
    results = Study().results
    for model in results.list_models("finetune", "lora"):
        print(results.get_label(model))
        print(f"  the sample: {describe_flag_counts(results, model, results.pruning[results.pruning.trained])}")
        print(f"  every row:  {describe_flag_counts(results, model, results.pruning)}")


if __name__ == "__main__":
    main()
