from concurrent.futures import ThreadPoolExecutor

import pytest

from kshseek.errors import KshseekError
from kshseek.grid.runs import Run
from kshseek.grid.store import Store
from kshseek.lm import training
from tests.grid.conftest import assert_same_records, record_all_runs

BASELINE = Run("mine", 0, 1, "unpruned")

# Exits with no cleanup, as a kill would, after the second run's first checkpoint. The first run has three steps.
INTERRUPTED_BATCH = """
import itertools, os, sys
from kshseek.config import Config
from kshseek.grid.executor import run_jobs
from kshseek.grid.inputs import Inputs
from kshseek.grid.recording import Grid
from kshseek.lm import training

def save_then_exit(*arguments, save=training.save_checkpoint, counter=itertools.count(1)):
    save(*arguments)
    if next(counter) == 4:
        os._exit(9)

training.CHECKPOINT_SECONDS = -1
training.save_checkpoint = save_then_exit
grid = Grid(Inputs(Config.model_validate_json(sys.argv[1])))
list(run_jobs(grid.jobs.values(), grid.store))
"""


@pytest.mark.usefixtures("single_thread")
def test_execute_resumes_a_killed_batch(create_grid, start_python, record_sequentially, training_calls, monkeypatch):
    grid = create_grid()
    assert start_python("-c", INTERRUPTED_BATCH, grid.config.model_dump_json(exclude_unset=True)).wait(300) == 9

    restored_step_counts = []
    restore_checkpoint = training.restore_checkpoint

    def restore_and_count(path, model, optimizer):
        restore_checkpoint(path, model, optimizer)
        restored_step_counts.append(len(model.losses))

    monkeypatch.setattr(training, "restore_checkpoint", restore_and_count)
    records = record_all_runs(grid)
    assert (training_calls, restored_step_counts) == ([2, 2], [1])
    assert list(grid.store.directory.glob("checkpoints/*")) == []
    assert_same_records(records, record_sequentially())


def test_execute_streams_weights_to_a_file_with_the_default_mode(create_grid, working_directory, monkeypatch):
    monkeypatch.delattr("safetensors.torch.save")  # it holds two more copies of the weights in memory
    job = create_grid().jobs[BASELINE]
    job.execute(Store())
    reference_path = working_directory / "reference"
    reference_path.touch()
    assert Store().get_weights_path(job.training_key).stat().st_mode == reference_path.stat().st_mode


def test_execute_trains_once_for_concurrent_callers(create_grid, training_calls):
    job = create_grid().jobs[BASELINE]
    with ThreadPoolExecutor() as threads:
        first, second = threads.map(job.execute, [Store(), Store()])
    assert training_calls == [1]
    assert first.training.metadata == second.training.metadata


def test_execute_leaves_no_file_on_a_full_disk(create_grid):
    resource = pytest.importorskip("resource")
    job = create_grid().jobs[BASELINE]
    store = Store()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))  # smaller than the weights
    try:
        with pytest.raises(OSError, match="File too large"):
            job.execute(store)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path for stage in ("weights", "training", "answers") for path in store.directory.glob(f"{stage}/*")] == []
    assert len(job.execute(store).answers["related"].rows) == 6


def test_execute_rejects_changed_model_files(create_grid, working_directory):
    job = create_grid().jobs[BASELINE]
    (working_directory / "model/merges.txt").write_text("edited")
    with pytest.raises(KshseekError, match="differ from those"):
        job.execute(Store())
