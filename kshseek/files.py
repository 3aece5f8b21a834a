"""Atomic writes, and hashes of values and files."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from kshseek.errors import KshseekError

TEMPORARY_PREFIX = ".partial-"
FORMULA_PREFIXES = ("=", "+", "-", "@")
SIGNED_NUMBER = re.compile(r"[+-][\d.,]+%?")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{TEMPORARY_PREFIX}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    """Write `content` atomically, creating the parent directories. Text is encoded as UTF-8."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def replace_directory_files(
    directory: Path, manifest_name: str, conflicting_names: Iterable[str] = ()
) -> Iterator[Path]:
    """Yield an empty staging directory, whose files replace kshseek's in `directory` only if the block succeeds.

    The file `manifest_name` lists the files that kshseek wrote. Any other file stays, and is an error if it has the
    name of a new file or one of `conflicting_names`.
    """
    try:
        directory.mkdir(parents=True, exist_ok=True)
        old_names = _read_manifest(directory, manifest_name)
        with TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=directory) as scratch, ExitStack() as rollback:
            staging_directory = Path(scratch, "new")
            yield staging_directory
            new_names = [manifest_name, *_list_files(staging_directory)]
            (staging_directory / manifest_name).write_text(json.dumps(new_names), encoding="utf-8")
            for name in {*new_names, *conflicting_names} - set(old_names):
                if (directory / name).exists():
                    raise KshseekError(f"Cannot save to {directory}: kshseek did not write its {name}. Move that file")
            _move_files(old_names, directory, Path(scratch, "old"), rollback)
            _move_files(new_names, staging_directory, directory, rollback)
            rollback.pop_all()
    except OSError as error:
        raise KshseekError(f"Cannot save to {directory}: {error}") from error
    for subdirectory in {Path(name).parent for name in old_names} - {Path()}:
        with suppress(OSError):  # it still holds files
            (directory / subdirectory).rmdir()


def _move_files(names: list[str], source: Path, target: Path, rollback: ExitStack) -> None:
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).replace(target / name)
        rollback.callback((target / name).replace, source / name)


def _read_manifest(directory: Path, manifest_name: str) -> list[str]:
    if all(path.name.startswith(TEMPORARY_PREFIX) for path in directory.iterdir()):
        return []
    try:
        listed_names = set(json.loads((directory / manifest_name).read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        message = f"Cannot save to {directory}: it holds files that are not ours; name a new directory"
        raise KshseekError(message) from None
    return sorted(listed_names & set(_list_files(directory)))


def _list_files(directory: Path) -> list[str]:
    return [path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file()]


def get_working_directory() -> Path:
    """Return the base of relative paths: the current directory, or its parent when a kernel runs in notebooks/."""
    current_directory = Path.cwd()
    return current_directory.parent if current_directory.name == "notebooks" else current_directory


def format_spreadsheet_csv(frame: pd.DataFrame) -> str:
    """Format a report as CSV. Text that a spreadsheet would evaluate as a formula gets a leading apostrophe."""
    columns = {
        name: column if pd.api.types.is_numeric_dtype(column) else column.map(_escape_formula)
        for name, column in frame.items()
    }
    return pd.DataFrame(columns).rename(columns=_escape_formula).to_csv(index=False, lineterminator="\n")


def _escape_formula(cell: Any) -> Any:
    if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_PREFIXES) and not SIGNED_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def hash_values(*values: Any) -> str:
    """Return a short hash of JSON-serializable values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:20]


def derive_seed(*values: Any) -> int:
    """Return a random seed that depends only on `values`, on every platform."""
    return int(hash_values(*values)[:15], 16)


def get_file_signature(path: Path) -> tuple[int, ...]:
    """Return a value that changes with the file. A copy can keep mtime, and on Windows ctime is the creation time."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
