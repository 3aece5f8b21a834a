"""`kshseek crossover`: running a config's crossover into its own directory."""

import json
import re
from pathlib import Path

from filelock import FileLock, Timeout

from kshseek.config import Config
from kshseek.crossover.results import CrossoverResults
from kshseek.crossover.trials import CrossoverGrid
from kshseek.errors import KshseekError
from kshseek.files import hash_values, write_file
from kshseek.grid.executor import check_device, estimate_minutes, format_duration, get_machine
from kshseek.grid.store import write_record


def run_crossover(
    config: Config, profile_name: str, output_directory: Path, pattern: re.Pattern[str]
) -> CrossoverResults:
    """Train and evaluate the paired runs whose names match `pattern`, and write the records, tables and figure.

    Records are named by their cache keys and earlier indexes are kept, so that new settings overwrite no record.
    """
    crossover = CrossoverGrid(config)
    runs = [run for run in crossover.runs if pattern.search(run.name)]
    if not runs:
        raise KshseekError(f"--match: no model has such a name; the first is {crossover.runs[0].name}")
    pending_jobs = crossover.list_pending_jobs(runs)
    if pending_jobs:
        minutes = estimate_minutes(pending_jobs)
        check_device(config, minutes)
        duration = format_duration(minutes)
        print(f"{len(pending_jobs)} models to train: {duration} on {get_machine().description}", flush=True)

    try:
        acquired_lock = FileLock(output_directory / ".run.lock").acquire(timeout=1)
    except Timeout:
        message = f"A crossover is running in {output_directory}. Wait for it, or name another --experiment."
        raise KshseekError(message) from None
    with acquired_lock:
        records_directory = output_directory / "records"
        _write_index(records_directory, json.dumps(crossover.build_index(Path(profile_name).stem), indent=1) + "\n")
        try:
            for record in crossover.record_runs(runs):
                write_record(records_directory / f"{record.metadata['key']}.parquet", record)
        finally:  # after an interruption too, the tables must agree with the new index
            results = CrossoverResults(output_directory)
            results.write_all(output_directory)
    return results


def is_crossover(directory: Path) -> bool:
    """Return whether a directory holds a crossover's records, as opposed to an experiment's or none."""
    try:
        return "twins" in json.loads((directory / "records" / "index.json").read_bytes())
    except OSError, ValueError, TypeError:
        return False


def _write_index(records_directory: Path, content: str) -> None:
    path = records_directory / "index.json"
    if path.exists():
        earlier_content = path.read_text(encoding="utf-8")
        if earlier_content != content:
            write_file(records_directory / f"index-{hash_values(earlier_content)}.json", earlier_content)
    write_file(path, content)
