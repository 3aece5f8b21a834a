"""Executing the notebooks with papermill."""

import logging
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

lazy import papermill
lazy from nbclient.exceptions import DeadKernelError

from kshseek.errors import WARNING_PREFIX, KshseekError
from kshseek.experiment import Experiment
from kshseek.files import write_atomically
from kshseek.profiles import RESOURCE_ROOT
from kshseek.progress import TERMINAL_VARIABLE

KERNEL_ARGUMENTS = [
    "--log-level=CRITICAL",  # a kernel logs the interrupt that shuts it down as an error
    # Colab and Kaggle configure their own kernel class and extensions, which another environment cannot import.
    "--IPKernelApp.kernel_class=ipykernel.ipkernel.IPythonKernel",
    "--InteractiveShellApp.reraise_ipython_extension_failures=False",
]


class StderrRelay:
    """Passes the notebooks' stderr on to this process's, with each warning only once."""

    def __init__(self) -> None:
        self._seen_warnings: set[str] = set()

    def write(self, text: str) -> None:
        for line in text.splitlines(keepends=True):
            if line not in self._seen_warnings:
                sys.stderr.write(line)
            if line.startswith(WARNING_PREFIX):
                self._seen_warnings.add(line)

    def flush(self) -> None:
        sys.stderr.flush()


def run_notebooks(experiment: Experiment, notebooks: Sequence[str]) -> None:
    """Execute `notebooks` in order, and save them in the experiment's directory. Call with its lock held."""
    directory = experiment.directory
    parameters = {"profile": directory.profile, "experiment": directory.path.name, "out": str(directory.path.parent)}
    stderr_relay = StderrRelay()
    output_paths = [directory.path / "notebooks" / f"{notebook}.ipynb" for notebook in notebooks]
    for notebook, output_path in zip(notebooks, output_paths, strict=True):
        start_time = time.monotonic()
        execute_notebook(RESOURCE_ROOT / "notebooks" / f"{notebook}.ipynb", output_path, parameters, stderr_relay)
        print(f"{notebook}: {time.monotonic() - start_time:.0f} s", flush=True)

    if archived := [path.stem for path in output_paths if not path.exists()]:
        Experiment(directory).write_outputs()
        print(
            f"A notebook's cells changed the settings after {', '.join(archived)} had run, so those executed notebooks "
            "are in earlier/. All tables and figures have the new settings."
        )


def execute_notebook(path: Path, output_path: Path, parameters: dict[str, str], stderr_relay: StderrRelay) -> None:
    """Execute one notebook and save it as `output_path`, or as `<name>.failed.ipynb` if a cell raises."""
    os.environ[TERMINAL_VARIABLE] = os.ttyname(2) if sys.stderr.isatty() and os.name == "posix" else ""
    # The kernel named "python3" starts the first `python` on PATH.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    for logger_name in ("papermill", "blib2to3"):
        logging.getLogger(logger_name).setLevel(logging.CRITICAL)
    failed_path = output_path.with_suffix(".failed.ipynb")
    output_path.unlink(missing_ok=True)
    failed_path.unlink(missing_ok=True)
    # papermill marks every cell of a killed notebook as completed, so only a finished one gets the final name.
    with write_atomically(output_path) as temporary_path:
        try:
            papermill.execute_notebook(
                path,
                temporary_path,
                parameters,
                progress_bar=False,
                request_save_on_cell_execute=False,
                stderr_file=stderr_relay,
                extra_arguments=KERNEL_ARGUMENTS,
            )
        except papermill.PapermillExecutionError as error:
            temporary_path.replace(failed_path)
            cause = error.evalue if error.ename == KshseekError.__name__ else f"{error.ename}: {error.evalue}"
            first_line = error.source.strip().partition("\n")[0]
            message = f"{path.stem} failed in cell {error.exec_count} ({first_line}): {cause}\nSee {failed_path}"
            raise KshseekError(message) from None
        except DeadKernelError:
            message = f"The kernel died in {path.stem}, perhaps out of memory. Finished runs are kept."
            raise KshseekError(message) from None
