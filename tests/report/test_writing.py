import io
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from kshseek.report.catalog import TABLES, Report
from kshseek.report.statistics import Effect
from kshseek.report.writing import COUNT, NOT_RUN, STATUS, TEXT, Table, format_markdown_table
from tests.report.builders import build_plugin_results, build_texts, mask_first

SPECIAL_NAMES = ["Наука 科学 🧪", r"=a_b & $5 {x} \input #1 ~^%", "<b>[x]*|\x07 café þ " + "long".center(80, "g")]
needs_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


@pytest.fixture(scope="module")
def special_tables():
    sources = [*SPECIAL_NAMES, *(f"s{n}" for n in range(55))]
    results = build_plugin_results(sources, model=SPECIAL_NAMES[1], confirmed=mask_first(2))
    report = Report(results, build_texts(sources))
    return [*map(report.table, TABLES), report.question(1), report.changed()]


def compile_latex(tables, directory, preamble=b""):
    body = b"".join(table.to_files()[f"{table.name}.tex"] for table in tables)
    opening = rb"\documentclass{article}\usepackage{booktabs,graphicx}" + preamble + rb"\begin{document}"
    (directory / "all.tex").write_bytes(opening + body + rb"\end{document}")
    process = subprocess.run(["pdflatex", "-interaction=nonstopmode", "all"], cwd=directory, capture_output=True)
    log = process.stdout.decode(errors="replace")
    assert process.returncode == 0, log
    return log


def test_from_rows_separates_numbers_and_text():
    rows = [{"Model": "a", STATUS: NOT_RUN}, {"Model": "a", "x": 1, "y": Effect(2, 1, 3, 0, 1, 1)}]
    rows.append({"Model": "b", "x": 2, "y": NOT_RUN})
    table = Table.from_rows("T", {"Model": TEXT, "x": COUNT, "y": "+.0f"}, rows)
    assert table.text.to_numpy().tolist() == [["a", "not run", ""], ["a", "1", "+2 [+1, +3]"], ["b", "2", "not run"]]
    assert table.data.x.tolist() == pytest.approx([np.nan, 1, 2], nan_ok=True)
    assert table.data["y high"].tolist() == pytest.approx([np.nan, 3, np.nan], nan_ok=True)
    html_rows = table._repr_html_().split("<tr")[2:]
    assert [re.findall(r"<td[^>]*>(.*?)</td>", row)[0] for row in html_rows] == ["a", "", "b"]


def test_table_displays_any_frame():
    table = Table("T", pd.DataFrame({"seeds": [[0, 1], None], "rate": [0.001, np.nan], "": ["a", "b"]}, index=[7, 7]))
    assert table.text.to_numpy().tolist() == [["[0, 1]", "0.001", "a"], ["", "", "b"]]
    assert table._repr_html_().count("<td") == 6


def test_to_text_aligns_table_4_within_terminal(study):
    header, first_row, *_ = study.table(4).to_text().splitlines()[2:]
    assert header.index("Paper after") == first_row.index("0.62541")
    assert max(map(len, study.table(4).to_text().splitlines())) <= 130


def test_to_files_csv_holds_numbers(special_tables):
    for table in special_tables:
        numbers = table.data.select_dtypes("number")
        parsed = pd.read_csv(io.BytesIO(table.to_files()[f"{table.name}.csv"]))
        pd.testing.assert_frame_equal(parsed[numbers.columns], numbers, atol=1e-8)


def test_table_escapes_source_names(special_tables):
    assert "&lt;b&gt;[x]" in special_tables[1]._repr_html_()
    sources = pd.read_csv(io.BytesIO(special_tables[1].to_files()["table_02.csv"])).Source
    assert sources[:3].tolist() == [SPECIAL_NAMES[0], f"'{SPECIAL_NAMES[1]}", SPECIAL_NAMES[2]]


def test_format_markdown_table_escapes_links():
    markdown = format_markdown_table(pd.DataFrame({"x": ["[+1, +2](a|b)", "+1 [-1, +2]"]}))
    assert r"\[+1, +2\](a\|b)" in markdown
    assert "+1 [-1, +2]" in markdown


@needs_pdflatex
def test_latex_compiles_with_any_name(special_tables, tmp_path):
    log = compile_latex(special_tables, tmp_path)
    assert "Float too large" not in log
    assert "Overfull" not in log


@needs_pdflatex
def test_latex_table_4_fits_without_scaling(study, tmp_path):
    log = compile_latex([study.table(4)], tmp_path, rb"\def\resizebox{\errmessage{scaled}}")
    assert "Float too large" not in log
