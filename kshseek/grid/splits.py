"""Reading the training sources and test sets that a config names, and applying their `where` and `rows`."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kshseek.config import Config, Source, format_unknown_name
from kshseek.data import origins, read_cqa
from kshseek.data.corpus import BUILTIN_PREFIX, build_corpus
from kshseek.data.sources import as_sources, split_by_source
from kshseek.errors import KshseekError
from kshseek.files import derive_seed, get_file_signature
from kshseek.profiles import expand_path


def read_training_sources(config: Config) -> dict[str, pd.DataFrame]:
    """Read `config.sources` or `config.mix_file`. Each frame's index holds its row numbers in the file."""
    if config.mix_file:
        return as_sources(split_by_source(_select_rows(read_source(config.mix_file), config.mix_file)))
    return as_sources({name: _select_rows(read_source(source), source) for name, source in config.sources.items()})


def read_test_set(source: Source, required_row: int | None = None) -> pd.DataFrame:
    """Read the rows of a test set that can be scored. A sample of them always includes `required_row`."""
    rows = read_source(source)
    is_complete = find_complete_rows(rows)
    if not is_complete.any():
        raise KshseekError(f"The test set {source.path} has no row with a question and an answer")
    questions = _select_rows(rows[is_complete], source, required_row)
    questions.attrs = {"unusable_rows": int((~is_complete).sum()) + rows.attrs.get("blank_rows", 0)}
    return questions


def read_source(source: Source) -> pd.DataFrame:
    """Read every row of a source, ignoring its `where` and `rows`."""
    if source.path.startswith(BUILTIN_PREFIX):
        parts = build_corpus().parts
        name = source.path.removeprefix(BUILTIN_PREFIX)
        if name not in parts:
            raise KshseekError(format_unknown_name(name, list(parts), "part of the built-in corpus"))
        return parts[name]

    origins.download_if_missing(source.path)
    path = expand_path(source.path)
    options = get_read_options(source)
    if Path(path).is_dir():  # a directory has no signature that changes with its files, so it is not cached
        return read_cqa(path, **options)
    signature = get_file_signature(Path(path)) if Path(path).exists() else None
    return _read_cached(path, json.dumps(options), signature)


def get_read_options(source: Source) -> dict[str, Any]:
    """Return the keyword arguments for `read_cqa` and `write_without`."""
    return source.model_dump(include={"columns", "split", "config", "revision"})


def find_complete_rows(rows: pd.DataFrame) -> pd.Series:
    """Return a mask of the rows with a question and an answer, and with a context unless none of them has one."""
    is_answered = (rows.question.str.strip() != "") & (rows.answer.str.strip() != "")
    has_context = is_answered & (rows.context.str.strip() != "")
    return has_context if has_context.any() else is_answered


def normalize_texts(texts: pd.Series) -> pd.Series:
    """Strip outer whitespace and convert to lower case."""
    return texts.str.strip().str.lower()


@cache
def _read_cached(path: str, options_json: str, _signature: tuple[int, ...] | None) -> pd.DataFrame:
    return read_cqa(path, **json.loads(options_json))


def _select_rows(rows: pd.DataFrame, source: Source, required_row: int | None = None) -> pd.DataFrame:
    rows = _apply_where(rows, source)
    if required_row is not None and required_row not in rows.index:
        raise KshseekError(f"example: {source.path} has no row {required_row} that can be asked")
    if not source.rows or source.rows >= len(rows):
        return rows

    # The rows with the lowest sort keys are kept.
    if source.path.startswith(BUILTIN_PREFIX):
        sort_keys = np.arange(len(rows), dtype=float)
    else:
        lacks_answer = (rows.answer.str.strip() == "").to_numpy()
        sort_keys = np.random.default_rng(derive_seed("rows")).random(len(rows)) + lacks_answer
    sort_keys[rows.index == required_row] = -1
    return rows.iloc[select_lowest(sort_keys, source.rows)]


def select_lowest(sort_keys: np.ndarray, count: int | None) -> np.ndarray:
    """Return the positions of the `count` lowest keys in ascending order, or every position if `count` is None."""
    return np.sort(np.argsort(sort_keys, kind="stable")[:count])


def _apply_where(rows: pd.DataFrame, source: Source) -> pd.DataFrame:
    for column, value in source.where.items():
        if column not in rows:
            raise KshseekError(f"{source.path}, where: {format_unknown_name(column, list(map(str, rows)), 'column')}")
        matches = _match_value(rows[column], value)
        if not matches.any():
            examples = rows[column].dropna().astype(str).unique()[:8].tolist()
            raise KshseekError(
                f"{source.path}, where: no row has {column} = {value!r}; it holds values such as {examples}"
            )
        rows = rows[matches]
    return rows


def _match_value(column: pd.Series, value: str | float | bool) -> pd.Series:
    cells = _normalize_cells(column)
    matches = cells == _normalize_cells(pd.Series([value]))[0]
    if isinstance(value, float):
        matches |= (pd.to_numeric(cells, errors="coerce") == value).fillna(False)
    return matches


def _normalize_cells(column: pd.Series) -> pd.Series:
    """Give 1, 1.0 and true one spelling: a missing value turns a column's integers into floats."""
    cells = normalize_texts(column.astype("string").fillna(""))
    return cells.replace({"false": "0", "true": "1"}).str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)
