import subprocess
import sys
import warnings

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kshseek import prune
from kshseek.errors import KshseekError
from kshseek.methods.pruning import PRUNERS
from tests.conftest import make_random_rows, make_rows

CATS = make_rows(*[("", "cat", "meow")] * 20)
DOGS = make_rows(*[("", "dog", "woof")] * 20)


@settings(max_examples=20)
@given(st.integers(0, 999), st.floats(0, 1), st.sampled_from(list(PRUNERS)))
def test_prune_partitions_each_source_within_the_budget(seed, budget, method):
    rows = make_random_rows(50, seed).rename(columns={"context": "Passage"}).assign(extra=range(50))
    sources = {"a": make_random_rows(20, seed + 1), "b": rows.set_axis([3] * 50)}
    with warnings.catch_warnings(action="ignore"):
        pruned = prune(sources, "a", method=method, budget=budget)
    assert pruned.kept["a"].equals(sources["a"])
    assert list(pruned.kept["b"]) == list(rows)
    assert sorted([*pruned.kept["b"].extra, *pruned.removed.position]) == list(range(50))
    assert len(pruned.removed) <= budget * 50 + 1e-6


@pytest.mark.parametrize("method", PRUNERS)
def test_prune_removes_nothing_from_disjoint_sources(method):
    assert prune({"a": CATS, "b": DOGS}, method=method, budget=0.5).removed.empty
    assert prune({"a": CATS.assign(question="?", answer="!"), "b": DOGS}, method=method, budget=0.5).removed.empty


@pytest.mark.parametrize(
    ("sources", "message"), [({"a": CATS}, "at least two"), ({"a": CATS, "b": DOGS[:0]}, "no rows")]
)
def test_prune_rejects_too_few_sources_or_rows(sources, message):
    with pytest.raises(KshseekError, match=message):
        prune(sources)


def test_prune_accepts_one_frame_with_a_source_column_and_no_context():
    rows = CATS.drop(columns="context")
    mix = pd.concat([rows.assign(Source="a"), rows.assign(Source="b")], ignore_index=True)
    assert prune(mix, "a", k2_ratio=0.5).removed.row.tolist() == [20, 21, 22, 23]  # ties go to the lower rows


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"protect": "aa"}, "did you mean 'a'"),
        ({"k1": 0}, "k1"),
        ({"method": "papers"}, "did you mean 'paper'"),
        ({"lemmatizer": "wordnt"}, "did you mean 'wordnet'"),
    ],
)
def test_prune_rejects_invalid_settings(keywords, message):
    with pytest.raises(KshseekError, match=message):
        prune({"a": CATS, "b": DOGS}, budget=0.5, **keywords)


def test_prune_caps_the_union_of_several_anchors():
    sources = {name: make_random_rows(200, seed, 20) for seed, name in enumerate("abcd")}
    with pytest.warns(UserWarning, match="The budget of 0.05 leaves"):
        assert prune(sources, budget=0.05).summary.removed.max() == 10


def test_prune_runs_without_importing_torch():
    code = """
import sys
import pandas as pd
from kshseek import detect, explain, prune
rows = pd.DataFrame({"question": ["cat"] * 10, "answer": "meow"})
assert len(prune({"a": rows, "b": rows}, "a", budget=1).removed)
assert len(explain("cat", "meow", rows, encoder=None))
assert callable(detect)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
