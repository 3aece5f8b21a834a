"""Tables and figures as files and as notebook output. Every text in them is escaped for its target format."""

import html
import io
import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from kshseek.files import format_spreadsheet_csv, write_file
from kshseek.report.latex import INTERVAL, format_latex_table
from kshseek.report.statistics import Effect
from kshseek.report.style import use_plot_style

NOT_RUN = "not run"
DOES_NOT_APPLY = "does not apply"
STATUS = "Status"
TEXT = ""  # format specifications of columns
COUNT = ".0f"
TERMINAL_WIDTH = 120
# A value in these columns is displayed only in the first of consecutive rows that share it.
_GROUP_COLUMNS = ("Values", "Claim", "Trial", "Model", "Our model", "Pruner")
_TRAILING_DETAIL = re.compile(rf"(?<=[\d%]) ({INTERVAL.pattern}|\(\d+\))$")

Row = Mapping[str, Any]


@dataclass(frozen=True, repr=False, eq=False)
class Table:
    """A table that displays in a notebook and converts to CSV, Markdown, LaTeX and plain text.

    Parameters
    ----------
    title
        The heading.
    data
        The values, which the CSV file holds.
    note
        The caption's first line: how to read the table.
    provenance
        The caption's second line: which data it shows.
    formatted
        The cells that a reader sees, as strings. By default, those of `data`.
    html_columns
        For notebooks: ready HTML in place of some columns' cells.
    name
        The stem of its files.
    """

    title: str
    data: pd.DataFrame
    note: str = ""
    provenance: str = ""
    formatted: pd.DataFrame | None = None
    html_columns: dict[str, list[str]] = field(default_factory=dict)
    name: str = "table"

    @classmethod
    def from_rows(
        cls, title: str, formats: Mapping[str, str], rows: Sequence[Row], note: str = "", provenance: str = ""
    ) -> Table:
        """Build a table from dicts, with a format specification for each column.

        A column that holds `Effect`s needs a signed format, and gets `low` and `high` columns in `data`. Text in a
        numeric column is NaN in `data`. A row's `STATUS` is displayed in its first absent column.
        """
        data = {}
        for column, specification in formats.items():
            cells = [row.get(column) for row in rows]
            if specification == TEXT:
                data[column] = pd.Series([format_cell(cell) for cell in cells], dtype=str)
                continue
            data[column] = _extract_numbers(cells, "value")
            if specification.startswith("+"):
                data[f"{column} low"] = _extract_numbers(cells, "low")
                data[f"{column} high"] = _extract_numbers(cells, "high")
        if any(STATUS in row for row in rows):
            data[STATUS] = pd.Series([row.get(STATUS, "") for row in rows], dtype=str)
        return cls(title, pd.DataFrame(data), note, provenance, format_rows(formats, rows))

    @property
    def text(self) -> pd.DataFrame:
        """The displayed cells, as strings."""
        if self.formatted is not None:
            return self.formatted
        return self.data.astype(object).map(format_cell)

    @property
    def caption_lines(self) -> list[str]:
        return [line for line in (self.note, self.provenance) if line]

    def to_files(self) -> dict[str, bytes]:
        """Return the CSV, Markdown and LaTeX files by name."""
        cells = _blank_repeated_groups(self.text)
        caption = "  \n".join(map(_escape_markdown, self.caption_lines))
        contents = {
            "csv": format_spreadsheet_csv(self.data.round(8).assign(Provenance=self.provenance)),
            "md": f"**{_escape_markdown(self.title)}**\n\n{format_markdown_table(cells)}\n\n{caption}\n",
            "tex": format_latex_table(self.title, self.name, cells, " ".join(self.caption_lines)),
        }
        return {f"{self.name}.{suffix}": content.encode() for suffix, content in contents.items()}

    def to_text(self) -> str:
        """Return the table as aligned plain text, for a terminal."""
        cells = _blank_repeated_groups(self.text)
        rows = [list(map(str, cells.columns)), *cells.to_numpy().tolist()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [self.title, ""]
        for row in rows:
            lines.append("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
        lines.append("")
        lines += [textwrap.fill(line, TERMINAL_WIDTH) for line in self.caption_lines]
        return "\n".join(lines).rstrip()

    def __repr__(self) -> str:
        return self.title

    def _repr_html_(self) -> str:
        cells = _blank_repeated_groups(self.text).map(_format_html_cell).assign(**self.html_columns)
        style = 'style="padding:.3em .6em;text-align:left"'
        header = "".join(f"<th {style}>{escape_html(column)}</th>" for column in cells)
        body = ""
        for row in cells.to_numpy():
            body += "<tr>" + "".join(f"<td {style}>{cell}</td>" for cell in row) + "</tr>"
        caption = "<br>".join(map(escape_html, self.caption_lines))
        return (
            f'<p><b>{escape_html(self.title)}</b></p><table style="margin-left:0;font-size:12px">'
            f"<thead><tr>{header}</tr></thead><tbody>{body}</tbody></table><p><small>{caption}</small></p>"
        )


@dataclass(frozen=True, repr=False)
class RenderedFigure:
    """A matplotlib figure that displays in a notebook and converts to PNG and PDF."""

    figure: Figure
    png: bytes
    name: str

    @classmethod
    def from_figure(cls, figure: Figure, name: str = "figure") -> RenderedFigure:
        png = _render_figure(figure, "png", {"Software": None})
        figure.set_layout_engine("none")  # the PDF reuses the PNG's layout
        return cls(figure, png, name)

    def to_files(self) -> dict[str, bytes]:
        """Return the PNG and PDF files by name."""
        pdf = _render_figure(self.figure, "pdf", {"CreationDate": None})
        return {f"{self.name}.png": self.png, f"{self.name}.pdf": pdf}

    def __repr__(self) -> str:
        return " ".join(self.figure.get_suptitle().split())

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """Return a copy with a 64-color palette, which keeps notebooks small."""
        buffer = io.BytesIO()
        Image.open(io.BytesIO(self.png)).convert("RGB").quantize(64, Image.Quantize.MAXCOVERAGE).save(buffer, "png")
        return buffer.getvalue(), {"width": 900}


def write_outputs(directory: str | Path, outputs: Sequence[Table | RenderedFigure]) -> None:
    """Write every file of these tables and figures into `directory`."""
    for output in outputs:
        for name, content in output.to_files().items():
            write_file(Path(directory) / name, content)


def format_rows(formats: Mapping[str, str], rows: Sequence[Row]) -> pd.DataFrame:
    """Return the columns of `formats` as strings. A row's `STATUS` goes into its first absent column."""
    formatted_rows = []
    for row in rows:
        cells = {column: format_cell(row.get(column), specification) for column, specification in formats.items()}
        if STATUS in row:
            cells[next(column for column in formats if column not in row)] = row[STATUS]
        formatted_rows.append(cells)
    return pd.DataFrame(formatted_rows, columns=list(formats), dtype=object)


def format_cell(cell: Any, specification: str = TEXT) -> str:
    if isinstance(cell, Effect):
        if math.isnan(cell.low):
            return f"{cell.value:{specification}} (too uncertain)"
        return f"{cell.value:{specification}} [{cell.low:{specification}}, {cell.high:{specification}}]"
    if isinstance(cell, str):
        return cell
    if pd.isna(cell) is True:  # for a list, `isna` returns an array
        return ""
    return format(cell, specification)


def escape_html(text: object) -> str:
    """Escape for a notebook, where two dollar signs start mathematics and a long word widens its column."""
    chunks = re.split(r"([^\s-]{5,13}[_/](?=[^\s-]{8})|[^\s-]{14}(?=[^\s-]{4}))", str(text))
    escaped = "<wbr>".join(html.escape(chunk) for chunk in chunks if chunk)
    return escaped.replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def format_markdown_table(rows: pd.DataFrame) -> str:
    header = list(map(_escape_markdown, rows.columns))
    lines = [header, ["---"] * len(header), *rows.map(_escape_markdown).to_numpy()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _format_html_cell(text: str) -> str:
    return _TRAILING_DETAIL.sub(r' <small style="white-space:nowrap;opacity:.75">\1</small>', escape_html(text))


def _extract_numbers(cells: Sequence[Any], effect_field: str) -> pd.Series:
    """Return one field of each `Effect`. A plain number is a `value` without an interval."""
    numbers = []
    for cell in cells:
        if isinstance(cell, Effect):
            numbers.append(getattr(cell, effect_field))
        elif effect_field == "value" and not isinstance(cell, str):
            numbers.append(cell)
        else:
            numbers.append(None)
    return pd.to_numeric(pd.Series(numbers, dtype=object))


def _blank_repeated_groups(cells: pd.DataFrame) -> pd.DataFrame:
    groups = cells[[column for column in cells if column in _GROUP_COLUMNS]]
    is_repeated = (groups == groups.shift()).cummin(axis=1)
    return cells.assign(**{column: cells[column].mask(is_repeated[column], "") for column in groups})


def _escape_markdown(text: object) -> str:
    """Escape every special character, except the brackets of an interval that cannot start a link."""
    single_line = " ".join(str(text).split())
    pattern = rf"({INTERVAL.pattern}$)|[\\`*_\[\]<>|$&~#]"
    return re.sub(pattern, lambda match: match[1] or f"\\{match[0]}", single_line)


def _render_figure(figure: Figure, file_format: str, metadata: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    with use_plot_style():
        figure.savefig(buffer, format=file_format, dpi=130, metadata=metadata)
    return buffer.getvalue()
