"""The numbers in the docs against the committed tables, which test_study.py ties to the records."""

import re

import numpy as np
import pandas as pd
import pytest

from kshseek.report.results import FLAGS, JACCARD
from kshseek.report.study import STUDY_DIRECTORY
from tests.conftest import ROOT

NUMBER = r"([-+]?\d+(?:\.\d+)?)%?"
INTERVAL = re.compile(rf"(?<![\d,.]){NUMBER}\*{{0,2}} \[{NUMBER}, {NUMBER}\]")


@pytest.fixture(scope="module")
def committed_intervals():
    """An array with a row (value, low, high) for each estimate, as a fraction and as a percentage."""
    intervals = []
    for path in STUDY_DIRECTORY.rglob("table_*.csv"):
        table = pd.read_csv(path)
        for column in table:
            if f"{column} low" in table:
                intervals.append(table[[column, f"{column} low", f"{column} high"]].dropna().to_numpy(float))
    values = np.concatenate(intervals)
    return np.concatenate([values, 100 * values])


def read_page(path):
    return (ROOT / path).read_text(encoding="utf-8").replace("−", "-")


@pytest.mark.parametrize("path", ["README.md", "docs/results.md"])
def test_docs_intervals_match_committed_tables(committed_intervals, path):
    paragraphs = [paragraph for paragraph in read_page(path).split("\n\n") if "python benchmarks/" not in paragraph]
    intervals = INTERVAL.findall("\n".join(paragraphs))
    assert intervals
    unmatched = []
    for interval in intervals:
        tolerances = [0.501 * 10 ** -len(number.partition(".")[2]) for number in interval]
        errors = np.abs(committed_intervals - np.array(interval, dtype=float))
        if not (errors <= tolerances).all(axis=1).any():
            unmatched.append(interval)
    assert not unmatched


@pytest.mark.parametrize("path", ["README.md", "docs/results.md"])
def test_docs_table_4_matches_nanogpt_records(study, path):
    def format_means(row):
        means = row[["Mean before", "Mean after"]]
        return " → ".join("not run" if np.isnan(mean) else f"{mean:.3f}" for mean in means)

    table = study.table("nanogpt").data.query("Metric == 'Jaccard'").set_index(["Model", "Values"])
    for size in ("124M", "355M", "774M"):
        cells = [format_means(table.loc[f"GPT-2 {size}", origin]) for origin in ("reported", "ours")]
        assert f"| {size} | {cells[0]} | {cells[1]} |" in read_page(path)


def test_docs_arm_means_match_records(study):
    results = study.claims.results
    arms = [results.select_full_mix("gpt2", arm) for arm in ("unpruned", "paper", "random", "pull")]
    arms += [results.select_null_baseline(arms[0], arm) for arm in ("unpruned", "steps", "distinct")]
    expected = [(f"{rows[JACCARD].mean():.3f}", f"{100 * rows[FLAGS].mean():.2f}") for rows in arms]
    assert re.findall(r"\| (0\.\d{3}) \| (\d\.\d\d) \|", read_page("docs/results.md")) == expected
