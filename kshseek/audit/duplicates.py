"""Exact duplicates, which are decided on the whole original record."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from kshseek.data.layouts import normalize_name
from kshseek.methods.examples import IDENTIFIER_NAMES, Example, group_examples, normalize_text
from kshseek.methods.leaks import Finding, Kind

type Records = Mapping[str, Sequence[dict[str, Any]]]  # the original records of each source


def find_exact_duplicates(examples: Sequence[Example], records: Records) -> Iterator[Finding]:
    """Yield a finding for each row whose record equals an earlier one, against the first such row."""
    # The text is part of the key because a column named like an identifier, such as `source`, can hold it.
    last_turns = (example for example in examples if example.is_last_turn)
    groups = group_examples(last_turns, lambda turn: (turn.system, turn.passage, turn.text, turn.answers))
    for group in groups.values():
        if len(group) == 1:
            continue
        for first, *copies in group_examples(group, lambda turn: _get_record_key(turn, records)).values():
            for example in copies:
                yield Finding(Kind.DUPLICATE, 1.0, "identical record", example, first)


def _get_record_key(example: Example, records: Records) -> Hashable:
    return freeze_value(get_compared_fields(records[str(example.source)][example.row]))


def get_compared_fields(record: dict[str, Any]) -> dict[str, Any]:
    """Return `record` without the row's own identifier and provenance."""
    return {name: value for name, value in record.items() if normalize_name(name) not in IDENTIFIER_NAMES}


def freeze_value(value: Any) -> Hashable:
    """Return a key that ignores the order of fields, Unicode normalization and outer whitespace, and nothing else."""
    if isinstance(value, str):
        return normalize_text(value)
    if isinstance(value, dict):
        return frozenset((name, freeze_value(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(freeze_value, value))
    # Python would equate 1, 1.0 and True, and 9.10 and 9.1. The key is bytes, so that it differs from the string "1".
    return repr(value).encode()
