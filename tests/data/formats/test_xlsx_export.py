import io

import openpyxl
import PIL.Image
import pytest
from openpyxl.comments import Comment
from openpyxl.drawing.image import Image
from openpyxl.formatting.rule import CellIsRule
from openpyxl.styles import Font
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.hyperlink import Hyperlink
from openpyxl.worksheet.table import Table

from kshseek.data import read_cqa, read_records, write_without
from kshseek.data.schema import CQA
from tests.data.conftest import make_workbook


@pytest.fixture
def workbook():
    """Six rows. The question and the answer of each contain its row number."""
    workbook = make_workbook(CQA, *[[None, f"q{number}", f"a{number}"] for number in range(2, 8)])
    workbook.active.title = "My quiz"
    return workbook


@pytest.fixture
def export_workbook(workbook, write_source, tmp_path):
    def delete_and_reload(*row_numbers):
        source = write_source("in.xlsx", workbook)
        return openpyxl.load_workbook(write_without(source, [number - 2 for number in row_numbers], tmp_path / "out"))

    return delete_and_reload


def test_delete_rows_moves_links_comments_and_styles(workbook, export_workbook):
    for number in range(2, 8):
        workbook.active.cell(number, 2).hyperlink = f"page{number}.pdf"
    workbook.active["C3"].comment = Comment("Deleted with its row", "editor")
    workbook.active["C6"].comment = Comment("Check this", "editor")
    workbook.active["C6"].font = Font(bold=True)
    workbook.active.row_dimensions[6].hidden = True
    sheet = export_workbook(3, 5, 7).active
    assert [(cell.value, cell.hyperlink.target) for cell in sheet["B"][1:]] == [
        ("q2", "page2.pdf"),
        ("q4", "page4.pdf"),
        ("q6", "page6.pdf"),
    ]
    assert {cell.value: cell.comment.text for cell in sheet["C"] if cell.comment} == {"a6": "Check this"}
    assert sheet["C4"].font.bold
    assert [number for number, dimension in sheet.row_dimensions.items() if dimension.hidden] == [4]


def test_delete_rows_keeps_other_sheets_and_updates_their_references(workbook, export_workbook):
    summary = workbook.create_sheet("Summary")
    summary.append(["=COUNTA('My quiz'!$B$2:$B$7)", "='My quiz'!C6 & \"C6\" & A6", "='My quiz'!C3", "text"])
    summary["D1"].hyperlink = Hyperlink("D1", location="'My quiz'!B6")
    workbook.defined_names["answers"] = DefinedName("answers", attr_text="'My quiz'!$C$4:$C$7")
    exported = export_workbook(3, 5)
    assert list(exported["Summary"].values) == [
        ("=COUNTA('My quiz'!$B$2:$B$5)", "='My quiz'!C4 & \"C6\" & A6", "='My quiz'!#REF!", "text")
    ]
    assert exported["Summary"]["D1"].hyperlink.location == "'My quiz'!B4"
    assert exported.defined_names["answers"].value == "'My quiz'!$C$3:$C$5"


def test_delete_rows_shrinks_ranges(workbook, export_workbook):
    workbook.active.add_table(Table(displayName="Quiz", ref="A1:C7"))
    workbook.active.add_data_validation(DataValidation(type="list", formula1='"a,b"', sqref="C2:C7"))
    workbook.active.add_data_validation(DataValidation(type="list", formula1='"c,d"', sqref="B2"))
    workbook.active.conditional_formatting.add("B4:B7", CellIsRule(operator="equal", formula=['"q"']))
    sheet = export_workbook(2, 5).active
    assert sheet.tables["Quiz"].ref == "A1:C5"
    assert [str(validation.sqref) for validation in sheet.data_validations.dataValidation] == ["C2:C5"]
    assert [str(conditional_format.sqref) for conditional_format in sheet.conditional_formatting] == ["B3:B5"]


@pytest.mark.parametrize(
    ("row_numbers", "contexts", "merged_ranges"),
    [
        ([2], ["first", "first", "second", "second", ""], {"A2:A3", "A4:A5"}),
        ([2, 3, 6], ["first", "second", ""], set()),
        ([2, 3, 4], ["second", "second", ""], {"A2:A3"}),
    ],
)
def test_delete_rows_keeps_merged_passages(workbook, export_workbook, tmp_path, row_numbers, contexts, merged_ranges):
    workbook.active["A2"] = "first"
    workbook.active["A5"] = "second"
    workbook.active.merge_cells("A2:A4")
    workbook.active.merge_cells("A5:A6")
    assert set(map(str, export_workbook(*row_numbers).active.merged_cells.ranges)) == merged_ranges
    assert read_cqa(tmp_path / "out.xlsx").context.tolist() == contexts


def test_delete_rows_moves_images_with_their_rows(workbook, export_workbook, tmp_path):
    for anchor, color in {"D3": "red", "D6": "blue"}.items():
        buffer = io.BytesIO()
        PIL.Image.new("RGB", (2, 2), color).save(buffer, "png")
        workbook.active.add_image(Image(buffer), anchor)
    export_workbook(3)
    records = read_records(tmp_path / "in.xlsx")
    assert records[1]["embedded images"] != records[4]["embedded images"]
    assert read_records(tmp_path / "out.xlsx") == records[:1] + records[2:]
