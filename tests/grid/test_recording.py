import json
import re
import shutil
import subprocess
import sys

import pytest

from kshseek.errors import KshseekError
from kshseek.grid import executor, recording
from kshseek.grid.inputs import create_sweep_inputs
from kshseek.grid.recording import Grid
from kshseek.grid.runs import Run
from kshseek.grid.store import Record, write_record
from kshseek.lm import training
from kshseek.lm.model import load_model
from tests.conftest import ROOT
from tests.grid.conftest import assert_same_records, record_all_runs

BASELINE = Run("mine", 0, 1, "unpruned")
PRUNED = Run("mine", 0, 2, "paper")


def save_records(records, directory):
    for name, record in records.items():
        write_record(directory / f"{name}.parquet", record)


def set_machine_precision(monkeypatch, precision):
    machine = executor.Machine("cpu", "a CPU", {"auto": precision, "bf16": precision, "fp32": "fp32"})
    monkeypatch.setattr(executor, "get_machine", lambda: machine)


def test_record_runs_trains_only_what_changed(create_grid, training_calls, working_directory):
    original = record_all_runs(create_grid())
    assert training_calls == [1, 2, 2]
    training_calls.clear()

    grid = create_grid(detect={"alpha3": 0.9})
    assert grid.list_missing_runs(grid.runs) == []
    greedy = record_all_runs(create_grid(generate={"max_new_tokens": 3, "temperature": 0}))
    assert not greedy[PRUNED.name].rows.generated.equals(original[PRUNED.name].rows.generated)
    assert training_calls == []

    record_all_runs(create_grid(prune={"budget": 0.75}))
    assert training_calls == [2]

    bills = working_directory / "bills.jsonl"
    bills.write_text(bills.read_text().replace("Bank", "Bonk"))
    assert create_grid().get_run_records() == {}
    record_all_runs(create_grid())
    assert training_calls == [2, 2, 2]


def test_record_runs_adds_the_baseline_and_yields_only_new_records(create_grid):
    grid = create_grid()
    assert [run for run, _ in grid.record_runs([PRUNED])] == [BASELINE, PRUNED]
    assert [run.name for run, _ in grid.record_runs(grid.runs)] == ["mine_seed0_mix2_unpruned"]
    metadata = grid.get_run_records()[PRUNED.name].metadata
    assert (metadata["format"], metadata["key"]) == (3, grid.get_cache_key(PRUNED.name))
    assert "exact" not in metadata


def test_record_runs_without_needs_baseline_trains_only_the_mix(create_grid, training_calls):
    assert [run for run, _ in create_grid(needs_baseline=False).record_runs([PRUNED])] == [PRUNED]
    assert training_calls == [2]
    assert create_grid().get_run_records() == {}


def test_record_counts_the_rows_that_training_draws(create_grid, monkeypatch):
    batches = []
    monkeypatch.setattr(training, "run_training_step", lambda model, optimizer, batch, loss: batches.append(batch) or 1)
    grid = create_grid(needs_baseline=False, train={"max_steps": 3, "batch_size": 4})
    [(_, record)] = grid.record_runs([PRUNED])
    prompter = load_model("model").prompter
    trained_examples = [example for batch in batches for example in batch]
    protected_name, protected_rows = next(iter(grid.inputs.training_rows.items()))
    protected_count = sum(example in trained_examples for example in prompter.encode_examples(protected_rows))
    assert sum(record.metadata["drawn"].values()) == 12
    assert record.metadata["drawn"][protected_name] == protected_count
    assert record.metadata["drawn_skipped"] == 12 - len(trained_examples) > 0


def test_steps_control_with_max_steps_is_the_baseline(create_grid):
    grid = create_grid(controls=["steps"], train={"max_steps": 3})
    assert grid.jobs[BASELINE._replace(arm="steps")].training_key == grid.jobs[BASELINE].training_key


def test_record_runs_logs_each_finished_run(create_grid, capsys):
    record_all_runs(create_grid())
    lines = re.findall(r"^(\d) of 3 runs done \(last: mine.+\)(; about \d+ min left)?$", capsys.readouterr().err, re.M)
    assert [(count, bool(time_left)) for count, time_left in lines] == [("1", True), ("2", True), ("3", False)]


@pytest.mark.parametrize("stage", ["answers", "training", "weights"])
def test_record_runs_recomputes_a_damaged_file(create_grid, working_directory, stage):
    expected = dict(create_grid().record_runs([BASELINE]))
    store_directory = working_directory / ".kshseek"
    [path] = (store_directory / stage).iterdir()
    content = bytearray(path.read_bytes())
    content[60] ^= 1
    path.write_bytes(content[: len(content) // 2] if stage == "training" else content)
    shutil.rmtree(store_directory / "records")
    if stage == "weights":  # they are read only to generate answers
        shutil.rmtree(store_directory / "answers")

    with pytest.warns(UserWarning, match=f"{path.name} .* damaged"):
        actual = dict(create_grid().record_runs([BASELINE]))
    assert_same_records(actual, expected)


def test_record_runs_checks_the_selected_runs_models_before_training(create_grid, training_calls, working_directory):
    (working_directory / "broken").mkdir()
    (working_directory / "broken/config.json").write_text("{}")
    grid = create_grid(models={"mine": "model", "last": "broken"})
    with pytest.raises(KshseekError, match="Cannot load the model 'broken'"):
        list(grid.record_runs(grid.runs))
    assert training_calls == []
    assert [run for run, _ in grid.record_runs([BASELINE])] == [BASELINE]


def test_record_runs_refuses_a_cpu_if_the_profile_needs_a_gpu(create_grid, training_calls, monkeypatch):
    set_machine_precision(monkeypatch, "fp32")
    with pytest.raises(KshseekError, match=r"needs a GPU.*about \d+ min on a CPU.*--cpu"):
        list(create_grid(needs_gpu=True).record_runs([BASELINE]))
    assert training_calls == []
    monkeypatch.setenv("KSHSEEK_DEVICE", "cpu")
    list(create_grid(needs_gpu=True).record_runs([BASELINE]))
    assert training_calls == [1]


def test_record_runs_after_a_code_edit_evaluates_without_training(create_grid, training_calls, monkeypatch):
    record_all_runs(create_grid())
    monkeypatch.setattr(recording, "get_code_hash", lambda stage: "edited")
    grid = create_grid()
    assert len(list(grid.record_runs(grid.runs))) == 3
    assert training_calls == [1, 2, 2]


def test_grid_reuses_current_records_without_a_store(create_grid, training_calls, working_directory):
    expected = record_all_runs(create_grid())
    directories = [working_directory / "empty", working_directory / "records"]
    save_records(expected, directories[1])
    shutil.rmtree(working_directory / ".kshseek")
    training_calls.clear()

    assert_same_records(record_all_runs(create_grid(directories, detect={"alpha3": 0.9})), expected)
    assert training_calls == []
    assert create_grid(directories, train={"epochs": 2}).get_run_records() == {}


def test_find_stale_records_lists_those_with_another_key(create_grid, working_directory):
    grid = create_grid()
    records = record_all_runs(grid) | {"pruning": grid.get_pruning_record()}
    save_records(records, working_directory)
    assert grid.find_stale_records(working_directory, [*records, "decimals"]) == []

    stale_paths = create_grid(prune={"budget": 0.75}).find_stale_records(working_directory, records)
    assert {path.stem for path in stale_paths} == set(records) - {BASELINE.name}

    write_record(working_directory / "pruning.parquet", Record(records["pruning"].rows, {"format": 1}))
    assert grid.find_stale_records(working_directory, ["pruning"]) == [working_directory / "pruning.parquet"]


def test_get_cache_key_follows_the_resolved_precision(create_grid, monkeypatch):
    def get_key(machine_precision, setting):
        set_machine_precision(monkeypatch, machine_precision)
        return create_grid(train={"precision": setting}).get_cache_key(BASELINE.name)

    assert get_key("bf16", "auto") == get_key("bf16", "bf16") != get_key("bf16", "fp32")
    assert get_key("fp32", "auto") == get_key("fp32", "bf16") == get_key("bf16", "fp32")


@pytest.mark.parametrize("directory", ["model", "encoder"])
def test_get_cache_key_follows_model_files(create_grid, working_directory, directory):
    original_key = create_grid().get_cache_key(BASELINE.name)
    (working_directory / directory / "README.md").write_text("Documentation")
    assert create_grid().get_cache_key(BASELINE.name) == original_key
    with (working_directory / directory / "model.safetensors").open("ab") as weights:
        weights.write(b" ")
    assert create_grid().get_cache_key(BASELINE.name) != original_key


def test_build_index_depends_on_data_but_not_on_code(create_inputs, working_directory, monkeypatch):
    index = Grid(create_inputs()).build_index("path/mine.yaml", {"seeds": (0,)})
    assert index == json.loads(json.dumps(index))
    assert (index["format"], index["profile"], index["runs"][0]) == (3, "mine", BASELINE._asdict())

    for module in ("recording", "inputs", "jobs"):
        monkeypatch.setattr(f"kshseek.grid.{module}.get_code_hash", lambda stage: "edited")
    assert Grid(create_inputs()).build_index("mine", {"seeds": [0]}) == index

    questions = working_directory / "questions.csv"
    questions.write_text(questions.read_text().replace("?", "??"))
    assert Grid(create_inputs()).build_index("mine", {})["data_hash"] != index["data_hash"]


def test_build_index_and_pruning_record_need_no_model(create_config, monkeypatch):
    script = """
import sys
from kshseek.config import Config
from kshseek.grid.inputs import Inputs
from kshseek.grid.recording import Grid
grid = Grid(Inputs(Config.model_validate_json(sys.argv[1])))
print(len(grid.build_index("mine", {})["runs"]), len(grid.get_pruning_record().rows), "torch" in sys.modules)
"""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    command = [sys.executable, "-c", script, create_config().model_dump_json(exclude_unset=True)]
    assert subprocess.check_output(command, text=True).split() == ["3", "80", "False"]


def test_get_pruning_record_marks_removed_and_trained_rows(create_inputs):
    inputs = create_inputs(foreign_rows=20)
    rows = Grid(inputs).get_pruning_record().rows
    bills = rows[rows.source == "bills"]
    assert bills.row[bills.paper != ""].tolist() == inputs.get_removed_rows().row.tolist() != []
    assert bills.row[bills.trained].tolist() == inputs.training_rows["bills"].index.tolist()
    assert bills.lists[bills.paper != ""].min() > 0


def test_jobs_of_controls_match_their_pruners(create_grid):
    grid = create_grid(controls=["random", "steps", "doses"], prune={"budget": 0.25, "doses": [0.5]})
    jobs = {run.arm: job for run, job in grid.jobs.items()}
    for pruned_arm, random_arm in (("paper", "random"), ("paper@0.5", "random@0.5")):
        assert len(jobs[pruned_arm].skipped_rows) == len(jobs[random_arm].skipped_rows) > 0
        assert jobs[pruned_arm].skipped_rows != jobs[random_arm].skipped_rows
    assert len(jobs["paper@0.5"].skipped_rows) > len(jobs["paper"].skipped_rows)
    assert (list(jobs["steps"].sources), jobs["steps"].step_count) == (["support"], 5)  # 80 rows, 16 in a batch


def test_jobs_of_a_sweep_share_their_unpruned_runs(create_config, local_models):
    configs = [create_config(foreign_rows=20, prune={"budget": 0.25, "k1": k1}) for k1 in (1, 5, 40)]
    grids = [Grid(inputs) for inputs in create_sweep_inputs(configs)]
    assert len({grid.jobs[Run("mine", 0, 2, "unpruned")].training_key for grid in grids}) == 1
    assert len({grid.jobs[PRUNED].training_key for grid in grids}) == 3
    for grid in grids:
        assert len(grid.jobs[PRUNED].skipped_rows) == len(grid.inputs.get_removed_rows())
