"""`Grid`: from a config's inputs to its records, computing only those that are not cached."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from kshseek.data.corpus import BUILTIN_PREFIX
from kshseek.data.sources import hash_rows, select_model_columns
from kshseek.files import hash_values
from kshseek.grid.code_hashes import get_code_hash
from kshseek.grid.decimals import compare_decimals, hash_local_models
from kshseek.grid.evaluation import evaluate_run, get_search_depth
from kshseek.grid.executor import check_device, estimate_minutes, resolve_model, run_jobs
from kshseek.grid.inputs import Inputs, hash_frame
from kshseek.grid.jobs import Job, JobResult, ResolvedModel
from kshseek.grid.runs import DISTINCT, PAPER, UNPRUNED, Run, compute_step_count, list_runs, list_test_sets
from kshseek.grid.store import FORMAT, Record, read_record
from kshseek.lm import hub
from kshseek.methods.algorithm_1 import tally_neighbors
from kshseek.methods.sparse_index import TFIDF, get_index
from kshseek.text.similarities import load_encoder
lazy from kshseek.lm.model import check_model

# The two records that belong to no run. The others have their run's name.
PRUNING = "pruning"
DECIMALS = "decimals"


class Grid:
    """The runs of one config, and their records.

    Creating a grid runs the pruners. Its index and its pruning record need neither torch nor the Hub.

    Parameters
    ----------
    inputs : Inputs
    record_directories : sequence of Path
        Directories of earlier records. A record there is reused if its cache key is the current one.
    """

    def __init__(self, inputs: Inputs, record_directories: Sequence[Path] = ()) -> None:
        self.inputs = inputs
        self.config = inputs.config
        self.store = inputs.store
        self.record_directories = record_directories
        self.runs = list_runs(self.config, len(inputs.sources))
        for run in self.runs:  # a faulty pruner or control fails here, before anything is saved or trained
            inputs.get_run_sources(run)
            inputs.list_skipped_rows(run)
        self._checked_models: set[str] = set()

    def build_index(self, profile: str, overrides: dict[str, Any]) -> dict[str, Any]:
        """Return the content of records/index.json: all that a report needs besides the records."""
        inputs = self.inputs
        sources = []
        for name, rows in inputs.sources.items():
            trained_count = len(inputs.sample_positions[name])
            blank_count = rows.attrs.get("blank_rows", 0)
            sources.append({"name": name, "rows": len(rows), "trained": trained_count, "blank": blank_count})
        index = {
            "format": FORMAT,
            "profile": Path(profile).stem,
            "edits": overrides,
            "config": self.config.to_dict(),
            "synthetic": any(source.path.startswith(BUILTIN_PREFIX) for source in self.config.sources.values()),
            "planted": inputs.injected_examples is not None,
            "protect": inputs.protect,
            "sources": sources,
            "tests": {name: len(rows) for name, rows in inputs.tests.items()},
            "runs": [run._asdict() for run in self.runs],
            "data_hash": inputs.data_hash,
        }
        return json.loads(json.dumps(index))  # equal to the index that is read back from its file

    # Running

    def record_runs(self, runs: Iterable[Run]) -> Iterator[tuple[Run, Record]]:
        """Train, answer and evaluate those of `runs` that have no record, with their baselines. Yield each new one."""
        missing_runs = self.list_missing_runs(runs)
        pending_jobs = self.list_pending_jobs(missing_runs)
        if pending_jobs:
            check_device(self.config, estimate_minutes(pending_jobs))
            self.check_models(missing_runs)
        yield from self._evaluate_finished_runs(missing_runs)
        for _ in run_jobs(pending_jobs, self.store):
            yield from self._evaluate_finished_runs(missing_runs)

    def list_missing_runs(self, runs: Iterable[Run]) -> list[Run]:
        """List those of `runs` and their baselines that have no record, with each baseline before its mixes."""
        required_runs = set()
        for run in runs:
            required_runs.add(run)
            if self._needs_baseline(run):
                required_runs.add(run.baseline)
        records = self.get_run_records()
        return [run for run in self.runs if run in required_runs and run.name not in records]

    def list_pending_jobs(self, runs: Iterable[Run]) -> list[Job]:
        """List the jobs that `record_runs` would execute."""
        jobs = [self.jobs[run] for run in self.list_missing_runs(runs)]
        return [job for job in jobs if job.load_result(self.store) is None]

    def check_models(self, runs: Iterable[Run]) -> None:
        """Raise an error now, not hours into the grid, if the encoder or a model that `runs` need cannot load."""
        load_encoder(self.config.encoder)
        for run in self.list_missing_runs(runs):
            if run.model not in self._checked_models:
                model = self.jobs[run].model
                check_model(model.spec, model.train_settings)
                self._checked_models.add(run.model)

    @cached_property
    def jobs(self) -> dict[Run, Job]:
        models = {name: resolve_model(self.config, name) for name in self.config.models}
        return {run: create_job(self.inputs, run, models[run.model]) for run in self.runs}

    def _needs_baseline(self, run: Run) -> bool:
        return run.mix > 1 and self.config.needs_baseline

    def _evaluate_finished_runs(self, runs: list[Run]) -> Iterator[tuple[Run, Record]]:
        for run in runs:
            is_waiting_for_baseline = self._needs_baseline(run) and run.baseline.name not in self._run_records
            if run.name in self._run_records or is_waiting_for_baseline:
                continue
            result = self.jobs[run].load_result(self.store)
            if result is not None:
                evaluate = partial(self._evaluate_run, run, result)
                self._run_records[run.name] = self.store.get_or_compute("records", self._run_keys[run.name], evaluate)
                yield run, self._run_records[run.name]

    def _evaluate_run(self, run: Run, result: JobResult) -> Record:
        baseline = self._run_records[run.baseline.name] if self._needs_baseline(run) else None
        rows, metadata = evaluate_run(self.inputs, run, self.jobs[run], result, baseline)
        return Record(rows, metadata | {"key": self._run_keys[run.name]})

    # Records

    def get_run_records(self) -> dict[str, Record]:
        """Return the record of each finished run by name, including those that another process has just finished."""
        records = {}
        for name, key in self._run_keys.items():
            record = self._run_records.get(name) or self.store.get("records", key)
            if record is not None:
                records[name] = record
        self._run_records.update(records)
        return records

    def get_pruning_record(self) -> Record:
        """Return a row for each source row: its neighbor statistics, whether it is trained on, and who removes it."""
        return self._pruning_record

    def get_decimals_record(self) -> Record:
        """Return the models' choices for Table 6. Unless a record is reused, this calls the config's endpoint."""
        return self._decimals_record

    @cached_property
    def _run_records(self) -> dict[str, Record]:
        """Starts with the records in `record_directories`, and grows as runs finish."""
        records = {name: self._find_reusable_record(name) for name in self._run_keys}
        return {name: record for name, record in records.items() if record is not None}

    @cached_property
    def _pruning_record(self) -> Record:
        key = self.get_cache_key(PRUNING)
        return self._find_reusable_record(PRUNING) or self.store.get_or_compute(
            "records", key, lambda: Record(_tabulate_pruning(self.inputs), {"key": key})
        )

    @cached_property
    def _decimals_record(self) -> Record:
        metadata = {"format": FORMAT, "key": self.get_cache_key(DECIMALS)}
        return self._find_reusable_record(DECIMALS) or Record(compare_decimals(self.config, self.store), metadata)

    def _find_reusable_record(self, name: str) -> Record | None:
        for directory in self.record_directories:
            record = read_record(directory / f"{name}.parquet")
            if record is not None and record.metadata.get("key") == self.get_cache_key(name):
                return record
        return None

    def find_stale_records(self, directory: Path, names: Iterable[str]) -> list[Path]:
        """List the files of those records in `directory` that other data, models, precision or code produced."""
        stale_paths = []
        for name in names:
            path = directory / f"{name}.parquet"
            record = read_record(path)
            if record is not None and record.metadata.get("key") != self.get_cache_key(name):
                stale_paths.append(path)
        return stale_paths

    # Cache keys

    def get_cache_key(self, name: str) -> str:
        """Return the hash of all that determines a record. `name` is a run's name, "pruning" or "decimals"."""
        config = self.config
        if name == PRUNING:
            settings = (config.prune.k1, config.prune.anchor, config.lemmatizer)
            return hash_values(get_code_hash("evaluation"), self.inputs.data_hash, settings)
        if name == DECIMALS:
            return hash_values(get_code_hash("decimals"), config.decimals.model_dump(), hash_local_models(config))
        return self._run_keys[name]

    @cached_property
    def _run_keys(self) -> dict[str, str]:
        """α3 and K1 are in no key unless a plug-in receives them: the report applies them to the records."""
        config = self.config
        inputs = self.inputs
        shared_key = hash_values(
            get_code_hash("evaluation"),
            [(name, hash_frame(rows)) for name, rows in inputs.training_rows.items()],
            {name: hash_frame(rows) for name, rows in inputs.tests.items()},
            inputs.injected_examples is not None,
            config.needs_baseline,
            hub.hash_model(config.encoder),
            (config.lemmatizer, config.detect.start, config.detect.group, get_search_depth(config)),
        )
        detector_hashes = {model: inputs.registry.hash_detector_plugins(model) for model in config.models}

        keys = {}
        for run, job in self.jobs.items():
            pruned_rows = None  # the paper's removals, where evaluation reads them
            if config.detect.group == "pruned":
                pruned_rows = inputs.list_skipped_rows(run._replace(mix=len(inputs.sources), arm=PAPER))
            elif run.arm == UNPRUNED:
                pruned_rows = inputs.list_skipped_rows(run._replace(arm=PAPER))
            keys[run.name] = hash_values(shared_key, detector_hashes[run.model], job.answer_keys, pruned_rows)
        return keys


def create_job(inputs: Inputs, run: Run, model: ResolvedModel) -> Job:
    """Collect the rows and settings of one run."""
    sources = inputs.get_run_sources(run)
    test_names = list_test_sets(inputs.config, run, len(inputs.sources))
    source_hashes = inputs.training_row_hashes
    if run.arm == DISTINCT:
        source_hashes = {name: hash_rows(rows) for name, rows in sources.items()}
    return Job(
        name=f"{run.model}, seed {run.seed}, mix {run.mix}, {run.arm}",
        model=model,
        seed=run.seed,
        sources=sources,
        skipped_rows=inputs.list_skipped_rows(run),
        test_sets={name: select_model_columns(inputs.tests[name]) for name in test_names},
        source_hashes=source_hashes,
        test_set_hashes=inputs.test_set_hashes,
        step_count=compute_step_count(inputs.config, run, inputs.training_row_count),
    )


def _tabulate_pruning(inputs: Inputs) -> pd.DataFrame:
    """`lists` counts the anchor rows that have a row among their K1 TF-IDF neighbors; `best` is its top cosine."""
    index = get_index(inputs.pruning_sources, inputs.config.lemmatizer)
    tables = []
    for name, rows in inputs.sources.items():
        table = pd.DataFrame({"source": name, "row": rows.index, "lists": 0, "best": 0.0})
        if name != inputs.in_domain:
            neighbors = index.find_nearest(index.vectors[inputs.in_domain], name, inputs.config.prune.k1)
            list_counts, best_scores, _ = tally_neighbors(neighbors, TFIDF, len(rows))
            table = table.assign(lists=list_counts, best=best_scores.astype(float).round(3))
        tables.append(table.assign(trained=table.index.isin(inputs.sample_positions[name])))

    pruning = pd.concat(tables)
    for pruner in inputs.pruner_names:
        reasons = inputs.get_removed_rows(pruner)[["source", "row", "why"]].rename(columns={"why": pruner})
        pruning = pruning.merge(reasons, how="left").fillna({pruner: ""})
    return pruning
