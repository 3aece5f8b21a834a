"""Decide which rows the cleaned files omit: exact findings, plus `--remove`, minus `--keep`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from kshseek.audit.findings import RowId, get_row_id
from kshseek.config import format_unknown_name
from kshseek.data import read_records
from kshseek.data.layouts import normalize_name
from kshseek.errors import KshseekError
from kshseek.methods.leaks import Finding, Kind

DEFAULT_KINDS = frozenset({Kind.LEAK, Kind.DUPLICATE})  # the two that are decided by equality

REMOVED = "removed"
LEFT = "left"
KEPT = "kept"  # listed in --keep

_KINDS_BY_NAME = {normalize_name(kind.value): kind for kind in Kind}


@dataclass(frozen=True)
class RemovalOptions:
    """The values of `--remove` and `--keep`."""

    kinds: frozenset[Kind]
    removed_rows: set[RowId]
    kept_rows: set[RowId]


def parse_kind(value: str) -> Kind | None:
    """Return the kind that `value` names, as "possible-leak" or "possible leaks" do, or None."""
    return _KINDS_BY_NAME.get(normalize_name(value).removesuffix("s"))


def read_removal_options(remove: Sequence[str], keep: str | None, row_counts: Mapping[str, int]) -> RemovalOptions:
    """Validate `--remove` and `--keep`. `row_counts` has the size of each source."""
    kinds = set(DEFAULT_KINDS)
    removed_rows = set()
    for value in remove:
        if kind := parse_kind(value):
            kinds.add(kind)
        elif Path(value).expanduser().is_file():
            removed_rows |= _read_row_ids(value, "--remove", row_counts)
        else:
            kind_names = ", ".join(kind.replace(" ", "-") for kind in Kind)
            raise KshseekError(f"--remove: {value!r} is neither a file nor a kind ({kind_names})")
    kept_rows = _read_row_ids(keep, "--keep", row_counts) if keep else set()
    return RemovalOptions(frozenset(kinds), removed_rows, kept_rows)


def _read_row_ids(path: str, option: str, row_counts: Mapping[str, int]) -> set[RowId]:
    """Read any table with the columns `source` and `row`, such as a part of findings.csv."""
    row_ids = set()
    for record in read_records(Path(path), columns={"question": "source", "answer": "row"}):
        fields = {normalize_name(name): value for name, value in record.items()}
        if "source" not in fields or "row" not in fields:
            raise KshseekError(f"{option}: {path} needs the columns `source` and `row`, as in findings.csv")
        source = str(fields["source"]).strip()
        if source not in row_counts:
            source = source.removeprefix("'")  # findings.csv escapes a name that looks like a formula
        if source not in row_counts:
            raise KshseekError(f"{option}: {format_unknown_name(source, list(row_counts), 'source')}")
        row = pd.to_numeric(str(fields["row"]), errors="coerce")
        if not (0 <= row < row_counts[source] and row % 1 == 0):
            last_row = row_counts[source] - 1
            raise KshseekError(f"{option}: the rows of {source} are numbered 0 to {last_row}, got {fields['row']!r}")
        row_ids.add((source, int(row)))
    return row_ids


def decide_actions(findings: Sequence[Finding], options: RemovalOptions) -> dict[RowId, str]:
    """Return the action of each row that is REMOVED or KEPT. Every other row is LEFT."""
    selected = {get_row_id(finding.example) for finding in findings if finding.kind in options.kinds}
    actions = dict.fromkeys(selected | options.removed_rows, REMOVED)
    return actions | dict.fromkeys(options.kept_rows, KEPT)
