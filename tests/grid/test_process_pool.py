import multiprocessing
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kshseek.errors import KshseekError
from kshseek.grid import executor, process_pool
from kshseek.grid.costs import estimate_job_cost
from kshseek.grid.process_pool import group_jobs
from tests.grid.conftest import assert_same_records, record_all_runs, wait_until

pytestmark = pytest.mark.usefixtures("single_thread")

SCRIPT_WITHOUT_MAIN_GUARD = """
import time
from kshseek.grid.process_pool import open_process_pool

print("started", flush=True)
with open_process_pool(1, 1) as pool:
    print(pool.submit(abs, -7).result(), flush=True)
    pool.submit(time.sleep, 600).result()
"""


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.delenv("KSHSEEK_WORKERS", raising=False)
    monkeypatch.setattr(process_pool, "count_usable_cores", lambda: 2)
    monkeypatch.setattr(process_pool, "get_available_memory", lambda: 64e9)
    monkeypatch.setattr(process_pool, "MIN_OPERATIONS_PER_WORKER", 0)


def test_group_jobs_limits_workers_by_cores_memory_and_work(create_grid, monkeypatch):
    jobs = list(create_grid().jobs.values())

    def get_pool_size():
        [group] = group_jobs(jobs)
        return group.worker_count, group.threads_per_worker

    monkeypatch.setattr(process_pool, "count_usable_cores", lambda: 8)
    assert get_pool_size() == (3, 2)
    monkeypatch.setattr(process_pool, "get_available_memory", lambda: 3e9 * estimate_job_cost(jobs[0]).gigabytes)
    assert get_pool_size() == (2, 4)
    monkeypatch.setenv("KSHSEEK_WORKERS", "1")
    assert get_pool_size() == (1, 8)
    monkeypatch.delenv("KSHSEEK_WORKERS")
    monkeypatch.setattr(process_pool, "MIN_OPERATIONS_PER_WORKER", 1e20)
    assert get_pool_size() == (1, 8)
    monkeypatch.setenv("KSHSEEK_WORKERS", "1.5")
    with pytest.raises(KshseekError, match="non-negative integer"):
        get_pool_size()


def test_parallel_runs_equal_sequential_runs(create_grid, record_sequentially, training_calls):
    records = record_all_runs(create_grid())
    assert training_calls == []  # none in this process
    wait_until(lambda: not multiprocessing.active_children())
    assert_same_records(records, record_sequentially())


def test_runs_continue_after_a_worker_dies(create_grid, record_sequentially):
    grid = create_grid()
    threading.Thread(target=lambda: wait_until(multiprocessing.active_children)[0].kill()).start()
    with pytest.warns(UserWarning, match="A worker died"):
        records = record_all_runs(grid)
    assert_same_records(records, record_sequentially())


def test_worker_with_other_code_refuses_jobs(create_grid, monkeypatch, training_calls):
    code_hashes = iter(["parent", "worker", "worker", "worker"])
    monkeypatch.setattr(executor, "get_code_hash", lambda stage: next(code_hashes))
    monkeypatch.setattr(executor, "open_process_pool", lambda *_: ThreadPoolExecutor(1))
    with pytest.raises(KshseekError, match="different version"):
        record_all_runs(create_grid())
    assert training_calls == []


def test_worker_skips_the_main_script_and_exits_with_its_parent(start_python, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT_WITHOUT_MAIN_GUARD)
    parent = start_python(tmp_path / "script.py", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert [parent.stdout.readline(), parent.stdout.readline()] == ["started\n", "7\n"]
    parent.kill()
    assert parent.communicate(timeout=60)[0] == ""  # it returns only when the worker has closed the pipe too
