"""A config's runs with their estimated costs. A Hub data set is downloaded only if the config omits its `rows`."""

import re
from pathlib import Path

import pandas as pd

from kshseek.config import Config, Source
from kshseek.data.corpus import BUILTIN_PREFIX
from kshseek.grid.costs import (
    TYPICAL_ROW,
    DataSize,
    estimate_cost,
    get_model_size,
    measure_data_size,
    sum_data_sizes,
)
from kshseek.grid.executor import format_duration
from kshseek.grid.inputs import Inputs
from kshseek.grid.runs import DISTINCT, HELD_OUT, PAPER, UNPRUNED, compute_step_count, list_runs, list_test_sets
from kshseek.grid.splits import read_test_set
from kshseek.profiles import expand_path

MACHINE_NAMES = {"cpu": "this CPU", "cuda": "one 24 GB GPU"}


def plan_runs(config: Config, pattern: re.Pattern[str] | None = None) -> pd.DataFrame:
    """Return a row for each run whose name matches: its size, its minutes on a CPU and a GPU, and its peak memory."""
    source_sizes = _estimate_source_sizes(config)
    full_mix_row_count = sum_data_sizes(source_sizes).row_count
    test_sizes = {HELD_OUT: source_sizes[0].resize(config.wide_questions or 0)}
    for name, source in config.get_test_sources().items():
        test_sizes[name] = _estimate_hub_size(source) or measure_data_size(read_test_set(source))

    rows = []
    for run in list_runs(config, len(source_sizes)):
        if pattern and not pattern.search(run.name):
            continue
        if run.arm == DISTINCT:
            training_size = source_sizes[0].resize(full_mix_row_count)
        else:
            training_size = sum_data_sizes(source_sizes[: run.mix])
        test_size = sum_data_sizes(test_sizes[name] for name in list_test_sets(config, run, len(source_sizes)))
        spec = config.get_model_spec(run.model)
        train_settings = config.get_train_settings(run.model)
        generate_settings = config.get_generate_settings(run.model)
        step_count = compute_step_count(config, run, full_mix_row_count)
        cost = estimate_cost(spec, train_settings, generate_settings, training_size, test_size, step_count)

        row = run._asdict()
        row["size"] = f"{get_model_size(spec).parameter_count / 1e6:,.0f}M"
        row["rows"] = training_size.row_count
        row["questions"] = test_size.row_count
        for device, machine_name in MACHINE_NAMES.items():
            row[f"minutes, {machine_name}"] = cost.estimate_minutes(train_settings.precision, device)
        row["GB"] = cost.gigabytes
        rows.append(row)
    return pd.DataFrame(rows)


def summarize_plan(runs: pd.DataFrame) -> str:
    """Describe the totals of `plan_runs`."""
    paper_count = runs.arm.isin([UNPRUNED, PAPER]).sum()
    durations = [f"{format_duration(sum_minutes(device, runs))} on {name}" for device, name in MACHINE_NAMES.items()]
    return (
        f"{len(runs)} runs ({paper_count} of the paper's grid, {len(runs) - paper_count} controls): "
        f"{', or '.join(durations)}; at most {runs.GB.max():.0f} GB a run.\n"
        "The CPU's speed was measured just now, and the GPU's is assumed. Estimates are for an empty store."
    )


def sum_minutes(device: str, runs: pd.DataFrame) -> float:
    """Return the total minutes of `plan_runs` on a device. Any device but "cpu" counts as the assumed GPU."""
    machine_name = MACHINE_NAMES["cpu" if device == "cpu" else "cuda"]
    return runs[f"minutes, {machine_name}"].sum()


def _estimate_source_sizes(config: Config) -> list[DataSize]:
    """Return the size of each source's training sample, with the in-domain source first."""
    sizes = list(filter(None, map(_estimate_hub_size, config.sources.values())))
    is_first_in_domain = config.prune.protect in ("first", None)
    if config.mix_file or len(sizes) < len(config.sources) or not is_first_in_domain:
        sizes = [measure_data_size(rows) for rows in Inputs(config).sources.values()]

    sample_sizes = []
    for position, size in enumerate(sizes):
        max_rows = config.protected_rows if position == 0 else config.foreign_rows
        sample_sizes.append(size.resize(min(size.row_count, max_rows or size.row_count)))
    return sample_sizes


def _estimate_hub_size(source: Source) -> DataSize | None:
    """Return the typical size of a Hub data set's `rows`, or None if the source has to be read."""
    if not source.rows or source.path.startswith(BUILTIN_PREFIX) or Path(expand_path(source.path)).exists():
        return None
    return TYPICAL_ROW.resize(source.rows)
