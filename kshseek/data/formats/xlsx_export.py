"""Delete rows from a worksheet. openpyxl's own `delete_rows` moves cells, but nothing that refers to them."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from copy import copy
from itertools import pairwise
from typing import Any

from openpyxl.formatting.formatting import ConditionalFormattingList
from openpyxl.formula import Tokenizer
from openpyxl.worksheet.worksheet import Worksheet

_RANGE = re.compile(r"(\$?[A-Z]{1,3}\$?)(\d+)(?::(\$?[A-Z]{1,3}\$?)(\d+))?")


def delete_rows(sheet: Worksheet, deleted: list[int]) -> None:
    """Delete rows by their numbers, which are sorted and counted from 1, and update the workbook's references."""
    merged_ranges = _unmerge_cells(sheet)
    _move_cells(sheet, deleted)
    for reference in _shift_ranges(merged_ranges, deleted):
        if len(set(reference.split(":"))) > 1:
            sheet.merge_cells(reference)
    _move_row_dimensions(sheet, deleted)
    _move_images(sheet, deleted)
    _shift_sheet_ranges(sheet, deleted)
    _shift_workbook_references(sheet, deleted)


def _unmerge_cells(sheet: Worksheet) -> list[str]:
    """Unmerge every range and return the ranges. The first cell is copied down, in case its row is deleted."""
    merged_ranges = list(sheet.merged_cells.ranges)
    for merged_range in merged_ranges:
        sheet.unmerge_cells(merged_range.coord)
        first_cell = sheet.cell(merged_range.min_row, merged_range.min_col)
        for row_number in range(merged_range.min_row + 1, merged_range.max_row + 1):
            cell = sheet.cell(row_number, merged_range.min_col)
            for attribute in ("hyperlink", "comment", "value", "data_type", "_style"):
                setattr(cell, attribute, copy(getattr(first_cell, attribute)))
    return [merged_range.coord for merged_range in merged_ranges]


def _move_cells(sheet: Worksheet, deleted: list[int]) -> None:
    """Move each block of retained rows once: deleting the rows one at a time takes quadratic time."""
    last_row = sheet.max_row
    last_column = sheet.cell(1, sheet.max_column).column_letter
    for offset, (previous, following) in enumerate(pairwise([*deleted, last_row + 1]), 1):
        if following - previous > 1:
            sheet.move_range(f"A{previous + 1}:{last_column}{following - 1}", rows=-offset)
    sheet.delete_rows(last_row - len(deleted) + 1, len(deleted))
    for row in sheet.iter_rows():
        for cell in row:
            if cell.hyperlink:
                cell.hyperlink.ref = cell.coordinate


def _move_row_dimensions(sheet: Worksheet, deleted: list[int]) -> None:
    """Keep each row's height and visibility."""
    dimensions = dict(sheet.row_dimensions)
    sheet.row_dimensions.clear()
    for row_number in dimensions.keys() - set(deleted):
        dimension = dimensions[row_number]
        dimension.index = row_number - bisect_left(deleted, row_number)
        sheet.row_dimensions[dimension.index] = dimension


def _move_images(sheet: Worksheet, deleted: list[int]) -> None:
    """Move each image with the row of its top left corner. openpyxl has no public accessor for either."""
    for image in list(sheet._images):
        corners = [getattr(image.anchor, name) for name in ("_from", "to") if hasattr(image.anchor, name)]
        if corners and corners[0].row + 1 in deleted:
            sheet._images.remove(image)
        for corner in corners:
            corner.row -= bisect_left(deleted, corner.row + 1)


def _shift_sheet_ranges(sheet: Worksheet, deleted: list[int]) -> None:
    """Update the ranges of tables, filters, data validations and conditional formats."""
    tables = list(sheet.tables.values())
    for item in [sheet.auto_filter, *tables, *(table.autoFilter for table in tables)]:
        if item is not None and item.ref:
            item.ref = _shift_range(item.ref, deleted)
    for validation in sheet.data_validations.dataValidation:
        validation.sqref = " ".join(_shift_ranges(validation.sqref, deleted))
    conditional_formats = list(sheet.conditional_formatting)
    sheet.conditional_formatting = ConditionalFormattingList()
    for conditional_format in conditional_formats:
        if references := _shift_ranges(conditional_format.sqref, deleted):
            for rule in conditional_format.rules:
                sheet.conditional_formatting.add(" ".join(references), rule)


def _shift_workbook_references(edited_sheet: Worksheet, deleted: list[int]) -> None:
    """Update the formulas, internal links and defined names that refer to `edited_sheet` by its title."""
    workbook = edited_sheet.parent
    title = edited_sheet.title
    for scope in [workbook, *workbook.worksheets]:
        for defined_name in scope.defined_names.values():
            defined_name.value = _shift_expression(defined_name.value, title, deleted)
    for sheet in workbook.worksheets:
        for row in sheet.iter_rows():
            for cell in row:
                if cell.data_type == "f" and isinstance(cell.value, str):
                    cell.value = "=" + _shift_expression(cell.value.removeprefix("="), title, deleted)
                if cell.hyperlink and cell.hyperlink.location and not cell.hyperlink.target:
                    cell.hyperlink.location = _shift_expression(cell.hyperlink.location, title, deleted)


def _shift_expression(expression: str, sheet_title: str, deleted: list[int]) -> str:
    prefixes = {sheet_title, "'" + sheet_title.replace("'", "''") + "'"}
    if not any(f"{prefix}!" in expression for prefix in prefixes):
        return expression
    tokens = Tokenizer(f"={expression}").items
    for token in tokens:
        prefix, _, reference = token.value.rpartition("!")
        if token.subtype == token.RANGE and prefix in prefixes:
            token.value = f"{prefix}!{_shift_range(reference, deleted) or '#REF!'}"
    return "".join(token.value for token in tokens)


def _shift_ranges(references: Iterable[Any], deleted: list[int]) -> list[str]:
    """Return the shifted ranges that still have a row."""
    return list(filter(None, (_shift_range(str(reference), deleted) for reference in references)))


def _shift_range(reference: str, deleted: list[int]) -> str | None:
    """Return a reference such as B5 or $A$2:$C$9 after the deletion, or None if all of its rows are deleted."""
    match = _RANGE.fullmatch(reference)
    if not match:  # whole columns, or a name
        return reference
    first_column, first_row, last_column, last_row = match.groups()
    start = int(first_row) - bisect_left(deleted, int(first_row))
    end = int(last_row or first_row) - bisect_right(deleted, int(last_row or first_row))
    if end < start:
        return None
    return f"{first_column}{start}:{last_column}{end}" if last_row else f"{first_column}{start}"
