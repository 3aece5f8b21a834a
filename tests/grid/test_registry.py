from functools import partial

import pandas as pd
import pytest

from kshseek.errors import KshseekError
from kshseek.grid.plugin_loading import register_function
from kshseek.grid.recording import Grid
from kshseek.grid.runs import Run
from kshseek.methods.algorithm_1 import prune_high_similarity
from tests.grid.conftest import record_all_runs


def prune_first_rows(sources, protect, K1=2):
    return pd.DataFrame({"source": "bills", "row": range(K1)})


def prune_by_tag(sources, protect):
    return pd.DataFrame({"source": "bills", "row": sources["bills"].index[sources["bills"].tag == "bad"]})


def flag_first_answers(answers, sources, protect, k1=1):
    return answers.index < k1


def create_plugin(function, **parameters):
    return {"function": register_function(function), "parameters": parameters}


@pytest.mark.parametrize(
    ("settings", "parameters", "expected_count"),
    [({}, {}, 2), ({"k1": 5}, {}, 5), ({"k1": 5}, {"k1": 7}, 7), ({"k1": 5, "budget": 0.1}, {}, 4)],
)
@pytest.mark.filterwarnings("ignore:The mine pruner")
def test_pruner_gets_parameters_before_settings_before_defaults(create_inputs, settings, parameters, expected_count):
    inputs = create_inputs(pruners={"mine": create_plugin(prune_first_rows, **parameters)}, prune=settings)
    assert len(inputs.get_removed_rows("mine")) == expected_count


def test_pruner_keeps_the_keywords_of_a_partial(create_inputs):
    inputs = create_inputs(pruners={"mine": create_plugin(partial(prune_first_rows, K1=3))}, prune={"k1": 5})
    assert len(inputs.get_removed_rows("mine")) == 3


def test_pruner_under_another_name_gets_the_papers_settings(create_inputs):
    settings = {"k1": 5, "k2_ratio": 0.3, "alpha1": 0.7}
    inputs = create_inputs(pruners={"mine": create_plugin(prune_high_similarity)}, prune=settings)
    assert inputs.get_removed_rows("mine").row.tolist() == inputs.get_removed_rows("paper").row.tolist() != []


def test_pruner_parameters_are_part_of_the_cache_key(create_inputs):
    for count in (1, 3):
        inputs = create_inputs(pruners={"mine": create_plugin(prune_first_rows, K1=count)})
        assert len(inputs.get_removed_rows("mine")) == count


def test_pruner_runs_again_when_any_column_changes(create_inputs):
    rows = pd.read_json("bills.jsonl", lines=True)
    for bad_row in (3, 17):
        rows.assign(tag=["bad" if row == bad_row else "ok" for row in rows.index]).to_csv("tagged.csv", index=False)
        sources = {"support": "support.csv", "bills": "tagged.csv"}
        inputs = create_inputs(sources=sources, pruners={"mine": create_plugin(prune_by_tag)})
        assert inputs.get_removed_rows("mine").row.tolist() == [bad_row]


def test_pruner_named_paper_replaces_the_built_in_and_reports_unused_settings(create_inputs):
    with pytest.warns(UserWarning, match="no parameter for alpha1,"):
        inputs = create_inputs(pruners={"paper": create_plugin(prune_first_rows)}, prune={"k1": 1, "alpha1": 0.9})
    assert inputs.list_skipped_rows(Run("mine", 0, 2, "paper")) == [("bills", 0)]
    assert inputs.pruner_names == ["paper", "conflict"]


@pytest.mark.parametrize(("count", "min_skipped", "max_skipped"), [(4, 4, 4), (30, 1, 12)])
@pytest.mark.filterwarnings("ignore:The paper pruner")
def test_sample_includes_a_plugins_rows_unless_they_exceed_it(create_inputs, count, min_skipped, max_skipped):
    inputs = create_inputs(pruners={"mine": create_plugin(prune_first_rows, K1=count)}, prune={}, foreign_rows=12)
    assert min_skipped <= len(inputs.list_skipped_rows(Run("mine", 0, 2, "mine"))) <= max_skipped
    assert len(inputs.training_rows["bills"]) == 12


@pytest.mark.parametrize(
    ("overrides", "expected_count"),
    [({}, 1), ({"models": {"mine": {"name": "model", "top_k": 3}}}, 3), ({"detect": {"k1": 2}}, 2)],
)
def test_detector_gets_the_models_k1(create_inputs, overrides, expected_count):
    inputs = create_inputs(detectors={"mine": create_plugin(flag_first_answers)}, **overrides)
    assert inputs.get_detector("mine", "mine")(inputs.tests["related"], {}, "support").sum() == expected_count


def test_detector_hash_covers_only_the_settings_that_it_receives(create_inputs):
    def hash_detector(settings, **parameters):
        inputs = create_inputs(detectors={"mine": create_plugin(flag_first_answers, **parameters)}, detect=settings)
        return inputs.registry.hash_detector_plugins("mine")["mine"]

    assert hash_detector({}) == hash_detector({"alpha3": 0.9})
    assert len({hash_detector({}), hash_detector({"k1": 2}), hash_detector({}, k1=3)}) == 3


def test_plugins_get_an_arm_a_control_and_a_column(create_grid):
    pruners = {"mine": create_plugin(prune_first_rows)}
    detectors = {"mine": create_plugin(flag_first_answers, k1=4)}
    records = record_all_runs(create_grid(pruners=pruners, detectors=detectors, controls=["random"]))
    assert [records[f"mine_seed0_mix2_{arm}"].metadata["skipped"] for arm in ("mine", "random-mine")] == [2, 2]
    assert {record.rows["detector:mine"].sum() for record in records.values()} == {4}


@pytest.mark.parametrize(
    ("kind", "function", "parameters", "message"),
    [
        ("pruners", lambda sources, protect: [1, 2], {}, "must return a DataFrame"),
        ("pruners", lambda sources, protect: sources["bils"], {}, r"failed in line \d+.*KeyError: 'bils'"),
        ("pruners", prune_first_rows, {"cuont": 1}, "cuont"),
        ("detectors", lambda answers, sources, protect: [True], {}, "one boolean for each"),
        ("detectors", flag_first_answers, {"cuont": 1}, "cuont"),
    ],
)
def test_faulty_plugin_fails_before_training(create_inputs, kind, function, parameters, message):
    with pytest.raises(KshseekError, match=message):
        Grid(create_inputs(**{kind: {"mine": create_plugin(function, **parameters)}})).inputs.check_detectors()
