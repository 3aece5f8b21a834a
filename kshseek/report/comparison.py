"""Two experiments side by side: the settings in which they differ, and their results."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from kshseek.grid.runs import RELATED
from kshseek.report.captions import INTERVALS, describe_data, format_title
from kshseek.report.results import Results
from kshseek.report.statistics import estimate_difference
from kshseek.report.writing import NOT_RUN, STATUS, TEXT, Table

_COLUMNS = {"Setting", "Model", "Arm", "Measure", "Difference", STATUS}


@dataclass(frozen=True, repr=False)
class ExperimentComparison:
    """Displays as two tables: `settings` and `results`."""

    settings: Table
    results: Table

    def __repr__(self) -> str:
        return f"{self.settings.to_text()}\n\n{self.results.to_text()}"

    def _repr_html_(self) -> str:
        return self.settings._repr_html_() + self.results._repr_html_()


def compare_experiments(
    first: Results, second: Results, names: tuple[str, str] = ("first", "second")
) -> ExperimentComparison:
    """Compare two experiments' settings, and their results on the full mix.

    Parameters
    ----------
    first, second
        The experiments' records. Models are matched by their key in the config.
    names
        Column headings for the two experiments.

    Returns
    -------
    ExperimentComparison
        The difference has a paired interval if both experiments asked the same questions with a common seed.
    """
    if names[0] == names[1] or _COLUMNS.intersection(names):
        names = f"first: {names[0]}", f"second: {names[1]}"
    return ExperimentComparison(_compare_settings(first, second, names), _compare_results(first, second, names))


def _compare_settings(first: Results, second: Results, names: tuple[str, str]) -> Table:
    first_settings = _flatten_settings(first.config.to_dict())
    second_settings = _flatten_settings(second.config.to_dict())
    rows = []
    for name in first_settings | second_settings:
        values = first_settings.get(name), second_settings.get(name)
        if values[0] != values[1]:
            rows.append([name, *("not set" if value is None else str(value) for value in values)])
    note = "" if rows else "The settings are the same."
    return Table("Settings that differ", pd.DataFrame(rows, columns=["Setting", *names]), note)


def _flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, Mapping):
            flat |= _flatten_settings(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def _compare_results(first: Results, second: Results, names: tuple[str, str]) -> Table:
    experiments = dict(zip(names, (first, second), strict=True))
    is_paired = _identify_questions(first) == _identify_questions(second)
    labels: dict[tuple[str, str], list[str]] = {}
    for results in experiments.values():
        for run in results.records:
            if run.mix == results.source_count:
                labels.setdefault((run.model, run.arm), []).append(results.get_label(run.model))
    models = list(dict.fromkeys(model for model, _ in labels))

    rows = []
    for model, arm in sorted(labels, key=lambda key: models.index(key[0])):
        answers = {name: _select_related(results, model, arm) for name, results in experiments.items()}
        first_answers, second_answers = answers.values()
        for measure_name, measure in first.measures.items():
            if measure_name not in second.measures:
                continue
            row: dict[str, Any] = {"Model": " / ".join(dict.fromkeys(labels[model, arm])), "Arm": arm}
            row["Measure"] = measure_name
            for name, selected in answers.items():
                row[name] = selected[measure.column].mean() * measure.scale if len(selected) else NOT_RUN
            if is_paired:
                row["Difference"] = estimate_difference(second_answers, first_answers, measure.column, measure.scale)
            rows.append(row)

    formats = {"Model": TEXT, "Arm": TEXT, "Measure": TEXT} | dict.fromkeys(names, ".3f") | {"Difference": "+.3f"}
    note = "The experiments differ in their questions or scoring, so no difference is estimated."
    if is_paired:
        note = f"The difference is {names[1]} − {names[0]}, on their common seeds. {INTERVALS}"
    title = "Results on the full mix, related questions"
    provenance = " ".join(
        f"{format_title(name, results)}: {describe_data(results)}" for name, results in experiments.items()
    )
    return Table.from_rows(title, formats, rows or [{STATUS: NOT_RUN}], note, provenance)


def _identify_questions(results: Results) -> tuple[Any, ...]:
    """Return a value that is equal for two experiments whose answers can be paired."""
    return results.config.test, set(results.related.question), results.scored_answer_count == 1


def _select_related(results: Results, model: str, arm: str) -> pd.DataFrame:
    rows = results.select_full_mix(model, arm)
    return rows[rows.test == RELATED].drop(columns="mix")
