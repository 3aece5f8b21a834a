"""Reads the records of an experiment or a crossover, and converts formats 1 and 2 to the current format.

No other module of `report` knows the earlier formats.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from kshseek.config import Config, validate_settings
from kshseek.errors import KshseekError
from kshseek.grid.runs import CONFLICT, Run
from kshseek.grid.store import ALL_SAMPLES_PREFIX, Record, check_format, read_record
from kshseek.methods.algorithm_2 import apply_algorithm_2

Index = dict[str, Any]
IndexKind = Literal["experiment", "crossover"]

CURRENT_FORMAT = 3
PRUNING, DECIMALS = "pruning", "decimals"


def read_index(records_directory: Path, expected_kind: IndexKind = "experiment") -> Index:
    """Return the directory's index.json in the current format. An index of the other kind is an error."""
    return _migrate_index(_read_stored_index(records_directory, expected_kind))


def read_experiment(records_directory: Path) -> tuple[Index, dict[str, Record]]:
    """Return the index and the existing records by file stem, all in the current format."""
    stored_index = _read_stored_index(records_directory, "experiment")
    records = {}
    for name, expected_key in _list_expected_keys(stored_index).items():
        record = read_record(records_directory / f"{name}.parquet")
        if record is None:
            continue
        # Formats 1 and 2 left records of other settings in the directory, and identified them by their key.
        if expected_key is None or record.metadata["key"] == expected_key:
            records[name] = migrate_record(record)
    return _migrate_index(stored_index), records


def parse_run(entry: Mapping[str, Any]) -> Run:
    """Return the run that an entry of the index's `runs` describes."""
    return Run(entry["model"], entry["seed"], entry["mix"], entry["arm"])


def migrate_record(record: Record) -> Record:
    """Return a run's, the pruning or the decimals record in the current format."""
    rows = record.rows
    metadata = dict(record.metadata)
    if metadata["format"] >= CURRENT_FORMAT:
        return record
    if metadata["format"] == 1 and "distances" in rows:
        rows = _add_all_samples_columns(rows)
        metadata["scoring_note"] = "The record was scored by kshseek 0.1.0."
    if "reply" in rows:
        rows = rows.assign(log_likelihood_first=np.nan, log_likelihood_second=np.nan)
    metadata.pop("exact", None)
    metadata["format"] = CURRENT_FORMAT
    return Record(rows, metadata)


def _read_stored_index(records_directory: Path, expected_kind: IndexKind) -> Index:
    path = records_directory / "index.json"
    try:
        index = json.loads(path.read_text(encoding="utf-8"))
        format_version = index["format"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise KshseekError(
            f"{records_directory.parent} holds no readable records/index.json ({type(error).__name__})"
        ) from None
    check_format(format_version, path)
    actual_kind = "crossover" if "twins" in index else "experiment"
    if actual_kind != expected_kind:
        raise KshseekError(
            f"{records_directory.parent} holds {actual_kind} records, but {expected_kind} records are required. "
            "`kshseek tables DIRECTORY` rebuilds the tables of either kind."
        )
    return index


def _list_expected_keys(stored_index: Index) -> dict[str, str | None]:
    keys = {parse_run(entry).name: entry.get("key") for entry in stored_index["runs"]}
    for name in (PRUNING, DECIMALS):
        keys[name] = stored_index.get("keys", {}).get(name)
    return keys


def _migrate_index(stored_index: Index) -> Index:
    if stored_index["format"] >= CURRENT_FORMAT:
        return stored_index
    index: Index = stored_index | {"format": CURRENT_FORMAT, "config": _migrate_config(stored_index["config"])}
    if "runs" in index:  # a crossover's index keeps its keys, which are its file names
        index["runs"] = [parse_run(entry)._asdict() for entry in stored_index["runs"]]
        index["data_hash"] = None
        index.pop("keys", None)
    if stored_index["format"] == 1:  # its conflict pruner was another method, which removed rows up to a quota
        index["pruner_labels"] = {CONFLICT: "quota-filling conflict"}
    return index


def _migrate_config(config: dict[str, Any]) -> dict[str, Any]:
    decimals = dict(config.get("decimals", {}))
    if decimals.get("key_variable") == "OPENAI_API_KEY":  # the default of formats 1 and 2, not a user's choice
        decimals["key_variable"] = None
    return validate_settings(Config, **config | {"decimals": decimals}).to_dict()


def _add_all_samples_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Format 1 scored only the first answer to a question, so that answer stands for all samples."""
    columns: dict[str, Any] = {"strength": np.nan}
    for name in ("jaccard", "planted", "confirmed", *rows.filter(regex="^detector:")):
        columns[ALL_SAMPLES_PREFIX + name] = rows[name].astype(float)
    instability = apply_algorithm_2(rows, 0, 0).instability.where(rows.applicable)
    columns["instabilities"] = [[value] for value in instability]
    columns["ranks"] = [[rank] for rank in rows.first_rank]
    return pd.concat([rows, pd.DataFrame(columns, index=rows.index)], axis=1)
