import json
from itertools import count
from typing import NamedTuple

import pandas as pd
import pytest

from kshseek.audit.command import run_audit


class Outputs(NamedTuple):
    summary: str
    findings: pd.DataFrame
    cleaned: list[list[dict]]  # the records of each source
    report: str

    def list_findings(self):
        return list(zip(self.findings["kind"], self.findings["source"], self.findings["row"], strict=True))


def make_record(question, answer, **fields):
    return {"question": question, "answer": answer, **fields}


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return str(path)


@pytest.fixture(scope="session")
def audit_records(tmp_path_factory):
    """Audit lists of records as the JSON Lines files a, b, …, by words unless `words_only=False`."""
    root = tmp_path_factory.mktemp("audits")
    run_numbers = count()

    def run_audit_on_records(*sources, test=None, words_only=True, **options):
        directory = root / str(next(run_numbers))
        directory.mkdir()
        files = [write_records(directory / f"{name}.jsonl", rows) for name, rows in zip("abc", sources, strict=False)]
        test_file = write_records(directory / "test.jsonl", test) if test else None
        output = directory / "out"
        summary = run_audit(files, output, test=test_file, words_only=words_only, **options)
        cleaned = []
        for path in sorted(output.glob("cleaned/*")):
            cleaned.append([json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()])
        report = (output / "report.html").read_text(encoding="utf-8")
        return Outputs(summary, pd.read_csv(output / "findings.csv"), cleaned, report)

    return run_audit_on_records
