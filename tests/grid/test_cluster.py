"""A real Dask scheduler on loopback. It and most workers are threads of this process, so they start at once."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from kshseek.errors import KshseekError
from kshseek.grid import cluster
from kshseek.grid.executor import get_machine, run_jobs
from kshseek.grid.store import Store
from tests.grid.conftest import assert_same_records, record_all_runs, wait_until

distributed = pytest.importorskip("distributed")


@pytest.fixture
def local_cluster(working_directory, single_thread, monkeypatch):
    monkeypatch.setattr(cluster, "POLL_INTERVAL_SECONDS", 0.05)
    monkeypatch.setattr(cluster, "retain_freed_memory", lambda: None)  # it would change this process
    options = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **options) as local_cluster:
        monkeypatch.setenv("KSHSEEK_SCHEDULER", local_cluster.scheduler_address)
        yield local_cluster


def test_wait_for_a_worker_is_reported(local_cluster, monkeypatch):
    messages = []
    monkeypatch.setattr(cluster, "log_status", lambda message: messages.append(message) or local_cluster.scale(1))
    assert get_machine().device in ("cpu", "cuda", "mps")
    assert "has no worker" in messages[0]


def test_results_are_copied_from_the_workers_store(local_cluster, create_grid, working_directory):
    local_cluster.scale(1)
    job = next(iter(create_grid().jobs.values()))
    client_store = Store(working_directory / "client store")
    assert list(run_jobs([job], client_store)) == [job]
    assert job.load_result(client_store).training.metadata == job.load_result(Store()).training.metadata
    assert not (client_store.directory / "weights").exists()


def test_runs_continue_after_a_worker_is_killed(
    local_cluster, create_grid, record_sequentially, start_python, monkeypatch, working_directory
):
    monkeypatch.setattr(cluster, "_count_worker_threads", lambda: 1)
    grid = create_grid()
    with monkeypatch.context() as worker_environment:
        worker_environment.setenv("KSHSEEK_STORE", "worker store")
        options = [
            "--nthreads=1",
            "--no-nanny",
            "--host=127.0.0.1",
            "--no-dashboard",
            "--dashboard-address=127.0.0.1:0",
        ]
        address = local_cluster.scheduler_address
        worker = start_python("-m", "dask", "worker", address, *options, stderr=subprocess.DEVNULL)

    with ThreadPoolExecutor() as threads:
        records = threads.submit(record_all_runs, grid)
        try:
            wait_until(lambda: records.done() or list(working_directory.glob("worker store/locks/*")), 300)
        finally:
            worker.kill()
            local_cluster.scale(1)
    assert list(working_directory.glob("worker store/answers/*")) == []
    assert_same_records(records.result(), record_sequentially())


def test_lost_scheduler_is_an_error_with_the_cause(local_cluster, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 2)
    monkeypatch.setattr(cluster, "log_status", lambda _: threading.Thread(target=local_cluster.close).start())
    with pytest.raises(KshseekError, match=r"Lost the connection to the scheduler at tcp://127\.0\.0\.1"):
        get_machine()


def test_unreachable_scheduler_is_an_error(local_cluster, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.2)
    local_cluster.close()
    with pytest.raises(KshseekError, match="Cannot reach the scheduler"):
        get_machine()


@pytest.mark.parametrize(
    ("allowed_cores", "neighbor_count", "expected"), [(64, 0, 32), (64, 3, 8), (8, 0, 8), (8, 7, 8), (8, 15, 4)]
)
def test_worker_uses_its_fraction_of_the_host(monkeypatch, allowed_cores, neighbor_count, expected):
    addresses = ["tcp://other:1", *(f"tcp://host:{port}" for port in range(neighbor_count + 1))]
    monkeypatch.setattr(distributed, "get_client", lambda: SimpleNamespace(nthreads=lambda: addresses))
    monkeypatch.setattr(distributed, "get_worker", lambda: SimpleNamespace(address="tcp://host:0"))
    monkeypatch.setattr(cluster.os, "cpu_count", lambda: 64)
    monkeypatch.setattr(
        cluster, "cpu_count", lambda only_physical_cores=False: 32 if only_physical_cores else allowed_cores
    )
    assert cluster._count_worker_threads() == expected
