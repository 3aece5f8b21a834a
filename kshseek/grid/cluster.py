"""A Dask cluster as a `concurrent.futures.Executor`."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from joblib import cpu_count
lazy import distributed
lazy import torch

from kshseek.errors import KshseekError
from kshseek.progress import log_status
lazy from kshseek.lm.kernels.allocator import retain_freed_memory

CONNECT_TIMEOUT_SECONDS = 20
POLL_INTERVAL_SECONDS = 3

_worker_lock = threading.Lock()


class ClusterExecutor(Executor):
    """Runs one call at a time on each worker, on that worker's fraction of its host's cores."""

    def __init__(self, client: distributed.Client) -> None:
        self._executor = client.get_executor(pure=False)

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Future:  # type: ignore[override]
        return self._executor.submit(_call_exclusively, function, *arguments)


@contextmanager
def open_cluster(address: str) -> Iterator[Executor]:
    """Yield an executor for the scheduler at `address`. Calls wait for a worker, as a batch queue may take hours."""
    with _connect(address) as client:
        is_finished = threading.Event()
        threading.Thread(target=_report_missing_workers, args=(client, address, is_finished), daemon=True).start()
        try:
            yield ClusterExecutor(client)
        except distributed.KilledWorker as error:
            raise KshseekError(f"A run killed its workers, perhaps for lack of memory: {error}") from error
        except CancelledError as error:  # Dask cancels every call when its connection closes
            raise KshseekError(
                f"Lost the connection to the scheduler at {address}: it stopped, or cancelled the runs. "
                "Finished runs are cached, so start it again and repeat the command."
            ) from error
        finally:
            is_finished.set()


def _connect(address: str) -> distributed.Client:
    try:
        return distributed.Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except ImportError:
        raise KshseekError('A scheduler needs Dask: install the extra with pip install ".[cluster]"') from None
    except (OSError, ValueError) as error:
        raise KshseekError(f"Cannot reach the scheduler at {address}: {error}") from None


def _report_missing_workers(client: distributed.Client, address: str, is_finished: threading.Event) -> None:
    had_workers = True
    with suppress(Exception):  # `open_cluster` reports a lost connection
        while not is_finished.wait(POLL_INTERVAL_SECONDS):
            has_workers = bool(client.nthreads())
            if had_workers and not has_workers:
                log_status(f"The scheduler has no worker. Waiting for one; `dask worker {address}` starts it.")
            had_workers = has_workers


def _call_exclusively(function: Callable[..., Any], *arguments: Any) -> Any:
    with _worker_lock:
        torch.set_num_threads(_count_worker_threads())  # Dask's default is one thread
        retain_freed_memory()
        return function(*arguments)


def _count_worker_threads() -> int:
    hosts = [urlsplit(address).hostname for address in distributed.get_client().nthreads()]
    workers_on_host = max(1, hosts.count(urlsplit(distributed.get_worker().address).hostname))
    allowed_cores = cpu_count()
    host_cores = os.cpu_count() or allowed_cores
    if allowed_cores == host_cores:  # no batch queue or container restricts this worker
        host_cores = cpu_count(only_physical_cores=True)
    return max(1, min(host_cores // workers_on_host, allowed_cores))
