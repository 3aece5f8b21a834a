"""The summary of an audit, and its report as one self-contained HTML page."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, StrictUndefined

from kshseek.audit.embedding_matcher import ENTAILMENT_MODEL
from kshseek.audit.findings import CATEGORIES, AuditResult, Mix, RowId, get_row_id, list_differing_fields
from kshseek.audit.removal import LEFT, REMOVED
from kshseek.data.cells import format_json
from kshseek.methods.examples import Example
from kshseek.methods.leaks import Finding, Kind

MAX_SHOWN_PAIRS = 100  # of each kind; findings.csv has all
MAX_SHOWN_CHARACTERS = 2000

DEFINITE_KINDS = (Kind.LEAK, Kind.CONFLICT, Kind.DUPLICATE)
POSSIBLE_KINDS = (Kind.POSSIBLE_LEAK, Kind.POSSIBLE_CONFLICT, Kind.REWORDED_DUPLICATE)
DESCRIPTIONS = {
    Kind.LEAK: "A training row has exactly a test row's prompt: its passage, question and choices.",
    Kind.CONFLICT: "Two rows have the same prompt and fields, and answers that contradict each other.",
    Kind.POSSIBLE_LEAK: "A training row contains a test question, or asks a similar one.",
    Kind.POSSIBLE_CONFLICT: "Two rows ask the same or a similar question, and their answers differ. Both may be right.",
    Kind.DUPLICATE: "A row equals an earlier one in every field but its identifier.",
    Kind.REWORDED_DUPLICATE: "Two rows ask the same or a similar question, and have equivalent answers.",
}

type Actions = Mapping[RowId, str]


class Count(NamedTuple):
    """One count of the summary."""

    kind: Kind
    text: str


class Side(NamedTuple):
    """One row of a pair, as the report shows it."""

    example: Example
    source: str
    action: str  # empty for a test row
    answer: str
    fields: dict[str, str]  # the values of the differing fields that are not shown otherwise


def format_summary(mix: Mix, result: AuditResult, actions: Actions) -> str:
    """Return the summary as plain text: the counts, what was removed, and what was compared."""
    summary_lines = []
    for label, counts in _count_findings(mix, result):
        summary_lines.append(f"{label}: {'; '.join(count.text for count in counts) or 'none found'}.")
    return "\n".join([*summary_lines, _describe_removal(mix, actions), _describe_comparison(mix, result)])


def _count_findings(mix: Mix, result: AuditResult) -> list[tuple[str, list[Count]]]:
    """Return the definite and the possible counts. The group with the gravest finding is first."""
    row_counts = Counter(
        kind for kind, _ in {(finding.kind, get_row_id(finding.example)) for finding in result.findings}
    )
    groups = []
    for label, kinds in (("Definite", DEFINITE_KINDS), ("Possible, for review", POSSIBLE_KINDS)):
        counts = []
        for kind in kinds:
            if mix.test is not None and (question_count := len(result.leaked_questions.get(kind, ()))):
                verb = "leaked" if kind is Kind.LEAK else "possibly leaked"
                text = f"{question_count:,} of {_format_count(len(mix.test), 'test question')} {verb}"
                counts.append(Count(kind, f"{text}, in {_format_count(row_counts[kind], 'training row')}"))
            elif row_counts[kind]:
                counts.append(Count(kind, _format_count(row_counts[kind], kind.value)))
        groups.append((label, counts))
    return sorted(groups, key=lambda group: list(Kind).index(group[1][0].kind) if group[1] else len(Kind))


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _describe_removal(mix: Mix, actions: Actions) -> str:
    removed_count = list(actions.values()).count(REMOVED)
    row_count = sum(map(len, mix.sources.values()))
    return f"The files in cleaned/ omit {removed_count:,} of {_format_count(row_count, 'row')}."


def _describe_comparison(mix: Mix, result: AuditResult) -> str:
    subject = f"Compared the rows of {_format_count(len(mix.sources), 'file')} with each other"
    if mix.test is not None:
        subject += f" and with {_format_count(len(mix.test), 'test question')}"
    if result.encoder:
        description = f"{subject}, by words and by meaning ({result.encoder}, verified by {ENTAILMENT_MODEL})."
    else:
        description = f"{subject}, by words only, which misses most paraphrases."
    if mix.test is None:
        description += " Leaks were not searched for: there is no --test file."
    return description


def render_report(mix: Mix, result: AuditResult, actions: Actions) -> str:
    """Return the HTML page. Jinja escapes all of the user's text."""
    sections = []
    for kind in Kind:
        findings = [finding for finding in result.findings if finding.kind is kind]
        if findings:
            pairs = [(finding, *_describe_pair(finding, mix, actions)) for finding in findings[:MAX_SHOWN_PAIRS]]
            sections.append({"kind": kind, "description": DESCRIPTIONS[kind], "count": len(findings), "pairs": pairs})
    removed_counts = Counter(source for (source, _), action in actions.items() if action == REMOVED)

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["thousands"] = "{:,}".format
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    return template.render(
        count_groups=_count_findings(mix, result),
        removal=_describe_removal(mix, actions),
        comparison=_describe_comparison(mix, result),
        sources=[(name, len(rows), removed_counts[name]) for name, rows in mix.sources.items()],
        source_pairs=_count_by_source_pair(result.findings)[:MAX_SHOWN_PAIRS],
        sections=sections,
        mark_differences=_mark_differences,
    )


def _describe_pair(finding: Finding, mix: Mix, actions: Actions) -> tuple[list[str], Side, Side]:
    field_names = list_differing_fields(finding, mix)
    sides = []
    for example in (finding.example, finding.other):
        row_id = get_row_id(example)
        answer = example.answers[0] if example.answers else ""
        record = mix.get_record(example)
        values = {name: _format_value(record[name]) for name in field_names if name in record}
        shown_texts = ("", example.text, answer, example.passage)
        fields = {name: value for name, value in values.items() if value not in shown_texts}
        action = "" if example.source is None else actions.get(row_id, LEFT)
        sides.append(Side(example, row_id[0], action, answer, fields))
    return field_names, sides[0], sides[1]


def _format_value(value: Any) -> str:
    return value.strip() if isinstance(value, str) else format_json(value)


def _count_by_source_pair(findings: list[Finding]) -> list[tuple[tuple[str, ...], Counter[str]]]:
    """Count the findings of each category for each pair of sources, the pair with the most conflicts first."""
    counts: dict[tuple[str, ...], Counter[str]] = {}
    for finding in findings:
        names = (get_row_id(finding.example)[0], get_row_id(finding.other)[0])
        if names[::-1] in counts:
            names = names[::-1]
        counts.setdefault(names, Counter())[CATEGORIES[finding.kind]] += 1
    return sorted(counts.items(), key=lambda item: (-item[1]["leak"], -item[1]["conflict"], -item[1]["duplicate"]))


def _mark_differences(text: str, other_text: str) -> list[tuple[str, bool]]:
    """Split `text` into chunks, each with whether it is a word that `other_text` lacks."""
    other_words = set(re.findall(r"\w+", other_text.casefold()))
    chunks = []
    for position, chunk in enumerate(re.split(r"(\w+)", text[:MAX_SHOWN_CHARACTERS])):
        is_word = position % 2 == 1
        chunks.append((chunk, is_word and chunk.casefold() not in other_words))
    if len(text) > MAX_SHOWN_CHARACTERS:
        chunks.append((" …", False))
    return chunks
