"""Titles and captions: which data a table or figure shows, and what its intervals cover."""

from collections.abc import Mapping
from typing import Any

from kshseek.grid.runs import HELD_OUT, RELATED
from kshseek.report.results import Results
from kshseek.report.statistics import MIN_SEEDS

ONE_SEED_INTERVALS = "95% intervals cover the choice of questions, not training noise (one seed)."
INTERVALS = f"95% intervals cover questions and seeds (training noise only from {MIN_SEEDS} seeds)."
# Sections of the config that affect neither the sources nor their pruning.
_RUN_SECTIONS = ("models", "seeds", "mixes", "controls", "encoder", "train", "generate", "detect", "detectors")


def format_title(title: str, results: Results) -> str:
    """Append whether the data is real or synthetic."""
    kind = "synthetic" if results.index["synthetic"] else "real"
    return f"{title} ({kind} data)"


def describe_data(results: Results, *, depends_on_runs: bool = True) -> str:
    """Return a caption's data line: the experiment, its size, and every setting that differs from its profile."""
    trained_count = results.sources.trained.sum()
    total_count = results.sources.rows.sum()
    size = f"{trained_count:,}"
    if trained_count < total_count:
        size += f" of {total_count:,}"
    if results.config.train.max_steps:
        size = f"batches drawn from {size}"
    clauses = [f"{results.name}: trained on {size} rows"]
    if results.data_note:
        clauses.append(results.data_note)
    for kind, function in results.replacements.items():
        if depends_on_runs or kind == "pruner":
            clauses.append(f"the paper's {kind} is replaced by {function}")
    sentences = ["; ".join(clauses) + "."]

    overrides = _filter_overrides(results.index["edits"] | results.applied_overrides, depends_on_runs)
    if overrides:
        sentences.append(f"With {format_overrides(overrides)}.")
    ignored_overrides = _filter_overrides(results.ignored_overrides, depends_on_runs)
    if ignored_overrides:
        sentences.append(f"Not applied, as it needs new runs: {', '.join(ignored_overrides)}.")
    return " ".join(sentences)


def describe_scored_answers(results: Results) -> str:
    """Return how many answers of each run enter a comparison of arms."""
    question_count = results.index["tests"][RELATED] + results.index["tests"].get(HELD_OUT, 0)
    if results.scored_answer_count == 1:
        return f"The first answer to each of {question_count:,} questions."
    return f"{results.scored_answer_count} answers to each of up to {question_count:,} questions."


def format_overrides(overrides: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in overrides.items())


def _filter_overrides(overrides: Mapping[str, Any], depends_on_runs: bool) -> dict[str, Any]:
    irrelevant_sections = {"decimals", "crossover"}
    if not depends_on_runs:
        irrelevant_sections.update(_RUN_SECTIONS)
    return {name: value for name, value in overrides.items() if name.partition(".")[0] not in irrelevant_sections}
