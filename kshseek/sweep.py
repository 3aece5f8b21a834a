"""Running an experiment at every combination of some settings' values."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from kshseek.directory import ExperimentDirectory, Overrides
from kshseek.errors import KshseekError
from kshseek.files import format_spreadsheet_csv
from kshseek.grid.executor import check_device, estimate_minutes, run_jobs
from kshseek.grid.inputs import create_sweep_inputs
from kshseek.grid.recording import Grid
from kshseek.grid.runs import Run
from kshseek.profiles import flatten_overrides, load_config
from kshseek.report.results import Results
from kshseek.report.sweep_plot import build_sweep_frame, plot_sweep
from kshseek.report.writing import RenderedFigure


@dataclass(frozen=True)
class Sweep:
    """A sweep's result. It displays as `figure`; `data` has a row for each point, model, arm and measure."""

    data: pd.DataFrame
    figure: RenderedFigure

    def to_files(self) -> dict[str, str | bytes]:
        return {"sweep.csv": format_spreadsheet_csv(self.data), **self.figure.to_files()}

    def __repr__(self) -> str:
        return repr(self.figure)

    def _repr_png_(self) -> Any:
        return self.figure._repr_png_()


def list_points(settings: Mapping[str, Iterable[Any]]) -> list[Overrides]:
    """Return every combination of the settings' values."""
    values_by_name = flatten_overrides(settings)
    if not values_by_name or not all(isinstance(values, list) and values for values in values_by_name.values()):
        raise KshseekError('A sweep needs a list of values for each setting, as in {"prune.k1": [5, 20, 50]}')
    return [dict(zip(values_by_name, values, strict=True)) for values in itertools.product(*values_by_name.values())]


def run_sweep(directory: ExperimentDirectory, overrides: Overrides, settings: Mapping[str, Iterable[Any]]) -> Sweep:
    """Run the full mix at each point. All points share one training sample, and so their unpruned runs."""
    points = list_points(settings)
    fixed_overrides = {name: value for name, value in overrides.items() if name not in points[0]}
    configs = [load_config(directory.profile, fixed_overrides | point) for point in points]
    grids = [Grid(inputs, directory.list_record_directories()) for inputs in create_sweep_inputs(configs)]

    if jobs := [job for grid in grids for job in grid.list_pending_jobs(_list_full_mix_runs(grid))]:
        check_device(configs[0], estimate_minutes(jobs))
        list(run_jobs(jobs, grids[0].inputs.store))
    results = []
    for grid in grids:
        list(grid.record_runs(_list_full_mix_runs(grid)))
        index = grid.build_index(directory.profile, fixed_overrides)
        results.append(Results.from_records(index, grid.get_run_records()))
    frame = build_sweep_frame(list(zip(points, results, strict=True)))
    return Sweep(frame, plot_sweep(frame, results[0]))


def _list_full_mix_runs(grid: Grid) -> list[Run]:
    return [run for run in grid.runs if run.mix == len(grid.inputs.sources)]
