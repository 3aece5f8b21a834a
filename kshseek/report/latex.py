"""A frame of strings as a LaTeX table that compiles under pdflatex for any text, and fits the page."""

import re
import textwrap
import unicodedata

import pandas as pd

INTERVAL = re.compile(r"\[[+-][\d.]+%?, [+-][\d.]+%?\]")
ROWS_PER_PAGE = 50
HEADER_WIDTH = 8  # in characters
CELL_WIDTH = 20

_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "×": r"$\times$",
    "÷": r"$\div$",
    "…": r"\dots{}",
    "α": r"$\alpha$",
    "−": "$-$",
    "→": r"$\to$",
    "–": "--",
    "—": "---",
    '"': "''",
    "‘": "`",
    "’": "'",
    "“": "``",
    "”": "''",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
_ESCAPES |= {character: f"\\{character}" for character in "&%$#_{}"}
_MISSING_GLYPH = re.compile(f"[^ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ{re.escape(''.join(_ESCAPES))}]")
_TRAILING_DETAIL = re.compile(rf" (?={INTERVAL.pattern}$|\([^()]*\)$)")
# The table is scaled down only if it would exceed the page.
_FLOAT_TEMPLATE = r"""\begin{table}[htbp]
\centering\setlength{\tabcolsep}{2.5pt}
%(heading)s
\sbox0{\begin{tabular}{@{}%(alignment)s@{}}
\toprule
%(header)s
\midrule
%(body)s
\bottomrule
\end{tabular}}
\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi
\ifdim\dimexpr\ht0+\dp0>.87\textheight\sbox0{\resizebox*{!}{.87\textheight}{\usebox0}}\fi
\usebox0
\par\smallskip{\scriptsize\raggedright %(note)s\par}
\end{table}
"""


def format_latex_table(title: str, label: str, cells: pd.DataFrame, note: str) -> str:
    """Return one float for every `ROWS_PER_PAGE` rows. The first has the caption, and the last has the note."""
    title = re.sub(r"^(Table \d+)\. (.*)", r"\2, after the paper's \1", title)  # LaTeX adds its own number
    source = "% Needs booktabs and graphicx.\n"
    for start in range(0, max(1, len(cells)), ROWS_PER_PAGE):
        page = cells.iloc[start : start + ROWS_PER_PAGE]
        if start == 0:
            heading = rf"\caption{{{_escape_text(title)}}}\label{{tab:{label}}}"
        else:
            heading = rf"\tablename~\ref{{tab:{label}}}, continued\par\smallskip"
        is_last_page = start + ROWS_PER_PAGE >= len(cells)
        source += _FLOAT_TEMPLATE % {
            "heading": heading,
            "alignment": "".join("l" for _ in cells),
            "header": _format_row(list(cells), HEADER_WIDTH),
            "body": "\n".join(_format_row(list(row), CELL_WIDTH) for row in page.to_numpy()),
            "note": _escape_text(note) if is_last_page else "",
        }
    return source


def _format_row(cells: list[str], width: int) -> str:
    return " & ".join(_wrap_cell(cell, width) for cell in cells) + r" \\"


def _wrap_cell(text: object, width: int) -> str:
    """Wrap a cell, and put a final interval or parenthesis on its own line, in a smaller font."""
    main_text, *details = _TRAILING_DETAIL.split(_replace_missing_glyphs(text), maxsplit=1)
    lines = list(map(_escape_text, textwrap.wrap(main_text, width, break_long_words=width == CELL_WIDTH)))
    for detail in details:
        lines += [rf"{{\footnotesize {_escape_text(line)}}}" for line in textwrap.wrap(detail, CELL_WIDTH)]
    stacked = r"\\".join(lines)
    if len(lines) > 1:
        return rf"\begin{{tabular}}[t]{{@{{}}l@{{}}}}{stacked}\end{{tabular}}"
    return stacked


def _replace_missing_glyphs(text: object) -> str:
    """Replace each character that pdflatex's standard fonts lack by its code point."""
    normalized = re.sub(r"\s", " ", unicodedata.normalize("NFC", str(text)))
    return _MISSING_GLYPH.sub(lambda match: f"U+{ord(match[0]):04X} ", normalized)


def _escape_text(text: str) -> str:
    return _replace_missing_glyphs(text).translate(str.maketrans(_ESCAPES))
