import numpy as np
import pytest

from kshseek.errors import KshseekError
from kshseek.report.catalog import FIGURES, TABLES, Report, get_file_stem, get_required_record
from kshseek.report.results import Results
from tests.report.builders import build_plugin_results, get_figure_text


def test_get_file_stem_accepts_every_spelling():
    assert {get_file_stem("table", name) for name in (4, "4", "04", np.int64(4))} == {"table_04"}
    assert get_file_stem("figure", "10") == "figure_10"


def test_get_file_stem_suggests_name():
    with pytest.raises(KshseekError, match="did you mean 'floors'"):
        get_file_stem("table", "floor")


def test_get_required_record_by_output():
    assert [get_required_record("table", name) for name in (3, 4, 6)] == ["pruning", "runs", "decimals"]


def test_write_all_writes_listed_files(plugin_report, tmp_path):
    plugin_report.write_all(tmp_path / "out", [4], [9])
    expected = {"table_04.csv", "table_04.md", "table_04.tex", "figure_09.png", "figure_09.pdf"}
    assert {path.name for path in (tmp_path / "out").iterdir()} == expected
    assert (tmp_path / "out/figure_09.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "out/figure_09.pdf").read_bytes().startswith(b"%PDF")


def test_report_without_records_says_not_run(plugin_report):
    report = Report(Results.from_records(plugin_report.results.index, {}))
    assert [name for name in TABLES if "not run" not in report.table(name).to_text()] == [2, "supplement", "traced"]
    assert all("not run" in get_figure_text(draw(report.results)) for draw in FIGURES.values())


def test_report_replaced_methods_are_named():
    report = Report(build_plugin_results(pruner="paper", detector="paper", correct_counts={"unpruned": 7, "paper": 7}))
    assert "pruner is replaced by my:f; the paper's detector is replaced by my:g" in report.table(4).provenance
    assert all("does not apply" in get_figure_text(FIGURES[name](report.results)) for name in (9, "detector"))
    assert report.table("floors").data["With random rows"].isna().all()
    assert report.table("scorecard").data.set_index("Claim").Verdict["It holds over K1"] == "does not apply"
