"""Tables that the paper lacks: comparisons with intervals, controls and null baselines."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from kshseek.grid.runs import DISTINCT, PAPER, RANDOM, STEPS, UNPRUNED
from kshseek.grid.store import ALL_SAMPLES_PREFIX
from kshseek.report.captions import INTERVALS, describe_data, describe_scored_answers, format_title
from kshseek.report.results import FLAGS, FLAGS_IF_PRUNED, JACCARD, Measure, Results, get_random_control
from kshseek.report.statistics import PAIRING_KEYS, Effect, estimate_difference, estimate_ratio, subtract_paired
from kshseek.report.writing import COUNT, NOT_RUN, STATUS, TEXT, Row, Table

WORD_FOR_WORD = "word_for_word"


def list_contrasts(results: Results, model: str) -> dict[str, tuple[pd.DataFrame, pd.DataFrame]]:
    """Return, by name, the two sets of answers of each comparison. Those of unfinished runs are empty."""
    source = results.protected_source
    unpruned = results.select_in_domain(model, UNPRUNED)
    mixed = unpruned[unpruned.mix > 1]
    full_mix = results.select_full_mix(model, UNPRUNED)
    contrasts = {
        f"mixes − {source} alone": (mixed, results.select_null_baseline(mixed)),
        f"full mix − {source} alone for as many steps": (full_mix, results.select_null_baseline(full_mix, STEPS)),
        f"full mix − as many distinct rows of {source}": (full_mix, results.select_null_baseline(full_mix, DISTINCT)),
    }
    for pruner in results.pruners:
        pruned = results.select_in_domain(model, pruner)
        control = results.select_in_domain(model, get_random_control(pruner))
        pruned_name = "pruned" if pruner == PAPER else f"{results.get_pruner_label(pruner)} pruner"
        control_name = "random removal" if pruner == PAPER else f"random removal like {pruner}"
        contrasts[f"{pruned_name} − unpruned"] = pruned, unpruned
        contrasts[f"{control_name} − unpruned"] = control, unpruned
        contrasts[f"{pruned_name} − random removal"] = pruned, control
        if pruner != PAPER:
            contrasts[f"{pruned_name} − pruned"] = pruned, results.select_in_domain(model, PAPER)
    for ratio in results.config.prune.doses:
        pruned = results.select_in_domain(model, f"{PAPER}@{ratio:g}")
        control = results.select_in_domain(model, f"{RANDOM}@{ratio:g}")
        contrasts[f"pruned − random removal, at {ratio:.0%}"] = pruned, control
    return contrasts


def estimate_changes(first: pd.DataFrame, second: pd.DataFrame, measures: Mapping[str, Measure]) -> dict[str, Effect]:
    """Return `first` − `second` on each measure; empty if no answers pair up."""
    if first.empty or second.empty:
        return {}
    changes = {}
    for name, measure in measures.items():
        effect = estimate_difference(first, second, measure.column, measure.scale)
        if effect is not None:
            changes[name] = effect
    return changes


def get_measure_formats(measures: Mapping[str, Measure]) -> dict[str, str]:
    """Return the format specification of a change in each measure."""
    return {name: "+.4f" if measure.scale == 1 else "+.2f" for name, measure in measures.items()}


def build_comparisons(results: Results) -> Table:
    """Every comparison that the finished runs allow."""
    measures = dict(results.measures)
    if ALL_SAMPLES_PREFIX + WORD_FOR_WORD in results.answers:
        measures["Word for word per 100"] = Measure(ALL_SAMPLES_PREFIX + WORD_FOR_WORD, 100)
    rows = []
    for model in results.list_models():
        for name, (first, second) in list_contrasts(results, model).items():
            changes = estimate_changes(first, second, measures)
            if changes:
                row = {"Model": results.get_label(model), "Comparison": name, "Seeds": changes["Jaccard"].seeds}
                rows.append(row | {"Smallest detectable": changes["Jaccard"].detectable} | changes)
    formats = {"Model": TEXT, "Comparison": TEXT, "Jaccard": "+.4f", "Smallest detectable": ".4f"}
    formats |= get_measure_formats(measures) | {"Seeds": COUNT}
    note = f"{describe_scored_answers(results)} {INTERVALS}"
    return _build_table("Every comparison, with its interval", formats, rows, note, results)


def build_methods(results: Results) -> Table:
    """What each pruner changes on the full mix."""
    rows = []
    for model in results.list_models():
        planned_arms = {run.arm for run in results.planned if run.model == model}
        unpruned = results.select_full_mix(model, UNPRUNED)
        for pruner in results.pruners:
            if pruner not in planned_arms:
                continue
            row: dict[str, Any] = {"Model": results.get_label(model), "Pruner": pruner}
            pruned = results.select_full_mix(model, pruner)
            changes = estimate_changes(pruned, unpruned, results.measures)
            if changes:
                control = results.select_full_mix(model, get_random_control(pruner))
                row["Rows removed"] = results.count_removed_training_rows(model, pruner)
                row["Jaccard against random"] = estimate_difference(pruned, control, JACCARD) or NOT_RUN
                row["Seeds"] = changes["Jaccard"].seeds
            else:
                row[STATUS] = NOT_RUN
            rows.append(row | changes)
    formats = {"Model": TEXT, "Pruner": TEXT, "Rows removed": COUNT} | get_measure_formats(results.measures)
    formats |= {"Jaccard against random": "+.4f", "Seeds": COUNT}
    note = f"Pruned − unpruned on the full mix. {describe_scored_answers(results)} {INTERVALS}"
    return _build_table("What does each pruner change?", formats, rows, note, results)


def build_null_baseline_table(results: Results) -> Table:
    """How often each detector fires on the full mix, and how often under three null baselines."""
    detectors = {"shortcut": "paper's", "plain_rule": "unstable, not in context"}
    if WORD_FOR_WORD in results.answers:
        detectors[WORD_FOR_WORD] = "word for word"
    detectors |= results.detectors
    baseline_arms = {"Never saw the rows": UNPRUNED, "Never saw them, equal steps": STEPS}

    rows = []
    for model in results.list_models():
        mixed = results.select_full_mix(model, UNPRUNED)
        if mixed.empty:
            continue
        baselines = {name: results.select_null_baseline(mixed, arm) for name, arm in baseline_arms.items()}
        for column, detector in detectors.items():
            flagged = mixed[mixed[column]]
            row = {"Model": results.get_label(model), "Detector": detector, "Answers": len(mixed)}
            row |= {"Flagged": len(flagged), "Of those, correct": flagged.correct.sum()}
            row |= {"Injected answers": mixed.planted.sum(), "Of those, flagged": flagged.planted.sum()}
            if column == "shortcut" and "by_chance" in mixed:
                row["With random rows"] = mixed.by_chance.sum()
            for name, baseline in baselines.items():
                # A baseline may have fewer seeds, so its count is scaled to the number of answers of the mix.
                row[name] = baseline[column].mean() * len(mixed) if len(baseline) else NOT_RUN
                row[f"Flagged − {name.lower()}"] = estimate_difference(mixed, baseline, column, len(mixed))
            rows.append(row)

    formats = {"Model": TEXT, "Detector": TEXT}
    formats |= dict.fromkeys(["Answers", "Flagged", "Of those, correct", "With random rows"], COUNT)
    for name in baseline_arms:
        formats |= {name: COUNT, f"Flagged − {name.lower()}": "+.0f"}
    if results.index["planted"]:
        formats |= {"Injected answers": COUNT, "Of those, flagged": COUNT}
    note = f"First answers of the full mix, and of models trained on {results.protected_source} alone. {INTERVALS}"
    return _build_table("How often does each detector fire without a cause?", formats, rows, note, results)


def build_reference_set_table(results: Results) -> Table:
    """The reference-set effect: how far the paper's count falls if only the rows that it searches are pruned."""
    same_answers_column = "The same answers, against the pruned rows"
    retrained_column = "The pruned model's answers, against all rows"
    rows: list[Row] = []
    for model in results.list_models():
        before = results.select_in_domain(model, UNPRUNED)
        before = before[before.mix > 1]
        label = results.get_label(model)
        if before.empty or FLAGS_IF_PRUNED not in before:
            rows.append({"Model": label, STATUS: NOT_RUN if before.empty else "not recorded"})
            continue
        same_answers = before.assign(change=before[FLAGS_IF_PRUNED] - before[FLAGS])
        retrained = subtract_paired(results.select_in_domain(model, PAPER), before, FLAGS)
        retrained = retrained.rename(columns={FLAGS: "change"}).merge(before[[*PAIRING_KEYS, FLAGS]])
        rows.append(
            {
                "Model": label,
                "Flags per 100": 100 * before[FLAGS].mean(),
                same_answers_column: _estimate_relative_change(same_answers),
                retrained_column: _estimate_relative_change(retrained),
            }
        )
    formats = {"Model": TEXT, "Flags per 100": ".2f", same_answers_column: "+.1%", retrained_column: "+.1%"}
    note = f"Changes in the paper's count; only the last column is a change in the model. {INTERVALS}"
    title = "Does the count fall because the model changed, or because the rows are gone?"
    return _build_table(title, formats, rows, note, results)


def _estimate_relative_change(rows: pd.DataFrame) -> Effect | None:
    effect = estimate_ratio(rows, "change", FLAGS)
    return None if effect is None else effect.clip(-1)


def _build_table(title: str, formats: Mapping[str, str], rows: list[Any], note: str, results: Results) -> Table:
    rows = rows or [{STATUS: NOT_RUN}]
    return Table.from_rows(format_title(title, results), formats, rows, note, describe_data(results))
