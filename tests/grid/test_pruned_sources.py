import pandas as pd
import pytest

from kshseek import read_cqa
from kshseek.grid.pruned_sources import export_pruned_sources
from tests.grid.test_inputs import write_distinct_questions


def test_export_pruned_sources_writes_each_source_in_its_format(create_inputs, working_directory):
    inputs = create_inputs(sources={"../support": "support.csv", "bills": "bills.jsonl"})
    directory = working_directory / "pruned"
    summary = export_pruned_sources(inputs, directory)

    removed_rows = pd.read_csv(directory / "removed_by_paper.csv").row
    expected = read_cqa("bills.jsonl").drop(removed_rows).reset_index(drop=True)
    pd.testing.assert_frame_equal(read_cqa(directory / "paper/bills.jsonl"), expected)
    assert summary.Pruner.tolist() == ["paper", "paper", "conflict", "conflict"]
    assert summary.Written.tolist() == [len(read_cqa(file)) for file in summary.File]
    assert summary.Pruned[1] == len(removed_rows) > 0


# FIX


def test_export_pruned_sources_names_the_rows_of_a_mix_file(create_inputs, working_directory):
    separate = create_inputs()
    frames = [rows.assign(source=name) for name, rows in separate.sources.items()]
    pd.concat(frames).sort_index(kind="stable").to_csv("mix.csv", index=False)  # the sources' rows alternate
    summary = export_pruned_sources(create_inputs(sources={}, mix_file="mix.csv"), working_directory / "pruned")

    removed_rows = pd.read_csv("pruned/removed_by_paper.csv").row
    assert removed_rows.tolist() == (2 * separate.get_removed_rows().row + 1).tolist() != []
    assert read_cqa(summary.File[0]).equals(read_cqa("mix.csv").drop(removed_rows).reset_index(drop=True))


def test_export_pruned_sources_keeps_held_out_questions_and_reports_unselected_rows(create_inputs, working_directory):
    write_distinct_questions(repeated_count=0)
    sources = {"support": "support.csv", "bills": {"path": "bills.jsonl", "rows": 30}}
    with pytest.warns(UserWarning, match="bills: 10 rows that `where` or `rows` left out"):
        export_pruned_sources(create_inputs(sources=sources, wide_questions=10), working_directory / "pruned")
    assert len(read_cqa("pruned/paper/support.csv")) == 40
    assert len(read_cqa("pruned/paper/bills.jsonl")) + len(pd.read_csv("pruned/removed_by_paper.csv")) == 30
