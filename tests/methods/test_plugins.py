from functools import partial

import numpy as np
import pandas as pd
import pytest

from kshseek import prune
from kshseek.errors import KshseekError
from kshseek.methods.detection import DETECTORS
from kshseek.methods.plugins import bind_detector, bind_pruner, find_unused_settings, run_detector
from kshseek.methods.pruning import PRUNERS
from tests.conftest import make_random_rows
from tests.methods.examples import ANSWERS, PADDED_SOURCES, SOURCES, make_pruner


def echo_settings(sources, protect, α1, K1=7, *, k2_ratio=0.5, threshold=0):
    return {"α1": α1, "K1": K1, "k2_ratio": k2_ratio, "threshold": threshold}


@pytest.mark.parametrize(
    ("settings", "parameters", "expected"),
    [
        ({}, {}, {"α1": 0.4, "K1": 7}),  # the paper's value only where the function has no default
        ({"k1": 50, "alpha1": 0.8, "alpha2": 0.3}, {}, {"α1": 0.8, "K1": 50}),
        ({"k1": 20, "k2_ratio": 0.1}, {"K1": 3}, {"K1": 3, "k2_ratio": 0.1}),
        ({"k1": 20}, {"k1": 3, "threshold": 9}, {"K1": 3, "threshold": 9}),
    ],
)
def test_bind_pruner_applies_the_precedence(settings, parameters, expected):
    assert expected.items() <= bind_pruner(echo_settings, settings, parameters)({}, None).items()


def test_bind_pruner_keeps_the_keywords_of_a_partial():
    assert bind_pruner(partial(echo_settings, K1=3), {"k1": 20})({}, None)["K1"] == 3


def test_bind_pruner_passes_all_settings_to_variadic_keywords():
    assert bind_pruner(lambda sources, protect, **keywords: keywords, {"k1": 20})({}, None) == {"k1": 20}


@pytest.mark.parametrize(
    ("function", "parameters", "message"),
    [
        (echo_settings, {"treshold": 1}, "unexpected keyword argument 'treshold'"),
        (lambda sources, protect, cutoff: None, {}, "missing a required argument: 'cutoff'"),
        (lambda sources: None, {}, "too many positional arguments"),
    ],
)
def test_bind_pruner_rejects_a_mismatched_signature(function, parameters, message):
    with pytest.raises(KshseekError, match=message):
        bind_pruner(function, {}, parameters)


def test_bind_detector_supplies_the_papers_values():
    detector = bind_detector(lambda answers, sources, protect, K1, alpha_3, m: (K1, alpha_3, m), {"m": 2})
    assert detector(None, {}, None) == (50, 0.2, 2)


def test_find_unused_settings_lists_names_without_a_parameter():
    assert find_unused_settings(echo_settings, {"k1": 1, "alpha1": 0, "alpha2": 0}) == ["alpha2"]


def test_prune_passes_settings_to_a_custom_pruner():
    def renamed(sources, protect, K1=50, α1=0.4, budget=None):
        return PRUNERS["paper"](sources, protect, k1=K1, alpha1=α1, budget=budget)

    sources = {"a": make_random_rows(200, 0), "b": make_random_rows(900, 1)}
    settings = {"k1": 3, "alpha1": 0.8, "budget": 0.05}
    assert prune(sources, "a", method=renamed, **settings).removed.equals(prune(sources, "a", **settings).removed)


def test_prune_warns_of_a_setting_without_a_parameter(recwarn):
    prune(SOURCES, "science", method=make_pruner(), budget=0.5, lemmatizer="simplemma")
    assert not recwarn.list
    with pytest.warns(UserWarning, match="no parameter for k1"):
        prune(SOURCES, "science", method=make_pruner(), k1=3)


@pytest.mark.parametrize("name", PRUNERS)
def test_built_in_pruners_have_the_plugin_signature(name):
    sources = PADDED_SOURCES | {"trivia": pd.concat([make_random_rows(900, 1), SOURCES["trivia"]])}
    sources["science"] = pd.concat([make_random_rows(200, 0), SOURCES["science"]], ignore_index=True)
    sources = {source: rows.assign(context="") for source, rows in sources.items()}  # a conflict needs equal contexts
    removed = prune(sources, "science", method=lambda sources, protect: PRUNERS[name](sources, protect)).removed
    assert len(removed)
    assert removed.equals(prune(sources, "science", method=name).removed)


def test_run_pruner_passes_copies_indexed_from_zero():
    def remove_mills(sources, protect):
        matches = sources["trivia"].query("question.str.contains('mill')")
        sources["trivia"].loc[:, "answer"] = "overwritten"
        del sources[protect]
        return pd.DataFrame({"source": "trivia", "row": matches.index, "why": "a mill"})

    pruned = prune(SOURCES, "science", method=remove_mills)
    [removed] = pruned.removed.itertuples()
    assert (removed.row, removed.position, removed.why, removed.answer) == ("y", 1, "a mill", "uphill")
    assert pruned.kept["trivia"].answer.tolist() == ["Otters", "argon"]
    assert pruned.summary.removed.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("pruner", "message"),
    [
        (lambda sources, protect: [1], "not a list"),
        (lambda sources, protect: pd.DataFrame({"row": [1]}), "`source` and `row`"),
        (make_pruner(("trivai", 0)), "did you mean 'trivia'"),
        (make_pruner(("science", 0)), "protected"),
        *[(make_pruner(("trivia", row)), "0 to 2") for row in (3, -1, 0.5, np.nan, None, "x", True)],
        (make_pruner(("trivia", 0), partner_source="science", partner_row=2), "0 to 1"),
    ],
)
def test_run_pruner_rejects_an_invalid_result(pruner, message):
    with pytest.raises(KshseekError, match=message):
        prune(SOURCES, "science", method=pruner)


@pytest.mark.parametrize("pruner", [make_pruner(), lambda sources, protect: pd.DataFrame()])
def test_run_pruner_accepts_an_empty_result(pruner):
    pruned = prune(SOURCES, "science", method=pruner, budget=0.5)
    assert pruned.removed.empty
    assert pruned.kept["trivia"].equals(SOURCES["trivia"])


def mutate_and_reorder(answers, sources, protect):
    answers.samples[0].clear()
    return (answers.generated != answers.answer)[::-1]


@pytest.mark.parametrize("detector", [*DETECTORS.values(), mutate_and_reorder, lambda *_: [False, True]])
def test_run_detector_returns_one_boolean_for_each_answer(detector):
    assert run_detector(detector, ANSWERS, PADDED_SOURCES, "science").tolist() == [False, True]
    assert ANSWERS.samples.tolist() == [["Ilse"], ["neon"]]


def test_run_detector_supplies_empty_samples():
    flags = run_detector(lambda answers, *_: answers.samples.map(bool), ANSWERS.drop(columns="samples"), SOURCES, None)
    assert flags.tolist() == [False, False]


@pytest.mark.parametrize(
    "result", [[True], True, None, [True, np.nan], [0, 1], [0.2, 0.9], ["no", "yes"], pd.array([True, None]), ANSWERS]
)
def test_run_detector_rejects_an_invalid_result(result):
    with pytest.raises(KshseekError, match="A detector must return"):
        run_detector(lambda *_: result, ANSWERS, SOURCES, "science")
