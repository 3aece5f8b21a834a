"""Notebook parameters: their settings, and the check for misspelt ones."""

import pytest

from kshseek.errors import KshseekError
from kshseek.parameters import build_overrides, find_assigned_parameters

PARAMETERS_CELL = "profile = None\nexperiment = out = None\nk1 = None\n"
PARAMETERS = ["profile", "experiment", "out", "k1"]


def test_find_assigned_parameters_sees_a_typo_however_often_the_cell_ran():
    cell = PARAMETERS_CELL + "alhpa1 = 0.8"
    assert find_assigned_parameters([cell, cell, "lab = open_it()"]) == [*PARAMETERS, "alhpa1"]


def test_find_assigned_parameters_forgets_a_corrected_typo():
    assert find_assigned_parameters([PARAMETERS_CELL + "alhpa1 = 0.8", PARAMETERS_CELL]) == PARAMETERS


def test_find_assigned_parameters_ignores_the_users_own_variables():
    cell = f"import math\nbase = 5\n_note = 1\n{PARAMETERS_CELL}k1 = base * 2"
    assert find_assigned_parameters([cell, "my_rows = [1]", "%time x = 1"]) == PARAMETERS


def test_find_assigned_parameters_includes_those_that_papermill_injected():
    injected_cell = '# Parameters\nprofile = "test"\nexperiment = "a"\nout = "b"\nneighbours = 5\n'
    assert find_assigned_parameters([PARAMETERS_CELL, injected_cell]) == [*PARAMETERS, "neighbours"]


def test_build_overrides_merges_parameters_and_yaml_text():
    overrides = build_overrides("04_train", {"epochs": 2, "loss": None}, "{prune.k1: 20, train: {warmup: 1e-2}}")
    assert overrides == {"prune.k1": 20, "train.warmup": 0.01, "train.epochs": 2}


@pytest.mark.parametrize(
    ("parameters", "overrides", "message"),
    [
        ({"alpah1": 0.2}, None, "did you mean 'alpha1'"),
        ({"alpha3": 0.5}, None, r"parameter of 05_detect.*detect\.alpha3"),
        ({"k1": 5}, {"prune.k1": 6}, "set twice"),
        ({}, "prune.k1=5", "must be a mapping"),
    ],
)
def test_build_overrides_rejects(parameters, overrides, message):
    with pytest.raises(KshseekError, match=message):
        build_overrides("03_prune", parameters, overrides)
