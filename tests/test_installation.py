"""The wheel, outside the checkout."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import papermill

from tests.conftest import ROOT


def test_wheel_has_notebooks_that_run_and_links_that_resolve(custom_profile, working_directory, monkeypatch):
    build_command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", working_directory]
    subprocess.run(build_command, cwd=ROOT, check=True)
    with zipfile.ZipFile(next(working_directory.glob("*.whl"))) as wheel:
        wheel.extractall("site")
    monkeypatch.setenv("PYTHONPATH", str(working_directory / "site"))
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    code = "import kshseek.cli, kshseek.profiles as p; kshseek.cli.main(['notebooks']); print(p.RESOURCE_ROOT)"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert output.endswith(f"{working_directory / 'site/kshseek/bundled'}\n")

    notebook_paths = sorted(Path("notebooks").glob("*.ipynb"))
    links = {link for path in notebook_paths for link in re.findall(r"\]\(([\w./-]+\.md)", path.read_text("utf-8"))}
    assert len(notebook_paths) == 6
    assert links
    assert [link for link in links if not Path("notebooks", link).is_file()] == []

    # Notebook 5 reads all three recorded experiments. With a file of answers it must also run without any training.
    Path("answers.jsonl").write_text('{"question": "Who lends?", "generated": "Bank", "samples": ["a", "b"]}')
    parameters = {"profile": str(working_directory / custom_profile), "answers_file": "answers.jsonl"}
    papermill.execute_notebook(notebook_paths[4], "out.ipynb", parameters, cwd="notebooks", progress_bar=False)
    assert {"judged_answers.csv", "figure_05.png"} <= {path.name for path in working_directory.glob("figures/mine/*")}
    assert not list(working_directory.glob(".kshseek/training/*"))
