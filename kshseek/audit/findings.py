"""Run every comparison on a mix, and tabulate the findings."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from kshseek.audit.conflicts import compare_training_examples
from kshseek.audit.duplicates import Records, find_exact_duplicates, freeze_value, get_compared_fields
from kshseek.audit.embedding_matcher import EmbeddingMatcher
from kshseek.methods.examples import Example, build_examples
from kshseek.methods.leaks import Finding, Kind, match_test_examples
from kshseek.methods.word_matcher import WordMatcher

LEMMATIZER = "simplemma"
NEIGHBOR_COUNT = 6  # of a training question among all training questions, including itself
TEST_SOURCE = "the test file"

# A row keeps its best findings of each category. Each of its test questions matters, so it keeps more leaks.
CATEGORIES = {
    Kind.LEAK: "leak",
    Kind.POSSIBLE_LEAK: "leak",
    Kind.CONFLICT: "conflict",
    Kind.POSSIBLE_CONFLICT: "conflict",
    Kind.DUPLICATE: "duplicate",
    Kind.REWORDED_DUPLICATE: "duplicate",
}
MAX_FINDINGS_PER_ROW = {"leak": 2, "conflict": 1, "duplicate": 1}

COLUMNS = [
    *("kind", "source", "row", "score", "other_source", "other_row", "reason", "differing_fields"),
    *("question", "other_question", "answer", "other_answer", "context", "other_context"),
]

type RowId = tuple[str, int]  # a source's name, and a position in it


@dataclass(frozen=True)
class Mix:
    """The training sources in order of priority, and the test questions, as CQA frames and as original records."""

    sources: Mapping[str, pd.DataFrame]
    records: Records
    test: pd.DataFrame | None = None
    test_records: Sequence[dict[str, Any]] = ()

    def get_record(self, example: Example) -> dict[str, Any]:
        return self.test_records[example.row] if example.source is None else self.records[example.source][example.row]


@dataclass(frozen=True)
class AuditResult:
    """What the comparisons found, before anything is removed."""

    findings: list[Finding]  # by descending score
    leaked_questions: dict[Kind, set[int]]  # test rows, each under its gravest kind; not limited to `findings`
    encoder: str | None  # None if only words were compared


def audit_mix(mix: Mix, encoder: str | None) -> AuditResult:
    """Find the leaks, conflicts and duplicates in `mix`. Without an `encoder`, no model is loaded."""
    training, tests = build_examples(mix.sources, mix.test, LEMMATIZER)
    matcher = create_matcher(training + tests, encoder)

    leaks = match_test_examples(training, tests, matcher)
    duplicates = list(find_exact_duplicates(training, mix.records))
    copies = {get_row_id(finding.example) for finding in duplicates}
    originals = [example for example in training if get_row_id(example) not in copies]
    distinct_questions = list(dict.fromkeys(example.question for example in originals))
    neighbors = matcher.find_neighbors(distinct_questions, distinct_questions, NEIGHBOR_COUNT)
    findings = leaks + duplicates + compare_training_examples(originals, neighbors, matcher)

    exact_questions = {finding.other.row for finding in leaks if finding.kind is Kind.LEAK}
    possible_questions = {finding.other.row for finding in leaks} - exact_questions
    leaked_questions = {Kind.LEAK: exact_questions, Kind.POSSIBLE_LEAK: possible_questions}
    return AuditResult(select_best_findings(findings), leaked_questions, encoder)


def create_matcher(examples: Sequence[Example], encoder: str | None) -> WordMatcher:
    questions = [example.question for example in examples]
    return EmbeddingMatcher(questions, LEMMATIZER, encoder) if encoder else WordMatcher(questions, LEMMATIZER)


def get_row_id(example: Example) -> RowId:
    return TEST_SOURCE if example.source is None else example.source, example.row


def select_best_findings(findings: list[Finding]) -> list[Finding]:
    """Sort `findings` by score, then by gravity, and keep a few for each row and one for each pair of rows."""
    gravity = {kind: rank for rank, kind in enumerate(Kind)}
    findings = sorted(findings, key=lambda finding: (-finding.score, gravity[finding.kind], finding.example.index))
    counts: Counter[tuple[RowId, str]] = Counter()
    reported_pairs = set()
    selected = []
    for finding in findings:
        category = CATEGORIES[finding.kind]
        row_id = get_row_id(finding.example)
        pair = frozenset([row_id, get_row_id(finding.other)])
        if pair not in reported_pairs and counts[row_id, category] < MAX_FINDINGS_PER_ROW[category]:
            counts[row_id, category] += 1
            reported_pairs.add(pair)
            selected.append(finding)
    return selected


def list_differing_fields(finding: Finding, mix: Mix) -> list[str]:
    """Return the names of the original fields in which the two rows differ, without their identifiers."""
    fields = get_compared_fields(mix.get_record(finding.example))
    other_fields = get_compared_fields(mix.get_record(finding.other))
    names = []
    for name in fields | other_fields:
        is_in_both = name in fields and name in other_fields
        if not is_in_both or freeze_value(fields[name]) != freeze_value(other_fields[name]):
            names.append(name)
    return names


def tabulate_findings(findings: Sequence[Finding], mix: Mix) -> pd.DataFrame:
    """Return a frame with COLUMNS and one row for each finding."""
    table_rows = []
    for finding in findings:
        table_row = {
            "kind": finding.kind.value,
            "score": round(finding.score, 3),
            "reason": finding.reason,
            "differing_fields": ", ".join(list_differing_fields(finding, mix)),
        }
        for prefix, example in (("", finding.example), ("other_", finding.other)):
            table_row[f"{prefix}source"], table_row[f"{prefix}row"] = get_row_id(example)
            table_row[f"{prefix}question"] = example.text
            table_row[f"{prefix}answer"] = example.answers[0] if example.answers else ""
            table_row[f"{prefix}context"] = "\n".join(filter(None, [example.system, example.passage]))
        table_rows.append(table_row)
    return pd.DataFrame(table_rows, columns=COLUMNS)
