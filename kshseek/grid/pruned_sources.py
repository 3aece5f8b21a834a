"""Exporting an experiment's pruned sources, each in its original format."""

import warnings
from itertools import chain
from pathlib import Path

import pandas as pd

from kshseek.config import Config, Source
from kshseek.data import write_without
from kshseek.data.corpus import BUILTIN_PREFIX
from kshseek.files import format_spreadsheet_csv, hash_values, write_file
from kshseek.grid.inputs import Inputs
from kshseek.grid.runs import HELD_OUT
from kshseek.grid.splits import get_read_options, read_source
from kshseek.profiles import expand_path

SUMMARY_COLUMNS = ["Pruner", "File", "Rows in the source", "Left out by `where` or `rows`", "Pruned", "Written"]


def export_pruned_sources(inputs: Inputs, directory: Path) -> pd.DataFrame:
    """Write each pruner's version of each source, its list of removed rows, and summary.csv. Return the summary."""
    summary_rows: dict[str, list[tuple]] = {pruner: [] for pruner in inputs.pruner_names}
    for stem, source in _get_sources_by_stem(inputs.config).items():
        names = [name for name in inputs.sources if inputs.config.mix_file or _get_file_stem(name) == stem]
        rows = read_source(source)
        unselected_rows = rows.index.difference(_get_selected_rows(inputs, names))
        if len(unselected_rows) and not source.path.startswith(BUILTIN_PREFIX):
            message = f"{stem}: {len(unselected_rows):,} rows that `where` or `rows` left out are not in the export"
            warnings.warn(message, stacklevel=3)

        for pruner in inputs.pruner_names:
            removed = inputs.get_removed_rows(pruner)
            pruned_rows = removed.row[removed.source.isin(names)]
            dropped_rows = [*unselected_rows, *pruned_rows]
            path = _write_source(source, rows, dropped_rows, directory / pruner / stem)
            counts = (len(rows), len(unselected_rows), len(pruned_rows), len(rows) - len(dropped_rows))
            summary_rows[pruner].append((pruner, path.relative_to(directory.parent).as_posix(), *counts))

    for pruner in inputs.pruner_names:
        removed = inputs.get_removed_rows(pruner).drop(columns="position")
        if "shared_words" in removed:
            removed["shared_words"] = removed.shared_words.map(" ".join)
        write_file(directory / f"removed_by_{pruner}.csv", format_spreadsheet_csv(removed))
    summary = pd.DataFrame(chain.from_iterable(summary_rows.values()), columns=SUMMARY_COLUMNS)
    write_file(directory / "summary.csv", format_spreadsheet_csv(summary))
    return summary


def _get_selected_rows(inputs: Inputs, names: list[str]) -> pd.Index:
    """Return the row numbers of these sources, including the held-out questions, which the export keeps."""
    frames = [inputs.sources[name] for name in names]
    if inputs.in_domain in names and HELD_OUT in inputs.tests:
        frames.append(inputs.tests[HELD_OUT])
    return pd.concat(frames).index


def _write_source(source: Source, rows: pd.DataFrame, dropped_rows: list[int], path_stem: Path) -> Path:
    if source.path.startswith(BUILTIN_PREFIX):
        path = path_stem.with_suffix(".csv")
        write_file(path, rows.drop(dropped_rows).to_csv(index=False))
        return path
    return write_without(expand_path(source.path), dropped_rows, path_stem, **get_read_options(source))


def _get_sources_by_stem(config: Config) -> dict[str, Source]:
    if config.mix_file:
        return {"mix": config.mix_file}
    return {_get_file_stem(name): source for name, source in config.sources.items()}


def _get_file_stem(source_name: str) -> str:
    is_safe_file_name = source_name.replace("-", "_").isidentifier()
    return source_name if is_safe_file_name else f"source-{hash_values(source_name)[:6]}"
