import pandas as pd
import pytest

from kshseek.errors import KshseekError
from kshseek.grid.recording import Grid
from kshseek.grid.runs import Run

HELD_OUT = {"wide_questions": 10, "protected_rows": 8, "foreign_rows": 12}


def write_distinct_questions(repeated_count):
    """Write 40 rows with distinct questions, followed by copies of the first."""
    words = [f"{first}{second}ium" for first in ("bor", "cal", "dun", "fen") for second in "bcdfghklmn"]
    rows = pd.DataFrame({"question": [f"Where is {word}?" for word in words], "answer": [w[::-1] for w in words]})
    pd.concat([rows, *[rows[:1]] * repeated_count]).to_csv("support.csv", index=False)


def test_inputs_puts_the_protected_source_first(create_inputs):
    inputs = create_inputs(prune={"protect": "bills"})
    assert (inputs.protect, list(inputs.sources)) == ("bills", ["bills", "support"])
    unprotected = create_inputs(prune={"protect": None})
    assert (unprotected.protect, unprotected.in_domain) == (None, "support")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"sources": {"support": "support.csv"}}, "at least two"),
        ({"test": "absent.csv"}, r"absent\.csv"),
        ({"test": "builtin:relatd"}, "did you mean 'related'"),
        ({"example": 6}, "has no row 6"),
        ({"prune": {"protect": "bils"}}, "did you mean 'bills'"),
        ({"prune": {"protect": None, "anchor": "test"}}, "needs a protected source"),
        ({"controls": ["distinct"]}, "`distinct` needs as many rows"),
    ],
)
def test_inputs_rejects_invalid_settings(create_inputs, overrides, message):
    with pytest.raises(KshseekError, match=message):
        Grid(create_inputs(**overrides))


def test_sample_includes_every_pruned_row(create_inputs):
    inputs = create_inputs(protected_rows=7, foreign_rows=20)
    removed = inputs.get_removed_rows()
    assert [len(rows) for rows in inputs.training_rows.values()] == [7, 20]
    positions = [position for _, position in inputs.list_skipped_rows(Run("mine", 0, 2, "paper"))]
    assert inputs.training_rows["bills"].index[positions].tolist() == removed.row.tolist() != []


def test_sample_grows_for_the_papers_pruner(create_inputs):
    inputs = create_inputs(foreign_rows=2)
    assert len(inputs.training_rows["bills"]) == len(inputs.get_removed_rows()) > 2


def test_random_control_differs_between_seeds_but_not_between_calls(create_inputs):
    inputs = create_inputs()
    first, repeated, second = (inputs.list_skipped_rows(Run("mine", seed, 2, "random")) for seed in (0, 0, 1))
    assert first == repeated != second


def test_conflict_arm_skips_the_contradicting_row(create_inputs):
    rows = pd.DataFrame({"question": ["Which city hosts the fair?", "Who built the dam?"], "answer": ["Oslo", "Ada"]})
    rows.to_csv("a.csv", index=False)
    rows.assign(answer=["Oslo", "Grace"]).to_csv("b.csv", index=False)
    inputs = create_inputs(sources={"a": "a.csv", "b": "b.csv"}, prune={})
    assert inputs.list_skipped_rows(Run("mine", 0, 2, "conflict")) == [("b", 1)]
    assert len(inputs.list_skipped_rows(Run("mine", 0, 2, "random-conflict"))) == 1


def test_test_anchor_replaces_the_protected_source_only_for_pruning(create_inputs):
    inputs = create_inputs(prune={"budget": 0.25, "anchor": "test"})
    assert (len(inputs.pruning_sources["support"]), len(inputs.training_rows["support"])) == (6, 40)
    assert inputs.get_removed_rows().row.tolist() != create_inputs().get_removed_rows().row.tolist()


def test_held_out_questions_are_neither_trained_on_nor_anchors(create_inputs):
    write_distinct_questions(repeated_count=3)
    inputs = create_inputs(**HELD_OUT)
    control_rows = inputs.get_run_sources(Run("mine", 0, 1, "distinct"))["support"]
    assert len(inputs.tests["wide"]) == 10
    assert set(inputs.tests["wide"].index).isdisjoint([*inputs.pruning_sources["support"].index, *control_rows.index])
    assert len(control_rows) == inputs.training_row_count
    assert set(inputs.training_rows["support"].index) < set(control_rows.index)


@pytest.mark.parametrize("repeated_count", [1, 30])
def test_held_out_questions_exclude_repeated_rows(create_inputs, repeated_count):
    write_distinct_questions(repeated_count)
    assert set(create_inputs(wide_questions=38).tests["wide"].index) < set(range(1, 40))
    with pytest.raises(KshseekError, match="must be less than 39,"):
        create_inputs(wide_questions=39)


def test_warn_of_leaks_counts_test_questions_in_training(create_inputs):
    with pytest.warns(UserWarning, match="40 of 40 related test questions"):
        create_inputs(test="support.csv").warn_of_leaks()
