"""Parse lists and dicts that JSON, Python or NumPy wrote into a text cell, as in a CSV export of nested data."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

import pandas as pd

from kshseek.data.cells import SEQUENCE_TYPES, JsonNumber, is_blank
from kshseek.data.layouts import COMPLETION_NAMES, normalize_name

_NUMPY_TOKEN = re.compile(
    r"""
    (?P<string> '(?:[^'\\\n]|\\.)*' | "(?:[^"\\\n]|\\.)*" ) (?P<gap> \s+(?=['"]) )?
    | (?P<number> -?\d[\d.]* )
    | (?P<brace> \}\s+(?=\{) )
    | array(?=\() | ,\s*dtype=[^)]*
    """,
    re.VERBOSE,
)
_QASPORTS_ANSWER = re.compile(r"\{'text': '([^'\\]*)', 'offset': \[[-\d, ]*\]\}")

# These avoid \s and \w, so that pandas matches them in Arrow, which is many times faster than in Python.
_SPAN_LITERAL = r"""\[?\{['"](?:answer_start['"]: |text['"]: (?:.|\n)*(?:['"]answer_start['"]: |'offset': \[))"""
_RECORD_LITERAL = r"""\{(?:.|\n)*['"](?:[aA]liases|spans|sentences|passage_text|wiki_context|search_context)['"]: """
_LIST_LITERAL = r"""\[[ \n]*(?:['"\]]|\[['"].*['"], \[|\{.*(?:text|content)['"]:)"""


def parse_literal(value: Any) -> Any:
    """Return the list or dict whose literal is `value`, or `value` itself if it is no such literal."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    if match := _QASPORTS_ANSWER.fullmatch(value):  # fast path: every row of that data set has this form
        return match[1]
    with suppress(ValueError):
        return json.loads(value, parse_float=JsonNumber)
    with suppress(ValueError, SyntaxError, TypeError):
        parsed = ast.literal_eval(_NUMPY_TOKEN.sub(_convert_numpy_token, value.strip()))
        if isinstance(parsed, list | dict):
            return parsed
    return value


def _convert_numpy_token(token: re.Match[str]) -> str:
    """Insert the commas that NumPy omits, delete `array` and `dtype=`, and quote numbers to keep their literals."""
    if token["number"]:
        return repr(token["number"])
    if token["brace"]:
        return "},"
    if token["gap"]:
        return token["string"] + ","
    return token["string"] or ""


def parse_list(value: Any) -> list[Any]:
    """Return the items of a list or of a list literal. A blank value has none."""
    value = parse_literal(value)
    if isinstance(value, list):
        return value
    if isinstance(value, SEQUENCE_TYPES):
        return list(value)
    if is_blank(value):
        return []
    raise ValueError(f'expected a list such as ["one", "two"], got {value!r:.60}')


def parse_column_literals(column: pd.Series, *, spans_only: bool) -> pd.Series:
    """Parse the cells of an answer or passage column that are serialized data, not text that resembles it.

    An answer span is always parsed. Unless `spans_only` is set, so is a record of a known data set, and a list if the
    column has a plural name or holds only lists. In an `input` or a completion, these are the text to train on.
    """
    if column.dtype != "str" or not column.str.startswith(("[", "{")).any():
        return column
    name = normalize_name(column.name)
    is_literal = column.str.match(_SPAN_LITERAL)
    if not spans_only and name != "input" and name not in COMPLETION_NAMES:
        is_literal |= column.str.match(_RECORD_LITERAL)
        is_list = column.str.match(_LIST_LITERAL)
        if name.endswith("s") or (is_list | (column.fillna("") == "")).all():
            is_literal |= is_list
    if not is_literal.any():
        return column
    pairs = zip(column.tolist(), is_literal.tolist(), strict=True)
    return pd.Series([parse_literal(value) if selected else value for value, selected in pairs], name=column.name)
