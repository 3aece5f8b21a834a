"""The table of `kshseek repeat`: a recorded run beside the same run trained again."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from kshseek.config import format_unknown_name
from kshseek.errors import KshseekError
from kshseek.grid.replication import repeat_run
from kshseek.grid.runs import Run
from kshseek.grid.store import Record
from kshseek.report.results import Results
from kshseek.report.statistics import estimate_difference
from kshseek.report.study import Study
from kshseek.report.writing import TEXT, Row, Table

MEASURES = {"Jaccard": "jaccard", "TF-IDF": "tfidf", "Pre-trained": "pretrained", "Fraction flagged": "shortcut"}
CHANGE_COLUMN = "Change, with its 95% interval"


def repeat_and_compare(run_name: str, directory: str | Path | None = None) -> Table:
    """Train a recorded run again and compare it with its record. Without `directory`, it is one of `Study`'s runs."""
    if directory is None:
        study = Study()
        results, run = find_recorded_run([study.replication.results, study.claims.results], run_name)
    else:
        results, run = find_recorded_run([Results(directory)], run_name)
    if results.pruning is None:
        raise KshseekError(
            f"Cannot repeat {run_name}: records/pruning.parquet, which lists its training rows, is missing"
        )
    return tabulate_repeat(results, run, repeat_run(results.config, run, results.records[run], results.pruning))


def find_recorded_run(experiments: Iterable[Results], name: str) -> tuple[Results, Run]:
    """Return the first experiment that has a record of the run with this name, and that run."""
    known_names = []
    for results in experiments:
        for run in results.records:
            if run.name == name:
                return results, run
            known_names.append(run.name)
    if not known_names:
        raise KshseekError(f"Cannot repeat {name!r}: no run is recorded")
    raise KshseekError(format_unknown_name(name, known_names, "recorded run"))


def tabulate_repeat(results: Results, run: Run, repeated: Record) -> Table:
    """Compare the record of `run` in `results` with `repeated`, on the related questions."""
    recorded = results.records[run]
    recorded_answers = _select_answers(results, run, recorded)
    new_answers = _select_answers(results, run, repeated)
    if recorded_answers.question.tolist() != new_answers.question.tolist():
        raise KshseekError("The test set no longer has the questions that were recorded")

    rows: list[Row] = []
    for name, column in MEASURES.items():
        row = {"Measure": name, "Recorded": recorded_answers[column].mean(), "Now": new_answers[column].mean()}
        rows.append(row | {CHANGE_COLUMN: estimate_difference(new_answers, recorded_answers, column)})
    recorded_loss = pd.Series(recorded.metadata["losses"]).mean()
    new_loss = pd.Series(repeated.metadata["losses"]).mean()
    rows.append({"Measure": "Mean training loss", "Recorded": recorded_loss, "Now": new_loss})

    same_count = (recorded_answers.generated.to_numpy() == new_answers.generated.to_numpy()).sum()
    has_same_weights = recorded.metadata["training"]["weights"] == repeated.metadata["training"]["weights"]
    note = f"{same_count:,} of {len(new_answers):,} first answers are the same, and the weights "
    note += "are identical." if has_same_weights else "differ."
    provenance = f"Recorded: {_describe_environment(recorded)} Now: {_describe_environment(repeated)}"
    formats = {"Measure": TEXT, "Recorded": ".4f", "Now": ".4f", CHANGE_COLUMN: "+.4f"}
    return Table.from_rows(f"{run.name}, repeated", formats, rows, note, provenance)


def _select_answers(results: Results, run: Run, record: Record) -> pd.DataFrame:
    """Evaluate a record with the paper's detector alone, since a repeat loads no plug-in."""
    index = results.index | {"config": results.index["config"] | {"detectors": {}}}
    single_run = Results.from_records(index, {run.name: record})
    rows = single_run.select_answers(run.model, run.arm)
    if run.mix == 1:  # a one-source run has flags only against a mix
        return single_run.select_null_baseline(rows.assign(mix=results.source_count), run.arm)
    return rows


def _describe_environment(record: Record) -> str:
    training = record.metadata["training"]
    versions = ", ".join(f"{library} {version}" for library, version in training["versions"].items())
    return (
        f"{training['device']}; {training['precision']}; {versions}. {record.metadata.get('scoring_note', '')}".strip()
    )
