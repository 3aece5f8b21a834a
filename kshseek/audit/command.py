"""`kshseek audit`: read the files, compare their rows, and write the report and the cleaned copies."""

from collections.abc import Sequence
from pathlib import Path

from kshseek.audit.embedding_matcher import DEFAULT_ENCODER
from kshseek.audit.findings import Mix, audit_mix, get_row_id, tabulate_findings
from kshseek.audit.inputs import create_input_files, name_files, resolve_path
from kshseek.audit.removal import LEFT, REMOVED, decide_actions, parse_kind, read_removal_options
from kshseek.audit.report import format_summary, render_report
from kshseek.data.layouts import Columns
from kshseek.errors import KshseekError
from kshseek.files import format_spreadsheet_csv, replace_directory_files, write_file

MANIFEST_NAME = ".kshseek_audit.json"


def run_audit(
    files: Sequence[str],
    output_directory: Path,
    *,
    test: str | None = None,
    keep: str | None = None,
    remove: Sequence[str] = (),
    columns: Columns | None = None,
    sheet: str | None = None,
    words_only: bool = False,
    encoder: str | None = None,
) -> str:
    """Audit a mix, and write report.html, findings.csv and cleaned/. docs/audit.md describes the findings.

    Parameters
    ----------
    files : sequence of str
        The training files, the most trusted first. They are never modified.
    output_directory : Path
        A new or empty directory, or an earlier audit's.
    test : str, optional
        A file of test questions, with or without answers.
    keep : str, optional
        A table whose columns `source` and `row` list rows that are never removed.
    remove : sequence of str
        What to remove besides exact leaks and duplicates: kinds of finding, or tables like `keep`.
    columns : dict, optional
        Maps a role to a column name, for each file that has that column, or to None, for every file.
    sheet : str, optional
        The sheet to read in each workbook.
    words_only : bool
        Compare words only, and load no model.
    encoder : str, optional
        A sentence-transformers model in place of the default.

    Returns
    -------
    str
        The summary.
    """
    if words_only and encoder:
        raise KshseekError("--words-only uses no model, so omit it or --encoder")
    output_directory = output_directory.expanduser()
    test_paths = [test] if test else []
    _check_paths(files, test, [keep, *(value for value in remove if not parse_kind(value))], output_directory)
    input_files = create_input_files([*files, *test_paths], columns, sheet)
    source_files = dict(zip(name_files(files), input_files, strict=False))
    mix = Mix(
        sources={name: file.read_rows() for name, file in source_files.items()},
        records={name: file.read_records() for name, file in source_files.items()},
        test=input_files[-1].read_rows(require_answer=False) if test else None,
        test_records=input_files[-1].read_records() if test else (),
    )
    options = read_removal_options(remove, keep, {name: len(rows) for name, rows in mix.sources.items()})

    # Entered before the comparisons, so that an unusable directory is reported at once.
    with replace_directory_files(output_directory, MANIFEST_NAME) as staging_directory:
        result = audit_mix(mix, None if words_only else encoder or DEFAULT_ENCODER)
        actions = decide_actions(result.findings, options)
        for name, file in source_files.items():
            removed_rows = [row for (source, row), action in actions.items() if source == name and action == REMOVED]
            file.write_without(removed_rows, staging_directory / "cleaned" / name)
        table = tabulate_findings(result.findings, mix)
        table.insert(3, "action", [actions.get(get_row_id(finding.example), LEFT) for finding in result.findings])
        write_file(staging_directory / "findings.csv", format_spreadsheet_csv(table))
        write_file(staging_directory / "report.html", render_report(mix, result, actions))
    return format_summary(mix, result, actions)


def _check_paths(files: Sequence[str], test: str | None, tables: Sequence[str | None], output_directory: Path) -> None:
    output_paths = [output_directory.resolve() / name for name in ("cleaned", "findings.csv")]
    for path in filter(None, [*files, test, *tables]):
        if any(resolve_path(path).is_relative_to(output_path) for output_path in output_paths):
            raise KshseekError(f"{path} is an input, but the audit would replace it. Copy it, or name another --out.")
    if test and resolve_path(test) in map(resolve_path, files):
        raise KshseekError(f"{test} is given as a source and as the test file")
