"""A process pool for parallel runs on one CPU. One run on each core has a higher throughput than one on all cores."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from types import ModuleType
from typing import NamedTuple
lazy import ctypes

from joblib import cpu_count  # unlike os.process_cpu_count, it respects a container's CPU quota
from tqdm import tqdm
lazy import torch

from kshseek.errors import KshseekError
from kshseek.grid.costs import Cost, estimate_job_cost
from kshseek.grid.jobs import Job
lazy from kshseek.lm.hardware import select_device
lazy from kshseek.lm.kernels.allocator import retain_freed_memory

WORKERS_VARIABLE = "KSHSEEK_WORKERS"
MIN_OPERATIONS_PER_WORKER = 1e13  # about twice the time that a worker needs to start
USABLE_MEMORY_FRACTION = 0.8


class JobGroup(NamedTuple):
    """Consecutive jobs that run with the same number of workers. With one worker, they run in this process."""

    jobs: list[Job]
    worker_count: int
    threads_per_worker: int


def group_jobs(jobs: Sequence[Job]) -> list[JobGroup]:
    """Split jobs into groups, each with as many workers as the cores and the memory allow."""
    core_count = count_usable_cores()
    max_workers = min(core_count, _read_worker_limit() or core_count)
    usable_gigabytes = USABLE_MEMORY_FRACTION * get_available_memory() / 1e9
    costs = {job: estimate_job_cost(job) for job in jobs}

    def count_workers(job: Job) -> int:
        return min(max_workers, int(usable_gigabytes / costs[job].gigabytes))

    groups = []
    for worker_count, consecutive_jobs in groupby(jobs, count_workers):
        members = list(consecutive_jobs)
        worker_count = min(worker_count, len(members))
        operations = sum(costs[job].operations for job in members)
        if worker_count > 1 and operations > worker_count * MIN_OPERATIONS_PER_WORKER:
            groups.append(JobGroup(_order_for_workers(members, costs), worker_count, core_count // worker_count))
        else:
            groups.append(JobGroup(members, 1, core_count))
    return groups


@contextmanager
def open_process_pool(worker_count: int, threads_per_worker: int) -> Iterator[Executor]:
    """Yield a pool whose workers stop when the block ends or this process dies."""
    pool = ProcessPoolExecutor(
        worker_count, _WorkerContext(), initializer=_initialize_worker, initargs=(threads_per_worker,)
    )
    try:
        yield pool
    finally:
        pool.kill_workers()


def count_usable_cores() -> int:
    """Return the number of cores for training, or 1 if a GPU trains."""
    return min(torch.get_num_threads(), cpu_count()) if select_device().type == "cpu" else 1


def get_available_memory() -> float:
    """Return the bytes of memory that are available. Only Linux reports that; elsewhere assume half of the total."""
    if sys.platform == "linux":
        fields = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
        return 1024 * int(fields["MemAvailable"].split()[0])
    if sys.platform == "win32":
        kilobytes = ctypes.c_ulonglong()
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return 1024 * kilobytes.value / 2
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2


def _read_worker_limit() -> int:
    value = os.environ.get(WORKERS_VARIABLE) or "0"
    if not value.isdecimal():
        raise KshseekError(f"{WORKERS_VARIABLE} must be a non-negative integer, got {value!r}")
    return int(value)


def _order_for_workers(jobs: list[Job], costs: dict[Job, Cost]) -> list[Job]:
    """For each model and seed: the baseline, which evaluation needs, then the longest job first to balance the load."""
    ordered_jobs = []
    for _, (baseline, *others) in groupby(jobs, lambda job: (job.model.spec, job.seed)):
        ordered_jobs.append(baseline)
        ordered_jobs += sorted(others, key=lambda job: -costs[job].operations)
    return ordered_jobs


class _WorkerProcess(multiprocessing.get_context("spawn").Process):  # type: ignore[misc]
    def start(self) -> None:
        """Start without importing `__main__`, which would run a script that has no main guard a second time."""
        main_module = sys.modules["__main__"]
        sys.modules["__main__"] = ModuleType("__main__")
        try:
            super().start()
        finally:
            sys.modules["__main__"] = main_module


class _WorkerContext(multiprocessing.context.SpawnContext):
    Process = _WorkerProcess


def _initialize_worker(thread_count: int) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    sys.stderr = Path(os.devnull).open("w", encoding="utf-8")  # noqa: SIM115 (only the parent draws progress bars)
    tqdm.set_lock(threading.RLock())  # its default lock is a semaphore, which a killed worker would leak
    torch.set_num_threads(thread_count)
    retain_freed_memory()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
