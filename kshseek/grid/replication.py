"""Training a recorded run again, for `kshseek repeat`."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from kshseek.config import Config, Precision
from kshseek.errors import KshseekError
from kshseek.grid.evaluation import evaluate_run
from kshseek.grid.executor import estimate_minutes, format_duration, get_machine, resolve_model
from kshseek.grid.inputs import Inputs
from kshseek.grid.jobs import Job
from kshseek.grid.recording import create_job
from kshseek.grid.runs import PAPER, RELATED, Run
from kshseek.grid.store import FORMAT, Record, Store
from kshseek.progress import log_status


def repeat_run(config: Config, run: Run, recorded: Record, pruning: pd.DataFrame | None) -> Record:
    """Train a recorded run again in an empty store, and evaluate it on the related test set.

    The training sample and the removed rows come from the records. No plug-in is loaded, since the records may be
    someone else's.

    Parameters
    ----------
    config : Config
        The recorded experiment's settings.
    run : Run
    recorded : Record
        The run's record.
    pruning : DataFrame or None
        The rows of the experiment's pruning record.

    Returns
    -------
    Record
        A new record, without the columns of custom detectors.
    """
    if pruning is None:
        raise KshseekError("The experiment has no records/pruning.parquet, which lists the rows that it trained on")
    inputs = RecordedInputs(config, pruning)

    model = resolve_model(config, run.model)
    recorded_precision: Precision = "bf16" if recorded.metadata["training"]["precision"] == "bfloat16" else "fp32"
    settings = model.train_settings.model_copy(update={"precision": get_machine().precisions[recorded_precision]})
    job = create_job(inputs, run, model._replace(train_settings=settings))
    job = replace(job, test_sets={RELATED: job.test_sets[RELATED]})
    _check_job_matches_record(job, recorded)

    log_status(f"Training {run.name} again: {format_duration(estimate_minutes([job]))} on {get_machine().description}")
    with TemporaryDirectory() as store_directory:
        result = job.execute(Store(Path(store_directory)))
    rows, metadata = evaluate_run(inputs, run, job, result, baseline=None)
    return Record(rows, {"format": FORMAT} | metadata)


class RecordedInputs(Inputs):
    """Inputs with the held-out questions, training sample and removed rows of a pruning record."""

    def __init__(self, config: Config, pruning: pd.DataFrame) -> None:
        self._pruning = pruning.assign(position=pruning.groupby("source").cumcount())
        self._plugin_pruners = config.pruners
        super().__init__(config.model_copy(update={"pruners": {}, "detectors": {}}))
        for name, rows in self.sources.items():
            if rows.index.tolist() != pruning.row[pruning.source == name].tolist():
                raise KshseekError(f"The source {name!r} no longer has the rows that were recorded")

    @cached_property
    def sample_positions(self) -> dict[str, np.ndarray]:
        trained = self._pruning[self._pruning.trained]
        return {name: trained.position[trained.source == name].to_numpy() for name in self.sources}

    def get_removed_rows(self, pruner: str = PAPER, budget: float | None = None) -> pd.DataFrame:
        if budget is None:
            return self._pruning[self._pruning[pruner] != ""]
        if pruner in self._plugin_pruners:
            raise KshseekError(
                f"The removals at a budget of {budget:g} are not recorded, and repeating a run does not load the "
                f"plug-in {self._plugin_pruners[pruner].function} that chose them"
            )
        return super().get_removed_rows(pruner, budget)

    def _select_held_out_questions(self, count: int) -> pd.DataFrame:
        recorded_rows = self._pruning.row[self._pruning.source == self.in_domain]
        return self.sources[self.in_domain].drop(recorded_rows, errors="ignore")


def _check_job_matches_record(job: Job, recorded: Record) -> None:
    recorded_questions = recorded.rows.question[recorded.rows.test == RELATED].unique()
    if job.test_sets[RELATED].index.tolist() != recorded_questions.tolist():
        raise KshseekError("The test set no longer has the questions that were recorded")
    if len(job.skipped_rows) != recorded.metadata["skipped"]:
        raise KshseekError(
            f"The run would remove {len(job.skipped_rows)} rows, but its record removed {recorded.metadata['skipped']}"
        )
