"""CSV and TSV files."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from kshseek.data.formats.headers import MAX_HEADER_ROWS, build_frame, find_header
from kshseek.data.formats.table import RawTable, check_row_count, decode_text, exceeds_row_limit
from kshseek.data.layouts import Columns, match_columns
from kshseek.errors import KshseekError

_DELIMITERS = ",;\t|"
_QUOTED_CELL = re.compile(r' *"(?:[^"]|"")*+"')


@dataclass
class DelimitedTable(RawTable):
    data: bytes
    line_starts: list[int]  # the index of the first line of each row, followed by the number of lines

    def describe_row(self, position: int) -> str:
        return f"line {self.line_starts[position] + 1}"

    def serialize(self, excluded: set[int]) -> bytes:
        excluded_lines: set[int] = set()
        for position in excluded:
            excluded_lines.update(range(self.line_starts[position], self.line_starts[position + 1]))
        lines = self.data.splitlines(keepends=True)
        return b"".join(line for index, line in enumerate(lines) if index not in excluded_lines)


def read_delimited(data: bytes, name: str, columns: Columns, default_delimiter: str) -> RawTable:
    """Parse a CSV or TSV file. Another delimiter than `default_delimiter` is used if it reveals a better header."""
    decode_text(data, name)
    csv.field_size_limit(max(csv.field_size_limit(), len(data)))  # the default is 131,072 characters
    delimiter, header_line = _detect_delimiter_and_header(data, columns, default_delimiter)
    if exceeds_row_limit(data.count(b"\n") + data.count(b"\r")):  # a row may span lines: count without storing
        check_row_count(sum(1 for _ in csv.reader(_iterate_lines(data, header_line), delimiter=delimiter)) - 1, name)

    lines = list(_iterate_lines(data, header_line))
    is_unquoted = delimiter == "\t" and b'"' in data and _is_unquoted_tsv(lines)
    (header, *rows), line_starts = _parse_rows(lines, header_line, name, delimiter, is_unquoted)
    _normalize_row_widths(header, rows, line_starts, name, delimiter, columns)
    return DelimitedTable(name, build_frame(header, rows, "str"), data, line_starts)


def _iterate_lines(data: bytes, start: int = 0) -> Iterator[str]:
    return islice(io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig"), start, None)


def _detect_delimiter_and_header(data: bytes, columns: Columns, default_delimiter: str) -> tuple[str, int]:
    """Return the delimiter and the index of the header's line."""
    lines = list(islice(_iterate_lines(data), MAX_HEADER_ROWS))
    headers = {}
    for delimiter in dict.fromkeys(default_delimiter + _DELIMITERS):
        headers[delimiter] = find_header(csv.reader(lines, delimiter=delimiter), columns)
    delimiter = max(headers, key=lambda candidate: (headers[candidate].score, -headers[candidate].position))
    reader = csv.reader(lines, delimiter=delimiter)
    for _ in range(headers[delimiter].position):
        next(reader)
    return delimiter, reader.line_num


def _is_unquoted_tsv(lines: list[str]) -> bool:
    """Return whether quotes are ordinary text: every line is a complete row, and one has a quote as in `12" nail`."""
    tab_count = lines[0].count("\t")
    for line in lines:
        content = line.lstrip()  # tabs at the start may be the indentation inside a quoted cell
        if content and (line.count("\t") != tab_count or "\t" not in content):
            return False
    return any(_has_unescaped_quote(line) for line in lines if '"' in line)


def _has_unescaped_quote(line: str) -> bool:
    return any('"' in cell and not _QUOTED_CELL.fullmatch(cell) for cell in line.removesuffix("\n").split("\t"))


def _parse_rows(
    lines: list[str], header_line: int, name: str, delimiter: str, is_unquoted: bool
) -> tuple[list[list[str]], list[int]]:
    """Return the rows, starting with the header, and for each the index of the line that follows it."""
    header_has_spaces = lines[0].count(delimiter) == lines[0].count(delimiter + " ") > 0
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL,
        skipinitialspace=header_has_spaces,
        strict=True,
    )
    rows = []
    next_lines = []
    try:
        for row in reader:
            rows.append(row)
            next_lines.append(header_line + reader.line_num)
    except csv.Error as error:
        if delimiter == "\t" and "expected after" in str(error):  # a cell such as `"Help!" is a song`
            return _parse_rows(lines, header_line, name, delimiter, is_unquoted=True)
        line_index = next_lines[-1] if next_lines else header_line
        raise KshseekError(
            f"{name}, line {line_index + 1}: a quoted cell is not closed properly ({error}). "
            'Write a double quote inside a quoted cell twice: "".'
        ) from error
    if delimiter == "\t" and not is_unquoted and _has_merged_rows(rows):
        return _parse_rows(lines, header_line, name, delimiter, is_unquoted=True)
    return rows, next_lines


def _has_merged_rows(rows: list[list[str]]) -> bool:
    """Return whether stray quotes made one cell of several rows. A program that quotes cells writes equal widths."""
    has_unequal_widths = len({len(row) for row in rows if row}) > 1
    return has_unequal_widths and any("\t" in cell and "\n" in cell for cell in chain.from_iterable(rows))


def _normalize_row_widths(
    header: list[str], rows: list[list[str]], line_starts: list[int], name: str, delimiter: str, columns: Columns
) -> None:
    """Give every row the header's width. Only empty cells, and cells after the last role column, may be missing."""
    roles = match_columns(header, columns)
    roles.pop("desirable", None)
    min_width = 1 + max(map(max, roles.values()), default=-1)
    width = len(header)
    for position, row in enumerate(rows):
        if row == header and roles and width > 1:
            raise KshseekError(f"{name}, line {line_starts[position] + 1}: the header is repeated. Remove that line.")
        if len(row) == width:
            continue
        misplaced_cells = row if len(row) < min_width else row[width:]
        if roles and "".join(misplaced_cells).strip():
            raise KshseekError(
                f"{name}, line {line_starts[position] + 1}: the header has {width} cells and this row {len(row)}. "
                f"Complete the row, or put double quotes around text that contains {delimiter!r} or a line break."
            )
        rows[position] = (row + [""] * width)[:width]
