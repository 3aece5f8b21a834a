"""How many of a mix's rows a model sees in a fixed number of steps."""

from kshseek.grid.runs import PAPER, UNPRUNED, Run
from kshseek.report.captions import describe_data, format_title
from kshseek.report.results import Results
from kshseek.report.writing import COUNT, Table


def build_exposure_table(results: Results) -> Table:
    """For each batch size and mix, the rows of the protected source and the pruned rows that training draws."""
    source = results.protected_source
    models_by_length: dict[tuple[int, int], list[str]] = {}
    for model in results.config.models:
        settings = results.config.get_train_settings(model)
        if settings.max_steps:
            models_by_length.setdefault((settings.max_steps, settings.batch_size), []).append(model)

    rows = []
    for (step_count, batch_size), models in models_by_length.items():
        for mix in range(1, results.source_count + 1):
            row: dict[str, float] = {"Steps": step_count, "Batch": batch_size, "Sources": mix}
            row |= _compute_expected_counts(results, mix, step_count * batch_size)
            rows.append(row | _get_recorded_counts(results, mix, models))

    columns = ["Steps", "Batch", "Sources", "Rows", f"{source} rows expected", f"{source} rows drawn"]
    columns += ["Pruned rows", "Pruned rows expected", "Pruned rows drawn"]
    title = format_title("Which rows does a model see?", results)
    note = "Expected: in batches that are drawn at random. Drawn: in the recorded runs of the first seed."
    return Table.from_rows(title, dict.fromkeys(columns, COUNT), rows, note, describe_data(results))


def _compute_expected_counts(results: Results, mix: int, drawn_count: int) -> dict[str, float]:
    assert results.pruning is not None
    rows = results.pruning[results.pruning.trained & results.pruning.source.isin(results.sources.index[:mix])]
    drawn_fraction = min(1, drawn_count / len(rows))
    pruned_count = (rows[PAPER] != "").sum()
    return {
        "Rows": len(rows),
        f"{results.protected_source} rows expected": drawn_fraction * (rows.source == results.protected_source).sum(),
        "Pruned rows": pruned_count,
        "Pruned rows expected": drawn_fraction * pruned_count,
    }


def _get_recorded_counts(results: Results, mix: int, models: list[str]) -> dict[str, float]:
    """Runs with the same seed and batch size draw the same rows, whatever the model and the arm."""
    source = results.protected_source
    counts = {}
    for model in models:
        for arm in (UNPRUNED, PAPER):
            record = results.records.get(Run(model, results.get_seed(model, 0), mix, arm))
            if record is not None:
                counts[f"{source} rows drawn"] = record.metadata["drawn"][source]
                if arm == PAPER:
                    counts["Pruned rows drawn"] = record.metadata["drawn_skipped"]
    return counts
