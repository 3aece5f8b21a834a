"""Running jobs in this process, or on a `concurrent.futures.Executor`: a process pool or a Dask cluster."""

import os
import time
import warnings
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, as_completed
from contextlib import closing
from functools import cache
from typing import NamedTuple, get_args

from kshseek.config import DEVICE_VARIABLE, Config, Precision, Train, is_cpu_requested
from kshseek.errors import KshseekError
from kshseek.grid.cluster import open_cluster
from kshseek.grid.code_hashes import get_code_hash
from kshseek.grid.costs import estimate_job_cost
from kshseek.grid.jobs import Job, JobResult, ResolvedModel
from kshseek.grid.process_pool import group_jobs, open_process_pool
from kshseek.grid.store import Store
from kshseek.lm import hub
from kshseek.progress import create_progress_bar, log_status
lazy from kshseek.lm import hardware

SCHEDULER_VARIABLE = "KSHSEEK_SCHEDULER"


class Machine(NamedTuple):
    device: str  # "cpu", "cuda" or "mps"
    description: str
    precisions: dict[Precision, Precision]  # what each value of `train.precision` resolves to


def run_jobs(jobs: Iterable[Job], store: Store) -> Iterator[Job]:
    """Execute jobs with a progress bar, and yield each once its result is in the store.

    Jobs with equal cache keys, such as two arms that remove the same rows, are executed and yielded once.
    """
    jobs_by_key = {tuple(job.answer_keys.values()): job for job in jobs}
    remaining_minutes = {job: estimate_minutes([job]) for job in jobs_by_key.values()}
    job_count = len(remaining_minutes)
    if job_count == 0:
        return

    start_time = time.monotonic()
    finished_minutes = 0.0
    status = f"0 of {job_count} runs done; {format_duration(sum(remaining_minutes.values()))} left"
    with (
        closing(_dispatch_jobs(list(remaining_minutes), store)) as finished_jobs,
        create_progress_bar(None, f" {status}", total=job_count, delay=0, bar_format="{bar}{desc}") as progress_bar,
    ):
        for finished_count, job in enumerate(finished_jobs, 1):
            finished_minutes += remaining_minutes.pop(job)
            status = f"{finished_count} of {job_count} runs done (last: {job.name})"
            if remaining_minutes:
                actual_to_estimated = (time.monotonic() - start_time) / 60 / finished_minutes
                status += f"; {format_duration(actual_to_estimated * sum(remaining_minutes.values()))} left"
            progress_bar.set_description_str(f" {status}")
            progress_bar.update()
            if progress_bar.disable:  # the output is a log, not a terminal
                log_status(status)
            yield job


def _dispatch_jobs(jobs: Sequence[Job], store: Store) -> Generator[Job]:
    address = os.environ.get(SCHEDULER_VARIABLE)
    if address:
        with open_cluster(address) as executor:
            yield from _execute_on(executor, jobs, store, worker_store=None)
        return

    for group in group_jobs(jobs):
        pending_jobs = list(group.jobs)
        if group.worker_count > 1:
            try:
                with open_process_pool(group.worker_count, group.threads_per_worker) as executor:
                    for job in _execute_on(executor, group.jobs, store, worker_store=store):
                        pending_jobs.remove(job)
                        yield job
            except BrokenExecutor:
                warnings.warn("A worker died, perhaps out of memory; the remaining runs go one by one", stacklevel=1)
        for job in pending_jobs:
            job.execute(store)
            yield job


def _execute_on(executor: Executor, jobs: Sequence[Job], store: Store, worker_store: Store | None) -> Iterator[Job]:
    """Workers use `worker_store`, or else their own. Rows and results are pickled, so they need no shared disk."""
    code_hash = get_code_hash("answers")
    futures = {executor.submit(_execute_in_worker, job, worker_store, code_hash): job for job in jobs}
    for future in as_completed(futures):
        job = futures[future]
        result, warning_messages = future.result()
        for message in warning_messages:
            warnings.warn(message, stacklevel=1)
        if worker_store is not store:
            job.save_result(store, result)
        yield job


def _execute_in_worker(job: Job, store: Store | None, code_hash: str) -> tuple[JobResult, list[str]]:
    if get_code_hash("answers") != code_hash:
        raise KshseekError(
            "A worker has a different version of kshseek's code. Restart the kernel if you edited it, "
            "and install the same version on every machine of a cluster."
        )
    with warnings.catch_warnings(record=True, action="always") as caught_warnings:
        result = job.execute(store or Store())
    return result, [str(warning.message) for warning in caught_warnings if warning.category is UserWarning]


def resolve_model(config: Config, model: str) -> ResolvedModel:
    """Hash a model's files and fix its precision. This needs torch, and the Hub unless the files are cached."""
    spec = config.get_model_spec(model)
    files_hash = hub.hash_model(spec.versioned_name)

    # A model that kshseek saved keeps its template and other settings, unless the config sets them.
    saved_settings = hub.read_saved_settings(spec.versioned_name)
    settings = Train(**saved_settings | config.get_train_settings(model).model_dump(exclude_unset=True))
    settings = settings.model_copy(update={"precision": get_machine().precisions[settings.precision]})
    return ResolvedModel(spec, files_hash, settings, config.get_generate_settings(model))


def get_machine() -> Machine:
    """Describe the machine that will train: this one, or a worker of the cluster."""
    address = os.environ.get(SCHEDULER_VARIABLE)
    return _describe_cluster_worker(address) if address else _describe_this_machine()


@cache
def _describe_cluster_worker(address: str) -> Machine:
    with open_cluster(address) as executor:
        return executor.submit(_describe_this_machine).result()


def _describe_this_machine() -> Machine:
    device = hardware.select_device()
    precisions = {setting: hardware.resolve_precision(setting) for setting in get_args(Precision)}
    return Machine(device.type, hardware.describe_device(device), dict(precisions))


def estimate_minutes(jobs: Iterable[Job]) -> float:
    """Estimate how long the jobs take, one after another, on the machine that will train."""
    minutes = 0.0
    for job in jobs:
        minutes += estimate_job_cost(job).estimate_minutes(job.model.train_settings.precision, get_machine().device)
    return minutes


def format_duration(minutes: float) -> str:
    """Format an estimate, as "about 5 min" or "about 2.5 hours"."""
    if minutes < 120:
        return f"about {max(minutes, 1):.0f} min"
    return f"about {minutes / 60:,.1f} hours"


def check_device(config: Config, minutes: float) -> None:
    """Raise an error if a profile with `needs_gpu` would train on a CPU, unless the user requested the CPU."""
    if config.needs_gpu and get_machine().device == "cpu" and not is_cpu_requested():
        raise KshseekError(
            f"This profile needs a GPU, and none was found: it would take {format_duration(minutes)} on "
            f"{get_machine().description}. To train on the CPU, pass --cpu or set {DEVICE_VARIABLE}=cpu."
        )
