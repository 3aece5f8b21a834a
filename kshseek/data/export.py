"""Write a source back in its own format, without some of its rows."""

import gzip
import os
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import Any

from kshseek.data.layouts import Columns
from kshseek.data.reading import FILE_SUFFIX, open_table
from kshseek.errors import KshseekError
from kshseek.files import write_file


def write_without(
    source: Any,
    rows: Iterable[int],
    target_stem: Path,
    *,
    columns: Columns | None = None,
    split: str | None = None,
    config: str | None = None,
    revision: str | None = None,
) -> Path:
    """Write a copy of a source without some rows. The write is atomic, and the source is never modified.

    Parameters
    ----------
    source
        As for `read_cqa`.
    rows : iterable of int
        The rows to omit, as positions in `read_cqa`'s result.
    target_stem : Path
        The output path without its suffix. A file keeps its format and suffix; other sources are written as Parquet.
    columns, split, config, revision
        As for `read_cqa`.

    Returns
    -------
    Path
        The file that was written.
    """
    target = _get_target_path(source, target_stem)
    table = open_table(source, columns, split, config, revision)
    table_positions = table.find_nonblank_rows().tolist()
    excluded: set[int] = set()
    for row in rows:
        if isinstance(row, bool) or not isinstance(row, Integral) or not 0 <= int(row) < len(table_positions):
            raise KshseekError(
                f"{table.name} has {len(table_positions):,} rows, indexed from 0, so row {row!r} cannot be removed."
            )
        excluded.add(table_positions[int(row)])
    data = table.serialize(excluded)
    if target.suffix.lower() == ".gz":
        data = gzip.compress(data, compresslevel=6, mtime=0)
    write_file(target, data)
    return target


def _get_target_path(source: Any, target_stem: Path) -> Path:
    """Add the suffix to `target_stem`. Raise KshseekError if writing there would modify `source`."""
    parquet_target = Path(f"{target_stem}.parquet").expanduser()
    if not isinstance(source, str | os.PathLike):
        return parquet_target
    source_path = Path(source).expanduser()
    if source_path.is_dir() and parquet_target.resolve().is_relative_to(source_path.resolve()):
        raise KshseekError(
            f"{parquet_target} would become part of the input, the data set {source_path}. Choose another directory."
        )
    suffix = FILE_SUFFIX.search(source_path.name)
    if not suffix or not source_path.is_file():
        return parquet_target
    target = Path(f"{target_stem}{suffix[0]}").expanduser()
    if target.exists() and target.samefile(source_path):
        raise KshseekError(f"{target} is the input, which is never overwritten. Choose another name or directory.")
    return target
