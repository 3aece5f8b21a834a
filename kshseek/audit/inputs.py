"""Name and read the files of a command line."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from kshseek.data import read_cqa, read_header, read_records, write_without
from kshseek.data.layouts import Columns, normalize_name
from kshseek.data.reading import FILE_SUFFIX
from kshseek.errors import KshseekError


@dataclass(frozen=True)
class InputFile:
    """A file, with the part of `--column` and `--sheet` that applies to it."""

    path: str
    columns: Columns
    sheet: str | None

    def read_rows(self, *, require_answer: bool = True) -> pd.DataFrame:
        return read_cqa(self.path, columns=self.columns, split=self.sheet, require_answer=require_answer)

    def read_records(self) -> list[dict[str, Any]]:
        return read_records(self.path, columns=self.columns, split=self.sheet)

    def write_without(self, rows: Sequence[int], target_stem: Path) -> None:
        write_without(self.path, rows, target_stem, columns=self.columns, split=self.sheet)


def read_named_files(
    files: Sequence[str], *, columns: Columns | None = None, sheet: str | None = None
) -> dict[str, pd.DataFrame]:
    """Read several files as the sources of one mix.

    Parameters
    ----------
    files : sequence of str
        Paths of files in any format of `read_cqa`.
    columns : dict, optional
        Maps a role to a column name, for each file that has that column, or to None, for every file.
    sheet : str, optional
        The sheet to read in each workbook.

    Returns
    -------
    dict of str to DataFrame
        A CQA frame for each file, named after the file.
    """
    input_files = create_input_files(files, columns, sheet)
    return {name: file.read_rows() for name, file in zip(name_files(files), input_files, strict=True)}


def name_files(files: Sequence[str]) -> list[str]:
    """Return each file's name without its suffix. A repeated name is prefixed with its directory, then its number."""
    for path, count in Counter(map(resolve_path, files)).items():
        if count > 1:
            raise KshseekError(f"{path} is given twice")
    paths = [Path(file).expanduser().absolute() for file in files]
    names = [FILE_SUFFIX.sub("", path.name) for path in paths]
    directory_names = [path.parent.name for path in paths]
    file_numbers = [str(number) for number in range(1, len(paths) + 1)]
    for prefixes in (directory_names, file_numbers):
        counts = Counter(name.lower() for name in names)  # some file systems ignore case
        for position, name in enumerate(names):
            if counts[name.lower()] > 1:
                names[position] = f"{prefixes[position]}-{name}"
    return names


def create_input_files(files: Sequence[str], columns: Columns | None, sheet: str | None) -> list[InputFile]:
    """Give each file the options that apply to it. An option that applies to no file is an error."""
    columns = columns or {}
    input_files = []
    for file in files:
        file_sheet = sheet if str(file).lower().endswith(".xlsx") else None
        input_files.append(InputFile(str(file), _select_columns(file, columns, file_sheet), file_sheet))

    for role, column in columns.items():
        if not any(role in file.columns for file in input_files):
            raise KshseekError(f"--column: no file has a column {column!r}")
    if sheet is not None and not any(file.sheet for file in input_files):
        raise KshseekError(f"--sheet {sheet!r} needs an .xlsx file, and none is given")
    return input_files


def _select_columns(file: str, columns: Mapping[str, str | None], sheet: str | None) -> Columns:
    if not columns:
        return {}
    header = set(map(normalize_name, read_header(file, columns=columns, split=sheet)))
    return {role: column for role, column in columns.items() if column is None or normalize_name(column) in header}


def resolve_path(path: str | Path) -> Path:
    return Path(path).expanduser().resolve()
