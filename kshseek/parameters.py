"""The six notebooks' parameters: the setting behind each, and the check for misspelt ones."""

import ast
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from kshseek.config import Detect, ExperimentPrune, Train, format_unknown_name
from kshseek.errors import KshseekError
from kshseek.profiles import flatten_overrides
from kshseek.yaml_loader import parse_yaml


def _map_to_settings(section: str, parameters: Iterable[str]) -> dict[str, str]:
    return {parameter: f"{section}.{parameter}".lstrip(".") for parameter in parameters}


# For each notebook, its parameters and their dotted settings.
NOTEBOOKS = {
    "01_data": _map_to_settings("", ["protected_rows", "foreign_rows"]),
    "02_assessment": _map_to_settings("", ["model", "lemmatizer", "encoder", "mixes"]),
    "03_prune": _map_to_settings("prune", ExperimentPrune.model_fields),
    "04_train": _map_to_settings("", ["model", "seeds", "controls"])
    | _map_to_settings("train", Train.model_fields)
    | _map_to_settings("generate", ["top_k", "temperature", "max_new_tokens"]),
    "05_detect": _map_to_settings("detect", Detect.model_fields) | _map_to_settings("generate", ["m"]),
    "06_tables": _map_to_settings("decimals", ["endpoint", "endpoint_models", "key_variable"]),
}
COMMON_PARAMETERS = ["profile", "experiment", "out", "overrides"]
LOCAL_PARAMETERS = {"05_detect": ["answers_file"]}  # not settings: the notebook itself reads them
INJECTED_CELL_HEADER = "# Parameters\n"  # papermill's


def list_parameters(notebook: str) -> list[str]:
    return [*COMMON_PARAMETERS, *NOTEBOOKS[notebook], *LOCAL_PARAMETERS.get(notebook, [])]


def build_overrides(
    notebook: str, parameters: Mapping[str, Any], overrides: Mapping[str, Any] | str | None
) -> dict[str, Any]:
    """Return one mapping of dotted settings, from a notebook's `parameters` that are not None and its `overrides`."""
    if notebook not in NOTEBOOKS:
        raise KshseekError(format_unknown_name(notebook, list(NOTEBOOKS), "notebook"))
    _check_known(notebook, parameters, list(NOTEBOOKS[notebook]))
    _check_known(notebook, find_assigned_parameters(_get_cell_history()), list_parameters(notebook))

    if isinstance(overrides, str):  # as papermill's -p passes it
        overrides = parse_yaml(overrides, "overrides")
    if not isinstance(overrides, Mapping | None):
        raise KshseekError(f'overrides must be a mapping such as {{"prune.k1": 20}}, got {overrides!r}')
    dotted_overrides = flatten_overrides(overrides or {})
    for parameter, value in parameters.items():
        if value is None:
            continue
        setting = NOTEBOOKS[notebook][parameter]
        if setting in dotted_overrides:
            raise KshseekError(f"{setting} is set twice: as the parameter {parameter}, and in overrides")
        dotted_overrides[setting] = value
    return flatten_overrides(dotted_overrides)


def find_assigned_parameters(cell_history: Sequence[str]) -> list[str]:
    """Return the names that the parameters cell assigned when it last ran, and those that papermill then injected.

    papermill only warns of an unknown parameter, and Jupyter cannot notice one, so the cells' source is inspected.
    """
    names: list[str] = []
    for source in reversed(cell_history):
        assigned_names = _find_unused_assignments(source)
        if source.startswith(INJECTED_CELL_HEADER):
            names += assigned_names
        elif {"profile", "experiment", "out"} <= set(assigned_names):
            return list(dict.fromkeys(assigned_names + names))
    return []


def _find_unused_assignments(source: str) -> list[str]:
    """Return the top-level names that a cell assigns and does not read. One that it reads is a helper variable."""
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return []
    assigned_names = []
    for statement in tree.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            assigned_names += [node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)]
    read_names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    helper_names = read_names - set(COMMON_PARAMETERS)
    return [name for name in assigned_names if name not in helper_names and not name.startswith("_")]


def _get_cell_history() -> list[str]:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell.history_manager.input_hist_parsed if shell else []


def _check_known(notebook: str, names: Iterable[str], known_names: list[str]) -> None:
    messages = [_describe_unknown_parameter(notebook, name, known_names) for name in names if name not in known_names]
    if messages:
        raise KshseekError(f"{notebook}: {'; '.join(messages)}")


def _describe_unknown_parameter(notebook: str, name: str, known_names: list[str]) -> str:
    for other_notebook, settings in NOTEBOOKS.items():
        if name in settings:
            return (
                f"{name!r} is a parameter of {other_notebook}, not of {notebook}. "
                f'To set it here, use overrides = {{"{settings[name]}": ...}}'
            )
    return format_unknown_name(name, known_names)
