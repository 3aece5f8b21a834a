"""The notebooks as committed, and as papermill and `kshseek run` execute them. nbval compares their outputs."""

import re
import shutil

import nbformat
import pandas as pd
import papermill
import pytest

from kshseek import read_cqa
from kshseek.cli import main
from kshseek.experiment import Experiment
from kshseek.parameters import COMMON_PARAMETERS, NOTEBOOKS, list_parameters
from kshseek.report.results import Results
from tests.conftest import ROOT, open_experiment

PRUNER_CELL = """
def prune_shortest(sources, protect):
    rows = [(name, row) for name in sources if name != protect for row in range(ROW_COUNT)]
    return pd.DataFrame(rows, columns=["source", "row"])

ROW_COUNT = 3
lab.plug_in(pruners={"mine": prune_shortest})
"""


def read_code_cells(name):
    return [cell for cell in nbformat.read(ROOT / f"notebooks/{name}.ipynb", 4).cells if cell.cell_type == "code"]


@pytest.fixture
def edit_notebook(working_directory, monkeypatch):
    """Edit a copy of a notebook, which `kshseek run` then executes. `cell_count` keeps only the first code cells."""
    shutil.copytree(ROOT / "notebooks", working_directory / "notebooks")
    monkeypatch.setattr("kshseek.batch.RESOURCE_ROOT", working_directory)

    def edit(name, replacements, cell_count=2, last_cell=""):
        cells = [*read_code_cells(name)[:cell_count], nbformat.v4.new_code_cell(last_cell)]
        for old, new in replacements.items():
            [cell] = [cell for cell in cells if old in cell.source]
            cell.source = cell.source.replace(old, new)
        path = working_directory / f"notebooks/{name}.ipynb"
        notebook = nbformat.read(path, 4)
        notebook.cells = cells
        nbformat.write(notebook, path)
        return path

    return edit


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_committed_outputs_come_from_one_clean_demo_run(name):
    text = (ROOT / "notebooks" / f"{name}.ipynb").read_text(encoding="utf-8")
    cells = read_code_cells(name)
    outputs = [output for cell in cells for output in cell.outputs]
    assert nbformat.reads(text, 4).metadata.kernelspec.name == "python3"
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert re.match("Profile demo.*\n  Nothing differs", outputs[0].text)
    assert not [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]
    assert not re.search(r"jupyter\.widget|site-packages|\"/(home|tmp|Users)/", text)
    assert len(text) < 1_000_000


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_notebook_passes_every_parameter_to_open(name, monkeypatch):
    calls = []
    monkeypatch.setattr(Experiment, "open", lambda *arguments, **keywords: calls.append((arguments, keywords)))
    parameters_cell, open_cell, *_ = read_code_cells(name)
    variables = {}
    exec(parameters_cell.source, {}, variables)
    assert variables == dict.fromkeys(list_parameters(name))
    exec(open_cell.source, {parameter: parameter for parameter in variables})
    assert calls == [((name, *COMMON_PARAMETERS), {parameter: parameter for parameter in NOTEBOOKS[name]})]


def test_notebook_algorithms_as_plugins_give_the_packages_results(custom_profile, builtin, monkeypatch):
    def generate_fixed_answers(model, questions, **settings):
        """Out-of-domain answers, from stable to unstable. A tiny model's would vary with the machine."""
        texts = builtin["finance"].answer[: len(questions)].tolist()
        samples = [[text] * (n % 6) + ["other"] * (5 - n % 6) for n, text in enumerate(texts)]
        answers = questions.assign(generated=texts, samples=samples)
        answers.attrs["fitting"] = {}
        return answers

    monkeypatch.setattr("kshseek.lm.generation.generate", generate_fixed_answers)
    variables = {}
    for name, function in (("03_prune", "algorithm_1"), ("05_detect", "algorithm_2")):
        cells = read_code_cells(name)
        exec(cells[1].source.partition("lab = ")[0], variables)
        exec(next(cell.source for cell in cells if cell.source.startswith(f"def {function}")), variables)
    overrides = {"prune": {"budget": None, "k2_ratio": 0.5, "k1": 3}, "generate.top_k": 5, "detect.alpha3": 0.5}
    lab = open_experiment(custom_profile, test={"path": "builtin:related", "rows": 40}, **overrides)
    expected = lab.run()
    pruners = {"paper": variables["algorithm_1"], "mine": variables["algorithm_1"]}
    lab.plug_in(pruners=pruners, detectors={"paper": variables["algorithm_2"]})
    actual = lab.run()
    for pruner in pruners:
        assert (actual.pruning[pruner] != "").equals(expected.pruning.paper != "")
    assert actual.answers.query("arm != 'mine'").shortcut.tolist() == expected.answers.shortcut.tolist()
    assert expected.answers.shortcut.any()
    assert (expected.pruning.paper != "").any()


def test_papermill_rejects_a_misspelt_parameter_and_saves_valid_ones(edit_notebook, working_directory, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # pruning needs no model
    monkeypatch.setenv("HF_HOME", str(working_directory / "no models"))
    path = edit_notebook("03_prune", {}, last_cell="lab.table(3)")
    with pytest.raises(papermill.PapermillExecutionError, match="unknown parameter 'neighbours'") as caught:
        papermill.execute_notebook(path, "out.ipynb", {"profile": "test", "neighbours": 5})
    assert len(caught.value.traceback) == 1
    papermill.execute_notebook(path, "out.ipynb", {"profile": "test", "k1": 20, "overrides": "{train.epochs: 3}"})
    config = Experiment.open("04_train", "test").config
    assert (config.prune.k1, config.train.epochs) == (20, 3)
    assert (working_directory / "figures/test/table_03.md").exists()


def test_run_carries_a_notebooks_plugin_to_later_notebooks(custom_profile, edit_notebook, working_directory, capsys):
    edit_notebook("01_data", {}, last_cell="lab.table(2)")
    edit_notebook("03_prune", {"k1 = None": "k1 = 7", "alpha1 = None": "alpha1 = 0.3"}, last_cell=PRUNER_CELL)
    edit_notebook("06_tables", {}, last_cell="lab.run()")
    only = ["--only", "01", "--only", "03", "--only", "06"]
    assert main(["run", custom_profile, *only, "--set", "prune.k1=9"]) == 0
    path = working_directory / "figures/mine"
    results = Results(path)
    assert (results.config.prune.k1, results.config.prune.alpha1) == (9, 0.3)
    assert results.runs.set_index("arm").removed["mine"] == 3
    assert pd.read_csv(path / "table_methods.csv").Pruner.tolist() == ["paper", "mine"]
    assert (path / "table_02.csv").exists()
    assert len(read_cqa(next(path.glob("pruned/mine/*.jsonl")))) == 37
    captured = capsys.readouterr()
    assert "changed the settings after 01_data" in captured.out
    assert re.search(r"1 of \d runs done", captured.err)


def test_run_names_the_failing_cell_under_colabs_configuration(
    custom_profile, edit_notebook, working_directory, capsys, monkeypatch
):
    configuration = working_directory / "ipython/profile_default/ipython_config.py"
    configuration.parent.mkdir(parents=True)
    configuration.write_text(
        "c.IPKernelApp.kernel_class = 'absent_host.Kernel'\n"
        "c.InteractiveShellApp.extensions = ['absent_host']\n"
        "c.InteractiveShellApp.reraise_ipython_extension_failures = True\n"
    )
    monkeypatch.setenv("IPYTHONDIR", str(working_directory / "ipython"))
    edit_notebook("03_prune", {"protect = None": 'protect = "halp"'})
    assert main(["run", custom_profile, "--only", "03"]) == 1
    assert re.search("03_prune failed in cell 3.*unknown source 'halp'", capsys.readouterr().err)
    assert [path.name for path in working_directory.glob("figures/mine/notebooks/*")] == ["03_prune.failed.ipynb"]
