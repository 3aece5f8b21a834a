import numpy as np
import pandas as pd
import pytest

from kshseek import prune
from kshseek.methods.removals import floor_with_tolerance, select_top_rows
from tests.methods.examples import SCIENCE, SOURCES, TRIVIA, make_pruner

MIX = pd.concat([SCIENCE.assign(source="science"), TRIVIA.assign(source="trivia")])


def test_floor_with_tolerance_absorbs_floating_point_error():
    assert [floor_with_tolerance(value) for value in (0.29 * 100, 28.9)] == [29, 28]


def test_select_top_rows_breaks_ties_by_position_and_omits_zeros():
    assert select_top_rows(np.array([1, 0, 2, 1]), 4).tolist() == [2, 0, 3]


def test_merge_duplicate_removals_joins_reasons_and_allows_missing_partners():
    rows = [("trivia", 2), ("trivia", 0), ("trivia", 2)]
    pruner = make_pruner(
        *rows, why=["a", "b", "c"], partner_source=["science", None, None], partner_row=[1, None, None]
    )
    removed = prune(SOURCES, "science", method=pruner).removed
    assert removed[["row", "why"]].to_numpy().tolist() == [["x", "b"], ["z", "a, c"]]
    assert removed.partner_row.fillna(-1).tolist() == [-1, 11]
    assert removed.partner_answer.fillna("").tolist() == ["", "oxygen"]


@pytest.mark.parametrize(("columns", "expected_row"), [({}, "y"), ({"score": [1, 2, 3]}, "z")])
def test_limit_to_budget_keeps_the_highest_score_or_the_first_row(columns, expected_row):
    pruner = make_pruner(("trivia", 1), ("trivia", 0), ("trivia", 2), **columns)
    with pytest.warns(UserWarning, match="leaves 2 of the 3"):
        assert prune(SOURCES, "science", method=pruner, budget=0.4).removed.row.tolist() == [expected_row]


@pytest.mark.parametrize(
    "index", [[0, 1, 2, 3, 4], [9, 7, 5, 3, 1], list("abcde"), pd.MultiIndex.from_product([["m"], range(5)])]
)
def test_describe_removals_uses_the_callers_labels(index):
    mix = MIX.set_axis(index)
    pruner = make_pruner(("trivia", 2), partner_source="science", partner_row=1)
    removed = prune(mix, "science", method=pruner).removed
    assert mix.drop(removed.row).answer.tolist() == ["Ilse", "oxygen", "Otters", "uphill"]
    assert mix.loc[removed.partner_row].answer.tolist() == removed.partner_answer.tolist() == ["oxygen"]
    assert removed[["position", "partner_position", "partner_context"]].to_numpy().tolist() == [
        [2, 1, "Ferns breathe."]
    ]


def test_describe_removals_omits_a_duplicate_label():
    with pytest.warns(UserWarning, match="ignore_index=True"):
        pruned = prune(MIX, "science", method=make_pruner(("trivia", 0), ("trivia", 2)))
    assert pruned.removed.row.fillna(-1).tolist() == [-1, 2]
    assert pruned.removed.position.tolist() == [0, 2]
    assert pruned.kept["trivia"].answer.tolist() == ["uphill"]
