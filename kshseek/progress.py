"""Progress bars and status messages, neither of which stays in a saved notebook."""

import os
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm
lazy from tqdm.notebook import tqdm as notebook_tqdm

TERMINAL_VARIABLE = "KSHSEEK_TERMINAL"  # set by `kshseek run`: its terminal's path, or empty if it has none


def create_progress_bar(items: Iterable[Any] | None, label: str, *, brief: bool = False, **tqdm_options: Any) -> tqdm:
    """Return a bar for a terminal or a notebook. `brief` work gets none, as even a hidden widget costs time."""
    if brief:
        return tqdm(items, disable=True)
    tqdm_options = {"leave": False, "delay": 1} | tqdm_options
    if _is_in_kernel() and TERMINAL_VARIABLE not in os.environ:
        return notebook_tqdm(items, label, **tqdm_options)
    return tqdm(items, label, disable=None, file=_get_status_stream(), **tqdm_options)


def log_status(message: str) -> None:
    """Print `message` at once, also from a notebook that `kshseek run` executes."""
    print(message, file=_get_status_stream(), flush=True)


def _get_status_stream() -> TextIO:
    if _is_in_kernel() and os.environ.get(TERMINAL_VARIABLE):
        return _open_terminal(os.environ[TERMINAL_VARIABLE])
    return sys.stderr


def _is_in_kernel() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@cache
def _open_terminal(path: str) -> TextIO:
    return Path(path).open("a", encoding="utf-8")
