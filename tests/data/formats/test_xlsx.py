import datetime
import io
import zipfile

import openpyxl
import pytest
from openpyxl.comments import Comment

from kshseek.data import read_cqa, read_records, write_without
from kshseek.data.schema import CQA
from kshseek.errors import KshseekError
from tests.data.conftest import ROWS, make_workbook, read_rows


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (9.1, "0.00", "9.10"),
        (7, "000", "007"),
        (0.125, "0%", "13%"),
        (-1234.5, '"$"#,##0.00', "-$1,234.50"),
        (1945, "General", "1945"),
        (True, "General", "TRUE"),
        (datetime.date(2020, 3, 4), "yyyy-mm-dd", "2020-03-04"),
    ],
)
def test_read_xlsx_returns_displayed_text(write_source, value, number_format, expected):
    workbook = make_workbook(["question", "answer"], ["q", value])
    workbook.active["B2"].number_format = number_format
    assert read_rows(write_source("a.xlsx", workbook)) == [["", "q", expected]]


def test_read_xlsx_skips_title_margin_and_notes_sheet(write_source):
    workbook = make_workbook(["My quiz"], [], [None, *CQA], [None, "shared", "q", "a"], [None, None, "r", "b"])
    workbook.active.merge_cells("B4:B5")
    workbook.create_sheet("Notes", 0).append(["Read", "this", "first"])
    frame = read_cqa(write_source("a.xlsx", workbook))
    assert frame.to_numpy().tolist() == [["shared", "q", "a"], ["shared", "r", "b"]]


@pytest.mark.parametrize(
    ("value", "reason"),
    [(datetime.datetime(2020, 3, 4), "a date or time"), ("=1+1", "a formula with no stored"), ("#NAME?", "the cell")],
)
def test_read_xlsx_rejects_ambiguous_cell_only_in_role_column(write_source, value, reason):
    path = write_source("a.xlsx", make_workbook(["question", "answer", "note"], ["q", "a", value]))
    assert read_cqa(path)["note"].tolist() == [value]
    with pytest.raises(KshseekError, match=f"sheet 'Sheet', row 2, column 'note': {reason}"):
        read_cqa(path, columns={"answer": "note"})


def test_read_xlsx_requires_choice_between_two_sheets(write_source):
    workbook = make_workbook(CQA, ROWS[0])
    workbook.active.title = "Help desk"
    workbook.copy_worksheet(workbook.active).append(ROWS[1])
    path = write_source("a.xlsx", workbook)
    with pytest.raises(KshseekError, match=r"split='Help desk'.*--sheet 'Help desk'"):
        read_cqa(path)
    with pytest.raises(KshseekError, match="no sheet 'Sales'"):
        read_cqa(path, split="Sales")
    assert read_rows(path, split="Help desk Copy") == ROWS[:2]


def test_read_xlsx_rejects_other_content(write_source):
    with pytest.raises(KshseekError, match=r"a\.xlsx is not a readable xlsx"):
        read_cqa(write_source("a.xlsx", "text"))


def test_read_xlsx_uses_stored_formula_result_also_after_export(write_source, tmp_path):
    buffer = io.BytesIO()
    make_workbook(["question", "answer"], ["q", 1], ["r", "=B2+1"]).save(buffer)
    with zipfile.ZipFile(buffer) as original, zipfile.ZipFile(tmp_path / "in.xlsx", "w") as calculated:
        for name in original.namelist():  # openpyxl cannot store a result
            calculated.writestr(name, original.read(name).replace(b"</f><v />", b"</f><v>2</v>"))
    assert read_cqa(tmp_path / "in.xlsx").answer.tolist() == ["1", "2"]
    assert read_rows(write_without(tmp_path / "in.xlsx", [0], tmp_path / "out")) == [["", "r", "2"]]


def test_list_records_distinguishes_rows_with_equal_text(write_source):
    workbook = make_workbook(["question", "answer"], *[["q", 9.1]] * 5)
    sheet = workbook.active
    for row_number in range(2, 7):
        sheet.cell(row_number, 2).number_format = "0.0"
    sheet["A4"].hyperlink = "guide.pdf"
    sheet["A5"].comment = Comment("Unchecked", "editor")
    sheet["B6"] = 9.14
    path = write_source("a.xlsx", workbook)
    assert read_rows(path) == [["", "q", "9.1"]] * 5
    records = read_records(path)
    assert [record == records[0] for record in records] == [True, True, False, False, False]


def test_serialize_keeps_numbers_and_formats(write_source, tmp_path):
    workbook = make_workbook(["My quiz"], ["question", "answer"], ["q", 1], ["r", 9.1])
    workbook.active["B4"].number_format = "0.00"
    output = write_without(write_source("in.xlsx", workbook), [0], tmp_path / "out")
    assert list(openpyxl.load_workbook(output).active.values) == [("My quiz", None), ("question", "answer"), ("r", 9.1)]
    assert read_cqa(output)["answer"].tolist() == ["9.10"]


def test_serialize_copies_workbook_if_no_row_is_removed(write_source, tmp_path):
    source = write_source("in.xlsx", make_workbook(CQA, ROWS[0]))
    assert write_without(source, [], tmp_path / "out").read_bytes() == source.read_bytes()
