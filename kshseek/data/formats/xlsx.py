"""Excel workbooks, read as the text that their cells display."""

import datetime
import io
import re
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal, localcontext
from shlex import quote
from typing import Any

import openpyxl
from openpyxl.cell import Cell
from openpyxl.worksheet.worksheet import Worksheet

from kshseek.data.cells import AmbiguousCell
from kshseek.data.formats.headers import MAX_HEADER_ROWS, build_frame, find_header
from kshseek.data.formats.table import RawTable
from kshseek.data.formats.xlsx_export import delete_rows
from kshseek.data.layouts import Columns
from kshseek.errors import KshseekError

_AFFIX = r'(?:"[^"]*"|\\.|[$€£¥% ])*'
_NUMBER_FORMAT = re.compile(
    rf"(?P<prefix>{_AFFIX})(?P<grouping>#,##|#*)(?P<integer>0+)(?:\.(?P<fraction>0+))?(?P<suffix>{_AFFIX})"
)
_RETYPE_ADVICE = "Format the column as Text and enter the value again."


@dataclass
class XlsxTable(RawTable):
    data: bytes
    sheet: Worksheet
    first_row_number: int  # of the row below the header, counted from 1
    cell_rows: list[list[Cell]]  # the cells below the header, with formulas and merged ranges resolved
    formula_results: list[Cell]

    def describe_row(self, position: int) -> str:
        return f"sheet {self.sheet.title!r}, row {self.first_row_number + position}"

    def serialize(self, excluded: set[int]) -> bytes:
        if not excluded:
            return self.data
        workbook = openpyxl.load_workbook(io.BytesIO(self.data), rich_text=True)
        sheet = workbook[self.sheet.title]
        for result in self.formula_results:  # openpyxl saves a formula without its result, which would be unreadable
            sheet[result.coordinate].value = result.value
            sheet[result.coordinate].data_type = "s" if result.data_type == "str" else result.data_type
        delete_rows(sheet, sorted(self.first_row_number + position for position in excluded))
        buffer = io.BytesIO()
        workbook.save(buffer)
        return buffer.getvalue()

    def list_records(self) -> list[dict[str, Any]]:
        """Add what the displayed text omits: links, comments, images and the digits that a number format rounds."""
        records = super().list_records()
        for record, row in zip(records, self.cell_rows, strict=True):
            for cell in row:
                if cell.hyperlink:
                    record[f"link in column {cell.column_letter}"] = [cell.hyperlink.target, cell.hyperlink.location]
                if cell.comment:
                    record[f"comment in column {cell.column_letter}"] = cell.comment.text
                if isinstance(cell.value, float) and cell.number_format != "General":
                    record[f"number in column {cell.column_letter}"] = cell.value
        for image in self.sheet._images:  # openpyxl has no public accessor
            position = getattr(getattr(image.anchor, "_from", None), "row", -1) + 1 - self.first_row_number
            if 0 <= position < len(records):
                records[position].setdefault("embedded images", []).append(image.ref.getvalue())
        return records


def read_xlsx(data: bytes, name: str, columns: Columns, sheet_name: str | None) -> RawTable:
    """Read the sheet `sheet_name`, or by default the only sheet that has a header with known column names."""
    try:
        workbook = openpyxl.load_workbook(io.BytesIO(data))
    except Exception as error:  # openpyxl propagates whatever its ZIP and XML parsers raise
        raise KshseekError(f"{name} is not a readable xlsx workbook ({error}).") from error
    sheet, header_index = _select_sheet(workbook, name, columns, sheet_name)
    cell_rows = [list(row) for row in sheet.iter_rows()]
    if not cell_rows:
        raise KshseekError(f"{name} is empty.")

    formula_results = _load_formula_results(data, sheet)
    for result in formula_results:
        cell_rows[result.row - 1][result.column - 1] = result
    for merged_range in sheet.merged_cells.ranges:  # a passage is often merged down the rows of its questions
        if merged_range.min_row > header_index + 1:
            column_index = merged_range.min_col - 1
            for row in cell_rows[merged_range.min_row : merged_range.max_row]:
                row[column_index] = cell_rows[merged_range.min_row - 1][column_index]

    header_cells, *body = cell_rows[header_index:]
    header = ["" if cell.value is None else str(cell.value) for cell in header_cells]
    frame = build_frame(header, [list(map(_get_displayed_text, row)) for row in body], object)
    return XlsxTable(name, frame, data, sheet, header_index + 2, body, formula_results)


def _select_sheet(workbook: Any, name: str, columns: Columns, sheet_name: str | None) -> tuple[Worksheet, int]:
    """Return the sheet that holds the rows, and the index of its header row."""
    headers = {}
    for sheet in workbook.worksheets:
        if sheet_name in (None, sheet.title):
            first_rows = sheet.iter_rows(max_row=min(sheet.max_row, MAX_HEADER_ROWS), values_only=True)
            headers[sheet] = find_header(first_rows, columns)
    if not headers:
        raise KshseekError(f"{name} has no sheet {sheet_name!r}; it has {workbook.sheetnames}.")
    best_sheet = max(headers, key=lambda sheet: headers[sheet].score)
    role_count = headers[best_sheet].score.role_count
    titles = [sheet.title for sheet, header in headers.items() if header.score.role_count == role_count]
    if role_count > 0 and len(titles) > 1:
        raise KshseekError(
            f"{name}: the sheets {titles} each hold questions. Select one, for example with "
            f"read_cqa(split={titles[0]!r}), `split: {titles[0]!r}` in YAML, "
            f"or `--sheet {quote(titles[0])}` for `kshseek audit` and `explain`."
        )
    return best_sheet, headers[best_sheet].position


def _load_formula_results(data: bytes, sheet: Worksheet) -> list[Cell]:
    """Return a cell with the stored result of each formula in `sheet` that has one."""
    coordinates = []
    for row in sheet.iter_rows():
        coordinates += [cell.coordinate for cell in row if cell.data_type == "f"]
    if not coordinates:
        return []
    result_sheet = openpyxl.load_workbook(io.BytesIO(data), data_only=True)[sheet.title]
    results = [result_sheet[coordinate] for coordinate in coordinates]
    return [cell for cell in results if cell.value is not None or cell.data_type == "str"]


def _get_displayed_text(cell: Cell) -> str | AmbiguousCell:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "f":
        return AmbiguousCell(value, "a formula with no stored result. Open the workbook in a spreadsheet and save it.")
    if cell.data_type == "e":
        return AmbiguousCell(value, f"the cell holds the error {value}. {_RETYPE_ADVICE}")
    if isinstance(value, str):
        return value.replace("_x000D_\n", "\n").replace("\r\n", "\n")  # Excel's encoding of a pasted CRLF
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _format_number(value, cell.number_format)
    date_format = cell.number_format.lower().replace("\\", "").removesuffix(";@")
    if isinstance(value, datetime.datetime) and date_format == "yyyy-mm-dd":
        return value.date().isoformat()
    return AmbiguousCell(
        value, f"a date or time ({value}), to which a spreadsheet also converts 3/4 or 1-2. {_RETYPE_ADVICE}"
    )


def _format_number(value: float, number_format: str) -> str | AmbiguousCell:
    """Apply a zero-padded, fixed-decimal, thousands, percent or simple currency format."""
    if number_format in ("General", "@"):
        return str(value) if isinstance(value, int) else f"{value:.15g}"
    sections = number_format.split(";")  # for positive numbers, negative numbers and zero
    uses_later_section = (value < 0 and len(sections) > 1) or (value == 0 and len(sections) > 2)
    match = _NUMBER_FORMAT.fullmatch(re.sub(r"_.", "", sections[0]))
    if not match or uses_later_section:
        return AmbiguousCell(
            value, f"the number {value} has the unsupported format {number_format!r}. {_RETYPE_ADVICE}"
        )

    parts = match.groupdict("")
    number = Decimal(f"{abs(value):.15g}")
    if "%" in re.sub(r'"[^"]*"|\\.', "", parts["prefix"] + parts["suffix"]):  # a quoted or escaped % is literal
        number *= 100
    separator = "," if "," in parts["grouping"] else ""
    with localcontext(rounding=ROUND_HALF_UP):
        integer, point, fraction = format(number, f"{separator}.{len(parts['fraction'])}f").partition(".")
    digits = integer.zfill(len(parts["integer"])) + point + fraction
    text = re.sub(r'["\\]', "", parts["prefix"] + digits + parts["suffix"])
    return f"-{text}" if value < 0 else text
